"""Labels and weights: their checks, the task that they imply, and their arrays."""

import logging
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, NamedTuple, Unpack

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from rulegen.data.columns import (
    column_of,
    features_of,
    holds_text,
    is_nominal,
    series_of,
    with_text,
)
from rulegen.data.frames import source_name, to_frame
from rulegen.errors import RulegenError, listing, option, plural, unknown
from rulegen.ir.model import TASKS, Model, Task
from rulegen.ir.retyping import untyped
from rulegen.ir.schema import Feature, Kind
from rulegen.ir.tree import Answer
from rulegen.ir.validate import LARGEST
from rulegen.options import Data, ReadOptions

MOST_INTEGER_CLASSES = 20
LEAST_ROWS_A_CLASS = 3
MOST_CLASSES = 1_000
MOST_COUNTED = 10**15

logger = logging.getLogger("rulegen")


def check_labelled(source: str, target: str, rows: int, unlabelled: int) -> None:
    if not rows:
        raise RulegenError(f"{source or 'The table'} is empty: it has no rows of data.")
    if unlabelled == rows:
        raise RulegenError(
            f"Every label in {target!r} is missing. Name another with {option('target')}."
        )
    if unlabelled:
        logger.warning(f"Left out {plural(unlabelled, 'row')} whose label {target!r} is missing.")


def check_finite(target: str, finite: bool) -> None:
    if not finite:
        raise RulegenError(f"The label {target!r} must be finite. Remove the rows where it is not.")


def settle_task(
    target: str,
    kind: Kind,
    task: Task | None,
    rows: int,
    count_integers: Callable[[], int | None],
    nominal: bool = False,
    can_regress: bool = True,
) -> Task:
    """`count_integers` gives the number of distinct labels, or None if some are fractional.

    If the algorithm cannot regress, a few integers are classes however few the rows.
    """
    if task not in (None, *TASKS):
        raise unknown("task", task, TASKS)
    if kind == "date":
        raise RulegenError(f"The label {target!r} holds dates. Convert them to numbers or text.")
    if task == "regression" and kind == "text":
        raise RulegenError(f"Regression needs numbers, but the label {target!r} holds text.")
    if task is None:
        task, reason = _task_of(kind, rows, count_integers, nominal, can_regress)
        logger.info(f"Task: {task}, since {target!r} holds {reason}.")
    return task


def _task_of(
    kind: Kind,
    rows: int,
    count_integers: Callable[[], int | None],
    nominal: bool,
    can_regress: bool,
) -> tuple[Task, str]:
    if kind != "number":
        return "classification", "text" if kind == "text" else "true and false"
    if nominal:
        return "classification", "categories"
    if (count := count_integers()) is None:
        return (
            "regression",
            f"fractional numbers ({option('task', 'classification')} overrides this)",
        )
    reason = f"{plural(count, 'distinct integer')} in {plural(rows, 'row')}"
    if count <= MOST_INTEGER_CLASSES and not can_regress:
        return "classification", reason
    if count <= MOST_INTEGER_CLASSES and rows >= LEAST_ROWS_A_CLASS * count:
        return "classification", f"{reason} ({option('task', 'regression')} overrides this)"
    return "regression", f"{reason} ({option('task', 'classification')} overrides this)"


def check_weight_kind(name: str, kind: Kind) -> None:
    if kind != "number":
        raise RulegenError(f"The weights in {name!r} must be numbers, not {kind} values.")


def check_weights(name: str, bad_rows: int, total: float) -> None:
    if bad_rows:
        raise RulegenError(
            f"The weight {name!r} is missing, negative or infinite in {plural(bad_rows, 'row')}. "
            "Give every row a weight of zero or more."
        )
    if not 0 < total <= LARGEST:
        raise RulegenError(
            f"The weights in {name!r} need a finite sum above zero, at most {LARGEST}."
        )


