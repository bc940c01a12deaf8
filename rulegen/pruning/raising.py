"""Pessimistic pruning in which a split may give way to its largest branch."""

import numpy as np
from msgspec.structs import replace

from rulegen import jit
from rulegen.ir.tree import Tree
from rulegen.prediction.program import program_of
from rulegen.prediction.routing import inputs_of
from rulegen.pruning.counting import skeleton_of, with_counts
from rulegen.pruning.kernels import estimates, raising
from rulegen.pruning.options import CONFIDENCE
from rulegen.tables.labels import Labelled


def prune_and_raise(tree: Tree, rows: Labelled, confidence: float | None) -> Tree:
    """Leaves take their counts and answers from the rows, since raising changes which arrive."""
    if len(tree.nodes) == 1:
        return tree
    size, count = len(tree.nodes), len(rows.labels)
    skeleton, program = skeleton_of(tree), program_of(tree)
    ends = np.array(tree.ends)
    weights = np.ones(count) if rows.weights is None else rows.weights / rows.weights.mean()
    labels, scratch = rows.labels.astype(np.int64), np.empty((2, count), np.int64)
    counts, extra = np.zeros((2, size, len(rows.classes)))
    spans, stack = np.zeros((size, 2), np.int64), np.empty(size, np.int64)
    holders, splits = np.arange(size), skeleton.splits.copy()
    jit.kernels(raising, count * size.bit_length() * 4).prune_and_raise(
        raising.Steps(
            program.cuts, program.links, program.owners, program.starts, ends, skeleton.fixed
        ),
        raising.Rows(inputs_of(tree, rows.frame), labels, weights, np.arange(count), *scratch),
        raising.State(holders, splits, spans, counts, np.zeros(size), extra, stack),
        estimates.certainty(confidence or CONFIDENCE),
    )

    majority = np.where(counts.any(1), counts.argmax(1), -1)
    nodes, waiting = [], [(0, 0)]
    while waiting:
        place, inherited = waiting.pop()
        index, label = holders[place], inherited if majority[place] < 0 else majority[place]
        node = tree.nodes[index]
        if splits[index]:
            waiting += [(child, label) for child in reversed(tree.children(index))]
        elif node.conditions or (node.answer is not None and node.override is None):
            node = replace(node, conditions=(), answer=rows.classes[label])
        nodes.append(node)
    return with_counts(tree.replace(nodes=tuple(nodes)), rows)
