"""Emitted SQL: its forms, its guards, and expressions that the IR carries as text."""

import sqlite3
from contextlib import closing
from datetime import datetime

import pytest
import sqlglot
from hypothesis import given, settings
from sqlglot import exp

import rulegen
from rulegen.execute.db.database import QueryError
from rulegen.execute.db.table import open_connection
from rulegen.ir.builder import flatten, leaf, split
from rulegen.ir.conditions import In
from rulegen.ir.expr import Sql
from rulegen.ir.model import Assumptions, Model
from rulegen.ir.reference import answer
from rulegen.ir.schema import Feature, to_seconds
from rulegen.ir.values import boolean, categories, compare, everything, points
from rulegen.syntax.dialects import DIALECTS
from rulegen.syntax.header import read_options
from tests.building import tree_of
from tests.servers import ALL_ENGINES
from tests.strategies import trees
from tests.targets.support import EVERY_KIND, rows_for

X = Feature("x", "number")
SMALL = tree_of([X], [(In("x", compare("<=", 2.5, missing=True)), "low")], "high")


@pytest.mark.parametrize(
    "dialect", ["sqlite", "duckdb", "postgres", "mysql", "trino", "clickhouse"]
)
def test_a_select_and_a_view_add_a_column_to_a_table(url_of, dialect):
    options = {"dialect": dialect, "from_table": "loans", "rename": {"x": "size"}}
    with open_connection(url_of(dialect)) as engine:
        kind = "ENGINE = Memory " * (dialect == "clickhouse")
        engine.query(f"CREATE TABLE loans {kind}AS SELECT 1 AS id, 2 AS size")
        select = rulegen.emit(SMALL, "sql", form="select", name="band", table_alias="L", **options)
        assert engine.query(f"SELECT id, band FROM ({select}) AS s") == [(1, "low")]
        engine.query(rulegen.emit(SMALL, "sql", form="view", name="scored", **options))
        assert engine.query("SELECT id, prediction FROM scored") == [(1, "low")]
        engine.query("DROP VIEW scored")
        engine.query("DROP TABLE loans")


@pytest.mark.parametrize("dialect", ALL_ENGINES)
def test_a_where_predicate_is_true_or_false_on_every_row(check, dialect):
    def is_red(tree, row):
        return answer(tree, row) == "red"

    found = check(dialect, EVERY_KIND, rows_for(EVERY_KIND), is_red, form="where", label="red")
    assert {*found} == {True, False}


@pytest.mark.parametrize(("labels", "typed"), [((3, 7), "7"), ((False, True), "true")])
def test_a_label_may_be_typed_as_text(check, labels, typed):
    tree = tree_of([X], [(In("x", compare("<", 0.0)), labels[0])], labels[1])
    check(
        "sqlite",
        tree,
        [{"x": -1.0}, {"x": 1.0}],
        lambda _, r: r["x"] > 0,
        form="where",
        label=typed,
    )


def test_a_table_alias_settles_a_join(database):
    sql = rulegen.emit(SMALL, "sql", dialect="duckdb", table_alias="b")
    query = f"SELECT {sql} FROM (SELECT 1 AS x) AS a, (SELECT 9 AS x) AS b"
    assert database("duckdb").query(query) == [("high",)]


@pytest.mark.parametrize("dialect", ALL_ENGINES)
def test_a_misspelt_column_is_an_error_that_names_it(database, dialect):
    sql = rulegen.emit(SMALL, "sql", dialect=dialect, rename={"x": "agee"})
    with pytest.raises(QueryError, match="agee"):
        database(dialect).query(f"SELECT {sql} FROM (SELECT 1 AS age) AS t")


def test_a_sqlite_column_named_true_is_not_the_answer(check):
    tree = tree_of([Feature("true", "number")], [(In("true", compare("<", 9.0)), True)], False)
    check("sqlite", tree, [{"true": 5.0}, {"true": 10.0}])


def test_it_survives_being_joined_into_one_line(database):
    sql = " ".join(rulegen.emit(SMALL, "sql", dialect="sqlite").split())
    assert database("sqlite").query(f"SELECT {sql} FROM (SELECT 1 AS x)") == [("low",)]


@pytest.mark.parametrize(
    ("dialect", "test"),
    [
        ("mysql", "`x` > 2.5e0"),
        ("duckdb", '"x" > 2.5e0 AND NOT isnan("x")'),
        ("postgres", '"x" > 2.5 AND "x" <> \'NaN\'::float8'),
        ("tsql", "[x] > 2.5e0"),
        ("bigquery", "`x` > 2.5"),
        ("snowflake", '"x" > 2.5e0 AND "x" <> \'NaN\'::float'),
    ],
)
def test_missing_values_fall_to_the_else_with_the_fewest_guards(dialect, test):
    sql = rulegen.emit(SMALL, "sql", dialect=dialect)
    assert sql.endswith(
        f"\n  WHEN {test} THEN {'N' * (dialect == 'tsql')}'high'\n  ELSE "
        + f"{'N' * (dialect == 'tsql')}'low'\nEND\n"
    )
    assert read_options(sql) == {"dialect": dialect}


def test_bigquery_is_told_where_nan_goes():
    arms = [(In("x", compare(">", 1.0, missing=True)), "a"), (In("y", compare(">", 1.0)), "b")]
    tree = tree_of([X, Feature("y", "number", nan_is_largest=True)], arms, "c")
    sql = rulegen.emit(tree, "sql", dialect="bigquery", optimize=False)
    assert "WHEN `x` > 1 OR IS_NAN(`x`) OR `x` IS NULL THEN" in sql
    assert "WHEN `y` > 1 OR IS_NAN(`y`) THEN" in sql
    assert read_options(sql)["nan_is_largest"] == ["y"] and "above every number" in sql


