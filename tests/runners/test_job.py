"""One job for each command, which gives the same bytes when its workers are somewhere else."""

import contextlib
import threading

import apache_beam as beam
import msgspec
import pytest

import beamtok
from beamtok import BeamtokError, InputError, Tokenizer, UsageError, load_config, pipelines
from beamtok.dataset.lock import Lease
from beamtok.dataset.manifest import read_manifest
from beamtok.runners.context import Context, marked_error
from beamtok.runners.runner import Job, Runner
from beamtok.runners.steps import Gather, Spread, Work, deal
from beamtok.tokenizers import sharing
from beamtok.transforms import CountWords, LearnTokenizer
from tests.corpora import files_in, write
from tests.nightly import Nightly, small_tokenizer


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


def spread(function, costs, folder):
    work = Work("Test", function, list(map(Item, costs)))
    with Job(Runner(workers=2), "test", folder) as job:
        results = job.pipeline | beam.Impulse() | Spread(job.context, lambda _: (None, work))
        return job.run(results | Gather(job.context, lambda _, each: each), list[int], list)


@pytest.fixture
def elsewhere(monkeypatch):
    """Inside this, steps behave as on a cluster: they share nothing with the launcher but storage."""

    @contextlib.contextmanager
    def patched():
        with monkeypatch.context() as patch:
            patch.setattr(
                Context, "_new", lambda pipeline: Context(str(id(pipeline)), None, False, None)
            )
            patch.setattr(sharing, "_loaded", Forgetful())
            yield

    return patched


class Forgetful(dict):
    def get(self, _):
        return None


@pytest.fixture
def graphs(monkeypatch):
    """The size of each Beam job that is started."""
    sizes, run = [], beam.Pipeline.run

    def measured(pipeline):
        sizes.append(pipeline.to_runner_api().ByteSize())
        return run(pipeline)

    monkeypatch.setattr(beam.Pipeline, "run", measured)
    return sizes


def test_results_come_in_the_order_of_the_items(tmp_path):
    assert spread(double, [3, 9, 1, 0, 7], tmp_path) == [6, 18, 2, 0, 14]


def test_local_workers_run_at_the_same_time(tmp_path):
    """Beam does not promise this of its in-memory mode."""
    assert sorted(spread(meet, [1, 1], tmp_path)) == [0, 1]


def test_one_workers_error_stops_the_others_and_is_not_logged_as_well(tmp_path, caplog):
    with pytest.raises(InputError, match=r"^Not this one\.$"):
        spread(fail_or_go_on_forever, [1, 0], tmp_path)
    assert "Traceback" not in caplog.text


def test_lanes_get_even_loads():
    costs = [800, 100, 100, 400, 400, 200]
    assert sorted(sum(costs[index] for index in lane) for lane in deal(costs, 2)) == [1000, 1000]


def test_a_cluster_gets_as_many_lanes_as_there_are_tasks(elsewhere, tmp_path, monkeypatch):
    lanes = []
    monkeypatch.setattr(
        "beamtok.runners.steps.note_progress", lambda *given: lanes.append(given[2])
    )
    with elsewhere():
        spread(double, [32 << 20] * 3000, tmp_path)
    assert sorted(lanes) == list(range(3000))


def test_each_command_is_one_job(sample, tmp_path, graphs):
    shuffled = load_config(None, shuffle=1)
    pipelines.run(sample, tmp_path / "run", load_config(shuffled, vocab_size=300))
    pipelines.run(sample / "hindi.txt", tmp_path / "run", shuffled, allow_shrink=True)
    pipelines.prepare(sample, tmp_path / "prepare", shuffled)
    pipelines.count(sample, tmp_path / "count")
    pipelines.train(sample, tmp_path / "train", sizes=[300])
    mixed = load_config(None, vocab_size=300, temperature=2)
    pipelines.train([tmp_path / "count", tmp_path / "run/counts"], tmp_path / "mixed", mixed)
    pipelines.tokenize(sample, tmp_path / "tokenize", tmp_path / "train", shuffle=1)
    pipelines.verify(tmp_path / "tokenize")
    assert len(graphs) == 8


