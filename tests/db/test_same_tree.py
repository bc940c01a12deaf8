"""Where no column has more values than bins, an engine grows the tree that memory does."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import rulegen
from rulegen.learn.db import profile
from tests.db.support import QUICK_ENGINES, assert_same_tree, binnable

CASES = {
    "cart": (2, {"ignore": "w"}),
    "many classes": (8, {"ignore": "w", "criterion": "entropy", "categorical": "whole"}),
    "weights": (3, {"weight": "w", "class_weight": "balanced", "max_depth": 4}),
    "regression": (0, {"ignore": "w", "min_samples_leaf": 3}),
    "weighted regression": (0, {"weight": "w", "criterion": "std", "max_leaves": 12}),
    "c45": (3, {"ignore": "w", "algorithm": "c45"}),
    "id3": (2, {"ignore": "w", "algorithm": "id3", "max_depth": 4}),
    "chaid": (3, {"ignore": "w", "algorithm": "chaid", "significance": 0.5}),
}


def check(stored, frame, **options):
    found = rulegen.train(**stored, target="y", prune="none", **options)
    assert_same_tree(found, rulegen.train(frame, "y", prune="none", **options))
    return found


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("engine", QUICK_ENGINES)
def test_every_algorithm(store, engine, case):
    classes, options = CASES[case]
    frame = binnable(1, rows=200, classes=classes)
    assert check(store(engine, frame), frame, **options).n_leaves > 5


@settings(max_examples=settings.default.max_examples // 2)
@given(
    st.integers(0, 10**6), st.integers(8, 90), st.sampled_from([0, 0.3]), st.sampled_from([*CASES])
)
def test_random_tables(store, seed, rows, missing, case):
    classes, options = CASES[case]
    frame = binnable(seed, rows=rows, classes=classes, missing=missing)
    check(store("sqlite", frame), frame, **options)


@pytest.mark.parametrize("engine", QUICK_ENGINES)
def test_amounts_keep_their_precision_and_pure_nodes_stop(store, engine):
    x = np.arange(240) % 40
    frame = pd.DataFrame({"x": x, "y": 1e9 + np.where(x < 4, 1e7, 0.1 * (x // 8))})
    tree = check(store(engine, frame), frame)
    assert sorted(tree.tree.nodes[leaf].answer for leaf in tree.tree.leaves) == sorted(
        set(frame["y"])
    )


@pytest.mark.parametrize("engine", QUICK_ENGINES)
def test_awkward_names_and_values(store, engine):
    words = ["a", "A", "a ", "á", "it's", "5%", "x\\y", "line\nbreak", "", "😀", "😺", "${x}"]
    random = np.random.RandomState(0)
    frame = pd.DataFrame(
        {
            'say "hi"; --': random.choice(words, 150),
            "label": random.choice([-1e300, -0.0, 0.0, 5e-324, 0.1, 167.390822, 1e300], 150),
            "c0": pd.to_datetime(random.choice([1, 250_000, 10**15], 150), unit="us"),
            "back`tick": random.randint(0, 3, 150),
            "y": random.choice(["no", "No", "no "], 150),
        }
    )
    check(store(engine, frame, "order by"), frame, max_depth=6)


@pytest.mark.parametrize("engine", ["duckdb", "postgres"])
def test_nan_is_missing_and_infinity_is_a_number(url_for, engine):
    cells = ["NaN", "Infinity", "-Infinity", "1", "2", "3", "4", None] * 2
    frame = pd.DataFrame({"x": np.array(cells, float), "y": [*"abcdbcda"] * 2})
    rows = (
        f"(CAST({repr(x) if x else 'NULL'} AS float8), '{y}')" for x, y in zip(cells, frame["y"])
    )
    query = f"SELECT * FROM (VALUES {', '.join(rows)}) AS given (x, y);"
    check({"database": url_for(engine), "query": query}, frame)


@pytest.mark.parametrize("labels", [[3, 7, 9], [True, False], [0.5, 1.5]])
@pytest.mark.parametrize("engine", QUICK_ENGINES)
def test_labels_keep_their_type(store, engine, labels):
    frame = pd.DataFrame({"x": np.arange(36) % 12, "y": np.resize(labels, 36)})
    check(store(engine, frame), frame, task="classification")


@pytest.mark.parametrize("engine", QUICK_ENGINES)
def test_rows_without_label_or_weight_are_left_out(store, engine):
    frame = binnable(2, classes=3)
    frame.loc[::7, "y"], frame.loc[::5, "w"] = None, 0.0
    check(store(engine, frame), frame, weight="w", class_weight={"p": 0, "q": 2}, max_depth=3)


@pytest.mark.parametrize("engine", QUICK_ENGINES)
def test_a_value_that_the_sample_misses_still_has_its_bin(store, engine, monkeypatch):
    monkeypatch.setattr(profile, "_LEAST_SAMPLED", 20)
    monkeypatch.setattr(profile, "_SAMPLED_FOR_A_BIN", 0)
    frame = binnable(3, rows=200).drop(columns="w")
    frame.loc[0, "word"] = "rare"
    check(store(engine, frame), frame, max_depth=5)


@pytest.mark.parametrize("engine", QUICK_ENGINES)
def test_a_wide_table(store, engine):
    frame = pd.DataFrame(np.random.RandomState(0).randint(0, 2, (30, 130))).add_prefix("x")
    frame["y"] = np.where(frame["x129"] + frame["x7"] > 1, "a", "b")
    check(store(engine, frame), frame)
