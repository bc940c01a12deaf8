"""The commands. Each imports its work only when it runs, so that the program starts quickly."""

import logging
import shlex
import shutil
import sys
from pathlib import Path
from typing import Any, get_args

import click

import rulegen
from rulegen.cli.evaluate import evaluate
from rulegen.cli.lint import check_rules, lint
from rulegen.cli.options import (
    data_option,
    from_dialect_option,
    no_optimize_option,
    options_of,
    output_option,
    paths_option,
    plot_option,
    target_option,
    task_option,
)
from rulegen.cli.progress import progress_bar
from rulegen.cli.rule_files import check_inputs_kept, check_paths, load_rules, render_files
from rulegen.codegen.targets import TargetName
from rulegen.errors import RulegenError, listing, plural
from rulegen.files import write_files, write_lines, write_stdout
from rulegen.ir.derived import is_derived
from rulegen.ir.model import Model
from rulegen.options import (
    EmitOptions,
    LoadOptions,
    PruneOptions,
    PruningMethod,
    ReadOptions,
    ShowFormat,
    SourceOptions,
    TrainOptions,
    given_in,
)
from rulegen.passes.manager import PASS_NAMES
from rulegen.solver.search import DEFAULT_BUDGET

# Exit statuses. FOUND is for a difference, a disagreement, a dead branch or a gap.
FOUND, UNDECIDED = 1, 3

_MOST_RULES_SHOWN = 40
_MOST_FINDINGS_LISTED = 20

logger = logging.getLogger("rulegen")


@click.command()
@click.argument("data", type=Path, required=False)
@click.option("--target", metavar="COL", help="The column to predict. Optional with --teacher.")
@paths_option()
@plot_option
@options_of(TrainOptions, EmitOptions)
def train(data: Path | None, target: str | None, paths: tuple[Path, ...], **options: Any) -> None:
    """Learn rules from a table. Without -o, print them.

    \b
    Examples:
      rulegen train credit.csv --target Status -o credit.json -o credit.sql --dialect postgres
      rulegen train --database postgres://ann@db/bank --table loans --target status -o loans.json
    """
    from rulegen.reporting.summary import training_summary

    check_paths(paths, options)
    chosen = given_in(TrainOptions, {**options, "curve": bool(options["plot"])})
    with progress_bar("Training") as progress:
        model = rulegen.train(data, target, progress=progress, scored=True, **chosen)
    write_files(render_files(model, paths, options))
    if not paths and model.n_rules <= _MOST_RULES_SHOWN:
        write_stdout(f"{rulegen.show(model).rstrip()}\n\n")
    table = shlex.quote(str(data)) if data else "..."
    _write_summary(training_summary(model, options["output"], table), saved=bool(paths))


@click.command()
@click.argument("rules", type=Path)
@data_option("Training rows: for counts and folds.")
@target_option
@click.option(
    "--method",
    "prune",
    type=click.Choice(get_args(PruningMethod)),
    help="Default: what the other options imply.",
)
@paths_option()
@plot_option
@options_of(PruneOptions, EmitOptions, LoadOptions)
@from_dialect_option
def prune(
    rules: Path, data: Path | None, target: str | None, paths: tuple[Path, ...], **options: Any
) -> None:
    """Make rules smaller, at the price of changing some answers.

    \b
    Examples:
      rulegen prune full.json --max-leaves 10 -o small.json
      rulegen prune full.json --data credit.csv --select 1se --plot path.png -o small.json
    """
    from rulegen.learn.config import checked_options
    from rulegen.learn.prune_model import prune_model
    from rulegen.reporting.summary import pruning_summary

    check_paths(paths, options)
    chosen = checked_options({**options, "curve": bool(options["plot"])})
    pruned = prune_model(load_rules(rules, options), chosen, data, target)
    lines = pruning_summary(*pruned)
    write_files(render_files(pruned.after, paths, options))
    _write_summary(lines, saved=bool(paths))


def _write_summary(lines: list[str], saved: bool) -> None:
    write_lines(lines if saved else [*lines, "Nothing was saved; -o FILE does that."])


