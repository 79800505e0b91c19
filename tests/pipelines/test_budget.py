"""`--tokens` and `--share` sample whole documents to a budget."""

import itertools
import random
from collections import Counter

import pytest
import xxhash

from beamtok import InputError, UsageError, pipelines
from beamtok.dataset import budget, survey
from beamtok.rows import groups
from beamtok.rows.maker import TokenCounter
from tests.corpora import files_in, write
from tests.training_data import pieces_of, read_rows, texts, tokenizer_with, write_records

KINDS = ["web", "web", "web", "code", "b|<b>"]
RECORDS = [
    {"text": text, "kind": KINDS[number % 5]} for number, text in enumerate(texts(2500, 40, seed=1))
]


@pytest.fixture
def tokenize(tmp_path):
    source = write_records(tmp_path / "in.jsonl", RECORDS)

    def tokenize(name="out", workers=2, **settings):
        settings = {"group_by": "kind", "shard_mb": 0.05} | settings
        runner = pipelines.Runner(workers=workers)
        return pipelines.tokenize(
            source, tmp_path / name, tokenizer_with(), runner=runner, **settings
        )

    return tokenize


def tokens_by_kind(folder):
    sizes = Counter()
    for name, pieces in pieces_of(read_rows(folder)).items():
        sizes[RECORDS[int(name)]["kind"]] += sum(map(len, pieces))
    return sizes


def slow_sample(records, target):
    """Take the documents in the order of their hashes, each one if it fits."""
    order = sorted(
        records, key=lambda each: xxhash.xxh3_128_digest(each["text"].encode(), 1)[:7:-1]
    )
    taken = []
    for text in (record["text"] for record in order):
        if (size := len(tokenizer_with().encode(text))) <= target:
            taken.append(text)
            target -= size
    return taken


@pytest.mark.parametrize(
    "rows", [{"pack": "best-fit", "max_length": 32}, {"max_length": 24, "stride": 8, "eos": True}]
)
def test_the_budget_and_its_shares_are_met_by_any_workers(rows, tokenize, tmp_path, monkeypatch):
    settings = {"tokens": 20_000, "shares": {"code": 0.5, "web": 0.3}} | rows
    summary = tokenize("two", **settings)
    sizes = tokens_by_kind(tmp_path / "two")
    assert sizes == pytest.approx({"code": 10_000, "web": 6000, "b|<b>": 4000}, abs=5)
    assert {name: each.tokens for name, each in summary.groups["train"].items()} == sizes
    assert sum(each.documents for each in summary.groups["train"].values()) == summary.written
    assert summary.written + summary.not_sampled == summary.documents == len(RECORDS)
    assert "| b&#124;&#60;b&#62; |" in (tmp_path / "two/README.md").read_text()
    assert pipelines.verify(tmp_path / "two").ok
    monkeypatch.setattr(survey, "_LEAST_TO_COMPARE", 100)
    tokenize("one", workers=1, **settings)
    assert files_in(tmp_path / "one") == files_in(tmp_path / "two")
    assert not tokenize("two", **settings).published


@pytest.mark.parametrize("guess", [0.01, 0.5, 5])
def test_the_sample_follows_the_hashes_and_little_else_is_tokenized(
    guess, tokenize, tmp_path, monkeypatch
):
    counted, original = [], TokenCounter.add
    monkeypatch.setattr(budget, "_GUESSED_BYTES_PER_TOKEN", guess)
    monkeypatch.setattr(budget, "_SPARE_DOCUMENTS", 20)
    monkeypatch.setattr(TokenCounter, "add", lambda *a: counted.append(len(a[1])) or original(*a))
    assert tokenize(tokens=8000).tokens == pytest.approx(8000, abs=8)
    taken = {RECORDS[int(row["id"])]["text"] for row in read_rows(tmp_path / "out")}
    assert len(taken ^ {*slow_sample(RECORDS, 8000)}) <= 3  # The last few only fill the budget.
    assert sum(counted) < len(RECORDS) / 3


