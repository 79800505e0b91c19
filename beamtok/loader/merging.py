"""Joining the shards of each split into one Megatron `.bin` and `.idx`.

A record beside the files holds their checksums, which is how a later merge knows them for its own.
An `.idx` is removed first and put in place last, so Megatron never finds a pair that does not match.
"""

import contextlib
import itertools
import os
import re
import time
from collections.abc import Iterator
from pathlib import Path

import filelock
import msgspec
import numpy as np

from beamtok import storage
from beamtok.arrays import Flags
from beamtok.dataset.formats import megatron
from beamtok.dataset.manifest import Manifest
from beamtok.dataset.reader import checksum_of, read_checked, read_shard
from beamtok.errors import InputError, UsageError
from beamtok.layout import RESERVED, WORK_FOLDER
from beamtok.loader.split import Split, open_tokens, tokenizer_of
from beamtok.ragged import Ragged, offsets_of
from beamtok.rows.finishing import per_token_columns
from beamtok.rows.splits import TRAIN
from beamtok.tokenizers.tokenizer import Tokenizer

_NO_PLACE_FOR = {
    "seq_lengths": "packed rows, since Megatron packs by itself. Tokenize without --pack",
    "position_ids": "rows with positions of their own. Read them with `open_shards`",
    "loss_mask": "the loss mask of chats. Read them with `open_shards`",
}
_END = Ragged.from_lists([[]]), np.ones(1, bool)  # Stands for a document after the last.


class MergedSplit(msgspec.Struct):
    name: str
    prefix: str  # What Megatron takes: the files' path without `.bin` or `.idx`.
    sequences: int
    documents: int
    tokens: int
    end_tokens_added: int


class MergeSummary(msgspec.Struct, kw_only=True):
    job: str = "merge"
    dataset: str
    dtype: str  # NumPy's name for the type of the ids.
    splits: list[MergedSplit]
    written: bool  # False if the files were already as they should be.
    seconds: float


class _Record(msgspec.Struct):
    # By what follows the prefix in a file's name. While a file is being replaced, it has two.
    beamtok_checksums: dict[str, list[str]]


def merge_shards(path: str | os.PathLike[str], prefix: str | os.PathLike[str]) -> MergeSummary:
    """Write `PREFIX-SPLIT.bin` and `.idx`, or `PREFIX/SPLIT.bin` and `.idx` if `prefix` ends with /."""
    started = time.time()
    folder, manifest = open_tokens(path)
    output = _Output(os.fspath(prefix), folder.path)
    names = {file.split for file in manifest.shards if file.split}
    splits = {
        name: Split(folder, manifest, name)
        for name in sorted(names, key=lambda name: (name != TRAIN, name))
    }
    tokenizer = tokenizer_of(folder, manifest)
    _check_mergeable(next(iter(splits.values())), manifest)
    end = _missing_end_token(manifest, tokenizer)
    id_type = megatron.id_type_for(1 << 31 if tokenizer is None else tokenizer.vocab_size)
    shuffled = manifest.settings.output.shuffle is not None
    with output.claimed([f"{name}{suffix}" for name in splits for suffix in (".bin", ".idx")]):
        merged = [
            _write(name, split.rows, _sequences(split, shuffled), end, id_type, output)
            for name, split in splits.items()
        ]
        written = output.publish()
    return MergeSummary(
        dataset=folder.path,
        dtype=id_type.name,
        splits=merged,
        written=written,
        seconds=time.time() - started,
    )


def _check_mergeable(split: Split, manifest: Manifest) -> None:
    columns = split.read_group(0, 0).schema.names
    faults = [fault for name, fault in _NO_PLACE_FOR.items() if name in columns]
    if manifest.settings.input.pair_field:
        faults.append("the token types of pairs. Read them with `open_shards`")
    if manifest.settings.output.stride:
        faults.append("windows that overlap. Tokenize without --stride")
    if faults:
        raise InputError(
            f"{split.folder} cannot be merged. Megatron's files have no place for {faults[0]}."
        )


def _missing_end_token(manifest: Manifest, tokenizer: Tokenizer | None) -> int | None:
    """In a stream of ids only a token parts the documents. Parquet's rows need not have had one."""
    output = manifest.settings.output
    if tokenizer is None or output.format == "megatron" or output.eos is not None:
        return None
    if tokenizer.single.tail:
        return None
    if "eos" not in tokenizer.roles:
        raise InputError(
            "The tokenizer has no end token, so the documents would run into each other. If that is "
            "what you want, tokenize with --no-eos."
        )
    totals = manifest.totals
    if output.shuffle is not None and totals["rows"] > totals["written"] + totals.get(
        "repeated", 0
    ):
        raise InputError(
            "These rows are shuffled pieces of documents, and no token shows where one ends. "
            "Tokenize with --eos, or without --shuffle."
        )
    return tokenizer.roles["eos"]


def _sequences(split: Split, shuffled: bool) -> Iterator[tuple[Ragged, Flags]]:
    """Yield rows without their padding, and flags on those that open a document."""
    for file, idx in split.shards:
        if idx:
            index = read_checked(split.folder, idx)
            ids = megatron.read_megatron(read_checked(split.folder, file), index)
            yield ids, megatron.read_opens(index)
            continue
        for rows in read_shard(split.folder, [file]):
            columns = per_token_columns(rows)
            ids, real = columns["input_ids"], columns["attention_mask"].values > 0
            yield ids if real.all() else ids.where(real), megatron.opens_document(rows, shuffled)


