"""The options of every command that can work on a table inside a database."""

import click

from rulegen.cli.options import option_group

database_options = option_group(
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
