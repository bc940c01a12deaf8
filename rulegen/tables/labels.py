"""A frame's labels and weights as arrays, for training or against a tree's answers."""

import logging
from dataclasses import dataclass, replace
from typing import Any, Unpack

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from rulegen.errors import RulegenError, listing
from rulegen.ir.nodes import Answer
from rulegen.ir.retyping import untyped
from rulegen.ir.schema import Feature, Kind
from rulegen.ir.tree import Task, Tree
from rulegen.tables.columns import column_of, is_nominal
from rulegen.tables.features import features_of, series_of, with_text
from rulegen.tables.label_rules import (
    check_finite,
    check_labelled,
    check_weight_kind,
    check_weights,
    settle_task,
)
from rulegen.tables.options import ReadOptions
from rulegen.tables.sources import Data, source_name, to_frame

_KIND_OF_ANSWER: dict[type, Kind] = {str: "text", bool: "boolean", int: "number", float: "number"}

logger = logging.getLogger("rulegen")


@dataclass(frozen=True, eq=False)
class Labelled:
    """The rows that have a label. `labels` are int32 positions in `classes`, or float64 values."""

    frame: pd.DataFrame
    target: str
    task: Task
    classes: tuple[Answer, ...]
    labels: NDArray[Any]
    weights: NDArray[np.float64] | None


def subset(rows: Labelled, positions: NDArray[Any]) -> Labelled:
    weights = None if rows.weights is None else rows.weights[positions]
    frame, labels = rows.frame.iloc[positions], rows.labels[positions]
    return replace(rows, frame=frame, labels=labels, weights=weights)


def labelled(
    frame: pd.DataFrame,
    source: str,
    target: str,
    task: Task | None,
    weight: str | None,
    can_regress: bool = True,
) -> Labelled:
    known = series_of(frame, target).notna().to_numpy()
    unlabelled = len(known) - int(known.sum())
    check_labelled(source, target, len(known), unlabelled)
    if unlabelled:
        frame = frame[known]
    series = frame[target]
    column = column_of(target, series)
    values = column.values
    check_finite(target, column.kind != "number" or bool(np.isfinite(values).all()))

    def count_integers() -> int | None:
        return None if (values != np.rint(values)).any() else len(pd.unique(values + 0.0))

    task = settle_task(
        target, column.kind, task, len(values), count_integers, is_nominal(series), can_regress
    )
    weights = None if weight is None else _weights(frame, weight)
    if task == "regression":
        return Labelled(frame, target, task, (), np.asarray(column.values, np.float64), weights)
    if column.kind == "text":
        return Labelled(frame, target, task, column.categories or (), column.values, weights)
    # From the frame, not from float64, so that labels keep their type and every digit.
    codes, distinct = pd.factorize(series)
    classes = [label.item() if isinstance(label, np.generic) else label for label in distinct]
    types = set(map(type, classes))
    if types not in ({bool}, {int}):
        classes = [float(label) + 0.0 for label in classes]
        # pandas turns whole numbers into floats when some are missing.
        if unlabelled and all(label.is_integer() for label in classes):
            classes = [*map(int, classes)]
    ranks = np.argsort(np.argsort(classes)).astype(np.int32)
    return Labelled(frame, target, task, tuple(sorted(classes)), ranks.take(codes), weights)


def _weights(frame: pd.DataFrame, name: str) -> NDArray[np.float64]:
    column = column_of(name, series_of(frame, name))
    check_weight_kind(name, column.kind)
    weights = column.values
    bad = len(weights) - int((np.isfinite(weights) & (weights >= 0)).sum())
    with np.errstate(all="ignore"):
        check_weights(name, bad, weights.sum())
    return weights


def read_labelled(
    tree: Tree,
    data: Data,
    target: str | None = None,
    task: Task | None = None,
    weight: str | None = None,
    every_feature: bool = False,
    **options: Unpack[ReadOptions],
) -> Labelled:
    """Data for a tree that exists, with labels of its answers' type.

    `classes` are the tree's own, in its order, followed by any that only the data holds.
    `every_feature` also reads the features that the tree does not test.
    """
    target = tree.target if target is None else str(target)
    if target is None:
        raise RulegenError("These rules do not say which column is the label. Give --target.")
    answers = tree.classes or sorted(set(tree.answers()))
    answer_type = type(answers[0]) if answers else str
    kind = _KIND_OF_ANSWER[answer_type]
    columns = [Feature(target, kind, tuple(map(str, tree.classes)))]
    columns += [] if weight is None else [Feature(weight, "number")]
    features = [*(tree.features if every_feature else ()), *features_of(tree), *columns]
    frame = with_text(to_frame(data, features, **options), untyped(tree) - {target, weight})
    found = labelled(frame, source_name(data), target, task or tree.task, weight)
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
    return Labelled(found.frame, target, found.task, tuple(positions), codes, found.weights)


def _as_answer(label: Answer, answer_type: type, target: str) -> Answer:
    if isinstance(label, str) == (answer_type is str) and answer_type(label) == label:
        answer: Answer = answer_type(label)
        return answer
    raise RulegenError(
        f"The label {target!r} holds {label!r}, but the rules answer with values of type "
        f"{answer_type.__name__}. Convert the column, or name another with --target."
    )
