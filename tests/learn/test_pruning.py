import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from sklearn.datasets import make_regression
from sklearn.tree import DecisionTreeRegressor

import rulegen
from rulegen import RulegenError
from rulegen.ir.reference import answer
from rulegen.ir.validate import validate
from rulegen.learn.kernels import error_estimates
from rulegen.learn.pruning.pruner import as_chains
from tests.strategies import SAMPLES, trees
from tests.tables_for_training import accuracy, random_table, sample

PLAYERS = """\
def findDecision(Outlook, Temp., Humidity, Wind):
    if Outlook == "Overcast":
        if Wind == "Strong":
            return 43
        if Wind == "Weak":
            return 46
    if Outlook == "Sunny":
        if Temp. > 83:
            return 25
        if Temp. <= 83:
            if Wind == "Strong":
                return 30
            if Wind == "Weak":
                return 35
    if Outlook == "Rain":
        if Wind == "Strong":
            if Humidity <= 95:
                return 23
        if Wind == "Weak":
            if Humidity > 95:
                return 45
            if Humidity <= 95:
                return 46
"""
RULES = [
    {"max_depth": 3},
    {"max_leaves": 9},
    {"max_nodes": 12},
    {"min_samples_split": 40},
    {"min_gain": 0.02},
    {"min_impurity": 1.1},
    {"min_std_ratio": 0.65},
]


@pytest.mark.parametrize("algorithm", ["cart", "id3"])
@pytest.mark.parametrize("rule", RULES, ids=str)
def test_stopping_after_the_fact_gives_the_tree_that_stopping_early_does(rule, algorithm):
    frame, options = random_table(2, 400, 0), {"algorithm": algorithm, "prune": "none"}
    full, stopped = (rulegen.train(frame, "y", **options, **extra) for extra in ({}, rule))
    assert 1 < stopped.n_leaves < full.n_leaves
    assert rulegen.prune(full, method="none", **rule).tree.nodes == stopped.tree.nodes


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ({"max_leaves": 11}, {"max_leaf_nodes": 11}),
        ({"max_nodes": 14}, {"max_leaf_nodes": 7}),
        ({"min_gain": 100}, {"min_impurity_decrease": 100}),
        ({"min_samples_split": 60}, {"min_samples_split": 60}),
    ],
)
def test_stopping_rules_mean_what_scikit_learns_do(ours, theirs):
    X, y = make_regression(500, 4, noise=10, random_state=0)
    frame = pd.DataFrame(X).add_prefix("x").assign(y=y)
    tree = rulegen.train(frame, "y", prune="none", **ours)
    assert rulegen.predict(tree, frame) == pytest.approx(
        DecisionTreeRegressor(**theirs).fit(X, y).predict(X)
    )


def test_small_leaves_go_after_the_fact():
    pruned = rulegen.prune(rulegen.train(random_table(0), "y", prune="none"), min_samples_leaf=8)
    assert pruned.n_leaves > 1
    assert min(node.stats.rows for node in pruned.tree.nodes) >= 8


def test_imported_rules_get_counts_from_data(cli, tmp_path):
    (tmp_path / "players.txt").write_text(PLAYERS)
    words = ["prune", "players.txt", "--min-samples-split", 5, "-o", "small.json"]
    assert "Give --data" in cli(*words, status=2).stderr
    words += ["--data", SAMPLES / "golf_players_numeric.csv", "--target", "Golf Players"]
    assert "--task" in cli(*words, status=2).stderr
    assert "13 of 14 rows changed answer" in cli(*words, "--task", "regression").stdout
    tree = rulegen.load("small.json")
    expected = {
        ("Rain", 70, "Weak"): 143 / 3,
        ("Rain", 70, "Strong"): 26.5,
        ("Sunny", 83, "Weak"): 37.75,
        ("Sunny", 84, "Weak"): 25,
        ("Overcast", 70, "Weak"): 46.25,
        ("Fog", 70, "Weak"): None,
    }
    for (outlook, heat, wind), players in expected.items():
        assert answer(tree, {"Outlook": outlook, "Temp.": heat, "Wind": wind}) == players
    assert tree.n_leaves == 5


def test_reduced_error_pruning_is_best_on_the_validation_rows():
    frame, held = random_table(0, 300), random_table(1, 300)
    full = rulegen.train(frame, "y", prune="none")
    pruned = rulegen.prune(full, method="reduced-error", validation=held)
    rivals = [full, *(rulegen.prune(full, alpha=a) for a in rulegen.pruning_path(full)["alpha"])]
    best = max(accuracy(rulegen.predict(rival, held), held["y"]) for rival in rivals)
    assert accuracy(rulegen.predict(pruned, held), held["y"]) >= best
    assert 1 < pruned.n_leaves < full.n_leaves / 2
    assert (
        rulegen.train(frame, "y", prune="reduced-error", validation=held).tree.nodes
        == pruned.tree.nodes
    )


@pytest.mark.parametrize("method", ["reduced-error", "cost-complexity"])
def test_a_held_out_share_is_not_learnt_from(method):
    tree = rulegen.train(random_table(0, 500), "y", prune=method, holdout=0.3)
    assert tree.tree.nodes[0].stats.rows == 350
    assert 1 < tree.n_leaves < 30


