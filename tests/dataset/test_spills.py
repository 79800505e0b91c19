import numpy as np
import pyarrow as pa
import pytest

from beamtok.dataset import spills


def keys(rows):
    return rows["key"].to_numpy()


@pytest.mark.parametrize("partitions", [1, 3, 40, 64, 65, 300])
def test_every_row_goes_to_one_partition_and_partitions_are_ranges_of_even_size(
    partitions, tmp_path
):
    given = np.random.default_rng(1).integers(0, 1 << spills.KEY_BITS, (3, 20_000))
    files = [spills.Spill([str(tmp_path / str(at))], some.nbytes) for at, some in enumerate(given)]
    for file, some in zip(files, given, strict=True):
        writer = spills.SpillWriter(keys, compression="lz4")
        writer.write(pa.record_batch({"key": some}))
        (tmp_path / file.paths[0]).write_bytes(writer.close()[0].data)
    size = -(-given.nbytes // partitions)
    tasks = spills.map_tasks("train", files, size)
    pieces = zip(*map(spills.Shuffle(keys, print, "").divide, tasks), strict=True)
    divided = [keys(pa.concat_batches(each)) for each in pieces]
    assert len(divided) == partitions
    assert (
        np.concatenate(list(map(np.sort, divided))).tolist() == np.sort(given, axis=None).tolist()
    )
    assert max(each.nbytes for each in divided) <= 2 * size
    if partitions <= spills.BUCKETS:
        for partition, rows in zip(tasks[0].partitions(), divided, strict=True):
            read = [keys(file.read(partition.buckets)) for file in files]
            assert np.concatenate(read).tolist() == rows.tolist()


def test_empty_partitions_take_little_room():
    rows = pa.record_batch({"key": [1 << 29] * 1000, "text": ["word" * 100] * 1000})
    writer = spills.SpillWriter(keys)
    writer.write(rows)
    assert len(writer.close()[0].data) < 1.1 * rows.nbytes
