"""The table of rules: its lines, ids and counts, against routing rows through the model."""

import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import rulegen
from rulegen.rules.rule_table import as_shown, rule_table
from tests.reporting.support import CREDIT, from_sql, header

ARMS = """CASE
  WHEN Age < 22 AND Amount > 900 THEN 'bad'
  WHEN Records = 'yes' THEN 'bad'
  WHEN Seniority > 99 THEN 'bad'
  WHEN Job = 'partime' OR Home = 'moon' THEN 'good'
  WHEN Time > 70 THEN 'bad'
  ELSE 'good'
END"""


def rules_of(model):
    return rule_table(as_shown(model), model).rules


def overridden(model, tmp_path, when, answer="refer"):
    (path := tmp_path / "policy.toml").write_text(
        f'when = "{when}"\nanswer = "{answer}"\nreason = "P"'
    )
    return rulegen.override(model, path)


def assert_counts_are_those_of_the_rows(model, rows):
    """Rules that share a count have it between them, and every other has its own."""
    met, groups = pd.Series(rulegen.predict(model, rows, output="rule")).value_counts(), {}
    for rule in rules_of(model):
        groups.setdefault(rule.counted, []).append(rule)
    for group in groups.values():
        assert sum(x.training_rows or 0 for x in group) == sum(met.get(x.id, 0) for x in group)


def test_arms_with_one_answer_keep_their_own_lines_and_counts(tmp_path):
    model = from_sql(tmp_path, ARMS)
    assert [rule.node.line for rule in rules_of(model)][:3] == [2, 3, 4]
    assert [rule.node.line for rule in rules_of(rulegen.optimize(model))][:3] == [2, None, None]
    counted = rulegen.prune(model, data=CREDIT, target="Status", method="none")
    assert [rule.training_rows for rule in rules_of(counted)][:3] == [87, 768, 0]
    assert_counts_are_those_of_the_rows(counted, CREDIT)
    assert_counts_are_those_of_the_rows(rulegen.optimize(counted), CREDIT)


@settings(max_examples=15)
@given(st.integers(0, 10**6), st.booleans())
def test_the_counts_of_trained_rules_are_those_of_the_rows(seed, saved):
    random = np.random.default_rng(seed)
    rows = pd.DataFrame({name: random.integers(0, 5, 90).astype(float) for name in "ab"})
    rows["b"] = rows.b.where(random.random(90) > 0.2)
    rows["c"] = random.choice([*"pqr"], 90)
    rows["y"] = (rows.a > 2) | (rows.b < 1) | (rows.c == "p") ^ (random.random(90) < 0.1)
    model = rulegen.train(rows, "y", max_leaves=10, prune="none")
    assert_counts_are_those_of_the_rows(rulegen.optimize(model) if saved else model, rows)


def test_evaluate_gives_each_fused_rule_its_own_rows(tmp_path):
    counted = rulegen.prune(from_sql(tmp_path, ARMS), data=CREDIT, target="Status", method="none")
    found = rulegen.evaluate(rulegen.optimize(counted), CREDIT)
    assert [(x.rows, x.training_rows) for x in found.rules[:3]] == [
        (87, 856),
        (768, None),
        (0, None),
    ]
    assert found.drift == 0


@pytest.mark.parametrize("when", ["Records = 'yes'", "Age < 19 OR Debt > 9000"])
def test_ids_and_words_are_those_of_predict_behind_an_override(tmp_path, when):
    model = from_sql(
        tmp_path, "CASE WHEN Records = 'yes' THEN 'bad' WHEN Age < 30 THEN 'x' ELSE 'good' END"
    )
    model = overridden(model, tmp_path, when)
    words = {rule.id: rule.when for rule in rules_of(model)}
    explained = rulegen.predict(model, CREDIT, explain=True)
    assert len(words) == model.n_rules
    assert explained.condition.tolist() == [words[each] for each in explained.rule]
    met = explained.rule.value_counts()
    assert all(x.rows == met.get(x.id, 0) for x in rulegen.evaluate(model, CREDIT).rules)


@pytest.mark.parametrize("size", [{"max_leaves": 4}, {"algorithm": "scorecard", "max_tests": 4}])
def test_an_override_outside_the_assumed_range_is_listed_everywhere(tmp_path, size):
    model = rulegen.optimize(rulegen.train(CREDIT, "Status", **size), assume="Amount <= 5000")
    model = overridden(model, tmp_path, "Amount > 10000")
    for text in (
        rulegen.show(model),
        rulegen.evaluate(model, CREDIT).text(),
        header(rulegen.report(model)),
    ):
        assert "Amount > 10,000" in text
    assert json.loads(rulegen.show(model, format="json"))["classes"] == ["bad", "good"]
