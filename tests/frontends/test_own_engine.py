"""SQL that is optimised for its own engine keeps each value and type, NaN included."""

import itertools
import math
from pathlib import Path

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import rulegen
from rulegen.ir.reference import answer
from rulegen.ir.serialize import decode, encode
from tests.building import read_sql
from tests.servers import ENGINES
from tests.targets.support import node_answers, python_function


def optimised(text, dialect):
    """Through a model file, as `import` and then `emit` would take it."""
    tree = decode(encode(read_sql(text, "rules.sql", dialect, None)))
    sql = rulegen.emit(tree, "sql", dialect=dialect)
    assert rulegen.diff(tree, read_sql(sql, "again.sql", None, None)).same, sql
    return sql


def assert_same_results(engine, text, rows):
    """`rows` are SQL for the values of x. repr tells 1 from 1.0, and 0.1 from 0.10."""
    dialect = engine.dialect.name
    sql = optimised(text, dialect)
    twice = rulegen.emit(read_sql(sql, "again.sql", None, None), "sql", dialect=dialect)
    table = " UNION ALL ".join(f"SELECT {row} AS x" for row in rows)
    for record in engine.query(f"SELECT {text}, {sql}, {twice} FROM ({table}) AS t"):
        assert len({*map(repr, record)}) == 1, (record, sql)


def random_cases(tests, answers):
    test = st.sampled_from(tests)
    shape = st.sampled_from(["{0}", "{0}", "NOT ({0})", "{0} AND {1}", "{0} OR {1}"])
    when, leaf = st.builds(str.format, shape, test, test), st.sampled_from(answers)

    def case(inner):
        arms = st.lists(st.builds("WHEN {} THEN {}".format, when, inner), min_size=1, max_size=4)
        return st.builds("CASE {} ELSE {} END".format, arms.map(" ".join), leaf)

    return case(st.one_of(leaf, leaf, case(leaf)))


NUMBERS = ["0.1", "0.10", "0.1e0", "0.2", "0.2e0", "0.5", "-0.3", "0.100000001", "1", "1.0"]
THRESHOLDS = [
    *(f"x {operator} {number}" for operator in ("<", "<=", "=") for number in NUMBERS),
    *("0.1 < x", "x IN (0.1, 0.2)", "x NOT IN (0.2, 1, -0.3)", "x IN (0.1, 0.2e0)", "x IS NULL"),
    *("x BETWEEN -0.3 AND 0.2", "COALESCE(x, 0e0) > 0.1", "x >= 0.30000000000000004", "x > 0.3"),
]
ANSWERS = ["1", "1.0", "0.1", "0.10", "12.125", "0.25e0", "3000000000", "-2"]
FLOAT32 = {"sqlite": "REAL", "postgres": "REAL", "duckdb": "FLOAT"}


