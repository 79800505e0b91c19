"""Every chat template that the `trl` package ships, against `transformers`.

Each is tried with one kind of tokenizer, or with all of them if BEAMTOK_ALL_TEMPLATES is set.
"""

import datetime
import functools
import importlib.util
import json
import os
import re
from pathlib import Path

import pytest
import tokenizers

from beamtok import Tokenizer
from beamtok.errors import BadRows
from tests import foreign
from tests.chats import TOOLS, call, chat, encoder_for, reply, says

TRL = importlib.util.find_spec("trl")  # Only its files are read, so it needs no PyTorch.
TEMPLATES = sorted(Path(TRL.origin).parent.glob("chat_templates/*.jinja")) if TRL else []
TAG = re.compile(r"<[^<>\s'\"{}]+>|\[/?[A-Z_]+\]")
GENERATION_TAG = re.compile(r"\{%(-?)\s*(?:end)?generation\s*(-?)%\}")
KINDS = ["special", "added", "plain"]
MODELS = ["HuggingFaceTB/SmolLM2-135M-Instruct", "HuggingFaceTB/SmolLM3-3B"]
OWN_WORDS, OTHERS_WORDS = re.compile(r"Own\d"), re.compile(r"Other\d")
# What a header can hold besides the generation prompt: an empty stand-in for the reasoning.
HEADER_PARTS = "<think></think><|channel>thought<channel|>"


def _parts(*texts):
    return [{"type": "text", "text": text} for text in texts]


def _with_call(calling, arguments=None):
    calls = [call(arguments or {"port": "Own1"})]
    asked = [says("user", "Other1?"), {"role": "assistant", "tool_calls": calls, **calling}]
    return {"messages": [*asked, reply("Other2"), says("assistant", "Own2.")], "tools": TOOLS}


RECORDS = {
    "plain": {"messages": [says("system", "Other0"), *chat("Other1?", "Own1.", "Other2", "Own2")]},
    "spaced": {"messages": chat("Other1 \n", "\n\n Own1 \n", " Other2", " Own2 घर\n\n")},
    "reasoning": {
        "messages": [
            *chat("Other1"),
            says("assistant", "Own1", reasoning_content="Own2"),
            *chat("Other2"),
            says("assistant", "Own3", reasoning="Own4"),
        ]
    },
    "inline": {"messages": chat("Other1", "<think>\nOwn1\n</think>\n\nOwn2")},
    "parts": {"messages": chat(_parts("Other1"), _parts("Own1 ", "Own2"))},
    "empty content": _with_call({"content": ""}),
    "null content": _with_call({"content": None}),
    "text arguments": _with_call({"content": "Own3"}, '{"port": "Own1"}'),
    "two calls": {
        "messages": [
            *chat("Other1"),
            says("assistant", "", tool_calls=[call({"port": f"Own{n}"}, n) for n in (1, 2)]),
            *(reply(f"Other{n + 1}", n) for n in (1, 2)),
            *chat("", "Own3", "Other4", "Own4")[1:],
        ],
        "tools": TOOLS,
    },
    "weight": {
        "messages": [
            *chat("Other1"),
            says("assistant", "Other2", weight=0),
            *chat("Other3", "Own1"),
        ]
    },
    "history": {
        "prompt": chat("Other1", "Other2", "Other3"),
        "completion": [says("assistant", "Own1")],
    },
}


@functools.cache
def published(name):
    # AutoTokenizer swaps SmolLM2's word splitting for GPT-2's, unlike its tokenizer.json.
    from transformers import PreTrainedTokenizerFast

    return Tokenizer.load(name), PreTrainedTokenizerFast.from_pretrained(name)


def made_for(template, kind, folder):
    """Return a small tokenizer, and its oracle, to which the template's tags are of this kind."""
    from transformers import PreTrainedTokenizerFast

    library = tokenizers.Tokenizer.from_str(
        json.dumps(foreign.byte_level_file(post_processor=None))
    )
    tags = sorted(set(TAG.findall(template)))
    library.add_special_tokens(tags if kind == "special" else [])
    library.add_tokens(tags if kind == "added" else [])
    oracle = PreTrainedTokenizerFast(tokenizer_object=library, bos_token="<s>", eos_token="</s>")
    oracle.save_pretrained(folder)
    return Tokenizer.load(folder), oracle


