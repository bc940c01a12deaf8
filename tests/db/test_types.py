"""Columns of every type pass through unchanged, and unusual ones do not stop the work."""

import csv
import json
import uuid

import pandas as pd
import pyarrow.parquet as pq
import pytest

import rulegen
from rulegen import RulegenError
from rulegen.ir.conditions import In
from rulegen.ir.expr import Sql
from rulegen.ir.schema import Feature
from rulegen.ir.values import boolean, compare
from tests.building import tree_of
from tests.db.support import QUICK_ENGINES, run
from tests.servers import PASSWORD

# A column's type, a value in SQL, and the cell that a CSV file must have.
CELLS = {
    "sqlite": [
        ("BLOB", "X'00FF'", "0x00FF"),
        ("INTEGER", "9007199254740993", "9007199254740993"),
        ("REAL", "0.1 + 0.2", "0.30000000000000004"),
    ],
    "duckdb": [
        ("STRUCT(a INT, b TEXT)", "{'a': 1, 'b': NULL}", '{"a":1,"b":null}'),
        ("TEXT[]", "['x', 'y z']", '["x","y z"]'),
        ("DATE[]", "['2024-01-01']", '["2024-01-01"]'),
        ("MAP(TEXT, INT)", "MAP {'k': 1}", '{"k":1}'),
        ("BLOB", "'\\x00\\xFF'", "0x00FF"),
        ("INTERVAL", "'1 month 2 days'", "1 month 2 days"),
        ("DATE", "'infinity'", "infinity"),
        ("TIMESTAMPTZ", "'infinity'", "infinity"),
        ("TIMESTAMPTZ", "'2024-01-01 12:00:00+01'", "2024-01-01 11:00:00.000000Z"),
        ("UHUGEINT", str(2**128 - 1), str(2**128 - 1)),
        ("UBIGINT", str(2**64 - 1), str(2**64 - 1)),
        ("TIMETZ", "'01:00:00+02'", "01:00:00+02"),
        ("BIT", "'101'", "101"),
        ("UUID", f"'{uuid.UUID(int=5)}'", str(uuid.UUID(int=5))),
    ],
    "postgres": [
        ("jsonb", """'{"a": true, "b": null}'""", '{"a": true, "b": null}'),
        ("bytea", "'\\x00ff'", "\\x00ff"),
        ("interval", "'1 mon 2 days'", "1 mon 2 days"),
        ("int[]", "'{1,NULL}'", "{1,NULL}"),
        ("int4range", "'[1,3)'", "[1,3)"),
        ("inet", "'10.0.0.1'", "10.0.0.1"),
        ("numeric", "0.00000001", "0.00000001"),
        ("time", "'24:00'", "24:00:00"),
        ("date", "'infinity'", "infinity"),
        ("date", "'0044-03-15 BC'", "0044-03-15 BC"),
        ("timestamptz", "'infinity'", "infinity"),
        ("timestamptz", "'2024-01-01 12:00+01'", "2024-01-01 11:00:00.000000Z"),
        ("real", "0.1", "0.1"),
    ],
    "mysql": [
        ("JSON", """'{"a": true}'""", '{"a": true}'),
        ("VARBINARY(4)", "X'00FF'", "0x00FF"),
        ("BLOB", "'ab'", "0x6162"),
        ("TIME", "'100:00:01'", "100:00:01"),
        ("DATE", "'0000-00-00'", "0000-00-00"),
        ("DATE", "'2024-02-00'", "2024-02-00"),
        ("DATE", "'2024-02-29'", "2024-02-29"),
        ("DATETIME", "'0000-00-00'", "0000-00-00 00:00:00"),
        ("TIMESTAMP NULL", "'0000-00-00'", "0000-00-00 00:00:00"),
        ("BIGINT UNSIGNED", str(2**64 - 1), str(2**64 - 1)),
        ("DECIMAL(12, 10)", "0", "0.0000000000"),
        ("FLOAT", "1234567", "1234567"),
        ("BIT(1)", "1", "True"),
        ("BIT(9)", "257", "257"),
    ],
}


@pytest.fixture(scope="module")
def tree():
    return rulegen.train(pd.DataFrame({"id": range(4), "y": [*"aabb"]}), "y", prune="none")


