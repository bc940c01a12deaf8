"""Drift catches a broken feed, and stays quiet on an unchanged one of any size."""

import json

import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost
from catboost import CatBoostClassifier
from hypothesis import given, settings
from hypothesis import strategies as st
from imblearn.ensemble import BalancedRandomForestClassifier
from imblearn.pipeline import make_pipeline
from imblearn.under_sampling import RandomUnderSampler
from scipy.stats import chi2_contingency
from sklearn.ensemble import RandomForestClassifier

import rulegen
from rulegen.execute.leaf_bands import drift_bands
from rulegen.ir.serialize import decode, encode
from tests.db.conftest import store, url_for  # noqa: F401
from tests.db.support import QUICK_ENGINES

CARD = {"algorithm": "scorecard", "max_tests": 8}
KINDS = ["tree", "card", "ensemble"]


def feed(rows, seed, shift=0.0):
    """`shift` moves each of four columns a little towards risk."""
    random = np.random.default_rng(seed)
    table = pd.DataFrame(random.normal(shift, 1, (rows, 4)).round(2), columns=[*"abcd"])
    table["channel"] = random.choice(["web", "shop"], rows, p=[0.9, 0.1])
    odds = table[[*"abcd"]].sum(axis=1) + 2.5 * (table.channel == "shop") - 2
    return table.assign(y=np.where(random.random(rows) < 1 / (1 + np.exp(-odds)), "bad", "good"))


def boosted(rows):
    table = rows.drop(columns="y").astype({"channel": "category"})
    fitted = lightgbm.LGBMClassifier(n_estimators=30, num_leaves=8, verbose=-1).fit(table, rows.y)
    return rulegen.from_sklearn(fitted).replace(target="y")


@pytest.fixture(scope="module")
def training():
    return feed(4000, 0)


@pytest.fixture(scope="module")
def models(training):
    imported = boosted(training)
    return {
        "tree": rulegen.train(training, "y", max_depth=5, prune="none"),
        "card": rulegen.train(training, "y", **CARD),
        "imported": imported,
        "ensemble": rulegen.prune(imported, data=training, method="none"),
    }


def indices(found):
    return {each.column: each for each in found.stability}


def psi(old, new):
    was, now = (pd.Series(x).value_counts(normalize=True) for x in (old, new))
    return ((now - was) * np.log(now / was)).sum()


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("value", "band"), [(None, "missing"), ("WWW", "new")])
def test_the_commonest_category_turning_null_or_new_fails(cli, models, kind, value, band):
    rulegen.save(models[kind], "m.json")
    rows = feed(500, 1).drop(columns="y")
    rows.assign(channel=rows.channel.where(rows.channel != "web", value)).to_csv("new.csv")
    printed = cli("evaluate", "m.json", "new.csv", "--max-drift", "0.25", "--json", status=1)
    found = json.loads(printed.stdout)
    assert found["drift"] > 5
    assert any(" in channel" in x and f"channel is {band}: 0.0% to" in x for x in found["failures"])


@pytest.mark.parametrize("kind", KINDS)
def test_a_code_far_outside_the_range_is_new(models, kind):
    rows = feed(2000, 2)
    rows.loc[:150, "a"] = -999
    found = rulegen.evaluate(models[kind], rows, max_drift=0.25)
    assert [failure.split(",")[0].split()[-1] for failure in found.failures] == ["a"]


@pytest.mark.parametrize("kind", ["card", "ensemble"])
def test_small_moves_in_every_column_add_up_in_the_score(models, training, kind):
    model, rows = models[kind], feed(3000, 3, shift=0.38)
    found = rulegen.evaluate(model, rows.drop(columns="y"), positive="bad", max_drift=0.25)
    score, *columns = found.stability
    ends = model.origin.baseline.score.upto
    old, new = (rulegen.predict(model, x, output=["score"]).score for x in (training, rows))
    assert score.index == pytest.approx(psi(*(np.searchsorted(ends, x) for x in (old, new))))
    assert max(each.index for each in columns) < 0.25 < score.index == found.drift
    assert len(ends) >= 7 and "in the score" in found.failures[0]
    assert found.flagged == pytest.approx((rulegen.predict(model, rows) == "bad").mean())


