"""Make the most of a budget of leaves: try other root splits, then alternating optimisation.

A grower judges a split as if its children were leaves. Here the subtrees are known, so each row
has a side that serves it better, and the best split is the one that sends most rows there
(Carreira-Perpinan and Tavallali, 2018). Training error never rises.
"""

from dataclasses import dataclass, field, replace

import numpy as np

from rulegen.execute.memory.metrics import Mask
from rulegen.learn.config import GrowthParams
from rulegen.learn.folds import ALL_ROWS
from rulegen.learn.kernels.layout import Floats, Ranks, Splits
from rulegen.learn.memory import MemoryData
from rulegen.learn.pruning.cost_complexity import PruningPath, best_within
from rulegen.learn.tree_batch import TreeBatch

_PASSES = 3
# In mistakes: what a new split on categories must gain for each category past two.
_CATEGORY_COST = 0.5


@dataclass(eq=False)
class _Node:
    """`goes_left` is by rank, with missing last."""

    answer: float = 0.0
    column: int = 0
    goes_left: Mask = field(default_factory=lambda: np.empty(0, bool))
    children: tuple["_Node", ...] = ()


def alternating_optimization(data: MemoryData, batch: TreeBatch, kept: Mask) -> TreeBatch:
    """The one tree of the batch, cut down to `kept`, with better splits where there are any."""
    for _ in range(_PASSES):
        mutable = _MutableTree(data, batch, kept)
        if not mutable.improve():
            break
        batch = mutable.batch(batch.criterion)
        kept = batch.kept
    return mutable.batch(batch.criterion)


