"""Calling a tokenizer in the manner of `transformers`."""

import functools
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Literal

import numpy as np

from beamtok.errors import BadRows, InputError, UsageError
from beamtok.ragged import Ragged, owners
from beamtok.threads import available_cores, map_in_order
from beamtok.tokenizers import batches
from beamtok.tokenizers.batches import Texts
from beamtok.tokenizers.formats import folder
from beamtok.tokenizers.models.engine import Encoded
from beamtok.tokenizers.offsets.finder import OffsetFinder
from beamtok.tokenizers.post_processor import (
    OFFSETS,
    SEQUENCE_IDS,
    WORD_IDS,
    Columns,
    Padding,
    with_attention_mask,
)
from beamtok.tokenizers.truncation import LengthOptions, PaddingRule, Side, TruncationRule

type Given = str | Texts | Sequence[Sequence[str]]


class WordLookup:
    """The methods of a `BatchEncoding` that say where tokens come from. They work on first use."""

    find_words: Callable[[], dict[str, Any]]  # Gives both columns, as rows.

    def word_ids(self, batch_index: int = 0) -> list[int | None]:
        """Number each token's word in its own text. None is for the template and padding."""
        return list(self._words[WORD_IDS][batch_index])

    def sequence_ids(self, batch_index: int = 0) -> list[int | None]:
        """Give 0 for the first text's tokens, 1 for the second's, and None for the others."""
        return list(self._words[SEQUENCE_IDS][batch_index])

    @functools.cached_property
    def _words(self) -> dict[str, Any]:
        return self.find_words()


class ModelInputs(WordLookup, dict[str, Any]):
    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)  # Without the tokenizer and the texts.


class Encoder(folder.Definition):
    """The part of `Tokenizer` that encodes many texts at once."""

    def __call__(
        self,
        text: Given,
        text_pair: Given | None = None,
        *,
        add_special_tokens: bool = True,
        allow_special: bool = False,
        is_split_into_words: bool = False,
        padding: PaddingRule = False,
        padding_side: Side = "right",
        pad_to_multiple_of: int | None = None,
        truncation: TruncationRule = False,
        max_length: int | None = None,
        stride: int = 0,
        return_overflowing_tokens: bool = False,
        return_tensors: Literal["np", "pt"] | None = None,
        return_attention_mask: bool = True,
        return_special_tokens_mask: bool = False,
        return_token_type_ids: bool = False,
        return_token_mask: bool = False,
        return_offsets_mapping: bool = False,
    ) -> ModelInputs:
        """Encode in the manner of `transformers`, into `input_ids` and the columns asked for."""
        lengths = LengthOptions(
            *(padding, padding_side, truncation, max_length, pad_to_multiple_of),
            *(stride, return_overflowing_tokens),
        )
        given = [text] if text_pair is None else [text, text_pair]
        sides = [batches.as_rows(each, is_split_into_words) for each in given]
        template = self.single if text_pair is None else self.pair
        if not add_special_tokens:
            template = template.without_tokens()

        def build(names: Collection[str]) -> tuple[Columns, np.ndarray | None]:
            texts = [self._columns(side, names, allow_special) for side in sides]
            if len(texts[0]["input_ids"]) != len(texts[-1]["input_ids"]):
                raise UsageError("`text` and `text_pair` must hold the same number of texts.")
            rows, samples = lengths.fit(texts, len(template.tokens))
            columns = template.fill(rows, names)
            if "attention_mask" in names:
                columns = with_attention_mask(columns)
            if lengths.pads:
                columns = self.padding(lengths.padded_length(columns), padding_side).apply(columns)
            return columns, samples

        wanted = {
            "attention_mask": return_attention_mask,
            "special_tokens_mask": return_special_tokens_mask,
            "token_type_ids": return_token_type_ids,
            "token_mask": return_token_mask,
            OFFSETS: return_offsets_mapping,
        }
        columns, samples = build([name for name, is_wanted in wanted.items() if is_wanted])
        single = sides[0].is_single and samples is None
        inputs = ModelInputs(batches.as_output(columns, return_tensors, single=single))
        if samples is not None:
            inputs["overflow_to_sample_mapping"] = batches.as_tensor(samples, return_tensors)

        def find_words() -> dict[str, Any]:
            found, _ = build(names := (WORD_IDS, SEQUENCE_IDS))
            return batches.as_output({name: found[name] for name in names}, None, single=False)

        inputs.find_words = find_words
        return inputs

    def padding(self, length: int | None, side: Side = "right") -> Padding:
        """Pad with the padding token, or else the end token: the attention mask tells them apart."""
        token = self.roles.get("pad", self.roles.get("eos"))
        if token is None:
            raise UsageError("This tokenizer has no padding or end token to pad with.")
        return Padding(token, length, side)

    def _columns(self, rows: batches.Rows, names: Collection[str], allow_special: bool) -> Columns:
        with naming_bad_texts(rows.groups):
            if OFFSETS in names or WORD_IDS in names:
                columns = self._located(rows.texts, names, allow_special)
            else:
                columns = self._encode(rows.texts, allow_special).columns_with(
                    "token_mask" in names
                )
        if rows.groups is None:
            return columns
        if WORD_IDS in names:
            offsets = columns["input_ids"].offsets
            numbers = np.arange(rows.groups[-1], dtype=np.int32) - rows.groups[owners(rows.groups)]
            columns[WORD_IDS] = Ragged(numbers[owners(offsets)], offsets)
        return {name: column.grouped(rows.groups) for name, column in columns.items()}

    def _located(self, texts: Texts, names: Collection[str], allow_special: bool) -> Columns:
        def locate(batch: Ragged | list[str]) -> Columns:
            encoded = self.engine.encode(batch := batches.as_ragged(batch), allow_special)
            found = self._offset_finder.columns(batch, encoded.ids, allow_special)
            columns = encoded.columns_with("token_mask" in names)
            return columns | {name: column for name, column in found.items() if name in names}

        threads = available_cores()
        # Batches as small as for one thread, since tracing takes some 40 bytes for each of text.
        parts = list(map_in_order(locate, batches.divide(texts, 1)[0], threads))
        return {name: Ragged.concatenate([part[name] for part in parts]) for name in parts[0]}

    @functools.cached_property
    def _offset_finder(self) -> OffsetFinder:
        return OffsetFinder(self.engine, self.files)

    def _encode(
        self,
        texts: Texts,
        allow_special: bool,
        threads: int | None = None,
        ends: tuple[Sequence[int], Sequence[int]] | None = None,
    ) -> Encoded:
        run_engine = self.engine.encode if threads else self.engine.encode_on_any_cores

        def encode(batch: Ragged | list[str]) -> Encoded:
            encoded = run_engine(batches.as_ragged(batch), allow_special)
            return Encoded(encoded.ids.surrounded(*ends)) if ends else encoded

        threads = threads or available_cores()
        divided, size = batches.divide(texts, threads)
        return Encoded.concatenate(map_in_order(encode, divided, threads), size)


@contextmanager
def naming_bad_texts(groups: np.ndarray | None = None) -> Iterator[None]:
    """If the texts are words, `groups` say which belong to each of the caller's."""
    try:
        yield
    except BadRows as error:
        row, reason = min(error.reasons.items())
        index = row if groups is None else owners(groups)[row]
        raise InputError(f"Cannot encode the text at index {index}: {reason}.") from None
