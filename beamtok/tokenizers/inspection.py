"""One text's ids, pieces and words, for people to look at."""

from typing import Any

from beamtok.configs.schema import Config
from beamtok.ragged import Ragged
from beamtok.tokenizers.batches import as_strings, utf8
from beamtok.tokenizers.normalizer import Normalizer
from beamtok.tokenizers.tokenizer import Tokenizer


def inspect_text(tokenizer: Tokenizer, config: Config, text: str) -> dict[str, Any]:
    engine, output = tokenizer.engine, config.output
    normalizer = Normalizer.of(config.prepare)
    texts = normalizer.apply(Ragged.from_texts([utf8(text)]))
    encoded = engine.encode(texts, output.allow_special).columns_with(token_mask=bool(config.dna))
    columns = tokenizer.template(bos=output.bos, eos=output.eos).fill([encoded])
    shown = {name.removeprefix("input_"): rows.values.tolist() for name, rows in columns.items()}
    shown["tokens"] = list(map(engine.piece, shown["ids"]))
    if engine.model:
        shown["words"] = tokenizer.words(*as_strings(texts))
    return shown
