"""The options of every command that writes rules."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import click

from rulegen.backends.dialects import find_dialect
from rulegen.backends.options import FORMS, MODULES, Options
from rulegen.cli.options import no_optimize_option, option_group, output_option
from rulegen.importers.overwriting import check_not_read, check_only_rules
from rulegen.ir.tree import Tree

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
    keys = [key for key in Options.__struct_fields__ if key in options and key != "dialect"]
    return {key: options.pop(key) for key in keys}


def check_paths(paths: Sequence[Path], dialect: str | None) -> None:
    """Refuse, before any long work, files that could not be written after it."""
    from rulegen.api.emitting import format_of

    if "sql" in [format_of(path) for path in paths]:
        find_dialect(dialect)
    check_inputs_kept()
    # What a user's own templates put around the rules is known only once they have run.
    if not click.get_current_context().params["templates"]:
        for path in paths:
            check_only_rules(path, None)


def check_inputs_kept() -> None:
    """Refuse to write over what the running command reads. Only rules may replace rules."""
    from rulegen.api.importing import is_pickle

    given = click.get_current_context().params

    def named(*keys: str) -> list[Path]:
        return [Path(given[key]) for key in keys if given.get(key)]

    rule_files = given.get("paths", ()) if "templates" in given else ()
    outputs = [*given.get("paths", ()), *named("path", "plot")]
    pickles = [source for source in named("source") if is_pickle(source)]
    check_not_read(outputs, [*named("data", "validation", "assume_from", "policy"), *pickles])
    check_not_read([path for path in outputs if path not in rule_files], named("rules", "against"))


def render_files(
    tree: Tree, paths: Iterable[Path], dialect: str | None, **options: Any
) -> dict[Path, str]:
    """The text of each file. Keywords that `writing_options` did not add are ignored."""
    from rulegen.api.emitting import file_text

    chosen = take_writing_options(options)
    return {path: file_text(tree, path, dialect=dialect, **chosen) for path in paths}
