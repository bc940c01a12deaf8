"""Expressions over a row's columns, which features test and leaves may answer with.

Every target gives the known functions exactly the meaning that is stated here. Anything else is
foreign SQL, which only a database can evaluate.
"""

import math
import operator
from collections.abc import Callable, Iterator
from fnmatch import fnmatchcase
from functools import cached_property
from typing import Any, Literal

from msgspec import Struct
from msgspec.structs import replace

# A value as value sets hold it, so a date is seconds since 1970.
Scalar = str | float


class _Expression(
    Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True, tag_field="op"
):
    pass


class ColumnRef(_Expression, frozen=True, tag="column"):
    name: str


class Trim(_Expression, frozen=True, tag="trim"):
    """Text without spaces (U+0020, and no other character) at either end."""

    operand: "Expr"


class NullIf(_Expression, frozen=True, dict=True, tag="null_if"):
    """Missing where the operand is one of the values, and otherwise the operand.

    Among numbers or dates, text is a word that a file's reader takes as missing. "inf" and "-inf"
    also stand for those numbers, which JSON cannot hold.
    """

    operand: "Expr"
    values: tuple[Scalar, ...]

    @cached_property
    def members(self) -> tuple[Scalar, ...]:
        return (*self.values, *(float(text) for text in ("inf", "-inf") if text in self.values))


class Recode(_Expression, frozen=True, dict=True, tag="recode"):
    """Text with the first of each pair replaced by the second.

    Letter case is merged by listing spellings, since engines do not agree on what lower case is.
    """

    operand: "Expr"
    pairs: tuple[tuple[str, str], ...]

    @cached_property
    def mapping(self) -> dict[str, str]:
        return dict(self.pairs)


class Coalesce(_Expression, frozen=True, tag="coalesce"):
    """The value where the operand is missing, and otherwise the operand."""

    operand: "Expr"
    value: Scalar


class Call(_Expression, frozen=True, tag="call"):
    """A function or operator that rulegen can reason about.

    The tests are `like`, `ilike`, `in`, `between`, `is_null`, `not`, `=`, `<`, `<=`, `>` and `>=`.
    The other functions are `ARITHMETIC` and `TEXT_FUNCTIONS`.
    """

    function: str
    arguments: tuple["Term", ...]


class Sql(_Expression, frozen=True, tag="sql"):
    """Foreign SQL, and the columns that it reads. `dialect` is None for standard SQL.

    A value that Python rules derive has the dialect "python", and is always portable.

    call: its structure, where that is known.
    portable: `call` says exactly what it computes, so every target can compute it.
    """

    text: str
    dialect: str | None = None
    columns: tuple[str, ...] = ()
    call: Call | None = None
    portable: bool = False


Function = Trim | NullIf | Recode | Coalesce
Expr = ColumnRef | Sql | Function
Term = ColumnRef | Sql | Call | str | float

MAX_TERMS = 150
ARITHMETIC = frozenset({"+", "-", "*", "/", "ieee_divide", "negate", "abs"})
TEXT_FUNCTIONS = frozenset({"lower", "upper", "simple_lower", "simple_upper", "trim", "strip"})
_LIKE_TO_GLOB = str.maketrans({"%": "*", "_": "?", "*": "[*]", "?": "[?]", "[": "[[]"})


def terms_in(term: Term) -> Iterator[Term]:
    """The term and all of its arguments, in preorder."""
    stack = [term]
    while stack:
        yield (term := stack.pop())
        if isinstance(term, Call):
            stack += reversed(term.arguments)


def columns_in(term: Term) -> set[str]:
    return {each.name for each in terms_in(term) if isinstance(each, ColumnRef)}


def compute(term: Term, cell: Callable[[str], Any]) -> Any:
    """The value of a portable term, given each column's: text, a float (NaN too) or None."""
    if not isinstance(term, Call):
        return cell(term.name) if isinstance(term, ColumnRef) else term
    values = [compute(argument, cell) for argument in term.arguments]
    if None in values and term.function != "is_null":
        return None
    return PORTABLE[term.function][0](*values)


