"""Decide whether two trees agree, by walking them together.

This is the one proof of equality: the redundant-test pass, the self-check and `diff` all use it.
"""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

from rulegen.ir.binary import GAP, BinaryNode, Leaf, Subtree, preorder, to_binary
from rulegen.ir.conditions import ALWAYS, Condition, In, Or, alternatives, negate
from rulegen.ir.model import Model
from rulegen.ir.values import size
from rulegen.solver.clauses import ClauseIndex
from rulegen.solver.examples import Value, example_row
from rulegen.solver.path import LARGE_SET, Box, truth_in_box
from rulegen.solver.search import Solver


class ArmIndex:
    """An arm and those that follow it when each fails, indexed by what makes them fail."""

    def __init__(self, subtree: Subtree) -> None:
        self.places: dict[BinaryNode, int] = {}
        self._owners: list[Subtree] = []
        self._failures = ClauseIndex()
        while isinstance(subtree, BinaryNode):
            for way in alternatives(subtree.condition):
                self._failures.push(alternatives(negate(way)))
                self._owners.append(subtree)
            self.places[subtree] = len(self._owners)
            subtree = subtree.no
        self._owners.append(subtree)

    def next_possible(self, after: BinaryNode, box: Box) -> Subtree:
        failing, features = 0, self._failures.features
        for name in box.keys() & features.keys():
            failing |= features[name].outcomes(box[name])[0]
        failing >>= self.places[after]
        lowest_clear_bit = ~failing & (failing + 1)
        return self._owners[self.places[after] + lowest_clear_bit.bit_length() - 1]


Agree = Callable[[Leaf, Leaf], bool]
# Of two different tests, whether to follow the second tree's first.
SecondFirst = Callable[[BinaryNode, BinaryNode], bool]
# A place in each tree, and the step that leads there.
_Step = tuple[Subtree, Subtree, Condition, bool]

# After passing over this many arms in a row, it pays to index the rest.
_FEW_ARMS = 8
# After this many questions that the solver could not answer, callers give up on the rest.
MOST_UNDECIDED = 1_000


class EquivalenceChecker:
    def __init__(self, solver: Solver) -> None:
        self.solver = solver
        self._arms: dict[BinaryNode, ArmIndex] = {}

    def disagreements(
        self,
        first: Subtree,
        second: Subtree,
        agree: Agree,
        most_steps: float = math.inf,
        second_first: SecondFirst = lambda one, other: False,
    ) -> Iterator[tuple[Leaf, Leaf] | None]:
        """Each pair that does not agree, with the search at its rows; None for one left undecided.

        A caller that stops early rewinds the search itself.
        """
        solver = self.solver
        start = len(solver.steps)
        stack: list[tuple[int, _Step]] = [(start, (first, second, ALWAYS, True))]
        while stack:
            length, (one, other, condition, holds) = stack.pop()
            if isinstance(one, Leaf) and isinstance(other, Leaf) and agree(one, other):
                continue
            if (most_steps := most_steps - 1) < 0:
                yield None
                break
            solver.rewind(length)
            solver.push(condition, holds)
            if not _same_test(one, other):
                solver.update()
                if solver.blocked:
                    continue
                one, other = self._first_open(one), self._first_open(other)
            if isinstance(one, BinaryNode) or isinstance(other, BinaryNode):
                for way in self._branches(one, other, second_first):
                    stack.append((length + 1, way))
            elif not agree(one, other) and (found := solver.has_rows()) is not False:
                yield (one, other) if found else None
        solver.rewind(start)

    def _branches(
        self, one: Subtree, other: Subtree, second_first: SecondFirst
    ) -> tuple[_Step, ...]:
        if isinstance(one, BinaryNode) and isinstance(other, BinaryNode):
            if (test := one.condition) == other.condition:
                return (one.no, other.no, test, False), (one.yes, other.yes, test, True)
            if self._is_dead(one):
                return ((one.no, other, ALWAYS, True),)
            if self._is_dead(other):
                return ((one, other.no, ALWAYS, True),)
            leader: Subtree = other if second_first(one, other) else one
        elif self.solver.has_rows() is False:
            # Against a leaf, nothing else would notice that a long list has no rows left.
            return ()
        else:
            leader = one if isinstance(one, BinaryNode) else other
        assert isinstance(leader, BinaryNode)
        test = leader.condition
        if leader is one:
            return (leader.no, other, test, False), (leader.yes, other, test, True)
        return (one, leader.no, test, False), (one, leader.yes, test, True)

    def _is_dead(self, split: BinaryNode) -> bool:
        """Whether clauses rule the arm out. It only saves work, so large sets are left alone."""
        test = split.condition
        cheap = not isinstance(test, In) or size(test.values) < LARGE_SET
        return bool(self.solver.live) and cheap and self.solver.allows(test) is False

    def _first_open(self, subtree: Subtree) -> Subtree:
        """Go down past every test that the box settles."""
        box, passed_over = self.solver.box, 0
        while isinstance(subtree, BinaryNode):
            outcome = truth_in_box(subtree.condition, box)
            if outcome is None:
                break
            passed_over = 0 if outcome else passed_over + 1
            if passed_over < _FEW_ARMS:
                subtree = subtree.yes if outcome else subtree.no
                continue
            if subtree not in self._arms:
                arms = ArmIndex(subtree)
                self._arms.update(dict.fromkeys(arms.places, arms))
            subtree = self._arms[subtree].next_possible(subtree, box)
        return subtree


