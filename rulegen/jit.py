"""Run a module of kernels compiled or interpreted, from the one source.

Importing Numba and compiling take seconds, which a small job would never earn back. So kernels
are plain functions, and `kernels(module, steps)` hands out a compiled copy for large jobs only.
Kernels that call each other share a file, because Numba's cache only watches the caller's file.
"""

import os
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from types import FunctionType, ModuleType
from typing import TypeVar, cast

from rulegen.errors import RulegenError

Module = TypeVar("Module", bound=ModuleType)
Function = TypeVar("Function", bound=Callable[..., object])
Job = TypeVar("Job")
Result = TypeVar("Result")

# About as many inner-loop steps as the interpreter runs while Numba imports and loads its cache.
INTERPRETED_STEPS = 200_000

_compiled: dict[str, ModuleType] = {}
_steps_so_far: dict[str, float] = {}
_lock = threading.Lock()


def kernel(function: Function) -> Function:
    """Mark a function for compilation. It may not allocate: callers pass in its scratch arrays."""
    vars(function)["numba_options"] = {}
    return function


def inlined(function: Function) -> Function:
    """Mark a kernel that is called from inner loops."""
    vars(function)["numba_options"] = {"forceinline": True}
    return function


def kernels(module: Module, steps: float) -> Module:
    """The module as it is while all its work so far is small, and from then on compiled."""
    name = module.__name__
    with _lock:
        _steps_so_far[name] = _steps_so_far.get(name, 0) + steps
        if _steps_so_far[name] <= INTERPRETED_STEPS:
            return module
        if name not in _compiled:
            _compiled[name] = _compile(module)
        return cast(Module, _compiled[name])


def _compile(module: ModuleType) -> ModuleType:
    import numba

    # Without Numba's runtime, passing an array costs no reference count.
    shared = {"cache": True, "nogil": True, "error_model": "numpy", "_nrt": False}
    copy = ModuleType(module.__name__)
    vars(copy).update(vars(module))
    for name, value in vars(module).items():
        if isinstance(value, FunctionType) and "numba_options" in vars(value):
            rebound = FunctionType(value.__code__, vars(copy), name, value.__defaults__)
            setattr(copy, name, numba.njit(**shared, **vars(value)["numba_options"])(rebound))
    return copy


def thread_count(threads: int | None) -> int:
    """The threads asked for, or else one for each core that this process may use."""
    if threads is None:
        return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else _cores()
    if threads < 1:
        raise RulegenError(f"--threads must be at least 1, not {threads}.")
    return threads


def _cores() -> int:
    return os.cpu_count() or 1


def in_threads(work: Callable[[Job], Result], jobs: Iterable[Job], threads: int) -> list[Result]:
    """The results of the jobs, in their order."""
    if threads == 1:
        return [work(job) for job in jobs]
    pool = ThreadPoolExecutor(threads)
    try:
        return list(pool.map(work, jobs))
    finally:
        pool.shutdown(cancel_futures=True)
