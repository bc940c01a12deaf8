"""Cost-complexity pruning: the whole weakest-link path from one sweep (Breiman et al., 1984)."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rulegen import jit
from rulegen.pruning.kernels import sweeps
from rulegen.pruning.skeleton import Skeleton
from rulegen.pruning.totals import Floats, Ints, Mask

# Alphas within this share of each other differ only by rounding.
_SAME = 1e-10


@dataclass(frozen=True, eq=False)
class Path:
    """The nested trees that minimise risk + alpha * leaves, as alpha grows from 0."""

    skeleton: Skeleton
    risk: str

    @cached_property
    def links(self) -> Floats:
        """For each node, the alpha from which it is no longer a split."""
        skeleton = self.skeleton
        gains = skeleton.gains(self.risk)
        gains[np.abs(gains) <= 1e-13 * skeleton.risks(self.risk)] = 0
        gains[skeleton.fixed] = np.inf
        alphas, heaps = np.full(len(gains), -np.inf), np.full((len(gains), 3), -1)
        jit.kernels(sweeps, len(gains)).weakest_links(
            skeleton.parents, skeleton.splits, gains, skeleton.branches - 1, alphas, heaps
        )
        return skeleton.least_on_path(np.where(skeleton.splits, np.maximum(alphas, 0), -np.inf))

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
        stop = np.append(first, len(alphas))[self.skeleton.parents]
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
