"""Sweeps over trees given as a TreeShape's `parents`."""

from rulegen.execute.memory.metrics import Floats, Ints, Mask
from rulegen.jit import inlined, kernel


@kernel
def add_up(parents: Ints, values: Floats) -> None:
    """Add each node's line to its ancestors'."""
    for node in range(len(parents) - 1, -1, -1):
        if parents[node] >= 0:
            for field in range(values.shape[1]):
                values[parents[node], field] += values[node, field]


@kernel
def pass_least_down(parents: Ints, values: Floats) -> None:
    for node in range(len(parents)):
        if parents[node] >= 0:
            values[node] = min(values[node], values[parents[node]])


@kernel
def smooth_down(parents: Ints, rows: Floats, smoothing: float, shares: Floats) -> None:
    """Mix each node's shares with `smoothing` rows' worth of its parent's smoothed shares."""
    for node in range(len(parents)):
        parent = parents[node]
        if parent >= 0:
            borrowed = smoothing / (rows[node] + smoothing) if rows[node] > 0 else 1.0
            for label in range(shares.shape[1]):
                shares[node, label] += borrowed * (shares[parent, label] - shares[node, label])


@kernel
def bound_down(parents: Ints, sides: Floats, middles: Floats, lows: Floats, highs: Floats) -> None:
    """Pass bounds down. A node whose side is 1 stays above its parent's middle, and -1 below."""
    for node in range(len(parents)):
        parent = parents[node]
        if parent >= 0:
            middle = min(max(middles[parent], lows[parent]), highs[parent])
            lows[node] = middle if sides[node] > 0 else lows[parent]
            highs[node] = middle if sides[node] < 0 else highs[parent]


@kernel
def number_in_preorder(parents: Ints, sizes: Ints, last: Mask, places: Ints, free: Ints) -> None:
    """Siblings keep their order, but for one marked `last`. `sizes` counts each subtree's nodes."""
    for node in range(len(parents)):
        parent = parents[node]
        if parent < 0:
            places[node] = 0
        elif last[node]:
            places[node] = places[parent] + sizes[parent] - sizes[node]
        else:
            places[node] = free[parent]
            free[parent] += sizes[node]
        free[node] = places[node] + 1


@kernel
def weakest_links(
    parents: Ints, splits: Mask, gains: Floats, costs: Floats, alphas: Floats, heaps: Ints
) -> None:
    """For each split, the alpha at which its subtree stops paying for its leaves.

    A split starts with its own gain and the leaves that it adds. It takes in every group of splits
    below that would outlast it, strongest first; the groups left wait in a mergeable heap.
    `heaps` starts as -1 and has, for each node, the top of its heap and its two heap children.
    """
    for node in range(len(parents) - 1, -1, -1):
        if not splits[node]:
            continue
        top = heaps[node, 0]
        while top >= 0 and alphas[top] * costs[node] > gains[node]:
            gains[node] += gains[top]
            costs[node] += costs[top]
            top = _meld(heaps[top, 1], heaps[top, 2], alphas, heaps)
        alphas[node] = gains[node] / costs[node]
        heaps[node, 1] = top
        if parents[node] >= 0:
            heaps[parents[node], 0] = _meld(heaps[parents[node], 0], node, alphas, heaps)


@inlined
def _meld(a: int, b: int, alphas: Floats, heaps: Ints) -> int:
    """Merge two skew heaps."""
    if a < 0 or b < 0:
        return max(a, b)
    if alphas[a] < alphas[b]:
        a, b = b, a
    top = a
    while b >= 0:
        below, heaps[a, 2] = heaps[a, 2], heaps[a, 1]
        if below < 0 or alphas[below] < alphas[b]:
            below, b = b, below
        heaps[a, 1] = below
        a = below
    return top


@kernel
def keep_cheaper(parents: Ints, kept: Mask, costs: Floats, slack: Floats, below: Floats) -> None:
    """From the bottom up, unmark each split that costs no more as a leaf, within its `slack`."""
    for node in range(len(parents) - 1, -1, -1):
        kept[node] = kept[node] and costs[node] > below[node] + slack[node]
        if parents[node] >= 0:
            below[parents[node]] += below[node] if kept[node] else costs[node]
