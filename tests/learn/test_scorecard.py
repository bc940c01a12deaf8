"""Training and pruning scorecards."""

import math
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics import roc_auc_score

import rulegen
from rulegen.errors import RulegenError
from rulegen.ir.comparisons import bound_at
from rulegen.ir.reference import find_leaf
from rulegen.ir.serialize import encode
from rulegen.ir.validate import validate
from rulegen.learn.scorecard import card_trainer, points
from rulegen.solver.monotonicity import check_monotonicity

SAMPLES = Path(__file__).parents[2] / "samples"
CREDIT = pd.read_csv(SAMPLES / "credit.csv")
LEARN, TEST = CREDIT.iloc[:3000], CREDIT.iloc[3000:]


def card(data=LEARN, target="Status", **options):
    model = rulegen.train(data, target, algorithm="scorecard", **options)
    validate(model)
    return model


def risk(model, data=TEST, label="bad"):
    return rulegen.predict(model, data, output="probabilities")[label].to_numpy()


def auc(model):
    return roc_auc_score(TEST["Status"] == "bad", risk(model))


def thresholds(model, column):
    cuts = {cut for test in model.tests() if test.feature == column for cut in test.values.cuts}
    return sorted(bound_at(cut, below=True).value for cut in cuts)


def planted(rows=4000):
    """Log-odds from a cut, a set of categories, missing values and one interaction."""
    random = np.random.RandomState(0)
    table = pd.DataFrame(
        {
            "amount": random.uniform(0, 3000, rows),
            "kind": random.choice([*"abcdef"], rows),
            "age": np.where(random.rand(rows) < 0.15, np.nan, random.uniform(18, 80, rows)),
            "flag": random.rand(rows) < 0.5,
            "noise": random.randn(rows),
        }
    )
    high = table["amount"] > 1300
    odds = 3 * high - 1.5 * table["kind"].isin(["b", "e"]) + 2 * table["age"].isna() - 1
    odds -= 2 * (high & table["flag"])
    return table.assign(y=random.rand(rows) < 1 / (1 + np.exp(-odds))), odds


@pytest.fixture(scope="module")
def sixteen():
    return card(max_tests=16)


def test_sixteen_tests_rank_better_than_a_tree_of_as_many(sixteen):
    assert sixteen.n_tests == 16
    assert auc(sixteen) > max(0.82, auc(rulegen.train(LEARN, "Status", max_leaves=17)) + 0.02)


def test_points_are_whole_and_twenty_double_the_odds(sixteen):
    leaves = [[node.scores[0] for node in tree.leaf_nodes] for tree in sixteen.trees]
    assert all(min(tree) == 0 and not any(np.mod(tree, 1)) for tree in leaves)
    score = np.ravel(rulegen.predict(sixteen, TEST, output="score"))
    bad = risk(sixteen)
    assert np.allclose(np.log2((1 - bad) / bad), (score - 500) / 20)
    assert risk(sixteen, LEARN).mean() == pytest.approx(
        (LEARN["Status"] == "bad").mean(), abs=0.005
    )


def test_whole_points_cost_almost_nothing(sixteen, monkeypatch):
    monkeypatch.setattr(points, "POINTS_TO_DOUBLE", 20_000)
    assert abs(auc(card(max_tests=16)) - auc(sixteen)) < 0.001


def test_it_finds_a_planted_model_and_its_size():
    table, odds = planted()
    model = card(table, "y", select="1se")
    assert model.n_tests <= 5
    assert thresholds(model, "amount") == [1300]
    assert np.abs(risk(model, table, True) - 1 / (1 + np.exp(-odds))).mean() < 0.025
    assert model.origin.score.method == "5-fold cross-validation"


