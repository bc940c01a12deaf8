"""Spend a budget of leaves on the rows that a flag rate will flag."""

from dataclasses import replace

import numpy as np

from rulegen.execute.memory.metrics import Mask, NodeTotals
from rulegen.learn.config import SMOOTHING
from rulegen.learn.decisions import Goal
from rulegen.learn.pruning.cost_complexity import PruningPath, best_within
from rulegen.learn.pruning.tree_arrays import TreeArrays

# The thresholds to try are the probabilities of the rows at these multiples of the flag rate.
_MULTIPLES = 2.0 ** np.arange(-2, 2.1, 0.5)


def most_recall(arrays: TreeArrays, kept: Mask, goal: Goal, budget: int) -> Mask:
    """The splits that flag the most positive rows: `kept`, or the best for some threshold.

    The purest tree often has a likeliest leaf of more rows than may be flagged, and so flags none.
    """
    assert goal.flag_rate
    at, totals = goal.positive_at, arrays.totals
    shares, positives = arrays.probabilities(SMOOTHING), totals.sums[:, 1 + at]

    def caught(splits: Mask) -> float:
        leaves = arrays.leaves(splits)
        threshold = goal.settled(shares[leaves], totals.weight[leaves]).threshold
        return float(positives[leaves & (shares[:, at] > (threshold or 1))].sum())

    leaves = arrays.leaves(arrays.splits)
    places = np.clip(1 - goal.flag_rate * _MULTIPLES, 0, 1)
    thresholds = np.quantile(
        shares[leaves, at], places, method="inverted_cdf", weights=totals.weight[leaves]
    )
    candidates = [kept]
    for threshold in np.unique(thresholds):
        # Under these costs, a leaf makes fewest errors by flagging just above the threshold.
        costs = np.column_stack(
            [threshold * (totals.weight - positives), (1 - threshold) * positives]
        )
        costed = NodeTotals(np.column_stack([totals.rows, costs]), False)
        answers = (shares[:, at] > threshold).astype(float)
        path = PruningPath(replace(arrays, totals=costed, answers=answers, sides=None), "error")
        candidates.append(best_within(path, budget))
    return max(candidates, key=caught)
