"""The report's figures, against those of pandas and scikit-learn."""

import json
import re
from bisect import bisect

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.ensemble import GradientBoostingRegressor
from sklearn.inspection import partial_dependence
from sklearn.metrics import confusion_matrix, precision_score, recall_score
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

import rulegen
from rulegen.learn.pruning.tree_arrays import impurity_gains
from rulegen.reporting.charts import (
    count_axis,
    linear_axis,
    pruning_chart,
    residuals_of_rows,
    residuals_of_rules,
)
from rulegen.reporting.counts import labelled_counts, read_report_data
from rulegen.reporting.dependence import dependences
from rulegen.reporting.figures import MOST_CLASSES, confusion_of
from rulegen.reporting.html import percent
from rulegen.reporting.page_columns import importances
from tests.reporting.support import CREDIT, PARCELS, data_of, from_sql, header, section
from tests.strategies import SAMPLES


@pytest.fixture(scope="module")
def credit():
    return pd.read_csv(CREDIT)


def counted_on(tree, data, target=None):
    return labelled_counts(tree, read_report_data([tree], data, target, None, {}))


def test_the_rule_table_has_the_rules_of_show_with_their_figures_on_the_data(small, credit):
    part = credit[:1000]
    rules = data_of(rulegen.report(small, data=part))["rules"]
    listed = json.loads(rulegen.show(small, format="json"))["rules"]
    by_id = {rule["id"]: rule for rule in listed}
    assert {r["id"]: r["when"] for r in rules} == {r["id"]: r["text"] for r in listed}
    ids = np.asarray(rulegen.predict(small, part, output="rule"))
    for rule in rules:
        trained, labels = by_id[rule["id"]], part.Status[ids == rule["id"]]
        rows, right = trained["rows"], (labels == trained["answer"]).mean()
        in_training = [rows, rows / len(credit), trained["rate"], trained["right"]]
        on_data = [len(labels), len(labels) / 1000, (labels == "bad").mean(), right]
        assert [value for _, value in rule["figures"]] == pytest.approx(in_training + on_data)


def test_the_headline_scores(small, credit):
    right = np.asarray(rulegen.predict(small, credit)) == credit.Status
    top = header(rulegen.report(small, data=credit[:500]))
    assert f"Accuracy in training {right.mean():.1%} baseline 71.8%: always giving the" in top
    assert f"Accuracy on another table {right[:500].mean():.1%}" in top
    assert "held-out" not in top


def test_confusion_matrix(small, credit):
    answers = np.asarray(rulegen.predict(small, credit))
    for tree in (small, counted_on(small, credit).model):
        found = confusion_of(tree)
        assert found.cells == confusion_matrix(credit.Status, answers).tolist()
        for score, label in zip(found.scores, small.classes):
            assert score.precision == precision_score(credit.Status, answers, pos_label=label)
            assert score.recall == recall_score(credit.Status, answers, pos_label=label)


def test_rare_classes_share_a_line_of_the_matrix():
    labels = [f"c{n:02}" for n in range(25) for _ in range(40 - n)]
    frame = pd.DataFrame({"x": [int(label[1:]) for label in labels], "y": labels})
    found = confusion_of(rulegen.train(frame, target="y", prune="none"))
    assert found.actuals[MOST_CLASSES - 1 :] == ["c19", "5 others"]
    assert found.cells == np.diag([*range(40, 20, -1), sum(range(16, 21))]).tolist()
    assert len(found.scores) == 25


def test_imported_rules_on_rows_that_fall_in_a_gap(tmp_path):
    rules = from_sql(tmp_path, PARCELS)
    rows = pd.DataFrame({"zone": "home", "kilos": [1, 2, 2.5, 9], "by": ["post", *["van"] * 3]})
    page = rulegen.report(rules, data=rows, target="by")
    assert "Accuracy on rows of unknown history 50.0%" in header(page)
    assert "No rule answers 1 row of the given table." in header(page)
    assert "No row of the given table reaches 1 of the rules." in header(page)
    assert "no answer" in section(page, "errors")
    assert "van 0 1 0 1 1" in section(page, "errors")


