"""Commands as whole processes, against merely importing pandas."""

import os
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp
from unittest.mock import patch

from benchmarks.harness import RULEGEN, Result, race, require, run_process

SAMPLES = Path(__file__).parents[2] / "samples"
GOLF = SAMPLES / "golf.csv"


def run() -> Iterator[Result]:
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

        credit = (RULEGEN, "train", SAMPLES / "credit.csv", "--target", "Status")

        def first_run(*options: object) -> None:
            with patch.dict(os.environ, NUMBA_CACHE_DIR=mkdtemp(dir=folder)):
                require("cross-validation" in run_process(*credit, *options), "no score on credit")

        run_process(*credit)
        for which, ours, runs in (
            ("first run after installing", first_run, 3),
            ("first run, on one thread", partial(first_run, "--threads", 1), 3),
            ("later runs", partial(run_process, *credit), 5),
        ):
            yield race(f"`rulegen train` on credit, {which}", "`import pandas`", theirs, ours, runs)
