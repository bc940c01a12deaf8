"""Growing exact CART, from a frame to the finished tree, against scikit-learn and LightGBM."""

from collections.abc import Iterator
from functools import partial

import lightgbm
import pandas as pd
from sklearn.tree import DecisionTreeClassifier

import rulegen
from benchmarks.harness import Result, mean_of, race, require, seconds
from benchmarks.tables import SPEED_TABLES, as_numbers

_ONE_TREE = {
    "objective": "regression",
    "max_depth": 8,
    "num_leaves": 256,
    "min_data_in_leaf": 1,
    "num_threads": 1,
    "verbose": -1,
}


def run() -> Iterator[Result]:
    one_thread, two_threads, binned = [], [], []
    for name, load in SPEED_TABLES.items():
        features, labels = load()
        X, y = as_numbers(features), pd.Series(pd.factorize(labels, sort=True)[0])
        table = X.assign(label=y)
        for depth in (8, None):
            work = f"{name}, {'depth 8' if depth else 'full'}"
            peer = DecisionTreeClassifier(max_depth=depth, random_state=0)
            grow = partial(rulegen.train, table, "label", prune="none", max_depth=depth)
            accuracy = (rulegen.predict(grow(), X) == y).mean()
            one = race(work, "scikit-learn", partial(peer.fit, X, y), partial(grow, threads=1))
            require(abs(accuracy - peer.score(X, y)) < 1e-3, f"accuracy on {work}")
            fastest = min(seconds(partial(grow, threads=2)) for _ in range(3))
            one_thread.append(one)
            two_threads.append(one._replace(work=f"{work}, two threads", ours=fastest))
        ours = partial(grow, max_depth=8, threads=1)
        binned.append(race(f"{name}, depth 8", "LightGBM", partial(_lightgbm, X, y), ours))
    for title, results in (
        ("CART, one thread", one_thread),
        ("CART, two threads", two_threads),
        ("Depth 8", binned),
    ):
        yield from results
        yield mean_of(title, results)


def _lightgbm(X: pd.DataFrame, y: pd.Series) -> object:
    """As regression, since for several classes LightGBM would grow a tree for each."""
    return lightgbm.train(_ONE_TREE, lightgbm.Dataset(X, y), num_boost_round=1)
