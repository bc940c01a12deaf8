"""The subtree of least risk among those with at most so many leaves."""

import numpy as np

from rulegen.pruning.cost_complexity import Path
from rulegen.pruning.totals import Floats, Ints, Mask

# The path skips sizes, so the search is among all subtrees of a tree this much larger on it.
_WIDER = 8
_LEAST_WIDTH = 128


def best_within(path: Path, budget: int) -> Mask:
    """The smallest of the best subtrees. Fixed splits stay, even beyond the budget."""
    skeleton = path.skeleton
    wide_enough = int(np.count_nonzero(path.leaves >= max(_WIDER * budget, _LEAST_WIDTH)))
    kept = path.at(path.alphas[max(wide_enough - 1, 0)])
    budget = max(budget, int(path.leaves[-1]))
    if path.leaves[0] <= budget:
        return path.at(0)
    nodes = np.flatnonzero(skeleton.reached(kept)).tolist()
    risks = np.where(skeleton.fixed, np.inf, skeleton.risks(path.risk))

    # tables[node][n] is the least risk of its children so far, with n leaves between them.
    tables: dict[int, Floats] = {}
    shares: dict[int, list[tuple[int, Ints]]] = {}
    for node in reversed(nodes):
        table = tables.pop(node, np.full(2, np.inf))
        table[1] = risks[node]
        if parent := skeleton.parents[node] + 1:
            tables[parent - 1], share = _combine(tables.get(parent - 1, np.zeros(1)), table, budget)
            shares.setdefault(parent - 1, []).append((node, share))

    chosen = np.zeros(len(kept), bool)
    waiting = [(0, int(np.argmax(table <= table.min() * (1 + 1e-12))))]
    while waiting:
        node, leaves = waiting.pop()
        chosen[node] = leaves > 1
        for child, share in reversed(shares[node]) if leaves > 1 else ():
            waiting.append((child, share[leaves]))
            leaves -= share[leaves]
    return chosen


def _combine(siblings: Floats, child: Floats, budget: int) -> tuple[Floats, Ints]:
    """The least total risk for each number of leaves, and how many of them the child has."""
    size = min(len(siblings) + len(child) - 1, budget + 1)
    total, share = np.full(size, np.inf), np.zeros(size, np.int64)
    short, long = sorted((siblings, child), key=len)
    for taken, risk in enumerate(short[:size]):
        sums = risk + long[: size - taken]
        better = np.flatnonzero(sums < total[taken : taken + len(sums)])
        total[taken + better] = sums[better]
        share[taken + better] = taken if short is child else better
    return total, share
