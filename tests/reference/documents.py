"""Readers that load a whole file and look at one record at a time.

Each returns the documents as (position, id, text), and the positions of the bad records.
"""

import codecs
import itertools
import json


def _numbered_lines(content):
    lines = content.removeprefix(codecs.BOM_UTF8).split(b"\n")
    return list(enumerate(lines, 1))


def _decoded(records):
    documents, rejects = [], []
    for number, raw in records:
        try:
            documents.append((number, None, raw.removesuffix(b"\r").decode()))
        except UnicodeDecodeError as error:
            rejects.append(number + raw.count(b"\n", 0, error.start))
    return documents, rejects


def lines(content):
    return _decoded((number, line) for number, line in _numbered_lines(content) if line.strip())


def paragraphs(content):
    runs = itertools.groupby(_numbered_lines(content), lambda each: bool(each[1].strip()))
    filled = [list(run) for has_text, run in runs if has_text]
    return _decoded((run[0][0], b"\n".join(line for _, line in run)) for run in filled)


def json_lines(content):
    parsed = []
    for number, line in _numbered_lines(content):
        if line.strip():
            try:
                parsed.append((number, json.loads(line.decode(errors="surrogateescape"))))
            except ValueError:
                parsed.append((number, None))
    return records(parsed)


def records(numbered):
    documents, rejects = [], []
    for number, record in numbered:
        try:
            name, text = record.get("id"), record["text"]
            text.encode()
            documents.append((number, None if name is None else str(name), text))
        except AttributeError, KeyError, UnicodeEncodeError:
            rejects.append(number)
    return documents, rejects
