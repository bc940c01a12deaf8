"""The scorecard search's loops over sets of rows, which are held as bits.

`rows` gives the row that each bit stands for. A set is one line of a matrix of 64-bit words.
"""

import math

import numpy as np
from numpy.typing import NDArray

from rulegen.jit import helper, inlined, kernel
from rulegen.learn.kernels.layout import Floats, Ints, Ranks

Bits = NDArray[np.uint64]
Bytes = NDArray[np.uint8]

# The lines of the values that histograms add up. After these comes a residual for each score, and
# then the row count if it is needed. Lines are held in pairs, which are added at once.
CURVATURE, RESIDUALS = range(2)
# Fields of a column. A DIRECTION of 1 allows only tests whose low side lowers the score.
FIRST_BIN, BINS, ORDERED, DIRECTION = range(4)
# Fields of a column's best test: its gain, what the best of so many would gain by chance, and
# then the residuals of the rows that pass.
GAIN, CHANCE, SLOPES = range(3)

# Gains are chi-squared statistics: twice the rise in log likelihood. The more tests there were to
# choose from, the more the best one gains by chance. So a gain is charged for the log of a column's
# cuts, or for each of its categories past two.
CUT_COST = 1.0
CATEGORY_COST = 0.8
# The penalty on a category's effect when categories are sorted.
CATEGORY_SMOOTHING = 5.0

