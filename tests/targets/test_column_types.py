"""Emitted SQL on the column types and session settings that engines have of their own."""

import json
import os
import shutil
import subprocess
from datetime import datetime

import pytest

import rulegen
from rulegen.execute.db.database import QueryError
from rulegen.execute.db.table import connect
from rulegen.ir.conditions import In
from rulegen.ir.reference import scores
from rulegen.ir.schema import Feature, to_seconds
from rulegen.ir.values import boolean, categories, compare, only_missing, points
from tests.building import tree_of
from tests.scoring import ensemble
from tests.servers import require
from tests.targets.support import COLUMNS


def stump(kind, values, yes="yes"):
    return tree_of([Feature("x", kind)], [(In("x", values), yes)], "no")


NOON, MIDNIGHT = (to_seconds(datetime(2024, 1, 5, hour)) for hour in (12, 0))
BY_TIME = tree_of(
    [Feature("x", "date")],
    [
        (In("x", only_missing(True)), "missing"),
        (In("x", points([MIDNIGHT, NOON + 0.5])), "listed"),
        (In("x", compare("<", NOON)), "early"),
    ],
    "late",
)
MOMENTS = {
    "2024-01-05 00:00:00": "listed",
    "2024-01-05 11:59:59": "early",
    "2024-01-05 12:00:00": "late",
    "2024-01-05 12:00:00.5": "listed",
}


@pytest.mark.parametrize(
    ("dialect", "zoned", "naive"),
    [
        ("duckdb", "TIMESTAMPTZ", "TIMESTAMP"),
        ("postgres", "TIMESTAMPTZ", "TIMESTAMP"),
        ("spark", "TIMESTAMP", "TIMESTAMP_NTZ"),
    ],
)
def test_dates_get_one_answer_in_any_session_zone(database, dialect, zoned, naive):
    engine, sql = database(dialect), rulegen.emit(BY_TIME, "sql", dialect=dialect)
    columns = {
        zoned: {f"{moment}+00:00": label for moment, label in MOMENTS.items()},
        naive: MOMENTS,
        "DATE": {"2024-01-04": "early", "2024-01-05": "listed", "2024-01-06": "late"},
    }
    try:
        for zone in ("Asia/Tokyo", "America/Los_Angeles"):
            engine.query(f"SET TIME ZONE '{zone}'")
            for kind, cells in columns.items():
                rows = [f"SELECT '{v}' AS v, CAST('{v}' AS {kind}) AS x" for v in cells]
                found = engine.query(f"SELECT v, {sql} FROM ({' UNION ALL '.join(rows)}) AS t")
                assert dict(found) == cells
    finally:
        engine.query("SET TIME ZONE 'UTC'")


@pytest.fixture
def mysql(mysql_url):
    """A function that fills the table `cells`, and gives a connection that will drop it."""
    with connect(mysql_url) as engine:

        def fill(kind, cells):
            engine.query("SET sql_mode = '', time_zone = '+00:00'")
            engine.query(f"CREATE TABLE cells (id INT PRIMARY KEY, x {kind} NULL) CHARSET utf8mb4")
            rows = ", ".join(f"({at}, '{cell}')" for at, cell in enumerate(cells))
            engine.query(f"INSERT INTO cells VALUES {rows}")
            engine.query("COMMIT")
            engine.query("SET sql_mode = DEFAULT")
            return engine

        yield fill
        engine.query("DROP VIEW IF EXISTS cell_answers")
        engine.query("DROP TABLE IF EXISTS cells")


def through_a_view(engine, tree=None):
    if tree:
        options = {"form": "view", "from_table": "cells", "name": "cell_answers"}
        engine.query(rulegen.emit(tree, "sql", dialect="mysql", **options))
    return [label for (label,) in engine.query("SELECT prediction FROM cell_answers ORDER BY id")]


def test_a_mysql_view_matches_any_text(mysql):
    engine = mysql("VARCHAR(9)", ["Zürich", "Zurich", "😀", "😺"])
    tree = stump("text", categories(["Zürich", "😀"]), "sí")
    assert through_a_view(engine, tree) == ["sí", "no", "sí", "no"]


@pytest.mark.parametrize("word", ["", "n/a", "12 kg"])
@pytest.mark.parametrize(
    "tree", [stump("number", compare(">", 0.5)), stump("boolean", boolean(True))]
)
def test_mysql_raises_on_a_word_among_numbers(mysql, tree, word):
    engine = mysql("VARCHAR(9)", [" 1e1", "-0.0", word])
    sql = rulegen.emit(tree, "sql", dialect="mysql")
    assert engine.query(f"SELECT {sql} FROM cells WHERE id < 2 ORDER BY id") == [("yes",), ("no",)]
    with pytest.raises(QueryError, match="wrong type"):
        through_a_view(engine, tree)