def _write(
    name: str,
    rows: int,
    batches: Iterator[tuple[Ragged, Flags]],
    end: int | None,
    id_type: np.dtype,
    output: _Output,
) -> MergedSplit:
    added = 0
    with (
        output.draft(f"{name}.bin").open("wb") as ids_file,
        output.draft(f"{name}.idx").open("wb") as index_file,
    ):
        index = megatron.IndexWriter(index_file, id_type, rows)
        # A document may go on in the next batch, or the next shard.
        for (ids, opens), (_, following) in itertools.pairwise(itertools.chain(batches, [_END])):
            if end is not None:
                closes = np.append(opens[1:], following[0])
                closes &= ~ids.holds(ids.offsets[1:] - 1, [end])
                values = np.insert(ids.values, ids.offsets[1:][closes], end)
                ids, added = Ragged(values, offsets_of(ids.lengths + closes)), added + closes.sum()
            ids_file.write(ids.values.astype(id_type).data)
            index.add(ids.lengths, opens)
        index.close()
    if index.sequences != rows:
        raise InputError(f"The manifest miscounts the rows of {name}. Run `beamtok verify`.")
    counts = index.sequences, index.documents, index.tokens, int(added)
    return MergedSplit(name, output.prefix + name, *counts)


class _Output:
    def __init__(self, prefix: str, dataset: str) -> None:
        if storage.is_url(prefix):
            raise UsageError(
                f"Merged files are written to a disk, and {prefix} is a URL. Give a path."
            )
        is_folder = os.path.basename(prefix) in ("", ".", "..")
        self.prefix = (
            os.path.join(storage.absolute(prefix), "")
            if is_folder
            else f"{storage.absolute(prefix)}-"
        )
        self._record = Path(f"{self.prefix}merge.json")
        self._store = storage.store_for(self.prefix)
        for name in (*RESERVED, WORK_FOLDER):
            if self._record.resolve().is_relative_to(Path(dataset, name).resolve()):
                raise UsageError(
                    f"{dataset}/{name} is a part of the dataset. Give -o another place."
                )

    def draft(self, name: str) -> Path:
        return self._hidden("drafts") / name

    @contextlib.contextmanager
    def claimed(self, names: list[str]) -> Iterator[None]:
        """Keep other merges out, and refuse before any work if a file is in the way."""
        self._record.parent.mkdir(parents=True, exist_ok=True)
        drafts = self._hidden("drafts")
        with self._hidden("lock").open("ab") as lock:
            if not filelock.lock_descriptor(lock.fileno(), blocking=False):
                raise InputError(f"Another merge is writing {self.prefix}*. Wait for it to end.")
            self._names, self._old = names, self._our_files(names)
            try:
                drafts.mkdir(exist_ok=True)
                yield
            finally:
                self._store.delete_folder(str(drafts))

    def publish(self) -> bool:
        """Put the drafts in place, and remove splits that have gone. Tell whether anything changed."""
        old, new = self._old, {name: checksum_of(str(self.draft(name))) for name in self._names}
        changed = sorted({Path(name).stem for name, _ in old.items() ^ new.items()})
        for split in changed:
            if any((cache := Path(self.prefix + split, "cache")).glob("*_indices/*")):
                raise InputError(
                    f"{cache} holds Megatron's indices of the earlier files, and it would use them "
                    "for the new ones. Delete that folder, or give -o another prefix."
                )
        self._write_record(old, new)
        for split in changed:
            ids, index = f"{split}.bin", f"{split}.idx"
            Path(self.prefix + index).unlink(missing_ok=True)
            if ids not in new:
                Path(self.prefix + ids).unlink(missing_ok=True)
            for name in filter(new.__contains__, (ids, index)):
                self._store.flush([str(self.draft(name))])
                self.draft(name).replace(self.prefix + name)
                self._store.flush([self.prefix + name])
        self._write_record(new)
        return bool(changed)

    def _hidden(self, suffix: str) -> Path:
        return self._record.with_name(f".{self._record.stem}.{suffix}")

    def _our_files(self, names: list[str]) -> dict[str, str | None]:
        """Return the checksums of an earlier merge's files. Raise if one of `names` is another's."""
        recorded = {}
        if os.path.lexists(self._record):
            try:
                content = storage.read(str(self._record)) or b""
                recorded = msgspec.json.decode(content, type=_Record).beamtok_checksums
            except msgspec.DecodeError:
                raise _in_the_way(str(self._record)) from None
        ours = {}
        for name in filter(re.compile(r"\w+\.(bin|idx)").fullmatch, sorted({*names, *recorded})):
            path = self.prefix + name
            if (found := checksum_of(path)) in recorded.get(name, ()):
                ours[name] = found
            elif os.path.lexists(path):
                raise _in_the_way(path)
        return ours

    def _write_record(self, *versions: dict[str, str | None]) -> None:
        checksums: dict[str, list[str]] = {}
        for name, digest in itertools.chain.from_iterable(each.items() for each in versions):
            checksums.setdefault(name, []).append(str(digest))
        storage.write(str(self._record), msgspec.json.encode(_Record(checksums)))
        self._store.flush([str(self._record)])


def _in_the_way(path: str) -> InputError:
    return InputError(
        f"{path} is not as `beamtok merge` wrote it. Move it away, or give -o another prefix."
    )
