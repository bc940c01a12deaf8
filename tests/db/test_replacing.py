"""`--replace` never costs the source, nor what belongs to the view that it replaces."""

import pandas as pd
import pytest

import rulegen
from rulegen import RulegenError
from tests.db.support import QUICK_ENGINES, run
from tests.servers import PASSWORD

ROWS = pd.DataFrame({"id": range(4), "y": [*"aabb"]})
SCHEMAS = {"sqlite": "main", "duckdb": "main", "postgres": "public", "mysql": "test"}


@pytest.fixture(scope="module")
def tree():
    return rulegen.train(ROWS, "y", prune="none")


@pytest.fixture
def refuses(tree):
    def check(url, **options):
        with pytest.raises(RulegenError, match="cannot replace it"):
            rulegen.predict(tree, database=url, **options, replace=True)

    return check


@pytest.mark.parametrize("engine", QUICK_ENGINES)
def test_the_source_is_not_replaced_however_it_is_spelt(store, refuses, engine):
    url, name = store(engine, ROWS).values()
    full = f"{SCHEMAS[engine]}.{name}"
    run(
        url,
        f"CREATE VIEW {name}_v AS SELECT * FROM {name} WHERE id = 3",
        f"CREATE VIEW {name}_w AS SELECT * FROM {name}_v",
    )
    for query in (
        f"select * from {name} where id = 3",
        f"SELECT * FROM {full}",
        f"SELECT count(*) AS id FROM {name}",
        f"SELECT 1 AS id WHERE 1 IN (SELECT id FROM {name}_w)",
        f"WITH {name} AS (SELECT * FROM {full}) SELECT * FROM {name}",
    ):
        refuses(url, query=query, into=name)
    refuses(url, table=full, into=name)
    refuses(url, table=name, into=full)
    refuses(url, table=f"{name}_w", into=name)
    refuses(url, table=f"{name}_w", view=f"{name}_v")
    refuses(url, query=f"SELECT * FROM {name}_v", view=f"{name}_v")
    assert run(url, f"SELECT * FROM {name}") == [*ROWS.itertuples(index=False)]
    assert run(url, f"SELECT * FROM {name}_w") == [(3, "b")]


@pytest.mark.parametrize("engine", QUICK_ENGINES)
def test_a_name_that_is_only_mentioned_is_replaced(store, tree, engine):
    (url, name), old = store(engine, ROWS).values(), store(engine, ROWS)["table"]
    query = f"WITH {old} AS (SELECT id, '{old}' AS {old} FROM {name}) SELECT * FROM {old}"
    if engine != "postgres":
        run(url, f"CREATE VIEW {old}_v AS SELECT id FROM {old}")
    rulegen.predict(tree, database=url, query=query, into=old, replace=True)
    assert run(url, f"SELECT prediction FROM {old} ORDER BY id") == [*zip("aabb")]


def test_mysql_functions_comments_and_hidden_views(store, refuses, tree, mysql_server):
    url, name = store("mysql", ROWS).values()
    run(
        url.replace(f"tester:{PASSWORD}", "root"),
        f"CREATE FUNCTION most() RETURNS INT READS SQL DATA RETURN (SELECT max(id) FROM {name})",
        "CREATE DATABASE other",
        f"CREATE VIEW other.hidden AS SELECT * FROM {name}",
        "CREATE USER writer@localhost",
        "GRANT SELECT ON other.* TO writer@localhost",
        f"GRANT ALL ON {name} TO writer@localhost",
    )
    refuses(url, query="SELECT most() AS id", into=name)
    refuses(url, query="SELECT test.most() AS id", into=name)
    refuses(url, query=f"SELECT 1 AS id /*! FROM {name} */", into=name)
    refuses(url, table="other.hidden", into=name)
    refuses(f"{url}&sql_mode=ANSI_QUOTES", query=f'SELECT * FROM "test"."{name}"', into=name)
    if mysql_server == "mysqld":
        refuses(url, query=f"TABLE {name}", into=name)
    writer = url.replace(f"tester:{PASSWORD}", "writer")
    with pytest.raises(RulegenError, match="may not see the definition of 'hidden'"):
        rulegen.predict(tree, database=writer, table="other.hidden", into=name, replace=True)


