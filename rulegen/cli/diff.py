"""The `diff` command."""

import sys
from typing import TYPE_CHECKING, Any

import click

import rulegen
from rulegen.cli.options import (
    assume_option,
    command,
    data_option,
    decimals_option,
    options_of,
    target_option,
    task_option,
)
from rulegen.cli.rule_files import source_dialect
from rulegen.cli.status import FOUND, UNDECIDED
from rulegen.diffing.diff import COMPARED, Diff
from rulegen.diffing.diff_report import MOST_LISTED
from rulegen.files import terminal_width, write_stdout
from rulegen.options import LoadOptions, SourceOptions
from rulegen.present.annotations import annotation
from rulegen.solver.search import DEFAULT_BUDGET

if TYPE_CHECKING:
    from rulegen.revisions.files_diff import FilesDiff


@command()
@click.argument("sides", nargs=-1, metavar="BEFORE AFTER | [PATH...]")
@click.option(
    "--git",
    metavar="REV",
    help="Compare the working tree with this revision, or two revisions: OLD..NEW or OLD...NEW.",
)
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
@assume_option
@decimals_option
@click.option(
    "--format",
    type=click.Choice(["text", "json", "markdown", "github"]),
    default="text",
    help="github writes annotations for GitHub Actions.",
)
@click.option("--json", "form", flag_value="json", help="Print every change as JSON.")
@click.option(
    "--markdown", "form", flag_value="markdown", help="Print as Markdown, for a pull request."
)
@click.option("--all", is_flag=True, help="List everything, not the first ten.")
@options_of(SourceOptions, LoadOptions)
def diff(sides: tuple[str, ...], form: str | None, format: str, all: bool, **options: Any) -> None:
    """Prove that two sets of rules agree, or show what changed.

    BEFORE and AFTER are models, rule files or folders. With --git, it compares every CASE and rule
    function that changed under PATH. Exits with 0 if they agree on every possible row, 1 if they
    differ, and 3 if it could not decide.

    \b
    Examples:
      rulegen diff old.sql new.sql
      rulegen diff --git main models/ --markdown
      rulegen diff full.json pruned.json --data credit.csv --markdown
      rulegen diff old.json new.json --database sqlite:///bank.db --table loans --id loan
    """
    chosen = {key: x for key, x in options.items() if x is not None and key != "from_dialect"}
    chosen |= {"dialect": source_dialect(options), "decimals": dict(options["decimals"])}
    result: Diff | FilesDiff = rulegen.diff(sides, **chosen)
    most, format = None if all else MOST_LISTED, form or format
    if format == "text":
        write_stdout(result.text(most, terminal_width()))
    elif format != "github":
        write_stdout(result.json() if format == "json" else result.markdown(most))
    elif isinstance(result, Diff):
        level = "notice" if result.same else "warning"
        write_stdout(annotation(level, sides[1], 1, 1, "diff", result.text(most)) + "\n")
    else:
        write_stdout(result.annotations(most))
    sys.exit({True: 0, False: FOUND, None: UNDECIDED}[result.same])