@pytest.mark.parametrize("engine", QUICK_ENGINES)
def test_columns_pass_through(cli, url_for, tree, engine):
    url, (types, values, expected) = url_for(engine), zip(*CELLS[engine])
    columns = ", ".join(f"c{at} {of}" for at, of in enumerate(types))
    run(
        url,
        *["SET sql_mode = ''"] * (engine == "mysql"),
        f"CREATE TABLE odd ({columns}, id INT)",
        f"INSERT INTO odd VALUES ({', '.join(values)}, 0), ({'NULL, ' * len(types)}3)",
    )
    rulegen.save(tree, "m.json")
    predict = ["predict", "m.json", "--database", url]
    _, *rows = csv.reader(cli(*predict, "--table", "odd").stdout.splitlines())
    assert rows == [[*expected, "0", "a"], [*[""] * len(types), "3", "b"]]

    cli(*predict, "--table", "odd", "-o", "out.parquet")
    saved, frame = pq.read_table("out.parquet"), rulegen.predict(tree, database=url, table="odd")
    for at, cell in enumerate(expected):
        if cell.isdigit():
            assert int(saved[at][0].as_py()) == int(frame.iloc[0, at]) == int(cell)
        elif cell.startswith(("0x", "\\x")):
            assert saved[at][0].as_py() == frame.iloc[0, at] == bytes.fromhex(cell[2:])

    cli(*predict, "--table", "odd", "--into", "odd_copy")
    copied = cli(*predict, "--table", "odd_copy", "--prefix", "new_").stdout
    assert [row[:-1] for row in csv.reader(copied.splitlines())][1:] == rows


@pytest.mark.parametrize("of", ["DATE", "TIMESTAMPTZ"])
@pytest.mark.parametrize("engine", ["duckdb", "postgres"])
def test_an_infinite_date_is_not_a_missing_one(url_of, engine, of):
    days = pd.to_datetime(["2020-01-01", "2021-01-01", None] * 2)
    tree = rulegen.train(pd.DataFrame({"d": days, "y": [*"abcabc"]}), "y", prune="none")
    rows = "('-infinity', 'a'), ('infinity', 'b'), (NULL, 'c'), ('2022-01-01', 'b')"
    query = f"SELECT CAST(d AS {of}) AS d, y FROM (VALUES {rows}) AS v(d, y)"
    found = rulegen.predict(tree, database=url_of(engine), query=query)
    assert found["prediction"].tolist() == [*"abcb"]
    with pytest.raises(RulegenError, match="outside the years 1 to 9999"):
        rulegen.train(database=url_of(engine), query=query, target="y")


def test_sqlite_columns_of_mixed_types(url_for, tree):
    query = "SELECT 0 AS id, 9007199254740993 AS a, X'FF' AS b UNION ALL SELECT 1, 0.5, 'text'"
    found = rulegen.predict(tree, database=url_for("sqlite"), query=query)
    assert found[["a", "b"]].to_numpy().tolist() == [["9007199254740993", "0xFF"], ["0.5", "text"]]


def test_mysql_binary_ids_and_bits(cli, mysql_url):
    keys = [uuid.uuid5(uuid.NAMESPACE_OID, str(n)).hex.upper() for n in range(40)]
    rows = [
        f"(X'{key}', {n % 2}, '{'pq'[n // 20]}', {n % 2 + n // 20})" for n, key in enumerate(keys)
    ]
    run(
        mysql_url,
        "CREATE TABLE bits (k BINARY(16) PRIMARY KEY, b BIT(1), word VARBINARY(9), y INT)",
        f"INSERT INTO bits VALUES {', '.join(rows)}",
    )
    where = {"database": mysql_url, "table": "bits"}
    for id in ("k", None):
        tree = rulegen.train(**where, target="y", id=id, task="classification")
        assert {f.name: f.kind for f in tree.features} == {"b": "boolean", "word": "text"}
    found = rulegen.predict(tree, **where)
    assert found["prediction"].tolist() == found["y"].tolist()

    rulegen.save(tree, "a.json")
    rulegen.save(rulegen.train(**where, target="y", task="classification", max_depth=1), "b.json")
    command = ["diff", "a.json", "b.json", "--database", mysql_url, "--table", "bits", "--id", "k"]
    report = json.loads(cli(*command, "--json", status=1).stdout)
    [moves] = [p["moves"] for p in report.values() if isinstance(p, dict) and "moves" in p]
    ids = {id for move in moves for id in move["ids"]}
    assert ids and ids <= {f"0x{key}" for key in keys}


def test_mysql_that_requires_primary_keys(cli, store, tree, mysql_server):
    url, name = store("mysql", pd.DataFrame({"id": [0, 0, 3]})).values()
    root = url.replace(f"tester:{PASSWORD}", "root")
    setting = "sql_require_primary_key" if mysql_server == "mysqld" else "innodb_force_primary_key"
    rulegen.save(tree, "m.json")
    cli("emit", "m.json", "-o", "m.sql", "--dialect", "mysql")
    run(root, f"SET GLOBAL {setting} = ON")
    try:
        cli("verify", "m.json", "m.sql", "--database", url)
        for _ in range(2):
            rulegen.predict(tree, database=url, table=name, into="keyed", replace=True)
    finally:
        run(root, f"SET GLOBAL {setting} = OFF")
    assert run(url, "SELECT * FROM keyed") == [(0, "a"), (0, "a"), (3, "b")]


