"""DuckDB, which also reads files and gives its results as Arrow."""

import re
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rulegen.errors import import_extra
from rulegen.execute.db.column_types import DbColumn
from rulegen.execute.db.database import BATCH_ROWS, Embedded, Record, arrow_table
from rulegen.ir.schema import Kind

if TYPE_CHECKING:
    import pyarrow

    from rulegen.execute.memory.metrics import Floats

# DuckDB would fill most of the machine's memory before it spilled to disk.
_LEAST_MEGABYTES = 750
_MEGABYTES_A_THREAD = 250
# Types that change on the way to Arrow, or that Parquet cannot store.
_NOT_FOR_ARROW = re.compile(
    r"\b(U?HUGEINT|BIGNUM|BIT|INTERVAL|TIME WITH TIME ZONE|UNION|VARIANT|GEOMETRY)\b"
)


class DuckDB(Embedded):
    def _connect(self) -> Any:
        if not self.is_in_memory:
            Path(self.address.path).stat()  # DuckDB would create a file that it may write.
        read_only = not (self.is_in_memory or self.writable)
        duckdb = import_extra("duckdb", "duckdb")
        return duckdb.connect(self.address.path or ":memory:", read_only, self.address.settings)

    def _run(self, sql: str) -> list[Record]:
        # A cursor would be another connection, which sees no temporary table.
        return list(self.connection.execute(sql).fetchall())

    def begin(self) -> None:
        [(threads,)] = self.query("SELECT current_setting('threads')")
        folder = self._cleanup.enter_context(tempfile.TemporaryDirectory(prefix="rulegen-"))
        defaults = {
            "memory_limit": f"{max(_LEAST_MEGABYTES, _MEGABYTES_A_THREAD * threads)}MB",
            "temp_directory": folder,
            "enable_progress_bar": "false",
        }
        for setting, value in defaults.items():
            if setting not in self.address.settings:
                self.query(f"SET {setting} = {self._literal(value)}")
        if self.writable:
            self.query("BEGIN")

    def use_threads(self, threads: int) -> None:
        self.query(f"SET threads = {threads:d}")

    def describe(self, source: str) -> list[DbColumn]:
        return [
            DbColumn(*found[:2]) for found in self.query(f"DESCRIBE SELECT * FROM {source} AS t")
        ]

    def _watch_files(self) -> None:
        self.query("CALL enable_logging('FileSystem', storage = 'memory')")

    def _files_read(self, source: str) -> list[Path]:
        """From DuckDB's log, which has each file that it opened, however the query named it."""
        opened = self.query("SELECT DISTINCT path FROM duckdb_logs_parsed('FileSystem')")
        # DuckDB 1.4 logs a path as it was written.
        [(home,)] = self.query("SELECT current_setting('home_directory')")
        paths = (re.sub(r"^file:(//(localhost)?)?(?=/)", "", path) for (path,) in opened)
        files = [Path(f"{home or Path.home()}{x[1:]}" if x[0] == "~" else x) for x in paths]
        return [*super()._files_read(source), *files]

    def stage(self, subquery: str) -> str:
        self.query("SET preserve_insertion_order = false")  # Keeping the order takes memory.
        return super().stage(subquery)

    def can_fetch(self, column: DbColumn) -> bool:
        return not _NOT_FOR_ARROW.search(column.type)

    def tables(self, sql: str, columns: Sequence[DbColumn]) -> Iterator["pyarrow.Table"]:
        import pyarrow

        utc = pyarrow.timestamp("us", "UTC")
        with self.reporting():
            reader = self._call(lambda: self.connection.sql(sql).arrow(BATCH_ROWS))
            schema = pyarrow.schema(
                field.with_type(utc) if column.zoned else field
                for field, column in zip(reader.schema, columns)
            )
            while (batch := self._call(lambda: next(reader, None))) is not None:
                yield pyarrow.Table.from_batches([batch]).cast(schema)
            yield schema.empty_table()

    def numbers(self, sql: str, width: int) -> "Floats":
        import numpy as np

        columns = self._call(lambda: self.connection.execute(sql).fetchnumpy()).values()
        return np.array([*columns], np.float64).T

    def _probe(self, select: str) -> None:
        self.describe(f"({select})")  # Every name is resolved before any row is read.

    def _create(self, table: str, columns: Mapping[str, Kind], records: list[Record]) -> None:
        self._create_empty(table, columns)
        self.connection.from_arrow(arrow_table(columns, records)).insert_into(table)
