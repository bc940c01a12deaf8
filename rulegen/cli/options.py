"""The options that several commands share, and what is done with them."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, cast

import click

from rulegen.api.io import load
from rulegen.codegen.emit_options import FORMS, MODULES, EmitOptions
from rulegen.data.read_options import CHOICES, ReadOptions
from rulegen.errors import RulegenError
from rulegen.frontends.overwriting import check_not_read, check_only_rules
from rulegen.ir.model import TASKS, Model
from rulegen.ir.outputs import OUTPUTS
from rulegen.learn.pruning.options import RISKS, SELECTIONS
from rulegen.outputs import PathLike, write_lines
from rulegen.syntax.dialects import DIALECTS, find_dialect

Command = Callable[..., None]
Option = Callable[[Command], Command]

target_option: Option = click.option(
    "--target", metavar="COL", help="The label column, if the rules do not name it."
)


def option_group(*options: Option) -> Option:
    """One decorator that adds them all, in this order in --help."""

    def add_to(command: Command) -> Command:
        for option in reversed(options):
            command = option(command)
        return command

    return add_to


def output_option(help: str) -> Option:
    return click.option("--output", type=click.Choice(OUTPUTS), default="label", help=help)


def task_option(help: str | None = None) -> Option:
    return click.option("--task", type=click.Choice(TASKS), help=help)


def no_optimize_option(help: str) -> Option:
    return click.option("--no-optimize", "optimize", flag_value=False, default=True, help=help)


database_options = option_group(
    click.option(
        "--database",
        metavar="URL",
        help="Work inside sqlite:///FILE, duckdb://, postgres://, mysql:// or spark://.",
    ),
    click.option(
        "--table", metavar="NAME", help="The table there. DuckDB and Spark also take Parquet paths."
    ),
    click.option("--query", metavar="SQL", help="A SELECT to read in place of --table."),
)


# One keyword for each of `ReadOptions`.
reading_options = option_group(
    click.option("--sheet", metavar="NAME", help="The sheet of a workbook that holds the table."),
    click.option("--encoding", metavar="NAME", help="The table's text encoding, if not UTF-8."),
    click.option(
        "--delimiter", metavar="CHAR", help="What separates cells: a character, 'tab' or 'space'."
    ),
    click.option(
        "--header-row",
        type=click.IntRange(min=1),
        metavar="N",
        help="The row that holds the column names, counting from 1.",
    ),
    click.option(
        "--no-header",
        "header",
        is_flag=True,
        callback=lambda _context, _option, given: False if given else None,
        help="The first row is data. The columns are x0, x1, ... unless --names names them.",
    ),
    click.option(
        "--names",
        metavar="A,B,...",
        callback=lambda _context, _option, names: names and [*map(str.strip, names.split(","))],
        help="Column names for a table with no header, or to replace those of --header-row.",
    ),
    click.option(
        "--decimal", type=click.Choice(CHOICES["decimal"]), help="The decimal mark in numbers."
    ),
    click.option("--dates", type=click.Choice(CHOICES["dates"]), help="How to read 03/04/2024."),
    click.option(
        "--earliest-year",
        type=int,
        metavar="YEAR",
        help="Two-digit years fall in the 100 years from this one: with 1930, 65 is 1965.",
    ),
    click.option(
        "--missing", multiple=True, metavar="TEXT", help="A cell that means missing. Repeatable."
    ),
    click.option(
        "--case",
        type=click.Choice(CHOICES["case"]),
        help="Keep Yes and yes as two categories, or merge them.",
    ),
    click.option(
        "--number-duplicates", is_flag=True, help="Read repeated column names as x, x.1, x.2."
    ),
)


def read_options(options: Mapping[str, Any]) -> ReadOptions:
    """Those of a command's keywords that `reading_options` added."""
    return cast(ReadOptions, {name: options[name] for name in ReadOptions.__annotations__})


_STANDARD = "standard"


dialect_option: Option = click.option(
    "--dialect",
    type=click.Choice(list(DIALECTS)),
    help="The SQL engine: for writing SQL, and for reading SQL that rulegen did not write.",
)


# The keywords that `load_rules` reads.
rules_options = option_group(
    dialect_option,
    click.option(
        "--from-dialect",
        type=click.Choice([_STANDARD, *DIALECTS]),
        metavar="DIALECT",
        help="Read SQL as this dialect, or as 'standard', whatever --dialect says.",
    ),
    click.option("--alias", metavar="NAME", help="Which CASE to read from a query with several."),
    click.option(
        "--function", metavar="NAME", help="Which function to read from a file with several."
    ),
    click.option(
        "--feature-names",
        metavar="A,B,...",
        callback=lambda _context, _option, names: names and [*map(str.strip, names.split(","))],
        help="Names for columns that the rules know only by position.",
    ),
)


def load_rules(path: PathLike, options: Mapping[str, Any]) -> Model:
    """Read RULES. `options` are the command's keywords; those of other decorators are ignored."""
    dialect = options["from_dialect"] or options["dialect"]
    return load(
        path,
        dialect=None if dialect == _STANDARD else dialect,
        alias=options["alias"],
        function=options["function"],
        feature_names=options["feature_names"],
    )


