"""`rulegen import`."""

import logging
from pathlib import Path
from typing import Any

import click

from rulegen.api.io import from_sklearn, is_pickle
from rulegen.cli.options import (
    check_paths,
    load_rules,
    read_options,
    reading_options,
    render_files,
    rules_options,
    writing_options,
)
from rulegen.errors import RulegenError, listing, plural
from rulegen.frontends.sklearn.importer import open_pickle
from rulegen.frontends.source import locating_errors
from rulegen.outputs import write_files


@click.command("import")
@click.argument("source", type=click.Path(path_type=Path))
@click.option("--target", metavar="NAME", help="The name of what the rules decide.")
@click.option(
    "--boolean",
    "booleans",
    multiple=True,
    metavar="COL",
    help="A true/false column that a scikit-learn model reads as 0 and 1. Repeatable.",
)
@click.option(
    "--data",
    metavar="DATA",
    help="Rows that give a scikit-learn model's types, and check its rules.",
)
@rules_options
@writing_options
@reading_options
def command(
    source: Path,
    paths: tuple[Path, ...],
    target: str | None,
    booleans: tuple[str, ...],
    data: str | None,
    **options: Any,
) -> None:
    """Bring in a scikit-learn tree, Python rules or a SQL CASE.

    SOURCE is Python (.py, .txt) or SQL (.sql), which is only parsed; or a pickle or joblib file
    (.pkl, .pickle, .joblib) of a fitted tree, Pipeline or GridSearchCV. Opening a pickle runs code
    that it holds: import only one that you trust.

    \b
    Examples:
      rulegen import pipeline.joblib --data credit.parquet -o credit.json
      rulegen import orders.sql --alias carrier --dialect postgres -o carrier.json
    """
    if not paths:
        raise RulegenError("Say where the rules should go, as in: -o model.json")
    check_paths(paths, options["dialect"])
    if is_pickle(source):
        with locating_errors(source):
            model = from_sklearn(
                open_pickle(source),
                options["feature_names"],
                booleans=booleans,
                data=data,
                **read_options(options),
            )
        model = model.with_origin(source=source.name)
    elif data is not None:
        raise RulegenError(
            "--data is for a scikit-learn model. To check other rules on rows, use rulegen verify."
        )
    else:
        model = load_rules(source, options)
    model = model.replace(target=target or model.target)
    write_files(render_files(model, paths, **options))

    logger = logging.getLogger("rulegen")
    logger.info(
        f"Imported {plural(model.n_rules, 'rule')} with {plural(model.n_tests, 'test')} "
        f"from {source.name}."
    )
    if opaque := [feature.name for feature in model.features if feature.opaque]:
        logger.info(f"Kept as SQL, which no other target can run: {listing(opaque)}.")
