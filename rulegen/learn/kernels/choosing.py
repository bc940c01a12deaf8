"""Making room for a level's proposals, and choosing each node's best."""

import math

from rulegen.jit import kernel
from rulegen.learn.kernels.layout import (
    BRANCHES,
    GAIN,
    LARGEST,
    MERIT,
    MISSING,
    ROUTES,
    Floats,
    Ints,
    Proposals,
)


@kernel
def make_room(by_column: Ints, by_node: Floats, found: Floats, offsets: Ints) -> int:
    """Start every cell with no split. It may have the fewer of its two limits' routes.

    Gives the room needed for all routes.
    """
    room = 0
    for node in range(len(by_node)):
        for column in range(len(by_column)):
            found[node, column, GAIN] = found[node, column, MERIT] = -math.inf
            found[node, column, ROUTES], offsets[node, column] = 0, room
            room += min(by_column[column], int(by_node[node]))
    return room


@kernel
def choose(proposals: Proposals, slack: Floats, chosen: Ints, gains: Floats) -> int:
    """For each node that has a split, the first column within `slack` of the best merit.

    `chosen` gets the fields of `Splits` up to `bounds`, and their routes move to the front. Gives
    the number of splits.
    """
    (found, offsets, routes), count, pairs = proposals, 0, 0
    chosen[5, 0] = 0
    for node in range(len(found)):
        best = -math.inf
        for column in range(found.shape[1]):
            best = max(best, found[node, column, MERIT])
        if best == -math.inf:
            continue
        column = 0
        while found[node, column, MERIT] < best - slack[node]:
            column += 1
        split = found[node, column]
        chosen[0, count], chosen[1, count], gains[count] = node, column, split[GAIN]
        chosen[2, count], chosen[3, count] = int(split[BRANCHES]), int(split[LARGEST])
        chosen[4, count] = int(split[MISSING])
        for at in range(offsets[node, column], offsets[node, column] + int(split[ROUTES])):
            routes[pairs, 0], routes[pairs, 1] = routes[at, 0], routes[at, 1]
            pairs += 1
        count += 1
        chosen[5, count] = pairs
    return count
