"""The inner loops of routing rows and adding up their scores."""

from typing import Any

from numpy import arange, uint8, uint64
from numpy.typing import NDArray

from rulegen.jit import inlined, kernel

Array = NDArray[Any]


# A block of a few dozen columns stays in cache. Not a power of two, or columns would collide there.
BLOCK_ROWS = 16_416


@inlined
def _follow(block: Array, cuts: Array, links: Array, place: Any, row: Any) -> Any:
    """Take one step: for one row, or in NumPy for an array of rows."""
    value = block[uint64(links[place] + row)]
    way = 1 + (value >= cuts[uint64(place >> 2)]) + 2 * (value != value)
    return links[uint64(place + way)]


@inlined
def child_of(
    blocks: Array, cuts: Array, links: Array, starts: Array, owners: Array, node: int, row: int
) -> int:
    """The child to which a split sends one row of `routing.inputs_of`."""
    place = 4 * starts[node]
    while owners[place >> 2] == node:
        place = _follow(blocks[row // BLOCK_ROWS], cuts, links, place, row % BLOCK_ROWS)
    return int(owners[place >> 2])


@kernel
def route(
    block: Array,
    cuts: Array,
    links: Array,
    leaves: int,
    root: int,
    rows: Array,
    at: Array,
    ranks: Array,
) -> None:
    """Run one tree of a `Program` on a block of rows, and store the rank of each one's leaf.

    Rows step in turn, with no branch on the data, so that the processor overlaps their loads.
    After every fourth turn, those at a leaf drop out. `rows` and `at` are scratch: the rows still
    moving, and their places in `links`. Unsigned indices spare Numba's check for negative ones.
    """
    for first in range(0, len(ranks), len(rows)):
        moving = min(len(rows), len(ranks) - first)
        for lane in range(moving):
            rows[lane] = first + lane
            at[lane] = 4 * root
        while moving:
            for _ in range(4):
                for lane in range(moving):
                    at[lane] = _follow(block, cuts, links, at[lane], rows[lane])
            kept = 0
            for lane in range(moving):
                row, place = rows[lane], at[lane]
                ranks[row] = place >> 2
                rows[uint64(kept)], at[uint64(kept)] = row, place
                kept += place >= 4 * leaves
            moving = kept


def route_in_numpy(
    block: Array, cuts: Array, links: Array, leaves: int, roots: Array, count: int, ranks: Array
) -> None:
    """`route` from each root in turn, for jobs too small to be worth loading Numba."""
    slots, at = arange(len(ranks)), (4 * roots).repeat(count)
    rows = slots if len(roots) == 1 else slots % count
    while len(rows):
        at = _follow(block, cuts, links, at, rows)
        if not (moving := at >= 4 * leaves).all():
            ranks[slots] = at >> 2
            slots, at = slots[moving], at[moving]
            rows = slots if len(roots) == 1 else rows[moving]


@kernel
def add_leaves(ranks: Array, scores: Array, first: int, stop: int, sums: Array) -> None:
    """Add each row's leaf to those of its sums from `first` to `stop`."""
    for score in range(first, stop):
        line, values = sums[score], scores[score]
        for row in range(len(ranks)):
            line[row] += values[uint64(ranks[row])]


# A byte holds a row's bin in one column: how many of the column's cuts its value has reached.
MISSING_BIN = 255
# So many rows' bins and sums stay in the first-level cache.
SWEEP_ROWS = 1024


@kernel
def bin_values(block: Array, columns: Array, edges: Array, count: int, bins: Array) -> None:
    """Bin `count` rows. `columns` has each one's start in the block and the depth of its search.

    A column's `edges` are a binary heap from position 1. Each level of the search is taken for many
    rows in turn, so that their loads overlap.
    """
    for first in range(0, count, SWEEP_ROWS):
        size = min(SWEEP_ROWS, count - first)
        for column in range(len(columns)):
            start, levels = columns[column, 0] + first, columns[column, 1]
            values, cuts = block[start : start + size], edges[column]
            found = bins[first // SWEEP_ROWS, column]
            for row in range(size):
                found[row] = 1
            for _ in range(levels):
                for row in range(size):
                    found[row] = found[row] + found[row] + (values[row] >= cuts[found[row]])
            for row in range(size):
                is_present = values[row] == values[row]
                found[row] = found[row] - (1 << levels) if is_present else MISSING_BIN


@inlined
def _load(steps: Array, step: int) -> Any:
    return steps[step, 0], steps[step, 1], steps[step, 2], steps[step, 3], steps[step, 4]


@inlined
def _moved(step: Any, value: Any, place: Any) -> Any:
    own, edge, below, above, missing = step
    onward = above if value > edge else below
    onward = missing if value == uint8(MISSING_BIN) else onward
    return onward if place == own else place


@kernel
def sweep(
    bins: Array,
    trees: Array,
    columns: Array,
    steps: Array,
    scores: Array,
    at: Array,
    sums: Array,
) -> None:
    """Add small trees to the sums. `scoring.Scorer` describes the arrays.

    Every step is applied to every row, and moves those that are at it. That is more work than
    following each row's path, but it is on bytes and has no branch, so it takes dozens at a time.
    """
    for first in range(0, sums.shape[1], SWEEP_ROWS):
        size, binned = min(SWEEP_ROWS, sums.shape[1] - first), bins[first // SWEEP_ROWS]
        for tree in range(len(trees)):
            first_step, stop_step, first_leaf, root, first_score, stop_score = trees[tree]
            for row in range(size):
                at[row] = root
            # Two steps at a time. With an odd number, the last is repeated, which moves no row.
            for step in range(stop_step - 1, first_step - 1, -2):
                following = max(step - 1, first_step)
                one, other = _load(steps, step), _load(steps, following)
                one_line, other_line = binned[columns[step]], binned[columns[following]]
                for row in range(size):
                    at[row] = _moved(other, other_line[row], _moved(one, one_line[row], at[row]))
            for score in range(first_score, stop_score):
                totals, values = sums[score, first:], scores[score, first_leaf:]
                for row in range(size):
                    totals[row] += values[at[row]]
