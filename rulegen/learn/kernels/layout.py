"""The arrays that the kernels exchange with the grower and the splitter.

A column's values are replaced by their ranks (or category codes), and the rank of a missing value
is the column's size.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rulegen.jit import helper, inlined

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Ranks = NDArray[np.uint32]

# Criteria. From SQUARED_ERROR on they are for regression.
GINI, ENTROPY, SQUARED_ERROR, DEVIATION = range(4)

# Gains closer than this share of the node's loss tie, and the first one wins.
TIE = 1e-10

# Fields of a bin: its least and greatest rank, its rows, then `width` sums. The sums are one weight
# a class present in the node, or for regression the weight, weighted sum and sum of squares.
LOW, HIGH, ROWS, SUMS = range(4)

# Fields of a cell, which is one column's histogram in one node: bins[FIRST:STOP]. The bin at FIRST
# holds the missing values, if any. The others are not empty, and ascend.
NODE, COLUMN, FIRST, STOP, WIDTH = range(5)

# Fields of a proposal, which is a cell's best split. GAIN stays minus infinity if it has none.
# MERIT is what the algorithm ranks columns by. Missing and unseen values take the LARGEST branch,
# unless MISSING names the one that they were seen to suit.
GAIN, MERIT, BRANCHES, LARGEST, MISSING, ROUTES = range(6)


class Histograms(NamedTuple):
    cells: Ints
    bins: Floats


class Columns(NamedTuple):
    """`directions` is 1 where a cut may not lower the mean or the second class's share, -1 where it
    may not raise it, and else 0.

    For an algorithm that cuts at data, a rank's value is `values[starts[column] + rank]`.
    """

    ordered: NDArray[np.bool_]
    sizes: Ints
    directions: Ints
    starts: Ints = np.empty(0, np.int64)
    values: Floats = np.empty(0)


class SplitParams(NamedTuple):
    """Parameters shared by all split kernels."""

    criterion: int
    least_rows: int
    classes: int
    significance: float


class Proposals(NamedTuple):
    """`found[node, column]`, with its ROUTES pairs from `routes[offsets[node, column]]` on.

    An ordered column has one pair a cut: the ranks on either side. Categories have a pair each:
    the code and its branch.
    """

    found: Floats
    offsets: Ints
    routes: Ints


class Splits(NamedTuple):
    """The chosen proposals. Split i has the pairs `routes[bounds[i] : bounds[i + 1]]`."""

    nodes: Ints
    columns: Ints
    branches: Ints
    largest: Ints
    missing: Ints
    bounds: Ints
    routes: Ints


class Scratch(NamedTuple):
    """A split kernel's working space, with room for every bin of one cell and a few more."""

    bins: Floats
    keys: Floats
    items: Ints
    groups: Ints


class SplitContext(NamedTuple):
    column: int
    ordered: bool
    bins: Floats
    width: int
    found: Floats
    routes: Ints
    direction: int


@inlined
def split_context(
    index: int, histograms: Histograms, columns: Columns, proposals: Proposals
) -> SplitContext:
    cell = histograms.cells[index]
    node, column = cell[NODE], cell[COLUMN]
    return SplitContext(
        column,
        columns.ordered[column],
        histograms.bins[cell[FIRST] : cell[STOP]],
        cell[WIDTH],
        proposals.found[node, column],
        proposals.routes[proposals.offsets[node, column] :],
        columns.directions[column],
    )


Slots = NDArray[np.uint16]
Counts = NDArray[np.int32]

# The field of `NodeTotals.sums` that holds the mean, for regression.
MEAN = 2

# Fields of a segment: a node's rows are at START to END in every list of `RowLists`. Several trees
# grow at once, so what they note about a row is at BASE + row. SLOTS is a histogram's width.
START, END, BASE, SLOTS = range(4)


class Tiles(NamedTuple):
    """The columns of few values again, row by row, so that one fetch from memory serves them all.

    `places` is [tile, row, lane]. A place is a rank, counted on from its column's entry in
    `starts`, so the columns of a tile share one tally of `size` places. A sorted column's
    tile is -1.
    """

    places: Ranks
    tile_of: Ints
    lane_of: Ints
    starts: Ints
    size: int


class BinnedTable(NamedTuple):
    """`weights` and `counts` are empty when all are 1; one of `labels` and `values` is empty.

    `ranks` is [column, row], and `width` is the number of classes, or 3 for regression.
    `lists[column]` is the column's row in `RowLists.by_rank`, or -1 for one with few values.
    """

    ranks: Ranks
    sizes: Ints
    ordered: NDArray[np.bool_]
    lists: Ints
    labels: Slots
    values: Floats
    weights: Floats
    counts: Floats
    width: int


class RowLists(NamedTuple):
    """Row numbers grouped by node: ascending in `rows`, and by each sorted column in `by_rank`.

    A row's slot is its class among those in its node. `slots` runs beside `rows`. The rest are by
    row, for the sorted lists. A split in two uses `side_of`, whose bytes stay in the CPU's cache.
    """

    rows: Ranks
    by_rank: Ranks
    slots: Slots
    slot_of: Slots
    side_of: NDArray[np.uint8]
    branch_of: Ranks


class Counted(NamedTuple):
    """Tallies that are kept for a level: `counts[lines[node], tile, place * classes + label]`.

    The line of a node that has none is -1.
    """

    lines: Ints
    counts: Counts
    classes: int


class Frontier(NamedTuple):
    """The nodes of a level. `bars` holds the least loss yet seen for each of them; it is empty if
    the split kernel must see every cut. `varies[node, column]` is cleared where a column has one
    value, and so can be skipped in the node's children too.
    """

    table: BinnedTable
    tiles: Tiles
    lists: RowLists
    counted: Counted
    segments: Ints
    totals: Floats
    bars: Floats
    varies: NDArray[np.bool_]


class Tallies(NamedTuple):
    """Sums by place, for the `lanes` of one tile. They and `marks` are zero between uses.

    Unweighted classes use `counts`. Otherwise a place has its rows and then its `width` sums.
    """

    counts: Counts
    sums: Floats
    lanes: Ranks
    marks: Ints
    seen: Ints


class HistogramScratch(NamedTuple):
    """One thread's working space."""

    tallies: Tallies
    blocks: Floats
    ends: Ints


class Cell(NamedTuple):
    """One column in one node. Regression sums are taken about `centre`, to keep their precision."""

    table: BinnedTable
    ranks: Ranks
    size: int
    width: int
    centre: float


@helper
def count_labels(labels: Slots, rows: Ranks, width: int, counts: Floats) -> None:
    """Add up rows by label. Counting in fields of one integer never waits for memory."""
    bits = min(63 // width, 31)
    if bits < 6:
        for at in range(len(rows)):
            counts[labels[rows[at]]] += 1
        return
    most = (1 << bits) - 1
    for first in range(0, len(rows), most):
        some, fields = rows[first : first + most], 0
        for at in range(len(some)):
            fields += 1 << bits * int(labels[some[at]])
        for label in range(width):
            counts[label] += fields >> bits * label & most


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
