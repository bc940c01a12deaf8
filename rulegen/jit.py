"""Run a module of kernels compiled or interpreted, from the one source.

Importing Numba and compiling take seconds, which a small job would never earn back. So kernels
are plain functions, and `kernels(module, steps)` hands out a compiled copy for larger jobs only.
"""

import atexit
import hashlib
import logging
import os
import pickle
import sys
import threading
from collections import Counter, deque
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from subprocess import DEVNULL, PIPE, Popen
from types import FunctionType, ModuleType
from typing import IO, Any, TypeVar, cast

from rulegen.errors import RulegenError, option

Module = TypeVar("Module", bound=ModuleType)
Function = TypeVar("Function", bound=Callable[..., object])
Job = TypeVar("Job")
Result = TypeVar("Result")

# About as many steps as the interpreter runs while Numba loads its cache, and while it compiles.
STEPS_TO_LOAD = 60_000
STEPS_TO_COMPILE = 600_000
# A job that has needed one compiled module is large, so its other modules follow sooner.
STEPS_ONCE_LOADED = 2_000

_MOST_THREADS = 256

_steps_so_far: Counter[str] = Counter()
_in_use: set[str] = set()
# The modules that a second process is compiling, and in that process itself, its share.
_compilers: dict[str, "Popen[bytes]"] = {}
_share: list[str] = []
_lock = threading.Lock()


def kernel(function: Function) -> Function:
    """Mark a function for compilation. It may not allocate: callers pass in its scratch arrays."""
    vars(function)["numba_options"] = {"is_helper": False, "inline": False}
    return function


def helper(function: Function) -> Function:
    """Mark a function that only kernels call."""
    vars(function)["numba_options"] = {"is_helper": True, "inline": False}
    return function


def inlined(function: Function) -> Function:
    """Mark a helper that is copied into each caller, where constant arguments simplify it."""
    vars(function)["numba_options"] = {"is_helper": True, "inline": True}
    return function


def kernels(module: Module, steps: float) -> Module:
    """Return the plain module until its total work is large, and the compiled one from then on."""
    name = module.__name__
    if name in _in_use:
        return cast(Module, _compiled(name))
    if _share:
        return cast(Module, _compiled(name)) if name in _share else module
    with _lock:
        _steps_so_far[name] += int(steps)
        if _steps_so_far[name] <= (STEPS_ONCE_LOADED if _in_use else STEPS_TO_LOAD):
            return module
        if not _was_cached(name):
            if _steps_so_far[name] <= STEPS_TO_COMPILE and not _in_use:
                return module
            _announce_compiling(bool(_cache_folders(name)))
        _in_use.add(name)
        return cast(Module, _compiled(name))


def compile_ahead(modules: Sequence[ModuleType], steps: float, job: Callable[[], object]) -> None:
    """If a job of this size would compile these modules, let a second process start on them now.

    `job` is a small one that calls their kernels, and is pickled. The results arrive through the
    cache, so if that process fails, this one compiles them as usual.
    """
    if steps <= STEPS_TO_COMPILE:
        return
    names = [each.__name__ for each in modules if each.__name__ not in {*_compilers, *_in_use}]
    if not (names := [name for name in names if _cache_folders(name) and not _was_cached(name)]):
        return
    # A frozen program's executable is no interpreter.
    if not sys.executable or getattr(sys, "frozen", False):
        return
    program = (
        "import pickle, sys; sys.path[:], names = pickle.load(sys.stdin.buffer); "
        "from rulegen import jit; jit._share += names; pickle.load(sys.stdin.buffer)()"
    )
    with suppress(OSError):
        command = [sys.executable, "-P", "-c", program]
        child = Popen(command, stdin=PIPE, stdout=DEVNULL, stderr=DEVNULL)
        _compilers.update(dict.fromkeys(names, child))
        atexit.register(child.wait)
        with cast(IO[bytes], child.stdin) as pipe:
            pipe.write(pickle.dumps((sys.path, names)) + pickle.dumps(job))


