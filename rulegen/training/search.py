"""Look for a better small tree than greedy growth found: other openings, then other splits."""

from dataclasses import replace

import numpy as np

from rulegen.pruning.budget import best_within
from rulegen.pruning.cost_complexity import Path
from rulegen.pruning.totals import Mask
from rulegen.training.forest import Forest
from rulegen.training.memory_ground import MemoryGround
from rulegen.training.parts import WHOLE
from rulegen.training.rechoosing import rechoose
from rulegen.training.recipe import Recipe

# An opening passes over so many of the best columns at the root, and so many just below it.
_OPENINGS = sorted(((a, b) for a in range(6) for b in range(3)), key=sum)[1:]
# Search is for trees that people read. The other limits hold it to a few times the cost of growth.
_MOST_LEAVES = 128
_LEAST_ROWS = 50
_CELLS_FOR_OPENINGS = 12_000_000
_LEAF_CELLS_FOR_RECHOOSING = 60_000_000
_CELLS_FOR_SECOND_TRY = 500_000
_FINALISTS_FOR_A_BUDGET = 4
_FEW_CATEGORIES = 8


def count_openings(rows: int, columns: int) -> int:
    return 0 if rows < _LEAST_ROWS else min(len(_OPENINGS), _CELLS_FOR_OPENINGS // (rows * columns))


def worth_trying_without_handicap(ground: MemoryGround) -> bool:
    """A column of many categories may be noise or the best there is: let the folds tell which."""
    most = max(len(scale.categories or ()) for scale in ground.scales)
    return most > _FEW_CATEGORIES and ground.cells <= _CELLS_FOR_SECOND_TRY


def search(
    ground: MemoryGround,
    recipe: Recipe,
    forest: Forest,
    kept: Mask,
    alpha: float,
    budget: int | None,
) -> tuple[Forest, Mask]:
    """The tree of least error + alpha * leaves that can be found, within the budget of leaves."""
    leaves = np.count_nonzero(forest.skeleton.leaves(kept))
    if leaves > _MOST_LEAVES or (leaves == 1 and alpha):
        return forest, kept

    def pruned(tree: Forest) -> tuple[Forest, Mask]:
        path = Path(tree.skeleton, "error")
        if budget is None:
            return tree, path.at(alpha)
        return tree, best_within(Path(tree.skeleton.within(path.at(alpha)), "error"), budget)

    def cost(candidate: tuple[Forest, Mask]) -> tuple[float, int]:
        skeleton = candidate[0].skeleton
        ends, risks = skeleton.leaves(candidate[1]), skeleton.risks("error")
        return round((risks[ends] + alpha).sum() / (risks[0] or 1), 10), int(ends.sum())

    candidates = [(forest, kept)]
    openings = np.array(_OPENINGS[: count_openings(ground.rows, len(ground.scales))], np.int64)
    weakest = Path(forest.skeleton, "error").links[kept].min(initial=np.inf) if kept.any() else 0.0
    quick = replace(recipe, least_risk=alpha or weakest / 4)
    for grown in ground.grow([WHOLE] * len(openings), quick, openings):
        candidates += [pruned(grown.tree(root)) for root in range(grown.trees.max() + 1)]
        candidates = sorted(candidates, key=cost)[: 1 if alpha else _FINALISTS_FOR_A_BUDGET]

    # Moving a split could break a rule about the rows in a node.
    free = recipe.stopping.given.keys() <= {"max_depth", "max_nodes"}
    if free and leaves * ground.cells <= _LEAF_CELLS_FOR_RECHOOSING:
        candidates += [pruned(rechoose(ground, *candidate)) for candidate in candidates]
    return min(candidates, key=cost)
