"""The options of every command that takes RULES."""

from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import click

from rulegen.api.importing import load
from rulegen.backends.dialects import DIALECTS
from rulegen.ir.tree import Tree
from rulegen.outputs import PathLike

Command = TypeVar("Command", bound=Callable[..., object])

_STANDARD = "standard"


def dialect_option(command: Command) -> Command:
    return click.option(
        "--dialect",
        type=click.Choice(list(DIALECTS)),
        help="The SQL engine: for writing SQL, and for reading SQL that rulegen did not write.",
    )(command)


_OPTIONS = (
    dialect_option,
    click.option(
        "--from-dialect",
        type=click.Choice([_STANDARD, *DIALECTS]),
        metavar="DIALECT",
        help="Read SQL as this dialect, or as 'standard', whatever --dialect says.",
    ),
    click.option("--alias", metavar="NAME", help="Which CASE to read from a query with several."),
    click.option(
        "--function", metavar="NAME", help="Which function to read from a file with several."
    ),
    click.option(
        "--feature-names",
        metavar="A,B,...",
        callback=lambda _context, _option, names: names and [*map(str.strip, names.split(","))],
        help="Names for columns that the rules know only by position.",
    ),
)


def rules_options(command: Command) -> Command:
    """Add the keywords dialect, from_dialect, alias, function and feature_names."""
    for option in reversed(_OPTIONS):
        command = option(command)
    return command


def load_rules(path: PathLike, options: Mapping[str, Any]) -> Tree:
    """Read RULES. `options` are the command's keywords; those of other decorators are ignored."""
    dialect = options["from_dialect"] or options["dialect"]
    return load(
        path,
        dialect=None if dialect == _STANDARD else dialect,
        alias=options["alias"],
        function=options["function"],
        feature_names=options["feature_names"],
    )
