"""Conversations, rendered by a chat template, with a mask over the assistant's tokens.

Before rendering, noncharacters are slipped into the messages: around each one's content, so that we
can find it afterwards, and inside any special token's spelling, so that it stays text.
"""

import functools
import itertools
import json
import operator
import re
from typing import Any, NoReturn

import jinja2
import jinja2.ext
import jinja2.sandbox
import numpy as np

from beamtok.errors import BadRows, UsageError
from beamtok.tokenizers.engine import Encoded
from beamtok.tokenizers.ragged import Ragged
from beamtok.tokenizers.tokenizer import Tokenizer

_BREAK, _OTHER, _START, _END = _MARKS = "\ufdd0\ufdd1\ufdd2\ufdd3"
_WITHOUT_MARKS = dict.fromkeys(map(ord, _MARKS))
_WITHOUT_BOUNDS = dict.fromkeys(map(ord, _MARKS[1:]))
_TURN = re.compile(f"{_START}[^{_END}]*{_END}?")


class _Generation(jinja2.ext.Extension):
    """Reads `{% generation %}`, with which some templates mark the assistant, as plain content."""

    tags = {"generation"}  # noqa: RUF012

    def parse(self, parser: Any) -> Any:
        next(parser.stream)
        return parser.parse_statements(("name:endgeneration",), drop_needle=True)


class ChatEncoder:
    def __init__(self, tokenizer: Tokenizer) -> None:
        if not tokenizer.chat_template:
            raise UsageError(
                "This tokenizer has no chat template. Use an instruction model's, or --config "
                "cased."
            )
        self._engine, names = tokenizer.engine, tokenizer.engine.tokens
        self._special_ids = {names[token_id]: token_id for token_id in self._engine.special_ids}
        longest_first = sorted(self._special_ids, key=lambda name: (-len(name), name))
        self._special = re.compile(f"({'|'.join(map(re.escape, longest_first)) or '(?!)'})")
        environment = jinja2.sandbox.ImmutableSandboxedEnvironment(
            trim_blocks=True, lstrip_blocks=True, extensions=[jinja2.ext.loopcontrols, _Generation]
        )
        environment.filters["tojson"] = functools.partial(json.dumps, ensure_ascii=False)
        variables = {f"{role}_token": names[token_id] for role, token_id in tokenizer.roles.items()}
        try:
            self._template = environment.from_string(
                tokenizer.chat_template,
                variables | {"raise_exception": _refuse, "add_generation_prompt": False},
            )
        except jinja2.TemplateError as error:
            raise UsageError(
                f"The tokenizer's chat template is not valid Jinja: {error}."
            ) from error

    def encode(self, conversations: Ragged) -> tuple[Encoded, Ragged]:
        """Given messages as JSON, return their ids and their loss mask."""
        rendered, faults = [], {}
        for row, messages in enumerate(conversations.to_strings().to_pylist()):
            try:
                rendered.append(self._special.split(self._render(messages)))
            except Exception as error:  # A template can raise anything.
                faults[row] = f"the chat template failed: {error}"
        if faults:
            raise BadRows(faults)
        # Text and special tokens alternate. Each text is encoded whole, and up to each turn's ends.
        cuts = [
            _turn_bounds(text, index + 1 < len(pieces))
            for pieces in rendered
            for index, text in enumerate(pieces)
            if index % 2 == 0
        ]
        texts = [text.translate(_WITHOUT_MARKS) for pieces in rendered for text in pieces[::2]]
        encoded = self._engine.encode(Ragged.from_texts(texts), allow_special=False)
        heads = [text[:cut] for text, bounds in zip(texts, cuts, strict=True) for cut in bounds]
        head_ids = iter(
            self._engine.encode(Ragged.from_texts(heads), False).ids.to_lists().to_pylist()
        )
        stretches = zip(texts, encoded.ids.to_lists().to_pylist(), cuts, strict=True)
        all_ids, all_masks = [], []
        for pieces in rendered:
            ids: list[int] = []
            mask: list[int] = []
            for follower in [*pieces[1::2], None]:
                text, tokens, bounds = next(stretches)
                places = [
                    _shared_length(next(head_ids), tokens) + (cut > len(text)) for cut in bounds
                ]
                tokens += [self._special_ids[follower]] if follower else []
                flags = [0] * len(tokens)
                for start, end in zip(places[::2], places[1::2], strict=True):
                    flags[start:end] = [1] * (end - start)
                ids, mask = ids + tokens, mask + flags
            all_ids.append(ids)
            all_masks.append(mask)
        masks = Ragged.from_lists(all_masks)
        return Encoded(Ragged.from_lists(all_ids), losses=encoded.losses), Ragged(
            masks.values.astype(np.int8), masks.offsets
        )

    def _render(self, conversation: str) -> str:
        if any(mark in conversation for mark in _MARKS):
            raise ValueError("a message holds a noncharacter from U+FDD0 to U+FDD3")
        messages = json.loads(conversation)
        plain = self._template.render(messages=messages)
        marked = self._template.render(messages=[_marked(self._escaped(each)) for each in messages])
        if marked.translate(_WITHOUT_MARKS) != plain:
            raise ValueError(
                "it rewrites a message, so the assistant's tokens cannot be told apart"
            )
        return marked

    def _escaped(self, value: Any) -> Any:
        if isinstance(value, str):
            while self._special.search(value):  # Spellings may overlap.
                value = self._special.sub(
                    lambda token: f"{token[0][0]}{_BREAK}{token[0][1:]}", value
                )
        if isinstance(value, dict):
            return {self._escaped(key): self._escaped(each) for key, each in value.items()}
        return list(map(self._escaped, value)) if isinstance(value, list) else value


def _shared_length(one: list[int], other: list[int]) -> int:
    return sum(itertools.takewhile(bool, map(operator.eq, one, other)))


def _refuse(reason: str) -> NoReturn:
    raise ValueError(reason)


def _marked(message: dict[str, Any]) -> dict[str, Any]:
    """Put the marks inside the outer whitespace, which a template may trim, and count what leads."""
    content = message["content"]
    core = content.strip()
    start = len(content) - len(content.lstrip())
    spaces = content[:start]
    marked = (
        f"{_START}{_OTHER * start}{core}{_END}"
        if message["role"] == "assistant"
        else f"{_OTHER}{core}"
    )
    return message | {"content": spaces + marked + content[start + len(core) :]}


def _turn_bounds(text: str, has_follower: bool) -> list[int]:
    """Return where the assistant's turns start and end in the text, once it is without marks.

    A turn that no other message follows takes the rest and the special token after it, its end token.
    """
    bounds = []
    for turn in _TURN.finditer(text):
        before = text[: turn.start()]
        start, end = (len(part.translate(_WITHOUT_MARKS)) for part in (before, text[: turn.end()]))
        spaces = min(turn[0].count(_OTHER), len(before) - len(before.rstrip()))
        rest = text[turn.end() :]
        takes_rest = has_follower and rest == rest.translate(_WITHOUT_BOUNDS)
        bounds += [
            start - spaces,
            end + len(rest.translate(_WITHOUT_MARKS)) + 1 if takes_rest else end,
        ]
    return bounds
