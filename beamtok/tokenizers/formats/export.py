"""Writing a tokenizer for another library, but only where that library gives the same ids."""

from collections.abc import Mapping
from typing import Literal

import numpy as np
import regex

from beamtok.arrays import Int32s
from beamtok.configs.patterns import PATTERNS
from beamtok.errors import InputError
from beamtok.tokenizers.added_tokens import can_overlap
from beamtok.tokenizers.formats import byte_fallback, folder, gguf_vocabulary, ranks, vocab_merges
from beamtok.tokenizers.formats.folder import Files
from beamtok.tokenizers.formats.sentencepiece_model import write_character_bpe
from beamtok.tokenizers.models.bpe import Bpe
from beamtok.tokenizers.normalizer import Normalizer
from beamtok.tokenizers.patterns.portability import is_portable
from beamtok.tokenizers.pre_tokenizer import covers_all_text
from beamtok.tokenizers.tokenizer import Tokenizer

Target = Literal["huggingface", "sentencepiece", "gguf", "tiktoken", "vocab-merges"]


class _Inexpressible(Exception):
    """Its arguments name what the target lacks."""


def export(tokenizer: Tokenizer, target: Target) -> Files:
    """Return the files to write, or raise InputError saying what the target cannot express."""
    try:
        _refuse({"DNA k-mers": folder.DNA in tokenizer.files})
        return _WRITERS[target](tokenizer)
    except _Inexpressible as error:
        raise InputError(
            f"The {target} format cannot express {', or '.join(error.args)}, so it would give "
            f"other ids. {_remedy(tokenizer, target)}"
        ) from None


def _refuse(features: Mapping[str, object]) -> None:
    if present := [name for name, is_present in features.items() if is_present]:
        raise _Inexpressible(*present)


def _is_our_unigram(tokenizer: Tokenizer) -> bool:
    return bool(tokenizer.config and tokenizer.config.model.kind == "unigram")


def _remedy(tokenizer: Tokenizer, target: Target) -> str:
    files, model = tokenizer.files, tokenizer.engine.model
    if folder.NATIVE in files or (model and folder.write_model(model)[0] == folder.NATIVE):
        remedy = "Use --to huggingface."
    else:
        remedy = "The tokenizer's own folder loads in `transformers`, with trust_remote_code=True."
    if _is_our_unigram(tokenizer) and folder.SENTENCEPIECE in files and folder.DNA not in files:
        if target == "sentencepiece":
            return f"{remedy} Its {folder.SENTENCEPIECE} gives the same ids on normalized text."
        if target == "huggingface":
            return f"{remedy} A unigram model that is trained now has a {folder.NATIVE}."
    return remedy


def _for_huggingface(tokenizer: Tokenizer) -> Files:
    files, model = folder.with_roles_named(tokenizer), tokenizer.engine.model
    if folder.NATIVE not in files:
        if folder.SENTENCEPIECE in files:
            raise _Inexpressible(
                "a SentencePiece model's rounding, which settles near ties"
                if _is_our_unigram(tokenizer)
                else "a SentencePiece model"
            )
        if model and model.characters:  # An earlier beamtok saved all of these for the adapter.
            _refuse(byte_fallback.character_obstacles(model))
            files = folder.compose_bpe(model, base=files)
    if folder.NATIVE not in files:
        raise _Inexpressible("this pattern, with which it would find other words or special tokens")
    names = (folder.NATIVE, folder.SETTINGS, folder.ADAPTER)  # An extension of Qwen has all three.
    return {name: files[name] for name in names if name in files}


def _for_sentencepiece(tokenizer: Tokenizer) -> Files:
    """Its tables of replacements cannot reorder marks, and it collapses spaces only by trimming too."""
    model = tokenizer.engine.model
    normalization = {"normalization": tokenizer.engine.normalizer != Normalizer()}
    if content := tokenizer.files.get(folder.SENTENCEPIECE):
        _refuse(normalization)
        return {folder.SENTENCEPIECE: content}
    if _is_our_unigram(tokenizer):
        raise _Inexpressible("a unigram model that was pruned, or has ordinary added tokens")
    if not model or not model.characters:
        raise _Inexpressible("any model but BPE over characters, or the folder of a unigram one")
    _refuse(byte_fallback.character_obstacles(model))
    ids = byte_fallback.text_ids(model)
    longer = model.tokens.take(ids[model.tokens.lengths[ids] > 1])
    has_plain_tokens = not all(token.special for token in model.added)
    _refuse(
        normalization
        | {
            "a prefix space that is added only where there is none": model.prefix_space,
            "a pattern whose words a token may span (train with --pattern sentencepiece)": (
                _may_span_words(model, ids)
            ),
            "a token that holds a NUL": not longer.values.all(),
            "merges that are not in the order of their ids": not ranks.merges_by_id(model, ids),
            "tokens that no merge makes": _whole_words_matter(model, ids),
            "added tokens that can overlap": has_plain_tokens and can_overlap(model.added),
        }
    )
    return {folder.SENTENCEPIECE: write_character_bpe(model, tokenizer.roles)}


