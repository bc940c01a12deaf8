"""The source of statistics for a table in memory."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from rulegen import jit
from rulegen.training.grouping import Grouping, share_out
from rulegen.training.kernels import tally
from rulegen.training.kernels.layout import (
    SUMS,
    WIDTH,
    Histograms,
    Ints,
    Ranks,
    Rules,
    Splits,
)
from rulegen.training.kernels.rows import Frontier, Table, Tallies
from rulegen.training.source import Level, Scale

# A batch of histograms is about this many numbers, so that it is still in the cache when read.
_BATCH = 100_000


class Sample(NamedTuple):
    """The rows that one tree learns from, ascending, and the rows that it is scored on."""

    learn: Ranks
    held: Ranks


class MemorySource:
    """`by_rank` has the samples' rows in order of each sorted column, and is used up."""

    def __init__(
        self,
        table: Table,
        scales: Sequence[Scale],
        samples: Sequence[Sample],
        by_rank: Ranks,
        steps: float,
        threads: int,
    ) -> None:
        self.table, self.steps, self.threads = table, steps, threads
        self.scales, self.sizes = scales, table.sizes
        self.most_bins = int(table.sizes.max()) + 3
        self.learning = Grouping(
            table, [sample.learn for sample in samples], by_rank, steps, threads
        )
        self.holding = Grouping(table, [sample.held for sample in samples], None, 0, threads)
        self.tally = jit.kernels(tally, steps).tally
        self.workspaces: list[tuple[Histograms, Tallies]] = []

    def roots(self) -> Level:
        return Level(self.learning.totals, self.holding.totals)

    def divide(self, splits: Splits) -> Level:
        return Level(self.learning.divide(splits), self.holding.divide(splits))

    def histograms(self, nodes: Ints, rules: Rules, by_gain: bool) -> list[Iterator[Histograms]]:
        segments, totals = self.learning.segments[nodes], self.learning.totals
        centres = totals.answers[nodes] if totals.regression else np.zeros(len(nodes))
        bars = np.full(len(nodes) if by_gain else 0, np.inf)
        frontier = Frontier(self.table, self.learning.lists, segments, centres, bars)
        threads, jobs = share_out(segments, len(self.sizes), self.threads)
        self.workspaces += [self._workspace() for _ in range(len(self.workspaces), threads)]
        waiting = iter(jobs)

        def stream(out: Histograms, scratch: Tallies) -> Iterator[Histograms]:
            budget = len(out.bins) - self.most_bins
            for cursor, stop in waiting:
                while cursor < stop:
                    count, cursor = self.tally(frontier, rules, cursor, stop, budget, out, scratch)
                    yield Histograms(out.cells[:count], out.bins)

        return [stream(*workspace) for workspace in self.workspaces[:threads]]

    def _workspace(self) -> tuple[Histograms, Tallies]:
        fields, budget = SUMS + self.table.width, max(_BATCH // (SUMS + self.table.width), 2)
        counted = int(self.table.sizes[self.table.lists < 0].max(initial=0)) + 1
        blocks = 8 * int(self.table.ranks.shape[1] ** 0.5) + 64
        histograms = Histograms(
            np.empty((budget, WIDTH + 1), np.int64), np.empty((budget + self.most_bins, fields))
        )
        return histograms, Tallies(
            np.zeros(counted * self.table.width, np.int32),
            np.zeros(counted * self.table.width),
            np.zeros(counted // 32 + 1, np.int64),
            np.empty((blocks, fields)),
            np.empty(blocks, np.int64),
        )
