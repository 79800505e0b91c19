import itertools

import datasets
import pytest
import torch
import transformers
from torch.nn.functional import scaled_dot_product_attention
from transformers import modeling_flash_attention_utils as flash

from beamtok import UsageError
from beamtok.torch import Collator, ShardDataset
from tests import training_data as data
from tests.torch.models import recording_trainer, tiny_model

KINDS = ["plain", "padded", "packed", "packed and padded", "chats", "packed chats"]


def loaded(folder):
    return datasets.load_dataset(str(folder), cache_dir=str(folder.parent / "cache"))["train"]


def stored_sequences(folder):
    """Return the ids and the labels of each sequence, worked out from the stored rows."""
    rows = data.read_rows(folder)
    ids = [*itertools.chain(*data.pieces_of(rows).values())]
    masks = [[1] * len(each) for each in ids]
    if "loss_mask" in rows[0]:
        masks = [*itertools.chain(*data.pieces_of(rows, "loss_mask").values())]
    return [
        (each, [token if mask[at] and at else -100 for at, token in enumerate(each)])
        for each, mask in zip(ids, masks, strict=True)
    ]


def sequences_in(calls):
    """Yield the ids, labels and logits of each sequence that has anything to learn."""
    for call in calls:
        for row in range(len(call["input_ids"])):
            if "position_ids" in call:
                starts = (call["position_ids"][row] == 0).nonzero().flatten().tolist()
                bounds = [*starts, call["input_ids"].shape[1]]
            else:
                bounds = [0, int(call["attention_mask"][row].sum())]
                assert (call["labels"][row, bounds[1] :] == -100).all()
            for start, stop in itertools.pairwise(bounds):
                ids, labels, logits = (
                    call[name][row, start:stop] for name in ("input_ids", "labels", "logits")
                )
                if (labels != -100).any():
                    yield ids.tolist(), labels.tolist(), logits


def worst_difference(calls, model):
    """Compare the logits of some sequences with those that each gets alone."""
    with torch.no_grad():
        return max(
            float((model(input_ids=torch.tensor([ids])).logits[0] - logits).abs().max())
            for ids, _, logits in itertools.islice(sequences_in(calls), 25)
        )


def assert_learns_each_sequence_alone(calls, folder, model):
    seen = sorted((ids, labels) for ids, labels, _ in sequences_in(calls))
    assert seen == sorted(each for each in stored_sequences(folder) if max(each[1]) >= 0)
    assert worst_difference(calls, model) < 1e-4


@pytest.mark.parametrize("dataset", [ShardDataset, loaded])
@pytest.mark.parametrize("kind", KINDS)
def test_under_trainer_a_sequence_has_the_logits_that_it_has_alone(shards, tmp_path, kind, dataset):
    trainer, calls = recording_trainer(
        tiny_model(), dataset(shards(kind)), tmp_path, Collator(), per_device_train_batch_size=16
    )
    trainer.train()
    assert_learns_each_sequence_alone(calls, shards(kind), tiny_model())
    assert 0 < trainer.evaluate(dataset(shards(kind)))["eval_loss"] < 20


def called(model, batch):
    with torch.no_grad():
        return [batch | {"logits": model(**batch).logits}]


@pytest.mark.parametrize("attention", ["eager", "sdpa"])
@pytest.mark.parametrize("model", ["llama", "gpt2", "mistral"])
@pytest.mark.parametrize(("size", "flatten"), [(1, False), (5, False), (5, True)])
def test_without_trainer_the_models_own_cache_does_no_harm(shards, model, attention, size, flatten):
    model, rows = tiny_model(model, attention), ShardDataset(shards("packed"))
    assert model.config.use_cache
    batch = Collator(flatten=flatten)([rows[-1 - number] for number in range(size)])
    assert len(batch["input_ids"]) == (1 if flatten else size)
    assert worst_difference(called(model, batch), model) < 1e-4


@pytest.mark.parametrize("form", [None, "numpy", "torch"])
@pytest.mark.parametrize("kind", KINDS)
def test_rows_may_be_lists_arrays_or_tensors_and_may_be_flattened(shards, kind, form):
    batch = Collator(flatten=True)(list(loaded(shards(kind)).with_format(form)))
    sequences = stored_sequences(shards(kind))
    assert batch["input_ids"].shape == (1, sum(len(ids) for ids, _ in sequences))
    bounds = batch["cu_seq_lens_q"].tolist()
    assert sorted(sequences) == sorted(
        (batch["input_ids"][0, a:b].tolist(), batch["labels"][0, a:b].tolist())
        for a, b in itertools.pairwise(bounds)
    )
    assert batch["seq_idx"][0].bincount().tolist() == batch["cu_seq_lens_k"].diff().tolist()


