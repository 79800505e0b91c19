"""Writing a tokenizer for another library, but only where that library gives the same ids."""

from typing import Literal

import numpy as np

from beamtok.configs.patterns import PATTERNS
from beamtok.errors import InputError
from beamtok.tokenizers.formats import folder, ranks, vocab_merges
from beamtok.tokenizers.formats.folder import Files
from beamtok.tokenizers.models.bpe import Bpe
from beamtok.tokenizers.normalizer import Normalizer
from beamtok.tokenizers.patterns.portability import is_portable
from beamtok.tokenizers.pre_tokenizer import covers_all_text
from beamtok.tokenizers.tokenizer import Tokenizer

Target = Literal["huggingface", "tiktoken", "vocab-merges"]


def export(tokenizer: Tokenizer, target: Target) -> Files:
    """Return the files to write, or raise InputError saying what the target cannot express."""
    model, files = tokenizer.engine.model, tokenizer.files
    obstacles = _present(
        {
            "DNA k-mers": folder.DNA in files,
            "a SentencePiece model": folder.SENTENCEPIECE in files,
            "an alphabet of characters or clusters": model and model.characters,
        }
    )
    if target == "huggingface" and folder.NATIVE in files:
        files = folder.with_roles_named(tokenizer)
        return {name: files[name] for name in (folder.NATIVE, folder.SETTINGS)}
    if not obstacles:
        if target == "huggingface":
            obstacles = ["this pattern, with which it would find other words or special tokens"]
        elif not model:
            obstacles = ["a model that is not plain byte-level BPE"]
        elif target == "tiktoken" and not (obstacles := _present(_tiktoken_obstacles(model))):
            return _write_tiktoken(model)
        elif target == "vocab-merges" and not (obstacles := _present(_pair_obstacles(model))):
            return vocab_merges.write_pair(model)
    remedy = (
        "Use --to huggingface."
        if folder.NATIVE in files
        else "The tokenizer's own folder loads in `transformers`, with trust_remote_code=True."
    )
    raise InputError(
        f"The {target} format cannot express {', or '.join(obstacles)}, so it would give other "
        f"ids. {remedy}"
    )


def _present(features: dict[str, object]) -> list[str]:
    return [name for name, present in features.items() if present]


def _write_tiktoken(model: Bpe) -> Files:
    arguments = {
        "pat_str": model.pre_tokenizer.patterns[0],
        "special_tokens": {token.content: token.id for token in model.added},
    }
    return {
        "tokenizer.tiktoken": ranks.write_ranks(model),
        "encoding.json": folder.to_json(arguments),
    }


def _shared_obstacles(model: Bpe) -> dict[str, object]:
    return {
        "normalization": model.normalizer != Normalizer(),
        "a prefix space": model.prefix_space,
        "added tokens that are not special": any(not token.special for token in model.added),
    }


def _tiktoken_obstacles(model: Bpe) -> dict[str, object]:
    patterns = model.pre_tokenizer.patterns
    obstacles = _shared_obstacles(model) | {
        "a vocabulary that lacks some bytes": model.lacks_bytes,
        "a chain of patterns": len(patterns) > 1,
        "a pattern that its regex engine reads differently": not is_portable(patterns[-1]),
        "a pattern that may leave text unmatched": not covers_all_text(patterns[-1]),
        "special tokens that take the spaces beside them": any(
            token.lstrip or token.rstrip for token in model.added
        ),
    }
    if any(obstacles.values()):
        return obstacles
    return {
        "merges that are not in the order of their ids": not ranks.merges_as_tiktoken(model),
        "tokens that no merge makes": not model.ignore_merges and _whole_words_matter(model),
    }


def _pair_obstacles(model: Bpe) -> dict[str, object]:
    return _shared_obstacles(model) | {
        "any pattern but GPT-2's": model.pre_tokenizer.patterns != (PATTERNS["gpt2"],),
        "whole-word look-up": model.ignore_merges and _whole_words_matter(model),
    }


def _whole_words_matter(model: Bpe) -> bool:
    """Tell whether merging the bytes of some token gives anything but that token."""
    merged = model.merges.apply(model.spell(model.tokens.take(model.ordinary_ids)))
    return not np.array_equal(merged.values, model.ordinary_ids)
