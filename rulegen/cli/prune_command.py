"""`rulegen prune`."""

from pathlib import Path
from typing import Any

import click

from rulegen.cli.options import (
    target_option,
)
from rulegen.cli.reading import reading_options
from rulegen.cli.rules import load_rules, rules_options
from rulegen.cli.sizing import plot_file, sizing_options, write_summary
from rulegen.cli.writing import check_paths, render_files, writing_options
from rulegen.outputs import write_files
from rulegen.pruning.options import METHODS


@click.command("prune")
@click.argument("rules", type=Path)
@click.option("--data", type=Path, metavar="DATA", help="Training rows: for counts and folds.")
@target_option
@click.option("--method", type=click.Choice(METHODS), help="Default: what the options imply.")
@sizing_options
@writing_options
@rules_options
@reading_options
def command(rules: Path, paths: tuple[Path, ...], plot: Path | None, **options: Any) -> None:
    """Make rules smaller, at the price of changing some answers.

    \b
    Examples:
      rulegen prune full.json --max-leaves 10 -o small.json
      rulegen prune full.json --data credit.csv --select 1se --plot path.png -o small.json
    """
    from rulegen.reporting.summary import pruning_summary
    from rulegen.training.repruning import prune_as_requested
    from rulegen.training.request import SizeOptions, make_request

    check_paths(paths, options["dialect"])
    request = make_request(
        {name: options.get(name) for name in SizeOptions.__annotations__} | {"curve": bool(plot)},
        options["method"],
        options["validation"],
        class_weight=options["class_weight"],
        threads=options["threads"],
    )
    tables = (options[name] for name in ("data", "validation", "target", "task", "weight"))
    pruned = prune_as_requested(load_rules(rules, options), request, *tables)
    lines = pruning_summary(*pruned)
    write_files({**render_files(pruned.after, paths, **options), **plot_file(pruned.after, plot)})
    write_summary(lines, saved=bool(paths))
