"""How well the default tree's probabilities rank held-out rows, and what a review budget finds."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GridSearchCV
from sklearn.tree import DecisionTreeClassifier

import rulegen
from benchmarks.suites.accuracy import FRESH_TABLES
from benchmarks.tables import SMALL_TABLES, public, seeded_splits

_PEER_GRID = {"max_leaf_nodes": [4, 8, 16, 32, 64], "min_samples_leaf": [5, 20, 50]}
_RARE_TABLES = (("modeldata", "lending_club", "Class"), ("ISLR", "Default", "default"))


def run() -> Iterator[str]:
    yield "| Table | AUC | Leaves | Tuned scikit-learn tree | Leaves |"
    yield "|---|---|---|---|---|"
    results = {source[1]: _measure(*source) for source in SMALL_TABLES if _is_binary(*source)}
    for name, figures in results.items():
        yield _row(name, [figures])
    yield _row("**mean**", list(results.values()))
    fresh = [name.split(".") for name in FRESH_TABLES.split()]
    others = [_measure(*source) for source in fresh if _is_binary(*source)]
    yield _row(f"{len(others)} fresh tables", others)
    yield ""
    yield "| `--flag-rate 0.05` | Base rate | Precision | Flagged | Rules |"
    yield "|---|---|---|---|---|"
    for source in _RARE_TABLES:
        rate, precision, flagged, rules = _review(*source)
        yield f"| {source[1]} | {rate:.3f} | {precision:.3f} | {flagged:.1%} | {rules:.0f} |"


def _is_binary(package: str, name: str, label: str) -> bool:
    return bool(public(package, name, label)[1].nunique() == 2)


def _measure(package: str, name: str, label: str) -> np.ndarray:
    numbers, found = pd.get_dummies(public(package, name, label)[0]).astype(float), []
    for learn, test in seeded_splits(package, name, label):
        model = rulegen.train(learn, label)
        ours = rulegen.predict(model, test, output="probabilities")[model.classes[1]]
        peer = GridSearchCV(DecisionTreeClassifier(random_state=0), _PEER_GRID, scoring="roc_auc")
        peer.fit(numbers.loc[learn.index], learn[label])
        theirs = peer.predict_proba(numbers.loc[test.index])[:, 1]
        aucs = [roc_auc_score(test[label], predicted) for predicted in (ours, theirs)]
        found.append((aucs[0], model.n_leaves, aucs[1], peer.best_estimator_.get_n_leaves()))
    return np.mean(found, 0)


def _review(package: str, name: str, label: str) -> np.ndarray:
    found = []
    for learn, test in seeded_splits(package, name, label):
        rare = learn[label].value_counts().idxmin()
        model = rulegen.train(learn, label, positive=rare, flag_rate=0.05)
        flagged, actual = np.asarray(rulegen.predict(model, test) == rare), test[label] == rare
        found.append((actual.mean(), actual[flagged].mean(), flagged.mean(), model.n_rules))
    return np.mean(found, 0)


def _row(name: str, tables: list[np.ndarray]) -> str:
    ours, leaves, theirs, their_leaves = np.mean(tables, 0)
    return f"| {name} | {ours:.3f} | {leaves:.0f} | {theirs:.3f} | {their_leaves:.0f} |"