def test_pessimistic_limits_are_quinlans():
    level = error_estimates.certainty(0.25)
    limits = [error_estimates.upper_limit(rows, 0, level) / rows for rows in (6, 9, 1)]
    assert limits == pytest.approx([0.206, 0.143, 0.750], abs=5e-4)


def test_pessimistic_pruning_with_and_without_raising():
    table = sample("credit")
    full = rulegen.train(table, "Status", prune="none")
    plain, sterner = (rulegen.prune(full, confidence=c) for c in (0.25, 0.01))
    raised = rulegen.prune(full, method="pessimistic", data=table)
    validate(raised)
    assert sterner.n_leaves < raised.n_leaves < plain.n_leaves < full.n_leaves
    assert sum(raised.tree.nodes[leaf].stats.rows for leaf in raised.tree.leaves) == len(table)


@pytest.mark.parametrize(
    "options",
    [{"alpha": 1}, {"max_depth": 0}, {"max_leaves": 1}, {"max_nodes": 1}, {"confidence": 1e-6}],
    ids=str,
)
@pytest.mark.parametrize("with_data", [False, True])
def test_no_pruning_removes_an_override(options, with_data, tmp_path):
    table, policy = sample("golf"), tmp_path / "policy.toml"
    policy.write_text('[[override]]\nwhen = "Humidity > 100"\nanswer = "No"\nreason = "Flooded"\n')
    tree = rulegen.override(rulegen.train(table, "Decision", prune="none"), policy)
    pruned = rulegen.prune(tree, data=table if with_data else None, **options)
    assert [(node.override, node.answer) for node in pruned.tree.nodes[1:]] == [
        ("Flooded", "No"),
        (None, "Yes"),
    ]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"max_depth": -1}, "max_depth= must be a whole number"),
        ({"min_samples_leaf": 1.5}, "min_samples_leaf= must be"),
        ({"alpha": np.nan}, "alpha= must be"),
        ({"folds": 1}, "folds= must be"),
        ({"prune": "pesimistic"}, "Did you mean 'pessimistic'"),
        ({"algorithm": "c4.5"}, "Did you mean 'c45'"),
        ({"max_dept": 3}, "Did you mean 'max_depth'"),
        ({"prune": "none", "alpha": 0.1}, "alpha= is for cost-complexity"),
        ({"alpha": 0.1, "select": "best"}, "Give one of them"),
        ({"criterion": "std"}, "Use gini or entropy"),
        ({"min_std_ratio": 0.4}, "for regression"),
        ({"class_weight": {"yes": 2}}, "Did you mean 'Yes'"),
        ({"max_depth": "2"}, "must be a number"),
        ({"threads": 0}, "threads="),
    ],
    ids=str,
)
def test_bad_options_are_named(options, message):
    with pytest.raises(RulegenError, match=message):
        rulegen.train(sample("golf"), "Decision", **options)


@pytest.mark.parametrize("name", ["rules.sql", "rules.py"])
def test_a_list_of_rules_is_pruned_an_arm_at_a_time(name, tmp_path):
    table = sample("credit")
    small = rulegen.train(table, "Status", max_leaves=10, risk="error")
    rulegen.save(small, tmp_path / name, dialect="sqlite")
    imported = rulegen.load(tmp_path / name)
    scores = [
        accuracy(rulegen.predict(pruned, table), table["Status"])
        for budget in (1, 3, 20)
        for pruned in [rulegen.prune(imported, data=table, target="Status", max_leaves=budget)]
    ]
    assert scores[0] + 0.01 < scores[1] < scores[2]
    assert scores[2] == accuracy(rulegen.predict(small, table), table["Status"])


@given(trees())
def test_chains_give_the_same_answers(tree):
    chained = as_chains(tree)
    validate(chained)
    assert rulegen.diff(tree, chained).same


@pytest.mark.parametrize(
    "weighting",
    [{"class_weight": "balanced"}, {"class_weight": {"p": 3}}, {"weight": "w"}],
    ids=str,
)
def test_pruning_later_weights_rows_as_training_did(weighting, tmp_path):
    frame = random_table(0, 400).query("y == 'q' or index % 3 == 0")
    rulegen.save(rulegen.train(frame, "y", prune="none", **weighting), tmp_path / "full.json")
    full, options = rulegen.load(tmp_path / "full.json"), {"folds": 4, "select": "best"}
    later = rulegen.prune(full, data=frame, **options)
    at_once = rulegen.train(frame, "y", **weighting, **options)
    assert later.origin.score.value == pytest.approx(at_once.origin.score.value)
    with pytest.raises(RulegenError, match="not made with these weights"):
        rulegen.prune(full, max_leaves=3, weight="whole")


def test_the_baseline_is_that_of_the_whole_table():
    frame = pd.DataFrame({"x": [1, 1, 1, 1], "y": list("abab")})
    assert rulegen.train(frame, "y").origin.score.baseline == 0.5


@pytest.mark.parametrize("options", [{"holdout": 0.3}, {"method": "reduced-error"}], ids=str)
def test_rows_that_a_tree_was_grown_on_give_no_held_out_score(options):
    table = sample("iris")
    full = rulegen.train(table, "species", prune="none")
    assert rulegen.prune(full, data=table, **options).origin.score is None
