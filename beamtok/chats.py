"""A chat, whatever form its record had, and the text that carries it in a batch of documents."""

import dataclasses
import json
from collections.abc import Callable
from typing import Any, Literal

Message = dict[str, Any]

REASONING_KEYS = ("reasoning_content", "thinking", "reasoning")  # Names for one thing.

_encode = json.JSONEncoder(ensure_ascii=False, default=str).encode


@dataclasses.dataclass(frozen=True)
class Chat:
    messages: list[Message]  # Of a preference: the prompt, and then the chosen answer.
    prompt_length: int = 0  # So many messages are only context.
    rejected: list[Message] | None = None  # The answer that a preference does not prefer.
    tools: list[Any] | None = None
    variables: dict[str, Any] = dataclasses.field(default_factory=dict)  # For the template.
    # "strings": a prompt and a completion, which need no template. "transcript": two whole texts.
    form: Literal["messages", "strings", "transcript"] = "messages"

    @classmethod
    def from_text(cls, text: str) -> "Chat":
        messages, _, rest = text.partition("\n")
        return cls(json.loads(messages), **json.loads(rest or "{}"))

    def to_text(self) -> str:
        """The messages have the first line to themselves, since they alone decide a chat's split."""
        rest = {name: value for name, value in vars(self).items() if value != _BLANK[name]}
        messages = _encode(rest.pop("messages"))
        return f"{messages}\n{_encode(rest)}" if rest else messages

    @property
    def all_messages(self) -> list[Message]:
        return self.messages + (self.rejected or [])

    @property
    def texts(self) -> list[str]:
        """What is said and thought, without roles or tool calls."""
        keys = (*REASONING_KEYS, "content")
        return [text_of(each[key]) for each in self.all_messages for key in keys if key in each]

    def with_messages(self, change: Callable[[Message], Message]) -> "Chat":
        rejected = self.rejected and list(map(change, self.rejected))
        return dataclasses.replace(
            self, messages=list(map(change, self.messages)), rejected=rejected
        )


def text_of(content: str | list[Message]) -> str:
    """Return a message's content, which may be a list of text parts, as one string."""
    return content if isinstance(content, str) else "".join(part["text"] for part in content)


_BLANK = vars(Chat([]))
