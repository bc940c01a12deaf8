import sqlite3

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace
from sqlglot.tokens import Tokenizer

import rulegen
from rulegen.frontends.sql.where import parse_condition
from rulegen.ir.conditions import NEVER, In, any_of, conjuncts
from rulegen.ir.model import Model
from rulegen.ir.reference import answer, find_leaf, holds
from rulegen.ir.rules import count_rules, leaf_boxes
from rulegen.ir.schema import Feature
from rulegen.ir.tree import Span, Tree
from rulegen.ir.values import compare
from rulegen.passes.manager import optimized
from rulegen.rules.flattening import (
    exact_conditions,
    flat_alternatives,
    list_rules,
    own_conditions,
    rule_ids,
    rule_model,
    unfused,
)
from rulegen.syntax.wording import describe
from tests.building import counted
from tests.passes.support import SCHEMA, case, rule_sets, rules
from tests.strategies import FEATURES, SAMPLES, conditions, every_row


def ids_by_answer(tree):
    return {rule.node.answer: rule.id for rule in list_rules(optimized(tree))}


@given(rule_sets())
def test_a_row_meets_its_own_rule_and_no_exact_other(tree):
    found, exact = list_rules(tree), exact_conditions(tree)
    assert len({rule.id for rule in found}) == len(found)
    for row in every_row(tree):
        leaf = find_leaf(tree, row)
        for rule in found:
            condition, after_earlier = exact[rule.leaf]
            if holds(condition, row, tree.schema) != (rule.leaf == leaf):
                assert after_earlier and leaf < rule.leaf


@given(conditions())
def test_wording_and_flattening_keep_the_meaning(condition):
    read_back = parse_condition(describe(condition, SCHEMA), SCHEMA)
    flat = any_of(flat_alternatives(condition))
    for row in every_row(Model.of(FEATURES, ()), conditions=[condition]):
        assert len({holds(each, row, SCHEMA) for each in (condition, read_back, flat)}) == 1


def test_any_column_name_reads_back():
    words = [word.lower() for word in Tokenizer.KEYWORDS if word.isidentifier()]
    for name in [*words, "Temp.", "größe", 'a"b', "two words", "1st"]:
        schema, test = {name: Feature(name, "number")}, In(name, compare("<=", 5, missing=True))
        assert parse_condition(describe(test, schema), schema) == test, name


@pytest.mark.parametrize("name", ["order", "index", "group", "values", "default"])
def test_keywords_are_quoted_for_an_engine(name):
    text = describe(In(name, compare("<=", 5)), {name: Feature(name, "number")})
    query = f'SELECT {text} FROM (SELECT 5 AS "{name}")'
    assert sqlite3.connect(":memory:").execute(query).fetchone() == (1,)


def test_an_id_does_not_depend_on_the_order_of_tests_or_on_other_rules():
    x_first = rules("x > 0", case("y > 0", "a", "b"), "c")
    y_first = rules("y > 0", case("x > 0", "a", case("z > 0", "d", "e")), "f")
    assert ids_by_answer(x_first)["a"] == ids_by_answer(y_first)["a"]
    assert ids_by_answer(rules("y > 0 AND x > 0", "a", "b"))["a"] == ids_by_answer(x_first)["a"]
    assert (
        ids_by_answer(rules("x > 0", "a", "b"))["a"]
        != ids_by_answer(rules("x >= 0", "a", "b"))["a"]
    )


def test_ids_are_the_same_in_every_release():
    assert list(rule_ids(rules("x <= 0", "a", None)).values()) == ["r8cc9b9d8"]


def written(model):
    """As if it were imported from source code."""
    return model.with_nodes(replace(node, span=Span(1)) for node in model.tree.nodes)


@given(rule_sets(), st.booleans())
def test_each_rule_is_tests_joined_by_and_and_the_first_match_is_the_rows_own(model, imported):
    model = written(model) if imported else model
    ruled = unfused(model)
    assert count_rules(model) == count_rules(ruled) == len(list_rules(ruled))
    assert leaf_boxes(ruled.tree) == leaf_boxes(Tree(ruled.tree.nodes))
    own = own_conditions(ruled)
    for rule in list_rules(ruled):
        flat = all(isinstance(part, In) for part in conjuncts(rule.own))
        assert flat or rule.own == NEVER or leaf_boxes(ruled.tree)[rule.leaf] is None
    for row in every_row(model):
        matches = [leaf for leaf in own if holds(own[leaf], row, model.schema)]
        assert matches[0] == find_leaf(ruled, row)
        assert answer(ruled, row) == answer(model, row)


def test_a_written_list_has_a_rule_for_each_arm():
    model = rules("x > 0 AND y > 0", "a", "x < -5 AND z > 0", "b", "c")
    assert count_rules(written(model)) == 3 < count_rules(model)


def test_fused_rules_get_their_own_counts_back_and_keep_their_ids_once_saved():
    rest = case("y > 0", counted("a", 7, 3), counted("b", 1, 5))
    model = rules("x > 0", counted("a", 9, 1), rest, task="classification", classes=("a", "b"))
    lean = optimized(model)
    assert len(lean.tree.leaves) == 2
    found = list_rules(unfused(lean, model))
    assert [rule.node.stats.weights for rule in found] == [(9, 1), (7, 3), (1, 5)]
    assert [rule.id for rule in list_rules(rule_model(lean))] == [rule.id for rule in found]


@pytest.mark.parametrize(
    ("when", "added"), [("Age < 21 AND Amount > 1000", 1), ("Age < 19 OR Debt > 9000", 2)]
)
def test_an_override_changes_no_other_id(tmp_path, when, added):
    policy = tmp_path / "policy.toml"
    policy.write_text(f'when = "{when}"\nanswer = "bad"\nreason = "Policy"')
    model = rulegen.load(SAMPLES / "emitted/credit.json")
    before = {*rule_ids(rule_model(model)).values()}
    after = {*rule_ids(rule_model(rulegen.override(model, policy))).values()}
    assert before < after and len(after) == len(before) + added
