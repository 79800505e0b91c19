"""The decorators that compile this package.

All turn Numba's reference counting off, which makes passing arrays around free. In return compiled
code cannot allocate: its caller hands it every buffer, and it reports how much it filled.
"""

import functools
import inspect
import logging
import threading
import typing
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar, cast

import numba
from numba.core import event

from beamtok.cache import cache_folder

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")
_Function = TypeVar("_Function", bound=Callable[..., Any])

_OPTIONS: dict[str, Any] = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}
_SCALARS = {int: numba.int64, bool: numba.boolean, float: numba.float64}
_compile_lock = threading.Lock()


def step(function: _Function) -> _Function:
    """Compile a helper that kernels call. It is inlined into them, and Python cannot call it."""
    compiler = numba.njit(forceinline=True, no_cpython_wrapper=True, **_OPTIONS)
    return cast(_Function, compiler(function))


def kernel(function: Callable[_Arguments, _Result]) -> Callable[_Arguments, _Result]:
    """Compile a loop that Python calls, on first use, for the types that it is annotated with."""
    compiled: Callable[..., _Result] | None = None

    @functools.wraps(function)
    def call(*arguments: Any) -> _Result:
        nonlocal compiled
        if compiled is None:
            with _compile_lock:
                compiled = compiled or _compile(function)
        return compiled(*arguments)

    return cast(Callable[_Arguments, _Result], call)


def frequent_kernel(function: Callable[_Arguments, _Result]) -> Callable[_Arguments, _Result]:
    """A kernel that is called so often that checking its arguments' types would be the main cost.

    They are checked on the first call only, so its one caller must always pass the same types.
    """
    unchecked: Callable[..., _Result] | None = None

    @functools.wraps(function)
    def call(*arguments: Any) -> _Result:
        nonlocal unchecked
        if unchecked:
            return unchecked(*arguments)
        with _compile_lock:
            checked: Any = _compile(function)
        result: _Result = checked(*arguments)
        (overload,) = checked.overloads.values()
        unchecked = checked if numba.config.BOUNDSCHECK else overload.entry_point
        return result

    return cast(Callable[_Arguments, _Result], call)


def as_step(compiled: _Function) -> _Function:
    """Make a kernel callable from another kernel."""
    return cast(_Function, step(inspect.unwrap(compiled)))


@functools.cache
def _compile(function: Callable[..., _Result]) -> Callable[..., _Result]:
    parameters = inspect.signature(function).parameters.values()
    signature = tuple(_numba_type(parameter.annotation) for parameter in parameters)
    # Numba's own cache misses edits to callees in other files, so ours is keyed on all of them.
    users_folder = numba.config.CACHE_DIR
    numba.config.CACHE_DIR = str(cache_folder("kernels"))
    try:
        with event.install_listener("numba:compile", _CompileNotice()):
            compiler = numba.njit(signature, nogil=True, cache=True, **_OPTIONS)
            return cast(Callable[..., _Result], compiler(function))
    finally:
        numba.config.CACHE_DIR = users_folder


def _numba_type(annotation: Any) -> Any:
    if annotation in _SCALARS:
        return _SCALARS[annotation]
    if hasattr(annotation, "_fields"):
        fields = [_numba_type(field) for field in annotation.__annotations__.values()]
        return numba.types.BaseTuple.from_types(fields, annotation)
    readonly = typing.get_origin(annotation) is typing.Annotated
    array = typing.get_args(annotation)[0] if readonly else annotation
    element = typing.get_args(array)[-1]
    element = (typing.get_args(element) or [element])[0]
    return numba.types.Array(numba.from_dtype(element), 1, "C", readonly=readonly)


class _CompileNotice(event.Listener):  # type: ignore[misc]
    def on_start(self, _: object) -> None:
        _say_compiling()

    def on_end(self, _: object) -> None:
        pass


@functools.cache
def _say_compiling() -> None:
    logging.getLogger("beamtok").info("Compiling kernels. Each is compiled once, on first use.")
