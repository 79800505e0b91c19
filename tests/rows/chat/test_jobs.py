"""Chats through whole jobs: lengths, packing, preferences, processes, and the commands."""

import json
import os

import pytest
import xxhash

import beamtok
from beamtok import InputError, Tokenizer, UsageError, pipelines
from beamtok.cli.main import invoke
from beamtok.rows.chat import processes
from tests import training_data as data
from tests.chats import PLAIN, call, chat, encoder_for, learned, says
from tests.corpora import files_in, write

TOKENIZER = data.tokenizer_with(chat_template=PLAIN)
CHATS = [{"messages": chat(text, text[::-1])} for text in data.texts(40, most_words=20)]
ROWS = list(map(encoder_for(TOKENIZER), CHATS))
LIMIT = sorted(len(row["input_ids"]) for row in ROWS)[30]
FITTING = [row for row in ROWS if len(row["input_ids"]) <= LIMIT]


@pytest.fixture
def tokenize(tmp_path):
    def run(records, tokenizer=TOKENIZER, **settings):
        source = data.write_records(tmp_path / "in.jsonl", records)
        summary = pipelines.tokenize(source, tmp_path / "out", tokenizer, chat=True, **settings)
        assert pipelines.verify(tmp_path / "out").ok
        return summary, data.read_rows(tmp_path / "out")

    return run


@pytest.mark.parametrize("pack", ["best-fit", "concat"])
def test_a_packed_chat_is_whole_and_keeps_its_mask(pack, tokenize):
    summary, rows = tokenize(CHATS, max_length=256, pack=pack)
    assert len(rows) < len(CHATS) / 2
    for name in ("input_ids", "loss_mask"):
        assert data.pieces_of(rows, name) == {str(n): [row[name]] for n, row in enumerate(ROWS)}
    assert summary.learned_tokens == sum(sum(row["loss_mask"]) for row in ROWS)


@pytest.mark.parametrize("pack", [None, "best-fit", "concat"])
def test_a_chat_that_is_too_long_is_rejected_unless_it_may_be_dropped(pack, tokenize):
    with pytest.raises(InputError, match=r"the chat has \d+ tokens; raise --max-length"):
        tokenize(CHATS, max_length=LIMIT, pack=pack)
    left_out = len(ROWS) - len(FITTING)
    for option, fate in (({"max_rejects": 99}, "rejected"), ({"overflow": "drop"}, "dropped")):
        summary, rows = tokenize(CHATS, max_length=LIMIT, pack=pack, **option)
        assert (summary.documents, summary.written, getattr(summary, fate)) == (
            40,
            len(FITTING),
            left_out,
        )
        assert sorted(data.pieces_of(rows).values()) == sorted(
            [row["input_ids"]] for row in FITTING
        )


def test_a_truncated_chat_keeps_its_start_and_gets_no_end_to_learn(tokenize):
    summary, rows = tokenize(CHATS, max_length=LIMIT, overflow="truncate", eos=True)
    for name in ("input_ids", "loss_mask"):
        assert [row[name] for row in rows] == [row[name][:LIMIT] for row in ROWS]
    assert summary.losses["truncated_chats"] == len(ROWS) - len(FITTING)


@pytest.mark.parametrize("settings", [{"overflow": "split"}, {"stride": 2}])
def test_a_chat_cannot_be_asked_to_split(settings, tokenize):
    with pytest.raises(UsageError, match="never split"):
        tokenize(CHATS, max_length=LIMIT, **settings)


@pytest.mark.parametrize(
    ("settings", "reason"),
    [
        (
            {
                "chat_template": "{{ raise_exception('no such role' if messages) }}",
                "max_rejects": "100%",
            },
            "no such role",
        ),
        ({"max_length": 4, "overflow": "drop"}, "Every chat is too long"),
    ],
)
def test_the_error_says_why_no_record_is_left(settings, reason, tokenize):
    with pytest.raises(InputError, match=reason):
        tokenize(CHATS, **settings)


def test_tool_calls_that_a_template_leaves_out_are_counted(tokenize):
    summary, _ = tokenize(
        [{"messages": [*chat("a"), says("assistant", "", tool_calls=[call({})])]}]
    )
    assert summary.losses == {"omitted_tool_calls": 1}


@pytest.mark.parametrize(
    "record",
    [
        {"prompt": "a", "chosen": "old mills", "rejected": "old stones"},
        {"messages": chat("a", "old mills"), "chosen": "old mills", "rejected": "old stones"},
        {
            "prompt": chat("a"),
            "chosen": chat("", "old mills")[1:],
            "rejected": chat("", "old stones")[1:],
        },
        {
            "prompt": "ignored",
            "chosen": chat("a", "old mills"),
            "rejected": chat("a", "old stones"),
        },
        {
            "conversations": [{"from": "human", "value": "a"}],
            "chosen": {"from": "gpt", "value": "old mills"},
            "rejected": {"from": "gpt", "value": "old stones"},
        },
    ],
)
def test_a_preference_gives_a_prompt_and_two_answers(record, tokenize, tmp_path):
    summary, [row] = tokenize([record], shuffle=1)
    columns = [row[name] for name in ("prompt_ids", "chosen_ids", "rejected_ids")]
    assert [TOKENIZER.decode(ids) for ids in columns] == [
        "<|start|>user\na</s>\n<|start|>assistant\n",
        "old mills</s>\n",
        "old stones</s>\n",
    ]
    assert (summary.tokens, summary.padding_tokens) == (sum(map(len, columns)), 0)
    with pytest.raises(InputError, match="holds preferences"):
        beamtok.open_shards(tmp_path / "out")


