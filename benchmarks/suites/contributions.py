"""Each column's SHAP value, against LightGBM's own."""

from collections.abc import Iterator

import numpy as np
from lightgbm import LGBMClassifier

import rulegen
from benchmarks.harness import Result, race, require
from benchmarks.tables import as_numbers, diamonds, synthetic

ROWS = 2_000


def run() -> Iterator[Result]:
    features, cut = diamonds()
    tables = {
        "diamonds": (as_numbers(features), cut == "Ideal"),
        "100 columns": synthetic(5_000, 100),
    }
    for name, (rows, labels) in tables.items():
        fitted = LGBMClassifier(n_estimators=200, n_jobs=1, verbose=-1).fit(rows, labels)
        for count in (ROWS, 1):
            yield _race(f"{name}, {count:,} at a time", fitted, rows.sample(count, random_state=0))


def _race(work: str, fitted: LGBMClassifier, rows) -> Result:
    model = rulegen.from_sklearn(fitted)

    def theirs() -> np.ndarray:
        return fitted.booster_.predict(rows, pred_contrib=True, num_threads=1)

    def ours() -> np.ndarray:
        return rulegen.predict(model, rows, output="contributions", threads=1).to_numpy()

    require(np.allclose(theirs(), ours(), 0, 1e-9), "rulegen disagrees with LightGBM")
    return race(f"Contributions, 200 trees of 31 leaves, {work}", "LightGBM", theirs, ours)
