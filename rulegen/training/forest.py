"""Grown trees as arrays, in the order of their levels."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rulegen.pruning.skeleton import Skeleton
from rulegen.pruning.totals import Mask, Totals
from rulegen.training.kernels.layout import Ints, Splits


@dataclass(frozen=True, eq=False)
class Forest:
    """The roots come first, and siblings are neighbours.

    `trees` has each node's root. `kept` marks the splits that fit the budget of leaves or nodes.
    """

    parents: Ints
    trees: Ints
    totals: Totals
    held: Totals
    splits: Splits
    kept: Mask
    criterion: str

    @cached_property
    def skeleton(self) -> Skeleton:
        """A branch that no row took answers as its parent would."""
        totals, fixed = self.totals, np.zeros(len(self.parents), bool)
        answers = np.where(totals.rows > 0, totals.answers, totals.answers[self.parents])
        return Skeleton(self.parents, self.kept, totals, answers, self.criterion, fixed)

    def tree(self, root: int) -> "Forest":
        """One of the trees, as a forest of its own."""
        mine = self.trees == root
        places = np.append(mine.cumsum() - 1, -1)
        splits = selected(self.splits, np.flatnonzero(mine[self.splits.nodes]))
        return Forest(
            places[self.parents[mine]],
            self.trees[mine] - root,
            self.totals[mine],
            self.held[mine],
            splits._replace(nodes=places[splits.nodes]),
            self.kept[mine],
            self.criterion,
        )


def packed(routes: Ints, starts: Ints, lengths: Ints) -> tuple[Ints, Ints]:
    """The `bounds` and `routes` of Splits, from stretches of other routes."""
    bounds = np.concatenate([[0], lengths.cumsum()])
    return bounds, routes[np.arange(bounds[-1]) + (starts - bounds[:-1]).repeat(lengths)]


def selected(splits: Splits, chosen: Ints) -> Splits:
    starts = splits.bounds[chosen]
    routes = packed(splits.routes, starts, splits.bounds[chosen + 1] - starts)
    return Splits._make([*(field[chosen] for field in splits[:-2]), *routes])


def joined_splits(levels: list[Splits], starts: list[int]) -> Splits:
    """The splits of every level, with nodes numbered across levels from each level's start."""
    none = np.empty(0, np.int64)
    lengths = np.concatenate([[0], *(np.diff(splits.bounds) for splits in levels)])
    return Splits(
        np.concatenate([none, *(splits.nodes + start for splits, start in zip(levels, starts))]),
        np.concatenate([none, *(splits.columns for splits in levels)]),
        np.concatenate([none, *(splits.branches for splits in levels)]),
        np.concatenate([none, *(splits.largest for splits in levels)]),
        np.concatenate([none, *(splits.missing for splits in levels)]),
        lengths.cumsum(),
        np.concatenate([none.reshape(0, 2), *(splits.routes for splits in levels)]),
    )
