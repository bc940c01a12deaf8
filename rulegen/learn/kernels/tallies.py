"""Histograms of columns with few values, whose rows are tallied by rank."""

from typing import Any

import numpy as np

from rulegen.jit import helper, inlined
from rulegen.learn.kernels.layout import (
    END,
    HIGH,
    LOW,
    MEAN,
    ROWS,
    SLOTS,
    START,
    SUMS,
    Floats,
    Frontier,
    Ints,
    Ranks,
    Tallies,
    Tiles,
)
from rulegen.learn.kernels.loss import clear_bin

# Looking at every one of this many ranks is quicker than finding those that have rows.
_SHORT_SCAN = 16
# So is looking at this many numbers of a tally for each row.
_NUMBERS_A_ROW = 6
# The places of this many rows stay in the cache.
_FETCHED_AHEAD = 4000
# The 32 powers of two have distinct remainders by 37.
_BIT_AT = np.zeros(37, np.int64)
_BIT_AT[2 ** np.arange(32) % 37] = np.arange(32)


@inlined
def count_tile(frontier: Frontier, node: int, first: int, stop: int, tallies: Tallies) -> int:
    """Tally a node's rows by rank, in one pass for the columns from `first` that share its tile.

    Gives the column after the last one tallied.
    """
    table, tiles, lists = frontier.table, frontier.tiles, frontier.lists
    segment, tile, column, varying = frontier.segments[node], tiles.tile_of[first], first, 0
    while column < stop and tiles.tile_of[column] <= tile:
        tallies.lanes[varying] = tiles.lane_of[column]
        varying += frontier.varies[node, column] & (tiles.tile_of[column] == tile)
        column += 1
    rows, slots = lists.rows[segment[START] : segment[END]], lists.slots[segment[START] :]
    lanes, stride, one = tallies.lanes[:varying], np.uint64(segment[SLOTS]), np.uint64(1)
    if len(rows) < _FETCHED_AHEAD:
        # A small node's rows lie far apart. A loop that only reads waits for many of them at once.
        fetched: Any = 0
        for at in range(len(rows)):
            fetched |= tiles.places[tile, rows[at], 0] | tiles.places[tile, rows[at], -1]
        tallies.lanes[varying] = fetched  # Unused, but the compiler must keep the loop.
    if len(tallies.counts):
        for at in range(len(rows)):
            places, slot = tiles.places[tile, rows[at]], slots[at]
            for lane in range(varying):
                tallies.counts[places[lanes[lane]] * stride + slot] += 1
        return column
    sums, centre = tallies.sums, frontier.totals[node, MEAN] if len(table.values) else 0.0
    for at in range(len(rows)):
        row = rows[at]
        places, count = tiles.places[tile, row], table.counts[row] if len(table.counts) else 1.0
        weight = table.weights[row] if len(table.weights) else 1.0
        if len(table.values):
            offset = table.values[row] - centre
            moved, squared = weight * offset, weight * offset * offset
            for lane in range(varying):
                place = places[lanes[lane]] * np.uint64(4)
                sums[place] += count
                sums[place + one] += weight
                sums[place + np.uint64(2)] += moved
                sums[place + np.uint64(3)] += squared
            continue
        slot = one + slots[at]
        for lane in range(varying):
            place = places[lanes[lane]] * (stride + one)
            sums[place] += count
            sums[place + slot] += weight
    return column


@inlined
def copy_counted(frontier: Frontier, node: int, column: int, tallies: Tallies) -> None:
    """As `count_tile`, for one column of a node that is already counted."""
    (lines, counts, classes), tiles, slot = frontier.counted, frontier.tiles, 0
    counted, width = counts[lines[node], tiles.tile_of[column]], frontier.segments[node, SLOTS]
    start = tiles.starts[column]
    for label in range(classes):
        if frontier.totals[node, 1 + label]:
            for place in range(start, start + frontier.table.sizes[column] + 1):
                count = counted[np.uint64(place * classes + label)]
                tallies.counts[np.uint64(place * width + slot)] = count
            slot += 1


@inlined
def collect_bins(
    tiles: Tiles, column: int, size: int, width: int, rows: Ranks, bins: Floats, tallies: Tallies
) -> int:
    """Empty one column's tallies into bins; gives the number filled."""
    start, seen, counts, sums = tiles.starts[column], tallies.seen, tallies.counts, tallies.sums
    stride = width if len(counts) else width + 1
    if size > _SHORT_SCAN and size * stride > _NUMBERS_A_ROW * len(rows):
        places = tiles.places[tiles.tile_of[column], :, tiles.lane_of[column]]
        found = _find_places(places, rows, tallies.marks, seen)
    else:
        found = 0
        for place in range(start, start + size + 1):
            taken: Any = 0
            if len(counts):
                for slot in range(width):
                    taken |= counts[np.uint64(place * width + slot)]
            else:
                taken = np.int64(sums[np.uint64(place * stride)] > 0)
            seen[np.uint64(found)] = place
            found += taken != 0
    clear_bin(bins, 0, width)
    filled = 1
    for at in range(found):
        rank, first = seen[at] - start, seen[at] * stride
        into = bins[np.uint64(0 if rank == size else filled)]
        if len(counts):
            total: Any = 0
            for slot in range(width):
                count, counts[np.uint64(first + slot)] = counts[np.uint64(first + slot)], 0
                into[SUMS + slot], total = count, total + count
            into[ROWS] = total
        else:
            for field in range(width + 1):
                into[ROWS + field] = sums[np.uint64(first + field)]
                sums[np.uint64(first + field)] = 0.0
        into[LOW] = into[HIGH] = rank
        filled += rank != size
    return filled


@helper
def _find_places(places: Ranks, rows: Ranks, marks: Ints, seen: Ints) -> int:
    """List the rows' distinct places in `seen`, ascending, by way of one bit each in `marks`."""
    first_word, last_word, count = len(marks), 0, 0
    for at in range(len(rows)):
        place: Any = np.int64(places[rows[at]])
        marks[np.uint64(place >> 5)] |= 1 << (place & 31)
        first_word, last_word = min(first_word, place >> 5), max(last_word, place >> 5)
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