def test_a_sharp_cut_is_exact_even_when_searched_on_a_sample(monkeypatch):
    monkeypatch.setattr(card_trainer, "_ROWS_TO_SEARCH", 500)
    x = np.arange(5000) / 100
    model = card(pd.DataFrame({"x": x, "y": x > 37.23}), "y", max_tests=1)
    assert thresholds(model, "x") == [37.23]
    assert model.trees[0].nodes[0].stats.rows == 5000


def test_noise_gives_a_constant():
    random = np.random.RandomState(1)
    table = pd.DataFrame(random.randn(600, 5)).add_prefix("x").assign(y=random.rand(600) < 0.3)
    assert card(table, "y").n_tests == 0


def test_depth_one_is_a_table_for_each_column():
    model = card(max_depth=1, max_tests=24)
    columns = [{test.feature for test in tree.tests()} for tree in model.trees]
    assert {*map(len, columns)} == {1}
    assert len(columns) == len(model.used_features) < model.n_tests <= 24


def test_several_classes():
    iris = pd.read_csv(SAMPLES / "iris.csv")
    model = card(iris, "species", max_tests=4)
    assert model.link == "softmax"
    assert (rulegen.predict(model, iris) == iris["species"]).mean() > 0.95


@pytest.mark.parametrize("unit", [1e-9, 1, 1e12])
def test_amounts_in_any_unit(unit):
    table, odds = planted(1000)
    table = table.assign(y=odds * unit)
    model = card(table, "y", task="regression", max_tests=8)
    assert np.allclose(rulegen.predict(model, table) / unit, odds, atol=1e-3)
    assert model.n_tests <= 5


def test_dates_are_cut_at_round_ones_and_scored_on_the_latest_rows():
    random = np.random.RandomState(0)
    days = pd.Timestamp("2020-01-01") + pd.to_timedelta(random.uniform(0, 900, 600), "D")
    model = card(pd.DataFrame({"day": days, "y": days >= "2021-03-01"}), "y")
    assert "2021-03-01" in rulegen.emit(model, "sql", dialect="postgres")
    assert model.origin.latest_score.method == "the latest rows by 'day'"


def test_unseen_categories_go_with_most_rows():
    table = pd.DataFrame({"kind": [*"aaabbbc" * 30]}).assign(y=lambda rows: rows["kind"] == "c")
    new = pd.DataFrame({"kind": ["new", None, "c"]})
    assert rulegen.predict(card(table, "y"), new).tolist() == [False, False, True]


def test_rare_categories_past_the_limit_share_a_side():
    kinds = [*(f"rare{at}" for at in range(300) for _ in range(2)), *["big"] * 200]
    table = pd.DataFrame({"kind": kinds}).assign(y=lambda rows: rows["kind"] == "big")
    model = card(table, "y", max_tests=1, categorical="kind")
    assert (rulegen.predict(model, table) == table["y"]).all()


def test_ordered_categories_are_cut_in_order():
    table = pd.DataFrame({"grade": ["low", "high", "low"] * 40})
    order = {"grade": ["low", "mid", "high", "top"]}
    model = card(table.assign(y=table["grade"] == "high"), "y", ordered=order, max_tests=2)
    assert rulegen.predict(model, pd.DataFrame({"grade": ["low", "top"]})).tolist() == [False, True]


@pytest.mark.parametrize("positive", ["bad", "good"])
def test_constraints_are_proved_before_and_after_pruning(positive):
    rising, falling = ["Price", "Age", "Amount"], ["Income", "Time"]
    model = card(max_tests=24, positive=positive, increasing=rising, decreasing=falling)
    pruned = [rulegen.prune(model, max_tests=10, data=data) for data in (None, TEST)]
    for each in (model, *pruned):
        for name in (*rising, *falling):
            assert check_monotonicity(each, name, name in rising).holds


def test_decisions_move_labels_and_not_probabilities(sixteen):
    flagging = card(max_tests=16, positive="bad", flag_rate=0.1)
    costly = card(max_tests=16, cost={"bad": 4})
    assert flagging.trees == costly.trees == sixteen.trees
    assert 0.09 < (rulegen.predict(flagging, LEARN) == "bad").mean() <= 0.1
    assert ((rulegen.predict(costly, TEST) == "bad") == (risk(costly) >= 0.2 - 1e-9)).all()


