"""Find and record splits of one histogram: cuts, ordered categories and multiway groups."""

import math

import numpy as np

from rulegen.jit import helper, inlined
from rulegen.learn.kernels.layout import (
    BRANCHES,
    GAIN,
    GINI,
    HIGH,
    LARGEST,
    LOW,
    MERIT,
    MISSING,
    ROUTES,
    ROWS,
    SQUARED_ERROR,
    SUMS,
    TIE,
    Floats,
    Ints,
    Scratch,
    SplitContext,
    SplitParams,
)
from rulegen.learn.kernels.loss import NONE, add_bin, amount, clear_bin, loss


@inlined
def propose_cut(context: SplitContext, split_params: SplitParams) -> None:
    bins = context.bins
    gain, at, missing_left, _ = best_cut(
        bins, context.width, split_params.criterion, split_params.least_rows, context.direction
    )
    if at:
        record_cut(context.found, context.routes, bins, gain, at, missing_left)


@helper
def best_cut(
    bins: Floats, width: int, criterion: int, least_rows: float, direction: int
) -> tuple[float, int, bool, int]:
    """The gain, the last bin on the left, whether missing goes left, and how many cuts were tried.

    `bins` is one cell, and becomes cumulative from bin 1 on. The cut after the last bin parts
    present values from missing ones.
    """
    # Given constants, the compiler unrolls the commonest cases.
    if criterion == GINI and width == 2 and not direction:
        return _sweep(bins, 2, GINI, least_rows, 0)
    if criterion == SQUARED_ERROR and not direction:
        return _sweep(bins, 3, SQUARED_ERROR, least_rows, 0)
    return _sweep(bins, width, criterion, least_rows, direction)


@inlined
def _sweep(
    bins: Floats, width: int, criterion: int, least_rows: float, direction: int
) -> tuple[float, int, bool, int]:
    last = len(bins) - 1
    for field in range(ROWS, SUMS + width):
        running = 0.0
        for at in range(1, last + 1):
            running += bins[np.uint64(at), field]
            bins[np.uint64(at), field] = running
    whole = loss(bins, last, NONE, 0, width, criterion)
    present, missing = bins[last, ROWS], bins[0, ROWS]
    tie = TIE * whole
    least, best, missing_left, tried = math.inf, 0, False, 0
    for at in range(1, last + 1):
        left = bins[np.uint64(at), ROWS]
        if left >= least_rows and present - left + missing >= least_rows:
            tried += 1
            split = loss(bins, at, NONE, NONE, width, criterion)
            split += loss(bins, last, at, 0, width, criterion)
            better = split < least - tie
            if direction:
                better &= at == last or direction * _rise(bins, at, NONE) >= 0
            # Without a branch, since the processor cannot predict where the best cut lies.
            least = split if better else least
            best += better * (at - best)
            missing_left &= not better
        if missing > 0 and left + missing >= least_rows and present - left >= least_rows:
            split = loss(bins, at, NONE, 0, width, criterion)
            split += loss(bins, last, at, NONE, width, criterion)
            if split < least - tie and (not direction or direction * _rise(bins, at, 0) >= 0):
                least, best, missing_left = split, at, True
    return whole - least, best, missing_left, tried


@inlined
def _rise(bins: Floats, at: int, plus: int) -> float:
    """Positive if a cut's right side has the higher mean, or share of the second of two classes.

    The left side is cumulative bin `at`, with bin `plus`.
    """
    left, whole = amount(bins, SUMS, at, NONE, plus), bins[-1, SUMS] + bins[0, SUMS]
    left_sum = amount(bins, SUMS + 1, at, NONE, plus)
    whole_sum = bins[-1, SUMS + 1] + bins[0, SUMS + 1]
    # For classes these are odds, which rise when shares do.
    return float(whole_sum * left - left_sum * whole)


@inlined
def record_sides(found: Floats, bins: Floats, gain: float, at: int, missing_left: bool) -> None:
    """Fill in a two-way proposal from `best_cut`'s result, all but its routes."""
    missing = bins[0, ROWS]
    left = bins[at, ROWS] + (missing if missing_left else 0.0)
    largest = 0 if 2 * left > bins[-1, ROWS] + missing else 1
    found[GAIN] = found[MERIT] = gain
    found[BRANCHES] = 2
    found[LARGEST] = largest
    found[MISSING] = largest if missing == 0 else 0 if missing_left else 1


