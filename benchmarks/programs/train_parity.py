"""Train with `ParityBpeTrainer`, on the words that beamtok's `lossless` preset finds."""

import json
import sys
from collections import defaultdict
from pathlib import Path

from tokenizers import Regex, Tokenizer, models, pre_tokenizers, trainers

corpus, parallel, pattern, merges, output = sys.argv[1:]


def by_language(path):
    texts = defaultdict(list)
    for record in map(json.loads, Path(path).read_bytes().splitlines()):
        texts[record["lang"]].append(record["text"])
    return [texts[language] for language in sorted(texts)]


tokenizer = Tokenizer(models.BPE())
tokenizer.pre_tokenizer = pre_tokenizers.Sequence(
    [
        pre_tokenizers.Split(Regex(pattern), "isolated"),
        pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False),
    ]
)
trainer = trainers.ParityBpeTrainer(
    num_merges=int(merges),
    initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
    show_progress=False,
)
trainer.train_from_iterator(tokenizer, by_language(corpus), dev_iterators=by_language(parallel))
tokenizer.save(str(Path(output, "tokenizer.json")))
