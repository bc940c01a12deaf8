"""The `lint` command."""

import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import click

import rulegen
from rulegen.cli.options import STANDARD_SQL, command, options_of
from rulegen.cli.status import FOUND, UNDECIDED
from rulegen.files import write_stdout
from rulegen.ir.model import Model
from rulegen.options import DialectOption, TrainOptions, declarations


@command()
@click.argument("paths", nargs=-1, required=True, type=Path, metavar="PATH...")
@options_of(DialectOption)
@click.option("--fix", is_flag=True, help="Remove the dead arms that repeat an answer, in place.")
@click.option(
    "--format",
    type=click.Choice(["text", "json", "github"]),
    default="text",
    help="github writes annotations for GitHub Actions.",
)
@click.option(
    "--increasing",
    multiple=True,
    metavar="COL",
    help="No answer may fall as COL rises. Repeatable.",
)
@click.option(
    "--decreasing",
    multiple=True,
    metavar="COL",
    help="No answer may rise as COL rises. Repeatable.",
)
@options_of(
    TrainOptions, without=[name for name in declarations(TrainOptions) if name != "ordered"]
)
@click.option("--positive", metavar="LABEL", help="For those two, the label that counts as high.")
def lint(paths: tuple[Path, ...], format: Any, **options: Any) -> None:
    """Find dead arms and holes in SQL and Python rules.

    It checks every CASE and rule-like function under PATH. It exits with 1 if there is an error,
    and otherwise with 3 if anything was skipped.

    \b
    Examples:
      rulegen lint models/ --dialect snowflake
      rulegen lint credit.json --increasing Debt
    """
    result = rulegen.lint(paths, **options)
    write_stdout(result.formatted(format))
    sys.exit(_status(bool(result.errors), bool(result.skipped)))


def check_rules(path: Path, load: Callable[[], Model], options: Mapping[str, Any]) -> int:
    """Print what `optimize --check` finds, and return its exit status.

    Every CASE of a SQL file is checked, unless the options are about one of them.
    """
    from rulegen.analysis.blocks import as_text
    from rulegen.linting.overview import Overview

    overview = Overview(path)
    chooses = any(
        options[key] for key in ("alias", "assume", "assume_from", "decimals", "fill_gaps")
    )
    dialect = options["from_dialect"] or options["dialect"]
    dialect = None if dialect == STANDARD_SQL else dialect
    if chooses or not overview.add_every_case(dialect):
        overview.add_chosen(load(), dialect)
    write_stdout(as_text(overview.blocks()))
    return _status(overview.has_faults, overview.is_partial)


def _status(has_faults: bool, is_partial: bool) -> int:
    return FOUND if has_faults else UNDECIDED if is_partial else 0
