"""How the `transformers` adapter encodes: with offsets, word ids and DNA's mask beside the ids."""

import functools
import inspect
import itertools
from collections.abc import Collection, Sequence
from typing import Any

from transformers import BatchEncoding, PreTrainedTokenizer

from beamtok.errors import UsageError
from beamtok.tokenizers.model_inputs import WordLookup
from beamtok.tokenizers.models.engine import PADDING_MASK
from beamtok.tokenizers.post_processor import OFFSETS, SEQUENCE_IDS, WORD_IDS
from beamtok.tokenizers.tokenizer import Tokenizer

# `transformers` passes over any option that it does not know, so we refuse all but these.
TOKENIZE_OPTIONS = {"split_special_tokens", "auto_dna_tags"}
_ENCODE_OPTIONS = {*inspect.signature(PreTrainedTokenizer._encode_plus).parameters}
_SWITCHES = {"return_token_mask": "token_mask", "return_offsets_mapping": OFFSETS}
# The columns that `transformers` cannot make, and what they hold for a token that no text gave.
_FILLERS = {"token_mask": PADDING_MASK, OFFSETS: (0, 0), WORD_IDS: None, SEQUENCE_IDS: None}


class _TaggedId(int):
    """An id that takes its values in other columns along while `transformers` joins and truncates."""

    values: dict[str, Any]


class _Encoding(WordLookup, BatchEncoding):  # type: ignore[misc]
    def __reduce__(self) -> tuple[Any, ...]:
        return BatchEncoding, (self.data,)  # Without the tokenizer and the texts.


class EncodingAdapter(PreTrainedTokenizer):  # type: ignore[misc]
    beamtok: Tokenizer

    def _encode_plus(self, text: Any, return_tensors: Any = None, **options: Any) -> Any:
        options = _checked_encode_options(options, return_tensors)
        names = [name for switch, name in _SWITCHES.items() if options.pop(switch, None)]
        if "token_mask" in names and not self.beamtok.engine.dna:
            raise UsageError("`return_token_mask` is for DNA tokenizers.")
        if OFFSETS in names and options.get("return_overflowing_tokens"):
            return self._windows(text, names, return_tensors, options)
        is_single = _is_single(text, options.get("is_split_into_words"))
        text = text if is_single else list(text)
        if not names:
            inputs = _Encoding(super()._encode_plus(text, return_tensors=return_tensors, **options))
        else:
            columns = self._with_columns(text, names, options)
            inputs = _Encoding(columns, tensor_type=return_tensors, prepend_batch_axis=is_single)

        def find_words() -> dict[str, Any]:
            found = self._with_columns(text, [WORD_IDS, SEQUENCE_IDS], options)
            return {name: [column] for name, column in found.items()} if is_single else found

        inputs.find_words = find_words
        return inputs

    def _with_columns(self, text: Any, names: Sequence[str], options: dict[str, Any]) -> Any:
        """Have `transformers` arrange tagged ids, so that the columns change no other option."""
        refuse(options.keys() & {"sanitize_control_tokens"}, f"with `{names[0]}`")
        pair, is_split = options.get("text_pair"), options.get("is_split_into_words")
        tagged = functools.partial(self._tagged, names=names, options=options)
        if is_single := _is_single(text, is_split):
            text, pair = tagged(text, 0), None if pair is None else tagged(pair, 1)
        else:
            if pair is None and text and all(_is_pair(each, is_split) for each in text):
                text, pair = zip(*text, strict=True)
            text, pair = (
                [tagged(each, 0) for each in text],
                pair and [tagged(each, 1) for each in pair],
            )
        plain = {"text_pair": pair, "is_split_into_words": False}
        columns = super()._encode_plus(text, **options | plain).data or {"input_ids": []}

        def by_row(name: str, convert: Any) -> list[Any]:
            rows = [
                [*map(convert, row)] for row in ([columns[name]] if is_single else columns[name])
            ]
            return rows[0] if is_single else rows

        for name in names:
            columns[name] = by_row("input_ids", functools.partial(_value, name))
        untagged = columns.keys() & {"input_ids", "overflowing_tokens"}
        return columns | {name: by_row(name, int) for name in untagged}

    def _tagged(
        self, text: Any, sequence: int, names: Sequence[str], options: dict[str, Any]
    ) -> list[int] | str:
        is_split = bool(options.get("is_split_into_words")) and not isinstance(text, str)
        if not all(isinstance(each, str) for each in (text if is_split else [text])):
            raise UsageError(f"`{names[0]}` needs text, not tokens or ids.")
        found = self._call(text, None, names, options, is_split_into_words=is_split)
        if WORD_IDS in names:
            found[WORD_IDS], found[SEQUENCE_IDS] = found.word_ids(), itertools.repeat(sequence)
        ids = list(map(_TaggedId, found["input_ids"]))
        for each, *values in zip(ids, *(found[name] for name in names), strict=False):
            each.values = dict(zip(names, values, strict=True))
        return [*ids] or ""  # `transformers` takes no empty list.

    def _windows(
        self, text: Any, names: Sequence[str], return_tensors: Any, options: dict[str, Any]
    ) -> Any:
        """Give a row for each window, as the classes do that have offsets of their own."""
        if self.truncation_side != "right":
            refuse(["truncation_side"], "with offsets and `return_overflowing_tokens`")
        same = ["add_special_tokens", "is_split_into_words", "max_length", "stride"]
        same += ["return_overflowing_tokens", "return_special_tokens_mask", "return_token_type_ids"]
        windows = self._call(
            *(text, options.get("text_pair"), names, options),
            truncation=options["truncation_strategy"].value,
            **{name: options[name] for name in same if options.get(name) is not None},
        )
        if options.get("return_length"):
            windows["length"] = list(map(len, windows["input_ids"]))
        same = ["max_length", "pad_to_multiple_of", "padding_side", "return_attention_mask"]
        pad = functools.partial(
            self.pad,
            padding=options["padding_strategy"],
            **{name: options.get(name) for name in same},
        )
        inputs, rows = (
            _Encoding(pad(dict(windows)), tensor_type=return_tensors),
            windows["input_ids"],
        )
        inputs.find_words = lambda: pad({"input_ids": rows} | windows.find_words())
        return inputs

    def _call(
        self, text: Any, pair: Any, names: Sequence[str], options: dict[str, Any], /, **own: Any
    ) -> Any:
        tokenizer, allowed = self._chosen(options)
        own = {switch: name in names for switch, name in _SWITCHES.items()} | own
        own.setdefault("add_special_tokens", False)
        return tokenizer(text, pair, allow_special=allowed, return_attention_mask=False, **own)

    def _pad(self, encoded_inputs: Any, padding_side: str | None = None, **options: Any) -> Any:
        padded = super()._pad(encoded_inputs, padding_side=padding_side, **options)
        on_left = (padding_side or self.padding_side) == "left"
        for name in _FILLERS.keys() & padded.keys():
            row = padded[name]
            row = row.tolist() if hasattr(row, "tolist") else list(row)
            padding = [_FILLERS[name]] * (len(padded["input_ids"]) - len(row))
            padded[name] = padding + row if on_left else row + padding
        return padded

    def _chosen(self, options: dict[str, Any]) -> tuple[Tokenizer, bool]:
        """Return the tokenizer that these options ask for, and whether it reads special tokens."""
        dna, auto_tags = self.beamtok.preparation.dna, options.get("auto_dna_tags")
        if not dna and auto_tags:
            raise UsageError("`auto_dna_tags` is for DNA tokenizers.")
        retags, split = (
            dna and auto_tags not in (None, dna.auto_tags),
            options.get("split_special_tokens"),
        )
        split = self.split_special_tokens if split is None else split
        return self._retagging if retags else self.beamtok, not split

    @functools.cached_property
    def _retagging(self) -> Tokenizer:
        """The same tokenizer with the opposite setting of `auto_tags`."""
        dna = self.beamtok.preparation.dna
        return self.beamtok.with_dna(auto_tags=not (dna and dna.auto_tags))


