"""The histogram of a column with many values, from its rows in sorted order.

A chooser that goes by gain is shown only the cuts that might be the node's best. No cut inside a
block of rows has less loss than the rows on either side of the block have between them, so most
blocks are only added up. The others are sifted row by row. The search stays exact.
"""

import math
from typing import Any

import numpy as np

from rulegen.jit import inlined
from rulegen.training.kernels.layout import DEVIATION, HIGH, LOW, ROWS, SUMS, Floats, Ranks
from rulegen.training.kernels.losses import NONE, clear_bin, copy_bin, loss
from rulegen.training.kernels.rows import Cell, Slots, Tallies, add_row
from rulegen.training.kernels.sifting import Sieve, sift

_LEAST_BLOCK = 32
# Far wider than a tie, so that rounding never decides which cuts a chooser sees.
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
    scratch: Tallies,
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
def _sum_blocks(cell: Cell, rows: Ranks, slots: Slots, scratch: Tallies) -> int:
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
    into[ROWS] += len(rows)
    if cell.width == 2 and len(cell.table.weights) == 0:
        ones: Any = 0
        for at in range(len(rows)):
            ones += np.int64(slots[rows[at]])
        into[SUMS] += len(rows) - ones
        into[SUMS + 1] += ones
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
        into[ROWS] += 1
        add_row(cell, rows[at], slots[rows[at]], into, SUMS)
    return filled
