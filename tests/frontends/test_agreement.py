"""Every import is compared with its library, and follows it where versions and inputs differ."""

import json
import re
import struct
import subprocess
import sys
from types import SimpleNamespace

import catboost
import joblib
import lightgbm
import numpy as np
import pandas as pd
import pytest
import sklearn
from sklearn import ensemble as sk
from sklearn import preprocessing as pre
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.datasets import load_breast_cancer, load_wine
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor, ExtraTreeClassifier

import rulegen
from rulegen import RulegenError
from rulegen.frontends.fitted import scikit
from tests.fitted import NUMBERS, assert_same, cat, for_catboost, labels, lgb, table, xgb

pytestmark = pytest.mark.filterwarnings("ignore")

CHECKED = "agree with the model on 200 rows made from its thresholds"


@pytest.fixture(autouse=True)
def notes(caplog):
    caplog.set_level("INFO", "rulegen")


def encoded(encoder, *steps):
    return make_column_transformer((encoder, ["home"]), (make_pipeline(*steps), NUMBERS))


@pytest.mark.parametrize(
    "estimator",
    [
        xgb(),
        lgb(),
        sk.HistGradientBoostingClassifier(max_iter=3),
        make_pipeline(encoded(pre.OneHotEncoder(), pre.StandardScaler()), cat()),
        make_pipeline(
            encoded(pre.TargetEncoder(), SimpleImputer(), pre.PowerTransformer()),
            sk.GradientBoostingClassifier(n_estimators=3),
        ),
        make_pipeline(
            encoded(pre.OrdinalEncoder(), pre.FunctionTransformer(np.log1p)),
            DecisionTreeClassifier(),
        ),
    ],
)
def test_an_import_is_checked_without_data(estimator, caplog, capsys):
    frame = table()
    rulegen.from_sklearn(estimator.fit(frame, labels(frame, 2)))
    assert CHECKED in caplog.text
    assert not capsys.readouterr().out


@pytest.mark.parametrize("misread", ["threshold", "missing"])
@pytest.mark.parametrize("estimator", [DecisionTreeRegressor(), sk.RandomForestRegressor(3)])
def test_a_misread_split_is_refused_without_data(misread, estimator, monkeypatch):
    """A threshold is out by one float, or missing values go the other way."""
    frame, cut_above, splits = table()[NUMBERS], scikit.float32_above, scikit._splits
    estimator.fit(frame, labels(frame, 1))
    if misread == "threshold":
        monkeypatch.setattr(scikit, "float32_above", lambda x: np.nextafter(cut_above(x), np.inf))
    else:

        def turned(arrays, categories):
            fields = {name: getattr(arrays, name) for name in dir(arrays)}
            fields["missing_go_to_left"] = 1 - arrays.missing_go_to_left
            return splits(SimpleNamespace(**fields), categories)

        monkeypatch.setattr(scikit, "_splits", turned)
    with pytest.raises(RulegenError, match=f"sklearn {sklearn.__version__} predicts") as refusal:
        rulegen.from_sklearn(estimator)
    assert "types" not in str(refusal.value)


def test_a_saved_file_is_checked_against_the_installed_library(tmp_path, monkeypatch):
    frame = table()
    lgb().fit(frame, labels(frame, 2)).booster_.save_model(tmp_path / "m.txt")
    predict = lightgbm.Booster.predict
    monkeypatch.setattr(lightgbm.Booster, "predict", lambda *a, **k: predict(*a, **k) + 1e-6)
    with pytest.raises(RulegenError, match=f"lightgbm {lightgbm.__version__} predicts"):
        rulegen.load(tmp_path / "m.txt")


def test_an_earlier_xgboost_is_no_judge_of_a_later_file(tmp_path, caplog):
    frame = table()
    saved = json.loads(xgb().fit(frame, labels(frame, 2)).get_booster().save_raw("json"))
    (tmp_path / "m.json").write_text(json.dumps(saved | {"version": [99, 0, 0]}))
    rulegen.load(tmp_path / "m.json")
    assert "not checked against the model, since a later xgboost" in caplog.text


