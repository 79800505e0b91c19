"""A chat, whatever form its record had. A batch of documents carries it as JSON, in place of text."""

from collections.abc import Callable
from typing import Any, Literal

import msgspec

Message = dict[str, Any]
# "strings": a prompt and a completion, which need no template. "transcript": two whole texts.
Form = Literal["messages", "strings", "transcript"]

REASONING_KEYS = ("reasoning_content", "thinking", "reasoning")  # Names for one thing.


class Chat(msgspec.Struct, frozen=True, omit_defaults=True):
    messages: list[Message]  # Of a preference: the prompt, and then the chosen answer.
    prompt_length: int = 0  # So many messages are only context.
    rejected: list[Message] | None = None  # The answer that a preference does not prefer.
    tools: list[Any] | None = None
    variables: dict[str, Any] = {}  # For the template.
    form: Form = "messages"

    @staticmethod
    def from_json(content: str | bytes) -> Chat:
        return _decode(content)

    def to_json(self) -> bytes:
        return _encode(self)

    @property
    def all_messages(self) -> list[Message]:
        return self.messages + (self.rejected or [])

    @property
    def texts(self) -> list[str]:
        """What is said and thought, without roles or tool calls."""
        keys = (*REASONING_KEYS, "content")
        return [text_of(each[key]) for each in self.all_messages for key in keys if key in each]

    def with_messages(self, change: Callable[[Message], Message]) -> Chat:
        messages = list(map(change, self.messages))
        rejected = self.rejected and list(map(change, self.rejected))
        return msgspec.structs.replace(self, messages=messages, rejected=rejected)


def text_of(content: str | list[Message]) -> str:
    """Return a message's content, which may be a list of text parts, as one string."""
    return content if isinstance(content, str) else "".join(part["text"] for part in content)


_decode, _encode = msgspec.json.Decoder(Chat).decode, msgspec.json.Encoder(enc_hook=str).encode
