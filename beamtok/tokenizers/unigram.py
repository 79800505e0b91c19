"""Training SentencePiece's unigram model from word counts."""

import io
import tempfile
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from beamtok.configs.schema import Config
from beamtok.errors import InputError
from beamtok.tokenizers.counts import WordCounts

_LONGEST_WORD = 4192  # Bytes; SentencePiece skips longer lines.
_THREADS = 16  # Fixed, because the order in which it sums floats depends on this.


def learn_unigram(counts: WordCounts, config: Config) -> bytes:
    """Return the content of a `.model` file. It does no normalizing: ours comes before it."""
    import sentencepiece
    from sentencepiece import sentencepiece_model_pb2

    special = config.special
    tokens = list(dict.fromkeys([*special.tokens, special.unk or "<unk>"]))
    roles = special.roles | {"unk": special.unk or "<unk>"}
    options: dict[str, object] = {
        "control_symbols": [
            each for each in tokens if each not in roles.values() or each == special.mask
        ]
    }
    for role in ("pad", "unk", "bos", "eos"):
        # One token may have several roles here, but only one there.
        named = role in roles and roles[role] not in options.values()
        options[f"{role}_id"] = tokens.index(roles[role]) if named else -1
        options |= {f"{role}_piece": roles[role]} if named else {}
    model = io.BytesIO()
    with tempfile.TemporaryDirectory() as scratch:
        listing = Path(scratch, "counts.tsv")
        listing.write_bytes(_as_tsv(counts))
        try:
            sentencepiece.SentencePieceTrainer.train(
                input=str(listing),
                input_format="tsv",
                model_writer=model,
                vocab_size=config.model.vocab_size,
                hard_vocab_limit=False,
                max_sentencepiece_length=min((config.model.max_token_length or 17) - 1, 512),
                byte_fallback=True,
                split_by_unicode_script=False,  # It would part joiners from their letters.
                allow_whitespace_only_pieces=True,
                normalization_rule_name="identity",
                add_dummy_prefix=False,  # The words already have their spaces.
                remove_extra_whitespaces=False,
                num_threads=_THREADS,
                minloglevel=2,
                **options,
            )
        except (RuntimeError, ValueError) as error:
            raise InputError(
                f"SentencePiece could not train: {str(error).rpartition('] ')[2]}"
            ) from error
    proto = sentencepiece_model_pb2.ModelProto.FromString(model.getvalue())
    proto.normalizer_spec.add_dummy_prefix = config.words.prefix_space
    proto.trainer_spec.ClearField("input")  # A temporary path would make every file differ.
    return bytes(proto.SerializeToString())


def _as_tsv(counts: WordCounts) -> bytes:
    """List the words in a fixed order. Tabs and line breaks are left to the byte tokens."""
    table = counts.commonest_first().to_arrow()
    words = pc.replace_substring_regex(table["word"], r"(?s)^[\t\r\n\x00]+|[\t\r\n\x00].*", "")
    usable = pc.is_in(pc.binary_length(words), pa.array(range(1, _LONGEST_WORD), pa.int32()))
    lines = pc.binary_join_element_wise(words, table["count"].cast(pa.string()), "\t").filter(
        usable
    )
    return "\n".join(lines.to_pylist()).encode()
