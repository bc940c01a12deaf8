"""Between trees of nodes and skeletons: reading counts, taking them from data, and cutting."""

from typing import Any

import numpy as np
from msgspec.structs import replace

from rulegen.ir.nodes import Node, Stats, pool
from rulegen.ir.tree import Tree
from rulegen.prediction.routing import leaves_of
from rulegen.pruning.shape import Shape
from rulegen.pruning.skeleton import Skeleton
from rulegen.pruning.totals import Floats, Mask, Totals
from rulegen.tables.labels import Labelled


def has_counts(tree: Tree) -> bool:
    leaves = [tree.nodes[leaf] for leaf in tree.leaves]
    learnt = [node.stats for node in leaves if node.answer is not None and node.override is None]
    return tree.task is not None and all(learnt) and any(stats and stats.rows for stats in learnt)


def skeleton_of(tree: Tree) -> Skeleton:
    """The skeleton of a tree that has counts."""
    regression, nodes = tree.task == "regression", tree.nodes
    stats = [node.stats for node in nodes]
    for index in range(len(nodes) - 1, -1, -1):
        if stats[index] is None and nodes[index].conditions:
            stats[index] = pool([stats[child] for child in tree.children(index)])
    blank = Stats(0, (0.0,) * (len(tree.classes) or 1), 0.0, 0.0)
    known = [part or blank for part in stats]
    columns: list[Any] = [[part.rows for part in known], np.array([part.weights for part in known])]
    if regression:
        columns += [
            [part.mean for part in known],
            [part.weights[0] * (part.impurity or 0) for part in known],
        ]
    totals = Totals(np.column_stack(columns), regression)

    splits = np.array([bool(node.conditions) for node in nodes])
    shape = Shape(np.array(tree.parents))
    overrides = np.array([node.override is not None for node in nodes], float)
    fixed = splits & (shape.added_up(overrides) > 0)
    answers = _answers(tree, shape, splits, totals)
    return Skeleton(shape.parents, splits, totals, answers, tree.criterion, fixed)


def _answers(tree: Tree, shape: Shape, splits: Mask, totals: Totals) -> Floats:
    """A node's own answer if it has one; for a split, that of the nearest rows on its path."""
    positions = {label: position for position, label in enumerate(tree.classes)}
    given = [
        positions.get(n.answer) if positions and n.answer is not None else n.answer
        for n in tree.nodes
    ]
    own = np.array(given, float)
    nearest = -shape.least_on_path(-np.arange(len(own)) * (totals.weight > 0).astype(float))
    pooled = totals.answers[nearest.astype(np.intp)]
    # As in scores, a gap is always wrong, or for regression answers the mean.
    in_gap = pooled[0] if totals.regression else -1
    return np.where(np.isnan(own), np.where(splits, pooled, in_gap), own)


def totals_on(tree: Tree, rows: Labelled) -> Totals:
    """The labels of the rows that reach each node."""
    size, labels, leaves = len(tree.nodes), rows.labels, leaves_of(tree, rows.frame).astype(np.intp)
    weights = np.ones(len(labels)) if rows.weights is None else rows.weights
    shape = Shape(np.array(tree.parents))
    counts = shape.added_up(np.bincount(leaves, weights > 0, size))
    if rows.task == "classification":
        width = len(rows.classes)
        by_class = np.bincount(leaves * width + labels, weights, size * width).reshape(size, width)
        return Totals(np.column_stack([counts, shape.added_up(by_class)]), False)
    weight = shape.added_up(np.bincount(leaves, weights, size))
    means = shape.added_up(np.bincount(leaves, weights * labels, size)) / np.where(
        weight > 0, weight, 1
    )
    # Squares within leaves, plus those between each node and its parent, lose no precision.
    within = np.bincount(leaves, weights * (labels - means[leaves]) ** 2, size)
    between = shape.over_children(weight * (means - means[shape.parents]) ** 2)
    return Totals(np.column_stack([counts, weight, means, shape.added_up(within + between)]), True)


def with_counts(tree: Tree, rows: Labelled) -> Tree:
    """The tree with the counts of these rows. Leaves keep their answers."""
    nodes = []
    for node, stats in zip(tree.nodes, totals_on(tree, rows).to_stats()):
        answer = None if node.conditions else node.answer
        if rows.task == "regression" and answer is not None:
            answer = float(answer)
        nodes.append(Node(node.conditions, answer, stats, node.line, node.override))
    return tree.replace(
        nodes=tuple(nodes), task=rows.task, classes=rows.classes, target=rows.target
    )


def cut(tree: Tree, skeleton: Skeleton, kept: Mask) -> Tree:
    """The tree with a leaf in place of each split that is not kept."""
    kept = kept & skeleton.splits
    remaining = np.flatnonzero(skeleton.reached(kept))
    nodes = [tree.nodes[index] for index in remaining.tolist()]
    ended = [at for at in np.flatnonzero(~kept[remaining]).tolist() if nodes[at].conditions]
    answers = skeleton.answers[remaining[ended]].tolist()
    for at, value, stats in zip(ended, answers, skeleton.totals[remaining[ended]].to_stats()):
        answer = tree.classes[int(value)] if tree.classes else value
        nodes[at] = replace(nodes[at], conditions=(), answer=answer, stats=nodes[at].stats or stats)
    return tree.replace(nodes=tuple(nodes))
