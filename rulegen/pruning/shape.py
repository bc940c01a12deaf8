"""The shape of one tree or several, as arrays, and sums along it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from rulegen import jit
from rulegen.pruning.kernels import sweeps
from rulegen.pruning.totals import Floats, Ints, Mask


@dataclass(frozen=True, eq=False)
class Shape:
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
