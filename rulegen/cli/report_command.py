"""`rulegen report`."""

from typing import Any

import click

from rulegen.cli.options import (
    check_inputs_kept,
    load_rules,
    no_optimize_option,
    read_options,
    reading_options,
    rules_options,
    target_option,
    task_option,
)

_OWN = ("data", "target", "task", "id", "title", "dialect", "optimize", "all")


@click.command("report")
@click.argument("rules")
@click.option("-o", "path", required=True, metavar="FILE", help="The .html file to write.")
@click.option("--against", metavar="RULES", help="Earlier rules to compare with.")
@click.option("--data", metavar="DATA", help="Measure the rules on this table.")
@target_option
@task_option("Whether imported rules that answer integers give classes or amounts.")
@click.option("--id", metavar="COL", help="The column of --data that names the rows that change.")
@click.option("--title", metavar="TEXT", help="The report's heading.")
@no_optimize_option("Show the tree as it is.")
@click.option("--all", is_flag=True, help="List every difference and removal, not the first fifty.")
@rules_options
@reading_options
def command(rules: str, path: str, against: str | None, **options: Any) -> None:
    """Write a report on RULES for a reviewer: one HTML file that works offline.

    \b
    Examples:
      rulegen report credit.json -o report.html
      rulegen report pruned.json --against full.json --data credit.csv -o report.html
    """
    from rulegen.api.report import check_suffix, report

    check_suffix(path)
    check_inputs_kept()
    model = load_rules(rules, options)
    earlier = None if against is None else load_rules(against, options)
    own = {key: options[key] for key in _OWN}
    report(model, path, against=earlier, **own, **read_options(options))