@pytest.mark.parametrize(
    "record",
    [
        {"prompt": "the river", "chosen": " runs", "rejected": " and"},
        {"chosen": "the river runs", "rejected": "the river and"},
    ],
)
def test_a_preference_needs_no_template(record, tokenize):
    _, [row] = tokenize([record], chat_template="")
    texts = [TOKENIZER.decode(row[name]) for name in ("prompt_ids", "chosen_ids", "rejected_ids")]
    assert texts == ["the river", " runs</s>", " and</s>"]


def test_truncating_a_preference_shortens_only_its_answers(tokenize):
    records = [{"prompt": "a", "chosen": "old " * 50, "rejected": "b"}]
    _, [whole] = tokenize(records)
    _, [row] = tokenize(records, max_length=len(whole["prompt_ids"]) + 5, overflow="truncate")
    assert row == whole | {"chosen_ids": whole["chosen_ids"][:5]}


def test_a_record_with_a_preference_and_messages_can_be_read_as_either(tokenize):
    record = {"messages": chat("a", "b"), "chosen": chat("a", "b"), "rejected": chat("a", "c")}
    assert "chosen_ids" in tokenize([record])[1][0]
    assert learned(TOKENIZER, tokenize([record], preference=False)[1][0]) == ["b</s>"]


def test_one_file_is_rendered_by_a_process_for_each_worker_with_the_same_result(
    tmp_path, monkeypatch
):
    records = [{"messages": chat(text * 10, text * 10)} for text in data.texts(400)]
    records[399] = {"messages": chat("nothing to learn")}
    source, ids, send = data.write_records(tmp_path / "in.jsonl", records), set(), processes._send
    monkeypatch.setattr(
        processes, "_send", lambda process, value: (ids.add(process.pid), send(process, value))
    )
    for workers in (1, 2):
        runner, out = pipelines.Runner(workers=workers), tmp_path / str(workers)
        pipelines.tokenize(source, out, TOKENIZER, chat=True, runner=runner, max_rejects=1)
    assert len(ids - {os.getpid()}) == 2
    assert files_in(tmp_path / "1") == files_in(tmp_path / "2")


def test_cased_tags_roles_and_rejects_one_that_it_has_no_tag_for(tokenize):
    tokenizer = Tokenizer.train([*data.texts(50), "<assistant/>"], "cased", vocab_size=400)
    records = [
        {"prompt": "the <assistant> river", "completion": "Past mills"},
        {"messages": [says("tool", "42"), says("assistant", "a")]},
    ]
    with pytest.raises(InputError, match="no tag for the role tool"):
        tokenize(records, tokenizer)
    _, [row] = tokenize(records, tokenizer, max_rejects=1, bos=True, eos=True)
    assert tokenizer.decode(row["input_ids"], skip_special_tokens=False) == (
        "<s><user>the <assistant> river</user><assistant>Past mills</assistant></s>"
    )
    assert row["input_ids"].count(tokenizer.token_to_id("<assistant>")) == 1
    assert learned(tokenizer, row) == ["Past mills</assistant></s>"]


def test_the_commands_take_a_template_file_and_show_what_is_learned(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    data.tokenizer_with().save("tokenizer")
    template = "{{ 'calm' if calm is true }}" + PLAIN
    write(tmp_path / "a.jinja", "\ufeff" + template.replace("\n", "\r\n"))
    record = json.dumps({"messages": chat("a", "b\x1b")})
    write(tmp_path / "in.jsonl", record)
    options = [
        "--tokenizer=tokenizer",
        "--chat",
        "--chat-template=a.jinja",
        "--template-var=calm=True",
    ]

    assert invoke(["encode", *options, record]) == 0
    assert "calm<|start|>user\na</s>\n<|start|>assistant\n⟦b\\x1b</s>⟧" in capsys.readouterr().out
    assert invoke(["tokenize", "in.jsonl", "-o", "out", *options]) == 0
    [row] = data.read_rows(tmp_path / "out")
    assert f"on 3 tokens, {3 / len(row['input_ids']):.1%} of all" in capsys.readouterr().out
    assert Tokenizer.load("out").chat_template == template
    assert invoke(["tokenize", "in.jsonl", "-o", "out", "--eos", *options]) == 0
    assert "</s> at the end of each chat that lacks it" in capsys.readouterr().out
    assert data.read_rows(tmp_path / "out") == [row]


def test_a_chats_split_follows_from_its_messages_as_it_did_in_the_first_release(tokenize):
    def is_held_out(record):
        text = json.dumps(record["messages"], ensure_ascii=False)
        return xxhash.xxh3_64_intdigest(text.encode()) < 2**63

    _, rows = tokenize([record | {"tools": []} for record in CHATS], splits={"test": 0.5})
    assert [row["id"] for row in rows] == [
        str(n) for n, each in enumerate(CHATS) if not is_held_out(each)
    ]


def test_messages_and_reasoning_that_a_template_leaves_out_are_counted(tokenize):
    messages = [says("developer", "orders"), *chat("a"), says("assistant", "b", thinking="hmm")]
    template = PLAIN.replace("in messages", "in messages if m.role != 'developer'")
    summary, _ = tokenize([{"messages": messages}], chat_template=template)
    assert summary.losses == {"omitted_messages": 1, "omitted_reasonings": 1}
