"""Prune a tree of IR nodes, trained or imported."""

import logging
from itertools import groupby

import numpy as np
from msgspec.structs import replace

from rulegen import jit
from rulegen.data.labels import LabelledRows
from rulegen.errors import RulegenError
from rulegen.execute.memory.program import program_of
from rulegen.execute.memory.routing import inputs_of
from rulegen.ir.builder import LinkedNode, flatten, unflatten
from rulegen.ir.conditions import Condition, In
from rulegen.ir.model import Model
from rulegen.ir.tree import Node
from rulegen.learn.config import CONFIDENCE
from rulegen.learn.decisions import Goal
from rulegen.learn.kernels import error_estimates, subtree_raising
from rulegen.learn.leaves import scored
from rulegen.learn.pruning import methods
from rulegen.learn.pruning.methods import PruningResult, Validator
from rulegen.learn.pruning.tree_arrays import cut, to_arrays, totals_on, with_counts
from rulegen.learn.stopping import StoppingRules
from rulegen.options import TrainOptions, flag


def as_chains(model: Model) -> Model:
    """The same rules, in which the only splits of several arms are those that stand or fall whole.

    Those are a grower's, a branch for each category of one column, and `x <= 5` beside `x > 5`.
    """
    grown = model.origin.growth is not None and model.optimized_for is None
    if all(len(_runs(model, node.conditions, grown)) < 2 for node in model.tree.nodes):
        return model
    root = unflatten(model)
    waiting = [root]
    for draft in waiting:
        waiting += draft.children
        runs, children = _runs(model, draft.node.conditions, grown), list(draft.children)
        for run in reversed(runs[1:]):
            last = -len(run) - 1
            children[last:] = [
                LinkedNode(Node(run, span=children[last].node.span), children[last:])
            ]
        if len(runs) > 1:
            draft.node, draft.children = replace(draft.node, conditions=runs[0]), children
    return model.with_nodes(flatten(root))


def _runs(
    model: Model, conditions: tuple[Condition, ...], grown: bool
) -> list[tuple[Condition, ...]]:
    if len(conditions) < 2:
        return [conditions]
    runs: list[tuple[Condition, ...]] = []
    for name, arms in groupby(conditions, lambda arm: arm.feature if isinstance(arm, In) else None):
        run = tuple(arms)
        whole = name is not None and (grown or len(run) == 2 or not model.schema[name].ordered)
        runs += [run] if whole else [(arm,) for arm in run]
    return runs


def prune_and_raise(model: Model, rows: LabelledRows, confidence: float | None) -> Model:
    """Leaves take their counts and answers from the rows, since raising changes which arrive."""
    if len(model.tree.nodes) == 1:
        return model
    size, count = len(model.tree.nodes), len(rows.labels)
    arrays, program = to_arrays(model), program_of(model)
    ends = np.array(model.tree.ends)
    # Weights are scaled to count as rows, whatever their unit.
    weights = np.ones(count) if rows.weights is None else rows.weights / rows.weights.mean()
    weights *= 1 if rows.counts is None else rows.counts.mean()
    labels, scratch = rows.labels.astype(np.int64), np.empty((2, count), np.int64)
    counts, extra = np.zeros((2, size, len(rows.classes)))
    spans, stack = np.zeros((size, 2), np.int64), np.empty(size, np.int64)
    holders, splits = np.arange(size), arrays.splits.copy()
    jit.kernels(subtree_raising, count * size.bit_length() * 4).prune_and_raise(
        subtree_raising.Steps(
            program.cuts, program.links, program.owners, program.starts, ends, arrays.fixed
        ),
        subtree_raising.Rows(
            inputs_of(model, rows.frame), labels, weights, np.arange(count), *scratch
        ),
        subtree_raising.State(holders, splits, spans, counts, np.zeros(size), extra, stack),
        error_estimates.certainty(confidence or CONFIDENCE),
    )

    majority = np.where(counts.any(1), counts.argmax(1), -1)
    nodes, waiting = [], [(0, 0)]
    while waiting:
        place, inherited = waiting.pop()
        index, label = holders[place], inherited if majority[place] < 0 else majority[place]
        node = model.tree.nodes[index]
        if splits[index]:
            waiting += [(child, label) for child in reversed(model.tree.children(index))]
        elif node.conditions or (node.answer is not None and node.override is None):
            node = replace(node, conditions=(), answer=rows.classes[label])
        nodes.append(node)
    return with_counts(model.with_nodes(tuple(nodes)), rows)


VALIDATION = "the validation rows"

logger = logging.getLogger("rulegen")


def prune_tree(
    model: Model,
    method: str,
    options: TrainOptions,
    stopping: StoppingRules,
    rows: LabelledRows | None,
    held_out: tuple[str, LabelledRows] | None,
    validator: Validator | None = None,
    goal: Goal | None = None,
) -> Model:
    """Stopping rules first, then the method. The tree has counts; `rows` allow subtree raising.

    `held_out` is what to call the rows to prune against, and those rows. The `validator`'s score is
    for the `goal`.
    """
    stopping.check_task(model.task == "regression")
    budget = None
    if method == "cost-complexity":
        budget, stopping = stopping.without_leaf_budget()
    arrays = to_arrays(model)
    if stopping.given:
        arrays = methods.stop_early(arrays, np.array(model.tree.depths), stopping)
        rules = " ".join(f"{flag(name)} {value:g}" for name, value in stopping.given.items())
        model = model.with_step(f"stopped by {rules}")
    name, held = (held_out[0], totals_on(model, held_out[1])) if held_out else ("", None)

    if method == "none":
        choice = PruningResult(arrays.splits)
    elif method == "cost-complexity":
        validator = validator if held is None else methods.holdout_validator(arrays, held, name)
        choice = methods.cost_complexity(arrays, options, validator, budget)
        if goal and held is None:
            choice = scored(choice, goal, goal.factors())
    elif method == "reduced-error":
        assert held is not None
        choice = methods.reduced_error(arrays, held, name)
    elif model.task == "regression":
        raise RulegenError("Pessimistic pruning is for classification. Use cost-complexity.")
    elif rows is None or arrays.sides is not None:
        # A raised subtree would get rows from the other side of a constraint.
        if rows is None:
            logger.info("Give --data to also try moving branches up (C4.5's subtree raising).")
        choice = methods.pessimistic(arrays, options["confidence"])
    else:
        kept = methods.collapsed(arrays).splits
        raised = prune_and_raise(cut(model, arrays, kept), rows, options["confidence"])
        return PruningResult(kept, methods.pessimistic_step(options["confidence"])).recorded_in(
            raised
        )
    return choice.recorded_in(cut(model, arrays, choice.kept))
