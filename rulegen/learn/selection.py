"""The one driver behind `train` and `prune`: learn on folds, choose a size, and score the model.

A learner offers models of several sizes. `validation.py` says which rows judge them.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Generic, NamedTuple, Protocol, TypeVar

import numpy as np
from msgspec import structs
from numpy.typing import NDArray

from rulegen.data.columns import Column
from rulegen.data.labels import LabelledRows, subset
from rulegen.errors import RulegenError
from rulegen.execute.memory.frame_groups import predict_groups, score
from rulegen.execute.memory.metrics import (
    Floats,
    NodeTotals,
    Predictions,
    auc,
    joined,
    score_totals,
)
from rulegen.ir.conditions import And, In
from rulegen.ir.model import Model
from rulegen.ir.origin import Score
from rulegen.ir.tree import Node
from rulegen.ir.values import everything
from rulegen.learn.binning import rank_column
from rulegen.learn.folds import Fold, Period, fold_rows
from rulegen.learn.validation import Validation

T = TypeVar("T")
# One fold's held-out rows in groups, and what its model gives each group.
HeldOut = tuple[NodeTotals, Predictions]

# Rules that test a date are also scored on the last fifth of its values.
_LATEST = Fold(1, 5)


@dataclass(frozen=True, eq=False)
class Trials(Generic[T]):
    """What was `learnt` without each fold, and how it does at each of the ascending `sizes`.

    `losses[fold, position of a size]` is summed over the fold's rows, which have `weights[fold]`.
    """

    validation: Validation
    learnt: Sequence[T]
    sizes: Floats
    losses: Floats
    weights: Floats

    @cached_property
    def risks(self) -> Floats:
        """The mean loss at each size."""
        risks: Floats = self.losses.sum(0) / self.weights.sum()
        return risks


class Criterion(NamedTuple):
    """How held-out losses choose a size. `select` is the option of that name.

    errors: without `select`, by how many standard errors a smaller model may miss the best.
    paired: whether the error is that of a size's difference from the best, or of the best's loss.
    """

    select: str | None = None
    errors: float = 0.0
    paired: bool = False


@dataclass(frozen=True, eq=False)
class Fitted(Generic[T]):
    """`replay` finishes the folds' models as this one was, and applies them to held-out rows.

    `like_folds` is false if the model had a step that they lack, so that their score is not its.
    """

    model: Model
    replay: Callable[[Trials[T]], Sequence[HeldOut]]
    like_folds: bool = True


class Learner(Protocol[T]):
    @property
    def criterion(self) -> Criterion | None:
        """None if the options fix the size."""

    def trials(self, validation: Validation) -> Trials[T]:
        """Learn without each fold."""

    def fitted(self, chosen: int | None, trials: Trials[T] | None) -> Fitted[T]:
        """The final model. `chosen` is a position in `trials.sizes`, if held-out rows chose one."""


def fit(
    learner: Learner[T],
    validation: Validation | None,
    dates: Mapping[str, Period] | None = None,
    wants_score: bool = False,
) -> Model:
    """The learner's model, with its held-out score if one came of choosing it.

    `dates` are the `latest_periods` to score on too, beside any score or if one is wanted.
    """
    trials = None if validation is None else learner.trials(validation)
    if trials and not trials.learnt:
        trials = None
    chosen = choose(trials, learner.criterion) if trials and learner.criterion else None
    fitted = learner.fitted(chosen, trials)
    model, found, latest = fitted.model, None, None
    if validation and validation.table:
        found = score(model, validation.table(model), validation.name)
    else:
        if trials and fitted.like_folds:
            found = pooled_score(fitted.replay(trials), model, trials.validation.name)
        if dates and (found or wants_score):
            latest = _latest_score(learner, fitted, dates)
    return model.with_origin(score=found, latest_score=latest)


def without_scores(model: Model) -> Model:
    """For a model whose answers have changed since it was scored."""
    return model.with_origin(score=None, latest_score=None, imitation=None)


def choose(trials: Trials[Any], criterion: Criterion) -> int:
    """A position in `trials.sizes`. Of sizes that do equally well, the smallest."""
    by_fold = trials.losses / trials.weights[:, None]
    if criterion.select == "mean":
        mean = np.mean([trials.sizes[_first_within(risks, 0)] for risks in by_fold])
        return int(np.searchsorted(trials.sizes, mean - 1e-10 * abs(mean)))
    errors = {None: criterion.errors, "best": 0.0, "1se": 1.0}[criterion.select]
    if len(by_fold) < 2:
        return _first_within(trials.risks, 0)
    at_best = by_fold[:, [_first_within(trials.risks, 0)]]
    spread = (by_fold - at_best if criterion.paired else at_best).std(0, ddof=1)
    return _first_within(trials.risks, errors * spread / trials.validation.a_round**0.5)


def _first_within(risks: Floats, margins: Floats | float) -> int:
    return int(np.argmax(risks <= risks.min() + margins + 1e-12 * np.abs(risks).max()))


def pooled_score(parts: Sequence[HeldOut], model: Model, method: str) -> Score:
    """One score for several folds' held-out groups, for the model's positive class.

    Probabilities of different folds do not rank rows against each other fairly, so for two classes
    the AUC is the mean of the folds' own.
    """
    totals = joined([totals for totals, _ in parts])
    answers = np.concatenate([given.answers for _, given in parts])
    ranked = [(own, given.probabilities) for own, given in parts if given.probabilities is not None]
    shares = np.concatenate([shares for _, shares in ranked]) if ranked else None
    whole = score_totals(totals, answers, method, shares, model.classes, model.decision.positive)
    if len(model.classes) != 2:
        return whole
    found = [(auc(own.sums[:, 2], own.sums[:, 1], p[:, 1]), own.weight.sum()) for own, p in ranked]
    known = [(value, weight) for value, weight in found if value is not None]
    if not known:
        return whole
    values, weights = np.transpose(known)
    return structs.replace(whole, auc=float(np.average(values, weights=weights)))


def latest_periods(schema: Model, distinct: Callable[[int], int]) -> dict[str, Period]:
    """The last fifth of each date column's values. `distinct` counts those of a column."""
    sizes = {at: distinct(at) for at, each in enumerate(schema.features) if each.kind == "date"}
    return {
        schema.features[at].name: Period(size - size // _LATEST.of, size, at)
        for at, size in sizes.items()
        if size >= _LATEST.of
    }


def _latest_score(
    learner: Learner[T], fitted: Fitted[T], dates: Mapping[str, Period]
) -> Score | None:
    """If the model tests a date: the score on the latest rows of one learnt from the others.

    Random folds let a model learn what happened on each day, which tells it nothing of later days.
    """
    tested = (test.feature for test in fitted.model.tests() if test.feature in dates)
    if (name := next(tested, None)) is None:
        return None
    latest = Validation(f"the latest rows by {name!r}", [_LATEST._replace(period=dates[name])])
    return pooled_score(fitted.replay(learner.trials(latest)), fitted.model, latest.name)


class Sample(NamedTuple):
    """Some labelled rows, and their positions in the training table. None for another table's."""

    rows: LabelledRows
    positions: NDArray[Any] | None = None


def samples(
    validation: Validation, schema: Model, rows: LabelledRows, columns: Sequence[Column] = ()
) -> Iterator[tuple[Sample, Sample]]:
    """In memory, the rows to learn from and those held out, for each fold that has both.

    Only `latest_periods` need the `columns`.
    """
    if validation.table:
        whole = Sample(rows, np.arange(len(rows.labels)))
        yield whole, Sample(_of_known_classes(validation.table, schema))
    for fold in fold_rows(validation.folds, rows, lambda at: rank_column(columns[at]).ranks):
        if len(fold.learn) and len(fold.held):
            learn, held = fold.parts(rows)
            yield Sample(learn, fold.learn), Sample(held, fold.held)


def _of_known_classes(read: Callable[[Model], LabelledRows], schema: Model) -> LabelledRows:
    """The validation rows, with every feature read. A new class says nothing about the size."""
    present = (In(feature.name, everything(feature.ordered)) for feature in schema.features)
    rows = read(schema.with_nodes([Node((And(tuple(present)),)), Node(), Node()]))
    if not schema.classes:
        return rows
    known = np.flatnonzero(rows.labels < len(schema.classes))
    if not len(known):
        raise RulegenError("No label in the validation table is one of the classes learnt from.")
    return replace(subset(rows, known), classes=schema.classes)


class Path(NamedTuple):
    """One fold's models: the summed loss at each size on the `held` rows, and each size's model."""

    held: LabelledRows
    losses: Floats
    model: Callable[[int], Model]


def trials_of(validation: Validation, paths: Sequence[Path], sizes: Floats) -> Trials[Path]:
    """For a learner that takes its folds one at a time, as `samples`."""
    rows = (path.held for path in paths)
    weights = [len(held.labels) if held.weights is None else held.weights.sum() for held in rows]
    losses = np.array([path.losses for path in paths])
    return Trials(validation, paths, sizes, losses, np.array(weights, float))


def replay_at(position: int) -> Callable[[Trials[Path]], list[HeldOut]]:
    """`Fitted.replay` for such a learner."""
    return lambda trials: [predict_groups(one.model(position), one.held) for one in trials.learnt]
