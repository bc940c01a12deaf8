"""Database URLs, and the secrecy of their passwords."""

import traceback

import pymysql
import pytest

import rulegen
from rulegen import RulegenError
from rulegen.execute.db.table import connect, open_connection
from rulegen.execute.db.urls import parse_url
from tests.servers import PASSWORD
from tests.targets.support import EVERY_KIND


@pytest.mark.parametrize(
    ("url", "password"),
    [
        ("postgresql+psycopg://ann:p%40ss@db.example:5432/loans", "p@ss"),
        ("postgres://ann:a%2Fb%3Fc%23d@e@db.example:5432/loans", "a/b?c#d@e"),
        ("postgres://ann@db.example:5432/loans?password=x@y+z", "x@y+z"),
    ],
)
def test_a_password_is_found_however_it_is_written(url, password):
    address = parse_url(url)
    assert address.password == password and not address.settings
    assert str(address) == "postgres://ann@db.example:5432/loans"
    assert password not in repr(address) + address.hide(url)


@pytest.mark.parametrize("login", ["", "ann@", "ann:secret@"])
def test_an_at_sign_in_a_setting_does_not_change_the_host(login):
    address = parse_url(f"postgres://{login}db.example:5432/loans?application_name=ann@laptop")
    assert (address.host, address.port, address.path) == ("db.example", 5432, "loans")
    assert address.settings == {"application_name": "ann@laptop"}


@pytest.mark.parametrize(
    "url",
    [
        "sc://host:15002/;use_ssl=true;token=hunter%32;user_id=ann@example",
        "duckdb://?s3_secret_access_key=hunter2",
        "mysql://h/db?ssl_key_password=hunter2",
    ],
)
def test_secret_settings_are_hidden(url):
    address = parse_url(url)
    assert "hunter2" not in f"{address} {address!r} {address.hide('bad key hunter2')}"


def test_mysql_settings_have_their_types(mysql_url, monkeypatch):
    given, real = {}, pymysql.connect
    monkeypatch.setattr(pymysql, "connect", lambda **kw: given.update(kw) or real(**kw))
    with connect(f"{mysql_url}&ssl_disabled=false&local_infile=0&connect_timeout=10") as engine:
        assert engine.query("SELECT 1") == [(1,)]
    assert given["ssl_disabled"] is given["local_infile"] is False
    assert given["connect_timeout"] == 10
    for setting, message in [
        ("ssl_disabled=nope", "must be true or false"),
        ("read_timeout=long", "must be a number"),
        ("ssl_disable=1", "Did you mean 'ssl_disabled'"),
    ]:
        with pytest.raises(RulegenError, match=message):
            connect(f"{mysql_url}&{setting}")


def test_file_urls_follow_sqlalchemy():
    paths = [parse_url(url).path for url in ("sqlite://", "sqlite:///a.db", "duckdb:////tmp/a@b")]
    assert paths == ["", "a.db", "/tmp/a@b"]


@pytest.mark.parametrize(
    "url",
    [
        "host=h password=hunter2",
        "oracle://u:hunter2@h",
        "mysql://u:hunter2",
        "mysql://u:hunter2/x@h/db",
        "mysql://u:12/hunter2@h/db",
        "mysql://u:12?hunter2@h/db",
        "mysql://u:12#hunter2@h/db",
        "postgres://u:[hunter2]@h/db",
        "sqlite://hunter2.db",
    ],
)
def test_a_url_that_cannot_be_read_is_not_repeated(url):
    with pytest.raises(RulegenError, match="Cannot read the database URL") as refusal:
        parse_url(url)
    assert "hunter2" not in str(refusal.value)


@pytest.mark.parametrize("dialect", ["postgres", "mysql"])
def test_a_wrong_password_is_reported_but_not_shown(url_of, dialect):
    wrong = PASSWORD[::-1]
    with pytest.raises(RulegenError, match="Cannot connect") as refusal:
        connect(url_of(dialect).replace(PASSWORD, wrong))
    assert wrong not in "".join(traceback.format_exception(refusal.value))


@pytest.mark.parametrize("url", ["trino://ann@127.0.0.1:1", "clickhouse://", "bigquery://"])
def test_only_verify_works_in_some_engines(url):
    with pytest.raises(RulegenError, match="cannot work on the tables of"):
        rulegen.predict(EVERY_KIND, database=url, table="loans")


@pytest.mark.parametrize(
    ("url", "message"),
    [
        ("clickhouse://ann:hunter2@127.0.0.1:1", "on this machine"),
        ("bigquery://project", "on this machine"),
        ("trino://", "user and host"),
        ("trino://ann:hunter2@127.0.0.1:1?http_scheme=http", "only over HTTPS"),
        ("trino://ann@127.0.0.1:1?verfy=a", "Did you mean 'verify'"),
    ],
)
def test_an_address_that_verify_cannot_use_is_refused(url, message):
    with pytest.raises(RulegenError, match=message) as refusal:
        open_connection(url)
    assert "hunter2" not in str(refusal.value)


def test_trino_takes_many_rows_in_several_queries(database):
    rows = [{"word": f"{at:01000}"} for at in range(1200)]
    found = database("trino").evaluate("CAST(word AS INTEGER)", {"word": "text"}, rows)
    assert found == [(at,) for at in range(1200)]


def test_a_scratch_table_is_dropped_when_a_query_fails(database):
    engine = database("postgres")
    with pytest.raises(RulegenError, match="division by zero"):
        engine.evaluate("1 / x", {"x": "number"}, [{"x": 0.0}])
    assert engine.query("SELECT 1 FROM pg_tables WHERE tablename LIKE 'rulegen%'") == []
