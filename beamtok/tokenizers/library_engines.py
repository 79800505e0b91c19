"""Engines for the models that their own libraries run."""

import functools
import itertools
from typing import Any

import numpy as np

from beamtok.errors import InputError, UsageError
from beamtok.tokenizers.engine import Encoded, Engine
from beamtok.tokenizers.literals import AddedToken, Literals
from beamtok.tokenizers.normalizer import Normalizer
from beamtok.tokenizers.ragged import Ragged, offsets_of


class SentencePieceEngine(Engine):
    """Runs a `.model` file. One that beamtok trained comes with our `normalizer`.

    The library never reads a special token from text. We do that for our own models only, so
    that any other gives the ids of the library.
    """

    def __init__(self, model: bytes, normalizer: Normalizer | None = None) -> None:
        import sentencepiece

        self.name = f"sentencepiece {sentencepiece.__version__}"
        self.normalizer, self._is_ours = normalizer or Normalizer(), normalizer is not None
        self._library = library = sentencepiece.SentencePieceProcessor()
        try:
            library.load_from_serialized_proto(model)
        except (RuntimeError, ValueError, OSError) as error:
            raise InputError("it is not a SentencePiece model") from error
        ids = {role: getattr(library, f"{role}_id")() for role in ("pad", "unk", "bos", "eos")}
        self.roles = {role: token_id for role, token_id in ids.items() if token_id >= 0}
        controls = np.flatnonzero(library.is_control(list(range(len(library)))))
        self.special_ids = frozenset([*controls.tolist(), library.unk_id()])
        self._specials = Literals(
            [AddedToken(token_id, library.id_to_piece(token_id)) for token_id in self.special_ids]
        )

    @functools.cached_property
    def tokens(self) -> list[str]:
        return list(self._library.id_to_piece(list(range(len(self._library)))))

    def encode(self, texts: Ragged, allow_special: bool) -> Encoded:
        if not (allow_special and self._is_ours):
            return self._encode_text(texts)
        stretches = self._specials.cut(texts)
        encoded = self._encode_text(stretches.texts)
        return Encoded(stretches.weave(encoded.ids), losses=encoded.losses)

    def decode(self, ids: Ragged) -> Ragged:
        return Ragged.from_texts(list(map(self._decode_row, ids.to_lists().to_pylist())))

    def _encode_text(self, texts: Ragged) -> Encoded:
        prepared = self.normalizer.apply(texts).to_binary().to_pylist()
        ids = _gather(self._library.encode(prepared, return_type="numpy", num_threads=1))
        return Encoded(ids, losses=self.count_control_ids(ids, self.roles["unk"], allowed=False))

    def _decode_row(self, ids: list[int]) -> str:
        """Spell special tokens, which the library would leave out."""
        return "".join(
            "".join(self.tokens[each] for each in run) if special else self._library.decode([*run])
            for special, run in itertools.groupby(ids, self.special_ids.__contains__)
        )


class HuggingFaceEngine(Engine):
    """Runs `tokenizers`, 0.23 or 1.x. The definition must have no truncation or padding."""

    def __init__(
        self, definition: str, special_ids: frozenset[int], unknown: int | str | None
    ) -> None:
        try:
            import tokenizers
        except ImportError as error:
            raise UsageError(
                "This tokenizer runs on Hugging Face's `tokenizers`. Install beamtok's extra [hf]."
            ) from error
        self.name = f"tokenizers {tokenizers.__version__}"
        self.special_ids = special_ids
        self._load = functools.partial(tokenizers.Tokenizer.from_str, definition)
        self._is_compiled = hasattr(tokenizers.Tokenizer, "compile")
        try:
            self._library = self._load().compile() if self._is_compiled else self._load()
        except Exception as error:  # The library raises nothing narrower.
            raise InputError(f"{self.name} cannot load it: {error}") from error
        if not self._is_compiled:
            self._library.encode_special_tokens = True
        self._unknown = self._library.token_to_id(unknown) if isinstance(unknown, str) else unknown

    @functools.cached_property
    def tokens(self) -> list[str]:
        names = {token_id: name for name, token_id in self._library.get_vocab().items()}
        return [names.get(token_id, "") for token_id in range(max(names, default=-1) + 1)]

    def encode(self, texts: Ragged, allow_special: bool) -> Encoded:
        try:
            ids = self._encode(texts.to_strings().to_pylist(), allow_special)
        except Exception as error:  # Such as a new character, and no unknown token to give it.
            raise InputError(f"{self.name} cannot encode with this tokenizer: {error}") from error
        return Encoded(ids, losses=self.count_control_ids(ids, self._unknown, allow_special))

    def decode(self, ids: Ragged) -> Ragged:
        rows = ids.to_lists().to_pylist()
        return Ragged.from_texts(
            [self._library.decode(row, skip_special_tokens=False) for row in rows]
        )

    def _encode(self, texts: list[str], allow_special: bool) -> Ragged:
        if self._is_compiled:
            rows = self._library.encode_batch(
                texts, add_special_tokens=False, encode_special_tokens=not allow_special
            )
            return _gather([np.from_dlpack(row.ids_dlpack) for row in rows])
        library = self._library_that_reads_specials if allow_special else self._library
        rows = library.encode_batch_fast(texts, add_special_tokens=False)
        return Ragged.from_lists([row.ids for row in rows])

    @functools.cached_property
    def _library_that_reads_specials(self) -> Any:
        return self._load()


def _gather(rows: list[np.ndarray]) -> Ragged:
    values = np.concatenate([np.zeros(0, np.int32), *rows], dtype=np.int32, casting="unsafe")
    return Ragged(values, offsets_of(np.fromiter(map(len, rows), np.int64, len(rows))))
