"""Add up a model's trees, for each row of a frame."""

from functools import cached_property
from itertools import chain, groupby
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rulegen.execute.memory import kernels
from rulegen.execute.memory.kernels import MISSING_BIN, SWEEP_ROWS
from rulegen.execute.memory.routing import MOST_RANKS, Rows, for_each_block, kernels_for, route
from rulegen.execute.memory.tree_program import program_of
from rulegen.ir.cache import cached
from rulegen.ir.model import Model
from rulegen.ir.outputs import TREES_PER_GROUP, tree_groups

Floats = NDArray[np.float64]

# A sweep numbers a tree's leaves and steps with one byte.
_MOST_STEPS_TO_SWEEP = 256
_MOST_CUTS_A_COLUMN = MISSING_BIN - 1
# Fewer rows than this are quicker to route, through all the trees at once.
_LEAST_ROWS_TO_SWEEP = 24


@cached
def scorer_of(model: Model) -> "Scorer":
    return Scorer(model)


class Scorer:
    """Adds up a model's trees. Small ones are swept over binned rows, and the others are routed.

    `scores` has a line for each of the model's scores, with a number for each leaf of the program.
    """

    def __init__(self, model: Model) -> None:
        self.program = program = program_of(model)
        self.base = np.array(model.base_score)[:, None]
        leaves = [node.scores or () for tree in model.trees for node in tree.leaf_nodes]
        numbers = np.fromiter(chain.from_iterable(leaves), np.float64)
        self.scores = numbers.reshape(-1, len(self.base)).T.copy()
        count, self.groups = len(model.trees), tree_groups(model)
        self._roots = program.roots[:count]
        sizes = np.diff(program.first_leaves) + np.diff(program.first_steps)
        self.is_small = (sizes <= _MOST_STEPS_TO_SWEEP)[:count].tolist()

    def sums(self, frame: Rows, threads: int) -> Floats:
        """A line for each of the model's scores, with a number for each row."""
        sums = self.base.repeat(len(frame), axis=1)
        chosen = kernels_for(self.program, len(frame))

        def add_block(block: Floats, rows: slice) -> None:
            count, own = rows.stop - rows.start, sums[:, rows]
            if chosen is not kernels and count < _LEAST_ROWS_TO_SWEEP:
                ranks = np.empty((len(self._roots), count), np.intp)
                route(chosen, self.program, self._roots, block, ranks)
                chosen.add_groups(
                    ranks, self._trees, self.scores, TREES_PER_GROUP, rows.start, sums
                )
                return
            bins = None if chosen is kernels else self._bins(chosen, block, count)
            for group in self.groups:
                totals = np.zeros((len(sums), count)) if group.start else own.copy()
                if bins is None:
                    self._add_routed(chosen, block, group, totals)
                else:
                    self._add_binned(chosen, block, bins, group, totals)
                if group.start:
                    own += totals
                else:
                    own[:] = totals

        for_each_block(self.program, frame, threads, add_block)
        return sums

    def _add_routed(self, chosen: Any, block: Floats, trees: range, totals: Floats) -> None:
        count = totals.shape[1]
        size = MOST_RANKS // count + 1
        for first in range(trees.start, trees.stop, size):
            some = slice(first, min(first + size, trees.stop))
            ranks = np.empty((some.stop - first, count), np.intp)
            route(chosen, self.program, self.program.roots[some], block, ranks)
            if chosen is not kernels:
                chosen.add_leaves(ranks, self._trees[some], self.scores, totals)
                continue
            for line, values in zip(totals, self.scores):
                # Unlike `sum`, this adds strictly in order.
                line[:] = np.add.accumulate(np.vstack([line, values[ranks]]))[-1]

    def _add_binned(
        self, chosen: Any, block: Floats, bins: NDArray[np.uint8], group: range, totals: Floats
    ) -> None:
        for is_small, members in groupby(group, self.is_small.__getitem__):
            trees = list(members)
            if is_small:
                swept, at = self._trees[trees[0] : trees[-1] + 1], np.empty(SWEEP_ROWS, np.uint8)
                chosen.sweep(bins, swept, *self._binning[2:], self.scores, at, totals)
            else:
                self._add_routed(chosen, block, range(trees[0], trees[-1] + 1), totals)

    def _bins(self, chosen: Any, block: Floats, count: int) -> NDArray[np.uint8]:
        columns, edges, _, _ = self._binning
        bins = np.empty((-(-count // SWEEP_ROWS), len(columns), SWEEP_ROWS), np.uint8)
        chosen.bin_values(block, columns, edges, count, bins)
        return bins

    @cached_property
    def _trees(self) -> NDArray[np.intp]:
        """For each tree: its range of steps, its first leaf, its root, and its range of scores."""
        program, trees = self.program, np.arange(len(self.is_small))
        steps = program.first_steps - program.n_leaves
        first_leaves = program.first_leaves[trees]
        changed = np.logical_or.reduceat(self.scores != 0, first_leaves, axis=1)
        scores = changed.argmax(axis=0), len(changed) - changed[::-1].argmax(axis=0)
        roots = self._within_tree(program.roots[trees], trees)
        return np.column_stack([steps[trees], steps[trees + 1], first_leaves, roots, *scores])

    @cached_property
    def _binning(self) -> tuple[NDArray[np.intp], Floats, NDArray[np.intp], NDArray[np.uint8]]:
        """The columns of bins and their cuts; then each step's column, and the steps.

        A feature with many cuts has several columns. A step has its own number, the last bin below
        its cut, and where it leads below the cut, above it, and for a missing value.
        """
        program = self.program
        owners = np.repeat(np.arange(len(program.roots)), np.diff(program.first_steps))
        links = program.links.reshape(-1, 4)[program.n_leaves :].astype(np.intp)
        cuts = program.cuts[program.n_leaves :]
        steps, read = np.zeros((len(cuts), 5), np.uint8), np.zeros(len(cuts), np.intp)
        steps[:, 0] = self._within_tree(program.n_leaves + np.arange(len(cuts)), owners)
        steps[:, 2:] = self._within_tree(links[:, 1:] // 4, owners[:, None])
        swept = np.flatnonzero(np.append(self.is_small, False)[owners])
        columns, edges = list[tuple[int, int]](), []
        swept = swept[links[swept, 0].argsort(kind="stable")]
        lines, starts = np.unique(links[swept, 0], return_index=True)
        for line, own in zip(lines.tolist(), np.split(swept, starts[1:])):
            distinct, places = np.unique(cuts[own], return_inverse=True)
            read[own], steps[own, 1] = np.divmod(places, _MOST_CUTS_A_COLUMN)
            read[own] += len(columns)
            for first in range(0, len(distinct), _MOST_CUTS_A_COLUMN):
                part = distinct[first : first + _MOST_CUTS_A_COLUMN]
                columns.append((line, len(part).bit_length()))
                edges.append(_as_heap(part))
        heaps = np.reshape(edges, (-1, MISSING_BIN + 1))
        return np.array(columns, np.intp).reshape(-1, 2), heaps, read, steps

    def _within_tree(self, steps: NDArray[np.intp], trees: NDArray[np.intp]) -> NDArray[np.intp]:
        """The steps' numbers in their own trees, where the leaves also come first."""
        program = self.program
        shift = program.first_steps[trees] - program.first_leaves[trees + 1]
        numbers: NDArray[np.intp] = steps - program.first_leaves[trees]
        return numbers - np.where(steps >= program.n_leaves, shift, 0)


def _as_heap(cuts: Floats) -> Floats:
    """Ascending cuts in the order of a binary search. No value reaches the NaNs that pad them."""
    heap, size = np.full(MISSING_BIN + 1, np.nan), 1 << len(cuts).bit_length()
    padded = np.append(cuts, heap)[: size - 1]
    for level in range(len(cuts).bit_length()):
        stride = size >> level
        heap[1 << level : 2 << level] = padded[stride // 2 - 1 :: stride]
    return heap
