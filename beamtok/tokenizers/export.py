"""Writing a tokenizer for another library, but only where that library gives the same ids."""

from collections.abc import Callable
from typing import Literal

import numpy as np

from beamtok.configs.patterns import PATTERNS
from beamtok.errors import InputError
from beamtok.tokenizers.automata import leaves_gaps
from beamtok.tokenizers.bpe import Bpe
from beamtok.tokenizers.bpe_engine import BpeEngine
from beamtok.tokenizers.formats import folder, ranks, vocab_merges
from beamtok.tokenizers.formats.folder import Files
from beamtok.tokenizers.normalizer import Normalizer
from beamtok.tokenizers.splitter import scanner_for
from beamtok.tokenizers.tokenizer import Tokenizer

Target = Literal["huggingface", "tiktoken", "vocab-merges"]


def export(tokenizer: Tokenizer, target: Target) -> Files:
    """Return the files to write, or raise InputError saying what the target cannot express."""
    engine, files = tokenizer.engine, tokenizer.files
    model = engine.model if isinstance(engine, BpeEngine) else None
    obstacles = _present(
        {
            "DNA k-mers": folder.DNA in files,
            "a SentencePiece model": folder.SENTENCEPIECE in files,
            "an alphabet of characters or clusters": model and model.characters,
        }
    )
    if target == "huggingface":
        if folder.NATIVE in files:
            return {name: files[name] for name in (folder.NATIVE, folder.SETTINGS)}
        obstacles = obstacles or ["a pattern that its regex engine reads differently"]
    elif model and not obstacles:
        find_obstacles, write = _BYTE_LEVEL_TARGETS[target]
        if not (obstacles := _byte_level_obstacles(model) + find_obstacles(model)):
            return write(model)
    raise InputError(
        f"The {target} format cannot express {', or '.join(obstacles or ['this kind of model'])}, "
        "so it would give other ids. The tokenizer's own folder loads in `transformers` as it is."
    )


def _present(features: dict[str, object]) -> list[str]:
    return [name for name, present in features.items() if present]


def _byte_level_obstacles(model: Bpe) -> list[str]:
    return _present(
        {
            "normalization": model.normalizer != Normalizer(),
            "a prefix space": model.prefix_space,
            "added tokens that are not special": any(not token.special for token in model.added),
        }
    )


def _whole_words_matter(model: Bpe) -> bool:
    merged = model.merges.apply(model.spell(model.tokens.take(model.ordinary_ids)))
    return not np.array_equal(merged.values, model.ordinary_ids)


def _tiktoken_obstacles(model: Bpe) -> list[str]:
    if model.lacks_bytes:
        return ["a vocabulary that lacks some bytes"]
    scanner, implied = scanner_for(model.splitter.patterns[0]), ranks.implied_merges(model)
    same_merges = np.array_equal(implied.lefts, model.merges.lefts) and np.array_equal(
        implied.rights, model.merges.rights
    )
    return _present(
        {
            "a chain of patterns": len(model.splitter.patterns) > 1,
            "a pattern that may leave text unmatched": not scanner or leaves_gaps(scanner),
            "merges that are not in the order of their ids": not same_merges,
            "tokens that no merge makes": not model.ignore_merges and _whole_words_matter(model),
        }
    )


def _write_tiktoken(model: Bpe) -> Files:
    arguments = {
        "pat_str": model.splitter.patterns[0],
        "special_tokens": {token.content: token.id for token in model.added},
    }
    return {
        "tokenizer.tiktoken": ranks.write_ranks(model),
        "encoding.json": folder.to_json(arguments),
    }


def _pair_obstacles(model: Bpe) -> list[str]:
    return _present(
        {
            "any pattern but GPT-2's": model.splitter.patterns != (PATTERNS["gpt2"],),
            "whole-word look-up": model.ignore_merges and _whole_words_matter(model),
        }
    )


_BYTE_LEVEL_TARGETS: dict[str, tuple[Callable[[Bpe], list[str]], Callable[[Bpe], Files]]] = {
    "tiktoken": (_tiktoken_obstacles, _write_tiktoken),
    "vocab-merges": (_pair_obstacles, vocab_merges.write_pair),
}
