"""Histograms of rows in memory: counted by rank where values are few, else read in sorted order."""

import math

import numpy as np

from rulegen.jit import inlined, kernel
from rulegen.training.kernels.layout import (
    COLUMN,
    FIRST,
    GINI,
    HIGH,
    LOW,
    NODE,
    ROWS,
    STOP,
    SUMS,
    WIDTH,
    Floats,
    Histograms,
    Ints,
    Ranks,
    Rules,
)
from rulegen.training.kernels.losses import NONE, amount, clear_bin, copy_bin, loss
from rulegen.training.kernels.rows import BASE, END, SLOTS, START, Lists, Slots, Table, Tallies

LEAST_BLOCK = 16
# Far wider than a tie, so that rounding never decides which cuts a chooser sees.
_MARGIN = 1e-7

# The 32 powers of two have distinct remainders by 37.
_BIT_AT = np.zeros(37, np.int64)
_BIT_AT[2 ** np.arange(32) % 37] = np.arange(32)


@kernel
def tally(
    table: Table,
    lists: Lists,
    segments: Ints,
    centres: Floats,
    bars: Floats,
    rules: Rules,
    cursor: int,
    stop: int,
    budget: int,
    out: Histograms,
    scratch: Tallies,
) -> tuple[int, int]:
    """Fill `out` from cell number `cursor` on, until `budget` bins; gives cells and next cursor.

    Cells are numbered node by node. `bars` holds the least loss yet seen for each node; it is empty
    if the chooser must see every cut.
    """
    count, used = 0, 0
    node, column = divmod(cursor, len(table.sizes))
    while cursor < stop and used < budget:
        start, end, width = segments[node, START], segments[node, END], segments[node, SLOTS]
        bins, ranks, size = out.bins[used:], table.ranks[column], table.sizes[column]
        if table.lists[column] < 0:
            rows, slots = lists.rows[start:end], lists.slots[start:end]
            if width == 2:
                filled = _count(table, rows, slots, ranks, size, centres[node], 2, bins, scratch)
            else:
                filled = _count(
                    table, rows, slots, ranks, size, centres[node], width, bins, scratch
                )
        else:
            rows = lists.by_rank[table.lists[column]][start:end]
            slots, bar = lists.slot_of[segments[node, BASE] :], bars[node : node + 1]
            centre = centres[node]
            if width == 2 and rules.criterion == GINI:
                filled = _read(
                    table,
                    rows,
                    slots,
                    ranks,
                    size,
                    centre,
                    2,
                    GINI,
                    rules.least_rows,
                    bar,
                    bins,
                    scratch,
                )
            else:
                filled = _read(
                    table,
                    rows,
                    slots,
                    ranks,
                    size,
                    centre,
                    width,
                    rules.criterion,
                    rules.least_rows,
                    bar,
                    bins,
                    scratch,
                )
        if filled + (bins[0, ROWS] > 0) > 2:
            cell = out.cells[count]
            cell[NODE], cell[COLUMN], cell[WIDTH] = node, column, width
            cell[FIRST], cell[STOP] = used, used + filled
            count, used = count + 1, used + filled
        cursor, column = cursor + 1, column + 1
        if column == len(table.sizes):
            node, column = node + 1, 0
    return count, cursor


@inlined
def _count(
    table: Table,
    rows: Ranks,
    slots: Slots,
    ranks: Ranks,
    size: int,
    centre: float,
    width: int,
    bins: Floats,
    scratch: Tallies,
) -> int:
    counts, sums, marks = scratch.counts, scratch.sums, scratch.marks
    stride = np.uint64(width)
    first_word, last_word = 0, size >> 5
    if len(rows) > 4 * size:
        for word in range(last_word):
            marks[word] = 0xFFFFFFFF
        marks[last_word] = (2 << (size & 31)) - 1
        for at in range(len(rows)):
            counts[ranks[rows[at]] * stride + slots[at]] += 1
    else:
        # Marks spare a small node from looking through every rank.
        first_word, last_word = last_word, 0
        for at in range(len(rows)):
            rank = ranks[rows[at]]
            counts[rank * stride + slots[at]] += 1
            word = np.int64(rank) >> 5
            marks[np.uint64(word)] |= 1 << (np.int64(rank) & 31)
            first_word, last_word = min(first_word, word), max(last_word, word)
    summed = len(table.weights) > 0 or len(table.values) > 0
    if summed:
        for at in range(len(rows)):
            _add_row(table, rows[at], slots[at], centre, sums, np.int64(ranks[rows[at]]) * width)

    clear_bin(bins, 0, width)
    filled = 1
    for word in range(first_word, last_word + 1):
        bits, marks[word] = marks[word], 0
        while bits:
            lowest = bits & -bits
            bits ^= lowest
            rank = 32 * word + _BIT_AT[np.uint64(lowest) % np.uint64(37)]
            target = np.uint64(0 if rank == size else filled)
            total = 0
            for slot in range(width):
                place = np.uint64(rank * width + slot)
                total += counts[place]
                bins[target, SUMS + slot] = counts[place]
                counts[place] = 0
                if summed:
                    bins[target, SUMS + slot], sums[place] = sums[place], 0.0
            bins[target, LOW] = bins[target, HIGH] = rank
            bins[target, ROWS] = total
            filled += total > 0 and rank != size
    return filled


