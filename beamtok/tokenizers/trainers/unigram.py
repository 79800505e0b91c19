"""Training SentencePiece's unigram model from word counts."""

import dataclasses
import io
import re
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from beamtok.configs.schema import Config, Special
from beamtok.errors import InputError
from beamtok.ragged import Ragged, owners, starts_character
from beamtok.tokenizers.formats.sentencepiece_model import CONTROL, parse_model
from beamtok.tokenizers.lexicon import Lexicon, hash_words
from beamtok.tokenizers.trainers.word_counts import WordCounts, sum_by_word

_LONGEST_WORD = 4192  # Bytes; SentencePiece skips longer lines.
_LONGEST_PIECE = 512  # Characters; its own limit.
_USUAL_LONGEST_PIECE = 16
# The pieces that training starts from. SentencePiece's million take longer, and compress no better.
_SEEDS_PER_TOKEN, _FEWEST_SEEDS, _MOST_SEEDS = 8, 100_000, 1_000_000
_SEED_BYTES = 16 << 20  # Of the commonest words, which are searched for them.
_THREADS = 16  # Fixed, because the order in which it sums floats depends on this.


def learn_unigram(counts: WordCounts, config: Config) -> bytes:
    """Return the content of a `.model` file. It does no normalizing: ours comes before it."""
    model = parse_model(_train(_usable(_rescaled(counts)), config))
    model.normalizer_spec.add_dummy_prefix = config.words.prefix_space
    for temporary_path in ("input", "seed_sentencepieces_file"):  # Every file would differ.
        model.trainer_spec.ClearField(temporary_path)
    size = len(model.pieces)  # Less than asked, if the words ran out.
    for token_id in range(size, size + -size % config.model.multiple_of):
        model.pieces.add(piece=f"<|unused_{token_id}|>", type=CONTROL)
    return bytes(model.SerializeToString())


def _train(words: WordCounts, config: Config) -> bytes:
    import sentencepiece

    too_long = config.model.max_token_length
    longest = min(too_long - 1, _LONGEST_PIECE) if too_long else _USUAL_LONGEST_PIECE
    seeds = min(max(_SEEDS_PER_TOKEN * config.model.vocab_size, _FEWEST_SEEDS), _MOST_SEEDS)
    model = io.BytesIO()
    with tempfile.TemporaryDirectory() as scratch:
        words_file, seeds_file = Path(scratch, "words.tsv"), Path(scratch, "seeds.tsv")
        words_file.write_bytes(_as_tsv(words))
        found = _seeds(words, longest, seeds)
        reserved = Lexicon(Ragged.from_texts(["<unk>", *config.special.all_tokens]))
        seeds_file.write_bytes(_as_tsv(found.take(reserved.find(found.words) < 0)))
        try:
            sentencepiece.SentencePieceTrainer.train(
                input=[str(words_file)],
                seed_sentencepieces_file=str(seeds_file),
                input_format="tsv",
                model_writer=model,
                vocab_size=config.model.vocab_size,
                hard_vocab_limit=False,
                max_sentencepiece_length=longest,
                byte_fallback=True,
                required_chars="▁",  # As bytes, a space would decode as this character.
                split_by_unicode_script=False,  # It would separate joiners from their letters.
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
    tokens = list(dict.fromkeys([*special.tokens, roles["unk"], *special.added]))
    without_role = set(tokens)
    options: dict[str, object] = {}
    for role in ("unk", "eos", "bos", "pad"):  # A token can have only one of these there.
        if roles.get(role) in without_role:
            without_role.remove(roles[role])
            options |= {f"{role}_id": tokens.index(roles[role]), f"{role}_piece": roles[role]}
        else:
            options[f"{role}_id"] = -1
    return options | {"control_symbols": [token for token in tokens if token in without_role]}


def _rescaled(counts: WordCounts) -> WordCounts:
    """Rescale weighted counts so that the lightest occurrence counts 1.

    SentencePiece takes whole counts, and its thresholds assume this scale. A word's hash decides
    whether it rounds up, so sums keep their proportions and change smoothly with the weights.
    """
    if counts.occurrences is None:
        return counts
    wholes, rests = np.divmod(counts.counts, counts.lightest)
    rounds_up = rests / counts.lightest > hash_words(counts.words) / 2**31
    usual_weight = max(counts.usual_weight // counts.lightest, 1)
    return dataclasses.replace(counts, counts=wholes + rounds_up, usual_weight=usual_weight)


def _usable(counts: WordCounts) -> WordCounts:
    """Spell words as SentencePiece does. Tabs and line breaks are left to the byte tokens."""
    words = counts.words.to_strings()
    words = pc.replace_substring_regex(words, r"(?s)^[\t\r\n\x00]+|[\t\r\n\x00].*", "")
    spelled = Ragged.from_arrow(pc.replace_substring(words, " ", "▁"))
    usable = (spelled.lengths > 0) & (spelled.lengths < _LONGEST_WORD)
    return dataclasses.replace(counts, words=spelled).take(usable).commonest_first()


def _seeds(counts: WordCounts, longest: int, most: int) -> WordCounts:
    """Find the substrings of two characters or more that cover the most text.

    Left to itself, SentencePiece finds them by writing out each word as often as it occurs,
    which takes as long as reading the corpus on one machine.
    """
    words = counts.words.slice(0, int(np.searchsorted(counts.words.offsets[:-1], _SEED_BYTES)))
    starts = np.flatnonzero(starts_character(words.values))  # Of every character.
    bounds, word = np.append(starts, len(words.values)), owners(words.offsets)[starts]
    firsts = np.arange(len(starts))
    best, coverage = counts.take(firsts[:0]), np.zeros(0)
    for length in range(2, longest + 1):
        firsts = firsts[bounds[firsts + length - 1] < words.offsets[word[firsts] + 1]]
        substrings = words.spans(bounds[firsts], bounds[firsts + length])
        found = sum_by_word([counts.for_words(substrings, word[firsts])])
        # Substrings that occur once, whatever they weigh, would crowd out the useful ones. So
        # would those that are repeated just once, where a weight makes that look like many times.
        is_lifted = found.counts // found.unweighted >= 2 * counts.usual_weight
        found = found.take(found.unweighted > 1 + is_lifted)
        coverage = np.append(coverage, found.counts * float(length))
        kept = np.argsort(-coverage, kind="stable")[:most]
        pieces = Ragged.concatenate([best.words, found.words])
        best = WordCounts(pieces, np.append(best.counts, found.counts)).take(kept)
        coverage = coverage[kept]
    return best


def _as_tsv(counts: WordCounts) -> bytes:
    table = counts.to_arrow()
    lines = pc.binary_join_element_wise(table["word"], table["count"].cast(pa.string()), "\t")
    return Ragged.from_arrow(lines).surrounded([], [ord("\n")]).values.tobytes()