def check_counts(name: str, bad_rows: int, total: float) -> None:
    if bad_rows:
        raise RulegenError(
            f"The count {name!r} is not a whole number of zero or more in "
            f"{plural(bad_rows, 'row')}. For fractional weights, use {option('weight')}."
        )
    if not 0 < total <= MOST_COUNTED:
        raise RulegenError(f"The counts in {name!r} need a sum from 1 to {MOST_COUNTED:,}.")


def check_exposure(name: str, bad_rows: int, total: float) -> None:
    if bad_rows or not 0 < total <= LARGEST:
        which = plural(bad_rows, "row") if bad_rows else "the rows"
        raise RulegenError(
            f"The exposure {name!r} does not suit {which}. It must be a number above zero, or zero "
            "where the count is, and no count may be negative."
        )


def check_times(name: str, kind: Kind, bad_rows: int) -> None:
    if kind not in ("number", "date"):
        raise RulegenError(
            f"{option('time')} needs dates or numbers, but {name!r} holds {kind} values."
        )
    if bad_rows:
        raise RulegenError(
            f"The time {name!r} is missing in {plural(bad_rows, 'row')}. Fill in or remove them."
        )


def check_label_size(target: str, classes: int, largest: float) -> None:
    if classes > MOST_CLASSES:
        raise RulegenError(
            f"The label {target!r} has {classes:,} classes, and the limit is {MOST_CLASSES:,}. "
            f"Group the rare ones, or name another column with {option('target')}."
        )
    if not classes and largest > LARGEST:
        raise RulegenError(f"The label {target!r} goes beyond {LARGEST}. Rescale it.")


_KIND_OF_ANSWER: dict[type, Kind] = {str: "text", bool: "boolean", int: "number", float: "number"}


@dataclass(frozen=True, eq=False)
class LabelledRows:
    """The rows that have a label. `labels` are int32 positions in `classes`, or float64 values.

    counts: how many rows each stands for. The `weights` already include them.
    groups: numbers from 0, with none skipped, that rows of one id share.
    times: what orders the rows for forward validation.
    exposure: the column that the labels were divided by, and the weights multiplied by.
    """

    frame: pd.DataFrame
    target: str
    task: Task
    classes: tuple[Answer, ...]
    labels: NDArray[Any]
    weights: NDArray[np.float64] | None
    counts: NDArray[np.float64] | None = None
    groups: NDArray[np.intp] | None = None
    times: NDArray[np.float64] | None = None
    exposure: str | None = None

    @property
    def class_totals(self) -> NDArray[np.float64]:
        """Each class's weight; empty for regression."""
        if not self.classes:
            return np.empty(0)
        return np.bincount(self.labels, self.weights, len(self.classes)).astype(np.float64)

    def with_counts(self, counts: NDArray[np.float64]) -> "LabelledRows":
        """The rows with these counts in place of their own, and weights to match."""
        weights = np.ones(len(counts)) if self.weights is None else self.weights
        if self.counts is not None:
            weights = weights / np.maximum(self.counts, 1)
        return replace(self, weights=weights * counts, counts=counts)

    def with_groups(self, ids: Any) -> "LabelledRows":
        """A row with no id is a group of its own. A group's rows all count as of its first time."""
        codes = pd.factorize(pd.Series(ids))[0]
        groups = pd.factorize(np.where(codes < 0, -1 - np.arange(len(codes)), codes))[0]
        if self.times is None:
            return replace(self, groups=groups)
        firsts = np.full(len(groups), np.inf)
        np.minimum.at(firsts, groups, self.times)
        return replace(self, groups=groups, times=firsts[groups])


_ROLES = ("weight", "count", "id", "time", "exposure")


class RowColumns(NamedTuple):
    """The columns that describe a row, and are not learnt from."""

    weight: str | None = None
    counted_by: str | None = None
    id: str | None = None
    time: str | None = None
    exposure: str | None = None

    @classmethod
    def of(cls, options: Mapping[str, Any]) -> "RowColumns":
        given = (options.get(name) for name in _ROLES)
        return cls._make(None if name is None else str(name) for name in given)

    @property
    def numbers(self) -> list[Feature]:
        """Those that are read as numbers."""
        return [Feature(x, "number") for x in (self.weight, self.counted_by, self.exposure) if x]

    def beside(self, target: str) -> list[str]:
        """The label's column and those of these that are named, which must all differ."""
        roles: dict[str, str] = {}
        for role, name in zip(("label", *_ROLES), (target, *self)):
            if name is not None and roles.setdefault(name, role) != role:
                raise RulegenError(f"{name!r} cannot be both the {roles[name]} and the {role}.")
        return list(roles)


