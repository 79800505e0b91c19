"""A small corpus with a file for each way of dividing work, and a job that is run on it again."""

import dataclasses
import functools
import gzip
import random
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from beamtok import Tokenizer, pipelines
from beamtok.configs.loading import load_config
from tests.corpora import files_in, prose, some_jsonl, write


@functools.cache
def small_tokenizer():
    return Tokenizer.train([prose(random.Random(0), 200)], "lossless", vocab_size=300)


@dataclasses.dataclass
class Nightly:
    corpus: Path
    output: Path

    @classmethod
    def under(cls, folder):
        corpus, rng = folder / "corpus", random.Random(0)
        write(corpus / "ranges.jsonl", some_jsonl(1, 200))
        write(corpus / "stream.jsonl.gz", gzip.compress(some_jsonl(2, 600), mtime=0))
        write(corpus / "book.txt", "\n\n".join(prose(rng, 40) for _ in range(100)))
        table = pa.table({"text": [prose(rng, 20) for _ in range(300)]})
        pq.write_table(table, corpus / "table.parquet", row_group_size=70)
        for number in range(12):
            write(corpus / "notes" / f"{number}.txt", prose(rng, 10))
        return cls(corpus, folder / "out")

    def tokenize(self, *, output=None, tokenizer=None, flags=(), workers=2, **settings):
        names = {"max_rejects", "dry_run", "allow_shrink"} & {*settings}
        options = {name: settings.pop(name) for name in names}
        return pipelines.tokenize(
            self.corpus,
            output or self.output,
            tokenizer or small_tokenizer(),
            load_config("lossless", **{"shard_mb": 0.01, **settings}),
            runner=pipelines.Runner(flags, workers),
            **options,
        )

    def files(self):
        return files_in(self.output)

    def published(self):
        """Return the files without those of work in progress."""
        passing = ("_beamtok/", "_rejects/")
        return {path: data for path, data in self.files().items() if not path.startswith(passing)}

    def fresh_files(self, **settings):
        fresh = self.output.with_name("fresh")
        self.tokenize(output=fresh, **settings)
        return files_in(fresh)

    def shards(self):
        return sorted((self.output / "data" / "train").iterdir())
