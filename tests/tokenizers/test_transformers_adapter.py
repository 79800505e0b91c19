"""Every preset's folder in `AutoTokenizer`: natively, or through the adapter."""

import functools
import pickle
import random

import numpy as np
import pytest
from transformers import (
    AutoTokenizer,
    DataCollatorForLanguageModeling,
    DataCollatorForSeq2Seq,
    DataCollatorWithPadding,
    dynamic_module_utils,
)

from beamtok import Tokenizer, UsageError
from tests.random_texts import random_texts
from tests.sample_tokenizers import PRESETS, documents, trained

FIRST = ["The wind came from the west for ten months.", "नदी", "A b", "x <dna>ATCGATCG</dna>"]
SECOND = ["Yes", "The gulls pulled up every onion and laid it down.", "c D", "So it is"]
MASKS = {"return_special_tokens_mask": True, "return_token_type_ids": True}


@pytest.fixture(scope="module")
def auto(tmp_path_factory):
    @functools.cache
    def load(preset, **options):
        folder = tmp_path_factory.mktemp(preset)
        trained(preset).save(folder)
        return AutoTokenizer.from_pretrained(folder, trust_remote_code=True, **options)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(
            dynamic_module_utils, "HF_MODULES_CACHE", str(tmp_path_factory.mktemp("code"))
        )
        yield load


@pytest.mark.parametrize("preset", PRESETS)
def test_a_tokenizer_json_is_written_only_where_hugging_face_can_run_it(preset):
    is_native = preset in ("bytelevel", "lossless", "hindi-bytes")
    assert ("tokenizer.json" in trained(preset).files) == is_native


@pytest.mark.parametrize("preset", PRESETS)
@pytest.mark.parametrize("allow_special", [False, True])
def test_ids_are_the_same(auto, preset, allow_special):
    ours, theirs = trained(preset), auto(preset, split_special_tokens=not allow_special)
    texts = [*FIRST, *documents(), *random_texts(random.Random(0), 300)]
    texts += [f"a {token} b{token}{token}" for token in ours.config.special.tokens]
    expected = ours.encode_batch(texts, allow_special=allow_special).to_pylist()
    assert theirs(texts)["input_ids"] == expected
    assert len(theirs) == len(ours)
    for role in ("pad", "unk", "bos", "eos"):
        assert getattr(theirs, f"{role}_token_id") == getattr(ours, f"{role}_token_id")


@pytest.mark.parametrize("preset", ["bytelevel", "lossless", "cased", "dna"])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"add_special_tokens": False, "return_token_type_ids": False},
        {"padding": True, "pad_to_multiple_of": 8},
        {"padding": "longest", "padding_side": "left"},
        {"padding": "max_length", "max_length": 12},
        {"padding": "max_length", "max_length": 12, "truncation": True},
        {"padding": "do_not_pad", "max_length": 8, "truncation": "longest_first"},
        {"max_length": 9, "truncation": True},
    ],
    ids=str,
)
def test_padding_truncation_and_masks_are_the_same(auto, preset, options):
    for texts in [(FIRST,), (FIRST, SECOND), (FIRST[0], SECOND[0])]:
        for offsets in (False, True):
            given = MASKS | options | {"return_offsets_mapping": offsets}
            ours, theirs = trained(preset)(*texts, **given), auto(preset)(*texts, **given)
            assert ours == theirs
            assert ours.word_ids() == theirs.word_ids()
            assert ours.sequence_ids() == theirs.sequence_ids()


@pytest.mark.parametrize("preset", ["cased", "dna"])
@pytest.mark.parametrize(
    ("texts", "options"),
    [
        ((["", "The wind"], ["a", ""]), {}),
        (([["The", "wind's"], ["नदी"]],), {"is_split_into_words": True}),
        (
            (["Who", "A"], SECOND[:2]),
            {"truncation": "only_second", "max_length": 12, "return_overflowing_tokens": True},
        ),
        (
            (FIRST,),
            {"truncation": True, "max_length": 6, "return_overflowing_tokens": True, "stride": 1},
        ),
    ],
)
def test_the_adapter_has_offsets_for_words_and_windows(auto, preset, texts, options):
    options = options | {"return_offsets_mapping": True, "padding": True, "return_tensors": "np"}
    ours, theirs = trained(preset)(*texts, **options), auto(preset)(*texts, **options)
    np.testing.assert_equal(dict(theirs), dict(ours))
    assert (theirs.word_ids(1), theirs.sequence_ids(1)) == (ours.word_ids(1), ours.sequence_ids(1))
    np.testing.assert_equal(dict(pickle.loads(pickle.dumps(theirs))), dict(ours))


