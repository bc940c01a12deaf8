"""`predict` against scikit-learn on a million rows, in memory and as a whole process."""

import pickle
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import pandas as pd
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OrdinalEncoder
from sklearn.tree import DecisionTreeClassifier

import rulegen
from benchmarks.harness import RULEGEN, Result, mean_of, race, require, run_process, seconds
from benchmarks.tables import SPEED_TABLES, as_numbers, flights

ROWS = 1_000_000
TRAINING_ROWS = 100_000
DEPTHS = {"depth 4": 4, "depth 8": 8, "fully grown": None}

PEER_SCRIPT = """
import pickle, sys, pandas as pd
model, frame = pickle.load(open(sys.argv[1], "rb")), pd.read_csv(sys.argv[2])
frame.assign(prediction=model.predict(frame)).to_csv(sys.argv[3], index=False)
"""


def run() -> Iterator[Result]:
    yield from _in_memory()
    with tempfile.TemporaryDirectory() as folder:
        yield _whole_process(Path(folder))


def _sample(features: pd.DataFrame, rows: int) -> pd.DataFrame:
    return features.sample(rows, replace=rows > len(features), random_state=0)


def _fitted(features: pd.DataFrame, labels: pd.Series, **limits: int | None) -> object:
    model = DecisionTreeClassifier(random_state=0, **limits)
    if len(features.select_dtypes(exclude="number").columns):
        encoder = OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1)
        text = (encoder, make_column_selector(dtype_exclude="number"))
        model = make_pipeline(make_column_transformer(text, remainder="passthrough"), model)
    rows = _sample(features, min(TRAINING_ROWS, len(features)))
    return model.fit(rows, labels[rows.index])


def _in_memory() -> Iterator[Result]:
    numbers, first_calls, with_text = [], [], []
    for name, table in SPEED_TABLES.items():
        features, labels = table()
        for size, depth in DEPTHS.items():
            again, first = _against_sklearn(f"{name}, {size}", as_numbers(features), labels, depth)
            numbers.append(again)
            first_calls.append(first)
            if depth != 4 and len(features.select_dtypes(exclude="number").columns):
                work = f"{name} with its text columns, {size}"
                with_text.append(_against_sklearn(work, features, labels, depth)[0])
    yield from numbers
    yield mean_of("Predict a million rows of numbers, one thread", numbers)
    yield mean_of("The same on a tree's first call, which lowers it", first_calls)
    yield from with_text


def _against_sklearn(
    work: str, features: pd.DataFrame, labels: pd.Series, depth: int | None
) -> tuple[Result, Result]:
    model = _fitted(features, labels, max_depth=depth)
    tree, frame = rulegen.from_sklearn(model), _sample(features, ROWS).reset_index(drop=True)
    require((rulegen.predict(tree, frame) == model.predict(frame)).all(), work)
    again = race(
        f"Predict {work}",
        "scikit-learn",
        lambda: model.predict(frame),
        lambda: rulegen.predict(tree, frame, threads=1),
    )
    first = min(
        seconds(lambda: rulegen.predict(tree.replace(), frame, threads=1)) for _ in range(3)
    )
    return again, again._replace(ours=first)


def _whole_process(folder: Path) -> Result:
    features, labels = flights()
    model = _fitted(features, labels, max_depth=8)
    pickled, rules, data, theirs, ours = (
        folder / name for name in ("m.pkl", "m.json", "data.csv", "theirs.csv", "ours.csv")
    )
    pickled.write_bytes(pickle.dumps(model))
    rulegen.save(rulegen.from_sklearn(model), rules)
    _sample(features, ROWS).to_csv(data, index=False)
    result = race(
        "`rulegen predict`, CSV to CSV, a million flights, whole process",
        "pandas and scikit-learn",
        lambda: run_process(sys.executable, "-c", PEER_SCRIPT, pickled, data, theirs),
        lambda: run_process(RULEGEN, "predict", rules, data, "-o", ours),
    )
    require(pd.read_csv(theirs).equals(pd.read_csv(ours)), "the two files differ")
    return result
