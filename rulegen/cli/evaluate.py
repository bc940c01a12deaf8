"""The `evaluate` command."""

import sys
from pathlib import Path
from typing import Any

import click

import rulegen
from rulegen.cli.options import command, options_of, target_option, task_option
from rulegen.cli.rule_files import load_rules, other_options
from rulegen.cli.status import FOUND
from rulegen.files import write_stdout
from rulegen.options import LoadOptions, SourceOptions


@command()
@click.argument("rules")
@click.argument("data", type=Path, required=False)
@target_option
@click.option("--positive", metavar="LABEL", help="The class that matters. Default: the rarer.")
@click.option("--by", metavar="COL", help="Also give the figures for each value of this column.")
@task_option("How to score rules whose answers are all integers.")
@click.option("--weight", metavar="COL", help="A column of row weights. Default: training's.")
@click.option("--count", metavar="COL", help="The column of how many rows each row stands for.")
@click.option(
    "--exposure", metavar="COL", help="The column that answers are rates of, as in train."
)
@click.option(
    "--output",
    type=click.Choice(["label", "probabilities"]),
    default="label",
    help="List the rules for labels (default), or the finer ones for probabilities.",
)
@click.option("--min-score", type=float, metavar="X", help="Exit 1 if the score is lower.")
@click.option(
    "--metric",
    type=click.Choice(["accuracy", "auc", "gini", "ks", "precision", "recall", "r2"]),
    help="For --min-score. Default: auc with a positive class, else accuracy, or r2 for amounts.",
)
@click.option(
    "--max-drift",
    type=float,
    metavar="X",
    help="Exit 1 if the score or a column has a higher stability index, beyond chance.",
)
@click.option("--json", is_flag=True, help="Print everything as JSON.")
@click.option("--all", is_flag=True, help="List every rule and band, and each segment in full.")
@options_of(SourceOptions, LoadOptions)
def evaluate(rules: str, data: Path | None, json: bool, all: bool, **options: Any) -> None:
    """Score RULES on a table, and measure its drift from training.

    Without the label's column, it gives the drift alone.

    \b
    Examples:
      rulegen evaluate credit.json march.csv --positive bad --by Job
      rulegen evaluate credit.json --database sqlite:///bank.db --table loans --max-drift 0.25
    """
    model = load_rules(rules, options)
    found = rulegen.evaluate(model, data, **other_options(options))
    write_stdout(found.json() if json else found.text(None) if all else found.text())
    sys.exit(0 if found.ok else FOUND)
