"""`rulegen verify`."""

import logging
import sys
from pathlib import Path
from typing import Any

import click

from rulegen.cli.options import (
    load_rules,
    output_option,
    read_options,
    reading_options,
    rules_options,
)
from rulegen.cli.status import FOUND
from rulegen.frontends.source import read_text
from rulegen.outputs import write_stdout


@click.command("verify")
@click.argument("rules")
@click.argument("files", nargs=-1, required=True, metavar="FILE...")
@click.option("--data", metavar="DATA", help="Try this table's rows as well.")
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
@rules_options
@reading_options
def command(rules: str, files: tuple[str, ...], **options: Any) -> None:
    """Run deployed .py, .js and .sql files, and compare their answers with RULES.

    The rows reach every rule, sit on and beside every threshold, and hold missing values and unseen
    categories. Exits 1 if a file disagrees or does not run. This runs the files, so give it only
    files that you trust.

    \b
    Example:
      rulegen verify credit.json credit.py credit.js credit.sql --data credit.csv
    """
    from rulegen.api.verify import verify

    chosen = {key: options[key] for key in ("data", "database", "dialect", "output", "name")}
    if Path(rules).suffix.lower() == ".sql" and not (options["dialect"] or options["from_dialect"]):
        options["from_dialect"] = _dialect_read_in(rules, files)
    found = verify(load_rules(rules, options), files, **chosen, **read_options(options))
    write_stdout(f"{found}\n")
    sys.exit(0 if found.ok else FOUND)


def _dialect_read_in(rules: str, files: tuple[str, ...]) -> str | None:
    """The same SQL means different things to different engines, so read it as `emit` did."""
    from rulegen.frontends.source import GeneratedComments

    named = {
        GeneratedComments(read_text(Path(file), limited=False)).source_dialect() for file in files
    }
    if (
        len(named := named - {None}) != 1
        or GeneratedComments(read_text(Path(rules))).options is not None
    ):
        return None
    dialect = named.pop()
    logging.getLogger("rulegen").info(
        f"Reading {rules} as {dialect} SQL, as the files' headers say that their rules were read. "
        "--from-dialect changes that."
    )
    return dialect
