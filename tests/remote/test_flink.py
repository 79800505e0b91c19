"""Every job on Apache Flink, with workers in processes that have only the installed wheel."""

import json
import logging
import os
import shlex
import signal
import sys
from pathlib import Path

import pytest

from beamtok import InputError, load_config, pipelines, storage
from tests.remote.folders import contents, upload

pytestmark = pytest.mark.skipif(
    "BEAMTOK_FLINK_JAR" not in os.environ, reason="run by `make test-flink`"
)
HERE = Path(__file__).parent / "flink"
CONFIG = load_config("bytelevel", vocab_size=600, shard_mb=0.004)


@pytest.fixture(scope="module")
def workers(tmp_path_factory):
    """The workers' own folder."""
    return tmp_path_factory.mktemp("workers")


@pytest.fixture(scope="module")
def flink(workers, s3_server):
    # The store's address and keys reach the workers only as Beam's options.
    variables = [f"HOME={Path.home()}", "AWS_EC2_METADATA_DISABLED=true", "NO_GCE_CHECK=true"]
    start = shlex.join(["env", "-i", *variables, sys.executable, "-I", str(HERE / "worker.py")])
    command = workers / "start"
    command.write_text(f'#!/bin/sh\ncd "$(dirname "$0")" && exec {start} "$@"\n')
    command.chmod(0o755)
    options = {
        "runner": "FlinkRunner",
        "flink_master": "[local]",
        "flink_job_server_jar": os.environ["BEAMTOK_FLINK_JAR"],
        "flink_conf_dir": HERE,
        "job_server_jvm_properties": "-XX:TieredStopAtLevel=1",
        "environment_type": "PROCESS",
        "environment_config": json.dumps({"command": str(command)}),
        "s3_endpoint_url": s3_server.endpoint,
        "s3_access_key_id": "test",
        "s3_secret_access_key": "test",
        "s3_region_name": "us-east-1",
    }
    return pipelines.Runner([f"--{name}={value}" for name, value in options.items()], workers=2)


def test_a_run_on_s3_outlives_a_killed_worker_and_gives_the_local_bytes(
    flink, workers, s3, s3_server, sample, tmp_path, caplog
):
    killed = []

    def kill_after_the_first_shard(method, path):
        if method == "PUT" and "/shards/_beamtok/parts/" in path and not killed:
            killed.append(max(workers.glob("*.pid"), key=os.path.getmtime))
            os.kill(int(killed[0].stem), signal.SIGKILL)

    s3_server.fault = kill_after_the_first_shard
    caplog.set_level(logging.INFO, "beamtok")
    inputs = upload(sample, f"{s3}/sample")
    pipelines.run(inputs, f"{s3}/out", CONFIG, runner=flink)
    pipelines.run(str(sample), str(tmp_path), CONFIG)
    assert max(workers.glob("*.pid"), key=os.path.getmtime) != killed[0]
    assert contents(f"{s3}/out") == contents(tmp_path)
    assert "Started beamtok-tokenizing-" in caplog.text


def test_shuffled_sentences_are_the_local_ones_and_verify(flink, sample, tmp_path):
    config = load_config("bytelevel", shuffle=1, shard_mb=0.004)
    pipelines.prepare(str(sample), str(tmp_path / "flink"), config, runner=flink)
    pipelines.prepare(str(sample), str(tmp_path / "local"), config)
    assert contents(tmp_path / "flink") == contents(tmp_path / "local")
    assert pipelines.verify(str(tmp_path / "flink"), runner=flink).ok


def test_a_workers_error_arrives_without_the_traces_around_it(flink, sample, tmp_path):
    folders = [str(tmp_path / name) for name in ("stories.txt", "hindi.txt")]
    for folder in folders:
        pipelines.count(str(sample / Path(folder).name), folder)
    [damaged] = (tmp_path / "hindi.txt").rglob("*.parquet")
    storage.write(str(damaged), damaged.read_bytes()[::-1])
    with pytest.raises(InputError) as failure:
        pipelines.train(folders, str(tmp_path / "out"), runner=flink)
    assert str(failure.value).startswith(str(damaged))
    assert "\n" not in str(failure.value)
