"""Writing a job's manifest and card, and putting its files in place of the old ones."""

from collections import Counter

import msgspec

from beamtok import storage
from beamtok.dataset import manifest as names
from beamtok.dataset.card import dataset_card
from beamtok.dataset.manifest import (
    COUNTED,
    Manifest,
    Part,
    StoredFile,
)
from beamtok.dataset.publishing import OutputFolder
from beamtok.dataset.staging import checksum
from beamtok.errors import InputError
from beamtok.pipelines.inventory import Inventory
from beamtok.pipelines.rejects import OUR_REJECTS
from beamtok.work.job import Job


def refuse_foreign_files(folder: OutputFolder, old: Manifest | None, inventory: Inventory) -> None:
    ours = {names.MANIFEST, *(file.path for file in (old.files if old else ()))}
    if names.CARD not in inventory.intact:
        ours.discard(names.CARD)
    for path in sorted(inventory.present - ours):
        if not OUR_REJECTS.fullmatch(path) and not path.rpartition("/")[2].startswith("."):
            raise InputError(
                f"{storage.join(folder.path, path)} is not as beamtok wrote it, and would be "
                "overwritten "
                "or read as part of the dataset. Move it away, or use another output folder."
            )


def publish_dataset(
    job: Job,
    folder: OutputFolder,
    tasks: dict[str, list[Part]],
    shards: list[StoredFile],
    inventory: Inventory,
    old: Manifest | None,
) -> Manifest:
    totals = Counter(dict.fromkeys(COUNTED, 0))
    kept = (names.REJECTS, names.SPILLS if job.kind == "count" else names.DATA)
    tasks = {
        key: [
            msgspec.structs.replace(
                part, files=[file for file in part.files if file.path.startswith(kept)]
            )
            for part in parts
        ]
        for key, parts in tasks.items()
    }
    others = []
    for part in (part for parts in tasks.values() for part in parts):
        totals.update(part.totals)
        others += [file for file in part.files if not file.path.startswith(names.DATA)]
    if not shards and old and old.shards:
        raise InputError(
            f"The input now has no text, so {folder.path} was left as it is. Check the input."
        )
    copy = {} if job.tokenizer is None else job.tokenizer.files
    extras = {f"{names.TOKENIZER_COPY}/{name}": content for name, content in sorted(copy.items())}
    for path, content in (extras | {names.CARD: dataset_card(job.kind, shards, totals)}).items():
        file = StoredFile(path, len(content), checksum(content))
        others.append(
            file
            if inventory.intact.get(path) == file.checksum
            else folder.staging.put(path, content)
        )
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
    ours = {file.path for file in (old.files if old else ())} | set(
        filter(OUR_REJECTS.fullmatch, inventory.present)
    )
    leaving = (ours & inventory.present) - {file.path for file in manifest.files}
    if arriving or leaving or manifest != old:
        content = msgspec.json.format(msgspec.json.encode(manifest), indent=1)
        folder.publish([*arriving, folder.staging.put(names.MANIFEST, content)], leaving)
    folder.clear_staging()
    return manifest