def test_the_faults_are_those_of_lint(tmp_path):
    bands = "".join(f"WHEN {x} < 2 THEN '{x}'\nWHEN {x} > 2 THEN 'big {x}'\n" for x in "abc")
    for text, holes in ((PARCELS, 1), (f"CASE\n{bands}END", 3)):
        (tmp_path / "linted.sql").write_text(text)
        findings = rulegen.lint(tmp_path / "linted.sql").findings
        faults = section(rulegen.report(from_sql(tmp_path, text)), "faults")
        assert f"{holes} hole" in faults and faults.count("No arm answers") == holes
        assert findings and all(f"line {each.line} " in faults for each in findings)
        assert all(each.message in faults for each in findings)
    assert "a is 2 or missing" in faults


@pytest.mark.parametrize(
    ("model", "target"),
    [
        (DecisionTreeClassifier(max_depth=5, random_state=0), "Status"),
        (DecisionTreeClassifier(max_depth=5, random_state=0, criterion="entropy"), "Home"),
        (DecisionTreeRegressor(max_depth=5, random_state=0), "Price"),
    ],
)
def test_importance_is_that_of_scikit_learn(credit, model, target):
    rows = credit.dropna()
    columns = rows[["Seniority", "Time", "Age", "Income", "Amount"]]
    tree = rulegen.from_sklearn(model.fit(columns, rows[target]))
    found = importances(tree, impurity_gains(tree))
    assert {each.column: each.share for each in found} == pytest.approx(
        {name: share for name, share in zip(columns, model.feature_importances_) if share}
    )
    assert sum(each.tests for each in found) == tree.n_tests


def test_each_arm_of_a_case_earns_its_own_importance(tmp_path):
    rules = from_sql(tmp_path, "CASE WHEN a > 0 THEN 'p' WHEN b > 0 THEN 'q' ELSE 'r' END")
    rows = pd.DataFrame({"a": [1, 1, 0, 0], "b": [0, 1, 0, 1], "y": ["p", "p", "q", "q"]})
    found = importances(rules, impurity_gains(counted_on(rules, rows, "y").model))
    assert [(each.column, each.share) for each in found] == [("a", 1), ("b", 0)]


def test_residuals(credit):
    tree = rulegen.train(credit, target="Price", prune="none", max_depth=3)
    residuals = credit.Price - np.asarray(rulegen.predict(tree, credit))
    histogram, scatter = residuals_of_rows(
        np.asarray(rulegen.predict(tree, credit)), counted_on(tree, credit).sample.rows
    )
    edges, heights, _ = zip(*histogram.series[0].points)
    assert list(heights[:-1]) == np.histogram(residuals, edges)[0].tolist()
    assert sum(heights) == len(credit)
    drawn = [dot.y for dot in scatter.series[0].points]
    assert (min(drawn), max(drawn)) == (residuals.min(), residuals.max())
    rmse = f"{np.sqrt(np.mean(residuals**2)):.4g}"
    assert f"RMSE in training {rmse}" in header(rulegen.report(tree))
    assert f"RMSE on the training rows {rmse}" in header(rulegen.report(tree, data=credit))

    [by_rule] = residuals_of_rules(tree)
    errors = (residuals**2).groupby(np.asarray(rulegen.predict(tree, credit))).mean() ** 0.5
    assert {dot.x: dot.y for dot in by_rule.series[0].points} == pytest.approx(errors.to_dict())


def test_a_tree_grown_by_another_loss_has_an_rmse_only_on_data(credit):
    model = DecisionTreeRegressor(criterion="absolute_error", max_depth=2)
    tree = rulegen.from_sklearn(model.fit(credit[["Age", "Amount"]], credit.Price))
    rmse = np.sqrt(np.mean((model.predict(credit[["Age", "Amount"]]) - credit.Price) ** 2))
    top = header(rulegen.report(tree, data=credit, target="Price"))
    assert re.findall(r"RMSE [a-z ]+ [\d.]+", top) == [
        f"RMSE on rows of unknown history {rmse:.4g}"
    ]


def test_the_curve_is_the_recorded_one_or_else_that_of_the_counts(full, credit):
    [training] = pruning_chart(full, labelled_counts(full, None)).series
    path = rulegen.pruning_path(full)
    assert [point.x for point in training.points] == path.leaves.tolist()
    assert [point.y for point in training.points] == pytest.approx((1 - path.risk).tolist())

    chosen = rulegen.prune(full, data=credit, folds=3)
    for tree in (chosen, rulegen.optimize(chosen)):
        chart = pruning_chart(tree, None)
        assert [p.y for p in chart.series[1].points] == [p.held_out for p in chosen.origin.curve]
        assert chart.mark[0] == len(chosen.tree.leaves)


