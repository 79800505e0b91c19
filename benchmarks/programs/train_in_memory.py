"""Train with the Python API, on texts that the program reads itself."""

import json
import sys
from pathlib import Path

from beamtok import Tokenizer

corpus, output = map(Path, sys.argv[1:])


def texts():
    for file in sorted(corpus.iterdir()):
        with file.open("rb") as lines:
            yield from (json.loads(line)["text"] for line in lines)


Tokenizer.train(texts()).save(output)
