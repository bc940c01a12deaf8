"""C4.5 with its pruning, on one thread. The peers get a sample, and ChefBoost runs once."""

import contextlib
import io
import sys
import tempfile
from collections.abc import Iterator
from functools import partial

import pandas as pd

import rulegen
from benchmarks import peers
from benchmarks.harness import Result, require, seconds
from benchmarks.tables import SPEED_TABLES

_J48_ROWS = 100_000
_CHEFBOOST_ROWS = 500


def run() -> Iterator[Result]:
    for name, load in SPEED_TABLES.items():
        features, labels = load()
        whole = features.assign(Decision="class " + labels.astype(str)).sample(
            frac=1, random_state=0
        )
        table = whole[:_J48_ROWS]
        theirs, accuracy = peers.j48(table)
        right = (rulegen.predict(_train(table), table) == table["Decision"]).mean()
        require(abs(right - accuracy) < 0.002, f"accuracy against J48 on {name}")
        yield _result(name, "J48", theirs, table)
        table = whole[:_CHEFBOOST_ROWS].reset_index(drop=True)
        yield _result(name, "ChefBoost", seconds(partial(_chefboost, table)), table)


def _train(table: pd.DataFrame) -> rulegen.Model:
    return rulegen.train(table, "Decision", algorithm="c45", threads=1)


def _result(name: str, peer: str, theirs: float, table: pd.DataFrame) -> Result:
    ours = min(seconds(partial(_train, table)) for _ in range(3))
    return Result(f"{name}, {len(table):,} rows", peer, theirs, ours)


def _chefboost(table: pd.DataFrame) -> None:
    """It tries only a few thresholds and does not prune, so its tree is not comparable."""
    from chefboost import Chefboost

    text = table.select_dtypes(exclude="number").columns
    table = table.astype(dict.fromkeys(text, object))
    sys.path.append("")  # It imports the rules that it writes under the current folder.
    quiet = contextlib.redirect_stdout(io.StringIO())
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder), quiet:
        Chefboost.fit(table, {"algorithm": "C4.5", "enableParallelism": False}, silent=True)