# `paths`, and one keyword for each of `rulegen.emit`'s but `dialect`.
writing_options = option_group(
    click.option(
        "-o",
        "paths",
        multiple=True,
        type=click.Path(path_type=Path),
        metavar="FILE",
        help="Write a .json, .py, .sql or .js file. Repeatable.",
    ),
    output_option("What the code gives: the label (default), probabilities or the rule's id."),
    click.option(
        "--name",
        default="decide",
        metavar="NAME",
        help="Of the function (default: decide), view, dbt macro or SELECT column.",
    ),
    no_optimize_option("Write the tree as it is."),
    click.option("--flat", is_flag=True, help="One whole rule a line, for reviewers."),
    click.option(
        "--rename",
        nargs=2,
        multiple=True,
        metavar="OLD NEW",
        help="A column's name where the code runs. Repeatable.",
    ),
    click.option(
        "--form", type=click.Choice(FORMS), default="expression", help="The shape of the SQL."
    ),
    click.option("--label", metavar="LABEL", help="The label that --form where selects."),
    click.option("--from-table", metavar="NAME", help="The table that a SELECT or a view reads."),
    click.option("--table-alias", metavar="NAME", help="Put NAME. before every column in SQL."),
    click.option(
        "--module", type=click.Choice(MODULES), default="esm", help="The kind of JavaScript module."
    ),
    click.option(
        "--templates",
        type=click.Path(exists=True, file_okay=False),
        metavar="DIR",
        help="A folder of your own Jinja templates.",
    ),
)


def take_writing_options(options: dict[str, Any]) -> dict[str, Any]:
    """Move those keywords, but not `dialect`, out of a command's own."""
    keys = [key for key in EmitOptions.__struct_fields__ if key in options and key != "dialect"]
    return {key: options.pop(key) for key in keys}


def check_paths(paths: Sequence[Path], dialect: str | None) -> None:
    """Refuse, before any long work, files that could not be written after it."""
    from rulegen.api.io import format_of

    if "sql" in [format_of(path) for path in paths]:
        find_dialect(dialect)
    check_inputs_kept()
    # What a user's own templates put around the rules is known only once they have run.
    if not click.get_current_context().params["templates"]:
        for path in paths:
            check_only_rules(path, None)


def check_inputs_kept() -> None:
    """Refuse to write over what the running command reads. Only rules may replace rules."""
    from rulegen.api.io import is_pickle

    given = click.get_current_context().params

    def named(*keys: str) -> list[Path]:
        return [Path(given[key]) for key in keys if given.get(key)]

    rule_files = given.get("paths", ()) if "templates" in given else ()
    outputs = [*given.get("paths", ()), *named("path", "plot")]
    pickles = [source for source in named("source") if is_pickle(source)]
    check_not_read(outputs, [*named("data", "validation", "assume_from", "policy"), *pickles])
    check_not_read([path for path in outputs if path not in rule_files], named("rules", "against"))


def render_files(
    model: Model, paths: Iterable[Path], dialect: str | None, **options: Any
) -> dict[Path, str]:
    """The text of each file. Keywords that `writing_options` did not add are ignored."""
    from rulegen.api.io import file_text

    chosen = take_writing_options(options)
    return {path: file_text(model, path, dialect=dialect, **chosen) for path in paths}


def _count(name: str, text: str) -> Option:
    return click.option(name, type=int, metavar="N", help=text)


def _amount(name: str, text: str) -> Option:
    return click.option(name, type=float, metavar="X", help=text)


def _plot_path(_context: object, _option: object, path: Path | None) -> Path | None:
    if path and path.suffix.lower() not in (".png", ".pdf"):
        raise click.BadParameter("name a .png or .pdf file.")
    return path


sizing_options = option_group(
    task_option(),
    click.option("--weight", metavar="COL", help="The column of row weights."),
    click.option(
        "--class-weight", type=click.Choice(["balanced"]), help="Give every class equal weight."
    ),
    _count("--max-depth", "At most N tests in a row."),
    _count("--max-leaves", "The best tree of at most N rules."),
    _count("--max-nodes", "At most N nodes, largest gain first."),
    _count("--min-samples-split", "Split only nodes of N rows or more."),
    _count("--min-samples-leaf", "Leave at least N rows in every leaf."),
    _amount("--min-gain", "Split only to lower the tree's impurity by X or more."),
    _amount("--min-impurity", "Split only nodes of impurity X or more."),
    _amount("--min-std-ratio", "Stop below X times the label's standard deviation."),
    _amount("--alpha", "Cost-complexity: the price of a leaf."),
    click.option("--risk", type=click.Choice(RISKS), help="What alpha is weighed against."),
    _count("--folds", "Folds of cross-validation."),
    click.option("--select", type=click.Choice(SELECTIONS), help="How the folds choose alpha."),
    click.option("--validation", type=Path, metavar="DATA", help="Rows to prune against."),
    _amount("--holdout", "Prune against this share of the rows, held out."),
    _amount("--confidence", "Pessimistic: lower prunes more (default: 0.25)."),
    click.option(
        "--plot", type=Path, metavar="FILE", callback=_plot_path, help="Draw the pruning curve."
    ),
    _count("--seed", "For drawing folds (default: 0)."),
    _count("--threads", "Default: one for each core."),
)


def plot_file(model: Model, path: Path | None) -> dict[Path, bytes]:
    if path is None:
        return {}
    if not model.origin.curve:
        raise RulegenError("--plot draws the path of cost-complexity pruning. Choose that method.")
    from rulegen.reporting.plot import plot

    return {path: plot(model, path.suffix[1:].lower())}


def write_summary(lines: list[str], saved: bool) -> None:
    write_lines(lines if saved else [*lines, "Nothing was saved; -o FILE does that."])
