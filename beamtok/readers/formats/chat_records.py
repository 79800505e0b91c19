"""The forms in which people keep chats: OpenAI's, ShareGPT, Alpaca, prompts, and preferences."""

import itertools
import json
from collections.abc import Callable
from typing import Any

from beamtok.chats import REASONING_KEYS, Chat, Form, Message
from beamtok.configs.schema import Input
from beamtok.readers.documents import BadRecord

_SHAREGPT_ROLES = {"human": "user", "gpt": "assistant", "observation": "tool"}
_SHAREGPT_ROLES |= dict.fromkeys(("chatgpt", "bard", "bing", "model", "function_call"), "assistant")
_OTHER_FIELDS = (
    "system",
    "tools",
    "chat_template_kwargs",
    "input",
    "history",
    "chosen",
    "rejected",
)

_USUAL = Input()

_Fields = Callable[[str], Any]  # Looks up a record's field, and gives None if it is missing.


def opening_fields(settings: Input) -> list[str]:
    """Return the fields of which a chat has at least one."""
    return [*_message_fields(settings), *_prompt_fields(settings), "chosen"]


def all_fields(settings: Input) -> list[str]:
    return [*opening_fields(settings), settings.completion_field, "output", *_OTHER_FIELDS]


def is_preference(field: _Fields, settings: Input) -> bool:
    """A record with both answers is a preference, unless the user named another field to read."""
    names_one = (
        settings.messages_field != _USUAL.messages_field
        or settings.completion_field != _USUAL.completion_field
    )
    return field("chosen") is not None and field("rejected") is not None and not names_one


def read_chat(field: _Fields, settings: Input) -> Chat:
    text = field("system")
    system = [{"role": "system", "content": _content(text, "system")}] if text else []
    tools = _parsed(field("tools"), "tools")
    variables = _parsed(field("chat_template_kwargs"), "kwargs")
    if not isinstance(tools, list | None) or not isinstance(variables, dict | None):
        raise BadRecord('"tools" must be a list, and "chat_template_kwargs" an object')
    rejected = None
    if settings.preference:
        prompt, answer, rejected, form = _preference(field, settings)
    elif (messages := _first(field, _message_fields(settings))) is not None:
        prompt, answer, form = [], _messages(_parsed(messages, settings.messages_field)), "messages"
    else:
        prompt, answer, form = _prompt_and_completion(field, settings)
    if (prompt or answer)[0]["role"] != "system":
        prompt = system + prompt
    # The prompt's length matters only if it has assistant turns, since no others are learned.
    has_history = rejected is not None or any(each["role"] == "assistant" for each in prompt)
    return Chat(prompt + answer, len(prompt) * has_history, rejected, tools, variables or {}, form)


def _message_fields(settings: Input) -> list[str]:
    if settings.messages_field != _USUAL.messages_field:
        return [settings.messages_field]
    names_a_prompt = (settings.prompt_field, settings.completion_field) != ("prompt", "completion")
    return [] if names_a_prompt else [settings.messages_field, "conversations"]


def _prompt_fields(settings: Input) -> list[str]:
    is_usual = settings.prompt_field == _USUAL.prompt_field
    return [settings.prompt_field, "instruction"] if is_usual else [settings.prompt_field]


def _first(field: _Fields, names: list[str]) -> Any:
    return next((value for name in names if (value := field(name)) is not None), None)


def _prompt(field: _Fields, settings: Input, is_alpaca: bool) -> tuple[list[Message], Form]:
    """Also return the chat's form, if its answer is a string too."""
    if not is_alpaca:
        prompt = field(settings.prompt_field)
        return _turns(prompt, "user"), "strings" if isinstance(prompt, str) else "messages"
    texts, history = [field("instruction"), field("input") or ""], field("history") or []
    if not all(isinstance(text, str) for text in texts):
        raise BadRecord('"instruction" and "input" must be strings')
    if not all(isinstance(pair, list) and len(pair) == 2 for pair in history):
        raise BadRecord('"history" must be a list of pairs of a question and an answer')
    contents = [*itertools.chain.from_iterable(history), "\n\n".join(filter(None, texts))]
    roles = itertools.cycle(("user", "assistant"))
    return _messages([{"role": next(roles), "content": each} for each in contents]), "messages"


def _prompt_and_completion(
    field: _Fields, settings: Input
) -> tuple[list[Message], list[Message], Form]:
    names = [settings.prompt_field, settings.completion_field]
    if (
        None in map(field, names)
        and field("instruction") is not None
        and names[0] in ("prompt", "instruction")
    ):
        names = ["instruction", "output" if field(names[1]) is None else names[1]]
    if missing := [name for name in names if field(name) is None]:
        raise BadRecord(
            f'it has neither "{settings.messages_field}" nor "{missing[0]}"; '
            "see --prompt-field and --completion-field"
        )
    prompt, form = _prompt(field, settings, is_alpaca=names[0] == "instruction")
    completion = field(names[1])
    form = form if isinstance(completion, str) else "messages"
    return prompt, _turns(completion, "assistant"), form


