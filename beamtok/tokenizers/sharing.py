"""Getting a tokenizer to workers, so that one copy, with its warm caches, serves a whole process."""

import dataclasses
import threading
import weakref
from collections import deque
from collections.abc import Callable

import msgspec

from beamtok import storage
from beamtok.errors import BeamtokError
from beamtok.tokenizers.formats.folder import Files
from beamtok.tokenizers.tokenizer import Tokenizer

_loaded: weakref.WeakValueDictionary[str, Tokenizer] = weakref.WeakValueDictionary()
_loading = threading.Lock()
last_used: deque[Tokenizer] = deque(maxlen=1)  # Keeps it loaded from one step to the next.


@dataclasses.dataclass(frozen=True)
class SharedTokenizer:
    """Stands for a tokenizer. A process that lacks it builds it from one of the other fields."""

    fingerprint: str
    files: Files | None = dataclasses.field(default=None, repr=False)
    staged_at: str | None = None
    source: str | None = None  # For `Tokenizer.load`.

    @classmethod
    def of(cls, tokenizer: Tokenizer) -> SharedTokenizer:
        last_used.append(_loaded.setdefault(tokenizer.fingerprint, tokenizer))
        return cls(tokenizer.fingerprint, tokenizer.files)

    def staged(self, folder: str) -> SharedTokenizer:
        """Put the files in a folder that all workers reach, and carry only their path."""
        path = storage.join(folder, f"tokenizer-{self.fingerprint}")
        if not storage.store_for(path).info(path):
            storage.write(path, msgspec.msgpack.encode(self.files))
        return SharedTokenizer(self.fingerprint, staged_at=path)

    def get(self) -> Tokenizer:
        return loaded_once(self.fingerprint, self._load)

    def _load(self) -> Tokenizer:
        if self.source:
            return Tokenizer.load(self.source)
        if self.files:
            return Tokenizer(self.files)
        assert self.staged_at
        with storage.store_for(self.staged_at).open(self.staged_at) as file:
            return Tokenizer(msgspec.msgpack.decode(file.read(), type=dict[str, bytes]))


def loaded_once(fingerprint: str, load: Callable[[], Tokenizer]) -> Tokenizer:
    with _loading:
        if (tokenizer := _loaded.get(fingerprint)) is None:
            if (tokenizer := load()).fingerprint != fingerprint:
                raise BeamtokError(
                    f"A worker's tokenizer, on {tokenizer.engine.name}, is not the launcher's. "
                    "Install the same versions, and leave its files alone while the job runs."
                )
            _loaded[fingerprint] = tokenizer
        last_used.append(tokenizer)
    return tokenizer
