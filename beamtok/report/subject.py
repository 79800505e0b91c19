"""What a report is about, and how the output of a job stands for its corpus and its tokenizer."""

import dataclasses
from collections.abc import Mapping, Sequence

import msgspec

from beamtok import storage
from beamtok.configs.loading import load_config
from beamtok.configs.schema import Config
from beamtok.counts.saved import CountsFile, SavedCounts, word_differences
from beamtok.dataset.manifest import InputFile, Manifest, read_manifest
from beamtok.dataset.reader import open_dataset
from beamtok.errors import InputError, UsageError
from beamtok.layout import COUNTS, SHARDS, TOKENIZER_COPY
from beamtok.ragged import Ragged
from beamtok.readers.listing.clutter import holds_dataset
from beamtok.readers.listing.sources import Source
from beamtok.report.figures import Shards
from beamtok.report.token_counts import Census, take_census
from beamtok.tokenizers.tokenizer import Tokenizer

_MOST_COUNTED_ROWS = 50_000_000  # They are encoded on this machine, whatever the runner.


@dataclasses.dataclass(frozen=True)
class Subject:
    """What a report is about."""

    tokenizers: Mapping[str, Tokenizer]  # By the name to show.
    sources: Sequence[Source]
    config: Config
    shards: Shards | None = None
    counts: Sequence[CountsFile] = ()  # Of the words that the only tokenizer finds in the corpus.
    parallel: Mapping[str, Ragged] = dataclasses.field(default_factory=dict)  # By language.

    def census(self) -> Census | None:
        model = next(iter(self.tokenizers.values())).engine.model
        return take_census(model, self.counts) if model and self.counts else None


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


def of_output(given: str) -> Subject | None:
    root = storage.absolute(given)
    if not holds_dataset(root) and not holds_dataset(storage.join(root, SHARDS)):
        return None
    folder, manifest = open_dataset(root)
    if manifest.kind == "count":
        raise UsageError(f"{given} holds counts, and a report needs text. Give it the corpus.")
    if manifest.kind != "tokenize":
        return None
    if manifest.functions or not manifest.inputs:
        raise UsageError(
            f"The documents of {given} came from code of your own, which a report cannot run. Give "
            "files as INPUT, and this folder as --tokenizer."
        )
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
    model = tokenizer.engine.model  # With superwords, it splits otherwise than was counted.
    if not model or model.pre_tokenizer.patterns != counted.words.patterns:
        return False
    used = msgspec.structs.replace(tokenized, words=trained.words)
    return counted.input.text_field == tokenized.input.text_field and not word_differences(
        counted, used
    )
