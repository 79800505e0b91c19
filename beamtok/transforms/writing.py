"""The sink that makes a dataset."""

import dataclasses
import os
import threading
import uuid
from collections.abc import Iterator, Sequence
from typing import Any

import apache_beam as beam
from apache_beam.transforms.window import GlobalWindows

from beamtok import storage
from beamtok.configs.loading import load_config
from beamtok.configs.schema import Config
from beamtok.counts.counting import CountRecipe
from beamtok.dataset.lock import Lease
from beamtok.dataset.manifest import StoredFile
from beamtok.dataset.parts import Outcome, make_part, part_name
from beamtok.dataset.publishing import take_folder
from beamtok.dataset.recipe import Recipe
from beamtok.dataset.rejects import RejectLimit
from beamtok.dataset.update import Dataset, Target, Update
from beamtok.errors import InputError, UsageError
from beamtok.readers.hashing import hash_range
from beamtok.runners.context import Context, count_metrics
from beamtok.runners.steps import Gather, Spread, Stateless, Work, step, typed
from beamtok.tokenizers.sharing import SharedTokenizer
from beamtok.transforms.corpus import (
    Corpus,
    as_corpora,
    corpus_type,
    merged,
    refuse_survey,
    size_of,
    type_for,
)
from beamtok.transforms.making import MakeParts
from beamtok.transforms.regroup import Regroup
from beamtok.transforms.stages import require_global_window

_SETTINGS = ("output_format", "shard_mb", "shuffle", "splits")
_WORTH_SHOWING = 32 << 20  # Bytes to hash.

_opening = threading.Lock()


class WriteDataset(beam.PTransform):  # type: ignore[misc]
    """Write rows or counts to a folder, as the commands do, and give one Dataset.

    `after` is what another WriteDataset gave. This one waits for it, and reuses its input's hashes.
    """

    is_scratch = False

    def __init__(
        self,
        output: str | os.PathLike[str],
        *,
        max_rejects: int | str = 0,
        allow_shrink: bool = False,
        dry_run: bool = False,
        after: beam.PCollection | None = None,
        **settings: Any,
    ) -> None:
        super().__init__()
        load_config(None, **settings)
        if unused := sorted(settings.keys() - _SETTINGS):
            raise UsageError(
                f"The setting {unused[0]} would have no effect: `WriteDataset` takes only "
                f"{', '.join(_SETTINGS)}. Give it to an earlier transform."
            )
        self._output, self._after, self._settings = os.fspath(output), after, settings
        self._limit = RejectLimit.parse(max_rejects)
        self._allow_shrink, self._dry_run = allow_shrink, dry_run

    def expand(self, rows: beam.PCollection) -> beam.PCollection:
        require_global_window(rows, "WriteDataset")
        sink = self._sink(Context.of(rows.pipeline))
        context, as_list = sink.context, beam.pvalue.AsList
        kind = corpus_type(rows)
        staging = beam.ParDo(_StageElements(sink)).with_outputs("parts", main="corpora")
        given = as_corpora(rows, Config()) | "Stage" >> staging
        after = () if self._after is None else [beam.pvalue.AsSingleton(self._after)]
        hashed = (
            rows.pipeline
            | "Once" >> beam.Impulse()
            | "Open" >> step(sink.outside, _open, sink, kind, as_list(given.corpora), *after)
            | "Hash" >> Spread(context, _plan_hashing)
        )
        dataset = (
            hashed
            | "MakeParts" >> MakeParts(context, kind)
            | "Shuffle" >> Regroup(context, _plan_shuffle, as_list(given.parts))
            | "Publish" >> Gather(context, _publish, sink)
        )
        return typed(dataset, Dataset)

    def _sink(self, context: Context) -> _Sink:
        path, own = storage.absolute(self._output), context
        if not (context.output or self.is_scratch or self._dry_run):  # A command holds its own.
            own = dataclasses.replace(context, leases=(Lease(path, uuid.uuid4().hex),))
        rejects_in = context.output if self.is_scratch else None
        target = Target(
            own.folder(path), self._limit, self._allow_shrink, self._dry_run, rejects_in
        )
        return _Sink(own, context, target, self._settings, self.is_scratch)


class SaveCounts(WriteDataset):
    """Sum counts into the job's scratch folder. If none arrive, it does and gives nothing."""

    is_scratch = True

    def __init__(self, context: Context, max_rejects: int | str = 0) -> None:
        name = "counts" if context.output else uuid.uuid4().hex  # A command's rerun finds them.
        path = storage.join(context.scratch or "", name)
        super().__init__(path, max_rejects=max_rejects, allow_shrink=True)


