"""Print a `Call`, in any language that writes arithmetic between its operands."""

from collections.abc import Callable, Mapping

from rulegen.ir.expr import Call, ColumnRef, Term

_LEVELS = {"+": 1, "-": 1, "*": 2, "/": 2, "ieee_divide": 2}
_ATOM = 3


def formula_text(
    term: Term,
    column: Callable[[str, str], str],
    number: Callable[[float], str],
    patterns: Mapping[str, str],
) -> str:
    """Brackets keep the order of every operation, since floats are not associative.

    Args:
        term: A portable call.
        column: Spells a column, given its name and the function that is applied to it.
        number: Spells a constant.
        patterns: For each function that is not written `a + b` or `f(a)`, its format string.
    """

    def spell(term: Term, caller: str) -> tuple[str, int]:
        if isinstance(term, ColumnRef):
            return column(term.name, caller), _ATOM
        if not isinstance(term, Call):
            assert isinstance(term, float)
            return number(term), _ATOM
        function = term.function
        parts = [spell(argument, function) for argument in term.arguments]
        pattern = patterns.get(function, "")
        if function == "negate":
            return f"-{parts[0][0]}" if isinstance(
                term.arguments[0], ColumnRef
            ) else f"-({parts[0][0]})", _ATOM
        if function not in _LEVELS or pattern[:1] not in ("", "{"):
            return (pattern or f"{function}({{}})").format(*(text for text, _ in parts)), _ATOM
        level = _LEVELS[function]
        sides = [
            f"({text})" if own < level + side else text for side, (text, own) in enumerate(parts)
        ]
        return (pattern or f"{{}} {function} {{}}").format(*sides), level

    return spell(term, "")[0]
