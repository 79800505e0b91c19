"""Every family gives its owner's ids and text. BEAMTOK_SLOW tries all corpora and code points."""

import json
import os
import random
from pathlib import Path

import pyarrow as pa
import pytest

from tests.families import NAMES, published
from tests.random_texts import FRAGMENTS, any_characters, random_texts

pytestmark = pytest.mark.hub
IS_THOROUGH = bool(os.environ.get("BEAMTOK_SLOW"))
HARD = [
    *FRAGMENTS,
    *[
        "<s>",
        "</s>",
        "<unk>",
        "[SEP]",
        "[UNK]",
        "<mask>",
        "<0x0A>",
        "<extra_id_1>",
        "[REFERENCE_DOC_1]",
    ],
    *[
        "> </",
        " of the",
        "中国",
        "##",
        "x" * 49,
        " " * 17,
        "-" * 9,
        "\u0600",
        "ª",
        "™",
        "ﬁ",
        "\ufdfa",
    ],
    *[
        "\u0651",
        "\u064e",
        "\u1b44",
        "\U0001d165",
        "\u0345",
        "\u1100",
        "\u1161",
        "\ufe0f",
        "🇮",
        "\u094d",
    ],
]


@pytest.fixture(scope="module", params=NAMES)
def pair(request, shared_data, tmp_path_factory):
    return published(request.param, tmp_path_factory.mktemp("family"))


def assert_same(pair, texts, **options):
    ours = pair.ours.encode_batch(texts, add_special_tokens=False, **options)
    theirs = pa.array(pair.encode(texts, **options), ours.type)
    if not ours.equals(theirs):
        rows = zip(texts, ours.to_pylist(), theirs.to_pylist(), strict=True)
        wrong = sorted((row for row in rows if row[1] != row[2]), key=lambda row: len(row[0]))
        pytest.fail(f"{len(wrong)} texts differ, such as {wrong[:3]!a:.900}")
    return ours


def test_it_runs_on_our_kernels(pair):
    assert pair.ours.engine.name == "beamtok"


def test_random_text(pair):
    rng, count = random.Random(0), 30_000 if IS_THOROUGH else 2000
    texts = random_texts(rng, count, 12, HARD) + random_texts(rng, count // 10, 300, HARD)
    expected = assert_same(pair, texts).to_pylist()
    assert [pair.ours.encode(text, add_special_tokens=False) for text in texts] == expected
    assert_same(pair, [any_characters(rng, 10) for _ in range(count)])
    if "allow_special" in pair.encode.__code__.co_varnames[:2]:
        assert_same(pair, texts, allow_special=True)


@pytest.mark.parametrize("around", ["", "a"])
def test_every_code_point(pair, around):
    chosen = range(0x110000) if IS_THOROUGH else [*range(0x3400), *range(0x3400, 0x110000, 97)]
    assert_same(
        pair, [around + chr(each) + around for each in chosen if not 0xD800 <= each < 0xE000]
    )


def test_real_corpora(pair, corpora):
    for texts in corpora:
        rows = assert_same(pair, texts)[:: 1 if len(texts) < 10 else 10]
        decoded = pair.ours.decode_batch(rows, skip_special_tokens=False)
        assert decoded == list(map(pair.decode, rows.to_pylist()))


def test_any_ids_decode_alike(pair):
    rng, size = random.Random(1), pair.ours.vocab_size
    common = pair.encode([" ".join(HARD)])[0]
    pools = [range(size), range(300), range(5), common]
    rows = [[rng.choice(rng.choice(pools)) for _ in range(rng.randrange(8))] for _ in range(3000)]
    assert pair.ours.decode_batch(rows, skip_special_tokens=False) == list(map(pair.decode, rows))


@pytest.fixture(scope="module")
def corpora(shared_data):
    """Batches of documents. BEAMTOK_SLOW may name a folder of JSON Lines files to use instead."""
    paths = sorted(Path(os.environ["BEAMTOK_SLOW"]).glob("*.jsonl")) if IS_THOROUGH else []
    batches = []
    for path in paths or sorted((shared_data / "corpora").glob("*.jsonl.zst")):
        texts = [json.loads(line)["text"] for line in pa.input_stream(path).read().splitlines()]
        step = len(texts) // 20
        some = [text[:150_000] for text in texts[:: 2 * step]]
        batches += [texts[start::20] for start in range(20)] if IS_THOROUGH else [some]
    return batches
