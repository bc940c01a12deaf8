"""The inner loop of routing."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from rulegen.jit import inlined, kernel

Array = NDArray[Any]


@inlined
def follow(cuts: Array, links: Array, step: int, value: float) -> Any:
    """Where a step of a `Program` sends this value of its column."""
    way = 1 + (value >= cuts[step]) + 2 * (value != value)
    return links[np.uint32(4 * step + way)]


@kernel
def route(
    block: Array, width: int, cuts: Array, links: Array, rows: Array, at: Array, leaves: Array
) -> None:
    """Find the leaf of each row of a block, which holds its columns one after another.

    Rows take one step each in turn, with no branch on the data, so that the processor overlaps
    their loads. `rows` and `at` are scratch: the rows still moving, and the step each has reached.
    Indices are unsigned to spare Numba's check for negative ones.
    """
    for first in range(0, len(leaves), len(rows)):
        moving = min(len(rows), len(leaves) - first)
        for lane in range(moving):
            rows[lane] = first + lane
            at[lane] = 0
        while moving:
            kept = 0
            for lane in range(moving):
                row, step = rows[lane], at[lane]
                value = block[np.uint32(links[np.uint32(4 * step)] * width + row)]
                following = follow(cuts, links, step, value)
                leaves[row] = ~following
                rows[np.uint32(kept)] = row
                at[np.uint32(kept)] = following & 0x7FFFFFFF
                kept += int(following >= 0)
            moving = kept