NO_ROW_COLUMNS = RowColumns()


def subset(rows: LabelledRows, positions: NDArray[Any]) -> LabelledRows:
    weights, counts, groups, times = (
        None if values is None else values[positions]
        for values in (rows.weights, rows.counts, rows.groups, rows.times)
    )
    return replace(
        rows,
        frame=rows.frame.iloc[positions],
        labels=rows.labels[positions],
        weights=weights,
        counts=counts,
        groups=None if groups is None else pd.factorize(groups)[0],
        times=times,
    )


def described(rows: LabelledRows, columns: RowColumns) -> LabelledRows:
    """The rows with their counts, exposure, groups and times. They have their weights already."""
    if columns.counted_by is not None:
        column = column_of(columns.counted_by, series_of(rows.frame, columns.counted_by))
        counts = column.values if column.kind == "number" else np.full(len(rows.labels), np.nan)
        whole = (counts >= 0) & (counts <= MOST_COUNTED) & (counts == np.rint(counts))
        check_counts(column.name, len(counts) - int(whole.sum()), counts[whole].sum())
        rows = rows.with_counts(counts)
    if columns.exposure is not None:
        rows = _as_rates(rows, columns.exposure)
    if columns.time is not None:
        rows = replace(rows, times=_times(columns.time, series_of(rows.frame, columns.time)))
    return rows if columns.id is None else rows.with_groups(series_of(rows.frame, columns.id))


def _as_rates(rows: LabelledRows, name: str) -> LabelledRows:
    """A rate weighted by its exposure has the Poisson likelihood of its count."""
    if rows.classes:
        raise RulegenError(f"{option('exposure')} is for counts, and not for classes.")
    column = column_of(name, series_of(rows.frame, name))
    spans = column.values if column.kind == "number" else np.full(len(rows.labels), np.nan)
    usable = (
        np.isfinite(spans) & (spans >= 0) & (rows.labels >= 0) & ((spans > 0) | (rows.labels == 0))
    )
    check_exposure(name, len(spans) - int(usable.sum()), spans[usable].sum())
    rates = rows.labels / np.where(spans > 0, spans, 1)
    weights = spans if rows.weights is None else spans * rows.weights
    return replace(rows, labels=rates, weights=weights, exposure=name)


def with_exposure(model: Model, name: str | None) -> Model:
    """The model, with its answers taken as rates over this column if one is named."""
    if name is not None and model.classes:
        raise RulegenError(f"{option('exposure')} is for counts, and this model gives classes.")
    return model if name is None else model.replace(exposure=str(name), task="regression")


def _times(name: str, series: "pd.Series[Any]") -> NDArray[np.float64]:
    if holds_text(series):
        with suppress(ValueError):
            series = pd.to_numeric(series)
    if holds_text(series):
        with suppress(ValueError):
            series = pd.to_datetime(series, format="ISO8601", utc=True)
    column = column_of(name, series)
    check_times(name, column.kind, int(np.count_nonzero(~np.isfinite(column.values))))
    return column.values