def _ieee_divide(top: float, bottom: float) -> float:
    return top / bottom if bottom else top * math.copysign(math.inf, bottom)


def as_glob(pattern: str) -> str:
    """A LIKE pattern that has no escape character, as `fnmatch` and SQLite's GLOB take it."""
    return pattern.translate(_LIKE_TO_GLOB)


# What every target can compute, and from how many arguments. `/` is missing where it divides by 0.
# `lower` and `upper` use Unicode's full case mappings, and `simple_` those of one letter to one.
PORTABLE: dict[str, tuple[Callable[..., Any], int]] = {
    "+": (operator.add, 2),
    "-": (operator.sub, 2),
    "*": (operator.mul, 2),
    "/": (lambda top, bottom: top / bottom if bottom else None, 2),
    "ieee_divide": (_ieee_divide, 2),
    "negate": (operator.neg, 1),
    "abs": (abs, 1),
    "lower": (str.lower, 1),
    "upper": (str.upper, 1),
    "simple_lower": (lambda text: "".join(letter.lower()[0] for letter in text), 1),
    "simple_upper": (lambda text: "".join(x if x.upper()[1:] else x.upper() for x in text), 1),
    "like": (lambda text, pattern: fnmatchcase(text, as_glob(pattern)), 2),
    "not": (operator.not_, 1),
    "strip": (str.strip, 1),
    "trim": (lambda text: text.strip(" "), 1),
    "is_null": (lambda value: value is None, 1),
}


def result_kind(call: Call) -> Literal["number", "text", "boolean"] | None:
    """What a call gives, if `compute` can work it out; None if it cannot."""
    match call:
        case Call("is_null", (ColumnRef(),)) | Call("like", (ColumnRef(), str())):
            return "boolean"
        case Call("like", (Call() as subject, str())):
            return "boolean" if result_kind(subject) == "text" else None
        case Call("not", (Call("like") as test,)):
            return result_kind(test)
    functions = TEXT_FUNCTIONS if call.function in TEXT_FUNCTIONS else ARITHMETIC
    for count, term in enumerate(terms_in(call)):
        if isinstance(term, Call):
            fits = term.function in functions and len(term.arguments) == PORTABLE[term.function][1]
        else:
            fits = isinstance(term, ColumnRef) or (type(term) is float and functions is ARITHMETIC)
        if not fits or count > MAX_TERMS:
            return None
    return "text" if functions is TEXT_FUNCTIONS else "number"


def reads_text(call: Call) -> bool:
    """Whether the columns of a portable call hold text, and not numbers."""
    return call.function not in (*ARITHMETIC, "is_null")


def trimmed(column: str) -> Trim:
    return Trim(ColumnRef(column))


def layers(expr: Expr) -> Iterator[Expr]:
    """The expression, its operand, that one's operand, and so on down to a column or SQL."""
    while isinstance(expr, Function):
        yield expr
        expr = expr.operand
    yield expr


def source_of(expr: Expr) -> ColumnRef | Sql:
    """What the innermost function is applied to."""
    while isinstance(expr, Function):
        expr = expr.operand
    return expr


def markers_of(expr: Expr | None) -> list[Scalar]:
    """The values that the expression takes as missing."""
    parts = layers(expr) if expr else ()
    return [value for part in parts if isinstance(part, NullIf) for value in part.members]


def without_recoding(expr: Expr) -> Expr:
    if isinstance(expr, Recode):
        return without_recoding(expr.operand)
    if isinstance(expr, Function):
        return replace(expr, operand=without_recoding(expr.operand))
    return expr


def apply(expr: Expr | None, value: Scalar | None) -> Scalar | None:
    """The expression's value, given that of its source. None is missing."""
    if not isinstance(expr, Function):
        return value
    value = apply(expr.operand, value)
    if isinstance(expr, Coalesce):
        return expr.value if value is None else value
    if isinstance(expr, NullIf):
        return None if value in expr.members else value
    if not isinstance(value, str):
        return value
    return value.strip(" ") if isinstance(expr, Trim) else expr.mapping.get(value, value)
