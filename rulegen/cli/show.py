"""The `show` command."""

import sys
from typing import Any, get_args

import click

import rulegen
from rulegen.cli.options import (
    from_dialect_option,
    no_optimize_option,
    options_of,
    output_option,
)
from rulegen.cli.rule_files import load_rules
from rulegen.files import write_stdout
from rulegen.options import (
    LoadOptions,
    ShowFormat,
)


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
        import shutil

        own["width"] = shutil.get_terminal_size().columns
    write_stdout(rulegen.show(load_rules(rules, options), format=shortcut or format, **own))
