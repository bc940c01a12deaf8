"""The `emit` command."""

from pathlib import Path
from typing import Any, get_args

import click

import rulegen
from rulegen.cli.options import command, options_of, paths_option
from rulegen.cli.rule_files import check_paths, load_rules, write_rules
from rulegen.errors import RulegenError
from rulegen.files import write_stdout
from rulegen.options import EmitOptions, LoadOptions, TargetName, given_in


@command()
@click.argument("rules")
@click.option(
    "--to", type=click.Choice(get_args(TargetName)), help="Print the code in this language."
)
@paths_option()
@options_of(LoadOptions, EmitOptions)
def emit(rules: str, to: TargetName | None, paths: tuple[Path, ...], **options: Any) -> None:
    """Write RULES as Python, JavaScript, Java, C, Go or SQL.

    \b
    Examples:
      rulegen emit credit.json -o credit.py -o credit.js -o Credit.java
      rulegen emit credit.json --to sql --dialect postgres --form view --from-table loans
    """
    if bool(to) == bool(paths):
        raise RulegenError("Give either -o FILE, or --to LANGUAGE to print code.")
    check_paths(paths, options)
    model = load_rules(rules, options)
    if to:
        write_stdout(rulegen.emit(model, to, **given_in(EmitOptions, options)))
    else:
        write_rules(model, paths, options)
