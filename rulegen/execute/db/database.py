"""A connection to a SQL engine. Each engine has a subclass in a file of its own."""

import math
import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future, wait
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from itertools import chain
from pathlib import Path
from threading import Thread
from typing import TYPE_CHECKING, Any, ClassVar, Self, TypeVar

from rulegen.errors import RulegenError
from rulegen.execute.db.column_types import DbColumn
from rulegen.execute.db.urls import Address
from rulegen.ir.reference import Row
from rulegen.ir.schema import Kind
from rulegen.syntax.dialects import DIALECTS
from rulegen.syntax.sql_literals import answer, identifier, qualified

if TYPE_CHECKING:
    import pyarrow

    from rulegen.execute.memory.metrics import Floats

BATCH_ROWS = 20_000
# The column of a scratch table that numbers its rows.
POSITION = "rulegen_row"

# A request to cancel is lost if the statement has not started yet, so it is repeated.
_SECONDS_BETWEEN_CANCELS = 0.2

Record = Sequence[Any]
Result = TypeVar("Result")


class QueryError(RulegenError):
    """The engine refused a statement."""


class DependencyError(RulegenError):
    """The table, view or file to be replaced is one that the new one is made from."""

    def __init__(self, name: object) -> None:
        super().__init__(
            f"The rows to predict come from {str(name)!r}, so the result cannot replace it. "
            "Give it another name."
        )


class Connection(ABC):
    """An open connection, to use in a `with` block. It can run SQL on given rows."""

    TYPES: ClassVar[Mapping[Kind, str]] = {
        "number": "DOUBLE PRECISION",
        "text": "TEXT",
        "boolean": "BOOLEAN",
        "date": "TIMESTAMP",
    }

    def __init__(self, address: Address, writable: bool = False, connection: Any = None) -> None:
        self.address, self.dialect, self.writable = address, DIALECTS[address.dialect], writable
        self._cleanup = ExitStack()
        with self.reporting(f"Cannot connect to {address}"):
            self.connection = self._connect() if connection is None else connection

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        # Closing fails if the connection was lost, which is harmless.
        with self._cleanup, suppress(Exception):
            self.connection.close()

    @property
    def title(self) -> str:
        return self.dialect.title

    def query(self, sql: str) -> list[Record]:
        """Run one statement, and give its rows."""
        return self._call(lambda: self._run(sql))

    # Running SQL on given rows

    def holds(self, value: object) -> bool:
        """Whether a column can store the value."""
        if isinstance(value, float) and math.isnan(value):
            return self.dialect.nan != "absent"
        return not (isinstance(value, str) and "\0" in value)

    @abstractmethod
    def scratch_table(
        self, columns: Mapping[str, Kind], rows: Sequence[Row]
    ) -> AbstractContextManager[str]:
        """A source of the rows, whose first column, POSITION, numbers them from 0."""

    def on_rows(
        self, select: Callable[[str], str], columns: Mapping[str, Kind], rows: Sequence[Row]
    ) -> list[Record]:
        """Run the query that `select` makes of a source. It must give POSITION first."""
        with self.scratch_table(columns, rows) as table:
            found = self.query(select(table))
        return [record[1:] for record in sorted(found, key=lambda record: record[0])]

    def evaluate(
        self, sql: str, columns: Mapping[str, Kind], rows: Sequence[Row], alias: str = "t"
    ) -> list[Record]:
        """What `SELECT <sql> FROM t` gives for each row."""
        select = f"SELECT {identifier(POSITION, self.dialect)}, {sql}"
        return self.on_rows(lambda table: f"{select}\nFROM {table} AS {alias}", columns, rows)

    # The driver

    @contextmanager
    def reporting(self, subject: str = "") -> Iterator[None]:
        """Turn a driver's error into ours: a QueryError, unless `subject` says what else failed."""
        try:
            yield
        except RulegenError:
            raise
        except Exception as error:  # Drivers share no base class.
            cause = self.address.hide(str(error)).strip().partition("\n")[0][:400]
            # The driver's own error is not chained, since it may show the password.
            if subject:
                raise RulegenError(f"{subject}: {cause}") from None
            if self._is_lost():
                raise RulegenError(
                    f"The connection to {self.address} was lost ({cause}). "
                    "Run the command again once the server answers."
                ) from None
            raise QueryError(f"{self.title}: {cause}") from None

    def _call(self, work: Callable[[], Result]) -> Result:
        """Wait for the driver. On Ctrl-C, cancel its statement and wait until that has ended.

        It works in another thread. In this one, a driver would either not see the signal, or
        lose the connection that is needed to clean up.
        """
        outcome: Future[Result] = Future()

        def run() -> None:
            try:
                if outcome.set_running_or_notify_cancel():
                    outcome.set_result(work())
            except BaseException as error:
                outcome.set_exception(error)

        with self.reporting():
            try:
                Thread(target=self._for_thread(run), daemon=True).start()
                return outcome.result()
            except KeyboardInterrupt:
                outcome.cancel()
                with suppress(Exception):  # The server may be out of reach.
                    while not outcome.done():
                        self._cancel()
                        wait([outcome], _SECONDS_BETWEEN_CANCELS)
                raise

    def _for_thread(self, work: Callable[[], None]) -> Callable[[], None]:
        """The work, with whatever the driver keeps for each thread."""
        return work

    @abstractmethod
    def _cancel(self) -> None:
        """Ask the engine to stop the statement that another thread is running."""

    @abstractmethod
    def _connect(self) -> Any: ...

    def _is_lost(self) -> bool:
        return False

    def _run(self, sql: str) -> list[Record]:
        cursor = self.connection.cursor()
        cursor.execute(sql)  # With no parameters, a driver leaves % alone.
        return list(cursor.fetchall()) if cursor.description else []


