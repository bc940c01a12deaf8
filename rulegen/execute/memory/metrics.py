"""Scores, gains, weights of evidence and the stability index, from labels summed by group.

A group is any set of rows that get one prediction: a leaf, a leaf of one fold's tree, a line of a
database's GROUP BY, or a single row.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from msgspec.structs import replace
from numpy.typing import NDArray

from rulegen.data.labels import LabelledRows
from rulegen.execute.memory.predictor import predict_columns
from rulegen.ir.model import Model
from rulegen.ir.origin import Score
from rulegen.ir.outputs import Output, probabilities
from rulegen.ir.tree import Answer, Stats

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
        if isinstance(nodes, np.ndarray) and nodes.ndim == 1:
            # These are several times quicker than indexing.
            sums = self.sums.compress(nodes, 0) if nodes.dtype == bool else self.sums.take(nodes, 0)
            return NodeTotals(sums, self.regression)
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

    def pooled(self, groups: NDArray[np.intp], size: int) -> "NodeTotals":
        """A line for each of the first `size` groups. `groups` has that of each line here."""

        def total(numbers: Floats) -> Floats:
            return np.bincount(groups, numbers, size).astype(float)

        if not self.regression:
            return NodeTotals(np.column_stack([*map(total, self.sums.T)])[:size], False)
        weight, own = total(self.weight), self.sums[:, 2]
        means = total(self.weight * own) / np.where(weight > 0, weight, 1)
        squares = total(self.sums[:, 3] + self.weight * (own - means[groups]) ** 2)
        return NodeTotals(np.column_stack([total(self.rows), weight, means, squares])[:size], True)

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
        # A large tree repeats few weights, and sharing their objects saves time and memory.
        by_class = self.sums[:, 1:2] if self.regression else self.sums[:, 1:]
        codes, distinct = pd.factorize(by_class.ravel("F"), use_na_sentinel=False)
        weights = zip(*distinct.astype(object).take(codes).reshape(by_class.shape[::-1]).tolist())
        if not self.regression:
            return list(map(Stats, rows, weights))
        variances = self.sums[:, 3] / np.where(self.weight > 0, self.weight, 1)
        return list(map(Stats, rows, weights, self.sums[:, 2].tolist(), variances.tolist()))


def joined(parts: list[NodeTotals]) -> NodeTotals:
    return NodeTotals(np.concatenate([part.sums for part in parts]), parts[0].regression)


def totals_by(groups: NDArray[np.integer[Any]], size: int, rows: LabelledRows) -> NodeTotals:
    """The labels of the rows in each of `size` groups. `groups` has each row's."""
    labels, groups, weights = rows.labels, groups.astype(np.intp, copy=False), rows.weights
    each = None if weights is None else (weights > 0) * (1 if rows.counts is None else rows.counts)
    counts = np.bincount(groups, rows.counts if each is None else each, size).astype(float)
    if rows.task == "classification":
        width = len(rows.classes)
        by_class = np.bincount(groups * width + labels, weights, size * width)
        return NodeTotals(np.column_stack([counts, by_class.reshape(size, width)]), False)
    weights = np.ones(len(labels)) if weights is None else weights
    weight = np.bincount(groups, weights, size)
    means = np.bincount(groups, weights * labels, size) / np.where(weight > 0, weight, 1)
    squares = np.bincount(groups, weights * (labels - means[groups]) ** 2, size)
    return NodeTotals(np.column_stack([counts, weight, means, squares]), True)


def answer_codes(answers: Iterable[Answer | None], classes: Sequence[object]) -> Floats:
    """Amounts as they are, or each label's position in `classes`. A gap is NaN."""
    positions = {label: position for position, label in enumerate(classes)}
    return np.array([positions.get(each) if classes else each for each in answers], np.float64)


def one_hot(answers: Floats, classes: Sequence[object]) -> Floats:
    """Probabilities that are certain of each of these `answer_codes`."""
    shares: Floats = (answers[:, None] == np.arange(len(classes))).astype(float)
    return shares


class Predictions(NamedTuple):
    """What a model gives each group: `answer_codes`, and a column of probabilities for each class.

    Regression has no probabilities.
    """

    answers: Floats
    probabilities: Floats | None = None


def leaf_predictions(model: Model, classes: Sequence[object]) -> Predictions:
    """For each leaf of a single tree. A leaf without counts is certain of its answer."""
    leaves = model.tree.leaf_nodes
    answers = answer_codes((node.answer for node in leaves), classes)
    if not classes:
        return Predictions(answers)
    if not model.classes:
        return Predictions(answers, one_hot(answers, classes))
    nothing = (0.0,) * len(model.classes)
    shares = np.array([probabilities(model, node) or nothing for node in leaves])
    return Predictions(answers, in_order_of(classes, model, shares))


