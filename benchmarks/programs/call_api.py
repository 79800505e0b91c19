"""Time one library on one task, from a list of strings to its own fastest form of output."""

import json
import re
import sys
import time
import zlib
from pathlib import Path

import numpy as np

library, task, definition, corpus = sys.argv[1:]


class Beamtok:
    def __init__(self):
        import beamtok

        self.load = lambda: beamtok.Tokenizer.load(
            definition, pattern="qwen" if task == "load" else None
        )
        self.tokenizer = self.load().with_dna() if task == "dna" else self.load()
        self.encode_one, self.decode = self.tokenizer.encode, self.tokenizer.decode_batch

    def encode(self, texts):
        return self.tokenizer.encode_batch(texts, add_special_tokens=False, allow_special=True)

    def flatten(self, rows):
        return rows.values.to_numpy()


class Gigatoken:
    def __init__(self):
        import gigatoken

        self.tokenizer = gigatoken.Tokenizer(definition)

    def encode(self, texts):
        return self.tokenizer.encode_batch(texts, parallel=False)

    def flatten(self, rows):
        return rows.layout.content.data

    def decode(self, rows):
        ids, offsets = self.flatten(rows), np.asarray(rows.layout.offsets)
        return [self.tokenizer.decode(row).decode() for row in np.split(ids, offsets[1:-1])]


class Lists:
    def flatten(self, rows):
        return np.concatenate([np.array(getattr(row, "ids", row), np.int32) for row in rows])


class Tokenizers(Lists):
    def __init__(self):
        import tokenizers

        self.tokenizer = tokenizers.Tokenizer.from_file(definition)
        if library == "tokenizers-1":
            self.tokenizer = self.tokenizer.compile()
        self.encode_batch = getattr(
            self.tokenizer, "encode_batch_fast", self.tokenizer.encode_batch
        )

    def encode(self, texts):
        return self.encode_batch(texts, add_special_tokens=False)

    def decode(self, rows):
        return [self.tokenizer.decode(row, skip_special_tokens=False) for row in rows]


class Tiktoken(Lists):
    """GPT-2 only."""

    def __init__(self):
        import tiktoken

        printable = [*range(33, 127), *range(161, 173), *range(174, 256)]
        others = {
            256 + number: byte for number, byte in enumerate(sorted({*range(256)} - {*printable}))
        }
        vocabulary = json.loads(Path(definition).read_bytes())["model"]["vocab"]
        specials = {"<|endoftext|>": vocabulary.pop("<|endoftext|>")}
        ranks = {
            name.translate(others).encode("latin-1"): rank for name, rank in vocabulary.items()
        }
        pattern = r"'(?:[sdmt]|ll|ve|re)| ?\p{L}++| ?\p{N}++| ?[^\s\p{L}\p{N}]++|\s++$|\s+(?!\S)|\s"
        self.tokenizer = tiktoken.Encoding(
            "gpt2", pat_str=pattern, mergeable_ranks=ranks, special_tokens=specials
        )
        self.encode_one = self.tokenizer.encode_ordinary

    def encode(self, texts):
        return [self.tokenizer.encode(text, allowed_special="all") for text in texts]

    def decode(self, rows):
        return list(map(self.tokenizer.decode, rows))


def read_texts():
    content = Path(corpus).read_bytes()
    if task == "dna":
        bases = re.sub(rb">.*|\s", b"", content).decode() * 8
        return [
            f"<dna>{bases[start : start + 49_140]}</dna>" for start in range(0, len(bases), 49_140)
        ]
    texts = [json.loads(line)["text"] for line in content.splitlines()]
    if task == "sentences":
        sentences = (
            " ".join(each.split()) + "." for text in texts[:20] for each in text.split(".")
        )
        return [sentence for sentence in sentences if 30 < len(sentence) < 100][:20_000]
    return texts


def timed(function, *arguments):
    started = time.perf_counter()
    return function(*arguments), time.perf_counter() - started


kinds = {
    "beamtok": Beamtok,
    "gigatoken": Gigatoken,
    "tiktoken": Tiktoken,
}
api, texts = kinds.get(library, Tokenizers)(), read_texts()
warm_up = api.encode(["Loads the cöde <dna>ACGT</dna>, and leaves the cache cold: e\u0301."])
if task == "load":
    result, seconds = timed(lambda: api.load().encode("Hello"))
elif task == "sentences":
    api.encode_one("Warm up.")
    rows, seconds = timed(lambda: list(map(api.encode_one, texts)))
    result = Lists().flatten(rows)
elif task == "decode":
    api.decode(warm_up)
    decoded, seconds = timed(api.decode, api.encode(texts))
    result = np.frombuffer("".join(decoded).encode(), np.uint8)
else:
    rows, seconds = timed(api.encode, texts)
    result = api.flatten(rows)
checksum, size = zlib.crc32(np.asarray(result, np.int32)), sum(len(text.encode()) for text in texts)
print(json.dumps({"seconds": seconds, "checksum": checksum, "bytes": size, "texts": len(texts)}))