@given(st.lists(st.floats(-1e150, 1e150), min_size=1, max_size=3))
def test_an_axis_holds_its_values_between_a_few_distinct_ticks(values):
    axis = linear_axis("", values)
    assert 2 <= len(set(axis.ticks.values())) == len(axis.ticks) <= 9
    assert all(-1e-6 <= axis.place(value) <= 1 + 1e-6 for value in values)


@given(st.integers(1, 200_000))
def test_an_axis_of_counts_holds_them(most):
    axis = count_axis("", most)
    assert 0 <= axis.place(1) <= axis.place(most) <= 1


def test_only_none_and_all_are_printed_as_such():
    shares = [0, 1e-9, 0.25, 1 - 1e-9, 1]
    assert [*map(percent, shares)] == ["0.0%", "<0.1%", "25.0%", "99.9%", "100.0%"]


def test_scores_on_the_training_rows_are_said_to_be(small, credit):
    unscored = small.with_origin(score=None)
    top = header(rulegen.report(unscored, data=CREDIT))
    assert "Accuracy on the training rows" in top and "expect less on new ones" in top
    assert "expect less" not in header(rulegen.report(unscored, data=credit[:500]))


def test_the_rows_that_an_override_takes_from_a_card_are_counted_apart(small, credit):
    card = rulegen.load(SAMPLES / "emitted" / "credit_scorecard.json")
    final = rulegen.override(card, SAMPLES / "policy.toml")
    rising = (rulegen.predict(small, credit) == "good") & (rulegen.predict(final, credit) == "bad")
    forced = rising & (credit.Age < 21) & (credit.Amount > 1000)
    changes = section(rulegen.report(final, against=small, data=CREDIT), "changes")
    assert f"good bad {forced.sum()} {(rising & ~forced).sum()} {rising.sum()}" in changes
    assert re.search("added +bad +Age < 21, Amount > 1,000", rulegen.diff(card, final).text())


def test_rules_that_read_a_column_only_in_an_expression_take_data(tmp_path, credit):
    rules = from_sql(tmp_path, "CASE WHEN Price - Amount < 200 THEN 'bad' ELSE 'good' END")
    right = ((credit.Price - credit.Amount < 200) == (credit.Status == "bad")).mean()
    assert f"{right:.1%}" in header(rulegen.report(rules, data=credit, target="Status"))


def test_a_curve_is_the_partial_dependence_of_scikit_learn(credit):
    rows = credit.dropna()[:800]
    columns = rows[["Seniority", "Age", "Income", "Amount"]].astype(float)
    fitted = GradientBoostingRegressor(n_estimators=15, max_depth=4)
    model = rulegen.from_sklearn(fitted.fit(columns, rows.Price))
    for found in dependences(model, [*columns]):
        known = partial_dependence(
            fitted, columns, [found.feature.name], method="recursion", grid_resolution=9
        )
        # That method leaves out the base score, which is the mean.
        expected = known["average"][0]
        starts, levels = zip(*found.steps())
        values = known["grid_values"][0]
        assert [found.at(x)[0] for x in values] == pytest.approx(expected)
        assert [levels[bisect(starts, x) - 1][0] for x in values] == pytest.approx(expected)


def test_sections_with_nothing_to_say_are_left_out(tmp_path, small):
    def sections(page):
        found = re.findall('<section id="(.*?)"', page)
        assert {*re.findall('<a href="#(.*?)"', page)} <= {*found}
        return found

    rules = from_sql(tmp_path, "CASE WHEN x > 1 THEN 'p' ELSE 'q' END")
    assert sections(rulegen.report(rules)) == [
        "try",
        "rules",
        "columns",
        "tree",
        "code",
        "sign-off",
    ]
    assert "drift" not in sections(rulegen.report(small, data=CREDIT))


def test_a_changed_score_is_written_as_in_the_tiles(small, full, credit):
    page = rulegen.report(small, against=full, data=credit[:500])
    [tile] = re.findall(r"Accuracy on another table (\S+)", header(page))
    assert f"and is now {tile}." in section(page, "changes")
