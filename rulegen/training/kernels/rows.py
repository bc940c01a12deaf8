"""How rows in memory are laid out while trees grow from them."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rulegen.jit import inlined
from rulegen.training.kernels.layout import Floats, Ints, Ranks

Slots = NDArray[np.uint16]

# Fields of a segment: a node's rows are at START to END in every list of `Lists`. Several trees
# grow at once, so what they note about a row is at BASE + row. SLOTS is a histogram's width.
START, END, BASE, SLOTS = range(4)


# Ranks are stored row by row in tiles of this many columns. The rows of a deep node lie far apart,
# and this way one fetch from memory serves several columns.
TILE = 4


class Table(NamedTuple):
    """`weights` is empty when all are 1; one of `labels` and `values` is empty.

    `width` is the number of classes, or 3 for regression.

    `ranks` is [tile, row, column in the tile].
    `lists[column]` is the column's row in `Lists.by_rank`, or -1 for one with few values.
    """

    ranks: Ranks
    sizes: Ints
    ordered: NDArray[np.bool_]
    lists: Ints
    labels: Slots
    values: Floats
    weights: Floats
    width: int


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


class Frontier(NamedTuple):
    """The nodes to be split. `bars` holds the least loss yet seen for each of them; it is empty if
    the chooser must see every cut.
    """

    table: Table
    lists: Lists
    segments: Ints
    centres: Floats
    bars: Floats


class Tallies(NamedTuple):
    """One thread's working space. `counts`, `sums` and `marks` are all zero between cells."""

    counts: NDArray[np.int32]
    sums: Floats
    marks: Ints
    blocks: Floats
    ends: Ints


class Cell(NamedTuple):
    """One column in one node. Regression sums are taken about `centre`, to keep their precision."""

    table: Table
    ranks: Ranks
    size: int
    width: int
    centre: float


@inlined
def add_row(cell: Cell, row: int, slot: int, sums: Floats, at: Any) -> None:
    """Add a row's label to the `width` sums that start at `at`."""
    table = cell.table
    weight = table.weights[row] if len(table.weights) else 1.0
    sums[np.uint64(at + np.int64(slot))] += weight
    if len(table.values):
        offset = table.values[row] - cell.centre
        sums[np.uint64(at + 1)] += weight * offset
        sums[np.uint64(at + 2)] += weight * offset * offset