def labelled(
    frame: pd.DataFrame,
    source: str,
    target: str,
    task: Task | None,
    weight: str | None,
    can_regress: bool = True,
) -> LabelledRows:
    series = series_of(frame, target)
    column = column_of(target, series)
    unlabelled = int(np.count_nonzero(missing := column.missing))
    check_labelled(source, target, len(frame), unlabelled)
    if unlabelled:
        frame, series = frame[~missing], series[~missing]
        column = replace(column, values=column.values[~missing])
    values = column.values
    check_finite(target, column.kind != "number" or bool(np.isfinite(values).all()))

    factorized = cache(lambda: pd.factorize(series))

    def count_integers() -> int | None:
        is_whole = series.dtype.kind in "iu" or (values == np.rint(values)).all()
        return len(factorized()[1]) if is_whole else None

    task = settle_task(
        target, column.kind, task, len(values), count_integers, is_nominal(series), can_regress
    )
    weights = None if weight is None else _weights(frame, weight)
    if task == "regression":
        return LabelledRows(frame, target, task, (), np.asarray(column.values, np.float64), weights)
    if column.kind == "text":
        return LabelledRows(frame, target, task, column.categories or (), column.values, weights)
    # From the frame, not from float64, so that labels keep their type and every digit.
    codes, distinct = factorized()
    classes = [label.item() if isinstance(label, np.generic) else label for label in distinct]
    types = set(map(type, classes))
    if types not in ({bool}, {int}):
        classes = [float(label) + 0.0 for label in classes]
        # pandas turns whole numbers into floats when some are missing.
        if unlabelled and all(label.is_integer() for label in classes):
            classes = [*map(int, classes)]
    ranks = np.argsort(np.argsort(classes)).astype(np.int32)
    return LabelledRows(frame, target, task, tuple(sorted(classes)), ranks.take(codes), weights)


def _weights(frame: pd.DataFrame, name: str) -> NDArray[np.float64]:
    column = column_of(name, series_of(frame, name))
    check_weight_kind(name, column.kind)
    weights = column.values
    bad = len(weights) - int((np.isfinite(weights) & (weights >= 0)).sum())
    with np.errstate(all="ignore"):
        check_weights(name, bad, weights.sum())
    return weights


def read_labelled(
    model: Model,
    data: Data,
    target: str | None = None,
    task: Task | None = None,
    weight: str | None = None,
    every_feature: bool = False,
    row_columns: RowColumns = NO_ROW_COLUMNS,
    **options: Unpack[ReadOptions],
) -> LabelledRows:
    """Data for a model that exists, with labels of its answers' type.

    `classes` are the model's own, in its order, followed by any that only the data holds.
    `every_feature` also reads the features that the model does not test. `row_columns` names
    the count, id and time. If the model gives rates, so do the labels.
    """
    target = model.target if target is None else str(target)
    if target is None:
        raise RulegenError(
            f"These rules do not say which column is the label. Give {option('target')}."
        )
    answers = model.classes or sorted(set(model.answers()))
    answer_type = type(answers[0]) if answers else float if model.is_additive else str
    kind = _KIND_OF_ANSWER[answer_type]
    columns = [Feature(target, kind, tuple(map(str, model.classes)))]
    row_columns = row_columns._replace(exposure=model.exposure)
    columns += row_columns._replace(weight=weight).numbers
    features = [*(model.features if every_feature else ()), *features_of(model), *columns]
    frame = with_text(to_frame(data, features, **options), untyped(model) - {target, weight})
    found = labelled(frame, source_name(data), target, task or model.task, weight)
    found = described(found, row_columns)
    if found.task == "regression":
        if kind != "number":
            raise RulegenError(f"Regression needs numbers, but these rules answer {answers[0]!r}.")
        return found
    labels = [_as_answer(label, answer_type, target) for label in found.classes]
    new = [label for label in labels if label not in {*answers}]
    if new and answers:
        logger.warning(f"The label {target!r} holds {listing(new)}, which the rules never answer.")
    positions = {label: position for position, label in enumerate([*answers, *new])}
    codes = np.array([positions[label] for label in labels], np.int32).take(found.labels)
    return replace(found, classes=tuple(positions), labels=codes)


def _as_answer(label: Answer, answer_type: type, target: str) -> Answer:
    if isinstance(label, str) == (answer_type is str) and answer_type(label) == label:
        answer: Answer = answer_type(label)
        return answer
    raise RulegenError(
        f"The label {target!r} holds {label!r}, but the rules answer with values of type "
        f"{answer_type.__name__}. Convert the column, or name another with {option('target')}."
    )
