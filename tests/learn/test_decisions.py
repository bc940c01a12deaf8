"""Probabilities, and the decisions that are made from them."""

import logging
import shlex
import sqlite3

import numpy as np
import pandas as pd
import pytest

import rulegen
from rulegen.data.labels import read_labelled
from rulegen.errors import RulegenError
from rulegen.execute.memory.frame_groups import score
from rulegen.ir.outputs import decide, probabilities
from rulegen.ir.serialize import decode, encode
from tests.strategies import SAMPLES
from tests.tables_for_training import rare_events, rows_by_node, sample

LEARN, HELD = rare_events(0), rare_events(1, 20_000)
METHODS = [
    {},
    {"select": "1se"},
    {"max_leaves": 6},
    {"holdout": 0.3},
    {"algorithm": "c45", "min_samples_leaf": 30},
    {"algorithm": "chaid"},
    {"prune": "none", "max_depth": 3},
]


def risks(model, frame=HELD):
    return rulegen.predict(model, frame, output="probabilities")["bad"].to_numpy()


def flagged(model, frame=HELD):
    return np.asarray(rulegen.predict(model, frame) == "bad")


def test_the_default_ranks_rows_even_where_it_has_one_label(caplog):
    model = rulegen.train(LEARN, "y")
    assert model.n_rules == 1
    assert score(model, read_labelled(model, HELD)).auc > 0.72
    assert model.origin.score.auc == pytest.approx(0.75, abs=0.04)
    assert "positive='bad' and flag_rate=" in caplog.text


@pytest.mark.parametrize("name, target", [("credit", "Status"), ("iris", "species")])
@pytest.mark.parametrize("options", [{}, {"max_leaves": 12}, {"algorithm": "c45"}], ids=str)
def test_no_leaf_is_certain_and_each_answers_its_likeliest_class(name, target, options):
    model = decode(encode(rulegen.train(sample(name), target, **options)))
    for leaf in model.tree.leaf_nodes:
        shares = probabilities(model, leaf)
        assert min(shares) > 0 and max(shares) < 1 and sum(shares) == pytest.approx(1)
        assert decide(model, shares) == leaf.answer


def test_splits_for_probabilities_add_no_label_rules():
    default = rulegen.train(sample("credit"), "Status")
    for_labels = rulegen.prune(default, alpha=0)
    assert default.n_leaves > 2 * for_labels.n_leaves
    assert (
        rulegen.predict(default, sample("credit")) == rulegen.predict(for_labels, sample("credit"))
    ).all()
    assert rulegen.optimize(default).n_tests == rulegen.optimize(for_labels).n_tests


@pytest.mark.parametrize("method", METHODS, ids=str)
@pytest.mark.parametrize("decision", [{"class_weight": "balanced"}, {"cost": {"bad": 12}}], ids=str)
def test_costs_move_the_decision_and_probabilities_stay_true_rates(method, decision):
    model = rulegen.train(LEARN, "y", **method, **decision)
    chosen, is_bad = flagged(model), (HELD["y"] == "bad").to_numpy()
    assert chosen.mean() > 0.05 and is_bad[chosen].mean() > 1.5 * is_bad.mean()
    assert risks(model)[chosen].mean() == pytest.approx(is_bad[chosen].mean(), abs=0.1)
    for leaf in model.tree.leaf_nodes:
        assert leaf.answer == decide(model, probabilities(model, leaf))
        assert sum(leaf.stats.weights) == leaf.stats.rows


@pytest.mark.parametrize(
    "decision",
    [
        {"positive": "bad", "threshold": 0.1},
        {"positive": "bad", "flag_rate": 0.05},
        {"cost": {"bad": 9}},
        {"class_weight": "balanced"},
    ],
    ids=str,
)
def test_deciding_later_is_deciding_in_training(decision):
    plain, decided = rulegen.train(LEARN, "y"), rulegen.train(LEARN, "y", **decision)
    assert (risks(plain) == risks(decided)).all()
    for data in (None, LEARN):
        later = rulegen.prune(plain, data=data, **decision)
        assert (later.tree, later.decision) == (decided.tree, decided.decision)
    assert decided.decision.positive == "bad"


