"""The options of every command that writes rules."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import click

from rulegen.backends.dialects import find_dialect
from rulegen.backends.options import FORMS, MODULES, Options
from rulegen.cli.options import no_optimize_option, option_group, output_option
from rulegen.ir.tree import Tree

# `paths`, and one keyword for each of `rulegen.emit`'s but `dialect`.
writing_options = option_group(
    click.option(
        "-o",
        "paths",
        multiple=True,
        type=click.Path(path_type=Path),
        metavar="FILE",
        help="Write a .json, .py, .sql or .js file. Repeatable.",
    ),
    output_option("What the code gives: the label (default), probabilities or the rule's id."),
    click.option(
        "--name",
        default="decide",
        metavar="NAME",
        help="Of the function (default: decide), view, dbt macro or SELECT column.",
    ),
    no_optimize_option("Write the tree as it is."),
    click.option("--flat", is_flag=True, help="One whole rule a line, for reviewers."),
    click.option(
        "--rename",
        nargs=2,
        multiple=True,
        metavar="OLD NEW",
        help="A column's name where the code runs. Repeatable.",
    ),
    click.option(
        "--form", type=click.Choice(FORMS), default="expression", help="The shape of the SQL."
    ),
    click.option("--label", metavar="LABEL", help="The label that --form where selects."),
    click.option("--from-table", metavar="NAME", help="The table that a SELECT or a view reads."),
    click.option("--table-alias", metavar="NAME", help="Put NAME. before every column in SQL."),
    click.option(
        "--module", type=click.Choice(MODULES), default="esm", help="The kind of JavaScript module."
    ),
    click.option(
        "--templates",
        type=click.Path(exists=True, file_okay=False),
        metavar="DIR",
        help="A folder of your own Jinja templates.",
    ),
)


def take_writing_options(options: dict[str, Any]) -> dict[str, Any]:
    """Move those keywords, but not `dialect`, out of a command's own."""
    keys = [key for key in Options.__struct_fields__ if key in options and key != "dialect"]
    return {key: options.pop(key) for key in keys}


def check_paths(paths: Iterable[Path], dialect: str | None) -> None:
    """Refuse, before any long work, files that could not be written after it."""
    from rulegen.api.emitting import format_of

    if "sql" in [format_of(path) for path in paths]:
        find_dialect(dialect)


def render_files(
    tree: Tree, paths: Iterable[Path], dialect: str | None, **options: Any
) -> dict[Path, str]:
    """The text of each file. Keywords that `writing_options` did not add are ignored."""
    from rulegen.api.emitting import file_text

    chosen = take_writing_options(options)
    return {path: file_text(tree, path, dialect=dialect, **chosen) for path in paths}
