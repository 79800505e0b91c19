"""S3 against moto's server, and Cloud Storage against an emulator."""

import gzip
import os
import random
import time
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from beamtok import Tokenizer, load_config, open_shards, pipelines, storage
from beamtok.cli.main import invoke
from beamtok.storage.remote import _connect
from tests.remote.folders import contents, upload

pytestmark = pytest.mark.skipif(
    "BEAMTOK_CLOUD" not in os.environ, reason="run by `make test-cloud`"
)
CONFIG = load_config("bytelevel", vocab_size=600, shard_mb=0.01)


@pytest.fixture
def impatient(monkeypatch):
    """Keep boto3 from waiting between its tries."""
    monkeypatch.setattr("botocore.endpoint.time.sleep", lambda seconds: None)


def names(files):
    return sorted(file.path.split("/", 3)[3] for file in files)


def test_files_are_written_moved_and_deleted(bucket):
    store = storage.store_for(bucket)
    storage.write(f"{bucket}/a/empty", b"")
    storage.write(f"{bucket}/a/[नदी] +%20?.gz", memoryview(b"not packed"))
    storage.write(f"{bucket}/ab", b"beside the folder")
    store.move(f"{bucket}/a/[नदी] +%20?.gz", f"{bucket}/a/b/moved")
    assert names(store.walk(f"{bucket}/a")) == ["a/b/moved", "a/empty"]
    assert storage.read(f"{bucket}/a/b/moved") == b"not packed"
    assert storage.read(f"{bucket}/a/empty") == store.open(f"{bucket}/a/empty").read() == b""
    assert store.info(f"{bucket}/a") is store.info(bucket) is storage.read(f"{bucket}/a") is None
    store.delete([f"{bucket}/missing"])
    store.delete_folder(f"{bucket}/a")
    assert names(store.walk(bucket)) == ["ab"]


def test_a_run_gives_the_local_bytes_and_a_rerun_rewrites_nothing(bucket, sample, tmp_path):
    inputs, output = upload(sample, f"{bucket}/sample"), f"{bucket}/out"
    pipelines.run(inputs, output, CONFIG)
    pipelines.run(str(sample), str(tmp_path), CONFIG)
    assert contents(output) == contents(tmp_path)

    store, written = storage.store_for(output), []
    with pytest.MonkeyPatch.context() as patch:
        for method in ("write", "move"):
            original = getattr(type(store), method)

            def spy(self, *arguments, original=original):
                written.append(arguments[0])
                original(self, *arguments)

            patch.setattr(type(store), method, spy)
        pipelines.run(inputs, output, CONFIG)
    assert [path for path in written if "/lanes/" not in path and "-lock" not in path] == []
    assert pipelines.verify(f"{output}/shards").ok
    assert Tokenizer.load(output).fingerprint == Tokenizer.load(str(tmp_path)).fingerprint
    first, local_first = (next(iter(open_shards(place))) for place in (output, tmp_path))
    assert first["input_ids"].tolist() == local_first["input_ids"].tolist()


def test_compressed_csv_and_parquet_inputs_read_as_local_ones(bucket, sample, tmp_path):
    (inputs := tmp_path / "in").mkdir()
    lines = [line for line in (sample / "stories.txt").read_text().splitlines() if line]
    (inputs / "a.jsonl.gz").write_bytes(gzip.compress((sample / "world.jsonl").read_bytes()))
    (inputs / "b.csv").write_text('text\n"One,\ntwo."\nThree.\n')
    pq.write_table(pa.table({"text": lines}), inputs / "c.parquet", row_group_size=20)
    config = load_config("bytelevel", shuffle=3, shard_mb=0.004)
    pipelines.prepare(f"{upload(inputs, f'{bucket}/in')}/*.*", f"{bucket}/out", config)
    pipelines.prepare(str(inputs), str(tmp_path / "out"), config)
    assert contents(f"{bucket}/out") == contents(tmp_path / "out")


def test_an_edit_of_the_same_size_is_noticed(bucket):
    for text in (b"One text.\n", b"Two texts\n"):
        storage.write(f"{bucket}/in.txt", text)
        assert pipelines.prepare(f"{bucket}/in.txt", f"{bucket}/out").published
    [shard] = storage.store_for(bucket).walk(f"{bucket}/out/data")
    rows = pq.read_table(pa.BufferReader(storage.read(shard.path)))
    assert rows["text"].to_pylist() == ["Two texts"]


def test_listings_go_past_a_thousand_keys(s3):
    paths = [f"{s3}/many/{number:04}.txt" for number in range(1005)]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(storage.write, paths, [b"x"] * len(paths)))
    store = storage.store_for(s3)
    assert [file.path for file in store.walk(f"{s3}/many")] == paths
    assert len(store.glob(s3, "many/*4.txt")) == 101


