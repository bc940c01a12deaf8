"""Constants as their author wrote them, and which of them the engine tells apart.

The IR holds a number as a float64. To an engine, `0.1`, `0.10` and `0.1e0` may be three things.
"""

import re
from collections.abc import Iterable, Sequence
from ctypes import c_float
from datetime import datetime
from decimal import Decimal
from typing import Any

from msgspec.structs import replace
from sqlglot import TokenType, exp

from rulegen.frontends.logic import Unsupported
from rulegen.frontends.sql.parser import TokenRange, token_types
from rulegen.ir.schema import SqlLiteral, to_seconds
from rulegen.ir.tree import Node
from rulegen.syntax.dialects import Dialect

_NUMBER = re.compile(r"-?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?", re.IGNORECASE)
_OPERATORS = token_types("EQ NEQ NULLSAFE_EQ LT LTE GT GTE BETWEEN AND FROM")


def constant_texts(comparison: TokenRange, count: int, first: bool) -> list[str]:
    """What a column is compared with: the comparison's `first` operand, or else its last ones."""
    outermost = list(comparison.outermost())
    operands = comparison.split(*_OPERATORS)
    if [kind for _, kind in outermost[-2:]] == [TokenType.IN, TokenType.L_PAREN]:
        members = comparison.cut(outermost[-1][0] + 1, comparison.stop - 1)
        operands = [comparison, *members.split(TokenType.COMMA)]
    if len(operands) != count + 1:
        raise Unsupported
    return [operand.spelling() for operand in (operands[:1] if first else operands[1:])]


def number_type(node: exp.Expr, dialect: Dialect) -> str:
    """The engine's type for a constant that is a number."""
    digits = node if isinstance(node, exp.Literal) else node.find(exp.Literal)
    if digits is None or (digits is not node and node.find(exp.Cast, exp.Div)):
        return "double"
    if (text := digits.this).isdigit():
        return "integer" if int(text) < 2**31 else "bigint"
    has_exponent = "e" in text.lower() and dialect.floats == "exponent"
    return "double" if has_exponent or dialect.case_type == "per row" else "decimal"


def threshold(node: exp.Expr, value: Any, text: str, listed: bool, dialect: Dialect) -> SqlLiteral:
    """Whole numbers and those that a float32 holds exactly get no type: they suit any list."""
    if isinstance(value, datetime):
        return SqlLiteral(to_seconds(value), text)
    if isinstance(value, bool):
        return SqlLiteral(value, text)
    kind = number_type(node, dialect)
    if dialect.case_type == "per row":
        kind = ""
    elif kind != "double":
        exact = _exact(text, value)
        plain = exact in (int(exact), c_float(value).value)
        kind = "" if plain else "listed" if listed and dialect.lists_take_column_type else kind
    return SqlLiteral(float(value), text, kind)


class Thresholds:
    """One column's constants, one for each value."""

    def __init__(self, dialect: Dialect) -> None:
        self.dialect = dialect
        self.by_value: dict[object, SqlLiteral] = {}
        self._near: dict[float | str, SqlLiteral] = {}

    def add(self, literals: Iterable[SqlLiteral]) -> bool:
        """False if the engine may order one of them against another unlike float64 does."""
        for literal in literals:
            if self.by_value.get(literal.value) == literal:
                continue
            if isinstance(literal.value, float) and not self._fits(literal, literal.value):
                return False
            self.by_value.setdefault(literal.value, literal)
        return True

    def _fits(self, literal: SqlLiteral, value: float) -> bool:
        if value in self.by_value:
            return _are_equal(literal, self.by_value[value])
        # A decimal column sees more digits than float64 has, and a float32 column fewer.
        rounded = ("listed", "decimal") if self.dialect.rounds_literals else ("listed",)
        for key, types in ((f"{value:.15g}", ("decimal",)), (c_float(value).value, rounded)):
            near = self._near.setdefault(key, literal)
            if near is not literal and (near.type in types or literal.type in types):
                return False
        return True


def _are_equal(one: SqlLiteral, other: SqlLiteral) -> bool:
    """Whether the engine takes two spellings of one float64 for the same number."""
    types = {one.type, other.type}
    if len(types) > 1:
        return types == {"", "double"}
    return types == {"double"} or _exact(one.text, one.value) == _exact(other.text, other.value)


def answer_literal(node: exp.Expr, value: Any, text: str, dialect: Dialect) -> SqlLiteral:
    if isinstance(cast := node.unnest(), exp.Cast) and not isinstance(value, bool):
        kind = cast.to.this.name.lower()
    elif type(value) in (int, float):
        kind = number_type(node, dialect)
    else:
        kind = "national" if isinstance(cast, exp.National) else ""
    return SqlLiteral(value, text, kind)


def leaves_as_written(
    leaves: Sequence[tuple[Node, SqlLiteral]], dialect: Dialect
) -> tuple[list[Node], tuple[SqlLiteral, ...]]:
    """The leaves, and their literals with the usual one for each value first.

    A leaf carries its own text if the engine tells that from the usual one.
    """
    distinct = {literal.text: literal for _, literal in leaves}.values()
    # Of equal values, the one with the widest type stands for the rest.
    ordered = sorted(distinct, key=lambda one: (one.type != "double", -len(one.text)))
    usual = {literal.value: literal for literal in reversed(ordered)}
    apart = {
        literal.text
        for literal in ordered
        if _result(literal, dialect, ordered[0].type)
        != _result(usual[literal.value], dialect, ordered[0].type)
    }
    nodes = [replace(n, literal=one.text) if one.text in apart else n for n, one in leaves]
    return nodes, tuple(ordered)


def _result(literal: SqlLiteral, dialect: Dialect, widest: str) -> object:
    """What the engine gives for the answer, beyond its value as a float64."""
    if dialect.case_type == "per row":
        return type(literal.value)
    if widest == "double" or type(literal.value) not in (int, float):
        return None
    exact = _exact(literal.text, literal.value)
    return exact.as_tuple() if dialect.decimals_keep_places else exact


def _exact(text: str, value: Any) -> Decimal:
    return Decimal(text if _NUMBER.fullmatch(text) else repr(value))
