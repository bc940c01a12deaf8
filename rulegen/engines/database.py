"""What every SQL engine offers: queries, and a table of rows that is gone afterwards."""

import math
import os
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any, ClassVar, Self

from rulegen.backends.dialects import DIALECTS
from rulegen.backends.sql_literals import identifier
from rulegen.engines.urls import Address
from rulegen.errors import RulegenError
from rulegen.ir.evaluate import Row
from rulegen.ir.schema import Kind

if TYPE_CHECKING:
    import pyarrow

# The column of a scratch table that numbers its rows.
POSITION = "rulegen_row"

Record = Sequence[Any]


class QueryError(RulegenError):
    """The engine refused a statement."""


class Database(ABC):
    """An open connection, to use in a `with` block. It commits nothing by itself."""

    TYPES: ClassVar[Mapping[Kind, str]] = {
        "number": "DOUBLE PRECISION",
        "text": "TEXT",
        "boolean": "BOOLEAN",
        "date": "TIMESTAMP",
    }

    def __init__(self, address: Address, writable: bool = False, connection: Any = None) -> None:
        self.address, self.dialect, self.writable = address, DIALECTS[address.dialect], writable
        with self.reporting(f"Cannot connect to {address}"):
            self.connection = self._connect() if connection is None else connection

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @abstractmethod
    def _connect(self) -> Any: ...

    @abstractmethod
    def _create(self, table: str, columns: Mapping[str, Kind], records: list[Record]) -> None: ...

    def _run(self, sql: str) -> list[Record]:
        cursor = self.connection.cursor()
        cursor.execute(sql)  # With no parameters, a driver leaves % alone.
        return list(cursor.fetchall()) if cursor.description else []

    def _create_empty(self, table: str, columns: Mapping[str, Kind]) -> None:
        typed = [f"{identifier(name, self.dialect)} {self.TYPES[k]}" for name, k in columns.items()]
        self._run(f"CREATE TEMPORARY TABLE {table} ({', '.join(typed)})")

    def _drop(self, table: str) -> None:
        self._run(f"DROP TABLE IF EXISTS {table}")

    def close(self) -> None:
        with suppress(Exception):  # A connection that is already lost needs no closing.
            self.connection.close()

    def query(self, sql: str) -> list[Record]:
        """Run one statement, and give its rows."""
        with self.reporting():
            return self._run(sql)

    def holds(self, value: object) -> bool:
        """Whether a column can store the value."""
        if isinstance(value, float) and math.isnan(value):
            return self.dialect.nan != "absent"
        return not (isinstance(value, str) and "\0" in value)

    @contextmanager
    def scratch_table(self, columns: Mapping[str, Kind], rows: Sequence[Row]) -> Iterator[str]:
        """The name of a temporary table of the rows, which POSITION numbers from 0."""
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

    def evaluate(
        self, sql: str, columns: Mapping[str, Kind], rows: Sequence[Row], alias: str = "t"
    ) -> list[Record]:
        """What `SELECT <sql> FROM t` gives for each row."""
        position = identifier(POSITION, self.dialect)
        with self.scratch_table(columns, rows) as table:
            found = self.query(f"SELECT {position}, {sql}\nFROM {table} AS {alias}")
        return [record[1:] for record in sorted(found, key=lambda record: record[0])]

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
            raise QueryError(f"{self.dialect.title}: {cause}") from None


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
