"""`rulegen prune`."""

from pathlib import Path
from typing import Any

import click

from rulegen.cli.options import (
    check_paths,
    load_rules,
    plot_file,
    reading_options,
    render_files,
    rules_options,
    sizing_options,
    target_option,
    write_summary,
    writing_options,
)
from rulegen.learn.pruning.options import METHODS
from rulegen.outputs import write_files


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
    from rulegen.learn.config import SizeOptions, make_config
    from rulegen.learn.prune_model import prune_as_requested
    from rulegen.reporting.summary import pruning_summary

    check_paths(paths, options["dialect"])
    config = make_config(
        {name: options.get(name) for name in SizeOptions.__annotations__} | {"curve": bool(plot)},
        options["method"],
        options["validation"],
        class_weight=options["class_weight"],
        threads=options["threads"],
    )
    tables = (options[name] for name in ("data", "validation", "target", "task", "weight"))
    pruned = prune_as_requested(load_rules(rules, options), config, *tables)
    lines = pruning_summary(*pruned)
    write_files({**render_files(pruned.after, paths, **options), **plot_file(pruned.after, plot)})
    write_summary(lines, saved=bool(paths))
