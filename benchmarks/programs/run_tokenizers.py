"""What `beamtok run` does by default, from sentencex, Hugging Face's tokenizers and pyarrow."""

import sys
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from prepare_sentencex import prepare
from shard_writing import write_shard
from tokenizers import Tokenizer, models, pre_tokenizers, processors, trainers


def batches(path):
    return (
        rows["text"].to_pylist()
        for rows in pq.ParquetFile(path).iter_batches(20_000, columns=["text"])
    )


if __name__ == "__main__":
    corpus, output = map(Path, sys.argv[1:])
    prepare(corpus, output)
    prepared = sorted(output.iterdir())
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=True)
    trainer = trainers.BpeTrainer(
        vocab_size=32_000,
        special_tokens=["<pad>", "<unk>", "<s>", "</s>", "<mask>"],
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    tokenizer.train_from_iterator((batch for path in prepared for batch in batches(path)), trainer)
    tokenizer.post_processor = processors.TemplateProcessing(
        "<s> $A </s>", special_tokens=[("<s>", 2), ("</s>", 3)]
    )
    for path in prepared:
        encoded = (
            [row.ids for row in tokenizer.encode_batch_fast(batch)] for batch in batches(path)
        )
        rows = pa.concat_arrays([pa.array(batch, pa.list_(pa.int32())) for batch in encoded])
        write_shard(path.with_suffix(".ids"), rows.values.to_numpy(), rows.offsets)
