"""What an engine would reject is refused, with a remedy that works. What is just within it runs."""

import re

import pandas as pd
import pytest

import rulegen
from rulegen.ir.builder import leaf
from rulegen.ir.conditions import In
from rulegen.ir.model import Model
from rulegen.ir.schema import Feature
from rulegen.ir.tree import Stats
from rulegen.ir.values import categories, compare
from tests.building import halved, tree_of
from tests.scoring import assert_agree, ensemble
from tests.targets.support import COLUMNS, balanced, bushy_rows, sql_results

QUERY = {"form": "select", "from_table": "t"}


def emit(model, dialect, **options):
    return rulegen.emit(model, "sql", dialect=dialect, optimize=False, **options)


def refusal(model, dialect, **options):
    with pytest.raises(rulegen.RulegenError) as raised:
        emit(model, dialect, **options)
    return str(raised.value)


def header(sql):
    return " ".join(sql.partition("*/")[0].split())


def wordy(leaves):
    return balanced(leaves, lambda n: f"{n % 5}" * 500)


def test_a_bigquery_view_is_shorter_than_its_queries():
    message = refusal(wordy(600), "bigquery", form="view", from_table="t")
    assert "256,000 in a view" in message and 'form="select"' in message
    fitting = wordy(int(re.search(r"max_leaves=(\d+)", message)[1]))
    assert "Too long" not in emit(fitting, "bigquery", form="view", from_table="t")
    assert "Too long for a view" in header(emit(wordy(600), "bigquery", form="dbt", from_table="t"))


def test_bigquery_gets_names_that_it_allows():
    only = leaf(1.0, stats=Stats(4, (1.0, 3.0)))
    tree = tree_of([], [], only, task="classification", classes=(0.0, 1.0))
    sql = emit(tree, "bigquery", output="probabilities", form="select", from_table="a-b.c.days_*")
    assert re.findall("`(.*?)`", sql) == ["probability_0", "probability_1", "a-b", "c", "days_*"]


def test_the_header_names_what_matters_at_its_size():
    for dialect, words in [("postgres", "jit = off"), ("trino", "Athena, which accepts 262,144")]:
        assert words in header(emit(balanced(200, lambda n: f"{n % 5}" * 1500), dialect))
        assert words not in header(emit(balanced(5), dialect))


def test_clickhouse_runs_a_long_query_with_the_settings_in_its_header(url_of):
    url_of("clickhouse")
    import chdb

    sql = emit(wordy(600), "clickhouse")
    query = f"SELECT {sql} FROM (SELECT 7 AS x)"
    with chdb.connect(":memory:") as session:
        with pytest.raises(Exception, match="Max query size"):
            session.query(query)
        session.query(re.search(r"SET [^.]*", header(sql))[0])
        assert "2" * 500 in str(session.query(query))


def test_clickhouse_is_not_given_a_result_that_hides_a_column():
    message = refusal(ensemble([9]), "clickhouse", output="label,score", rename={"a": "score"})
    assert "'score' in place of the column" in message


def test_a_postgres_view_has_fewer_columns_than_a_query():
    model = ensemble([1])
    model = model.replace(trees=model.trees * 1610)
    assert emit(model, "postgres", output="points", **QUERY)
    message = refusal(model, "postgres", output="points", form="view", from_table="t")
    assert "accepts 1,600 in a view" in message


def test_postgres_runs_a_view_that_prepares_more_columns_than_it_may_have(database, monkeypatch):
    monkeypatch.setattr("rulegen.targets.sql_prepared._OFTEN", 0)
    names, engine = [f"c{at}" for at in range(850)], database("postgres")
    tests = [In(name, compare("<", 0.0, missing=low)) for name in names for low in (True, False)]
    model = tree_of([Feature(x, "number") for x in names], [*zip(tests, range(1700))], -1)
    sql = emit(model, "postgres", form="view", from_table="wide", name="wide_rules")
    assert "_r1700" in sql
    cells = ", ".join(f"{-1 if name == 'c849' else 1} AS {name}" for name in names)
    engine.query(f"CREATE TEMPORARY TABLE wide AS SELECT {cells}")
    engine.query(sql)
    assert engine.query("SELECT prediction FROM wide_rules") == [(1698,)]
    engine.query("DROP TABLE wide CASCADE")


def test_postgres_does_not_cache_a_sum_by_each_of_its_tests(database):
    model, engine = ensemble([30] * 70), database("postgres")
    sql = emit(model, "postgres", output="score,probability", **QUERY)
    rows = [dict.fromkeys(COLUMNS, 0.25)] * 1000
    with engine.scratch_table(dict.fromkeys(COLUMNS, "number"), rows) as table:
        engine.query(f"ANALYZE {table}")
        query = sql.replace('FROM "t"', f"FROM {table}")
        assert "Memoize" not in str(engine.query(f"EXPLAIN {query}"))


def test_sql_server_takes_only_so_many_constants():
    words = categories([f"w{at}" for at in range(66_000)])
    message = refusal(tree_of([Feature("s", "text")], [(In("s", words), 1)], 0), "tsql")
    assert "66,008 names and constants" in message and "65,535" in message


@pytest.mark.parametrize(
    "test",
    [
        lambda n: In("x", compare(">", n + 0.5, missing=True)),
        lambda n: In("s", categories([f"a{n}", "b", "c"])),
    ],
)
def test_trino_compiles_a_large_tree_in_parts(check, tmp_path, test):
    features = Feature("x", "number"), Feature("s", "text")
    tree = Model.of(features, halved([leaf(f"class {n}") for n in range(600)], test))
    rows = [{"x": n / 2, "s": f"a{n}"} for n in range(0, 1200, 37)] + [{"x": None, "s": None}]
    check("trino", tree, rows, optimize=False)
    for options in ({}, QUERY):
        (file := tmp_path / "tree.sql").write_text(sql := emit(tree, "trino", **options))
        assert "TRY(CASE" in sql and rulegen.diff(tree, rulegen.load(file)).same


def test_trino_takes_a_long_list_of_rules_and_the_large_trees_of_a_sum(check, database, tmp_path):
    arms = [(In("x", compare("<", float(n))), n) for n in range(700)]
    rows = [{"x": float(n)} for n in range(0, 720, 9)]
    check("trino", tree_of([Feature("x", "number")], arms[:500], -1), rows, optimize=False)
    assert "700 WHENs" in refusal(tree_of([Feature("x", "number")], arms, -1), "trino")
    model, file = ensemble([500, 3]), tmp_path / "sum.sql"
    file.write_text(sql := emit(model, "trino", output="label,score", **QUERY))
    assert "TRY(CASE" in sql and rulegen.diff(model, rulegen.load(file)).same
    rows = bushy_rows(0, 50)
    found = sql_results(database("trino"), model, rows, output="score", optimize=False)
    assert_agree(model, "score", rows, found)


def test_trino_runs_as_a_query_a_sum_that_is_too_long_for_an_expression(database):
    model, rows = ensemble([15] * 30), bushy_rows(0, 20)
    message = refusal(model, "trino", output="score")
    assert 'form="select"' in message
    most = int(re.search(r"max_tests=(\d+)", message)[1])
    smaller = rulegen.prune(model, data=pd.DataFrame(bushy_rows(1, 300)), max_tests=most)
    assert emit(smaller, "trino", output="score")
    found = sql_results(database("trino"), model, rows, output="score", optimize=False)
    assert_agree(model, "score", rows, found)
