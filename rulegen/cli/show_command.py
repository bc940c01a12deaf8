"""`rulegen show`."""

from typing import Any

import click

from rulegen.cli.options import load_rules, no_optimize_option, output_option, rules_options
from rulegen.ir.outputs import Output
from rulegen.outputs import write_stdout


@click.command("show")
@click.argument("rules")
@click.option(
    "--format",
    type=click.Choice(["rules", "tree", "json", "mermaid", "graphviz"]),
    default="rules",
    help="Flat rules (default), an indented tree, JSON, or a flowchart.",
)
@click.option("--tree", "shortcut", flag_value="tree", help="Short for --format tree.")
@click.option("--json", "shortcut", flag_value="json", help="Short for --format json.")
@output_option("Show the label (default) or the probabilities of each rule.")
@no_optimize_option("Show the tree as it is.")
@click.option("--all", is_flag=True, help="List every value of a long list, not the first 30.")
@rules_options
def command(
    rules: str,
    format: str,
    shortcut: str | None,
    output: Output,
    optimize: bool,
    all: bool,
    **options: Any,
) -> None:
    """Print RULES, each with its id, training rows and share right.

    \b
    Examples:
      rulegen show credit.json
      rulegen show credit.json --format graphviz | dot -Tsvg > credit.svg
    """
    from rulegen.api.show import show

    model = load_rules(rules, options)
    write_stdout(show(model, format=shortcut or format, output=output, optimize=optimize, all=all))
