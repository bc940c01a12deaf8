"""Trees as parallel arrays, which is the form that pruning works on, and conversion both ways."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from msgspec import structs
from numpy.typing import ArrayLike

from rulegen import jit
from rulegen.data.labels import LabelledRows
from rulegen.execute.memory.metrics import (
    TRAINING_ROWS,
    Floats,
    Ints,
    Mask,
    NodeTotals,
    answer_codes,
    leaf_predictions,
    score_totals,
    totals_by,
)
from rulegen.execute.memory.routing import leaves_of
from rulegen.ir.binary import BinaryNode, preorder, to_binary
from rulegen.ir.conditions import In, tests_of
from rulegen.ir.model import Model
from rulegen.ir.origin import Growth, Score
from rulegen.ir.tree import Node, Stats, pool
from rulegen.ir.values import NumberSet
from rulegen.learn.kernels import sweeps

# In rows. With this much, a split that only sets a few rows apart gains next to nothing.
_SMOOTHING_FOR_RISK = 32.0
_MOST_ROWS_A_WEIGHT = 4
_LEAST_PROBABILITY = 1e-12


@dataclass(frozen=True, eq=False)
class TreeShape:
    """A parent precedes its children, and a root's parent is -1."""

    parents: Ints

    def added_up(self, values: ArrayLike) -> Floats:
        """For each node, the sum of the values in its subtree."""
        sums = np.array(values, np.float64, order="C")
        jit.kernels(sweeps, sums.size / 8).add_up(self.parents, sums.reshape(len(sums), -1))
        return sums

    def least_on_path(self, values: Floats) -> Floats:
        """For each node, the least value from the root down to it."""
        least = np.array(values, np.float64)
        jit.kernels(sweeps, len(least) / 8).pass_least_down(self.parents, least)
        return least

    def of_parents(self, values: Floats, at_root: float) -> Floats:
        return np.append(values, at_root)[self.parents]

    def over_children(self, values: Floats) -> Floats:
        """For each node, the sum of its children's values."""
        return np.bincount(self.parents + 1, values, len(values) + 1)[1:].astype(np.float64)

    def at_roots(self, values: Floats) -> Floats:
        """For each node, its root's value."""
        return self.least_on_path(np.where(self.parents < 0, values, np.inf))

    def nearest(self, marked: Mask) -> Ints:
        """For each node, the nearest marked node on its path: itself, or one above it."""
        found = -self.least_on_path(-np.arange(len(marked)) * marked.astype(float))
        return found.astype(np.int64)

    def preorder(self, inside: Mask, last: Mask) -> Ints:
        """One tree's nodes in preorder, with a child marked `last` after its siblings."""
        sizes = self.added_up(inside.astype(float)).astype(np.int64)
        places, free = np.empty((2, len(sizes)), np.int64)
        jit.kernels(sweeps, len(sizes) / 4).number_in_preorder(
            self.parents, sizes, last, places, free
        )
        order = np.empty(np.count_nonzero(inside), np.int64)
        order[places[inside]] = np.flatnonzero(inside)
        return order

    @cached_property
    def branches(self) -> Floats:
        return self.over_children(np.ones(len(self.parents)))


