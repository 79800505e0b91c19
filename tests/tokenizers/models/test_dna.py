import json
import random

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import tokenizers

from beamtok import InputError, Tokenizer, UsageError
from beamtok.cli.main import invoke
from beamtok.ragged import Ragged
from tests import families, foreign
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


REGION = "<dna>ACGTAC</dna>"


def metaspace_base(folder, scheme, strips=False, **changes):
    library = tokenizers.Tokenizer(tokenizers.models.BPE(unk_token="<unk>"))
    steps = tokenizers.pre_tokenizers
    library.pre_tokenizer = steps.Metaspace(prepend_scheme=scheme)
    if strips:  # As T5 does.
        library.pre_tokenizer = steps.Sequence([steps.WhitespaceSplit(), library.pre_tokenizer])
    library.decoder = tokenizers.decoders.Metaspace(prepend_scheme=scheme)
    trainer = tokenizers.trainers.BpeTrainer(
        vocab_size=300, special_tokens=["<unk>"], show_progress=False
    )
    library.train_from_iterator(foreign.lines(), trainer)
    return foreign.load(folder, json.loads(library.to_str()) | changes)


def assert_spaces_come_back(base):
    tokenizer, rng = base.with_dna(), random.Random(0)
    stretches = ["", " ", "the", " the", "and ", " is here ", ".", ", so ", "s"]
    texts = [REGION.join(rng.choices(stretches, k=3)).strip() for _ in range(200)]
    ids = tokenizer.encode_batch(texts)
    assert tokenizer.decode_batch(ids) == texts
    assert list(map(tokenizer.encode, texts)) == ids.to_pylist()
    assert tokenizer.encode("the wind ") == base.encode("the wind ", add_special_tokens=False)


@pytest.mark.parametrize("changes", [{}, {"normalizer": {"type": "Lowercase"}}])
@pytest.mark.parametrize(("scheme", "strips"), [("first", 0), ("always", 0), ("always", 1)])
def test_a_metaspace_base_neither_loses_nor_gains_a_space(tmp_path, scheme, strips, changes):
    assert_spaces_come_back(metaspace_base(tmp_path, scheme, strips, **changes))


@pytest.mark.parametrize("settings", [{}, {"model_type": "bpe"}, {"user_defined_symbols": "<x>"}])
def test_nor_does_a_sentencepiece_base(tmp_path, settings):
    folder = foreign.write(tmp_path, {"tokenizer.model": foreign.sentencepiece_model(**settings)})
    assert_spaces_come_back(Tokenizer.load(folder))


@pytest.mark.hub
@pytest.mark.parametrize("name", ["t5", "mistral", "mistral.model"])
def test_nor_does_a_published_base(shared_data, tmp_path, name):
    assert_spaces_come_back(families.published(name, tmp_path).ours)


def test_word_pieces_tell_a_new_word_after_a_tag_from_an_ending(tmp_path):
    tokenizer = foreign.load(tmp_path, foreign.wordpiece_file()).with_dna()
    for text, last in ((f"{REGION}s", "##s"), (f"{REGION} s", "s")):
        assert tokenizer.tokenize(text)[-1] == last
        assert tokenizer.decode(tokenizer.encode(text)) == text
    encoded = tokenizer.engine.encode(Ragged.from_texts([f"{REGION}ж a"]), False)
    assert (len(encoded.ids.values), encoded.losses) == (5, {"unknown_tokens": 1})


@pytest.mark.parametrize("name", ["lossless", "bytelevel", "library"])
def test_a_byte_level_base_encodes_each_stretch_alone(tmp_path, name):
    prefixed = foreign.BYTE_LEVEL | {"add_prefix_space": True}
    file = foreign.byte_level_file(normalizer={"type": "Lowercase"}, pre_tokenizer=prefixed)
    base = foreign.load(tmp_path, file) if name == "library" else trained(name)
    tokenizer = base.with_dna()
    for stretch in ("b", " b", "b ", "."):
        alone = base.encode(stretch, add_special_tokens=False)
        assert (
            tokenizer.encode(stretch + REGION + stretch) == alone + tokenizer.encode(REGION) + alone
        )
    assert tokenizer.decode(tokenizer.encode(f"{REGION} b")) == f"{REGION} b"
