"""Find the best split of each node of one level."""

from collections.abc import Iterator, Sequence

import numpy as np

from rulegen import jit
from rulegen.learn.config import GrowthParams
from rulegen.learn.histograms import BinMapper, HistogramSource
from rulegen.learn.kernels.c45 import MOST_EMPTY_BRANCHES
from rulegen.learn.kernels.chaid import MOST_POOLS
from rulegen.learn.kernels.layout import (
    BRANCHES,
    GAIN,
    ROUTES,
    SUMS,
    Columns,
    Floats,
    Histograms,
    Ints,
    Proposals,
    Scratch,
    Splits,
)
from rulegen.learn.tree_batch import packed
from rulegen.runtime.metrics import Mask, NodeTotals


class Splitter:
    def __init__(self, source: HistogramSource, params: GrowthParams, roots: NodeTotals) -> None:
        self.source, self.params = source, params
        self.width = roots.sums.shape[1] - 1
        self.split_params = params.split_params(self.width)
        self.table_rows = float(roots.rows.max())
        self.propose = jit.kernels(params.algorithm.splitter, source.steps).propose
        self.columns = _columns(source.mappers, source.sizes, params)
        self.scratches: list[Scratch] = []

    def best_splits(
        self,
        nodes: Ints,
        totals: NodeTotals,
        losses: Floats,
        root_weights: Floats,
        passed_over: Ints | None,
        tested: Mask,
    ) -> tuple[Splits, Floats]:
        """The splits of those nodes that have one worth making, and their gains.

        `tested` marks the columns on each node's path, if new ones have a cost.
        """
        algorithm = self.params.algorithm
        found, offsets, routes = self._proposals(nodes, totals.rows, passed_over is None)
        merits = algorithm.merits(found, totals.weight, self.columns, self.table_rows)
        if self.params.category_cost:
            listed = np.where(self.columns.ordered, 0, np.maximum(found[:, :, ROUTES] - 2, 0))
            merits = merits - self.params.category_cost * listed * (losses / totals.rows)[:, None]
        if self.params.column_cost:
            bar = self.params.column_cost * (losses / totals.rows)[:, None]
            merits = np.where(tested | (merits > bar), merits, merits - bar)
        if passed_over is not None:
            places_by_merit = (-merits).argsort(1, kind="stable").argsort(1)
            merits = np.where(places_by_merit < passed_over[:, None], -np.inf, merits)
        best = merits.max(1, initial=-np.inf)
        places = np.flatnonzero(best > -np.inf)
        least = best - algorithm.tie * (losses if algorithm.by_gain else 1)
        columns = (merits >= least[:, None]).argmax(1)[places] if len(places) else places
        gains = found[places, columns, GAIN]
        enough = self.params.stopping.gains_enough(gains, losses[places], root_weights[places])
        places, columns = places[enough], columns[enough]

        branches, largest, missing, lengths = found[places, columns, BRANCHES:].T.astype(
            np.int64, "C"
        )
        pairs = packed(routes, offsets[places, columns], lengths)
        splits = Splits(nodes[places], columns, branches, largest, missing, *pairs)
        return splits, gains[enough]

    def _proposals(self, nodes: Ints, rows: Floats, best_only: bool) -> Proposals:
        columns, algorithm = self.columns, self.params.algorithm
        most = np.where(columns.ordered, algorithm.most_cuts, columns.sizes)
        room = np.minimum(most, np.maximum(rows, MOST_EMPTY_BRANCHES).astype(np.int64)[:, None])
        proposals = Proposals(
            np.full((*room.shape, ROUTES + 1), -np.inf),
            room.cumsum().reshape(room.shape) - room,
            np.empty((room.sum(), 2), np.int64),
        )
        # A cut that is forbidden or handicapped must not hide the next best.
        by_gain = (
            algorithm.by_gain
            and best_only
            and not (any(self.params.directions) or self.params.column_cost)
        )
        streams = self.source.histograms(nodes, self.split_params, by_gain)
        self.scratches += [self._scratch() for _ in streams[len(self.scratches) :]]

        def read(job: tuple[Iterator[Histograms], Scratch]) -> None:
            for histograms in job[0]:
                self.propose(histograms, columns, self.split_params, proposals, job[1])

        jit.in_threads(read, zip(streams, self.scratches), len(streams))
        return proposals

    def _scratch(self) -> Scratch:
        size = self.source.most_bins + (MOST_POOLS + 3) ** 2
        bins = np.empty((size, SUMS + self.width))
        return Scratch(bins, np.empty(size), np.empty(size, np.int64), np.empty(size, np.int64))


def _columns(mappers: Sequence[BinMapper], sizes: Ints, params: GrowthParams) -> Columns:
    ordered = np.array([mapper.ordered for mapper in mappers], bool)
    directions = np.array(params.directions or [0] * len(mappers), np.int64)
    if not params.algorithm.cuts_at_data:
        return Columns(ordered, sizes, directions)
    values = [
        np.arange(size) if mapper.ranked else mapper.extremes()[1]
        for mapper, size in zip(mappers, sizes)
        if mapper.ordered
    ]
    starts = np.append(0, (sizes * ordered).cumsum())
    return Columns(ordered, sizes, directions, starts, np.concatenate([np.empty(0), *values]))