@dataclass(frozen=True, eq=False)
class TreeArrays(TreeShape):
    """A pruning is a mask of the splits that it keeps.

    Nodes below one that is not in `splits` are not part of the tree. `answers` are what each node
    would say as a leaf. `fixed` marks splits that decide labels, which stay. Under constraints,
    `sides` is 1 for a node whose subtree may not go below its sibling's, and -1 for that sibling.
    """

    splits: Mask
    totals: NodeTotals
    answers: Floats
    criterion: str | None
    fixed: Mask
    sides: Floats | None = None

    def constrained(self, sides: Floats) -> "TreeArrays":
        """The trees with answers that keep to the constraints, however they are pruned."""
        arrays = replace(self, sides=sides)
        if self.totals.regression:
            return replace(arrays, answers=arrays._bounded(self.answers))
        return replace(arrays, answers=arrays.probabilities(0.0).argmax(1).astype(float))

    def _bounded(self, values: Floats) -> Floats:
        """Each side of a constrained split stays on its side of the middle of the two."""
        assert self.sides is not None
        lows, highs = np.full(len(values), -np.inf), np.full(len(values), np.inf)
        middles = self.over_children(values) / 2
        jit.kernels(sweeps, len(values) / 4).bound_down(
            self.parents, self.sides, middles, lows, highs
        )
        return np.clip(values, lows, highs)

    def probabilities(self, smoothing: float) -> Floats:
        """Each node's class shares, drawn towards its parent's by this many rows' worth."""
        totals = self.totals
        shares: Floats = totals.sums[:, 1:] / np.where(totals.weight > 0, totals.weight, 1)[:, None]
        shares = np.ascontiguousarray(shares)
        jit.kernels(sweeps, shares.size / 8).smooth_down(
            self.parents, self.evidence, smoothing, shares
        )
        if self.sides is None or shares.shape[1] != 2:
            return shares
        second = self._bounded(shares[:, 1])
        return np.column_stack([1 - second, second])

    def cut(self, kept: Mask) -> tuple["TreeArrays", Ints]:
        """The trees without the nodes below the `kept` splits, and the positions of those left."""
        inside = self.reached(kept)
        nodes, places = np.flatnonzero(inside), np.append(inside.cumsum() - 1, -1)
        arrays = TreeArrays(
            places[self.parents[nodes]],
            (kept & self.splits)[nodes],
            self.totals[nodes],
            self.answers[nodes],
            self.criterion,
            self.fixed[nodes],
            None if self.sides is None else self.sides[nodes],
        )
        return arrays, nodes

    def reached(self, kept: Mask) -> Mask:
        """The nodes that remain when only the `kept` splits do."""
        return self.least_on_path(self.of_parents((kept & self.splits).astype(float), 1)) > 0

    def leaves(self, kept: Mask) -> Mask:
        return self.reached(kept) & ~(kept & self.splits)

    def cheapest(self, costs: Floats, slack: Floats | float) -> Mask:
        """The splits whose best subtree costs less than a leaf would, by more than `slack`."""
        kept, below = self.splits.copy(), np.zeros(len(costs))
        slack = np.where(self.fixed, -np.inf, slack)
        jit.kernels(sweeps, len(kept) / 4).keep_cheaper(self.parents, kept, costs, slack, below)
        return kept

    def within(self, kept: Mask) -> "TreeArrays":
        """The trees with only the kept splits, and the fixed ones."""
        kept = (kept | self.fixed) & self.splits
        return replace(self, splits=kept & self.reached(kept))

    @cached_property
    def root_weights(self) -> Floats:
        return self.at_roots(self.totals.weight)

    @cached_property
    def evidence(self) -> Floats:
        """How many rows each node is worth.

        A small weight counts as that many rows, as in scikit-learn. Weights whose mean is too small
        or large for that have some other unit, and are scaled.
        """
        means = self.root_weights / self.at_roots(self.totals.rows)
        scaled: Floats = self.totals.weight * (np.clip(means, 1, _MOST_ROWS_A_WEIGHT) / means)
        return scaled

    def risks(self, risk: str) -> Floats:
        """Each node's risk as a leaf, for each unit of its tree's weight."""
        totals = self.totals
        if risk in SCORING_RULES:
            losses = SCORING_RULES[risk](totals, self.probabilities(_SMOOTHING_FOR_RISK))
        elif risk == "impurity":
            losses = totals.losses(self.criterion)
        else:
            losses = totals.errors(self.answers)
        return losses / self.root_weights

    def gains(self, risk: str) -> Floats:
        risks = self.risks(risk)
        return risks - self.over_children(risks)


def brier(totals: NodeTotals, shares: Floats) -> Floats:
    """The summed squared error of giving each node's rows these probabilities."""
    right = np.einsum("ij,ij->i", totals.sums[:, 1:], shares)
    losses: Floats = totals.weight * (1 + np.einsum("ij,ij->i", shares, shares)) - 2 * right
    return losses


def log_loss(totals: NodeTotals, shares: Floats) -> Floats:
    """The summed surprise of giving each node's rows these probabilities."""
    surprises = -np.log(np.maximum(shares, _LEAST_PROBABILITY))
    losses: Floats = np.einsum("ij,ij->i", totals.sums[:, 1:], surprises)
    return losses


SCORING_RULES = {"brier": brier, "log_loss": log_loss}


def has_counts(model: Model) -> bool:
    leaves = [model.tree.nodes[leaf] for leaf in model.tree.leaves]
    learnt = [node.stats for node in leaves if node.answer is not None and node.override is None]
    return model.task is not None and all(learnt) and any(stats and stats.rows for stats in learnt)


def to_arrays(model: Model) -> TreeArrays:
    """The arrays of a tree that has counts."""
    regression, nodes = model.task == "regression", model.tree.nodes
    stats = [node.stats for node in nodes]
    for index in range(len(nodes) - 1, -1, -1):
        if stats[index] is None and nodes[index].conditions:
            stats[index] = pool([stats[child] for child in model.tree.children(index)])
    blank = Stats(0, (0.0,) * (len(model.classes) or 1), 0.0, 0.0)
    known = [part or blank for part in stats]
    columns: list[Any] = [[part.rows for part in known], np.array([part.weights for part in known])]
    if regression:
        columns += [
            [part.mean for part in known],
            [part.weights[0] * (part.impurity or 0) for part in known],
        ]
    totals = NodeTotals(np.column_stack(columns), regression)

    splits = np.array([bool(node.conditions) for node in nodes])
    shape = TreeShape(np.array(model.tree.parents))
    fixed = np.zeros(len(nodes), bool)
    answers = _answers(model, shape, splits, totals)
    return TreeArrays(shape.parents, splits, totals, answers, model.criterion, fixed, _sides(model))