@pytest.mark.parametrize("engine", ["postgres", "duckdb"])
def test_a_category_that_an_enum_lacks(url_for, engine):
    url, frame = url_for(engine), pd.DataFrame({"size": ["s", "xl", "m"], "y": [*"aab"]})
    run(
        url,
        "CREATE TYPE sizes AS ENUM ('s', 'm')",
        "CREATE TABLE shirts (size sizes)",
        "INSERT INTO shirts VALUES ('s'), ('m')",
    )
    where = {"database": url, "table": "shirts"}
    old, new = (
        rulegen.train(pd.concat([frame.assign(y=[*labels])] * 3), "y", prune="none")
        for labels in ("aab", "bab")
    )
    assert "xl" in rulegen.emit(new, "sql", dialect=engine)
    assert rulegen.predict(new, **where)["prediction"].tolist() == ["b", "b"]
    assert [move.rows for move in rulegen.diff(old, new, **where).effect.moves] == [1]
    rulegen.predict(new, **where, view="sized")
    assert run(url, "SELECT prediction FROM sized") == [("b",), ("b",)]


def test_mysql_keeps_the_session_time_zone(mysql_url, mysql_server):
    """The zone's clocks go back at 01:00 UTC, so two of the moments read 02:30."""
    moments = written = pd.to_datetime(["2024-10-26 23:30", "2024-10-27 00:30", "2024-10-27 01:30"])
    rows = ", ".join(f"('{at}', '{at}', '{y}')" for at, y in zip(moments, "abc"))
    run(
        mysql_url,
        "INSERT INTO mysql.time_zone VALUES (9999, 'N')",
        "INSERT INTO mysql.time_zone_name VALUES ('Seasonal', 9999)",
        "INSERT INTO mysql.time_zone_transition_type VALUES "
        "(9999, 0, 3600, 0, 'W'), (9999, 1, 7200, 1, 'S')",
        "INSERT INTO mysql.time_zone_transition VALUES "
        "(9999, 1711846800, 1), (9999, 1729990800, 0)",
        "SET time_zone = '+00:00'",
        "CREATE TABLE moments (ts TIMESTAMP NULL, dt DATETIME, y CHAR(1))",
        f"INSERT INTO moments VALUES {rows}",
        "CREATE VIEW today AS SELECT *, DATE(ts) AS d FROM moments WHERE DATE(ts) = '2024-10-27'",
    )
    url = f"{mysql_url}&init_command=SET time_zone = 'Seasonal'"
    where = {"database": url, "table": "today"}
    tree = rulegen.train(pd.DataFrame({"ts": moments, "y": [*"abc"]}), "y", prune="none")
    assert rulegen.predict(tree, database=url, table="moments")["prediction"].tolist() == [*"abc"]
    if mysql_server == "mysqld":  # Its own views and copies turn the second 02:30 into the first.
        moments = moments[:2].append(moments[2:] + pd.Timedelta(hours=1))
        later = f"UPDATE moments SET ts = '{moments[2]}' WHERE y = 'c'"
        run(mysql_url, "SET time_zone = '+00:00'", later)
    for column in ("ts", "dt"):
        frame = pd.DataFrame({column: moments if column == "ts" else written, "y": [*"abc"]})
        tree = rulegen.train(frame, "y", prune="none")
        query = f"SELECT {column}, y FROM today"
        trained = rulegen.train(database=url, query=query, target="y", prune="none")
        assert rulegen.predict(trained, frame).tolist() == [*"abc"]
        found = rulegen.predict(tree, **where)
        assert found["prediction"].tolist() == [*"abc"]
        assert found["ts"].tolist() == moments.tz_localize("UTC").tolist()
        assert rulegen.evaluate(tree, **where).score.value == 1
        for what in ("into", "view"):
            rulegen.predict(tree, **where, **{what: f"moments_{what}"}, replace=True)
            stored = "SELECT UNIX_TIMESTAMP(ts), dt, d, {} FROM {} ORDER BY 1"
            expected = run(url, stored.format("y", "today"))
            assert run(url, stored.format("prediction", f"moments_{what}")) == expected


def test_a_mysql_timestamp_that_an_opaque_test_reads_too(mysql_url):
    run(
        mysql_url,
        "SET time_zone = '+00:00'",
        "CREATE TABLE arrivals (x TIMESTAMP NULL)",
        "INSERT INTO arrivals VALUES ('2024-01-01 20:00')",
    )
    year = Feature("YEAR(x) < 2000", "boolean", expr=Sql("YEAR(x) < 2000", "mysql", ("x",)))
    midnight = pd.Timestamp("2024-01-02").timestamp()
    arms = [(In(year.name, boolean(True)), "old"), (In("x", compare("<", midnight)), "early")]
    tree = tree_of([year, Feature("x", "date")], arms, "late")
    url = f"{mysql_url}&init_command=SET time_zone = '+09:00'"
    assert rulegen.predict(tree, database=url, table="arrivals")["prediction"].tolist() == ["early"]
