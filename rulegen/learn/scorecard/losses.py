"""The losses that a card minimises. Scores, targets and predictions have a line for each output."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from rulegen.data.labels import LabelledRows
from rulegen.errors import RulegenError
from rulegen.ir.links import LINKS, Family, link_of
from rulegen.ir.model import Model
from rulegen.learn.kernels.layout import Floats

# No probability or count is taken to be nearer to 0 than this.
_TINY = 1e-9


@dataclass(frozen=True, eq=False)
class Loss:
    """`targets` are probabilities, or amounts in units of `deviation` from their `mean`.

    counts: how many rows each row stands for. The `weights` include them.
    drawn: the targets are classes as chance drew them, so that their noise is known.
    label_noise: the dispersion of the labels that the targets were learnt from, if it is known.
    """

    name: ClassVar[str]
    targets: Floats
    weights: Floats
    counts: Floats
    mean: float = 0.0
    deviation: float = 1.0
    drawn: bool = False
    label_noise: float = 0.0

    def of(self, rows: NDArray[Any]) -> Self:
        weights, counts = self.weights.take(rows), self.counts.take(rows)
        return replace(self, targets=self.targets.take(rows, 1), weights=weights, counts=counts)

    def scores_for(self, targets: Floats) -> Floats:
        """The scores that predict these targets."""
        raise NotImplementedError

    def by_row(self, scores: Floats) -> Floats:
        raise NotImplementedError

    def expected(self, scores: Floats) -> tuple[Floats, Floats | float]:
        """The targets that these scores predict, and each row's curvature."""
        raise NotImplementedError

    def can_give(self, amounts: Floats) -> NDArray[np.bool_]:
        return np.ones(len(amounts), bool)

    def start(self) -> Floats:
        """The best constant scores."""
        return self.scores_for(np.average(self.targets, 1, self.weights, keepdims=True))[:, 0]

    def derivatives(self, scores: Floats) -> tuple[Floats, Floats]:
        """The weighted residuals (minus the gradient), and the weighted curvature."""
        expected, curvature = self.expected(scores)
        return (self.targets - expected) * self.weights, (curvature + _TINY) * self.weights

    def noise(self, residuals: Floats, curvature: Floats) -> float:
        """What a loss is divided by to make it a log likelihood: the dispersion."""
        if self.drawn:
            return 1.0
        return max(float((residuals**2 / (self.weights + 1e-300)).sum() / curvature.sum()), _TINY)

    def total(self, scores: Floats) -> float:
        return float(np.einsum("i,i", self.by_row(scores), self.weights))

    def reported(self, scores: Floats) -> float:
        """The mean loss, as it is usually defined."""
        return self.total(scores) / float(self.weights.sum())


class SquaredError(Loss):
    name = "squared error"

    def scores_for(self, targets: Floats) -> Floats:
        return targets

    def by_row(self, scores: Floats) -> Floats:
        losses: Floats = (scores[0] - self.targets[0]) ** 2 / 2
        return losses

    def expected(self, scores: Floats) -> tuple[Floats, float]:
        return scores, 1.0

    def reported(self, scores: Floats) -> float:
        return 2 * self.deviation**2 * super().reported(scores)


class Poisson(Loss):
    name = "Poisson deviance"

    def can_give(self, amounts: Floats) -> NDArray[np.bool_]:
        return amounts >= self.mean

    def scores_for(self, targets: Floats) -> Floats:
        return np.log(np.maximum(targets, _TINY))

    def by_row(self, scores: Floats) -> Floats:
        [score], [target], [best] = scores, self.targets, self.scores_for(self.targets)
        losses: Floats = _exp(score) - target - target * (score - best)
        return losses

    def expected(self, scores: Floats) -> tuple[Floats, Floats]:
        amounts = _exp(scores)
        return amounts, amounts[0]

    def reported(self, scores: Floats) -> float:
        return 2 * self.deviation * super().reported(scores)


class Logistic(Loss):
    name = "log loss"

    def can_give(self, amounts: Floats) -> NDArray[np.bool_]:
        return (amounts >= 0) & (amounts <= 1)

    def scores_for(self, targets: Floats) -> Floats:
        return np.log(np.maximum(targets, _TINY) / np.maximum(1 - targets, _TINY))

    def by_row(self, scores: Floats) -> Floats:
        [score], [target] = scores, self.targets
        losses: Floats = np.log(1 + np.exp(-np.abs(score))) + np.maximum(score, 0) - target * score
        return losses

    def expected(self, scores: Floats) -> tuple[Floats, Floats]:
        shares = 1 / (1 + _exp(-scores))
        return shares, shares[0] * (1 - shares[0])


class Softmax(Loss):
    name = "log loss"

    def scores_for(self, targets: Floats) -> Floats:
        return np.log(np.maximum(targets, _TINY))

    def by_row(self, scores: Floats) -> Floats:
        scores = scores - scores.max(0)
        losses: Floats = np.log(np.exp(scores).sum(0)) - (self.targets * scores).sum(0)
        return losses

    def expected(self, scores: Floats) -> tuple[Floats, Floats]:
        """All classes share one curvature: that in the mean direction of the row's residuals."""
        shares = np.exp(scores - scores.max(0))
        shares /= shares.sum(0)
        variances, squares = shares * (1 - shares), shares**2
        of_others = (squares * (squares.sum(0) - squares)).sum(0)
        return shares, ((variances**2).sum(0) + of_others) / (variances.sum(0) + _TINY)


def _exp(scores: Floats) -> Floats:
    return np.exp(np.minimum(scores, 300))


# With each of these, the best intercept keeps the mean answer.
_LOSSES: dict[Family | None, type[Loss]] = {
    "normal": SquaredError,
    "poisson": Poisson,
    "binomial": Logistic,
    "multinomial": Softmax,
}


def link_for(model: Model) -> str:
    """The link of a card for this model's answers. Any probabilities are learnt as log-odds."""
    if model.classes:
        return "logistic" if len(model.classes) == 2 else "softmax"
    if not link_of(model).family:
        raise RulegenError(f"There is no loss by which to fit a model with the {model.link} link.")
    return model.link


def label_outcomes(rows: LabelledRows, classes: int) -> Floats:
    """The labels as amounts, or as a line of 0s and 1s for each class."""
    return (rows.labels == np.arange(classes)[:, None]) * 1.0 if classes else rows.labels[None]


def loss_of(
    link: str,
    outcomes: Floats,
    weights: Floats | None = None,
    counts: Floats | None = None,
    like: Loss | None = None,
) -> Loss:
    """`outcomes` are amounts, or each class's probabilities. Amounts take the scale of `like`."""
    counts = np.ones(outcomes.shape[1]) if counts is None else counts
    # Weights are scaled to add up to the rows, so that their unit does not move the penalty.
    weights = counts if weights is None else weights / weights.sum() * counts.sum()
    kind, zero = _LOSSES[LINKS[link].family], LINKS[link].least
    if LINKS[link].of_logits:
        drawn = bool(np.all(outcomes == np.rint(outcomes)))
        return kind(outcomes[1:] if kind is Logistic else outcomes, weights, counts, drawn=drawn)
    if kind is Logistic:
        unit = 1.0
    elif like:
        zero, unit = like.mean, like.deviation
    else:
        zero = float(np.average(outcomes[0], weights=weights)) if kind is SquaredError else zero
        unit = float(np.average((outcomes[0] - zero) ** 2, weights=weights)) ** 0.5 or 1.0
    return kind((outcomes - zero) / unit, weights, counts, zero, unit)
