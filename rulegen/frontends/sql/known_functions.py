"""Describe foreign SQL as calls of the functions that rulegen knows."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from decimal import Decimal

from msgspec.structs import replace
from sqlglot import exp

from rulegen.frontends.logic import AFFIXES, Test, Unsupported, as_like
from rulegen.frontends.sql.literals import literal
from rulegen.frontends.sql.names import NameResolver
from rulegen.ir.expr import Call, ColumnRef, Sql, Term, result_kind, terms_in
from rulegen.ir.schema import Feature
from rulegen.ir.values import MAX_EXACT, CategorySet, Order
from rulegen.syntax.text_functions import case_functions, is_disputed, replacements

MAX_DEPTH = 24
GIVE_TEXT = (exp.Lower, exp.Upper, exp.Trim, exp.Substring, exp.Left, exp.Right, exp.Concat)

ARITHMETIC: dict[type, str] = {
    exp.Add: "+",
    exp.Sub: "-",
    exp.Mul: "*",
    exp.Neg: "negate",
    exp.Abs: "abs",
}
ORDERS: dict[type, Order] = {exp.LT: "<", exp.LTE: "<=", exp.GT: ">", exp.GTE: ">="}
_FUNCTIONS: dict[type, str] = {
    **ARITHMETIC,
    **ORDERS,
    exp.Lower: "lower",
    exp.Upper: "upper",
    exp.Trim: "trim",
    exp.Like: "like",
    exp.ILike: "ilike",
    exp.StartsWith: "startswith",
    exp.EndsWith: "endswith",
    exp.EQ: "=",
    exp.NEQ: "=",
    exp.Not: "not",
}
# Other engines divide whole numbers as integers or as decimals.
_DIVISION = {"duckdb": "ieee_divide", "spark": "/", "bigquery": "/"}
# SQLite changes the case of ASCII letters only. The LIKE of three engines ignores case, and SQL
# with no dialect may be for one of them. Some trim more than spaces, or tell the NULL of a division
# by zero from NaN.
_NOT_PORTABLE = {
    "": {"like"},
    "sqlite": {"lower", "upper", "like"},
    "mysql": {"lower", "upper", "like"},
    "tsql": {"lower", "upper", "like"},
    "bigquery": {"trim"},
    "duckdb": {"trim"},
    "spark": {"/"},
    "trino": {"trim"},
    "clickhouse": {"lower", "upper"},
    # Neither says which letters change case. To Oracle, what is trimmed to nothing is NULL.
    "redshift": {"lower", "upper", "like", "trim"},
    "oracle": {"lower", "upper", "trim"},
}
# Where ILIKE is known to be LIKE between texts in lower case.
_LOWER_IN_ILIKE = {"duckdb": "simple_lower", "postgres": "lower", "spark": "lower"}
# These change how their operand compares, or are not one value.
_NOT_VALUES = (exp.Collate, exp.Any, exp.All, exp.Tuple)


def call_of(node: exp.Expr, names: NameResolver, operands: dict[int, Sql]) -> Call | None:
    """`operands` has, by `id`, the parts of the node that are features in their own right."""
    if not compares_plainly(node):
        return None
    term = _term(node, names, operands, 0)
    return term if isinstance(term, Call) else None


def compares_plainly(node: exp.Expr) -> bool:
    """The answer is kept with the node, which the CASEs of many files may share."""
    if "plain" not in node.meta:
        found = node.find_all(*_NOT_VALUES, exp.DataType)
        node.meta["plain"] = all(
            type(x) is exp.DataType and "BINARY" not in str(x.this) for x in found
        )
    return bool(node.meta["plain"])


def is_portable(call: Call, dialect: str | None) -> bool:
    """Whether `compute` gives what the engine does, on columns of text or float64."""
    if result_kind(call) is None:
        return False
    for term in terms_in(call):
        if isinstance(term, Call) and term.function in _NOT_PORTABLE.get(dialect or "", ()):
            return False
        # In a pattern, a backslash is an escape on some engines.
        if isinstance(term, str) and "\\" in term:
            return False
        # To most engines 1.1 is a decimal, so that 100 * 1.1 is 110. In float64 it is more.
        if isinstance(term, float) and Decimal(term) != Decimal(repr(term)):
            return False
    return True


def with_sql(feature: Feature, sql: Sql, constants: Collection[str] = ()) -> Feature:
    """The feature as this expression, which is compared with `constants` if it is text."""
    # In `a - b IS NULL`, or beside a date, the columns need not be numbers, so it stays SQL.
    call = sql.call
    portable = sql.portable and call is not None and result_kind(call) == feature.kind
    if portable and call and case_functions(call):
        # What PostgreSQL makes of a letter outside ASCII depends on the database's locale.
        by_locale = sql.dialect == "postgres" and replacements(call, constants, "postgres")
        portable = not (by_locale or is_disputed(call, constants))
    return replace(feature, expr=replace(sql, portable=portable))


def texts_by_column(tests: Iterable[Test]) -> defaultdict[str, set[str]]:
    found = defaultdict[str, set[str]](set)
    for test in tests:
        if test.kind == "text" and isinstance(test.passing, CategorySet):
            found[test.column].update(map(str, test.passing.members))
    return found


def _term(node: exp.Expr, names: NameResolver, operands: dict[int, Sql], depth: int) -> Term:
    node = node.unnest()
    if known := operands.get(id(node)):
        return known.call or known
    if isinstance(node, exp.Column) and (name := names.of(node)) is not None:
        return ColumnRef(name)
    try:
        value = literal(node, names.parser)
        if isinstance(value, str) or (type(value) in (int, float) and abs(value) < MAX_EXACT):
            return value if isinstance(value, str) else float(value)
    except Unsupported:
        pass
    function, parts = _parts(node, names.parser.name)
    call = None
    if function and depth <= MAX_DEPTH:
        arguments = tuple([_term(part, names, operands, depth + 1) for part in parts])
        call = _with_like(Call(function, arguments))
    if call is None:
        sql = Sql(names.parser.sql_of(node), names.parser.name)
        is_cast = isinstance(node, exp.Cast) and node.to.is_type("text", "varchar")
        return Call("text", (sql,)) if is_cast or isinstance(node, GIVE_TEXT) else sql
    negated = isinstance(node, exp.NEQ) or node.args.get("negate")
    return Call("not", (call,)) if negated else call


def without_ilike(call: Call, dialect: str | None) -> Call:
    """The two differ on CHAR(n), whose padding ILIKE sees and `lower` does not."""
    match call:
        case Call("not", (Call() as test,)):
            return Call("not", (without_ilike(test, dialect),))
        case Call("ilike", (ColumnRef() as column, str(text))) if text.isascii():
            if lower := _LOWER_IN_ILIKE.get(dialect or ""):
                return Call("like", (Call(lower, (column,)), text.lower()))
    return call


def _with_like(call: Call) -> Call | None:
    """A test of part of a text as LIKE, or None if it cannot be."""
    match call:
        case Call(name, (subject, str(text))) if name in AFFIXES and (like := as_like(name, text)):
            return Call("like", (subject, like))
    return None if call.function in AFFIXES else call


def _parts(node: exp.Expr, dialect: str | None) -> tuple[str | None, list[exp.Expr]]:
    if isinstance(node, exp.In) and node.expressions:
        return "in", [node.this, *node.expressions]
    if isinstance(node, exp.Between) and not node.args.get("symmetric"):
        return "between", [node.this, node.args["low"], node.args["high"]]
    if isinstance(node, exp.Is) and isinstance(node.expression, exp.Null):
        return "is_null", [node.this]
    if isinstance(node, exp.Div):
        return _DIVISION.get(dialect or ""), [node.this, node.expression]
    if isinstance(node, exp.Trim) and (node.expression or node.args.get("position")):
        return None, []
    function = _FUNCTIONS.get(type(node))
    if function in ("lower", "upper") and dialect in ("duckdb", "trino"):
        function = f"simple_{function}"
    return function, [part for part in (node.this, node.expression) if part]
