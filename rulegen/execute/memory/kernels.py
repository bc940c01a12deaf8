"""The inner loops of routing rows and adding up their scores."""

from typing import Any

from numpy import arange, flatnonzero, intp, uint8, uint64
from numpy.typing import NDArray

from rulegen.jit import inlined, kernel

Array = NDArray[Any]


# A block of a dozen columns stays in cache. Not a power of two, or columns would collide there.
BLOCK_ROWS = 8_208
# A lane of `route` holds a position in `ranks`, and below it the offset of its row in the block.
_OFFSET_BITS = 32
_OFFSET_MASK = (1 << _OFFSET_BITS) - 1


@inlined
def _follow(block: Array, stride: int, cuts: Array, links: Array, place: Any, row: Any) -> Any:
    """Take one step: for one row, or in NumPy for an array of rows."""
    value = block[uint64(links[place] * stride + row)]
    way = 1 + (value >= cuts[uint64(place >> 2)]) + 2 * (value != value)
    return links[uint64(place + way)]


@inlined
def child_of(
    blocks: Array, cuts: Array, links: Array, starts: Array, owners: Array, node: int, row: int
) -> int:
    """The child to which a split sends one row of `routing.inputs_of`."""
    place = 4 * starts[node]
    while owners[place >> 2] == node:
        place = _follow(blocks[row // BLOCK_ROWS], BLOCK_ROWS, cuts, links, place, row % BLOCK_ROWS)
    return int(owners[place >> 2])


@kernel
def route(
    block: Array,
    strides: tuple[int, int],
    cuts: Array,
    links: Array,
    leaves: int,
    roots: Array,
    lanes: Array,
    at: Array,
    ranks: Array,
) -> None:
    """Run trees of a `Program` on a block of rows, and store the rank of each row's leaf in each.

    `strides` lead to the next column and the next row. Rows step in turn, with no branch on the
    data, so that the processor overlaps their loads. Every few turns, those at a leaf drop out.
    `lanes` and `at` are scratch: the rows still moving, and their places in `links`. Unsigned
    indices spare Numba's check for negative ones.
    """
    stride, row_stride = strides
    count, tree, row, first_turns = len(ranks) // len(roots), 0, 0, 4
    while tree < len(roots):
        moving = 0
        while moving < len(lanes) and tree < len(roots):
            size, root = min(len(lanes) - moving, count - row), 4 * roots[tree]
            first = ((tree * count + row) << _OFFSET_BITS) + row * row_stride
            for lane in range(size):
                lanes[uint64(moving + lane)] = first + lane * ((1 << _OFFSET_BITS) + row_stride)
                at[uint64(moving + lane)] = root
            moving, row = moving + size, row + size
            if row == count:
                tree, row = tree + 1, 0
        turns, nearly_all = first_turns, moving - moving // 8
        while moving:
            for _ in range(turns):
                for lane in range(moving):
                    offset = lanes[lane] & _OFFSET_MASK
                    at[lane] = _follow(block, stride, cuts, links, at[lane], offset)
            kept = 0
            for lane in range(moving):
                job, place = lanes[lane], at[lane]
                ranks[uint64(job >> _OFFSET_BITS)] = place >> 2
                lanes[uint64(kept)], at[uint64(kept)] = job, place
                kept += place >= 4 * leaves
            moving, turns = kept, 4
            # If few rows have ended by now, the next ones need not be looked at so soon.
            first_turns += 4 * (kept > nearly_all and len(roots) == 1)


def route_in_numpy(
    block: Array,
    strides: tuple[int, int],
    cuts: Array,
    links: Array,
    leaves: int,
    roots: Array,
    ranks: Array,
) -> None:
    """`route`, for jobs too small to be worth loading Numba."""
    count = len(ranks) // len(roots)
    slots, at = arange(len(ranks)), (4 * roots).repeat(count)
    rows = slots % count * strides[1]
    while len(rows):
        for _ in range(2):
            at = _follow(block, strides[0], cuts, links, at, rows).astype(intp)
        ranks[slots] = at >> 2
        moving = flatnonzero(at >= 4 * leaves)
        slots, at, rows = slots[moving], at[moving], rows[moving]


@kernel
def add_leaves(ranks: Array, trees: Array, scores: Array, sums: Array) -> None:
    """Add each row's leaves to its sums. `summing.Scorer` describes `trees`."""
    for tree in range(len(ranks)):
        for score in range(trees[tree, 4], trees[tree, 5]):
            for row in range(ranks.shape[1]):
                sums[score, row] += scores[score, uint64(ranks[tree, row])]


@kernel
def add_groups(
    ranks: Array, trees: Array, scores: Array, group_size: int, first_row: int, sums: Array
) -> None:
    """`add_leaves` for a few rows and every group of trees, in one call."""
    for row in range(ranks.shape[1]):
        for score in range(len(sums)):
            total = sums[score, first_row + row]
            for first in range(0, len(ranks), group_size):
                part = 0.0 if first else total
                for tree in range(first, min(first + group_size, len(ranks))):
                    if trees[tree, 4] <= score < trees[tree, 5]:
                        part += scores[score, uint64(ranks[tree, row])]
                total = total + part if first else part
            sums[score, first_row + row] = total


# A byte holds a row's bin in one column: how many of the column's cuts its value has reached.
MISSING_BIN = 255
# So many rows' bins and sums stay in the first-level cache.
SWEEP_ROWS = 1024


@kernel
def bin_values(block: Array, columns: Array, edges: Array, count: int, bins: Array) -> None:
    """Bin `count` rows. `columns` has each one's line in the block and the depth of its search.

    A column's `edges` are a binary heap from position 1. Each level of the search is taken for many
    rows in turn, so that their loads overlap.
    """
    for first in range(0, count, SWEEP_ROWS):
        size = min(SWEEP_ROWS, count - first)
        for column in range(len(columns)):
            line, levels = columns[column, 0], columns[column, 1]
            values, cuts = block[line, first : first + size], edges[column]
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
    """Add small trees to the sums. `summing.Scorer` describes the arrays.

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
