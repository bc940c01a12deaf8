"""Spark, which keeps binned rows in its cache while a tree grows, where that is allowed."""

import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote, urlsplit

from rulegen.errors import import_extra
from rulegen.execute.db.column_types import DbColumn
from rulegen.execute.db.database import (
    BATCH_ROWS,
    AutoCommitting,
    Record,
    arrow_table,
    quietly,
    scratch_name,
)
from rulegen.ir.schema import Kind

if TYPE_CHECKING:
    from rulegen.execute.memory.metrics import Floats

# These hold while a command runs. They change speed, and no result.
_SETTINGS = {
    # The JVM does not compile larger methods, so have Spark split them.
    "spark.sql.codegen.hugeMethodLimit": "8000",
    # Bin codes are small already, and compressing them takes longer than binning does.
    "spark.sql.inMemoryColumnarStorage.compressed": "false",
}
# In a plan, the files or folders that a scan starts from.
_LOCATION = re.compile(r"file:(/.*?)(?=, \w+:/|\], PartitionFilters|\], ReadSchema)")
# The parts of a plan whose files `inputFiles` does not list.
_HIDES_FILES = re.compile(r"\b(Subquery|InMemoryRelation|BatchScan|Scan(?! OneRowRelation))\b")
_LONGEST_LOCATION = "spark.sql.maxMetadataStringLength"


class Spark(AutoCommitting):
    """`connection` is a SparkSession: the active one, if there is one. It is left running."""

    def _connect(self) -> Any:
        sessions, at = import_extra("pyspark.sql", "spark").SparkSession, self.address
        builder = sessions.builder
        if at.url.startswith("sc:"):
            return builder.remote(at.url).getOrCreate()
        if at.host:
            builder = builder.master(f"spark://{at.host}:{at.port or 7077}")
        elif not at.settings and (active := sessions.getActiveSession()):
            return active
        for key, value in {"spark.ui.showConsoleProgress": "false", **at.settings}.items():
            builder = builder.config(key, value)
        return builder.getOrCreate()

    def close(self) -> None:
        self._cleanup.close()

    def _run(self, sql: str) -> list[Record]:
        return [tuple(record) for record in self.connection.sql(sql).collect()]

    def begin(self) -> None:
        for name, value in _SETTINGS.items():
            with suppress(Exception):  # Serverless platforms forbid most settings.
                self._set(name, value)

    def _set(self, name: str, value: str) -> None:
        settings = self.connection.conf
        self._cleanup.callback(quietly, settings.set, name, settings.get(name))
        settings.set(name, value)

    def _for_thread(self, work: Callable[[], None]) -> Callable[[], None]:
        """The thread takes the user's job group and tags, and one more to cancel its jobs by."""
        from pyspark import inheritable_thread_target

        def tagged() -> None:
            (self._context.addJobTag if self._context else self.connection.addTag)(self._tag)
            work()

        return inheritable_thread_target(self.connection)(tagged)  # type: ignore[no-any-return]

    def _cancel(self) -> None:
        context = self._context
        (context.cancelJobsWithTag if context else self.connection.interruptTag)(self._tag)

    @property
    def _context(self) -> Any:
        """None under Spark Connect. Elsewhere a session's tags miss the jobs that stream rows."""
        return getattr(self.connection, "sparkContext", None)

    @property
    def _tag(self) -> str:
        return f"rulegen_{id(self)}"

    def view_of(self, frame: Any) -> str:
        # Dropping a view uncaches its plan, which must not be the frame's own.
        return self._view(frame.where("1 = 1"))

    def _view(self, frame: Any) -> str:
        name = scratch_name()
        self._cleanup.callback(quietly, self._drop, name)
        with self.reporting():
            frame.createTempView(name)
        return name

    def describe(self, source: str) -> list[DbColumn]:
        with self.reporting():
            types = self.connection.sql(f"SELECT * FROM {source} AS t").dtypes
        return [DbColumn(name, "timestamptz" if of == "timestamp" else of) for name, of in types]

    def _files_read(self, source: str) -> list[Path]:
        """`inputFiles` misses those of subqueries and cached rows, which the plan has."""
        select = f"SELECT * FROM {source} AS t"
        with suppress(Exception):  # Where that is forbidden, no file is local.
            self._set(_LONGEST_LOCATION, str(2**30))
        urls = [urlsplit(file) for file in self._input_files(select)]
        paths = [unquote(url.path) for url in urls if url.scheme == "file"]
        return [*map(Path, paths + _LOCATION.findall(self._plan(select)))]

    def _plan(self, select: str) -> str:
        return str(self.query(f"EXPLAIN EXTENDED {select}")[0][0])

    def _input_files(self, select: str) -> list[str]:
        with self.reporting():
            return list(self.connection.sql(select).inputFiles())

    def stage(self, subquery: str) -> str:
        with self.reporting():
            rows = self.connection.sql(f"SELECT * FROM {subquery} AS t")
        with suppress(Exception):  # Where caching is forbidden, each scan bins the rows again.
            rows = rows.persist()
        return self._view(rows)

    def batches(self, sql: str) -> Iterator[list[Record]]:
        with self.reporting():
            records = self._call(lambda: self.connection.sql(sql).toLocalIterator())
            while batch := self._call(lambda: list(islice(records, BATCH_ROWS))):
                yield batch

    def numbers(self, sql: str, width: int) -> "Floats":
        import numpy as np

        columns = self._call(lambda: self.connection.sql(sql).toArrow()).columns
        return np.array([column.to_numpy() for column in columns], np.float64).T

    def _reads(self, select: str, what: str, name: str) -> bool | None:
        """Look for the table's full name in the query plan, or else for files that both read."""
        with self.reporting():
            table = self.connection.catalog.getTable(self._quoted(name))
        full_name = ".".join(filter(None, [table.catalog, *(table.namespace or ()), table.name]))
        plan = self._plan(select)
        mention = rf"(View \(|SubqueryAlias ){re.escape(full_name)}(,|$)"
        if re.search(mention, plan.replace("`", ""), re.IGNORECASE | re.MULTILINE):
            return True
        if table.isTemporary or table.tableType == "VIEW":
            return False
        stored = self._input_files(f"SELECT * FROM {self._quoted(name)}")
        if not set(stored).isdisjoint(self._input_files(select)):
            return True
        return None if _HIDES_FILES.search(plan) else False

    def _commit(self) -> None:
        """Spark has no transactions."""

    def _create(self, table: str, columns: Mapping[str, Kind], records: list[Record]) -> None:
        types = {**self.TYPES, "number": "DOUBLE", "text": "STRING", "date": "TIMESTAMP_NTZ"}
        schema = ", ".join(f"c{n} {types[kind]}" for n, kind in enumerate(columns.values()))
        rows = arrow_table(columns, records)
        self.connection.createDataFrame(rows, schema).toDF(*columns).createTempView(table)

    def _drop(self, table: str) -> None:
        self.connection.catalog.dropTempView(table)
