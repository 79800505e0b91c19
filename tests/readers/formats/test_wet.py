import gzip
import random

import pytest

from beamtok.errors import InputError
from tests.corpora import prose, read_documents, texts_of, write


def wet_record(text, number=0, kind="conversion"):
    language = "WARC-Identified-Content-Language: eng,hin\r\n" * (number % 2)
    return (
        f"WARC/1.0\r\nWARC-Type: {kind}\r\nWARC-Target-URI: https://example.org/{number}\r\n"
        f"WARC-Date: 2024-05-18T01:58:10Z\r\nWARC-Record-ID: <urn:uuid:{number}>\r\n{language}"
        f"Content-Type: text/plain\r\nContent-Length: {len(text.encode())}\r\n\r\n{text}\r\n\r\n"
    ).encode()


RNG = random.Random(0)
TEXTS = [prose(RNG, 40) + "\n" for _ in range(60)] + ["WARC/1.0\r\n\r\nWARC-Type: warcinfo\r\n"]
RECORDS = [wet_record("isPartOf: a crawl\r\n", kind="warcinfo")] + [
    wet_record(text, number) for number, text in enumerate(TEXTS)
]


@pytest.mark.parametrize("name", ["a.warc.wet", "a.warc.wet.gz"])
def test_each_page_is_a_document_and_its_headers_are_fields(name, tmp_path):
    members = map(gzip.compress, RECORDS) if name.endswith(".gz") else RECORDS
    path = write(tmp_path / name, b"".join(members))
    kept = ["url", "date", "language", "content-length:int"]
    documents, rejects = read_documents(path, keep_columns=kept, shard_mb=0.002, workers=3)
    assert ([each["text"] for each in documents], rejects) == (TEXTS, [])
    assert documents[1].items() >= {
        "id": "<urn:uuid:1>",
        "url": "https://example.org/1",
        "date": "2024-05-18T01:58:10Z",
        "language": "eng,hin",
        "content-length": len(TEXTS[1].encode()),
    }.items()  # fmt: skip
    documents, _ = read_documents(path, id_field="WARC-Target-URI", group_by="language")
    assert (documents[0]["id"], documents[0]["_group"]) == ("https://example.org/0", None)


def test_a_file_that_ends_anywhere_inside_a_record_is_an_error(tmp_path):
    record = wet_record("Tea.\n", 1)
    for size in range(1, len(record)):
        with pytest.raises(InputError, match=r"a\.wet is truncated"):
            texts_of(write(tmp_path / "a.wet", record + record[:size]))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (wet_record("<html>", kind="response"), "type 'response'.*WET files"),
        (b"".join(RECORDS).replace(b"\r\n", b"\n"), "not WET"),
        (gzip.compress(RECORDS[1]), "is compressed"),
    ],
    ids=["warc", "lf", "gzip"],
)
def test_other_content_is_refused(content, cause, tmp_path):
    with pytest.raises(InputError, match=cause):
        texts_of(write(tmp_path / "a.wet", content))


def test_a_page_that_is_not_utf8_is_rejected_alone(tmp_path):
    content = wet_record("a") + wet_record("é").replace("é".encode(), b"\xff\xff") + wet_record("b")
    documents, rejects = read_documents(write(tmp_path / "a.wet", content))
    assert ([each["text"] for each in documents], rejects[0].position) == (["a", "b"], 2)
