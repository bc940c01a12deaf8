"""`rulegen predict`."""

from pathlib import Path
from typing import Any

import click

from rulegen.cli.options import (
    check_inputs_kept,
    database_options,
    load_rules,
    output_option,
    read_options,
    reading_options,
    rules_options,
)
from rulegen.db.location import destination_of, locate
from rulegen.errors import RulegenError
from rulegen.ir.outputs import Output


@click.command("predict")
@click.argument("rules", type=Path)
@click.argument("data", type=Path, required=False)
@click.option(
    "-o",
    "paths",
    multiple=True,
    type=Path,
    metavar="OUT",
    help="Write a .csv, .tsv, .csv.gz, .parquet or .xlsx file, not standard output. Repeatable.",
)
@click.option(
    "--raw-cells",
    is_flag=True,
    help="In CSV and TSV, do not escape text that a spreadsheet would run as a formula.",
)
@output_option(
    "Predict the label, add a probability for each class, or give the rule's id instead."
)
@click.option("--explain", is_flag=True, help="Add the id and the condition of each row's rule.")
@click.option("--prefix", default="", help="Start the names of the new columns with this.")
@database_options
@click.option("--into", metavar="NAME", help="Write a new table in the database.")
@click.option("--view", metavar="NAME", help="Make a view in the database.")
@click.option("--replace", is_flag=True, help="Let --into or --view replace one of that name.")
@reading_options
@rules_options
def command(
    rules: Path,
    data: Path | None,
    paths: tuple[Path, ...],
    output: Output,
    explain: bool,
    prefix: str,
    raw_cells: bool,
    **options: Any,
) -> None:
    """Answer every row of a table.

    Writes DATA's cells as they were, and a column named prediction. DATA may be larger than
    memory, or - for standard input.

    \b
    Examples:
      rulegen predict credit.json applicants.csv --explain -o decisions.csv
      rulegen predict credit.json --database sqlite:///bank.db --table loans --into decisions
    """
    from rulegen.runtime.streaming import predict_to_files

    check_inputs_kept()
    reading = read_options(options)
    location = locate(data, options["database"], options["table"], options["query"], reading)
    destination = destination_of(location, options["into"], options["view"], options["replace"])
    if destination and paths:
        raise RulegenError(f"Write either files (-o) or a {destination.what}, not both.")
    model = load_rules(rules, options)
    if location:
        from rulegen.db.predicting import predict_in

        predict_in(model, location, output, explain, prefix, destination, paths, raw_cells)
    else:
        predict_to_files(model, data, paths, output, explain, prefix, reading, raw_cells)
