"""The source of statistics for a table in memory."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from rulegen import jit
from rulegen.pruning.totals import Totals
from rulegen.training.kernels import distinct, partition, tally
from rulegen.training.kernels.layout import (
    SUMS,
    WIDTH,
    Floats,
    Histograms,
    Ints,
    Ranks,
    Rules,
    Splits,
)
from rulegen.training.kernels.rows import BASE, END, SLOTS, START, Frontier, Lists, Table, Tallies
from rulegen.training.source import Level, Scale

# A batch of histograms is about this many numbers, so that it is still in the cache when read.
_BATCH = 100_000
# Below this many cells, starting a thread costs more than it saves.
_CELLS_FOR_A_THREAD = 100_000
# A node costs about as much as this many rows.
_NODE_ROWS = 16


class Sample(NamedTuple):
    """The rows that one tree learns from, ascending, and the rows that it is scored on."""

    learn: Ranks
    held: Ranks


class MemorySource:
    def __init__(
        self,
        table: Table,
        scales: Sequence[Scale],
        orders: Sequence[Ranks],
        width: int,
        samples: Sequence[Sample],
        steps: float,
        threads: int,
    ) -> None:
        self.table, self.width, self.steps, self.threads = table, width, steps, threads
        self.scales, self.sizes = scales, table.sizes
        self.most_bins = int(table.sizes.max(initial=0)) + 3
        self.partition = jit.kernels(partition, steps)
        self.learning = _Grouping(self, [sample.learn for sample in samples], orders)
        self.holding = _Grouping(self, [sample.held for sample in samples], None)
        self.tally = jit.kernels(tally, steps).tally
        self.workspaces: list[tuple[Histograms, Tallies]] = []

    def roots(self) -> Level:
        return Level(self.learning.summarise(), self.holding.summarise())

    def divide(self, splits: Splits) -> Level:
        return Level(self.learning.divide(splits), self.holding.divide(splits))

    def histograms(self, nodes: Ints, rules: Rules, by_gain: bool) -> list[Iterator[Histograms]]:
        segments, totals = self.learning.segments[nodes], self.learning.totals
        centres = totals.answers[nodes] if totals.regression else np.zeros(len(nodes))
        bars = np.full(len(nodes) if by_gain else 0, np.inf)
        frontier = Frontier(self.table, self.learning.lists, segments, centres, bars)
        threads, jobs = self.share_out(segments, len(self.table.sizes))
        self.workspaces += [self._workspace() for _ in range(len(self.workspaces), threads)]
        waiting = iter(jobs)

        def stream(out: Histograms, scratch: Tallies) -> Iterator[Histograms]:
            budget = len(out.bins) - self.most_bins
            for cursor, stop in waiting:
                while cursor < stop:
                    count, cursor = self.tally(frontier, rules, cursor, stop, budget, out, scratch)
                    yield Histograms(out.cells[:count], out.bins)

        return [stream(*workspace) for workspace in self.workspaces[:threads]]

    def share_out(self, segments: Ints, columns: int) -> tuple[int, list[tuple[int, int]]]:
        """The threads worth using, and ranges of cells (numbered node by node) of equal work."""
        cells = len(segments) * columns
        if self.threads == 1:
            return 1, [(0, cells)]
        work = np.concatenate([[0], (segments[:, END] - segments[:, START] + _NODE_ROWS).cumsum()])
        threads = int(np.clip(work[-1] * max(columns, 4) // _CELLS_FOR_A_THREAD, 1, self.threads))
        if threads == 1:
            return 1, [(0, cells)]
        shares = np.linspace(0, work[-1], 4 * threads + 1)
        edges = np.interp(shares, work, np.arange(len(work)) * columns).round().astype(int).tolist()
        return threads, list(pairwise(edges))

    def _workspace(self) -> tuple[Histograms, Tallies]:
        fields, budget = SUMS + self.width, max(_BATCH // (SUMS + self.width), 2)
        counted = int(self.table.sizes[self.table.lists < 0].max(initial=0)) + 1
        blocks = 8 * int(self.table.ranks.shape[1] ** 0.5) + 64
        histograms = Histograms(
            np.empty((budget, WIDTH + 1), np.int64), np.empty((budget + self.most_bins, fields))
        )
        return histograms, Tallies(
            np.zeros(counted * self.width, np.int32),
            np.zeros(counted * self.width),
            np.zeros(counted // 32 + 1, np.int64),
            np.empty((blocks, fields)),
            np.empty(blocks, np.int64),
        )


class _Grouping:
    """Rows kept grouped by node. Held-out rows have no `orders`, and need no slots."""

    def __init__(
        self, source: MemorySource, samples: list[Ranks], orders: Sequence[Ranks] | None
    ) -> None:
        self.source, self.table = source, source.table
        self.kernels = source.partition
        table_rows = self.table.ranks.shape[1]
        rows = np.concatenate(samples)
        self.segments = np.zeros((len(samples), SLOTS + 1), np.int64)
        self.segments[:, END] = np.cumsum([len(sample) for sample in samples])
        self.segments[1:, START] = self.segments[:-1, END]
        self.segments[:, BASE] = np.arange(len(samples)) * table_rows
        slotted = orders is not None
        self.lists = Lists(
            rows,
            np.empty((len(orders or ()), len(rows)), np.uint32),
            np.zeros(len(rows) * slotted, np.uint16),
            np.zeros(len(samples) * table_rows * slotted, np.uint16),
            np.empty(len(samples) * table_rows, np.uint32),
        )
        for sample, (start, end) in zip(samples, self.segments[:, : END + 1]):
            self._select(sample, orders or (), self.lists.by_rank[:, start:end])

    def _select(self, sample: Ranks, orders: Sequence[Ranks], out: Ranks) -> None:
        chosen = np.zeros(self.table.ranks.shape[1] if orders else 0, np.uint8)
        if orders:
            chosen[sample] = 1
        select = jit.kernels(distinct, 0).select
        for order, line in zip(orders, out):
            select(order, chosen, line)

    def summarise(self) -> Totals:
        sums: Floats = np.zeros((len(self.segments), 1 + self.source.width))
        if len(self.lists.rows):
            slot_of_label = np.empty(self.source.width, np.int64)
            self.kernels.summarise(self.table, self.lists, self.segments, sums, slot_of_label)
        self.totals = Totals(sums, len(self.table.values) > 0)
        return self.totals

    def divide(self, splits: Splits) -> Totals:
        first_child = splits.branches.cumsum() - splits.branches
        children = np.zeros((splits.branches.sum(), SLOTS + 1), np.int64)

        def scratch() -> tuple[Ranks, Ints]:
            spare = np.empty(self.table.ranks.shape[1], np.uint32)
            return spare, np.empty(self.source.most_bins, np.int64)

        def divide_rows(job: tuple[int, int]) -> None:
            given = (self.table, self.lists, self.segments, splits, first_child, children)
            self.kernels.divide(*given, *job, *scratch())

        def divide_sorted(job: tuple[int, int]) -> None:
            self.kernels.divide_sorted(self.lists, self.segments, splits, *job, *scratch())

        if len(self.lists.rows):
            threads, jobs = self.source.share_out(self.segments[splits.nodes], 1)
            jit.in_threads(divide_rows, jobs, threads)
            if sorted_lists := len(self.lists.by_rank):
                edges = [sorted_lists * part // threads for part in range(threads + 1)]
                jit.in_threads(divide_sorted, pairwise(edges), min(threads, sorted_lists))
        self.segments = children
        return self.summarise()
