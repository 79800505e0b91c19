"""Writing a byte-level BPE tokenizer as a GGUF file without weights, for llama.cpp."""

import tempfile
from pathlib import Path

from beamtok.configs.patterns import PATTERNS
from beamtok.errors import UsageError
from beamtok.tokenizers.added_tokens import can_overlap
from beamtok.tokenizers.formats import folder
from beamtok.tokenizers.models.bpe import Bpe

NAME = "tokenizer.gguf"
PATTERN = "qwen35"  # Our name for it is llama.cpp's. A GGUF file can only name a pattern.


def obstacles(model: Bpe, tokenizer: folder.Definition) -> dict[str, object]:
    """Say what llama.cpp cannot express, and whether this tokenizer has it."""
    roles, single = tokenizer.roles, tokenizer.single
    return {
        f"any pattern but {PATTERN}, which the preset llm has": model.pre_tokenizer.patterns
        != (PATTERNS[PATTERN],),
        "a template with more than the start and end tokens": (
            single.head not in ([], [roles.get("bos")])
            or single.tail not in ([], [roles.get("eos")])
        ),
        "a tokenizer without an end token": "eos" not in roles,
        "ids that have no token": not model.tokens.lengths.all(),
        # It looks for one token after another, and we take the one that starts first.
        "added tokens that can overlap in a text": can_overlap(model.added),
    }


def write_gguf(model: Bpe, tokenizer: folder.Definition) -> folder.Files:
    try:
        import gguf
    except ImportError as error:
        raise UsageError("This format needs `gguf`. Install beamtok's extra [gguf].") from error

    names, types = model.names(), [gguf.TokenType.NORMAL] * len(model.tokens)
    for token in model.added:
        types[token.id] = gguf.TokenType.CONTROL if token.special else gguf.TokenType.USER_DEFINED
    pairs = zip(model.merges.lefts.tolist(), model.merges.rights.tolist(), strict=True)
    writer = gguf.GGUFWriter(None, "llama")
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(PATTERN)
    writer.add_token_list(names)
    writer.add_token_types(types)
    writer.add_token_merges([f"{names[left]} {names[right]}" for left, right in pairs])
    # Without a start token, llama.cpp would take id 11 for one.
    for role, token_id in ({"bos": tokenizer.roles["eos"]} | tokenizer.roles).items():
        getattr(writer, f"add_{role}_token_id")(token_id)
    writer.add_add_bos_token(bool(tokenizer.single.head))
    writer.add_add_eos_token(bool(tokenizer.single.tail))
    if template := folder.from_json(tokenizer.files[folder.SETTINGS]).get("chat_template"):
        writer.add_chat_template(template)
    with tempfile.TemporaryDirectory() as scratch:
        writer.write_header_to_file(path := Path(scratch, NAME))
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
        writer.close()
        return {NAME: path.read_bytes()}
