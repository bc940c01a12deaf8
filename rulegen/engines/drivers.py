"""Each engine's driver behind the one interface, chosen by a URL."""

import math
import os
import sqlite3
from collections.abc import Mapping
from datetime import datetime
from pathlib import Path
from typing import Any, ClassVar

from rulegen.engines.database import Database, Record, arrow_table
from rulegen.engines.urls import parse_url
from rulegen.errors import import_extra
from rulegen.ir.schema import Kind


def connect(url: str, writable: bool = False) -> Database:
    """`sqlite://`, `duckdb://` and `spark://` alone run here, in memory. A file must exist."""
    address = parse_url(url)
    return _DRIVERS[address.dialect](address, writable)


def borrow(session: Any) -> Database:
    """A SparkSession that is already running, with its settings left as they are."""
    return _Spark(parse_url("spark://"), connection=session)


class _SQLite(Database):
    def _connect(self) -> Any:
        if self.address.path in ("", ":memory:"):
            return sqlite3.connect(":memory:", isolation_level=None)
        uri = f"{Path(self.address.path).resolve().as_uri()}?mode={'rw' if self.writable else 'ro'}"
        return sqlite3.connect(uri, isolation_level=None, uri=True)

    def _create(self, table: str, columns: Mapping[str, Kind], records: list[Record]) -> None:
        self._create_empty(table, columns)
        stored = ([str(v) if isinstance(v, datetime) else v for v in record] for record in records)
        marks = ", ".join("?" * len(columns))
        self.connection.executemany(f"INSERT INTO {table} VALUES ({marks})", stored)


class _DuckDB(Database):
    def _connect(self) -> Any:
        path = self.address.path or ":memory:"
        if path != ":memory:":
            Path(path).stat()  # DuckDB would create a file that it may write.
        read_only = path != ":memory:" and not self.writable
        return import_extra("duckdb", "duckdb").connect(path, read_only, self.address.settings)

    def _run(self, sql: str) -> list[Record]:
        # A cursor would be another connection, which sees no temporary table.
        return list(self.connection.execute(sql).fetchall())

    def _create(self, table: str, columns: Mapping[str, Kind], records: list[Record]) -> None:
        self._create_empty(table, columns)
        self.connection.from_arrow(arrow_table(columns, records)).insert_into(table)


class _Postgres(Database):
    def _connect(self) -> Any:
        at = self.address
        named = {"user": at.user, "password": at.password, "host": at.host, "dbname": at.path}
        given = {key: value for key, value in {**named, "port": at.port}.items() if value}
        defaults = {"connect_timeout": 15, "client_encoding": "utf8"}
        connection = import_extra("psycopg", "postgres").connect(
            **{**defaults, **given, **at.settings}, prepare_threshold=None
        )
        # Compiling a CASE of thousands of arms takes far longer than running it.
        connection.execute("SET jit = off")
        return connection

    def _run(self, sql: str) -> list[Record]:
        with self.connection.transaction():  # A savepoint, so that an error spoils nothing else.
            return super()._run(sql)

    def _create(self, table: str, columns: Mapping[str, Kind], records: list[Record]) -> None:
        self._create_empty(table, columns)
        with self.connection.cursor().copy(f"COPY {table} FROM STDIN") as copy:
            for record in records:
                copy.write_row(record)


class _MySQL(Database):
    TYPES: ClassVar[Mapping[Kind, str]] = {
        **Database.TYPES,
        "text": "LONGTEXT CHARACTER SET utf8mb4",
        "date": "DATETIME(6)",
    }

    def _connect(self) -> Any:
        at = self.address
        return import_extra("pymysql", "mysql").connect(
            host=at.host or None,
            port=at.port or 3306,
            user=at.user or None,
            password=(at.password or os.environ.get("MYSQL_PWD", "")).encode(),
            database=at.path or None,
            **{"charset": "utf8mb4", **at.settings},
        )

    def _create(self, table: str, columns: Mapping[str, Kind], records: list[Record]) -> None:
        self._create_empty(table, columns)
        marks = ", ".join(["%s"] * len(columns))
        self.connection.cursor().executemany(f"INSERT INTO {table} VALUES ({marks})", records)

    def _drop(self, table: str) -> None:
        self._run(f"DROP TEMPORARY TABLE IF EXISTS {table}")  # Without TEMPORARY, it commits.

    def holds(self, value: object) -> bool:
        return super().holds(value) and value not in (math.inf, -math.inf)


class _Spark(Database):
    """`connection` is a SparkSession: the active one, if there is one. It is left running."""

    def _connect(self) -> Any:
        builder, at = import_extra("pyspark.sql", "spark").SparkSession.builder, self.address
        if at.url.startswith("sc:"):
            return builder.remote(at.url).getOrCreate()
        if at.host:
            builder = builder.master(f"spark://{at.host}:{at.port or 7077}")
        for key, value in {"spark.ui.showConsoleProgress": "false", **at.settings}.items():
            builder = builder.config(key, value)
        return builder.getOrCreate()

    def _run(self, sql: str) -> list[Record]:
        return [tuple(record) for record in self.connection.sql(sql).collect()]

    def _create(self, table: str, columns: Mapping[str, Kind], records: list[Record]) -> None:
        types = {**self.TYPES, "number": "DOUBLE", "text": "STRING", "date": "TIMESTAMP_NTZ"}
        schema = ", ".join(f"c{n} {types[kind]}" for n, kind in enumerate(columns.values()))
        rows = arrow_table(columns, records)
        self.connection.createDataFrame(rows, schema).toDF(*columns).createTempView(table)

    def _drop(self, table: str) -> None:
        self.connection.catalog.dropTempView(table)

    def close(self) -> None:
        pass


_DRIVERS: dict[str, type[Database]] = {
    "sqlite": _SQLite,
    "duckdb": _DuckDB,
    "postgres": _Postgres,
    "mysql": _MySQL,
    "spark": _Spark,
}