@pytest.mark.parametrize("dialect", ENGINES)
def test_random_cases_keep_their_values_and_types(database, dialect):
    values = ["0.1", "0.2", "0.3", "-0.3", "0.5", "1", "0.100000001", "NULL"]

    @settings(max_examples=settings().max_examples // (12 if dialect == "spark" else 1))
    @given(random_cases(THRESHOLDS, ANSWERS))
    def check(text):
        for kind in (FLOAT32.get(dialect, "FLOAT"), "DECIMAL(12, 9)"):
            assert_same_results(database(dialect), text, [f"CAST({v} AS {kind})" for v in values])

    check()


@pytest.mark.parametrize(
    ("dialect", "text", "rows"),
    [
        ("duckdb", "CASE WHEN x > 0.1 THEN 0.10 ELSE 0.2 END", ["0.1::FLOAT", "1::FLOAT"]),
        ("duckdb", "CASE WHEN x > 1 THEN 1 WHEN x > 2 THEN 2.50 ELSE 1 END", ["1"]),
        ("duckdb", "CASE WHEN x > 1 THEN 1 WHEN x > 2 THEN NULL::DOUBLE ELSE 2 END", ["1"]),
        ("duckdb", "CASE WHEN x = TRUE THEN 1 ELSE 2 END", ["0", "1", "2"]),
        ("postgres", "CASE WHEN x > 1 THEN 0.10 ELSE 0.1 END", ["1", "2"]),
        ("postgres", "CASE WHEN x = 'a ' THEN 1 ELSE 2 END", ["'a'::char(3)"]),
        ("postgres", "CASE WHEN x IN (0.1, 0.2) OR x < 0.100000001 THEN 1 ELSE 2 END",
         ["0.1::real"]),
        ("sqlite", "CASE WHEN x > 1 THEN 0 ELSE 0.0 END", ["1", "2"]),
        ("mysql", "CASE WHEN x < CAST('2024-01-31 23:59:59.999' AS DATETIME) THEN 1 ELSE 2 END",
         [f"TIMESTAMP '2024-01-31 23:59:59.{fraction}'" for fraction in ("0", "5", "9995")]),
    ],
)  # fmt: skip
def test_literals_that_the_engine_types(database, dialect, text, rows):
    assert_same_results(database(dialect), text, rows)


@pytest.mark.parametrize("dialect", ["sqlite", "mysql"])
def test_true_is_one(database, dialect):
    tests = ["x = TRUE", "x <> TRUE", "x = FALSE", "x", "x IS TRUE", "x IS FALSE", "x > 1"]
    tests += ["x IN (TRUE, FALSE)", "COALESCE(x, FALSE) = TRUE", "x IS NULL"]

    @given(random_cases(tests, ["1", "2", "3"]))
    def check(text):
        assert_same_results(database(dialect), text, ["0", "1", "2", "NULL"])

    check()


def test_an_edited_answer_loses_its_literal(run_sql):
    tree = read_sql("CASE WHEN x > 1 THEN 0 ELSE 0.0 END", "rules.sql", "sqlite", None)
    edited = decode(encode(tree).replace('"answer":0.0', '"answer":7.0'))
    sql = rulegen.emit(edited, "sql", dialect="sqlite")
    assert run_sql("sqlite", sql, tree.features, [{"x": 0.0}, {"x": 2.0}]) == [7.0, 7.0]


def test_other_dialects_get_no_foreign_literals():
    tree = read_sql("CASE WHEN x > 0.10 THEN 0.10 ELSE 1 END", "rules.sql", "postgres", None)
    assert "`x` > 0.1e0 THEN 0.1e0" in rulegen.emit(tree, "sql", dialect="mysql")


NAN_TESTS = [
    *("x > 5", "x <= 5", "x < 2", "x <> 2", "x = 2", "x NOT BETWEEN 2 AND 5", "x IS NULL"),
    *("x IS NOT NULL", "y IS NULL", "y IS NOT NULL", "y >= 5", "COALESCE(y, 9) > 5"),
    *("z IS NULL", "z IS NOT NULL", "x IS DISTINCT FROM 2"),
]
CELLS = [None, math.nan, 0.0, 2.0, 5.0, 9.0, math.inf]
NAN_ROWS = [dict(zip("xyz", cells)) for cells in itertools.product(CELLS, CELLS, CELLS[:3])]


@pytest.mark.parametrize("dialect", ["duckdb", "postgres"])
def test_nan_and_null_go_where_the_engine_sends_them(database, dialect):
    kinds = dict.fromkeys("xyz", "number")
    table = pa.Table.from_pylist(NAN_ROWS)

    @settings(max_examples=settings().max_examples * (2 if dialect == "duckdb" else 1))
    @given(random_cases(NAN_TESTS, ["'a'", "'b'", "'c'"]))
    def check(text):
        tree, sql = read_sql(text, "rules.sql", dialect, None), optimised(text, dialect)
        results = database(dialect).evaluate(f"{text}, {sql}", kinds, NAN_ROWS)
        expected = [original for original, _ in results]
        assert [ours for _, ours in results] == expected, sql
        assert [answer(tree, row) for row in NAN_ROWS] == expected
        assert [*map(python_function(rulegen.emit(tree, "python")), NAN_ROWS)] == expected
        assert list(rulegen.predict(tree, table)) == expected

    check()


NOT_NULL = "CASE WHEN x IS NOT NULL THEN 'r' ELSE 'p' END"
NOT_NULL_ROWS = [{"x": None}, {"x": math.nan}, {"x": 1.0}]


@pytest.mark.parametrize("target", ["python", "javascript", "duckdb", "postgres", "spark"])
@pytest.mark.parametrize(("read_as", "expected"), [("duckdb", "prr"), (None, "ppr")])
def test_nan_in_a_column_of_unknown_type(database, target, read_as, expected):
    tree = read_sql(NOT_NULL, "rules.sql", read_as, None)
    if target == "python":
        found = map(python_function(rulegen.emit(tree, target)), NOT_NULL_ROWS)
    elif target == "javascript":
        found = node_answers(rulegen.emit(tree, target), NOT_NULL_ROWS)
    else:
        sql, engine = rulegen.emit(tree, "sql", dialect=target), database(target)
        found = [label for (label,) in engine.evaluate(sql, {"x": "number"}, NOT_NULL_ROWS)]
        assert [*map(tuple, engine.evaluate(sql, {"x": "text"}, [{"x": "NaN"}]))] == [("r",)]
    assert "".join(found) == expected


@pytest.mark.parametrize("name", ["rules.py", "sqlite.sql", "bigquery.sql", "snowflake.sql"])
@pytest.mark.parametrize("read_as", ["duckdb", None])
def test_emitted_code_reads_back_with_its_nan(tmp_path, name, read_as):
    tree = read_sql(NOT_NULL, "rules.sql", read_as, None)
    rulegen.save(tree, tmp_path / name, dialect=name[:-4] if name.endswith(".sql") else None)
    assert rulegen.diff(tree, rulegen.load(tmp_path / name)).same


def test_diff_and_verify_see_nan_in_a_column_of_unknown_type(cli):
    Path("rules.sql").write_text(NOT_NULL)
    for read_as in ("duckdb", "standard"):
        files = [f"-o{read_as}.{end}" for end in ("json", "py", "sql")]
        cli("emit", "rules.sql", "--dialect", "duckdb", "--from-dialect", read_as, *files)
        cli("verify", f"{read_as}.json", f"{read_as}.py", f"{read_as}.sql")
    for name in ("standard.py", "standard.sql"):
        assert "x=nan" in cli("verify", "duckdb.json", name, status=1).stdout
        assert "isnan(x)" in cli("diff", "duckdb.json", name, status=1).stdout


@pytest.mark.parametrize(
    ("body", "cells"),
    [
        ('"a" if row["x"] else "b"', [None, math.nan, True, False]),
        ('"c" if row["x"] is None else "a" if row["x"] else "b"', [None, math.nan, True, False]),
        ('"c" if not row["x"] else "a" if row["x"] < 5 else "b"', CELLS),
        ('"c" if not row["x"] else "a" if row["x"] > 5 else "b"', CELLS),
        ('"a" if row["x"] and row["x"] > 2 else "b"', CELLS),
    ],
)
def test_nan_is_true_in_python(tmp_path, body, cells):
    code = f"def decide(row):\n    return {body}\n"
    (tmp_path / "rules.py").write_text(code)
    tree, rows = rulegen.load(tmp_path / "rules.py"), [{"x": cell} for cell in cells]
    expected = [*map(python_function(code), rows)]
    assert [answer(tree, row) for row in rows] == expected
    assert [*map(python_function(rulegen.emit(tree, "python")), rows)] == expected
    assert node_answers(rulegen.emit(tree, "javascript"), rows) == expected
    (tmp_path / "rows.csv").write_text(
        "id,x\n" + "".join(f"1,{'' if cell is None else cell}\n" for cell in cells)
    )
    assert list(rulegen.predict(tree, tmp_path / "rows.csv")) == expected
