"""Compiled kernels run whatever state Numba's cache is in."""

import os
import subprocess
import sys

import pytest

KERNEL = """
import os, sys, time
from rulegen import jit

@jit.inlined
def times(x, factor):
    return x * factor

@jit.kernel
def double(x):
    return times(x, 2)

def use():
    jit.kernels(sys.modules[__name__], 0).double(1)

def use_and_stay():
    use()
    for _ in range(1000):
        if os.path.exists("finished"):
            return open("outlived", "w").close()
        time.sleep(0.02)
"""
PROGRAM = """
import doubling
from rulegen import jit
double = jit.kernels(doubling, jit.STEPS_TO_COMPILE + 1).double
print(double(21), len(double.stats.cache_hits))
"""
COMPILED, LOADED = "42 0\n", "42 1\n"


@pytest.fixture
def run(tmp_path):
    (tmp_path / "doubling.py").write_text(KERNEL)

    def run(before="", **variables):
        environment = {**os.environ, "NUMBA_CACHE_DIR": "", **variables}
        command = [sys.executable, "-B", "-c", before + PROGRAM]
        return subprocess.check_output(command, cwd=tmp_path, env=environment, text=True)

    return run


def test_no_folder_is_writable(run, tmp_path):
    # Not even root can make a folder where a file is.
    (blocked := tmp_path / "__pycache__").touch()
    assert run(HOME=str(blocked), XDG_CACHE_HOME=str(blocked)) == COMPILED


def test_a_truncated_cache_is_rebuilt(run, tmp_path):
    assert run() == COMPILED
    for pattern in ("*.nbi", "*.nbc"):
        [file] = tmp_path.glob(f"__pycache__/{pattern}")
        file.write_bytes(file.read_bytes()[:40])
        assert run() == COMPILED
    assert run() == LOADED


def test_the_cache_cannot_be_written(run, tmp_path):
    pytest.importorskip("resource")
    assert run("import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))") == COMPILED
    assert not [*tmp_path.glob("__pycache__/*.nbc")]


@pytest.mark.parametrize(
    ("job", "expected"), [("doubling.use", LOADED), ("sys.exit", COMPILED)], ids=["works", "dies"]
)
def test_a_second_process_compiles_ahead(run, job, expected):
    start = f"jit.compile_ahead([doubling], jit.STEPS_TO_COMPILE + 1, {job})"
    assert run(f"import sys, doubling; from rulegen import jit; {start}") == expected


def test_a_kernel_is_used_while_the_second_process_goes_on(run, tmp_path):
    start = "jit.compile_ahead([doubling], jit.STEPS_TO_COMPILE + 1, doubling.use_and_stay)"
    end = "atexit.register(open, 'finished', 'w')"
    assert run(f"import atexit, doubling; from rulegen import jit; {start}; {end}") == LOADED
    assert (tmp_path / "outlived").exists()


# A later release, on which the private classes that rulegen extends cannot be imported.
UNTESTED = """
import numba, sys
numba.__version__ = "9.0.0"
sys.modules["rulegen.numba_internals"] = None
"""


def test_an_untested_release_of_numba_compiles_and_caches(run, tmp_path):
    (blocked := tmp_path / "__pycache__").touch()
    assert run(UNTESTED, HOME=str(blocked), XDG_CACHE_HOME=str(blocked)) == COMPILED
    blocked.unlink()
    assert [run(UNTESTED), run(UNTESTED)] == [COMPILED, LOADED]