def _value(name: str, token: int) -> Any:
    return token.values[name] if isinstance(token, _TaggedId) else _FILLERS[name]


def _is_single(text: Any, is_split_into_words: object) -> bool:
    if not isinstance(text, list | tuple):
        return True
    nested = (list, tuple) if is_split_into_words else (list, tuple, str)
    return not isinstance(text[0], nested) if text else bool(is_split_into_words)


def _is_pair(item: Any, is_split_into_words: object) -> bool:
    is_two = isinstance(item, tuple if is_split_into_words else (list, tuple)) and len(item) == 2
    return is_two and not isinstance(item[0], int)


def _checked_encode_options(options: dict[str, Any], return_tensors: object) -> dict[str, Any]:
    """Return those that have an effect."""
    given = {name for name, value in options.items() if value}
    switches = {*_SWITCHES, "sanitize_control_tokens"}
    refuse(options.keys() - _ENCODE_OPTIONS - TOKENIZE_OPTIONS - switches)
    if options.get("padding_strategy", "do_not_pad") == "do_not_pad":
        refuse(given & {"pad_to_multiple_of", "padding_side"}, "without `padding`")
    if "return_overflowing_tokens" not in given:
        refuse(given & {"stride"}, "without `return_overflowing_tokens`")
    elif return_tensors and "return_offsets_mapping" not in given:
        refuse(["return_overflowing_tokens"], "with `return_tensors`")
    return {name: options[name] for name in options.keys() - (switches - given)}


def refuse(names: Collection[str], circumstance: str = "") -> None:
    if names:
        problem = f"This tokenizer does not take `{min(names)}` {circumstance}".strip()
        raise UsageError(f"{problem}. Leave it out.")
