"""`rulegen optimize`."""

import logging
import sys
from pathlib import Path
from typing import Any

import click

from rulegen.cli.options import (
    check_paths,
    load_rules,
    read_options,
    reading_options,
    render_files,
    rules_options,
    writing_options,
)
from rulegen.cli.status import FOUND, UNDECIDED
from rulegen.errors import RulegenError
from rulegen.outputs import write_files, write_stdout
from rulegen.passes.manager import PASSES, rebuilt

_MOST_LISTED = 20


@click.command("optimize")
@click.argument("rules")
@click.option("--passes", metavar="A,B,...", help=f"Run only these: {', '.join(PASSES)}.")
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
@click.option("--all", "everything", is_flag=True, help="List every finding, not the first 20.")
@rules_options
@writing_options
@reading_options
def command(
    rules: str, paths: tuple[Path, ...], check: bool, trace: bool, everything: bool, **options: Any
) -> None:
    """Shrink RULES without changing an answer, prove it, and say what went and why.

    Without -o, it only reports.

    \b
    Examples:
      rulegen optimize shipping.sql --check
      rulegen optimize credit.json --assume "Age >= 18" --decimals Age 0 -o adults.json
    """
    from rulegen.analysis.blocks import as_text
    from rulegen.analysis.lint import Gaps, find_dead_branches, find_gaps
    from rulegen.analysis.optimization_report import check_blocks, gap_blocks, report_blocks
    from rulegen.analysis.show import outline_text
    from rulegen.api.transform import optimization_of, with_assumptions

    if check and paths:
        raise RulegenError("--check writes nothing. Leave out either it or -o.")
    check_paths(paths, options["dialect"])
    model = with_assumptions(
        load_rules(rules, options),
        options["assume"],
        options["assume_from"],
        dict(options["decimals"]),
        options["fill_gaps"],
        read_options(options),
    )
    gaps = find_gaps(model)
    if check:
        dead = find_dead_branches(model)
        write_stdout(as_text(check_blocks(dead, gaps, model)))
        unwanted = Gaps([], 0) if model.assumptions.gaps_filled else gaps
        if dead.findings or unwanted.regions:
            sys.exit(FOUND)
        sys.exit(UNDECIDED if dead.undecided or unwanted.undecided else 0)

    output, most = options["output"], None if everything else _MOST_LISTED
    done = optimization_of(model, output, options["passes"])
    # What was proved is what is written.
    options["optimize"] = False
    write_files(render_files(done.after, paths, **options))
    for step in done.steps if trace else ():
        outline = outline_text(rebuilt(model, step.root, output), output, brief=not everything)
        write_stdout(f"After {step.name}: {outline}\n")
    write_stdout(as_text([*report_blocks(done, most), *gap_blocks(gaps, model, most)]))
    if not paths:
        logging.getLogger("rulegen").info("Nothing was written. To keep the result, add -o FILE.")
