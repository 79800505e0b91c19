"""Engines for the models that their own libraries run."""

import functools
import itertools
import threading
from typing import Any

import numpy as np

from beamtok.errors import InputError, UsageError
from beamtok.ragged import Ragged, offsets_of
from beamtok.tokenizers.added_tokens import AddedToken, AddedTokenMatcher
from beamtok.tokenizers.models.engine import Encoded, Engine
from beamtok.tokenizers.normalizer import Normalizer


class SentencePieceEngine(Engine):
    """Runs a `.model` file. One that beamtok trained comes with our `normalizer`."""

    def __init__(self, model: bytes, normalizer: Normalizer | None = None) -> None:
        import sentencepiece

        self.name = f"sentencepiece {sentencepiece.__version__}"
        self.normalizer = normalizer or Normalizer()
        self.library = library = sentencepiece.SentencePieceProcessor()
        try:
            library.load_from_serialized_proto(model)
        except (RuntimeError, ValueError, OSError) as error:
            raise InputError("it is not a SentencePiece model") from error
        ids = {role: getattr(library, f"{role}_id")() for role in ("pad", "unk", "bos", "eos")}
        self.roles = {role: token_id for role, token_id in ids.items() if token_id >= 0}
        controls = np.flatnonzero(library.is_control(list(range(len(library)))))
        self.special_ids = frozenset([*controls.tolist(), library.unk_id()])
        self.specials = AddedTokenMatcher(
            [AddedToken(token_id, library.id_to_piece(token_id)) for token_id in self.special_ids]
        )

    @functools.cached_property
    def tokens(self) -> list[str]:
        return list(self.library.id_to_piece(list(range(len(self.library)))))

    def encode(self, texts: Ragged, allow_special: bool) -> Encoded:
        if not allow_special:
            return self._encode_text(texts)
        segments = self.specials.cut(texts)  # The library never reads a special token from text.
        encoded = self._encode_text(segments.texts)
        return Encoded(segments.rejoin(encoded.ids), losses=encoded.losses)

    def decode(self, ids: Ragged) -> Ragged:
        return Ragged.from_texts(list(map(self._decode_row, ids.to_lists().to_pylist())))

    def _encode_text(self, texts: Ragged) -> Encoded:
        prepared = self.normalizer.apply(texts).to_binary().to_pylist()
        ids = _gather(self.library.encode(prepared, return_type="numpy", num_threads=1))
        return Encoded(ids, losses=self.count_control_ids(ids, self.roles["unk"], allowed=False))

    def _decode_row(self, ids: list[int]) -> str:
        """Spell special tokens, which the library would leave out."""
        return "".join(
            "".join(self.tokens[each] for each in run) if special else self.library.decode([*run])
            for special, run in itertools.groupby(ids, self.special_ids.__contains__)
        )


class HuggingFaceEngine(Engine):
    """Runs `tokenizers`, 0.23 or 1.x. The definition must have no truncation or padding."""

    has_own_normalizer = True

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
        if not self._is_compiled:
            return self._encode(texts, allow_special, one_by_one=True)
        with _ONE_THREAD:
            return self._encode(texts, allow_special)

    def encode_on_any_cores(self, texts: Ragged, allow_special: bool) -> Encoded:
        return self._encode(texts, allow_special)

    def decode(self, ids: Ragged) -> Ragged:
        rows = ids.to_lists().to_pylist()
        return Ragged.from_texts(
            [self._library.decode(row, skip_special_tokens=False) for row in rows]
        )

    def encodings(self, texts: list[str], allow_special: bool) -> list[Any]:
        """Return the library's own results, with their offsets."""
        if self._is_compiled:
            raise UsageError(
                f"This tokenizer runs on {self.name}, which has no offsets or word ids. "
                "Install `tokenizers<1`."
            )
        library = self._library_that_reads_specials if allow_special else self._library
        return list(library.encode_batch(texts, add_special_tokens=False))

    def _encode(self, texts: Ragged, allow_special: bool, one_by_one: bool = False) -> Encoded:
        try:
            ids = self._call_library(texts.to_strings().to_pylist(), allow_special, one_by_one)
        except Exception as error:  # Such as a new character, and no unknown token to give it.
            raise InputError(f"{self.name} cannot encode with this tokenizer: {error}") from error
        return Encoded(ids, losses=self.count_control_ids(ids, self._unknown, allow_special))

    def _call_library(self, texts: list[str], allow_special: bool, one_by_one: bool) -> Ragged:
        if self._is_compiled:
            rows = self._library.encode_batch(
                texts, add_special_tokens=False, encode_special_tokens=not allow_special
            )
            return _gather([np.from_dlpack(row.ids_dlpack) for row in rows])
        library = self._library_that_reads_specials if allow_special else self._library
        # 0.23 has no limit on threads but the environment's. It runs a batch of one on the caller's
        # thread, without the GIL and without the offsets that `encode` works out.
        batches = ([text] for text in texts) if one_by_one else [texts]
        encode = functools.partial(library.encode_batch_fast, add_special_tokens=False)
        return Ragged.from_lists([row.ids for batch in batches for row in encode(batch)])

    @functools.cached_property
    def _library_that_reads_specials(self) -> Any:
        return self._load()


class _OneThread:
    """Holds `tokenizers` 1.x to one thread. Its limit is the process's, so the last user restores it."""

    def __init__(self) -> None:
        self._lock, self._users, self._limit_before = threading.Lock(), 0, 0

    def __enter__(self) -> None:
        import tokenizers

        with self._lock:
            if not self._users:
                self._limit_before = tokenizers.get_max_threads()
                tokenizers.set_max_threads(1)
            self._users += 1

    def __exit__(self, *_: object) -> None:
        import tokenizers

        with self._lock:
            self._users -= 1
            if not self._users:
                tokenizers.set_max_threads(self._limit_before)


_ONE_THREAD = _OneThread()


def _gather(rows: list[np.ndarray]) -> Ragged:
    values = np.concatenate([np.zeros(0, np.int32), *rows], dtype=np.int32, casting="unsafe")
    return Ragged(values, offsets_of(np.fromiter(map(len, rows), np.int64, len(rows))))
