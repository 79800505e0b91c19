"""Machine operations that Numba has no spelling for, written in portable LLVM.

Under NUMBA_BOUNDSCHECK=1 the wide loads and stores are checked like any other index.
"""

from collections.abc import Callable
from typing import Any, cast

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

# Numba tests every signed index for being negative; `array[at(index)]` spares hot loops that.
at = np.uint64
# Items keep their array's type, so bytes do unsigned arithmetic and a tuple may have mixed types.
widen = cast(Callable[[Any], int], np.int64)

_I8, _I16, _I32, _I64, _I128 = (ir.IntType(bits) for bits in (8, 16, 32, 64, 128))
_BYTES_64 = ir.VectorType(_I8, 64)


def _operation(result: Any) -> Callable[[Callable[..., Any]], Callable[..., int]]:
    """Turn `emit(code, *operands)` into a compiled function of arrays and 64-bit integers."""

    def define(emit: Callable[..., Any]) -> Callable[..., int]:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            operands = [
                context.make_array(kind)(context, builder, value)
                if isinstance(kind, types.Array)
                else context.cast(builder, value, kind, types.int64)
                for kind, value in zip(
                    signature.args[0], cgutils.unpack_tuple(builder, values[0]), strict=True
                )
            ]
            builder.numba_context = context
            return emit(builder, *operands) or context.get_dummy_value()

        def declare(_: Any, *operands: Any) -> Any:
            return result(types.StarArgTuple.from_types(operands)), generate

        declare.__name__ = declare.__qualname__ = emit.__name__
        operation: Callable[..., int] = intrinsic(declare)
        return operation

    return define


def _address(code: Any, array: Any, index: Any, kind: Any) -> Any:
    context = code.numba_context
    if context.enable_boundscheck:
        items = context.get_abi_sizeof(kind) // context.get_abi_sizeof(array.data.type.pointee)
        for end in (index, code.add(index, _I64(items - 1))):
            cgutils.do_boundscheck(context, code, end, array.nitems)
    return code.bitcast(code.gep(array.data, [index]), kind.as_pointer())


def _load(code: Any, array: Any, index: Any, kind: Any) -> Any:
    return code.load(_address(code, array, index, kind), align=1)


def _call(code: Any, name: str, result: Any, *operands: Any) -> Any:
    kind = ir.FunctionType(result, [operand.type for operand in operands])
    return code.call(cgutils.get_or_insert_function(code.module, kind, name), operands)


def _everywhere(code: Any, value: Any, kind: Any) -> Any:
    first_lane = code.insert_element(kind(None), code.trunc(value, kind.element), _I32(0))
    return code.shuffle_vector(first_lane, first_lane, ir.VectorType(_I32, kind.count)(None))


def _compare_64(code: Any, operator: str, array: Any, index: Any, byte: Any) -> Any:
    everywhere = _everywhere(code, byte, _BYTES_64)
    lanes = code.icmp_unsigned(operator, _load(code, array, index, _BYTES_64), everywhere)
    return code.bitcast(lanes, _I64)


@_operation(types.int64)
def load_8(code: Any, array: Any, index: Any) -> Any:
    """Read the 8 bytes from `array[index]` on as a little-endian integer."""
    return _load(code, array, index, _I64)


@_operation(types.int64)
def load_2(code: Any, array: Any, index: Any) -> Any:
    return code.zext(_load(code, array, index, _I16), _I64)


@_operation(types.none)
def store_2(code: Any, array: Any, index: Any, value: Any) -> None:
    code.store(code.trunc(value, _I16), _address(code, array, index, _I16), align=1)


@_operation(types.none)
def store_4(code: Any, array: Any, index: Any, value: Any) -> None:
    code.store(code.trunc(value, _I32), _address(code, array, index, _I32), align=1)


@_operation(types.int64)
def copy_32(code: Any, source: Any, start: Any, target: Any, position: Any) -> Any:
    """Copy 32 bytes from `source[start]` on to `target[position]` on. Count the items in them."""
    item = source.data.type.pointee
    kind = ir.VectorType(item, 256 // item.width)
    code.store(_load(code, source, start, kind), _address(code, target, position, kind), align=1)
    return _I64(kind.count)


@_operation(types.none)
def copy_capped(code: Any, source: Any, target: Any, index: Any, cap: Any) -> None:
    """Set `target[index + i]` to `min(source[index + i], cap)`, for 64 bytes."""
    operands = _load(code, source, index, _BYTES_64), _everywhere(code, cap, _BYTES_64)
    capped = _call(code, "llvm.umin.v64i8", _BYTES_64, *operands)
    code.store(capped, _address(code, target, index, _BYTES_64), align=1)


@_operation(types.int64)
def bits_equal(code: Any, array: Any, index: Any, byte: Any) -> Any:
    """Set bit i where `array[index + i] == byte`, for 64 bytes."""
    return _compare_64(code, "==", array, index, byte)


@_operation(types.int64)
def bits_at_least(code: Any, array: Any, index: Any, byte: Any) -> Any:
    """Set bit i where `array[index + i] >= byte`, for 64 bytes."""
    return _compare_64(code, ">=", array, index, byte)


@_operation(types.int64)
def smallest(code: Any, array: Any, index: Any, count: Any) -> Any:
    """Return the smallest of `count` int32s, taken as unsigned. All of 64 must be readable."""
    kind = ir.VectorType(_I32, 64)
    unwanted = code.icmp_signed(">=", kind(list(range(64))), _everywhere(code, count, kind))
    items = code.or_(_load(code, array, index, kind), code.sext(unwanted, kind))
    return code.zext(_call(code, "llvm.vector.reduce.umin.v64i32", _I32, items), _I64)


@_operation(types.int64)
def lowest_bit(code: Any, bits: Any) -> Any:
    """Return the position of the lowest set bit, or 64 if there is none."""
    return code.cttz(bits, ir.IntType(1)(0))


@_operation(types.int64)
def without_lowest_bit(code: Any, bits: Any) -> Any:
    """Clear the lowest set bit. In Numba `bits - 1` is undefined when only the top bit is set."""
    return code.and_(bits, code.sub(bits, _I64(1)))


@_operation(types.int64)
def count_bits(code: Any, bits: Any) -> Any:
    return code.ctpop(bits)


@_operation(types.int64)
def mix(code: Any, left: Any, right: Any) -> Any:
    """Hash two integers by folding the halves of their 128-bit product."""
    product = code.mul(code.zext(left, _I128), code.zext(right, _I128))
    return code.xor(code.trunc(product, _I64), code.trunc(code.lshr(product, _I128(64)), _I64))


@_operation(types.none)
def prefetch(code: Any, array: Any, index: Any) -> None:
    """Start loading `array[index]` into the cache. Any index is harmless."""
    address = code.bitcast(code.gep(array.data, [index]), _I8.as_pointer())
    _call(code, "llvm.prefetch.p0", ir.VoidType(), address, _I32(0), _I32(3), _I32(1))
