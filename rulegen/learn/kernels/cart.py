"""CART: two branches, from a cut of an ordered column or a subset of categories."""

import math

from rulegen.jit import inlined, kernel
from rulegen.learn.kernels.layout import (
    GAIN,
    LOW,
    ROUTES,
    SQUARED_ERROR,
    TIE,
    Columns,
    Histograms,
    Proposals,
    Scratch,
    SplitContext,
    SplitParams,
    split_context,
)
from rulegen.learn.kernels.loss import copy_bin
from rulegen.learn.kernels.splitting import (
    best_cut,
    next_heaviest,
    order_bins,
    propose_cut,
    record_sides,
)

# One order holds the best subset for two classes or a mean (Breiman et al., 1984). With more
# classes, each of the heaviest gives an order.
MOST_ORDERS = 6


@kernel
def propose(
    histograms: Histograms,
    columns: Columns,
    split_params: SplitParams,
    proposals: Proposals,
    scratch: Scratch,
) -> None:
    for index in range(len(histograms.cells)):
        context = split_context(index, histograms, columns, proposals)
        if context.ordered:
            propose_cut(context, split_params)
        else:
            _propose_subset(context, split_params, scratch)


@inlined
def _propose_subset(context: SplitContext, split_params: SplitParams, scratch: Scratch) -> None:
    _, _, bins, width, found, routes, _ = context
    count = len(bins) - 1
    ordered = scratch.bins[: count + 1]
    one_order = width == 2 or count <= 2 or split_params.criterion >= SQUARED_ERROR
    label = -1
    for turn in range(1 if one_order else min(width, MOST_ORDERS)):
        label = turn if one_order or width <= MOST_ORDERS else next_heaviest(bins, width, label)
        if label < 0:
            break
        order_bins(bins, width, split_params.criterion, label, scratch)
        copy_bin(ordered, 0, bins, 0, width)
        for position in range(count):
            copy_bin(ordered, position + 1, bins, scratch.items[position], width)
        gain, at, missing_left, _ = best_cut(
            ordered, width, split_params.criterion, split_params.least_rows, 0
        )
        if at and (found[GAIN] == -math.inf or gain > found[GAIN] * (1 + TIE)):
            record_sides(found, ordered, gain, at, missing_left)
            found[ROUTES] = count
            for position in range(count):
                routes[position, 0] = int(ordered[position + 1, LOW])
                routes[position, 1] = position >= at
