"""The transforms that start a pipeline: from a corpus, or from saved counts."""

import os
import weakref
from collections.abc import Sequence
from typing import Any

import apache_beam as beam

from beamtok import storage
from beamtok.configs.loading import ConfigSource, load_config, refuse_keywords
from beamtok.configs.schema import Config, Output
from beamtok.counts import saved
from beamtok.dataset.reader import open_dataset
from beamtok.errors import UsageError
from beamtok.readers.listing.sources import as_inputs, label_inputs
from beamtok.runners.context import Context
from beamtok.runners.steps import step, typed
from beamtok.transforms.corpus import Corpus, Files, type_for

_Locations = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]

# A listing can outgrow a job's graph. A worker that cannot see the launcher's lists the files again.
_listed: weakref.WeakValueDictionary[int, Corpus] = weakref.WeakValueDictionary()


class ReadDocuments(beam.PTransform):  # type: ignore[misc]
    """Give the documents in files, folders and globs. Nothing at or under `exclude` is read."""

    def __init__(
        self,
        inputs: _Locations,
        config: ConfigSource = None,
        *,
        exclude: _Locations = (),
        **settings: Any,
    ) -> None:
        super().__init__()
        config = load_config(config, **settings)
        # Long documents are cut to suit their words, their splits and their windows.
        cuts = {name: getattr(config.output, name) for name in ("shard_mb", "splits", "max_length")}
        in_effect = Config(
            config.input, config.prepare, config.words, dna=config.dna, output=Output(**cuts)
        )
        refuse_keywords(config, settings, "`ReadDocuments`", in_effect)
        labels = label_inputs(as_inputs(inputs))
        excluded = tuple(map(storage.absolute, as_inputs(exclude)))
        self.sources = Files(labels, excluded, config).find()
        absolute = {storage.absolute(given): label for given, label in labels.items()}
        self._corpus = Corpus(config, Files(absolute, excluded, config), self.sources)

    def expand(self, begin: beam.pvalue.PBegin) -> beam.PCollection:
        context, key = Context.of(begin.pipeline), id(self._corpus)
        _listed[key] = self._corpus
        listing = step(context, _list, self._corpus.files, key if context.in_process else None)
        kind = type_for(Config(self._corpus.config.input))
        return typed(begin | "Once" >> beam.Impulse() | "List" >> listing, kind)


class ReadCounts(beam.PTransform):  # type: ignore[misc]
    """Give the counts in folders that `count` wrote, for LearnTokenizer."""

    def __init__(self, folders: _Locations) -> None:
        super().__init__()
        self.counts = saved.find(names := as_inputs(folders))
        if not self.counts:
            raise UsageError(f"{names[0]} is not a folder of counts. Run `beamtok count` first.")

    def expand(self, begin: beam.pvalue.PBegin) -> beam.PCollection:
        folders = [(each.name, each.path) for each in self.counts]
        opening = step(Context.of(begin.pipeline), _open, folders)
        counts = begin | "Once" >> beam.Impulse() | "Open" >> opening
        return typed(counts, saved.SavedCounts) if len(folders) == 1 else counts


def _list(_: bytes, files: Files, key: int | None) -> list[Corpus]:
    if key is not None:
        return [_listed[key]]
    return [Corpus(files.config, files, files.find())]


def _open(_: bytes, folders: list[tuple[str, str]]) -> list[saved.SavedCounts]:
    return [saved.SavedCounts(name, path, open_dataset(path)[1]) for name, path in folders]
