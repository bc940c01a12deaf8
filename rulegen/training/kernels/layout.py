"""The arrays that sources, choosers and the grower exchange.

A column's values are replaced by their ranks (or category codes), and the rank of a missing value
is the column's size.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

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
    """For an algorithm that cuts at data, a rank's value is `values[starts[column] + rank]`."""

    ordered: NDArray[np.bool_]
    sizes: Ints
    starts: Ints = np.empty(0, np.int64)
    values: Floats = np.empty(0)


class Rules(NamedTuple):
    """What a chooser is told."""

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
    """A chooser's working space, with room for every bin of one cell and a few more."""

    bins: Floats
    keys: Floats
    items: Ints
    groups: Ints
