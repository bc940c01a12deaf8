"""Expressions: what features test, what cleaning does, and how sums become outputs.

Every target gives the functions in `FUNCTIONS` exactly the meaning that is stated there. Anything
else is foreign SQL, which only a database can evaluate.
"""

import math
import operator
from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from fnmatch import fnmatchcase
from functools import reduce
from typing import Any, Literal, TypeVar

from msgspec import Struct

# A value as value sets hold it, so a date is seconds since 1970.
Scalar = str | float
Type = Literal["float", "integer", "text", "boolean"]
Result = TypeVar("Result")

# `exp` is given nothing further from 0, since SQL engines raise if it overflows or underflows.
LARGEST_EXPONENT = 700.0


class _Expression(
    Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True, tag_field="op"
):
    pass


class ColumnRef(_Expression, frozen=True, tag="column"):
    name: str


class Var(_Expression, frozen=True, tag="variable"):
    """A value that is worked out elsewhere, such as a model's score."""

    name: str
    type: Type = "float"


class Const(_Expression, frozen=True, tag="constant"):
    """An answer, which keeps its type. None is no answer."""

    value: str | bool | int | float | None


class Call(_Expression, frozen=True, dict=True, tag="call"):
    """One of `FUNCTIONS`, or a test in foreign SQL that rulegen can reason about.

    Those tests are `like`, `ilike`, `in`, `between`, `is_null`, `not`, `=`, `<`, `<=`, `>`, `>=`.
    """

    function: str
    arguments: tuple["Term", ...]


class Sql(_Expression, frozen=True, tag="sql"):
    """Foreign SQL, and the columns that it reads. `dialect` is None for standard SQL.

    A value that Python rules derive has the dialect "python", and is always portable.

    call: its structure, where that is known.
    portable: `call` says exactly what it computes, so every target can compute it.
    written: its structure as it was written, where `call` is the same only on plain text.
    """

    text: str
    dialect: str | None = None
    columns: tuple[str, ...] = ()
    call: Call | None = None
    portable: bool = False
    written: Call | None = None


# A feature's value: its own column cleaned by calls (see `cleaning_steps.py`), or foreign SQL.
Expr = ColumnRef | Sql | Call
Term = ColumnRef | Var | Const | Sql | Call | str | float

MAX_TERMS = 150
ARITHMETIC = frozenset({"+", "-", "*", "/", "ieee_divide", "negate", "abs"})
TEXT_FUNCTIONS = frozenset({"lower", "upper", "simple_lower", "simple_upper", "trim", "strip"})
_LIKE_TO_GLOB = str.maketrans({"%": "*", "_": "?", "*": "[*]", "?": "[?]", "[": "[[]"})


def terms_in(term: Term) -> Iterator[Term]:
    """The term and all of its arguments, in preorder."""
    stack = [term]
    while stack:
        yield (term := stack.pop())
        if isinstance(term, Call):
            stack += reversed(term.arguments)


def columns_in(term: Term) -> set[str]:
    return {each.name for each in terms_in(term) if isinstance(each, ColumnRef)}


def call(function: str, *arguments: Term) -> Call:
    return Call(function, arguments)


def case(arms: Sequence[tuple[Term, Term]], rest: Term) -> Term:
    """The result of the first test that holds, or else `rest`."""
    return call("case", *(term for arm in arms for term in arm), rest) if arms else rest


def picked(position: Term, results: Sequence[Term]) -> Term:
    """The result at this position."""
    arms = (term for at, result in enumerate(results[:-1]) for term in (Const(at), result))
    return call("switch", position, *arms, results[-1])


def folder(
    leaf: Callable[[Any], Result], apply: Callable[[Call, list[Result]], Result]
) -> Callable[[Term], Result]:
    """A function that works a term out from its leaves up, and a shared call only once."""
    # The call is kept so that its id stays its own.
    done: dict[int, tuple[Call, Result]] = {}

    def fold(term: Term) -> Result:
        if not isinstance(term, Call):
            return leaf(term)
        if id(term) not in done:
            done[id(term)] = term, apply(term, [*map(fold, term.arguments)])
        return done[id(term)][1]

    return fold


def computer(value_of: Callable[[Any], Any]) -> Callable[[Term], Any]:
    """Works terms out, given each column's or variable's value: text, a float or None."""

    def leaf(term: Term) -> Any:
        if isinstance(term, ColumnRef | Var):
            return value_of(term)
        return term.value if isinstance(term, Const) else term

    def apply(term: Call, values: list[Any]) -> Any:
        if term.function not in _TAKE_MISSING and None in values:
            return None
        return FUNCTIONS[term.function](*values)

    return folder(leaf, apply)


