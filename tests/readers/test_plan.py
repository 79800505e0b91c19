import pytest

from beamtok.configs.loading import load_config
from beamtok.readers.documents import Reading
from beamtok.readers.plan import plan_tasks, shared_out
from beamtok.readers.sources import Source, kind_of

READING = Reading(load_config("bytelevel"))


def source(name, size):
    return Source(name, f"/corpus/{name}", size, "", *kind_of(name, None), "corpus")


def test_tiny_files_form_few_groups_and_a_new_one_disturbs_only_its_own():
    files = [source(f"{number:06}.txt", 500) for number in range(100_000)]
    before = set(plan_tasks(files, READING, {}))
    after = set(plan_tasks([*files[:500], source("000499a.txt", 500), *files[500:]], READING, {}))
    assert sum(len(task.sources) for task in before) == len(files)
    assert len(before) < 100
    assert len(before - after) == 1


def test_a_large_plain_file_is_cut_into_ranges_that_know_their_first_line():
    tasks = plan_tasks([source("a.jsonl", 70 << 20)], READING, {"a.jsonl": [5, 7, 1]})
    ranges = [(task.start >> 20, task.end >> 20, task.lines_before) for task in tasks]
    assert ranges == [(0, 32, 0), (32, 64, 5), (64, 70, 12)]


@pytest.mark.parametrize("name", ["a.parquet", "a.jsonl.gz"])
def test_one_large_stream_is_shared_by_the_workers(name):
    tasks = list(plan_tasks([source(name, 1 << 30)], READING, {}))
    assert [task.stripe for task in shared_out(tasks, READING, 3)] == [0, 1, 2]
