"""Training data in memory: its ranks, and the histograms of each level."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import islice

import numpy as np

from rulegen import jit
from rulegen.data.dataset import Dataset
from rulegen.data.labels import LabelledRows
from rulegen.execute.memory.metrics import NodeTotals
from rulegen.learn.binning import bin_columns, tiled
from rulegen.learn.config import GrowthParams
from rulegen.learn.folds import Fold, FoldRows, fold_rows
from rulegen.learn.grower import grow
from rulegen.learn.histograms import BinMapper, Level
from rulegen.learn.kernels import histogram, ranking, subtraction
from rulegen.learn.kernels.layout import (
    SUMS,
    WIDTH,
    BinnedTable,
    Counted,
    Floats,
    Frontier,
    Histograms,
    HistogramScratch,
    Ints,
    Ranks,
    SplitParams,
    Splits,
    Tallies,
    Tiles,
)
from rulegen.learn.row_partition import RowPartition, divide_work
from rulegen.learn.tree_batch import TreeBatch, offsets_of

# A batch of histograms is about this many numbers, so that it is still in the cache when read.
_BATCH = 100_000
# For the same reason a wide level is split a few nodes at a time.
_PROPOSALS_AT_ONCE = 32_000
# A smaller table gains less from subtraction than it would wait for that to compile.
_ROWS_TO_SUBTRACT = 10_000
# The most numbers in the tallies that a level keeps for it.
_MOST_KEPT = 8_000_000


class MemoryHistograms:
    """`by_rank` has the samples' rows in order of each sorted column, and is used up.

    `held_table` is for the held-out rows. It differs from `table` only in counts and weights.
    """

    def __init__(
        self,
        table: BinnedTable,
        held_table: BinnedTable,
        tiles: Tiles,
        mappers: Sequence[BinMapper],
        samples: Sequence[FoldRows],
        by_rank: Ranks,
        steps: float,
        threads: int,
    ) -> None:
        self.table, self.tiles, self.steps, self.threads = table, tiles, steps, threads
        self.mappers, self.sizes = mappers, table.sizes
        self.learning = RowPartition(
            table, [sample.learn for sample in samples], by_rank, steps, threads
        )
        self.most_bins = self.learning.most_bins
        self.holding = RowPartition(held_table, [one.held for one in samples], None, 0, threads)
        self.build_histograms = jit.kernels(histogram, steps).build_histograms
        self.budget = max(_BATCH // (SUMS + table.width), 2)
        self.workspaces: list[tuple[Histograms, HistogramScratch]] = []
        self.nodes_at_once = max(_PROPOSALS_AT_ONCE * threads // len(table.sizes), 1)
        self.varies = np.ones((len(samples), len(table.sizes)), bool)
        # The splits that made this level, and the level itself once it is ready for histograms.
        self.splits: Splits | None = None
        self.frontier: Frontier | None = None
        self.summed = len(table.weights) + len(table.counts) + len(table.values) > 0
        self.counted = Counted(np.full(1, -1), np.empty((0, 0, 0), np.int32), table.width)
        self.subtracts = (
            len(tiles.places) and table.ranks.shape[1] >= _ROWS_TO_SUBTRACT and not self.summed
        )

    def roots(self) -> Level:
        return Level(self.learning.totals, self.holding.totals)

    def divide(self, splits: Splits) -> Level:
        self.splits, self.frontier, first_child = splits, None, offsets_of(splits.branches)
        learning, holding = self.learning, self.holding
        return Level(learning.divide(splits, first_child), holding.divide(splits, first_child))

    def histograms(
        self, nodes: Ints, split_params: SplitParams, by_gain: bool
    ) -> list[Iterator[Histograms]]:
        frontier = self.frontier = self.frontier or self._frontier(by_gain)
        lists, segments = frontier.lists, frontier.segments.take(nodes, 0)
        threads, jobs = divide_work(segments, len(self.sizes), self.threads)
        self.workspaces += [self._workspace() for _ in range(len(self.workspaces), threads)]
        waiting = iter(jobs)
        by_rank = lists.by_rank if len(lists.by_rank) else None

        def stream(out: Histograms, scratch: HistogramScratch) -> Iterator[Histograms]:
            for cursor, stop in waiting:
                tallied = 0
                while cursor < stop:
                    given = frontier, nodes, by_rank, split_params, cursor, stop, tallied
                    count, cursor, tallied = self.build_histograms(
                        *given, self.budget, out, scratch
                    )
                    yield Histograms(out.cells[:count], out.bins)

        return [stream(*workspace) for workspace in self.workspaces[:threads]]

    def _frontier(self, by_gain: bool) -> Frontier:
        learning, size = self.learning, len(self.learning.totals)
        if splits := self.splits:
            learning.divide_sorted(splits)
            self.varies = self.varies.take(splits.nodes.repeat(splits.branches), 0)
        if self.subtracts:
            self._count_large()
        else:
            self.counted = Counted(np.full(size, -1), *self.counted[1:])
        # Skipping blocks takes each row to be one row.
        bars = np.full(size if by_gain and not len(self.table.counts) else 0, np.inf)
        level = learning.segments, learning.totals.sums, bars, self.varies
        return Frontier(self.table, self.tiles, learning.lists, self.counted, *level)

    def _count_large(self) -> None:
        table, places, learning = self.table, self.tiles.places, self.learning
        # A tally is worth keeping if it has at most two numbers for each of its node's cells.
        size = self.tiles.size * table.width
        fits = len(learning.lists.rows) * len(places) * size / _MOST_KEPT
        is_large = learning.totals.rows >= max(size / (2 * places.shape[2]), fits, 32)
        lines = np.where(is_large, is_large.cumsum() - 1, -1)
        # The roots count as the children of one split, which has no tally.
        parents, first_child = self.counted, np.array([0, len(lines)])
        if self.splits:
            parents = parents._replace(lines=parents.lines[self.splits.nodes])
            first_child = offsets_of(self.splits.branches)
        shape = np.count_nonzero(is_large), len(places), size
        self.counted = Counted(lines, np.zeros(shape, np.int32), table.width)
        count = partial(
            jit.kernels(subtraction, self.steps).count_children,
            *(places, table.labels, learning.lists.rows, learning.segments),
            *(first_child, parents, self.counted),
        )
        jit.in_threads(lambda job: count(*job), learning.shared[1], learning.shared[0])

    def _workspace(self) -> tuple[Histograms, HistogramScratch]:
        table, fields = self.table, SUMS + self.table.width
        places, summed = self.tiles.size, self.summed
        blocks = 8 * int(table.ranks.shape[1] ** 0.5) + 64
        histograms = Histograms(
            np.empty((self.budget, WIDTH + 1), np.int64),
            np.empty((self.budget + self.most_bins, fields)),
        )
        tallies = Tallies(
            np.zeros(0 if summed else places * table.width, np.int32),
            np.zeros(places * (table.width + 1) if summed else 0),
            np.empty(self.tiles.places.shape[2] + 1, np.uint32),
            np.zeros(places // 32 + 1, np.int64),
            np.empty(places + places // 32 + 2, np.int64),
        )
        return histograms, HistogramScratch(
            tallies, np.empty((blocks, fields)), np.empty(blocks, np.int64)
        )


# Trees grow side by side, which shares the cost of steering, up to this many cells in all.
_CELLS_AT_ONCE = 2_000_000
_CELLS_FOR_THREADS = 100_000


def steps_to_grow(dataset: Dataset, trees: int) -> float:
    rows = len(dataset.rows.labels)
    return rows * len(dataset.columns) * math.log2(rows + 1) * trees


class MemoryData:
    """`trees` is about how many will be grown: it decides on compiling, and paces `progress`."""

    def __init__(
        self,
        dataset: Dataset,
        threads: int = 1,
        trees: int = 1,
        progress: Callable[[float], None] | None = None,
    ) -> None:
        labelled = self.labelled = dataset.rows
        self.rows, self.threads = len(labelled.labels), threads
        self.cells = self.rows * len(dataset.columns)
        self.trees, self.grown, self.progress = trees, 0, progress
        self.steps_ahead = steps_to_grow(dataset, trees)
        self.setup_threads = threads if self.cells > _CELLS_FOR_THREADS else 1
        self.ranks, self.ranked, orders = bin_columns(
            dataset.columns, self.steps_ahead, self.setup_threads
        )
        self.unused_orders = [orders]
        self.tiles = tiled(self.ranks, self.ranked)
        is_sorted = np.array([one.has_many for one in self.ranked], bool)
        none, labels = np.empty(0), labelled.labels
        self.table = BinnedTable(
            self.ranks,
            np.array([one.size for one in self.ranked], np.int64),
            np.array([column.ordered for column in dataset.columns], bool),
            np.where(is_sorted, is_sorted.cumsum() - 1, -1),
            (labels if labelled.classes else none).astype(np.uint16),
            (none if labelled.classes else labels).astype(np.float64),
            *_weights_and_counts(labelled),
            len(labelled.classes) or 3,
        )
        self.mappers: Sequence[BinMapper] = [
            BinMapper(feature, one.column.categories, one.extremes, one.column.ranked)
            for feature, one in zip(dataset.features, self.ranked)
        ]
        self.schema = dataset.schema

    def grow(
        self, folds: Sequence[Fold], params: GrowthParams, openings: Ints | None = None
    ) -> Iterator[TreeBatch]:
        # Trees that share out the rows' counts each need a table of their own.
        at_once = max(_CELLS_AT_ONCE // self.cells, 1) if self.labelled.counts is None else 1
        rows = fold_rows(folds, self.labelled, self.ranks.__getitem__)
        for start in range(0, len(folds), at_once):
            batch, samples = slice(start, start + at_once), list(islice(rows, at_once))
            report = partial(self._report, len(samples)) if self.progress else None
            yield grow(
                self._source(samples),
                params,
                report,
                None if openings is None else openings[batch],
            )
            self.grown += len(samples)

    def totals(self, groups: Sequence[Ranks]) -> NodeTotals:
        """The labels in each group of rows."""
        return RowPartition(self.table, groups, None, 0, 1).totals

    def _source(self, samples: Sequence[FoldRows]) -> MemoryHistograms:
        steps, self.steps_ahead = self.steps_ahead, 0
        by_rank = self._sorted([sample.learn for sample in samples])
        tables = [self.table] * 2
        if samples[0].held_counts is not None:
            sides = map(_weights_and_counts, samples[0].recounted(self.labelled))
            tables = [self.table._replace(weights=weights, counts=n) for weights, n in sides]
        return MemoryHistograms(
            tables[0], tables[1], self.tiles, self.mappers, samples, by_rank, steps, self.threads
        )

    def _sorted(self, groups: Sequence[Ranks]) -> Ranks:
        """Only a first tree of all rows can use the first sort. Keeping a copy would cost as much
        memory as the ranks, from which any rows are sorted again in linear time.
        """
        if self.unused_orders and [len(group) for group in groups] == [self.rows]:
            return self.unused_orders.pop()
        self.unused_orders.clear()
        columns = [one for one in self.ranked if one.has_many]
        edges = np.cumsum([0, *map(len, groups)])
        by_rank = np.empty((len(columns), edges[-1]), np.uint32)

        def sort(line: int) -> None:
            sort_by_rank = jit.kernels(ranking, 0).sort_by_rank
            for group, start, stop in zip(groups, edges, edges[1:]):
                places = np.zeros(columns[line].size + 2, np.uint32)
                sort_by_rank(columns[line].ranks, group, places, by_rank[line, start:stop])

        jit.in_threads(sort, range(len(columns)), self.setup_threads)
        return by_rank

    def _report(self, growing: int, share: float) -> None:
        if self.progress:
            self.progress(min((self.grown + growing * share) / self.trees, 1))


def _weights_and_counts(rows: LabelledRows) -> tuple[Floats, Floats]:
    weights, counts = (
        np.empty(0) if each is None else each.astype(np.float64)
        for each in (rows.weights, rows.counts)
    )
    return weights, counts
