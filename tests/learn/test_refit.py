"""`refit` keeps every test, and learns the rest again."""

import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from sklearn.ensemble import GradientBoostingClassifier, RandomForestClassifier
from sklearn.linear_model import LogisticRegression

import rulegen
from rulegen.rules.card import cutoff_of
from rulegen.solver.monotonicity import check_monotonicity
from tests.additive import additive_models
from tests.learn.test_card_file import CARD, loans, points_along, trained
from tests.scoring import rows_for

WRITTEN = """500 + CASE WHEN debt < 30 THEN 20 WHEN debt < 60 THEN 10 ELSE 0 END
- CASE WHEN job = 'a' THEN 15 ELSE 0 END"""


@pytest.fixture(scope="module")
def card():
    return trained()


def arms_of(model):
    return [tree.arms for tree in model.all_trees]


def test_the_same_rows_give_the_same_card(card):
    again = rulegen.refit(card, data=loans())
    assert (again.trees, again.base_score) == (card.trees, card.base_score)
    assert rulegen.refit(again, data=loans()) == again


def test_new_rows_keep_the_tests_the_scale_and_the_constraint(card):
    # Debt now matters the other way round, which the constraint forbids.
    later = loans(seed=1).assign(debt=lambda x: x["debt"].where(x["debt"] < 50, 149 - x["debt"]))
    found = rulegen.refit(card, data=later)
    assert arms_of(found) == arms_of(card) and found.trees != card.trees
    assert (found.scale, found.decision, found.grades) == (card.scale, card.decision, card.grades)
    assert check_monotonicity(found, "debt").holds


def test_a_band_added_by_hand_is_fitted_under_the_constraint(card, tmp_path):
    rulegen.save(card, path := tmp_path / "card.json")
    file = json.loads(path.read_text())
    [table] = [x for x in file["trees"] if x[0]["when"][0]["column"] == "debt"]
    table[0]["when"][2:2] = [{"column": "debt", "ranges": [{"<=": x}]} for x in (1, 2, 3)]
    table[3:3] = [{"scores": [0]}] * 3
    path.write_text(json.dumps(file))
    found = rulegen.refit(edited := rulegen.load(path), data=loans())
    assert arms_of(found) == arms_of(edited) and not found.origin.stale_counts
    points = points_along(found, "debt", range(100))
    assert points == sorted(points, reverse=True)


def test_a_card_file_changes_the_scale_and_the_bands(card):
    changes = {"scale": {"pdo": 40, "cutoff": 450}, "columns": {"age": {"cuts": [35]}}}
    found = rulegen.refit(card, data=loans(), card=changes)
    assert (found.scale.points, found.scale.pdo, found.grades) == (600, 40, card.grades)
    assert np.diff(points_along(found, "age", [18, 35, 36, 70])).astype(bool).tolist() == [0, 1, 0]
    scores, labels = (rulegen.predict(found, loans(), output=x) for x in ("score", "label"))
    assert labels.tolist() == (scores < 450).tolist()


def test_a_cutoff_needs_no_rows_and_a_scale_does(card):
    found = rulegen.refit(card, card={"scale": {**CARD["scale"], "cutoff": 530}})
    assert found.trees == card.trees and "530 or more" in rulegen.show(found)
    with pytest.raises(rulegen.RulegenError, match="Give the rows"):
        rulegen.refit(card, card={"scale": {"pdo": 40}})


@pytest.mark.parametrize(
    "text", [WRITTEN, f"CASE WHEN {WRITTEN} >= 505 THEN 'approve' ELSE 'decline' END"]
)
def test_a_written_card_becomes_a_logistic_regression(text, tmp_path):
    (path := tmp_path / "card.sql").write_text(text)
    data, written = loans(), rulegen.load(path)
    data.to_csv(tmp_path / "loans.csv", index=False)
    found = rulegen.refit(written, data=tmp_path / "loans.csv", target="bad")
    assert repr(found.classes) == "(0, 1)"
    assert found.trees == rulegen.refit(written, data=data, target="bad", positive=1).trees
    assert arms_of(found) == arms_of(written)
    inputs = np.column_stack([data["debt"] < 30, data["debt"] < 60, data["job"] == "a"])
    wanted = LogisticRegression().fit(inputs, data["bad"]).predict_proba(inputs)[:, 1]
    assert rulegen.predict(found, data, output="probability") == pytest.approx(wanted, abs=0.012)
    assert cutoff_of(found) == (505 if "505" in text else 500)


