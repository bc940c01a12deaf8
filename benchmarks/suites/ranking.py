"""How well the default tree's probabilities rank held-out rows, and what a review budget finds."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GridSearchCV
from sklearn.tree import DecisionTreeClassifier

import rulegen
from benchmarks.suites.accuracy import Source, quality_table
from benchmarks.tables import SMALL_TABLES, public, seeded_splits

_PEER_GRID = {"max_leaf_nodes": [4, 8, 16, 32, 64], "min_samples_leaf": [5, 20, 50]}
_RARE_TABLES = (("modeldata", "lending_club", "Class"), ("ISLR", "Default", "default"))
_COLUMNS = ("Default", "The 1-SE rule, `--select 1se`", "Tuned scikit-learn tree")


def run() -> Iterator[str]:
    yield from quality_table("AUC / leaves", _COLUMNS, two_class_tables(), _measure, mean_cells)
    yield ""
    yield "| `--flag-rate 0.05` | Base rate | Precision | Flagged | Rules |"
    yield "|---|---|---|---|---|"
    for source in _RARE_TABLES:
        rate, precision, flagged, rules = _review(*source)
        yield f"| {source[1]} | {rate:.3f} | {precision:.3f} | {flagged:.1%} | {rules:.0f} |"


def two_class_tables() -> list[Source]:
    return [source for source in SMALL_TABLES if public(*source)[1].nunique() == 2]


def mean_cells(tables: np.ndarray) -> Iterator[str]:
    return (f"{auc:.3f} / {size:,.0f}" for auc, size, *_ in tables.mean(0))


def _measure(source: Source) -> np.ndarray:
    numbers, label, found = pd.get_dummies(public(*source)[0]).astype(float), source[2], []
    for learn, test in seeded_splits(*source):
        for select in (None, "1se"):
            model = rulegen.train(learn, label, select=select)
            ours = rulegen.predict(model, test, output="probabilities")[model.classes[1]]
            found.append((roc_auc_score(test[label], ours), model.n_leaves))
        peer = GridSearchCV(DecisionTreeClassifier(random_state=0), _PEER_GRID, scoring="roc_auc")
        peer.fit(numbers.loc[learn.index].to_numpy(), learn[label] == model.classes[1])
        theirs = peer.predict_proba(numbers.loc[test.index].to_numpy())[:, 1]
        found.append((roc_auc_score(test[label], theirs), peer.best_estimator_.get_n_leaves()))
    return np.reshape(found, (3, len(_COLUMNS), 2)).mean(0)


def _review(package: str, name: str, label: str) -> np.ndarray:
    found = []
    for learn, test in seeded_splits(package, name, label):
        rare = learn[label].value_counts().idxmin()
        model = rulegen.train(learn, label, positive=rare, flag_rate=0.05)
        flagged, actual = np.asarray(rulegen.predict(model, test) == rare), test[label] == rare
        found.append((actual.mean(), actual[flagged].mean(), flagged.mean(), model.n_rules))
    return np.mean(found, 0)
