"""Rows in memory kept grouped by node, as trees grow."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from rulegen import jit
from rulegen.pruning.totals import Totals
from rulegen.training.kernels import partition
from rulegen.training.kernels.layout import Floats, Ints, Ranks, Splits
from rulegen.training.kernels.rows import BASE, END, SLOTS, START, Lists, Table

# Below this many cells, starting a thread costs more than it saves.
_CELLS_FOR_A_THREAD = 100_000
# A node costs about as much as this many rows.
_NODE_ROWS = 16


def share_out(segments: Ints, columns: int, threads: int) -> tuple[int, list[tuple[int, int]]]:
    """The threads worth using, and ranges of cells (numbered node by node) of equal work."""
    if threads > 1:
        work = np.append(0, (segments[:, END] - segments[:, START] + _NODE_ROWS).cumsum())
        threads = min(int(work[-1]) * max(columns, 4) // _CELLS_FOR_A_THREAD, threads)
    if threads <= 1:
        return 1, [(0, len(segments) * columns)]
    shares = np.linspace(0, work[-1], 4 * threads + 1)
    edges = np.interp(shares, work, np.arange(len(work)) * columns).round().astype(int)
    return threads, list(pairwise(edges.tolist()))


class Grouping:
    """A group of rows for each tree. `by_rank` is None for rows that no split is chosen from."""

    def __init__(
        self,
        table: Table,
        groups: Sequence[Ranks],
        by_rank: Ranks | None,
        steps: float,
        threads: int,
    ) -> None:
        self.table, self.threads = table, threads
        self.kernels = jit.kernels(partition, steps)
        rows, table_rows = np.concatenate(groups), table.ranks.shape[1]
        self.segments = np.zeros((len(groups), SLOTS + 1), np.int64)
        self.segments[:, END] = np.cumsum([len(group) for group in groups])
        self.segments[1:, START] = self.segments[:-1, END]
        self.segments[:, BASE] = np.arange(len(groups)) * table_rows
        slotted = by_rank is not None
        self.lists = Lists(
            rows,
            np.empty((0, len(rows)), np.uint32) if by_rank is None else by_rank,
            np.zeros(len(rows) * slotted, np.uint16),
            np.zeros(len(groups) * table_rows * slotted, np.uint16),
            np.empty(len(groups) * table_rows, np.uint32),
        )
        self.totals = self._summarise()

    def _summarise(self) -> Totals:
        sums: Floats = np.zeros((len(self.segments), 1 + self.table.width))
        if len(self.lists.rows):
            slot_of_label = np.empty(self.table.width, np.int64)
            self.kernels.summarise(self.table, self.lists, self.segments, sums, slot_of_label)
        return Totals(sums, len(self.table.values) > 0)

    def divide(self, splits: Splits) -> Totals:
        first_child = splits.branches.cumsum() - splits.branches
        children = np.zeros((splits.branches.sum(), SLOTS + 1), np.int64)

        def scratch() -> tuple[Ranks, Ints]:
            spare = np.empty(self.table.ranks.shape[1], np.uint32)
            return spare, np.empty(self.table.sizes.max() + 3, np.int64)

        def divide_rows(job: tuple[int, int]) -> None:
            given = (self.table, self.lists, self.segments, splits, first_child, children)
            self.kernels.divide(*given, *job, *scratch())

        def divide_sorted(job: tuple[int, int]) -> None:
            self.kernels.divide_sorted(self.lists, self.segments, splits, *job, *scratch())

        if len(self.lists.rows):
            threads, jobs = share_out(self.segments[splits.nodes], 1, self.threads)
            jit.in_threads(divide_rows, jobs, threads)
            if sorted_lists := len(self.lists.by_rank):
                edges = [sorted_lists * part // threads for part in range(threads + 1)]
                jit.in_threads(divide_sorted, pairwise(edges), min(threads, sorted_lists))
        self.segments = children
        self.totals = self._summarise()
        return self.totals
