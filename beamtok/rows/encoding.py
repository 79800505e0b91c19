"""Turning rows of text into rows of tokens, with their start and end tokens and their masks."""

import dataclasses
from collections import Counter
from typing import Literal, NamedTuple

import msgspec
import numpy as np

from beamtok.configs.schema import Config, Prepare
from beamtok.errors import UsageError
from beamtok.ragged import Ragged
from beamtok.rows.finishing import count_ids
from beamtok.rows.packing import Windows
from beamtok.rows.preparing import is_stream, row_settings
from beamtok.rows.table import Rows
from beamtok.threads import map_batches
from beamtok.tokenizers.models.engine import Encoded
from beamtok.tokenizers.normalizer import Normalizer
from beamtok.tokenizers.post_processor import Columns, Template
from beamtok.tokenizers.tokenizer import Tokenizer
from beamtok.tokenizers.truncation import truncated

_END_OF_TEXT = "<|endoftext|>"


class Cores(NamedTuple):
    """What a job on one machine has to work with. On a cluster the runner keeps the cores busy."""

    workers: int = 1
    for_one_task: int = 1  # More than one if there are too few tasks to go round.


ONE_CORE = Cores()


class Addition(msgspec.Struct, frozen=True):
    """A token that is not in the text."""

    token: str
    place: Literal["start", "end"]
    of: str  # "document", "sentence", "pair", "chat" or "window".


class RowEncoder:
    """Encodes rows of text. Its constructor refuses settings that the tokenizer cannot meet.

    If `windows` is set, rows may still be too long after `encode`, and the caller splits them.
    """

    def __init__(self, tokenizer: Tokenizer, config: Config, cores: Cores = ONE_CORE) -> None:
        output = config.output
        self.preparation = effective_preparation(tokenizer, config)
        self._engine, self._output = tokenizer.engine, output
        # Only a library is slow enough for one block to be worth spreading over the idle cores.
        self._threads = 1 if self._engine.name == "beamtok" else cores.for_one_task
        self._masks = {*output.masks, *["token_type_ids"] * bool(config.input.pair_field)}
        self._of_sentences = self.preparation.sentences
        units = {
            "chat": config.input.chat,
            "pair": config.input.pair_field,
            "sentence": self._of_sentences,
        }
        self._unit = next((unit for unit, applies in units.items() if applies), "document")
        self._normalizer = Normalizer.of(config.prepare)
        if self._normalizer == self._engine.normalizer:
            self._normalizer = Normalizer()
        self._chats = None
        if config.input.chat:
            from beamtok.rows.chat.encoder import ChatEncoder  # Jinja is slow to import.

            self._chats = ChatEncoder(tokenizer, config, cores.for_one_task, cores.workers > 1)
        self._template = self._chats.post_processor if self._chats else _template(tokenizer, config)
        _check(config, len(self._template.tokens))
        self.padding = tokenizer.padding(output.max_length) if output.pad else None
        self.windows = None
        if output.max_length and output.overflow == "split" and not self._chats:
            for_window = Template.bare(1)
            if not is_stream(config):
                self._template, for_window = _for_document_and_window(self._template, tokenizer)
            self.windows = Windows(output.max_length, output.stride, for_window, self._of_sentences)
        self._ends_once = is_stream(config) and output.allow_special

    @property
    def additions(self) -> list[Addition]:
        templates = {self._unit: self._template}
        templates |= {"window": self.windows.template} if self.windows else {}
        return [
            Addition(self._engine.tokens[token], place, unit)
            for place in ("start", "end")
            for unit, template in templates.items()
            for token in (template.head if place == "start" else template.tail)
        ]

    def can_cut(self, before: str, after: str) -> bool:
        """Tell whether two spans of text give the same ids apart as together."""
        if self._engine.dna:  # Only the whole text shows if a region is open.
            return False
        texts = self._normalizer.apply(Ragged.from_texts([before + after, before, after]))
        return self._engine.can_cut(texts, self._output.allow_special)

    def encode(self, rows: Rows, totals: Counter[str]) -> Rows:
        """Raise BadRows if some rows cannot be encoded."""
        if self._chats:
            return self._chats.encode(rows, totals)
        texts = [self._encode_texts(column, totals) for column in rows.columns.values()]
        if self._output.overflow == "truncate":
            rows, texts = self._truncate(rows, texts, totals)
        opens, closes = rows.opens | self._of_sentences, rows.closes | self._of_sentences
        if self._ends_once:
            first, last = texts[0]["input_ids"], texts[-1]["input_ids"]
            opens &= ~first.holds(first.offsets[:-1], self._template.head[:1])
            closes &= ~last.holds(last.offsets[1:] - 1, self._template.tail[-1:])
        return rows.with_columns(self._template.fill(texts, self._masks, opens, closes))

    def _encode_texts(self, texts: Ragged, losses: Counter[str]) -> Columns:
        engine, allow_special = self._engine, self._output.allow_special
        texts = self._normalizer.apply(texts)
        parts = map_batches(lambda batch: engine.encode(batch, allow_special), texts, self._threads)
        encoded = Encoded.concatenate(parts, len(texts.values))
        losses += encoded.losses
        return encoded.columns_with(token_mask=bool(engine.dna))

    def _truncate(
        self, rows: Rows, texts: list[Columns], totals: Counter[str]
    ) -> tuple[Rows, list[Columns]]:
        assert self._output.max_length
        before = count_ids(*texts)
        if not self._of_sentences:
            if not rows.opens.all():  # Later chunks go altogether. A pair never has any.
                rows = rows.with_columns(texts[0]).take(np.flatnonzero(rows.opens))
                texts = [rows.columns]
            rows = dataclasses.replace(rows, closes=rows.opens)
        texts = truncated(texts, self._output.max_length - len(self._template.tokens))
        totals["truncated_tokens"] += before - count_ids(*texts)
        return rows, texts


