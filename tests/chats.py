"""Chats of every kind, and ways to encode them and to see what is learned."""

import functools
import itertools
from collections import Counter

import numpy as np
import pyarrow as pa

from beamtok.ragged import Ragged
from beamtok.readers.formats.chat_records import read_chat
from beamtok.readers.records import look_up
from beamtok.rows.encoding import RowEncoder
from beamtok.rows.settings import with_settings
from beamtok.rows.table import Rows

EACH = "{% for m in messages %}"
TAGGED = (
    EACH + "<|start|>{{ m.role }}\n{{ CONTENT }}</s>\n{% endfor %}"
    "{% if add_generation_prompt %}<|start|>assistant\n{% endif %}"
)
PLAIN = TAGGED.replace("CONTENT", "m.content")
WITH_CALLS = "{{ tools|tojson if tools }}" + PLAIN.replace(
    "</s>", "{% for call in m.tool_calls %} CALL {{ call.function|tojson }}{% endfor %}</s>"
)

_PORT = {"type": "string", "description": "Its name."}
_PARAMETERS = {"type": "object", "properties": {"port": _PORT}, "required": ["port"]}
TOOLS = [
    {
        "type": "function",
        "function": {"name": "tide", "description": "Tide table.", "parameters": _PARAMETERS},
    }
]


def says(role, content, **more):
    return {"role": role, "content": content, **more}


def chat(*contents):
    roles = itertools.cycle(["user", "assistant"])
    return [says(next(roles), content) for content in contents]


def call(arguments, number=1):
    function = {"name": "tide", "arguments": arguments}
    return {"id": f"call0000{number}", "type": "function", "function": function}


def reply(content, number=1):
    return says("tool", content, name="tide", tool_call_id=f"call0000{number}")


def encoder_for(tokenizer, **settings):
    """Return a function from a record, or its messages, to the columns of its row."""
    tokenizer, config = with_settings(tokenizer, None, chat=True, **settings)
    encoder, whole = RowEncoder(tokenizer, config), np.ones(1, bool)

    def encode(record):
        record = record if isinstance(record, dict) else {"messages": record}
        text = read_chat(functools.partial(look_up, record), config.input).to_json()
        rows = Rows(
            pa.record_batch({"index": [0]}), {"text": Ragged.from_texts([text])}, whole, whole
        )
        columns = encoder.encode(rows, Counter()).columns
        return {name: column.values.tolist() for name, column in columns.items()}

    return encode


def learned(tokenizer, row):
    """Decode each run of tokens that are in the loss."""
    runs = itertools.groupby(
        zip(row["input_ids"], row["loss_mask"], strict=True), lambda each: each[1]
    )
    return [
        tokenizer.decode([token for token, _ in run], skip_special_tokens=False)
        for flag, run in runs
        if flag
    ]