def test_mysql_keeps_a_table_that_it_cannot_drop(store, tree):
    url, name = store("mysql", ROWS).values()
    run(
        url,
        "CREATE TABLE parent (id INT PRIMARY KEY) AS SELECT 7 AS id",
        "CREATE TABLE child (id INT PRIMARY KEY, FOREIGN KEY (id) REFERENCES parent (id))",
    )
    before = run(url, "SHOW TABLES")
    with pytest.raises(RulegenError, match="foreign key"):
        rulegen.predict(tree, database=url, table=name, into="parent", replace=True)
    assert (run(url, "SELECT * FROM parent"), run(url, "SHOW TABLES")) == ([(7,)], before)


def test_postgres_partitions_and_functions(postgres_url, refuses):
    run(
        postgres_url,
        "CREATE TABLE whole (id int) PARTITION BY LIST (id)",
        "CREATE TABLE part PARTITION OF whole FOR VALUES IN (1)",
        "INSERT INTO whole VALUES (1)",
        "CREATE FUNCTION ids() RETURNS SETOF int LANGUAGE plpgsql "
        "AS 'BEGIN RETURN QUERY SELECT id FROM whole; END'",
    )
    refuses(postgres_url, query="SELECT * FROM whole WHERE id = 2", into="part")
    refuses(postgres_url, query="SELECT ids() AS id", into="whole")
    assert run(postgres_url, "SELECT * FROM whole") == [(1,)]


def test_postgres_keeps_the_grants_of_a_view_and_the_views_on_it(store, tree):
    stored = store("postgres", ROWS)
    url = stored["database"]
    rulegen.predict(tree, **stored, view="served", explain=True)
    run(
        url,
        "CREATE ROLE analyst",
        "CREATE ROLE clerk",
        "GRANT SELECT ON served TO analyst WITH GRANT OPTION",
        "GRANT SELECT (id) ON served TO clerk",
        "ALTER VIEW served SET (security_barrier)",
        "COMMENT ON VIEW served IS 'kept'",
        "CREATE VIEW report AS SELECT id, prediction FROM served",
        "GRANT SELECT ON report TO clerk",
    )
    state = (
        "SELECT relname, relacl::text, reloptions, obj_description(oid), "
        "has_column_privilege('clerk', oid, 'id', 'SELECT') FROM pg_class "
        "WHERE relname IN ('served', 'report') OR relname LIKE 'rulegen%' ORDER BY 1"
    )
    before = run(url, state)
    for labels, explain in (("abbb", True), ("aaab", False)):
        new = rulegen.train(ROWS.assign(y=[*labels]), "y", prune="none")
        rulegen.predict(new, **stored, view="served", explain=explain, replace=True)
        assert run(url, "SELECT prediction FROM report ORDER BY id") == [*zip(labels)]
        assert run(url, state) == before
    with pytest.raises(RulegenError, match="cannot follow"):
        rulegen.predict(tree, **stored, view="served", prefix="new_", replace=True)
    assert run(url, "SELECT prediction FROM report ORDER BY id") == [*zip("aaab")]


def test_a_file_that_duckdb_reads_is_not_written_over(cli, url_for, tree, tmp_path):
    rulegen.save(tree, "m.json")
    (tmp_path / "rows").mkdir()
    ROWS.to_parquet("rows/a.parquet")
    url = url_for("duckdb")
    run(url, "CREATE VIEW v AS SELECT * FROM read_parquet(['rows/*.parquet'])")
    predict = ["predict", "m.json", "--database", url]
    for source in (["--table", "v"], ["--table", "rows/"], ["--query", "FROM 'rows/a.parquet'"]):
        refusal = cli(*predict, *source, "-o", tmp_path / "rows/a.parquet", status=2)
        assert "cannot replace it" in refusal.stderr
    cli(*predict, "--query", "SELECT 9 AS id", "-o", "rows/a.parquet")
    assert pd.read_parquet("rows/a.parquet")["prediction"].tolist() == ["b"]
