"""Scorecards: held-out AUC for size, and the time to train, against optbinning and FIGS.

Each table is split 70% to learn from and 30% to test on, with three seeds. The models train in
turn on each split, and the best of the three times counts.
"""

import time
import warnings
from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import Any

import numpy as np
import pandas as pd
from imodels import FIGSClassifier
from lightgbm import LGBMClassifier
from optbinning import BinningProcess, Scorecard
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

import rulegen
from benchmarks.harness import Result, mean_of
from benchmarks.suites.accuracy import UNSEEN_TABLES, Source, quality_table
from benchmarks.suites.ranking import mean_cells, two_class_tables
from benchmarks.tables import public, seeded_splits

# A fitted model's probabilities of the second class for a table, and its number of tests.
Fitted = tuple[Callable[[pd.DataFrame], Any], int]


def _rulegen(features: pd.DataFrame, labels: pd.Series, **options: Any) -> Fitted:
    card = rulegen.train(features, labels, algorithm="scorecard", **options)
    return lambda rows: rulegen.predict(card, rows, output="probabilities")[True], card.n_tests


def _optbinning(features: pd.DataFrame, labels: pd.Series) -> Fitted:
    text = [*features.select_dtypes(exclude="number")]
    binning = BinningProcess([*features], categorical_variables=text)
    card = Scorecard(binning, LogisticRegression()).fit(features, labels.astype(int))
    tests = int((card.binning_process_.summary()["n_bins"] - 1).sum())
    return lambda rows: card.predict_proba(rows)[:, 1], tests


def _figs(features: pd.DataFrame, labels: pd.Series) -> Fitted:
    figs = FIGSClassifier(max_rules=16).fit(features.to_numpy(), labels.to_numpy(int))
    return lambda rows: figs.predict_proba(rows.to_numpy())[:, 1], figs.complexity_


def _lightgbm(features: pd.DataFrame, labels: pd.Series) -> Fitted:
    booster = LGBMClassifier(n_estimators=150, learning_rate=0.05, num_leaves=15, verbose=-1)
    booster.fit(features.to_numpy(), labels)
    tests = sum(tree["num_leaves"] - 1 for tree in booster.booster_.dump_model()["tree_info"])
    return lambda rows: booster.predict_proba(rows.to_numpy())[:, 1], tests


def _encoded(features: pd.DataFrame) -> pd.DataFrame:
    numbers = pd.get_dummies(features).astype(float)
    return numbers.fillna(numbers.median())


# Each model's trainer, and whether it needs numbers only. Encoding them is not timed.
MODELS: dict[str, tuple[Callable[[pd.DataFrame, pd.Series], Fitted], bool]] = {
    "`--max-tests 16`": (partial(_rulegen, max_tests=16), False),
    "Size by cross-validation": (_rulegen, False),
    "`--max-depth 1 --max-tests 16`": (partial(_rulegen, max_tests=16, max_depth=1), False),
    "optbinning": (_optbinning, False),
    "FIGS": (_figs, True),
    "LightGBM": (_lightgbm, True),
}


def run() -> Iterator[str | Result]:
    warnings.simplefilter("ignore")
    yield from quality_table("AUC / tests", MODELS, two_class_tables(), _measure, mean_cells)
    yield ""
    for peer in ("optbinning", "FIGS"):
        races = [_race(source, peer) for source in two_class_tables()]
        yield from races
        yield mean_of("A scorecard of 16 tests", races)
        yield mean_of("The same, unseen tables", (_race(source, peer) for source in UNSEEN_TABLES))


@cache
def _measure(source: Source) -> np.ndarray:
    """For each model: its mean AUC, its mean number of tests, and its best seconds to train."""
    features, labels = public(*source)
    forms, labels, found = (features, _encoded(features)), labels == labels.max(), []
    for learn, test in seeded_splits(*source):
        for train, numbers_only in MODELS.values():
            table = forms[numbers_only]
            given = table.loc[learn.index], labels[learn.index]
            start = time.perf_counter()
            predict, tests = train(*given)
            seconds = time.perf_counter() - start
            auc = roc_auc_score(labels[test.index], predict(table.loc[test.index]))
            found.append((auc, tests, seconds))
    by_seed = np.reshape(found, (3, len(MODELS), 3))
    return np.column_stack([by_seed[..., :2].mean(0), by_seed[..., 2].min(0)])


def _race(source: Source, peer: str) -> Result:
    seconds = _measure(source)[:, 2]
    theirs = seconds[[*MODELS].index(peer)]
    return Result(f"A scorecard of 16 tests, {source[1]}", peer, theirs, seconds[0])