def reconcile_dna_settings(tokenizer: Tokenizer, config: Config) -> tuple[Tokenizer, Config]:
    """Give a tokenizer the k-mers that the settings ask for, or the settings the tokenizer's."""
    if config.output.format == "text":
        raise UsageError("Tokens are written as parquet or megatron. Text is for `prepare`.")
    own = tokenizer.preparation.dna
    if not config.dna:
        return tokenizer, msgspec.structs.replace(config, dna=own)
    if own and own.k != config.dna.k:
        raise UsageError(
            f"This tokenizer has k = {own.k}. Give --k {own.k}, or leave out --config."
        )
    if own and own.auto_tags == config.dna.auto_tags:
        return tokenizer, config
    return tokenizer.with_dna(config.dna), config


def effective_preparation(tokenizer: Tokenizer, config: Config) -> Prepare:
    """Return all that is known to happen to the text: in the job, and then in the tokenizer."""
    job, own = Prepare() if config.input.chat else row_settings(config), tokenizer.engine.normalizer
    return Prepare(
        job.sentences,
        max(job.unicode, own.unicode, key=["none", "nfc", "nfkc"].index),
        max(job.whitespace, own.whitespace, key=["none", "horizontal", "all"].index),
    )


def _template(tokenizer: Tokenizer, config: Config) -> Template:
    bos, eos = config.output.bos, config.output.eos
    if eos is None and is_stream(config):
        eos = True
    return tokenizer.template(pair=bool(config.input.pair_field), bos=bos, eos=eos)


def _for_document_and_window(wanted: Template, tokenizer: Tokenizer) -> tuple[Template, Template]:
    """An encoder model needs its template on every window. Other tokens mark the document's ends."""
    own = tokenizer.single
    ends_texts = [*map(tokenizer.id_to_token, own.tail)] == [_END_OF_TEXT]
    marks_the_end = not own.head and (tokenizer.config or ends_texts)
    head = wanted.head if own.head else []
    tail = wanted.tail if own.tail and not marks_the_end else []
    for_document = wanted.with_ends(wanted.head[len(head) :], wanted.tail[len(tail) :])
    return for_document, wanted.with_ends(head, tail)


def _check(config: Config, special_tokens: int) -> None:
    output, is_pair = config.output, config.input.pair_field
    if output.max_length and output.max_length <= special_tokens + output.stride:
        raise UsageError(
            f"--max-length must be above {special_tokens + output.stride}, for the stride and the "
            "special tokens."
        )
    if is_pair and output.max_length and output.overflow == "split":
        raise UsageError("A pair cannot be split into windows. Add --overflow truncate.")
    if output.overflow == "drop" and not config.input.chat:
        raise UsageError("--overflow drop is for chats. Other text is split or truncated.")
    if config.input.chat and output.stride:
        raise UsageError("A chat is never split into windows. Leave out --stride.")
    shapes_rows = output.pack or output.pad or output.masks or config.chats.train_on != "all"
    if config.input.preference and shapes_rows:
        raise UsageError(
            "These records are preferences, which a trainer pads and masks itself. Leave out --pack, "
            "--pad, --masks and --train-on, or give --no-preference."
        )
    if output.format == "megatron" and (is_pair or config.input.chat):
        raise UsageError(
            "Megatron's files have no place for the masks of chats or pairs. Use Parquet."
        )
