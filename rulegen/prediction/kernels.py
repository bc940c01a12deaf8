"""The inner loop of routing."""

from typing import Any

from numpy import uint64
from numpy.typing import NDArray

from rulegen.jit import kernel

Array = NDArray[Any]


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
                    place = at[lane]
                    value = block[uint64(links[place] + rows[lane])]
                    way = 1 + (value >= cuts[uint64(place >> 2)]) + 2 * (value != value)
                    at[lane] = links[uint64(place + way)]
            kept = 0
            for lane in range(moving):
                row, place = rows[lane], at[lane]
                ranks[row] = place >> 2
                rows[uint64(kept)], at[uint64(kept)] = row, place
                kept += place >= 4 * leaves
            moving = kept
