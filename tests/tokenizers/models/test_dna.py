import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from beamtok import InputError, Tokenizer, UsageError
from beamtok.cli.main import invoke
from tests.sample_tokenizers import trained


@pytest.fixture(scope="module")
def base():
    return trained("lossless")


@pytest.fixture(scope="module")
def dna(base):
    return base.with_dna()


def pieces_and_mask(tokenizer, text):
    return tokenizer.tokenize(text), tokenizer(text, return_token_mask=True)["token_mask"]


def test_tags_kmers_and_fillers_follow_the_base(base):
    tokenizer = base.with_dna(k=3)
    added = list(map(tokenizer.id_to_token, range(len(base), len(tokenizer))))
    assert added[:8] == ["<dna>", "</dna>", "<oov>", "AAA", "AAT", "AAC", "AAG", "ATA"]
    assert added[66:69] == ["GGG", "<unused_0>", "<unused_1>"]
    assert len(tokenizer) == 13 * 128


def test_a_kmer_has_its_own_id_even_if_the_base_has_that_string():
    base = Tokenizer.train(["CCCCCC"], "lossless")
    tokenizer = base.with_dna()
    word, _, kmer = tokenizer.encode("CCCCCC<dna>CCCCCC")
    assert word == base.token_to_id("CCCCCC") != kmer


@pytest.mark.parametrize(
    ("text", "pieces", "mask"),
    [
        ("a<dna>atcgATCG</dna>b", "a <dna> ATCGAT CGAAAA </dna> b", [-1, 0, 6, 2, 0, -1]),
        ("<dna>ATC\r\nGAT CG\n</dna>", "<dna> ATCGAT CGAAAA </dna>", [0, 6, 2, 0]),
        ("<dna>ATCGNTGGGGGGR</dna>", "<dna> <oov> GGGGGG <oov> </dna>", [0, 0, 6, 0, 0]),
        ("a<dna>TTT", "a <dna> TTTAAA", [-1, 0, 3]),
        ("TTT</dna>a", "TTTAAA </dna> a", [3, 0, -1]),
        ("<dna></dna><dna>C</dna>", "<dna> </dna> <dna> CAAAAA </dna>", [0, 0, 0, 1, 0]),
    ],
)
def test_regions_become_kmers_and_their_counts_of_bases(dna, text, pieces, mask):
    assert pieces_and_mask(dna, text) == (pieces.split(), mask)


def test_no_end_token_is_added(base, dna):
    assert dna.encode("The wind") == base.encode("The wind", add_special_tokens=False)


def test_the_mask_trims_the_padded_bases_in_decoding(dna):
    texts = ["<dna>ATCGATCG</dna>", "The gene <dna>T</dna> and <dna>GGGGGG</dna>."]
    batch = dna(texts, padding=True, return_token_mask=True)
    assert batch["token_mask"][0][:6] == [0, 6, 2, 0, -2, -2]
    assert dna.decode_batch(batch["input_ids"], token_mask=batch["token_mask"]) == texts


def test_bare_kmers_decode_and_are_never_skipped(dna):
    ids = dna.encode("<dna>ATCGATNNNNNNGGGGGG</dna>")
    assert dna.decode(ids[1:-1]) == "ATCGAT<oov>GGGGGG"
    assert dna.decode(ids, skip_special_tokens=True) == "ATCGATNNNNNNGGGGGG"


def test_skipping_special_tokens_leaves_unknown_bases_in_place(dna, tmp_path, capsys):
    encoded = dna("<dna>ACGTACNNNNNNACGTACG</dna>", return_token_mask=True)
    ids, mask = encoded["input_ids"], encoded["token_mask"]
    assert dna.decode(ids, skip_special_tokens=True, token_mask=mask) == "ACGTACNNNNNNACGTACG"
    dna.save(tmp_path)
    assert invoke(["decode", "--tokenizer", str(tmp_path), "--skip-special", str(ids[:4])]) == 0
    assert capsys.readouterr().out == "ACGTACNNNNNNACGTAC\n"


def test_a_mask_that_is_not_the_ids_own_is_refused(base, dna):
    for tokenizer in (base, dna):
        encoded = tokenizer("<dna>ACGTAC</dna>")
        with pytest.raises(UsageError, match="counts bases"):
            tokenizer.decode(encoded["input_ids"], token_mask=encoded["attention_mask"])


def test_truncation_needs_no_padding(dna):
    encoded = dna("<dna>" + "A" * 60, truncation=True, max_length=3, return_token_mask=True)
    assert encoded["token_mask"] == [0, 6, 6]


def test_automatic_tags_go_around_texts_that_have_none_and_k_stays(base):
    tokenizer = base.with_dna(k=3).with_dna(auto_tags=True)
    assert tokenizer.tokenize("ATCG") == ["<dna>", "ATC", "GAA", "</dna>"]
    assert tokenizer.tokenize("a<dna>ATC") == ["a", "<dna>", "ATC"]


def test_prose_after_a_stray_tag_is_an_error_that_names_its_text(dna):
    texts = pa.chunked_array([["a", "b"], ["c", "The <dna> tag opens a region"]])
    with pytest.raises(InputError, match=r"index 3: .* 'o'.* stray tag"):
        dna.encode_batch(texts)


def test_the_base_is_trained_on_the_text_outside_regions():
    tokenizer = Tokenizer.train(["gene <dna>GATTACAGATTACA</dna> gene"] * 9, "dna")
    assert tokenizer.tokenize("gene GATTACA") == ["gene", *" GATTACA"]


def test_dna_config_is_written_and_checked(base, dna, tmp_path):
    dna.save(tmp_path)
    path = tmp_path / "dna_config.json"
    record = json.loads(path.read_text())
    assert record == {
        "k": 6,
        "dna_start_id": len(base),
        "dna_vocab_size": len(dna) - len(base),
        "dna_special_tokens": ["<dna>", "</dna>", "<oov>"],
        "auto_dna_tags": False,
    }
    path.write_text(json.dumps(record | {"dna_start_id": 7}))
    with pytest.raises(InputError, match="dna_start_id = 7"):
        Tokenizer.load(tmp_path)


def test_a_hugging_face_folder_with_a_dna_config_loads(base, tmp_path):
    for name in ("tokenizer.json", "tokenizer_config.json"):
        (tmp_path / name).write_bytes(base.files[name])
    (tmp_path / "dna_config.json").write_text('{"k": 3, "auto_dna_tags": true}')
    assert Tokenizer.load(tmp_path).tokenize("ATCG") == ["<dna>", "ATC", "GAA", "</dna>"]


def test_a_base_that_splits_sentences_does_not_cut_a_region(tmp_path):
    tokenizer = trained("bytelevel").with_dna()
    tokenizer.save(tmp_path / "tokenizer")
    text = "A gene. <dna>ATCG\nATCG\nATCG</dna>"
    (tmp_path / "in.jsonl").write_text(json.dumps({"text": text}))
    arguments = [
        tmp_path / "in.jsonl",
        "--tokenizer",
        tmp_path / "tokenizer",
        "-o",
        tmp_path / "out",
    ]
    assert invoke(["tokenize", *map(str, arguments)]) == 0
    rows = pq.read_table(tmp_path / "out/data/train")
    assert rows["input_ids"].to_pylist() == [tokenizer.encode(text)]
