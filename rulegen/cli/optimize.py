"""The `optimize` command."""

import logging
import sys
from pathlib import Path
from typing import Any

import click

from rulegen.api.transform import optimization_of, with_assumptions
from rulegen.cli.options import command, options_of, paths_option
from rulegen.cli.rule_files import check_paths, load_rules, source_dialect, write_rules
from rulegen.cli.status import check_status
from rulegen.errors import RulegenError
from rulegen.files import write_stdout
from rulegen.ir.model import Model
from rulegen.linting.lint import find_gaps
from rulegen.linting.optimization_report import gap_blocks, report_blocks
from rulegen.options import EmitOptions, LoadOptions, ReadOptions, given_in
from rulegen.passes.manager import PASS_NAMES, after_runs
from rulegen.present.blocks import as_text

_MOST_FINDINGS_LISTED = 20
_ABOUT_ONE_CASE = ("alias", "assume", "assume_from", "decimals", "fill_gaps")

logger = logging.getLogger("rulegen")


@command()
@click.argument("rules")
@click.option("--passes", metavar="A,B,...", help=f"Run only these: {', '.join(PASS_NAMES)}.")
@click.option(
    "--assume", multiple=True, metavar="SQL", help="A condition that every row meets. Repeatable."
)
@click.option(
    "--assume-from",
    metavar="DATA",
    help="Assume this table's ranges, categories, decimal places and absence of missing values.",
)
@click.option(
    "--decimals",
    type=(str, int),
    multiple=True,
    metavar="COL N",
    help="Assume that COL has at most N decimal places; 0 for whole numbers. Repeatable.",
)
@click.option("--fill-gaps", is_flag=True, help="Assume that any answer will do in a gap.")
@click.option("--check", is_flag=True, help="List only dead branches and gaps; exit 1 on any.")
@click.option("--trace", is_flag=True, help="Print the tree after each pass that changes it.")
@click.option("--all", is_flag=True, help="List every finding, not the first 20.")
@paths_option()
@options_of(LoadOptions, EmitOptions, ReadOptions)
def optimize(
    rules: str, paths: tuple[Path, ...], check: bool, trace: bool, all: bool, **options: Any
) -> None:
    """Shrink RULES without changing an answer, and prove it.

    Lists what was removed and why. Without -o, nothing is saved.

    \b
    Examples:
      rulegen optimize shipping.sql --check
      rulegen optimize credit.json --assume "Age >= 18" --decimals Age 0 -o adults.json
    """
    if check and paths:
        raise RulegenError("--check writes nothing. Leave out either it or -o.")
    check_paths(paths, options)

    def load() -> Model:
        return with_assumptions(
            load_rules(rules, options),
            options["assume"],
            options["assume_from"],
            dict(options["decimals"]),
            options["fill_gaps"],
            given_in(ReadOptions, options),
        )

    if check:
        from rulegen.linting.optimize_check import OptimizeCheck

        # Every CASE of a SQL file is checked, unless an option is about one of them.
        found, dialect = OptimizeCheck(Path(rules)), source_dialect(options)
        if any(options[key] for key in _ABOUT_ONE_CASE) or not found.add_every_case(dialect):
            found.add_chosen(load(), dialect)
        write_stdout(as_text(found.blocks()))
        sys.exit(check_status(found.has_faults, found.is_partial))
    model = load()
    gaps = find_gaps(model)
    output, most = options["output"], None if all else _MOST_FINDINGS_LISTED
    done = optimization_of(model, output, options["passes"])
    # The proved model is written as it is, without running the passes again.
    write_rules(done.after, paths, {**options, "optimize": False})
    for step in done.steps if trace else ():
        from rulegen.rules.diagrams import outline_text

        outline = outline_text(after_runs(model, [step], output), output, brief=not all)
        write_stdout(f"After {step.name}: {outline}\n")
    write_stdout(as_text([*report_blocks(done, most), *gap_blocks(gaps, model, most)]))
    if not paths:
        logger.info("Nothing was saved. To keep the result, add -o FILE.")
