"""SQLite, whose columns can hold values of any type."""

import hashlib
import marshal
import re
import sqlite3
from bisect import bisect_right
from collections.abc import Mapping, Sequence
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Any

from rulegen.execute.db.column_types import EMPTY, DbColumn
from rulegen.execute.db.database import Embedded, Record, scratch_name
from rulegen.ir.schema import Kind
from rulegen.syntax.dialects import SQLITE_HASH
from rulegen.syntax.sql_literals import identifier


class SQLite(Embedded):
    def _connect(self) -> Any:
        if self.is_in_memory:
            return sqlite3.connect(":memory:", isolation_level=None, check_same_thread=False)
        uri = f"{Path(self.address.path).resolve().as_uri()}?mode={'rw' if self.writable else 'ro'}"
        return sqlite3.connect(uri, isolation_level=None, check_same_thread=False, uri=True)

    def begin(self) -> None:
        self.connection.create_function(SQLITE_HASH, -1, _hash, deterministic=True)
        # Otherwise RENAME fails while any view reads the table that is being replaced.
        self.query("PRAGMA legacy_alter_table = ON")
        self.query("BEGIN")

    def describe(self, source: str) -> list[DbColumn]:
        view = scratch_name()
        self.query(f"CREATE TEMPORARY VIEW {view} AS SELECT * FROM {source} AS t")
        return [DbColumn(*found[1:3]) for found in self.query(f"PRAGMA table_info({view})")]

    def examine(self, source: str, columns: Sequence[DbColumn]) -> list[DbColumn]:
        """Any column can hold any type, so a declared one only tells booleans and dates apart."""
        if not columns:
            return []
        probes = ", ".join(f"group_concat(DISTINCT {self._type_of(column)})" for column in columns)
        [found] = self.query(f"SELECT {probes} FROM {source} AS t")
        examined = []
        for column, listed in zip(columns, found):
            types = set((listed or "null").split(",")) - {"null"}
            for narrow, wide in (("boolean", "integer"), ("boolean", "real"), ("integer", "real")):
                types -= {narrow} if wide in types else set()
            examined.append(DbColumn(column.name, " and ".join(sorted(types)) or EMPTY))
        return examined

    def _type_of(self, column: DbColumn) -> str:
        name = identifier(column.name, self.dialect)
        if column.kind == "boolean":
            return f"CASE WHEN {name} IN (0, 1) THEN 'boolean' ELSE typeof({name}) END"
        if re.search("date|timestamp", column.type, re.IGNORECASE):
            is_date = f"{name} LIKE '____-__-__%' AND {self.dialect.as_seconds.format(name)}"
            return f"CASE WHEN {is_date} IS NOT NULL THEN 'timestamp_text' ELSE typeof({name}) END"
        return f"typeof({name})"

    def search(self, value: str, starts: Sequence[float]) -> str:
        # SQLite takes quadratic time to prepare a statement with many constants.
        function = scratch_name()
        self.connection.create_function(function, 1, partial(bisect_right, starts))
        return f"{function}(coalesce({value}, 0))"

    def _create(self, table: str, columns: Mapping[str, Kind], records: list[Record]) -> None:
        self._create_empty(table, columns)
        stored = ([str(v) if isinstance(v, datetime) else v for v in record] for record in records)
        marks = ", ".join("?" * len(columns))
        self.connection.executemany(f"INSERT INTO {table} VALUES ({marks})", stored)


def _hash(*values: str | float | bytes | None) -> int:
    # Later versions of marshal's format depend on reference counts.
    return int.from_bytes(hashlib.blake2b(marshal.dumps(values, 2), digest_size=7).digest())
