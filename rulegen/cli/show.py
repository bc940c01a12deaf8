"""The `show` command."""

from typing import Any, get_args

import click

import rulegen
from rulegen.cli.options import command, no_optimize_option, options_of
from rulegen.cli.rule_files import load_rules, other_options
from rulegen.files import terminal_width, write_stdout
from rulegen.ir.outputs import Output
from rulegen.options import LoadOptions, ShowFormat
from rulegen.present.blocks import DEFAULT_WIDTH


@command()
@click.argument("rules")
@click.option(
    "--format",
    type=click.Choice(get_args(ShowFormat)),
    default="rules",
    help="rules (the default) and markdown are plain words. sql, tree, csv and json have the "
    "exact conditions. mermaid and graphviz draw a flowchart.",
)
@click.option("--tree", "shortcut", flag_value="tree", help="Short for --format tree.")
@click.option("--json", "shortcut", flag_value="json", help="Short for --format json.")
@click.option(
    "--output",
    type=click.Choice(get_args(Output)),
    default="label",
    help="List the rules for labels (default), or the finer ones for probabilities.",
)
@no_optimize_option
@click.option(
    "--all", is_flag=True, help="Give every value of a long list, every digit and every tree."
)
@options_of(LoadOptions)
def show(rules: str, format: ShowFormat, shortcut: ShowFormat | None, **options: Any) -> None:
    """Print RULES in plain words, riskiest first.

    Each rule has its id and the number of its training rows.

    \b
    Examples:
      rulegen show credit.json
      rulegen show credit.json --format graphviz | dot -Tsvg > credit.svg
    """
    model, width = load_rules(rules, options), terminal_width() or DEFAULT_WIDTH
    write_stdout(
        rulegen.show(model, format=shortcut or format, width=width, **other_options(options))
    )
