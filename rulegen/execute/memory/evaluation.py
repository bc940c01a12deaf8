"""Count a table in memory for `evaluate`: by prediction, and by the leaves of some trees."""

from collections.abc import Callable, Container, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from rulegen.data.columns import column_as, features_of, holds_text, series_of
from rulegen.data.fingerprint import history_of
from rulegen.data.frames import source_name, text_as, to_frame
from rulegen.data.labels import (
    NO_ROW_COLUMNS,
    LabelledRows,
    RowColumns,
    check_weights,
    described,
    read_labelled,
)
from rulegen.diffing.diff import typical_answer
from rulegen.errors import RulegenError
from rulegen.execute.memory.metrics import (
    Floats,
    NodeTotals,
    Predictions,
    predict_groups,
    totals_by,
)
from rulegen.execute.memory.routing import leaves_of
from rulegen.ir.model import Model, Task
from rulegen.ir.origin import Growth, History
from rulegen.ir.schema import Feature, Kind
from rulegen.ir.tree import Answer
from rulegen.options import Data, ReadOptions


class LeafCounts(NamedTuple):
    """For each node of a tree: the rows that end there, their weight, and their labels' totals."""

    rows: Floats
    weights: Floats
    totals: NodeTotals | None


class TableCounts(NamedTuple):
    """All that `evaluate` needs of a table. `scored` is None if it has no labels.

    `classes` are the model's, followed by any that only the table holds. `weight` names the
    column of weights, and `history` says whether the model learnt from the table.
    """

    name: str
    rows: int
    classes: tuple[Answer, ...]
    scored: tuple[NodeTotals, Predictions] | None
    by_tree: list[LeafCounts]
    weight: str | None = None
    history: History = "unknown"


def label_column(models: Sequence[Model], target: str | None, names: Container[str]) -> str | None:
    """The label that was named, or else one that a model records and the table has."""
    return target or next((model.target for model in models if model.target in names), None)


def label_kind(model: Model) -> Kind:
    answer = typical_answer(model)
    return "text" if isinstance(answer, str) else "boolean" if type(answer) is bool else "number"


def check_rows(name: str, rows: int) -> None:
    if not rows:
        raise RulegenError(f"There are no rows in {name or 'the table'}. Give another table.")


def with_labels_read(
    frame: pd.DataFrame, label: str, model: Model, options: ReadOptions, from_file: bool
) -> pd.DataFrame:
    """Apply --missing and --case to the labels, and give a file's the type of the model's answers.

    This follows the reading, since a pipe does not say beforehand whether it has the column.
    """
    feature = Feature(label, label_kind(model), tuple(map(str, model.classes)))
    if holds_text(text := series_of(frame, label)) and from_file:
        return frame.assign(**{label: text_as(feature, text, options)})
    return to_frame(frame, [feature], missing=options.get("missing"), case=options.get("case"))


def with_recorded_columns(
    model: Model, columns: RowColumns, names: Callable[[], Container[str] | None]
) -> RowColumns:
    """Unless others are named, use training's weights and counts if the table has them."""
    growth = model.origin.growth or Growth()
    if columns.weight or columns.counted_by or not (growth.weight or growth.count):
        return columns
    known = names() or ()
    weight, count = (x if x and x in known else None for x in (growth.weight, growth.count))
    return columns._replace(weight=weight, counted_by=count)


def read_table(
    model: Model,
    data: Data,
    target: str | None,
    task: Task | None,
    columns: RowColumns,
    options: ReadOptions,
    also: Sequence[Feature] = (),
) -> tuple[pd.DataFrame, LabelledRows | None]:
    """Every row, and those with a label. The label is optional unless `target` names it.

    `also` are columns to read besides those that the model tests.
    """
    numbers = [Feature(name, "number") for name in columns if name]
    frame = to_frame(data, [*also, *features_of(model), *numbers], **options)
    check_rows(source_name(data), len(frame))
    label = label_column([model], target, frame.columns)
    if label is None:
        return frame, None
    frame = with_labels_read(frame, label, model, options, from_file=bool(source_name(data)))
    if not target and series_of(frame, label).isna().all():
        return frame, None
    return frame, read_labelled(model, frame, label, task, columns.weight, row_columns=columns)


def count_frame(
    model: Model,
    trees: Sequence[Model],
    name: str,
    frame: pd.DataFrame,
    rows: LabelledRows | None,
    columns: RowColumns = NO_ROW_COLUMNS,
) -> TableCounts:
    weights = None
    if columns.weight is not None:
        weights = column_as(Feature(columns.weight, "number"), frame).values
        usable = np.isfinite(weights) & (weights >= 0)
        check_weights(columns.weight, int((~usable).sum()), weights[usable].sum())
    # Drift covers the rows without a label too.
    whole = described(
        LabelledRows(frame, "", "regression", (), np.zeros(len(frame)), weights), columns
    )

    def count(tree: Model) -> LeafCounts:
        size, leaves = len(tree.tree.nodes), leaves_of(tree, frame)
        counted, weighed = (
            np.bincount(leaves, each, size).astype(float) for each in (whole.counts, whole.weights)
        )
        if rows is None:
            return LeafCounts(counted, weighed, None)
        labelled = leaves if len(rows.frame) == len(frame) else leaves_of(tree, rows.frame)
        return LeafCounts(counted, weighed, totals_by(labelled, size, rows))

    scored = None if rows is None else predict_groups(model, rows)
    classes = model.classes if rows is None else rows.classes
    size = len(frame) if whole.counts is None else int(whole.counts.sum())
    by_tree = [*map(count, trees)]
    return TableCounts(
        name, size, classes, scored, by_tree, columns.weight, history_of(model, rows)
    )
