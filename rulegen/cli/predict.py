"""The `predict` command."""

import logging
from pathlib import Path
from typing import Any

import click

from rulegen.cli.options import command, options_of, paths_option
from rulegen.cli.rule_files import check_inputs_kept, load_rules
from rulegen.errors import RulegenError
from rulegen.ir.conditions import negate
from rulegen.lower.plan import OUTPUTS
from rulegen.options import LoadOptions, ReadOptions, SourceOptions, given_in
from rulegen.syntax.plain import mark_notes


@command()
@click.argument("rules", type=Path)
@click.argument("data", type=Path, required=False)
@paths_option("Write a .csv, .tsv, .csv.gz, .parquet or .xlsx file, not standard output.")
@click.option(
    "--raw-cells",
    is_flag=True,
    help="In CSV and TSV, do not escape text that a spreadsheet would run as a formula.",
)
@click.option(
    "--output",
    default="label",
    metavar="NAME,...",
    help=f"What to add, one or several of: {', '.join(OUTPUTS)}.",
)
@click.option(
    "--explain",
    is_flag=True,
    help="Add the rule that fired, or a scorecard's or ensemble's main reasons.",
)
@click.option("--prefix", default="", help="Start the names of the new columns with this.")
@click.option("--into", metavar="NAME", help="Write a new table in the database.")
@click.option("--view", metavar="NAME", help="Make a view in the database.")
@click.option("--replace", is_flag=True, help="Let --into or --view replace one of that name.")
@options_of(SourceOptions, LoadOptions)
def predict(
    rules: Path, data: Path | None, paths: tuple[Path, ...], raw_cells: bool, **options: Any
) -> None:
    """Answer every row of a table.

    Writes DATA's cells as they were, and a column named prediction. DATA may be larger than
    memory, or - for standard input.

    \b
    Examples:
      rulegen predict credit.json applicants.csv --explain -o decisions.csv
      rulegen predict credit.json --database sqlite:///bank.db --table loans --into decisions
    """
    from rulegen.execute.db.location import destination_of, locate
    from rulegen.execute.memory.streaming import predict_to_files

    check_inputs_kept()
    reading = given_in(ReadOptions, options)
    location = locate(data, given_in(SourceOptions, options), reading)
    destination = destination_of(location, options["into"], options["view"], options["replace"])
    if destination and paths:
        raise RulegenError(f"Write either files (-o) or a {destination.what}, not both.")
    model = load_rules(rules, options)
    output, explain, prefix = options["output"], options["explain"], options["prefix"]
    if location:
        from rulegen.execute.db.predicting import predict_in

        predict_in(model, location, output, explain, prefix, destination, paths, raw_cells)
    else:
        predict_to_files(model, data, paths, output, explain, prefix, reading, raw_cells)
    if explain:
        both_sides = (side for test in model.tests() for side in (test, negate(test)))
        for note in mark_notes(both_sides, model.schema):
            logging.getLogger("rulegen").info(note)