def _same_test(one: Subtree, other: Subtree) -> bool:
    return (
        isinstance(one, BinaryNode)
        and isinstance(other, BinaryNode)
        and one.condition == other.condition
    )


class Verdict(NamedTuple):
    """`equal` is None if the solver ran out of budget. If it is False, they differ on `row`."""

    equal: bool | None
    row: dict[str, Value] | None = None


def check_equivalence(old: Model, new: Model, output: str, budget: int) -> Verdict:
    """Whether a rewritten tree gives the same `output` on every row that the old model covers."""

    def agree(before: Leaf, after: Leaf) -> bool:
        filled = old.assumptions.gaps_filled and before.outcome == GAP
        return filled or before.outcome == after.outcome

    solver, undecided = Solver(old.assumptions, budget), 0
    roots = to_binary(old, output), to_binary(new, output)
    for pair in tree_disagreements(*roots, solver, agree):
        if pair and (box := solver.sample(tidy=False)) is not None:
            return Verdict(False, example_row(box, (old.schema[name] for name in box)))
        if (undecided := undecided + 1) == MOST_UNDECIDED:
            break
    return Verdict(None if undecided else True)


def tree_disagreements(
    first: Subtree, second: Subtree, solver: Solver, agree: Agree
) -> Iterator[tuple[Leaf, Leaf] | None]:
    """The disagreeing leaves of two whole trees, whose tests are lined up as in a text diff."""
    first, second = _split_ors(first), _split_ors(second)
    in_first, in_second = _places(first), _places(second)

    def second_first(one: BinaryNode, other: BinaryNode) -> bool:
        # Take the test that the other tree will come to later, or never; failing that, the plainer.
        ours = in_second.get(one.condition, math.inf) - in_second[other.condition]
        theirs = in_first.get(other.condition, math.inf) - in_first[one.condition]
        if ours != theirs:
            return abs(theirs) > abs(ours)
        return _complexity(other.condition) < _complexity(one.condition)

    return EquivalenceChecker(solver).disagreements(first, second, agree, second_first=second_first)


def _places(root: Subtree) -> dict[Condition, int]:
    splits = (subtree for subtree in preorder(root) if isinstance(subtree, BinaryNode))
    return {split.condition: place for place, split in enumerate(splits)}


def _complexity(condition: Condition) -> tuple[bool, int, int]:
    if isinstance(condition, In):
        return False, 1, size(condition.values)
    return isinstance(condition, Or), len(condition.parts), 0


def _split_ors(root: Subtree) -> Subtree:
    """Each OR that leads to a leaf as one arm for each alternative, as it was before fusing."""
    done: list[Subtree] = []
    for subtree in reversed(list(preorder(root))):
        if isinstance(split := subtree, BinaryNode):
            yes, subtree = done.pop(), done.pop()
            ways = alternatives(split.condition) if isinstance(yes, Leaf) else (split.condition,)
            for way in reversed(ways):
                subtree = BinaryNode(way, yes, subtree, split.node, split.span)
        done.append(subtree)
    return done[0]