@pytest.mark.parametrize("kind", [*KINDS, "imported"])
def test_small_unchanged_batches_raise_no_alarm(models, kind):
    found = [rulegen.evaluate(models[kind], feed(20, 10 + x), max_drift=0.25) for x in range(20)]
    assert sum(not each.ok for each in found) <= 1
    assert any(x.index > 0.25 for each in found for x in each.stability)
    assert not rulegen.evaluate(models[kind], feed(20, 9).assign(a=3.0), max_drift=0.25).ok


def test_the_p_value_is_that_of_a_g_test(models, training):
    rows = feed(300, 4)
    counts = [x.channel.value_counts().sort_index() for x in (training, rows)]
    expected = chi2_contingency(counts, correction=False, lambda_="log-likelihood").pvalue
    found = indices(rulegen.evaluate(models["card"], rows))["channel"]
    assert (found.p_value, found.index) == pytest.approx(
        (expected, psi(training.channel, rows.channel))
    )


def test_uneven_weights_make_a_sample_smaller(models, store):  # noqa: F811
    rows = feed(2000, 5).assign(w=np.where(np.arange(2000) < 8, 1000.0, 1))
    for source in ({"data": rows}, store("duckdb", rows)):
        found = rulegen.evaluate(models["card"], weight="w", max_drift=0.1, **source)
        assert found.ok and found.stability[0].index > 0.25


def test_an_import_is_judged_by_its_librarys_counts_and_says_so(models, training):
    found = rulegen.evaluate(models["imported"], training)
    assert {*indices(found)} == {None, *"abcd", "channel"}
    assert max(each.index for each in found.stability) < 1e-12
    assert "no bands from training" in found.text()
    moved = rulegen.evaluate(models["imported"], feed(2000, 6).eval("c = c + 1.5"), max_drift=0.25)
    assert [x.column for x in moved.stability[1:] if x.significant] == ["c"] and not moved.ok


def xgb(kind=xgboost.XGBClassifier, **options):
    return kind(**{"n_estimators": 12, "max_depth": 3, "n_jobs": 1, **options})


def lgb(**options):
    return lightgbm.LGBMClassifier(n_estimators=25, num_leaves=6, verbose=-1, **options)


def cat(**options):
    return CatBoostClassifier(10, depth=3, verbose=0, allow_writing_files=False, **options)


def imported(estimator, rows, classes=2, **options):
    table = rows[[*"abcd"]]
    labels = (rows.y == "bad") * 1 + (classes > 2) * (rows.a + rows.b > 1)
    return rulegen.from_sklearn(estimator.fit(table, labels + 0.3 * (not classes), **options))


@pytest.mark.parametrize(
    ("estimator", "classes"),
    [
        (xgb(), 2),
        (xgb(max_depth=1), 2),
        (xgb(subsample=0.5, colsample_bytree=0.3), 2),
        (xgb(subsample=0.6, max_depth=2), 3),
        (xgb(scale_pos_weight=4.2, reg_lambda=6, reg_alpha=2, max_depth=5, subsample=0.8), 2),
        (xgb(xgboost.XGBRegressor), 0),
        (xgb(xgboost.XGBRegressor, objective="count:poisson", max_depth=1), 0),
        (xgb(xgboost.XGBRegressor, objective="reg:tweedie", max_depth=5), 0),
        (lgb(data_sample_strategy="goss", learning_rate=0.3), 2),
        (lgb(subsample=0.5, subsample_freq=1, class_weight="balanced"), 3),
        (cat(), 3),
        (RandomForestClassifier(5, random_state=0), 2),
    ],
)
def test_every_library_is_quiet_on_fresh_rows_and_names_a_shifted_column(
    training, estimator, classes
):
    model = decode(encode(imported(estimator, training, classes)))
    fresh = feed(6000, 12)[[*"abcd"]]
    found = rulegen.evaluate(model, fresh)
    assert {*indices(found)} == {None, *"abcd"}
    assert max(each.index for each in found.stability) < 0.03
    for name in "abcd":
        moved = rulegen.evaluate(model, fresh[:1500].eval(f"{name} = {name} + 1"), max_drift=0.25)
        assert max(moved.stability[1:], key=lambda x: x.index).column == name and not moved.ok


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("engine", QUICK_ENGINES)
def test_hessians_are_compared_like_with_like(store, training, engine, classes):  # noqa: F811
    model = imported(xgb(max_depth=1, n_estimators=6), training, classes)
    assert any(each.hessian for each in drift_bands(model))
    for source in (store(engine, training[[*"abcd"]]), {"data": training}):
        assert max(each.index for each in rulegen.evaluate(model, **source).stability) < 1e-9


