"""Histograms of columns with few values, whose rows are tallied by rank."""

from typing import Any

import numpy as np

from rulegen.jit import helper, inlined
from rulegen.learn.kernels.layout import (
    END,
    HIGH,
    LOW,
    ROWS,
    SLOTS,
    START,
    SUMS,
    TILE,
    Cell,
    Floats,
    Frontier,
    Ints,
    Ranks,
    Tallies,
)
from rulegen.learn.kernels.loss import clear_bin

# Looking at every one of this many ranks is quicker than finding those that have rows.
_SHORT_SCAN = 16
# The 32 powers of two have distinct remainders by 37.
_BIT_AT = np.zeros(37, np.int64)
_BIT_AT[2 ** np.arange(32) % 37] = np.arange(32)


@inlined
def count_tile(frontier: Frontier, node: int, first: int, stop: int, tallies: Tallies) -> int:
    """Tally a node's rows by rank, in one pass for the columns from `first` that share its tile.

    Gives the column after the last one tallied.
    """
    table, lists, segment = frontier.table, frontier.lists, frontier.segments[node]
    rows, slots = lists.rows[segment[START] : segment[END]], lists.slots[segment[START] :]
    ranks, stride = table.ranks[first // TILE], np.uint64(segment[SLOTS])
    lanes, column, stop = 0, first, min(stop, first - first % TILE + TILE)
    while column < stop and table.lists[column] < 0:
        lanes |= int(frontier.varies[node, column]) << column % TILE
        column += 1
    if not lanes:
        return column
    if tallies.counts.shape[1]:
        for at in range(len(rows)):
            row, slot = rows[at], slots[at]
            for lane in range(TILE):
                if lanes >> lane & 1:
                    tallies.counts[lane, ranks[row, lane] * stride + slot] += 1
        return column
    one, sums, centre = np.uint64(1), tallies.sums, frontier.centres[node]
    for at in range(len(rows)):
        row = rows[at]
        count = table.counts[row] if len(table.counts) else 1.0
        weight = table.weights[row] if len(table.weights) else 1.0
        if len(table.values):
            offset = table.values[row] - centre
            moved, squared = weight * offset, weight * offset * offset
            for lane in range(TILE):
                if lanes >> lane & 1:
                    place = ranks[row, lane] * np.uint64(4)
                    sums[lane, place] += count
                    sums[lane, place + one] += weight
                    sums[lane, place + np.uint64(2)] += moved
                    sums[lane, place + np.uint64(3)] += squared
            continue
        for lane in range(TILE):
            if lanes >> lane & 1:
                place = ranks[row, lane] * (stride + one)
                sums[lane, place] += count
                sums[lane, place + one + slots[at]] += weight
    return column


@inlined
def collect_bins(cell: Cell, rows: Ranks, lane: int, bins: Floats, tallies: Tallies) -> int:
    """Empty one column's tallies into bins; gives the number filled."""
    size, width, seen = cell.size, cell.width, tallies.seen
    sparse = size > max(2 * len(rows), _SHORT_SCAN)
    ranks = _find_ranks(cell.ranks, rows, tallies.marks, seen) if sparse else size + 1
    counts, sums = tallies.counts[lane], tallies.sums[lane]
    clear_bin(bins, 0, width)
    filled = 1
    for at in range(ranks):
        rank = seen[at] if sparse else at
        target = np.uint64(0 if rank == size else filled)
        total = 0.0
        if len(counts):
            for slot in range(width):
                place = np.uint64(rank * width + slot)
                total += counts[place]
                bins[target, SUMS + slot], counts[place] = counts[place], 0
        else:
            place = np.uint64(rank * (width + 1))
            total, sums[place] = sums[place], 0.0
            for slot in range(width):
                place += np.uint64(1)
                bins[target, SUMS + slot], sums[place] = sums[place], 0.0
        bins[target, LOW] = bins[target, HIGH] = rank
        bins[target, ROWS] = total
        filled += (total > 0) & (rank != size)
    return filled


@helper
def _find_ranks(ranks: Ranks, rows: Ranks, marks: Ints, seen: Ints) -> int:
    """List the rows' distinct ranks in `seen`, ascending, by way of one bit each in `marks`."""
    first_word, last_word, count = len(marks), 0, 0
    for at in range(len(rows)):
        rank: Any = np.int64(ranks[rows[at]])
        marks[np.uint64(rank >> 5)] |= 1 << (rank & 31)
        first_word, last_word = min(first_word, rank >> 5), max(last_word, rank >> 5)
    # The words that have a bit are listed first, since a test of each would often be mispredicted.
    words = len(seen)
    for word in range(last_word, first_word - 1, -1):
        seen[np.uint64(words - 1)] = word
        words -= marks[np.uint64(word)] != 0
    for at in range(words, len(seen)):
        word = seen[np.uint64(at)]
        bits, marks[np.uint64(word)] = marks[np.uint64(word)], 0
        while bits:
            lowest = bits & -bits
            bits ^= lowest
            seen[np.uint64(count)] = 32 * word + _BIT_AT[np.uint64(lowest) % np.uint64(37)]
            count += 1
    return count
