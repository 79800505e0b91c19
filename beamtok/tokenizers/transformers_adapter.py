"""The base of the `auto_map` class in folders that `tokenizer.json` cannot express."""

import functools
import itertools
from pathlib import Path
from typing import Any

from transformers.utils import to_py_obj

from beamtok.tokenizers.formats import folder
from beamtok.tokenizers.models.dna import BASES, TAGS, DnaEngine
from beamtok.tokenizers.post_processor import FIRST, SECOND
from beamtok.tokenizers.tokenizer import Tokenizer
from beamtok.tokenizers.transformers_encoding import TOKENIZE_OPTIONS, EncodingAdapter, refuse


class _Token(str):
    """A token's name that remembers its id, since a k-mer and a word may share a name."""

    id: int


class TransformersAdapter(EncodingAdapter):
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
        if isinstance(engine := self.beamtok.engine, DnaEngine):
            self.k, self.dna_start_id = engine.regions.settings.k, engine.base.size
            self.dna_id_to_token = dict(enumerate(engine.own_tokens, self.dna_start_id))
            self.dna_token_to_id = {name: each for each, name in self.dna_id_to_token.items()}
            self.dna_special_tokens, self.dna_vocab_size = list(TAGS), len(engine.own_tokens)
            self.kmers = engine.own_tokens[len(TAGS) :][: len(BASES) ** self.k]
            tag_ids = map(self.dna_token_to_id.get, TAGS)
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
        refuse(options.keys() - TOKENIZE_OPTIONS)
        tokenizer, allowed = self._chosen(options)
        encode = functools.partial(
            tokenizer.encode, add_special_tokens=False, allow_special=allowed
        )
        texts = [encode(each) for each in (text, pair) if each is not None]
        join = self.build_inputs_with_special_tokens if add_special_tokens else itertools.chain
        return list(map(self._convert_id_to_token, join(*texts)))

    def encode(
        self, text: Any, text_pair: Any = None, add_special_tokens: bool = True, **options: Any
    ) -> Any:
        if options.get("return_offsets_mapping"):
            refuse(["return_offsets_mapping"], "in `encode`, which gives only ids")
        if not options.get("return_token_mask"):
            return super().encode(text, text_pair, add_special_tokens, **options)
        encoded = self(text, text_pair, add_special_tokens=add_special_tokens, **options)
        return encoded["input_ids"], encoded["token_mask"]

    def decode(
        self, token_ids: Any, skip_special_tokens: bool = False, **options: Any
    ) -> str | list[str]:
        clean_up = options.pop("clean_up_tokenization_spaces", None)
        masks = to_py_obj(options.pop("token_mask", None))
        refuse(options)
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
            refuse(["token_ids_1"] * (token_ids_1 is not None), "with already_has_special_tokens")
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
        refuse(["filename_prefix"] * bool(filename_prefix))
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
        refuse(changed, "when it is loaded: the folder's files decide that")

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
