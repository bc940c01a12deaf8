"""A table in an engine, open for the length of one command."""

from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from glob import escape
from pathlib import Path

from rulegen.backends.sql import qualified
from rulegen.engines.database import QueryError
from rulegen.engines.drivers import borrow, connect
from rulegen.errors import RulegenError, unknown
from rulegen.warehouse.columns import Column
from rulegen.warehouse.embedded import DuckDBSession, SQLiteSession
from rulegen.warehouse.location import Location
from rulegen.warehouse.servers import MySQLSession, PostgresSession
from rulegen.warehouse.session import Session
from rulegen.warehouse.spark import SparkSession

_SESSIONS: dict[str, type[Session]] = {
    "sqlite": SQLiteSession,
    "duckdb": DuckDBSession,
    "postgres": PostgresSession,
    "mysql": MySQLSession,
    "spark": SparkSession,
}


class Table:
    """`source` is what follows FROM. `name` is for headers, so it is never a path or a query."""

    def __init__(self, session: Session, source: str, name: str) -> None:
        self.session, self.sql, self.source, self.name = session, session.sql, source, name
        try:
            described = session.describe(source)
        except QueryError as error:
            raise RulegenError(f"Cannot read {name or 'the table'}. {error}") from None
        self._columns = {column.name: column for column in described}
        self.names = list(self._columns)
        for repeated, count in Counter(column.name for column in described).items():
            if count > 1:
                raise RulegenError(f"Two columns are named {repeated!r}. Rename one of them.")

    def check_names(self, names: Iterable[str]) -> None:
        for name in names:
            if name not in self._columns:
                raise unknown("column", name, self.names)

    def columns(self, names: Iterable[str]) -> dict[str, Column]:
        """This may take a scan, so ask for all at once."""
        wanted = list(dict.fromkeys(names))
        self.check_names(wanted)
        found = self.session.examine(self.source, [self._columns[name] for name in wanted])
        return dict(zip(wanted, found))


@contextmanager
def open_table(location: Location, writable: bool = False) -> Iterator[Table]:
    with ExitStack() as cleanup:
        if location.frame is not None:
            spark = SparkSession(borrow(location.frame.sparkSession), cleanup)
            spark.begin(writable)
            yield Table(spark, spark.view_of(location.frame), "")
            return
        database = cleanup.enter_context(connect(location.database, writable))
        session = _SESSIONS[database.dialect.name](database, cleanup)
        session.begin(writable)
        yield Table(session, *_source(session, location))


def _source(session: Session, location: Location) -> tuple[str, str]:
    if location.query:
        # On a line of its own, the bracket outlives a closing comment.
        return f"({location.query.strip().removesuffix(';')}\n)", "a query"
    sql, name = session.sql, location.table
    if not (sql.flavour.parquet and ("/" in name or "\\" in name or name.endswith(".parquet"))):
        return qualified(name, sql.dialect), name
    files = str(Path(escape(name), "**", "*.parquet")) if Path(name).is_dir() else name
    # What follows ? in the URL of a file may be a key.
    shown = Path(name.partition("?")[0]).name
    return sql.flavour.parquet.format(sql.literal(files), sql.name(name)), shown
