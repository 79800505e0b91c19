import pytest

from beamtok import Tokenizer, UsageError, load_config
from beamtok.readers import chunks
from beamtok.rows.encoding import RowEncoder
from tests import training_data as data
from tests.nightly import small_tokenizer

DOCUMENTS = data.texts(120)
LONG = " ".join(data.texts(400, seed=1))


@pytest.mark.parametrize("stride", [0, 5, 15])
def test_windows_give_back_every_document(tmp_path, stride):
    tokenizer = data.tokenizer_with()
    rows = data.rows_of(DOCUMENTS, tmp_path, tokenizer, max_length=16, stride=stride)
    pieces = data.pieces_of(rows)
    assert data.joined(pieces, stride) == data.encoded(DOCUMENTS, tokenizer)
    for windows in pieces.values():
        assert all(len(window) == 16 for window in windows[:-1])
        assert len(windows) == 1 or stride < len(windows[-1]) <= 16


@pytest.mark.parametrize("single", ["<s> $A </s>", "<s> $A", "$A </s>"])
def test_every_window_has_the_template_as_in_hugging_face(tmp_path, single):
    import tokenizers

    files = data.tokenizer_with(single).files
    tokenizer = Tokenizer(files | {"beamtok.json": b'{"format_version": 1}'})  # Trained elsewhere.
    oracle = tokenizers.Tokenizer.from_str(tokenizer.files["tokenizer.json"].decode())
    settings = {"max_length": 16, "stride": 3, "masks": ["special_tokens_mask"]}
    rows = data.rows_of(DOCUMENTS, tmp_path, tokenizer, **settings)
    expected = []
    for text in DOCUMENTS:
        whole = oracle.encode(text, add_special_tokens=False)
        whole.truncate(16 - oracle.num_special_tokens_to_add(False), stride=3)
        processed = oracle.post_process(whole)
        expected += [
            (each.ids, each.special_tokens_mask) for each in (processed, *processed.overflowing)
        ]
    assert [(row["input_ids"], row["special_tokens_mask"]) for row in rows] == expected


@pytest.mark.parametrize("record", [{}, {"beamtok.json": b'{"format_version": 1}'}])
def test_end_of_text_closes_only_the_last_window_of_a_document(tmp_path, record):
    tokenizer = Tokenizer(small_tokenizer().files | record)
    rows = data.rows_of([LONG[:500], "old mills"], tmp_path, tokenizer, max_length=16)
    assert data.joined(data.pieces_of(rows)) == data.encoded([LONG[:500], "old mills"], tokenizer)
    assert {len(row["input_ids"]) for row in rows[:-2]} == {16}


def test_an_added_end_token_marks_only_the_end_of_the_document(tmp_path):
    tokenizer = data.tokenizer_with("<s> $A")
    settings = {"max_length": 16, "eos": True, "masks": ["special_tokens_mask"]}
    rows = data.rows_of([LONG[:500]], tmp_path, tokenizer, **settings)
    start, end = tokenizer.bos_token_id, tokenizer.eos_token_id
    assert {row["input_ids"][0] for row in rows} == {start}
    body = [token for row in rows for token in row["input_ids"][1:]]
    assert body == [*tokenizer.encode(LONG[:500], add_special_tokens=False), end]
    for row in rows:
        assert row["special_tokens_mask"] == [token in (start, end) for token in row["input_ids"]]


@pytest.mark.parametrize("stride", [0, 7])
def test_the_windows_of_a_file_go_on_across_shards(tmp_path, stride, monkeypatch):
    monkeypatch.setattr("beamtok.readers.documents.CHUNK_BYTES", 10_000)
    tokenizer = data.tokenizer_with()
    (tmp_path / "a.txt").write_text(LONG, "utf-8")
    settings = {"documents": "file", "shard_mb": 0.01, "max_length": 50, "stride": stride}
    summary = data.tokenize(tmp_path / "a.txt", tmp_path / "out", tokenizer, eos=True, **settings)
    pieces = data.pieces_of(data.read_rows(tmp_path / "out"))
    assert summary.shards > 3
    assert data.joined(pieces, stride) == {
        "a.txt": [*tokenizer.encode(LONG), tokenizer.eos_token_id]
    }


def test_the_chunks_of_a_long_record_leave_no_short_window(tmp_path, monkeypatch):
    monkeypatch.setattr(chunks, "CHUNK_BYTES", 5000)
    tokenizer, documents = data.tokenizer_with(), ["a", LONG, "b"]
    pieces = data.pieces_of(data.rows_of(documents, tmp_path, tokenizer, max_length=50, stride=7))
    assert data.joined(pieces, 7) == data.encoded(documents, tokenizer)
    assert {len(window) for window in pieces["1"][:-1]} == {50}


