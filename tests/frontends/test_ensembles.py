"""Forests and boosted models, compared with the real libraries at and beside every threshold."""

import json
import math
import subprocess
import sys

import catboost
import joblib
import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost
from hypothesis import given, settings
from hypothesis import strategies as st
from imblearn import pipeline as imblearn_pipeline
from imblearn.ensemble import BalancedRandomForestClassifier
from imblearn.over_sampling import SMOTE
from scipy import sparse
from sklearn import calibration
from sklearn import ensemble as sk
from sklearn import feature_selection as selection
from sklearn import preprocessing as pre
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import FixedThresholdClassifier, TunedThresholdClassifierCV
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

import rulegen
from rulegen import RulegenError
from rulegen.frontends.fitted.ensemble import float32_above, float32_at_least
from rulegen.frontends.fitted.folding import first_reaching
from rulegen.ir.reference import answer
from tests.fitted import NUMBERS, assert_same, cat, for_catboost, labels, lgb, probes, table, xgb
from tests.servers import ENGINES

pytestmark = pytest.mark.filterwarnings("ignore")

few = settings(max_examples=max(settings.default.max_examples // 4, 1))
seeds = st.integers(0, 1000)


def some_of(**choices):
    return st.fixed_dictionaries({}, optional={k: st.sampled_from(v) for k, v in choices.items()})


@given(st.floats(width=32, allow_nan=False))
def test_the_float64_at_which_rounding_reaches_a_float32(bound):
    cut = float32_at_least(bound)
    with np.errstate(over="ignore"):
        assert np.float32(cut) == bound
        assert bound == -math.inf or np.float32(np.nextafter(cut, -np.inf)) < bound
        if bound < math.inf:
            above = float32_above(bound)
            assert np.float32(np.nextafter(above, -np.inf)) == bound < np.float32(above)


@given(st.floats(allow_nan=False))
def test_bisection_finds_any_float(bound):
    assert first_reaching([lambda numbers: numbers], [bound]) == [bound]


@pytest.mark.parametrize(
    ("estimator", "task"),
    [
        (sk.RandomForestClassifier(7, max_depth=5), 2),
        (sk.RandomForestClassifier(4, class_weight="balanced", max_leaf_nodes=9), 3),
        (sk.RandomForestRegressor(5, max_depth=4), 1),
        (sk.ExtraTreesClassifier(5, max_depth=4), 3),
        (sk.ExtraTreesRegressor(5, max_depth=4), 1),
        (BalancedRandomForestClassifier(3, max_depth=4), 2),
        (sk.GradientBoostingClassifier(n_estimators=6), 2),
        (sk.GradientBoostingClassifier(n_estimators=6, loss="exponential"), 2),
        (sk.GradientBoostingClassifier(n_estimators=4, init="zero"), 3),
        (sk.GradientBoostingRegressor(loss="huber", n_iter_no_change=1, learning_rate=0.9), 1),
    ],
)
def test_forests_and_gradient_boosting(estimator, task):
    nan = "Gradient" not in type(estimator).__name__ and "Balanced" not in type(estimator).__name__
    frame = table(missing=0.1 * nan)[NUMBERS]
    y = labels(frame, task)
    fitted = estimator.set_params(random_state=0).fit(
        frame, y if task == 1 else np.array([*"xyz"])[y]
    )
    assert_same(fitted, frame, nan=nan)


def test_a_score_of_zero_goes_to_the_class_that_the_library_picks():
    frame = pd.DataFrame({"x": [1.0] * 10})
    for kind, label in (sk.GradientBoostingClassifier, 1), (sk.HistGradientBoostingClassifier, 0):
        model = assert_same(kind().fit(frame, [0, 1] * 5), frame, nan=False)
        assert answer(model, {"x": 1}) == label


@few
@given(seeds, st.sampled_from([2, 3, "squared_error", "poisson", "gamma"]), st.booleans())
def test_histogram_boosting(seed, task, missing):
    frame = table(seed, missing=0.1 * missing)
    options = {"max_iter": 5, "min_samples_leaf": 5, "max_leaf_nodes": 9}
    if isinstance(task, str):
        fitted, task = sk.HistGradientBoostingRegressor(task, **options), 1
    else:
        fitted = sk.HistGradientBoostingClassifier(**options)
    fitted.fit(frame, labels(frame, task, seed))
    frame["home"] = frame["home"].cat.rename_categories({"a": "new"})
    assert_same(fitted, frame)


@few
@given(
    seeds,
    st.sampled_from([2, 3, "reg:squarederror", "count:poisson", "reg:gamma", "reg:tweedie"]),
    some_of(
        booster=["dart"],
        num_parallel_tree=[2],
        missing=[0.0, -999.0, 3.0],
        max_cat_to_onehot=[1, 9],
        base_score=[0.3],
        early_stopping_rounds=[1],
        grow_policy=["lossguide"],
    ),
)
def test_xgboost(seed, task, options):
    frame, held_out = table(seed), table(seed + 1)
    if isinstance(task, str):
        options, task = options | {"objective": task}, 1
    if "booster" in options:
        options = options | {"rate_drop": 0.5}
    noise = [(held_out, labels(frame, task, seed))]
    fitted = xgb(task, **options).fit(frame, labels(frame, task), eval_set=noise, verbose=False)
    assert_same(fitted, frame, 1e-5)


@few
@given(
    seeds,
    st.sampled_from([2, 3, "regression", "regression_l1", "poisson", "gamma", "tweedie"]),
    some_of(
        boosting_type=["dart", "rf"],
        zero_as_missing=[True],
        use_missing=[False],
        sigmoid=[0.7],
        max_cat_to_onehot=[1, 9],
        early_stopping_round=[1],
    ),
    st.sampled_from([0, 0.1]),
)
def test_lightgbm(seed, task, options, missing):
    frame = table(seed, missing=missing)
    if isinstance(task, str):
        options, task = options | {"objective": task}, 1
    y = labels(frame, task, seed)
    y = y if task == 1 else np.array([*"xyz"])[y]
    fitted = lgb(task, subsample=0.8, subsample_freq=1, **options)
    fitted.fit(frame, y, eval_set=[(table(seed + 1), y)])
    frame["home"] = frame["home"].cat.rename_categories({"a": "new"})
    assert_same(fitted, frame)


@few
@given(
    seeds,
    st.sampled_from([2, 3, "RMSE", "Poisson", "Tweedie:variance_power=1.5"]),
    some_of(nan_mode=["Min", "Max"], grow_policy=["Depthwise", "Lossguide"]),
    st.sampled_from([0, 0.1]),
)
def test_catboost(seed, task, options, missing):
    frame = for_catboost(table(seed, missing=missing))
    if isinstance(task, str):
        options, task = options | {"loss_function": task}, 1
    y = labels(frame, task, seed)
    y = y if task == 1 else np.array([*"xyz"] if seed % 2 else [7, 5, 9])[y]
    fitted = cat(task, cat_features=["home", "zone"], **options).fit(frame, y)
    assert_same(fitted, frame, data=frame)


def test_catboost_with_a_scale_a_threshold_and_booleans():
    frame = table()[NUMBERS].assign(flag=table()["home"].isin(["a", "b"]))
    fitted = cat(cat_features=["flag"]).fit(frame, labels(frame, 2) == 1)
    fitted.set_scale_and_bias(0.5, 0.2)
    fitted.set_probability_threshold(0.6)
    assert assert_same(fitted, frame, data=frame).classes == (False, True)


@pytest.mark.parametrize("library", ["xgboost", "lightgbm"])
def test_numbers_as_category_codes(library):
    frame = table()[NUMBERS]
    y = frame["count"].isin([0, 3]) + labels(frame, 1) / 9
    if library == "xgboost":
        fitted = xgb(1, feature_types=["q", "q", "c"]).fit(frame.to_numpy(), y)
    else:
        fitted = lgb(1).fit(frame.to_numpy(), y, categorical_feature=[2])
    model = rulegen.from_sklearn(fitted, NUMBERS)
    rows = probes(model, frame)
    np.testing.assert_allclose(rulegen.predict(model, rows), fitted.predict(rows.to_numpy()), 1e-5)


def test_lightgbm_with_ordered_categories():
    frame = table()
    frame["home"] = frame["home"].cat.as_ordered()
    frame = frame[["count", "home"]].assign(count=frame["count"].clip(0, 3))
    fitted = lgb().fit(frame, labels(frame, 2))
    with pytest.raises(RulegenError, match="which columns were pandas categories"):
        rulegen.from_sklearn(fitted)
    assert_same(fitted, frame, data=frame)
    assert_same(fitted, frame, data=frame.astype({"home": object}))


def test_xgboost_with_categories_that_are_not_ascii():
    frame = pd.DataFrame({"city": pd.Categorical(["Évry", "Oslo", "Köln", "Rome"] * 20)})
    fitted = xgb(1).fit(frame, frame["city"].cat.codes)
    with pytest.raises(RulegenError, match="categories of 'city'"):
        rulegen.from_sklearn(fitted)
    assert_same(fitted, frame, 1e-5, data=frame)


@pytest.mark.parametrize("make", [xgb, lgb, cat])
@pytest.mark.parametrize("sparse_threshold", [0, 1])
def test_boosters_in_a_pipeline(make, sparse_threshold):
    frame = table().astype({"home": object}).drop(columns="zone")
    columns = make_column_transformer(
        (pre.OneHotEncoder(handle_unknown="ignore"), ["home"]),
        (pre.StandardScaler(), ["unit price"]),
        remainder="passthrough",
        sparse_threshold=sparse_threshold,
    )
    steps = [columns, SimpleImputer(strategy="constant"), pre.MaxAbsScaler(), make()]
    assert_same(make_pipeline(*steps).fit(frame, labels(frame, 2)), frame, 1e-5)


def test_xgboost_takes_the_zeros_of_a_sparse_matrix_as_missing():
    frame = table(missing=0)[NUMBERS]
    matrix = sparse.csr_matrix(frame.to_numpy())
    fitted = xgb(1).fit(matrix, labels(frame, 1))
    model = rulegen.from_sklearn(fitted, NUMBERS, data=matrix)
    np.testing.assert_allclose(rulegen.predict(model, frame), fitted.predict(matrix), 1e-5)


def test_boosters_follow_their_own_predict(caplog):
    frame = table()[NUMBERS].fillna(-999.0)
    y = labels(frame, 3)
    matrix = xgboost.DMatrix(frame, y, missing=-999.0)
    stopping = {"evals": [(xgboost.DMatrix(frame, y[::-1]), "noise")], "early_stopping_rounds": 2}
    options = {"objective": "multi:softmax", "num_class": 3, "nthread": 1}
    booster = xgboost.train(options, matrix, 20, verbose_eval=False, **stopping)
    with caplog.at_level("INFO", "rulegen"):
        model = rulegen.from_booster(booster, data=frame, missing_value=-999.0)
    assert f"booster[:{booster.best_iteration + 1}]" in caplog.text
    assert rulegen.predict(model, frame).tolist() == booster.predict(matrix).tolist()
    booster = lightgbm.train({"verbose": -1, "num_threads": 1}, lightgbm.Dataset(frame, y), 5)
    model = rulegen.from_booster(booster, data=frame)
    assert rulegen.predict(model, frame).tolist() == booster.predict(frame).tolist()
    with pytest.raises(RulegenError, match="Only an XGBoost booster"):
        rulegen.from_booster(booster, missing_value=0)


STEPS = [
    lambda: [pre.FunctionTransformer(np.log1p), pre.MaxAbsScaler()],
    lambda: [pre.FunctionTransformer(np.sqrt), SimpleImputer(add_indicator=True)],
    lambda: [pre.StandardScaler(), pre.FunctionTransformer(np.arcsinh)],
    lambda: [pre.PowerTransformer()],
    lambda: [pre.QuantileTransformer(n_quantiles=20)],
    lambda: [pre.QuantileTransformer(n_quantiles=50, output_distribution="normal")],
    lambda: [SimpleImputer(), pre.KBinsDiscretizer(encode="ordinal")],
    lambda: [SimpleImputer(), pre.MinMaxScaler(), pre.KBinsDiscretizer(4, strategy="uniform")],
    lambda: [SimpleImputer(), pre.KBinsDiscretizer(encode="ordinal"), pre.TargetEncoder()],
    lambda: [SimpleImputer(), selection.SelectKBest(k=2)],
    lambda: [selection.VarianceThreshold(0.1)],
    # On its own, RFE in scikit-learn 1.10 cannot fit a float32 frame with missing values.
    lambda: [
        pre.MaxAbsScaler(),
        selection.RFE(DecisionTreeClassifier(random_state=0), n_features_to_select=2),
    ],
    lambda: [SimpleImputer(), SMOTE(random_state=0), pre.StandardScaler()],
]


@pytest.mark.parametrize("steps", STEPS)
@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_steps_before_a_tree_or_an_ensemble(steps, dtype):
    frame = table()[NUMBERS].astype(dtype)
    for estimator in DecisionTreeClassifier(max_depth=5, random_state=0), xgb(n_estimators=2):
        fitted = imblearn_pipeline.make_pipeline(*steps(), estimator).fit(frame, labels(frame, 3))
        data = frame if dtype == "float32" else None
        # The libraries raise on an infinite input, such as log1p(-1).
        unbounded = isinstance(fitted[0], pre.FunctionTransformer | pre.PowerTransformer)
        first = fitted[0].transform if unbounded else None
        assert_same(fitted, frame, 1e-5, data, first, odd=[0.0, -0.5, -2.0])


@pytest.mark.parametrize("task", [1, 2, 3])
def test_target_encoding(task):
    frame = table()[["home", "count"]].astype({"home": object})
    tree = DecisionTreeRegressor() if task == 1 else DecisionTreeClassifier()
    fitted = make_pipeline(pre.TargetEncoder(), tree).fit(frame, labels(frame, task))
    assert_same(fitted, frame.replace({"home": {"a": "new"}}))


CLASSIFIERS = [
    lambda: DecisionTreeClassifier(max_depth=4, random_state=0),
    lambda: sk.RandomForestClassifier(10, random_state=0),
    lambda: sk.HistGradientBoostingClassifier(max_iter=4, max_leaf_nodes=5),
    lambda: make_pipeline(pre.MinMaxScaler(), xgb(n_estimators=3)),
    lambda: lgb(n_estimators=3, sigmoid=2.0),
]


@pytest.mark.parametrize("make", CLASSIFIERS)
@pytest.mark.parametrize("method", ["sigmoid", "isotonic"])
@pytest.mark.parametrize("folds", [1, 3])
def test_calibration(make, method, folds):
    frame, other = table(rows=100)[NUMBERS], table(1)[NUMBERS]
    inner = make() if folds > 1 else FrozenEstimator(make().fit(other, labels(other, 2)))
    fitted = CalibratedClassifierCV(inner, method=method, cv=3).fit(frame, labels(frame, 2))
    assert_same(fitted, frame, 1e-4)
    assert_same(FixedThresholdClassifier(fitted, threshold=0.4321), frame, 1e-4)


@pytest.mark.skipif(
    not hasattr(calibration, "_TemperatureScaling"), reason="scikit-learn 1.8 has it"
)
@pytest.mark.parametrize("make", [CLASSIFIERS[0], *CLASSIFIERS[2:4]])
@pytest.mark.parametrize("task", [2, 3])
@pytest.mark.parametrize("ensemble", [False, True])
def test_temperature_scaling(make, task, ensemble):
    frame = table()[NUMBERS]
    fitted = CalibratedClassifierCV(make(), method="temperature", cv=2, ensemble=ensemble)
    assert_same(fitted.fit(frame, labels(frame, task)), frame, 1e-5)


@pytest.mark.parametrize("make", CLASSIFIERS)
@pytest.mark.parametrize("method", ["sigmoid", "isotonic"])
@pytest.mark.parametrize("ensemble", [False, True])
def test_calibration_of_several_classes(make, method, ensemble):
    frame = table()[NUMBERS]
    fitted = CalibratedClassifierCV(make(), method=method, cv=2, ensemble=ensemble)
    model = assert_same(fitted.fit(frame, labels(frame, 3)), frame, 1e-4)
    assert model.is_additive == (ensemble or make is not CLASSIFIERS[0])


@pytest.mark.parametrize("make", CLASSIFIERS)
def test_thresholds(make):
    frame = table(rows=100)[NUMBERS]
    y = labels(frame, 2)
    fitted = make().fit(frame, y)
    options = [{}, {"threshold": 0.3}, {"threshold": 0.7, "pos_label": 0}]
    if hasattr(fitted, "decision_function"):
        options.append({"threshold": 0.1, "pos_label": 0, "response_method": "decision_function"})
    for each in options:
        assert_same(FixedThresholdClassifier(fitted, **each), frame, 1e-5)
    assert_same(TunedThresholdClassifierCV(make(), cv=2, thresholds=9).fit(frame, y), frame, 1e-5)


@pytest.mark.parametrize("regressor", [DecisionTreeRegressor(max_depth=4), lgb(1)])
@pytest.mark.parametrize(
    "transform",
    [
        {},
        {"func": np.log, "inverse_func": np.exp},
        {"func": np.log1p, "inverse_func": np.expm1},
        {"transformer": pre.StandardScaler()},
        {"transformer": make_pipeline(pre.FunctionTransformer(np.log, np.exp), pre.MinMaxScaler())},
        {"transformer": pre.QuantileTransformer(n_quantiles=9)},
    ],
)
def test_transformed_targets(regressor, transform):
    frame = table()[NUMBERS]
    fitted = TransformedTargetRegressor(regressor, **transform).fit(frame, labels(frame, 1))
    if "Quantile" in str(transform) and "LGBM" in str(regressor):
        with pytest.raises(RulegenError, match="ends in QuantileTransformer"):
            rulegen.from_sklearn(fitted)
    else:
        assert_same(fitted, frame)


@pytest.mark.parametrize(
    ("estimator", "task", "named"),
    [
        (sk.BaggingClassifier(n_estimators=2), 2, "BaggingClassifier"),
        (sk.GradientBoostingRegressor(n_estimators=2, init=LinearRegression()), 1, "LinearRegr"),
        (xgboost.XGBRegressor(booster="gblinear", n_estimators=2), 1, "gblinear"),
        (xgb(objective="binary:hinge"), 2, "binary:hinge"),
        (xgb(multi_strategy="multi_output_tree"), 3, "multi_output_tree"),
        (xgb(1, objective="reg:quantileerror", quantile_alpha=[0.1, 0.9]), 1, "2 targets"),
        (xgb(objective="count:poisson"), 2, "XGBClassifier has 2 classes"),
        (lgb(1, linear_tree=True), 1, "linear_tree"),
        (lgb(1, reg_sqrt=True), 1, "reg_sqrt"),
        (lgb(objective="multiclassova"), 3, "multiclassova"),
        (lgb(1, objective=lambda y, score: (score - y, y * 0 + 1)), 1, "custom"),
        (cat(loss_function="MultiClassOneVsAll"), 3, "MultiClassOneVsAll"),
        (cat(classes_count=4), 3, "classes that it was not trained on"),
        (cat(cat_features=["count"], one_hot_max_size=2), 2, "target statistics"),
        (cat(cat_features=["count"]), 2, "only hashes of the categories of 'count'"),
        (CalibratedClassifierCV(CalibratedClassifierCV(lgb(), cv=2), cv=2), 2, "already"),
        (CalibratedClassifierCV(cat(loss_function="MultiClass"), cv=2), 2, "softmax of two"),
        *((each, None, "not fitted") for each in (xgb(), lgb(), cat(), sk.ExtraTreesRegressor())),
    ],
)
def test_anything_else_is_refused_by_name(estimator, task, named):
    frame = table(missing=0)[NUMBERS].astype({"count": int})
    with pytest.raises(RulegenError, match=named):
        rulegen.from_sklearn(estimator.fit(frame, labels(frame, task)) if task else estimator)


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    """A folder of each library's files and rows, and the probabilities that each file gives."""
    folder, frame = tmp_path_factory.mktemp("saved"), table(missing=0)
    frame = frame.assign(zone=frame["zone"].astype(int).astype("category"))
    y, plain = labels(frame, 3), for_catboost(frame)
    frame.to_csv(folder / "rows.csv", index=False)
    first = xgb(early_stopping_rounds=2).fit(frame, y, eval_set=[(frame, y[::-1])], verbose=False)
    first.save_model(folder / "xgb.json")
    first.save_model(folder / "xgb.ubj")
    first.get_booster().dump_model(folder / "dump.txt")
    joblib.dump(first, folder / "xgb.pkl")
    second = lgb().fit(frame, y)
    second.booster_.save_model(folder / "lgb.txt")
    (folder / "lgb.json").write_text(json.dumps(second.booster_.dump_model()))
    pool = catboost.Pool(plain, y, ["home", "zone"])
    third = cat().fit(pool)
    third.save_model(str(folder / "cat.json"), "json", pool=pool)
    third.save_model(str(folder / "cat.cbm"))
    shares = [first.predict_proba(frame), second.predict_proba(frame), third.predict_proba(pool)]
    return folder, frame, dict(zip(["xgb", "lgb", "cat"], shares))


@pytest.mark.parametrize(
    "name", ["xgb.json", "xgb.ubj", "xgb.pkl", "lgb.txt", "lgb.json", "cat.json", "cat.cbm"]
)
def test_saved_files_are_checked_on_a_text_file(name, saved, cli):
    folder, frame, shares = saved
    noted = cli("import", folder / name, "--data", folder / "rows.csv", "-o", "m.json").stderr
    assert ("not checked" if name == "lgb.json" else "agree with the model on 240 rows") in noted
    found = rulegen.predict(rulegen.load("m.json"), frame, output="probabilities")
    np.testing.assert_allclose(found, shares[name[:3]], atol=1e-6)


def test_saved_files_need_no_library(saved, tmp_path):
    folder, frame, shares = saved
    names = ["xgb.json", "lgb.txt", "lgb.json", "cat.json"]
    script = (
        "import sys, rulegen\n"
        "sys.modules.update(xgboost=None, lightgbm=None, catboost=None, sklearn=None)\n"
        f"for name in {names}:\n"
        f"    model = rulegen.load(name, feature_names={[*frame]})\n"
        f"    rulegen.save(model, {str(tmp_path)!r} + '/' + name + '.json')\n"
    )
    subprocess.run([sys.executable, "-P", "-c", script], cwd=folder, check=True)
    for name in names:
        model = rulegen.load(tmp_path / f"{name}.json")
        found = rulegen.predict(model, frame, output="probabilities")
        np.testing.assert_allclose(found, shares[name[:3]], atol=1e-6)


def test_files_that_cannot_be_read(saved, cli, tmp_path, monkeypatch):
    folder = saved[0]
    for name in "xgb.json", "xgb.ubj", "lgb.txt", "lgb.json", "cat.json":
        (tmp_path / name).write_bytes((folder / name).read_bytes()[:3000])
        assert "It is not a whole" in cli("import", name, "-o", "m.json", status=2).stderr
    assert "dump_model" in cli("show", folder / "dump.txt", status=2).stderr
    monkeypatch.setitem(sys.modules, "xgboost", None)
    assert "binary format" in cli("show", folder / "xgb.ubj", status=2).stderr
    noted = cli("import", folder / "xgb.json", "--data", folder / "rows.csv", "-o", "m.json")
    assert "xgboost is not installed" in noted.stderr


def test_an_xgboost_file_from_before_category_names(saved, tmp_path, caplog):
    folder, frame, shares = saved
    old = json.loads((folder / "xgb.json").read_text())
    del old["learner"]["gradient_booster"]["model"]["cats"]
    (tmp_path / "old.json").write_text(json.dumps(old))
    model = rulegen.load(tmp_path / "old.json")
    assert "no names for the categories of 'home', 'zone'" in caplog.text
    codes = frame.assign(home=frame["home"].cat.codes, zone=frame["zone"].cat.codes)
    found = rulegen.predict(model, codes, output="probabilities")
    np.testing.assert_allclose(found, shares["xgb"], atol=1e-6)
    booster = xgboost.Booster(model_file=tmp_path / "old.json")
    assert rulegen.from_booster(booster, data=frame).schema["home"].seen == (*"dbeac",)
    with pytest.raises(RulegenError, match="no names for the categories of 'home'"):
        rulegen.from_booster(booster, data=folder / "rows.csv")


def test_a_library_file_is_never_written_over(saved, cli, tmp_path):
    content = (saved[0] / "xgb.json").read_bytes()
    (tmp_path / "xgb.json").write_bytes(content)
    assert "would be lost" in cli("emit", "xgb.json", "-o", "xgb.json", status=2).stderr
    assert (tmp_path / "xgb.json").read_bytes() == content


@pytest.fixture(scope="module")
def deployable():
    """Imported models of each link, and rows for them."""
    frame = table(rows=120).astype({"zone": float})
    numbers, full = frame[NUMBERS], frame[NUMBERS].fillna(0)
    small = {"n_estimators": 2, "max_depth": 3}
    log1p = {"func": np.log1p, "inverse_func": np.expm1}
    cases = [
        (xgb(3, missing=0.0, **small), frame, 3),
        (lgb(1, objective="poisson", zero_as_missing=True, **small), frame, 1),
        (cat(iterations=2, nan_mode="Max"), numbers, 2),
        (sk.RandomForestClassifier(**small, random_state=0), numbers, 3),
        (sk.GradientBoostingClassifier(**small, random_state=0), full, 2),
        (TransformedTargetRegressor(lgb(1, **small), **log1p), frame, 1),
        (xgb(1, objective="reg:logistic", **small), frame, 2),
        (
            CalibratedClassifierCV(sk.RandomForestClassifier(**small, random_state=0), cv=2),
            numbers,
            2,
        ),
        (CalibratedClassifierCV(xgb(**small), cv=2), frame, 2),
        (CalibratedClassifierCV(lgb(**small), cv=2, method="isotonic"), frame, 2),
        (CalibratedClassifierCV(xgb(**small), cv=2), frame, 3),
        (CalibratedClassifierCV(lgb(**small), cv=2, method="isotonic"), frame, 3),
    ]
    return [
        rulegen.from_sklearn(estimator.fit(rows, labels(rows, task)), [*rows])
        for estimator, rows, task in cases
    ]


@pytest.mark.parametrize("suffix", ["py", "js"])
def test_emitted_code_agrees(suffix, deployable, cli):
    for model in deployable:
        rulegen.save(model, "model.json")
        for output in ["label", "probabilities"] if model.classes else ["label"]:
            rulegen.save(model, f"{output}.{suffix}", output=output)
            cli("verify", "model.json", f"{output}.{suffix}")


@pytest.mark.parametrize("dialect", ENGINES)
def test_emitted_sql_agrees(dialect, deployable, run_sql):
    frame = table(rows=30).astype({"zone": float})
    for model in deployable:
        rows = probes(model, frame).iloc[::3][[feature.name for feature in model.features]]
        records = rows.astype(object).where(rows.notna(), None).to_dict("records")
        found = run_sql(
            dialect, rulegen.emit(model, "sql", dialect=dialect), model.features, records
        )
        assert found == pytest.approx(rulegen.predict(model, rows).tolist(), rel=1e-12)


def test_a_boosters_classes_may_be_named():
    frame = table()[NUMBERS]
    fitted = lgb().fit(frame, np.array(["low", "mid", "top"])[labels(frame, 3)])
    model = rulegen.from_booster(fitted.booster_, data=frame, classes=fitted.classes_)
    assert rulegen.predict(model, frame).tolist() == fitted.predict(frame).tolist()
    with pytest.raises(RulegenError, match="has 3 classes"):
        rulegen.from_booster(fitted.booster_, classes=["low", "top"])


@pytest.mark.parametrize("task", [2, 3])
def test_diff_finds_a_row_whose_label_needs_the_last_of_many_trees(task):
    frame = table(rows=1000)
    fitted = lgb(task, n_estimators=900 // task, num_leaves=6).fit(frame, labels(frame, task))
    model = rulegen.from_sklearn(fitted)
    shorter = model.replace(trees=model.trees[:-1])
    changes = rulegen.diff(model, shorter).changes
    assert changes
    for each in changes:
        assert answer(model, each.example) == each.before != each.after
        assert answer(shorter, each.example) == each.after


@pytest.mark.parametrize(
    ("estimator", "task"),
    [
        (xgb(n_estimators=150, gamma=5), 2),
        (xgb(3, n_estimators=50, max_depth=1), 3),
        (lgb(1, n_estimators=150, num_leaves=2), 1),
        (cat(iterations=150, depth=1), 2),
        (sk.GradientBoostingRegressor(n_estimators=150, max_depth=1), 1),
    ],
)
def test_constant_trees_are_folded_and_stumps_merged_without_changing_a_score(estimator, task):
    frame = table(missing=0)[NUMBERS]
    tolerance = 1e-5 if isinstance(estimator, xgboost.XGBModel) else 1e-12
    model = assert_same(estimator.fit(frame, labels(frame, task)), frame, tolerance, nan=False)
    small, rows = rulegen.optimize(model), probes(model, frame)
    assert len(small.trees) < len(model.trees) / 5
    scores = (rulegen.predict(each, rows, output="score") for each in (model, small))
    np.testing.assert_array_equal(*scores)
    assert rulegen.diff(model, small, output="score").same
