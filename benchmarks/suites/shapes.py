"""Full CART trees on tables of awkward shapes, on one thread."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd
from sklearn.datasets import make_classification, make_regression
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

import rulegen
from benchmarks.harness import Result, race, require
from benchmarks.tables import Table, as_numbers, diamonds, public, synthetic


def _many_categories() -> Table:
    features, labels = synthetic(100_000, 12)
    codes = np.random.RandomState(0).randint(0, 10_000, len(labels))
    return features.assign(shop=[f"shop {code}" for code in codes]), labels ^ (codes % 7 == 0)


def _half_missing() -> Table:
    features, labels = synthetic(100_000)
    return features.mask(np.random.RandomState(0).rand(*features.shape) < 0.5), labels


def _framed(values: np.ndarray, labels: np.ndarray) -> Table:
    return pd.DataFrame(values).add_prefix("x"), pd.Series(labels)


def _prices() -> Table:
    features, _ = diamonds()
    return features.drop(columns="price"), features["price"].astype(float)


def _few_values(rows: int, values: int, regression: bool) -> Table:
    random = np.random.RandomState(0)
    cells = random.randint(0, values, (rows, 20)).astype(float)
    signal = cells @ random.randn(20)
    amounts = (signal - signal.mean()) / signal.std() + random.randn(rows) / 2
    return _framed(cells, amounts if regression else amounts > 0)


SHAPES = {
    "2,000 columns, 5,000 rows": lambda: synthetic(5_000, 2_000),
    "a 10,000-value category, 100,000 rows": _many_categories,
    "50 classes, 50,000 rows": lambda: _framed(
        *make_classification(50_000, n_informative=12, n_classes=50, random_state=0)
    ),
    "half the cells missing, 100,000 rows": _half_missing,
    "regression, 100,000 x 20": lambda: _framed(
        *make_regression(100_000, 20, noise=20, random_state=0)
    ),
    "regression, diamond prices": _prices,
    "credit_data, 4,454 rows": lambda: public("modeldata", "credit_data", "Status"),
    "0/1 columns, 100,000 x 20": lambda: _few_values(100_000, 2, False),
    "regression on 0/1 columns, 100,000 x 20": lambda: _few_values(100_000, 2, True),
    "five-valued columns, 50,000 x 20": lambda: _few_values(50_000, 5, False),
    "regression on five-valued columns, 50,000 x 20": lambda: _few_values(50_000, 5, True),
    "1,000 rows": lambda: synthetic(1000),
    "100 rows": lambda: synthetic(100),
}


def run() -> Iterator[Result]:
    for name, load in SHAPES.items():
        features, labels = load()
        task = "regression" if labels.dtype.kind == "f" else "classification"
        model = DecisionTreeRegressor if task == "regression" else DecisionTreeClassifier
        peer, X, table = model(random_state=0), as_numbers(features), features.assign(label=labels)
        grow = partial(rulegen.train, table, "label", task=task, prune="none", threads=1)
        tree = grow()
        result = race(name, "scikit-learn", partial(peer.fit, X, labels), grow)
        fit = np.isclose if task == "regression" else np.equal
        ours, theirs = (
            fit(answers, labels.to_numpy()).mean()
            for answers in (rulegen.predict(tree, features), peer.predict(X))
        )
        require(abs(ours - theirs) < 0.002, f"fit on {name}")
        yield result