@dataclasses.dataclass(frozen=True)
class _Sink:
    context: Context
    outside: Context  # For the steps that may come before the folder has been taken.
    target: Target
    settings: dict[str, Any]
    is_scratch: bool

    @property
    def own_leases(self) -> list[Lease]:
        return [lease for lease in self.context.leases if lease not in self.outside.leases]

    def open(self) -> None:
        if self.is_scratch and not self.context.scratch:
            raise UsageError("Counts need a folder that all workers reach. Give --temp_location.")
        with _opening:
            for lease in self.own_leases:
                take_folder(lease)

    def for_workers(self, corpus: Any) -> Any:
        """Stage the tokenizer of a Corpus or a Recipe, which is then cheap to send."""
        if not corpus.tokenizer or self.context.in_process or self.target.dry_run:
            return corpus
        folder = self.target.folder.staging.path()
        staged = SharedTokenizer.of(corpus.tokenizer.get()).staged(folder)
        return dataclasses.replace(corpus, tokenizer=staged)


class _StageElements(Stateless):
    """Pass on a Corpus of files. Make parts of other elements here, since they cannot be read again.

    Their Corpus is passed on without them, for its settings.
    """

    def __init__(self, sink: _Sink) -> None:
        self._sink = sink

    def start_bundle(self) -> None:
        self._waiting: list[Any] = []
        self._size, self._made_of = 0, Corpus(Config())
        self._recipe: Recipe | None = None

    def process(self, corpus: Corpus) -> Iterator[Any]:
        if corpus.files:
            yield corpus
            return
        made_of = dataclasses.replace(corpus, elements=())
        if made_of != self._made_of or not self._recipe:
            yield from self._flush()
            self._sink.open()
            self._made_of, self._recipe = made_of, made_of.recipe(**self._sink.settings)
            refuse_survey(self._recipe.config)
            yield self._sink.for_workers(made_of)
        for element in () if self._sink.target.dry_run else corpus.elements:
            self._waiting.append(element)
            self._size += size_of(element)
            if self._size >= self._recipe.config.output.shard_bytes:
                yield from self._flush()

    def finish_bundle(self) -> Iterator[Any]:
        for output in self._flush():
            yield beam.pvalue.TaggedOutput(output.tag, GlobalWindows.windowed_value(output.value))

    def _flush(self) -> Iterator[Any]:
        corpus = dataclasses.replace(self._made_of, elements=self._waiting)
        self._waiting, self._size = [], 0
        if corpus.elements and (recipe := self._recipe):
            batches, key = list(corpus.batches(recipe.read_options)), uuid.uuid4().hex
            opening = ascii([batch.documents[:2].to_pylist() for batch in batches[:1]])
            name = part_name(opening.encode(), 0, key)  # Its start seeds the shuffle.
            with self._sink.context.running():
                part = make_part(recipe, self._sink.target.folder.staging, name, 0, batches)
            count_metrics(part.totals)
            yield beam.pvalue.TaggedOutput("parts", Outcome(f"{name}{key[8:]}", [part]))


def _open(
    _: bytes,
    sink: _Sink,
    kind: type[Corpus],
    corpora: Sequence[Corpus],
    after: Dataset | None = None,
) -> Iterator[Update]:
    if corpora:
        recipe, sources = merged(corpora, **sink.settings)
        if not issubclass(kind, type_for(recipe.config)):
            raise UsageError(
                "Give dedup and tokens to the transform before this one as well, since a step of "
                "yours hides them."
            )
        if sink.is_scratch and isinstance(recipe, CountRecipe):
            recipe = recipe.for_one_use(sources)
        sink.open()
        if not sink.target.dry_run:  # The runner may have restarted the job while it published.
            sink.target.folder.complete_publishing()
        is_all_files = all(corpus.files for corpus in corpora)
        yield Update(sink.for_workers(recipe), sources, sink.target, after, is_all_files)
    elif not sink.is_scratch:
        raise InputError(f"No element reached {sink.target.folder.path}. Check the pipeline.")


def _plan_hashing(update: Update) -> tuple[Update, Work]:
    ranges = update.inventory.ranges()
    is_shown = sum(each.cost for each in ranges) > _WORTH_SHOWING
    return update, Work("Checking" if is_shown else "", hash_range, ranges)


def _plan_shuffle(update: Update, made: list[Outcome], given: list[Outcome]) -> tuple[Update, Work]:
    outcomes = [*made, *sorted(given, key=lambda outcome: outcome.key)]
    return update, Work(update.recipe.reduce_stage, *update.plan_shuffle(outcomes))


def _publish(update: Update, shards: list[list[StoredFile]], sink: _Sink) -> Dataset:
    dataset = update.publish(shards)
    for lease in sink.own_leases:
        lease.release()
    return dataset