def test_a_difference_on_the_users_rows_names_the_row(monkeypatch):
    frame = table()[NUMBERS]
    fitted = lgb(1).fit(frame, labels(frame, 1))
    predict, odd = fitted.predict, frame.iloc[4, 0]
    monkeypatch.setattr(fitted, "predict", lambda x: predict(x) + (x.iloc[:, 0] == odd) * 1e-6)
    with pytest.raises(RulegenError, match="on 1 of 240 rows, first on row 5"):
        rulegen.from_sklearn(fitted, data=frame)


has_categories = pytest.mark.skipif(
    not hasattr(DecisionTreeClassifier(), "categorical_features"), reason="scikit-learn 1.10 has it"
)


@has_categories
def test_a_tree_with_numbers_as_categories():
    frame = pd.DataFrame({"c": [1, 2, 3, 4]})
    fitted = DecisionTreeClassifier(categorical_features=["c"]).fit(frame, [0, 1, 0, 1])
    assert rulegen.predict(rulegen.from_sklearn(fitted), frame).tolist() == [0, 1, 0, 1]


@has_categories
@pytest.mark.parametrize("missing", [0, 0.1])
@pytest.mark.parametrize(
    ("estimator", "task"),
    [
        (DecisionTreeRegressor(), 1),
        (ExtraTreeClassifier(), 3),
        (sk.RandomForestClassifier(5), 2),
        (sk.ExtraTreesRegressor(5), 1),
    ],
)
def test_native_categories_in_trees_and_forests(estimator, task, missing):
    frame = table(missing=missing)
    estimator.set_params(categorical_features="from_dtype", max_depth=5, random_state=0)
    estimator.fit(frame, labels(frame, task))
    frame["home"] = frame["home"].cat.rename_categories({"a": "new"})
    assert_same(estimator, frame)


@pytest.mark.parametrize("load", [load_breast_cancer, load_wine])
@pytest.mark.parametrize("method", ["sigmoid", "isotonic"])
@pytest.mark.parametrize(
    "estimator", [sk.RandomForestClassifier(30, random_state=0), lgb(n_estimators=30)]
)
def test_calibration_of_a_model_that_is_often_certain(load, method, estimator):
    frame, y = load(return_X_y=True, as_frame=True)
    fitted = CalibratedClassifierCV(estimator, method=method, cv=2).fit(frame, y)
    model = rulegen.from_sklearn(fitted, [*frame])
    shares = rulegen.predict(model, frame, output="probabilities")
    np.testing.assert_allclose(shares, fitted.predict_proba(frame), 0, 1e-9)


def test_a_pickle_from_across_the_change_in_calibration_is_refused(cli, monkeypatch):
    frame = table()[NUMBERS]
    fitted = CalibratedClassifierCV(lgb(), cv=2).fit(frame, labels(frame, 2))
    other = "1.9.0" if hasattr(DecisionTreeClassifier(), "categorical_features") else "1.10.0"
    with monkeypatch.context() as patched:
        patched.setattr(sklearn.base, "__version__", other)
        joblib.dump(fitted, "m.pkl")
    assert "calibrates in another way" in cli("import", "m.pkl", "-o", "m.json", status=2).stderr


DATES = np.arange(20240101, 20240131).repeat(8)[:, None]


@pytest.mark.parametrize("with_data", [False, True])
@pytest.mark.parametrize("form", ["integers", "floats", "frame", "pipeline"])
def test_lightgbm_rounds_an_array_of_integers_and_nothing_else(form, with_data):
    frame = pd.DataFrame(DATES, columns=["x0"])
    rows = {"integers": DATES, "floats": DATES.astype(float)}.get(form, frame)
    fitted = lgb(1)
    if form == "pipeline":
        fitted = make_pipeline(make_column_transformer(("passthrough", ["x0"])), fitted)
    fitted.fit(rows, np.sin(DATES.ravel()))
    model = rulegen.from_sklearn(fitted, data=rows if with_data else None)
    np.testing.assert_allclose(rulegen.predict(model, frame), fitted.predict(rows), 0, 1e-12)


