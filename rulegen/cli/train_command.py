"""`rulegen train`."""

from pathlib import Path
from typing import Any

import click

import rulegen
from rulegen.cli.options import (
    check_paths,
    database_options,
    dialect_option,
    plot_file,
    reading_options,
    render_files,
    sizing_options,
    take_writing_options,
    write_summary,
    writing_options,
)
from rulegen.cli.progress import progress_bar
from rulegen.learn.pruning.options import METHODS
from rulegen.outputs import write_files, write_stdout

_MOST_RULES_SHOWN = 40


@click.command("train")
@click.argument("data", type=Path, required=False)
@click.option("--target", required=True, metavar="COL", help="The column to predict.")
@click.option("--ignore", multiple=True, metavar="COL", help="A column to leave out. Repeatable.")
@click.option(
    "--categorical", multiple=True, metavar="COL", help="Numbers that are categories. Repeatable."
)
@click.option("--algorithm", default="cart", metavar="[cart|c45|id3|chaid]", help="Default: cart.")
@click.option("--criterion", metavar="NAME", help="gini or entropy; squared_error or std.")
@click.option("--significance", type=float, metavar="X", help="CHAID's p-value (default: 0.05).")
@click.option("--prune", type=click.Choice(METHODS), help="Default: the algorithm's own.")
@sizing_options
@database_options
@click.option("--id", metavar="COL", help="In a database: the key whose hash picks a row's fold.")
@click.option("--bins", type=int, metavar="N", help="In a database: of a column (default: 256).")
@writing_options
@dialect_option
@reading_options
def command(
    data: Path | None,
    paths: tuple[Path, ...],
    dialect: str | None,
    plot: Path | None,
    **options: Any,
) -> None:
    """Learn rules from a table. Without -o, print them.

    \b
    Examples:
      rulegen train credit.csv --target Status -o credit.json -o credit.sql --dialect postgres
      rulegen train --database postgres://ann@db/bank --table loans --target status -o loans.json
    """
    from rulegen.reporting.summary import training_summary

    check_paths(paths, dialect)
    writing = take_writing_options(options)
    with progress_bar("Training") as progress:
        model = rulegen.train(data, progress=progress, scored=True, curve=bool(plot), **options)
    write_files({**render_files(model, paths, dialect, **writing), **plot_file(model, plot)})
    if not paths and model.n_rules <= _MOST_RULES_SHOWN:
        write_stdout(f"{rulegen.show(model).rstrip()}\n\n")
    write_summary(training_summary(model), saved=bool(paths))