def test_imported_rules_get_counts_and_answers_and_keep_their_gaps(cli, tmp_path):
    (tmp_path / "old.sql").write_text(
        "CASE WHEN debt = -9 THEN 0 WHEN debt > 500 THEN 1 WHEN debt = -8 THEN 1 END"
    )
    loans().to_csv(tmp_path / "loans.csv", index=False)
    cli(
        *[
            "refit",
            "old.sql",
            "--data",
            "loans.csv",
            "--target",
            "bad",
            "--task",
            "classification",
            "-o",
            "new.json",
        ]
    )
    leaves = rulegen.load(tmp_path / "new.json").tree.leaf_nodes
    assert [node.answer for node in leaves] == [1, 1, 0, None]
    assert leaves[0].stats.rows == (loans()["debt"] == -9).sum()


@pytest.mark.parametrize(
    "options", [{}, {"algorithm": "c45"}, {"max_leaves": 9, "increasing": "debt"}]
)
def test_a_tree_on_its_own_rows_keeps_its_labels(options):
    tree = rulegen.train(loans(800), "bad", **options)
    assert rulegen.diff(tree, rulegen.refit(tree, data=loans(800))).same


@pytest.mark.parametrize("constraint", [{}, {"increasing": "debt"}])
def test_a_tree_of_amounts_answers_the_new_means(constraint):
    data = loans().assign(loss=lambda x: x["bad"] * 1.5).drop(columns="bad")
    tree = rulegen.train(data, "loss", max_leaves=6, **constraint)
    found = rulegen.refit(tree, data=data.assign(loss=data["loss"] * 2))
    assert arms_of(found) == arms_of(tree)
    assert rulegen.predict(found, data) == pytest.approx(2 * rulegen.predict(tree, data), abs=0.02)


@pytest.mark.parametrize(
    "estimator",
    [
        GradientBoostingClassifier(n_estimators=40, random_state=0),
        RandomForestClassifier(10, max_depth=5, bootstrap=False, random_state=0),
    ],
)
def test_an_ensemble_is_itself_on_its_rows_and_follows_new_ones(estimator):
    data = loans().drop(columns="job")
    model = rulegen.from_sklearn(estimator.fit(data.drop(columns="bad"), data["bad"]))

    def rates(labels):
        found = rulegen.refit(model, data=data.assign(bad=labels), target="bad")
        assert arms_of(found) == arms_of(model)
        return rulegen.predict(found, data, output="probability")

    old = rulegen.predict(model, data, output="probability")
    assert np.abs(rates(data["bad"]) - old).mean() < 0.005
    assert np.abs(rates(1 - data["bad"]) - (1 - old)).mean() < 0.005


@settings(max_examples=20)
@given(additive_models())
def test_any_sum_keeps_its_tests_and_fits_the_mean(model):
    frame = pd.DataFrame(rows_for(model, 30) * 3).astype({"x": float, "y": float, "colour": object})
    labels = np.resize(model.classes or [0.5, 1.0, 3.0], len(frame))
    found = rulegen.refit(model, data=frame.assign(label=labels), target="label")
    assert arms_of(found) == arms_of(model)
    if not model.classes:
        own = rulegen.predict(found.replace(overrides=None), frame)
        assert own.mean() == pytest.approx(labels.mean(), rel=0.02)


@pytest.mark.parametrize("algorithm", ["cart", "scorecard"])
def test_a_column_that_only_an_override_tests_is_read_from_a_file(algorithm, tmp_path):
    rows = pd.DataFrame({"x": range(80), "age": [19, 40] * 40, "y": ["a"] * 40 + ["b"] * 40})
    rows.to_csv(table := tmp_path / "rows.csv", index=False)
    policy = tmp_path / "policy.toml"
    policy.write_text('[[override]]\nwhen = "age < 21"\nanswer = "refer"\nreason = "Young"\n')
    model = rulegen.override(rulegen.train(table, "y", algorithm=algorithm), policy)
    assert "age" not in {name for tree in model.trees for name in tree.tested}
    found = rulegen.refit(model, data=table)
    assert [*rulegen.predict(found, table)] == ["refer", "a"] * 20 + ["refer", "b"] * 20
