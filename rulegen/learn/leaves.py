"""What a pruned tree's nodes say: their probabilities and labels."""

import math
from collections.abc import Iterable

import numpy as np
from msgspec.structs import replace

from rulegen.errors import RulegenError, option
from rulegen.execute.memory.metrics import (
    Floats,
    Predictions,
    leaf_predictions,
)
from rulegen.ir.model import Model
from rulegen.ir.outputs import check_output, probabilities
from rulegen.ir.tree import Node
from rulegen.learn.decisions import Goal, describe_decision
from rulegen.learn.pruning.cost_complexity import FoldResult
from rulegen.learn.pruning.tree_arrays import TreeArrays, to_arrays
from rulegen.learn.selection import HeldOut
from rulegen.rules.card import cutoff_of

_DIGITS = 4
_MARGIN = 0.01


def estimate(arrays: TreeArrays, smoothing: float, keep_labels: bool) -> Floats:
    """Each node's probabilities: a blend of its own shares and its parent's probabilities.

    With `keep_labels`, a node that answers with its own majority borrows no more than leaves that
    class the likeliest. This keeps their order, and so any constraint.
    """
    shares = arrays.probabilities(smoothing)
    if not (smoothing and keep_labels):
        return shares
    own = arrays.answers[:, None] == np.arange(shares.shape[1])
    own &= (arrays.answers == arrays.probabilities(0.0).argmax(1))[:, None]
    mine, rival = (shares * own).sum(1), (shares * ~own).max(1)
    added = np.where(rival < mine, 0, rival - mine + _MARGIN * (mine + 0.1))[:, None]
    moved: Floats = (shares + added * own) / (1 + added * own.any(1, keepdims=True))
    return moved


def _rounded(shares: Floats) -> Floats:
    """Short decimals that add up to one. No class that the root has gets 0."""
    present = shares[0] > 0
    digits = min(_DIGITS - math.floor(math.log10(shares[0][present].min())), 15)
    rounded: Floats = np.maximum(shares.round(digits), present * float(f"1e-{digits}"))
    likeliest = np.arange(len(shares)), rounded.argmax(1)
    rounded[likeliest] = (rounded[likeliest] + 1 - rounded.sum(1)).round(digits)
    return rounded


def with_estimates(model: Model, smoothing: float, keep_labels: bool = True) -> Model:
    """The tree with probabilities from its counts, smoothed and within its constraints."""
    growth = model.origin.growth
    constrained = growth is not None and bool(growth.increasing or growth.decreasing)
    if not model.classes or not (smoothing or constrained):
        return model
    shares = estimate(to_arrays(model), smoothing, keep_labels)
    lines = map(tuple, (_rounded(shares) if smoothing else shares).tolist())
    model = model.with_nodes(
        replace(node, probabilities=line) if node.conditions or node.answer is not None else node
        for node, line in zip(model.tree.nodes, lines)
    )
    return model.with_origin(growth=growth and replace(growth, smoothing=smoothing))


def with_decision(model: Model, goal: Goal, relabel: bool) -> Model:
    """The tree with the goal's decision, and with `relabel` its labels. Gaps stay."""
    if not relabel:
        return model.replace(decision=goal.decision)
    check_output(model, "probabilities")
    shares = leaf_predictions(model, model.classes).probabilities
    assert shares is not None
    weights = [sum(node.stats.weights) if node.stats else 0.0 for node in model.tree.leaf_nodes]
    model = model.replace(decision=goal.settled(shares, np.array(weights)))
    if goal.flag_rate:
        certain = np.average(shares[:, goal.positive_at] == 1, weights=weights)
        if certain > goal.flag_rate * (1 + 1e-9):
            raise RulegenError(
                f"These rules give {certain:.1%} of the rows a probability of 1, so no threshold "
                f"flags fewer. Raise {option('flag_rate')}, or train a pruned tree."
            )
    nodes = [*model.tree.nodes]
    known = {at: own for at, node in enumerate(nodes) if (own := _shares(model, node))}
    lines = np.reshape([*known.values()], (len(known), len(model.classes)))
    for at, label in zip(known, goal.labels(model.decision, lines).astype(int).tolist()):
        if nodes[at].answer != model.classes[label]:
            nodes[at] = replace(nodes[at], answer=model.classes[label], literal=None)
    return model.with_nodes(nodes)


def _shares(model: Model, node: Node) -> tuple[float, ...] | None:
    """None without rows. A split has them even if it has no answer yet."""
    if node.probabilities is None and not (node.stats and any(node.stats.weights)):
        return None
    unanswered = node.conditions and node.answer is None
    return probabilities(model, replace(node, answer=model.classes[0]) if unanswered else node)


def with_decision_step(model: Model, goal: Goal) -> Model:
    step = describe_decision(model.decision, goal.flag_rate)
    if step and model.scale and not goal.flag_rate:
        step = f"a cut-off of {cutoff_of(model):g} points"
    return model.with_step(step) if step else model


def reweighted(model: Model, factors: Floats | None) -> Model:
    """The tree with each class's counts multiplied."""
    if factors is None:
        return model
    by_class = factors.tolist()

    def scaled(weights: Iterable[float]) -> tuple[float, ...]:
        # Rounded, so that whole numbers come back whole.
        return tuple([float(f"{weight * by:.13g}") for weight, by in zip(weights, by_class)])

    return model.with_nodes(
        replace(node, stats=node.stats and replace(node.stats, weights=scaled(node.stats.weights)))
        for node in model.tree.nodes
    )


def inverse(factors: Floats | None) -> Floats | None:
    return None if factors is None else 1 / np.where(factors > 0, factors, 1)


def _keeps_labels(goal: Goal, factors: Floats | None, by_majority: bool) -> bool:
    return by_majority and (factors is None or goal.takes_likeliest)


def held_out_by_leaf(
    folds: Iterable[FoldResult],
    goal: Goal,
    factors: Floats | None,
    smoothing: float,
    by_majority: bool = True,
) -> list[HeldOut]:
    """What pruned trees give their held-out rows, each finished as the final tree is.

    `factors` are what their classes were weighted by.
    """
    parts, keep_labels = [], _keeps_labels(goal, factors, by_majority)
    for fold in folds:
        arrays, held, trees = fold.scaled(inverse(factors))
        shares = estimate(arrays, smoothing, keep_labels) if goal.classes else None
        for tree in np.flatnonzero(arrays.parents < 0):
            leaves = np.flatnonzero(~arrays.splits & (trees == tree))
            answers, own = arrays.answers[leaves], None if shares is None else shares[leaves]
            if own is not None and not (by_majority and goal.takes_likeliest):
                answers = goal.labels(goal.settled(own, arrays.totals.weight[leaves]), own)
            parts.append((held[leaves], Predictions(answers, own)))
    return parts


def finished(
    model: Model, goal: Goal, factors: Floats | None, smoothing: float, by_majority: bool
) -> Model:
    """A tree that was grown with classes weighted by `factors`, with true rates and its labels.

    A textbook's tree is labelled `by_majority`, unless a decision says otherwise. Any other is
    labelled by its probabilities.
    """
    keep_labels = _keeps_labels(goal, factors, by_majority)
    model = with_estimates(reweighted(model, inverse(factors)), smoothing, keep_labels)
    relabel = not (by_majority and goal.takes_likeliest)
    return with_decision_step(with_decision(model, goal, relabel), goal)
