"""From chats to segments of text between special tokens, with the edges of what is learned.

No token spans a special token, so each segment can be encoded by itself. That is what lets a special
token that was typed in a message stay text, beside the ones that the template wrote.
"""

import bisect
import dataclasses
import datetime
import functools
import itertools
import os
import re
from array import array
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import msgspec

from beamtok.chats import REASONING_KEYS, Chat, Message, text_of
from beamtok.rows.chat.dialect import TOOLS
from beamtok.rows.chat.template import ChatTemplate, Span, UnusableChat
from beamtok.rows.chat.turns import TurnFinder, is_closing

NOTHING = -1  # No token follows the segment, or none of its text precedes the edge.
WHOLE_SEGMENT = -2  # All of its text precedes the edge.

_WORD = re.compile(r"\w+")
_BREAK = "\udbff"  # Goes inside a typed spelling. No text holds a lone surrogate.
# A model has to learn to write these as tokens, so in its own messages they are not text.
_ASSISTANTS_TAG = re.compile(r"think|thought|reason|channel|(tool|function).?call", re.IGNORECASE)


@dataclasses.dataclass(frozen=True)
class RenderOptions:
    """All that decides how a chat is rendered."""

    templates: dict[str, str]  # "default", and perhaps "tool_use". None at all: join the texts.
    variables: dict[str, Any]
    date: datetime.date
    only_last: bool
    preference: bool
    special_ids: dict[str, int]
    readable: frozenset[str]  # The special tokens that the engine reads from their spelling.
    allow_special: bool


class Sequences:
    """Rendered chats, as flat arrays that are cheap to send. A preference makes three sequences."""

    def __init__(self) -> None:
        # For each segment. It comes with the tokens beside it, which can change how it is encoded.
        self.texts: list[str] = []
        self.margins = array("b")  # How many tokens stand before its own text, and after it.
        self.as_text = array("b")  # Whether it has a typed spelling, and so no margins.
        self.followers = array("i")
        # For each start and end of a learned span: its segment, and the opening that leads up to it.
        self.edges = array("i")
        self.openings: dict[tuple[str, bool, bool], int] = {}  # Text, margin, and `as_text`.
        # For each sequence.
        self.segments, self.ends_learned = array("i"), array("b")
        self.faults: dict[int, str] = {}  # By chat.
        self.losses: Counter[str] = Counter()


class _Rendered(NamedTuple):
    text: str
    spans: Sequence[Span] = ()
    omitted: Sequence[str] = ()  # The name of each loss.


