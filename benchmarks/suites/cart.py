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
    "learning_rate": 1,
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
        binned.append(_against_lightgbm(name, X, (y == y.mode()[0]).astype(int)))
    for title, results in (
        ("CART, one thread", one_thread),
        ("CART, two threads", two_threads),
        ("Depth 8", binned),
    ):
        yield from results
        yield mean_of(title, results)


def _against_lightgbm(name: str, X: pd.DataFrame, y: pd.Series) -> Result:
    """The commonest class against the rest, since LightGBM would grow a tree for each class.

    For two classes, its squared error chooses the same splits as Gini.
    """

    def theirs() -> lightgbm.Booster:
        return lightgbm.train(_ONE_TREE, lightgbm.Dataset(X, y), num_boost_round=1)

    table = X.assign(label=y)
    ours = partial(rulegen.train, table, "label", prune="none", max_depth=8, threads=1)
    gap = (rulegen.predict(ours(), X) == y).mean() - ((theirs().predict(X) > 0.5) == y).mean()
    require(abs(gap) < 0.01, f"accuracy against LightGBM on {name}")
    return race(f"{name}, depth 8", "LightGBM", theirs, ours)
