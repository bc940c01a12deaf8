"""The losses that a scorecard minimises. Scores and targets have a line for each output."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from rulegen.data.labels import LabelledRows
from rulegen.learn.kernels.layout import Floats


@dataclass(frozen=True, eq=False)
class Loss:
    """`targets` are probabilities, or amounts in units of `deviation` from their `mean`.

    `counts` says how many rows each row stands for. The `weights` include them.
    """

    targets: Floats
    weights: Floats
    counts: Floats
    mean: float = 0.0
    deviation: float = 1.0

    def of(self, rows: NDArray[Any]) -> Self:
        weights, counts = self.weights[rows], self.counts[rows]
        return replace(self, targets=self.targets[:, rows], weights=weights, counts=counts)

    def start(self) -> Floats:
        """The constant scores to start from."""
        raise NotImplementedError

    def by_row(self, scores: Floats) -> Floats:
        raise NotImplementedError

    def derivatives(self, scores: Floats) -> tuple[Floats, Floats]:
        """The weighted residuals (minus the gradient), and the curvature of each output."""
        raise NotImplementedError

    def noise(self, scores: Floats) -> float:
        """What a loss is divided by to make it a log likelihood."""
        return 1.0

    def total(self, scores: Floats) -> float:
        return float(np.einsum("i,i", self.by_row(scores), self.weights))

    def _shares(self) -> Floats:
        """Each output's mean target, kept away from 0 and 1."""
        shares: Floats = ((self.targets * self.weights).sum(1) + 0.5) / (self.weights.sum() + 1)
        return shares


class SquaredError(Loss):
    def start(self) -> Floats:
        return np.zeros(1)

    def by_row(self, scores: Floats) -> Floats:
        losses: Floats = (scores[0] - self.targets[0]) ** 2 / 2
        return losses

    def derivatives(self, scores: Floats) -> tuple[Floats, Floats]:
        return (self.targets - scores) * self.weights, self.weights[None]

    def noise(self, scores: Floats) -> float:
        return max(2 * self.total(scores) / float(self.weights.sum()), 1e-9)


class Logistic(Loss):
    def start(self) -> Floats:
        shares = self._shares()
        return np.log(shares / (1 - shares))

    def by_row(self, scores: Floats) -> Floats:
        [score], [target] = scores, self.targets
        losses: Floats = np.log1p(np.exp(-np.abs(score))) + np.maximum(score, 0) - target * score
        return losses

    def derivatives(self, scores: Floats) -> tuple[Floats, Floats]:
        shares = 1 / (1 + np.exp(-np.maximum(scores, -500)))
        return (self.targets - shares) * self.weights, shares * (1 - shares) * self.weights


class Softmax(Loss):
    def start(self) -> Floats:
        return np.log(self._shares())

    def by_row(self, scores: Floats) -> Floats:
        scores = scores - scores.max(0)
        losses: Floats = np.log(np.exp(scores).sum(0)) - (self.targets * scores).sum(0)
        return losses

    def derivatives(self, scores: Floats) -> tuple[Floats, Floats]:
        shares = np.exp(scores - scores.max(0))
        shares /= shares.sum(0)
        return (self.targets - shares) * self.weights, shares * (1 - shares) * self.weights


def loss_of(rows: LabelledRows, like: Loss | None = None) -> Loss:
    """Amounts are put on the scale of the loss `like`, if one is given."""
    labels, classes = rows.labels, len(rows.classes)
    counts = np.ones(len(labels)) if rows.counts is None else rows.counts
    # Weights are scaled to add up to the rows, so that their unit does not move the penalty.
    weights = counts if rows.weights is None else rows.weights / rows.weights.sum() * counts.sum()
    if classes:
        targets = (labels == np.arange(classes)[:, None]) * 1.0
        if classes == 2:
            return Logistic(targets[1:], weights, counts)
        return Softmax(targets, weights, counts)
    mean = like.mean if like else float(np.average(labels, weights=weights))
    variance = float(np.average((labels - mean) ** 2, weights=weights))
    deviation = like.deviation if like else variance**0.5 or 1.0
    return SquaredError((labels[None] - mean) / deviation, weights, counts, mean, deviation)
