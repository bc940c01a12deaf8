"""Find the best split of each node of one level."""

from collections.abc import Iterator, Sequence

import numpy as np

from rulegen import jit
from rulegen.execute.memory.metrics import Mask, NodeTotals
from rulegen.learn.config import GrowthParams
from rulegen.learn.histograms import BinMapper, HistogramSource
from rulegen.learn.kernels import choosing
from rulegen.learn.kernels.c45 import MOST_EMPTY_BRANCHES
from rulegen.learn.kernels.chaid import MOST_POOLS
from rulegen.learn.kernels.layout import (
    MERIT,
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
from rulegen.learn.tree_batch import joined_splits


class Splitter:
    def __init__(self, source: HistogramSource, params: GrowthParams, roots: NodeTotals) -> None:
        self.source, self.params = source, params
        self.width = roots.sums.shape[1] - 1
        self.split_params = params.split_params(self.width)
        self.table_rows = float(roots.rows.max())
        self.propose = jit.kernels(params.algorithm.splitter, source.steps).propose
        self.columns = _columns(source.mappers, source.sizes, params)
        self.kernels = jit.kernels(choosing, source.steps)
        self.most_routes = np.where(self.columns.ordered, params.algorithm.most_cuts, source.sizes)
        self.unordered = np.flatnonzero(~self.columns.ordered)
        self.scratches: list[Scratch] = []

    def best_splits(
        self, nodes: Ints, totals: NodeTotals, losses: Floats, skipped: Ints | None, tested: Mask
    ) -> tuple[Splits, Floats]:
        """The splits of those of the level's nodes that have one, and their gains.

        For each node of the level, `skipped` is how many of the best columns to pass over, and
        `tested` marks the columns on its path, if new ones have a cost.
        """
        step = self.source.nodes_at_once
        parts = [
            self._best(
                part, totals[part], losses[part], None if skipped is None else skipped[part], tested
            )
            for part in (nodes[at : at + step] for at in range(0, len(nodes), step))
        ]
        if len(parts) == 1:
            return parts[0]
        splits, gains = zip(*parts)
        return joined_splits(splits, [0] * len(parts)), np.concatenate(gains)

    def _best(
        self, nodes: Ints, totals: NodeTotals, losses: Floats, skipped: Ints | None, tested: Mask
    ) -> tuple[Splits, Floats]:
        algorithm = self.params.algorithm
        proposals = self._proposals(nodes, totals.rows, skipped is None)
        found, merits = proposals.found, proposals.found[:, :, MERIT]
        if ruled_out := algorithm.ruled_out:
            merits[ruled_out(found, totals.weight, self.columns, self.table_rows)] = -np.inf
        if self.params.category_cost:
            listed = np.maximum(found[:, self.unordered, ROUTES] - 2, 0)
            cost = self.params.category_cost * listed * (losses / totals.rows)[:, None]
            merits[:, self.unordered] -= cost
        if self.params.column_cost:
            bar = self.params.column_cost * (losses / totals.rows)[:, None]
            merits -= np.where(tested[nodes] | (merits > bar), 0, bar)
        if skipped is not None:
            places_by_merit = (-merits).argsort(1, kind="stable").argsort(1)
            merits[places_by_merit < skipped[:, None]] = -np.inf
        slack = algorithm.tie * (losses if algorithm.by_gain else np.ones(len(nodes)))
        chosen, gains = np.empty((6, len(nodes) + 1), np.int64), np.empty(len(nodes))
        count = self.kernels.choose(proposals, slack, chosen, gains)
        places, columns, branches, largest, missing = chosen[:-1, :count]
        bounds = chosen[-1, : count + 1]
        routes = proposals.routes[: bounds[-1]].copy()
        splits = Splits(nodes[places], columns, branches, largest, missing, bounds, routes)
        return splits, gains[:count]

    def _proposals(self, nodes: Ints, rows: Floats, best_only: bool) -> Proposals:
        columns, algorithm = self.columns, self.params.algorithm
        found = np.empty((len(nodes), len(self.most_routes), ROUTES + 1))
        offsets = np.empty(found.shape[:2], np.int64)
        limits = np.maximum(rows, MOST_EMPTY_BRANCHES)
        room = self.kernels.make_room(self.most_routes, limits, found, offsets)
        proposals = Proposals(found, offsets, np.empty((room, 2), np.int64))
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
