"""Made-up rows to ask a model about: copies of real ones, in which some cells come from others."""

import numpy as np

from rulegen.learn.kernels.layout import Ints

_SWAPPED_CELLS = 0.15


def donors(real: int, rows: int, columns: int, seed: int) -> Ints:
    """For each column, the real row that gives each row its cell. The real rows come first."""
    random, found = np.random.RandomState(seed), np.empty((columns, rows), np.int64)
    for line in found:
        swapped = random.random_sample(rows) < _SWAPPED_CELLS
        swapped[:real] = False
        line[:] = np.where(swapped, random.randint(real, size=rows), np.arange(rows) % real)
    return found
