"""The `prune` command."""

from pathlib import Path
from typing import Any, get_args

import click

from rulegen.cli.options import (
    command,
    data_option,
    options_of,
    paths_option,
    plot_option,
    target_option,
)
from rulegen.cli.progress import progress_bar
from rulegen.cli.rule_files import check_paths, load_rules, write_rules, write_summary
from rulegen.options import EmitOptions, LoadOptions, PruneOptions, PruningMethod


@command()
@click.argument("rules", type=Path)
@data_option("The training rows, to count again and to learn from.")
@target_option
@click.option(
    "--method",
    "prune",
    type=click.Choice(get_args(PruningMethod)),
    help="Default: what the other options imply.",
)
@click.option(
    "--max-loss",
    type=float,
    metavar="X",
    help="For several trees, the share by which the loss may rise (default: 0.01).",
)
@paths_option()
@plot_option
@options_of(PruneOptions, EmitOptions, LoadOptions)
def prune(
    rules: Path,
    data: Path | None,
    target: str | None,
    max_loss: float | None,
    paths: tuple[Path, ...],
    **options: Any,
) -> None:
    """Make rules smaller, at the price of changing some answers.

    \b
    Examples:
      rulegen prune full.json --max-leaves 10 -o small.json
      rulegen prune full.json --data credit.csv --select 1se --plot path.png -o small.json
      rulegen prune boosted.txt --data credit.csv --max-tests 100 -o small.json
    """
    from rulegen.learn.config import checked_options
    from rulegen.learn.prune_model import prune_model
    from rulegen.reporting.summary import pruning_summary

    check_paths(paths, options)
    chosen = checked_options({**options, "curve": bool(options["plot"])})
    with progress_bar("Pruning") as progress:
        pruned = prune_model(load_rules(rules, options), chosen, data, target, max_loss, progress)
    lines = pruning_summary(*pruned)
    write_rules(pruned.after, paths, options)
    write_summary(lines, saved=bool(paths))
