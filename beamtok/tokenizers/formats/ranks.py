"""tiktoken's files, which list tokens by rank and leave the merges implied."""

import base64
import binascii
import dataclasses
import re
from collections.abc import Mapping

import numpy as np

from beamtok.arrays import Int32s, Int64s
from beamtok.configs.patterns import PATTERNS
from beamtok.errors import InputError, UsageError
from beamtok.kernels.merge import MAX_ID
from beamtok.ragged import Ragged
from beamtok.tokenizers.added_tokens import AddedToken
from beamtok.tokenizers.models.bpe import Bpe, Merges, all_splits
from beamtok.tokenizers.patterns.parser import TOKEN
from beamtok.tokenizers.patterns.portability import made_portable
from beamtok.tokenizers.pre_tokenizer import PreTokenizer, covers_all_text, scanner_for

_LONGEST_TOKEN = 4096  # Bytes. Trying every split of a token takes its length squared.
_LINE = re.compile(rb"[A-Za-z0-9+/]+=* \d+\r?\n")


def looks_like_ranks(content: bytes) -> bool:
    return bool(_LINE.match(content))


def read_ranks(content: bytes, pattern: str | None, specials: Mapping[str, int | None]) -> Bpe:
    return from_ranks(_read_lines(content), pattern, specials)


def from_ranks(
    tokens: dict[int, bytes], pattern: str | None, specials: Mapping[str, int | None]
) -> Bpe:
    """A special token without an id gets the next free one."""
    pre_tokenizer, added = _pre_tokenizer(pattern), _number_specials(specials, tokens)
    tokens |= {token.id: token.content.encode() for token in added}
    if not tokens or min(tokens) < 0 or max(tokens) >= MAX_ID:
        raise InputError(f"it must hold ranks from 0 to {MAX_ID - 1:,}")
    spellings = Ragged.from_texts([tokens.get(rank, b"") for rank in range(max(tokens) + 1)])
    model = Bpe(pre_tokenizer, tokens=spellings, added=added, ignore_merges=True)
    if model.lacks_bytes or spellings.lengths.max() > _LONGEST_TOKEN:
        raise InputError(f"it must have all 256 bytes, and no token over {_LONGEST_TOKEN} bytes")
    return dataclasses.replace(model, merges=implied_merges(model, model.ordinary_ids))


def _pre_tokenizer(pattern: str | None) -> PreTokenizer:
    if not pattern:
        raise UsageError(
            "A .tiktoken file does not say how to split words. Give --pattern: a regex, or one "
            f"of {', '.join(PATTERNS)}."
        )
    # For tiktoken, `$` is the very end, and not also the place before a last line break.
    pattern = TOKEN.sub(lambda token: r"\z" if token[0] == "$" else token[0], pattern)
    pattern = made_portable(pattern)
    if scanner_for(pattern) and not covers_all_text(pattern):
        raise UsageError(
            "This pattern leaves some text unmatched, which tiktoken would drop. Give the "
            "pattern that the ranks were trained with."
        )
    return PreTokenizer((pattern,))


def _read_lines(content: bytes) -> dict[int, bytes]:
    tokens: dict[int, bytes] = {}
    for number, line in enumerate(content.decode("utf-8-sig", "replace").splitlines(), 1):
        if not (fields := line.split()):
            continue
        try:
            spelling, digits = fields
            token, rank = binascii.a2b_base64(spelling, strict_mode=True), int(digits)
        except ValueError as error:
            raise InputError(f"line {number} is not a base64 token followed by its rank") from error
        if rank in tokens:
            raise InputError(f"line {number} repeats the rank {rank}")
        tokens[rank] = token
    return tokens


def _number_specials(
    specials: Mapping[str, int | None], ranks: Mapping[int, bytes]
) -> tuple[AddedToken, ...]:
    added: dict[int, AddedToken] = {}
    next_id = max(ranks, default=-1) + 1
    for name, given_id in specials.items():
        token_id = next_id if given_id is None else given_id
        if not name or token_id in ranks or token_id in added:
            raise UsageError(f"The special token {name!r} needs a spelling and an unused id.")
        added[token_id], next_id = AddedToken(token_id, name), max(next_id, token_id + 1)
    return tuple(added.values())


def write_ranks(model: Bpe) -> bytes:
    ids = model.ordinary_ids
    tokens = zip(model.tokens.take(ids).to_binary().to_pylist(), ids.tolist(), strict=True)
    return b"".join(b"%s %d\n" % (base64.b64encode(token), rank) for token, rank in tokens)


def implied_merges(model: Bpe, ids: Int32s) -> Merges:
    """Find the one merge by which tiktoken forms each token, if it can form it at all.

    tiktoken joins any two neighbours that spell a token. But wherever a token forms, its bytes went
    through the same steps as they do on their own, so only the last of those steps is ever used.
    """
    splits = all_splits(model.tokens.take(ids), ids)
    return _last_steps(model, ids, dataclasses.replace(splits, ranks=splits.results))


def merges_by_id(model: Bpe, ids: Int32s) -> bool:
    """Tell whether the merges that ever apply are those that these tokens imply, in their order."""
    merges, last_steps = model.merges, _last_steps(model, ids, model.merges)
    applied = _pairs(merges)[np.isin(_pairs(merges), _pairs(last_steps))]
    return np.array_equal(applied, _pairs(implied_merges(model, ids)))


def _last_steps(model: Bpe, ids: Int32s, merges: Merges) -> Merges:
    """Merge the bytes of each token until two parts are left, where they get that far."""
    halves = merges.apply(model.spell(model.tokens.take(ids)), fewest=2)
    formed = halves.lengths == 2
    first = halves.offsets[:-1][formed]
    return Merges(halves.values[first], halves.values[first + 1], ids[formed])


def _pairs(merges: Merges) -> Int64s:
    return merges.lefts.astype(np.int64) << 32 | merges.rights
