"""Turning rows of text into framed rows of tokens that are no longer than asked."""

import dataclasses
from collections import Counter

import msgspec
import numpy as np

from beamtok.configs.schema import Config
from beamtok.errors import UsageError
from beamtok.readers.documents import PAIR
from beamtok.rows.preparing import row_settings
from beamtok.rows.table import Rows
from beamtok.rows.windows import into_windows
from beamtok.tokenizers.batches import for_each_batch
from beamtok.tokenizers.dna import DnaEngine
from beamtok.tokenizers.engine import Encoded
from beamtok.tokenizers.framing import Columns, Template, truncated
from beamtok.tokenizers.ragged import Ragged
from beamtok.tokenizers.tokenizer import Tokenizer


class RowEncoder:
    """Refuses, when it is made, the settings that this tokenizer cannot meet."""

    def __init__(self, tokenizer: Tokenizer, config: Config) -> None:
        self._tokenizer, self._output = tokenizer, (output := config.output)
        is_pair, is_chat = bool(config.input.pair_field), config.input.chat
        self._is_stream = bool(output.pack) or output.format == "megatron"
        eos = True if output.eos is None and self._is_stream and not is_chat else output.eos
        self._template = tokenizer.template(pair=is_pair, bos=output.bos, eos=eos)
        self.normalizer = tokenizer.engine.normalizer
        self._chat = None
        if is_chat:
            from beamtok.rows.chat import ChatEncoder  # Jinja is slow to import.

            self._chat = ChatEncoder(tokenizer)
            head, tail = (
                self._template.head * bool(output.bos),
                self._template.tail * bool(output.eos),
            )
            self._template = Template.bare(1).with_ends(head, tail)
        self._masks = {*output.masks, *["token_type_ids"] * is_pair}
        self._rows_stand_alone = row_settings(config).sentences
        # Encoders such as BERT need both ends on every row; language models need them once.
        self._frames_each_window = bool(
            tokenizer.single.head and tokenizer.single.tail and not self._is_stream and not is_chat
        )
        self._room = (output.max_length or 0) - len(self._template.tokens)
        self.padding = tokenizer.padding(output.max_length) if output.pad else None
        if output.max_length and self._room <= output.stride:
            raise UsageError(
                f"--max-length must be above {output.max_length - self._room + output.stride}, for "
                "the stride and the special tokens."
            )
        if is_pair and output.max_length and output.overflow == "split":
            raise UsageError("A pair cannot be split into windows. Add --overflow truncate.")
        if output.format == "megatron" and (is_pair or is_chat):
            raise UsageError(
                "Megatron's files have no place for the masks of chats or pairs. Use Parquet."
            )

    def can_cut(self, before: str, after: str) -> bool:
        engine = self._tokenizer.engine
        if isinstance(engine, DnaEngine):  # Only the whole text shows whether a region is open.
            return False
        ids = engine.encode(
            Ragged.from_texts([before + after, before, after]), self._output.allow_special
        ).ids
        return np.array_equal(ids.values[: ids.offsets[1]], ids.values[ids.offsets[1] :])

    def encode(self, rows: Rows, totals: Counter[str]) -> Rows:
        """Raise BadRows if some rows cannot be encoded."""
        texts = [
            self._ids(rows.columns[name], totals) for name in ("text", PAIR) if name in rows.columns
        ]
        output, length = self._output, self._output.max_length
        if length and output.overflow == "truncate":
            rows, texts = self._truncate(rows, texts, totals)
        elif length and self._frames_each_window:
            rows = into_windows(rows.with_columns(texts[0]), self._room, output.stride)
            return rows.with_columns(self._template.fill([rows.columns], self._masks))
        opens, closes = (None, None) if self._rows_stand_alone else (rows.opens, rows.closes)
        if self._is_stream and output.allow_special and self._template.tail:
            closes = rows.closes & ~_ends_with(texts[-1]["input_ids"], self._template.tail[-1])
        rows = rows.with_columns(self._template.fill(texts, self._masks, opens, closes))
        return (
            into_windows(rows, length, output.stride)
            if length and output.pack != "concat"
            else rows
        )

    def _ids(self, texts: Ragged, losses: Counter[str]) -> Columns:
        engine = self._tokenizer.engine
        if self._chat:
            encoded, loss_mask = self._chat.encode(texts)
            losses += encoded.losses
            return {"input_ids": encoded.ids, "loss_mask": loss_mask}
        # A library is slow enough for one block to be worth spreading over the cores.
        threads = 1 if engine.name == "beamtok" else None
        parts = for_each_batch(
            lambda batch: engine.encode(batch, self._output.allow_special), texts, threads
        )
        encoded = Encoded.concatenate(parts, len(texts.values))
        losses += encoded.losses
        return encoded.columns_with(token_mask=isinstance(engine, DnaEngine))

    def _truncate(
        self, rows: Rows, texts: list[Columns], totals: Counter[str]
    ) -> tuple[Rows, list[Columns]]:
        totals["truncated_tokens"] += sum(len(text["input_ids"].values) for text in texts)
        if not self._rows_stand_alone and not rows.opens.all():  # Later chunks go altogether.
            rows = rows.with_columns(texts[0]).take(np.flatnonzero(rows.opens))
            texts = [rows.columns]
        texts = truncated(texts, self._room)
        totals["truncated_tokens"] -= sum(len(text["input_ids"].values) for text in texts)
        return dataclasses.replace(rows, closes=rows.closes | (not self._rows_stand_alone)), texts


def _ends_with(ids: Ragged, token: int) -> np.ndarray:
    ends = ids.lengths > 0
    ends[ends] = ids.values[ids.offsets[1:][ends] - 1] == token
    return ends


def matched(tokenizer: Tokenizer, config: Config) -> tuple[Tokenizer, Config]:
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
    return tokenizer if own and own.auto_tags == config.dna.auto_tags else tokenizer.with_dna(
        config.dna
    ), config
