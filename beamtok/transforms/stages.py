"""The transforms that say what becomes of documents. Each takes a Corpus, strings, dicts or batches."""

import dataclasses
import functools
import os
from collections.abc import Callable
from typing import Any

import apache_beam as beam
import pyarrow as pa
from apache_beam.internal import pickler

from beamtok.configs.loading import ConfigSource, load_config, with_base
from beamtok.configs.schema import Config
from beamtok.counts.counting import CountRecipe
from beamtok.dataset.recipe import Recipe
from beamtok.dataset.shards import PrepareRecipe, TokenizeRecipe
from beamtok.errors import UsageError
from beamtok.rows.encoding import RowEncoder, reconcile_dna_settings
from beamtok.rows.mapping import DocumentFunction
from beamtok.rows.settings import check_keywords, settings_for, with_settings
from beamtok.runners.context import Context
from beamtok.runners.steps import step, typed
from beamtok.tokenizers.sharing import SharedTokenizer
from beamtok.tokenizers.tokenizer import Tokenizer
from beamtok.transforms.corpus import Corpus, as_corpora, corpus_type, type_for

BatchFunction = Callable[[pa.RecordBatch], pa.RecordBatch | pa.Table]


class MapDocuments(beam.PTransform):  # type: ignore[misc]
    """Filter or clean each batch of documents. Work is reused until `version` changes."""

    def __init__(self, function: BatchFunction | None, version: str | None) -> None:
        super().__init__()
        if not (callable(function) and version and isinstance(version, str)):
            raise UsageError(
                "Give a function and its version: a string that you change whenever its results would."
            )
        self.function = DocumentFunction(_Pickled(pickler.dumps(function)), version)

    def expand(self, documents: beam.PCollection) -> beam.PCollection:
        return _described(documents, Config(), "prepare", _with_function, self.function)


class _Stage(beam.PTransform):  # type: ignore[misc]
    recipe_type: type[Recipe]

    def __init__(self, config: ConfigSource = None, **settings: Any) -> None:
        super().__init__()
        self._config = load_config(config, **settings)
        check_keywords(type(self).__name__, self.recipe_type.name, self._config, settings)

    def expand(self, documents: beam.PCollection) -> beam.PCollection:
        recipe = (self.recipe_type, self._config)
        return _described(documents, self._config, self.recipe_type.name, _with_recipe, *recipe)


class Prepare(_Stage):
    """Turn documents into normalized rows of `text`."""

    recipe_type = PrepareRecipe


class CountWords(_Stage):
    """Turn documents into a `count` for each `word`."""

    recipe_type = CountRecipe

    def expand(self, documents: beam.PCollection) -> beam.PCollection:
        require_global_window(documents, "CountWords")
        return super().expand(documents)


class Tokenize(beam.PTransform):  # type: ignore[misc]
    """Turn documents into rows of `input_ids` and masks.

    `tokenizer` is a path or name, a Tokenizer, or a collection of one, as LearnTokenizer gives.
    Without a `config`, the tokenizer's own preparation applies.
    """

    recipe_type: type[Recipe] = TokenizeRecipe

    def __init__(
        self,
        tokenizer: str | os.PathLike[str] | Tokenizer | beam.PCollection,
        config: ConfigSource = None,
        **settings: Any,
    ) -> None:
        super().__init__()
        self._source = None
        if isinstance(tokenizer, beam.PCollection):
            self._tokenizer, self._config = tokenizer, load_config(config, **settings)
            check_keywords("Tokenize", "tokenize", self._config, settings)
        else:
            saved = tokenizer if isinstance(tokenizer, Tokenizer) else Tokenizer.load(tokenizer)
            self._tokenizer, self._config = with_settings(saved, config, **settings)
            if self._tokenizer is saved and saved is not tokenizer:
                source = str(tokenizer)
                self._source = os.path.abspath(source) if os.path.exists(source) else source
            check_keywords("Tokenize", "tokenize", self._config, settings, saved.config)
            # Settings that do not suit it fail now, and not on a worker.
            in_effect = settings_for("tokenize", self._config)
            RowEncoder(*reconcile_dna_settings(self._tokenizer, in_effect))
        if isinstance(config, Config):  # It replaces the tokenizer's preparation.
            self._config = with_base(self._config, self._config)

    def expand(self, documents: beam.PCollection) -> beam.PCollection:
        if isinstance(self._tokenizer, beam.PCollection):
            tokenizer = beam.pvalue.AsSingleton(self._tokenizer)
        else:
            tokenizer = shipped(self._tokenizer, Context.of(documents.pipeline), self._source)
        recipe = (self.recipe_type, self._config, tokenizer)
        return _described(documents, self._config, "tokenize", _with_recipe, *recipe)


def shipped(tokenizer: Tokenizer, context: Context, source: str | None = None) -> SharedTokenizer:
    """Keep a tokenizer out of the job's graph, where there is any other way to the workers."""
    shared = SharedTokenizer.of(tokenizer)
    if context.in_process or source:
        return SharedTokenizer(shared.fingerprint, source=source)
    return shared.staged(context.scratch) if context.scratch else shared


def require_global_window(elements: beam.PCollection, user: str) -> None:
    if not elements.windowing.is_default():
        raise UsageError(
            f"{user} needs the global window. Apply WindowInto(GlobalWindows()) first."
        )


def _described(
    documents: beam.PCollection,
    config: Config,
    job: str,
    describe: Callable[..., Any],
    *arguments: Any,
) -> beam.PCollection:
    describing = step(Context.of(documents.pipeline), describe, *arguments)
    kind = type_for(config.for_job(job), corpus_type(documents))
    return typed(as_corpora(documents, config) | "Describe" >> describing, kind)


def _with_function(corpus: Corpus, function: DocumentFunction) -> list[Corpus]:
    return [_changed(corpus, functions=(*corpus.functions, function))]


def _with_recipe(
    corpus: Corpus, kind: type[Recipe], config: Config, tokenizer: Any = None
) -> list[Corpus]:
    shared = SharedTokenizer.of(tokenizer) if isinstance(tokenizer, Tokenizer) else tokenizer
    return [_changed(corpus, recipe_type=kind, config=config, tokenizer=shared)]


def _changed(corpus: Corpus, **changes: Any) -> Corpus:
    if corpus.recipe_type:
        raise UsageError(
            f"This transform takes documents, and these are the rows of `{corpus.recipe_type.name}`. "
            "To take prepared rows as documents, apply ToBatches() first."
        )
    return dataclasses.replace(corpus, **changes)


@dataclasses.dataclass(frozen=True)
class _Pickled:
    """Beam pickles elements in the plain way, which takes no lambda and nothing from a script."""

    content: bytes

    def __call__(self, documents: pa.RecordBatch) -> Any:
        return _unpickled(self.content)(documents)


_unpickled = functools.lru_cache(maxsize=8)(pickler.loads)