def test_chunks_are_cut_where_collapsing_whitespace_changes_no_id(tmp_path, monkeypatch):
    monkeypatch.setattr("beamtok.readers.documents.CHUNK_BYTES", 10_000)
    tokenizer = data.tokenizer_with()
    (tmp_path / "a.txt").write_text(LONG, "utf-8")
    settings = {"documents": "file", "shard_mb": 0.01, "whitespace": "all"}
    data.tokenize(tmp_path / "a.txt", tmp_path / "out", tokenizer, **settings)
    pieces = data.pieces_of(data.read_rows(tmp_path / "out"))
    assert data.joined(pieces) == {"a.txt": tokenizer.encode(LONG)}


def test_a_blank_last_chunk_still_ends_its_document(tmp_path, monkeypatch):
    monkeypatch.setattr("beamtok.readers.documents.CHUNK_BYTES", 1000)
    tokenizer, text = data.tokenizer_with(), "x" * 1100 + "\n\n"
    (tmp_path / "a.txt").write_text(text, "utf-8")
    settings = {"documents": "file", "shard_mb": 0.001, "whitespace": "all", "eos": True}
    data.tokenize(tmp_path / "a.txt", tmp_path / "out", tokenizer, **settings)
    rows = data.read_rows(tmp_path / "out")
    assert [row["input_ids"] for row in rows] == [
        tokenizer.encode(text.strip()),
        [*tokenizer.encode(" "), tokenizer.eos_token_id],
    ]


def test_truncation_keeps_the_template_and_counts_what_it_drops(tmp_path, monkeypatch):
    monkeypatch.setattr("beamtok.readers.documents.CHUNK_BYTES", 10_000)
    tokenizer = data.tokenizer_with("<s> $A </s>")
    (tmp_path / "a.txt").write_text(LONG, "utf-8")
    settings = {"documents": "file", "shard_mb": 0.01, "max_length": 20, "overflow": "truncate"}
    summary = data.tokenize(tmp_path / "a.txt", tmp_path / "out", tokenizer, **settings)
    ids = tokenizer.encode(LONG)
    assert [row["input_ids"] for row in data.read_rows(tmp_path / "out")] == [ids[:19] + ids[-1:]]
    assert summary.losses == {"truncated_tokens": len(ids) - 20}


def test_padding_is_marked_in_every_mask_of_dna(tmp_path):
    tokenizer, text = data.tokenizer_with().with_dna(k=3), "a<dna>ATCGATCGAT</dna>"
    settings = {"max_length": 4, "pad": True, "masks": ["special_tokens_mask"]}
    first, last = data.rows_of([text], tmp_path, tokenizer, **settings)
    assert first["input_ids"] + last["input_ids"] == [
        *tokenizer.encode(text),
        tokenizer.pad_token_id,
    ]
    assert first["token_mask"] + last["token_mask"] == [-1, 0, 3, 3, 3, 1, 0, -2]
    assert (last["attention_mask"], last["special_tokens_mask"]) == ([1, 1, 1, 0], [0, 0, 0, 1])


def test_pairs_are_framed_truncated_and_padded_as_in_hugging_face(tmp_path):
    import tokenizers

    tokenizer = data.tokenizer_with("<s> $A </s>")
    oracle = tokenizers.Tokenizer.from_str(tokenizer.files["tokenizer.json"].decode())
    oracle.enable_truncation(40)
    oracle.enable_padding(length=40, pad_id=tokenizer.pad_token_id)
    pairs = [*zip(data.texts(50, 20), data.texts(50, 20, 1), strict=True), ("", "b"), ("a", "")]
    records = [{"text": first, "other": second} for first, second in pairs]
    settings = {"pair_field": "other", "max_length": 40, "overflow": "truncate", "pad": True}
    rows = data.rows_of(records, tmp_path, tokenizer, **settings)
    assert [(row["input_ids"], row["token_type_ids"], row["attention_mask"]) for row in rows] == [
        (each.ids, each.type_ids, each.attention_mask) for each in oracle.encode_batch(pairs)
    ]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"max_length": 6, "stride": 4}, "must be above 6"),
        ({"max_length": 9, "pair_field": "b"}, "--overflow truncate"),
        ({"output_format": "megatron", "pair_field": "b"}, "Use Parquet"),
        ({"max_length": 9, "overflow": "drop"}, "is for chats"),
    ],
)
def test_settings_that_cannot_be_met_are_refused(settings, message):
    with pytest.raises(UsageError, match=message):
        RowEncoder(data.tokenizer_with("<s> $A </s>"), load_config("lossless", **settings))
