"""The `refit` command."""

from pathlib import Path
from typing import Any

import click

from rulegen.cli.options import command, data_option, options_of, paths_option, target_option
from rulegen.cli.rule_files import check_paths, load_rules, write_rules, write_summary
from rulegen.options import EmitOptions, LoadOptions, RefitOptions


@command()
@click.argument("rules", type=Path)
@data_option("The rows to learn from.")
@target_option
@paths_option()
@options_of(RefitOptions, EmitOptions, LoadOptions)
def refit(
    rules: Path, data: Path | None, target: str | None, paths: tuple[Path, ...], **options: Any
) -> None:
    """Keep every test, and learn the points, answers and counts again.

    \b
    Examples:
      rulegen refit card.json --data march.csv -o march.json
      rulegen refit card.json --data credit.csv --card card.toml -o card.json
      rulegen refit legacy.sql --data credit.csv --target Status -o legacy.json
    """
    from rulegen.learn.config import checked_options
    from rulegen.learn.refit_model import refit_model
    from rulegen.reporting.summary import refitting_summary

    check_paths(paths, options)
    refitted = refit_model(load_rules(rules, options), checked_options(options), data, target)
    lines = refitting_summary(*refitted)
    write_rules(refitted.after, paths, options)
    write_summary(lines, saved=bool(paths))
