"""Categories put in a row by how their labels lean, so that no search of all subsets is needed."""

from rulegen.jit import kernel
from rulegen.training.kernels.layout import SQUARED_ERROR, SUMS, Floats, Scratch


@kernel
def order_bins(bins: Floats, width: int, criterion: int, label: int, scratch: Scratch) -> None:
    """Put the positions of bins 1 on in `scratch.items`, by a class's share or by the mean."""
    count, keys, items = len(bins) - 1, scratch.keys, scratch.items
    for at in range(1, count + 1):
        if criterion >= SQUARED_ERROR:
            keys[at] = bins[at, SUMS + 1] / bins[at, SUMS]
        else:
            weight = 0.0
            for other in range(width):
                weight += bins[at, SUMS + other]
            keys[at] = bins[at, SUMS + label] / weight
        items[at - 1] = at
    # Shell sort, since Numba's own sorts allocate.
    gap = 1
    while 9 * gap < count:
        gap = 3 * gap + 1
    while gap:
        for position in range(gap, count):
            item, hole = items[position], position
            while hole >= gap and keys[items[hole - gap]] > keys[item]:
                items[hole] = items[hole - gap]
                hole -= gap
            items[hole] = item
        gap //= 3


@kernel
def next_heaviest(bins: Floats, width: int, previous: int) -> int:
    """The class that follows `previous` by weight in these bins; pass -1 for the heaviest."""
    ceiling = 0.0
    if previous >= 0:
        for at in range(len(bins)):
            ceiling += bins[at, SUMS + previous]
    heaviest, most = -1, 0.0
    for label in range(width):
        weight = 0.0
        for at in range(len(bins)):
            weight += bins[at, SUMS + label]
        follows = previous < 0 or weight < ceiling or (weight == ceiling and label > previous)
        if follows and weight > most:
            heaviest, most = label, weight
    return heaviest
