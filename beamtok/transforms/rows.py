"""Documents into the rows that `beamtok prepare` and `beamtok tokenize` write."""

from collections.abc import Iterator
from typing import Any

import apache_beam as beam
import pyarrow as pa
from apache_beam.utils.shared import Shared

from beamtok.configs.loading import ConfigSource, load_config
from beamtok.configs.schema import Config
from beamtok.errors import UsageError
from beamtok.rows.encoding import RowEncoder, matched
from beamtok.rows.finishing import finish
from beamtok.rows.maker import Carry, RowMaker
from beamtok.tokenizers.tokenizer import Tokenizer
from beamtok.transforms.batching import AsDocuments, refuse
from beamtok.transforms.watching import count_metrics
from beamtok.work.job import settings_for


class Prepare(beam.PTransform):  # type: ignore[misc]
    """Turn strings, dicts or batches of documents into batches of normalized rows of `text`."""

    def __init__(self, config: ConfigSource = None) -> None:
        self._config = settings_for("prepare", load_config(config))

    def expand(self, documents: beam.PCollection) -> beam.PCollection:
        return documents | AsDocuments(self._config) | beam.ParDo(_MakeRows(self._config))


class Tokenize(beam.PTransform):  # type: ignore[misc]
    """Turn strings, dicts or batches of documents into batches with `input_ids` and masks.

    `tokenizer` is a path or name, which each worker loads; a Tokenizer; or what LearnTokenizer
    gives. Without a `config`, the tokenizer's own preparation applies.
    """

    def __init__(
        self,
        tokenizer: "str | Tokenizer | beam.PCollection",
        config: ConfigSource = None,
        **settings: Any,
    ) -> None:
        self._tokenizer = tokenizer
        if isinstance(tokenizer, beam.PCollection):
            own = getattr(tokenizer, "beamtok_config", None)
        else:
            own = (
                Tokenizer.load(tokenizer) if isinstance(tokenizer, str) else tokenizer
            ).preparation
        self._config = settings_for(
            "tokenize", load_config(config, base=own or Config(), **settings)
        )
        if self._config.output.shuffle is not None:
            raise UsageError("A transform does not shuffle. Follow it with beam.Reshuffle.")

    def expand(self, documents: beam.PCollection) -> beam.PCollection:
        tokenizer = self._tokenizer
        given = (
            beam.pvalue.AsSingleton(tokenizer)
            if isinstance(tokenizer, beam.PCollection)
            else tokenizer
        )
        return documents | AsDocuments(self._config) | beam.ParDo(_MakeRows(self._config), given)


class _MakeRows(beam.DoFn):  # type: ignore[misc]
    def __init__(self, config: Config) -> None:
        self._config, self._shared = config, Shared()
        self._encoder: RowEncoder | None = None

    def start_bundle(self) -> None:
        self._carry = Carry()

    def process(
        self, documents: pa.RecordBatch, tokenizer: "str | Tokenizer | None" = None
    ) -> Iterator[pa.RecordBatch]:
        if tokenizer is not None and not self._encoder:
            self._encoder = self._shared.acquire(lambda: self._make_encoder(tokenizer))
        made: list[tuple[str, pa.RecordBatch]] = []
        maker = RowMaker(self._config, self._encoder, lambda *each: made.append(each), self._carry)
        refuse(maker.add(documents))
        maker.close()
        self._carry = maker.carry
        count_metrics(maker.totals)
        for split, rows in made:
            for batch in finish(rows, self._encoder.padding if self._encoder else None):
                named = self._config.output.splits
                yield batch.append_column("split", pa.repeat(split, len(batch))) if named else batch

    def _make_encoder(self, tokenizer: "str | Tokenizer") -> RowEncoder:
        loaded = Tokenizer.load(tokenizer) if isinstance(tokenizer, str) else tokenizer
        return RowEncoder(*matched(loaded, self._config))
