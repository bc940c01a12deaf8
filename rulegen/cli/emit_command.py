"""`rulegen emit`."""

from pathlib import Path
from typing import Any

import click

from rulegen.cli.options import (
    check_paths,
    load_rules,
    render_files,
    rules_options,
    take_writing_options,
    writing_options,
)
from rulegen.codegen.targets import LANGUAGES
from rulegen.errors import RulegenError
from rulegen.outputs import write_files, write_stdout


@click.command("emit")
@click.argument("rules")
@click.option(
    "--to",
    type=click.Choice(LANGUAGES),
    help="Print the code in this language.",
)
@rules_options
@writing_options
def command(rules: str, to: str | None, paths: tuple[Path, ...], **options: Any) -> None:
    """Write RULES as Python, JavaScript or SQL.

    \b
    Examples:
      rulegen emit credit.json -o credit.py -o credit.js
      rulegen emit credit.json --to sql --dialect postgres --form view --from-table loans
    """
    from rulegen.api.io import emit

    if bool(to) == bool(paths):
        raise RulegenError("Give either -o FILE, or --to python, sql or javascript to print code.")
    dialect, chosen = options["dialect"], take_writing_options(options)
    check_paths(paths, dialect)
    model = load_rules(rules, options)
    if to:
        write_stdout(emit(model, to, dialect=dialect, **chosen))
    else:
        write_files(render_files(model, paths, dialect, **chosen))
