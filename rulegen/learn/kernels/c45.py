"""C4.5, release 8: gain ratio, with a penalty on thresholds. Constants are those of Weka's J48."""

import math

from rulegen.jit import inlined, kernel
from rulegen.learn.kernels.layout import (
    BRANCHES,
    GAIN,
    HIGH,
    LOW,
    MERIT,
    ROUTES,
    ROWS,
    SUMS,
    Columns,
    Floats,
    Histograms,
    Ints,
    Proposals,
    Scratch,
    SplitContext,
    SplitParams,
    split_context,
)
from rulegen.learn.kernels.loss import add_bin, copy_bin, x_log_x
from rulegen.learn.kernels.splitting import best_cut, propose_branches, record_cut

LEAST_ROWS = 2
MOST_ROWS_DEMANDED = 25
LEAST_GAIN = 1e-6
# No cut parts values this close. C4.5 fixes the distance; a column of tiny values scales it down.
CLOSE = 1e-5
CLOSE_SHARE_OF_RANGE = 1e-3

# A category that no row brought to a node gets a branch that answers as the node would. In a
# column with more categories than this, it takes the largest branch instead.
MOST_EMPTY_BRANCHES = 64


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
        column = context.column
        if context.ordered:
            values = columns.values[columns.starts[column] : columns.starts[column + 1]]
            _propose_threshold(
                context, _join_close(context.bins, context.width, values), split_params
            )
            continue
        propose_branches(context, split_params, scratch)
        if context.found[GAIN] > -math.inf:
            _rate_branches(context.found, scratch.bins, context.width)
            if split_params.least_rows == 1 and columns.sizes[column] <= MOST_EMPTY_BRANCHES:
                _add_empty_branches(context.found, context.routes, columns.sizes[column])


@inlined
def _weight(bins: Floats, at: int, width: int) -> float:
    weight = 0.0
    for label in range(width):
        weight += bins[at, SUMS + label]
    return weight


@inlined
def _join_close(bins: Floats, width: int, values: Floats) -> int:
    close = min(CLOSE, CLOSE_SHARE_OF_RANGE * (values[-1] - values[0]))
    last = 1
    for at in range(2, len(bins)):
        if values[int(bins[last, HIGH])] + close < values[int(bins[at, LOW])]:
            last += 1
            copy_bin(bins, last, bins, at, width)
        else:
            add_bin(bins, last, bins, at, width)
            bins[last, HIGH] = bins[at, HIGH]
    return last + 1


@inlined
def _propose_threshold(context: SplitContext, count: int, split_params: SplitParams) -> None:
    bins, width, found = context.bins[:count], context.width, context.found
    rows = 0.0
    for at in range(len(bins)):
        rows += bins[at, ROWS]
    demanded = min(0.1 * rows / split_params.classes, MOST_ROWS_DEMANDED)
    least_rows = math.ceil(max(demanded, LEAST_ROWS, split_params.least_rows) - LEAST_GAIN)
    gain, at, missing_left, tried = best_cut(
        bins, width, split_params.criterion, least_rows, context.direction
    )
    if not at:
        return
    missing = _weight(bins, 0, width)
    weight = _weight(bins, len(bins) - 1, width) + missing
    gain -= math.log2(max(tried, 1)) * weight / rows
    if gain > LEAST_GAIN * weight:
        record_cut(found, context.routes, bins, gain, at, missing_left)
        left = _weight(bins, at, width) + (missing if missing_left else 0.0)
        information = x_log_x(weight) - x_log_x(left) - x_log_x(weight - left)
        found[MERIT] = gain / information if information > 0 else 0.0


@inlined
def _rate_branches(found: Floats, sums: Floats, width: int) -> None:
    weight = information = 0.0
    large = 0
    for branch in range(int(found[BRANCHES])):
        part = _weight(sums, branch, width)
        weight += part
        information -= x_log_x(part)
        large += sums[branch, ROWS] >= LEAST_ROWS
    information += x_log_x(weight)
    found[MERIT] = found[GAIN] / information if information > 0 else 0.0
    if large < 2:
        found[GAIN] = found[MERIT] = -math.inf


@inlined
def _add_empty_branches(found: Floats, routes: Ints, size: int) -> None:
    listed = pairs = int(found[ROUTES])
    passed = 0
    for code in range(size):
        if passed < listed and routes[passed, 0] == code:
            passed += 1
        else:
            routes[pairs, 0], routes[pairs, 1] = code, int(found[BRANCHES])
            found[BRANCHES] += 1
            pairs += 1
    found[ROUTES] = pairs
