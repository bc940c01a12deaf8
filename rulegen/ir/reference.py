"""The reference evaluator: one row at a time, and independent of the set and region algebra."""

import math
from collections.abc import Mapping
from datetime import date
from decimal import Decimal
from functools import reduce
from numbers import Real

from rulegen.errors import RulegenError, unknown
from rulegen.ir.cleaning_steps import clean
from rulegen.ir.conditions import And, Condition, In
from rulegen.ir.derived import formula_of, input_kind, is_derived
from rulegen.ir.expr import compute
from rulegen.ir.model import Model
from rulegen.ir.outputs import TREES_PER_GROUP, answer_from_scores
from rulegen.ir.schema import NAN_AS, Feature, to_seconds
from rulegen.ir.tree import Answer, Vector, add_scores
from rulegen.ir.values import CategorySet

Row = Mapping[str, object]


def answer(model: Model, row: Row) -> Answer | None:
    if model.overrides:
        forced = model.overrides.nodes[find_leaf(model, row, len(model.trees))].answer
        if forced is not None:
            return forced
    if model.is_additive:
        return answer_from_scores(model, scores(model, row))
    return model.trees[0].nodes[find_leaf(model, row)].answer


def scores(model: Model, row: Row) -> Vector:
    """An additive model's sums, in float64 and in the order that `TREES_PER_GROUP` describes."""
    groups = [model.base_score]
    for number, tree in enumerate(model.trees):
        if number and not number % TREES_PER_GROUP:
            groups.append((0.0,) * len(model.base_score))
        groups[-1] = add_scores(groups[-1], tree.nodes[find_leaf(model, row, number)].scores or ())
    return reduce(add_scores, groups)


def find_leaf(model: Model, row: Row, tree: int = 0) -> int:
    """The position of the row's leaf in one of `model.all_trees`."""
    index, nodes, ends = 0, model.all_trees[tree].nodes, model.all_trees[tree].ends
    while conditions := nodes[index].conditions:
        index += 1
        for condition in conditions:
            if holds(condition, row, model.schema):
                break
            index = ends[index]
    return index


def holds(condition: Condition, row: Row, schema: Mapping[str, Feature]) -> bool:
    if not isinstance(condition, In):
        results = (holds(part, row, schema) for part in condition.parts)
        return all(results) if isinstance(condition, And) else any(results)
    if condition.feature not in row and is_derived(schema[condition.feature]):
        row = {condition.feature: derived_value(schema[condition.feature], row)}
    if condition.feature not in row:
        raise unknown("column", condition.feature, row)
    feature, value, values = schema[condition.feature], row[condition.feature], condition.values
    if not (
        feature.is_cleaned or (values.members if isinstance(values, CategorySet) else values.cuts)
    ):
        # A test for missing values alone does not care what type the others have.
        present = values.negated if isinstance(values, CategorySet) else values.low
        return values.missing if _is_missing(feature, value) else present
    value = read_value(feature, value)
    if value is None:
        return values.missing
    if isinstance(values, CategorySet):
        return (value in values.members) != values.negated
    assert isinstance(value, float)
    return values.low == (sum(cut <= value for cut in values.cuts) % 2 == 0)


def derived_value(feature: Feature, row: Row) -> object:
    """A portable expression, worked out from the row's columns. NaN stays apart from None."""

    def cell(name: str) -> object:
        if name not in row:
            raise unknown("column", name, row)
        if formula_of(feature).function == "is_null":
            return None if _is_missing(Feature(name, "text", nan_is_largest=True), row[name]) else 0
        if isinstance(row[name], float) and input_kind(feature) == "number":
            return row[name]
        return _read_cell(Feature(name, input_kind(feature)), row[name])

    return compute(formula_of(feature), cell)


def read_value(feature: Feature, value: object) -> str | bool | float | None:
    """A row's cell, cleaned, as value sets hold it; None if it is missing."""
    return clean(feature.expr, _read_cell(feature, value))


def _read_cell(feature: Feature, value: object) -> str | bool | float | None:
    if _is_missing(feature, value):
        return None
    if type(value).__name__ == "bool":
        if feature.kind == "boolean":
            return bool(value)
        if feature.kind == "number" and feature.literals:
            return float(bool(value))  # SQL that compared the column with TRUE and FALSE.
    elif isinstance(value, Real | Decimal):
        if feature.kind == "number":
            return math.inf if math.isnan(value) else float(value)
        if feature.kind != "date" and math.isnan(value):
            return NAN_AS[feature.kind]
    elif isinstance(value, str) and feature.kind == "text":
        return value
    elif isinstance(value, date) and feature.kind == "date":
        return to_seconds(value)
    raise RulegenError(f"Column {feature.name!r} must hold {feature.kind} values, not {value!r}.")


def _is_missing(feature: Feature, value: object) -> bool:
    if isinstance(value, Real | Decimal):
        return math.isnan(value) and not feature.nan_is_largest
    # By name, since the IR imports neither pandas nor NumPy.
    return value is None or type(value).__name__ in ("NAType", "NaTType")
