"""The `diff` command."""

import sys
from typing import Any

import click

import rulegen
from rulegen.cli.options import (
    command,
    data_option,
    options_of,
    target_option,
    task_option,
)
from rulegen.cli.rule_files import load_rules, other_options
from rulegen.cli.status import FOUND, UNDECIDED
from rulegen.diffing.diff import COMPARED
from rulegen.diffing.diff_report import MOST_LISTED
from rulegen.files import terminal_width, write_stdout
from rulegen.options import LoadOptions, SourceOptions
from rulegen.solver.search import DEFAULT_BUDGET


@command()
@click.argument("before")
@click.argument("after")
@data_option("Count the rows of this table that change.")
@click.option("--id", metavar="COL", help="The table's column that names each row.")
@target_option
@task_option("How to score rules whose answers are all integers.")
@click.option(
    "--output",
    type=click.Choice(COMPARED),
    default="label",
    help="Compare labels (default), the positive class's probability or all, rule ids or scores.",
)
@click.option(
    "--tolerance",
    type=float,
    default=0.0,
    metavar="X",
    help="Amounts or probabilities this close count as equal.",
)
@click.option(
    "--budget",
    type=click.IntRange(min=0),
    default=DEFAULT_BUDGET,
    metavar="N",
    help=f"Give up the proof after this many search steps (default: {DEFAULT_BUDGET}).",
)
@click.option("--json", "form", flag_value="json", help="Print every change as JSON.")
@click.option(
    "--markdown", "form", flag_value="markdown", help="Print as Markdown, for a pull request."
)
@click.option("--all", is_flag=True, help="List everything, not the first ten.")
@options_of(SourceOptions, LoadOptions)
def diff(before: str, after: str, form: str | None, all: bool, **options: Any) -> None:
    """Prove that two sets of rules agree, or show what changed.

    BEFORE and AFTER are models or rule files. Exits with 0 if they agree on every possible row,
    1 if they differ, and 3 if it could not decide.

    \b
    Examples:
      rulegen diff old.sql new.sql
      rulegen diff full.json pruned.json --data credit.csv --markdown
      rulegen diff old.json new.json --database sqlite:///bank.db --table loans --id loan
    """
    first, second = load_rules(before, options), load_rules(after, options)
    result = rulegen.diff(first, second, **other_options(options))
    most = None if all else MOST_LISTED
    if form:
        write_stdout(result.json() if form == "json" else result.markdown(most))
    else:
        write_stdout(result.text(most, terminal_width()))
    sys.exit({True: 0, False: FOUND, None: UNDECIDED}[result.same])
