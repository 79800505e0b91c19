import threading
import zipfile
from importlib import metadata

import apache_beam as beam
import msgspec
import pytest

from beamtok import BeamtokError, InputError, UsageError
from beamtok.pipelines import Runner
from beamtok.runners.cluster import Cluster
from beamtok.runners.shipping import build_wheel
from beamtok.transforms.lanes import Plan, RunLanes, deal
from beamtok.transforms.watching import watched


class Item(msgspec.Struct):
    cost: int


_both_started = threading.Barrier(2)


def double(item, advance):
    return 2 * item.cost


def meet(item, advance):
    return _both_started.wait(timeout=60)


def fail_or_go_on_forever(item, advance):
    while item.cost:
        advance(0)
    raise InputError("Not this one.")


@pytest.mark.parametrize("plan_file_bytes", [1, 1 << 20])
def test_results_come_in_the_order_of_the_items(plan_file_bytes, tmp_path, monkeypatch):
    monkeypatch.setattr("beamtok.transforms.lanes._PLAN_FILE_BYTES", plan_file_bytes)
    items = list(map(Item, [3, 9, 1, 0, 7]))
    assert Runner(workers=2).map("Test", double, items, int, str(tmp_path)) == [6, 18, 2, 0, 14]
    assert [path for path in tmp_path.rglob("*") if path.is_file()] == []


def test_local_workers_run_at_the_same_time(tmp_path):
    """Beam does not promise this of its in-memory mode."""
    arrivals = Runner(workers=2).map("Test", meet, [Item(1), Item(1)], int, str(tmp_path))
    assert sorted(arrivals) == [0, 1]


def test_one_workers_error_stops_the_others(tmp_path):
    with pytest.raises(InputError, match=r"^Not this one\.$"):
        Runner(workers=2).map("Test", fail_or_go_on_forever, [Item(1), Item(0)], int, str(tmp_path))


def test_lanes_get_even_loads():
    costs = [800, 100, 100, 400, 400, 200]
    assert sorted(sum(costs[index] for index in lane) for lane in deal(costs, 2)) == [1000, 1000]


def test_the_job_graph_does_not_grow_with_the_plan(tmp_path):
    def graph_size(items):
        plan = Plan(str(tmp_path), [Item(1)] * items, 64)
        pipeline = beam.Pipeline(options=Runner().options)
        _ = pipeline | RunLanes(plan.lanes, str(tmp_path), double, Item, "")
        return pipeline.to_runner_api().ByteSize()

    assert graph_size(64_000) < 1.2 * graph_size(64)


def test_results_that_workers_wrote_elsewhere_are_missed(tmp_path):
    with pytest.raises(BeamtokError, match="storage that they share"):
        Plan(str(tmp_path), [Item(1)], 1).results(int)


@pytest.mark.parametrize("flags", [[], ["--runner=DirectRunner"], ["--runner", "direct"]])
def test_the_direct_runner_never_means_prism(flags):
    assert Runner(flags).options.get_all_options()["runner"] == "FnApiRunner"


def test_beams_own_option_outranks_workers():
    assert Runner(["--direct_num_workers=1"], workers=3).lanes == 1
    assert Runner(["--runner=flink"], workers=3).options.get_all_options()["parallelism"] == 3


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--runner=FlinkRuner", "Did you mean FlinkRunner"),
        ("--flink_mastr=x", "Did you mean --flink_master"),
        ("--parallelism=many", "--parallelism: invalid int"),
        ("--dry_run=true", "Did you mean --dry-run"),
        ("--template_location=x", "Flex Template"),
        ("--runner=PortableRunner", "needs --job_endpoint"),
        ("--runner=DataflowRunner --project=p", "needs --region and --temp_location"),
        ("--runner=DataflowRunner --project=p --region=r --temp_location=/tmp", "gs://"),
    ],
)
def test_wrong_options_are_refused_at_once(flags, message):
    with pytest.raises(UsageError, match=message):
        Runner(flags.split())


@pytest.mark.parametrize(
    ("flags", "ships"),
    [
        ("--flink_master=localhost:1", True),
        ("--flink_master=[local]", False),
        ("--flink_master=localhost:1 --environment_type=EXTERNAL --environment_config=x", False),
    ],
)
def test_only_workers_from_beams_stock_image_get_a_wheel(flags, ships):
    cluster = Cluster(Runner(["--runner=FlinkRunner", *flags.split()]).options)
    assert bool(cluster.new_pipeline("Test").options.get_all_options()["extra_packages"]) == ships


def test_the_wheel_has_the_data_files_and_this_machines_versions(tmp_path):
    wheel = build_wheel(tmp_path)
    [packed] = metadata.distributions(path=[str(wheel)])
    assert sorted(map(str, packed.files)) == sorted(zipfile.ZipFile(wheel).namelist())
    assert "beamtok/configs/presets/cased.toml" in map(str, packed.files)
    for name in ("apache-beam", "numba", "pyarrow"):
        assert f"{name}=={metadata.version(name)}" in packed.requires
    assert not [pin for pin in packed.requires if pin.startswith("pytest")]


def test_a_remote_workers_message_survives_the_runners_report():
    message = 'नदी.txt has "two"\nlines.'
    with pytest.raises(RuntimeError) as raised, watched("in another process"):
        raise UsageError(message)
    error = Cluster.explained(
        RuntimeError(f"java.lang.Error: {raised.value!r}\n\tat Somewhere.java:1")
    )
    assert (type(error), str(error)) == (UsageError, message)


def test_another_failure_is_cut_down_to_its_cause():
    report = "Traceback:\n  File x\nModuleNotFoundError: No module named 'beamtok'\n\tat X.java:1"
    first_line = str(Cluster.explained(RuntimeError(report))).splitlines()[0]
    assert first_line == "The job failed: ModuleNotFoundError: No module named 'beamtok'"
