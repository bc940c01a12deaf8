"""A table made ready for training: typed columns, coded labels, weights and the task."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Unpack

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from rulegen.data import guards
from rulegen.data.cleaning import cleaning_of
from rulegen.data.columns import Column, column_of, is_nominal, order_of
from rulegen.data.frames import infer_frame, source_name
from rulegen.data.labels import LabelledRows, RowColumns, described, labelled
from rulegen.errors import RulegenError, option, unknown
from rulegen.ir.expr import Expr
from rulegen.ir.model import Model, Task
from rulegen.ir.origin import LeftOut, Origin
from rulegen.ir.schema import Feature
from rulegen.ir.values import MAX_EXACT
from rulegen.options import Data, ReadOptions, as_list


@dataclass(frozen=True, eq=False)
class Dataset:
    """The columns to learn from, and the rows that they were made of, with labels and weights."""

    columns: tuple[Column, ...]
    rows: LabelledRows
    source: str = ""
    left_out: tuple[LeftOut, ...] = ()
    # What was done to each column's cells, for the model to do to new rows.
    cleaning: Mapping[str, Expr] = field(default_factory=dict)

    @cached_property
    def features(self) -> tuple[Feature, ...]:
        return tuple(_feature(column, self.cleaning.get(column.name)) for column in self.columns)

    @property
    def schema(self) -> Model:
        """A model with everything that the table settles, and no nodes."""
        rows, origin = self.rows, Origin(self.source, left_out=self.left_out)
        return Model.of(
            self.features,
            (),
            rows.task,
            rows.classes,
            rows.target,
            origin=origin,
            exposure=rows.exposure,
        )


def _feature(column: Column, expr: Expr | None) -> Feature:
    seen = order = () if column.kind == "boolean" else column.categories or ()
    if order and column.ranked:
        seen = tuple(sorted(order[code] for code in np.unique(column.values) if code >= 0))
    order = order if column.ranked else ()
    least = column.values.min(initial=0)  # NaN or -1 if any is missing.
    complete = not (np.isnan(least) if column.categories is None else least < 0)
    return Feature(column.name, column.kind, seen, expr, order=order, complete=complete)


def prepare(
    data: Data,
    target: str,
    *,
    task: Task | None = None,
    ignore: str | Sequence[str] | None = (),
    categorical: str | Sequence[str] | None = (),
    ordered: Mapping[str, Sequence[Any]] | None = None,
    weight: str | None = None,
    count: str | None = None,
    id: str | None = None,
    time: str | None = None,
    exposure: str | None = None,
    guard_rails: bool = True,
    can_regress: bool = True,
    labels: NDArray[Any] | None = None,
    **options: Unpack[ReadOptions],
) -> Dataset:
    """Read a table for training. Without `guard_rails`, no column is left out or remarked on.

    `labels` take the place of the target's column, which the table then need not have.
    """
    target, source, orders = str(target), source_name(data), orders_of(ordered)
    row_columns = RowColumns.of(
        {"weight": weight, "count": count, "id": id, "time": time, "exposure": exposure}
    )
    special = row_columns.beside(target)
    ignored = [name for name in as_list(ignore) if name not in special]
    as_categories = [name for name in (*as_list(categorical), *orders) if name not in ignored]
    # A text file's label may mix numbers and words, if the user says that these are classes.
    classes_meant = [target] if task == "classification" else []
    codes = [name for name in as_categories if name not in special] + as_list(id)
    mixed = {*as_categories, *classes_meant, *codes}
    frame, readers = infer_frame(data, ignored, mixed, codes, options)
    if labels is not None:
        frame = frame.assign(**{target: labels})
    for name in as_categories:
        if name not in frame.columns:
            raise unknown("column", name, frame.columns)
    if task is None and exposure is not None:
        task = "regression"
    if task is None and target in as_categories:
        task = "classification"
    rows = labelled(frame, source, target, task, row_columns.weight, can_regress)
    rows = described(rows, row_columns)
    del frame
    # Training allocates elsewhere, so it could not reuse what reading took.
    pa.default_memory_pool().release_unused()

    columns, left_out, cleaning = [], [], {}
    checks = guards.Labels(rows.labels)
    # Cleaning a column loses its type.
    dtypes = data.dtypes.to_dict() if readers and isinstance(data, pd.DataFrame) else {}
    for label, series in rows.frame.items():
        name = str(label)
        if name in special:
            continue
        column = column_of(name, series)
        order = orders.get(name) or order_of(name, dtypes.get(label, series.dtype))
        if order or name in as_categories or (column.kind == "number" and is_nominal(series)):
            column = column.as_categories()
            _check_told_apart(column, series)
        elif guard_rails and (reason := _reason_to_leave_out(column)):
            left_out.append(guards.leave_out(name, reason))
            continue
        elif guard_rails and column.kind == "text":
            guards.point_out_numbers_as_text(column)
            guards.point_out_free_text(name, *_text_counts(column))
        if guard_rails:
            checks.point_out(column)
        columns.append(column.in_order(order) if order else column)
        if name in readers and (expr := cleaning_of(column, readers[name])):
            cleaning[name] = expr

    guards.check_some_kept(target, len(columns))
    if guard_rails and not checks.vary:
        only = rows.classes[0] if rows.classes else float(rows.labels[0])
        guards.warn_of_one_label(target, only, bool(rows.classes))
    return Dataset(tuple(columns), rows, source, tuple(left_out), cleaning)


def orders_of(ordered: Mapping[str, Sequence[Any]] | None) -> dict[str, list[str]]:
    """The `ordered` option, checked."""
    if ordered is None:
        return {}
    if not isinstance(ordered, Mapping) or not all(
        pd.api.types.is_list_like(order) and len(order) for order in ordered.values()
    ):
        raise RulegenError(
            f"{option('ordered')} takes a column's categories, from the lowest to the highest."
        )
    return {str(name): as_list(order) for name, order in ordered.items()}


def _reason_to_leave_out(column: Column) -> str | None:
    if column.kind != "text":
        return None
    return guards.reason_to_leave_out(len(column.values), *_text_counts(column))


def _text_counts(column: Column) -> tuple[int, int]:
    """How many values are present, and how many of them differ."""
    return len(column.values) - int(np.count_nonzero(column.missing)), len(column.categories or ())


def _check_told_apart(column: Column, series: "pd.Series[Any]") -> None:
    large = column.kind == "number" and any(abs(x) >= MAX_EXACT for x in column.categories or ())
    if large and series.nunique() > len(column.categories or ()):
        raise RulegenError(
            f"The categories of {column.name!r} are too large to tell apart as numbers. "
            "Make them text."
        )