@inlined
def _add_row(table: Table, row: int, slot: int, centre: float, sums: Floats, at: int) -> None:
    weight = table.weights[row] if len(table.weights) else 1.0
    sums[np.uint64(at + np.int64(slot))] += weight
    if len(table.values):
        offset = table.values[row] - centre
        sums[np.uint64(at + 1)] += weight * offset
        sums[np.uint64(at + 2)] += weight * offset * offset


@inlined
def _add_rows(
    table: Table, rows: Ranks, slots: Slots, centre: float, width: int, bin: Floats
) -> None:
    bin[ROWS] += len(rows)
    if width == 2 and len(table.weights) == 0:
        ones = 0
        for at in range(len(rows)):
            ones += np.int64(slots[rows[at]])
        bin[SUMS] += len(rows) - ones
        bin[SUMS + 1] += ones
    else:
        for at in range(len(rows)):
            _add_row(table, rows[at], slots[rows[at]], centre, bin, SUMS)


@inlined
def _read(
    table: Table,
    rows: Ranks,
    slots: Slots,
    ranks: Ranks,
    size: int,
    centre: float,
    width: int,
    criterion: int,
    least_rows: int,
    bar: Floats,
    bins: Floats,
    scratch: Tallies,
) -> int:
    """A bin for each value, except that a stretch which cannot hold the best cut is one bin.

    No cut inside a block has less loss than the rows on either side of the block have between
    them. So the search stays exact while most rows are only ever added up.
    """
    present = len(rows)
    while present and ranks[rows[present - 1]] == size:
        present -= 1
    clear_bin(bins, 0, width)
    _add_rows(table, rows[present:], slots, centre, width, bins[0])
    if len(bar) == 0 or present < 3 * LEAST_BLOCK:
        return _each_value(table, rows[:present], slots, ranks, centre, width, bins, 1)

    # Block 0 is the missing values, block 1 is empty, and the rest are cumulative.
    blocks, ends = scratch.blocks, scratch.ends
    copy_bin(blocks, 0, bins, 0, width)
    clear_bin(blocks, 1, width)
    step, last = max(LEAST_BLOCK, int(math.sqrt(present)) // 4), 1
    ends[1] = 0
    while ends[last] < present:
        end = min(ends[last] + step, present)
        while end < present and ranks[rows[end]] == ranks[rows[end - 1]]:
            end += 1
        copy_bin(blocks, last + 1, blocks, last, width)
        _add_rows(table, rows[ends[last] : end], slots, centre, width, blocks[last + 1])
        last += 1
        ends[last] = end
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
                inside = rows[ends[block - 1] : ends[block]]
                filled = _each_value(table, inside, slots, ranks, centre, width, bins, filled)
            done = block
    return filled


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
def _each_value(
    table: Table,
    rows: Ranks,
    slots: Slots,
    ranks: Ranks,
    centre: float,
    width: int,
    bins: Floats,
    filled: int,
) -> int:
    previous = -1
    for at in range(len(rows)):
        rank = np.int64(ranks[rows[at]])
        clear_bin(bins, filled, width)
        filled += rank != previous
        bin = bins[np.uint64(filled - 1)]
        bin[LOW] = bin[HIGH] = previous = rank
        bin[ROWS] += 1
        _add_row(table, rows[at], slots[rows[at]], centre, bin, SUMS)
    return filled
