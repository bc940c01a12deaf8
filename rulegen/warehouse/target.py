"""The label and the weights of a table in an engine, checked by counting."""

import sys
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from rulegen.engines.columns import Column
from rulegen.errors import RulegenError
from rulegen.ir.nodes import Answer
from rulegen.ir.tree import Task
from rulegen.ir.values import MAX_EXACT
from rulegen.pruning.totals import Floats
from rulegen.tables import guards, label_rules
from rulegen.training.request import ClassWeight
from rulegen.training.weighting import class_factors
from rulegen.warehouse.bins import Starts, starts_of
from rulegen.warehouse.census import decoded
from rulegen.warehouse.phrases import select
from rulegen.warehouse.table import Table


@dataclass(frozen=True, eq=False)
class Target:
    """`value`, `weight` (empty for none) and `where` (the `rows` to learn from) are SQL.

    Classification has `starts` that number the `classes`, and `factors` to weigh each by.
    """

    name: str
    task: Task
    value: str
    weight: str
    where: str
    rows: int
    mean: float = 0.0
    classes: tuple[Answer, ...] = ()
    starts: Starts = ()
    factors: Floats | None = None


def read_target(
    table: Table,
    label: Column,
    weight: Column | None,
    task: Task | None,
    by_class: ClassWeight,
    can_regress: bool,
) -> Target:
    sql, name, kind = table.sql, label.name, label.testable_kind()
    value, weighed = sql.value(label), "" if weight is None else sql.value(weight)
    if weight is not None:
        label_rules.check_weight_kind(weight.name, weight.testable_kind())
    number = value if kind in ("number", "boolean") else "0"
    source = select({"y": value, "n": number, "w": weighed or "1"}, table.source)
    largest, bounded = sql.literal(sys.float_info.max), sql.literal(label_rules.LARGEST_LABEL)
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
    label_rules.check_labelled(table.name, name, every, every - labelled)
    if weight is not None:
        label_rules.check_weights(weight.name, unweighed, float(total or 0))
    label_rules.check_finite(name, max(-least, most) <= sys.float_info.max)
    where = f"{value} IS NOT NULL" + (f" AND {weighed} > 0" if weighed else "")

    by_label = f"FROM {source} AS t WHERE y IS NOT NULL AND w > 0"

    @cache
    def first_classes() -> list[Any]:
        return table.database.query(
            f"SELECT y, count(*), sum(w) {by_label} GROUP BY y ORDER BY y "
            f"LIMIT {label_rules.MOST_CLASSES + 1}"
        )

    def distinct() -> int:
        if len(first_classes()) <= label_rules.MOST_CLASSES:
            return len(first_classes())
        return int(table.database.query(f"SELECT count(DISTINCT y) {by_label}")[0][0])

    task = label_rules.settle_task(
        name, kind, task, rows, lambda: None if fractional else distinct(), can_regress=can_regress
    )
    if task == "regression":
        label_rules.check_label_size(name, 0, max(-least, most))
        if by_class is not None:
            class_factors(by_class, (), np.empty(0))
        if least == most:
            guards.warn_of_one_label(name, float(least), False)
        return Target(name, task, value, weighed, where, rows, float(mean))

    found, counts, totals = zip(*first_classes())
    label_rules.check_label_size(name, distinct(), 0)
    if label.whole and max(-least, most) >= MAX_EXACT:
        raise RulegenError(f"The classes in {name!r} are too large to tell apart. Make them text.")
    values = decoded(found)
    as_answer = {"text": str, "boolean": bool}.get(kind, int if label.whole else float)
    classes = tuple(map(as_answer, values))
    if len(classes) == 1:
        guards.warn_of_one_label(name, classes[0], True)
    factors = None
    if by_class is not None:
        factors = class_factors(by_class, classes, np.array(totals, float))
        for at in np.flatnonzero(factors == 0):
            where += f" AND {value} <> {sql.literal(values[at])}"
            rows -= counts[at]
    starts = starts_of(values)
    return Target(name, task, value, weighed, where, rows, 0.0, classes, starts, factors)
