"""Writing ids and a mask to Parquet."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

_ROW_GROUP_TOKENS = 1 << 20


def write_plainly(path, ids, offsets):
    columns = {"input_ids": ids, "attention_mask": np.ones(len(ids), np.int8)}
    pq.write_table(
        pa.table(
            {name: pa.ListArray.from_arrays(offsets, values) for name, values in columns.items()}
        ),
        path,
    )


def write_shard(path, ids, offsets):
    """Write with the fastest settings of pyarrow's that we know of. Spark 3.5 cannot read this."""

    def column(values):
        item = pa.field("element", pa.from_numpy_dtype(values.dtype), nullable=False)
        return pa.ListArray.from_arrays(offsets, values, pa.list_(item))

    columns = {"input_ids": column(ids), "attention_mask": column(np.ones(len(ids), np.int8))}
    schema = pa.schema([pa.field(name, each.type, False) for name, each in columns.items()])
    pq.write_table(
        pa.table(columns, schema),
        path,
        row_group_size=1 + len(offsets) * _ROW_GROUP_TOKENS // max(1, len(ids)),
        compression="zstd",
        compression_level=1,
        use_dictionary=False,
        write_statistics=False,
        data_page_version="2.0",
        column_encoding={"input_ids.list.element": "BYTE_STREAM_SPLIT"},
    )
