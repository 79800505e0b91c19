"""The way out of our transforms, to Arrow batches for those of the user."""

import dataclasses
import functools
import itertools
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import apache_beam as beam
import pyarrow as pa

from beamtok.configs.schema import Config
from beamtok.counts.counting import CountRecipe
from beamtok.counts.saved import CountsFile, SavedCounts
from beamtok.dataset.recipe import Recipe
from beamtok.dataset.rejects import place_of
from beamtok.dataset.shards import PrepareRecipe, RowRecipe
from beamtok.dataset.update import Dataset
from beamtok.errors import InputError, UsageError
from beamtok.readers.documents import CONTINUES, Batch, Reject
from beamtok.readers.hashing import ByteRange, RangeDigest, byte_ranges, hash_range
from beamtok.readers.listing.sources import Source
from beamtok.readers.plan import Task, has_ranges, plan_tasks
from beamtok.rows.finishing import count_real_tokens, finish
from beamtok.rows.preparing import with_documents
from beamtok.rows.splits import SPLIT
from beamtok.runners.context import Context, count_metrics
from beamtok.runners.steps import Spread, Work, pairs_in, step, typed
from beamtok.transforms.corpus import Corpus, as_corpora, corpus_type, merged, refuse_survey
from beamtok.transforms.writing import SaveCounts

_Plan = tuple[Recipe, Sequence[Source]]


class ToBatches(beam.PTransform):  # type: ignore[misc]
    """Give documents, rows or counts as Arrow record batches. A bad record is an error."""

    def expand(self, corpora: beam.PCollection) -> beam.PCollection:
        context = Context.of(corpora.pipeline)
        can_gather = bool(corpora.windowing.is_default() and corpora.is_bounded)
        sorting = beam.FlatMap(_of_elements, can_gather).with_outputs(
            "files", "counts", main="ready"
        )
        given = as_corpora(corpora, Config()) | "Convert" >> sorting
        if not can_gather:
            return given.ready
        _, of_files = (
            corpora.pipeline
            | "Once" >> beam.Impulse()
            | "Open" >> step(context, _open, beam.pvalue.AsList(given.files))
            | "CountLines" >> Spread(context, _plan_line_counts)
            | "Read" >> _Stream(context, _plan_reading)
        )
        counts = typed(given.counts, corpus_type(corpora)) | SaveCounts(context)
        _, of_counts = counts | "ReadCounts" >> _Stream(context, _plan_counts)
        return (given.ready, of_files, of_counts) | beam.Flatten()


class _Documents(PrepareRecipe):
    """Only reads. Its settings say where a long document may be cut."""

    @classmethod
    def in_effect(cls, config: Config) -> Config:
        return config


class _Stream(Spread):
    """Like Spread, but each item gives any number of elements, which are passed on at once."""

    def work_on(self, lanes: beam.PCollection, work: Any) -> beam.PCollection:
        return lanes | "Work" >> beam.FlatMap(_stream, work)


def _stream(lane: tuple[int, Iterable[Any]], work: Any) -> Iterator[Any]:
    for _, item in pairs_in(lane[1]):
        yield from work[1](item)


def _of_elements(corpus: Corpus, can_gather: bool) -> Iterator[Any]:
    kind = corpus.recipe_type or _Documents
    corpus, is_counts = dataclasses.replace(corpus, recipe_type=kind), issubclass(kind, CountRecipe)
    if not (is_counts or corpus.files):
        recipe = corpus.recipe()
        yield from _converted(recipe, corpus.batches(recipe.read_options))
    elif can_gather:
        yield beam.pvalue.TaggedOutput("counts" if is_counts else "files", corpus)
    else:
        raise UsageError(
            "Files and counts need the global window. Apply ToBatches() before others."
        )


def _open(_: bytes, corpora: Sequence[Corpus]) -> list[_Plan]:
    return [merged(corpora)] if corpora else []


def _ranges(plan: _Plan) -> list[tuple[str, ByteRange]]:
    options = plan[0].read_options
    return [
        (source.name, each)
        for source in plan[1]
        if has_ranges(source, options)
        for each in byte_ranges(source.path, source.size, options.part_bytes(source), True)
    ]


def _plan_line_counts(plan: _Plan) -> tuple[_Plan, Work]:
    """A document's id has its line number, so a range must know how many lines lie before it."""
    return plan, Work("", hash_range, [each for _, each in _ranges(plan)])


def _plan_reading(plan: _Plan, digests: list[RangeDigest]) -> tuple[None, Work]:
    (recipe, sources), lines = plan, dict[str, list[int]]()
    for (name, _), digest in zip(_ranges(plan), digests, strict=True):
        lines.setdefault(name, []).append(digest.lines)
    tasks = list(plan_tasks(sources, recipe.read_options, lines))
    return None, Work("", functools.partial(_read, recipe), tasks)


def _plan_counts(counts: Dataset) -> tuple[None, Work]:
    return None, Work("", CountsFile.tables, SavedCounts.of(counts).files)


def _read(recipe: Recipe, task: Task) -> Iterator[Any]:
    return _converted(recipe, task.batches(recipe.read_options))


def _converted(recipe: Recipe, batches: Iterable[Batch]) -> Iterator[Any]:
    refuse_survey(recipe.config)
    if isinstance(recipe, _Documents):
        return _documents(recipe, batches)
    if recipe.config.output.shuffle is not None:
        raise UsageError("Batches have no order to shuffle. Use WriteDataset, or beam.Reshuffle.")
    assert isinstance(recipe, RowRecipe)
    return _rows(recipe, batches)


def _documents(recipe: Recipe, batches: Iterable[Batch]) -> Iterator[pa.RecordBatch | pa.Table]:
    """Beam keeps no order between elements, so all chunks of a document go in one."""
    pending = []
    for batch in recipe.mapped(batches, Counter()):
        _refuse(batch.rejects)
        if len(documents := batch.documents):
            documents = documents.select([name for name in documents.schema.names if name != SPLIT])
            pending.append(documents)
            if not documents[CONTINUES][-1].as_py():
                yield documents if len(pending) == 1 else pa.Table.from_batches(pending)
                pending = []
    if pending:
        yield pa.Table.from_batches(pending)


def _rows(recipe: RowRecipe, batches: Iterable[Batch]) -> Iterator[pa.RecordBatch]:
    made: list[tuple[str, pa.RecordBatch]] = []
    carry, totals = None, Counter[str]()
    for _, of_part in itertools.groupby(batches, lambda batch: batch.part):
        maker = recipe.row_maker(lambda *each: made.append(each), carry)
        for batch in recipe.mapped(of_part, totals):
            _refuse(batch.rejects + maker.add(batch.documents))
            yield from _finished(recipe, made, totals)
        maker.close()
        yield from _finished(recipe, made, totals)
        carry, totals = maker.carry, totals + maker.totals
    count_metrics(with_documents(totals))


def _finished(
    recipe: RowRecipe, made: list[tuple[str, pa.RecordBatch]], totals: Counter[str]
) -> Iterator[pa.RecordBatch]:
    while made:
        split, rows = made.pop(0)
        totals.update(rows=len(rows), tokens=count_real_tokens(rows))
        for batch in finish(rows, recipe.padding):
            if recipe.config.output.splits:
                names = ["kept_split" if name == "split" else name for name in batch.schema.names]
                batch = batch.rename_columns(names).append_column(
                    "split", pa.repeat(split, len(batch))
                )
            yield batch


def _refuse(rejects: list[Reject]) -> None:
    for reject in rejects:
        raise InputError(f"{place_of(reject)} is bad: {reject.reason}.")
