"""Rewrites of a plan's expressions that every target shares. None changes a float."""

from collections import Counter
from collections.abc import Callable, Sequence
from itertools import pairwise

from rulegen.ir.expr import LARGEST_EXPONENT, Call, Term, Var, call, case, folder, pairs
from rulegen.ir.intervals import Bounds, bounder
from rulegen.ir.links import largest_sum, plus
from rulegen.lower.terms import Sum, walk

Rewrite = Callable[[Call], Term]


def rewritten(terms: Sequence[Term], *rewrites: Rewrite) -> list[Term]:
    """Each call is rewritten after its arguments. What the terms shared, the results share."""

    def apply(old: Call, arguments: list[Term]) -> Term:
        is_same = all(new is own for new, own in zip(arguments, old.arguments))
        term: Term = old if is_same else call(old.function, *arguments)
        for rewrite in rewrites:
            term = rewrite(term) if isinstance(term, Call) else term
        return term

    return [*map(folder(lambda leaf: leaf, apply), terms)]


def in_plain_arithmetic(terms: Sequence[Term]) -> list[Term]:
    """With no `interpolate`, and with each `exp` kept in range, so that any language's will do."""
    bounds = bounder(_bounds_of)

    def clamp_exponent(term: Call) -> Term:
        if term.function != "exp":
            return term
        [exponent] = term.arguments
        low, high = bounds(exponent)
        if low < -LARGEST_EXPONENT:
            exponent = call("greatest", exponent, -LARGEST_EXPONENT)
        if high > LARGEST_EXPONENT:
            exponent = call("least", exponent, LARGEST_EXPONENT)
        return call("exp", exponent)

    return rewritten(terms, clamp_exponent, _join_knots, _drop_lone_call)


def _bounds_of(variable: Var) -> Bounds:
    assert isinstance(variable, Sum), "Only sums are given to a link."
    # With room for the rounding of the sum.
    largest = largest_sum(variable.model) * (1 + 1e-9)
    return -largest, largest


def _join_knots(term: Call) -> Term:
    if term.function != "interpolate":
        return term
    x, *rest = term.arguments
    knots = pairs([number for number in rest if isinstance(number, float | int)])
    arms: list[tuple[Term, Term]] = [(call("<", x, knots[0][0]), knots[0][1])]
    for (x0, y0), (x1, y1) in pairwise(knots):
        line = plus(call("*", plus(x, -x0), (y1 - y0) / (x1 - x0)), y0)
        arms.append((call("<", x, x1), y0 if y0 == y1 else line))
    return case(arms, knots[-1][1])


def _drop_lone_call(term: Call) -> Term:
    is_lone = term.function in ("sum", "greatest", "least") and not term.arguments[1:]
    return term.arguments[0] if is_lone else term


def as_case(term: Call) -> Term:
    """`best` and `switch`, for languages that choose only by tests."""
    if term.function == "best":
        *others, (_, last) = merits = pairs(term.arguments)
        greatest = call("greatest", *(merit for merit, _ in merits))
        return case([(call("=", merit, greatest), result) for merit, result in others], last)
    if term.function == "switch":
        subject, *arms, last = term.arguments
        return case([(call("=", subject, key), result) for key, result in pairs(arms)], last)
    return term


def mentions(terms: Sequence[Term], inlined: bool = False) -> Counter[int]:
    """How often each call and variable is written, by id, if every repeated one has a name.

    With `inlined`, how often it is written if none has.
    """
    counts = Counter(map(id, terms))
    for term in reversed([*walk(terms)]):
        for argument in term.arguments if isinstance(term, Call) else ():
            counts[id(argument)] += counts[id(term)] if inlined else 1
    return counts


def name_for(term: Term) -> str:
    """A word for a value that has no name of its own."""
    if isinstance(term, Var):
        return term.name
    words = {"exp": "power", "sum": "total", "greatest": "best"}
    return words.get(term.function, "value") if isinstance(term, Call) else "value"
