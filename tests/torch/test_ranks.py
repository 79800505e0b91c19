"""Real processes, joined by Gloo on loopback."""

import itertools
from collections import Counter

import pytest
import torch

from tests import training_data as data
from tests.torch import ranks


@pytest.fixture
def on_ranks(shards, tmp_path):
    def run(work, count, name="ranks"):
        (folder := tmp_path / name).mkdir()
        arguments = count, work, shards("plain"), folder
        torch.multiprocessing.start_processes(
            ranks.run, arguments, count, start_method="forkserver"
        )
        return [torch.load(folder / f"rank-{rank}") for rank in range(count)]

    return run


def counted(batches):
    return Counter(tuple(row) for batch in batches for row in batch)


def test_four_ranks_of_two_workers_see_the_same_batches_after_a_stop(on_ranks):
    before, after = on_ranks(ranks.until_stopped, 4, "first"), on_ranks(ranks.resumed, 4)
    for first, second in zip(before, after, strict=True):
        assert [first["length"], *map(len, first["unbroken"])] == [203 // 12] * 3
        whole = [*itertools.chain(*first["unbroken"])]
        assert first["before"] + second["by state"] == whole
        assert first["before"] + second["by count"] == whole
    epochs = [counted(batch for rank in before for batch in rank["unbroken"][n]) for n in (0, 1)]
    assert [len(rows) for rows in epochs] == [203 - 203 % 12] * 2
    assert epochs[0] != epochs[1]  # Each leaves out other rows.


def test_a_spawned_worker_knows_its_rank(on_ranks):
    (first, first_alone), (second, second_alone) = on_ranks(ranks.in_a_spawned_worker, 2)
    assert first == first_alone != second == second_alone


def test_trainer_with_two_processes_loses_no_row_and_resumes(on_ranks, shards):
    seen = on_ranks(ranks.under_trainer, 2)
    stored = counted([[row["input_ids"] for row in data.read_rows(shards("plain"))]])
    for steps in (slice(0, 6), slice(6, 12)):
        epoch = counted(batch for rank in seen for batch in rank["unbroken"][steps])
        assert epoch.keys() == stored.keys()
        assert epoch.total() == 6 * 2 * 17  # Accelerate fills the last step with one row again.
    for rank in seen:
        assert rank["resumed"] == rank["unbroken"][8:]
        assert "most rows would be lost" in rank["refusal"]