@click.command()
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
@from_dialect_option
def optimize(
    rules: str, paths: tuple[Path, ...], check: bool, trace: bool, all: bool, **options: Any
) -> None:
    """Shrink RULES without changing an answer, prove it, and say what went and why.

    Without -o, it only reports.

    \b
    Examples:
      rulegen optimize shipping.sql --check
      rulegen optimize credit.json --assume "Age >= 18" --decimals Age 0 -o adults.json
    """
    from rulegen.analysis.blocks import as_text
    from rulegen.analysis.lint import find_gaps
    from rulegen.analysis.optimization_report import gap_blocks, report_blocks
    from rulegen.analysis.show import outline_text
    from rulegen.api.transform import optimization_of, with_assumptions
    from rulegen.passes.manager import after_runs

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
        sys.exit(check_rules(Path(rules), load, options))
    model = load()
    gaps = find_gaps(model)
    output, most = options["output"], None if all else _MOST_FINDINGS_LISTED
    done = optimization_of(model, output, options["passes"])
    # The proved model is written as it is, without running the passes again.
    write_files(render_files(done.after, paths, {**options, "optimize": False}))
    for step in done.steps if trace else ():
        outline = outline_text(after_runs(model, [step], output), output, brief=not all)
        write_stdout(f"After {step.name}: {outline}\n")
    write_stdout(as_text([*report_blocks(done, most), *gap_blocks(gaps, model, most)]))
    if not paths:
        logger.info("Nothing was written. To keep the result, add -o FILE.")


@click.command()
@click.argument("rules")
@click.option(
    "--to", type=click.Choice(get_args(TargetName)), help="Print the code in this language."
)
@paths_option()
@options_of(LoadOptions, EmitOptions)
@from_dialect_option
def emit(rules: str, to: TargetName | None, paths: tuple[Path, ...], **options: Any) -> None:
    """Write RULES as Python, JavaScript or SQL.

    \b
    Examples:
      rulegen emit credit.json -o credit.py -o credit.js
      rulegen emit credit.json --to sql --dialect postgres --form view --from-table loans
    """
    if bool(to) == bool(paths):
        raise RulegenError("Give either -o FILE, or --to python, sql or javascript to print code.")
    check_paths(paths, options)
    model = load_rules(rules, options)
    if to:
        write_stdout(rulegen.emit(model, to, **given_in(EmitOptions, options)))
    else:
        write_files(render_files(model, paths, options))


@click.command()
@click.argument("rules")
@click.option(
    "--format",
    type=click.Choice(get_args(ShowFormat)),
    default="rules",
    help="Plain words (default) or Markdown, exact SQL, an indented tree, data, or a flowchart.",
)
@click.option("--tree", "shortcut", flag_value="tree", help="Short for --format tree.")
@click.option("--json", "shortcut", flag_value="json", help="Short for --format json.")
@output_option("Show the label (default) or the probabilities of each rule.")
@no_optimize_option
@click.option("--all", is_flag=True, help="List every value of a long list, and every tree.")
@options_of(LoadOptions)
@from_dialect_option
def show(rules: str, format: ShowFormat, shortcut: ShowFormat | None, **options: Any) -> None:
    """Print RULES, riskiest first, each with its id and its training rows.

    \b
    Examples:
      rulegen show credit.json
      rulegen show credit.json --format graphviz | dot -Tsvg > credit.svg
    """
    own = {key: options[key] for key in ("output", "optimize", "all")}
    if sys.stdout.isatty():
        own["width"] = shutil.get_terminal_size().columns
    write_stdout(rulegen.show(load_rules(rules, options), format=shortcut or format, **own))


