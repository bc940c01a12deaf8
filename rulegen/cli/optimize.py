"""The `optimize` command."""

import logging
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import click

from rulegen.api.transform import optimization_of, with_assumptions
from rulegen.cli.options import assume_option, command, decimals_option, options_of, paths_option
from rulegen.cli.rule_files import check_paths, load_rules, source_dialect, write_rules
from rulegen.cli.status import check_status
from rulegen.errors import RulegenError, plural
from rulegen.files import write_stdout
from rulegen.frontends.found import FoundRules, Unread
from rulegen.frontends.source import read_text
from rulegen.ir.model import Model
from rulegen.linting.checking import FileCheck, kind_of, scanner
from rulegen.linting.findings import LintFinding, lint_model
from rulegen.linting.listing import dead_blocks, gap_blocks
from rulegen.linting.monotonic import Constraints
from rulegen.linting.optimization_report import report_blocks
from rulegen.linting.project import Projects
from rulegen.lower.plan import kept_output
from rulegen.options import EmitOptions, LoadOptions, ReadOptions, given_in
from rulegen.passes.manager import PASS_NAMES, after_runs
from rulegen.present.blocks import Block, as_text
from rulegen.rules.gaps import Gaps, find_gaps

_MOST_FINDINGS_LISTED = 20
_ABOUT_ONE_CASE = ("alias", "assume", "assume_from", "decimals", "fill_gaps")

logger = logging.getLogger("rulegen")


@command()
@click.argument("rules")
@click.option("--passes", metavar="A,B,...", help=f"Run only these: {', '.join(PASS_NAMES)}.")
@assume_option
@click.option(
    "--assume-from",
    metavar="DATA",
    help="Assume this table's ranges, categories, decimal places and absence of missing values.",
)
@decimals_option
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
        is_about_one = any(options[key] for key in _ABOUT_ONE_CASE)
        sys.exit(_check(Path(rules), source_dialect(options), load, is_about_one))
    model = load()
    gaps = find_gaps(model)
    holes = lint_model(model).holes if gaps.regions else []
    output, most = kept_output(options["output"]), None if all else _MOST_FINDINGS_LISTED
    done = optimization_of(model, output, options["passes"])
    # The proved model is written as it is, without running the passes again.
    write_rules(done.after, paths, {**options, "optimize": False})
    for step in done.steps if trace else ():
        from rulegen.rules.diagrams import outline_text

        outline = outline_text(after_runs(model, [step], output), output, brief=not all)
        write_stdout(f"After {step.name}: {outline}\n")
    write_stdout(as_text([*report_blocks(done, most), *_gap_blocks(model, gaps, holes, most)]))
    if not paths:
        logger.info("Nothing was saved. To keep the result, add -o FILE.")


def _check(path: Path, dialect: str | None, load: Callable[[], Model], is_about_one: bool) -> int:
    """Print lint's findings and the gaps, of every CASE unless an option is about one of them."""
    text = "" if kind_of(path) == "model" else read_text(path)
    cases = list(scanner(path, dialect)(text)) if kind_of(path) == "CASE" else []
    left = 0
    if is_about_one or all(isinstance(case, Unread) for case in cases):
        cases, left = [FoundRules(load())], len(cases[1:])
    ignored = Projects().of(path).ignored(path)
    check = FileCheck(path, text, lambda _: cases, ignored, Constraints([], [], None, {}))
    blocks: list[Block] = []
    has_faults, is_partial = False, bool(check.skipped)
    for rules, findings in check.checked:
        model = rules.model
        gaps = find_gaps(model) if check.wants("hole", rules) else Gaps([], 0)
        own = [*dead_blocks(model, findings, None), *_gap_blocks(model, gaps, findings.holes, None)]
        blocks += [f"The CASE on line {rules.span.line}:", *own] if own and cases[1:] else own
        counted = Gaps([], 0) if model.assumptions.gaps_filled else gaps
        has_faults |= bool(counted.regions) or any(not each.guess for each in findings.dead)
        is_partial |= bool(counted.undecided)
    blocks += (f"Line {skip.line} was skipped. {skip.reason}" for skip in check.skipped)
    blocks = blocks or ["No dead branches and no gaps."]
    if left:
        blocks.append(f"Not checked: {plural(left, 'other CASE')} in the file.")
    write_stdout(as_text(blocks))
    return check_status(has_faults, is_partial)


def _gap_blocks(
    model: Model, gaps: Gaps, holes: list[LintFinding], most: int | None
) -> Iterator[Block]:
    yield from gap_blocks(model, gaps, holes, most)
    if gaps.regions and not model.assumptions.gaps_filled:
        yield "If any answer will do in the gaps, --fill-gaps lets the optimiser use them."