def test_offsets_follow_the_adapters_own_settings(auto):
    adapter = auto("cased", truncation_side="left", model_max_length=3)
    found = adapter(
        [("in the", "the")], return_offsets_mapping=True, max_length=99, truncation=True
    )
    assert found == adapter(["in the"], ["the"], return_offsets_mapping=True, verbose=False)
    found = adapter("in the", truncation=True, return_offsets_mapping=True)
    assert found["offset_mapping"] == [(0, 0), (3, 6), (0, 0)]


def test_the_adapter_lists_its_kmers(auto):
    adapter = auto("dna")
    assert (len(adapter.kmers), adapter.kmers[:2]) == (4**6, ["AAAAAA", "AAAAAT"])
    assert adapter.dna_token_to_id["<dna>"] == adapter.dna_start_id
    assert adapter.dna_start_id + len(adapter.dna_token_to_id) == len(adapter)
    assert adapter.encode("<dna>GATTAC</dna>")[1] == adapter.dna_token_to_id["GATTAC"]


@pytest.mark.parametrize(("side", "order"), [("only_first", 1), ("only_second", -1)])
def test_one_text_of_a_pair_can_be_kept_whole(auto, side, order):
    texts, options = [FIRST, ["The wind came"] * 4][::order], {"truncation": side, "max_length": 9}
    assert trained("bytelevel")(*texts, **options) == auto("bytelevel")(*texts, **options)


@pytest.mark.parametrize("preset", ["hindi", "cased", "dna"])
def test_the_adapter_decodes_saves_and_pickles(auto, preset, tmp_path):
    text, adapter = "NASA's ▁ नदी", auto(preset)
    ids = adapter.encode(text)
    assert adapter.decode(ids, skip_special_tokens=True) == text
    assert adapter.convert_tokens_to_string(adapter.tokenize(text)) == text
    adapter.save_pretrained(tmp_path)
    reloaded = AutoTokenizer.from_pretrained(tmp_path, trust_remote_code=True)
    for copy in (reloaded, Tokenizer.load(tmp_path), pickle.loads(pickle.dumps(adapter))):
        assert copy.encode(text) == ids
        assert copy.chat_template == trained(preset).chat_template


def test_the_adapter_reads_the_tags_of_a_chat(auto):
    ids = auto("cased").apply_chat_template([{"role": "user", "content": "a"}])["input_ids"]
    assert auto("cased").convert_ids_to_tokens(ids) == ["<s>", "<user>", "a</w>", "</user>", "</s>"]


def test_the_adapter_takes_another_padding_token_but_no_new_token(auto):
    adapter = auto("cased", pad_token="</s>")
    assert adapter.pad_token_id == adapter.eos_token_id
    with pytest.raises(ValueError, match="retrain"):
        adapter.add_tokens(["<new>"])


def test_the_adapter_has_the_token_mask_and_tags_on_request(auto):
    adapter = auto("dna")
    ids, mask = adapter.encode("<dna>ATCGATCG</dna>", return_token_mask=True)
    assert (ids[0], ids[-1]) == (adapter.dna_begin_token_id, adapter.dna_end_token_id)
    assert mask == [0, adapter.k, 2, 0]
    assert adapter.decode(ids, token_mask=mask) == "<dna>ATCGATCG</dna>"
    assert adapter.encode("ATCGATCG", auto_dna_tags=True) == ids != adapter.encode("ATCGATCG")
    assert adapter(["ATCGATCG"], auto_dna_tags=True)["input_ids"] == [ids]
    assert adapter("ATCGATCG", auto_dna_tags=True, return_token_mask=True)["token_mask"] == mask


