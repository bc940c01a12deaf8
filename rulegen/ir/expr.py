"""Expressions over a row's columns, which features test and leaves may answer with.

Every target gives the known functions exactly the meaning that is stated here. Anything else is
foreign SQL, which only a database can evaluate.
"""

from collections.abc import Iterator
from functools import cached_property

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

ARITHMETIC = frozenset({"+", "-", "*", "/", "ieee_divide", "negate", "abs"})
TEXT_FUNCTIONS = frozenset({"lower", "upper", "trim"})


def terms_in(term: Term) -> Iterator[Term]:
    """The term and all of its arguments, in preorder."""
    stack = [term]
    while stack:
        yield (term := stack.pop())
        if isinstance(term, Call):
            stack += reversed(term.arguments)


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
