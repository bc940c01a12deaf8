"""The `report` command."""

from typing import Any

import click

import rulegen
from rulegen.cli.options import (
    command,
    data_option,
    no_optimize_option,
    options_of,
    target_option,
    task_option,
)
from rulegen.cli.rule_files import check_inputs_kept, load_rules, other_options
from rulegen.options import LoadOptions, ReadOptions


@command()
@click.argument("rules")
@click.option("-o", "path", required=True, metavar="FILE", help="The .html file to write.")
@click.option("--against", metavar="RULES", help="Earlier rules to compare with.")
@data_option("Measure the rules on this table.")
@target_option
@task_option("Whether imported rules that answer integers give classes or amounts.")
@click.option("--id", metavar="COL", help="The column of --data that names the rows that change.")
@click.option("--title", metavar="TEXT", help="The report's heading.")
@no_optimize_option
@click.option("--all", is_flag=True, help="List every difference and removal, not the first fifty.")
@options_of(LoadOptions, ReadOptions)
def report(rules: str, path: str, against: str | None, **options: Any) -> None:
    """Write a report on RULES for a reviewer.

    It is one HTML file, which works offline and prints for signing.

    \b
    Examples:
      rulegen report credit.json -o report.html
      rulegen report pruned.json --against full.json --data credit.csv -o report.html
    """
    from rulegen.api.report import check_suffix

    check_suffix(path)
    check_inputs_kept()
    model = load_rules(rules, options)
    earlier = None if against is None else load_rules(against, options)
    rulegen.report(
        model, path, against=earlier, dialect=options["dialect"], **other_options(options)
    )
