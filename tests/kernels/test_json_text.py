import itertools
import json
import random

import numpy as np

from beamtok.kernels import json_text
from beamtok.kernels.gather import SLACK
from tests.random_texts import FRAGMENTS, random_text

PIECES = [*FRAGMENTS, *'"\\/\b[]{}:', "w" * 59, '"text": "']


def random_record(rng):
    text, other = (random_text(rng, rng.randrange(20), PIECES) for _ in range(2))
    fields = [("text", text), ("id", "text"), ("inner", [{"text": other}]), (other + "x", 1.5)]
    return dict(rng.sample(fields, len(fields)))


def lift(content, count):
    rest, texts = np.empty((2, len(content) + SLACK), np.uint8)
    data, key = (np.frombuffer(each, np.uint8) for each in (content, b'"text"'))
    size = json_text.lift_texts(data, key, rest, texts, offsets := np.empty(count + 1, np.int32))
    if size == json_text.INVALID:
        return None
    return rest[:size].tobytes(), [
        texts[a:b].tobytes().decode() for a, b in itertools.pairwise(offsets)
    ]


def test_lifting_leaves_the_records_with_empty_texts():
    rng = random.Random(0)
    for _ in range(300):
        records = [random_record(rng) for _ in range(rng.randrange(5))]
        style = {"ensure_ascii": rng.random() < 0.5, "separators": (",", rng.choice([":", " : "]))}
        full, emptied = (
            "\n".join(json.dumps(record | change, **style) for record in records).encode()
            for change in ({}, {"text": ""})
        )
        assert lift(full, len(records)) == (emptied, [record["text"] for record in records])
        assert lift(full, len(records) + 1) is None
        assert not records or lift(full, len(records) - 1) is None


def test_a_string_is_lifted_only_if_python_reads_it_as_unicode_text():
    rng = random.Random(1)
    pieces = ["\\", "\\u", "\\ud83d", "\\uDE00", "00e9", "g", "n", "/", "\t", "w" * 50]
    for _ in range(3000):
        string = '"' + random_text(rng, rng.randrange(5), pieces) + '"' * (rng.random() < 0.9)
        try:
            expected = [json.loads(string).encode().decode()]
        except ValueError:
            expected = None
        found = lift(b'{"text":' + string.encode(), 1)
        assert (found and found[1]) == expected, string


def test_the_records_of_arrays_are_found_wherever_the_text_ends():
    rng = random.Random(2)
    for _ in range(300):
        others = [None, -1.5e-7, "]", [[]]]
        values = [rng.choice([random_record(rng), *others]) for _ in range(rng.randrange(6))]
        content = (json.dumps(values, indent=rng.choice([None, 1])) + "\n").encode() * 2
        found, place, start = [], json_text.OUTSIDE, 0
        for end in (rng.randrange(len(content)), len(content)):
            piece, (starts, ends) = content[start:end], np.empty((2, len(content)), np.int32)
            text, is_last = np.frombuffer(piece, np.uint8), end == len(content)
            count, used, place = json_text.find_records(
                text, len(text), is_last, place, starts, ends
            )
            found += [json.loads(piece[starts[each] : ends[each]]) for each in range(count)]
            start += used
        assert (found, place, start) == (values * 2, json_text.OUTSIDE, len(content))
