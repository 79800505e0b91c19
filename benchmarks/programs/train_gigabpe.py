import sys
from pathlib import Path

import gigabpe

corpus, output = map(Path, sys.argv[1:])
files = sorted(map(str, corpus.iterdir()))
gigabpe.train_tokenizer(files, 32_000, str(output / "tokenizer.json"), pretokenizer="bytelevel")