class _MutableTree:
    def __init__(self, data: MemoryData, batch: TreeBatch, kept: Mask) -> None:
        self.data, self.table = data, data.table
        self.every_row = np.arange(data.rows, dtype=np.uint32)
        arrays, splits = batch.arrays, batch.splits
        nodes = {
            at: _Node(arrays.answers[at]) for at in np.flatnonzero(arrays.reached(kept)).tolist()
        }
        for split in np.flatnonzero((arrays.reached(kept) & kept)[splits.nodes]):
            node, first = (
                nodes[splits.nodes[split]],
                batch.parents.searchsorted(splits.nodes[split]),
            )
            node.column, node.children = splits.columns[split], (nodes[first], nodes[first + 1])
            size = self.table.sizes[node.column]
            routes = splits.routes[splits.bounds[split] : splits.bounds[split + 1]]
            if self.table.ordered[node.column]:
                node.goes_left = np.arange(size + 1) <= (routes.sum() // 2 if len(routes) else size)
            else:
                node.goes_left = np.full(size + 1, splits.largest[split] == 0)
                node.goes_left[routes[:, 0]] = routes[:, 1] == 0
            node.goes_left[size] = splits.missing[split] == 0
        self.root = nodes[0]
        self.unit = self._mistakes(_Node(arrays.answers[0]), self.every_row).mean()
        if not batch.totals.regression:
            self.unit = batch.totals.weight[0] / batch.totals.rows[0]

    def improve(self) -> bool:
        changed, waiting = False, [(self.root, self.every_row)]
        for node, rows in waiting:
            if node.children and len(rows):
                left, right = (self._mistakes(child, rows) for child in node.children)
                changed |= self._choose_again(node, rows, right - left)
                waiting += zip(node.children, self._sides(node, rows))
        return changed

    def _sides(self, node: _Node, rows: Ranks) -> tuple[Ranks, Ranks]:
        left = node.goes_left.take(self.data.ranks[node.column].take(rows))
        return rows[left], rows[~left]

    def _mistakes(self, top: _Node, rows: Ranks) -> Floats:
        """What each row would cost if it were sent down this subtree."""
        table, answers, waiting = self.table, np.empty(self.data.rows), [(top, rows)]
        for node, arrived in waiting:
            if node.children:
                waiting += zip(node.children, self._sides(node, arrived))
            else:
                answers[arrived] = node.answer
        if len(table.values):
            mistakes: Floats = (answers[rows] - table.values[rows]) ** 2
        else:
            mistakes = (answers[rows] != table.labels[rows]).astype(float)
        return mistakes * table.weights[rows] if len(table.weights) else mistakes

    def _choose_again(self, node: _Node, rows: Ranks, leftward: Floats) -> bool:
        """`leftward` is what each row gains by going left."""
        table, caring = self.table, leftward != 0
        rows, leftward = rows[caring], leftward[caring]
        # Beyond rounding, so that equal splits never displace each other.
        margin = 1e-9 * np.abs(leftward).sum()
        best = leftward[node.goes_left[self.data.ranks[node.column][rows]]].sum() + margin
        children, changed = node.children, False
        for column, ranks in enumerate(self.data.ranks if len(rows) else ()):
            gains = np.bincount(ranks.take(rows), leftward, table.sizes[column] + 1)
            if not table.ordered[column]:
                cost = _CATEGORY_COST * self.unit * max(np.count_nonzero(gains) - 2, 0)
                if (gain := gains[gains > 0].sum() - cost) > best:
                    best, changed, node.column, node.children = (
                        gain + margin,
                        True,
                        column,
                        children,
                    )
                    goes_left = gains > 0
                    node.goes_left = goes_left | (gains == 0) & (
                        goes_left[ranks[rows]].mean() > 0.5
                    )
                continue
            below = gains[:-1].cumsum()
            for swapped in (False, True) if len(below) else ():
                sums = below[-1] - below if swapped else below
                if (gain := sums.max() + max(gains[-1], 0)) > best:
                    best, changed, node.column = gain + margin, True, column
                    node.children = children[::-1] if swapped else children
                    node.goes_left = np.arange(len(gains)) <= _middle_of_plateau(sums, margin)
                    node.goes_left[-1] = (gains[-1] > 0) != swapped
        return changed

    def batch(self, criterion: str) -> TreeBatch:
        """The tree as arrays again, without the splits that no longer divide their rows."""
        parents, groups, found, routes = [], [], [], []
        waiting = [(self.root, self.every_row, -1)]
        for node, rows, parent in waiting:
            while node.children and not all(map(len, sides := self._sides(node, rows))):
                node = node.children[not len(sides[0])]
            parents.append(parent)
            groups.append(rows)
            if not node.children:
                continue
            waiting += [(*pair, len(parents) - 1) for pair in zip(node.children, sides)]
            size, ranks = self.table.sizes[node.column], self.data.ranks[node.column]
            left, right = (
                np.flatnonzero(np.bincount(ranks[side], None, size + 1)) for side in sides
            )
            largest = int(len(sides[1]) >= len(sides[0]))
            missing = 0 if left[-1] == size else 1 if right[-1] == size else largest
            left, right = left[left < size], right[right < size]
            if not self.table.ordered[node.column]:
                pairs = [
                    (code, branch) for branch, side in enumerate((left, right)) for code in side
                ]
            else:
                pairs = [(left[-1], right[0])] if len(left) and len(right) else []
                if not len(left):
                    # Missing values alone on a side always form the second branch.
                    waiting[-2:], largest, missing = waiting[:-3:-1], 1 - largest, 1
            routes += pairs
            found.append((len(parents) - 1, node.column, 2, largest, missing, len(routes)))
        *fields, ends = np.array(found, np.int64).reshape(-1, 6).T
        splits = Splits._make(
            [*fields, np.append(0, ends), np.array(routes, np.int64).reshape(-1, 2)]
        )
        totals, trees = self.data.totals(groups), np.zeros(len(parents), np.int64)
        kept = np.isin(np.arange(len(parents)), splits.nodes)
        return TreeBatch(np.array(parents), trees, totals, totals, splits, kept, criterion)


def _middle_of_plateau(sums: Floats, margin: float) -> int:
    """The middle of the first run of cuts that are all the best."""
    best = np.append(sums >= sums.max() - margin, False)
    first = int(best.argmax())
    return first + int(best[first:].argmin()) // 2


# An opening passes over so many of the best columns at the root, and so many just below it.
_OPENINGS = sorted(((a, b) for a in range(6) for b in range(3)), key=sum)[1:]
# Search is for trees that people read. The other limits hold it to a few times the cost of growth.
_MOST_LEAVES = 128
_LEAST_ROWS = 50
_CELLS_FOR_OPENINGS = 12_000_000
_LEAF_CELLS_FOR_ALTERNATING = 60_000_000
_FINALISTS = 4


def count_openings(rows: int, columns: int) -> int:
    return 0 if rows < _LEAST_ROWS else min(len(_OPENINGS), _CELLS_FOR_OPENINGS // (rows * columns))


def improve(
    data: MemoryData, params: GrowthParams, batch: TreeBatch, kept: Mask, budget: int
) -> tuple[TreeBatch, Mask]:
    """The tree of least training error that can be found within the budget of leaves."""
    leaves = np.count_nonzero(batch.arrays.leaves(kept))
    if leaves > _MOST_LEAVES:
        return batch, kept

    def pruned(tree: TreeBatch) -> tuple[TreeBatch, Mask]:
        useful = tree.arrays.within(PruningPath(tree.arrays, "error").at(0))
        return tree, best_within(PruningPath(useful, "error"), budget)

    def cost(candidate: tuple[TreeBatch, Mask]) -> tuple[float, int]:
        arrays = candidate[0].arrays
        ends, risks = arrays.leaves(candidate[1]), arrays.risks("error")
        return round(risks[ends].sum() / (risks[0] or 1), 10), int(ends.sum())

    candidates = [(batch, kept)]
    openings = np.array(_OPENINGS[: count_openings(data.rows, len(data.mappers))], np.int64)
    weakest = (
        PruningPath(batch.arrays, "error").links[kept].min(initial=np.inf) if kept.any() else 0.0
    )
    quick = replace(params, least_risk=weakest / 4)
    for grown in data.grow([ALL_ROWS] * len(openings), quick, openings):
        candidates += [pruned(grown.tree(root)) for root in range(grown.trees.max() + 1)]
        candidates = sorted(candidates, key=cost)[:_FINALISTS]

    # Moving a split could break a constraint, or a rule about the rows in a node.
    free = params.stopping.given.keys() <= {"max_depth", "max_nodes"} and not any(params.directions)
    if free and leaves * data.cells <= _LEAF_CELLS_FOR_ALTERNATING:
        candidates += [
            pruned(alternating_optimization(data, *candidate)) for candidate in candidates
        ]
    return min(candidates, key=cost)