@pytest.mark.parametrize("rate", [0.02, 0.05, 0.3])
def test_a_flag_rate_is_used_and_not_passed(rate):
    model = rulegen.train(LEARN, "y", positive="bad", flag_rate=rate)
    assert 0.6 * rate <= flagged(model, LEARN).mean() <= rate
    assert (flagged(model) == (risks(model) > model.decision.threshold)).all()
    true, printed = score(model, read_labelled(model, HELD)), model.origin.score
    assert printed.precision == pytest.approx(true.precision, abs=0.08)
    assert printed.flagged == pytest.approx(true.flagged, rel=0.35)


def test_pruning_heeds_the_recorded_decision():
    model = rulegen.train(LEARN, "y", cost={"bad": 12})
    for options in ({"max_leaves": 3}, {"data": LEARN}, {"method": "pessimistic", "data": LEARN}):
        small = rulegen.prune(model, **options)
        assert small.decision == model.decision and flagged(small).any()
        assert (flagged(small) == (12 * risks(small) >= 1 - risks(small))).all()
        assert small.tree.nodes[0].stats == model.tree.nodes[0].stats


def test_the_suggested_command_gives_alert_sql(cli):
    LEARN.to_csv("my loans.csv", index=False)
    hint = cli("train", "my loans.csv", "--target", "y", "-o", "m.json").stdout.splitlines()[-1]
    command = shlex.split(hint.partition(": rulegen ")[2])
    where = ["--dialect", "sqlite", "--form", "where", "--label", "bad"]
    printed = cli(*command, "-o", "m.json", "-o", "alert.sql", *where).stdout
    assert "for 'bad': AUC 0.7" in printed and "precision" in printed and "flagged" in printed
    with open("alert.sql") as file:
        connection = sqlite3.connect(":memory:")
        HELD.to_sql("t", connection)
        rows = connection.execute(f'SELECT "index" FROM t WHERE {file.read()}').fetchall()
    assert [row for (row,) in rows] == np.flatnonzero(flagged(rulegen.load("m.json"))).tolist()
    assert "precision" in cli("prune", "m.json", "--cost", "bad=20").stdout


@pytest.mark.parametrize("labels, typed", [((0, 1), "1"), ((False, True), "true")])
def test_a_label_is_typed_as_text(cli, labels, typed):
    LEARN.assign(y=np.where(LEARN["y"] == "bad", *labels[::-1])).to_csv("t.csv", index=False)
    cli("train", "t.csv", "--target", "y", "--cost", f"{typed}=9", "-o", "m.json")
    assert rulegen.load("m.json").decision.costs == ((labels[1], 9),)


def test_a_threshold_picks_one_of_several_classes():
    model = rulegen.train(sample("iris"), "species", positive="virginica", threshold=0.02)
    given = rulegen.predict(model, sample("iris"), output="probabilities")
    is_virginica = rulegen.predict(model, sample("iris")) == "virginica"
    assert (is_virginica == (given["virginica"] > 0.02)).all()


def test_an_estimator_decides_too():
    X, y = LEARN.drop(columns="y"), LEARN["y"]
    fitted = rulegen.RuleTreeClassifier(positive="bad", threshold=0.1).fit(X, y)
    assert ((fitted.predict(X) == "bad") == (fitted.predict_proba(X)[:, 0] > 0.1)).all()
    assert "bad" in fitted.predict(X)


def test_prune_counts_again_after_an_edit(caplog):
    caplog.set_level(logging.INFO)
    credit = sample("credit")
    text = encode(rulegen.train(credit, "Status", max_depth=3))
    assert rulegen.prune(decode(text), data=credit, method="none").tree == decode(text).tree
    assert "afresh" not in caplog.text
    edited = decode(text.replace("2.5", "12.5").replace("1.5", "11.5"))
    counted = rulegen.prune(edited, data=SAMPLES / "credit.csv", method="none")
    rows = [node.stats.rows for node in counted.tree.nodes]
    assert rows == [*map(len, rows_by_node(counted, credit))]
    assert rows != [node.stats.rows for node in edited.tree.nodes]


