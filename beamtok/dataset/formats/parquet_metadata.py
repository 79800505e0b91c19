"""The parts of Parquet's Thrift metadata that we write. Names and numbers are the format's own."""

import struct
from collections.abc import Sequence
from typing import Any

from thrift.protocol.TBase import TBase
from thrift.protocol.TCompactProtocol import TCompactProtocolAccelerated
from thrift.Thrift import TType
from thrift.transport.TTransport import TMemoryBuffer

MAGIC = b"PAR1"
DATA_PAGE, DICTIONARY_PAGE = 0, 2
PLAIN, RLE, RLE_DICTIONARY = 0, 3, 8

_ROW_GROUPS = 4  # In FileMetaData.
_I32, _I64, _BINARY = (TType.I32, None), (TType.I64, None), (TType.STRING, "BINARY")


class Struct(TBase):  # type: ignore[misc]
    def __init__(self, **fields: Any) -> None:
        self.__dict__ = fields

    def to_bytes(self) -> bytes:
        buffer = TMemoryBuffer()
        self.write(TCompactProtocolAccelerated(buffer))
        return bytes(buffer.getvalue())


def _struct(**fields: tuple[int, tuple[int, Any]]) -> Any:
    """Declare a struct as Thrift's compiler would. Reading skips the fields that are left out."""
    by_number = {
        number: (number, kind, name, details, None)
        for name, (number, (kind, details)) in fields.items()
    }
    spec = tuple(map(by_number.get, range(max(by_number) + 1)))
    return type("Struct", (Struct,), dict.fromkeys(fields) | {"thrift_spec": spec})


def _one(kind: Any) -> tuple[int, Any]:
    return TType.STRUCT, [kind, kind.thrift_spec]


def _list(item: tuple[int, Any]) -> tuple[int, Any]:
    return TType.LIST, (*item, False)


DataPageHeader = _struct(
    num_values=(1, _I32),
    encoding=(2, _I32),
    definition_level_encoding=(3, _I32),
    repetition_level_encoding=(4, _I32),
)
DictionaryPageHeader = _struct(num_values=(1, _I32), encoding=(2, _I32))
PageHeader = _struct(
    type=(1, _I32),
    uncompressed_page_size=(2, _I32),
    compressed_page_size=(3, _I32),
    data_page_header=(5, _one(DataPageHeader)),
    dictionary_page_header=(7, _one(DictionaryPageHeader)),
)
ColumnMetaData = _struct(
    type=(1, _I32),
    encodings=(2, _list(_I32)),
    path_in_schema=(3, _list(_BINARY)),
    codec=(4, _I32),
    num_values=(5, _I64),
    total_uncompressed_size=(6, _I64),
    total_compressed_size=(7, _I64),
    data_page_offset=(9, _I64),
    dictionary_page_offset=(11, _I64),
)
ColumnChunk = _struct(file_offset=(2, _I64), meta_data=(3, _one(ColumnMetaData)))
RowGroup = _struct(
    columns=(1, _list(_one(ColumnChunk))),
    total_byte_size=(2, _I64),
    num_rows=(3, _I64),
    file_offset=(5, _I64),
    total_compressed_size=(6, _I64),
)


class Footer:
    """A file's row groups, to be amended. The rest, such as the schema, is kept byte for byte."""

    def __init__(self, file: memoryview) -> None:
        (size,) = struct.unpack("<i", file[-8:-4])
        content = bytes(file[-8 - size : -8])
        buffer = TMemoryBuffer(content)
        protocol = TCompactProtocolAccelerated(buffer)
        protocol.readStructBegin()
        while (field := protocol.readFieldBegin())[2] != _ROW_GROUPS:
            protocol.skip(field[1])
            protocol.readFieldEnd()
        self.row_groups: Sequence[Any] = [RowGroup() for _ in range(protocol.readListBegin()[1])]
        self._before = content[: buffer.cstringio_buf.tell()]
        for group in self.row_groups:
            group.read(protocol)
        self._after = content[buffer.cstringio_buf.tell() :]

    def to_bytes(self) -> bytes:
        content = b"".join([self._before, *map(Struct.to_bytes, self.row_groups), self._after])
        return content + struct.pack("<i", len(content)) + MAGIC