def _is_pending(name: str) -> bool:
    return name in _compilers and _compilers[name].poll() is None


@cache
def _announce_compiling(kept: bool) -> None:
    later = "The result is kept for later runs." if kept else "To keep it, set NUMBA_CACHE_DIR."
    logging.getLogger("rulegen").info(f"Compiling the code that this job needs. {later}")


@cache
def _was_cached(name: str) -> bool:
    pattern = f"{name.rpartition('.')[2]}.*{_digest(name)}*.nbi"
    return any(any(Path(path).glob(pattern)) for path in _cache_folders(name))


def _cache_folders(name: str) -> set[str]:
    members = [vars(_compiled(name))[key] for key in _marked(sys.modules[name])]
    return {each.stats.cache_path for each in members if hasattr(each, "stats")} - {None}


def _marked(module: ModuleType) -> dict[str, Any]:
    members = vars(module).items()
    return {
        name: value
        for name, value in members
        if isinstance(value, FunctionType) and "numba_options" in vars(value)
    }


@cache
def _digest(name: str) -> str:
    """Numba watches only a kernel's own file, so its cache is keyed by all that it may call."""
    module = sys.modules[name]
    homes = {function.__module__ for function in _marked(module).values()} - {name}
    parts = [*sorted(map(_digest, homes)), _folder_digest(Path(str(module.__file__)).parent)]
    return hashlib.sha256("".join(parts).encode()).hexdigest()[:12]


@cache
def _folder_digest(folder: Path) -> str:
    return hashlib.sha256(b"".join(map(Path.read_bytes, sorted(folder.glob("*.py"))))).hexdigest()


@cache
def _compiled(name: str) -> ModuleType:
    from rulegen import numba_backend

    if numba_backend.is_disabled():
        return sys.modules[name]
    copy = ModuleType(name)
    vars(copy).update(vars(sys.modules[name]))
    for key, function in _marked(sys.modules[name]).items():
        if function.__module__ == name:
            rebound = FunctionType(function.__code__, vars(copy), key, function.__defaults__)
            rebound.__qualname__ = f"{key}_{_digest(name)}"
            pending = partial(_is_pending, name)
            vars(copy)[key] = numba_backend.compiled(rebound, pending, **function.numba_options)
        else:
            vars(copy)[key] = getattr(_compiled(function.__module__), function.__name__)
    return copy


def read_only(array: Any) -> Any:
    """A view of an array that may be either, since a kernel is compiled again for each kind."""
    view = array.view()
    view.flags.writeable = False
    return view


def thread_count(threads: int | None) -> int:
    """The threads asked for, or else one for each core that this process may use."""
    if threads is None:
        has_affinity = hasattr(os, "sched_getaffinity")
        return len(os.sched_getaffinity(0)) if has_affinity else os.cpu_count() or 1
    if threads < 1:
        raise RulegenError(f"{option('threads')} must be at least 1, not {threads}.")
    return threads


def in_threads(work: Callable[[Job], Result], jobs: Iterable[Job], threads: int) -> list[Result]:
    """The results of the jobs, in their order."""
    if threads <= 1:
        return [*map(work, jobs)]
    waiting, results = iter(list(enumerate(jobs))), {}

    def take_jobs() -> None:
        for place, job in waiting:
            results[place] = work(job)

    # The caller works too, so a pool thread that starts late delays nothing.
    workers = [_pool(os.getpid()).submit(take_jobs) for _ in range(threads - 1)]
    try:
        take_jobs()
    finally:
        deque(waiting, maxlen=0)
        for worker in workers:
            if not worker.cancel():
                worker.result()
    return [results[place] for place in sorted(results)]


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """One thread pool for each process, since threads do not survive a fork."""
    return ThreadPoolExecutor(_MOST_THREADS)
