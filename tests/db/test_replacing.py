"""`--replace` never costs the source, nor what belongs to the view that it replaces."""

from pathlib import Path

import pandas as pd
import pytest

import rulegen
from rulegen import RulegenError
from rulegen.execute.db.engines.duckdb import DuckDB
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
        "GRANT CREATE, INSERT, ALTER, DROP, SELECT, CREATE VIEW ON test.* TO writer@localhost",
    )
    refuses(url, query="SELECT most() AS id", into=name)
    refuses(url, query="SELECT test.most() AS id", into=name)
    refuses(url, query=f"SELECT 1 AS id /*! FROM {name} */", into=name)
    refuses(url, table="other.hidden", into=name)
    refuses(f"{url}&sql_mode=ANSI_QUOTES", query=f'SELECT * FROM "test"."{name}"', into=name)
    if mysql_server == "mysqld":
        refuses(url, query=f"TABLE {name}", into=name)
    writer = url.replace(f"tester:{PASSWORD}", "writer")
    refuses(writer, table="other.hidden", into=name)
    # It may not see the view's definition, and has no need to.
    for _ in range(2):
        rulegen.predict(tree, database=writer, table="other.hidden", into="fresh", replace=True)
        rulegen.predict(tree, database=writer, table=name, view="fresh_view", replace=True)
    assert run(url, "SELECT prediction FROM fresh ORDER BY id") == [*zip("aabb")]


def test_mysql_merge_tables(mysql_url, refuses, tree):
    run(
        mysql_url,
        "CREATE TABLE early (id INT) ENGINE MyISAM SELECT 0 AS id",
        "CREATE TABLE late (id INT) ENGINE MyISAM SELECT 3 AS id",
        "CREATE TABLE merged (id INT) ENGINE MERGE UNION (early, late)",
    )
    refuses(mysql_url, table="merged", into="late")
    for _ in range(2):
        rulegen.predict(tree, database=mysql_url, table="merged", into="both", replace=True)
    assert run(mysql_url, "SELECT * FROM `both` ORDER BY id") == [(0, "a"), (3, "b")]


def test_a_federated_table_that_leads_back_to_its_own_server(mariadb_url, refuses, tree):
    url, socket = mariadb_url, mariadb_url.partition("unix_socket=")[2]
    run(
        url,
        "INSTALL SONAME 'ha_federatedx'",
        "CREATE SERVER itself FOREIGN DATA WRAPPER mysql OPTIONS "
        f"(HOST 'localhost', SOCKET '{socket}', DATABASE 'test', USER 'root')",
        "CREATE TABLE near AS SELECT 3 AS id",
        "CREATE TABLE far (id INT) ENGINE FEDERATED CONNECTION 'itself/near'",
    )
    refuses(url, table="far", into="near")
    for _ in range(2):
        rulegen.predict(tree, database=url, table="far", into="from_far", replace=True)
    assert run(url, "SELECT * FROM near, from_far") == [(3, 3, "b")]
    run(url, "DROP TABLE far", "UNINSTALL SONAME 'ha_federatedx'")


def test_mysql_replaces_a_table_that_only_refers_to_the_source(mysql_url, tree):
    run(
        mysql_url,
        "CREATE TABLE people (id INT PRIMARY KEY) AS SELECT 3 AS id",
        "CREATE TABLE verdicts (id INT, FOREIGN KEY (id) REFERENCES people (id))",
    )
    rulegen.predict(tree, database=mysql_url, table="people", into="verdicts", replace=True)
    assert run(mysql_url, "SELECT * FROM verdicts") == [(3, "b")]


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


def test_postgres_does_not_read_a_namesake_instead(postgres_url, refuses):
    run(
        postgres_url,
        "CREATE SCHEMA front",
        "CREATE TABLE front.twin AS SELECT 0 AS id",
        "CREATE TABLE public.twin AS SELECT 3 AS id",
        "CREATE FUNCTION twins() RETURNS SETOF int LANGUAGE plpgsql SET search_path = front, public"
        " AS 'BEGIN RETURN QUERY SELECT id FROM twin; END'",
    )
    refuses(postgres_url, query="SELECT twins() AS id", into="front.twin")
    assert run(postgres_url, "SELECT * FROM front.twin") == [(0,)]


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


