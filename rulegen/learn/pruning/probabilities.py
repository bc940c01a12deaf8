"""Keep the splits that sharpen probabilities, below those that decide labels.

Pruning for accuracy drops every split that changes no label, which leaves too few leaves to rank
rows by. So a second alpha, chosen by a loss of probabilities, keeps more of the tree. Every leaf
answers with its likeliest class. Most extra leaves agree with the one that they came from, and the
optimiser merges them away for labels. One that disagrees makes more rules, so it must gain more.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from rulegen.execute.memory.metrics import Floats, Ints, Mask
from rulegen.learn.config import SMOOTHING, TrainConfig
from rulegen.learn.decisions import Goal
from rulegen.learn.pruning.cost_complexity import FoldResult, PruningPath
from rulegen.learn.pruning.tree_arrays import SCORING_RULES

# In rows. Cross-validation picks one.
_SMOOTHINGS = (SMOOTHING, 8.0, 32.0, 64.0)
# The loss is level around its best alpha, and rows are ranked better on the low side.
_ALPHA_SHARE = 0.6
# A leaf that changes its label costs as much as this many more leaves.
_NEW_LABEL = 5
# No split gains this much, and sums of it stay finite.
_HIGHEST_ALPHA = 100.0
# Smaller nodes are not split for the sake of probabilities.
_LEAST_ROWS = 10
_LEAST_SHARE = 1e-3
# A ranked class has this share of its likeliest rows divided finely, or more for a flag rate.
_REVIEWED = 0.1
_FINEST = 0.01
_MOST_ROUNDS = 40


@dataclass(frozen=True, eq=False)
class LabelledTrees:
    """Trees in which the splits that decide labels are `fixed`, and `answers` are those labels.

    `nodes` has each node's position in the trees that these were made from.
    """

    fold: FoldResult
    nodes: Ints
    risk: str

    @cached_property
    def path(self) -> PruningPath:
        return PruningPath(self.fold.arrays, self.risk)


def labelled_trees(fold: FoldResult, kept: Mask, goal: Goal) -> LabelledTrees:
    """`kept` marks the splits that decide labels."""
    arrays = fold.arrays
    inside, rows = arrays.reached(kept), arrays.evidence
    fixed = inside & kept & arrays.splits
    labelled = replace(arrays, answers=arrays.answers[arrays.nearest(inside)], fixed=fixed)
    large = rows >= np.maximum(_LEAST_SHARE * arrays.at_roots(rows), _LEAST_ROWS)
    # The Brier score is blind to differences between small probabilities.
    risk = "log_loss" if goal.has_rare_class else "brier"
    return LabelledTrees(*fold._replace(arrays=labelled).cut(fixed | large), risk)


class Sharpening(NamedTuple):
    """The price of a leaf in the loss of probabilities, and the smoothing of the probabilities."""

    alpha: float
    smoothing: float

    def splits(self, trees: LabelledTrees, config: TrainConfig) -> Mask:
        """The splits to keep."""
        arrays = trees.fold.arrays
        shares = arrays.probabilities(self.smoothing)
        prices = self.alpha * (1 + _NEW_LABEL * (shares.argmax(1) != arrays.answers))
        kept = arrays.within(arrays.cheapest(arrays.risks(trees.risk) + prices, 0.0)).splits
        if config.ranks is None:
            return kept
        reviewed = max(config.goal.flag_rate or 0, _REVIEWED)
        return _fine_at_the_top(trees.fold, kept, shares[:, config.ranks], reviewed)


def choose_sharpening(final: LabelledTrees, folds: Sequence[LabelledTrees]) -> Sharpening:
    """By the folds' loss on their held-out rows. Of equals, the smaller tree."""
    alphas, loss = final.path.typical_alphas, SCORING_RULES[final.risk]
    scores = np.zeros((len(_SMOOTHINGS), len(alphas)))
    for trees in folds:
        for line, smoothing in zip(scores, _SMOOTHINGS):
            losses = loss(trees.fold.held, trees.fold.arrays.probabilities(smoothing))
            line += trees.path.sum_over_leaves(losses, alphas)[0]
    best, from_last = divmod(int(scores[:, ::-1].argmin()), len(alphas))
    alpha = min(float(alphas[-1 - from_last]), _HIGHEST_ALPHA)
    return Sharpening(_ALPHA_SHARE * alpha, _SMOOTHINGS[best])


def _fine_at_the_top(fold: FoldResult, kept: Mask, predicted: Floats, reviewed: float) -> Mask:
    """Split leaves among the likeliest rows until none is over half the size of those above it.

    A threshold takes or leaves a whole leaf, so this lets it use two thirds of any budget.
    """
    arrays, kept = fold.arrays, kept.copy()
    shares = arrays.totals.weight / arrays.root_weights
    may_split = arrays.splits & (predicted > arrays.at_roots(predicted))
    for _ in range(_MOST_ROUNDS):
        leaves = np.flatnonzero(arrays.leaves(kept))
        leaves = leaves[np.lexsort((-predicted[leaves], fold.trees[leaves]))]
        # The shares of each tree's leaves add up to one.
        above = shares[leaves].cumsum() - shares[leaves] - fold.trees[leaves]
        coarse = (above < reviewed) & (shares[leaves] > np.maximum(above / 2, _FINEST))
        if not len(wanted := leaves[coarse & may_split[leaves]]):
            break
        kept[wanted] = True
    return kept
