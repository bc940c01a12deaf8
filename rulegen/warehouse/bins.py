"""A column's bins, made from its census."""

import sys
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from rulegen.engines.columns import Column
from rulegen.errors import RulegenError
from rulegen.ir.schema import FIRST_DATE, LAST_DATE, Feature
from rulegen.pruning.totals import Floats
from rulegen.training.source import Scale
from rulegen.training.thresholds import date_cuts, number_cuts
from rulegen.warehouse.census import Census

# Where each bin but the first begins, ascending.
Starts = Sequence[str] | Sequence[float]

# Room about a quantile, in widths of a bin, that lets its cut move a fifth of one to be shorter.
_ROOM = {"number": 4.0, "date": 0.2}


class Bins(NamedTuple):
    """`value` is the SQL that `starts` apply to."""

    value: str
    starts: Starts
    scale: Scale

    @property
    def size(self) -> int:
        return len(self.starts) + 1


def starts_of(values: Sequence[Any]) -> Starts:
    """A bin for each of the ascending values."""
    if values and isinstance(values[0], str):
        return values[1:]
    starts: list[float] = np.minimum(values[1:], sys.float_info.max).tolist()
    return starts


def bins_of(column: Column, value: str, census: Census, categorical: bool) -> Bins:
    name, kind = column.name, column.testable_kind()
    if kind == "boolean":
        return Bins(value, [1.0], Scale(Feature(name, kind), (False, True), _no_extremes))
    if kind == "text" or categorical:
        seen = tuple(census.lows)
        scale = Scale(Feature(name, kind, tuple(sorted(seen))), seen, _no_extremes)
        return Bins(value, starts_of(seen), scale)

    lows, highs = (np.array(ends or [0], float) for ends in (census.lows, census.highs))
    if kind == "date" and not FIRST_DATE <= lows[0] <= highs[-1] <= LAST_DATE:
        raise RulegenError(f"Column {name!r} has a date outside the years 1 to 9999. Correct it.")
    if not census.complete:
        # Values that the census did not see lie between its runs, so bins must meet at their cuts.
        cuts = _round_cuts(lows, highs, kind)
        lows, highs = np.append(lows[0], cuts), np.append(np.nextafter(cuts, -np.inf), highs[-1])
    scale = Scale(Feature(name, kind), None, lambda: (lows, highs))
    return Bins(value, starts_of(lows.tolist()), scale)


def _round_cuts(lows: Floats, highs: Floats, kind: str) -> Floats:
    with np.errstate(all="ignore"):
        widths = np.nan_to_num(highs - lows, posinf=0)
        room = _ROOM[kind] * np.minimum(widths[:-1], widths[1:])
        cuts = (date_cuts if kind == "date" else number_cuts)(highs[:-1] - room, lows[1:] + room)
    return np.unique(cuts)


def _no_extremes() -> tuple[Floats, Floats]:
    return np.empty(0), np.empty(0)