def test_lightgbm_fitted_on_a_frame_and_given_an_array():
    frame = pd.DataFrame(DATES, columns=["day"])
    booster = lgb(1).fit(frame, np.sin(DATES.ravel())).booster_
    assert (booster.predict(DATES) != booster.predict(frame)).any()
    model = rulegen.from_booster(booster, data=DATES)
    np.testing.assert_allclose(rulegen.predict(model, frame), booster.predict(DATES), 0, 1e-12)


@pytest.mark.parametrize("age", ["with importances", "without", "before versions"])
def test_old_lightgbm_files(age, tmp_path):
    frame = table()[NUMBERS[1:]]
    booster = lgb().fit(frame, labels(frame, 2)).booster_
    text = booster.model_to_string().partition("end of trees")[0]
    if age == "before versions":
        text = re.sub(r"(version|tree_sizes|num_tree_per_iteration)=.*\n", "", text)
    if age != "without":
        text += "\nfeature importances:\nsmall=3\n"
    (tmp_path / "m.txt").write_text(text)
    shares = rulegen.predict(rulegen.load(tmp_path / "m.txt"), frame, output="probabilities")
    np.testing.assert_allclose(shares.iloc[:, 1], booster.predict(frame))
    (tmp_path / "m.txt").write_text(text.partition("Tree=5")[0])
    with pytest.raises(RulegenError, match="ends before its last tree"):
        rulegen.load(tmp_path / "m.txt")


@pytest.mark.parametrize("loss", ["Poisson", "Tweedie:variance_power=1.5"])
def test_a_bare_catboost_gives_what_its_predict_does(loss):
    frame = table()[NUMBERS]
    fitted = catboost.CatBoost(cat(1, loss_function=loss).get_params())
    assert_same(fitted.fit(frame, labels(frame, 1)), frame)


@pytest.mark.parametrize("named", [False, True])
def test_catboost_without_its_unused_features(named, tmp_path):
    frame = for_catboost(table())[["count", "zone", "small"]].assign(last=0.0)
    frame.insert(1, "constant", 0.0)
    y = labels(frame, 1)
    frame = frame if named else frame.set_axis([f"x{n}" for n in range(5)], axis=1)
    fitted = cat(1, cat_features=[2]).fit(frame if named else frame.astype(object).to_numpy(), y)
    expected = fitted.predict(frame)
    fitted.drop_unused_features()
    model = rulegen.from_sklearn(fitted, data=frame)
    np.testing.assert_allclose(rulegen.predict(model, frame), expected)
    assert {each.name for each in model.features} <= {*frame}


@pytest.mark.parametrize("threshold", [0.0, 1.0])
def test_catboost_with_a_threshold_at_either_end(threshold):
    frame = table()[NUMBERS]
    fitted = cat().fit(frame, labels(frame, 2))
    fitted.set_probability_threshold(threshold)
    assert {*rulegen.predict(assert_same(fitted, frame), frame)} == {1 - threshold}


def test_a_regressor_with_a_logistic_objective(tmp_path):
    frame = table()
    shares = labels(frame, 9) / 8
    assert_same(lgb(1, objective="cross_entropy").fit(frame, shares), frame, data=frame)
    fitted = xgb(1, objective="reg:logistic").fit(frame, shares)
    assert_same(fitted, frame, 1e-6)
    classifier = xgb(objective="reg:logistic").fit(frame, labels(frame, 2))
    for each in fitted, fitted.get_booster(), classifier:
        each.save_model(tmp_path / "m.json")
        expected = (classifier if each is classifier else fitted).predict(frame)
        found = rulegen.predict(rulegen.load(tmp_path / "m.json"), frame)
        np.testing.assert_allclose(found, expected, 0, 1e-6)


