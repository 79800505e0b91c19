"""Rendering a conversation with a chat template, and finding the assistant's turns in the result.

A template is a program, so the only way to learn where it puts a message is to watch. Before
rendering, noncharacters are slipped into the messages as marks: around each one's content, and
inside any special token's spelling, so that it cannot pass for one that the template wrote.
"""

import dataclasses
import functools
import json
import re
from collections.abc import Collection, Iterator, Mapping
from typing import Any, NoReturn

import jinja2
import jinja2.ext
import jinja2.sandbox

from beamtok.errors import UsageError

# Inside a spelling; before another role's content; before and after the assistant's.
_BREAK, _OTHER, _START, _END = _MARKS = "\ufdd0\ufdd1\ufdd2\ufdd3"
_ANY_MARK = re.compile(f"[{_MARKS}]")
_MESSAGE_MARK = re.compile(f"([{_OTHER}{_START}{_END}])")

Message = dict[str, Any]


@dataclasses.dataclass
class Stretch:
    """The text between two special tokens, either of which is "" at an end of the conversation."""

    before: str
    text: str
    after: str
    turns: list[tuple[int, int]]  # The assistant's, as spans of `text`.
    turn_takes_after: bool  # Whether `after` is the assistant's too.


class ChatTemplate:
    def __init__(
        self,
        source: str,
        special_tokens: Collection[str],
        variables: Mapping[str, str],
        allow_special: bool,
    ) -> None:
        self._template = _compile(source, variables)
        self._allow_special = allow_special
        longest_first = sorted(special_tokens, key=lambda name: (-len(name), name))
        spellings = "|".join(map(re.escape, longest_first)) or "(?!)"
        self.special_token = re.compile(f"({spellings})(?!{_BREAK})")
        self._start_of_spelling = re.compile(f"(?={spellings}).", re.DOTALL)
        self._header = self._find_header()

    def render(self, conversation: str) -> list[Stretch]:
        """Take messages as JSON. Raise whatever the template raises."""
        if _ANY_MARK.search(conversation):
            raise ValueError("a message holds a noncharacter from U+FDD0 to U+FDD3")
        messages = json.loads(conversation)
        escaped = messages if self._allow_special else self._escaped(messages)
        marked = self._template.render(messages=list(map(_marked, escaped)))
        turns = sum(message["role"] == "assistant" for message in messages)
        is_faithful = _unmarked(marked) == self._template.render(messages=messages)
        if not is_faithful or marked.count(_END) < turns:
            raise ValueError("it rewrites a message, so the assistant's tokens cannot be found")
        return list(self._stretches(marked))

    def _stretches(self, marked: str) -> Iterator[Stretch]:
        pieces = ["", *self.special_token.split(marked), ""]
        in_turn = False
        for place in range(1, len(pieces), 2):
            before, text, after = pieces[place - 1 : place + 2]
            text = _START + text if in_turn else self._with_wider_start(text)
            turns, position, start, last_mark = [], 0, 0, None
            for piece in _MESSAGE_MARK.split(text):
                if piece not in (_OTHER, _START, _END):
                    position += len(_unmarked(piece))
                    continue
                if piece == _END:
                    turns.append((start, position))
                start, last_mark = position, piece
            # Unless another message follows, a turn runs on: its tool calls and end token are there.
            if last_mark == _END:
                start, _ = turns.pop()
            runs_on, in_turn = last_mark in (_START, _END), last_mark == _START
            if runs_on:
                turns.append((start, position))
            yield Stretch(before, _unmarked(text), after, turns, runs_on)

    def _with_wider_start(self, text: str) -> str:
        """Start a turn right after the header, as the model has to write all that follows it."""
        first = _MESSAGE_MARK.search(text)
        if not first or first[0] == _OTHER:
            return text
        header = self._header or ""
        while not text.startswith(header):
            header = header[:-1]
        # A template that takes the reasoning out of a message loses the first mark with it.
        if header == self._header or first[0] == _END:
            rest = text[len(header) : first.start()] + text[first.start() :].removeprefix(_START)
            return header + _START + rest
        return text

    def _find_header(self) -> str | None:
        """Return the text that prompts the assistant, if a special token sets it apart."""
        question = _marked({"role": "user", "content": "?"})
        try:
            prompt = self._template.render(messages=[question], add_generation_prompt=True)
            unprompted = self._template.render(messages=[question])
        except Exception:  # Such as for want of a system message. Real faults show in `render`.
            return None
        header = self.special_token.split(prompt)[-1]
        return None if _OTHER in header or prompt == unprompted else header

    def _escaped(self, value: Any) -> Any:
        if isinstance(value, str):
            if self.special_token.search(value):
                return self._start_of_spelling.sub(rf"\g<0>{_BREAK}", value)
            return value
        if isinstance(value, dict):
            return {self._escaped(key): self._escaped(each) for key, each in value.items()}
        return list(map(self._escaped, value)) if isinstance(value, list) else value


def _marked(message: Message) -> Message:
    """Put the marks inside the content's outer whitespace, which a template may trim."""
    content = message["content"]
    core = content.strip()
    is_assistant = message["role"] == "assistant"
    if not core and not is_assistant:  # A template may leave an empty message out.
        return message
    marked = f"{_START}{core}{_END}" if is_assistant else f"{_OTHER}{core}"
    return message | {"content": content.replace(core, marked, 1)}


def _unmarked(text: str) -> str:
    for mark in _MARKS:  # Many times faster than `translate`.
        text = text.replace(mark, "")
    return text


def _compile(source: str, variables: Mapping[str, str]) -> jinja2.Template:
    """Give the template what `transformers` gives it, but for the clock, which would vary the ids."""
    environment = jinja2.sandbox.ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=[jinja2.ext.loopcontrols, _Generation]
    )
    environment.filters["tojson"] = functools.partial(json.dumps, ensure_ascii=False)
    defaults = {"add_generation_prompt": False, "tools": None, "documents": None}
    try:
        return environment.from_string(
            source, {**variables, **defaults, "raise_exception": _refuse}
        )
    except jinja2.TemplateError as error:
        raise UsageError(f"The tokenizer's chat template is not valid Jinja: {error}.") from error


def _refuse(reason: str) -> NoReturn:
    raise ValueError(reason)


class _Generation(jinja2.ext.Extension):
    """Reads `{% generation %}`, with which some templates mark the assistant, as plain content."""

    tags = {"generation"}  # noqa: RUF012

    def parse(self, parser: Any) -> Any:
        next(parser.stream)
        return parser.parse_statements(("name:endgeneration",), drop_needle=True)
