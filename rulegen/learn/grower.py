"""The one grower: a level at a time, for any algorithm and any source of statistics."""

from collections.abc import Callable

import numpy as np

from rulegen.execute.memory.metrics import Mask, joined
from rulegen.learn.config import GrowthParams
from rulegen.learn.histograms import HistogramSource
from rulegen.learn.kernels.layout import Floats, Ints, Splits
from rulegen.learn.splitter import Splitter
from rulegen.learn.tree_batch import TreeBatch, joined_splits, selected


def grow(
    source: HistogramSource,
    params: GrowthParams,
    progress: Callable[[float], None] | None = None,
    openings: Ints | None = None,
) -> TreeBatch:
    """Grow every tree of the source. `progress` is told the share of rows that reached a leaf.

    `openings[tree, depth]` is how many of the best columns to pass over there.
    """
    stopping = params.stopping
    levels = [source.roots()]
    roots = levels[0].totals
    splitter = Splitter(source, params, roots)
    parents, trees = [np.full(len(roots), -1)], [np.arange(len(roots))]
    gains: list[Floats] = []
    chosen: list[Splits] = []
    starts = [0]
    # For each node of the level, the columns that are tested above it.
    tested = np.zeros((len(roots), len(source.sizes) if params.column_cost else 0), bool)
    while True:
        totals, tree = levels[-1].totals, trees[-1]
        losses = totals.losses(params.criterion)
        wanted = (losses > 0) & stopping.may_split(totals, losses, len(chosen), roots, tree)
        if params.least_risk:
            wanted &= totals.errors(totals.answers) > params.least_risk * roots.weight[tree]
        gains.append(np.full(len(totals), -np.inf))
        if stopping.has_budget and chosen:
            # A split that has lost its place in the budget never wins it back.
            wanted &= _within_budget(params, parents, gains)[parents[-1]]
        nodes = wanted.nonzero()[0]
        if progress:
            progress(1 - totals.rows[nodes].sum() / roots.rows.sum())
        if not len(nodes):
            break
        skipped = None
        if openings is not None and len(chosen) < openings.shape[1]:
            skipped = openings[tree, len(chosen)]
        splits, split_gains = splitter.best_splits(nodes, totals, losses, skipped, tested)
        if "min_gain" in stopping.given:
            at = splits.nodes
            enough = stopping.gains_enough(split_gains, losses[at], roots.weight[tree[at]])
            splits, split_gains = selected(splits, enough.nonzero()[0]), split_gains[enough]
        if not len(splits.nodes):
            break
        gains[-1][splits.nodes] = split_gains
        chosen.append(splits)
        levels.append(source.divide(splits))
        parent = splits.nodes.repeat(splits.branches)
        if params.column_cost:
            tested[splits.nodes, splits.columns] = True
        tested = tested.take(parent, 0)
        parents.append(parent + starts[-1])
        trees.append(tree[parent])
        starts.append(starts[-1] + len(totals))
    return TreeBatch(
        np.concatenate(parents),
        np.concatenate(trees),
        joined([level.totals for level in levels]),
        joined([level.held for level in levels]),
        joined_splits(chosen, starts),
        _within_budget(params, parents, gains),
        params.criterion,
        params.directions,
    )


def _within_budget(params: GrowthParams, parents: list[Ints], gains: list[Floats]) -> Mask:
    every_gain = np.concatenate(gains)
    return params.stopping.best_first(np.concatenate(parents), every_gain, every_gain > -np.inf)
