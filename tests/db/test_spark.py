"""Spark frames: the same trees and answers, with nothing left in the session."""

import csv
import importlib.util
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import rulegen
from rulegen import RulegenError
from tests.db.support import assert_same_tree, binnable, run
from tests.servers import require


@pytest.fixture
def in_spark(spark, tmp_path):
    def read(frame):
        frame.to_parquet(tmp_path / "rows.parquet", coerce_timestamps="us")
        return spark.read.parquet(str(tmp_path / "rows.parquet"))

    return read


def test_on_two_executors(tmp_path):
    require(importlib.util.find_spec("pyspark") and shutil.which("java"), "pyspark or Java")
    import pyspark

    # A local cluster starts its executors from a Spark home, in which it keeps their logs.
    home = tmp_path / "home"
    home.mkdir()
    for folder in ("bin", "jars", "python"):
        (home / folder).symlink_to(Path(pyspark.__file__).with_name(folder))
    settings = {"SPARK_HOME": str(home), "PYTHONPATH": str(Path(__file__).parents[2])}
    done = subprocess.run(
        [sys.executable, "-m", "tests.db.on_a_cluster"],
        cwd=tmp_path,
        env={**os.environ, **settings, "SPARK_SCALA_VERSION": "2.13"},
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert done.stdout == "2 executors worked\n", done.stderr


def test_weighted_regression_leaves_the_session_as_it_was(spark, in_spark):
    frame = binnable(1, classes=0).rename(columns={"word": "a.b `c`"})
    rows = in_spark(frame).cache()
    rows.count()

    def state():
        cached = spark.sparkContext._jsc.getPersistentRDDs().size()
        limit = spark.conf.get("spark.sql.codegen.hugeMethodLimit")
        return spark.catalog.listTables(), cached, rows.storageLevel.useMemory, limit

    before, options = state(), {"weight": "w", "prune": "none", "max_depth": 3}
    assert_same_tree(rulegen.train(rows, "y", **options), rulegen.train(frame, "y", **options))
    assert state() == before
    rows.unpersist()


def test_folds_of_equal_rows_in_a_wide_frame(in_spark):
    frame = pd.DataFrame({f"x{at}": np.resize([*"abc"], 300) for at in range(24)})
    rows = in_spark(frame.assign(y=np.resize([3, 7, 7], 300))).dropna()
    tree = rulegen.train(rows, "y")
    assert (tree.classes, tree.n_leaves, tree.origin.score.value) == ((3, 7), 2, 1)


def test_predict_and_diff(in_spark):
    frame = binnable(2).assign(id=range(120))
    small, large = (
        rulegen.train(binnable(1), "y", ignore="w", prune="none", max_depth=depth)
        for depth in (2, 6)
    )
    rows, options = in_spark(frame), {"output": "probabilities", "explain": True}
    scored, expected = (rulegen.predict(large, table, **options) for table in (rows, frame))
    assert scored.columns == [*frame, *expected]
    assert scored.toArrow().select([*expected]).to_pydict() == expected.to_dict("list")
    assert "Python" not in scored._jdf.queryExecution().executedPlan().toString()

    found, expected = (rulegen.diff(small, large, data=t, id="id").effect for t in (rows, frame))
    assert found.moves == expected.moves
    assert found.scores[1].value == pytest.approx(expected.scores[1].value)


def test_the_command_line(cli, in_spark):
    frame = binnable(2)
    in_spark(frame)
    tree = rulegen.train(frame, "y", prune="none", max_depth=3)
    rulegen.save(tree, "m.json")
    predict = [
        "predict",
        "m.json",
        "--database",
        "spark://",
        "--table",
        Path("rows.parquet").resolve(),
    ]
    expected = rulegen.predict(tree, frame).tolist()
    cli(*predict, "-o", "out.csv")
    assert pd.read_csv("out.csv")["prediction"].tolist() == expected
    cli(*predict, "--into", "scored")
    assert "give --replace" in cli(*predict, "--into", "scored", status=2).stderr
    cli(*predict, "--into", "scored", "--replace", "--prefix", "new_")
    assert [p for (p,) in run("spark://", "SELECT new_prediction FROM scored")] == expected
    run("spark://", "DROP TABLE scored")


def test_what_the_source_reads_is_not_replaced(spark, tmp_path):
    tree = rulegen.train(pd.DataFrame({"id": range(4), "y": [*"aabb"]}), "y", prune="none")
    run(
        "spark://",
        "CREATE TABLE apps USING parquet AS SELECT * FROM range(4)",
        "CREATE VIEW late AS SELECT * FROM apps WHERE id = 3",
        "CREATE VIEW later AS SELECT * FROM late",
    )
    spark.table("apps").where("id = 3").createTempView("brief")
    folder = Path(spark.table("apps").inputFiles()[0].removeprefix("file:")).parent
    for source, target in [
        ({"query": "select * from APPS where id = 3"}, {"into": "default.apps"}),
        ({"query": "select (select max(id) from apps) as id"}, {"into": "apps"}),
        ({"table": "later"}, {"into": "apps"}),
        ({"table": "later"}, {"view": "late"}),
        ({"table": "brief"}, {"into": "apps"}),
        ({"table": "brief"}, {"into": "brief"}),
        ({"table": folder}, {"into": "apps"}),
    ]:
        with pytest.raises(RulegenError, match="cannot replace it"):
            rulegen.predict(tree, database="spark://", **source, **target, replace=True)
    assert run("spark://", "SELECT count(*) FROM apps") == [(4,)]
    run("spark://", "DROP VIEW brief", "DROP VIEW later", "DROP VIEW late", "DROP TABLE apps")


def test_columns_pass_through(cli, spark):
    rulegen.save(rulegen.train(pd.DataFrame({"id": range(4), "y": [*"aabb"]}), "y"), "m.json")
    cells = {
        "named_struct('a', 1, 'b', NULL + 1)": '{"a":1,"b":null}',
        "array('x')": '["x"]',
        "X'00FF'": "0x00FF",
        "INTERVAL '1-2' YEAR TO MONTH": "INTERVAL '1-2' YEAR TO MONTH",
        "DATE '+12345-01-01'": "+12345-01-01",
        "TIMESTAMP '2024-01-01 12:00:00.000001+01:00'": "2024-01-01 11:00:00.000001Z",
        "CAST(0.1 AS FLOAT)": "0.1",
    }
    query = f"SELECT {', '.join(f'{sql} AS c{n}' for n, sql in enumerate(cells))}, 1 AS id"
    printed = cli("predict", "m.json", "--database", "spark://", "--query", query).stdout
    row = list(csv.reader(printed.splitlines()))[1]
    assert [cell.removeprefix("'") for cell in row[:-2]] == [*cells.values()]


def test_where_settings_and_caching_are_forbidden(spark, in_spark, monkeypatch):
    def forbidden(*_):
        raise RuntimeError("[NOT_SUPPORTED_WITH_SERVERLESS]")

    frame, options = binnable(1), {"ignore": "w", "prune": "none", "max_depth": 2}
    rows = in_spark(frame)
    monkeypatch.setattr(type(spark.conf), "set", forbidden)
    monkeypatch.setattr(type(rows), "persist", forbidden)
    assert_same_tree(rulegen.train(rows, "y", **options), rulegen.train(frame, "y", **options))