class Renderer:
    def __init__(self, options: RenderOptions) -> None:
        self._options = options
        self.templates = {
            name: ChatTemplate(source, options.date) for name, source in options.templates.items()
        }
        self._variables = {"tools": None, "documents": None} | options.variables
        self._variables["add_generation_prompt"] = False
        self._finder = functools.lru_cache(64)(self._new_finder)
        names = sorted(options.special_ids, key=lambda name: (-len(name), name))
        self._special = re.compile(f"({_any_of(names)})(?!{_BREAK})")
        in_json = (msgspec.json.encode(name)[1:-1].decode() for name in names)
        self._special_in_json = re.compile(_any_of(in_json).encode())
        self._typed = re.compile(f"(?={_any_of(names)}).", re.DOTALL)
        not_its_own = _any_of(name for name in names if not _ASSISTANTS_TAG.search(name))
        self._typed_by_assistant = re.compile(f"(?={not_its_own}).", re.DOTALL)

    def render(self, chats: Sequence[bytes]) -> Sequences:
        sequences = Sequences()
        for number, stored in enumerate(chats):
            try:
                self._add_chat(stored, sequences)
            except UnusableChat as error:
                sequences.faults[number] = str(error)
            except Exception as error:  # A template can raise anything.
                sequences.faults[number] = f"the chat template failed: {error}"
        return sequences

    def _add_chat(self, stored: bytes, sequences: Sequences) -> None:
        chat = Chat.from_json(stored)
        rendered = self._rendered(chat)
        has_typed = not self._options.allow_special and bool(self._special_in_json.search(stored))
        if has_typed:
            plain, rendered = rendered, self._rendered(self._with_breaks(chat))
            unbroken = [each.text.replace(_BREAK, "") for each in rendered]
            if unbroken != [each.text for each in plain]:
                raise UnusableChat(
                    "the template acts on a special token that is typed in a message; if such "
                    "tokens are meant, give --allow-special"
                )
        last = chat.messages[-1]
        ends_learned = last["role"] == "assistant" and last.get("weight") != 0
        for each in rendered:
            self._lay_out(each, has_typed, sequences)
            rest = each.text[each.spans[-1][1] :] if each.spans else ""
            sequences.ends_learned.append(ends_learned and is_closing(rest))
        if rendered[0].omitted:
            sequences.losses.update(rendered[0].omitted)

    def _rendered(self, chat: Chat) -> list[_Rendered]:
        if (chat.rejected is not None) != self._options.preference:
            raise UnusableChat(
                "preferences and other chats cannot share a dataset; see --preference"
            )
        if not self.templates:
            return _joined(chat)
        if chat.form == "transcript":
            raise UnusableChat(
                "it has no prompt; give --prompt-field, or for whole transcripts --chat-template none"
            )
        try:
            return self._from_template(chat)
        except UnusableChat:
            raise
        except Exception:  # Many templates fail on a tool call that has no content at all.
            if all("content" in message for message in chat.all_messages):
                raise
            return self._from_template(
                chat.with_messages(lambda message: {"content": ""} | message)
            )

    def _from_template(self, chat: Chat) -> list[_Rendered]:
        variables = self._variables
        if chat.tools is not None or chat.variables:
            tools = {} if chat.tools is None else {"tools": chat.tools}
            variables = variables | chat.variables | tools
        has_tools = variables["tools"] is not None
        name = "tool_use" if has_tools and "tool_use" in self.templates else "default"
        # A switch such as `enable_thinking` changes the header.
        switches = tuple(each for each in chat.variables.items() if isinstance(each[1], bool))
        finder = self._finder(name, has_tools, switches)
        messages = finder.dialect.adapted(chat.messages)
        if chat.rejected is None:
            text, spans = finder.find(messages, variables, self._learned(chat))
            omitted = list(_omitted(messages, text, finder.dialect.omits_tool_calls))
            return [_Rendered(text, spans, omitted)]
        prompt, render = messages[: chat.prompt_length], self.templates[name].render
        return [
            _Rendered(render(prompt, variables | {"add_generation_prompt": True})),
            _Rendered(render(messages, variables)),
            _Rendered(render(prompt + finder.dialect.adapted(chat.rejected), variables)),
        ]

    def _new_finder(
        self, name: str, has_tools: bool, switches: Iterable[tuple[str, bool]]
    ) -> TurnFinder:
        tools = {"tools": TOOLS if has_tools else None}  # Some templates do not work without.
        return TurnFinder(self.templates[name], self._variables | tools | dict(switches))

    def _learned(self, chat: Chat) -> list[bool]:
        """Flag each of the assistant's messages."""
        messages = chat.messages
        answers = [place for place, each in enumerate(messages) if each["role"] == "assistant"]
        if not answers:
            roles = ", ".join(sorted({message["role"] for message in messages}))
            raise UnusableChat(
                f'no message has the role "assistant", so nothing is learned ({roles})'
            )
        first = max(chat.prompt_length, answers[-1] if self._options.only_last else 0)
        return [place >= first and messages[place].get("weight") != 0 for place in answers]

    def _with_breaks(self, chat: Chat) -> Chat:
        def broken(message: Message) -> Message:
            is_own = message["role"] == "assistant"
            return dict(_broken(message, self._typed_by_assistant if is_own else self._typed))

        chat = chat.with_messages(broken)
        return msgspec.structs.replace(chat, tools=_broken(chat.tools, self._typed))

    def _lay_out(self, rendered: _Rendered, has_typed: bool, out: Sequences) -> None:
        pieces = self._special.split(rendered.text)
        texts, tokens, readable = pieces[::2], pieces[1::2], self._options.readable
        margins = [token if token in readable else "" for token in tokens]
        befores, afters = ["", *margins], [*margins, ""]
        as_text = [False] * len(texts)
        if has_typed:
            for number, text in enumerate(texts):
                if _BREAK in text:
                    as_text[number], befores[number], afters[number] = True, "", ""

        first = len(out.followers)
        if rendered.spans:
            starts = [0, *itertools.accumulate(map(len, pieces))][::2]
            for start, end in rendered.spans:
                for position, is_end in ((start, False), (end, True)):
                    number = bisect.bisect(starts, position) - 1
                    cut, text = position - starts[number], texts[number]
                    if cut > len(text) and is_end:  # Inside a token, which then counts as learned.
                        number, cut = number + 1, 0
                    opening = WHOLE_SEGMENT if cut else NOTHING
                    if 0 < cut < len(text):
                        lead = befores[number] + text[:cut].replace(_BREAK, "")
                        key = lead, bool(befores[number]), as_text[number]
                        opening = out.openings.setdefault(key, len(out.openings))
                    out.edges.extend((first + number, opening))

        if has_typed:
            texts = [text.replace(_BREAK, "") for text in texts]
        out.texts += map("".join, zip(befores, texts, afters, strict=True))
        out.margins.extend(
            map(bool, itertools.chain.from_iterable(zip(befores, afters, strict=True)))
        )
        out.as_text.extend(as_text)
        out.followers.extend([*map(self._options.special_ids.__getitem__, tokens), NOTHING])
        out.segments.append(len(texts))


