"""Expressions with each step spelt out, so that a compiler has no room to change a float.

The steps are calls that a language spells in its `calls`, or leaves out if it needs none:
`float` turns a whole number into one, and `rounded` keeps a product from being fused with a sum.
`least` and `greatest` take two numbers, and end with `_integer` if those are whole.
"""

import math
from collections.abc import Container, Sequence
from functools import partial

from rulegen.ir.expr import ARITHMETIC, Call, ColumnRef, Const, Term, Type, call, compute
from rulegen.lower.terms import COMPARISONS, type_of

_OF_FLOATS = frozenset({"divide", "exp", "log"})
_OF_NUMBERS = ARITHMETIC | COMPARISONS | _OF_FLOATS | {"sum", "least", "greatest"}


def spelt_out(term: Term, steps: Container[str], wanted: Type | None = None) -> Term:
    return _as_type(*_typed(term, steps), wanted, steps)


def _typed(term: Term, steps: Container[str]) -> tuple[Term, Type]:
    if isinstance(term, ColumnRef):
        return term, "float"
    if not isinstance(term, Call):
        return term, type_of(term)
    function, typed = term.function, [_typed(each, steps) for each in term.arguments]
    if function not in _OF_NUMBERS:
        return call(function, *(each for each, _ in typed)), typed[0][1]
    is_whole = function not in _OF_FLOATS and all(own == "integer" for _, own in typed)
    type: Type = "integer" if is_whole else "float"
    term = call(function, *(_as_type(*each, type, steps) for each in typed))
    if function in COMPARISONS:
        return term, "boolean"
    if all(isinstance(each, Const | float | int) for each in term.arguments):
        # Go would work constants out exactly, and round only the result.
        return math.nan if (value := compute(term, str)) is None else value, type
    if function in ("least", "greatest"):
        return _in_pairs(function + "_integer" * is_whole, term.arguments), type
    is_fusible = function == "*" and not is_whole and "rounded" in steps
    return call("rounded", term) if is_fusible else term, type


def _as_type(term: Term, own: Type, wanted: Type | None, steps: Container[str]) -> Term:
    if (own, wanted) != ("integer", "float"):
        return term
    if isinstance(number := term.value if isinstance(term, Const) else term, int):
        return float(number)
    return call("float", term) if "float" in steps else term


def _in_pairs(function: str, terms: Sequence[Term]) -> Term:
    if not terms[1:]:
        return terms[0]
    half = len(terms) // 2
    return call(function, *map(partial(_in_pairs, function), (terms[:half], terms[half:])))