@pytest.mark.parametrize(
    "options, message",
    [
        ({"threshold": 0.2}, "needs positive="),
        ({"positive": "bda"}, "Did you mean 'bad'"),
        ({"positive": "bad", "flag_rate": 5}, "such as 0.05"),
        ({"positive": "bad", "threshold": 0.2, "flag_rate": 0.1}, "same job"),
        ({"positive": "bad", "threshold": 0.2, "cost": {"bad": 2}}, "same job"),
        ({"cost": {"bad": 0}}, "above zero"),
        ({"cost": {"bad": "much"}}, "must be finite"),
        ({"cost": 10}, "for a label"),
        ({"target": "debt", "positive": "bad"}, "for classification"),
    ],
)
def test_bad_decisions_are_refused(options, message):
    with pytest.raises(RulegenError, match=message):
        rulegen.train(LEARN[:200], **{"target": "y", **options})


def test_a_flag_rate_that_no_threshold_meets_is_refused():
    with pytest.raises(RulegenError, match="probability of 1"):
        rulegen.train(LEARN, "y", prune="none", positive="bad", flag_rate=0.01)


def test_small_risks_are_told_apart():
    random = np.random.RandomState(0)
    frame = pd.DataFrame({"x": random.normal(size=10_000)})
    is_bad = random.logistic(size=10_000) < 2.7 * frame["x"] - 6
    model = rulegen.train(frame.assign(y=np.where(is_bad, "bad", "good")), "y")
    low, middle, high = risks(model, pd.DataFrame({"x": [-1, 0.8, 3.5]}))
    assert 0 < 3 * low < middle < 0.1 and high > 0.6


def test_a_table_without_signal_gets_no_ranking():
    frame = pd.DataFrame({"x": np.arange(2000) % 7, "y": ["bad"] * 140 + ["good"] * 1860})
    assert len(set(risks(rulegen.train(frame, "y"), frame))) == 1


@pytest.mark.parametrize("method", [{"algorithm": "c45"}, {"holdout": 0.3}])
def test_a_size_that_errors_choose_still_leaves_rows_to_flag(method):
    model = rulegen.train(LEARN, "y", positive="bad", flag_rate=0.1, **method)
    assert 0 < flagged(model, LEARN).mean() <= 0.1
    assert (HELD["y"][flagged(model)] == "bad").mean() > 1.5 * (HELD["y"] == "bad").mean()


def test_a_card_of_several_classes_meets_a_flag_rate():
    rows = pd.read_csv(SAMPLES / "credit.csv")
    options = {"algorithm": "scorecard", "max_tests": 8, "positive": "rent", "flag_rate": 0.1}
    card = rulegen.train(rows, "Home", **options)
    assert 0.05 < (rulegen.predict(card, rows) == "rent").mean() <= 0.1


def test_a_card_with_one_label_says_what_would_help(caplog):
    rulegen.train(LEARN, "y", algorithm="scorecard", max_tests=1)
    assert "always answer 'good', but their probabilities rank the rows" in caplog.text


def test_pruning_to_a_size_is_scored_as_training_to_it_is():
    full = rulegen.train(LEARN, "y", prune="none")
    expected = rulegen.train(LEARN, "y", max_leaves=4, alpha=0, scored=True).origin.score
    assert rulegen.prune(full, max_leaves=4, data=LEARN).origin.score == expected
    assert rulegen.prune(full, max_leaves=4, data=HELD).origin.score is None


def test_a_card_pruned_until_it_flags_nothing_says_so(cli):
    card = rulegen.train(LEARN, "y", algorithm="scorecard", positive="bad", flag_rate=0.01)
    rulegen.save(card, "card.json")
    done = cli("prune", "card.json", "--max-tests", "1", "-o", "small.json")
    assert "always answer 'good'. Set the decision afresh" in done.stdout + done.stderr


@pytest.mark.parametrize("rate", [0.05, 0.1])
def test_a_budget_of_leaves_is_spent_on_the_rows_to_flag(rate):
    rows = pd.read_csv(SAMPLES / "credit.csv")
    model = rulegen.train(rows, "Status", positive="bad", flag_rate=rate, max_leaves=8)
    assert model.n_leaves <= 8
    assert rate / 2 < flagged(model, rows).mean() <= rate
