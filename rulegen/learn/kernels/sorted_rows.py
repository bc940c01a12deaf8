"""Histograms of a column with many values, whose rows are kept in sorted order.

A side's loss follows from its weight and a sum of terms, one a class, and a row changes one term.
For squared error the only term is that of the weighted sum.

An algorithm that goes by gain is shown only the cuts that might be the node's best. No cut inside a
block of rows has less loss than the rows on either side of the block have between them, so most
blocks are only added up. The others are sifted row by row. The search stays exact.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from rulegen.jit import inlined
from rulegen.learn.kernels.layout import (
    DEVIATION,
    ENTROPY,
    GINI,
    HIGH,
    LOW,
    ROWS,
    SQUARED_ERROR,
    SUMS,
    Cell,
    Floats,
    HistogramScratch,
    Ranks,
    Slots,
    add_row,
    count_labels,
)
from rulegen.learn.kernels.loss import NONE, clear_bin, copy_bin, loss, x_log_x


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


_LEAST_BLOCK = 32
# Far wider than a tie, so that rounding never decides which cuts the split kernel sees.
_MARGIN = 1e-7


@inlined
def read_in_order(
    cell: Cell,
    rows: Ranks,
    slots: Slots,
    criterion: int,
    least_rows: int,
    bar: Floats,
    bins: Floats,
    scratch: HistogramScratch,
) -> int:
    """Gives the number of bins filled."""
    ranks, width, present = cell.ranks, cell.width, len(rows)
    while present and ranks[rows[present - 1]] == cell.size:
        present -= 1
    clear_bin(bins, 0, width)
    _add_rows(cell, rows[present:], slots, bins[0])
    rows = rows[:present]
    if len(bar) == 0 or criterion == DEVIATION or present == 0:
        return _each_value(cell, rows, slots, bins)

    blocks, ends = scratch.blocks, scratch.ends
    copy_bin(blocks, 0, bins, 0, width)
    last = _sum_blocks(cell, rows, slots, scratch)
    for block in range(2, last):
        if least_rows <= ends[block] <= present - least_rows:
            bar[0] = min(bar[0], _loss_beside(blocks, block, block, last, width, criterion))
    margin = _MARGIN * loss(blocks, last, NONE, 0, width, criterion)
    sieve = Sieve(cell, rows, slots, criterion, least_rows, bar, margin, blocks[0], blocks[last])
    filled = 1
    bins[1, LOW] = ranks[rows[0]]
    for block in range(2, last + 1):
        if (
            last == 2
            or _loss_beside(blocks, block - 1, block, last, width, criterion) <= bar[0] + margin
        ):
            filled = sift(sieve, ends[block - 1], ends[block], blocks[block - 1], bins, filled)

    bins[filled, HIGH] = ranks[rows[present - 1]]
    for field in range(ROWS, SUMS + width):
        bins[filled, field] = blocks[last, field]
        for at in range(filled, 1, -1):
            bins[at, field] -= bins[at - 1, field]
    return filled + 1


@inlined
def _sum_blocks(cell: Cell, rows: Ranks, slots: Slots, scratch: HistogramScratch) -> int:
    """Block 0 is the missing values, block 1 is empty, and the rest are cumulative."""
    blocks, ends, ranks = scratch.blocks, scratch.ends, cell.ranks
    has_ties = cell.size < len(ranks)
    clear_bin(blocks, 1, cell.width)
    step, last = max(_LEAST_BLOCK, 2 * cell.width, int(math.sqrt(len(rows))) // 4), 1
    ends[1] = 0
    while ends[last] < len(rows):
        end = ends[last] + step if ends[last] + 2 * step <= len(rows) else len(rows)
        while has_ties and end < len(rows) and ranks[rows[end]] == ranks[rows[end - 1]]:
            end += 1
        copy_bin(blocks, last + 1, blocks, last, cell.width)
        _add_rows(cell, rows[ends[last] : end], slots, blocks[last + 1])
        last += 1
        ends[last] = end
    return last


@inlined
def _add_rows(cell: Cell, rows: Ranks, slots: Slots, into: Floats) -> None:
    if len(cell.table.counts):
        for at in range(len(rows)):
            into[ROWS] += cell.table.counts[rows[at]]
    else:
        into[ROWS] += len(rows)
    if len(cell.table.weights) + len(cell.table.values) == 0:
        count_labels(slots, rows, cell.width, into[SUMS:])
    else:
        for at in range(len(rows)):
            add_row(cell, rows[at], slots[rows[at]], into, SUMS)


@inlined
def _loss_beside(
    blocks: Floats, left: int, right: int, last: int, width: int, criterion: int
) -> float:
    """The loss of the blocks up to `left` and those past `right`, missing on the better side."""
    least = loss(blocks, left, NONE, NONE, width, criterion)
    least += loss(blocks, last, right, 0, width, criterion)
    if blocks[0, ROWS] > 0:
        other = loss(blocks, left, NONE, 0, width, criterion)
        least = min(least, other + loss(blocks, last, right, NONE, width, criterion))
    return least


@inlined
def _each_value(cell: Cell, rows: Ranks, slots: Slots, bins: Floats) -> int:
    filled = 1
    previous: Any = -1
    for at in range(len(rows)):
        rank = np.int64(cell.ranks[rows[at]])
        clear_bin(bins, filled, cell.width)
        filled += rank != previous
        into = bins[np.uint64(filled - 1)]
        into[LOW] = into[HIGH] = previous = rank
        into[ROWS] += cell.table.counts[rows[at]] if len(cell.table.counts) else 1.0
        add_row(cell, rows[at], slots[rows[at]], into, SUMS)
    return filled
