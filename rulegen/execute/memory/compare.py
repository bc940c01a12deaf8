"""`diff --data` on a table in memory: the rows that change, and each model's score."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from rulegen.data.columns import features_of, series_of
from rulegen.data.fingerprint import joint_history
from rulegen.data.frames import source_name, to_frame
from rulegen.data.labels import read_labelled
from rulegen.diffing.diff import (
    Effect,
    LeafPair,
    Move,
    compares_labels,
    effect_of,
    in_order,
    keyed_means,
    number_columns,
    typical_answer,
)
from rulegen.errors import RulegenError
from rulegen.execute.memory.evaluation import label_column, with_labels_read
from rulegen.execute.memory.metrics import TRAINING_ROWS, score
from rulegen.execute.memory.predictor import predict_columns
from rulegen.execute.memory.routing import leaves_of
from rulegen.ir.model import Model, Task
from rulegen.ir.outputs import Output
from rulegen.options import Data, ReadOptions
from rulegen.rules.projection import Tolerance


def measure(
    models: tuple[Model, Model],
    data: Data,
    id: str | None,
    target: str | None,
    task: Task | None,
    output: Output,
    alike: Tolerance,
    options: ReadOptions,
) -> Effect:
    """There are scores if `target` is given, or the table has the column that the rules name."""
    first, second = models
    features = {
        feature.name: feature for model in (second, first) for feature in features_of(model)
    }
    frame = to_frame(data, list(features.values()), **options)
    if first.is_additive or second.is_additive:
        effect = Effect(len(frame), _moves(first, second, frame, id, output, alike))
    else:
        effect = effect_of(first, second, _routes(first, second, frame, id), output, alike)
    label = label_column(models, target, frame.columns)
    if label is None:
        return effect

    with optional_scoring(demanded=bool(target)):
        table = with_labels_read(frame, label, first, options, from_file=bool(source_name(data)))
        rows = read_labelled(first, table, label, task or first.task or second.task)
        if rows.task == "regression" and isinstance(typical_answer(second), str):
            raise RulegenError("The first rules answer with amounts and the second with text.")
        scores = score(first, rows), score(second, rows)
        effect = effect._replace(scores=scores, history=joint_history(models, rows))
    return effect


@contextmanager
def optional_scoring(demanded: bool) -> Iterator[None]:
    """Unless the label was named, one that cannot be scored only gets a warning."""
    try:
        yield
    except RulegenError as error:
        if demanded:
            raise
        logging.getLogger("rulegen").warning(f"The rules were not scored. {error}")


def with_held_out_scores(effect: Effect, first: Model, second: Model) -> Effect:
    """A score on the training rows favours the larger model, so the report must say which it is."""
    if effect.scores is None:
        return effect
    old, new = (
        found if found and found.method != TRAINING_ROWS else None
        for found in (first.origin.score, second.origin.score)
    )
    return effect._replace(held_out=(old, new))


def _routes(first: Model, second: Model, frame: pd.DataFrame, id: str | None) -> list[LeafPair]:
    width = len(second.tree.nodes)
    keys = leaves_of(first, frame).astype(np.int64) * width + leaves_of(second, frame)
    return [LeafPair(*divmod(key, width), rows, ids) for key, rows, ids in _groups(keys, frame, id)]


def _moves(
    first: Model,
    second: Model,
    frame: pd.DataFrame,
    id: str | None,
    output: Output,
    alike: Tolerance,
) -> list[Move]:
    """The rows that change, by direction."""
    if compares_labels(first, second, output):
        (old, old_codes), (new, new_codes) = (_labels(model, frame) for model in (first, second))
        moves = []
        for key, rows, ids in _groups(old_codes * len(new) + new_codes, frame, id):
            before, after = old[key // len(new)], new[key % len(new)]
            if not alike(before, after):
                moves.append(Move(before, after, None, None, rows, ids))
        return in_order(moves)

    keys, columns = number_columns(first, second, output)
    was, now = (_numbers(*each, frame, output) for each in zip((first, second), columns))
    steps, gaps = now - was, (np.isnan(was[0]), np.isnan(now[0]))
    moved = (np.abs(steps) > alike.tolerance).any(axis=0)
    rose = steps[0] > 0 if len(steps) == 1 else np.zeros(len(frame), bool)
    directions = np.select([*gaps, moved & rose, moved], [1, 2, 3, 4])
    moves = []
    for key, rows, ids in _groups(directions, frame, id):
        if key:
            means = (side[:, directions == key].mean(axis=1).tolist() for side in (was, now))
            before, after = (keyed_means(keys, each) for each in means)
            moves.append(Move(before, after, None, None, rows, ids))
    return in_order(moves)


def _labels(model: Model, frame: pd.DataFrame) -> tuple[Sequence[Any], NDArray[np.int64]]:
    """The distinct answers, and each row's position among them."""
    values = predict_columns(model, frame)["prediction"].tolist()
    places = {value: place for place, value in enumerate(dict.fromkeys(values))}
    return list(places), np.array([places[value] for value in values], np.int64)


def _numbers(
    model: Model, names: Sequence[str | None], frame: pd.DataFrame, output: Output
) -> NDArray[np.float64]:
    """A line for each of the model's columns, and zeros where it has none. A gap is NaN."""
    given = predict_columns(model, frame, output)
    lines = np.zeros((len(names), len(frame)))
    for line, name in zip(lines, names):
        line[:] = given[name].astype(float) if name else 0.0
    lines[:, np.isnan(lines).any(axis=0)] = np.nan
    return lines


def _groups(
    keys: NDArray[np.integer[Any]], frame: pd.DataFrame, id: str | None
) -> Iterator[tuple[int, int, Sequence[object]]]:
    """Each distinct key, the number of rows that have it, and their ids if those are wanted."""
    distinct, counts = np.unique(keys, return_counts=True)
    ids = []
    if id is not None:
        column = series_of(frame, id).iloc[np.argsort(keys, kind="stable")]
        # Whole numbers arrive as floats if the rules test the column, or some are missing.
        column = column.convert_dtypes() if column.dtype.kind == "f" else column
        ids = column.astype(object).where(column.notna(), None).tolist()
    for key, rows, end in zip(distinct.tolist(), counts.tolist(), np.cumsum(counts).tolist()):
        yield key, rows, ids[end - rows : end] or ()
