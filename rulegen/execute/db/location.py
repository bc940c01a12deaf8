"""Work out from the options which database table is meant. Imports no driver."""

import re
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from rulegen.errors import RulegenError, option
from rulegen.options import DatabaseOptions, ReadOptions


@dataclass(frozen=True)
class Location:
    """A Spark `frame`, or a `database` with a `table` or a `query`."""

    frame: Any = None
    database: str = field(default="", repr=False)
    table: str = ""
    query: str = field(default="", repr=False)


class Destination(NamedTuple):
    """`what` is "table" or "view"."""

    what: str
    name: str
    replace: bool


def locate(data: Any, options: DatabaseOptions, reading: ReadOptions) -> Location | None:
    """None if `data` is a file or a table in memory."""
    database, table, query = options.get("database"), options.get("table"), options.get("query")
    if database is None and (table or query):
        raise RulegenError(
            f"{option('table')} and {option('query')} need a database. Add "
            f"{option('database', 'URL')}."
        )
    if database is None and data is None:
        raise RulegenError(
            f"There is no table to read. Give a table of data, or {option('database')} and "
            f"{option('table')}."
        )
    if database is None and not _is_spark_frame(data):
        return None
    if database is not None and data is not None:
        raise RulegenError(f"Give either a table of data or {option('database')}, not both.")
    if database is not None and bool(table) == bool(query):
        raise RulegenError(
            f"{option('database')} needs either {option('table', 'NAME')} or "
            f"{option('query', 'SQL')}."
        )
    if re.search(r"://[^/@]*:[^/]*@", str(table)):  # Messages and models show the table's name.
        raise RulegenError(
            f"{option('table')} has a URL with a password. Give that as {option('database')} "
            "instead."
        )
    if given := [name for name, value in reading.items() if value]:
        raise RulegenError(f"{option(given[0])} is for reading files. Leave it out.")
    return Location(data, database or "", str(table or ""), query or "")


def destination_of(
    location: Location | None, into: str | None, view: str | None, replace: bool
) -> Destination | None:
    if not (into or view):
        if replace:
            raise RulegenError(
                f"{option('replace', True)} is for {option('into')} or {option('view')}. Give one "
                "of them."
            )
        return None
    if into and view:
        raise RulegenError(f"Give either {option('into')} or {option('view')}, not both.")
    if location is None or not location.database:
        raise RulegenError(
            f"{option('into')} and {option('view')} write to a database. Name it with "
            f"{option('database')}."
        )
    return Destination("table" if into else "view", into or view or "", replace)


def _is_spark_frame(data: Any) -> bool:
    return any(
        kind.__module__.startswith("pyspark.sql") and kind.__name__ == "DataFrame"
        for kind in type(data).__mro__
    )
