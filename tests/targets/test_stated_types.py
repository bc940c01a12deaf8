"""`--column-type`: shorter SQL that gives the same answers on columns of those types."""

import re

import pytest
from hypothesis import given, settings

import rulegen
from rulegen.ir.conditions import In
from rulegen.ir.reference import answer
from rulegen.ir.schema import Feature
from rulegen.ir.values import categories, compare, from_spans, only_missing, points
from rulegen.syntax.dialects import DIALECTS
from tests.building import tree_of
from tests.scoring import card
from tests.servers import ENGINES
from tests.strategies import trees
from tests.targets.support import rows_for

FEATURES = [Feature("n", "number"), Feature("x", "number"), Feature("s", "text")]
TYPES = {"n": "integer", "x": "float", "s": "varchar"}
MIXED = tree_of(
    FEATURES,
    [
        (In("n", compare(">", 85.50000001)), "many"),
        (In("x", compare("<=", 6.5)), "light"),
        (In("s", categories(["a"])), "a"),
    ],
    "rest",
)


def on_column(engine, tree, sql_type, stated, values):
    sql = rulegen.emit(tree, "sql", dialect=engine.dialect.name, column_type={"n": stated})
    literals = ["NULL" if value is None else repr(value) for value in values]
    rows = " UNION ALL ".join(
        f"SELECT {at} AS i, CAST({text} AS {sql_type}) AS n" for at, text in enumerate(literals)
    )
    return [record[0] for record in engine.query(f"SELECT {sql} FROM ({rows}) AS t ORDER BY i")]


@pytest.mark.parametrize("dialect", ENGINES)
def test_integer_columns_get_the_models_answers(database, dialect):
    arms = [
        (In("n", from_spans([(0.2, 0.7)])), "no integer"),
        (In("n", points([-3.0, 2.5, 7.0])), "listed"),
        (In("n", from_spans([(3.5, 4.5)])), "four"),
        (In("n", compare("<", -1.5)), "negative"),
        (In("n", compare(">", 2.0**53)), "huge"),
        (In("n", compare(">", 2**24 + 0.5, missing=True)), "large"),
    ]
    tree = tree_of(FEATURES[:1], arms, "rest")
    values = [None, *range(-4, 9), 2**24, 2**24 + 1, *range(2**53, 2**53 + 3)]
    bigint = "SIGNED" if dialect == "mysql" else "BIGINT"
    expected = [answer(tree, {"n": value}) for value in values]
    assert on_column(database(dialect), tree, bigint, "integer", values) == expected


@pytest.mark.parametrize("dialect", ["duckdb", "postgres", "mysql", "spark"])
@pytest.mark.parametrize("cut", [0.5, 0.1, 99999.75, 0.015625])
def test_float32_columns_get_the_models_answers(database, dialect, cut):
    tree = tree_of(FEATURES[:1], [(In("n", compare("<=", cut)), "low")], "high")
    real = "FLOAT" if dialect == "mysql" else "REAL"
    found = on_column(database(dialect), tree, real, "float", [cut, cut * 1.000001])
    assert found == ["high" if cut == 0.1 else "low", "high"]  # As a float32, 0.1 rounds up.


@pytest.mark.parametrize("dialect", ["duckdb", "sqlite"])
@settings(max_examples=settings().max_examples // 2)
@given(tree=trees())
def test_any_tree_keeps_its_answers_on_whole_numbers(check, dialect, tree):
    numbers = [feature.name for feature in tree.features if feature.kind == "number"]

    def whole(value):
        return None if value is None or not abs(value) < 2**63 else float(round(value))

    rows = [row | {name: whole(row[name]) for name in numbers} for row in rows_for(tree)]
    check(dialect, tree, rows, column_type=dict.fromkeys(numbers, "integer"))


@pytest.mark.parametrize("dialect", DIALECTS)
def test_needless_guards_and_casts_are_left_out(dialect):
    header, code = rulegen.emit(MIXED, "sql", dialect=dialect, column_type=TYPES).split("*/", 1)
    assert '"n": "integer"' in header
    assert re.search(r"n\W? > 85 THEN", code) and re.search(r"x\W? <= 6.5 THEN", code)
    assert not re.search("(?i)nan|wrong type|::text|IIF", code)


@pytest.mark.parametrize("dialect", DIALECTS)
def test_the_sql_is_read_back(tmp_path, dialect):
    rulegen.save(MIXED, file := tmp_path / "rules.sql", dialect=dialect, column_type=TYPES)
    rows = [{"n": n, "x": x, "s": s} for n in (85, 86, None) for x in (6.5, 7) for s in "aA"]
    loaded = rulegen.load(file)
    assert [answer(loaded, row) for row in rows] == [answer(MIXED, row) for row in rows]


def test_columns_of_no_stated_type_keep_their_guards():
    assert 'NOT isnan("n")' in rulegen.emit(
        MIXED, "sql", dialect="duckdb", column_type={"x": "float"}
    )
    sql = rulegen.emit(MIXED, "sql", dialect="sqlite", column_type={"x": "float"})
    assert "typeof(`n`)" in sql and "typeof(`x`)" not in sql


def test_a_column_tested_only_for_missing_may_have_any_type():
    tree = tree_of([Feature("n", "text")], [(In("n", only_missing(False)), "none")], "some")
    sql = rulegen.emit(tree, "sql", dialect="duckdb", column_type={"n": "integer"})
    assert 'WHEN "n" IS NOT NULL THEN' in sql


def test_verify_tries_whole_numbers_beside_each_threshold(tmp_path):
    rulegen.save(MIXED, file := tmp_path / "rules.sql", dialect="duckdb", column_type=TYPES)
    code = file.read_text()
    assert str(rulegen.verify(MIXED, file)).endswith("4 of 4 rules reached.")
    assert rulegen.verify(MIXED, file).ok
    for wrong in ("> 84", "> 86"):
        file.write_text(code.replace("> 85", wrong))
        assert not rulegen.verify(MIXED, file).ok


def test_a_scorecard_verifies_and_is_read_back(tmp_path):
    model, file = card(), tmp_path / "card.sql"
    types = {feature.name: "integer" for feature in model.used_features}
    rulegen.save(model, file, dialect="duckdb", column_type=types)
    assert rulegen.verify(model, file).ok and rulegen.verify(rulegen.load(file), file).ok


@pytest.mark.parametrize(
    ("types", "message"),
    [
        ({"m": "integer"}, "column 'm'"),
        ({"n": "int"}, "integer"),
        ({"s": "integer"}, "'s' is integer, but the rules test it for text"),
    ],
)
def test_a_wrong_statement_is_refused(types, message):
    with pytest.raises(rulegen.RulegenError, match=message):
        rulegen.emit(MIXED, "sql", dialect="duckdb", column_type=types)
