import base64
import gzip
import io
import json

import pyarrow as pa
import pyarrow.feather
import pyarrow.parquet as pq
import pytest

from beamtok import storage
from tests.corpora import files_in, read_documents, some_jsonl, texts_of

CONTENT = some_jsonl(0, 2000)
TEXTS = [json.loads(line)["text"] for line in CONTENT.splitlines()]


@pytest.mark.parametrize("quirk", ["", "no ranges", "no length", "no etag", "encodes"])
def test_files_are_read_from_any_server(quirk, server):
    parquet, feather = io.BytesIO(), io.BytesIO()
    pq.write_table(pa.table({"text": TEXTS}), parquet)
    pyarrow.feather.write_feather(pa.table({"text": TEXTS}), feather)
    server.quirks = {quirk}
    server.files = {
        "/a.jsonl": CONTENT,
        "/a.jsonl.gz": CONTENT if quirk == "encodes" else gzip.compress(CONTENT),
        "/a.parquet": parquet.getvalue(),
        "/a.feather": feather.getvalue(),
        "/empty.txt": b"",
    }
    for path in server.files:
        texts = texts_of(f"{server.url}/moved{path}?download=1", shard_mb=0.1, workers=2)
        assert texts == ([] if "empty" in path else TEXTS)


@pytest.mark.parametrize("quirk", ["", "no ranges"])
def test_requests_that_fail_or_break_off_are_repeated(quirk, server):
    server.files, server.quirks = {"/a.jsonl": CONTENT}, {quirk}
    server.faults = [503, "break", 429, None, None, "break", 500, "break"]
    assert texts_of(f"{server.url}/a.jsonl") == TEXTS


def test_a_file_that_is_replaced_in_mid_read_is_an_error(server):
    server.files["/a.jsonl"] = CONTENT
    with storage.store_for(url := f"{server.url}/a.jsonl").open(url) as file:
        file.read(10)
        server.files["/a.jsonl"] = CONTENT.upper()
        with pytest.raises(OSError, match="changed while"):
            file.read()


def test_urls_that_differ_only_in_their_query_are_different_files(server):
    server.files = {"/get?id=1": b"one\n", "/get?id=2": b"two\n"}
    documents, _ = read_documents(
        *(server.url + path for path in server.files), group_by_input=True
    )
    assert [each["text"] for each in documents] == ["one", "two"]
    assert [each["source"] for each in documents] == ["get#1", "get#2"]
    assert len({each["_group"] for each in documents}) == 2


@pytest.mark.parametrize("quirk", ["no etag", "one etag", "no ranges"])
def test_a_rerun_notices_other_content_of_the_same_size(quirk, server, command, tmp_path):
    server.quirks = {quirk}
    for content in (b"one\n", b"two\n"):
        server.files["/a.txt"] = content
        assert command("prepare", f"{server.url}/a.txt", "-o", tmp_path)["parts_made"] == 1


def test_a_rerun_goes_by_the_etag_and_secrets_are_kept_nowhere(server, command, tmp_path):
    def prepare(signature):
        url = server.url.replace("//", "//me:SECRET@") + f"/a.jsonl?Signature=SECRET/{signature}"
        server.sent = 0
        return command("prepare", url, "-o", tmp_path, "--config", "lossless")

    server.files["/a.jsonl"] = CONTENT * 10
    first, second = prepare(1), prepare(2)
    assert (first["written"], second["tasks_to_do"], second["published"]) == (20_000, 0, False)
    assert server.sent < len(CONTENT) * 5
    password = f"Basic {base64.b64encode(b'me:SECRET').decode()}"
    assert server.requests[-1] == ("/a.jsonl?Signature=SECRET/2", password)
    stored = b"".join([*files_in(tmp_path).values(), json.dumps([first, second]).encode()])
    assert b"SECRET" not in stored
    assert b"packed" not in stored
    assert command("verify", tmp_path)["reencoded_rows"]


@pytest.mark.parametrize(
    ("name", "faults", "cause"),
    [
        ("gone.txt", [], " was not found"),
        ("a.jsonl", [403], ": The server answered with status 403"),
        ("a.jsonl", ["break"] * 4, ": The download failed"),
        ("a.jsonl", [], ' has no field "text"'),
        ("a.txt", [], ": The server sent a web page"),
        ("a.txt.gz", [], " is truncated"),
    ],
)
def test_errors_name_the_url_without_its_secrets(name, faults, cause, server, command, tmp_path):
    server.files = {"/a.jsonl": b'{"a": 1}', "/a.txt": b"\n<!DOCTYPE html>", "/a.txt.gz": b"\x1f"}
    server.faults = faults
    url = server.url.replace("//", "//me:SECRET@") + f"/{name}?key=SECRET"
    error = command("prepare", url, "-o", tmp_path)["error"]
    assert error.startswith(f"{server.url}/{name}{cause}")
    assert "SECRET" not in error


def test_it_cannot_be_an_output(server, command, sample):
    for name in ("prepare", "train", "run"):
        assert "only reads http://" in command(name, sample, "-o", f"{server.url}/out")["error"]
    assert not server.requests
