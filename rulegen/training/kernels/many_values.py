"""The histogram of a column with many values, from its rows in sorted order.

No cut inside a block of rows has less loss than the rows on either side of the block have between
them. A block that cannot beat the best cut so far is not opened, so the search stays exact while
most rows are only ever added up.
"""

import math
from typing import Any

import numpy as np

from rulegen.jit import inlined
from rulegen.training.kernels.layout import HIGH, LOW, ROWS, SUMS, Floats, Ranks
from rulegen.training.kernels.losses import NONE, amount, clear_bin, copy_bin, loss
from rulegen.training.kernels.rows import Cell, Slots, Tallies, add_row

_LEAST_BLOCK = 16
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
    """Gives the number of bins filled: one a value, or one for a stretch of unopened blocks."""
    ranks, width, present = cell.ranks, cell.width, len(rows)
    while present and ranks[rows[present - 1]] == cell.size:
        present -= 1
    clear_bin(bins, 0, width)
    _add_rows(cell, rows[present:], slots, bins[0])
    if len(bar) == 0 or present < 3 * _LEAST_BLOCK:
        return _each_value(cell, rows[:present], slots, bins, 1)

    blocks, ends = scratch.blocks, scratch.ends
    copy_bin(blocks, 0, bins, 0, width)
    last = _sum_blocks(cell, rows[:present], slots, scratch)
    least = bar[0]
    for block in range(2, last):
        if least_rows <= ends[block] <= present - least_rows:
            least = min(least, _loss_beside(blocks, block, block, last, width, criterion))
    bar[0] = least
    least += _MARGIN * loss(blocks, last, NONE, 0, width, criterion)

    filled, done = 1, 1
    for block in range(2, last + 2):
        past_end = block > last
        if past_end or _loss_beside(blocks, block - 1, block, last, width, criterion) <= least:
            if done < block - 1:
                for field in range(ROWS, SUMS + width):
                    bins[filled, field] = amount(blocks, field, block - 1, done, NONE)
                bins[filled, LOW] = ranks[rows[ends[done]]]
                bins[filled, HIGH] = ranks[rows[ends[block - 1] - 1]]
                filled += 1
            if not past_end:
                filled = _each_value(cell, rows[ends[block - 1] : ends[block]], slots, bins, filled)
            done = block
    return filled


@inlined
def _sum_blocks(cell: Cell, rows: Ranks, slots: Slots, scratch: Tallies) -> int:
    """Block 0 is the missing values, block 1 is empty, and the rest are cumulative."""
    blocks, ends, ranks = scratch.blocks, scratch.ends, cell.ranks
    has_ties = cell.size < len(ranks)
    clear_bin(blocks, 1, cell.width)
    step, last = max(_LEAST_BLOCK, int(math.sqrt(len(rows))) // 4), 1
    ends[1] = 0
    while ends[last] < len(rows):
        end = min(ends[last] + step, len(rows))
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
def _each_value(cell: Cell, rows: Ranks, slots: Slots, bins: Floats, filled: int) -> int:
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