def _preference(
    field: _Fields, settings: Input
) -> tuple[list[Message], list[Message], list[Message], Form]:
    """Return the prompt, the two answers, and the form."""
    answers = [field("chosen"), field("rejected")]
    if None in answers:
        raise BadRecord('it lacks "chosen" or "rejected", and this is a dataset of preferences')
    chosen, rejected = (_turns(answer, "assistant") for answer in answers)
    are_strings = all(isinstance(answer, str) for answer in answers)
    if chosen[0]["role"] != "assistant":  # Each is a whole chat, and the prompt is what they share.
        pairs = zip(chosen[:-1], rejected[:-1], strict=False)
        shared = len(list(itertools.takewhile(lambda pair: pair[0] == pair[1], pairs)))
        if not shared:
            raise BadRecord('"chosen" and "rejected" do not start with the same prompt')
        return chosen[:shared], chosen[shared:], rejected[shared:], "messages"
    if _first(field, _prompt_fields(settings)) is not None:
        is_alpaca = field(settings.prompt_field) is None or settings.prompt_field == "instruction"
        prompt, form = _prompt(field, settings, is_alpaca)
        return prompt, chosen, rejected, form if are_strings else "messages"
    if (messages := _first(field, _message_fields(settings))) is not None:
        prompt = _messages(_parsed(messages, settings.messages_field))
        if prompt[-1]["role"] == "assistant" and prompt[-1:] not in (chosen, rejected):
            raise BadRecord(
                'its messages end with an answer that is neither "chosen" nor "rejected"'
            )
        prompt = prompt[:-1] if prompt[-1]["role"] == "assistant" else prompt
        return prompt, chosen, rejected, "messages"
    if not are_strings:
        raise BadRecord(f'it has no "{settings.prompt_field}"; give --prompt-field')
    return [], chosen, rejected, "transcript"


def _turns(value: Any, role: str) -> list[Message]:
    """Read a prompt or an answer, which is one message's text, one message, or a list of them."""
    if isinstance(value, str):
        return [{"role": role, "content": value}]
    if not isinstance(value, dict | list):
        raise BadRecord(f"the {role}'s text must be a string or messages, not {value!r}")
    is_one = isinstance(value, dict) and not _is_columns(value)
    return _messages([value] if is_one else value)


def _messages(value: Any) -> list[Message]:
    if _is_columns(value):  # As `datasets` stores a Sequence of dicts.
        value = [dict(zip(value, row, strict=True)) for row in zip(*value.values(), strict=False)]
    if not isinstance(value, list) or not value:
        raise BadRecord("its messages must be a list that is not empty")
    return list(map(_message, value))


def _is_columns(value: Any) -> bool:
    return isinstance(value, dict) and isinstance(value.get("role", value.get("from")), list)


def _message(given: Any) -> Message:
    if not isinstance(given, dict):
        raise BadRecord("each message must be an object")
    if len(given) == 2 and type(given.get("role")) is type(given.get("content")) is str:
        return given if given["role"] != "function" else _without_old_forms(given)
    message = {key: value for key, value in given.items() if value is not None}
    if "role" not in message and isinstance(message.get("from"), str):
        message = _from_sharegpt(message)
    if not isinstance(message.get("role"), str):
        raise BadRecord('each message must have a "role", or ShareGPT\'s "from"')
    message = _without_old_forms(message)
    if "content" in message:
        message["content"] = _content(message["content"], message["role"])
    elif message["role"] != "assistant":
        raise BadRecord(f'a message of the role {message["role"]} has no "content"')
    if "tool_calls" in message:
        calls = _parsed(message["tool_calls"], "tool_calls") or []
        if not isinstance(calls, list) or not all(isinstance(call, dict) for call in calls):
            raise BadRecord('"tool_calls" must be a list of objects')
        message["tool_calls"] = list(map(_checked_call, calls))
    if not all(isinstance(message.get(key, ""), str) for key in REASONING_KEYS):
        raise BadRecord("a message's reasoning must be a string")
    if message.get("weight", 1) not in (0, 1):
        raise BadRecord(f'a "weight" must be 0 or 1, not {message["weight"]!r}')
    return message


def _without_old_forms(message: Message) -> Message:
    """Templates know nothing of these parts of OpenAI's form, and would write an empty turn."""
    if "function_call" in message and "tool_calls" not in message:
        message["tool_calls"] = [{"type": "function", "function": message.pop("function_call")}]
    if message.get("refusal") and not message.get("content"):
        message["content"] = message.pop("refusal")
    return message | {"role": "tool"} if message["role"] == "function" else message


def _checked_call(call: Message) -> Message:
    """A template may copy arguments that are text, and a model must not learn broken ones."""
    if isinstance(call.get("function"), dict):
        return call | {"function": _checked_call(call["function"])}
    _parsed(call.get("arguments"), "arguments")
    return call | {"arguments": "{}"} if call.get("arguments") == "" else call


def _from_sharegpt(message: Message) -> Message:
    speaker, value = message.pop("from").lower(), message.pop("value", None)
    role = {"role": _SHAREGPT_ROLES.get(speaker, speaker)}
    if speaker != "function_call":
        return role | ({} if value is None else {"content": value}) | message
    calls = _parsed(value, "function_call")
    calls = calls if isinstance(calls, list) else [calls]
    tool_calls = [{"type": "function", "function": call} for call in calls]
    return role | {"content": "", "tool_calls": tool_calls} | message


def _content(content: Any, role: str) -> Any:
    if isinstance(content, str):
        return content
    if role == "tool" and not _are_text_parts(content):  # A tool may answer with any JSON.
        return json.dumps(content, ensure_ascii=False)
    if not _are_text_parts(content):
        raise BadRecord(f"the {role}'s content must be a string or a list of text parts")
    return content


def _are_text_parts(content: Any) -> bool:
    return isinstance(content, list) and all(
        isinstance(part, dict) and part.get("type") == "text" and isinstance(part.get("text"), str)
        for part in content
    )


def _parsed(value: Any, name: str) -> Any:
    """Tables have no room for a value of varying shape, so they hold it as JSON text."""
    try:
        return json.loads(value or "null") if isinstance(value, str) else value
    except ValueError, RecursionError:
        raise BadRecord(f'"{name}" is text, but not valid JSON') from None
