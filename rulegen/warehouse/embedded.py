"""SQLite and DuckDB, which run in this process and keep binned rows in a temporary table."""

import hashlib
import marshal
import re
import tempfile
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from rulegen.engines.database import scratch_name
from rulegen.pruning.totals import Floats
from rulegen.warehouse.columns import EMPTY, Column
from rulegen.warehouse.flavours import SQLITE_HASH
from rulegen.warehouse.session import BATCH_ROWS, Session

# DuckDB would fill most of the machine's memory before it spilled to disk.
_LEAST_MEGABYTES = 750
_MEGABYTES_A_THREAD = 250


class _Embedded(Session):
    @property
    def is_fleeting(self) -> bool:
        return self.database.address.path in ("", ":memory:")

    def stage(self, subquery: str) -> str:
        table = scratch_name()
        self.query(f"CREATE TEMPORARY TABLE {table} AS SELECT * FROM {subquery} AS t")
        return table


class SQLiteSession(_Embedded):
    def begin(self, writable: bool) -> None:
        self.connection.create_function(SQLITE_HASH, -1, _hash, deterministic=True)
        self.query("BEGIN")

    def describe(self, source: str) -> list[Column]:
        view = scratch_name()
        self.query(f"CREATE TEMPORARY VIEW {view} AS SELECT * FROM {source} AS t")
        return [Column(*found[1:3]) for found in self.query(f"PRAGMA table_info({view})")]

    def examine(self, source: str, columns: Sequence[Column]) -> list[Column]:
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
            examined.append(Column(column.name, " and ".join(sorted(types)) or EMPTY))
        return examined

    def search(self, value: str, starts: Sequence[float]) -> str:
        # SQLite takes quadratic time to prepare a statement with many constants.
        function = scratch_name()
        self.connection.create_function(function, 1, partial(bisect_right, starts))
        return f"{function}(coalesce({value}, 0))"

    def _type_of(self, column: Column) -> str:
        name = self.sql.name(column.name)
        if column.kind == "boolean":
            return f"CASE WHEN {name} IN (0, 1) THEN 'boolean' ELSE typeof({name}) END"
        if re.search("date|timestamp", column.type, re.IGNORECASE):
            is_date = f"{name} LIKE '____-__-__%' AND {self.sql.flavour.seconds.format(name)}"
            return f"CASE WHEN {is_date} IS NOT NULL THEN 'timestamp_text' ELSE typeof({name}) END"
        return f"typeof({name})"


def _hash(*values: str | float | bytes | None) -> int:
    # Later versions of marshal's format depend on reference counts.
    return int.from_bytes(hashlib.blake2b(marshal.dumps(values, 2), digest_size=7).digest())


class DuckDBSession(_Embedded):
    def begin(self, writable: bool) -> None:
        [(threads,)] = self.query("SELECT current_setting('threads')")
        folder = self.cleanup.enter_context(tempfile.TemporaryDirectory(prefix="rulegen-"))
        self.cleanup.callback(self.database.close)  # Before its folder goes.
        defaults = {
            "memory_limit": f"{max(_LEAST_MEGABYTES, _MEGABYTES_A_THREAD * threads)}MB",
            "temp_directory": folder,
            "enable_progress_bar": "false",
        }
        for setting, value in defaults.items():
            if setting not in self.database.address.settings:
                self.query(f"SET {setting} = {self.sql.literal(value)}")
        if writable:
            self.query("BEGIN")

    def describe(self, source: str) -> list[Column]:
        return [Column(*found[:2]) for found in self.query(f"DESCRIBE SELECT * FROM {source} AS t")]

    def use_threads(self, threads: int) -> None:
        self.query(f"SET threads = {threads:d}")

    def stage(self, subquery: str) -> str:
        self.query("SET preserve_insertion_order = false")  # Keeping the order takes memory.
        return super().stage(subquery)

    def tables(self, sql: str, columns: Sequence[Column]) -> Iterator[Any]:
        with self.reporting():
            reader = self.connection.sql(sql).to_arrow_reader(BATCH_ROWS)
            yield from (pa.Table.from_batches([batch]) for batch in reader)
            yield reader.schema.empty_table()

    def numbers(self, sql: str, width: int) -> Floats:
        with self.reporting():
            columns = self.connection.execute(sql).fetchnumpy().values()
        return np.array([*columns], np.float64).T