def _sides(model: Model) -> Floats | None:
    """`TreeArrays.sides`, from the constraints that the model records."""
    growth = model.origin.growth
    if growth is None or not (growth.increasing or growth.decreasing):
        return None
    sides = np.zeros(len(model.tree.nodes))
    for index, node in enumerate(model.tree.nodes):
        if len(node.conditions) == 1 and isinstance(test := node.conditions[0], In):
            if isinstance(test.values, NumberSet):
                lowest, highest = test.values.low, test.values.low ^ (len(test.values.cuts) == 1)
            else:
                order: Sequence[str | bool] = model.schema[test.feature].order or (False, True)
                lowest, highest = test.values.has(order[0]), test.values.has(order[-1])
            side = direction_of(test.feature, model) * (highest - lowest)
            sides[model.tree.children(index)] = side, -side
    return sides


def direction_of(name: str, model: Model) -> int:
    """1 if the amount, or the second class's probability, must rise with a column; -1 to fall."""
    growth = model.origin.growth or Growth()
    for_first = len(model.classes) == 2 and model.decision.positive == model.classes[0]
    return ((name in growth.increasing) - (name in growth.decreasing)) * (-1 if for_first else 1)


def _answers(model: Model, shape: TreeShape, splits: Mask, totals: NodeTotals) -> Floats:
    """A node's own answer if it has one; for a split, that of the nearest rows on its path."""
    own = answer_codes((node.answer for node in model.tree.nodes), model.classes)
    pooled = totals.answers[shape.nearest(totals.weight > 0)]
    # As in scores, a gap is always wrong, or for regression answers the mean.
    in_gap = pooled[0] if totals.regression else -1
    return np.where(np.isnan(own), np.where(splits, pooled, in_gap), own)


def totals_on(model: Model, rows: LabelledRows) -> NodeTotals:
    """The labels of the rows that reach each node."""
    shape = TreeShape(np.array(model.tree.parents))
    at_leaves = totals_by(leaves_of(model, rows.frame), len(shape.parents), rows)
    if not at_leaves.regression:
        return NodeTotals(shape.added_up(at_leaves.sums), False)
    counts, weight, leaf_means, within = at_leaves.sums.T
    counts, weight, total = map(shape.added_up, (counts, weight, weight * leaf_means))
    means = np.where(at_leaves.weight > 0, leaf_means, total / np.where(weight > 0, weight, 1))
    # Summing squares within leaves, and between each node and its parent, loses no precision.
    between = shape.over_children(weight * (means - means[shape.parents]) ** 2)
    return NodeTotals(
        np.column_stack([counts, weight, means, shape.added_up(within + between)]), True
    )


def training_score(model: Model) -> Score:
    """The score on the rows that the model was grown on, from the counts that it holds."""
    arrays = to_arrays(model)
    leaves, shares = ~arrays.splits, leaf_predictions(model, model.classes).probabilities
    totals, answers, positive = (
        arrays.totals[leaves],
        arrays.answers[leaves],
        model.decision.positive,
    )
    return score_totals(totals, answers, TRAINING_ROWS, shares, model.classes, positive)


def impurity_gains(model: Model) -> dict[str, float]:
    """The impurity that each feature removes. The features of one condition share its gain."""
    nodes = [
        Node((part.condition,)) if isinstance(part, BinaryNode) else part.node
        for part in preorder(to_binary(model, "label"))
    ]
    arms = to_arrays(model.with_nodes(tuple(nodes))).gains("impurity").tolist()
    gains: dict[str, float] = defaultdict(float)
    for node, gain in zip(nodes, arms):
        names = {test.feature for condition in node.conditions for test in tests_of(condition)}
        for name in names:
            gains[name] += max(gain, 0) / len(names)
    return dict(sorted(gains.items()))


def with_counts(model: Model, rows: LabelledRows) -> Model:
    """The model with the counts of these rows. Leaves keep their answers."""
    nodes = []
    for node, stats in zip(model.tree.nodes, totals_on(model, rows).to_stats()):
        answer = None if node.conditions else node.answer
        if rows.task == "regression" and answer is not None:
            answer = float(answer)
        nodes.append(Node(node.conditions, answer, stats, node.span, node.override))
    return model.with_nodes(nodes, task=rows.task, classes=rows.classes, target=rows.target)


def cut(model: Model, arrays: TreeArrays, kept: Mask) -> Model:
    """The tree with a leaf in place of each split that is not kept."""
    kept = kept & arrays.splits
    remaining = np.flatnonzero(arrays.reached(kept))
    nodes = [model.tree.nodes[index] for index in remaining.tolist()]
    ended = [at for at in np.flatnonzero(~kept[remaining]).tolist() if nodes[at].conditions]
    answers = arrays.answers[remaining[ended]].tolist()
    for at, value, stats in zip(ended, answers, arrays.totals[remaining[ended]].to_stats()):
        answer = model.classes[int(value)] if model.classes else value
        nodes[at] = structs.replace(
            nodes[at], conditions=(), answer=answer, stats=nodes[at].stats or stats
        )
    return model.with_nodes(tuple(nodes))
