"""Cost-complexity pruning (Breiman et al., 1984): the weakest-link path, and choosing from it."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from rulegen import jit
from rulegen.execute.memory.metrics import Floats, Ints, Mask, NodeTotals, as_score
from rulegen.ir.origin import CurvePoint
from rulegen.learn.kernels import sweeps
from rulegen.learn.pruning.tree_arrays import TreeArrays

# Alphas within this share of each other differ only by rounding.
_SAME = 1e-10


@dataclass(frozen=True, eq=False)
class PruningPath:
    """The nested trees that minimise risk + alpha * leaves, as alpha grows from 0."""

    arrays: TreeArrays
    risk: str

    @cached_property
    def links(self) -> Floats:
        """For each node, the alpha from which it is no longer a split."""
        arrays = self.arrays
        gains = arrays.gains(self.risk)
        gains[np.abs(gains) <= 1e-13 * arrays.risks(self.risk)] = 0
        gains[arrays.fixed] = np.inf
        alphas, heaps = np.full(len(gains), -np.inf), np.full((len(gains), 3), -1)
        jit.kernels(sweeps, len(gains)).weakest_links(
            arrays.parents, arrays.splits, gains, arrays.branches - 1, alphas, heaps
        )
        return arrays.least_on_path(np.where(arrays.splits, np.maximum(alphas, 0), -np.inf))

    @cached_property
    def alphas(self) -> Floats:
        """Where each tree of the path starts."""
        links: Floats = np.unique(np.append(self.links[np.isfinite(self.links)], 0))
        distinct: Mask = np.append(True, links[1:] > links[:-1] * (1 + _SAME))
        return links[distinct]

    @cached_property
    def typical_alphas(self) -> Floats:
        """An alpha for each tree of the path at which to compare it with trees of other rows."""
        return np.append(
            np.sqrt(self.alphas[:-1]) * np.sqrt(self.alphas[1:]), np.finfo(float).max / 2
        )

    def at(self, alpha: float) -> Mask:
        return self.links > alpha * (1 + _SAME)

    def position(self, alpha: float) -> int:
        return int(np.searchsorted(self.alphas, alpha * (1 + _SAME), "right")) - 1

    def sum_over_leaves(self, values: Floats, alphas: Floats, trees: Ints | None = None) -> Floats:
        """For each tree and each of the ascending alphas, the sum of its leaves' values."""
        limits, count = alphas * (1 + _SAME), len(alphas) + 1
        trees = np.zeros(len(values), np.int64) if trees is None else trees
        size = (trees.max() + 1) * count
        first = np.searchsorted(limits, self.links)
        stop = np.append(first, len(alphas))[self.arrays.parents]
        ever = first < stop
        lines, values = trees[ever] * count, values[ever]
        changes = np.bincount(lines + first[ever], values, size)
        changes -= np.bincount(lines + stop[ever], values, size)
        sums: Floats = np.maximum(changes.reshape(-1, count).cumsum(1)[:, :-1], 0)
        return sums

    def along(self, values: Floats) -> Floats:
        """For each tree of a single tree's path, the sum of its leaves' values."""
        sums: Floats = self.sum_over_leaves(values, self.alphas)[0]
        return sums

    @cached_property
    def leaves(self) -> Ints:
        return self.along(np.ones(len(self.links))).round().astype(np.int64)


# The path skips sizes, so the search is among all subtrees of a tree this much larger on it.
_WIDER = 8
_LEAST_WIDTH = 128


def best_within(path: PruningPath, budget: int) -> Mask:
    """The smallest of the best subtrees."""
    arrays = path.arrays
    wide_enough = int(np.count_nonzero(path.leaves >= max(_WIDER * budget, _LEAST_WIDTH)))
    kept = path.at(path.alphas[max(wide_enough - 1, 0)])
    if path.leaves[0] <= budget:
        return path.at(0)
    nodes = np.flatnonzero(arrays.reached(kept)).tolist()
    risks = arrays.risks(path.risk)

    # tables[node][n] is the least risk of its children so far, with n leaves between them.
    tables: dict[int, Floats] = {}
    shares: dict[int, list[tuple[int, Ints]]] = {}
    for node in reversed(nodes):
        table = tables.pop(node, np.full(2, np.inf))
        table[1] = risks[node]
        if parent := arrays.parents[node] + 1:
            tables[parent - 1], share = _combine(tables.get(parent - 1, np.zeros(1)), table, budget)
            shares.setdefault(parent - 1, []).append((node, share))

    chosen = np.zeros(len(kept), bool)
    waiting = [(0, int(np.argmax(table <= table.min() * (1 + 1e-12))))]
    while waiting:
        node, leaves = waiting.pop()
        chosen[node] = leaves > 1
        for child, share in reversed(shares[node]) if leaves > 1 else ():
            waiting.append((child, share[leaves]))
            leaves -= share[leaves]
    return chosen


def _combine(siblings: Floats, child: Floats, budget: int) -> tuple[Floats, Ints]:
    """The least total risk for each number of leaves, and how many of them the child has."""
    size = min(len(siblings) + len(child) - 1, budget + 1)
    total, share = np.full(size, np.inf), np.zeros(size, np.int64)
    short, long = sorted((siblings, child), key=len)
    for taken, risk in enumerate(short[:size]):
        sums = risk + long[: size - taken]
        better = np.flatnonzero(sums < total[taken : taken + len(sums)])
        total[taken + better] = sums[better]
        share[taken + better] = taken if short is child else better
    return total, share


_MOST_POINTS = 120


class FoldResult(NamedTuple):
    """Trees with the labels held out from them. `trees` has each node's root."""

    arrays: TreeArrays
    held: NodeTotals
    trees: Ints

    def cut(self, kept: Mask) -> tuple["FoldResult", Ints]:
        """As `TreeArrays.cut`."""
        arrays, nodes = self.arrays.cut(kept)
        return FoldResult(arrays, self.held[nodes], self.trees[nodes]), nodes

    def scaled(self, factors: Floats | None) -> "FoldResult":
        """With each class's weights multiplied."""
        if factors is None:
            return self
        totals, held = (
            NodeTotals(each.sums * np.append(1, factors), False)
            for each in (self.arrays.totals, self.held)
        )
        return FoldResult(replace(self.arrays, totals=totals), held, self.trees)


def curve(path: PruningPath, held: Floats | None, chosen: int) -> tuple[CurvePoint, ...]:
    """The path's scores, thinned evenly in the logarithm of size when it is long.

    `held` has each tree's held-out risk.
    """
    count, regression = len(path.alphas), path.arrays.totals.regression
    shown = np.arange(count)
    if count > _MOST_POINTS:
        sizes = np.geomspace(path.leaves[0], path.leaves[-1], _MOST_POINTS).round()
        shown = np.union1d(np.searchsorted(-path.leaves, -sizes), [chosen])
    training = path.along(path.arrays.risks("error"))
    return tuple(
        CurvePoint(
            float(path.alphas[at]),
            int(path.leaves[at]),
            as_score(training[at], regression),
            None if held is None else as_score(held[at], regression),
        )
        for at in shown.tolist()
    )
