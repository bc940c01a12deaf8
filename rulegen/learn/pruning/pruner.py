"""Prune a tree of IR nodes, trained or imported."""

import logging
from collections.abc import Callable, Iterable, Sequence
from itertools import groupby

import numpy as np
from msgspec.structs import replace

from rulegen import jit
from rulegen.data.labels import LabelledRows
from rulegen.errors import option
from rulegen.execute.memory.metrics import Floats
from rulegen.execute.memory.routing import inputs_of
from rulegen.execute.memory.tree_program import program_of
from rulegen.ir.builder import LinkedNode, flatten, unflatten
from rulegen.ir.conditions import Condition, In
from rulegen.ir.model import Model
from rulegen.ir.tree import Node
from rulegen.learn.config import CONFIDENCE, SMOOTHING, check_method
from rulegen.learn.decisions import Goal
from rulegen.learn.folds import Fold
from rulegen.learn.kernels import error_estimates, subtree_raising
from rulegen.learn.leaves import held_out_by_leaf
from rulegen.learn.problem import weighted
from rulegen.learn.pruning import methods
from rulegen.learn.pruning.cost_complexity import FoldResult
from rulegen.learn.pruning.methods import FoldTrees, Subtrees
from rulegen.learn.pruning.tree_arrays import cut, to_arrays, totals_on, with_counts
from rulegen.learn.selection import Fitted, HeldOut, Trials
from rulegen.learn.stopping import StoppingRules
from rulegen.learn.validation import Validation
from rulegen.options import PruningMethod, TrainOptions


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
        subtree_raising.Steps(program.cuts, program.links, program.owners, program.starts, ends),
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
        elif node.conditions or node.answer is not None:
            node = replace(node, conditions=(), answer=rows.classes[label])
        nodes.append(node)
    return with_counts(model.with_nodes(tuple(nodes)), rows)


Regrow = Callable[[Sequence[Fold]], Iterable[FoldResult]]

logger = logging.getLogger("rulegen")


def raises_subtrees(subtrees: Subtrees) -> bool:
    """Under a constraint, a raised subtree would get rows from the other side of it."""
    return subtrees.method == "pessimistic" and subtrees.arrays.sides is None


class TreePruner:
    """The learner for a tree that has counts: stopping rules first, then the method.

    The tree and the `rows`, which allow subtree raising, have their classes weighted by `factors`.
    `regrow` gives a tree for each fold, and `finish` turns a pruned tree into the final model.
    """

    def __init__(
        self,
        model: Model,
        method: PruningMethod,
        options: TrainOptions,
        goal: Goal,
        factors: Floats | None,
        rows: LabelledRows | None,
        regrow: Regrow | None,
        finish: Callable[[Model], Model],
    ) -> None:
        stopping, budget, arrays = StoppingRules(options), None, to_arrays(model)
        stopping.check_task(model.task == "regression")
        check_method(method, model.task == "regression")
        if method == "cost-complexity":
            budget, stopping = stopping.without_leaf_budget()
        if stopping.given:
            arrays = methods.stop_early(arrays, np.array(model.tree.depths), stopping)
            rules = " ".join(f"{option(name)} {value:g}" for name, value in stopping.given.items())
            model = model.with_step(f"stopped by {rules}")
        self.model, self.goal, self.factors, self.rows = model, goal, factors, rows
        self.subtrees = Subtrees(arrays, method, options, budget)
        self.criterion, self.regrow, self.finish = self.subtrees.criterion, regrow, finish

    def trials(self, validation: Validation) -> Trials[FoldTrees]:
        if validation.table is None:
            assert self.regrow
            return self.subtrees.trials(validation, self.regrow(validation.folds))
        held = weighted(validation.table(self.model), self.factors)
        return self.subtrees.own_trials(validation, totals_on(self.model, held))

    def fitted(self, chosen: int | None, trials: Trials[FoldTrees] | None) -> Fitted[FoldTrees]:
        arrays, choice = self.subtrees.arrays, self.subtrees.pruned(chosen, trials)
        if raises_subtrees(self.subtrees) and self.rows:
            collapsed = cut(self.model, arrays, methods.collapsed(arrays).splits)
            model = prune_and_raise(collapsed, self.rows, self.subtrees.options["confidence"])
        else:
            if self.subtrees.method == "pessimistic" and not self.rows:
                logger.info(
                    f"Give {option('data')} to also try moving branches up (C4.5's subtree "
                    "raising)."
                )
            model = cut(self.model, arrays, choice.kept)

        def replay(trials: Trials[FoldTrees]) -> list[HeldOut]:
            folds = (fold.cut(path.at(choice.fold_alpha or 0))[0] for fold, path in trials.learnt)
            return held_out_by_leaf(folds, self.goal, self.factors, SMOOTHING)

        # An imported tree was not grown as the folds' trees were, so their score is not its own.
        like_folds = choice.fold_alpha is not None and model.origin.growth is not None
        return Fitted(self.finish(choice.recorded_in(model)), replay, like_folds)
