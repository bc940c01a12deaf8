"""Commands on golf as whole processes, against merely importing pandas."""

import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.harness import RULEGEN, Result, race, require, run_process

GOLF = Path(__file__).parents[2] / "samples" / "golf.csv"


def run() -> Iterator[Result]:
    """Golf compiles nothing, so a first run after installing costs the same as any other."""
    with TemporaryDirectory() as folder:
        full, stump = Path(folder, "full.json"), Path(folder, "stump.json")
        learn = (GOLF, "--target", "Decision", "--ignore", "Day")
        run_process(RULEGEN, "train", *learn, "--prune", "none", "-o", full)
        run_process(RULEGEN, "train", *learn, "--prune", "none", "--max-depth", 1, "-o", stump)
        commands = {
            "emit": ((full, "--to", "python"), "def decide"),
            "show": ((full,), "Outlook"),
            "diff": ((full, stump), "Different"),
            "optimize": ((full,), "rules"),
            "train": ((*learn, "-o", Path(folder, "golf.json")), "cross-validation"),
        }
        theirs = partial(run_process, sys.executable, "-c", "import pandas")
        for name, (words, expected) in commands.items():
            ours = partial(run_process, RULEGEN, name, *words)
            require(expected in ours(), f"{name} did not print {expected!r}")
            yield race(f"`rulegen {name}` on golf", "`import pandas`", theirs, ours, 5)
