"""A table in an engine, open for the length of one command."""

from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from glob import escape
from pathlib import Path

from rulegen.backends.sql import qualified
from rulegen.engines.columns import Column
from rulegen.engines.database import Database, QueryError
from rulegen.engines.drivers import borrow, connect
from rulegen.errors import RulegenError, unknown
from rulegen.warehouse.location import Location
from rulegen.warehouse.phrases import Phrases


class Table:
    """`source` is what follows FROM. `name` is for headers, so it is never a path or a query."""

    def __init__(self, database: Database, source: str, name: str) -> None:
        self.database, self.source, self.name = database, source, name
        self.sql = Phrases(database.dialect)
        try:
            described = database.describe(source)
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
        found = self.database.examine(self.source, [self._columns[name] for name in wanted])
        return dict(zip(wanted, found))


@contextmanager
def open_table(location: Location, writable: bool = False) -> Iterator[Table]:
    if location.frame is not None:
        with borrow(location.frame.sparkSession) as spark:
            spark.begin()
            yield Table(spark, spark.view_of(location.frame), "")
    else:
        with connect(location.database, writable) as database:
            database.begin()
            yield Table(database, *_source(Phrases(database.dialect), location))


def _source(sql: Phrases, location: Location) -> tuple[str, str]:
    if location.query:
        # On a line of its own, the bracket outlives a closing comment.
        return f"({location.query.strip().removesuffix(';')}\n)", "a query"
    name = location.table
    if not (sql.flavour.parquet and ("/" in name or "\\" in name or name.endswith(".parquet"))):
        return qualified(name, sql.dialect), name
    files = str(Path(escape(name), "**", "*.parquet")) if Path(name).is_dir() else name
    # What follows ? in the URL of a file may be a key.
    shown = Path(name.partition("?")[0]).name
    return sql.flavour.parquet.format(sql.literal(files), sql.name(name)), shown
