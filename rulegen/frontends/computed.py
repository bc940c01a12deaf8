"""What code that adds up points computes, as terms in one spelling, whatever its language."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial, reduce
from itertools import chain
from typing import NamedTuple

from rulegen.frontends.logic import FLIPPED, Formula
from rulegen.ir.expr import LARGEST_EXPONENT, Call, Const, Term, Var, call, pairs
from rulegen.ir.links import negative
from rulegen.ir.tree import Answer, Node

NOTHING = Const(None)
_CLAMPS = {"least": LARGEST_EXPONENT, "greatest": -LARGEST_EXPONENT}


class ReadsRow(Exception):
    """An expression that needs a column's value, and so is no formula over sums."""


class Branches(Var, frozen=True, eq=False, kw_only=True):
    """A choice by tests of the row. The last of its results is for rows that pass none.

    `arms` has the span of each result, and its reason if it is an override.
    """

    whens: tuple[Formula, ...]
    results: tuple[Term, ...]
    arms: tuple[Node, ...]
    line: int


class When(NamedTuple):
    """A test of the row or of the sums, and what it leads to."""

    test: Formula | Call
    result: Term
    node: Node = Node()


class Returned(NamedTuple):
    """One value that the code gives, with its key or alias."""

    name: Answer | None
    term: Term
    line: int


def apply(function: str, *arguments: Term) -> Term:
    """A call, in the one form that stands for all those that give the same float."""
    if function == "case":
        return _decided(Call(function, arguments))
    if function == "best":
        return Call(function, arguments)
    parts = tuple(map(as_number, arguments))
    match function, parts:
        case "sum", _:
            return reduce(partial(apply, "+"), parts)
        case "negate", (operand,):
            return -operand if isinstance(operand, float) else negative(operand)
        case "-", (left, right):
            return call("+", left, apply("negate", right))
        case ("*", (operand, 1.0)) | ("*", (1.0, operand)) | ("divide", (operand, 1.0)):
            return operand
        case "*", (float(number), Call() | Var() as operand):
            return call("*", operand, number)
        case "exp", (Call("least" | "greatest" as clamp, (operand, limit)),) if (
            limit == _CLAMPS[clamp]
        ):
            return apply("exp", operand)
        case "greatest" | "least", (operand,):
            return operand
        case "greatest", _:
            return call("greatest", *(x for part in parts for x in _spread(part, "greatest")))
        case "<" | "<=" as order, (left, right):
            return call(FLIPPED[order], right, left)
    return Call(function, parts)


def as_number(term: Term) -> Term:
    match term:
        case Const(int() | float() as number) if type(number) is not bool and abs(number) < 1e300:
            return float(number)
    return term


def _spread(term: Term, function: str) -> tuple[Term, ...]:
    return term.arguments if isinstance(term, Call) and term.function == function else (term,)


def _decided(choice: Call) -> Term:
    """`best`, if the choice looks for the greatest of some numbers."""
    *arms, rest = (*choice.arguments[:-1], *_spread(choice.arguments[-1], "case"))
    match arms[0]:
        case Call("=", (_, Call("greatest", merits))) as first:
            if arms[::2] == [call("=", merit, first.arguments[1]) for merit in merits[:-1]]:
                return call("best", *chain.from_iterable(zip(merits, [*arms[1::2], rest])))
    return call("case", *arms, rest)


def choose(arms: Sequence[When], rest: Term, node: Node, line: int) -> Term:
    """The result of the first arm whose test holds, or else `rest`, which `node` describes."""
    arms = [*arms]
    while arms:
        of_sums, start = isinstance(arms[-1].test, Call), len(arms) - 1
        while start and isinstance(arms[start - 1].test, Call) == of_sums:
            start -= 1
        tests, results, nodes = zip(*arms[start:])
        if of_sums:
            rest = apply("case", *chain.from_iterable(zip(tests, results)), rest)
        else:
            rest = Branches(
                "points", whens=tests, results=(*results, rest), arms=(*nodes, node), line=line
            )
        arms, node = arms[:start], Node()
    return rest


def with_results(term: Term, change: Callable[[Term], Term]) -> Term:
    """The same choices, with each final result changed. A shared result stays shared."""
    done: dict[int, Term] = {}

    def changed(part: Term) -> Term:
        if id(part) in done:
            return done[id(part)]
        if isinstance(part, Branches):
            results = tuple(map(changed, part.results))
            new: Term = Branches(
                part.name, whens=part.whens, results=results, arms=part.arms, line=part.line
            )
            new = results[0] if all(each is results[0] for each in results) else new
        elif isinstance(part, Call) and part.function == "case":
            arms = ((test, changed(result)) for test, result in pairs(part.arguments))
            new = apply("case", *chain.from_iterable(arms), changed(part.arguments[-1]))
        else:
            new = change(part)
        done[id(part)] = new
        return new

    return changed(term)


def in_preorder(term: Term) -> Iterator[tuple[Term, Node, int]]:
    """Nested branches and their results, each with its arm and the line of the nearest choice."""
    stack = [(term, Node(), term.line if isinstance(term, Branches) else 1)]
    while stack:
        yield (entry := stack.pop())
        if isinstance(part := entry[0], Branches):
            stack += ((x, arm, part.line) for x, arm in zip(part.results[::-1], part.arms[::-1]))


def results_in(term: Term) -> list[Term]:
    return [part for part, _, _ in in_preorder(term) if not isinstance(part, Branches)]
