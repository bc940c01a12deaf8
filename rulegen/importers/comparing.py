"""A comparison with constants as a value set, and the type of column that it implies."""

import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import date, datetime
from typing import Any, Literal

from rulegen.ir.schema import FIRST_DATE, LAST_DATE, Kind, to_seconds
from rulegen.ir.values import MAX_EXACT, CategorySet, Order, ValueSet, categories, compare, points

_MOMENT = re.compile(r"\d{4}-\d\d-\d\d([ T]\d\d:\d\d(:\d\d(\.\d{1,6})?)?)?")

FLIPPED: dict[Order, Order] = {"<": ">", "<=": ">=", ">": "<", ">=": "<="}


class Unsupported(Exception):
    """A comparison that value sets cannot hold exactly. The message is the remedy."""


def comparison(order: Order, bound: object) -> tuple[Kind, ValueSet]:
    kind, value = _typed(bound)
    if kind not in ("number", "date"):
        raise Unsupported("Only numbers and dates have an order.")
    return kind, compare(order, value)


def membership(members: Iterable[object]) -> tuple[Kind | None, ValueSet | Literal["nothing"]]:
    """None among the members is left to the caller, since languages differ on it."""
    typed = [_typed(member) for member in members if member is not None]
    if not typed:
        return None, "nothing"
    kind, values = typed[0][0], {value for _, value in typed}
    if any(other != kind for other, _ in typed):
        raise Unsupported("List values of one type.")
    if kind == "boolean":
        return kind, CategorySet(frozenset([True] if len(values) == 1 else []), False in values)
    return kind, categories(values) if kind == "text" else points(values)


def moment(text: str) -> datetime:
    with suppress(ValueError):
        if _MOMENT.fullmatch(text):
            return datetime.fromisoformat(text)
    raise Unsupported("Write a date as 2024-01-05, or 2024-01-05 12:30:00.")


def _typed(value: Any) -> tuple[Kind, Any]:
    if isinstance(value, str):
        return "text", value
    if isinstance(value, bool):
        return "boolean", value
    if isinstance(value, int) and abs(value) >= MAX_EXACT:
        raise Unsupported("Numbers compare as float64, which cannot hold so large an integer.")
    if isinstance(value, int | float) and value == value:
        return "number", float(value)
    if isinstance(value, date) and getattr(value, "tzinfo", None) is None:
        seconds = to_seconds(value)
        if FIRST_DATE <= seconds <= LAST_DATE:
            return "date", seconds
    raise Unsupported("Compare with text, a number, a boolean or a date without a time zone.")
