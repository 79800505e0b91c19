import json

import numpy as np
import pytest

from beamtok import Tokenizer, load_config, pipelines
from beamtok.ragged import Ragged
from beamtok.tokenizers.trainers import word_cap
from beamtok.tokenizers.trainers.word_counts import WordCounts

WORDS = [f"w{number}" for number in range(5000)]
COUNTS = WordCounts(Ragged.from_texts(WORDS), 1 + 3000 // np.arange(1, 5001))


def spelled(counts):
    return counts.words.to_strings().to_pylist()


@pytest.mark.parametrize("limit", [2000, 20_000])
def test_the_rarest_words_go_until_the_rest_just_fit(limit):
    kept = word_cap.cap_words(COUNTS, limit)
    assert 0.95 * limit < len(kept.words.values) + len(kept.words) <= limit
    assert kept.counts.min() >= COUNTS.counts[~np.isin(WORDS, spelled(kept))].max()


def test_words_that_fit_are_all_kept():
    assert spelled(word_cap.cap_words(COUNTS, sum(len(word) + 1 for word in WORDS))) == WORDS


def test_the_cut_does_not_depend_on_how_words_are_divided():
    order = np.random.default_rng(1).permutation(len(WORDS))
    parts = [COUNTS.take(rows) for rows in np.split(order, [0, 7, 3000])]
    lowest = word_cap.lowest_ranks_kept(word_cap.added_up(map(word_cap.bytes_by_rank, parts)), 9000)
    kept = [word for part in parts for word in spelled(word_cap.keep_from(part, lowest))]
    assert sorted(kept) == sorted(spelled(word_cap.cap_words(COUNTS, 9000)))


def test_a_sample_of_phrases_fits_and_stands_for_all_of_them():
    kept = word_cap.cap_words(COUNTS, 9000, sample=True)
    assert 0.95 * 9000 < len(kept.words.values) + len(kept.words) <= 9000
    assert kept.counts[kept.occurrences == 1].sum() == pytest.approx(2000, rel=0.1)
    assert kept.counts[:100].tolist() == COUNTS.counts[:100].tolist()


@pytest.mark.parametrize("is_sample", [False, True])
def test_a_small_language_keeps_its_words_beside_a_large_one(is_sample):
    languages = (np.arange(len(WORDS)) >= 4900).astype(np.int32)  # The rarest hundred.
    counts = WordCounts(COUNTS.words, COUNTS.counts, languages=languages)
    kept = word_cap.cap_words(counts, 5000, is_sample)
    assert spelled(kept.by_language(2)[1]) == WORDS[4900:]
    assert 0.95 * 5000 < len(kept.words.values) + len(kept.words) <= 5000


def test_a_capped_training_reports_its_cut_and_ignores_the_shard_size(sample, tmp_path):
    for shard_mb in (0.002, 32):
        config = load_config("bytelevel", vocab_size=400, max_word_bytes=5000, shard_mb=shard_mb)
        summary = pipelines.train(str(sample), str(tmp_path / str(shard_mb)), config)
    assert 0.1 < summary.cut_share < 0.9
    assert json.loads((tmp_path / "32/training.json").read_text())["cut_share"] == summary.cut_share
    assert Tokenizer.load(tmp_path / "32").files == Tokenizer.load(tmp_path / "0.002").files
