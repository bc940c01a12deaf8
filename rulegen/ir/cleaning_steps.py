"""Cleaning as calls around a feature's own column, each with constants after its operand.

trim: text without spaces at either end.
null_if(values...): missing where the operand is one of the values. Among numbers or dates, text is
    a word that a file's reader takes as missing; "inf" and "-inf" also stand for those numbers,
    which JSON cannot hold.
recode(old, new, ...): text with other spellings. Letter case is merged by listing spellings, since
    engines do not agree on what lower case is.
coalesce(value): the value where the operand is missing.
"""

from collections.abc import Iterable, Iterator
from itertools import chain
from typing import cast

from rulegen.ir.cache import cached
from rulegen.ir.expr import Call, ColumnRef, Expr, Scalar, call, pairs


def trimmed(column: str) -> Call:
    return call("trim", ColumnRef(column))


def recoded(operand: Expr, spellings: Iterable[tuple[str, str]]) -> Call:
    return call("recode", operand, *chain.from_iterable(spellings))


def operand_of(step: Call) -> Expr:
    return cast(Expr, step.arguments[0])


def constants_of(step: Call) -> tuple[Scalar, ...]:
    return cast(tuple[Scalar, ...], step.arguments[1:])


@cached
def spellings_of(recode: Call) -> dict[str, str]:
    return dict(pairs([*map(str, constants_of(recode))]))


def steps_of(expr: Expr | None) -> Iterator[Call]:
    """The last step first."""
    while isinstance(expr, Call):
        yield expr
        expr = operand_of(expr)


def markers_of(expr: Expr | None) -> list[Scalar]:
    """The values that the expression takes as missing."""
    return [x for step in steps_of(expr) if step.function == "null_if" for x in own_markers(step)]


@cached
def own_markers(null_if: Call) -> tuple[Scalar, ...]:
    values = constants_of(null_if)
    return (*values, *(float(text) for text in ("inf", "-inf") if text in values))


def without_recoding(expr: Expr) -> Expr:
    if not isinstance(expr, Call):
        return expr
    operand = without_recoding(operand_of(expr))
    return (
        operand if expr.function == "recode" else call(expr.function, operand, *constants_of(expr))
    )


def clean(expr: Expr | None, value: Scalar | None) -> Scalar | None:
    """The expression's value, given that of its column. None is missing."""
    if not isinstance(expr, Call):
        return value
    value = clean(operand_of(expr), value)
    if expr.function == "coalesce":
        return constants_of(expr)[0] if value is None else value
    if expr.function == "null_if":
        return None if value in own_markers(expr) else value
    if not isinstance(value, str):
        return value
    return value.strip(" ") if expr.function == "trim" else spellings_of(expr).get(value, value)
