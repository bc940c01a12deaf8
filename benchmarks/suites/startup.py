"""Commands on golf's rules as whole processes, against merely importing pandas."""

import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.harness import RULEGEN, Result, race, require, run_process

GOLF = Path(__file__).parents[2] / "samples" / "golf.csv"


def run() -> Iterator[Result]:
    with TemporaryDirectory() as folder:
        full, stump = Path(folder, "full.json"), Path(folder, "stump.json")
        train = (
            RULEGEN,
            "train",
            GOLF,
            "--target",
            "Decision",
            "--ignore",
            "Day",
            "--prune",
            "none",
        )
        run_process(*train, "-o", full)
        run_process(*train, "--max-depth", 1, "-o", stump)
        commands = {
            "emit": ((full, "--to", "python"), "def decide"),
            "show": ((full,), "Outlook"),
            "diff": ((full, stump), "Different"),
            "optimize": ((full,), "rules"),
        }
        for name, (words, expected) in commands.items():
            ours = partial(run_process, RULEGEN, name, *words)
            require(expected in ours(), f"{name} did not print {expected!r}")
            theirs = partial(run_process, sys.executable, "-c", "import pandas")
            yield race(
                f"`rulegen {name}` on golf, whole process", "`import pandas`", theirs, ours, 5
            )
