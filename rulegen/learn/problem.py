"""Settle what the options ask of a table: its rows, folds, decision and constraints.

Every trainer that works in memory starts here. The checks are shared with databases.
"""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from msgspec import structs

from rulegen.data import guards
from rulegen.data.dataset import Dataset, prepare
from rulegen.data.labels import LabelledRows, check_label_size, subset
from rulegen.errors import RulegenError, option, unknown
from rulegen.ir.schema import Feature
from rulegen.learn.config import can_regress
from rulegen.learn.decisions import Goal, goal_of
from rulegen.learn.folds import FoldRows, positions
from rulegen.learn.kernels.layout import Floats, Ranks
from rulegen.learn.stopping import with_least_rows
from rulegen.learn.validation import TableSize, given_folds, size_of
from rulegen.options import Data, ReadOptions, TrainOptions, as_list, given_in

# A small leaf's rate is mostly noise, or 0. So by default it has rows for about this many events,
# or a tenth of the rows if that is fewer.
_EVENTS_A_LEAF = 50

logger = logging.getLogger("rulegen")


@dataclass(frozen=True, eq=False)
class Problem:
    """The rows have no class weights: those are costs in the `goal`.

    directions: for each column, 1 if it is increasing, -1 if decreasing, and else 0. They are for
        the amount, or the probability of the second class.
    splits: the folds, if the caller drew them.
    """

    dataset: Dataset
    options: TrainOptions
    goal: Goal
    directions: tuple[int, ...]
    splits: Sequence[FoldRows] = ()

    @property
    def size(self) -> TableSize:
        return size_of(self.dataset.rows, len(self.dataset.columns), self.splits)


def dataset_of(
    data: Data, target: str, options: TrainOptions, labels: Floats | None = None
) -> Dataset:
    return prepare(
        data,
        target,
        task=options["task"],
        ignore=options["ignore"],
        categorical=options["categorical"],
        ordered=options["ordered"],
        weight=options["weight"],
        count=options["count"],
        id=options["id"],
        time=options["time"],
        exposure=options["exposure"],
        can_regress=can_regress(options),
        labels=labels,
        **given_in(ReadOptions, options),
    )


def settle(dataset: Dataset, options: TrainOptions) -> Problem:
    rows = dataset.rows
    check_label_size(rows.target, len(rows.classes), max(rows.labels.max(), -rows.labels.min()))
    goal = goal_of(options, rows.classes, rows.class_totals)
    goal, directions = constraints_of(options, dataset.features, goal)
    columns = (
        replace(column, ranked=True) if direction and column.kind == "boolean" else column
        for column, direction in zip(dataset.columns, directions)
    )
    splits = given_folds(options, rows)
    rows = weighted(rows, goal.factors(by_cost=False))
    dataset, splits = without_weightless(replace(dataset, columns=(*columns,), rows=rows), splits)
    rows = dataset.rows
    if (
        rows.exposure
        and options["min_samples_leaf"] is None
        and options["algorithm"] != "scorecard"
    ):
        events = float((rows.labels * rows.weights).sum())
        options = options | {"min_samples_leaf": _EVENTS_A_LEAF / max(events, 10 * _EVENTS_A_LEAF)}
    size = len(rows.labels) if rows.counts is None else rows.counts.sum()
    options = with_least_rows(options, size)
    return Problem(dataset, options, goal, directions, splits)


def constraints_of(
    options: TrainOptions, features: Sequence[Feature], goal: Goal
) -> tuple[Goal, tuple[int, ...]]:
    """The goal, naming the class that the constraints are for, and each feature's direction."""
    rising, falling = as_list(options["increasing"]), as_list(options["decreasing"])
    by_name = {feature.name: feature for feature in features}
    for name in (*rising, *falling):
        if name not in by_name:
            raise unknown("feature", name, by_name)
        if name in rising and name in falling:
            raise RulegenError(
                f"{name!r} cannot be both {option('increasing')} and {option('decreasing')}."
            )
        if (by_name[name].seen or by_name[name].kind == "text") and not by_name[name].order:
            raise RulegenError(
                f"Column {name!r} holds categories, which neither rise nor fall. List them from "
                f"the lowest with {option('ordered')}."
            )
    if rising or falling:
        if options["algorithm"] == "chaid":
            raise RulegenError(f"CHAID takes no constraints. Use {option('algorithm', 'cart')}.")
        if len(goal.classes) > 2:
            raise RulegenError(
                f"{option('increasing')} and {option('decreasing')} need two classes or an "
                f"amount, but the label has {len(goal.classes)} classes. Merge them into two, or "
                f"give {option('task', 'regression')}."
            )
        goal = _with_constrained_class(goal, options)
    return goal, _directions(rising, falling, features, goal)


