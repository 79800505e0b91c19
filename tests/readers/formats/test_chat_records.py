"""Every form of record gives the same chat, from every kind of file."""

import csv
import json

import pyarrow as pa
import pyarrow.json
import pyarrow.parquet as pq
import pytest

from beamtok.chats import Chat
from tests.chats import TOOLS, call, chat, reply, says
from tests.corpora import as_jsonl, read_documents, write

SYSTEM = says("system", "Be brief.")
WIND = {"type": "function", "function": {"name": "wind", "description": "In knots."}}
WITH_TOOLS = [
    {"messages": [SYSTEM, *chat("a", "b")], "tools": None},
    {
        "messages": [
            *chat("a"),
            says("assistant", None, tool_calls=[call({"day": "2024-01-02"})]),
            reply("4"),
        ],
        "tools": TOOLS,
    },
    {
        "messages": [
            *chat("a"),
            {"role": "assistant", "weight": 0, "tool_calls": [call({"at": [3.0]})]},
        ],
        "tools": [WIND],
    },
]


def chats_in(path, **settings):
    documents, rejects = read_documents(path, chat=True, **settings)
    assert not rejects
    return [Chat.from_json(document["text"]) for document in documents]


def chat_of(record, tmp_path, **settings):
    [read] = chats_in(write(tmp_path / "a.jsonl", as_jsonl([record])), **settings)
    return read


@pytest.mark.parametrize(
    ("record", "settings"),
    [
        ({"messages": [SYSTEM, *chat("a\n\nb", "c")], "prompt": "beside the point"}, {}),
        ({"messages": json.dumps(chat("a\n\nb", "c")), "system": "Be brief."}, {}),
        ({"talk": {"turns": [SYSTEM, *chat("a\n\nb", "c")]}}, {"messages_field": "talk.turns"}),
        (
            {
                "messages": {
                    "role": ["system", "user", "assistant"],
                    "content": ["Be brief.", "a\n\nb", "c"],
                }
            },
            {},
        ),
        (
            {
                "conversations": [
                    {"from": "system", "value": "Be brief."},
                    {"from": "human", "value": "a\n\nb", "weight": None},
                    {"from": "gpt", "value": "c"},
                ]
            },
            {},
        ),
        ({"system": "Be brief.", "instruction": "a", "input": "b", "output": "c"}, {}),
        ({"system": "Be brief.", "instruction": "a\n\nb", "input": "", "output": "c"}, {}),
        ({"system": "Be brief.", "prompt": "a\n\nb", "completion": "c"}, {}),
        (
            {"system": "Be brief.", "q": "a\n\nb", "a": "c"},
            {"prompt_field": "q", "completion_field": "a"},
        ),
        ({"prompt": [SYSTEM, *chat("a\n\nb")], "completion": [says("assistant", "c")]}, {}),
    ],
)
def test_every_form_gives_the_same_messages(record, settings, tmp_path):
    assert chat_of(record, tmp_path, **settings).messages == [SYSTEM, *chat("a\n\nb", "c")]


def test_sharegpts_function_calls_become_tool_calls(tmp_path):
    function = {"name": "tide", "arguments": {"port": "north"}}
    turns = [("human", "a"), ("function_call", json.dumps(function)), ("observation", "4")]
    record = {"conversations": [{"from": who, "value": value} for who, value in turns]}
    read = chat_of(record | {"tools": json.dumps(TOOLS)}, tmp_path)
    calling = says("assistant", "", tool_calls=[{"type": "function", "function": function}])
    assert (read.messages, read.tools) == ([*chat("a"), calling, says("tool", "4")], TOOLS)


def test_alpacas_history_is_context(tmp_path):
    read = chat_of({"history": [["a", "b"]], "instruction": "c", "output": "d"}, tmp_path)
    assert (read.messages, read.prompt_length) == (chat("a", "b", "c", "d"), 3)


def _by_datasets(source, target):
    import datasets

    datasets.Dataset.from_json(str(source), cache_dir=str(source.parent / "cache")).to_parquet(
        target
    )


def _from_list(source, target):
    import datasets

    datasets.Dataset.from_list(WITH_TOOLS).to_parquet(target)


def _by_pyarrow(source, target):
    pq.write_table(pa.Table.from_pylist(WITH_TOOLS), target)


def _by_pyarrows_json_reader(source, target):
    pq.write_table(pyarrow.json.read_json(source), target)


@pytest.mark.parametrize(
    "convert", [_by_datasets, _from_list, _by_pyarrow, _by_pyarrows_json_reader]
)
def test_parquet_gives_the_chats_of_json_lines(convert, tmp_path):
    source = write(tmp_path / "a.jsonl", as_jsonl(WITH_TOOLS))
    convert(source, tmp_path / "a.parquet")
    stored, written = chats_in(tmp_path / "a.parquet"), chats_in(source)
    assert stored == written
    assert [json.dumps(each.tools) for each in stored] == [
        json.dumps(each.tools) for each in written
    ]


@pytest.mark.parametrize(
    "record",
    [
        {"Instruction": "a", "Input": "", "Output": "b"},
        {"prompt": "a", "completion": "b"},
        {"messages": json.dumps(chat("a", "b")), "tools": ""},
    ],
)
def test_a_spreadsheet_of_chats_is_read(record, tmp_path):
    with (tmp_path / "a.csv").open("w", newline="") as file:
        csv.writer(file).writerows([record.keys(), record.values()])
    assert [read.messages for read in chats_in(tmp_path / "a.csv")] == [chat("a", "b")]


@pytest.mark.parametrize(
    ("record", "reason"),
    [
        ({"messages": []}, "not empty"),
        ({"messages": ["a"]}, "must be an object"),
        ({"messages": [{"content": "a"}]}, 'must have a "role"'),
        ({"messages": [says("user", None)]}, 'has no "content"'),
        ({"messages": [says("user", [{"type": "image_url"}])]}, "list of text parts"),
        ({"messages": [says("assistant", "a", weight=0.5)]}, "0 or 1"),
        ({"messages": chat("a", "b"), "tools": "{"}, "not valid JSON"),
        ({"messages": chat("a", "\ud800")}, "lone surrogate"),
        ({"messages": [says("assistant", "", tool_calls=[call('{"a": ')])]}, "not valid JSON"),
        ({"instruction": "a", "output": 42}, "not 42"),
        ({"prompt": "a"}, 'nor "completion"'),
        ({"instruction": "a"}, 'nor "output"'),
    ],
)
def test_a_bad_chat_is_rejected_with_its_reason(record, reason, tmp_path):
    lines = map(json.dumps, [{"messages": chat("a", "b")}, record])
    documents, [reject] = read_documents(write(tmp_path / "a.jsonl", "\n".join(lines)), chat=True)
    assert len(documents) == 1
    assert reason in reject.reason


def test_openais_older_forms_become_the_ones_that_templates_know(tmp_path):
    older = [
        says("assistant", None, function_call={"name": "tide", "arguments": ""}),
        says("function", "4"),
        says("assistant", None, refusal="No."),
    ]
    calls = [{"type": "function", "function": {"name": "tide", "arguments": "{}"}}]
    assert chat_of({"messages": older}, tmp_path).messages == [
        {"role": "assistant", "tool_calls": calls},
        says("tool", "4"),
        says("assistant", "No."),
    ]
