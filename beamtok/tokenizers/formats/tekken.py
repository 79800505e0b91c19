"""Mistral's `tekken.json`: a pattern, special tokens, and ranks whose ids come after those."""

import re

import msgspec

from beamtok.errors import InputError
from beamtok.kernels.merge import MAX_ID
from beamtok.tokenizers.formats import folder, hf_templates, ranks
from beamtok.tokenizers.formats.folder import Files

NAME = "tekken.json"
_OPENING = re.compile(rb'(\xef\xbb\xbf)?\s*\{\s*"config"')
# Files up to version 7 list none.
_OLD_SPECIAL_TOKENS = """
<unk> <s> </s> [INST] [/INST] [AVAILABLE_TOOLS] [/AVAILABLE_TOOLS] [TOOL_RESULTS] [/TOOL_RESULTS]
[TOOL_CALLS] [IMG] <pad> [IMG_BREAK] [IMG_END] [PREFIX] [MIDDLE] [SUFFIX] [SYSTEM_PROMPT]
[/SYSTEM_PROMPT] [TOOL_CONTENT]
"""


class _Settings(msgspec.Struct):
    pattern: str
    default_vocab_size: int
    default_num_special_tokens: int


class _Token(msgspec.Struct, gc=False):
    rank: int
    token_bytes: bytes


class _SpecialToken(msgspec.Struct):
    rank: int
    token_str: str


class _File(msgspec.Struct):
    config: _Settings
    vocab: list[_Token]
    special_tokens: list[_SpecialToken] | None = None


def looks_like_tekken(content: bytes) -> bool:
    return bool(_OPENING.match(content))


def read_tekken(content: bytes) -> Files:
    """Each text starts with `<s>`, as it does for all of Mistral's models."""
    file = msgspec.json.decode(content.decode("utf-8-sig"), type=_File)
    first, size = file.config.default_num_special_tokens, file.config.default_vocab_size
    if not 0 <= first < size <= min(first + len(file.vocab), MAX_ID):
        raise InputError("its config does not fit the size of its vocabulary")
    names = dict(enumerate(_OLD_SPECIAL_TOKENS.split()))
    if file.special_tokens is not None:
        names = {token.rank: token.token_str for token in file.special_tokens}
    specials = {names.get(rank, f"<SPECIAL_{rank}>"): rank for rank in range(first)}
    tokens = {first + token.rank: token.token_bytes for token in file.vocab[: size - first]}
    model = ranks.from_ranks(tokens, file.config.pattern, specials)
    starts = hf_templates.flagged_templates({"add_bos_token": True}, {"bos": specials["<s>"]})
    return folder.compose_bpe(model, templates=starts)