class Database(Connection):
    """A connection that can also work on stored tables. Only `publish` commits.

    Whatever it makes in the engine for its own use goes when it closes. A `source` is a table's
    quoted name, or a subquery.
    """

    @abstractmethod
    def begin(self) -> None:
        """Prepare for work on a stored table, so that every scan sees the same rows."""

    @property
    def is_in_memory(self) -> bool:
        """Whether the database ends with the connection."""
        return False

    def use_threads(self, threads: int) -> None:
        """Only embedded engines take a thread count."""

    # Reading

    @abstractmethod
    def describe(self, source: str) -> list[DbColumn]: ...

    def examine(self, source: str, columns: Sequence[DbColumn]) -> list[DbColumn]:
        """The columns, with the types that only their values reveal."""
        return list(columns)

    @contextmanager
    def sparing(self, source: str, paths: Sequence[Path]) -> Iterator[None]:
        """Read a source in this block. Raises DependencyError if that reads one of the `paths`."""
        existing = [path for path in paths if path.exists()]
        if existing:
            self._watch_files()
        yield
        for file in filter(os.path.exists, self._files_read(source) if existing else ()):
            for path in existing:
                if any(map(file.samefile, [path, *path.resolve().parents])):
                    raise DependencyError(path)

    def _watch_files(self) -> None:
        """Start a record for `_files_read`, if the engine needs one."""

    def _files_read(self, source: str) -> list[Path]:
        """The local files, and whole folders, that the source was read from."""
        return []

    def search(self, value: str, starts: Sequence[float]) -> str:
        """SQL for a binary search of a number in ascending `starts`; empty if unsupported."""
        return self.dialect.bucket.format(value, ", ".join(map(self._literal, starts)))

    def stage(self, subquery: str) -> str:
        """A source of the same rows, to scan many times. A server is never written to."""
        return subquery

    def batches(self, sql: str) -> Iterator[list[Record]]:
        """A result of any size, a piece at a time."""
        with self.reporting():
            cursor = self._streaming_cursor()
            self._call(lambda: cursor.execute(sql))
            while batch := self._call(lambda: cursor.fetchmany(BATCH_ROWS)):
                yield batch
            cursor.close()

    def numbers(self, sql: str, width: int) -> "Floats":
        """A result that has only numbers."""
        import numpy as np

        batches = (np.array(batch, np.float64) for batch in self.batches(sql))
        return np.concatenate([np.empty((0, width)), *batches])

    def can_fetch(self, column: DbColumn) -> bool:
        """Whether `tables` gives the values of this type unchanged."""
        return column.arrow_type is not None

    def tables(self, sql: str, columns: Sequence[DbColumn]) -> Iterator["pyarrow.Table"]:
        """A result as Arrow tables of one schema, of which the last may be empty.

        A column with a time zone must be selected without it, in UTC.
        """
        import pyarrow

        names = [column.name for column in columns]
        for batch in chain(self.batches(sql), [[]]):
            cells = list(zip(*batch)) or [()] * len(columns)
            yield pyarrow.table([*map(_arrow_array, cells, columns)], names=names)

    # Writing

    def publish(self, what: str, name: str, select: str, replace: bool) -> None:
        """Make a TABLE or a VIEW. If that fails, the one to be replaced stays.

        Raises DependencyError if `select` reads the one to be replaced, however indirectly.
        """
        if replace:
            self._replace(what, name, select)
        else:
            self._create_as(what, name, select)
        self._commit()

    def _replace(self, what: str, name: str, select: str) -> None:
        """For an engine that can roll back a DROP.

        The old one is dropped first, so a SELECT that depends on it, by any name, fails.
        """
        self.query(f"DROP {what} IF EXISTS {self._quoted(name)}")
        try:
            if what == "VIEW":
                with self._reserving(name):
                    self._probe(select)
                self._create_as(what, name, select)
            else:
                # Built under a scratch name, so that the SELECT cannot read the new, empty table.
                with self._reserving(name):
                    self._create_as(what, draft := _beside(name), select)
                self._rename(draft, name)
        except QueryError as error:
            self._rollback()
            if name.split(".")[-1].casefold() not in str(error).casefold():
                raise
            self._probe(select)
            raise DependencyError(name) from None

    @contextmanager
    def _reserving(self, name: str) -> Iterator[None]:
        """Keep a dropped name from leading to a namesake further along the search path."""
        yield

    def _create_as(self, what: str, name: str, select: str) -> None:
        self.query(f"CREATE {what} {self._quoted(name)} AS {select}")

    def _rename(self, name: str, new: str) -> None:
        self.query(f"ALTER TABLE {self._quoted(name)} RENAME TO {self._quoted(new.split('.')[-1])}")

    def _commit(self) -> None:
        with self.reporting():
            self.connection.commit()

    def _rollback(self) -> None:
        with self.reporting():
            self.connection.rollback()

    def _probe(self, select: str) -> None:
        """Run a SELECT as far as its first row."""
        self.query(f"SELECT * FROM ({select}) AS t LIMIT 1")

    # Temporary tables

    @contextmanager
    def scratch_table(self, columns: Mapping[str, Kind], rows: Sequence[Row]) -> Iterator[str]:
        table = scratch_name()
        records: list[Record] = [
            [float(position), *(row[name] for name in columns)] for position, row in enumerate(rows)
        ]
        try:
            with self.reporting(f"Cannot make a temporary table in {self.address}"):
                self._create(table, {POSITION: "number", **columns}, records)
            yield table
        finally:
            with suppress(Exception):  # If the connection was lost, the table went with it.
                self._drop(table)

    @abstractmethod
    def _create(self, table: str, columns: Mapping[str, Kind], records: list[Record]) -> None: ...

    def _create_empty(self, table: str, columns: Mapping[str, Kind], *constraints: str) -> None:
        typed = [f"{identifier(name, self.dialect)} {self.TYPES[k]}" for name, k in columns.items()]
        self._run(f"CREATE TEMPORARY TABLE {table} ({', '.join([*typed, *constraints])})")

    def _drop(self, table: str) -> None:
        self._run(f"DROP TABLE IF EXISTS {table}")

    # The driver

    def _streaming_cursor(self) -> Any:
        return self.connection.cursor()

    def _quoted(self, name: str) -> str:
        return qualified(name, self.dialect)

    def _literal(self, value: str | float) -> str:
        return answer(value, self.dialect)


