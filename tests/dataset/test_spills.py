import numpy as np
import pyarrow as pa
import pytest

from beamtok.dataset import spills


def addresses(rows):
    return rows["address"].to_numpy()


@pytest.mark.parametrize("budget", [1 << 30, 20_000, 500])
def test_every_row_is_gathered_once_in_lots_that_fit_the_budget(budget, tmp_path):
    given = np.random.default_rng(1).integers(0, 1 << spills.ADDRESS_BITS, (3, 4000))
    paths = [tmp_path / str(number) for number in range(len(given))]
    for path, some in zip(paths, given, strict=True):
        writer = spills.SpillWriter(addresses, compression="lz4")
        writer.write(pa.record_batch({"address": some}))
        path.write_bytes(writer.close()[0].data)
    gatherer = spills.Gatherer(addresses, budget, str(tmp_path / "scratch"), lambda _: None)
    lots = [
        np.sort(np.concatenate([addresses(rows) for rows in lot]))
        for share in spills.shares_of(given.nbytes, budget)
        for lot in gatherer.gather(list(map(str, paths)), share)
    ]
    assert np.concatenate(lots).tolist() == np.sort(given, axis=None).tolist()
    assert max(lot.nbytes for lot in lots) <= 2 * budget
    assert list(tmp_path.glob("scratch/*")) == []
