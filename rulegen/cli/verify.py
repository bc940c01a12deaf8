"""The `verify` command."""

import logging
import sys
from pathlib import Path
from typing import Any

import click

import rulegen
from rulegen.cli.options import command, data_option, options_of
from rulegen.cli.rule_files import load_rules, other_options
from rulegen.cli.status import FOUND
from rulegen.files import write_stdout
from rulegen.options import LoadOptions, ReadOptions

logger = logging.getLogger("rulegen")


@command()
@click.argument("rules")
@click.argument("files", nargs=-1, required=True, metavar="FILE...")
@data_option("Try this table's rows as well, with their cells as they are.")
@click.option(
    "--database",
    multiple=True,
    metavar="URL",
    help="Where to run SQL of that dialect. Needed for PostgreSQL, MySQL and Trino. Repeatable.",
)
@click.option(
    "--output", default="label", metavar="NAMES", help="What a file with no rulegen header gives."
)
@click.option(
    "--name", default="decide", metavar="NAME", help="The function to call in such a file."
)
@options_of(LoadOptions, ReadOptions)
def verify(rules: str, files: tuple[str, ...], **options: Any) -> None:
    """Run deployed files, and compare their answers with RULES.

    Each FILE, in any language, is given rows that reach every rule, sit on and beside every
    threshold, and hold missing values and unseen categories. Exits 1 if a file disagrees or does
    not run. This runs the files, so give it only files that you trust.

    \b
    Example:
      rulegen verify credit.json credit.py credit.js credit.sql --data credit.csv
    """
    if Path(rules).suffix.lower() == ".sql" and not (options["dialect"] or options["from_dialect"]):
        options["from_dialect"] = _dialect_read_in(rules, files)
    model = load_rules(rules, options)
    found = rulegen.verify(model, files, dialect=options["dialect"], **other_options(options))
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
