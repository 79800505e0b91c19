"""Pickling for the elements that list every file or part of a corpus."""

import dataclasses
import io
import pickle
from typing import Any

import msgspec
import zstandard


class Packed:
    """Its lists of Structs, at any depth, travel as compressed MessagePack, which is far quicker."""

    def __getstate__(self) -> bytes:
        _Pickler(content := io.BytesIO(), pickle.HIGHEST_PROTOCOL).dump(vars(self))
        return content.getvalue()

    def __setstate__(self, state: bytes) -> None:
        vars(self).update(_Unpickler(io.BytesIO(state)).load())


@dataclasses.dataclass
class Numbered(Packed):
    numbers: list[Any]
    values: list[Any]


class _Pickler(pickle.Pickler):
    def persistent_id(self, value: Any) -> tuple[type, bytes] | None:
        if type(value) is list and value and isinstance(value[0], msgspec.Struct):
            return type(value[0]), zstandard.compress(msgspec.msgpack.encode(value), 1)
        return None


class _Unpickler(pickle.Unpickler):
    def persistent_load(self, packed: Any) -> Any:
        return msgspec.msgpack.decode(zstandard.decompress(packed[1]), type=list[packed[0]])