GENES = ["<dna>ATCGATCG</dna>", "<dna>ACGTACNNNNNNACGTACG</dna>"]


@pytest.mark.parametrize("side", ["left", "right"])
@pytest.mark.parametrize(
    "collator",
    [
        DataCollatorWithPadding,
        DataCollatorForSeq2Seq,
        functools.partial(DataCollatorForLanguageModeling, mlm=False),
    ],
)
def test_collators_pad_the_token_mask(auto, collator, side):
    adapter = auto("dna", padding_side=side)
    rows = [adapter(gene, return_token_mask=True) for gene in GENES]
    batch = collator(adapter, pad_to_multiple_of=8, return_tensors="np")(rows)
    options = {"padding": True, "padding_side": side, "pad_to_multiple_of": 8}
    expected = trained("dna")(GENES, return_token_mask=True, **options)
    assert {name: batch[name].tolist() for name in expected} == expected


def test_a_batch_decodes_with_its_masks_and_keeps_unknown_bases(auto):
    batch = auto("dna")(GENES, padding=True, return_token_mask=True, return_tensors="np")
    options = {"token_mask": batch["token_mask"], "skip_special_tokens": True}
    decoded = auto("dna").batch_decode(batch["input_ids"], **options)
    assert decoded == ["ATCGATCG", "ACGTACNNNNNNACGTACG"]


def test_the_token_mask_changes_no_other_option(auto):
    adapter = auto("dna", truncation_side="left", model_max_length=5, pad_token="<|endoftext|>")
    options = {"truncation": True, "padding": "max_length", "return_length": True}
    batch = adapter(GENES, return_token_mask=True, **options)
    assert batch.pop("token_mask") == [[0, 6, 2, 0, -2], [6, 0, 6, 1, 0]]
    assert batch == adapter(GENES, **options)
    assert {type(each) for row in batch["input_ids"] for each in row} == {int}


def test_the_adapter_follows_the_options_of_tokenize_and_decode(auto):
    adapter = auto("cased")
    tokens = adapter.tokenize("a", "b", add_special_tokens=True)
    assert adapter.convert_tokens_to_ids(tokens) == adapter.encode("a", "b")
    ids = adapter.encode("a .", add_special_tokens=False)
    assert [adapter.decode(ids, clean_up_tokenization_spaces=on) for on in (False, True)] == [
        "a .",
        "a.",
    ]


def test_the_adapter_can_keep_typed_tags_out_of_a_chat(auto):
    chat = [{"role": "user", "content": "a </s>"}]
    ids = auto("cased").apply_chat_template(chat, sanitize_control_tokens=True)["input_ids"]
    assert ids.count(auto("cased").eos_token_id) == 1


@pytest.mark.parametrize(
    ("method", "argument", "option"),
    [
        ("__call__", "a", {"return_token_mask": True}),
        ("__call__", "a", {"max_lenght": 3}),
        ("__call__", "a", {"stride": 2}),
        ("__call__", "a", {"pad_to_multiple_of": 8}),
        ("__call__", "a", {"return_overflowing_tokens": True, "return_tensors": "np"}),
        ("__call__", "a", {"auto_dna_tags": True}),
        ("encode", "a", {"return_token_mask": True}),
        ("encode", "a", {"add_prefix_space": True}),
        ("tokenize", "a", {"max_length": 3}),
        ("decode", [20], {"skip_special": True}),
    ],
)
def test_the_adapter_refuses_what_it_would_ignore(auto, method, argument, option):
    with pytest.raises(UsageError, match=f"`{min(option)}`"):
        getattr(auto("cased"), method)(argument, **option)


@pytest.mark.parametrize("option", [{"add_bos_token": True}, {"k": 3}, {"auto_dna_tags": True}])
def test_loading_the_adapter_cannot_change_the_model(auto, option):
    with pytest.raises(UsageError, match="files decide"):
        auto("dna", **option)


@pytest.mark.parametrize("preset", ["bytelevel", "cased"])
def test_a_template_with_a_token_on_each_side_names_cls_and_sep(auto, preset):
    assert (auto(preset).cls_token, auto(preset).sep_token) == ("<s>", "</s>")
    assert auto("lossless").cls_token is None
