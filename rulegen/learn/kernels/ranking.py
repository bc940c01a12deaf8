"""Replacing a column's values by their ranks."""

import math

import numpy as np

from rulegen.jit import kernel
from rulegen.learn.kernels.layout import TILE, Floats, Ints, Ranks

# A column with no more values than this is counted by rank; one with more is kept sorted.
FEW_VALUES = 2048
HASH_SLOTS = 16_381


@kernel
def code_few(values: Floats, bits: Ints, codes: Ranks, distinct: Floats, slots: Ints) -> int:
    """Number the values as they first appear; gives how many, or -1 as soon as they are not few.

    `bits` is the same memory as `values`, and `slots` starts as -1.
    """
    count = 0
    for row in range(len(values)):
        slot = np.uint64(bits[row] & 0x7FFFFFFFFFFFFFFF) % np.uint64(HASH_SLOTS)
        value = values[row]
        while slots[slot] >= 0:
            known = distinct[np.uint64(slots[slot])]
            if known == value or (math.isnan(known) and math.isnan(value)):
                break
            slot += np.uint64(1)
        if slots[slot] < 0:
            if count == FEW_VALUES:
                return -1
            slots[slot], distinct[count] = count, value
            count += 1
        codes[row] = slots[slot]
    return count


@kernel
def recode(codes: Ranks, new_codes: Ints) -> None:
    for row in range(len(codes)):
        codes[row] = new_codes[codes[row]]


@kernel
def rank_sorted(values: Floats, order: Ranks, ranks: Ranks) -> int:
    """Rank values given their order, in which missing ones are last; gives the column's size."""
    size, previous = 0, math.nan
    for at in range(len(order)):
        value = values[order[at]]
        if math.isnan(value):
            ranks[order[at]] = size
        else:
            size += value != previous
            ranks[order[at]], previous = size - 1, value
    return size


@kernel
def sort_by_rank(ranks: Ranks, rows: Ranks, places: Ranks, out: Ranks) -> None:
    """A counting sort. `places` is zeroed, and longer than the greatest rank by two."""
    for at in range(len(rows)):
        places[ranks[rows[at]] + np.uint32(1)] += 1
    for rank in range(1, len(places)):
        places[rank] += places[rank - 1]
    for at in range(len(rows)):
        rank = ranks[rows[at]]
        out[places[rank]] = rows[at]
        places[rank] += 1


@kernel
def interleave(lines: Ranks, tile: Ranks) -> None:
    for row in range(len(tile)):
        for column in range(TILE):
            tile[row, column] = lines[column, row]
