"""The options of every command that reads a table."""

from collections.abc import Mapping
from typing import Any, cast

import click

from rulegen.cli.options import option_group
from rulegen.tables.options import CHOICES, ReadOptions

# One keyword for each of `ReadOptions`.
reading_options = option_group(
    click.option("--sheet", metavar="NAME", help="The sheet of a workbook that holds the table."),
    click.option("--encoding", metavar="NAME", help="The table's text encoding, if not UTF-8."),
    click.option(
        "--delimiter", metavar="CHAR", help="What separates cells: a character, 'tab' or 'space'."
    ),
    click.option(
        "--header-row",
        type=click.IntRange(min=1),
        metavar="N",
        help="The row that holds the column names, counting from 1.",
    ),
    click.option(
        "--no-header",
        "header",
        is_flag=True,
        callback=lambda _context, _option, given: False if given else None,
        help="The first row is data. The columns are x0, x1, ... unless --names names them.",
    ),
    click.option(
        "--names",
        metavar="A,B,...",
        callback=lambda _context, _option, names: names and [*map(str.strip, names.split(","))],
        help="Column names for a table with no header, or to replace those of --header-row.",
    ),
    click.option(
        "--decimal", type=click.Choice(CHOICES["decimal"]), help="The decimal mark in numbers."
    ),
    click.option("--dates", type=click.Choice(CHOICES["dates"]), help="How to read 03/04/2024."),
    click.option(
        "--earliest-year",
        type=int,
        metavar="YEAR",
        help="Two-digit years fall in the 100 years from this one: with 1930, 65 is 1965.",
    ),
    click.option(
        "--missing", multiple=True, metavar="TEXT", help="A cell that means missing. Repeatable."
    ),
    click.option(
        "--case",
        type=click.Choice(CHOICES["case"]),
        help="Keep Yes and yes as two categories, or merge them.",
    ),
    click.option(
        "--number-duplicates", is_flag=True, help="Read repeated column names as x, x.1, x.2."
    ),
)


def read_options(options: Mapping[str, Any]) -> ReadOptions:
    """Those of a command's keywords that `reading_options` added."""
    return cast(ReadOptions, {name: options[name] for name in ReadOptions.__annotations__})
