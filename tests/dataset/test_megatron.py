import struct

import numpy as np
import pyarrow as pa
import pytest

from beamtok import pipelines
from beamtok.dataset.formats.megatron import MegatronWriter, read_megatron
from tests import training_data as data


def written(rows, indexes, vocab_size, shuffled=False):
    writer = MegatronWriter(vocab_size, shuffled)
    ids = pa.array(rows, pa.list_(pa.int32()))
    writer.write(pa.record_batch({"index": indexes, "input_ids": ids}))
    return [bytes(content.data) for content in writer.close()]


@pytest.mark.parametrize(("vocab_size", "code", "kind"), [(65_536, 8, "H"), (65_537, 4, "i")])
def test_the_files_have_megatrons_layout_with_the_narrowest_ids(vocab_size, code, kind):
    rows, width = [[1, 2, 3], [vocab_size - 1], [4, 5]], struct.calcsize(kind)
    ids, index = written(rows, [0, 1, 0], vocab_size)
    assert ids == struct.pack(f"<6{kind}", 1, 2, 3, vocab_size - 1, 4, 5)
    header = b"MMIDIDX\0\0" + struct.pack("<QBQQ", 1, code, 3, 3)
    assert index == header + struct.pack("<3i3q3q", 3, 1, 2, 0, 3 * width, 4 * width, 0, 2, 3)
    assert read_megatron(ids, index).to_lists().to_pylist() == rows


def test_shuffled_rows_are_each_a_document():
    _, index = written([[1], [2], [3]], [2, 0, 1], 10, shuffled=True)
    assert index.endswith(struct.pack("<4q", 0, 1, 2, 3))


@pytest.mark.parametrize("single", ["$A", "<s> $A </s>"])
def test_whole_documents_end_with_one_end_token(tmp_path, single):
    tokenizer, documents = data.tokenizer_with(single), data.texts(50)
    source = data.write_records(tmp_path / "in.jsonl", documents)
    data.tokenize(source, tmp_path / "out", tokenizer, output_format="megatron")
    (ids,) = (tmp_path / "out/data/train").glob("*.bin")
    expected = data.encoded(documents, tokenizer, [tokenizer.eos_token_id] * (single == "$A"))
    assert np.array_equal(np.fromfile(ids, "<u2"), np.concatenate([*expected.values()]))
    assert pipelines.verify(str(tmp_path / "out")).problems == []