def test_hessians_are_worked_out_for_only_some_rows_of_a_large_frame(monkeypatch, training):
    monkeypatch.setattr("rulegen.execute.table_counts._MOST_HESSIANS", 1000)
    model, rows = imported(xgb(max_depth=1), training), feed(5000, 13).sort_values("d")
    rows["y"] = np.where(rows.a > 1, np.nan, rows.y == "bad")
    found = rulegen.evaluate(model, rows, target="y", by="channel")
    sizes = {sum(band.rows for band in each.bands) for each in found.stability}
    assert found.drift == 0 and max(sizes) == 5000 and 900 < min(sizes) < 1100
    assert all(rulegen.evaluate(model, rows.eval(f"{x} = {x} + 1")).drift > 0.25 for x in "abcd")


@pytest.mark.parametrize(
    ("estimator", "is_weighted"),
    [
        (xgb(), True),
        (cat(), True),
        (cat(class_weights=[1, 5]), False),
        (lgb(neg_bagging_fraction=0.3, subsample_freq=1), False),
        (BalancedRandomForestClassifier(3, sampling_strategy="all", replacement=True), False),
        (make_pipeline(RandomUnderSampler(), lgb()), False),
    ],
)
def test_counts_that_favour_a_label_give_no_drift_and_not_a_false_one(
    training, estimator, is_weighted
):
    weights = {"sample_weight": np.where(training.y == "bad", 3.37, 1)} if is_weighted else {}
    found = rulegen.evaluate(imported(estimator, training, **weights), training)
    assert found.drift is None and "weighted, resampled" in found.notes[-1]


def test_pruning_without_rows_leaves_no_counts_to_judge_by(models, training):
    found = rulegen.evaluate(rulegen.prune(models["imported"], max_tests=6), training)
    assert found.drift is None and "estimated" in found.notes[-1]


def test_a_column_with_no_usable_split_is_named(training):
    model = imported(xgb(scale_pos_weight=3, max_depth=1), training)
    assert "There is no index for" in rulegen.evaluate(model, training).notes[-1]


@pytest.mark.parametrize("kind", ["tree", "card"])
def test_an_older_file_still_catches_a_column_that_turns_null(models, training, kind):
    old = models[kind].with_origin(baseline=None)
    assert max(each.index for each in rulegen.evaluate(old, training).stability) < 1e-12
    rows = training.assign(channel=training.channel.where(training.channel != "web"))
    assert "missing: 0.0% to 90" in rulegen.evaluate(old, rows, max_drift=0.25).failures[-1]


def test_a_score_that_changed_without_rows_loses_its_index(models, training):
    found = rulegen.evaluate(rulegen.prune(models["card"], max_tests=3), training)
    assert None not in indices(found) and found.drift == 0 and "has no index" in found.notes[-1]
    again = rulegen.evaluate(rulegen.prune(models["card"], max_tests=3, data=training), training)
    assert indices(again)[None].index < 1e-12


def test_refit_moves_the_baseline(models):
    later = feed(3000, 7, shift=0.6)
    for kind in KINDS:
        assert rulegen.evaluate(models[kind], later).drift > 0.25
        found = rulegen.evaluate(rulegen.refit(models[kind], data=later), later)
        assert None in indices(found) and max(x.index for x in found.stability) < 1e-12


def test_the_file_holds_no_rare_value_and_nothing_of_an_untested_column(training):
    rows = training.assign(a=training.a * 1000 + 0.123, name=["Ann", "Bo"] * 2000)
    rows.loc[0, ["a", "channel"]] = 87654.321, "kiosk"
    full = rulegen.train(rows, "y", max_depth=9, prune="none")
    assert "name" in {each.name for each in full.origin.baseline.columns}
    saved = json.loads(encode(pruned := rulegen.prune(full, max_leaves=12)))["origin"]["baseline"]
    assert {x["name"] for x in saved["columns"]} == {x.name for x in pruned.used_features}
    assert not any(word in json.dumps(saved) for word in ("Ann", "kiosk", "8765", ".123"))


