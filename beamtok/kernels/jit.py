"""The decorators that compile this package.

All turn Numba's reference counting off, which makes passing arrays around free. In return compiled
code cannot allocate: its caller hands it every buffer, and it reports how much it filled.
"""

import functools
import inspect
import logging
import pickle
import threading
import typing
from collections.abc import Callable
from typing import Any, cast

import llvmlite
import numba
from numba.core import serialize
from numba.core.compiler import CompileResult

from beamtok.arrays import AnyArray
from beamtok.cache import CacheEntry

_OPTIONS: dict[str, Any] = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}
_SCALARS = {int: numba.int64, bool: numba.boolean, float: numba.float64}
_SETTINGS_THAT_CHANGE_CODE = ("BOUNDSCHECK", "OPT", "DEBUGINFO_DEFAULT")
_compile_lock = threading.Lock()


def step[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a helper that kernels call. It is inlined into them, and Python cannot call it."""
    compiled = numba.njit(forceinline=True, no_cpython_wrapper=True, **_OPTIONS)(function)
    specialize = compiled.get_call_template

    # Numba would compile it again for each constant, and each width of integer, that it is given.
    def as_annotated(given: tuple[Any, ...], keywords: Any) -> Any:
        pairs = zip(_annotations(function), given, strict=True)
        wanted = [actual if kind is AnyArray else _numba_type(kind) for kind, actual in pairs]
        return specialize(tuple(wanted), keywords)

    compiled.get_call_template = as_annotated
    return cast(Function, compiled)


def kernel[**Arguments, Result](
    function: Callable[Arguments, Result], *, check_once: bool = False
) -> Callable[Arguments, Result]:
    """Compile a loop that Python calls, on first use, for the types that it is annotated with."""
    compiled: Callable[..., Result] | None = None

    @functools.wraps(function)
    def call(*arguments: Any) -> Result:
        nonlocal compiled
        if compiled:
            return compiled(*arguments)
        with _compile_lock:
            checked: Any = _compile(function)
        result: Result = checked(*arguments)
        (overload,) = checked.overloads.values()
        compiled = overload.entry_point if check_once and not numba.config.BOUNDSCHECK else checked
        return result

    return cast(Callable[Arguments, Result], call)


def frequent_kernel[**Arguments, Result](
    function: Callable[Arguments, Result],
) -> Callable[Arguments, Result]:
    """A kernel that is called so often that checking its arguments' types would be the main cost.

    They are checked on the first call only, so its one caller must always pass the same types.
    """
    return kernel(function, check_once=True)


def as_step[Function: Callable[..., Any]](compiled: Function) -> Function:
    """Make a kernel callable from another kernel."""
    return cast(Function, step(inspect.unwrap(compiled)))


@functools.cache
def _compile[Result](function: Callable[..., Result]) -> Callable[..., Result]:
    compiled = numba.njit(nogil=True, **_OPTIONS)(function)
    signature = tuple(map(_numba_type, _annotations(function)))
    compiled._cache = _KernelCache(function, signature, compiled.targetctx)
    compiled.compile(signature)
    compiled.disable_compile()
    return cast(Callable[..., Result], compiled)


class _KernelCache:
    """Takes the place of Numba's cache for one kernel.

    Numba's runs damaged files, misses edits to callees in other files, numbers its files in a way
    that two machines can race for, and sets up the whole compiler (0.2 s) before it loads anything.
    """

    def __init__(self, function: Callable[..., Any], signature: object, context: Any) -> None:
        processor = context.codegen().magic_tuple()  # The platform, the CPU and its features.
        compiler = numba.__version__, llvmlite.__version__
        settings = [getattr(numba.config, name) for name in _SETTINGS_THAT_CHANGE_CODE]
        name = f"{function.__module__}.{function.__name__}"
        self._entry = CacheEntry("kernels", name, [signature, processor, compiler, settings])

    def load_overload(self, _: object, context: Any) -> Any:
        if content := self._entry.read():
            return CompileResult._rebuild(context, *pickle.loads(content))
        _say_compiling()
        return None

    def save_overload(self, _: object, result: Any) -> None:
        self._entry.write(serialize.dumps(result._reduce()))


def _annotations(function: Callable[..., Any]) -> list[Any]:
    return [parameter.annotation for parameter in inspect.signature(function).parameters.values()]


def _numba_type(annotation: Any) -> Any:
    if annotation in _SCALARS:
        return _SCALARS[annotation]
    if hasattr(annotation, "_fields"):
        fields = [_numba_type(field) for field in annotation.__annotations__.values()]
        return numba.types.BaseTuple.from_types(fields, annotation)
    if typing.get_origin(annotation) is tuple:
        return numba.types.Tuple(tuple(map(_numba_type, typing.get_args(annotation))))
    readonly = typing.get_origin(annotation) is typing.Annotated
    array = typing.get_args(annotation)[0] if readonly else annotation
    element = typing.get_args(array)[-1]
    element = (typing.get_args(element) or [element])[0]
    return numba.types.Array(numba.from_dtype(element), 1, "C", readonly=readonly)


@functools.cache
def _say_compiling() -> None:
    logging.getLogger("beamtok").info("Compiling kernels. Each is compiled once, on first use.")
