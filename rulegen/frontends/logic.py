"""Conditions as they were written, in three-valued logic, before the columns' types are known."""

import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from datetime import date, datetime
from typing import Any, Literal

from msgspec import Struct

from rulegen.frontends.source import LineError
from rulegen.ir.conditions import (
    ALWAYS,
    MAX_NESTING,
    NEVER,
    Condition,
    In,
    all_of,
    any_of,
    negate,
    nesting,
    tests_of,
)
from rulegen.ir.schema import FIRST_DATE, LAST_DATE, Feature, Kind, to_seconds
from rulegen.ir.values import (
    MAX_EXACT,
    CategorySet,
    Order,
    ValueSet,
    boolean,
    categories,
    compare,
    everything,
    points,
)

_MOMENT = re.compile(r"\d{4}-\d\d-\d\d([ T]\d\d:\d\d(:\d\d(\.\d{1,6})?)?)?")

FLIPPED: dict[Order, Order] = {"<": ">", "<=": ">=", ">": "<", ">=": "<="}
# Tests of part of a text, as LIKE patterns.
AFFIXES = {"startswith": "{}%", "endswith": "%{}", "contains": "%{}%"}


def as_like(test: str, text: str) -> str | None:
    """None if the text holds a character that a pattern would not take as itself."""
    return None if re.search(r"[%_\\]", text) else AFFIXES[test].format(text)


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


# True, False, or None for SQL's unknown.
Truth = bool | None


class Test(Struct, frozen=True, gc=False):
    """A test of one column. `kind` is None if any type would do, as in `x IS NULL`.

    It is true on the `passing` values, `on_missing` on a missing one, and `otherwise` on the rest,
    which is false or unknown. `on_nan` is its result on NaN, where that is told from missing.
    """

    column: str
    kind: Kind | None
    passing: ValueSet | Literal["nothing", "truthy"]
    on_missing: Truth
    otherwise: Truth = False
    line: int = 0
    on_nan: Truth = False

    def suits(self, kind: Kind) -> bool:
        return self.kind in (None, kind)

    def values_where(self, wanted: bool, feature: Feature) -> ValueSet:
        nothing = ~everything(feature.ordered)
        if isinstance(self.passing, str):
            passing = nothing if self.passing == "nothing" else ~_FALSY[feature.kind]
        else:
            passing = self.passing
        if not wanted:
            passing = nothing if self.otherwise is None else ~passing
        return passing.with_missing(self.on_missing is wanted)


class Not(Struct, frozen=True, gc=False):
    part: "Formula"


class Is(Struct, frozen=True, gc=False):
    """SQL's IS TRUE, IS FALSE and IS NULL, which are never unknown."""

    part: "Formula"
    truth: Truth


class Junction(Struct, frozen=True, gc=False):
    conjunction: bool
    parts: tuple["Formula", ...]


Formula = Test | Not | Is | Junction | Truth
# The IR's condition for the rows on which a written test is true, or for those where it is false.
Lowering = Callable[[Test, bool], Condition]

_FALSY: dict[Kind, ValueSet] = {
    "number": points([0.0]),
    "date": points([]),
    "text": categories([""]),
    "boolean": boolean(False),
}


def tests_in(formula: Formula) -> Iterator[Test]:
    stack = [formula]
    while stack:
        item = stack.pop()
        if isinstance(item, Test):
            yield item
        elif isinstance(item, Junction):
            stack += reversed(item.parts)
        elif isinstance(item, Not | Is):
            stack.append(item.part)


def infer_features(tests: Iterable[Test]) -> dict[str, Feature]:
    """Each column takes the type of the first test that reveals one.

    Otherwise it is a boolean if it stands as a condition, or text, which any cell can be read as.
    """
    revealed: dict[str, Kind] = {}
    guessed: dict[str, Kind] = {}
    for test in tests:
        guessed.setdefault(test.column, "text")
        if test.kind:
            revealed.setdefault(test.column, test.kind)
        elif test.passing == "truthy":
            guessed[test.column] = "boolean"
    return {name: Feature(name, kind) for name, kind in (guessed | revealed).items()}


def lower(formula: Formula, lowering: Lowering) -> Condition:
    """The rows on which the formula is true."""
    condition = _where(formula, True, lowering)
    if isinstance(condition, In) or (first := next(tests_in(formula), None)) is None:
        return condition
    return as_written(condition, next(tests_of(lowering(first, True))), first.line)


def as_written(condition: Condition, sample: In, line: int) -> Condition:
    """A constant becomes a test of the sample's column, so that the optimiser can report it."""
    if nesting(condition) > MAX_NESTING:
        raise LineError(line, f"AND and OR nest more than {MAX_NESTING} deep. Split the condition.")
    if condition not in (ALWAYS, NEVER):
        return condition
    nothing = sample.values - sample.values
    return In(sample.feature, nothing if condition == NEVER else ~nothing)


def _where(formula: Formula, wanted: bool, lowering: Lowering) -> Condition:
    if isinstance(formula, Test):
        return lowering(formula, wanted)
    if isinstance(formula, Junction):
        join = all_of if formula.conjunction == wanted else any_of
        return join([_where(part, wanted, lowering) for part in formula.parts])
    if isinstance(formula, Not):
        return _where(formula.part, not wanted, lowering)
    if isinstance(formula, Is):
        truths = (True, False) if formula.truth is None else (formula.truth,)
        met = any_of([_where(formula.part, truth, lowering) for truth in truths])
        return met if wanted == (formula.truth is not None) else negate(met)
    return ALWAYS if formula is wanted else NEVER
