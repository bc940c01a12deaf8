"""`train --card`, neutral lines, a share of rows, and exposure."""

import math
import sqlite3

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import PoissonRegressor

import rulegen
from rulegen.learn.scorecard.card_lines import column_of
from rulegen.solver.monotonicity import check_monotonicity

CARD = {
    "scale": {"points": 600, "odds": 50, "pdo": 20, "cutoff": 520},
    "grades": {"B": 520, "A": 560, "C": -math.inf},
    "columns": {
        "debt": {"special": [-9, -8], "reason": "R1"},
        "age": {"cuts": [30, 40, 50]},
        "job": {"groups": [["a"], ["b", "c"]]},
        "noise": {"required": True},
    },
}


def loans(count=4000, seed=0):
    random = np.random.RandomState(seed)
    debt, age = random.randint(0, 100, count), random.randint(18, 70, count)
    job, kind = (
        random.choice([*"abcd"], count),
        random.choice([-9, -8, 0], count, p=[0.1, 0.1, 0.8]),
    )
    rate = 1 / (1 + np.exp(2 - debt / 40 + (age - 40) / 40 - (job == "a")))
    rate = np.select([kind == -9, kind == -8], [0.8, 0.05], rate)
    columns = {"debt": np.where(kind, kind, debt), "age": age, "job": job}
    bad = (random.rand(count) < rate) * 1
    return pd.DataFrame({**columns, "noise": random.rand(count).round(2), "bad": bad})


def trained(data=None, card=CARD, **options):
    options = {"increasing": "debt", "max_tests": 14} | options
    data = loans() if data is None else data
    return rulegen.train(data, "bad", algorithm="scorecard", card=card, **options)


@pytest.fixture(scope="module")
def card():
    return trained()


def points_along(model, column, values):
    rows = loans().iloc[[0] * len(values)].assign(**{column: values})
    return rulegen.predict(model, rows, output="score").tolist()


def test_points_are_on_the_scale_and_more_are_safer(card):
    found = rulegen.predict(card, loans(), output=["label", "score", "probability"])
    odds = 50 * 2 ** ((found["score"] - 600) / 20)
    assert found["probability"].tolist() == pytest.approx((1 / (1 + odds)).tolist())
    assert found["prediction"].tolist() == (found["score"] < 520).tolist()
    assert found["probability"].mean() == pytest.approx(loans()["bad"].mean(), abs=0.01)


def test_special_codes_stand_outside_the_bands_and_their_constraint(card):
    rates = pd.Series(rulegen.predict(card, loans(), output="probability")).groupby(loans()["debt"])
    assert rates.mean()[[-9, -8]].tolist() == pytest.approx([0.8, 0.05], abs=0.035)
    points = points_along(card, "debt", range(100))
    assert points == sorted(points, reverse=True) and len({*points}) > 2
    assert check_monotonicity(card, "debt").holds


def test_each_column_has_one_table_and_the_given_lines(card):
    assert sorted(map(column_of, card.trees)) == ["age", "debt", "job", "noise"]
    assert card.n_tests <= 14
    steps = np.diff(points_along(card, "age", [18, 30, 30.5, 40, 41, 50, 51, 99]))
    assert (steps != 0).tolist() == [False, True] * 3 + [False]
    a, b, c, _ = points_along(card, "job", [*"abcd"])
    assert a < b == c


def test_pruning_and_overrides_keep_what_was_fixed(card, tmp_path):
    pruned = rulegen.prune(card, data=loans(), max_tests=card.n_tests - 2)
    assert pruned.n_tests <= card.n_tests - 2
    assert sorted(map(column_of, pruned.trees)) == ["age", "debt", "job", "noise"]
    assert len({*points_along(pruned, "age", [20, 35, 45, 55])}) == 4
    bad, good, lowest = points_along(pruned, "debt", [-9, -8, 0])
    assert bad < lowest < good
    (tmp_path / "policy.toml").write_text(
        '[[override]]\nwhen = "age < 20"\nanswer = 1\nreason = "R9"'
    )
    for model in (pruned, rulegen.override(card, tmp_path / "policy.toml")):
        for field in ("scale", "grades", "characteristics", "decision"):
            assert getattr(model, field) == getattr(card, field)


def test_special_codes_bring_in_no_column_that_tells_nothing():
    data = loans().assign(noise=lambda x: x["noise"].where(x["noise"] > 0.1, -1))
    model = trained(data, {"columns": {"noise": {"special": [-1]}}}, max_tests=None)
    assert "noise" not in map(column_of, model.trees)


@pytest.mark.parametrize("depth", [1, 2])
def test_values_never_seen_get_the_mean_points(depth):
    data = loans()
    model = rulegen.train(data, "bad", algorithm="scorecard", max_tests=8, max_depth=depth)
    assert model.n_tests <= 8
    for column, unseen in (("debt", np.nan), ("job", "z"), ("job", None)):
        usual, new = (
            rulegen.predict(model, rows, output="score").mean()
            for rows in (data, data.assign(**{column: unseen}))
        )
        assert new == pytest.approx(usual, abs=1.5)


@pytest.mark.parametrize("algorithm", ["cart", "scorecard"])
def test_a_share_of_rows_is_that_many_rows(algorithm):
    share, count = (
        rulegen.train(loans(1000), "bad", algorithm=algorithm, min_samples_leaf=least)
        for least in (0.07, 70)
    )
    assert share == count