@pytest.mark.parametrize("other", ["INT", "BIT(4)", "VARCHAR(9) COLLATE utf8mb4_unicode_ci"])
def test_mysql_checks_a_text_column_beside_any_other(mysql, other):
    engine = mysql("VARCHAR(9) COLLATE utf8mb4_general_ci", ["7", "n/a"])
    engine.query(f"ALTER TABLE cells ADD y {other} DEFAULT 3")
    arms = [(In(name, compare(">", 5.0)), name) for name in "yx"]
    tree = tree_of([Feature(name, "number") for name in "yx"], arms, "neither")
    sql = rulegen.emit(tree, "sql", dialect="mysql")
    assert engine.query(f"SELECT {sql} FROM cells WHERE id = 0") == [("x",)]
    with pytest.raises(QueryError, match="wrong type"):
        through_a_view(engine, tree)


def test_mysql_zero_dates_are_missing(mysql):
    engine = mysql("DATETIME(6)", [*MOMENTS, "0000-00-00", "2024-01-00"])
    engine.query("SET time_zone = '+09:00'")
    assert through_a_view(engine, BY_TIME) == [*MOMENTS.values(), "missing", "missing"]


@pytest.mark.parametrize("maker", ["emit", "predict"])
def test_a_mysql_timestamp_gets_one_answer_in_any_session_zone(mysql, mysql_url, cli, maker):
    engine = mysql("TIMESTAMP(6)", [*MOMENTS, "0000-00-00"])
    on_mariadb = "MariaDB" in engine.query("SELECT version()")[0][0]
    if maker == "predict":
        rulegen.save(BY_TIME, "m.json")
        cli(
            "predict",
            "m.json",
            "--database",
            mysql_url,
            "--table",
            "cells",
            "--view",
            "cell_answers",
        )
    if maker == "predict" or not on_mariadb:  # Emitted SQL cannot learn a column's type on MariaDB.
        engine.query("SET time_zone = '+09:00'")
    found = through_a_view(engine, BY_TIME if maker == "emit" else None)
    assert found == [*MOMENTS.values(), "missing"]


def test_a_category_that_a_postgres_enum_lacks(postgres_url):
    sql = rulegen.emit(stump("text", categories(["red", "mauve"])), "sql", dialect="postgres")
    with connect(postgres_url) as engine:
        engine.query("CREATE TYPE pg_temp.colour AS ENUM ('red', 'blue')")
        rows = "unnest(enum_range(NULL::pg_temp.colour)) AS x"
        assert engine.query(f"SELECT {sql} FROM {rows}") == [("yes",), ("no",)]


def test_bigquery_compares_a_long_threshold_as_a_float():
    short, long = (
        rulegen.emit(stump("number", compare("<=", bound)), "sql", dialect="bigquery")
        for bound in (0.123456789, 0.1234567895)
    )
    assert "WHEN `x` <= 0.123456789 THEN" in short
    assert "WHEN CAST(`x` AS FLOAT64) <= 0.1234567895 THEN" in long


def test_dbt_runs_a_model_and_a_macro(tmp_path):
    dbt = require(os.environ.get("RULEGEN_TEST_DBT") or shutil.which("dbt"), "dbt")
    words = ["{{ a }}", "{% b %}", "{# c #}", "it's é", "d\r\ne"]
    tree = tree_of(
        [Feature("x", "text")], [(In("x", categories([w])), f"<{w}>") for w in words], "other"
    )
    cells = ", ".join(f"(decode(unhex('{word.encode().hex()}')))" for word in [*words, "f"])
    profile = {"target": "dev", "outputs": {"dev": {"type": "duckdb", "path": ":memory:"}}}
    model, row = ensemble([12] * 5), dict.fromkeys(COLUMNS, 0.25)
    numbers = ", ".join(f"{value} as {name}" for name, value in row.items())
    options = {"dialect": "duckdb", "form": "dbt", "output": "label,score"}
    again = options | {"output": "probability,probabilities"}
    ephemeral = "{{ config(materialized='ephemeral') }}"
    files = {
        "dbt_project.yml": json.dumps({"name": "shop", "profile": "shop"}),
        "profiles.yml": json.dumps({"shop": profile}),
        "macros/band.sql": rulegen.emit(tree, "sql", dialect="duckdb", form="dbt", name="band"),
        "models/words.sql": ephemeral + f"select *, {numbers} from (values {cells}) as t(x)",
        "models/scored.sql": ephemeral + rulegen.emit(model, "sql", from_table="words", **options),
        "macros/rescore.sql": rulegen.emit(model, "sql", name="rescore", **again),
        "models/bands.sql": "with rescored as ({{ rescore(ref('scored')) }})\n"
        "select *, {{ band() }} as band from rescored",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text, "utf-8")
    command = [dbt, "show", "--quiet", "--select", "bands", "--output", "json", "--limit", "9"]
    environment = {**os.environ, "DO_NOT_TRACK": "1", "DBT_PROFILES_DIR": str(tmp_path)}
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    found = json.loads(done.stdout)["show"]
    assert [each["band"] for each in found] == [*(f"<{word}>" for word in words), "other"]
    added = ["prediction", "score", "probability", "probability_a", "probability_b", "band"]
    assert [*found[0]] == ["x", *COLUMNS, *added]
    assert [found[0]["score"]] == pytest.approx(scores(model, row))
