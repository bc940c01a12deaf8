"""Growing a tree and choosing its alpha by 5-fold cross-validation, on one thread.

The peers get a sample of a large table, and GridSearchCV runs once.
"""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd
from sklearn.model_selection import GridSearchCV, PredefinedSplit
from sklearn.tree import DecisionTreeClassifier

import rulegen
from benchmarks import peers
from benchmarks.harness import Result, require, seconds
from benchmarks.tables import SPEED_TABLES, as_numbers
from rulegen.data.labels import labelled
from rulegen.learn.folds import fold_rows, folds_of

_GRID_ROWS = 20_000
_RPART_ROWS = 100_000


def run() -> Iterator[Result]:
    for name, load in SPEED_TABLES.items():
        features, labels = load()
        whole = as_numbers(features).assign(label=labels).sample(frac=1, random_state=0)

        table = whole[:_GRID_ROWS]
        X, y = table.drop(columns="label"), table["label"]
        path = DecisionTreeClassifier(random_state=0).cost_complexity_pruning_path(X, y)
        alphas = np.geomspace(path.ccp_alphas[path.ccp_alphas > 0].min(), path.ccp_alphas[-1], 30)
        folds = PredefinedSplit(_folds(y))
        grid = GridSearchCV(DecisionTreeClassifier(random_state=0), {"ccp_alpha": alphas}, cv=folds)
        theirs = seconds(partial(grid.fit, X, y))
        yield from _ours(name, "GridSearchCV", theirs, grid.best_score_, table, risk="impurity")

        table = whole[:_RPART_ROWS]
        theirs, accuracy = peers.rpart(table, _folds(table["label"]))
        yield from _ours(name, "rpart", theirs, accuracy, table, **peers.RPART_STOPPING)


def _folds(labels: pd.Series) -> np.ndarray:
    folds = np.empty(len(labels), int)
    rows = labelled(labels.to_frame("label"), "", "label", "classification", None)
    for fold, sample in enumerate(fold_rows(folds_of(5, 0), rows)):
        folds[sample.held] = fold
    return folds


def _ours(
    name: str, peer: str, theirs: float, accuracy: float, table: pd.DataFrame, **options: object
) -> Iterator[Result]:
    train = partial(rulegen.train, table, "label", folds=5, threads=1)
    same = partial(train, select="best", **options)
    require(abs(same().origin.score.value - accuracy) < 0.005, f"accuracy against {peer}")
    work = f"{name}, {len(table):,} rows"
    yield Result(work, peer, theirs, min(seconds(same) for _ in range(3)))
    options.pop("risk", None)
    by_default = min(seconds(partial(train, **options)) for _ in range(3))
    yield Result(f"{work}, with the default's probabilities", peer, theirs, by_default)
