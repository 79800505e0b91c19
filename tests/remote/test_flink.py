"""The installed `beamtok` command on Apache Flink, whose workers have only the installed wheel.

BEAMTOK_FLINK_CORPUS names a folder to use in place of a small corpus, and asks for a table of costs.
BEAMTOK_FLINK_KILL names the moment at which a task manager is lost: see MOMENTS.
"""

import collections
import contextlib
import os
import random
import signal
import subprocess
import sys
import threading
import time
import uuid
from pathlib import Path

import pytest

from tests.remote.flink import standalone
from tests.remote.flink.standalone import HUB, QUICK_JVM, children, until
from tests.remote.folders import contents

pytestmark = pytest.mark.skipif(
    "BEAMTOK_FLINK_JAR" not in os.environ, reason="run by `make test-flink`"
)
CORPUS = os.environ.get("BEAMTOK_FLINK_CORPUS")
JVM = [] if CORPUS else QUICK_JVM
KEEP_WORKERS = "--environment_cache_millis=15000"  # Or else each stage starts them anew.
PATIENCE = 6 * 3600 if CORPUS else 600
# The task manager that makes the nth such request is lost. `never` measures an undisturbed run.
MOMENTS = {
    "staging": ("PUT", "/shards/_beamtok/parts/", 8),
    "shuffling": ("GET", "/shards/_beamtok/files/", 8),
    "publishing": ("COPY", "/shards/data/", 8),
    "never": None,
}


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    folder = tmp_path_factory.mktemp("flink")
    with standalone.Standalone(folder, os.environ["BEAMTOK_FLINK_JAR"], JVM) as cluster:
        yield cluster


@pytest.fixture(scope="module")
def store(cluster, tmp_path_factory):
    from tests.remote.flink.store import Store

    with Store(tmp_path_factory.mktemp("s3"), HUB) as store:
        yield store


@pytest.fixture
def bucket(store):
    name = uuid.uuid4().hex
    store.client.create_bucket(Bucket=name)
    yield f"s3://{name}"
    store.before = lambda call: None


@pytest.fixture
def start(tmp_path):
    """Starts `beamtok` in a process group of its own, as a shell does."""
    launchers = []

    def start(*arguments):
        command = [Path(sys.executable).with_name("beamtok"), *arguments]
        # A test run that was started in the background ignores Ctrl-C, and its children would too.
        previous = signal.signal(signal.SIGINT, signal.default_int_handler)
        streams = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE, "text": True}
        launchers.append(subprocess.Popen(command, cwd=tmp_path, process_group=0, **streams))
        signal.signal(signal.SIGINT, previous)
        return launchers[-1]

    yield start
    for launcher in launchers:
        if launcher.poll() is None:
            os.killpg(launcher.pid, signal.SIGKILL)


def finish(launcher, status=0):
    messages = launcher.communicate(timeout=PATIENCE)[1]
    assert launcher.returncode == status, messages
    assert "Traceback" not in messages
    return messages


def flink_flags(tmp_path, *settings):
    """`settings` are lines of Flink's configuration on the launcher."""
    (tmp_path / "config.yaml").write_text("\n".join(["rest.bind-address: localhost", *settings]))
    return [
        *("--runner=FlinkRunner", "--workers=2", f"--flink_conf_dir={tmp_path}"),
        f"--flink_job_server_jar={os.environ['BEAMTOK_FLINK_JAR']}",
        KEEP_WORKERS,
        *(f"--job_server_jvm_properties={option}" for option in QUICK_JVM),
    ]


@pytest.fixture
def on_cluster(cluster, store, tmp_path):
    """Gives the flags for the standalone cluster. Only by them do workers learn of the store."""

    def flags(*settings, task_managers=1):
        cluster.have_task_managers(task_managers)
        return [
            *flink_flags(tmp_path, *settings),
            *cluster.flags,
            *(f"--s3_endpoint_url={store.endpoint}", "--s3_region_name=us-east-1"),
            *("--s3_access_key_id=test", "--s3_secret_access_key=test"),
        ]

    return flags


@contextlib.contextmanager
def job_held(cluster, store):
    """Wait for a worker's first request, and keep the job there until the block ends."""
    hosts = {each.address for each in cluster.living}
    arrived, released = threading.Event(), threading.Event()

    def hold(call):
        if call.client in hosts:
            arrived.set()
            released.wait()

    store.before = hold
    try:
        until(arrived.is_set)
        yield cluster.jobs()[-1]
    finally:
        released.set()


