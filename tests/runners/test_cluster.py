"""Beam's options, what workers get, and waiting for a job. tests/remote has the real runners."""

import re
import threading
import tomllib
import zipfile
from importlib import metadata
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from beamtok import BeamtokError, UsageError
from beamtok.runners.beam_options import beam_options
from beamtok.runners.cluster import Cluster, LostContact, build_wheel
from beamtok.runners.context import Context

ROOT = Path(__file__).parents[2]
DATAFLOW = "--runner=DataflowRunner --project=p --region=r --temp_location=gs://bucket/tmp"


def options_of(flags, workers=None):
    return beam_options(flags.split(), workers, cores=2).get_all_options()


def cluster_of(flags=""):
    return Cluster(beam_options(["--runner=FlinkRunner", *flags.split()], None, cores=2))


@pytest.mark.parametrize("flags", ["", "--runner=DirectRunner", "--runner direct"])
def test_the_direct_runner_never_means_prism(flags):
    assert options_of(flags)["runner"] == "FnApiRunner"


def test_beams_own_option_outranks_workers():
    assert options_of("--direct_num_workers=1", workers=3)["direct_num_workers"] == 1
    assert options_of("--runner=flink", workers=3)["parallelism"] == 3


@pytest.mark.parametrize(
    ("flags", "first", "most"),
    [
        ("", 7, 7),
        ("--max_num_workers=20", 7, 20),
        ("--max_num_workers=3", 3, 3),
        ("--num_workers=2", 2, 7),
        ("--num_workers=9", 9, 9),
    ],
)
def test_dataflow_starts_with_the_workers_asked_for(flags, first, most, monkeypatch):
    monkeypatch.setattr("beamtok.runners.beam_options._check_dataflow", lambda _: None)
    options = options_of(f"{DATAFLOW} {flags}", workers=7)
    assert (options["num_workers"], options["max_num_workers"]) == (first, most)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--runner=FlinkRuner", "Did you mean FlinkRunner"),
        ("--flink_mastr=x", "Did you mean --flink_master"),
        ("--parallelism=many", "--parallelism: invalid int"),
        ("--dry_run=true", "Did you mean --dry-run"),
        ("--template_location=x", "needs --runner DataflowRunner"),
        ("--runner=PortableRunner", "needs --job_endpoint"),
        ("--runner=DataflowRunner --project=p", "needs --region and --temp_location"),
        ("--runner=DataflowRunner --project=p --region=r --temp_location=/tmp", "gs://"),
    ],
)
def test_wrong_options_are_refused_at_once(flags, message):
    with pytest.raises(UsageError, match=message):
        options_of(flags)


@pytest.mark.parametrize(
    ("flags", "name"), [("", "beamtok-run-[0-9a-f]{8}"), ("--job_name=a", "a")]
)
def test_a_job_has_the_name_given_or_a_new_one(flags, name):
    options = cluster_of(flags).new_pipeline("run").options
    assert re.fullmatch(name, options.get_all_options()["job_name"])


@pytest.mark.parametrize(
    ("flags", "ships"),
    [
        ("--flink_master=localhost:1", True),
        ("--flink_master=[local]", False),
        ("--flink_master=localhost:1 --environment_type=EXTERNAL --environment_config=x", False),
    ],
)
def test_only_workers_from_beams_stock_image_get_a_wheel(flags, ships):
    options = cluster_of(flags).new_pipeline("run").options
    assert bool(options.get_all_options()["extra_packages"]) == ships


def test_the_wheel_has_the_data_files_and_this_machines_versions(tmp_path):
    wheel = build_wheel(tmp_path)
    [packed] = metadata.distributions(path=[str(wheel)])
    assert sorted(map(str, packed.files)) == sorted(zipfile.ZipFile(wheel).namelist())
    assert "beamtok/configs/presets/cased.toml" in map(str, packed.files)
    for name in ("apache-beam", "numba", "pyarrow"):
        assert f"{name}=={metadata.version(name)}" in packed.requires
    assert not [pin for pin in packed.requires if pin.startswith("pytest")]