OLD_XGBOOST = struct.pack("<fI128xQ", 0.5, 3, 15) + b"binary:logistic"


@pytest.mark.parametrize(
    ("name", "content", "named"),
    [
        ("m.model", OLD_XGBOOST, "XGBoost's old binary format"),
        ("m.bin", b"binf" + OLD_XGBOOST, "XGBoost's old binary format"),
        ("m.xml", b'<?xml version="1.0"?>\n<!-- a -->\n<PMML version="4.4"></PMML>', "is PMML"),
        ("m.pmml", b"<PMML></PMML>", "is PMML"),
        ("m.onnx", b"\x08\x08\x12\x08skl2onnx\x1a\x041.17", "is ONNX"),
    ],
)
def test_other_formats_are_refused_by_name(name, content, named, cli, tmp_path):
    (tmp_path / name).write_bytes(content)
    assert named in cli("import", name, "-o", "m.json", status=2).stderr
    assert named in cli("show", name, status=2).stderr


@pytest.mark.parametrize("offset", [False, True])
@pytest.mark.parametrize(("task", "objective"), [(1, "poisson"), (1, "l2"), (2, "binary")])
def test_lightgbm_shows_that_it_had_an_offset(offset, task, objective, caplog):
    frame = table()[NUMBERS]
    start = np.linspace(-2, 0, len(frame)) if offset else None
    assert_same(
        lgb(task, objective=objective).fit(frame, labels(frame, task), init_score=start), frame
    )
    assert ("It was fitted with an init_score" in caplog.text) == offset
    assert "If it was fitted" not in caplog.text


@pytest.mark.parametrize("library", ["xgboost", "catboost"])
def test_the_note_on_offsets_gives_the_librarys_count(library, caplog):
    frame = table()[NUMBERS]
    exposure, y = np.linspace(0.1, 1, len(frame)), labels(frame, 1)
    if library == "xgboost":
        fitted = xgb(1, objective="count:poisson").fit(frame, y, base_margin=np.log(exposure))
        counts = fitted.predict(frame, base_margin=np.log(exposure))
    else:
        pool = catboost.Pool(frame, y, baseline=np.log(exposure))
        fitted = cat(1, loss_function="Poisson").fit(pool)
        counts = fitted.predict(pool)
    rates = rulegen.predict(rulegen.from_sklearn(fitted), frame)
    assert "multiply their answer by the exposure" in caplog.text
    base = re.search(r"base score of ([\d.]+)", caplog.text)
    np.testing.assert_allclose(rates * exposure / (float(base[1]) if base else 1), counts, 1e-5)


OPEN_THEN_FIT = """
import logging, sys, rulegen
from rulegen.cli.main import main
main(["show", sys.argv[1]], standalone_mode=False)
assert "sklearn" not in sys.modules
logging.basicConfig(level="INFO")
library = __import__(sys.argv[2])
fitted = getattr(library, sys.argv[3])(n_estimators=1).fit([[0], [1]] * 30, [0, 1] * 30)
assert fitted.get_params() and rulegen.from_sklearn(fitted).n_tests == 1
"""


@pytest.mark.parametrize("estimator", [xgb(), lgb()])
def test_a_command_checks_a_saved_file_without_scikit_learn_and_the_library_still_works(
    estimator, tmp_path
):
    frame, kind = table()[NUMBERS], type(estimator)
    fitted = estimator.fit(frame, labels(frame, 2))
    getattr(fitted, "booster_", fitted).save_model(path := tmp_path / "m.json")
    words = [path, kind.__module__.partition(".")[0], kind.__name__]
    done = subprocess.run([sys.executable, "-c", OPEN_THEN_FIT, *words], capture_output=True)
    assert not done.returncode and done.stderr.count(b"The rules agree") == 2, done.stderr
