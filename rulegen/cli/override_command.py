"""`rulegen override`."""

import logging
from pathlib import Path
from typing import Any

import click

from rulegen.cli.options import (
    check_paths,
    load_rules,
    read_options,
    reading_options,
    render_files,
    rules_options,
    writing_options,
)
from rulegen.errors import RulegenError
from rulegen.outputs import write_files, write_lines


@click.command("override")
@click.argument("rules")
@click.argument("policy", type=click.Path(path_type=Path))
@click.option("--data", metavar="DATA", help="Count the rows that each override changes.")
@rules_options
@writing_options
@reading_options
def command(
    rules: str, policy: Path, paths: tuple[Path, ...], data: str | None, **options: Any
) -> None:
    """Put the overrides of a TOML file, POLICY, ahead of RULES.

    The first that matches a row gives its answer. Pruning never removes one, and its reason is a
    comment in the emitted code.

    \b
      [[override]]
      when = "Age < 21 AND Amount > 2000"
      answer = "bad"
      reason = "No large loans to under-21s"

    \b
    Example:
      rulegen override credit.json policy.toml --data credit.csv -o final.json
    """
    from rulegen.api.transform import override_with_effects

    if not (paths or data):
        raise RulegenError("Give -o FILE to save the result, or --data DATA to see its effect.")
    check_paths(paths, options["dialect"])
    original = load_rules(rules, options)
    model, effects = override_with_effects(original, policy, data, read_options(options))
    write_files(render_files(model, paths, **options))
    write_lines(effects)
    if paths:
        logging.getLogger("rulegen").info(f"Put {model.origin.steps[-1]} ahead of the rules.")
