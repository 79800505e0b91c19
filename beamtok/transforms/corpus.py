"""The element that our transforms pass to one another. It describes work, and does none.

Beam would hold the whole corpus between counting and tokenizing, and could skip nothing on a rerun.
So `ReadDocuments` only says where the documents are, each later transform adds what is to be done
with them, and `WriteDataset` or `ToBatches` streams every part through all of it.
"""

import dataclasses
import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NoReturn

import apache_beam as beam
import msgspec
import numpy as np
import pyarrow as pa

from beamtok.configs.loading import load_config, with_base, with_default
from beamtok.configs.schema import Config, Prepare
from beamtok.counts.counting import GivenCountsRecipe
from beamtok.dataset.recipe import Recipe
from beamtok.dataset.shards import GivenRowsRecipe, PrepareRecipe
from beamtok.errors import InputError, UsageError
from beamtok.packed import Packed
from beamtok.ragged import BATCH_BYTES
from beamtok.readers.documents import NO_FILE, POSITION, Batch, ReadOptions
from beamtok.readers.listing.sources import Source, find_sources, label_inputs
from beamtok.readers.records import Record, one_by_one, records_of, whole_columns
from beamtok.rows.encoding import reconcile_dna_settings
from beamtok.rows.finishing import ID_COLUMNS
from beamtok.rows.mapping import DocumentFunction
from beamtok.rows.settings import with_settings
from beamtok.tokenizers.sharing import SharedTokenizer

_Arrow = pa.RecordBatch | pa.Table


@dataclasses.dataclass(frozen=True)
class Files:
    """What `ReadDocuments` was given."""

    inputs: Mapping[str, str]  # Each one's label.
    excluded: tuple[str, ...]
    config: Config

    def find(self) -> list[Source]:
        return find_sources(self.inputs, self.config.input.format, self.excluded)

    def applied_to(self, config: Config) -> Config:
        """Let what the reader was told about reading outrank another transform's settings."""
        start, given = self.config.layers
        if self.config == config:
            return config
        if start is not None:
            config = with_default(config, **msgspec.structs.asdict(load_config(start).input))
        window = (given.get("dna") or {}).get("window")
        shard_mb = given.get("output", {}).get("shard_mb")
        return load_config(config, **given.get("input", {}), window=window, shard_mb=shard_mb)


@dataclasses.dataclass(frozen=True)
class Corpus(Packed):
    config: Config
    files: Files | None = None
    sources: Sequence[Source] = ()
    elements: Sequence[Any] = ()  # In place of files: strings, dicts or batches of the user's.
    functions: tuple[DocumentFunction, ...] = ()
    recipe_type: type[Recipe] | None = None  # None while these are only documents.
    tokenizer: SharedTokenizer | None = None

    def recipe(self, **written: Any) -> Recipe:
        """Settle the settings as the commands do. `written` are those of `WriteDataset`."""
        config, shared = self.config, self.tokenizer
        config = with_base(config, shared.get().preparation) if shared else config
        config = load_config(self.files.applied_to(config) if self.files else config, **written)
        if shared:
            tokenizer, config = reconcile_dna_settings(*with_settings(shared.get(), config))
            shared = shared if tokenizer is shared.get() else SharedTokenizer.of(tokenizer)
        if not self.recipe_type:
            config = msgspec.structs.replace(config, prepare=Prepare())
        kind = self.recipe_type or PrepareRecipe
        return kind.define(config, self.sources, tokenizer=shared, functions=self.functions)

    def batches(self, options: ReadOptions) -> Iterator[Batch]:
        """Convert the elements."""
        for kind, alike in itertools.groupby(self.elements, type):
            if issubclass(kind, _Arrow):
                for batch in (batch for each in alike for batch in pa.table(each).to_batches()):
                    is_ready = self.recipe_type and not self.recipe_type.takes_documents
                    yield Batch(0, batch, []) if is_ready else _from_batch(batch, options)
            elif issubclass(kind, str):
                yield _from_strings(list(alike), options)
            elif hasattr(kind, "_asdict"):  # Such as beam.Row.
                yield _from_records([each._asdict() for each in alike], options)
            elif issubclass(kind, dict):
                yield _from_records(list(alike), options)
            else:
                raise InputError(
                    f"An element is of type {kind.__name__}. Give strings, dicts or Arrow batches."
                )

    def __getattr__(self, name: str) -> NoReturn:
        raise AttributeError(f"A Corpus has no {name}. For Arrow batches, apply ToBatches() first.")

    def __len__(self, *_: object) -> NoReturn:
        raise TypeError("A Corpus has no rows. For Arrow batches, apply ToBatches() first.")

    __getitem__ = __len__