@pytest.mark.parametrize(
    "source",
    [
        "--table v",
        "--table rows/",
        "--table link.parquet",
        "--query FROM 'rows/a.parquet'",
        "--query FROM 'file://{}/rows/a.parquet'",
        "--query FROM read_parquet(path_of('a'))",
        "--query FROM 'file://localhost{}/rows/a.parquet'",
        "--query FROM 'file:{}/rows/a.parquet'",
        "--query FROM '~/rows/a.parquet'",
        "--query FROM rows_of('a')",
        "--query FROM 'a.parquet'",
        "--query FROM (('rows/a.parquet' AS a JOIN range(9) AS b(id) USING (id)))",
        "--query FROM read_parquet('rows/a' || '.parquet')",
        "--query FROM query($$FROM 'rows/[a].parquet'$$)",
        "--query SELECT count(*) AS id FROM 'rows/*.parquet'",
    ],
)
def test_a_file_that_duckdb_reads_is_not_written_over(
    cli, url_for, tree, tmp_path, source, monkeypatch
):
    rulegen.save(tree, "m.json")
    (tmp_path / "rows").mkdir()
    ROWS.to_parquet("rows/a.parquet")
    (tmp_path / "link.parquet").symlink_to("rows/a.parquet")
    url = url_for("duckdb")
    run(
        url,
        "CREATE VIEW v AS SELECT * FROM read_parquet(['rows/*.parquet'])",
        "CREATE MACRO path_of(x) AS 'rows/' || x || '.parquet'",
        "CREATE MACRO rows_of(x) AS TABLE FROM read_parquet(path_of(x))",
    )
    monkeypatch.setenv("HOME", str(tmp_path))
    begin = DuckDB.begin  # Only later releases take a search path in the URL.
    monkeypatch.setattr(
        DuckDB, "begin", lambda self: (begin(self), self.query("SET file_search_path = '.,rows'"))
    )
    predict = ["predict", "m.json", "--database", url]
    predict += source.format(tmp_path).split(" ", 1)
    refusal = cli(*predict, "-o", tmp_path / "rows/a.parquet", status=2)
    assert "cannot replace it" in refusal.stderr
    assert [path.name for path in (tmp_path / "rows").iterdir()] == ["a.parquet"]
    assert pd.read_parquet("rows/a.parquet").equals(ROWS)
    for _ in range(2):
        cli(*predict, "-o", "out.parquet")
    assert pd.read_parquet("out.parquet")["prediction"].tolist()[-1] == "b"


@pytest.mark.parametrize("name", ["a.csv", "a.csv.gz"])
def test_nor_is_a_text_file(cli, tree, name):
    rulegen.save(tree, "m.json")
    ROWS.to_csv(name, index=False)
    cli(
        "predict",
        "m.json",
        "--database",
        "duckdb://",
        "--query",
        f"FROM '{name}'",
        "-o",
        name,
        status=2,
    )
    assert pd.read_csv(name).equals(ROWS)


def test_what_spark_reads_out_of_sight_is_not_replaced(cli, spark, refuses, tree):
    rulegen.save(tree, "m.json")
    ROWS.to_parquet(file := Path("a b, c.parquet").resolve())
    query = f"SELECT (SELECT max(id) FROM parquet.`{file}`) AS id"
    predict = ["predict", "m.json", "--database", "spark://", "--query", query, "-o"]
    assert "cannot replace it" in cli(*predict, file, status=2).stderr
    Path("out.csv").touch()
    cli(*predict, "out.csv")

    run("spark://", "CREATE TABLE kept USING parquet AS SELECT 3 AS id")
    [stored] = spark.table("kept").inputFiles()
    refuses("spark://", query=f"SELECT (SELECT max(id) FROM parquet.`{stored}`) AS id", into="kept")
    assert run("spark://", "SELECT * FROM kept") == [(3,)]
    rulegen.predict(tree, database="spark://", query=query, into="kept", replace=True)
    assert run("spark://", "SELECT * FROM kept") == [(3, "b")]
    run("spark://", "DROP TABLE kept")
