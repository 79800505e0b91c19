"""The description of a job that every worker gets. It is small: large things travel as files."""

import dataclasses
import functools
import threading
import weakref
from collections.abc import Callable

import msgspec

import beamtok
from beamtok import storage
from beamtok.configs.schema import Config, Prepare
from beamtok.dataset.manifest import Kind
from beamtok.dataset.megatron import MegatronWriter
from beamtok.dataset.staging import Staging, checksum
from beamtok.dataset.writers import ParquetWriter, TextWriter, Writer
from beamtok.errors import BadRows, BeamtokError
from beamtok.ragged import Ragged
from beamtok.readers.documents import ReadOptions
from beamtok.rows.encoding import ONE_CORE, Cores, RowEncoder
from beamtok.rows.preparing import row_settings
from beamtok.tokenizers.formats.folder import Files
from beamtok.tokenizers.post_processor import Padding
from beamtok.tokenizers.tokenizer import Tokenizer
from beamtok.tokenizers.trainers.word_counts import WordFinder

Advance = Callable[[int], None]  # Reports progress, and raises if the job has been cancelled.

_loaded: "weakref.WeakValueDictionary[str, Tokenizer]" = weakref.WeakValueDictionary()
_loading = threading.Lock()


@dataclasses.dataclass(frozen=True)
class Job:
    kind: Kind
    staging: Staging
    config: Config
    kept_types: dict[str, str]
    coordinates: bool
    tokenizer_fingerprint: str | None = None
    counted_for: Config | None = None
    version: str = beamtok.__version__
    cores: Cores = ONE_CORE

    def __getstate__(self) -> dict[str, object]:
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}

    @functools.cached_property
    def key(self) -> str:
        """A hash of all that decides the output, apart from the input."""
        facts = [
            self.kind,
            self.config,
            self.kept_types,
            self.coordinates,
            self.tokenizer_fingerprint,
            self.version,
        ]
        return checksum(msgspec.msgpack.encode(facts, order="deterministic"))

    @functools.cached_property
    def reading(self) -> ReadOptions:
        return ReadOptions(self.config, self.kept_types, self.coordinates, self._can_cut)

    @functools.cached_property
    def tokenizer(self) -> Tokenizer | None:
        if self.tokenizer_fingerprint is None:
            return None
        with _loading:  # One copy, and so one set of warm caches, serves a whole process.
            tokenizer = _loaded.get(self.tokenizer_fingerprint)
            if tokenizer is None:
                tokenizer = Tokenizer(fetch_files(self.staging.path("tokenizer")))
                share(tokenizer)
        if tokenizer.fingerprint != self.tokenizer_fingerprint:
            raise BeamtokError(
                f"A worker has {tokenizer.engine.name}, unlike the launcher. Install the same "
                "versions."
            )
        return tokenizer

    @functools.cached_property
    def encoder(self) -> RowEncoder | None:
        return (
            None if self.tokenizer is None else RowEncoder(self.tokenizer, self.config, self.cores)
        )

    @functools.cached_property
    def word_finder(self) -> WordFinder:
        return WordFinder(self.config)

    @property
    def preparation(self) -> Prepare:
        return self.encoder.preparation if self.encoder else row_settings(self.config)

    @property
    def padding(self) -> Padding | None:
        return self.encoder.padding if self.encoder else None

    def send_tokenizer(self) -> None:
        if self.tokenizer is not None:
            send_files(self.staging.path("tokenizer"), self.tokenizer.files)

    def check_version(self) -> None:
        if self.version != beamtok.__version__:
            raise BeamtokError(
                f"A worker has beamtok {beamtok.__version__} and the launcher {self.version}. "
                "Install the same."
            )

    def shard_writer(self) -> Writer:
        output = self.config.output
        if self.tokenizer is not None and output.format == "megatron":
            return MegatronWriter(self.tokenizer.vocab_size, output.shuffle is not None)
        return TextWriter() if output.format == "text" else ParquetWriter(self.padding)

    def _can_cut(self, before: str, after: str) -> bool:
        if self.encoder:
            return self.encoder.can_cut(before, after)
        if self.config.dna:  # Only the whole text shows whether a region is open.
            return False
        try:
            whole, apart = (
                self.word_finder.words(Ragged.from_texts(texts))
                for texts in ([before + after], [before, after])
            )
        except BadRows:
            return False
        return bool(whole.to_binary().equals(apart.to_binary()))


def send_files(path: str, files: Files) -> None:
    storage.write(path, msgspec.msgpack.encode(files))


def fetch_files(path: str) -> Files:
    return msgspec.msgpack.decode(storage.read(path) or b"", type=dict[str, bytes])


def share(tokenizer: Tokenizer) -> str:
    """Let workers in this process use a tokenizer for as long as it lives. Return its fingerprint."""
    _loaded[tokenizer.fingerprint] = tokenizer
    return tokenizer.fingerprint
