"""Print a `Call`, in any language that writes arithmetic between its operands."""

from collections.abc import Callable, Mapping

from rulegen.ir.expr import Call, ColumnRef, Sql, Term, columns_in
from rulegen.ir.schema import Feature
from rulegen.syntax.wording import column_name, literal

SQL_PATTERNS = {
    "ieee_divide": "{} / {}",
    "is_null": "{} IS NULL",
    "simple_lower": "lower({})",
    "simple_upper": "upper({})",
    "like": "{} LIKE {}",
    "not_like": "{} NOT LIKE {}",
}
_LEVELS = {"+": 1, "-": 1, "*": 2, "/": 2, "ieee_divide": 2}
_ATOM = 3


def call_text(
    term: Term,
    column: Callable[[str, str], str],
    constant: Callable[[str | float], str],
    patterns: Mapping[str, str],
) -> str:
    """Brackets keep the order of every operation, since floats are not associative.

    Args:
        term: A portable call.
        column: Spells a column, given its name and the function that is applied to it.
        constant: Spells a number or a pattern.
        patterns: For each function that is not written `a + b` or `f(a)`, its format string.
    """

    def spell(term: Term, caller: str) -> tuple[str, int]:
        if isinstance(term, ColumnRef):
            return column(term.name, caller), _ATOM
        if not isinstance(term, Call):
            assert isinstance(term, str | float)
            return constant(term), _ATOM
        function, first = term.function, term.arguments[0]
        if function == "not":
            assert isinstance(first, Call)
            function, term = f"not_{first.function}", first
        parts = [spell(argument, function) for argument in term.arguments]
        pattern = patterns.get(function, "")
        if function == "negate":
            pattern = "-{}" if isinstance(first, ColumnRef) else "-({})"
        if function not in _LEVELS or pattern[:1] not in ("", "{"):
            return (pattern or f"{function}({{}})").format(*(text for text, _ in parts)), _ATOM
        level = _LEVELS[function]
        sides = [
            f"({text})" if own < level + side else text for side, (text, own) in enumerate(parts)
        ]
        return (pattern or f"{{}} {function} {{}}").format(*sides), level

    return spell(term, "")[0]


def portable_sql(call: Call, dialect: str | None) -> Sql:
    """A portable call, with a text in standard SQL to name its feature."""
    text = call_text(
        call, lambda name, _: column_name(Feature(name, "text")), literal, SQL_PATTERNS
    )
    return Sql(text, dialect, tuple(sorted(columns_in(call))), call, portable=True)