def in_order_of(classes: Sequence[object], model: Model, shares: Floats) -> Floats:
    """The model's columns of probabilities, as those of `classes`. A class that it lacks has 0."""
    positions: dict[object, int] = {label: at for at, label in enumerate(model.classes)}
    padded = np.column_stack([shares, np.zeros(len(shares))])
    return padded[:, [positions.get(label, -1) for label in classes]]


def predict_rows(
    model: Model, frame: pd.DataFrame, output: Output, classes: Sequence[object]
) -> Predictions:
    """Each row's answer, and its probabilities if they are asked for."""
    given, *shares = predict_columns(model, frame, output).values()
    answers = answer_codes(given.tolist(), classes)
    if not shares:
        return Predictions(answers)
    return Predictions(answers, in_order_of(classes, model, np.array(shares, float).T))


def score_totals(
    totals: NodeTotals,
    answers: Floats,
    method: str,
    shares: Floats | None = None,
    classes: Sequence[object] = (),
    positive: Answer | None = None,
) -> Score:
    """The score of giving each group of rows one answer, beside that of one answer for all.

    A gap is always wrong. In regression it counts as answering the mean. AUC needs the predicted
    `shares`, a column for each of `classes`. Precision and recall need a `positive` class.
    """
    constant = totals.pooled_answer()
    answers = np.where(np.isnan(answers), constant if totals.regression else -1, answers)
    risk, baseline = (
        totals.errors(guesses).sum() / totals.weight.sum()
        for guesses in (answers, np.full(len(totals), constant))
    )
    found = score_of_risk(risk, baseline, totals.regression, method)
    if totals.regression:
        return found
    if positive not in classes:
        return found if shares is None else replace(found, auc=mean_auc(totals, shares))
    at = classes.index(positive)
    positives, flagged = totals.sums[:, 1 + at], answers == at
    caught, everything = positives[flagged].sum(), totals.weight.sum()
    return replace(
        found,
        auc=None if shares is None else auc(positives, totals.weight - positives, shares[:, at]),
        positive=positive,
        precision=_ratio(caught, totals.weight[flagged].sum()),
        recall=_ratio(caught, positives.sum()),
        flagged=_ratio(totals.weight[flagged].sum(), everything),
        rate=_ratio(positives.sum(), everything),
    )


def _ratio(part: float, whole: float) -> float | None:
    return float(part / whole) if whole else None


def auc(positives: Floats, negatives: Floats, predicted: Floats) -> float | None:
    """The chance that a positive row ranks above a negative one; a tie counts half.

    Each group has a weight of both kinds and one prediction. None if a kind is absent.
    """
    _, ranks = np.unique(predicted, return_inverse=True)
    tied = np.bincount(ranks, negatives)
    beaten = (np.cumsum(tied) - tied / 2)[ranks]
    return _ratio((positives * beaten).sum(), positives.sum() * negatives.sum())


def mean_auc(totals: NodeTotals, shares: Floats) -> float | None:
    """The mean of each class's AUC against the rest, over the classes that have rows."""
    by_class = zip(totals.sums[:, 1:].T, shares.T)
    found = [auc(own, totals.weight - own, predicted) for own, predicted in by_class]
    known = [value for value in found if value is not None]
    return _ratio(sum(known), len(known))


def ks(positives: Floats, negatives: Floats, predicted: Floats) -> float | None:
    """The widest gap between the two kinds' cumulative shares, over every cut-off."""
    if not (positives.sum() and negatives.sum()):
        return None
    steps = positives / positives.sum() - negatives / negatives.sum()
    by_rank = np.bincount(np.unique(predicted, return_inverse=True)[1], steps)
    return float(np.abs(by_rank.cumsum()).max())


class Band(NamedTuple):
    """A line of a gains table: the rows whose prediction is from `lowest` to `highest`.

    `predicted` and `actual` are their rate of the positive class, or their mean amount. The next
    four cover this band and those above it: their `share` of all rows, the share of all positives
    (or of the total amount) that they `capture`, the ratio of those two, and their actual rate.
    `rest` is the actual rate of the bands below. A card also has the band's range of points.
    """

    lowest: float
    highest: float
    rows: int
    predicted: float
    actual: float
    share: float
    capture: float | None
    lift: float | None
    cumulative: float
    rest: float | None
    lowest_points: float | None = None
    highest_points: float | None = None