def test_a_glob_lists_only_the_folders_that_can_match(bucket, monkeypatch):
    for name in ("a.txt", "en/b.txt", "en/raw/c.txt", "hi/d.txt", "hi/e.csv", "hi/x.txt/f"):
        storage.write(f"{bucket}/{name}", b"x")
    store, listed = storage.store_for(bucket), []
    original = store.with_prefix

    def spy(*arguments):
        listed.extend(entries := list(original(*arguments)))
        return entries

    monkeypatch.setattr(store, "with_prefix", spy)
    assert names(store.glob(bucket, "*/*.txt")) == ["en/b.txt", "hi/d.txt", "hi/x.txt/f"]
    assert "c.txt" not in str(listed)
    assert names(store.glob(bucket, "en/**/*.txt")) == ["en/b.txt", "en/raw/c.txt"]


def test_a_small_read_fetches_a_small_range(s3, s3_server):
    content = random.Random(1).randbytes(3 << 20)
    storage.write(f"{s3}/big", content)
    with storage.store_for(s3).open(f"{s3}/big") as file:
        file.seek(1 << 20)
        assert file.read(10) + file.read(10) == content[1 << 20 :][:20]
    assert [each[2] for each in s3_server.requests if each[0] == "GET"] == ["bytes=1048576-1114111"]


def test_an_object_that_is_replaced_in_mid_read_is_an_error(bucket):
    storage.write(f"{bucket}/file", b"old")
    with storage.store_for(bucket).open(f"{bucket}/file") as file:
        storage.write(f"{bucket}/file", b"new")
        with pytest.raises(OSError, match="Precondition"):
            file.read()


@pytest.mark.usefixtures("impatient")
def test_requests_that_fail_now_and_then_change_nothing(s3, s3_server, sample, tmp_path):
    inputs, rng, last_failed = upload(sample, f"{s3}/sample"), random.Random(1), {}

    def fault(method, path):
        last_failed[method, path] = not last_failed.get((method, path))
        is_download = method == "GET" and "/sample/" in path
        faults = [500, 503, "cut short"] if is_download else [500, 503]
        return last_failed[method, path] and rng.choice(faults)

    s3_server.fault = fault
    pipelines.count(inputs, f"{s3}/out", CONFIG)
    pipelines.count(str(sample), str(tmp_path), CONFIG)
    assert contents(f"{s3}/out") == contents(tmp_path)


@pytest.mark.usefixtures("impatient")
@pytest.mark.parametrize(
    ("method", "place"),
    [
        ("PUT", "/_beamtok/parts/"),
        ("PUT", "/data/"),
        ("DELETE", "/_beamtok/files/"),  # Between the copy and the deletion that make up a move.
        ("PUT", "/_manifest.json"),
    ],
)
def test_a_run_that_the_store_breaks_off_is_made_good_by_the_next(
    method, place, s3, s3_server, sample, tmp_path, capsys
):
    pipelines.prepare(str(sample / "hindi.txt"), f"{s3}/out")
    s3_server.fault = lambda *request: request[0] == method and place in request[1] and 500
    command = ["prepare", str(sample), "-o"]
    assert invoke([*command, f"{s3}/out"]) == 1
    assert f"Error: {s3}/out/" in capsys.readouterr().err
    s3_server.fault = lambda *_: None
    assert invoke([*command, f"{s3}/out"]) == invoke([*command, str(tmp_path)]) == 0
    assert contents(f"{s3}/out") == contents(tmp_path)


def test_a_refused_listing_does_not_pass_for_an_empty_folder(s3, s3_server):
    s3_server.fault = lambda *_: 403
    with pytest.raises(OSError, match="No luck"):
        storage.store_for(s3).walk(f"{s3}/in")


def test_a_missing_bucket_is_named(bucket, tmp_path, capsys):
    assert invoke(["prepare", f"{bucket}-missing/in", "-o", str(tmp_path)]) == 1
    assert f"Error: {bucket}-missing/in" in capsys.readouterr().err


def test_keys_that_are_no_tidy_paths_are_listed_and_read(s3):
    keys = ["in/./dot.txt", "in//doubled.txt", "in/tab\t.txt"]
    for key in (*keys, "in/marker/"):
        storage.write(f"{s3}/{key}", b"x" * (key in keys))
    files = storage.store_for(s3).walk(f"{s3}/in")
    assert names(files) == keys
    assert {storage.read(file.path) for file in files} == {b"x"}


