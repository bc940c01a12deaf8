"""Replace each column's values by bins, once for all trees, and turn bins back into thresholds."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from rulegen import jit
from rulegen.data.columns import Column
from rulegen.learn.kernels import ranking
from rulegen.learn.kernels.layout import Floats, Ranks, Tiles

_MOST_LANES = 24
_ALWAYS_FEW = 256
_DATE_UNITS = (86_400, 3_600, 60, 1)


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
    def name(self) -> str:
        return self.column.name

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
    """The ranks, each column's view of them, and the sorted rows of those with many values."""
    kernels, shape = jit.kernels(ranking, steps), (len(columns), len(columns[0].values))
    # Lines that are never written to take no memory.
    ranks, orders = np.empty(shape, np.uint32), np.empty(shape, np.uint32)
    jobs = zip(columns, ranks, orders)
    ranked = jit.in_threads(lambda job: _ranked(kernels, *job), jobs, threads)
    many = [at for at, one in enumerate(ranked) if one.has_many]
    for line, at in enumerate(many):
        orders[line] = orders[at]
    if not many and max(one.size for one in ranked) < 2**16:
        # Growing waits mostly for ranks to come from memory, so narrower ones are faster.
        ranks = ranks.astype(np.uint16)
        ranked = [replace(one, ranks=line) for one, line in zip(ranked, ranks)]
    return ranks, ranked, orders[: len(many)]


def tiled(ranks: Ranks, ranked: Sequence[BinnedColumn]) -> Tiles:
    """The columns of few values, shared evenly among as few tiles as hold them."""
    few = np.array([at for at, one in enumerate(ranked) if not one.has_many], np.int64)
    count = -(-len(few) // _MOST_LANES)
    lanes = -(-len(few) // count) if count else 1
    groups = [few[at : at + lanes] for at in range(0, len(few), lanes)]
    (lane_of, starts), tile_of, most = np.zeros((2, len(ranked)), int), np.full(len(ranked), -1), 0
    for tile, group in enumerate(groups):
        edges = np.cumsum([0, *(ranked[at].size + 1 for at in group)])
        tile_of[group], lane_of[group], starts[group] = tile, range(len(group)), edges[:-1]
        most = max(most, edges[-1])
    narrow: Any = np.uint16 if most < 2**16 else np.uint32
    places = np.empty((len(groups), ranks.shape[1], lanes), narrow)
    # A lane without a column counts towards a place that no column has.
    places[len(few) // lanes :, :, len(few) % lanes :] = most
    for tile, group in enumerate(groups):
        jit.kernels(ranking, 0).interleave(ranks, group, starts, places[tile])
    return Tiles(places, tile_of, lane_of, starts, int(most) + 1)


def rank_column(column: Column) -> BinnedColumn:
    line, order = np.empty((2, len(column.values)), np.uint32)
    return _ranked(jit.kernels(ranking, len(line)), column, line, order)


def _ranked(kernels: Any, column: Column, line: Ranks, order: Ranks) -> BinnedColumn:
    """Ranks are written to `line`, and the sorted rows of a column of many values to `order`."""
    if column.categories is not None:
        # Missing is -1, which wraps round to the largest number.
        np.minimum(column.values.view(np.uint32), len(column.categories), out=line)
        return BinnedColumn(column, line, len(column.categories))
    # A tally gains nothing where most rows have a value of their own.
    most = min(ranking.FEW_VALUES, max(len(line) // 2, _ALWAYS_FEW))
    values, seen = jit.read_only(column.values), np.empty(most)
    slots = np.full(ranking.HASH_SLOTS + ranking.FEW_VALUES, -1, np.int16)
    count = kernels.code_few(values.view(np.int64), line, seen.view(np.int64), slots)
    if count < 0:
        keys, row_mask = np.empty(len(values), np.int64), 2 ** len(values).bit_length() - 1
        kernels.make_keys(values, values.view(np.int64), row_mask, keys)
        keys.sort()
        if not kernels.order_by_keys(values, keys, row_mask, order):
            order[:] = values.argsort()
        return BinnedColumn(column, line, kernels.rank_sorted(values, order, line))
    seen, new_codes = jit.read_only(seen[:count]), np.empty(count, np.uint32)
    size = kernels.rank_sorted(seen, seen.argsort().astype(np.uint32), new_codes)
    kernels.recode(line, new_codes)
    few = np.empty(size + 1)
    few[new_codes] = seen
    return BinnedColumn(column, line, size, few[:size])


def number_cuts(low: Floats, high: Floats) -> Floats:
    """Cuts just above a short decimal from the middle of each gap: `x <= 2.45`."""
    (low, high), cuts = np.array([low, high], float), np.empty(len(low))
    with np.errstate(all="ignore"):
        powers = np.floor(np.log10(high - low))
        jit.kernels(ranking, len(cuts)).short_decimals(low, high, powers, cuts)
        cuts = np.nextafter(cuts, np.inf)
    if (open_ended := low == -np.inf).any():
        cuts[open_ended] = np.where(high == np.inf, 0.0, high)[open_ended]
    return cuts + 0.0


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
