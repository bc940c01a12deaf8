"""How rows in memory are laid out while trees grow from them."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rulegen.training.kernels.layout import Floats, Ints, Ranks

Slots = NDArray[np.uint16]

# Fields of a segment: a node's rows are at START to END in every list of `Lists`. Several trees
# grow at once, so what they note about a row is at BASE + row. SLOTS is a histogram's width.
START, END, BASE, SLOTS = range(4)


class Table(NamedTuple):
    """`weights` is empty when all are 1; one of `labels` and `values` is empty.

    `lists[column]` is the column's row in `Lists.by_rank`, or -1 for one with few values.
    """

    ranks: Ranks
    sizes: Ints
    ordered: NDArray[np.bool_]
    lists: Ints
    labels: Slots
    values: Floats
    weights: Floats


class Lists(NamedTuple):
    """Row numbers grouped by node: ascending in `rows`, and by each sorted column in `by_rank`.

    A row's slot is its class among those in its node. `slots` runs beside `rows`; `slot_of` and
    `branch_of` are by row.
    """

    rows: Ranks
    by_rank: Ranks
    slots: Slots
    slot_of: Slots
    branch_of: Ranks


class Tallies(NamedTuple):
    """One thread's working space. `counts`, `sums` and `marks` are all zero between cells."""

    counts: NDArray[np.int32]
    sums: Floats
    marks: Ints
    blocks: Floats
    ends: Ints
