"""Open the connection that a URL names."""

from typing import Any

from rulegen.engines.database import Database
from rulegen.engines.duckdb import DuckDB
from rulegen.engines.mysql import MySQL
from rulegen.engines.postgres import Postgres
from rulegen.engines.spark import Spark
from rulegen.engines.sqlite import SQLite
from rulegen.engines.urls import parse_url

_ENGINES: dict[str, type[Database]] = {
    "sqlite": SQLite,
    "duckdb": DuckDB,
    "postgres": Postgres,
    "mysql": MySQL,
    "spark": Spark,
}


def connect(url: str, writable: bool = False) -> Database:
    """`sqlite://`, `duckdb://` and `spark://` alone run here, in memory. A file must exist."""
    address = parse_url(url)
    return _ENGINES[address.dialect](address, writable)


def borrow(session: Any) -> Spark:
    """A SparkSession that is already running, with its settings left as they are."""
    return Spark(parse_url("spark://"), connection=session)
