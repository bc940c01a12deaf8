import sqlite3

import pytest
from hypothesis import given
from sqlglot.tokens import Tokenizer

from rulegen.analysis.rules import flat_alternatives, list_rules, rule_ids
from rulegen.frontends.sql.where import parse_condition
from rulegen.ir.conditions import In, any_of
from rulegen.ir.evaluate import find_leaf, holds
from rulegen.ir.model import Model
from rulegen.ir.schema import Feature
from rulegen.ir.values import compare
from rulegen.passes.manager import optimized
from rulegen.syntax.wording import describe
from tests.passes.support import SCHEMA, case, rule_sets, rules
from tests.strategies import FEATURES, conditions, every_row


def ids_by_answer(tree):
    return {rule.answer: rule.id for rule in list_rules(optimized(tree))}


@given(rule_sets())
def test_a_row_meets_its_own_rule_and_no_exact_other(tree):
    found = list_rules(tree)
    assert len({rule.id for rule in found}) == len(found) == tree.n_rules
    for row in every_row(tree):
        leaf = find_leaf(tree, row)
        for rule in found:
            if holds(rule.condition, row, tree.schema) != (rule.leaf == leaf):
                assert rule.after_earlier and leaf < rule.leaf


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
    assert ids_by_answer(rules("x > 0", case("y > 0", "a", "b"), "b")) == ids_by_answer(
        rules("y > 0 AND x > 0", "a", "b")
    )
    assert (
        ids_by_answer(rules("x > 0", "a", "b"))["a"]
        != ids_by_answer(rules("x >= 0", "a", "b"))["a"]
    )


def test_ids_are_the_same_in_every_release():
    assert list(rule_ids(rules("x <= 0", "a", None)).values()) == ["r8cc9b9d8"]
