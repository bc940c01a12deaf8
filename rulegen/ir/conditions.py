"""Conditions: AND/OR trees over value sets, with negation pushed into the sets.

A condition is true or false on every row; there is no third value. Functions may recurse on a
condition, since `validate` limits its nesting to MAX_NESTING.
"""

from collections.abc import Callable, Iterable, Iterator

from msgspec import Struct

from rulegen.ir.comparisons import count_comparisons
from rulegen.ir.values import ValueSet

MAX_NESTING = 64


class In(Struct, frozen=True, gc=False):
    feature: str
    values: ValueSet


class And(Struct, frozen=True, gc=False):
    parts: tuple["Condition", ...]


class Or(Struct, frozen=True, gc=False):
    parts: tuple["Condition", ...]


Condition = In | And | Or

ALWAYS = And(())
NEVER = Or(())


def all_of(parts: Iterable[Condition]) -> Condition:
    """The conjunction, flattened, with one test a feature and constants folded."""
    return _join(And, parts)


def any_of(parts: Iterable[Condition]) -> Condition:
    """The disjunction, flattened, with one test a feature and constants folded."""
    return _join(Or, parts)


def _join(kind: type[And] | type[Or], parts: Iterable[Condition]) -> Condition:
    conjunction = kind is And
    decisive = NEVER if conjunction else ALWAYS
    tests: dict[str, list[ValueSet]] = {}
    order: dict[str | And | Or, None] = {}
    for part in parts:
        for piece in part.parts if isinstance(part, kind) else (part,):
            if isinstance(piece, In):
                tests.setdefault(piece.feature, []).append(piece.values)
                order[piece.feature] = None
            elif piece.parts:
                order[piece] = None
            else:
                return decisive
    kept: list[Condition] = []
    for item in order:
        if not isinstance(item, str):
            kept.append(item)
            continue
        sets = tests[item]
        # In pairs, so that a long chain on one feature is not quadratic.
        while len(sets) > 1:
            paired = [a & b if conjunction else a | b for a, b in zip(sets[::2], sets[1::2])]
            sets = paired + sets[2 * len(paired) :]
        if sets[0].empty if conjunction else sets[0].full:
            return decisive
        if not (sets[0].full or sets[0].empty):
            kept.append(In(item, sets[0]))
    return kept[0] if len(kept) == 1 else kind(tuple(kept))


def negate(condition: Condition) -> Condition:
    """True on exactly the other rows, missing values included (unlike SQL's NOT)."""
    if isinstance(condition, In):
        return In(condition.feature, ~condition.values)
    parts = tuple(map(negate, condition.parts))
    return Or(parts) if isinstance(condition, And) else And(parts)


def alternatives(condition: Condition) -> tuple[Condition, ...]:
    return condition.parts if isinstance(condition, Or) else (condition,)


def conjuncts(condition: Condition) -> tuple[Condition, ...]:
    return condition.parts if isinstance(condition, And) else (condition,)


def tests_of(condition: Condition) -> Iterator[In]:
    stack = [condition]
    while stack:
        item = stack.pop()
        if isinstance(item, In):
            yield item
        else:
            stack += reversed(item.parts)


def map_tests(condition: Condition, change: Callable[[In], Condition]) -> Condition:
    """The condition with each test replaced, and simplified again."""
    if isinstance(condition, In):
        return change(condition)
    return _join(type(condition), (map_tests(part, change) for part in condition.parts))


def count_tests(condition: Condition) -> int:
    if isinstance(condition, In):
        return count_comparisons(condition.values)
    return sum(map(count_tests, condition.parts))


def nesting(condition: Condition) -> int:
    """Levels of AND and OR. Safe on a condition of any depth."""
    levels, level = 0, [condition]
    while level := [part for item in level if not isinstance(item, In) for part in item.parts]:
        levels += 1
    return levels
