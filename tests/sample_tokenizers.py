"""Small tokenizers of every preset, trained once on the sample corpus."""

import functools
import json
from pathlib import Path

from beamtok import Tokenizer

SAMPLE = Path(__file__).parent.parent / "examples" / "sample"
PRESETS = ["bytelevel", "lossless", "hindi", "hindi-bytes", "cased", "dna"]


@functools.cache
def documents():
    records = [
        json.loads(line)
        for path in sorted(SAMPLE.glob("*.jsonl"))
        for line in path.read_bytes().splitlines()
    ]
    files = [path.read_text("utf-8") for path in sorted(SAMPLE.glob("*.txt"))]
    return (*(record["text"] for record in records), *files)


@functools.cache
def trained(preset, vocab_size=1500, **settings):
    return Tokenizer.train(documents(), preset, vocab_size=vocab_size, **settings)