def assert_same(folder, local):
    ours, theirs = contents(folder), contents(local)
    assert sorted(name for name in ours | theirs if ours.get(name) != theirs.get(name)) == []


def small_corpus(sample, folder):
    words, chance = (sample / "stories.txt").read_text("utf-8").split(), random.Random(0)
    folder.mkdir()
    for name in ("a.txt", "b.txt"):
        lines = (" ".join(chance.choices(words, k=30)) for _ in range(1000))
        (folder / name).write_text("\n".join(lines), "utf-8")
    (folder / "hindi.txt").write_bytes((sample / "hindi.txt").read_bytes())
    return folder


def test_a_shuffled_run_outlives_a_lost_task_manager_and_gives_the_local_bytes(
    cluster, store, bucket, start, on_cluster, sample, tmp_path
):
    corpus = Path(CORPUS).resolve() if CORPUS else small_corpus(sample, tmp_path / "corpus")
    size = sum(path.stat().st_size for path in corpus.rglob("*") if path.is_file())
    settings = ["--shuffle=1", f"--shard-mb={min(32, size / 2**20 / 72):.4f}"]
    settings += [] if CORPUS else ["--vocab-size=600", "--documents=line"]
    finish(start("run", corpus, "-o", "local", *settings))
    assert len(list((tmp_path / "local/shards/data").rglob("*.parquet"))) > 64

    inputs, flags = store.upload(corpus, f"{bucket}/corpus"), on_cluster(task_managers=2)
    hosts, older = {each.address: each for each in cluster.living}, len(cluster.jobs())
    assert not [host for host in hosts.values() if host.sees(corpus) or host.sees(__file__)]
    moment = MOMENTS[os.environ.get("BEAMTOK_FLINK_KILL", "staging")]
    matches, lock = [], threading.Lock()

    def lose_a_task_manager(call):
        method, place, nth = moment
        if call.client in hosts and call.method == method and place in call.path:
            with lock:
                matches.append(call)
                if len(matches) == nth:
                    hosts[call.client].kill()

    if moment:
        store.before = lose_a_task_manager
    store.accounts.clear()
    began = time.monotonic()
    messages = finish(start("run", inputs, "-o", f"{bucket}/out", *settings, *flags))
    seconds, jobs = time.monotonic() - began, cluster.jobs()[older:]
    if CORPUS:
        print_costs(size, seconds, store.accounts, hosts, map(cluster.bytes_between_tasks, jobs))

    assert len(cluster.living) == (1 if moment else 2)
    assert {call.client for call in store.accounts} >= set(hosts)
    assert [job["state"] for job in jobs] == ["FINISHED"]
    assert f"Started {jobs[0]['name']}" in messages
    assert_same(store.download(f"{bucket}/out", tmp_path / "flink"), tmp_path / "local")


def test_a_filtered_deduplicated_and_sampled_dataset_has_the_local_bytes(
    store, bucket, start, on_cluster, sample, tmp_path
):
    corpus = small_corpus(sample, tmp_path / "corpus")
    (corpus / "c.txt").write_bytes((corpus / "a.txt").read_bytes())
    finish(start("train", sample, "-o", "tokenizer", "--config=lossless", "--vocab-size=600"))
    settings = ["--tokenizer=tokenizer", "--documents=line", "--shard-mb=0.1", "--dedup"]
    settings += ["--where=len(text) > 150", "--tokens=150k", "--max-repeats=2"]
    settings += ["--pack=best-fit", "--max-length=256"]
    finish(start("tokenize", corpus, "-o", "local", *settings))
    inputs = store.upload(corpus, f"{bucket}/corpus")
    finish(start("tokenize", inputs, "-o", f"{bucket}/out", *settings, *on_cluster()))
    assert_same(store.download(f"{bucket}/out", tmp_path / "flink"), tmp_path / "local")


