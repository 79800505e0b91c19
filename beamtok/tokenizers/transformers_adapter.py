"""The base of the `auto_map` class in folders that `tokenizer.json` cannot express."""

import functools
import inspect
import itertools
from collections.abc import Collection
from pathlib import Path
from typing import Any

from transformers import BatchEncoding, PreTrainedTokenizer
from transformers.utils import to_py_obj

from beamtok.errors import UsageError
from beamtok.tokenizers.formats import folder
from beamtok.tokenizers.models.dna import TAGS
from beamtok.tokenizers.models.engine import PADDING_MASK
from beamtok.tokenizers.post_processor import FIRST, SECOND
from beamtok.tokenizers.tokenizer import Tokenizer

# `transformers` passes over any option that it does not know, so we refuse all but these.
_TOKENIZE_OPTIONS = {"split_special_tokens", "auto_dna_tags", "return_token_mask"}
_ENCODE_OPTIONS = {*inspect.signature(PreTrainedTokenizer._encode_plus).parameters}


class _Token(str):
    """A token's name that remembers its id, since a k-mer and a word may share a name."""

    id: int


class _MaskedId(int):
    """An id that takes its `token_mask` value along while `transformers` joins and truncates."""

    mask: int


class TransformersAdapter(PreTrainedTokenizer):  # type: ignore[misc]
    """Hands all the work to a `beamtok.Tokenizer`."""

    vocab_files_names = {  # noqa: RUF012
        f"beamtok_file_{number}": name
        for number, name in enumerate(folder.NAMES)
        if name != folder.NATIVE
    }
    model_input_names = ["input_ids", "attention_mask"]  # noqa: RUF012

    def __init__(self, **options: Any) -> None:
        paths = {name: options.pop(key, None) for key, name in self.vocab_files_names.items()}
        self.beamtok = Tokenizer(
            {name: Path(path).read_bytes() for name, path in paths.items() if path}
        )
        self._refuse_changes(options)
        names = self.beamtok.engine.tokens
        for role, token_id in self.beamtok.roles.items():
            options[f"{role}_token"] = options.get(f"{role}_token") or names[token_id]
        super().__init__(**options)
        if dna := self.beamtok.preparation.dna:
            self.k = dna.k
            tag_ids = map(self.beamtok.token_to_id, TAGS)
            self.dna_begin_token_id, self.dna_end_token_id, self.oov_token_id = tag_ids

    @property
    def vocab_size(self) -> int:
        return self.beamtok.vocab_size

    def __len__(self) -> int:
        return self.vocab_size

    def get_vocab(self) -> dict[str, int]:
        return self.beamtok.get_vocab()

    @property
    def vocab(self) -> dict[str, int]:
        return self.get_vocab()

    def tokenize(
        self, text: str, pair: str | None = None, add_special_tokens: bool = False, **options: Any
    ) -> list[str]:
        _refuse(options.keys() - _TOKENIZE_OPTIONS)
        texts = [self._ids(each, **options) for each in (text, pair) if each is not None]
        join = self.build_inputs_with_special_tokens if add_special_tokens else itertools.chain
        return list(map(self._convert_id_to_token, join(*texts)))

    def encode(
        self, text: Any, text_pair: Any = None, add_special_tokens: bool = True, **options: Any
    ) -> Any:
        if not options.get("return_token_mask"):
            return super().encode(text, text_pair, add_special_tokens, **options)
        encoded = self(text, text_pair, add_special_tokens=add_special_tokens, **options)
        return encoded["input_ids"], encoded["token_mask"]

    def decode(
        self, token_ids: Any, skip_special_tokens: bool = False, **options: Any
    ) -> str | list[str]:
        clean_up = options.pop("clean_up_tokenization_spaces", None)
        masks = to_py_obj(options.pop("token_mask", None))
        _refuse(options)
        rows = to_py_obj(token_ids)
        is_batch = isinstance(rows, list) and bool(rows) and isinstance(rows[0], list)
        decode = self.beamtok.decode_batch if is_batch else self.beamtok.decode
        texts = decode(rows, skip_special_tokens=skip_special_tokens, token_mask=masks)
        if not (self.clean_up_tokenization_spaces if clean_up is None else clean_up):
            return texts
        cleaned = list(map(self.clean_up_tokenization, texts if is_batch else [texts]))
        return cleaned if is_batch else cleaned[0]

    def build_inputs_with_special_tokens(
        self, first: list[int], second: list[int] | None = None
    ) -> list[int]:
        return [token for token, _, _ in self._post_processed(first, second)]

    def create_token_type_ids_from_sequences(
        self, first: list[int], second: list[int] | None = None
    ) -> list[int]:
        return [type_id for _, type_id, _ in self._post_processed(first, second)]

    def get_special_tokens_mask(
        self,
        token_ids_0: list[int],
        token_ids_1: list[int] | None = None,
        already_has_special_tokens: bool = False,
    ) -> list[int]:
        if already_has_special_tokens:
            _refuse(["token_ids_1"] * (token_ids_1 is not None), "with already_has_special_tokens")
            return [int(token in self.beamtok.engine.special_ids) for token in token_ids_0]
        return [int(special) for _, _, special in self._post_processed(token_ids_0, token_ids_1)]

    def convert_tokens_to_string(self, tokens: list[str]) -> str:
        return self.beamtok.decode(self.convert_tokens_to_ids(tokens), skip_special_tokens=False)

    def save_pretrained(self, *arguments: Any, **options: Any) -> Any:
        # The chat template stays where the folder's other copies have it, unless the caller objects.
        return super().save_pretrained(*arguments, **{"save_jinja_files": False} | options)

    def save_vocabulary(
        self, save_directory: str, filename_prefix: str | None = None
    ) -> tuple[str, ...]:
        _refuse(["filename_prefix"] * bool(filename_prefix))
        names = [name for name in self.beamtok.files if name != folder.SETTINGS]
        for name in names:
            Path(save_directory, name).write_bytes(self.beamtok.files[name])
        return tuple(str(Path(save_directory, name)) for name in names)

    def _add_tokens(self, tokens: list[Any], special_tokens: bool = False) -> int:
        if new := [str(token) for token in tokens if self.beamtok.token_to_id(str(token)) is None]:
            raise ValueError(f"Cannot add {new[0]!r}: list it under [special] tokens and retrain.")
        return int(super()._add_tokens(tokens, special_tokens))

    def _refuse_changes(self, options: dict[str, Any]) -> None:
        """Other classes rebuild their model from such arguments of `from_pretrained`."""
        template, config = self.beamtok.single, self.beamtok.preparation
        fixed = {
            "add_bos_token": bool(template.head),
            "add_eos_token": bool(template.tail),
            "add_prefix_space": config.words.prefix_space,
            "do_lower_case": False,
            "k": config.dna and config.dna.k,
            "auto_dna_tags": bool(config.dna and config.dna.auto_tags),
        }
        stored = folder.from_json(self.beamtok.files[folder.SETTINGS])
        changed = [n for n in fixed if options.get(n) not in (None, fixed[n], stored.get(n))]
        _refuse(changed, "when it is loaded: the folder's files decide that")

    def _encode_plus(self, text: Any, return_tensors: Any = None, **options: Any) -> Any:
        options = _checked_encode_options(options, return_tensors)
        if not options.get("return_token_mask"):
            return super()._encode_plus(text, return_tensors=return_tensors, **options)
        encoded = super()._encode_plus(text, **options).data
        is_single = "token_mask" not in encoded  # A batch has come through here text by text.
        if is_single:
            ids = encoded["input_ids"]
            if any(not isinstance(each, _MaskedId) and each != self.pad_token_id for each in ids):
                raise UsageError("`return_token_mask` needs text, not tokens or ids.")
            encoded["token_mask"] = [getattr(each, "mask", PADDING_MASK) for each in ids]
            for name in encoded.keys() & {"input_ids", "overflowing_tokens"}:
                encoded[name] = list(map(int, encoded[name]))
        return BatchEncoding(encoded, tensor_type=return_tensors, prepend_batch_axis=is_single)

    def _pad(self, encoded_inputs: Any, padding_side: str | None = None, **options: Any) -> Any:
        padded = super()._pad(encoded_inputs, padding_side=padding_side, **options)
        if "token_mask" in padded:
            mask = list(to_py_obj(padded["token_mask"]))
            padding = [PADDING_MASK] * (len(padded["input_ids"]) - len(mask))
            on_left = (padding_side or self.padding_side) == "left"
            padded["token_mask"] = padding + mask if on_left else mask + padding
        return padded

    def _ids(
        self,
        text: str,
        split_special_tokens: bool | None = None,
        auto_dna_tags: bool | None = None,
        return_token_mask: bool = False,
    ) -> list[int]:
        dna = self.beamtok.preparation.dna
        if not dna and (auto_dna_tags or return_token_mask):
            raise UsageError("`auto_dna_tags` and `return_token_mask` are for DNA tokenizers.")
        retags = dna and auto_dna_tags not in (None, dna.auto_tags)
        tokenizer = self._retagging if retags else self.beamtok
        split = self.split_special_tokens if split_special_tokens is None else split_special_tokens
        if not return_token_mask:
            return tokenizer.encode(text, add_special_tokens=False, allow_special=not split)
        encoded = tokenizer(text, allow_special=not split, return_token_mask=True)
        return list(map(_masked_id, encoded["input_ids"], encoded["token_mask"]))

    @functools.cached_property
    def _retagging(self) -> Tokenizer:
        """The same tokenizer with the opposite setting of `auto_tags`."""
        dna = self.beamtok.preparation.dna
        return self.beamtok.with_dna(auto_tags=not (dna and dna.auto_tags))

    def _post_processed(
        self, first: list[int], second: list[int] | None
    ) -> list[tuple[int, int, bool]]:
        template = self.beamtok.single if second is None else self.beamtok.pair
        texts = {FIRST: first, SECOND: second or []}
        return [
            (token, slot.type_id, slot.token >= 0)
            for slot in template.slots
            for token in texts.get(slot.token, [slot.token])
        ]

    def _convert_id_to_token(self, index: int) -> str:
        token = _Token(self.beamtok.engine.tokens[index])
        token.id = index
        return token

    def _convert_token_to_id(self, token: str) -> int | None:
        known = token.id if isinstance(token, _Token) else self.beamtok.token_to_id(token)
        return self.beamtok.unk_token_id if known is None else known

    def _convert_token_to_id_with_added_voc(self, token: str) -> int | None:
        return self._convert_token_to_id(token)

    def _decode(self, token_ids: Any, **options: Any) -> Any:
        return self.decode(token_ids, **options)


def _masked_id(token_id: int, mask: int) -> int:
    masked = _MaskedId(token_id)
    masked.mask = mask
    return masked


def _checked_encode_options(options: dict[str, Any], return_tensors: object) -> dict[str, Any]:
    """Return those that have an effect."""
    given = {name for name, value in options.items() if value}
    switches = {"return_offsets_mapping", "sanitize_control_tokens"}
    _refuse(options.keys() - _ENCODE_OPTIONS - _TOKENIZE_OPTIONS - switches)
    _refuse(given & {"return_offsets_mapping"}, "since it does not track offsets")
    if options.get("padding_strategy", "do_not_pad") == "do_not_pad":
        _refuse(given & {"pad_to_multiple_of", "padding_side"}, "without `padding`")
    if "return_overflowing_tokens" not in given:
        _refuse(given & {"stride"}, "without `return_overflowing_tokens`")
    elif return_tensors:
        _refuse(["return_overflowing_tokens"], "with `return_tensors`")
    return {name: options[name] for name in options.keys() - (switches - given)}


def _refuse(names: Collection[str], circumstance: str = "") -> None:
    if names:
        problem = f"This tokenizer does not take `{min(names)}` {circumstance}".strip()
        raise UsageError(f"{problem}. Leave it out.")