def test_a_small_group_is_refused_or_repeated_but_held_out_documents_never_are(tokenize, tmp_path):
    settings = {"tokens": 60_000, "shares": {"code": 0.8, "web": 0.2}, "splits": {"test": 0.1}}
    with pytest.raises(
        InputError, match=r'48,000 .* group "code", which has only .*--max-repeats 4'
    ):
        tokenize(**settings)
    summary = tokenize(**settings, max_repeats=4, shuffle=1)
    assert summary.groups["train"]["code"].tokens == pytest.approx(48_000, abs=5)
    names = [row["id"] for row in read_rows(tmp_path / "out")]
    times = Counter(names)
    by_kind = {(RECORDS[int(name)]["kind"], count) for name, count in times.items()}
    assert by_kind == {("web", 1), ("code", 3), ("code", 4)}
    assert summary.repeated == len(names) - len(times)
    assert sum(one == other for one, other in itertools.pairwise(names)) < 10
    tokenize("all", splits={"test": 0.1})
    held_out = [row["id"] for row in read_rows(tmp_path / "all", "test")]
    wanted = [name for name in held_out if RECORDS[int(name)]["kind"] in settings["shares"]]
    assert sorted(row["id"] for row in read_rows(tmp_path / "out", "test")) == sorted(wanted)
    assert pipelines.verify(tmp_path / "out").ok


def test_the_budget_is_met_after_copies_go_and_an_unwanted_copy_displaces_none(tmp_path):
    copies = [each | {"kind": "junk"} for each in RECORDS[:500]]
    source = write_records(tmp_path / "in.jsonl", copies + RECORDS[:500] * 3)
    settings = {"group_by": "kind", "shares": {"web": 0.7, "code": 0.3}, "tokens": 6000}
    summary = pipelines.tokenize(source, tmp_path / "out", tokenizer_with(), dedup=True, **settings)
    assert (summary.tokens, summary.duplicate) == (pytest.approx(6000, abs=10), 800)
    assert {int(row["id"]) // 500 for row in read_rows(tmp_path / "out")} == {1}


def test_shares_that_nearly_add_up_fill_the_budget(tokenize):
    summary = tokenize(tokens=9000, shares=dict.fromkeys(KINDS, 0.33))
    assert summary.tokens == pytest.approx(9000, abs=10)


def test_copies_count_towards_the_budget_without_dedup(tmp_path):
    records = random.Random(0).choices(RECORDS[:400], k=2000)
    source = write_records(tmp_path / "in.jsonl", records)
    summary = pipelines.tokenize(source, tmp_path / "out", tokenizer_with(), tokens=20_000)
    assert summary.tokens == pytest.approx(20_000, abs=20)


@pytest.mark.parametrize(
    ("settings", "error", "message"),
    [
        ({"shares": {"web": 1}}, UsageError, "give --tokens"),
        ({"max_repeats": 2}, UsageError, "give --tokens"),
        ({"tokens": 99, "shares": {"web": 0.8, "code": 0.3}}, UsageError, "add up to 1.1"),
        ({"tokens": 99, "shares": {"web": 1}, "group_by": None}, UsageError, "needs groups"),
        (
            {"tokens": 99, "shares": {"in": 1}, "group_by": None, "group_by_input": True},
            UsageError,
            r"no INPUT.*in\.jsonl",
        ),
        ({"tokens": 99, "shares": {"wbe": 0.5}}, InputError, "Did you mean web"),
        ({"tokens": 99, "shares": dict.fromkeys(KINDS, 0.3)}, InputError, "add up to 0.9"),
    ],
)
def test_shares_that_cannot_be_met_are_refused(settings, error, message, tokenize):
    with pytest.raises(error, match=message):
        tokenize(**settings)


def test_a_budget_that_whole_documents_cannot_come_near_is_refused(tmp_path):
    source = write(tmp_path / "a.txt", "the river " * 500)
    with pytest.raises(InputError, match="--documents paragraph"):
        pipelines.tokenize(source, tmp_path / "out", tokenizer_with(), tokens=100, documents="file")


def test_groups_are_not_listed_if_they_are_too_many(tokenize, monkeypatch):
    assert set(tokenize("few").groups["train"]) == set(KINDS)
    monkeypatch.setattr(groups, "MOST_TALLIED", 2)
    summary = tokenize("many")
    assert (summary.groups, list(summary.losses)) == ({}, [groups.TOO_MANY])
