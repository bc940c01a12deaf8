"""Timing and reporting that every suite shares."""

import gc
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NamedTuple

RULEGEN = str(Path(sys.executable).with_name("rulegen"))
GROWTH_HEADING = "| Command | Sizes | Seconds | Growth | Megabytes | Growth |\n" + "|---" * 6 + "|"

# A child's peak memory starts at its parent's, so a small parent measures it.
_METER = """
import resource, subprocess, sys, time
start = time.perf_counter()
status = subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL).returncode
print(status, time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


class Result(NamedTuple):
    """One line of the published table. `ratio` is peer over rulegen, so higher is better."""

    work: str
    peer: str
    theirs: float
    ours: float
    unit: str = "s"

    @property
    def ratio(self) -> float:
        return self.theirs / self.ours


def seconds(work: Callable[[], object]) -> float:
    gc.collect()
    start = time.perf_counter()
    result = work()
    elapsed = time.perf_counter() - start
    del result
    return elapsed


def race(
    work: str, peer: str, theirs: Callable[[], object], ours: Callable[[], object], runs: int = 3
) -> Result:
    """Peer and product in turn, best of `runs`. The caller checks first that they agree."""
    times = [(seconds(theirs), seconds(ours)) for _ in range(runs)]
    return Result(work, peer, min(pair[0] for pair in times), min(pair[1] for pair in times))


def mean_of(work: str, results: Iterable[Result]) -> Result:
    """The geometric mean of results against one peer."""
    _, peers, theirs, ours, units = zip(*results)
    mean = statistics.geometric_mean
    return Result(f"{work}, geometric mean", peers[0], mean(theirs), mean(ours), units[0])


def require(agrees: bool, what: str) -> None:
    if not agrees:
        raise SystemExit(f"Not comparable: {what}")


def run_process(*words: object) -> str:
    done = subprocess.run([str(word) for word in words], capture_output=True, text=True)
    require(done.returncode in (0, 1), f"{words} failed: {done.stderr}")
    return done.stdout


def measure(*words: object, runs: int = 2) -> tuple[float, float]:
    """A rulegen command's best seconds as a whole process, and its peak megabytes."""
    found = [
        run_process(sys.executable, "-c", _METER, RULEGEN, *words).split() for _ in range(runs)
    ]
    require(found[0][0] == "0" or (found[0][0], words[0]) == ("1", "diff"), f"{words} failed")
    unit = 2**20 if sys.platform == "darwin" else 2**10
    return min(float(run[1]) for run in found), min(int(run[2]) for run in found) / unit


def growth_row(command: str, sizes: str, small: tuple[float, ...], large: tuple[float, ...]) -> str:
    cells = (
        f"{a:,.{2 * (a < 20)}f} to {b:,.{2 * (a < 20)}f} | {b / a:.1f}x"
        for a, b in zip(small, large)
    )
    return f"| `{command}` | {sizes} | {' | '.join(cells)} |"
