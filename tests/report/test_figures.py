"""A report's figures, against the same worked out slowly."""

import json
from collections import Counter

import pytest

from beamtok import Tokenizer, load_config
from beamtok.pipelines import report, run


@pytest.fixture(scope="module")
def texts(records):
    return [record["text"] for record in records]


@pytest.fixture(scope="module")
def tokenizer(texts):
    return Tokenizer.train(texts, "lossless", vocab_size=700)


@pytest.fixture(scope="module")
def whole(sample, tokenizer, tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    return report(sample / "world.jsonl", folder, {"ours": tokenizer}, group_by="lang").figures


@pytest.fixture
def study(tmp_path):
    def figures_for(texts, tokenizer, **settings):
        corpus = tmp_path / "corpus.jsonl"
        corpus.write_text("".join(json.dumps({"text": text}) + "\n" for text in texts))
        return report(corpus, tmp_path, {"it": tokenizer}, **settings).figures

    return figures_for


def bare(tokenizer, texts):
    return [each for text in texts for each in tokenizer.encode(text, add_special_tokens=False)]


def test_compression_by_group(whole, tokenizer, records):
    by_group = whole.tokenizers[0].by_group
    assert whole.basis.others == "exact"
    assert by_group.keys() == {record["lang"] for record in records}
    for lang, figures in by_group.items():
        texts = [record["text"] for record in records if record["lang"] == lang]
        tokens = len(bare(tokenizer, texts))
        assert figures.bytes_per_token == pytest.approx(len("".join(texts).encode()) / tokens)
        assert figures.tokens_per_word == pytest.approx(
            tokens / len(" ".join(texts).encode().split())
        )


def test_the_curve_passes_through_smaller_trainings(whole, texts):
    curve = whole.tokenizers[0].by_vocab_size
    for size, ratio in (curve[0], curve[-3], curve[-1]):
        smaller = Tokenizer.train(texts, "lossless", vocab_size=size)
        assert ratio == pytest.approx(len("".join(texts).encode()) / len(bare(smaller, texts)))


def test_row_lengths_include_the_template(whole, tokenizer, texts):
    lengths = [len(tokenizer.encode(text)) for text in texts]
    figures = whole.tokenizers[0].row_lengths
    assert figures.mean == pytest.approx(sum(lengths) / len(lengths))
    assert figures.percentiles[100] == max(lengths)
    assert figures.histogram[128] == pytest.approx(sum(64 < each <= 128 for each in lengths) / 30)


def test_unused_rare_and_partial_tokens(whole, tokenizer, texts):
    usage, seen = whole.tokenizers[0].usage, Counter(bare(tokenizer, texts))
    partial = [each for each in range(700) if "\ufffd" in tokenizer.decode([each])]
    assert usage.commonest[0].count == max(seen.values())
    assert usage.unused.size == 700 - 2 - len(seen)
    assert usage.rare.size == sum(count < 10 for count in seen.values())
    assert usage.partial.size == len(partial)
    assert usage.partial.share_of_text == sum(seen[each] for each in partial) / seen.total()


def test_passages_are_whole_characters_in_many_scripts(whole, tokenizer):
    assert {"ta", "ar", "zh"} <= {passage.group for passage in whole.passages}
    for passage in whole.passages:
        (chips,) = passage.tokens
        assert "".join(chip.text for chip in chips) == passage.text
        assert [each for chip in chips for each in chip.ids] == bare(tokenizer, [passage.text])


def test_normalization_is_told_apart_from_loss(study):
    figures = study(["cafe\u0301 au lait", "two  spaces", "plain"], Tokenizer.train(["a"]))
    trips, changes = figures.tokenizers[0].round_trips, figures.tokenizers[0].normalization
    assert (trips.identical, trips.normalized, trips.different) == (1, 2, 0)
    assert (changes.rows_changed_by_unicode, changes.rows_changed_by_whitespace) == (1, 1)
    assert [(each.before, each.after) for each in changes.commonest] == [("e\u0301", "é")]


def test_a_lossy_tokenizer_is_found_out(study, tmp_path):
    from tokenizers import Tokenizer as Library
    from tokenizers import models, pre_tokenizers

    library = Library(models.WordLevel({"?": 0, "known": 1}, "?"))
    library.pre_tokenizer = pre_tokenizers.Whitespace()
    library.save(str(tmp_path / "words.json"))
    figures = study(["known", "known other"], Tokenizer.load(tmp_path / "words.json"))
    trips = figures.tokenizers[0].round_trips
    assert [(each.before, each.after) for each in trips.differences] == [("known other", "known ?")]
    assert trips.losses == {"unknown_tokens": 1}
    assert [finding.kind for finding in figures.findings] == ["lost-text", "round-trip"]


@pytest.mark.parametrize(
    ("pattern", "size", "limited"),
    [("gpt2", 2000, True), ("gpt2", 270, False), ("lossless", 2000, False)],
)
def test_the_pattern_is_blamed_only_where_it_is_the_limit(sample, study, pattern, size, limited):
    hindi = (sample / "hindi.txt").read_text("utf-8").split("\n\n")
    figures = study(hindi, Tokenizer.train(hindi, pattern=pattern, vocab_size=size))
    assert ("pattern" in {finding.kind for finding in figures.findings}) == limited


def test_rows_that_start_with_a_stop_are_pointed_out(study):
    texts = [". One", ". Two", "Three"]
    figures = study(texts, Tokenizer.train(texts, "lossless"))
    assert "first-token" in {finding.kind for finding in figures.findings}


@pytest.mark.parametrize(
    ("preset", "settings"),
    [("cased", {}), ("hindi", {}), ("dna", {"k": 3}), ("bytelevel", {"model": "unigram"})],
)
def test_every_kind_of_tokenizer_gets_its_text_back(study, texts, preset, settings):
    tokenizer = Tokenizer.train(texts, preset, vocab_size=900, **settings)
    figures = study([*texts, "<dna>ACGTA</dna>"], tokenizer)
    assert figures.tokenizers[0].round_trips.different == 0
    assert figures.tokenizers[0].usage.partial.size >= 126


def test_rows_that_a_tokenizer_refuses_are_left_out(study):
    figures = study(["<dna>ACGT</dna>", "<dna>no?</dna>"], Tokenizer.train(["a"], "dna", k=2))
    assert (figures.corpus.sample_rows, figures.corpus.refused_rows) == (1, 1)


def test_a_corpus_without_text_gets_a_page_that_says_so(study, tokenizer, tmp_path):
    assert study([""], tokenizer).corpus.sample_rows == 0
    assert "holds no text" in (tmp_path / "report.html").read_text("utf-8")


def test_saved_counts_give_exact_figures_from_a_small_sample(sample, tmp_path):
    config = load_config("lossless", vocab_size=700, group_by="lang")
    run(sample, tmp_path / "run", config, report=False)
    exact = report(tmp_path / "run", tmp_path).figures
    counted = report(tmp_path / "run", tmp_path, sample_mb=0.01).figures
    basis = counted.basis
    assert (basis.bytes_per_token, basis.usage, basis.others) == ("exact", "exact", "sample")
    assert counted.groups == pytest.approx(exact.groups)
    ours, wanted = counted.tokenizers[0], exact.tokenizers[0]
    assert ours.usage == wanted.usage
    assert ours.usage.tokens == counted.shards.tokens - counted.shards.rows
    for group, figures in wanted.by_group.items():
        assert ours.by_group[group].bytes_per_token == pytest.approx(figures.bytes_per_token)


def test_counts_of_other_rows_than_the_shards_have_are_not_called_exact(sample, tmp_path):
    config = load_config(
        "bytelevel", vocab_size=700, pack="concat", max_length=64
    )  # Counts are by sentence.
    run(sample, tmp_path / "run", config, report=False)
    assert report(tmp_path / "run", tmp_path, sample_mb=0.01).figures.basis.usage == "sample"