def test_counts_stand_for_rows_and_weights_have_no_unit():
    table = LEARN[["Records", "Job", "Time", "Status"]].dropna()
    counted = table.value_counts().rename("n").reset_index()
    options = {"max_tests": 5, "min_samples_leaf": 200}
    model = card(counted, count="n", **options)
    assert model.trees == card(table, **options).trees
    assert all(x.neutral or x.stats.rows >= 200 for tree in model.trees for x in tree.nodes)
    weights = np.linspace(0.5, 2, len(table))
    small, large = (card(table.assign(w=weights * k), weight="w", **options) for k in (1e-6, 1e6))
    assert (risk(small) == risk(large)).all()


@pytest.mark.parametrize("target", ["Status", "Home", "Price"])
def test_counted_rows_give_the_card_of_repeated_ones(target):
    table = LEARN[:400].dropna(subset=target)
    counts = np.random.RandomState(0).randint(1, 9, len(table))
    repeated = table.loc[table.index.repeat(counts)]
    options = {"algorithm": "scorecard", "max_tests": 12}
    counted = rulegen.train(table.assign(n=counts), target, count="n", **options)
    plain = rulegen.train(repeated, target, **options)
    assert (counted.trees, counted.base_score) == (plain.trees, plain.base_score)


def test_ids_keep_the_score_honest():
    random = np.random.RandomState(0)
    people = pd.DataFrame(random.randn(120, 6)).add_prefix("x").assign(y=random.rand(120) < 0.5)
    table = people.assign(person=range(120)).loc[np.arange(120).repeat(6)]
    assert card(table, "y", ignore="person").origin.score.auc > 0.8
    assert card(table, "y", id="person").origin.score.auc < 0.62


@pytest.mark.parametrize(
    ("options", "method"),
    [
        ({"validation": TEST}, "the validation"),
        ({"holdout": 0.3}, "a held-out 30%"),
        ({"select": "1se", "folds": 3}, "3-fold cross-validation"),
        ({"time": "Age", "folds": 2}, "2-fold forward validation"),
    ],
)
def test_held_out_rows_choose_the_size(options, method):
    model = card(max_tests=12, scored=True, **options)
    assert 4 < model.n_tests <= 12
    assert model.origin.score.method.startswith(method)
    assert model.origin.score.auc > 0.77


def test_same_input_same_bytes(sixteen):
    assert encode(card(max_tests=16, threads=2)) == encode(sixteen)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"max_leaves": 4}, "max_leaves= is for a single tree"),
        ({"max_tests": 10_001}, "from 0 to 10,000"),
        ({"max_tests": 1.5}, "a whole number"),
        ({"algorithm": "cart", "max_tests": 4}, 'is for algorithm="scorecard"'),
        ({"data": None, "database": "sqlite:///x.db", "table": "t"}, "trains in memory"),
        ({"target": "Home", "positive": "rent", "threshold": 0.3}, "takes no threshold"),
    ],
)
def test_options_that_do_not_apply_are_refused(options, message):
    with pytest.raises(RulegenError, match=message):
        rulegen.train(**{"data": TEST, "target": "Status", "algorithm": "scorecard", **options})


@pytest.mark.parametrize("data", [None, LEARN])
def test_pruning_meets_the_budget_and_keeps_most_of_the_ranking(sixteen, data):
    for size, least in ((9, auc(sixteen) - 0.03), (0, 0.5)):
        pruned = rulegen.prune(sixteen, max_tests=size, data=data)
        validate(pruned)
        assert pruned.n_tests == size
        assert auc(pruned) >= least
        assert all(node.scores[0] % 1 == 0 for tree in pruned.trees for node in tree.leaf_nodes)
        assert risk(pruned, LEARN).mean() == pytest.approx(risk(sixteen, LEARN).mean(), abs=0.02)


