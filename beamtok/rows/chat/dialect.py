"""Giving a template messages in the form that it understands.

Content may be a string or a list of text parts, and a call's arguments an object or JSON text. Given
the wrong one, many templates raise no error: they drop it, or write it as Python or as quoted JSON.
So each form is tried on a made-up chat. One that works is passed as it is, as `transformers` would.
"""

import contextlib
import json
from collections.abc import Mapping
from typing import Any

from beamtok.chats import REASONING_KEYS, Message, text_of
from beamtok.rows.chat.template import ChatTemplate

# The text of made-up messages. No template has these, and each says whose it is.
QUESTION, NEXT_QUESTION, ORDERS, REPLY = CONTEXT_TEXTS = ("Qx1z", "Qx2z", "Sx1z", "Tx1z")
ANSWER, LAST_ANSWER, THOUGHT, ARGUMENT = ASSISTANT_TEXTS = ("Ax1z", "Ax2z", "Rx1z", "Vx1z")

_AT = {"at": {"type": "string", "description": "Where."}}
_LOOK = {
    "name": "look",
    "description": "Look.",
    "parameters": {"type": "object", "properties": _AT, "required": ["at"]},
}
TOOLS = [{"type": "function", "function": _LOOK}]
_CALL_ID = "call12345"  # Mistral's templates insist on nine letters or digits.


def says(role: str, content: Any) -> Message:
    return {"role": role, "content": content}


def plain_chat() -> list[Message]:
    first = [says("user", QUESTION), says("assistant", ANSWER)]
    return [*first, says("user", NEXT_QUESTION), says("assistant", LAST_ANSWER)]


def tool_chat(content: str = "", arguments: Any = None) -> list[Message]:
    function = {"name": "look", "arguments": arguments or {"at": ARGUMENT}}
    call = {"id": _CALL_ID, "type": "function", "function": function}
    return [
        says("user", QUESTION),
        says("assistant", content) | {"tool_calls": [call]},
        says("tool", REPLY) | {"tool_call_id": _CALL_ID, "name": "look"},
        says("assistant", LAST_ANSWER),
    ]


class Dialect:
    def __init__(self, template: ChatTemplate, variables: Mapping[str, Any]) -> None:
        self._template, self._variables = template, variables
        self._forms: dict[str, tuple[type, ...]] = {}  # Of content, by role, and of "arguments".
        self._opening: list[Message] = []
        with_system = [says("system", ORDERS), *plain_chat()]
        if not self._attempt(plain_chat()) and self._attempt(with_system):
            self._opening = [says("system", ORDERS)]
        as_parts = [says(each["role"], _as_parts(each["content"])) for each in plain_chat()]
        if QUESTION not in self._attempt(plain_chat()) and QUESTION in self._attempt(as_parts):
            self._forms = {"user": (list,)}
            self._forms["assistant"] = self._content_forms(as_parts, 1)
        else:
            self._forms["user"] = self._content_forms(plain_chat(), 0)
            self._forms["assistant"] = self._content_forms(plain_chat(), 1)
        self._forms["arguments"] = self._argument_forms()
        self._forms["system"] = self._content_forms(self.adapted(with_system), 0)
        self._forms["tool"] = self._content_forms(self.adapted(tool_chat()), 2)
        with_call = self._attempt(self.adapted(tool_chat()))
        self.omits_tool_calls = bool(with_call) and ARGUMENT not in with_call

    def made_up(self, messages: list[Message]) -> list[Message]:
        """Adapt a made-up chat, and give it a system message if the template insists on one."""
        return self.adapted(self._opened(messages))

    def _opened(self, messages: list[Message]) -> list[Message]:
        return messages if messages[0]["role"] == "system" else self._opening + messages

    def adapted(self, messages: list[Message]) -> list[Message]:
        return [self._adapted(message) for message in messages]

    def _adapted(self, message: Message) -> Message:
        content = message.get("content")
        forms = self._forms.get(message["role"]) or self._forms.get("user", (str,))
        if content is not None and not isinstance(content, forms):
            converted = _as_parts(content) if isinstance(content, str) else text_of(content)
            message = message | {"content": converted}
        if len(message) == 2 and content is not None:
            return message
        if calls := message.get("tool_calls"):
            message = message | {"tool_calls": list(map(self._adapted_call, calls))}
        for key in REASONING_KEYS:  # Templates differ in which they read.
            if key in message:
                return {"thinking": message[key]} | message | {"reasoning_content": message[key]}
        return message

    def _adapted_call(self, call: Message) -> Message:
        if isinstance(call.get("function"), dict):
            return call | {"function": self._adapted_call(call["function"])}
        arguments, forms = call.get("arguments"), self._forms.get("arguments", (dict, str))
        if isinstance(arguments, dict) and dict not in forms:
            return call | {"arguments": json.dumps(arguments, ensure_ascii=False)}
        if isinstance(arguments, str) and str not in forms:
            return call | {"arguments": json.loads(arguments)}
        return call

    def _content_forms(self, chat: list[Message], place: int) -> tuple[type, ...]:
        text = text_of(chat[place]["content"])
        as_string, as_parts = (
            self._attempt([*chat[:place], chat[place] | {"content": content}, *chat[place + 1 :]])
            for content in (text, _as_parts(text))
        )
        if text not in as_parts:
            return (str,)
        if text not in as_string:
            return (list,)
        return (str,) if as_parts.count("type") > as_string.count("type") else (str, list)

    def _argument_forms(self) -> tuple[type, ...]:
        text = json.dumps({"at": ARGUMENT})
        as_object, as_text = (
            self._attempt(self.adapted(tool_chat(arguments=arguments)))
            for arguments in (json.loads(text), text)
        )
        if not as_object:
            return (str,) if as_text else (dict, str)
        return (dict, str) if text in as_text or as_text == as_object else (dict,)

    def _attempt(self, messages: list[Message]) -> str:
        with contextlib.suppress(Exception):  # A template can raise anything.
            return self._template.render(self._opened(messages), self._variables)
        return ""


def _as_parts(text: str) -> list[Message]:
    return [{"type": "text", "text": text}]
