"""Monotone constraints, proved by the solver, and ordered categories."""

import numpy as np
import pandas as pd
import pytest

import rulegen
from rulegen.errors import RulegenError
from rulegen.ir.serialize import decode, encode
from tests.tables_for_training import GRADES, MONOTONE, assert_monotone, wavy

METHODS = [
    {},
    {"prune": "none"},
    {"select": "best"},
    {"max_leaves": 9},
    {"prune": "reduced-error"},
    {"algorithm": "id3"},
]
FOR_CLASSES = [
    {"algorithm": "c45"},
    {"positive": "a", "threshold": 0.3},
    {"positive": "b", "flag_rate": 0.2},
    {"class_weight": {"a": 3}, "max_leaves": 9},
]


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize(
    "classes, options",
    [(c, m) for c in (False, True) for m in METHODS] + [(True, m) for m in FOR_CLASSES],
    ids=str,
)
def test_constraints_hold_for_every_row_through_pruning(classes, options, seed):
    frame = wavy(seed, classes)
    model = decode(encode(rulegen.train(frame, "y", **MONOTONE, **options)))
    assert_monotone(model)
    assert_monotone(rulegen.prune(model, max_leaves=4))
    assert_monotone(rulegen.prune(model, min_samples_leaf=20))
    assert_monotone(rulegen.prune(model, data=wavy(seed + 9, classes), folds=3))
    if classes:
        assert_monotone(rulegen.prune(model, data=frame, method="pessimistic"))
        assert_monotone(rulegen.prune(model, positive="a", threshold=0.4))


@pytest.mark.parametrize("classes", [False, True])
def test_the_table_breaks_them_when_free(classes):
    frame = wavy(0, classes)
    model = rulegen.train(frame, "y", prune="none", **MONOTONE)
    assert {test.feature for test in model.tests()} >= {"up", "down", "grade", "flag"}
    free = rulegen.train(frame, "y", prune="none", ordered=MONOTONE["ordered"])
    with pytest.raises(AssertionError):
        assert_monotone(free.with_origin(growth=model.origin.growth))


def test_a_forbidden_cut_does_not_hide_the_best_allowed_one():
    random = np.random.RandomState(0)
    frame = pd.DataFrame({"x": random.rand(6000), "z": random.rand(6000)})
    frame["y"] = -10.5 * (frame["x"] > 0.5) + 2 * (frame["z"] > 0.3)
    model = rulegen.train(frame, "y", increasing="x", max_depth=1, prune="none")
    [test] = model.tests()
    assert test.feature == "z" and test.values.cuts[0] == pytest.approx(0.3, abs=0.02)


@pytest.mark.parametrize("positive, rules", [("bad", 2), ("good", 1)])
def test_constraints_are_for_the_positive_class(positive, rules):
    frame = pd.DataFrame({"debt": [1, 2] * 20, "y": ["good", "bad"] * 20})
    assert rulegen.train(frame, "y", increasing=["debt"], positive=positive).n_rules == rules


def test_a_class_that_was_not_named_is_pointed_out(caplog):
    rulegen.train(wavy(0, True), "y", increasing="up", max_depth=2)
    assert "probability of 'b'" in caplog.text and "positive='a'" in caplog.text


@pytest.mark.parametrize("algorithm", ["cart", "id3", "c45", "chaid"])
@pytest.mark.parametrize("typed", [False, True])
def test_a_grade_that_no_row_had_answers_as_its_neighbour(algorithm, typed):
    order = ["bottom", "low", "high", "top"]
    frame = pd.DataFrame({"grade": ["low"] * 30 + ["high"] * 20, "y": ["a"] * 30 + ["b"] * 20})
    if typed:
        frame["grade"] = pd.Categorical(frame["grade"], order, ordered=True)
    options = {} if typed else {"ordered": {"grade": order}}
    model = rulegen.train(frame, "y", algorithm=algorithm, **options)
    assert list(rulegen.predict(model, pd.DataFrame({"grade": order}))) == ["a", "a", "b", "b"]


def test_every_test_of_ordered_categories_is_a_cut(cli):
    wavy(0, True).to_csv("t.csv", index=False)
    ordered = ["--ordered", f"grade={','.join(GRADES)}"]
    cli("train", "t.csv", "--target", "y", *ordered, "--prune", "none", "-o", "m.json")
    tests = [test for test in rulegen.load("m.json").tests() if test.feature == "grade"]
    assert tests
    for test in tests:
        assert np.count_nonzero(np.diff([test.values.has(grade) for grade in GRADES])) <= 1


def test_bands_from_pandas_are_cut_in_order():
    ages = np.tile(np.arange(1, 200), 3)
    frame = pd.DataFrame({"age": pd.cut(ages, [0, 5, 20, 100, 200]), "y": ages > 20})
    model = rulegen.train(frame, "y", increasing="age")
    assert model.schema["age"].order == ("(0, 5]", "(5, 20]", "(20, 100]", "(100, 200]")
    assert (rulegen.predict(model, frame) == frame["y"]).all()


def test_an_estimator_takes_constraints():
    frame = wavy(0, False)
    fitted = rulegen.RuleTreeRegressor(**MONOTONE).fit(frame.drop(columns="y"), frame["y"])
    assert_monotone(fitted.tree_)


@pytest.mark.parametrize(
    "options, message",
    [
        ({"increasing": "upp"}, "Did you mean 'up'"),
        ({"increasing": "up", "decreasing": "up"}, "both"),
        ({"increasing": "grade"}, "ordered="),
        ({"increasing": "up", "algorithm": "chaid"}, "no constraints"),
        ({"increasing": "up", "target": "grade"}, "two classes"),
        ({"ordered": {"grade": GRADES[1:]}}, "which its order lacks"),
        ({"ordered": {"grade": GRADES * 2}}, "more than once"),
        ({"ordered": {"up": [1, 2]}}, "order already"),
        ({"ordered": ["grade"]}, "lowest to the highest"),
        ({"ordered": {"gade": GRADES}}, "Did you mean 'grade'"),
    ],
)
def test_bad_constraints_are_refused(options, message):
    with pytest.raises(RulegenError, match=message):
        rulegen.train(wavy(0, True), **{"target": "y", **options})
