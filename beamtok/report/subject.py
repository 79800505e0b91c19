"""Finding what a report is about: a corpus and tokenizers, or the output of a job."""

import dataclasses
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import msgspec

from beamtok import storage
from beamtok.configs.loading import ConfigSource, load_config, setting_places
from beamtok.configs.schema import Config, Input
from beamtok.counts.saved import SavedCounts, word_differences
from beamtok.dataset.manifest import InputFile, Manifest, read_manifest
from beamtok.dataset.reader import open_dataset
from beamtok.errors import InputError, UsageError
from beamtok.layout import COUNTS, SHARDS, TOKENIZER_COPY
from beamtok.readers.listing.clutter import holds_dataset
from beamtok.readers.listing.sources import Source, find_sources
from beamtok.readers.preflight import inspect_sources
from beamtok.report.figures import Shards
from beamtok.report.measuring import Subject
from beamtok.rows.encoding import reconcile_dna_settings
from beamtok.rows.settings import check_reading
from beamtok.tokenizers.tokenizer import Tokenizer

_MOST_COUNTED_ROWS = 50_000_000  # They are encoded on this machine, whatever the runner.
_SECTIONS = ("input", "prepare", "dna")


def find(
    inputs: Sequence[str],
    tokenizers: Mapping[str, Tokenizer],
    config: ConfigSource,
    settings: Mapping[str, Any],
    outputs: Sequence[str],
) -> Subject:
    own = _of_output(inputs[0]) if len(inputs) == 1 else None
    if not own and not tokenizers:
        raise UsageError("Give --tokenizer, or the folder that `run` or `tokenize` wrote as INPUT.")
    settings = {name: value for name, value in settings.items() if value is not None}
    named = {inputs[0]: own.tokenizers["tokenizer"]} if own else {}
    named |= tokenizers
    base = own.config if own and not tokenizers else _raw(own, named.values())
    if "group_by" in settings:
        settings = {"group_by_input": False, **settings}
    wanted = load_config(config, base=base, **settings)
    _refuse_unused(settings, wanted, own)
    sources = own.sources if own else find_sources(inputs, wanted.input.format, outputs)
    check_reading(wanted, sources, base, named.values())
    inspect_sources(sources, wanted)
    if own and not tokenizers and wanted == base:
        return own
    # With other settings or tokenizers, what the job recorded is no longer the whole story.
    asks_for_kmers = load_config(
        config, base=msgspec.structs.replace(base, dna=None), **settings
    ).dna
    if asks_for_kmers:
        named = {
            name: reconcile_dna_settings(tokenizer, wanted)[0] for name, tokenizer in named.items()
        }
    return Subject(named, sources, wanted)


def _raw(job: Subject | None, tokenizers: Iterable[Tokenizer]) -> Config:
    """Return the settings that read the text as it is, and so favour no tokenizer."""
    reading = job.config.input if job else Input()
    whole = msgspec.structs.replace(reading, documents="file", code_documents="file")
    kmers = [each.preparation.dna for each in tokenizers if each.preparation.dna]
    # FASTA is read in windows of k-mers.
    return Config(whole, dna=min(kmers, key=msgspec.structs.astuple) if kmers else None)


def _refuse_unused(settings: Mapping[str, Any], wanted: Config, job: Subject | None) -> None:
    for name in settings:
        if setting_places()[name][0] not in _SECTIONS or name in ("id_field", "keep_columns"):
            raise UsageError(f"A report has no use for the setting {name}. Leave it out.")
    if job and wanted.input.format not in (None, job.config.input.format):
        raise UsageError(
            "The job settled its files' format. Leave out --format, or give the corpus as INPUT "
            "and this folder as --tokenizer."
        )


def of_dataset(
    root: str,
    manifest: Manifest,
    tokenizer: Tokenizer,
    sources: Sequence[Source],
    most_rows: int = _MOST_COUNTED_ROWS,
) -> Subject:
    """Use the counts that `run` left in `root`, if they fit and have at most `most_rows` rows."""
    totals, rows = manifest.totals, sum(shard.rows for shard in manifest.shards)
    shards = Shards(totals["documents"], totals["bytes"], rows, totals["tokens"])
    subject = Subject({"tokenizer": tokenizer}, sources, manifest.settings, shards)
    path = storage.join(root, COUNTS)
    counts = read_manifest(path)
    if not counts or counts.kind != "count" or _contents(counts) != _contents(manifest):
        return subject
    grouping = {
        name: getattr(counts.settings.input, name) for name in ("group_by", "group_by_input")
    }
    config = load_config(manifest.settings, **grouping)
    is_cheap = sum(shard.rows for shard in counts.shards) <= min(most_rows, _MOST_COUNTED_ROWS)
    is_usable = is_cheap and _has_same_words(counts.settings, config, tokenizer)
    files = SavedCounts(path, path, counts).files if is_usable else []
    return dataclasses.replace(subject, config=config, counts=files)


def _of_output(given: str) -> Subject | None:
    root = storage.absolute(given)
    if not holds_dataset(root) and not holds_dataset(storage.join(root, SHARDS)):
        return None
    folder, manifest = open_dataset(root)
    if manifest.kind == "count":
        raise UsageError(f"{given} holds counts, and a report needs text. Give it the corpus.")
    if manifest.kind != "tokenize":
        return None
    tokenizer = Tokenizer.load(storage.join(folder.path, TOKENIZER_COPY))
    sources = [_source(file, manifest.settings) for file in manifest.inputs]
    return of_dataset(root, manifest, tokenizer, sources)


def _source(file: InputFile, config: Config) -> Source:
    info = storage.store_for(file.location).info(file.location)
    if not info or info.size != file.size:
        raise InputError(
            f"{file.location} has changed or gone since the shards were made. Give the corpus as "
            "INPUT, and this folder as --tokenizer."
        )
    return file.as_source(config, info.stamp)


def _contents(manifest: Manifest) -> list[tuple[str, list[str], str | None]]:
    return [(file.source, file.digests, file.version) for file in manifest.inputs]


def _has_same_words(counted: Config, tokenized: Config, tokenizer: Tokenizer) -> bool:
    """Tell whether the shards hold the counted words, and nothing but their tokens and framing."""
    trained = tokenizer.config
    if not trained or tokenized.dna or tokenized.input.chat or tokenized.output.allow_special:
        return False
    used = msgspec.structs.replace(tokenized, words=trained.words)
    return counted.input.text_field == tokenized.input.text_field and not word_differences(
        counted, used
    )