@inlined
def record_cut(
    found: Floats, routes: Ints, bins: Floats, gain: float, at: int, missing_left: bool
) -> None:
    record_sides(found, bins, gain, at, missing_left)
    found[ROUTES] = 0
    if at < len(bins) - 1:
        found[ROUTES] = 1
        routes[0, 0] = int(bins[at, HIGH])
        routes[0, 1] = int(bins[at + 1, LOW])


@helper
def order_bins(bins: Floats, width: int, criterion: int, label: int, scratch: Scratch) -> None:
    """Put the positions of bins 1 on in `scratch.items`, by a class's share or by the mean."""
    count, keys, items = len(bins) - 1, scratch.keys, scratch.items
    for at in range(1, count + 1):
        if criterion >= SQUARED_ERROR:
            keys[at] = bins[at, SUMS + 1] / bins[at, SUMS]
        else:
            weight = 0.0
            for other in range(width):
                weight += bins[at, SUMS + other]
            keys[at] = bins[at, SUMS + label] / weight
        items[at - 1] = at
    # Shell sort, since Numba's own sorts allocate.
    gap = 1
    while 9 * gap < count:
        gap = 3 * gap + 1
    while gap:
        for position in range(gap, count):
            item, hole = items[position], position
            while hole >= gap and keys[items[hole - gap]] > keys[item]:
                items[hole] = items[hole - gap]
                hole -= gap
            items[hole] = item
        gap //= 3


@helper
def next_heaviest(bins: Floats, width: int, previous: int) -> int:
    """The class that follows `previous` by weight in these bins; pass -1 for the heaviest."""
    ceiling = 0.0
    if previous >= 0:
        for at in range(len(bins)):
            ceiling += bins[at, SUMS + previous]
    heaviest, most = -1, 0.0
    for label in range(width):
        weight = 0.0
        for at in range(len(bins)):
            weight += bins[at, SUMS + label]
        follows = previous < 0 or weight < ceiling or (weight == ceiling and label > previous)
        if follows and weight > most:
            heaviest, most = label, weight
    return heaviest


@helper
def record_groups(context: SplitContext, criterion: int, scratch: Scratch) -> None:
    """Fill in a proposal from `scratch.groups`, and leave each branch's sums in `scratch.bins`.

    A group is named by the position of one of its bins. Branches are numbered as their first bins
    come, with a group of missing values alone last.
    """
    _, ordered, bins, width, found, routes, _ = context
    count, groups, branch_of, sums = len(bins), scratch.groups, scratch.items, scratch.bins
    for at in range(count):
        branch_of[at] = -1
    branches = pairs = 0
    whole = count
    clear_bin(sums, whole, width)
    for turn in range(1, count + (bins[0, ROWS] > 0)):
        at = turn % count
        if branch_of[groups[at]] < 0:
            branch_of[groups[at]] = branches
            clear_bin(sums, branches, width)
            branches += 1
        branch = branch_of[groups[at]]
        add_bin(sums, branch, bins, at, width)
        add_bin(sums, whole, bins, at, width)
        if at and not ordered:
            routes[pairs, 0], routes[pairs, 1] = int(bins[at, LOW]), branch
            pairs += 1
        elif at > 1 and groups[at] != groups[at - 1]:
            routes[pairs, 0], routes[pairs, 1] = int(bins[at - 1, HIGH]), int(bins[at, LOW])
            pairs += 1
    if branches < 2:
        return
    gain, largest = loss(sums, whole, NONE, NONE, width, criterion), 0
    for branch in range(branches):
        gain -= loss(sums, branch, NONE, NONE, width, criterion)
        if sums[branch, ROWS] >= sums[largest, ROWS]:
            largest = branch
    found[GAIN] = found[MERIT] = gain
    found[BRANCHES], found[LARGEST], found[ROUTES] = branches, largest, pairs
    found[MISSING] = branch_of[groups[0]] if bins[0, ROWS] > 0 else largest


@helper
def propose_branches(context: SplitContext, split_params: SplitParams, scratch: Scratch) -> None:
    """A branch for each bin, except that bins too small for a leaf join the largest."""
    bins = context.bins
    largest = 0
    for at in range(len(bins)):
        if bins[at, ROWS] >= bins[largest, ROWS]:
            largest = at
    for at in range(len(bins)):
        scratch.groups[at] = at if bins[at, ROWS] >= split_params.least_rows else largest
    record_groups(context, split_params.criterion, scratch)
