"""Trees that were grown side by side, as arrays."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rulegen.execute.memory.metrics import Mask, NodeTotals
from rulegen.learn.kernels.layout import Ints, Splits
from rulegen.learn.pruning.cost_complexity import FoldResult
from rulegen.learn.pruning.tree_arrays import TreeArrays


@dataclass(frozen=True, eq=False)
class TreeBatch:
    """The roots come first, and siblings are neighbours.

    `trees` has each node's root. `kept` marks the splits that fit the budget of leaves or nodes.
    """

    parents: Ints
    trees: Ints
    totals: NodeTotals
    held: NodeTotals
    splits: Splits
    kept: Mask
    criterion: str
    directions: tuple[int, ...] = ()

    @cached_property
    def arrays(self) -> TreeArrays:
        """A branch that no row took answers as its parent would."""
        totals, fixed = self.totals, np.zeros(len(self.parents), bool)
        answers = np.where(totals.rows > 0, totals.answers, totals.answers[self.parents])
        arrays = TreeArrays(self.parents, self.kept, totals, answers, self.criterion, fixed)
        if not any(self.directions):
            return arrays
        splits, sides = self.splits, np.zeros(len(fixed))
        # A split with no cut parts missing values from the rest, and has no higher side.
        rises = np.take(self.directions, splits.columns) * (np.diff(splits.bounds) > 0)
        first = np.searchsorted(self.parents, splits.nodes)
        sides[first], sides[first + 1] = -rises, rises
        return arrays.constrained(sides)

    @property
    def as_fold(self) -> FoldResult:
        return FoldResult(self.arrays, self.held, self.trees)

    def tree(self, root: int) -> "TreeBatch":
        """One of the trees, as a batch of its own."""
        mine = self.trees == root
        places = np.append(mine.cumsum() - 1, -1)
        splits = selected(self.splits, np.flatnonzero(mine[self.splits.nodes]))
        return TreeBatch(
            places[self.parents[mine]],
            self.trees[mine] - root,
            self.totals[mine],
            self.held[mine],
            splits._replace(nodes=places[splits.nodes]),
            self.kept[mine],
            self.criterion,
            self.directions,
        )


def offsets_of(lengths: Ints) -> Ints:
    """Where stretches of these lengths start when laid end to end, and where the last one stops."""
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.add.accumulate(lengths, out=offsets[1:])
    return offsets


def stretches(starts: Ints, lengths: Ints) -> Ints:
    """The positions in each stretch, end to end."""
    offsets = offsets_of(lengths)
    positions: Ints = np.arange(offsets[-1]) + (starts - offsets[:-1]).repeat(lengths)
    return positions


def selected(splits: Splits, chosen: Ints) -> Splits:
    starts = splits.bounds[chosen]
    lengths = splits.bounds[chosen + 1] - starts
    routes = splits.routes.take(stretches(starts, lengths), 0)
    return Splits._make([*(field[chosen] for field in splits[:-2]), offsets_of(lengths), routes])


def joined_splits(levels: Sequence[Splits], starts: list[int]) -> Splits:
    """The splits of every level, with nodes numbered across levels from each level's start."""
    none = np.empty(0, np.int64)
    lengths = np.concatenate([none, *(each.bounds[1:] - each.bounds[:-1] for each in levels)])
    return Splits(
        np.concatenate([none, *(splits.nodes + start for splits, start in zip(levels, starts))]),
        np.concatenate([none, *(splits.columns for splits in levels)]),
        np.concatenate([none, *(splits.branches for splits in levels)]),
        np.concatenate([none, *(splits.largest for splits in levels)]),
        np.concatenate([none, *(splits.missing for splits in levels)]),
        offsets_of(lengths),
        np.concatenate([none.reshape(0, 2), *(splits.routes for splits in levels)]),
    )