@pytest.mark.parametrize("shard_mb", [0.02, 0.001], ids=["few partitions", "over 64"])
def test_the_runners_own_shuffle_gives_the_local_bytes(shard_mb, elsewhere, tmp_path):
    corpus = Nightly.under(tmp_path).corpus
    config = load_config(
        "lossless", vocab_size=330, shard_mb=shard_mb, shuffle=1, splits={"test": 0.1}
    )
    pipelines.run(corpus, tmp_path / "here", config, report=False)
    with elsewhere():
        runner = Runner(["--direct_runner_bundle_repeat=1"])
        pipelines.run(corpus, tmp_path / "there", config, report=False, runner=runner)
    assert files_in(tmp_path / "there") == files_in(tmp_path / "here")
    assert (len(read_manifest(str(tmp_path / "here/shards")).shards) > 64) == (shard_mb == 0.001)


def test_mixed_counts_and_an_extension_are_the_local_ones_too(
    sample, elsewhere, tmp_path, monkeypatch
):
    monkeypatch.setattr("beamtok.counts.tables.MOST_TO_SUM", 300)
    folders, base = (
        [tmp_path / name for name in ("stories.txt", "hindi.txt")],
        Tokenizer.train(["a b"]),
    )
    for folder in folders:
        pipelines.count(sample / folder.name, folder)
    config = load_config(None, vocab_size=400, temperature=3)
    pipelines.train(folders, tmp_path / "here", config, extend=base)
    with elsewhere():
        pipelines.train(folders, tmp_path / "there", config, extend=base)
    assert files_in(tmp_path / "there") == files_in(tmp_path / "here")


def test_superwords_and_parity_are_the_local_ones_too(sample, elsewhere, tmp_path, monkeypatch):
    monkeypatch.setattr("beamtok.counts.tables.MOST_TO_SUM", 3000)
    corpus, limits = sample / "world.jsonl", {"vocab_size": 600, "max_word_bytes": 4000}
    config = load_config("lossless", group_by="lang", parity=str(corpus), superwords=99, **limits)
    pipelines.train(corpus, tmp_path / "here", config)
    with elsewhere():
        pipelines.train(corpus, tmp_path / "there", config)
    assert files_in(tmp_path / "there") == files_in(tmp_path / "here")


def test_the_graph_holds_neither_the_files_nor_the_tokenizer(elsewhere, graphs, tmp_path):
    large = Tokenizer.train([" ".join(map(hex, range(0, 10**7, 997)))], "lossless", vocab_size=8000)
    for files, tokenizer in (1, small_tokenizer()), (500, large):
        for number in range(files):
            write(tmp_path / f"in/{number}.txt", "Text.")
        with elsewhere():
            pipelines.tokenize(tmp_path / "in", tmp_path / str(files), tokenizer)
    assert graphs[1] < 1.1 * graphs[0]


def test_progress_and_errors_reach_the_launcher_from_elsewhere(elsewhere, tmp_path, monkeypatch):
    shown = []

    @contextlib.contextmanager
    def show(stage, total, unit):
        shown.append([stage, total, 0])
        yield lambda amount: shown[-1].__setitem__(2, shown[-1][2] + amount)

    nightly = Nightly.under(tmp_path)
    write(nightly.corpus / 'नदी "two".jsonl', '{"text": "a"}\n{broken')
    with elsewhere(), pytest.raises(InputError, match=r'^1 of .*\n  नदी "two".jsonl:2'):
        pipelines.prepare(nightly.corpus, nightly.output, runner=Runner(progress=show))
    [(stage, total, done)] = shown
    assert (stage, done) == ("Preparing", total)
    assert not list(nightly.output.glob("_beamtok/job-*"))


def test_a_worker_with_another_version_does_no_work():
    context = Context("job", None, False, None, output="out", version="0.0.0")
    with pytest.raises(RuntimeError) as raised, context.running():
        pass
    assert f"{beamtok.__version__} and the launcher 0.0.0" in str(marked_error(repr(raised.value)))


def test_a_worker_whose_tokenizer_comes_out_differently_refuses_to_encode():
    with pytest.raises(BeamtokError, match="Install the same versions"):
        sharing.SharedTokenizer("the launcher's", small_tokenizer().files).get()


def test_a_cluster_pipeline_without_a_scratch_folder_says_what_to_give(elsewhere):
    with (
        elsewhere(),
        pytest.raises(UsageError, match="--temp_location"),
        beam.Pipeline("FnApiRunner") as p,
    ):
        _ = p | beam.Create(["text"]) | CountWords() | LearnTokenizer()


def test_a_worker_that_has_another_disk_says_so(tmp_path):
    context = Context("job", None, False, None, leases=(Lease(str(tmp_path), "job"),))
    with pytest.raises(BeamtokError, match="storage that they share"), context.running():
        pass