_ONE, _TWO, _FOUR, _TOP_BYTE = map(np.uint64, (1, 2, 4, 56))
_PAIRS, _NIBBLES, _BYTES, _EACH_BYTE = (np.uint64((2**64 - 1) // k) for k in (3, 5, 17, 255))


@inlined
def _count(word: np.uint64) -> np.uint64:
    """The bits that are set. The compiler makes this one instruction."""
    word = word - ((word >> _ONE) & _PAIRS)
    word = (word & _NIBBLES) + ((word >> _TWO) & _NIBBLES)
    return (((word + (word >> _FOUR)) & _BYTES) * _EACH_BYTE) >> _TOP_BYTE


@inlined
def _lowest(word: np.uint64) -> np.uint64:
    return _count(~word & (word - _ONE))


@kernel
def members(bits: Bits, rows: Ranks, found: Ranks) -> int:
    """List a set's rows, and count them."""
    count = 0
    for at in range(len(bits)):
        word, first = bits[at], np.uint64(64 * at)
        while word:
            found[np.uint64(count)] = rows[first + _lowest(word)]
            count += 1
            word &= word - _ONE
    return count


@kernel
def passing(region: Bits, rows: Ranks, ranks: Ranks, passes: Bytes, found: Bits) -> None:
    """The rows of a region whose ranks pass."""
    for at in range(len(region)):
        word, first, kept = region[at], np.uint64(64 * at), np.uint64(0)
        while word:
            bit = _lowest(word)
            kept |= np.uint64(passes[ranks[rows[first + bit]]]) << bit
            word &= word - _ONE
        found[at] = kept


@kernel
def overlaps(left: Bits, right: Bits, weights: Ranks, lower: bool, found: Floats) -> None:
    """The weight of the rows that each pair of sets share. A word's rows have one weight.

    If `lower`, only the lower triangle is filled.
    """
    for i in range(len(left)):
        for j in range(i + 1 if lower else len(right)):
            total = np.uint64(0)
            for at in range(len(weights)):
                total += _count(left[i, at] & right[j, at]) * np.uint64(weights[at])
            found[i, j] = total


@kernel
def totals(sets: Bits, rows: Ranks, values: Floats, scratch: Ranks, found: Floats) -> None:
    """For each set, the sum of each line of values."""
    for at in range(len(sets)):
        count = members(sets[at], rows, scratch)
        for line in range(len(values)):
            total = 0.0
            for place in range(count):
                total += values[line, scratch[place]]
            found[at, line] = total


@kernel
def add_to_rows(sets: Bits, rows: Ranks, amounts: Floats, scratch: Ranks, scores: Floats) -> None:
    """Add each set's amounts to the scores of its rows."""
    for at in range(len(sets)):
        count = members(sets[at], rows, scratch)
        for line in range(len(scores)):
            amount = amounts[at, line]
            for place in range(count):
                scores[line, scratch[place]] += amount


@kernel
def histogram(
    bits: Bits, rows: Ranks, codes: Ranks, values: Floats, scratch: Ranks, sums: Floats
) -> None:
    """Add up a set's pairs of values in each bin. `codes` has twice each cell's bin."""
    count = members(bits, rows, scratch)
    for pair in range(len(sums)):
        line = sums[pair]
        for at in range(len(line)):
            line[at] = 0.0
        for place in range(count):
            row = scratch[place]
            first, second = values[2 * pair, row], values[2 * pair + 1, row]
            for column in range(codes.shape[1]):
                code = np.uint64(codes[row, column])
                one, other = line[code] + first, line[code + _ONE] + second
                line[code], line[code + _ONE] = one, other


@inlined
def _sum(sums: Floats, line: int, bin: int) -> float:
    return sums[np.uint64(line >> 1), np.uint64(2 * bin + (line & 1))]  # type: ignore[no-any-return]


@helper
def _best_prefix(
    sums: Floats, order: Ints, direction: int, ridge: float, least: float, running: Floats
) -> tuple[float, int]:
    """The gain of the best test that takes the first bins of an order, and how many it takes."""
    left, whole, lines = running[0], running[1], running.shape[1]
    best, taken = 0.0, 0
    for line in range(lines):
        left[line] = 0.0
    for at in range(len(order) - 1):
        for line in range(lines):
            left[line] += _sum(sums, line, order[at])
        if least and min(left[lines - 1], whole[lines - 1] - left[lines - 1]) < least:
            continue
        share, squares, slope = left[CURVATURE] / whole[CURVATURE], 0.0, 0.0
        for line in range(RESIDUALS, lines - (least > 0)):
            slope = left[line] - share * whole[line]
            squares += slope * slope
        spread = left[CURVATURE] * (1 - share) + ridge
        if squares > best * spread * (1 + 1e-9) and direction * slope <= 0:
            best, taken = squares / spread, at + 1
    return best, taken


@helper
def _sort_categories(sums: Floats, order: Ints, scores: int, keys: Floats) -> None:
    """By their effect on the score that they tell most about."""
    telling, most = RESIDUALS, 0.0
    for line in range(RESIDUALS, RESIDUALS + scores):
        told = 0.0
        for bin in order:
            told += _sum(sums, line, bin) ** 2 / (_sum(sums, CURVATURE, bin) + CATEGORY_SMOOTHING)
        if told > most * (1 + 1e-9):
            telling, most = line, told
    for at in range(len(order)):
        bin, place = order[at], at
        key = _sum(sums, telling, bin) / (_sum(sums, CURVATURE, bin) + CATEGORY_SMOOTHING)
        while place and keys[place - 1] > key + 1e-12:
            keys[place], order[place] = keys[place - 1], order[place - 1]
            place -= 1
        keys[place], order[place] = key, bin


@kernel
def best_tests(
    sums: Floats,
    columns: Ints,
    ridge: float,
    least: float,
    empty: float,
    scratch: tuple[Ints, Floats, Floats],
    found: Floats,
    passes: Bytes,
) -> None:
    """For each column of a histogram, its best test and the bins that pass it.

    A side needs `least` rows, if that is not 0. A bin with less curvature than `empty` fails.
    """
    orders, keys, running = scratch
    lines = running.shape[1]
    for line in range(lines):
        running[1, line] = 0.0
        for bin in range(columns[0, BINS]):
            running[1, line] += _sum(sums, line, bin)
    for column in range(len(columns)):
        first, direction = columns[column, FIRST_BIN], columns[column, DIRECTION]
        missing, count = first + columns[column, BINS] - 1, 0
        for bin in range(first, missing + 1):
            if _sum(sums, CURVATURE, bin) > empty:
                count += 1
                orders[count] = bin
        if count < 2:
            continue
        order = orders[1 : count + 1]
        chance = CUT_COST * math.log(count - 1)
        if not columns[column, ORDERED]:
            _sort_categories(sums, order, found.shape[1] - SLOPES, keys)
            chance = CATEGORY_COST * (count - 2)
        gain, taken = _best_prefix(sums, order, direction, ridge, least, running)
        if columns[column, ORDERED] and orders[count] == missing:
            # Missing values may also go with the low ones, or alone, which is no choice of cut.
            orders[0] = missing
            low, more = _best_prefix(sums, orders[:count], direction, ridge, least, running)
            if low > gain:
                gain, taken, order = low, more, orders[:count]
            alone, more = _best_prefix(sums, orders[:2], 0, ridge, least, running)
            if more and alone > gain - chance:
                gain, taken, order, chance = alone, 1, orders[:2], 0.0
        found[column, GAIN], found[column, CHANCE] = gain, chance
        for bin in order[:taken]:
            passes[bin] = 1
            for score in range(found.shape[1] - SLOPES):
                found[column, SLOPES + score] += _sum(sums, RESIDUALS + score, bin)
