"""tiktoken's files, which list tokens by rank and leave the merges implied."""

import base64
import binascii
from collections.abc import Mapping

import numpy as np

from beamtok.errors import InputError
from beamtok.kernels.merge import MAX_ID
from beamtok.tokenizers.bpe import Bpe
from beamtok.tokenizers.lexicon import Lexicon
from beamtok.tokenizers.literals import AddedToken
from beamtok.tokenizers.merges import Merges
from beamtok.tokenizers.ragged import Ragged, owners, positions_within
from beamtok.tokenizers.splitter import Splitter

_LONGEST_TOKEN = 4096  # Bytes. Trying every split of a token takes its length squared.


def read_ranks(content: bytes, pattern: str, special_tokens: Mapping[str, int | None]) -> Bpe:
    """A special token without an id gets the next free one."""
    tokens: dict[int, bytes] = {}
    for number, line in enumerate(content.decode("utf-8-sig").splitlines(), 1):
        try:
            if line.strip():
                spelling, rank = line.split()
                tokens[int(rank)] = binascii.a2b_base64(spelling, strict_mode=True)
        except ValueError as error:
            raise InputError(f"line {number} is not a base64 token followed by its rank") from error
    added, next_id = [], max(tokens, default=-1) + 1
    for name, given_id in special_tokens.items():
        added.append(AddedToken(next_id if given_id is None else given_id, name))
        if added[-1].id in tokens:
            raise InputError(f"the id {added[-1].id}, given for {name}, is already in use")
        tokens[added[-1].id], next_id = name.encode(), max(next_id, added[-1].id + 1)
    if not tokens or min(tokens) < 0 or next_id > MAX_ID:
        raise InputError(f"it must hold ranks from 0 to {MAX_ID:,}")
    spellings = Ragged.from_texts([tokens.get(token_id, b"") for token_id in range(next_id)])
    model = Bpe(spellings, Merges.from_triples([]), Splitter((pattern,)), added=tuple(added))
    if model.lacks_bytes or spellings.lengths.max() > _LONGEST_TOKEN:
        raise InputError(f"it must have all 256 bytes, and no token over {_LONGEST_TOKEN} bytes")
    return Bpe(
        spellings, implied_merges(model), model.splitter, added=model.added, ignore_merges=True
    )


def write_ranks(model: Bpe) -> bytes:
    ids = model.ordinary_ids
    tokens = zip(model.tokens.take(ids).to_binary().to_pylist(), ids.tolist(), strict=True)
    return b"".join(b"%s %d\n" % (base64.b64encode(token), rank) for token, rank in tokens)


def implied_merges(model: Bpe) -> Merges:
    """Find the one merge by which tiktoken forms each token, if it can form it at all.

    tiktoken joins any two neighbours that spell a token. But wherever a token forms, its bytes went
    through the same steps as they do on their own, so only the last of those steps is ever used.
    """
    ids = model.ordinary_ids
    tokens = model.tokens.take(ids)
    inner = positions_within(tokens.offsets) > 0
    cuts, owner = np.flatnonzero(inner), owners(tokens.offsets)[inner]
    lexicon = Lexicon(tokens)
    if len(lexicon) < len(ids):
        raise InputError("it lists a token twice")
    lefts = lexicon.find(tokens.spans(tokens.offsets[owner], cuts))
    rights = lexicon.find(tokens.spans(cuts, tokens.offsets[owner + 1]))
    valid = (lefts >= 0) & (rights >= 0)
    any_split = Merges(
        ids[lefts[valid]], ids[rights[valid]], ids[owner[valid]], ranked_by_result=True
    )
    halves = any_split.apply(model.spell(tokens), fewest=2)
    formed = halves.lengths == 2
    first = halves.offsets[:-1][formed]
    return Merges(halves.values[first], halves.values[first + 1], ids[formed])
