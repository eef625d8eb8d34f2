"""Decorators that compile hot loops with numba and cache the machine code on disk.

This is the only module that uses numba's private API: `FunctionCache` and a dispatcher's `_cache`.
Check it when raising the upper bound on numba in pyproject.toml.
"""

import hashlib
import inspect
import os
import pickle
import sys
from collections.abc import Callable
from contextlib import suppress
from numbers import Number
from typing import Any, ParamSpec, TypeVar, cast

import numba
from numba.core.caching import FunctionCache
from numba.extending import is_jitted

P = ParamSpec("P")
R = TypeVar("R")


def jit_kernel(function: Callable[P, R]) -> Callable[P, R]:
    """Compile `function` at its first call. It releases the GIL and divides by 0 as numpy does.

    The machine code is cached if a cache directory is writable and has space.
    """
    return _create_dispatcher(function, fastmath=False)


def jit_reduction(function: Callable[P, R]) -> Callable[P, R]:
    """Compile a kernel that may reorder its additions, so that its sums can be vectorised."""
    return _create_dispatcher(function, fastmath={"reassoc", "contract", "nsz"})


def jit_inline(function: Callable[P, R]) -> Callable[P, R]:
    """Compile a small kernel that is inlined into its caller. It may use fused multiply-add."""
    return _create_dispatcher(function, fastmath={"contract"}, forceinline=True)


def _create_dispatcher(function: Callable[P, R], **options: object) -> Callable[P, R]:
    # numba names the cache file after `__qualname__`.
    function.__qualname__ += f"_{_hash_dependencies(function)}"
    dispatcher = numba.njit(function, nogil=True, error_model="numpy", **options)
    with suppress(RuntimeError):  # No cache directory is writable.
        dispatcher._cache = _FaultTolerantCache(function)
    return cast(Callable[P, R], dispatcher)


class _FaultTolerantCache(FunctionCache):  # type: ignore[misc]
    """The cache of `cache=True`, except that a disk error only causes a recompilation."""

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            return super().load_overload(signature, context)
        except (OSError, EOFError, pickle.UnpicklingError):
            self._remove_index()
            return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        try:
            super().save_overload(signature, compiled)
        except OSError:
            # numba writes the index first, so it may now refer to the code of an earlier version.
            self._remove_index()

    def _remove_index(self) -> None:
        with suppress(OSError):
            os.remove(self._cache_file._index_path)  # noqa: PTH107 (selectors import no pathlib)


def _hash_dependencies(function: Callable[P, R]) -> str:
    """Return a hash of the numbers and the imported kernels among the globals of `function`.

    They are compiled into the machine code, but numba invalidates its cache only when a kernel's
    own file changes. After an upgrade it would otherwise run their old versions.
    """
    parts = []
    for value in function.__globals__.values():
        if isinstance(value, Number):
            parts.append(repr(value))
        elif is_jitted(value) and value.__module__ != function.__module__:
            parts.append(value.py_func.__qualname__)
            parts.append(inspect.getsource(sys.modules[value.__module__]))
    return hashlib.sha256("\n".join(parts).encode()).hexdigest()[:8]
