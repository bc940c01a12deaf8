"""Prune a tree of nodes, trained or imported."""

import logging

import numpy as np

from rulegen.errors import RulegenError
from rulegen.ir.tree import Tree
from rulegen.pruning import methods
from rulegen.pruning.counting import cut, skeleton_of, totals_on
from rulegen.pruning.methods import Choice, Judge
from rulegen.pruning.options import Pruning
from rulegen.pruning.raising import prune_and_raise
from rulegen.pruning.stopping import Stopping, flag
from rulegen.tables.labels import Labelled

VALIDATION = "the validation rows"

logger = logging.getLogger("rulegen")


def prune_tree(
    tree: Tree,
    method: str,
    options: Pruning,
    stopping: Stopping,
    rows: Labelled | None,
    held_out: tuple[str, Labelled] | None,
    judge: Judge | None = None,
) -> Tree:
    """Stopping rules first, then the method. The tree has counts; `rows` allow subtree raising.

    `held_out` is what to call the rows to prune against, and those rows.
    """
    stopping.check_task(tree.task == "regression")
    budget = None
    if method == "cost-complexity":
        budget, stopping = stopping.without_leaf_budget()
    skeleton = skeleton_of(tree)
    if stopping.given:
        skeleton = methods.stop_early(skeleton, np.array(tree.depths), stopping)
        rules = " ".join(f"{flag(name)} {value:g}" for name, value in stopping.given.items())
        tree = tree.with_step(f"stopped by {rules}")
    name, held = (held_out[0], totals_on(tree, held_out[1])) if held_out else ("", None)

    if method == "none":
        choice = Choice(skeleton.splits)
    elif method == "cost-complexity":
        judge = judge if held is None else methods.judge_on(skeleton, held, name)
        choice = methods.cost_complexity(skeleton, options, judge, budget)
    elif method == "reduced-error":
        assert held is not None
        choice = methods.reduced_error(skeleton, held, name)
    elif tree.task == "regression":
        raise RulegenError("Pessimistic pruning is for classification. Use cost-complexity.")
    elif rows is None:
        logger.info("Without --data, no subtree is raised.")
        choice = methods.pessimistic(skeleton, options.confidence)
    else:
        kept = methods.collapsed(skeleton).splits
        raised = prune_and_raise(cut(tree, skeleton, kept), rows, options.confidence)
        return Choice(kept, methods.pessimistic_step(options.confidence)).recorded_in(raised)
    return choice.recorded_in(cut(tree, skeleton, choice.kept))
