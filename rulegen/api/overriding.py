"""`rulegen.override`."""

import logging
from pathlib import Path
from typing import Any, Unpack

from rulegen.api.arguments import require_tree
from rulegen.errors import plural
from rulegen.importers.files import blaming, read_text
from rulegen.importers.sql.conditions import typed_by
from rulegen.ir.tree import Tree
from rulegen.outputs import PathLike
from rulegen.overrides.placing import place
from rulegen.overrides.policy import conditions_in, read_policy
from rulegen.tables.options import ReadOptions, check_options


def override(
    tree: Tree, policy: PathLike, *, data: Any = None, **options: Unpack[ReadOptions]
) -> Tree:
    """The tree with the overrides of a TOML policy file ahead of it.

    With `data`, a table, how many rows each override changes is logged to "rulegen" as INFO.
    """
    require_tree(tree)
    check_options(options)
    result, effects = override_with_effects(tree, Path(policy), data, options)
    for line in effects:
        logging.getLogger("rulegen").info(line)
    return result


def override_with_effects(
    tree: Tree, path: Path, data: Any, options: ReadOptions
) -> tuple[Tree, list[str]]:
    text = read_text(path)
    with blaming(path):
        tree = typed_by(tree, conditions_in(text))
        policy = read_policy(text, tree)
    step = f"{plural(len(policy.overrides), 'override')} from {path.name}"
    result = place(policy, tree)
    if result.origin.steps[-1:] != (step,):
        result = result.with_step(step)
    if data is None:
        return result, []
    from rulegen.overrides.effects import describe_effects

    return result, list(describe_effects(policy, tree, data, **options))