class Embedded(Database):
    """An engine that runs in this process."""

    @property
    def is_in_memory(self) -> bool:
        return self.address.path in ("", ":memory:")

    def _files_read(self, source: str) -> list[Path]:
        return [] if self.is_in_memory else [Path(self.address.path)]

    def _cancel(self) -> None:
        self.connection.interrupt()

    def stage(self, subquery: str) -> str:
        table = scratch_name()
        self.query(f"CREATE TEMPORARY TABLE {table} AS SELECT * FROM {subquery} AS t")
        return table


class AutoCommitting(Database):
    """An engine that cannot roll back a DROP."""

    @abstractmethod
    def _reads(self, select: str, what: str, name: str) -> bool | None:
        """Whether a SELECT depends on an existing table or view. None if the engine cannot tell."""

    def _replace(self, what: str, name: str, select: str) -> None:
        exists = self._exists(name)
        reads = exists and self._reads(select, what, name)
        if reads:
            raise DependencyError(name)
        if what == "VIEW":
            self.query(f"CREATE OR REPLACE VIEW {self._quoted(name)} AS {select}")
        elif exists:
            self._swap_table(name, select, may_be_read=reads is None)
        else:
            self._create_as(what, name, select)

    def _swap_table(self, name: str, select: str, may_be_read: bool) -> None:
        """The old table is dropped only once the new one is in its place.

        If it `may_be_read`, the SELECT must first show that it runs without it.
        """
        draft, old = _beside(name), _beside(name)
        try:
            self._create_as("TABLE", draft, select)
            self._rename(name, old)
            if may_be_read:
                try:
                    self.query(f"SELECT count(*) FROM ({select}) AS t")
                except QueryError:
                    raise DependencyError(name) from None
            self._rename(draft, name)
            self.query(f"DROP TABLE {self._quoted(old)}")
        except BaseException:
            quietly(self._undo_swap, name, draft, old)
            raise

    def _undo_swap(self, name: str, draft: str, old: str) -> None:
        """This goes by what exists, since an interrupted step may or may not have been taken."""
        if self._exists(old):
            if self._exists(name):
                self._rename(name, draft)
            self._rename(old, name)
        self.query(f"DROP TABLE IF EXISTS {self._quoted(draft)}")

    def _rename(self, name: str, new: str) -> None:
        self.query(f"ALTER TABLE {self._quoted(name)} RENAME TO {self._quoted(new)}")

    def _exists(self, name: str) -> bool:
        try:
            self.describe(self._quoted(name))
        except QueryError:
            return False
        return True