def compute(term: Term, cell: Callable[[str], Any]) -> Any:
    """The value of one term, given that of each name in it."""
    return computer(lambda named: cell(named.name))(term)


def pairs(items: Sequence[Result]) -> list[tuple[Result, Result]]:
    """Arguments two at a time, as `case`, `best`, `interpolate` and `recode` take them."""
    return list(zip(items[::2], items[1::2]))


def _case(*arguments: Any) -> Any:
    return next((result for test, result in pairs(arguments) if test), arguments[-1])


def _interpolate(x: float, *knots: float) -> float:
    passed = bisect_right(knots[::2], x)
    if passed in (0, len(knots) // 2):
        return knots[-1 if passed else 1]
    x0, y0, x1, y1 = knots[2 * passed - 2 : 2 * passed + 2]
    return (y1 - y0) / (x1 - x0) * (x - x0) + y0


def _ieee_divide(top: float, bottom: float) -> float:
    return top / bottom if bottom else top * math.copysign(math.inf, bottom)


def as_glob(pattern: str) -> str:
    """A LIKE pattern that has no escape character, as `fnmatch` and SQLite's GLOB take it."""
    return pattern.translate(_LIKE_TO_GLOB)


# A function of a missing value is missing, except for `_TAKE_MISSING`.
FUNCTIONS: dict[str, Callable[..., Any]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    # Missing where it divides by 0.
    "/": lambda top, bottom: top / bottom if bottom else None,
    "ieee_divide": _ieee_divide,
    "negate": operator.neg,
    "abs": abs,
    # These use Unicode's full case mappings, and `simple_` those of one letter to one.
    "lower": str.lower,
    "upper": str.upper,
    "simple_lower": lambda text: "".join(letter.lower()[0] for letter in text),
    "simple_upper": lambda text: "".join(x if x.upper()[1:] else x.upper() for x in text),
    "like": lambda text, pattern: fnmatchcase(text, as_glob(pattern)),
    "not": operator.not_,
    "strip": str.strip,
    # Only U+0020.
    "trim": lambda text: text.strip(" "),
    "is_null": lambda value: value is None,
    # The rest turn sums into outputs. They meet no NaN. `divide` meets a divisor of 0 only in an
    # arm of a `case` that is not taken.
    "divide": _ieee_divide,
    "sum": lambda *terms: reduce(operator.add, terms),
    "exp": lambda x: math.exp(min(max(x, -LARGEST_EXPONENT), LARGEST_EXPONENT)),
    "log": math.log,
    "greatest": lambda *terms: max(terms),
    "least": lambda *terms: min(terms),
    # x, then ascending (x, y) knots, which are joined by straight lines and flat beyond the ends.
    "interpolate": _interpolate,
    "=": operator.eq,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    # Pairs of a test and its result, then the result if no test holds.
    "case": _case,
    # Pairs of a number and its result. Of numbers that tie for greatest, the first wins.
    "best": lambda *arguments: max(pairs(arguments), key=operator.itemgetter(0))[1],
    # A number, pairs of a number and its result, then the result if none of those equals it.
    "switch": lambda x, *rest: next((result for key, result in pairs(rest) if key == x), rest[-1]),
}
_TAKE_MISSING = frozenset({"is_null", "case", "best", "switch"})
_BINARY = frozenset({"+", "-", "*", "/", "ieee_divide"})


def result_kind(call: Call) -> Literal["number", "text", "boolean"] | None:
    """What a call gives, if `compute` can work it out; None if it cannot."""
    match call:
        case Call("is_null", (ColumnRef(),)) | Call("like", (ColumnRef(), str())):
            return "boolean"
        case Call("like", (Call() as subject, str())):
            return "boolean" if result_kind(subject) == "text" else None
        case Call("not", (Call("like") as test,)):
            return result_kind(test)
    functions = TEXT_FUNCTIONS if call.function in TEXT_FUNCTIONS else ARITHMETIC
    for count, term in enumerate(terms_in(call)):
        if isinstance(term, Call):
            arity = 2 if term.function in _BINARY else 1
            fits = term.function in functions and len(term.arguments) == arity
        else:
            fits = isinstance(term, ColumnRef) or (type(term) is float and functions is ARITHMETIC)
        if not fits or count > MAX_TERMS:
            return None
    return "text" if functions is TEXT_FUNCTIONS else "number"


def reads_text(call: Call) -> bool:
    """Whether the columns of a portable call hold text, and not numbers."""
    return call.function not in (*ARITHMETIC, "is_null")