def test_the_image_pins_every_library_that_decides_ids():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    needed = [*project["dependencies"], *project["optional-dependencies"]["hf"], "llvmlite"]
    lines = (ROOT / "constraints.txt").read_text("utf-8").split()
    pins = {canonicalize_name(name): pin for name, pin in (line.split("==") for line in lines)}
    assert {canonicalize_name(Requirement(each).name) for each in needed} <= set(pins)
    dockerfile = (ROOT / "deploy" / "Dockerfile").read_text("utf-8")
    assert f"ARG BEAM={pins['apache-beam']}\n" in dockerfile
    assert "ARG CONSTRAINTS=constraints.txt\n" in dockerfile
    assert all("--constraint" in line for line in re.findall("pip install.*", dockerfile))


class Job:
    """Gives each state in turn, then repeats the last. It raises errors and calls functions."""

    def __init__(self, *states, report=""):
        self._states, self._report, self.is_cancelled = list(states), report, False

    @property
    def state(self):
        state = self._states.pop(0) if self._states[1:] else self._states[0]
        if isinstance(state, Exception):
            raise state
        return state() if callable(state) else state

    def wait_until_finish(self):
        raise RuntimeError(self._report)

    def cancel(self):
        self.is_cancelled = True


@pytest.fixture
def wait(monkeypatch):
    for name, seconds in {"POLL": 0.005, "TICK": 0.005, "PATIENCE": 0.5}.items():
        monkeypatch.setattr(f"beamtok.runners.cluster._{name}_SECONDS", seconds)

    def wait(job, tick=lambda: None):
        cluster = cluster_of("--job_name=mine")
        pipeline = cluster.new_pipeline("run")
        pipeline.run = lambda: job
        cluster.wait(cluster.submit(pipeline), tick)

    return wait


def test_waiting_ticks_on_through_a_passing_loss_of_contact(wait):
    ticks = []
    wait(Job("RUNNING", *[ConnectionError()] * 5, "RUNNING", "DONE"), lambda: ticks.append(1))
    assert ticks


def test_patience_runs_from_the_last_answer(wait):
    wait(Job(*["RUNNING"] * 120, ConnectionError(), "DONE"))


@pytest.mark.parametrize(
    "silence", [ConnectionError(), lambda: threading.Event().wait(5)], ids=["refused", "hanging"]
)
def test_a_lasting_loss_of_contact_neither_fails_nor_cancels_the_job(silence, wait):
    job = Job("RUNNING", silence)
    with pytest.raises(LostContact, match=r"may still be running.* mine$"):
        wait(job)
    assert not job.is_cancelled


@pytest.mark.parametrize("reason", [KeyboardInterrupt, SystemExit, BeamtokError])
def test_whatever_ends_the_wait_cancels_the_job(reason, wait):
    def tick():
        raise reason

    job = Job("RUNNING")
    with pytest.raises(reason):
        wait(job, tick)
    assert job.is_cancelled


def test_a_job_that_someone_else_cancels_is_not_done(wait):
    with pytest.raises(BeamtokError, match="ended as CANCELLED"):
        wait(Job("RUNNING", "CANCELLED"))


def test_a_remote_workers_message_survives_the_runners_report(wait):
    message = 'नदी.txt has "two"\nlines.'
    elsewhere = Context("job", None, False, None, output="out")
    with pytest.raises(RuntimeError) as raised, elsewhere.running():
        raise UsageError(message)
    with pytest.raises(UsageError) as explained:
        wait(Job("FAILED", report=f"java.lang.Error: {raised.value!r}\n\tat Somewhere.java:1"))
    assert str(explained.value) == message


def test_another_failure_is_cut_down_to_its_cause(wait):
    report = "Traceback:\n  File x\nModuleNotFoundError: No module named 'beamtok'\n\tat X.java:1"
    with pytest.raises(BeamtokError, match=r"^The job failed: ModuleNotFoundError: .*'beamtok'\n"):
        wait(Job("FAILED", report=report))
