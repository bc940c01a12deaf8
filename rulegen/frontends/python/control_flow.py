"""Statements that may fall through, as a tree in which no answer is written twice.

    if a:                       a and b: 1
        if b: return 1    ->    c: 2
    if c: return 2

An `if` stays a subtree when it always answers, or when no later statement can take its rows.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from rulegen.errors import RulegenError
from rulegen.frontends.logic import Formula, Lowering, as_written, lower
from rulegen.ir.builder import LinkedNode, leaf, split
from rulegen.ir.conditions import (
    ALWAYS,
    NEVER,
    And,
    Condition,
    In,
    all_of,
    any_of,
    negate,
    tests_of,
)
from rulegen.ir.tree import Node, Span

MAX_JOINED_TESTS = 500_000


class Branch(NamedTuple):
    test: Formula
    body: Sequence["Statement"]
    span: Span


class Choice(NamedTuple):
    """An `if` with its `elif`s and its `else`."""

    branches: Sequence[Branch]
    otherwise: Sequence["Statement"]


# A leaf stands for `return`.
Statement = Node | Choice


class _Arm(NamedTuple):
    """If `falls`, some of the rows that the arm takes get no answer from it."""

    condition: Condition
    then: "Node | list[_Arm]"
    span: Span
    falls: bool = False


class ControlFlow:
    """Its recursion follows indentation, which Python limits to 100 levels."""

    def __init__(self, lowering: Lowering) -> None:
        self.lowering = lowering
        self.budget = MAX_JOINED_TESTS

    def build(self, statements: Sequence[Statement]) -> LinkedNode:
        return _linked(self._arms(statements), None)

    def _arms(self, statements: Sequence[Statement]) -> list[_Arm]:
        """First match wins, and a row that matches none falls through."""
        backwards: list[_Arm] = []
        # Between them these hold for every row that a later statement might answer.
        later: list[Condition] = []
        for statement in reversed(statements):
            if isinstance(statement, Node):
                arms = [_Arm(ALWAYS, statement, statement.span or Span(1))]
            else:
                arms = [*map(self._arm, statement.branches), *self._arms(statement.otherwise)]
            if later and any(arm.falls for arm in arms):
                union = any_of(later)
                later = [union if isinstance(union, In) else ALWAYS]
                arms = list(self._flattened(arms, later[0]))
            backwards += reversed(arms)
            later += [arm.condition for arm in arms]
        arms = backwards[::-1]
        last = next((at for at, arm in enumerate(arms) if arm.condition == ALWAYS), len(arms))
        return arms[: last + 1]

    def _arm(self, branch: Branch) -> _Arm:
        arms = self._arms(branch.body)
        falls = not arms or arms[-1].condition != ALWAYS or any(arm.falls for arm in arms)
        return _Arm(lower(branch.test, self.lowering), arms, branch.span, falls)

    def _flattened(self, arms: list[_Arm], later: Condition) -> Iterator[_Arm]:
        """Arms that leave alone the rows that would fall through to an answer in `later`."""
        not_entered: Condition = ALWAYS
        for arm in arms:
            if isinstance(arm.then, list) and arm.falls and all_of([arm.condition, later]) != NEVER:
                entered = all_of([not_entered, arm.condition])
                for inner in self._flattened(arm.then, ALWAYS):
                    yield self._within(entered, inner)
                not_entered = all_of([not_entered, negate(arm.condition)])
                self._spend(not_entered)
            else:
                yield self._within(not_entered, arm)

    def _within(self, outer: Condition, arm: _Arm) -> _Arm:
        if outer == ALWAYS:
            return arm
        joined = all_of([outer, arm.condition])
        self._spend(joined)
        sample = next(tests_of(And((arm.condition, outer))), None)
        return arm._replace(
            condition=as_written(joined, sample, arm.span.line) if sample else joined
        )

    def _spend(self, condition: Condition) -> None:
        self.budget -= sum(1 for _ in tests_of(condition))
        if self.budget < 0:
            raise RulegenError(
                f"Its if statements fall through in so many ways that the rules would need over "
                f"{MAX_JOINED_TESTS:,} tests. End the inner ones with an else."
            )


def _linked(then: Node | list[_Arm], span: Span | None) -> LinkedNode:
    if not isinstance(then, list):
        return LinkedNode(replace(then, span=span))
    if then and then[0].condition == ALWAYS:
        return _linked(then[0].then, span or then[0].span)
    arms = [(arm.condition, _linked(arm.then, arm.span)) for arm in then]
    return split(arms, leaf(None), Node(span=span))