def _with_constrained_class(goal: Goal, options: TrainOptions) -> Goal:
    if not goal.classes or options["positive"] is not None:
        return goal
    positive = goal.classes[-1] if goal.decision.positive is None else goal.decision.positive
    if isinstance(positive, str) or positive != goal.classes[-1]:
        other = goal.classes[-1] if positive == goal.classes[0] else goal.classes[0]
        logger.warning(
            f"The constraints are for the probability of {positive!r}. For the other class, give "
            f"{option('positive', repr(other))}."
        )
    return replace(goal, decision=structs.replace(goal.decision, positive=positive))


def _directions(
    rising: Sequence[str], falling: Sequence[str], features: Sequence[Feature], goal: Goal
) -> tuple[int, ...]:
    sign = -1 if len(goal.classes) == 2 and goal.decision.positive == goal.classes[0] else 1
    return tuple(sign * ((f.name in rising) - (f.name in falling)) for f in features)


def weighted(rows: LabelledRows, factors: Floats | None) -> LabelledRows:
    """The rows with each class's weights multiplied. Classes past the factors stay as they are."""
    if factors is None:
        return rows
    by_row = np.append(factors, np.ones(len(rows.classes) - len(factors)))[rows.labels]
    return replace(rows, weights=by_row if rows.weights is None else by_row * rows.weights)


def with_weights_as_counts(dataset: Dataset, name: str | None) -> Dataset:
    """The table with its weights as counts too, if it is plainly a table of counts."""
    rows, weights = dataset.rows, dataset.rows.weights
    if rows.exposure or rows.counts is not None:
        return dataset
    if weights is None or not guards.may_be_counts(len(weights)):
        return dataset
    if (weights != np.rint(weights)).any():
        return dataset
    cells, sizes = np.zeros(len(weights), np.int64), []
    for column in dataset.columns:
        distinct, codes = np.unique(column.values, return_inverse=True)
        cells = np.unique(cells * len(distinct) + codes, return_inverse=True)[1]
        sizes.append(len(distinct))
    labels = np.unique(rows.labels, return_inverse=True)[1]
    found = guards.Repeats(
        len(weights),
        len(np.unique(cells * len(weights) + labels)),
        int(cells.max()) + 1,
        float(weights.sum()),
        float(weights[np.bincount(cells)[cells] > 1].sum()),
    )
    if not guards.are_counts(name, found, sizes):
        return dataset
    return replace(dataset, rows=replace(rows, counts=weights))


def without_weightless(
    dataset: Dataset, folds: Sequence[FoldRows] = ()
) -> tuple[Dataset, Sequence[FoldRows]]:
    """A row of no weight must not even move a threshold."""
    weights = dataset.rows.weights
    if weights is None or weights.all():
        return dataset, folds
    kept = weights > 0
    if not kept.any():
        raise RulegenError("No row has both a weight and a count above zero.")
    places = (kept.cumsum() - 1).astype(np.uint32)
    folds = [FoldRows(places[a[kept[a]]], places[b[kept[b]]]) for a, b, _ in folds]
    return with_rows(dataset, positions(kept), subset(dataset.rows, positions(kept))), folds


def with_rows(dataset: Dataset, chosen: Ranks, rows: LabelledRows) -> Dataset:
    """The dataset cut down to the `chosen` positions, whose labels and weights are `rows`."""
    columns = tuple(replace(column, values=column.values[chosen]) for column in dataset.columns)
    return replace(dataset, columns=columns, rows=rows)
