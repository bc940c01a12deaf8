"""`rulegen predict`."""

from pathlib import Path
from typing import Any

import click

from rulegen.cli.reading import read_options, reading_options
from rulegen.cli.rules import load_rules, rules_options
from rulegen.ir.outcomes import OUTPUTS, Output


@click.command("predict")
@click.argument("rules", type=Path)
@click.argument("data", type=Path)
@click.option(
    "-o",
    "paths",
    multiple=True,
    type=Path,
    metavar="OUT",
    help="Write a .csv, .tsv, .csv.gz or .parquet file instead of printing CSV. Repeatable.",
)
@click.option(
    "--output",
    type=click.Choice(OUTPUTS),
    default="label",
    help="Predict the label, add a probability for each class, or give the rule's id instead.",
)
@click.option("--explain", is_flag=True, help="Add the id and the condition of each row's rule.")
@click.option("--prefix", default="", help="Start the names of the new columns with this.")
@reading_options
@rules_options
def command(
    rules: Path,
    data: Path,
    paths: tuple[Path, ...],
    output: Output,
    explain: bool,
    prefix: str,
    **options: Any,
) -> None:
    """Answer every row of a table.

    Writes DATA's cells as they were, and a column named prediction. DATA may be larger than
    memory, or - for standard input.

    \b
    Example:
      rulegen predict credit.json applicants.csv --explain -o decisions.csv
    """
    from rulegen.prediction.streaming import predict_to_files

    tree = load_rules(rules, options)
    predict_to_files(tree, data, paths, output, explain, prefix, read_options(options))
