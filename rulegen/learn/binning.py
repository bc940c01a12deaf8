"""Replace each column's values by bins, once for all trees, and turn bins back into thresholds."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from rulegen import jit
from rulegen.data.columns import Column
from rulegen.learn.kernels import ranking
from rulegen.learn.kernels.layout import TILE, Floats, Ints, Ranks


@dataclass(frozen=True, eq=False)
class BinnedColumn:
    """A row's rank is its category, or the place of its value among the `size` distinct ones.

    Missing has the rank `size`. A column of numbers has its `few` values, unless they are many.
    """

    column: Column
    ranks: Ranks
    size: int
    few: Floats | None = None

    @property
    def has_many(self) -> bool:
        return self.few is None and self.column.categories is None

    @property
    def levels(self) -> Any:
        """The category or value of each rank."""
        return self.extremes()[0] if self.column.categories is None else self.column.categories

    def extremes(self) -> tuple[Floats, Floats]:
        """Each rank's least and greatest value, which here are one."""
        if self.few is not None:
            return self.few, self.few
        values = np.empty(self.size + 1)
        values[self.ranks] = self.column.values
        return values[:-1], values[:-1]


def bin_columns(
    columns: Sequence[Column], steps: float, threads: int
) -> tuple[Ranks, list[BinnedColumn], Ranks]:
    """The tiles of ranks, each column's view of them, and the sorted rows of those with many."""
    kernels, rows = jit.kernels(ranking, steps), len(columns[0].values)
    tiles = np.empty((-(-len(columns) // TILE), rows, TILE), np.uint32)

    # Lines that are never written to take no memory.
    orders = np.empty((len(columns), rows), np.uint32)

    def rank_tile(at: int) -> list[BinnedColumn]:
        lines = np.empty((TILE, rows), np.uint32)
        mine = slice(at * TILE, (at + 1) * TILE)
        ranked = [*map(partial(_ranked, kernels), columns[mine], lines, orders[mine])]
        kernels.interleave(lines, tiles[at])
        return [replace(one, ranks=view) for one, view in zip(ranked, tiles[at].T)]

    ranked = [one for tile in jit.in_threads(rank_tile, range(len(tiles)), threads) for one in tile]
    many = [at for at, one in enumerate(ranked) if one.has_many]
    for line, at in enumerate(many):
        orders[line] = orders[at]
    if not many and max(one.size for one in ranked) < 2**16:
        # Growing waits mostly for ranks to come from memory, so narrower ones are faster.
        tiles = tiles.astype(np.uint16)
        views = (view for tile in tiles for view in tile.T)
        ranked = [replace(one, ranks=view) for one, view in zip(ranked, views)]
    return tiles, ranked, orders[: len(many)]


def rank_column(column: Column) -> BinnedColumn:
    line, order = np.empty((2, len(column.values)), np.uint32)
    return _ranked(jit.kernels(ranking, len(line)), column, line, order)


def _ranked(kernels: Any, column: Column, line: Ranks, order: Ranks) -> BinnedColumn:
    """Ranks are written to `line`, and the sorted rows of a column of many values to `order`."""
    if column.categories is not None:
        # Missing is -1, which wraps round to the largest number.
        np.minimum(column.values.view(np.uint32), len(column.categories), out=line)
        return BinnedColumn(column, line, len(column.categories))
    # Writable and read-only arrays would be compiled for separately.
    values = column.values.view()
    values.flags.writeable = False
    seen = np.empty(ranking.FEW_VALUES)
    slots = np.full(ranking.HASH_SLOTS + ranking.FEW_VALUES, -1)
    count = kernels.code_few(values, values.view(np.int64), line, seen, slots)
    if count < 0:
        order[:] = _order(values)
        return BinnedColumn(column, line, kernels.rank_sorted(values, order, line))
    ascending, new_codes = np.unique(seen[:count], return_inverse=True)
    kernels.recode(line, new_codes)
    few = ascending[~np.isnan(ascending)]
    return BinnedColumn(column, line, len(few), few)


def _order(values: Floats) -> Ints:
    missing = np.isnan(values)
    if not missing.any():
        return values.argsort()
    # NumPy's vectorised sort gives way to a slow one when it meets a NaN.
    present = np.flatnonzero(~missing)
    order = present[values[present].argsort()]
    return np.concatenate([order, np.flatnonzero(missing)])


# How far from the middle, as a share of the gap, a threshold may stray to be shorter.
_SLACK = 0.025
_DATE_UNITS = (86_400, 3_600, 60, 1)
# Powers of ten are exact up to here, so dividing by one gives the nearest float to a decimal.
_MOST_DIGITS = 22
_POWERS_OF_TEN = 10.0 ** np.arange(_MOST_DIGITS + 1)


def number_cuts(low: Floats, high: Floats) -> Floats:
    """Cuts just above a short decimal from the middle of each gap: `x <= 2.45`."""
    with np.errstate(all="ignore"):
        middle, gap = low / 2 + high / 2, high - low
        threshold = np.where((low <= middle) & (middle < high), middle, low)
        coarsest = np.nan_to_num(-np.floor(np.log10(gap))) - 1
        for extra in (4, 3, 2, 1, 0):
            digits = coarsest + extra
            scale = _POWERS_OF_TEN[np.minimum(np.abs(digits), _MOST_DIGITS).astype(np.intp)]
            short = np.where(
                digits >= 0, np.round(middle * scale) / scale, np.round(middle / scale) * scale
            )
            fits = (np.abs(short - middle) <= _SLACK * gap) & (low <= short) & (short < high)
            threshold = np.where(fits, short, threshold)
        cuts = np.nextafter(threshold, np.inf) + 0.0
    return np.where(low == -np.inf, np.where(high == np.inf, 0.0, high + 0.0), cuts)


def date_cuts(low: Floats, high: Floats) -> Floats:
    """The midnight nearest the middle of each gap; failing that an hour, a minute or a second."""
    cuts = high
    for unit in reversed(_DATE_UNITS):
        round_cut = np.floor((low / 2 + high / 2) / unit + 0.5) * unit
        cuts = np.where((low < round_cut) & (round_cut <= high), round_cut, cuts)
    return cuts


def data_cuts(low: Floats, high: Floats, ascending: Floats) -> Floats:
    """C4.5's cuts: just above the table's greatest value that does not pass the middle."""
    with np.errstate(all="ignore"):
        middle = low / 2 + high / 2
        # A value on the middle counts, though rounding may have put the middle just under it.
        value = ascending[np.searchsorted(ascending, middle + 1e-9 * (high - low), "right") - 1]
        value = np.where((low <= value) & (value < high), value, low)
        return np.where(
            np.isfinite(value), np.nextafter(value, np.inf) + 0.0, number_cuts(low, high)
        )
