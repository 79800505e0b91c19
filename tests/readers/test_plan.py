import random

import pytest

from beamtok.configs.loading import load_config
from beamtok.readers.documents import ReadOptions
from beamtok.readers.listing.sources import Source, find_sources, kind_of
from beamtok.readers.plan import plan_tasks, shared_out
from tests.corpora import write

OPTIONS = ReadOptions(load_config("bytelevel"))


def source(name, size):
    return Source(name, f"/corpus/{name}", size, "", *kind_of(name, None), "corpus")


def test_tiny_files_form_few_groups_and_a_new_one_disturbs_only_its_own():
    files = [source(f"{number:06}.txt", 500) for number in range(100_000)]
    before = set(plan_tasks(files, OPTIONS, {}))
    after = set(plan_tasks([*files[:500], source("000499a.txt", 500), *files[500:]], OPTIONS, {}))
    assert sum(len(task.sources) for task in before) == len(files)
    assert len(before) < 100
    assert len(before - after) == 1


def test_a_large_plain_file_is_cut_into_ranges_that_know_their_first_line():
    tasks = plan_tasks([source("a.jsonl", 70 << 20)], OPTIONS, {"a.jsonl": [5, 7, 1]})
    ranges = [(task.start >> 20, task.end >> 20, task.lines_before) for task in tasks]
    assert ranges == [(0, 32, 0), (32, 64, 5), (64, 70, 12)]


@pytest.mark.parametrize("name", ["a.parquet", "a.jsonl.gz"])
def test_one_large_stream_is_shared_by_the_workers(name):
    tasks = list(plan_tasks([source(name, 1 << 30)], OPTIONS, {}))
    assert [task.worker_index for task in shared_out(tasks, OPTIONS, 3)] == [0, 1, 2]


def test_a_range_gives_the_same_documents_while_the_ranges_it_reads_stay_the_same(tmp_path):
    options = ReadOptions(load_config("lossless", documents="line", shard_mb=0.001))
    step, rng, seen = int(0.001 * 2**20), random.Random(0), {}
    pieces = [
        b"a" * step,
        b"b" * (step - 1) + b"\n",
        b"\n" + b"c" * (step - 1),
        b"d\n".center(step, b"e"),
    ]
    for _ in range(150):
        ranges = rng.choices(pieces, k=rng.randint(2, 6))
        lines = [each.count(b"\n") for each in ranges]
        sources = find_sources([str(write(tmp_path / "a.txt", b"".join(ranges)))])
        for task in plan_tasks(sources, options, {"a.txt": lines}):
            key = (task.start, task.lines_before, *ranges[task.ranges_read(options, lines)])
            documents = [batch.documents.to_pylist() for batch in task.batches(options)]
            assert seen.setdefault(key, documents) == documents
