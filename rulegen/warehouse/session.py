"""A connection, with what work inside an engine needs beyond running a query."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from itertools import chain
from typing import Any

import numpy as np

from rulegen.backends.sql import qualified
from rulegen.engines.database import Database, QueryError, Record, scratch_name
from rulegen.errors import RulegenError
from rulegen.pruning.totals import Floats
from rulegen.warehouse.columns import Column
from rulegen.warehouse.fetching import arrow_table
from rulegen.warehouse.phrases import Phrases

BATCH_ROWS = 20_000


class Session(ABC):
    """Whatever it makes in the engine for its own use goes when `cleanup` closes.

    A `source` is a table's quoted name, or a subquery.
    """

    # Whether a failed CREATE undoes the DROP before it.
    ROLLS_BACK = True

    def __init__(self, database: Database, cleanup: ExitStack) -> None:
        self.database, self.connection, self.cleanup = database, database.connection, cleanup
        self.sql = Phrases(database.dialect)

    @abstractmethod
    def begin(self, writable: bool) -> None:
        """Settle the connection, so that every scan sees the same rows."""

    @abstractmethod
    def describe(self, source: str) -> list[Column]: ...

    def examine(self, source: str, columns: Sequence[Column]) -> list[Column]:
        """The columns, with the types that only their values reveal."""
        return list(columns)

    @property
    def is_fleeting(self) -> bool:
        """Whether the database ends with the connection."""
        return False

    def use_threads(self, threads: int) -> None:  # noqa: B027
        """A server decides that for itself."""

    def search(self, value: str, starts: Sequence[float]) -> str:
        """SQL for how many of the ascending starts a number reaches; empty if there is none."""
        return self.sql.flavour.search.format(value, ", ".join(map(self.sql.literal, starts)))

    def stage(self, subquery: str) -> str:
        """A source of the same rows, to scan many times. A server is never written to."""
        return subquery

    def query(self, sql: str) -> list[Record]:
        with self.reporting():
            return self.database.query(sql)

    def batches(self, sql: str) -> Iterator[list[Record]]:
        """A result of any size, a piece at a time."""
        with self.reporting():
            cursor = self._streaming_cursor()
            cursor.execute(sql)
            while batch := cursor.fetchmany(BATCH_ROWS):
                yield batch
            cursor.close()

    def numbers(self, sql: str, width: int) -> Floats:
        """A result that has only numbers."""
        batches = (np.array(batch, np.float64) for batch in self.batches(sql))
        return np.concatenate([np.empty((0, width)), *batches])

    def tables(self, sql: str, columns: Sequence[Column]) -> Iterator[Any]:
        """A result as Arrow tables, of which the last may be empty."""
        for batch in chain(self.batches(sql), [[]]):
            yield arrow_table(batch, columns)

    def publish(self, what: str, name: str, select: str, replace: bool) -> None:
        """Make a TABLE or a VIEW. If that fails, the one to be replaced stays."""
        dialect = self.database.dialect
        quoted = qualified(name, dialect)
        if not replace:
            self.query(f"CREATE {what} {quoted} AS {select}")
        elif self.ROLLS_BACK:
            self.query(f"DROP {what} IF EXISTS {quoted}")
            self.query(f"CREATE {what} {quoted} AS {select}")
        elif what == "VIEW":
            self.query(f"CREATE OR REPLACE VIEW {quoted} AS {select}")
        else:
            draft = qualified(".".join([*name.split(".")[:-1], scratch_name()]), dialect)
            self._afterwards(self.query, f"DROP TABLE IF EXISTS {draft}")
            self.query(f"CREATE TABLE {draft} AS {select}")
            self.query(f"DROP TABLE IF EXISTS {quoted}")
            self.query(f"ALTER TABLE {draft} RENAME TO {quoted}")
        if self.ROLLS_BACK:
            with self.reporting():
                self.connection.commit()

    @contextmanager
    def reporting(self) -> Iterator[None]:
        """Errors without the password, and a lost connection called what it is."""
        try:
            with self.database.reporting():
                yield
        except QueryError as error:
            if not self._is_lost():
                raise
            raise RulegenError(
                f"The connection to {self.database.address} was lost ({error}). "
                "Run the command again once the server answers."
            ) from None

    def _is_lost(self) -> bool:
        return False

    def _streaming_cursor(self) -> Any:
        return self.connection.cursor()

    def _afterwards(self, undo: Callable[..., object], *arguments: str) -> None:
        def quietly() -> None:
            with suppress(Exception):  # If the connection is gone, so is what there was to undo.
                undo(*arguments)

        self.cleanup.callback(quietly)
