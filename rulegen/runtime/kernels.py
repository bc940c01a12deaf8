"""The inner loop of routing."""

from typing import Any

from numpy import arange, full, uint64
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
    block: Array, cuts: Array, links: Array, leaves: int, rows: Array, at: Array, ranks: Array
) -> None:
    """Run a `Program` on a block of rows, and store the rank of each one's leaf.

    Rows step in turn, with no branch on the data, so that the processor overlaps their loads.
    After every fourth turn, those at a leaf drop out. `rows` and `at` are scratch: the rows still
    moving, and their places in `links`. Unsigned indices spare Numba's check for negative ones.
    """
    for first in range(0, len(ranks), len(rows)):
        moving = min(len(rows), len(ranks) - first)
        for lane in range(moving):
            rows[lane] = first + lane
            at[lane] = len(links) - 4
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


def route_in_numpy(block: Array, cuts: Array, links: Array, leaves: int, ranks: Array) -> None:
    """`route` for jobs too small to be worth loading Numba."""
    rows, at = arange(len(ranks)), full(len(ranks), len(links) - 4)
    while len(rows):
        at = _follow(block, cuts, links, at, rows)
        if not (moving := at >= 4 * leaves).all():
            ranks[rows] = at >> 2
            rows, at = rows[moving], at[moving]
