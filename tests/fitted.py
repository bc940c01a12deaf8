"""Small models from the real libraries, and rows on which to compare their imports with them."""

import catboost
import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost

import rulegen
from rulegen.ir.reference import answer
from rulegen.ir.serialize import decode, encode

NUMBERS = ["unit price", "small", "count"]
ODD_NUMBERS = [0.0, -1e-35, 1e-36, 1e-30, -0.9, 0.9, -999.0, -999.00001, 1e30, -1e30]


def table(seed=0, rows=240, missing=0.1):
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "unit price": random.normal(1e4, 3e3, rows).round(1),
            "home": pd.Categorical(random.choice([*"abcde"], rows), [*"dbeac"]),
            "small": random.normal(0, 1e-3, rows) * (random.random(rows) < 0.8),
            "count": random.integers(0, 6, rows).astype(float),
            "zone": pd.Categorical(random.choice([30, 10, 20], rows)),
        }
    )
    return frame.mask(random.random(frame.shape) < missing)


def labels(frame, task, seed=0):
    """Every column matters, and so does being missing."""
    random = np.random.default_rng(seed)
    ranks = frame.apply(lambda column: column.astype(object).rank(pct=True)).astype(float)
    signal = np.sin(5 * ranks.fillna(0.3)).sum(axis=1).to_numpy() + random.normal(
        0, 0.3, len(frame)
    )
    return np.exp(signal / 2) if task == 1 else pd.qcut(signal, task, labels=False)


def probes(model, frame, nan=True, odd=ODD_NUMBERS):
    """The table, and some of its rows with each threshold, its neighbours and odd values put in."""
    values = {name: {*odd} for name in frame.select_dtypes("float")}
    for test in model.tests():
        for cut in test.values.cuts if test.feature in values else ():
            if abs(cut) < 1e38:
                cut = frame[test.feature].dtype.type(cut)
                values[test.feature] |= {np.nextafter(cut, -np.inf), cut, np.nextafter(cut, np.inf)}
    parts = [frame]
    for seed, (name, numbers) in enumerate(values.items()):
        column = np.array([*sorted(numbers), *[np.nan] * nan] * 8, frame[name].dtype)
        rows = frame.sample(len(column), replace=True, random_state=seed)
        parts.append(rows.assign(**{name: column}))
    return pd.concat(parts, ignore_index=True)


def assert_same(fitted, frame, tolerance=1e-9, data=None, finite_after=None, **probing):
    """Compare the answers here, and let the import itself compare the leaves."""
    model = decode(encode(rulegen.from_sklearn(fitted, [*frame], data=data)))
    rows = probes(model, frame, **probing)
    if finite_after:
        rows = rows[~(abs(np.asarray(finite_after(rows))) > 1e38).any(axis=1)].reset_index(
            drop=True
        )
    answers, expected = rulegen.predict(model, rows), np.ravel(fitted.predict(rows))
    if model.classes:
        shares = np.asarray(rulegen.predict(model, rows, output="probabilities"))
        np.testing.assert_allclose(shares, fitted.predict_proba(rows), 0, tolerance)
        assert answers.tolist() == expected.tolist()
    else:
        np.testing.assert_allclose(answers, expected, tolerance, tolerance)
    some = rows.iloc[:: len(rows) // 10]
    by_reference = [answer(model, row) for row in some.to_dict("records")]
    predicted = answers[some.index].tolist()
    assert by_reference == (predicted if model.classes else pytest.approx(predicted))
    assert rulegen.from_sklearn(fitted, data=rows).trees == model.trees
    return model


def xgb(task=2, **options):
    kind = xgboost.XGBRegressor if task == 1 else xgboost.XGBClassifier
    defaults = {"n_estimators": 6, "max_depth": 4, "enable_categorical": True, "n_jobs": 1}
    return kind(**defaults | options)


def lgb(task=2, **options):
    kind = lightgbm.LGBMRegressor if task == 1 else lightgbm.LGBMClassifier
    small = {"min_child_samples": 5, "min_data_per_group": 5, "cat_smooth": 1, "num_leaves": 12}
    return kind(**{"n_estimators": 6, "verbose": -1, "n_jobs": 1} | small | options)


def cat(task=2, **options):
    kind = catboost.CatBoostRegressor if task == 1 else catboost.CatBoostClassifier
    quiet = {"verbose": 0, "allow_writing_files": False, "thread_count": 1}
    return kind(**{"iterations": 8, "depth": 4, "one_hot_max_size": 9} | quiet | options)


def for_catboost(frame):
    return frame.assign(home=frame["home"].fillna("a").astype(str)).assign(
        zone=frame["zone"].fillna(10).astype(int)
    )
