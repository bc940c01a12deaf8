"""The inner loops of routing rows and adding up their scores."""

from typing import Any

from numpy import arange, flatnonzero, intp, uint8, uint64
from numpy.typing import NDArray

from rulegen.jit import inlined, kernel

Array = NDArray[Any]


# A block of a dozen columns stays in cache. Not a power of two, or columns would collide there.
BLOCK_ROWS = 8_208
# Float64 values in one line of the processor's cache.
CACHE_LINE = 8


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
    ranks: Array,
    turns: int,
    read_ahead: int,
    scratch: Array,
) -> float:
    """Run trees of a `Program` on a block of rows, and store the rank of each row's leaf in each.

    `strides` lead to the next column and the next row. Rows step in turn, with no branch on the
    data, so that the processor overlaps their loads. After some `turns`, those at a leaf drop out.
    Unsigned indices spare Numba's check for negative ones.

    Rows come into the cache quickest if they are first read in order, from `read_ahead` columns.
    The sum of those cells is returned only so that the compiler keeps the reads.
    """
    stride, row_stride = strides
    # For each row that is moving: its offset in the block, and its places in `ranks` and `links`.
    offsets, slots, at = scratch[0], scratch[1], scratch[2]
    count, tree, row, moving, total = len(ranks) // len(roots), 0, 0, 0, 0.0
    while tree < len(roots):
        while moving < len(at) and tree < len(roots):
            size, root = min(len(at) - moving, count - row), 4 * roots[tree]
            for lane in range(size):
                offsets[uint64(moving + lane)] = (row + lane) * row_stride
                slots[uint64(moving + lane)] = tree * count + row + lane
                at[uint64(moving + lane)] = root
            for column in range(read_ahead):
                first = column * stride + row * row_stride
                for cell in range(first, first + size * row_stride, CACHE_LINE):
                    total += block[uint64(cell)]
            moving, row = moving + size, row + size
            if row == count:
                tree, row = tree + 1, 0
        # The last few would overlap little, so they wait for the next rows.
        while moving > (len(at) // 8 if tree < len(roots) else 0):
            for _ in range(turns):
                for lane in range(moving):
                    at[lane] = _follow(block, stride, cuts, links, at[lane], offsets[lane])
            kept = 0
            for lane in range(moving):
                offset, slot, place = offsets[lane], slots[lane], at[lane]
                ranks[slot] = place >> 2
                offsets[uint64(kept)], slots[uint64(kept)], at[uint64(kept)] = offset, slot, place
                kept += place >= 4 * leaves
            moving = kept
    return total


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