def _arrow_array(cells: Sequence[Any], column: DbColumn) -> "pyarrow.Array":
    import pyarrow

    if column.zoned:
        return pyarrow.array(cells, pyarrow.timestamp("us", "UTC"))
    if column.kind == "boolean":
        return pyarrow.array(cells).cast("bool")  # Some engines have only 0 and 1.
    if column.arrow_type == "string":
        cells = [None if cell is None else str(cell) for cell in cells]
    return pyarrow.array(cells, column.arrow_type)


def arrow_table(columns: Mapping[str, Kind], records: list[Record]) -> "pyarrow.Table":
    """Columns c0, c1 and so on. Unlike a pandas frame, it keeps NaN apart from NULL."""
    import pyarrow

    types = {"number": "double", "text": "string", "boolean": "bool", "date": "timestamp[us]"}
    return pyarrow.table(
        {
            f"c{place}": pyarrow.array([record[place] for record in records], types[kind])
            for place, kind in enumerate(columns.values())
        }
    )


def scratch_name() -> str:
    """For a table, view or cursor that no one else can be using."""
    return f"rulegen_{os.urandom(6).hex()}"


def _beside(name: str) -> str:
    """A scratch name in the same schema as a table."""
    return ".".join([*name.split(".")[:-1], scratch_name()])


def quietly(undo: Callable[..., object], *arguments: str) -> None:
    with suppress(Exception):  # If the connection was lost, there is nothing left to undo.
        undo(*arguments)


def decoded(values: Sequence[Any]) -> list[Any]:
    """MariaDB gives exact text as bytes, and minus zero is zero."""
    texts_or_numbers = (value.decode() if isinstance(value, bytes) else value for value in values)
    return [value if isinstance(value, str) else value + 0.0 for value in texts_or_numbers]
