"""The `import` command."""

import logging
from pathlib import Path
from typing import Any

import click

from rulegen.api.io import import_fitted_file, is_fitted_file, with_class_names
from rulegen.cli.options import command, data_option, options_of, paths_option, split_names
from rulegen.cli.rule_files import check_paths, load_rules, write_rules
from rulegen.errors import RulegenError, listing, plural
from rulegen.ir.derived import is_derived
from rulegen.options import EmitOptions, LoadOptions, ReadOptions, given_in

logger = logging.getLogger("rulegen")


@command("import")
@click.argument("source", type=Path)
@click.option("--target", metavar="NAME", help="The name of what the rules decide.")
@click.option(
    "--boolean",
    "booleans",
    multiple=True,
    metavar="COL",
    help="A true/false column that a fitted model reads as 0 and 1. Repeatable.",
)
@click.option(
    "--missing-value",
    type=float,
    metavar="X",
    help="The number that XGBoost was told means missing, which its files do not record.",
)
@click.option(
    "--classes",
    metavar="A,B,...",
    callback=split_names,
    help="Names for the classes that a saved booster numbers 0, 1, 2 and so on.",
)
@data_option("Rows that give a fitted model's types, and check its rules.")
@paths_option()
@options_of(LoadOptions, EmitOptions, ReadOptions)
def import_(
    source: Path, paths: tuple[Path, ...], target: str | None, data: Path | None, **options: Any
) -> None:
    """Bring in a fitted model, Python rules or a SQL CASE.

    SOURCE is Python (.py, .txt) or SQL (.sql), which is only parsed; a file saved by XGBoost,
    LightGBM or CatBoost; or a pickle or joblib file (.pkl, .pickle, .joblib) of a fitted tree,
    forest, boosted model or Pipeline. Opening a pickle runs code that it holds: import only one
    that you trust.

    \b
    Examples:
      rulegen import pipeline.joblib --data credit.parquet -o credit.json
      rulegen import orders.sql --alias carrier --dialect postgres -o carrier.json
    """
    if not paths:
        raise RulegenError("Say where the rules should go, as in: -o model.json")
    check_paths(paths, options)
    if is_fitted_file(source):
        names, booleans = options["feature_names"], options["booleans"]
        reading = given_in(ReadOptions, options)
        model = import_fitted_file(
            source, names, booleans, data, options["missing_value"], **reading
        )
    elif options["missing_value"] is not None:
        raise RulegenError("--missing-value is for a model that XGBoost saved. Leave it out.")
    elif data is not None:
        raise RulegenError(
            "--data is for a fitted model. To check other rules on rows, use rulegen verify."
        )
    else:
        model = load_rules(source, options)
    model = with_class_names(model, options["classes"]).replace(target=target or model.target)
    write_rules(model, paths, options)
    size = plural(len(model.trees), "tree") if model.is_additive else plural(model.n_rules, "rule")
    logger.info(f"Imported {size} with {plural(model.n_tests, 'test')} from {source.name}.")
    if opaque := [each.name for each in model.features if each.opaque and not is_derived(each)]:
        logger.info(f"Kept as SQL, which no other target can run: {listing(opaque)}.")
