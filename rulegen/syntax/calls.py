"""The one printer of expressions, for any language that writes arithmetic between its operands."""

from collections.abc import Callable, Mapping, Sequence

from rulegen.ir.expr import Call, ColumnRef, Sql, Term, columns_in
from rulegen.ir.schema import Feature
from rulegen.syntax.indenting import Text, filled, joined, laid_out
from rulegen.syntax.wording import column_name, literal

SQL_PATTERNS = {
    "ieee_divide": "{} / {}",
    "is_null": "{} IS NULL",
    "simple_lower": "lower({})",
    "simple_upper": "upper({})",
    "like": "{} LIKE {}",
    "not_like": "{} NOT LIKE {}",
}
_SYMBOLS = {"divide": "/", "sum": "+"}
_LEVELS = {
    **dict.fromkeys(["=", "<", "<=", ">", ">="], 0),
    **dict.fromkeys(["+", "-", "sum"], 1),
    **dict.fromkeys(["*", "/", "ieee_divide", "divide"], 2),
}
_ATOM = 3


def spell(
    term: Term,
    atom: Callable[[Term, Call | None], Text | None],
    patterns: Mapping[str, str],
    depth: int = 0,
) -> Text:
    """Brackets keep the order of every operation, since floats are not associative.

    Args:
        term: The expression.
        atom: Spells a term whole, given the call that it is an argument of. It must do so for all
            but calls, and for those it may give None.
        patterns: For each function that is not written `a + b` or `f(a, b)`, its format string. A
            single `{}` takes all the arguments.
        depth: For gofmt's spacing, 1 at the top of a statement: operators any deeper have none.
    """

    def level_of(term: Term) -> int:
        is_infix = isinstance(term, Call) and patterns.get(term.function, "")[:1] in ("", "{")
        return _LEVELS.get(term.function, _ATOM) if isinstance(term, Call) and is_infix else _ATOM

    def depth_of(term: Call, place: int, depth: int) -> int:
        level, own = level_of(term), level_of(term.arguments[place])
        if level == _ATOM:
            return max(1, depth - (term.function == "negate")) + (len(term.arguments) > 1)
        is_bracketed = own < level + (place > 0) or _is_minus_minus(term, place)
        return depth + (not is_bracketed and (place > 0 or own != level))

    def with_level(term: Term, caller: Call | None, depth: int) -> tuple[Text, int]:
        if (text := atom(term, caller)) is not None:
            return text, _ATOM
        assert isinstance(term, Call)
        function, first = term.function, term.arguments[0]
        if function == "not":
            assert isinstance(first, Call)
            function, term = f"not_{first.function}", first
        parts = [
            with_level(argument, term, depth and depth_of(term, place, depth))
            for place, argument in enumerate(term.arguments)
        ]
        pattern = patterns.get(function, "")
        if function == "negate":
            # Two minus signs would start a comment in SQL.
            is_bare = parts[0][1] == _ATOM and not isinstance(first, float | Call)
            pattern = "-{}" if is_bare else "-({})"
        if function not in _LEVELS or pattern[:1] not in ("", "{"):
            return _applied(pattern or f"{function}({{}})", [text for text, _ in parts]), _ATOM
        level = _LEVELS[function]
        sides = [
            ["(", text, ")"]
            if own < level + (place > 0) or (depth and _is_minus_minus(term, place))
            else text
            for place, (text, own) in enumerate(parts)
        ]
        symbol = _SYMBOLS.get(function, function)
        if depth > 1 and level:
            return joined(pattern.strip("{} ") or symbol, sides), level
        return filled(pattern, *sides) if pattern else joined(f" {symbol} ", sides), level

    return with_level(term, None, depth)[0]


def _is_minus_minus(term: Call, place: int) -> bool:
    """Whether this argument would follow a minus sign with another."""
    first = term.arguments[place]
    while isinstance(first, Call) and first.function in _LEVELS:
        first = first.arguments[0]
    is_negative = first.function == "negate" if isinstance(first, Call) else str(first)[0] == "-"
    return (term.function, place) == ("-", 1) and is_negative


def _applied(pattern: str, arguments: Sequence[Text]) -> Text:
    if pattern.count("{}") == len(arguments):
        return filled(pattern, *arguments)
    return filled(pattern, joined(", ", arguments))


def call_text(
    term: Term,
    column: Callable[[str, str], str],
    constant: Callable[[str | float], str],
    patterns: Mapping[str, str],
    depth: int = 0,
) -> str:
    """A portable call. `column` is given a column's name and the function that is applied to it."""

    def atom(term: Term, caller: Call | None) -> str | None:
        if isinstance(term, ColumnRef):
            return column(term.name, caller.function if caller else "")
        return constant(term) if isinstance(term, str | float) else None

    return laid_out(spell(term, atom, patterns, depth))


def portable_sql(call: Call, dialect: str | None) -> Sql:
    """A portable call, with a text in standard SQL to name its feature."""
    text = call_text(
        call, lambda name, _: column_name(Feature(name, "text")), literal, SQL_PATTERNS
    )
    return Sql(text, dialect, tuple(sorted(columns_in(call))), call, portable=True)
