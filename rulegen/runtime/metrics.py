"""Accuracy and RMSE, from the labels summed by node."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rulegen.data.labels import LabelledRows
from rulegen.ir.model import Model
from rulegen.ir.origin import Score
from rulegen.ir.tree import Answer, Stats
from rulegen.runtime.routing import leaf_ranks

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Mask = NDArray[np.bool_]

GIVEN_DATA = "on the given data"
TRAINING_ROWS = "the training rows"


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

    def pooled_answer(self) -> float:
        """The one answer that suits all the rows together."""
        if self.regression:
            return float(np.average(self.answers, weights=self.weight))
        return float(self.sums[:, 1:].sum(0).argmax())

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


def totals_by(groups: NDArray[np.integer[Any]], size: int, rows: LabelledRows) -> NodeTotals:
    """The labels of the rows in each of `size` groups. `groups` has each row's."""
    labels, groups = rows.labels, groups.astype(np.intp)
    weights = np.ones(len(labels)) if rows.weights is None else rows.weights
    counts = np.bincount(groups, weights > 0, size)
    if rows.task == "classification":
        width = len(rows.classes)
        by_class = np.bincount(groups * width + labels, weights, size * width)
        return NodeTotals(np.column_stack([counts, by_class.reshape(size, width)]), False)
    weight = np.bincount(groups, weights, size)
    means = np.bincount(groups, weights * labels, size) / np.where(weight > 0, weight, 1)
    squares = np.bincount(groups, weights * (labels - means[groups]) ** 2, size)
    return NodeTotals(np.column_stack([counts, weight, means, squares]), True)


def answer_codes(answers: Iterable[Answer | None], classes: Sequence[object]) -> Floats:
    """Amounts as they are, or each label's position in `classes`. A gap is NaN."""
    positions = {label: position for position, label in enumerate(classes)}
    return np.array([positions.get(each) if classes else each for each in answers], np.float64)


def score(model: Model, rows: LabelledRows, method: str = GIVEN_DATA) -> Score:
    leaves = model.tree.leaf_nodes
    totals = totals_by(leaf_ranks(model, rows.frame, 1), len(leaves), rows)
    return score_totals(totals, answer_codes((n.answer for n in leaves), rows.classes), method)


def score_totals(totals: NodeTotals, answers: Floats, method: str) -> Score:
    """The score of giving each group of rows one answer, beside that of one answer for all.

    A gap is always wrong. In regression it counts as answering the mean.
    """
    constant = totals.pooled_answer()
    answers = np.where(np.isnan(answers), constant if totals.regression else -1, answers)
    risk, baseline = (
        totals.errors(guesses).sum() / totals.weight.sum()
        for guesses in (answers, np.full(len(totals), constant))
    )
    return score_of_risk(risk, baseline, totals.regression, method)


def score_of_risk(risk: float, baseline: float, regression: bool, method: str) -> Score:
    """`risk` and `baseline` are mean squared errors, or shares of rows that are wrong."""
    metric = "RMSE" if regression else "accuracy"
    return Score(metric, method, as_score(risk, regression), as_score(baseline, regression))


def as_score(risk: float, regression: bool) -> float:
    """RMSE or accuracy."""
    return float(risk**0.5 if regression else 1 - risk)
