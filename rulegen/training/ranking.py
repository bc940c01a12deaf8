"""A table as ranks, made once and shared by every tree that grows from it."""

from dataclasses import dataclass

import numpy as np

from rulegen import jit
from rulegen.tables.columns import Column
from rulegen.training.kernels import distinct
from rulegen.training.kernels.layout import Floats, Ints, Ranks


@dataclass(frozen=True, eq=False)
class Ranked:
    """`orders` has the rows in order of each column with many values, and None for the others."""

    ranks: Ranks
    sizes: Ints
    orders: list[Ranks | None]


def rank(columns: tuple[Column, ...], rows: int, steps: float, threads: int) -> Ranked:
    kernels = jit.kernels(distinct, steps)
    ranks = np.empty((len(columns), rows), np.uint32)

    def rank_one(index: int) -> tuple[int, Ranks | None]:
        column, out = columns[index], ranks[index]
        if column.categories is not None:
            # Missing is -1, which wraps round to the largest number.
            np.minimum(column.values.view(np.uint32), len(column.categories), out=out)
            return len(column.categories), None
        values = column.values.view()
        values.flags.writeable = False
        seen = np.empty(distinct.FEW_VALUES)
        slots = np.full(distinct.HASH_SLOTS + distinct.FEW_VALUES, -1)
        count = kernels.code_few(values, values.view(np.int64), out, seen, slots)
        if count < 0:
            order = _order(values)
            return kernels.rank_sorted(values, order, out), order
        ascending, new_codes = np.unique(seen[:count], return_inverse=True)
        kernels.recode(out, new_codes)
        return int(np.count_nonzero(~np.isnan(ascending))), None

    results = jit.in_threads(rank_one, range(len(columns)), threads)
    sizes = np.array([size for size, _ in results], np.int64)
    return Ranked(ranks, sizes, [order for _, order in results])


def _order(values: Floats) -> Ranks:
    missing = np.isnan(values)
    if not missing.any():
        return values.argsort().astype(np.uint32)
    # NumPy's vectorised sort gives way to a slow one when it meets a NaN.
    present = np.flatnonzero(~missing)
    order = present[values[present].argsort()]
    return np.concatenate([order, np.flatnonzero(missing)]).astype(np.uint32)