@pytest.mark.parametrize(
    ("dialect", "cells"),
    [
        ("trino", "DATE '2024-01-05'; TIMESTAMP '2024-01-05 09:00 +09:00'"),
        ("clickhouse", "toDate('2024-01-05'); toDateTime('2024-01-05 09:00:00', 'Asia/Tokyo')"),
        ("bigquery", "DATE '2024-01-05'; TIMESTAMP '2024-01-05 09:00:00+09'"),
    ],
)
def test_dates_and_times_with_a_zone_are_read_in_utc(database, dialect, cells):
    midnight = In("day", points([to_seconds(datetime(2024, 1, 5))]))
    sql = rulegen.emit(
        tree_of([Feature("day", "date")], [(midnight, 1)], 0), "sql", dialect=dialect
    )
    for cell in cells.split("; "):
        assert database(dialect).query(f"SELECT {sql} FROM (SELECT {cell} AS day) AS t") == [(1,)]


def test_an_assumption_is_in_the_header_and_spares_the_guards():
    assumed = Assumptions(In("x", everything(True).with_missing(False)), (("x", 1),), True)
    sql = rulegen.emit(SMALL.replace(assumptions=assumed), "sql", dialect="duckdb")
    header, _, code = sql.partition("*/")
    assert "x IS NOT NULL" in header and "1 decimal" in header and "--fill-gaps" in header
    assert "isnan" not in code and "NULL" not in code


@settings(max_examples=settings().max_examples // 3)
@given(trees(size=5))
def test_every_dialect_and_form_parses(tree):
    forms = {"select": exp.Select, "view": exp.Create}
    for dialect in DIALECTS.values():
        for form, output in zip(forms, ("probabilities", "label")):
            options = {"form": form, "output": output, "from_table": "s.t", "table_alias": "a"}
            sql = rulegen.emit(tree, "sql", dialect=dialect.name, optimize=False, **options)
            assert isinstance(sqlglot.parse_one(sql, dialect.sqlglot), forms[form])


def opaque_tree(text, dialect=None):
    feature = Feature(text, "boolean", expr=Sql(text, dialect, ("note",)))
    arms = [(In(text, boolean(True)), "yes"), (In(text, boolean(False)), "no")]
    return tree_of([feature], arms, "unknown")


@pytest.mark.parametrize("dialect", ALL_ENGINES)
@pytest.mark.parametrize("column", ["note", '"note"'])
def test_standard_sql_is_given_each_dialects_quotes(run_sql, dialect, column):
    tree = opaque_tree(f"lower({column}) LIKE '%it''s note%'")
    sql = rulegen.emit(tree, "sql", dialect=dialect, table_alias="t", rename={"note": "a note"})
    rows = [{"a note": note} for note in ("IT'S NOTED", "its note", None)]
    assert run_sql(dialect, sql, [Feature("a note", "text")], rows) == ["yes", "no", "unknown"]


def test_sql_server_has_no_predicate_that_is_null():
    tree = opaque_tree("note LIKE 'a%'")
    unknown = In("note LIKE 'a%'", boolean(True, missing=True))
    tree = tree_of(tree.features, [(unknown, 1), (In(unknown.feature, boolean(False)), 2)], 3)
    sql = rulegen.emit(tree, "sql", dialect="tsql", optimize=False)
    assert "WHEN NOT (note LIKE N'a%') THEN 0 END IS NULL" in sql


@pytest.mark.parametrize(
    ("text", "source", "to", "dialect"),
    [
        ("note LIKE 'a%'", None, "python", None),
        ("note LIKE 'a%'", None, "javascript", None),
        ("note ~ 'a'", "postgres", "sql", "sqlite"),
        ("note || 'a' = 'ba'", None, "sql", "mysql"),
    ],
)
def test_other_targets_refuse_an_opaque_test_by_name(text, source, to, dialect):
    with pytest.raises(rulegen.RulegenError) as refusal:
        rulegen.emit(opaque_tree(text, source), to, dialect=dialect)
    assert text in str(refusal.value)


@pytest.mark.parametrize(
    ("kind", "values", "right", "wrong"),
    [
        ("number", compare("<=", 5), 2, ["10", ""]),
        ("boolean", boolean(True), 1, ["true", ""]),
        ("date", compare("<", 2e9), "2024-01-02T10:00", ["01/02/2024", "2024-1-2", 45306, ""]),
        ("text", categories(["2"]), "2", [2, 2.5]),
    ],
)
def test_sqlite_raises_on_a_value_of_the_wrong_type(kind, values, right, wrong):
    nodes = flatten(split([(In("x", values), leaf("yes"))], leaf("no")))
    sql = rulegen.emit(Model.of((Feature("x", kind),), nodes), "sql", dialect="sqlite")
    with closing(sqlite3.connect(":memory:")) as database:

        def answer(cell):
            return database.execute(f"SELECT {sql} FROM (SELECT ? AS x)", [cell]).fetchone()[0]

        assert [answer(right), answer(None)] == ["yes", "no"]
        for cell in wrong:
            with pytest.raises(sqlite3.OperationalError, match="wrong type"):
                answer(cell)