@pytest.mark.parametrize("engine", QUICK_ENGINES)
@pytest.mark.parametrize("bins", [8, None])
def test_training_in_a_database_records_the_same_kind_of_bands(store, training, engine, bins):  # noqa: F811
    rows = training[:1500].assign(w=np.arange(1500) % 3 + 0.5, late=training.b > 0)
    rows.loc[:40, ["a", "channel"]] = None
    table = store(engine, rows)
    model = rulegen.train(target="y", weight="w", bins=bins, max_depth=8, prune="none", **table)
    for source in (table, {"data": rows}):
        found = rulegen.evaluate(model, **source)
        assert len(found.stability) == 1 + len(model.used_features)
        assert max(each.index for each in found.stability) < 1e-12


def test_a_large_table_is_sampled(monkeypatch, training):
    monkeypatch.setattr("rulegen.learn.baseline._MOST_ROWS", 1000)
    ordered = training.sort_values("a")
    model = rulegen.train(ordered, "y", **CARD)
    assert model.origin.baseline.size == 1000 and rulegen.evaluate(model, ordered).drift == 0


def test_the_report_counts_unlabelled_rows_as_evaluate_does(models):
    rows = feed(777, 8)
    rows.loc[rows.a > 0, "y"] = None
    found = rulegen.evaluate(models["tree"], rows)
    page = rulegen.report(models["tree"], data=rows)
    assert all(f'["{rule.rows:,}",{rule.rows}]' in page for rule in found.rules)


CELLS = {
    "number": [-np.inf, -1e300, -0.0, 0.1, 0.3, 1, 2, 1e-300, 1e300, np.inf, np.nan],
    "whole": [*range(-3, 40)],
    "text": ["p", "q", " q", "r's", None],
    "boolean": [True, False, None],
    "date": [*pd.date_range("2020-01-01", periods=30, freq="31h"), pd.NaT],
}


@settings(max_examples=15)
@given(st.integers(0, 10**6), st.sampled_from([2, 3, 40]), st.booleans(), st.booleans())
def test_every_band_is_counted_in_training_as_in_evaluation(seed, classes, is_card, is_weighted):
    random = np.random.default_rng(seed)
    rows = pd.DataFrame({x: random.choice(np.array(y, object), 300) for x, y in CELLS.items()})
    rows = rows.infer_objects().assign(code=random.integers(0, 4, 300), w=random.random(300))
    ranks = rows.apply(lambda column: pd.factorize(column, sort=True)[0] % 4).sum(axis=1)
    rows["y"] = ranks % classes if classes < 9 else ranks + random.random(300)
    options = {"algorithm": "scorecard", "max_tests": 10} if is_card else {"prune": "none"}
    options |= {"weight": "w"} if is_weighted else {"ignore": "w"}
    model = decode(encode(rulegen.train(rows, "y", categorical="code", **options)))
    found = rulegen.evaluate(model, rows)
    assert len(found.stability) == 1 + len(model.used_features)
    assert max(each.index for each in found.stability) < 1e-12


def test_a_forest_that_knows_its_rows_by_heart_raises_no_alarm(training):
    forest = RandomForestClassifier(10, random_state=0).fit(training[[*"abcd"]], training.y)
    model = rulegen.prune(rulegen.from_sklearn(forest), data=training, target="y", method="none")
    found = rulegen.evaluate(model, feed(4000, 11), max_drift=0.1)
    assert found.ok and "judged by the first tree" in " ".join(found.notes)
    assert indices(rulegen.evaluate(model, feed(4000, 11, shift=0.6)))[None].index > 0.25


def test_damaged_bands_are_dropped(models, caplog):
    text = encode(models["card"]).replace('"upto":[', '"upto":[-99,', 1)
    assert decode(text).origin.baseline is None and "damaged bands" in caplog.text


def test_a_student_has_bands_too(models, training):
    student = rulegen.train(training[:500], "y", teacher=models["imported"], max_leaves=4)
    found = rulegen.evaluate(student, training[:500])
    assert student.origin.baseline and max(each.index for each in found.stability) < 1e-12
