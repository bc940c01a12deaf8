"""The `diff` command."""

import sys
from typing import Any

import click

import rulegen
from rulegen.cli.options import (
    data_option,
    from_dialect_option,
    options_of,
    output_option,
    target_option,
    task_option,
)
from rulegen.cli.rule_files import load_rules
from rulegen.cli.status import FOUND, UNDECIDED
from rulegen.files import write_stdout
from rulegen.options import (
    LoadOptions,
    SourceOptions,
    given_in,
)
from rulegen.solver.search import DEFAULT_BUDGET


@click.command()
@click.argument("before")
@click.argument("after")
@data_option("Count the rows of this table that change.")
@click.option("--id", metavar="COL", help="The table's column that names each row.")
@target_option
@task_option("How to score rules whose answers are all integers.")
@output_option("Compare labels (default), probabilities or rule ids.")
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
    help=f"Search steps to spend on hard questions (default: {DEFAULT_BUDGET}).",
)
@click.option("--json", "form", flag_value="json", help="Print every change as JSON.")
@click.option("--markdown", "form", flag_value="markdown", help="Print for a pull request.")
@click.option("--all", is_flag=True, help="List everything, not the first ten.")
@options_of(SourceOptions, LoadOptions)
@from_dialect_option
def diff(before: str, after: str, form: str | None, all: bool, **options: Any) -> None:
    """Prove that two sets of RULES agree on every row, or show where they do not.

    Exits with 0 if they agree, 1 if they differ, and 3 if it could not decide.

    \b
    Examples:
      rulegen diff old.sql new.sql
      rulegen diff full.json pruned.json --data credit.csv --markdown
      rulegen diff old.json new.json --database sqlite:///bank.db --table loans --id loan
    """
    own = {k: options[k] for k in ("data", "id", "target", "task", "output", "tolerance", "budget")}
    first, second = load_rules(before, options), load_rules(after, options)
    result = rulegen.diff(first, second, **own, **given_in(SourceOptions, options))
    if form == "json":
        write_stdout(result.json())
    else:
        text = result.markdown if form == "markdown" else result.text
        write_stdout(text(None) if all else text())
    sys.exit({True: 0, False: FOUND, None: UNDECIDED}[result.same])