class CorpusToSurvey(Corpus):
    """A type for collections, which tells WriteDataset to add the stages that `dedup` needs.

    Each stage costs a small job some time, so they are left out otherwise.
    """


class CorpusToSample(CorpusToSurvey):
    """Likewise for `tokens`."""


def type_for(config: Config, given: type[Corpus] = Corpus) -> type[Corpus]:
    needed = CorpusToSample if config.output.tokens else CorpusToSurvey
    return needed if config.needs_survey and issubclass(needed, given) else given


def corpus_type(elements: beam.PCollection) -> type[Corpus]:
    kinds = (CorpusToSample, CorpusToSurvey)
    return next((kind for kind in kinds if elements.element_type is kind), Corpus)


def refuse_survey(config: Config) -> None:
    if config.needs_survey:
        raise UsageError(
            "dedup and tokens read the input twice and keep notes in the output folder, so they need "
            "ReadDocuments and WriteDataset, with no ToBatches between them."
        )


def as_corpora(elements: beam.PCollection, config: Config) -> beam.PCollection:
    """Pass on each Corpus, and gather other elements into some."""
    if elements.element_type is corpus_type(elements):
        return elements
    gather = beam.BatchElements(
        BATCH_BYTES, BATCH_BYTES, element_size_fn=size_of, record_metrics=False
    )
    return elements | "Batch" >> gather | "Wrap" >> beam.FlatMap(wrapped, config)


def wrapped(elements: list[Any], config: Config) -> Iterator[Any]:
    for kind, alike in itertools.groupby(elements, _kind_of):
        if kind is Corpus:
            yield from alike
        else:
            yield Corpus(config, elements=list(alike), recipe_type=kind)


def merged(corpora: Sequence[Corpus], **written: Any) -> tuple[Recipe, Sequence[Source]]:
    """Return the one recipe and all the files of the branches that were flattened together."""
    on_file, distinct = [each for each in corpora if each.files], list[Corpus]()
    if len(on_file) > 1:
        files = [each.files for each in on_file if each.files]
        inputs = label_inputs([path for each in files for path in each.inputs])
        joined = Files(inputs, sum((each.excluded for each in files), ()), files[0].config)
        sources = joined.find()
        on_file = [dataclasses.replace(each, sources=sources) for each in on_file]
    for corpus in (*on_file, *(each for each in corpora if not each.files)):
        distinct += [corpus] * (corpus not in distinct)
    first, *others = (each.recipe(**written) for each in distinct)
    if len({(type(each), each.key, each.functions) for each in (first, *others)}) > 1:
        raise UsageError(
            "These branches differ in their settings, tokenizer or functions, so they make no one "
            "dataset. Apply ToBatches() to each reader, flatten those, and then go on."
        )
    return first, distinct[0].sources


def size_of(element: Any) -> int:
    if isinstance(element, str):
        return len(element) + 1
    element = element._asdict() if hasattr(element, "_asdict") else element
    if isinstance(element, dict):
        return sum(len(value) if isinstance(value, str) else 256 for value in element.values()) + 1
    return int(element.nbytes) + 1 if isinstance(element, _Arrow) else BATCH_BYTES


def _kind_of(element: Any) -> Any:
    """Batches may hold rows of ids or counts, rather than documents."""
    columns = {*element.schema.names} if isinstance(element, _Arrow) else set()
    if "text" not in columns and columns & {*ID_COLUMNS}:
        return GivenRowsRecipe
    if "text" not in columns and {"word", "count"} <= columns:
        return GivenCountsRecipe
    return Corpus if isinstance(element, Corpus) else None


def _from_strings(texts: list[str], options: ReadOptions) -> Batch:
    field = options.config.input.text_field
    try:
        return _from_batch(pa.record_batch({field: pa.array(texts, pa.string())}), options)
    except UnicodeEncodeError:
        return _from_records([{field: text} for text in texts], options)


def _from_batch(batch: pa.RecordBatch, options: ReadOptions) -> Batch:
    if POSITION in batch.schema.names:  # As ToBatches gave it.
        if options.field_conditions:
            raise UsageError("These batches have no fields. Give `where` to ReadDocuments alone.")
        return Batch(0, batch, [])
    if columns := whole_columns(batch, options):
        return options.batch(NO_FILE, 0, np.zeros(len(batch), np.int64), columns, [])
    return _from_records(records_of(batch, options), options)


def _from_records(records: list[Any], options: ReadOptions) -> Batch:
    return one_by_one((Record(0, record) for record in records), NO_FILE, 0, options)
