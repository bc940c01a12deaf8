"""Finding the cuts that might be a node's best, in constant time a row.

A side's loss follows from its weight and a sum of terms, one a class, and a row changes one term.
For squared error the only term is that of the weighted sum.
"""

from typing import NamedTuple

import numpy as np

from rulegen.jit import inlined
from rulegen.training.kernels.layout import (
    ENTROPY,
    GINI,
    HIGH,
    LOW,
    ROWS,
    SQUARED_ERROR,
    SUMS,
    Floats,
    Ranks,
)
from rulegen.training.kernels.losses import x_log_x
from rulegen.training.kernels.rows import Cell, Slots, add_row


class Sieve(NamedTuple):
    """`rows` have a value, and `present` is their bin. `bar` holds the node's least loss so far."""

    cell: Cell
    rows: Ranks
    slots: Slots
    criterion: int
    least_rows: int
    bar: Floats
    margin: float
    missing: Floats
    present: Floats


@inlined
def sift(sieve: Sieve, start: int, stop: int, left: Floats, bins: Floats, filled: int) -> int:
    """End a cumulative bin after each of these rows where a cut comes within the margin of the bar.

    `left` starts as the bin of all earlier rows, and is used up. Gives the bin that is now open.
    """
    cell, rows, slots, criterion, least_rows, bar, margin, missing, present = sieve
    regression, gaps = criterion == SQUARED_ERROR, missing[ROWS]
    # The terms of each side without the missing values, and with them.
    left_terms = right_terms = left_joined = right_joined = 0.0
    for field in range(SUMS + regression, SUMS + cell.width - regression):
        left_terms += _term(left[field], criterion)
        right_terms += _term(present[field] - left[field], criterion)
        left_joined += _term(left[field] + missing[field], criterion)
        right_joined += _term(present[field] - left[field] + missing[field], criterion)
    left_weight = weight = gap_weight = 0.0
    for field in range(SUMS, SUMS + (1 if regression else cell.width)):
        left_weight += left[field]
        weight += present[field]
        gap_weight += missing[field]
    squares = present[SUMS + 2] + missing[SUMS + 2] if regression else 0.0

    least = bar[0]
    for count in range(start + 1, min(stop + 1, len(rows))):
        row = rows[np.uint64(count - 1)]
        at = np.uint64(SUMS + (1 if regression else np.int64(slots[row])))
        old, whole, gap = left[at], present[at], missing[at]
        add_row(cell, row, slots[row], left, SUMS)
        new = left[at]
        left_weight = left[SUMS] if regression else left_weight + (new - old)
        left_terms += _term(new, criterion) - _term(old, criterion)
        right_joined += _term(whole - new + gap, criterion) - _term(whole - old + gap, criterion)
        right_weight, others = weight - left_weight, len(rows) - count
        split = _side(left_weight, left_terms, criterion)
        split += _side(right_weight + gap_weight, right_joined, criterion)
        if count < least_rows or others + gaps < least_rows:
            split = np.inf
        if gaps > 0:
            left_joined += _term(new + gap, criterion) - _term(old + gap, criterion)
            right_terms += _term(whole - new, criterion) - _term(whole - old, criterion)
            if count + gaps >= least_rows and others >= least_rows:
                other = _side(left_weight + gap_weight, left_joined, criterion)
                split = min(split, other + _side(right_weight, right_terms, criterion))
        split += squares
        if split < least + margin and cell.ranks[row] != cell.ranks[rows[count]]:
            least = min(least, split)
            for field in range(SUMS, SUMS + cell.width):
                bins[filled, field] = left[field]
            bins[filled, ROWS], bins[filled, HIGH] = count, cell.ranks[row]
            filled += 1
            bins[filled, LOW] = cell.ranks[rows[count]]
    bar[0] = min(bar[0], least)
    return filled


@inlined
def _term(amount: float, criterion: int) -> float:
    return x_log_x(amount) if criterion == ENTROPY else amount * amount


@inlined
def _side(weight: float, terms: float, criterion: int) -> float:
    """A side's loss; for squared error, less its sum of squares."""
    if criterion == ENTROPY:
        return x_log_x(weight) - terms
    if weight <= 0:
        return 0.0
    return (weight if criterion == GINI else 0.0) - terms / weight