@click.command()
@click.argument("rules", type=Path)
@click.argument("data", type=Path, required=False)
@paths_option("Write a .csv, .tsv, .csv.gz, .parquet or .xlsx file, not standard output.")
@click.option(
    "--raw-cells",
    is_flag=True,
    help="In CSV and TSV, do not escape text that a spreadsheet would run as a formula.",
)
@output_option("The label, probabilities too, the rule's id, or a sum of trees' score or points.")
@click.option("--explain", is_flag=True, help="Add each row's rule, or a sum of trees' reasons.")
@click.option("--prefix", default="", help="Start the names of the new columns with this.")
@click.option("--into", metavar="NAME", help="Write a new table in the database.")
@click.option("--view", metavar="NAME", help="Make a view in the database.")
@click.option("--replace", is_flag=True, help="Let --into or --view replace one of that name.")
@options_of(SourceOptions, LoadOptions)
@from_dialect_option
def predict(
    rules: Path, data: Path | None, paths: tuple[Path, ...], raw_cells: bool, **options: Any
) -> None:
    """Answer every row of a table.

    Writes DATA's cells as they were, and a column named prediction. DATA may be larger than
    memory, or - for standard input.

    \b
    Examples:
      rulegen predict credit.json applicants.csv --explain -o decisions.csv
      rulegen predict credit.json --database sqlite:///bank.db --table loans --into decisions
    """
    from rulegen.db.location import destination_of, locate
    from rulegen.runtime.streaming import predict_to_files

    check_inputs_kept()
    reading = given_in(ReadOptions, options)
    location = locate(data, given_in(SourceOptions, options), reading)
    destination = destination_of(location, options["into"], options["view"], options["replace"])
    if destination and paths:
        raise RulegenError(f"Write either files (-o) or a {destination.what}, not both.")
    model = load_rules(rules, options)
    output, explain, prefix = options["output"], options["explain"], options["prefix"]
    if location:
        from rulegen.db.predicting import predict_in

        predict_in(model, location, output, explain, prefix, destination, paths, raw_cells)
    else:
        predict_to_files(model, data, paths, output, explain, prefix, reading, raw_cells)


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


@click.command()
@click.argument("rules")
@click.argument("files", nargs=-1, required=True, metavar="FILE...")
@data_option("Try this table's rows as well, with their cells as they are.")
@click.option(
    "--database",
    multiple=True,
    metavar="URL",
    help="Where to run SQL of that dialect. Needed for PostgreSQL and MySQL. Repeatable.",
)
@output_option("What a file gives, if it has no rulegen header.")
@click.option(
    "--name", default="decide", metavar="NAME", help="The function of a file with no header."
)
@options_of(LoadOptions, ReadOptions)
@from_dialect_option
def verify(rules: str, files: tuple[str, ...], **options: Any) -> None:
    """Run deployed .py, .js and .sql files, and compare their answers with RULES.

    The rows reach every rule, sit on and beside every threshold, and hold missing values and unseen
    categories. Exits 1 if a file disagrees or does not run. This runs the files, so give it only
    files that you trust.

    \b
    Example:
      rulegen verify credit.json credit.py credit.js credit.sql --data credit.csv
    """
    own = {key: options[key] for key in ("data", "database", "dialect", "output", "name")}
    if Path(rules).suffix.lower() == ".sql" and not (options["dialect"] or options["from_dialect"]):
        options["from_dialect"] = _dialect_read_in(rules, files)
    model = load_rules(rules, options)
    found = rulegen.verify(model, files, **own, **given_in(ReadOptions, options))
    write_stdout(f"{found}\n")
    sys.exit(0 if found.ok else FOUND)


def _dialect_read_in(rules: str, files: tuple[str, ...]) -> str | None:
    """The same SQL means different things to different engines, so read it as `emit` did."""
    from rulegen.frontends.source import GeneratedComments, read_text

    texts = (read_text(Path(file), limited=False) for file in files)
    named = {GeneratedComments(text).source_dialect() for text in texts} - {None}
    if len(named) != 1 or GeneratedComments(read_text(Path(rules))).options is not None:
        return None
    dialect = named.pop()
    logger.info(
        f"Reading {rules} as {dialect} SQL, as the files' headers say that their rules were read. "
        "--from-dialect changes that."
    )
    return dialect


