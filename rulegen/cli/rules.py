"""The options of every command that takes RULES."""

from collections.abc import Mapping
from typing import Any

import click

from rulegen.api.importing import load
from rulegen.backends.dialects import DIALECTS
from rulegen.cli.options import Option, option_group
from rulegen.ir.tree import Tree
from rulegen.outputs import PathLike

_STANDARD = "standard"


dialect_option: Option = click.option(
    "--dialect",
    type=click.Choice(list(DIALECTS)),
    help="The SQL engine: for writing SQL, and for reading SQL that rulegen did not write.",
)


# The keywords that `load_rules` reads.
rules_options = option_group(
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
