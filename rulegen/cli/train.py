"""The `train` command."""

import shlex
from pathlib import Path
from typing import Any

import click

import rulegen
from rulegen.cli.options import command, options_of, paths_option, plot_option
from rulegen.cli.progress import progress_bar
from rulegen.cli.rule_files import check_paths, write_rules, write_summary
from rulegen.files import terminal_width, write_stdout
from rulegen.options import EmitOptions, TrainOptions, given_in
from rulegen.present.blocks import DEFAULT_WIDTH

_MOST_RULES_SHOWN = 40


@command()
@click.argument("data", type=Path, required=False)
@click.option("--target", metavar="COL", help="The column to predict. Optional with --teacher.")
@paths_option()
@plot_option
@options_of(TrainOptions, EmitOptions)
def train(data: Path | None, target: str | None, paths: tuple[Path, ...], **options: Any) -> None:
    """Learn rules from a table. Without -o, print them.

    \b
    Examples:
      rulegen train credit.csv --target Status -o credit.json -o credit.sql --dialect postgres
      rulegen train --database postgres://ann@db/bank --table loans --target status -o loans.json
    """
    from rulegen.lower.plan import kept_output
    from rulegen.reporting.summary import training_summary

    check_paths(paths, options)
    chosen = given_in(TrainOptions, {**options, "curve": bool(options["plot"])})
    with progress_bar("Training") as progress:
        model = rulegen.train(data, target, progress=progress, scored=True, **chosen)
    write_rules(model, paths, options)
    if not paths and model.n_rules <= _MOST_RULES_SHOWN:
        write_stdout(f"{rulegen.show(model, width=terminal_width() or DEFAULT_WIDTH).rstrip()}\n\n")
    table = shlex.quote(str(data)) if data else "..."
    write_summary(
        training_summary(model, kept_output(options["output"]), table),
        saved=bool(paths),
    )