@pytest.mark.parametrize(
    "seconds",
    [
        0.6,
        pytest.param(
            60, marks=pytest.mark.skipif("BEAMTOK_SLOW" not in os.environ, reason="takes a minute")
        ),
    ],
)
def test_a_job_outlasts_a_minute_of_503s(
    seconds, bucket, server, sample, tmp_path, command, request
):
    inputs, failures = upload(sample, f"{bucket}/sample"), []

    def fault(method, path):
        now = time.monotonic()
        if now < failures[0] + seconds if failures else "_beamtok/files/" in path:
            failures.append(now)
            return 503
        return None

    server.fault = fault
    if seconds == 60:
        assert command("prepare", inputs, "-o", f"{bucket}/out").wait() == 0
    else:
        request.getfixturevalue("brisk")
        pipelines.prepare(inputs, f"{bucket}/out")
    assert len(failures) > 5
    pipelines.prepare(str(sample), str(tmp_path))
    assert contents(f"{bucket}/out") == contents(tmp_path)


@pytest.mark.usefixtures("impatient")
def test_aws_max_attempts_limits_the_tries(s3, s3_server, gateway, monkeypatch):
    monkeypatch.setenv("AWS_MAX_ATTEMPTS", "2")
    gateway(lambda environ: None)
    s3_server.fault = lambda *_: 503
    with pytest.raises(OSError, match="No luck"):
        storage.read(f"{s3}/file")
    assert len(s3_server.requests) == 2


def test_a_store_may_refuse_bulk_deletes_without_content_md5(s3, gateway, sample):
    def screen(environ):
        is_refused = "delete" in environ["QUERY_STRING"] and "HTTP_CONTENT_MD5" not in environ
        return is_refused and (400, "MissingContentMD5")

    gateway(screen)
    assert invoke(["prepare", str(sample), "-o", f"{s3}/out"]) == 0
    assert storage.store_for(s3).walk(f"{s3}/out/_beamtok") == []


def test_a_public_s3_bucket_needs_no_credentials(
    s3, gateway, sample, tmp_path, command, monkeypatch, capsys
):
    def screen(environ):
        if "HTTP_AUTHORIZATION" in environ or environ["REQUEST_METHOD"] not in ("GET", "HEAD"):
            return 403, "AccessDenied"
        environ["HTTP_AUTHORIZATION"] = "public"  # moto's objects are private.
        return None

    inputs = upload(sample, f"{s3}/sample")
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
    gateway(screen)
    assert command("prepare", inputs, "-o", tmp_path / "public").wait() == 0
    pipelines.prepare(str(sample), str(tmp_path / "local"))
    assert contents(tmp_path / "public") == contents(tmp_path / "local")
    assert invoke(["prepare", inputs, "-o", f"{s3}/out"]) == 1
    assert "no AWS credentials were found" in capsys.readouterr().err


def test_a_public_gs_bucket_needs_no_credentials(gs, gcs_server, tmp_path, monkeypatch, request):
    from google.auth._default import default

    storage.write(f"{gs}/file", b"public")
    # With STORAGE_EMULATOR_HOST the client would not look for credentials.
    emulator = os.environ["STORAGE_EMULATOR_HOST"]
    monkeypatch.delenv("STORAGE_EMULATOR_HOST")
    monkeypatch.setattr("google.cloud.storage.client._get_api_endpoint_override", lambda: emulator)
    monkeypatch.setattr("google.auth.default", default)
    monkeypatch.setenv("CLOUDSDK_CONFIG", str(tmp_path))
    _connect.cache_clear()
    request.addfinalizer(_connect.cache_clear)
    assert storage.read(f"{gs}/file") == b"public"
    gcs_server.fault = lambda *_: 403
    with pytest.raises(OSError, match="default credentials were not found"):
        storage.read(f"{gs}/file")


def test_wrong_credentials_are_not_retried(s3, gateway, tmp_path, capsys):
    requests = []
    gateway(lambda environ: requests.append(environ) or (403, "InvalidAccessKeyId"))
    assert invoke(["prepare", f"{s3}/in/*.txt", "-o", str(tmp_path)]) == 1
    assert f"Error: {s3}/in" in capsys.readouterr().err
    assert len(requests) <= 3


def test_a_missing_output_bucket_is_not_blamed_on_the_lease(s3, sample, capsys):
    assert invoke(["prepare", str(sample), "-o", f"{s3}-missing/out"]) == 1
    assert "bucket does not exist" in capsys.readouterr().err


def test_a_folder_that_is_sent_without_an_etag_is_no_file(s3, monkeypatch):
    monkeypatch.setattr(storage.store_for(s3), "_download", lambda path: (b"", '""'))
    assert storage.read(f"{s3}/folder") is None