@pytest.fixture
def flash_model(monkeypatch):
    """All of `transformers`' code for FlashAttention runs. Only the GPU's kernels are stood in for."""

    def whole(q, k, v, **_):
        heads_first = (each.transpose(-2, -3) for each in (q, k, v))
        return scaled_dot_product_attention(*heads_first, is_causal=True).transpose(-2, -3)

    def varlen(q, k, v, cu_seqlens_q, cu_seqlens_k, max_seqlen_q, max_seqlen_k, **_):
        assert cu_seqlens_q.dtype == torch.int32
        assert max_seqlen_q == max_seqlen_k == cu_seqlens_k.diff().max()
        pieces = (each.split(cu_seqlens_q.diff().tolist()) for each in (q, k, v))
        return torch.cat([*map(whole, *pieces, strict=True)])

    kernels = whole, varlen, None, flash._pad_input, flash._unpad_input
    monkeypatch.setattr(flash, "_lazy_imports", lambda *_, **__: kernels)
    monkeypatch.setattr(flash, "_loaded_implementation", None)
    model = tiny_model()
    model.config._attn_implementation_internal = "flash_attention_2"
    return model


@pytest.mark.parametrize("kind", ["plain", "packed", "packed and padded"])
@pytest.mark.parametrize("size", [1, 5])
def test_flash_attention_is_given_the_bounds(shards, flash_model, kind, size):
    rows = ShardDataset(shards(kind))
    batch = Collator()([rows[-1 - number] for number in range(size)])
    assert worst_difference(called(flash_model, batch), tiny_model()) < 1e-4


def test_positions_alone_are_not_enough_for_flash_attention(shards, flash_model):
    rows = ShardDataset(shards("packed"))
    batch = Collator()([rows[0], rows[1]])
    batch = {name: batch[name] for name in ("input_ids", "labels", "position_ids", "use_cache")}
    assert worst_difference(called(flash_model, batch), tiny_model()) > 0.1


def test_a_model_that_takes_no_positions_is_refused(shards, tmp_path):
    model, rows = tiny_model("bloom", "eager"), ShardDataset(shards("packed"))
    with pytest.raises(UsageError, match="without --pack"):
        recording_trainer(model, rows, tmp_path, Collator())[0].train()


def test_trainers_default_collator_keeps_sequences_apart(shards, tmp_path):
    folder = shards("packed and padded")
    trainer, calls = recording_trainer(tiny_model(), ShardDataset(folder), tmp_path)
    trainer.train()
    assert_learns_each_sequence_alone(calls, folder, tiny_model())
    rows = loaded(folder).map(lambda row: {"labels": row["input_ids"]})
    trainer, calls = recording_trainer(tiny_model(), rows, tmp_path, max_steps=2)
    trainer.train()
    assert worst_difference(calls, tiny_model()) < 1e-4


@pytest.mark.parametrize("dataset", [ShardDataset, loaded])
@pytest.mark.parametrize("name", ["WithPadding", "ForLanguageModeling", "ForSeq2Seq"])
def test_collators_that_would_make_up_a_mask_fail(shards, tmp_path, dataset, name):
    folder = shards("packed and padded")
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder / "_tokenizer")
    options = {"mlm": False} if name == "ForLanguageModeling" else {}
    collator = getattr(transformers, f"DataCollator{name}")(tokenizer, **options)
    trainer, calls = recording_trainer(tiny_model(), dataset(folder), tmp_path, collator)
    with pytest.raises((ValueError, TypeError), match=r"attention_mask|NoneType"):
        trainer.train()
    assert not calls


def test_chats_need_no_collator_of_ours(shards, tmp_path):
    tokenizer = transformers.AutoTokenizer.from_pretrained(shards("chats") / "_tokenizer")
    collator = transformers.DataCollatorForSeq2Seq(tokenizer)
    trainer, calls = recording_trainer(tiny_model(), loaded(shards("chats")), tmp_path, collator)
    trainer.train()
    assert_learns_each_sequence_alone(calls, shards("chats"), tiny_model())