def test_pruning_refuses_the_other_kind_of_model_s_options(sixteen):
    for options in ({"max_leaves": 3}, {"method": "pessimistic"}):
        with pytest.raises(RulegenError, match="max_tests"):
            rulegen.prune(sixteen, **options)
    with pytest.raises(RulegenError, match="max_leaves"):
        rulegen.prune(rulegen.load(SAMPLES / "emitted/golf.json"), max_tests=2)


def test_estimators(sixteen):
    features = LEARN.drop(columns="Status")
    fitted = rulegen.RuleTreeClassifier(algorithm="scorecard", max_tests=16)
    fitted = pickle.loads(pickle.dumps(fitted.fit(features, LEARN["Status"])))
    assert (fitted.predict(features) == rulegen.predict(sixteen, LEARN)).all()
    assert np.allclose(fitted.predict_proba(features)[:, 0], risk(sixteen, LEARN))
    assert fitted.apply(features).shape == (len(LEARN), len(sixteen.trees))
    used = features.columns[fitted.feature_importances_ > 0]
    assert [*used] == [feature.name for feature in sixteen.used_features]

    x = np.arange(40.0)[:, None]
    steps = rulegen.RuleTreeRegressor(algorithm="scorecard").fit(x, 10.0 * (x[:, 0] > 20))
    assert steps.predict([[3], [30]]) == pytest.approx([0, 10], abs=0.01)


NUMBERS = st.sampled_from([math.nan, -math.inf, math.inf, -1e300, -2.5, 0.0, 5e-324, 1.0, 7.0])
ROWS = st.tuples(
    NUMBERS,
    st.sampled_from([None, "a", "b", "c"]),
    st.sampled_from([None, True, False]),
    st.sampled_from([math.nan, 1, 2, 5]),
    st.integers(0, 2),
)


@settings(max_examples=60, deadline=None, derandomize=True)
@given(
    st.lists(ROWS, min_size=1, max_size=12),
    st.sampled_from(["classification", "regression"]),
    st.integers(0, 6),
    st.integers(0, 3),
)
def test_any_small_table_gives_a_card_that_routes_rows_as_it_counted(rows, task, size, depth):
    table = pd.DataFrame(rows * 9, columns=["x", "kind", "flag", "code", "y"])
    model = card(table, "y", task=task, max_tests=size, max_depth=depth, categorical="code")
    assert model.n_tests <= size
    for number, tree in enumerate(model.trees):
        assert all(bool(node.stats.rows) != node.neutral for node in tree.nodes)
        cells = table.astype(object).to_dict("records")
        reached = [find_leaf(model, row, number) for row in cells]
        assert [reached.count(leaf) for leaf in tree.leaves] == [
            node.stats.rows for node in tree.leaf_nodes
        ]


def test_bands_of_ordered_categories_are_listed_in_order():
    grades = ["low", "mid", "high", "top"]
    rows = pd.DataFrame({"g": pd.Categorical(grades * 50, grades, True), "y": [2.5, 9, 0, 5] * 50})
    card = rulegen.train(rows, "y", algorithm="scorecard", max_depth=1, max_tests=3)
    points = [node.scores[0] for node in card.trees[0].leaf_nodes]
    assert points == pytest.approx([2.5, 9, 0, 5, 16.5 / 4], abs=0.1)


@pytest.mark.parametrize("options", [{}, {"max_tests": 8}, {"max_tests": 8, "max_depth": 1}])
def test_equal_risk_gets_equal_points(options):
    x = np.arange(20).repeat(10)
    table = pd.DataFrame({"x": x, "y": np.arange(200) % 10 < np.where(x < 10, 1, 7)})
    [tree] = card(table, "y", **options).trees
    assert [node.stats.rows for node in tree.leaf_nodes if not node.neutral] == [100, 100]
