"""`rulegen diff`."""

import sys
from typing import Any

import click

from rulegen.cli.options import (
    database_options,
    load_rules,
    output_option,
    read_options,
    reading_options,
    rules_options,
    target_option,
    task_option,
)
from rulegen.cli.status import FOUND, UNDECIDED
from rulegen.outputs import write_stdout
from rulegen.solver.search import DEFAULT_BUDGET

_TABLE = ("data", "database", "table", "query", "id", "target", "task")
_COMPARISON = ("output", "tolerance", "budget")
_STATUS = {True: 0, False: FOUND, None: UNDECIDED}


@click.command("diff")
@click.argument("before")
@click.argument("after")
@click.option("--data", metavar="DATA", help="Count the rows of this table that change.")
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
@click.option("--all", "everything", is_flag=True, help="List everything, not the first ten.")
@database_options
@rules_options
@reading_options
def command(before: str, after: str, form: str | None, everything: bool, **options: Any) -> None:
    """Prove that two sets of RULES agree on every row, or show where they do not.

    Exits with 0 if they agree, 1 if they differ, and 3 if it could not decide.

    \b
    Examples:
      rulegen diff old.sql new.sql
      rulegen diff full.json pruned.json --data credit.csv --markdown
      rulegen diff old.json new.json --database sqlite:///bank.db --table loans --id loan
    """
    from rulegen.api.diff import diff

    own = {key: options[key] for key in (*_TABLE, *_COMPARISON)}
    first, second = load_rules(before, options), load_rules(after, options)
    result = diff(first, second, **own, **read_options(options))
    if form == "json":
        write_stdout(result.json())
    else:
        report = result.markdown if form == "markdown" else result.text
        write_stdout(report(None) if everything else report())
    sys.exit(_STATUS[result.same])
