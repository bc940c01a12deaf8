"""The histogram of a column with few values: count the rows at each rank."""

from typing import Any

import numpy as np

from rulegen.jit import inlined
from rulegen.training.kernels.layout import HIGH, LOW, ROWS, SUMS, Floats, Ranks
from rulegen.training.kernels.losses import clear_bin
from rulegen.training.kernels.rows import Cell, Slots, Tallies, add_row

# The 32 powers of two have distinct remainders by 37.
_BIT_AT = np.zeros(37, np.int64)
_BIT_AT[2 ** np.arange(32) % 37] = np.arange(32)


@inlined
def count_by_rank(cell: Cell, rows: Ranks, slots: Slots, bins: Floats, scratch: Tallies) -> int:
    """Gives the number of bins filled. `marks` has a bit for each rank that may have rows."""
    counts, sums, marks = scratch.counts, scratch.sums, scratch.marks
    ranks, size, width = cell.ranks, cell.size, cell.width
    stride = np.uint64(width)
    first_word, last_word = 0, size >> 5
    if len(rows) > 4 * size:
        for word in range(last_word):
            marks[word] = 0xFFFFFFFF
        marks[last_word] = (2 << (size & 31)) - 1
        for at in range(len(rows)):
            counts[ranks[rows[at]] * stride + slots[at]] += 1
    else:
        first_word, last_word = last_word, 0
        for at in range(len(rows)):
            rank: Any = np.int64(ranks[rows[at]])
            counts[np.uint64(rank) * stride + slots[at]] += 1
            marks[np.uint64(rank >> 5)] |= 1 << (rank & 31)
            first_word, last_word = min(first_word, rank >> 5), max(last_word, rank >> 5)
    summed = len(cell.table.weights) > 0 or len(cell.table.values) > 0
    if summed:
        for at in range(len(rows)):
            add_row(cell, rows[at], slots[at], sums, np.int64(ranks[rows[at]]) * width)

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
