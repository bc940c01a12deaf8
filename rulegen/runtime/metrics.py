"""Accuracy and RMSE, from the labels summed by node."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rulegen.data.labels import LabelledRows
from rulegen.ir.model import Model
from rulegen.ir.origin import Score
from rulegen.ir.tree import Stats
from rulegen.runtime.routing import leaves_of

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Mask = NDArray[np.bool_]


@dataclass(frozen=True, eq=False)
class NodeTotals:
    """A line for each node: its rows, then each class's weight.

    For regression: its rows, weight, mean, and weighted sum of squares about the mean.
    """

    sums: Floats
    regression: bool

    def __getitem__(self, nodes: Any) -> "NodeTotals":
        return NodeTotals(self.sums[nodes], self.regression)

    def __len__(self) -> int:
        return len(self.sums)

    @property
    def rows(self) -> Floats:
        return self.sums[:, 0]

    @cached_property
    def weight(self) -> Floats:
        return self.sums[:, 1] if self.regression else np.einsum("ij->i", self.sums[:, 1:])

    @cached_property
    def answers(self) -> Floats:
        """The mean, or the position of the heaviest class; the first wins a tie."""
        return self.sums[:, 2] if self.regression else self.sums[:, 1:].argmax(1).astype(float)

    def errors(self, answers: Floats) -> Floats:
        """The weight of the rows that these answers get wrong, or their squared error.

        The class -1 stands for no answer, which is never right.
        """
        if self.regression:
            return self.sums[:, 3] + self.weight * (self.sums[:, 2] - answers) ** 2
        right = self.sums[np.arange(len(self)), 1 + answers.astype(np.intp)]
        return self.weight - np.where(answers < 0, 0, right)

    def losses(self, criterion: str | None) -> Floats:
        """Impurity times weight."""
        if self.regression:
            squares = self.sums[:, 3]
            return np.sqrt(squares * self.weight) if criterion == "std" else squares
        weights = self.sums[:, 1:]
        shares = weights / np.where(self.weight > 0, self.weight, 1)[:, None]
        surprise = (
            -np.log2(np.where(shares > 0, shares, 1)) if criterion == "entropy" else 1 - shares
        )
        losses: Floats = np.einsum("ij,ij->i", weights, surprise)
        return losses

    def to_stats(self) -> list[Stats]:
        rows = self.rows.astype(np.int64).tolist()
        if not self.regression:
            return list(map(Stats, rows, zip(*self.sums[:, 1:].T.tolist())))
        variances = self.sums[:, 3] / np.where(self.weight > 0, self.weight, 1)
        weights, means = zip(self.weight.tolist()), self.sums[:, 2].tolist()
        return list(map(Stats, rows, weights, means, variances.tolist()))


def joined(parts: list[NodeTotals]) -> NodeTotals:
    return NodeTotals(np.concatenate([part.sums for part in parts]), parts[0].regression)


def score(model: Model, rows: LabelledRows, method: str = "on the given data") -> Score:
    """Accuracy, where a gap is wrong; or RMSE, where a gap counts as answering the mean."""
    leaves = leaves_of(model, rows.frame)
    labels, weights = rows.labels, rows.weights
    if rows.task == "regression":
        mean = np.average(labels, weights=weights)
        values = np.array(
            [mean if node.answer is None else node.answer for node in model.tree.nodes]
        )
        error, baseline = (
            math.sqrt(np.average((labels - guess) ** 2, weights=weights))
            for guess in (values[leaves], mean)
        )
        return Score("RMSE", method, error, baseline)
    positions: dict[object, int] = {label: at for at, label in enumerate(rows.classes)}
    codes = np.array([positions.get(node.answer, -1) for node in model.tree.nodes])
    totals = np.bincount(labels, weights)
    accuracy = np.average(codes[leaves] == labels, weights=weights)
    return Score("accuracy", method, float(accuracy), float(totals.max() / totals.sum()))
