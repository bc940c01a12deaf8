"""Example rows: a plain-looking member of each value set of a box."""

import itertools
import math
from collections.abc import Iterable
from datetime import datetime

from rulegen.ir.schema import FIRST_DATE, LAST_DATE, Feature, from_seconds
from rulegen.ir.values import CategorySet, NumberSet, ValueSet, before, everything
from rulegen.solver.clauses import invented_categories
from rulegen.solver.path import Box

Value = str | bool | float | datetime | None

_DAY = 86_400.0


def example_row(box: Box, features: Iterable[Feature]) -> dict[str, Value]:
    """A whole row inside the box, in the types that the reference evaluator reads."""
    return {
        feature.name: example_value(box.get(feature.name, everything(feature.ordered)), feature)
        for feature in features
    }


def example_value(values: ValueSet, feature: Feature) -> Value:
    """A member of a set that is not empty: missing only if nothing else is in it."""
    if values.with_missing(False).empty:
        return None
    if isinstance(values, CategorySet):
        return _category(values, feature)
    if feature.kind == "date":
        return from_seconds(min(max(_number(values, _DAY), FIRST_DATE), LAST_DATE))
    return _number(values, 1.0, [seen for seen in feature.seen if not isinstance(seen, str)])


def _category(values: CategorySet, feature: Feature) -> str | bool:
    if feature.kind == "boolean":
        return values.has(True)
    if not values.negated:
        return min(values.members)
    return next(filter(values.has, itertools.chain(map(str, feature.seen), invented_categories())))


def _number(values: NumberSet, unit: float, seen: Iterable[float] = ()) -> float:
    # A value between two limits shows more than one far out, such as a negative weight.
    spans = values.spans()
    start, stop = next((span for span in spans if span[0] > -math.inf), spans[0])
    last = math.inf if stop is None else before(stop)
    if math.isfinite(start) and math.isfinite(last):
        aim = start / 2 + last / 2
    elif math.isfinite(start) or math.isfinite(last):
        aim = start + unit if math.isfinite(start) else last - unit
        # Most amounts are not negative.
        aim = max(aim, 0.0) if last >= 0 else aim
    else:
        aim = 0.0
    rounded = (round(aim / unit, digits) * unit + 0.0 for digits in range(17))
    return next(number for number in itertools.chain(seen, rounded, [start]) if values.has(number))
