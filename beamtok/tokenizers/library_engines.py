"""Engines for the models that their own libraries run."""

import functools
import itertools
from typing import Any

import numpy as np

from beamtok.errors import InputError, UsageError
from beamtok.tokenizers.engine import Encoded, Engine
from beamtok.tokenizers.normalizer import Normalizer
from beamtok.tokenizers.ragged import Ragged, offsets_of


class SentencePieceEngine(Engine):
    def __init__(self, model: bytes, normalizer: Normalizer) -> None:
        import sentencepiece

        self.name = f"sentencepiece {sentencepiece.__version__}"
        self.normalizer = normalizer
        try:
            self._library = library = sentencepiece.SentencePieceProcessor(model_proto=model)
            ids = {
                "pad": library.pad_id(),
                "unk": library.unk_id(),
                "bos": library.bos_id(),
                "eos": library.eos_id(),
            }
        except (RuntimeError, ValueError, OSError) as error:
            raise InputError("it is not a SentencePiece model") from error
        self.roles = {role: token_id for role, token_id in ids.items() if token_id >= 0}
        controls = itertools.compress(
            itertools.count(), library.is_control(list(range(len(library))))
        )
        self.special_ids = frozenset([*controls, library.unk_id()])

    @functools.cached_property
    def tokens(self) -> list[str]:
        return list(self._library.id_to_piece(list(range(len(self._library)))))

    def encode(self, texts: Ragged, allow_special: bool) -> Encoded:
        prepared = self.normalizer.apply(texts).to_binary().to_pylist()
        ids = _gather(self._library.encode(prepared, return_type="numpy", num_threads=1))
        return Encoded(ids, losses=self.count_control_ids(ids, self.roles["unk"], allow_special))

    def decode(self, ids: Ragged) -> Ragged:
        return Ragged.from_texts([self._library.decode(row) for row in ids.to_lists().to_pylist()])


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
        strings = texts.to_strings().to_pylist()
        if self._is_compiled:
            rows = self._library.encode_batch(
                strings, add_special_tokens=False, encode_special_tokens=not allow_special
            )
            ids = _gather([np.from_dlpack(row.ids_dlpack) for row in rows])
        else:
            library = self._library_that_reads_specials if allow_special else self._library
            rows = library.encode_batch_fast(strings, add_special_tokens=False)
            ids = Ragged.from_lists([row.ids for row in rows])
        return Encoded(ids, losses=self.count_control_ids(ids, self._unknown, allow_special))

    def decode(self, ids: Ragged) -> Ragged:
        rows = ids.to_lists().to_pylist()
        return Ragged.from_texts(
            [self._library.decode(row, skip_special_tokens=False) for row in rows]
        )

    @functools.cached_property
    def _library_that_reads_specials(self) -> Any:
        return self._load()


def _gather(rows: list[np.ndarray]) -> Ragged:
    values = np.concatenate([np.zeros(0, np.int32), *rows], dtype=np.int32, casting="unsafe")
    return Ragged(values, offsets_of(np.fromiter(map(len, rows), np.int64, len(rows))))
