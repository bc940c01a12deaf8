"""Scorecards: held-out AUC for size, and the time to train, against optbinning and FIGS.

Each table is split 70% to learn from and 30% to test on, with three seeds.
"""

import statistics
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from imodels import FIGSClassifier
from lightgbm import LGBMClassifier
from optbinning import BinningProcess, Scorecard
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

import rulegen
from benchmarks.harness import Result, mean_of, race
from benchmarks.tables import SMALL_TABLES, public

TABLES = [source for source in SMALL_TABLES if source[1] not in ("hpc_data", "Chile")]
# These played no part in choosing the trainer's settings.
FRESH_TABLES = """ISLR.Default.default AER.CPS1985.gender AER.SmokeBan.smoker AER.HousePrices.aircon
carData.Cowles.volunteer AER.PSID1982.union AER.CreditCard.owner carData.TitanicSurvival.survived
carData.Arrests.released modeldata.two_class_dat.Class modeldata.taxi.tip MASS.Pima.te.type"""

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
    yield f"| Table: AUC / tests | {' | '.join(MODELS)} |"
    yield "|---" * (len(MODELS) + 1) + "|"
    results = {source[1]: _measure(source) for source in TABLES}
    for name, cells in results.items():
        yield _row(name, [cells])
    yield _row("**mean**", [*results.values()])
    fresh = [_measure(_source(name)) for name in FRESH_TABLES.split()]
    yield _row(f"{len(fresh)} other tables", fresh)
    for peer in ("optbinning", "FIGS"):
        races = [_race(source, peer) for source in TABLES]
        yield from races
        yield mean_of("A scorecard of 16 tests", races)


def _source(name: str) -> tuple[str, str, str]:
    package, *table, label = name.split(".")
    return package, ".".join(table), label


def _split(source: tuple[str, str, str], seed: int, numbers_only: bool) -> list[Any]:
    """The features and labels to learn from, and those to test on."""
    features, labels = public(*source)
    features, labels = _encoded(features) if numbers_only else features, labels == labels.max()
    order, cut = np.random.RandomState(seed).permutation(len(labels)), int(0.7 * len(labels))
    return [part.iloc[rows] for rows in (order[:cut], order[cut:]) for part in (features, labels)]


def _measure(source: tuple[str, str, str]) -> np.ndarray:
    """For each model, its mean AUC and its mean number of tests."""
    found = []
    for train, numbers_only in MODELS.values():
        for seed in range(3):
            features, labels, new_features, new_labels = _split(source, seed, numbers_only)
            predict, tests = train(features, labels)
            found.append((roc_auc_score(new_labels, predict(new_features)), tests))
    return np.reshape(found, (len(MODELS), 3, 2)).mean(1)


def _row(name: str, tables: list[np.ndarray]) -> str:
    cells = (
        f"{model[:, 0].mean():.3f} / {statistics.mean(model[:, 1]):,.0f}"
        for model in np.swapaxes(tables, 0, 1)
    )
    return f"| {name} | {' | '.join(cells)} |"


def _race(source: tuple[str, str, str], peer: str) -> Result:
    train, numbers_only = MODELS[peer]
    theirs = partial(train, *_split(source, 0, numbers_only)[:2])
    ours = partial(_rulegen, *_split(source, 0, False)[:2], max_tests=16)
    return race(f"A scorecard of 16 tests, {source[1]}", peer, theirs, ours)
