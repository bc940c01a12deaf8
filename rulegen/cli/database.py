"""The options of every command that can work on a table inside a database."""

from collections.abc import Callable
from typing import TypeVar

import click

Command = TypeVar("Command", bound=Callable[..., object])

_OPTIONS = (
    click.option(
        "--database",
        metavar="URL",
        help="Work inside sqlite:///FILE, duckdb://, postgres://, mysql:// or spark://.",
    ),
    click.option(
        "--table", metavar="NAME", help="The table there. DuckDB and Spark also take Parquet paths."
    ),
    click.option("--query", metavar="SQL", help="A SELECT to read in place of --table."),
)


def database_options(command: Command) -> Command:
    """Add the keywords `database`, `table` and `query`."""
    for option in reversed(_OPTIONS):
        command = option(command)
    return command
