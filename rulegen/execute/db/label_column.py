"""Check and count a table's label, weights and counts, in its database."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

from rulegen.data import guards, labels
from rulegen.errors import RulegenError
from rulegen.execute.db.column_types import DbColumn
from rulegen.execute.db.database import decoded
from rulegen.execute.db.sql_builder import select
from rulegen.execute.db.table import DbTable
from rulegen.execute.memory.metrics import Floats
from rulegen.ir.model import Task
from rulegen.ir.tree import Answer
from rulegen.ir.validate import LARGEST
from rulegen.ir.values import MAX_EXACT


@dataclass(frozen=True, eq=False)
class LabelColumn:
    """`value`, `weight`, `count` (empty for none) and `where` (the `rows` to learn) are SQL.

    The rows stand for `counted` in all. `totals` has the weight of each of the `classes`, and
    `factors` what each is multiplied by while learning.
    """

    name: str
    task: Task
    value: str
    weight: str
    where: str
    rows: int
    count: str = ""
    counted: int = 0
    mean: float = 0.0
    classes: tuple[Answer, ...] = ()
    totals: tuple[float, ...] = ()
    factors: Floats | None = None


def read_label(
    table: DbTable,
    label: DbColumn,
    weight: DbColumn | None,
    count: DbColumn | None,
    task: Task | None,
    can_regress: bool,
) -> LabelColumn:
    sql, name, kind = table.sql, label.name, label.testable_kind()
    value, weighed = sql.value(label), "" if weight is None else sql.value(weight)
    if weight is not None:
        labels.check_weight_kind(weight.name, weight.testable_kind())
    number = value if kind in ("number", "boolean") else "0"
    counts, counted = (
        ("", 0) if count is None else read_counts(table, count, f"{value} IS NOT NULL")
    )
    both = " * ".join(filter(None, (weighed, counts)))
    source = select({"y": value, "n": number, "w": both or "1"}, table.source)
    largest, bounded = sql.literal(sys.float_info.max), sql.literal(LARGEST)
    is_fractional = "1 = 0" if label.whole else "n <> round(n)"
    [(every, labelled, rows, unweighed, total, least, most, mean, fractional)] = (
        table.database.query(
            "SELECT count(*), count(y), count(CASE WHEN w > 0 THEN y END), "
            f"count(CASE WHEN w BETWEEN 0 AND {largest} THEN NULL ELSE y END), "
            "sum(CASE WHEN y IS NOT NULL THEN w END), min(n), max(n), "
            f"avg(CASE WHEN abs(n) <= {bounded} THEN n END), "
            f"count(CASE WHEN {is_fractional} THEN y END) FROM {source} AS t"
        )
    )
    labels.check_labelled(table.name, name, every, every - labelled)
    if weight is not None:
        labels.check_weights(weight.name, unweighed, float(total or 0))
    labels.check_finite(name, max(-least, most) <= sys.float_info.max)
    where = f"{value} IS NOT NULL" + (f" AND {both} > 0" if both else "")

    by_label = f"FROM {source} AS t WHERE y IS NOT NULL AND w > 0"

    @cache
    def first_classes() -> list[Any]:
        return table.database.query(
            f"SELECT y, sum(w) {by_label} GROUP BY y ORDER BY y LIMIT {labels.MOST_CLASSES + 1}"
        )

    def distinct() -> int:
        if len(first_classes()) <= labels.MOST_CLASSES:
            return len(first_classes())
        return int(table.database.query(f"SELECT count(DISTINCT y) {by_label}")[0][0])

    task = labels.settle_task(
        name, kind, task, rows, lambda: None if fractional else distinct(), can_regress=can_regress
    )
    if task == "regression":
        labels.check_label_size(name, 0, max(-least, most))
        if least == most:
            guards.warn_of_one_label(name, float(least), False)
        return LabelColumn(name, task, value, weighed, where, rows, counts, counted, float(mean))

    found, totals = zip(*first_classes())
    labels.check_label_size(name, distinct(), 0)
    if label.whole and max(-least, most) >= MAX_EXACT:
        raise RulegenError(f"The classes in {name!r} are too large to tell apart. Make them text.")
    as_answer = {"text": str, "boolean": bool}.get(kind, int if label.whole else float)
    classes = tuple(map(as_answer, decoded(found)))
    if len(classes) == 1:
        guards.warn_of_one_label(name, classes[0], True)
    by_class = tuple(map(float, totals))
    return LabelColumn(
        name, task, value, weighed, where, rows, counts, counted, 0.0, classes, by_class
    )


def read_counts(table: DbTable, count: DbColumn, where: str = "") -> tuple[str, int]:
    """The SQL of the counts, and their sum over the rows that meet `where`."""
    sql = table.sql
    value = sql.value(count) if count.kind == "number" else "-1"
    source = select({"n": value}, table.source, where)
    whole = f"CASE WHEN n BETWEEN 0 AND {labels.MOST_COUNTED} AND n = round(n) THEN n END"
    [(rows, good, total)] = table.database.query(
        f"SELECT count(*), count({whole}), sum({whole}) FROM {source} AS t"
    )
    if rows:
        labels.check_counts(count.name, rows - good, float(total or 0))
    return value, int(total or 0)


def without_classes(table: DbTable, target: LabelColumn, dropped: Sequence[Answer]) -> LabelColumn:
    if not dropped:
        return target
    tests = (f"{target.value} <> {table.sql.literal(value)}" for value in class_values(dropped))
    where = " AND ".join([target.where, *tests])
    [(rows,)] = table.database.query(f"SELECT count(*) FROM {table.source} AS t WHERE {where}")
    return replace(target, where=where, rows=rows)


def class_values(classes: Sequence[Answer]) -> list[str | float]:
    """The classes as the label's SQL gives them."""
    return [label if isinstance(label, str) else float(label) for label in classes]
