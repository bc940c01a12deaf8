"""The best cut of bins in a row, with the better side for missing values."""

import math

from rulegen.jit import inlined, kernel
from rulegen.training.kernels.choice import Choice
from rulegen.training.kernels.layout import (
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
    TIE,
    Floats,
    Ints,
    Rules,
)
from rulegen.training.kernels.losses import NONE, add_bin, loss


@inlined
def propose_cut(choice: Choice, rules: Rules) -> None:
    bins = choice.bins
    gain, at, missing_left, _ = best_cut(bins, choice.width, rules.criterion, rules.least_rows)
    if at:
        record_cut(choice.found, choice.routes, bins, gain, at, missing_left)


@kernel
def best_cut(
    bins: Floats, width: int, criterion: int, least_rows: float
) -> tuple[float, int, bool, int]:
    """The gain, the last bin on the left, whether missing goes left, and how many cuts were tried.

    `bins` is one cell, and becomes cumulative from bin 1 on. The cut after the last bin parts
    present values from missing ones.
    """
    # Given constants, the compiler unrolls the commonest cases.
    if criterion == GINI and width == 2:
        return _sweep(bins, 2, GINI, least_rows)
    if criterion == SQUARED_ERROR:
        return _sweep(bins, 3, SQUARED_ERROR, least_rows)
    return _sweep(bins, width, criterion, least_rows)


@inlined
def _sweep(
    bins: Floats, width: int, criterion: int, least_rows: float
) -> tuple[float, int, bool, int]:
    last = len(bins) - 1
    for at in range(2, last + 1):
        add_bin(bins, at, bins, at - 1, width)
    whole = loss(bins, last, NONE, 0, width, criterion)
    present, missing = bins[last, ROWS], bins[0, ROWS]
    tie = TIE * whole
    least, best, missing_left, tried = math.inf, 0, False, 0
    for at in range(1, last + 1):
        left = bins[at, ROWS]
        if left >= least_rows and present - left + missing >= least_rows:
            tried += 1
            split = loss(bins, at, NONE, NONE, width, criterion)
            split += loss(bins, last, at, 0, width, criterion)
            if split < least - tie:
                least, best, missing_left = split, at, False
        if missing > 0 and left + missing >= least_rows and present - left >= least_rows:
            split = loss(bins, at, NONE, 0, width, criterion)
            split += loss(bins, last, at, NONE, width, criterion)
            if split < least - tie:
                least, best, missing_left = split, at, True
    return whole - least, best, missing_left, tried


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
