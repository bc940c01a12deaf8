"""Replacing a column's values by their ranks, and the gaps between ranks by thresholds."""

import math

import numpy as np
from numpy.typing import NDArray

from rulegen.jit import kernel
from rulegen.learn.kernels.layout import Floats, Ints, Ranks

# A column with more values than this is kept sorted, and not counted by rank.
FEW_VALUES = 2048
HASH_SLOTS = 2**15
_GREATEST = 2**63 - 1
_GOLDEN_RATIO = 0x61C8864680B583EB


@kernel
def code_few(bits: Ints, codes: Ranks, distinct: Ints, slots: NDArray[np.int16]) -> int:
    """Number the values as they first appear; gives how many, or -1 once `distinct` is full.

    Values are told apart by their bits. `slots` starts as -1, with `FEW_VALUES` past the last.
    """
    count = 0
    for row in range(len(bits)):
        value = int(bits[row])
        slot = np.uint64((value ^ value >> 32) * _GOLDEN_RATIO >> 49 & HASH_SLOTS - 1)
        while slots[slot] >= 0 and distinct[np.uint16(slots[slot])] != value:
            slot += np.uint64(1)
        if slots[slot] < 0:
            if count == len(distinct):
                return -1
            slots[slot], distinct[count] = count, value
            count += 1
        codes[row] = slots[slot]
    return count


@kernel
def recode(codes: Ranks, new_codes: Ranks) -> None:
    for row in range(len(codes)):
        codes[row] = new_codes[codes[row]]


@kernel
def make_keys(values: Floats, bits: Ints, row_mask: int, keys: Ints) -> None:
    """Whole numbers that sort about as the values do, since their last bits hold the row.

    NumPy sorts these over twice as fast as it finds an order.
    """
    for row in range(len(keys)):
        key = bits[row] ^ bits[row] >> 63 & _GREATEST
        keys[row] = (_GREATEST if math.isnan(values[row]) else key) & ~row_mask | row


@kernel
def order_by_keys(values: Floats, keys: Ints, row_mask: int, order: Ranks) -> bool:
    """From sorted keys, moving the values that they do not tell apart. False if those are many."""
    moves = 0
    for at in range(len(keys)):
        row, hole = keys[at] & row_mask, at
        while (
            hole
            and keys[hole - 1] | row_mask == keys[at] | row_mask
            and values[order[hole - 1]] > values[row]
        ):
            order[hole], hole, moves = order[hole - 1], hole - 1, moves + 1
        order[hole] = row
        if moves > len(keys):
            return False
    return True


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
def interleave(ranks: Ranks, columns: Ints, starts: Ints, tile: Ranks) -> None:
    """Fill one of `Tiles.places`, in blocks of rows that stay in the processor's cache."""
    for first in range(0, len(tile), 512):
        for lane in range(len(columns)):
            line, start = ranks[columns[lane], first : first + 512], starts[columns[lane]]
            for at in range(len(line)):
                tile[np.uint64(first + at), lane] = start + line[at]


# How far from the middle, as a share of the gap, a threshold may stray to be shorter.
_SLACK = 0.025
# Powers of ten are exact up to here, so dividing by one gives the nearest float to a decimal.
_MOST_DIGITS = 22
_POWERS_OF_TEN = 10.0 ** np.arange(_MOST_DIGITS + 1)


@kernel
def short_decimals(lows: Floats, highs: Floats, powers: Floats, out: Floats) -> None:
    """The shortest from the middle of each gap. `powers` is each gap's power of ten."""
    for at in range(len(out)):
        low, high = lows[at], highs[at]
        middle = low / 2 + high / 2
        out[at] = middle if low <= middle < high else low
        for extra in range(-1, 4):
            digits = extra - powers[at]
            scale = _POWERS_OF_TEN[int(abs(digits)) if abs(digits) < _MOST_DIGITS else _MOST_DIGITS]
            short = (
                np.rint(middle * scale) / scale if digits >= 0 else np.rint(middle / scale) * scale
            )
            if abs(short - middle) <= _SLACK * (high - low) and low <= short < high:
                out[at] = short
                break
