"""Read-only accounts, passwords, and connections that break."""

import signal
import tempfile
import threading
import time
from pathlib import Path

import pandas as pd
import pytest

import rulegen
from rulegen import RulegenError
from rulegen.execute.db.database import Database
from rulegen.learn.db import scan
from tests.db.support import binnable, run
from tests.servers import ENGINES, PASSWORD

SERVERS = ["postgres", "mysql"]
_TABLES = "SELECT table_schema, table_name FROM information_schema.tables ORDER BY 1, 2"


@pytest.mark.parametrize("engine", SERVERS)
def test_an_account_that_may_only_select(cli, store, engine):
    stored = store(engine, binnable(1))
    admin, table = stored["database"], stored["table"]
    if engine == "postgres":
        run(
            admin,
            "CREATE ROLE reader LOGIN PASSWORD 'on/ly@read'",
            "ALTER ROLE reader SET default_transaction_read_only = on",
            f"GRANT SELECT ON {table} TO reader",
        )
    else:
        run(
            admin.replace(f"tester:{PASSWORD}", "root"),
            "CREATE DATABASE guarded",
            f"RENAME TABLE {table} TO guarded.{table}",
            "CREATE USER reader@localhost IDENTIFIED BY 'on/ly@read'",
            f"GRANT SELECT ON guarded.{table} TO reader@localhost",
        )
    url = admin.replace(f"tester:{PASSWORD}", "reader:on%2Fly@read").replace("/test?", "/guarded?")
    where = ["--database", url, "--table", table]
    files = ["-o", "m.json", "-o", "m.py", "-o", "m.sql", "--dialect", engine]
    results = [
        cli("train", *where, "--target", "y", "--max-depth", 2, *files),
        cli("predict", "m.json", *where),
        cli("diff", "m.json", "m.sql", *where),
        cli("predict", "m.json", *where, "--into", "copy", status=2),
        cli("train", *where[:2], "--table", "absent", "--target", "y", status=2),
    ]
    assert "Cannot make the table 'copy'" in results[3].stderr
    texts = [result.output for result in results] + [p.read_text() for p in Path().iterdir()]
    assert not any("ly@read" in text or "reader:" in text for text in texts)


def test_a_url_given_as_the_table_is_not_repeated(cli):
    where = ["--database", "sqlite://", "--table", f"postgres://ann:{PASSWORD}@localhost/bank"]
    message = cli("train", *where, "--target", "y", status=2).stderr
    assert "--database" in message and PASSWORD not in message


def test_a_query_cannot_write(store):
    stored = store("postgres", binnable(1))
    run(stored["database"], "CREATE SEQUENCE tickets")
    query = f"SELECT nextval('tickets') AS x, y FROM {stored['table']}"
    with pytest.raises(RulegenError, match="read-only transaction"):
        rulegen.train(database=stored["database"], query=query, target="y")


def before_second_scan(monkeypatch, action):
    count, calls = scan.Scanner.count, []

    def counted(self, *arguments):
        calls.append(self)
        if len(calls) == 2:
            action(self.database.connection)
        return count(self, *arguments)

    monkeypatch.setattr(scan.Scanner, "count", counted)


@pytest.mark.parametrize("engine", SERVERS)
def test_every_scan_sees_the_same_rows(store, engine, monkeypatch):
    stored = store(engine, binnable(1))
    options = {**stored, "target": "y", "prune": "none", "max_depth": 3}
    expected = rulegen.train(**options)
    before_second_scan(
        monkeypatch, lambda _: run(stored["database"], f"DELETE FROM {stored['table']}")
    )
    assert rulegen.train(**options) == expected


@pytest.mark.parametrize("engine", SERVERS)
def test_a_lost_connection(cli, store, engine, monkeypatch):
    stored = store(engine, binnable(1))
    url = stored["database"]

    def hang_up(connection):
        if engine == "postgres":
            run(url, f"SELECT pg_terminate_backend({connection.info.backend_pid}, 5000)")
        else:
            run(url, f"KILL {connection.thread_id()}")

    before_second_scan(monkeypatch, hang_up)
    tables = run(url, _TABLES)
    Path("m.json").write_text(earlier := '{"format": "rulegen"}')
    where = ["--database", url, "--table", stored["table"]]
    message = cli("train", *where, "--target", "y", "-o", "m.json", status=2).stderr
    assert "was lost" in message and PASSWORD not in message
    assert Path("m.json").read_text() == earlier
    assert run(url, _TABLES) == tables


