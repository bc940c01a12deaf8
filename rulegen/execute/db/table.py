"""Connect to a database, and open a table or a query in it."""

from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from glob import escape
from pathlib import Path

from rulegen.errors import RulegenError, command, unknown
from rulegen.execute.db.column_types import DbColumn
from rulegen.execute.db.database import Connection, Database, QueryError
from rulegen.execute.db.engines.clickhouse import ClickHouse
from rulegen.execute.db.engines.duckdb import DuckDB
from rulegen.execute.db.engines.mysql import MySQL
from rulegen.execute.db.engines.postgres import Postgres
from rulegen.execute.db.engines.spark import Spark
from rulegen.execute.db.engines.sqlite import SQLite
from rulegen.execute.db.engines.trino import Trino
from rulegen.execute.db.engines.zetasql import ZetaSQL
from rulegen.execute.db.location import Location
from rulegen.execute.db.sql_builder import SqlBuilder
from rulegen.execute.db.urls import parse_url
from rulegen.syntax.dialects import DIALECTS
from rulegen.syntax.sql_literals import qualified

ENGINES: dict[str, type[Connection]] = {
    "sqlite": SQLite,
    "duckdb": DuckDB,
    "postgres": Postgres,
    "mysql": MySQL,
    "spark": Spark,
    "trino": Trino,
    "clickhouse": ClickHouse,
    "bigquery": ZetaSQL,
}


def connect(url: str, writable: bool = False) -> Database:
    """`sqlite://`, `duckdb://` and `spark://` alone run here, in memory. A file must exist."""
    address = parse_url(url)
    if not issubclass(engine := ENGINES[address.dialect], Database):
        emit = command("emit RULES", to="sql", dialect=address.dialect)
        raise RulegenError(
            f"rulegen cannot work on the tables of {DIALECTS[address.dialect].title}. Export the "
            f"rows to a file, or run the SQL of: {emit}"
        )
    return engine(address, writable)


def open_connection(url: str) -> Connection:
    """As `connect`, but also to an engine that only runs SQL on given rows."""
    address = parse_url(url)
    return ENGINES[address.dialect](address)


class DbTable:
    """`source` is what follows FROM. `name` is for headers, so it is never a path or a query."""

    def __init__(self, database: Database, source: str, name: str) -> None:
        self.database, self.source, self.name = database, source, name
        self.sql = SqlBuilder(database.dialect)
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

    def columns(self, names: Iterable[str]) -> dict[str, DbColumn]:
        """This may take a scan, so ask for all at once."""
        wanted = list(dict.fromkeys(names))
        self.check_names(wanted)
        found = self.database.examine(self.source, [self._columns[name] for name in wanted])
        return dict(zip(wanted, found))


@contextmanager
def open_table(location: Location, writable: bool = False) -> Iterator[DbTable]:
    if location.frame is not None:
        with Spark(parse_url("spark://"), connection=location.frame.sparkSession) as spark:
            spark.begin()
            yield DbTable(spark, spark.view_of(location.frame), "")
    else:
        with connect(location.database, writable) as database:
            database.begin()
            yield DbTable(database, *_source(SqlBuilder(database.dialect), location))


def _source(sql: SqlBuilder, location: Location) -> tuple[str, str]:
    if location.query:
        # The bracket goes on its own line, in case the query ends in a comment.
        return f"({location.query.strip().removesuffix(';')}\n)", "a query"
    name = location.table
    if not (
        sql.dialect.read_parquet and ("/" in name or "\\" in name or name.endswith(".parquet"))
    ):
        return qualified(name, sql.dialect), name
    files = str(Path(escape(name), "**", "*.parquet")) if Path(name).is_dir() else name
    # What follows ? in the URL of a file may be a key.
    shown = Path(name.partition("?")[0]).name
    return sql.dialect.read_parquet.format(sql.literal(files), sql.name(name)), shown
