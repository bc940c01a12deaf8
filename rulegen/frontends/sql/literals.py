"""The values of SQL's constant expressions."""

import math
from datetime import datetime, timedelta
from typing import Any

from sqlglot import exp

from rulegen.frontends.logic import Unsupported, moment
from rulegen.frontends.sql.parser import JINJA, SqlParser

_Type = exp.DataType.Type
_TIMESTAMPS = (
    _Type.DATETIME,
    _Type.DATETIME2,
    _Type.TIMESTAMP,
    _Type.TIMESTAMPNTZ,
    _Type.TIMESTAMPTZ,
)
_AS_BYTES = (_Type.NVARCHAR, _Type.VARBINARY)
_SIGNS = {"neg": -1, "pos": 1}
_STRINGS = (exp.National, exp.RawString)


def literal(node: exp.Expr, parser: SqlParser) -> Any:
    """Text, a number (NaN too), a boolean, a datetime, or None for NULL."""
    try:
        value = _value(node, parser)
        if value == "" and parser.dialect.empty_is_null:
            return None
        if isinstance(value, str):
            value.encode()  # An escape can spell half a character, which no file can hold.
            if parser.lenient and not parser.generated and (JINJA in value or "{{" in value):
                raise Unsupported
        return value
    except (ValueError, TypeError, ArithmeticError, RecursionError):
        raise Unsupported from None


def _value(node: exp.Expr, parser: SqlParser) -> Any:
    node = node.unnest()
    if isinstance(node, exp.Literal):
        return node.this if node.is_string else _number(node.this)
    # PostgreSQL's E'...' is text, whatever sqlglot calls it.
    if isinstance(node, _STRINGS) or (type(node) is exp.ByteString and parser.name == "postgres"):
        return node.name
    if isinstance(node, exp.Null | exp.Boolean):
        return node.to_py()
    if node.key in _SIGNS and type(number := _value(node.this, parser)) in (int, float):
        return _SIGNS[node.key] * number
    if isinstance(node, exp.DateStrToDate) and parser.name == "oracle":  # DATE '2024-01-05'
        return moment(node.this.name)
    if isinstance(node, exp.Cast):
        return _cast(node, parser)
    if parser.generated:
        return _generated(node, parser)
    raise Unsupported


def _number(text: str) -> float:
    number = int(text) if text.isdigit() else float(text)
    if not math.isfinite(number):
        raise Unsupported
    return number


def _cast(node: exp.Cast, parser: SqlParser) -> Any:
    to = node.to.this
    if to is _Type.CHARACTER_SET and isinstance(node.this, exp.HexString) and parser.generated:
        return bytes.fromhex(node.this.name).decode()
    value = _value(node.this, parser)
    if value is None:
        return None
    if to is _Type.DOUBLE and (type(value) in (int, float) or value == "NaN"):
        return float(value)
    if to is _Type.BIT and value in (0, 1) and not parser.dialect.predicates_are_values:
        return bool(value)
    if to in _AS_BYTES and isinstance(value, str) and parser.generated:
        return value
    if to is _Type.DATE and parser.name == "oracle":  # It reads the text in the session's format.
        raise Unsupported
    if to is _Type.TIMESTAMP and parser.name == "trino" and isinstance(value, str):
        # Its literal has the type TIMESTAMP(p), with room for all its digits. A cast may round.
        if [size.name for size in node.to.expressions] != [str(len(value.partition(".")[2]))]:
            raise Unsupported
        return moment(value)
    # SQLite has no dates: there this cast gives the year.
    if isinstance(value, str) and not node.to.expressions and parser.name != "sqlite":
        if to in (_Type.TEXT, _Type.VARCHAR) and parser.name != "tsql":
            return value
        if to is _Type.DATETIME and parser.dialect.datetime_rounds and "." in value:
            raise Unsupported
        if to in _TIMESTAMPS or (to is _Type.DATE and ":" not in value):
            return moment(value)
    raise Unsupported


def _generated(node: exp.Expr, parser: SqlParser) -> Any:
    """rulegen's own spellings of control characters, and of SQLite's dates and tiny numbers."""
    if isinstance(node, exp.DPipe | exp.Add):
        first, *others = values = [_value(part, parser) for part in node.flatten()]
        if all(isinstance(value, str) for value in values):
            return "".join(values)
        if isinstance(first, datetime) and [*map(type, others)] in ([int], [float]):
            return first + timedelta(seconds=others[0])
    elif isinstance(node, exp.Div):
        return float(_value(node.left, parser)) / float(_value(node.right, parser))
    elif isinstance(node, exp.Chr | exp.Anonymous) and len(node.expressions) == 1:
        name = node.name.lower() if isinstance(node, exp.Anonymous) else "nchar"
        argument = _value(node.expressions[0], parser)
        if name == "nchar" and type(argument) is int:
            return chr(argument)
        if name == "unixepoch" and isinstance(argument, str):
            return moment(argument)
    raise Unsupported
