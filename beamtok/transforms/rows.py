"""Documents into the rows that `beamtok prepare` and `beamtok tokenize` write."""

import dataclasses
import os
from collections.abc import Iterator
from typing import Any

import apache_beam as beam
import pyarrow as pa
from apache_beam.utils.shared import Shared

from beamtok.configs.loading import ConfigSource, load_config
from beamtok.configs.schema import Config
from beamtok.errors import InputError, UsageError
from beamtok.rows.encoding import RowEncoder, reconcile_dna_settings
from beamtok.rows.finishing import count_tokens, finish
from beamtok.rows.maker import Carry, RowMaker
from beamtok.rows.preparing import with_documents
from beamtok.tokenizers.tokenizer import Tokenizer
from beamtok.transforms.batching import AsDocuments, refuse
from beamtok.transforms.watching import count_metrics
from beamtok.work.settings import for_transform, with_settings


class Prepare(beam.PTransform):  # type: ignore[misc]
    """Turn strings, dicts or batches of documents into batches of normalized rows of `text`."""

    def __init__(self, config: ConfigSource = None, **settings: Any) -> None:
        super().__init__()
        self._config = for_transform(
            "Prepare", "prepare", load_config(config, **settings), settings
        )

    def expand(self, documents: beam.PCollection) -> beam.PCollection:
        batches = documents | "Batch" >> AsDocuments(self._config)
        return batches | "Normalize" >> beam.ParDo(_MakeRows(self._config))


class Tokenize(beam.PTransform):  # type: ignore[misc]
    """Turn strings, dicts or batches of documents into batches with `input_ids` and masks.

    `tokenizer` is a path or name, which each worker loads; a Tokenizer; or what LearnTokenizer
    gives. Without a `config`, the tokenizer's own preparation applies.
    """

    def __init__(
        self,
        tokenizer: "str | os.PathLike[str] | Tokenizer | beam.PCollection",
        config: ConfigSource = None,
        **settings: Any,
    ) -> None:
        super().__init__()
        if isinstance(tokenizer, beam.PCollection):
            self._tokenizer = beam.pvalue.AsSingleton(tokenizer)
            learned_with = getattr(tokenizer, "beamtok_config", Config())
            config = load_config(config, base=learned_with, **settings)
            if "chat_template" in settings:
                raise UsageError("Give `chat_template` to LearnTokenizer.")
            self._config = for_transform("Tokenize", "tokenize", config, settings, learned_with)
            return
        saved = tokenizer if isinstance(tokenizer, Tokenizer) else Tokenizer.load(tokenizer)
        loaded, config = with_settings(saved, config, **settings)
        is_on_file = loaded is saved and saved is not tokenizer
        self._tokenizer = _Saved.of(str(tokenizer), loaded) if is_on_file else loaded
        config = for_transform("Tokenize", "tokenize", config, settings, loaded.config)
        loaded, self._config = reconcile_dna_settings(loaded, config)
        RowEncoder(loaded, self._config)  # Settings that do not suit it fail now, not on a worker.

    def expand(self, documents: beam.PCollection) -> beam.PCollection:
        batches = documents | "Batch" >> AsDocuments(self._config)
        return batches | "Encode" >> beam.ParDo(_MakeRows(self._config), self._tokenizer)


@dataclasses.dataclass(frozen=True)
class _Saved:
    """A tokenizer that stays out of the job's graph."""

    source: str
    fingerprint: str

    @classmethod
    def of(cls, source: str, loaded: Tokenizer) -> "_Saved":
        return cls(
            os.path.abspath(source) if os.path.exists(source) else source, loaded.fingerprint
        )

    def load(self) -> Tokenizer:
        tokenizer = Tokenizer.load(self.source)
        if tokenizer.fingerprint != self.fingerprint:
            raise InputError(
                f"{self.source} has changed since the pipeline was built. Run it again."
            )
        return tokenizer


class _MakeRows(beam.DoFn):  # type: ignore[misc]
    def __init__(self, config: Config) -> None:
        self._config, self._shared = config, Shared()
        self._encoder: RowEncoder | None = None

    def start_bundle(self) -> None:
        self._carry = Carry()

    def process(
        self, documents: pa.RecordBatch, tokenizer: Tokenizer | _Saved | None = None
    ) -> Iterator[pa.RecordBatch]:
        if tokenizer is not None and not self._encoder:  # One serves all threads of a process.
            self._encoder = self._shared.acquire(lambda: _encoder(tokenizer, self._config))
        made: list[tuple[str, pa.RecordBatch]] = []
        maker = RowMaker(self._config, self._encoder, lambda *each: made.append(each), self._carry)
        refuse(maker.add(documents))
        maker.close()
        self._carry = maker.carry
        count_metrics(with_documents(maker.totals))
        for split, rows in made:
            yield from self._finished(split, rows)

    def _finished(self, split: str, rows: pa.RecordBatch) -> Iterator[pa.RecordBatch]:
        totals = {"rows": len(rows)}
        if self._encoder:
            totals["tokens"] = count_tokens(rows)
        count_metrics(totals)
        for batch in finish(rows, self._encoder.padding if self._encoder else None):
            if self._config.output.splits:
                names = ["kept_split" if name == "split" else name for name in batch.schema.names]
                batch = batch.rename_columns(names).append_column(
                    "split", pa.repeat(split, len(batch))
                )
            yield batch


def _encoder(tokenizer: Tokenizer | _Saved, config: Config) -> RowEncoder:
    loaded = tokenizer.load() if isinstance(tokenizer, _Saved) else tokenizer
    return RowEncoder(*reconcile_dna_settings(loaded, config))
