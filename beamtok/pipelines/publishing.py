"""Writing a job's manifest and card, and putting its files in place of the old ones."""

import itertools
from collections import Counter

import msgspec

from beamtok import layout, storage
from beamtok.dataset import manifest as names
from beamtok.dataset.card import dataset_card
from beamtok.dataset.manifest import COUNTED, Manifest, Part, StoredFile
from beamtok.dataset.publishing import OutputFolder
from beamtok.dataset.staging import checksum
from beamtok.errors import InputError
from beamtok.pipelines.inventory import Inventory
from beamtok.pipelines.rejects import OUR_REJECTS
from beamtok.work.job import Job


def refuse_foreign_files(folder: OutputFolder, old: Manifest | None, inventory: Inventory) -> None:
    ours = _our_files(old, inventory) | {layout.MANIFEST}
    if layout.CARD not in inventory.intact:  # Someone has written in it.
        ours.discard(layout.CARD)
    if foreign := [path for path in inventory.present - ours if not names.is_hidden(path)]:
        raise InputError(
            f"{storage.join(folder.path, min(foreign))} is not as beamtok wrote it, and would be "
            "overwritten or read as part of the dataset. Move it away, or use another folder."
        )


def publish_dataset(
    job: Job,
    folder: OutputFolder,
    tasks: dict[str, list[Part]],
    shards: list[StoredFile],
    inventory: Inventory,
    old: Manifest | None,
) -> Manifest:
    if not shards and job.kind == "count" and job.config.dna:
        raise InputError(
            "The input has no text outside its DNA to train a base on. Add some, or use an "
            "existing "
            "base: beamtok tokenize INPUT --config dna --tokenizer BASE."
        )
    if not shards and any(part.totals.get("dropped") for parts in tasks.values() for part in parts):
        raise InputError(
            f"Every chat is too long, so nothing was published in {folder.path}. Raise --max-length."
        )
    if not shards:
        raise InputError(
            f"The input has no text, so nothing was published in {folder.path}. Check the input."
        )
    tasks = {key: [_as_published(part, job) for part in parts] for key, parts in tasks.items()}
    totals = Counter(dict.fromkeys(COUNTED, 0))
    others = []
    for part in itertools.chain.from_iterable(tasks.values()):
        totals.update(part.totals)
        others += [file for file in part.files if not file.path.startswith(layout.DATA)]
    for path, content in _descriptions(job, shards, totals).items():
        if inventory.intact.get(path) == (digest := checksum(content)):
            others.append(StoredFile(path, len(content), digest))
        else:
            others.append(folder.staging.put(path, content))
    manifest = Manifest(
        kind=job.kind,
        beamtok=job.version,
        settings=job.config,
        counted_for=job.counted_for,
        kept_types=job.kept_types,
        tokenizer=job.tokenizer_fingerprint,
        engine=None if job.tokenizer is None else job.tokenizer.engine.name,
        totals=dict(totals),
        shards=shards,
        other_files=others,
        inputs=inventory.inputs,
        tasks=tasks,
    )
    arriving = [file for file in manifest.files if inventory.intact.get(file.path) != file.checksum]
    leaving = _our_files(old, inventory) - {file.path for file in manifest.files}
    if arriving or leaving or manifest != old:
        content = msgspec.json.format(msgspec.json.encode(manifest), indent=1)
        folder.publish([*arriving, folder.staging.put(layout.MANIFEST, content)], leaving)
    else:
        folder.clear_staging()
    return manifest


def _our_files(old: Manifest | None, inventory: Inventory) -> set[str]:
    """Return the files in the folder that were published, or that a failed run showed as rejects."""
    listed = {file.path for file in old.files} if old else set()
    return {path for path in inventory.present if path in listed or OUR_REJECTS.fullmatch(path)}


def _as_published(part: Part, job: Job) -> Part:
    """Counts keep their spills, from which a later run sums again. A shuffle's are dropped."""
    kept = (layout.REJECTS, layout.SPILLS if job.kind == "count" else layout.DATA)
    files = [file for file in part.files if file.path.startswith(kept)]
    return msgspec.structs.replace(part, files=files)


def _descriptions(job: Job, shards: list[StoredFile], totals: Counter[str]) -> dict[str, bytes]:
    """Return the tokenizer's copy and the card, by path."""
    tokenizer = {} if job.tokenizer is None else job.tokenizer.files
    copy = {f"{layout.TOKENIZER_COPY}/{name}": tokenizer[name] for name in sorted(tokenizer)}
    return copy | {layout.CARD: dataset_card(job.kind, shards, totals)}