def _may_span_words(model: Bpe, ids: Int32s) -> bool:
    """SentencePiece merges over the whole text. That is the same if no token can cover a cut.

    A token that is one word by itself covers none, where the two characters beside a cut decide it.
    """
    tokens, patterns = model.tokens.take(ids), model.pre_tokenizer.patterns
    if patterns in [(PATTERNS["whitespace"],), (PATTERNS["words"],)]:  # They look further in a run.
        if regex.search(r"\s\s", "x".join(tokens.to_strings().to_pylist())):
            return True
    elif patterns != (PATTERNS["sentencepiece"],):
        return True
    return len(model.pre_tokenizer.split(tokens)[0]) > len(tokens)


def _for_gguf(tokenizer: Tokenizer) -> Files:
    model = _byte_level(tokenizer)
    _refuse(
        _preparation(model)
        | _unusual_vocabulary(model)
        | _whole_word_look_up(model)
        | gguf_vocabulary.obstacles(model, tokenizer)
    )
    return gguf_vocabulary.write_gguf(model, tokenizer)


def _for_tiktoken(tokenizer: Tokenizer) -> Files:
    model = _byte_level(tokenizer)
    patterns, ids = model.pre_tokenizer.patterns, model.ordinary_ids
    _refuse(
        _preparation(model)
        | _ordinary_added_tokens(model)
        | _unusual_vocabulary(model)
        | {
            "a chain of patterns": len(patterns) > 1,
            "a pattern that its regex engine reads differently": not is_portable(patterns[-1]),
            "a pattern that may leave text unmatched": not covers_all_text(patterns[-1]),
        }
    )
    _refuse(
        {
            "merges that are not in the order of their ids": not ranks.merges_by_id(model, ids),
            "tokens that no merge makes": not model.ignore_merges
            and _whole_words_matter(model, ids),
        }
    )
    arguments = {
        "pat_str": patterns[0],
        "special_tokens": {token.content: token.id for token in model.added},
    }
    return {
        "tokenizer.tiktoken": ranks.write_ranks(model),
        "encoding.json": folder.to_json(arguments),
    }


def _for_vocab_merges(tokenizer: Tokenizer) -> Files:
    model = _byte_level(tokenizer)
    _refuse(
        _preparation(model)
        | _ordinary_added_tokens(model)
        | {"any pattern but GPT-2's": model.pre_tokenizer.patterns != (PATTERNS["gpt2"],)}
        | _whole_word_look_up(model)
    )
    return vocab_merges.write_pair(model)


_WRITERS = {
    "huggingface": _for_huggingface,
    "sentencepiece": _for_sentencepiece,
    "gguf": _for_gguf,
    "tiktoken": _for_tiktoken,
    "vocab-merges": _for_vocab_merges,
}


def _byte_level(tokenizer: Tokenizer) -> Bpe:
    if not (model := tokenizer.engine.model):
        raise _Inexpressible("a model that is not plain byte-level BPE")
    _refuse({"an alphabet of characters or clusters": model.characters})
    return model


def _preparation(model: Bpe) -> dict[str, object]:
    return {"normalization": model.normalizer != Normalizer(), "a prefix space": model.prefix_space}


def _ordinary_added_tokens(model: Bpe) -> dict[str, object]:
    return {"added tokens that are not special": any(not token.special for token in model.added)}


def _unusual_vocabulary(model: Bpe) -> dict[str, object]:
    return {
        "a vocabulary that lacks some bytes": model.lacks_bytes,
        "special tokens that take the spaces beside them": any(
            token.lstrip or token.rstrip for token in model.added
        ),
    }


def _whole_word_look_up(model: Bpe) -> dict[str, object]:
    matters = model.ignore_merges and _whole_words_matter(model, model.ordinary_ids)
    return {"whole-word look-up": matters}


def _whole_words_matter(model: Bpe, ids: Int32s) -> bool:
    """Tell whether merging the symbols of one of these tokens gives anything but that token."""
    merged = model.merges.apply(model.spell(model.tokens.take(ids)))
    return not np.array_equal(merged.values, ids)
