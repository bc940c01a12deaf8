"""Telling values: those on which a wrong copy of a test would go the other way."""

import math
from contextlib import suppress
from datetime import datetime, timedelta

from rulegen.ir.comparisons import bound_at
from rulegen.ir.decimals import round_down, round_up
from rulegen.ir.examples import Value
from rulegen.ir.schema import Feature, from_seconds, to_seconds
from rulegen.ir.values import (
    CategorySet,
    ValueSet,
    after,
    before,
    boolean,
    categories,
    only_missing,
    points,
)

UNSEEN = "never seen before"


def probes(feature: Feature, values: ValueSet, places: int | None = None) -> list[Value]:
    """Missing, and values at every edge of the set. `places` is the column's assumed decimals."""
    if feature.kind == "boolean":
        return [None, False, True]
    if isinstance(values, CategorySet):
        members = sorted(map(str, values.members))
        # What a careless collation would take for the same text.
        lookalikes = [text for word in members[:2] for text in (word.swapcase(), f"{word} ")]
        return [None, UNSEEN, *members, *lookalikes]
    found: list[Value] = [None]
    for cut in values.cuts:
        threshold = bound_at(cut, below=True).value
        if feature.kind == "date":
            for step in (-1, 0, 1):
                with suppress(OverflowError):
                    found.append(from_seconds(threshold) + timedelta(microseconds=step))
        elif places is None:
            found += [before(threshold), threshold, after(threshold)]
        else:
            found += [round_down(before(cut), places), round_up(cut, places)]
    return found


def oddities(feature: Feature) -> list[Value]:
    """Values worth trying in a column, whatever it is tested against."""
    if feature.kind == "number":
        return [None, math.nan, math.inf, -math.inf, 0.0, -0.0]
    return [None, "", *feature.seen] if feature.kind == "text" else [None]


def set_of(value: Value, feature: Feature) -> ValueSet:
    """The set that holds just this value."""
    if value is None:
        return only_missing(feature.ordered)
    if isinstance(value, bool):
        return boolean(value)
    if isinstance(value, str):
        return categories([value])
    if isinstance(value, datetime):
        return points([to_seconds(value)])
    return only_missing(True) if math.isnan(value) else points([value])
