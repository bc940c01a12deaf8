"""`predict` through one tree against scikit-learn, in memory and as a whole process."""

import os
import pickle
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from unittest.mock import patch

import pandas as pd
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OrdinalEncoder
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

import rulegen
from benchmarks.harness import RULEGEN, Result, mean_of, race, require, run_process, seconds
from benchmarks.tables import SPEED_TABLES, as_numbers, flights

SIZES = (100_000, 1_000_000)
TRAINING_ROWS = 100_000
DEPTHS = {"depth 4": 4, "depth 8": 8, "fully grown": None}
AMOUNTS = {"diamonds": "price", "flights": "dep_delay", "make_classification": "x0"}

PEER_SCRIPT = """
import pickle, sys, pandas as pd
model, frame = pickle.load(open(sys.argv[1], "rb")), pd.read_csv(sys.argv[2])
frame.assign(prediction=model.predict(frame)).to_csv(sys.argv[3], index=False)
"""


def run() -> Iterator[Result]:
    yield from _in_memory()
    with tempfile.TemporaryDirectory() as folder:
        yield from _whole_process(Path(folder))


def _sample(features: pd.DataFrame, rows: int) -> pd.DataFrame:
    return features.sample(rows, replace=rows > len(features), random_state=0)


def _fitted(features: pd.DataFrame, labels: pd.Series, depth: int | None) -> object:
    kind = DecisionTreeRegressor if labels.dtype.kind == "f" else DecisionTreeClassifier
    model = kind(random_state=0, max_depth=depth)
    if len(features.select_dtypes(exclude="number").columns):
        encoder = OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1)
        text = (encoder, make_column_selector(dtype_exclude="number"))
        model = make_pipeline(make_column_transformer(text, remainder="passthrough"), model)
    rows = _sample(features, min(TRAINING_ROWS, len(features)))
    return model.fit(rows, labels[rows.index])


def _in_memory() -> Iterator[Result]:
    pairs, with_text = [], []
    for name, table in SPEED_TABLES.items():
        features, labels = table()
        numbers = as_numbers(features)
        for size, depth in DEPTHS.items():
            pairs += _against_sklearn(f"{name}, {size}", numbers, labels, depth, SIZES)
            if depth != 4 and len(features.select_dtypes(exclude="number").columns):
                work = f"{name} with its text columns, {size}"
                with_text += _against_sklearn(work, features, labels, depth, SIZES[1:])
        amounts = numbers.pop(AMOUNTS[name])
        pairs += _against_sklearn(f"{name}, fully grown regression", numbers, amounts, None, SIZES)
    for at, rows in enumerate(SIZES):
        again, first = zip(*pairs[at :: len(SIZES)])
        yield from again
        yield mean_of(f"Predict {rows:,} rows of numbers, one thread", again)
        yield mean_of("The same on a tree's first call, which lowers it", first)
        yield min(first, key=lambda result: result.ratio)
    yield from (again for again, _ in with_text)


def _against_sklearn(
    work: str, features: pd.DataFrame, labels: pd.Series, depth: int | None, sizes: tuple[int, ...]
) -> Iterator[tuple[Result, Result]]:
    """For each size: later calls, and the first call of a tree that was just imported."""
    model = _fitted(features, labels, depth)
    tree = rulegen.from_sklearn(model)
    for rows in sizes:
        frame = _sample(features, rows).reset_index(drop=True)
        require((rulegen.predict(tree, frame) == model.predict(frame)).all(), work)

        def ours(tree: rulegen.Model = tree, frame: pd.DataFrame = frame) -> object:
            return rulegen.predict(tree, frame, threads=1)

        shape = f"{work}, {rows:,} rows"
        again = race(f"Predict {shape}", "scikit-learn", partial(model.predict, frame), ours)
        first = min(seconds(partial(ours, rulegen.from_sklearn(model))) for _ in range(2))
        yield again, again._replace(work=f"The slowest first call: {shape}", ours=first)


def _whole_process(folder: Path) -> Iterator[Result]:
    features, labels = flights()
    model = _fitted(features, labels, 8)
    pickled, rules, data, theirs, ours = (
        folder / name for name in ("m.pkl", "m.json", "data.csv", "theirs.csv", "ours.csv")
    )
    pickled.write_bytes(pickle.dumps(model))
    rulegen.save(rulegen.from_sklearn(model), rules)

    def first_run() -> None:
        with patch.dict(os.environ, NUMBA_CACHE_DIR=tempfile.mkdtemp(dir=folder)):
            run_process(RULEGEN, "predict", rules, data, "-o", ours)

    for rows in (1_000, 1_000_000):
        _sample(features, rows).to_csv(data, index=False)
        yield race(
            f"`rulegen predict`, CSV to CSV, {rows:,} flights, whole process, nothing compiled yet",
            "pandas and scikit-learn",
            lambda: run_process(sys.executable, "-c", PEER_SCRIPT, pickled, data, theirs),
            first_run,
        )
        require(pd.read_csv(theirs).equals(pd.read_csv(ours)), "the two files differ")