def expected(oracle, template, record, **options):
    """Return what `transformers` makes of a record, unless it fails or garbles the messages."""
    messages = record.get("messages") or record["prompt"] + record["completion"]
    try:
        text = oracle.apply_chat_template(
            messages, record.get("tools"), chat_template=template, tokenize=False
        )
    except Exception:
        return None
    is_garbled = "Other1" not in text or re.search(r"""['"]type['"]: ['"]text|\\"port""", text)
    lacks_call = "Own1" not in text and '"{' in json.dumps(messages)
    if is_garbled or lacks_call or not OWN_WORDS.search(text):
        return None
    return oracle.apply_chat_template(
        messages, record.get("tools"), chat_template=template, **options
    )


def check(path, tokenizer, oracle):
    template = path.read_text("utf-8")
    twin_path = path.with_stem(f"{path.stem}_training")
    has_tags = bool(GENERATION_TAG.search(template))
    twin = twin_path.read_text("utf-8") if twin_path.exists() and not has_tags else None
    date = {"chat_date": datetime.date.today()} if re.search(r"strftime_now\s*\(", template) else {}
    encode = encoder_for(tokenizer, chat_template=template, **date)
    for name, record in RECORDS.items():
        theirs = expected(oracle, template, record, return_assistant_tokens_mask=has_tags)
        try:
            row = encode(record)
        except BadRows:
            assert theirs is None, name
            continue
        ids, mask = row["input_ids"], row["loss_mask"]
        assert theirs is None or ids == theirs["input_ids"], name
        learned = oracle.decode([token for token, flag in zip(ids, mask, strict=True) if flag])
        assert not OTHERS_WORDS.search(learned), name
        has_context_turns = name in ("weight", "history")
        if not has_tags:
            assert OWN_WORDS.findall(learned) == OWN_WORDS.findall(oracle.decode(ids)), name
        elif theirs and not has_context_turns:
            assert mask == theirs["assistant_masks"], name
        of_twin = twin and expected(oracle, twin, record, return_assistant_tokens_mask=True)
        if of_twin and of_twin["input_ids"] == ids and not has_context_turns:
            flags = zip(ids, mask, of_twin["assistant_masks"], strict=True)
            _check_differences(oracle, template, flags, name)


def _check_differences(oracle, template, flags, name):
    """Besides headers, a twin may leave out reasoning that the model is not prompted for."""
    options = {"chat_template": template, "add_generation_prompt": True, "tokenize": False}
    try:
        prompt = oracle.apply_chat_template(chat("a"), **options)
    except Exception:
        prompt = oracle.apply_chat_template(chat(_parts("a")), **options)
    for token, ours, theirs in flags:
        piece = oracle.decode([token]).strip()
        is_reasoning = ours and name in ("reasoning", "inline")
        assert ours == theirs or is_reasoning or piece in prompt[-60:] + HEADER_PARTS, (name, piece)


def cases(kinds, every):
    if os.environ.get("BEAMTOK_ALL_TEMPLATES"):
        pairs = [(path, kind) for path in TEMPLATES for kind in kinds]
    else:
        originals = [path for path in TEMPLATES if "_training" not in path.stem]
        chosen = [
            path
            for number, path in enumerate(originals)
            if not number % every or "smollm" in path.stem
        ]
        pairs = [(path, kinds[number % len(kinds)]) for number, path in enumerate(chosen)]
    return [pytest.param(path, kind, id=f"{path.stem}-{kind}") for path, kind in pairs]


@pytest.mark.parametrize(("path", "kind"), cases(KINDS, every=1))
def test_ids_and_masks_are_right_whatever_the_role_tags_are(path, kind, tmp_path):
    check(path, *made_for(path.read_text("utf-8"), kind, tmp_path))


@pytest.mark.hub
@pytest.mark.usefixtures("shared_data")
@pytest.mark.parametrize(("path", "model"), cases(MODELS, every=16))
def test_they_are_right_where_tokens_merge_across_the_edge_of_a_turn(path, model):
    check(path, *published(model))
