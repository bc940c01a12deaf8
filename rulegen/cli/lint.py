"""The `lint` command."""

import sys
from pathlib import Path
from typing import Any

import click

import rulegen
from rulegen.cli.options import command, options_of
from rulegen.cli.status import check_status
from rulegen.files import write_stdout
from rulegen.options import DialectOption, TreeOptions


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
@options_of(TreeOptions, only="ordered")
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
    sys.exit(check_status(bool(result.errors), bool(result.skipped)))