def print_costs(size, seconds, accounts, hosts, bytes_between_tasks):
    rows, uploaded = collections.defaultdict(collections.Counter), 0
    for call, account in accounts.items():
        key = "".join(call.path.split("/", 2)[2:])
        if key.startswith("corpus"):
            area = "input"
        elif not key or "beamtok" in key:  # The lock too, and deletions in bulk, which name no key.
            area = "staging"
        else:
            area = "published"
        for row in (area, call.method), ("total", ""):
            rows[row].update(account)
        uploaded += account["written"] if call.client in hosts else 0
    print(f"\n\n| {'Area':9} | Method | Requests |   MB read | MB written |\n|---|---|--:|--:|--:|")
    for (area, method), row in sorted(rows.items()):
        amounts = (
            f"{row['requests']:8,} | {row['read'] / 1e6:9,.1f} | {row['written'] / 1e6:10,.1f}"
        )
        print(f"| {area:9} | {method:6} | {amounts} |")
    crossed = sum(host.bytes_sent() for host in hosts.values()) - uploaded
    print(f"\nInput as stored: {size / 1e6:,.1f} MB\nWall time: {seconds:,.0f} s")
    print(f"Between Flink's tasks, last attempts only: {sum(bytes_between_tasks) / 1e6:,.1f} MB")
    print(f"Sent by task managers, less uploads to S3: {crossed / 1e6:,.1f} MB")


@pytest.mark.parametrize(
    ("send", "sent", "status"),
    [(os.kill, signal.SIGTERM, 143), (os.killpg, signal.SIGINT, 130)],
    ids=["SIGTERM", "Ctrl-C"],  # A terminal signals the whole group, and so the job server too.
)
def test_a_signal_cancels_the_job(
    send, sent, status, cluster, store, bucket, start, on_cluster, sample
):
    inputs = store.upload(sample, f"{bucket}/sample")
    # The second case finds an older job of the same name.
    launcher = start("prepare", inputs, "-o", f"{bucket}/out", "--job_name=mine", *on_cluster())
    with job_held(cluster, store) as job:
        [job_server] = children(launcher.pid)
        send(launcher.pid, sent)
        assert "did not confirm" not in finish(launcher, status)
        until(lambda: cluster.ask(f"jobs/{job['jid']}/status")["status"] == "CANCELED")
    assert job["name"] == "mine"
    assert not Path(f"/proc/{job_server}").exists()


def test_a_cut_link_a_dead_job_server_and_a_dead_worker_are_no_failure(
    cluster, store, bucket, start, on_cluster, sample, tmp_path
):
    finish(start("prepare", sample, "-o", "local"))
    # So the job server gives up at once, and calls the job failed.
    flags = on_cluster("rest.retry.max-attempts: 0")
    flags.remove(KEEP_WORKERS)  # Each retry would get the dead one.
    launcher = start("prepare", store.upload(sample, f"{bucket}/in"), "-o", f"{bucket}/out", *flags)
    with job_held(cluster, store):
        cluster.cut_link()
        time.sleep(5)
        cluster.restore_link()
        time.sleep(3)  # Long enough to be told so.
        [job_server] = children(launcher.pid)
        workers = [worker for host in cluster.living for worker in host.workers()]
        assert workers
        for process in (job_server, *workers):
            os.kill(process, signal.SIGKILL)
    finish(launcher)
    assert_same(store.download(f"{bucket}/out", tmp_path / "flink"), tmp_path / "local")


def test_a_workers_error_arrives_without_the_traces_around_it(
    store, bucket, start, on_cluster, sample, tmp_path
):
    names = ["stories.txt", "hindi.txt"]
    for name in names:
        finish(start("count", sample / name, "-o", f"counts/{name}"))
    [damaged] = (tmp_path / "counts/hindi.txt").rglob("*.parquet")
    damaged.write_bytes(damaged.read_bytes()[::-1])
    counts = store.upload(tmp_path / "counts", f"{bucket}/counts")
    folders = [f"{counts}/{name}" for name in names]
    messages = finish(start("train", *folders, "-o", f"{bucket}/out", *on_cluster()), status=1)
    assert messages.splitlines()[-1].startswith(f"Error: {bucket}/{damaged.relative_to(tmp_path)}")


def test_an_embedded_cluster_shuffles_and_verifies_in_a_shared_folder(start, sample, tmp_path):
    settings = ["--shuffle=1", "--shard-mb=0.004"]
    finish(start("prepare", sample, "-o", "local", *settings))
    standalone.copy_kernels(tmp_path)
    flags = [*flink_flags(tmp_path), "--flink_master=[local]"]
    processes = ["--environment_type=PROCESS", standalone.write_worker_command(tmp_path)]
    finish(start("prepare", sample, "-o", "flink", *settings, *flags, *processes))
    assert_same(tmp_path / "flink", tmp_path / "local")
    finish(start("verify", "flink", *flags))  # Its workers are threads of the launcher.
