"""How far a change of model moves a table's rows: in all, by column, and by segment."""

from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd

from rulegen.data.columns import rows_of, series_of
from rulegen.diffing.effect import ColumnShift, Measure, MovedRow, Segment, Shift, measures_of
from rulegen.diffing.paired_trees import on_one_scale
from rulegen.execute.bands import first_match
from rulegen.execute.grouping import GroupSource
from rulegen.execute.memory.interpreter import Interpreter, to_numbers
from rulegen.execute.memory.metrics import Floats
from rulegen.ir.conditions import Condition
from rulegen.ir.derived import columns_read
from rulegen.ir.expr import Term, call
from rulegen.ir.model import Model
from rulegen.ir.schema import Feature
from rulegen.lower.plan import plan
from rulegen.lower.terms import may_be_none

Pair = tuple[Model, Model]
# From some rows, their features and how far each moved: conditions that share no row.
Segmenter = Callable[[pd.DataFrame, Sequence[Feature], Floats], list[Condition]]

_ROWS_FOR_SEGMENTS = 10_000
_ROWS_FOR_COLUMNS = 2_000
_LARGEST = 3
# A move that is this small a part of the number is rounding.
_ROUNDING = 1e-9


def shift_in(
    source: GroupSource, models: Pair, output: str, has_moved: bool, segmenter: Segmenter
) -> Shift | None:
    """None if nothing seems to move, or there is no number that both give every row."""
    schema = {each.name: each for model in models for each in model.used_features}
    features, measures = [*schema.values()], measures_of(*models, output)
    read = columns_read(features)
    if not (measures and read and source.rows) or any(each.opaque for each in read):
        return None
    old, new = (_terms(model, measures) for model in models)
    if any(map(may_be_none, [*old, *new])):
        return None
    sample = source.sample(read, _ROWS_FOR_SEGMENTS)
    before, after = _values([*old, *new], sample).reshape(2, len(measures), -1)
    at = int(np.abs(after - before).mean(axis=1).argmax())
    moves, terms = after[at] - before[at], [old[at], new[at]]
    has_moved_clearly = np.abs(moves).max() > _ROUNDING * np.abs(before[at]).max()
    if not (has_moved or has_moved_clearly):
        return None

    size = call("abs", call("-", new[at], old[at]))
    conditions = segmenter(sample, features, moves) if has_moved_clearly else []
    rows, sums = _totals(source, features, conditions, [*terms, size])
    mean_before, mean_after, mean_move = (sums.sum(axis=1) / rows.sum()).tolist()
    if not mean_move:
        return None
    means = (sums[:2] / np.maximum(rows, 1)).tolist()
    segments = map(Segment, conditions, rows.astype(int).tolist(), *means)
    ranked = sorted(segments, key=lambda each: -abs(each.after - each.before))
    telling = [each for each in ranked if abs(each.after - each.before) >= mean_move / 2]

    # Columns add up on the scale of the scores, so there an unchanged one shows no change.
    by_score = on_one_scale(*models, output)
    lines = (
        [plan(model, "score", False).terms for model in models]
        if by_score
        else [[x] for x in terms]
    )
    return Shift(
        measures[at],
        mean_before,
        mean_after,
        mean_move,
        _largest(source, features, terms, size),
        Measure("score") if by_score else measures[at],
        _column_shifts(sample[:_ROWS_FOR_COLUMNS], read, *lines),
        telling,
        schema,
    )


def _terms(model: Model, measures: Sequence[Measure]) -> list[Term]:
    by_key = {each.key: each.term for each in plan(model, measures[0].output, False).columns}
    return [by_key[measure.key] for measure in measures]


def _values(terms: Sequence[Term], frame: pd.DataFrame) -> Floats:
    return np.array([*map(to_numbers, Interpreter(terms).run(frame))], float)


def _totals(
    source: GroupSource, features: Sequence[Feature], conditions: list[Condition], terms: list[Term]
) -> tuple[Floats, Floats]:
    """For each condition, and then the other rows: how many there are, and each term's sum."""
    found = source.groups([first_match(features, conditions)], terms)
    places = [place for (place,) in found.positions()]
    rows, *sums = (np.bincount(places, x, len(conditions) + 1) for x in (found.rows, *found.sums))
    return rows.astype(float), np.array(sums)


def _largest(
    source: GroupSource, features: Sequence[Feature], terms: Sequence[Term], size: Term
) -> list[MovedRow]:
    frame, name = source.sample(columns_read(features), _LARGEST, size), source.columns.id
    ids = series_of(frame, name).convert_dtypes().tolist() if name else [None] * len(frame)
    before, after = _values(terms, frame).tolist()
    known = (None if pd.isna(id) else id for id in ids)
    return [*map(MovedRow, before, after, rows_of(frame, features), known)]


def _column_shifts(
    frame: pd.DataFrame, columns: Sequence[Feature], old: Sequence[Term], new: Sequence[Term]
) -> list[ColumnShift]:
    """The rows are in random order, so each can take the value of the one before it."""
    unmoved, found = _values([*old, *new], frame), []
    for feature in columns:
        values = series_of(frame, feature.name).iloc[np.arange(len(frame)) - 1]
        moved = _values([*old, *new], frame.assign(**{feature.name: values.set_axis(frame.index)}))
        before, after = (moved - unmoved).reshape(2, len(old), -1)
        sizes = (float(np.abs(x).mean()) for x in (before, after, after - before))
        found.append(ColumnShift(feature, *sizes))
    changed = (each for each in found if each.change > _ROUNDING * np.abs(unmoved).max())
    return sorted(changed, key=lambda each: -each.change)