def equal_bands(weights: Floats, count: int = 10) -> NDArray[np.intp]:
    """For groups in order, ascending numbers of bands of about equal weight. Some are skipped."""
    if len(weights) <= count:
        return np.arange(len(weights))
    middles = (np.cumsum(weights) - weights / 2) / weights.sum()
    numbers: NDArray[np.intp] = np.minimum(middles * count, count - 1).astype(np.intp)
    return numbers


def outcomes_of(totals: NodeTotals, at: int) -> Floats:
    """Each group's weight of the class at this position, or its total amount."""
    return totals.weight * totals.sums[:, 2] if totals.regression else totals.sums[:, 1 + at]


def gains(
    totals: NodeTotals,
    predicted: Floats,
    at: int = 0,
    points: Floats | None = None,
    numbers: Floats | None = None,
) -> list[Band]:
    """Ten bands of about equal weight, highest prediction first. Rows that tie share a band.

    `at` is the positive class's position. Groups that have no prediction are left out.
    With `numbers`, such as grades, a band is a run of groups that have the same one.
    """
    kept = np.flatnonzero((totals.weight > 0) & ~np.isnan(predicted))
    order = kept[np.argsort(-predicted[kept])]
    if not len(order):
        return []
    totals, predicted = totals[order], predicted[order]
    weights, outcomes = totals.weight, outcomes_of(totals, at)
    if numbers is None:
        ties = np.flatnonzero(np.diff(predicted, prepend=np.inf))
        starts = ties[np.diff(equal_bands(np.add.reduceat(weights, ties)), prepend=-1) > 0]
    else:
        starts = np.flatnonzero(np.diff(numbers[order], prepend=np.inf))
    rows, weight, expected, actual = (
        np.add.reduceat(x, starts) for x in (totals.rows, weights, weights * predicted, outcomes)
    )
    table = []
    for number, (start, stop) in enumerate(pairwise([*starts, len(order)])):
        above, below = slice(number + 1), slice(number + 1, None)
        share = float(weight[above].sum() / weight.sum())
        capture = _ratio(actual[above].sum(), actual.sum())
        own = None if points is None else points[order[start:stop]]
        table.append(
            Band(
                float(predicted[stop - 1]),
                float(predicted[start]),
                int(rows[number]),
                float(expected[number] / weight[number]),
                float(actual[number] / weight[number]),
                share,
                capture,
                None if capture is None else capture / share,
                float(actual[above].sum() / weight[above].sum()),
                _ratio(actual[below].sum(), weight[below].sum()),
                *(() if own is None else (float(own.min()), float(own.max()))),
            )
        )
    return table


def weights_of_evidence(totals: NodeTotals, at: int) -> tuple[Floats, float] | None:
    """Each group's ln(share of the negatives / share of the positives), and the information value.

    A group with rows of only one kind is given half a row of the other. An empty one has NaN.
    """
    positives = totals.sums[:, 1 + at]
    negatives = np.delete(totals.sums[:, 1:], at, axis=1).sum(1)
    if not (positives.sum() and negatives.sum()):
        return None
    half = np.where(totals.weight > 0, totals.weight.sum() / totals.rows.sum() / 2, np.nan)
    good, bad = (np.where(x > 0, x, half) / x.sum() for x in (negatives, positives))
    woe = np.log(good / bad)
    return woe, float(np.nansum((good - bad) * woe))


def stability_index(expected: Floats, actual: Floats) -> float:
    """The population stability index between two counts of rows by group.

    A group that only one side has would make it infinite, so the other gets half a row there. But
    it never gets a larger share, since a small sample is expected to miss a rare group.
    """
    used = (expected > 0) | (actual > 0)
    old, new = expected[used] / expected.sum(), actual[used] / actual.sum()
    old = np.where(old > 0, old, np.minimum(0.5 / expected.sum(), new))
    new = np.where(new > 0, new, np.minimum(0.5 / actual.sum(), old))
    return float(((new - old) * np.log(new / old)).sum())


def effective_rows(weights: Floats, counts: Floats) -> float:
    """How many rows of equal weight would give as precise a share. `weights` include `counts`."""
    shares = weights / weights.sum()
    return float(1 / (shares**2 / np.maximum(counts, 1)).sum())


def score_of_risk(risk: float, baseline: float, regression: bool, method: str) -> Score:
    """`risk` and `baseline` are mean squared errors, or shares of rows that are wrong."""
    metric = "RMSE" if regression else "accuracy"
    return Score(metric, method, as_score(risk, regression), as_score(baseline, regression))


def as_score(risk: float, regression: bool) -> float:
    """RMSE or accuracy."""
    return float(risk**0.5 if regression else 1 - risk)