def test_a_file_is_read_as_the_dict_is(card, cli, tmp_path):
    (tmp_path / "card.toml").write_text(
        "[scale]\r\npoints = 600\r\nodds = 50\r\npdo = 20\r\ncutoff = 520\r\n"
        "[grades]\nA = 560\nB = 520\nC = -inf\n"
        '[columns.debt]\nspecial = [-9, -8]\nreason = "R1"\n[columns.age]\ncuts = [30, 40, 50]\n'
        '[columns.job]\ngroups = [["a"], ["b", "c"]]\n[columns.noise]\nrequired = true\n',
        "utf-8-sig",
    )
    assert trained(card=tmp_path / "card.toml") == card


@pytest.mark.parametrize(
    ("given", "options", "message"),
    [
        ({"scales": {}}, {}, "Did you mean 'scale'"),
        ({"scale": {"pdo": 0}}, {}, "above 0"),
        ({"scale": {"cutoff": 56000}}, {}, "stands for a probability of 0"),
        ({"scale": {"cutoff": 500}}, {"positive": 1, "threshold": 0.2}, "same job"),
        ({"grades": {"A": 5, "B": 5}}, {}, "same lowest score"),
        ({"columns": {"Age": {}}}, {}, "Did you mean 'age'"),
        ({"columns": {"age": {"cuts": [5, 3]}}}, {}, "must rise"),
        ({"columns": {"age": {"special": ["x"]}}}, {}, "holds number values"),
        ({"columns": {"job": {"cuts": [5]}}}, {}, "give groups"),
        ({"columns": {"job": {"groups": [["a"], ["a"]]}}}, {}, "'a' twice"),
        ({"columns": {"job": {"groups": ["a"]}}}, {}, "lists of values"),
        ({"columns": {"debt": {"special": [-9]}}}, {"missing": -9}, "read as a missing value"),
        (CARD, {"max_tests": 3}, "fixes takes 6 tests"),
        (CARD, {"max_depth": 2}, "one table"),
        ("absent.toml", {}, "Cannot read"),
    ],
)
def test_a_bad_card_file_is_refused(given, options, message):
    with pytest.raises(rulegen.RulegenError, match=message):
        trained(loans(300), given, **options)


def test_words_do_not_say_which_class_is_to_be_avoided():
    data = loans(300).assign(bad=lambda x: x["bad"].map({0: "paid", 1: "lost"}))
    with pytest.raises(rulegen.RulegenError, match="name the class to avoid"):
        trained(data)


def policies(count=6000, seed=0):
    random = np.random.RandomState(seed)
    young, town = random.rand(count) < 0.3, random.choice([*"xyz"], count)
    # The young have shorter policies, which would hide their higher rate.
    years = random.uniform(0.05, 1, count) * np.where(young, 0.4, 1)
    claims = random.poisson(years * 0.2 * np.where(young, 2.5, 1) * np.where(town == "x", 2, 1))
    return pd.DataFrame({"young": young * 1, "town": town, "years": years, "claims": claims})


def test_a_frequency_card_is_a_poisson_regression():
    data = policies()
    model = rulegen.train(data, "claims", algorithm="scorecard", exposure="years", max_tests=2)
    inputs = np.column_stack([data["young"], data["town"] == "x"])
    peer = PoissonRegressor(alpha=0).fit(inputs, data["claims"] / data["years"], data["years"])
    for each in (model, rulegen.refit(model, data=data)):
        rates = rulegen.predict(each, data.drop(columns="years"))
        assert rates == pytest.approx(peer.predict(inputs), rel=0.04)
        assert rates @ data["years"] == pytest.approx(data["claims"].sum(), rel=0.005)
    assert "base rate" in rulegen.show(model) and "Relativity" in rulegen.show(model)


@pytest.mark.parametrize("algorithm", ["cart", "scorecard"])
def test_every_command_honours_the_exposure(algorithm, tmp_path):
    data, later = policies(), policies(seed=1)
    model = rulegen.train(data, "claims", algorithm=algorithm, exposure="years")
    assert "years" not in model.schema
    size = {"max_tests": 1} if model.is_additive else {"max_leaves": 2}
    for each in (rulegen.refit(model, data=later), rulegen.prune(model, data=later, **size)):
        expected = rulegen.predict(each, later) @ later["years"]
        assert expected == pytest.approx(later["claims"].sum(), rel=0.08)
    errors = rulegen.predict(model, later) - later["claims"] / later["years"]
    wanted = math.sqrt(np.average(errors**2, weights=later["years"]))
    with sqlite3.connect(tmp_path / "t.db") as connection:
        later.to_sql("t", connection)
    connection.close()
    for source in ({"data": later}, {"database": f"sqlite:///{tmp_path}/t.db", "table": "t"}):
        assert rulegen.evaluate(model, **source).score.value == pytest.approx(wanted)
    with pytest.raises(rulegen.RulegenError, match="years"):
        rulegen.evaluate(model, later.drop(columns="years"))


def test_a_claim_needs_some_exposure():
    data = policies(200).assign(years=lambda x: x["years"].where(x["claims"] == 0, 0))
    with pytest.raises(rulegen.RulegenError, match="The exposure 'years' does not suit"):
        rulegen.train(data, "claims", exposure="years")
