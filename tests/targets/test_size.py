"""Any tree fits: nesting stays shallow, and what is too long is refused."""

import math
import re
from functools import cache

import pytest
import sqlglot
from hypothesis import given
from hypothesis import strategies as st

import rulegen
from rulegen.ir.conditions import And, In, Or
from rulegen.ir.schema import Feature
from rulegen.ir.values import compare
from rulegen.lower.steps import steps_of
from rulegen.syntax.dialects import DIALECTS
from rulegen.targets import sql_cases
from tests.building import tree_of
from tests.servers import ENGINES
from tests.strategies import chain
from tests.targets.support import balanced, bushy, bushy_rows

TARGETS = ["python", "javascript", *ENGINES]
large = cache(balanced)


def case_depth(text):
    depth = deepest = 0
    for word in re.findall(r"\b(?:CASE|END)\b", text):
        depth += 1 if word == "CASE" else -1
        deepest = max(deepest, depth)
    return deepest


@given(st.integers(), st.integers(1, 400), st.none() | st.frozensets(st.sampled_from("abcd")))
def test_nesting_is_at_most_the_logarithm_of_the_leaves(seed, splits, bare):
    tree = bushy(seed, splits)
    levels = 1 + max(step.depth for step in steps_of(tree, 0, False, bare=bare))
    assert levels <= math.log2(len(tree.tree.leaves))


@pytest.mark.parametrize("levels", [1, 2, 3])
def test_what_is_too_deep_is_flattened(check, monkeypatch, levels):
    monkeypatch.setattr(sql_cases, "_MOST_LEVELS", levels)
    for seed in range(4):
        tree = bushy(seed, 150)
        assert case_depth(rulegen.emit(tree, "sql", dialect="tsql", optimize=False)) == levels
        check("duckdb", tree, bushy_rows(seed), optimize=False)


@pytest.mark.parametrize("target", ["python", "javascript"])
def test_large_scripts_read_columns_where_they_are_needed(check, target):
    for seed in range(3):
        check(target, bushy(seed, 1500), bushy_rows(seed), optimize=False)


@pytest.mark.parametrize("target", TARGETS)
def test_twelve_thousand_leaves(check, target):
    rows = [{"x": n / 2} for n in range(0, 24_000, 97)] + [{"x": None}, {"x": math.nan}]
    check(target, large(12_000), rows, optimize=False)


@pytest.mark.parametrize("target", TARGETS)
def test_a_chain_1500_deep(check, target):
    rows = [{"x": x} for x in (0.0, 1.0, 777.0, 1498.5, 1499.0, 1500.0, None)]
    check(target, chain(1500), rows, optimize=False)


def test_sql_server_gets_ten_levels_at_most():
    assert case_depth(rulegen.emit(large(12_000), "sql", dialect="tsql", optimize=False)) == 10
    assert sqlglot.parse_one(rulegen.emit(chain(1500), "sql", dialect="tsql"), "tsql")


def test_the_deepest_case_parses_in_a_sqlite_view(database):
    options = {"form": "view", "from_table": "deep", "name": "deep_rules", "optimize": False}
    engine = database("sqlite")
    engine.query("CREATE TABLE deep AS SELECT 7.0 AS x")
    engine.query(rulegen.emit(large(12_000), "sql", dialect="sqlite", **options))
    assert engine.query("SELECT * FROM deep_rules") == [(7.0, "class 2")]


def test_a_statement_that_is_too_long_names_the_pruning_that_fits():
    def emit(leaves):
        tree = balanced(leaves, lambda n: f"{n % 5}" * 500)
        return rulegen.emit(tree, "sql", dialect="bigquery", optimize=False)

    with pytest.raises(rulegen.RulegenError, match="BigQuery accepts 1,024,000") as refusal:
        emit(2500)
    fitting = int(re.search(r"max_leaves=(\d+)", str(refusal.value))[1])
    assert 700_000 < len(emit(fitting)) <= 1_024_000


def nested_condition(levels):
    condition = In("x", compare("<=", 0.0))
    for level in range(levels):
        condition = (And, Or)[level % 2]((In("x", compare(">", float(level))), condition))
    return tree_of([Feature("x", "number")], [(condition, "a")], "b")


@pytest.mark.parametrize("target", TARGETS)
def test_the_most_deeply_bracketed_condition(check, target):
    levels = DIALECTS["sqlite"].most_brackets if target == "sqlite" else 64
    check(target, nested_condition(levels), [{"x": 0.5}, {"x": 70.0}], optimize=False)


def test_sqlite_refuses_more_brackets_than_it_can_parse():
    with pytest.raises(rulegen.RulegenError, match="nests AND and OR 64 deep"):
        rulegen.emit(nested_condition(64), "sql", dialect="sqlite", optimize=False)
