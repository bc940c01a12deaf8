"""A table as ranks, made once and shared by every tree that grows from it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from rulegen import jit
from rulegen.tables.columns import Column
from rulegen.training.kernels import distinct
from rulegen.training.kernels.layout import Floats, Ints, Ranks
from rulegen.training.kernels.rows import TILE


@dataclass(frozen=True, eq=False)
class Ranked:
    """An ordered column has its `few` distinct values, unless they are many."""

    column: Column
    ranks: Ranks
    size: int
    few: Floats | None = None

    @property
    def has_many(self) -> bool:
        return self.few is None and self.column.categories is None

    def extremes(self) -> tuple[Floats, Floats]:
        """Each rank's least and greatest value, which here are one."""
        if self.few is not None:
            return self.few, self.few
        values = np.empty(self.size + 1)
        values[self.ranks] = self.column.values
        return values[:-1], values[:-1]


def rank(
    columns: Sequence[Column], steps: float, threads: int
) -> tuple[Ranks, list[Ranked], Ranks]:
    """The tiles of ranks, each column's view of them, and the sorted rows of those with many."""
    kernels, rows = jit.kernels(distinct, steps), len(columns[0].values)
    tiles = np.empty((-(-len(columns) // TILE), rows, TILE), np.uint32)

    # Lines that are never written to take no memory.
    orders = np.empty((len(columns), rows), np.uint32)

    def rank_tile(at: int) -> list[Ranked]:
        lines = np.empty((TILE, rows), np.uint32)
        mine = slice(at * TILE, (at + 1) * TILE)
        ranked = [*map(rank_one, columns[mine], lines, tiles[at].T, orders[mine])]
        kernels.interleave(lines, tiles[at])
        return ranked

    def rank_one(column: Column, line: Ranks, view: Ranks, order: Ranks) -> Ranked:
        if column.categories is not None:
            # Missing is -1, which wraps round to the largest number.
            np.minimum(column.values.view(np.uint32), len(column.categories), out=line)
            return Ranked(column, view, len(column.categories))
        # Writable and read-only arrays would be compiled for separately.
        values = column.values.view()
        values.flags.writeable = False
        seen = np.empty(distinct.FEW_VALUES)
        slots = np.full(distinct.HASH_SLOTS + distinct.FEW_VALUES, -1)
        count = kernels.code_few(values, values.view(np.int64), line, seen, slots)
        if count < 0:
            order[:] = _order(values)
            return Ranked(column, view, kernels.rank_sorted(values, order, line))
        ascending, new_codes = np.unique(seen[:count], return_inverse=True)
        kernels.recode(line, new_codes)
        few = ascending[~np.isnan(ascending)]
        return Ranked(column, view, len(few), few)

    ranked = [one for tile in jit.in_threads(rank_tile, range(len(tiles)), threads) for one in tile]
    many = [at for at, one in enumerate(ranked) if one.has_many]
    for line, at in enumerate(many):
        orders[line] = orders[at]
    return tiles, ranked, orders[: len(many)]


def _order(values: Floats) -> Ints:
    missing = np.isnan(values)
    if not missing.any():
        return values.argsort()
    # NumPy's vectorised sort gives way to a slow one when it meets a NaN.
    present = np.flatnonzero(~missing)
    order = present[values[present].argsort()]
    return np.concatenate([order, np.flatnonzero(missing)])
