"""The `override` command."""

import logging
from pathlib import Path
from typing import Any

import click

from rulegen.api.transform import override_with_effects
from rulegen.cli.options import command, data_option, options_of, paths_option
from rulegen.cli.rule_files import check_paths, load_rules, write_rules
from rulegen.errors import RulegenError
from rulegen.files import write_lines
from rulegen.options import EmitOptions, LoadOptions, ReadOptions, given_in

logger = logging.getLogger("rulegen")


@command()
@click.argument("rules")
@click.argument("policy", type=Path)
@data_option("Count the rows that each override changes.")
@paths_option()
@options_of(LoadOptions, EmitOptions, ReadOptions)
def override(
    rules: str, policy: Path, paths: tuple[Path, ...], data: Path | None, **options: Any
) -> None:
    """Put policy rules ahead of RULES.

    POLICY is a TOML file of overrides. The first that matches a row gives its answer. Pruning never
    removes one, and its reason is a comment in the emitted code.

    \b
      [[override]]
      when = "Age < 21 AND Amount > 2000"
      answer = "bad"
      reason = "No large loans to under-21s"

    \b
    Example:
      rulegen override credit.json policy.toml --data credit.csv -o final.json
    """
    if not (paths or data):
        raise RulegenError("Give -o FILE to save the result, or --data DATA to see its effect.")
    check_paths(paths, options)
    original, reading = load_rules(rules, options), given_in(ReadOptions, options)
    model, effects = override_with_effects(original, policy, data, reading)
    write_rules(model, paths, options)
    write_lines(effects)
    if paths:
        logger.info(f"Put {model.origin.steps[-1]} ahead of the rules.")
