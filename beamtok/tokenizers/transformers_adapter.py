"""The base of the `auto_map` class in folders that `tokenizer.json` cannot express."""

import functools
from pathlib import Path
from typing import Any

from transformers import BatchEncoding, PreTrainedTokenizer

from beamtok.tokenizers.dna import TAGS
from beamtok.tokenizers.formats import folder
from beamtok.tokenizers.framing import FIRST, SECOND
from beamtok.tokenizers.tokenizer import Tokenizer


class _Token(str):
    """A token's name that remembers its id, since a k-mer and a word may share a name."""

    id: int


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

    def tokenize(self, text: str, auto_dna_tags: bool | None = None, **options: Any) -> list[str]:
        allow_special = not options.get("split_special_tokens", self.split_special_tokens)
        tokenizer = self._tagging(auto_dna_tags)
        ids = tokenizer.encode(text, add_special_tokens=False, allow_special=allow_special)
        return list(map(self._convert_id_to_token, ids))

    def encode(self, *texts: Any, return_token_mask: bool = False, **options: Any) -> Any:
        if not return_token_mask:
            return super().encode(*texts, **options)
        encoded = self(*texts, return_token_mask=True, **options)
        return encoded["input_ids"], encoded["token_mask"]

    def __call__(self, *texts: Any, return_token_mask: bool = False, **options: Any) -> Any:
        if not return_token_mask:
            return super().__call__(*texts, **options)
        tokenizer = self._tagging(options.pop("auto_dna_tags", None))
        allow_special = not options.pop("split_special_tokens", self.split_special_tokens)
        options.setdefault("padding_side", self.padding_side)
        return BatchEncoding(
            tokenizer(*texts, allow_special=allow_special, return_token_mask=True, **options)
        )

    def build_inputs_with_special_tokens(
        self, first: list[int], second: list[int] | None = None
    ) -> list[int]:
        return [token for token, _, _ in self._framed(first, second)]

    def create_token_type_ids_from_sequences(
        self, first: list[int], second: list[int] | None = None
    ) -> list[int]:
        return [type_id for _, type_id, _ in self._framed(first, second)]

    def get_special_tokens_mask(
        self,
        token_ids_0: list[int],
        token_ids_1: list[int] | None = None,
        already_has_special_tokens: bool = False,
    ) -> list[int]:
        if already_has_special_tokens:
            return [int(token in self.beamtok.engine.special_ids) for token in token_ids_0]
        return [int(special) for _, _, special in self._framed(token_ids_0, token_ids_1)]

    def convert_tokens_to_string(self, tokens: list[str]) -> str:
        return self._decode(self.convert_tokens_to_ids(tokens))

    def save_pretrained(self, *arguments: Any, **options: Any) -> Any:
        # The chat template stays in tokenizer_config.json, where `Tokenizer.load` looks for it.
        return super().save_pretrained(*arguments, **options | {"save_jinja_files": False})

    def save_vocabulary(
        self, save_directory: str, filename_prefix: str | None = None
    ) -> tuple[str, ...]:
        names = [name for name in self.beamtok.files if name != folder.SETTINGS]
        for name in names:
            Path(save_directory, name).write_bytes(self.beamtok.files[name])
        return tuple(str(Path(save_directory, name)) for name in names)

    def _add_tokens(self, tokens: list[Any], special_tokens: bool = False) -> int:
        if new := [str(token) for token in tokens if self.beamtok.token_to_id(str(token)) is None]:
            raise ValueError(f"Cannot add {new[0]!r}: list it under [special] tokens and retrain.")
        return int(super()._add_tokens(tokens, special_tokens))

    def _tagging(self, auto_tags: bool | None) -> Tokenizer:
        dna = self.beamtok.preparation.dna
        return self._retagging if dna and auto_tags not in (None, dna.auto_tags) else self.beamtok

    @functools.cached_property
    def _retagging(self) -> Tokenizer:
        """The same tokenizer with the opposite setting of `auto_tags`."""
        dna = self.beamtok.preparation.dna
        return self.beamtok.with_dna(auto_tags=not (dna and dna.auto_tags))

    def _framed(self, first: list[int], second: list[int] | None) -> list[tuple[int, int, bool]]:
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

    def _decode(
        self, token_ids: int | list[int], skip_special_tokens: bool = False, **options: Any
    ) -> str:
        ids = [token_ids] if isinstance(token_ids, int) else token_ids
        return self.beamtok.decode(
            ids, skip_special_tokens=skip_special_tokens, token_mask=options.get("token_mask")
        )