@pytest.mark.parametrize("engine", ["sqlite", "duckdb"])
def test_an_interruption_leaves_no_file_behind(cli, store, engine, monkeypatch, tmp_path):
    def interrupt(_):
        raise KeyboardInterrupt

    stored = store(engine, binnable(1))
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    before_second_scan(monkeypatch, interrupt)
    files = {path: path.read_bytes() for path in tmp_path.iterdir()}
    where = ["--database", stored["database"], "--table", stored["table"]]
    cli("train", *where, "--target", "y", status=130)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == files


# Each would run for minutes.
_ENDLESS = {
    "sqlite": "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 2e9) "
    "SELECT max(i) AS id FROM n",
    "duckdb": "SELECT max(hash(range) % 9)::INT AS id FROM range(100000000000)",
    "postgres": "SELECT 1 AS id FROM pg_sleep(200)",
    "mysql": "SELECT 1 AS id FROM {0} WHERE SLEEP(50 + id) = 0",
    "spark": "SELECT max(hash(id)) AS id FROM range(1000000000000)",
}
_LISTING = {"sqlite": "SELECT name FROM sqlite_master", "postgres": _TABLES}
_RUNNING = {
    "postgres": "SELECT pid FROM pg_stat_activity WHERE wait_event = 'PgSleep'",
    "mysql": "SELECT id FROM information_schema.processlist WHERE state = 'User sleep'",
}
ROWS = pd.DataFrame({"id": range(4), "y": [*"aabb"]})


@pytest.mark.parametrize("result", ["-o out.csv", "--into stopped", "--into {} --replace"])
@pytest.mark.parametrize("engine", ENGINES)
def test_ctrl_c_cancels_the_statement(cli, store, engine, result, monkeypatch):
    (url, name), old = store(engine, ROWS).values(), store(engine, ROWS)["table"]
    if engine == "spark":
        run(url, f"DROP VIEW {old}", f"CREATE TABLE {old} USING parquet AS SELECT * FROM {name}")
    rulegen.save(rulegen.train(ROWS, "y", prune="none"), "m.json")
    listing = _LISTING.get(engine, "SHOW TABLES")
    before = run(url, listing), sorted(Path().iterdir())
    call, main, pressed = Database._call, threading.get_ident(), []

    def press():
        pressed.append(time.monotonic())
        signal.pthread_kill(main, signal.SIGINT)

    def impatient(self, work):
        timer = threading.Timer(5 if engine == "spark" else 0.5, press)
        if not pressed:
            timer.start()
        try:
            return call(self, work)
        finally:
            timer.cancel()

    where = ["--database", url, "--query", _ENDLESS[engine].format(name)]
    # Spark's own handler would cancel every job of the session.
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    with monkeypatch.context() as patch:
        patch.setattr(Database, "_call", impatient)
        cli("predict", "m.json", *where, *result.format(old).split(), status=130)
    signal.signal(signal.SIGINT, handler)
    assert (run(url, listing), sorted(Path().iterdir())) == before
    assert sorted(run(url, f"SELECT * FROM {old}")) == [*ROWS.itertuples(index=False)]
    assert engine not in _RUNNING or not run(url, _RUNNING[engine])
    assert time.monotonic() - pressed[0] < 30


@pytest.mark.parametrize("step", ["CREATE TABLE", "ALTER TABLE `rows", "ALTER TABLE `rulegen"])
def test_mysql_undoes_a_swap_that_is_interrupted(store, monkeypatch, step):
    (url, name), old = store("mysql", ROWS).values(), store("mysql", ROWS)["table"]
    tree, query, steps = rulegen.train(ROWS, "y", prune="none"), Database.query, [step]
    before = run(url, "SHOW TABLES")

    def interrupted(self, sql):
        found = query(self, sql)
        if steps and sql.startswith(step):
            steps.clear()
            raise KeyboardInterrupt
        return found

    monkeypatch.setattr(Database, "query", interrupted)
    with pytest.raises(KeyboardInterrupt):
        rulegen.predict(tree, database=url, table=name, into=old, replace=True)
    assert run(url, "SHOW TABLES") == before
    assert run(url, f"SELECT * FROM {old}") == [*ROWS.itertuples(index=False)]