@click.command("import")
@click.argument("source", type=Path)
@click.option("--target", metavar="NAME", help="The name of what the rules decide.")
@click.option(
    "--boolean",
    "booleans",
    multiple=True,
    metavar="COL",
    help="A true/false column that a fitted model reads as 0 and 1. Repeatable.",
)
@data_option("Rows that give a fitted model's types, and check its rules.")
@paths_option()
@options_of(LoadOptions, EmitOptions, ReadOptions)
@from_dialect_option
def import_(
    source: Path, paths: tuple[Path, ...], target: str | None, data: Path | None, **options: Any
) -> None:
    """Bring in a fitted model, Python rules or a SQL CASE.

    SOURCE is Python (.py, .txt) or SQL (.sql), which is only parsed; a file saved by XGBoost,
    LightGBM or CatBoost; or a pickle or joblib file (.pkl, .pickle, .joblib) of a fitted tree,
    forest, boosted model or Pipeline. Opening a pickle runs code that it holds: import only one
    that you trust.

    \b
    Examples:
      rulegen import pipeline.joblib --data credit.parquet -o credit.json
      rulegen import orders.sql --alias carrier --dialect postgres -o carrier.json
    """
    from rulegen.api.io import import_fitted_file, is_fitted_file

    if not paths:
        raise RulegenError("Say where the rules should go, as in: -o model.json")
    check_paths(paths, options)
    if is_fitted_file(source):
        names, booleans = options["feature_names"], options["booleans"]
        model = import_fitted_file(source, names, booleans, data, **given_in(ReadOptions, options))
    elif data is not None:
        raise RulegenError(
            "--data is for a fitted model. To check other rules on rows, use rulegen verify."
        )
    else:
        model = load_rules(source, options)
    model = model.replace(target=target or model.target)
    write_files(render_files(model, paths, options))
    size = plural(len(model.trees), "tree") if model.is_additive else plural(model.n_rules, "rule")
    logger.info(f"Imported {size} with {plural(model.n_tests, 'test')} from {source.name}.")
    if opaque := [
        feature.name for feature in model.features if feature.opaque and not is_derived(feature)
    ]:
        logger.info(f"Kept as SQL, which no other target can run: {listing(opaque)}.")


@click.command()
@click.argument("rules")
@click.argument("policy", type=Path)
@data_option("Count the rows that each override changes.")
@paths_option()
@options_of(LoadOptions, EmitOptions, ReadOptions)
@from_dialect_option
def override(
    rules: str, policy: Path, paths: tuple[Path, ...], data: Path | None, **options: Any
) -> None:
    """Put the overrides of a TOML file, POLICY, ahead of RULES.

    The first that matches a row gives its answer. Pruning never removes one, and its reason is a
    comment in the emitted code.

    \b
      [[override]]
      when = "Age < 21 AND Amount > 2000"
      answer = "bad"
      reason = "No large loans to under-21s"

    \b
    Example:
      rulegen override credit.json policy.toml --data credit.csv -o final.json
    """
    from rulegen.api.transform import override_with_effects

    if not (paths or data):
        raise RulegenError("Give -o FILE to save the result, or --data DATA to see its effect.")
    check_paths(paths, options)
    original, reading = load_rules(rules, options), given_in(ReadOptions, options)
    model, effects = override_with_effects(original, policy, data, reading)
    write_files(render_files(model, paths, options))
    write_lines(effects)
    if paths:
        logger.info(f"Put {model.origin.steps[-1]} ahead of the rules.")


@click.command()
@click.argument("rules")
@click.option("-o", "path", required=True, metavar="FILE", help="The .html file to write.")
@click.option("--against", metavar="RULES", help="Earlier rules to compare with.")
@data_option("Measure the rules on this table.")
@target_option
@task_option("Whether imported rules that answer integers give classes or amounts.")
@click.option("--id", metavar="COL", help="The column of --data that names the rows that change.")
@click.option("--title", metavar="TEXT", help="The report's heading.")
@no_optimize_option
@click.option("--all", is_flag=True, help="List every difference and removal, not the first fifty.")
@options_of(LoadOptions, ReadOptions)
@from_dialect_option
def report(rules: str, path: str, against: str | None, **options: Any) -> None:
    """Write a report on RULES for a reviewer: one HTML file that works offline.

    \b
    Examples:
      rulegen report credit.json -o report.html
      rulegen report pruned.json --against full.json --data credit.csv -o report.html
    """
    from rulegen.api.report import check_suffix

    check_suffix(path)
    check_inputs_kept()
    model = load_rules(rules, options)
    earlier = None if against is None else load_rules(against, options)
    names = ("data", "target", "task", "id", "title", "dialect", "optimize", "all")
    own = {key: options[key] for key in names}
    rulegen.report(model, path, against=earlier, **own, **given_in(ReadOptions, options))


# In the order of --help.
COMMANDS = (
    train,
    prune,
    optimize,
    emit,
    show,
    predict,
    evaluate,
    diff,
    lint,
    verify,
    import_,
    override,
    report,
)
