"""Rows in memory, grouped by the node that they have reached, and threads' shares of them."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from rulegen import jit
from rulegen.execute.memory.metrics import NodeTotals
from rulegen.learn.kernels import partition
from rulegen.learn.kernels.layout import (
    BASE,
    END,
    SLOTS,
    START,
    BinnedTable,
    Floats,
    Ints,
    Ranks,
    RowLists,
    Splits,
)

# Below this many cells, starting a thread costs more than it saves.
_CELLS_FOR_A_THREAD = 100_000
# A node costs about as much as this many rows.
_NODE_ROWS = 16


def divide_work(segments: Ints, columns: int, threads: int) -> tuple[int, list[tuple[int, int]]]:
    """The threads worth using, and ranges of cells (numbered node by node) of equal work."""
    if threads > 1:
        work = np.append(0, (segments[:, END] - segments[:, START] + _NODE_ROWS).cumsum())
        threads = min(int(work[-1]) * max(columns, 4) // _CELLS_FOR_A_THREAD, threads)
    if threads <= 1:
        return 1, [(0, len(segments) * columns)]
    shares = np.linspace(0, work[-1], 4 * threads + 1)
    edges = np.interp(shares, work, np.arange(len(work)) * columns).round().astype(int)
    # A node of two rows takes the first column that parts them, so one thread must see them all.
    inner = segments[np.minimum(edges // columns, len(segments) - 1)]
    edges -= edges % columns * (inner[:, END] - inner[:, START] == 2)
    return threads, list(pairwise(edges.tolist()))


class RowPartition:
    """A group of rows for each tree. `by_rank` is None for rows that no split is chosen from."""

    def __init__(
        self,
        table: BinnedTable,
        groups: Sequence[Ranks],
        by_rank: Ranks | None,
        steps: float,
        threads: int,
    ) -> None:
        self.table, self.threads, self.regression = table, threads, len(table.values) > 0
        self.most_bins = int(table.sizes.max()) + 3
        self.kernels = jit.kernels(partition, steps)
        rows, table_rows = np.concatenate(groups), table.ranks.shape[1]
        self.segments = np.zeros((len(groups), SLOTS + 1), np.int64)
        self.segments[:, END] = np.cumsum([len(group) for group in groups])
        self.segments[1:, START] = self.segments[:-1, END]
        self.segments[:, BASE] = np.arange(len(groups)) * table_rows
        by_row = len(groups) * table_rows * (by_rank is not None and len(by_rank) > 0)
        self.lists = RowLists(
            rows,
            np.empty((0, len(rows)), np.uint32) if by_rank is None else by_rank,
            np.zeros(0 if by_rank is None else len(rows), np.uint16),
            np.zeros(by_row, np.uint16),
            np.empty(by_row, np.uint8),
            np.empty(by_row, np.uint32),
        )
        self.totals = self._summarise()
        # The segments that were last divided, and how threads shared that work.
        self.divided, self.shared = self.segments, (1, [(0, 1)])

    def _summarise(self) -> NodeTotals:
        sums: Floats = np.zeros((len(self.segments), 1 + self.table.width))
        if len(self.lists.rows):
            slot_of_label = np.empty(self.table.width, np.int64)
            self.kernels.summarise(self.table, self.lists, self.segments, sums, slot_of_label)
        return NodeTotals(sums, self.regression)

    def divide(self, splits: Splits, first_child: Ints) -> NodeTotals:
        """`first_child` has each split's first child, and then the number of children."""
        if not len(self.lists.rows):
            return NodeTotals(np.zeros((first_child[-1], 1 + self.table.width)), self.regression)
        children = np.zeros((first_child[-1], SLOTS + 1), np.int64)

        def divide_rows(job: tuple[int, int]) -> None:
            given = (self.table, self.lists, self.segments, splits, first_child, children)
            spare, places = self._scratch()
            self.kernels.divide(*given, *job, spare, places, np.empty_like(spare))

        self.shared = divide_work(self.segments.take(splits.nodes, 0), 1, self.threads)
        jit.in_threads(divide_rows, self.shared[1], self.shared[0])
        self.divided, self.segments = self.segments, children
        self.totals = self._summarise()
        return self.totals

    def divide_sorted(self, splits: Splits) -> None:
        """Let the sorted lists follow the last `divide`. The last level has no need to."""

        def divide(job: tuple[int, int]) -> None:
            self.kernels.divide_sorted(self.lists, self.divided, splits, *job, *self._scratch())

        if threads := min(self.shared[0], lists := len(self.lists.by_rank)):
            edges = [lists * part // threads for part in range(threads + 1)]
            jit.in_threads(divide, pairwise(edges), threads)

    def _scratch(self) -> tuple[Ranks, Ints]:
        return np.empty(self.table.ranks.shape[1], np.uint32), np.empty(self.most_bins, np.int64)
