"""Compiling one kernel with Numba, and keeping the result on disk."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numba

# The releases on which `numba_internals` has passed the tests. Any other compiles more slowly.
TESTED_RELEASES = ("0.62.", "0.68.")
# Without Numba's runtime, passing an array costs no reference count.
_OPTIONS = {"nogil": True, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}


def is_disabled() -> bool:
    return bool(numba.config.DISABLE_JIT)


def compiled(
    function: Callable[..., object], pending: Callable[[], bool], is_helper: bool, inline: bool
) -> Any:
    """The function, to be compiled at its first call. Python cannot call a helper.

    `pending` says whether another process is still filling the cache.
    """
    options = _OPTIONS | {"no_cpython_wrapper": is_helper, "forceinline": inline}
    if not is_helper:
        with suppress(RuntimeError, OSError):  # No folder is writable.
            return _dispatcher(function, options, pending)
    return _dispatcher(function, options, None)


def _dispatcher(
    function: Callable[..., object], options: dict[str, Any], pending: Callable[[], bool] | None
) -> Any:
    if numba.__version__.startswith(TESTED_RELEASES):
        from rulegen.numba_internals import dispatcher

        return dispatcher(function, options, pending)
    return numba.njit(function, cache=pending is not None, **options)