def _joined(chat: Chat) -> list[_Rendered]:
    """Without a template, a completion follows its prompt directly."""
    if chat.form == "messages":
        raise UnusableChat(
            "the tokenizer has no chat template, which all but a prompt and a completion need; give "
            "--chat-template, or an instruction model's tokenizer"
        )
    *context, completion = (text_of(message["content"]) for message in chat.messages)
    prompt = "\n\n".join(context)
    whole = prompt + completion
    if chat.rejected is None:
        return [_Rendered(whole, [(len(prompt), len(whole))])]
    other = prompt + text_of(chat.rejected[0]["content"])
    if chat.form == "transcript":
        prompt = os.path.commonprefix([whole, other]).removesuffix(" ")  # noqa: RUF071
    return [_Rendered(prompt), _Rendered(whole), _Rendered(other)]


def _omitted(messages: list[Message], text: str, omits_calls: bool) -> Iterator[str]:
    """Name what the template has surely left out: that whose last word is nowhere in the text."""

    def is_missing(said: Any) -> bool:
        while isinstance(said, dict) and said:  # Of a call's arguments, the last.
            said = [*said.values()][-1]
        end = said[-24:] if isinstance(said, str) else ""
        words = [] if "\\" in end else _WORD.findall(end)  # An escape may be written otherwise.
        return bool(words) and words[-1] not in text

    for message in messages:
        if is_missing(text_of(message.get("content", ""))):
            yield "omitted_messages"
        if is_missing(message.get(REASONING_KEYS[0], "")):
            yield "omitted_reasonings"
        for call in message.get("tool_calls", ()):
            if omits_calls or is_missing(call.get("function", call).get("arguments")):
                yield "omitted_tool_calls"


def _any_of(spellings: Iterable[str]) -> str:
    return "|".join(map(re.escape, spellings)) or "(?!)"


def _broken(value: Any, spelling: re.Pattern[str]) -> Any:
    """Put a break after the first character of each spelling, in all the strings of a value."""
    if isinstance(value, str):
        return spelling.sub(rf"\g<0>{_BREAK}", value)
    if isinstance(value, Mapping):
        return {_broken(key, spelling): _broken(each, spelling) for key, each in value.items()}
    return [_broken(each, spelling) for each in value] if isinstance(value, list) else value
