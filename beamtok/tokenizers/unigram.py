"""Training SentencePiece's unigram model from word counts."""

import io
import re
import tempfile
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from beamtok.configs.schema import Config, Special
from beamtok.errors import InputError
from beamtok.tokenizers.counts import WordCounts
from beamtok.tokenizers.ragged import Ragged

_LONGEST_WORD = 4192  # Bytes; SentencePiece skips longer lines.
_LONGEST_PIECE = 512  # Characters; its own limit.
_THREADS = 16  # Fixed, because the order in which it sums floats depends on this.


def learn_unigram(counts: WordCounts, config: Config) -> bytes:
    """Return the content of a `.model` file. It does no normalizing: ours comes before it."""
    from sentencepiece.sentencepiece_model_pb2 import ModelProto

    model = ModelProto.FromString(_train(_as_tsv(counts), config))
    model.normalizer_spec.add_dummy_prefix = config.words.prefix_space
    model.trainer_spec.ClearField("input")  # A temporary path would make every file differ.
    size = len(model.pieces)  # Less than asked, if the words ran out.
    for token_id in range(size, size + -size % config.model.multiple_of):
        model.pieces.add(piece=f"<|unused_{token_id}|>", type=ModelProto.SentencePiece.CONTROL)
    return bytes(model.SerializeToString())


def _train(listing: bytes, config: Config) -> bytes:
    import sentencepiece

    too_long = config.model.max_token_length
    model = io.BytesIO()
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch, "counts.tsv")
        path.write_bytes(listing)
        try:
            sentencepiece.SentencePieceTrainer.train(
                input=[str(path)],
                input_format="tsv",
                model_writer=model,
                vocab_size=config.model.vocab_size,
                hard_vocab_limit=False,
                max_sentencepiece_length=min(too_long - 1, _LONGEST_PIECE) if too_long else 16,
                byte_fallback=True,
                split_by_unicode_script=False,  # It would part joiners from their letters.
                allow_whitespace_only_pieces=True,
                normalization_rule_name="identity",
                add_dummy_prefix=False,  # The words already have their spaces.
                remove_extra_whitespaces=False,
                num_threads=_THREADS,
                minloglevel=2,
                **_special_options(config.special),
            )
        except (RuntimeError, ValueError) as error:
            raise InputError(_explained(str(error))) from error
    return model.getvalue()


def _explained(failure: str) -> str:
    if sizes := re.search(r"smaller than required_chars\. (\d+) vs (\d+)", failure):
        return (
            f"A vocabulary of {sizes[1]} cannot hold the special tokens, the 256 bytes and this "
            f"corpus's common characters. Set --vocab-size to {sizes[2]} or more."
        )
    return f"SentencePiece could not train: {failure.rpartition('] ')[2] or failure}"


def _special_options(special: Special) -> dict[str, object]:
    """Give the special tokens the first ids, in their order. SentencePiece needs an unknown one."""
    roles = special.roles | {"unk": special.unk or "<unk>"}
    tokens = list(dict.fromkeys([*special.tokens, roles["unk"]]))
    without_role = set(tokens)
    options: dict[str, object] = {}
    for role in ("unk", "eos", "bos", "pad"):  # A token can have only one of these there.
        if roles.get(role) in without_role:
            without_role.remove(roles[role])
            options |= {f"{role}_id": tokens.index(roles[role]), f"{role}_piece": roles[role]}
        else:
            options[f"{role}_id"] = -1
    return options | {"control_symbols": [token for token in tokens if token in without_role]}


def _as_tsv(counts: WordCounts) -> bytes:
    """List the words in a fixed order. Tabs and line breaks are left to the byte tokens."""
    table = counts.commonest_first().to_arrow()
    words = pc.replace_substring_regex(table["word"], r"(?s)^[\t\r\n\x00]+|[\t\r\n\x00].*", "")
    lengths = pc.binary_length(words).to_numpy()
    lines = pc.binary_join_element_wise(words, table["count"].cast(pa.string()), "\t")
    usable = lines.filter((lengths > 0) & (lengths < _LONGEST_WORD))
    return Ragged.from_arrow(usable).framed([], [ord("\n")]).values.tobytes()
