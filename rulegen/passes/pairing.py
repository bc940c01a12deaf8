"""Two trees walked together, to find the pairs of leaves that some row reaches.

This is the one proof of equality: the redundant-test pass, the self-check and `diff` all use it.
"""

import math
from collections.abc import Callable, Iterator

from rulegen.ir.conditions import ALWAYS, Condition, In, Or, alternatives
from rulegen.ir.path import LARGE_SET, verdict
from rulegen.ir.search import Search
from rulegen.ir.values import size
from rulegen.passes.arms import Arms
from rulegen.passes.forks import Fork, Leaf, Subtree, preorder

Agree = Callable[[Leaf, Leaf], bool]
# Of two different tests, whether to follow the second tree's first.
Lead = Callable[[Fork, Fork], bool]
# A place in each tree, and the step that leads there.
_Way = tuple[Subtree, Subtree, Condition, bool]

# After passing over this many arms in a row, it pays to index the rest.
_FEW_ARMS = 8


class Pairing:
    def __init__(self, search: Search) -> None:
        self.search = search
        self._arms: dict[Fork, Arms] = {}

    def disagreements(
        self,
        first: Subtree,
        second: Subtree,
        agree: Agree,
        most_steps: float = math.inf,
        second_leads: Lead = lambda one, other: False,
    ) -> Iterator[tuple[Leaf, Leaf] | None]:
        """Each pair that does not agree, with the search at its rows; None for one left undecided.

        A caller that stops early rewinds the search itself.
        """
        search = self.search
        start = len(search.steps)
        stack: list[tuple[int, _Way]] = [(start, (first, second, ALWAYS, True))]
        while stack:
            length, (one, other, condition, holds) = stack.pop()
            if isinstance(one, Leaf) and isinstance(other, Leaf) and agree(one, other):
                continue
            if (most_steps := most_steps - 1) < 0:
                yield None
                break
            search.rewind(length)
            search.push(condition, holds)
            if not _in_step(one, other):
                search.update()
                if search.blocked:
                    continue
                one, other = self._first_open(one), self._first_open(other)
            if isinstance(one, Fork) or isinstance(other, Fork):
                for way in self._ways_on(one, other, second_leads):
                    stack.append((length + 1, way))
            elif not agree(one, other) and (found := search.has_rows()) is not False:
                yield (one, other) if found else None
        search.rewind(start)

    def _ways_on(self, one: Subtree, other: Subtree, second_leads: Lead) -> tuple[_Way, ...]:
        if isinstance(one, Fork) and isinstance(other, Fork):
            if (test := one.condition) == other.condition:
                return (one.no, other.no, test, False), (one.yes, other.yes, test, True)
            if self._is_dead(one):
                return ((one.no, other, ALWAYS, True),)
            if self._is_dead(other):
                return ((one, other.no, ALWAYS, True),)
            leader: Subtree = other if second_leads(one, other) else one
        elif self.search.has_rows() is False:
            # Against a leaf, nothing else would notice that a long list has no rows left.
            return ()
        else:
            leader = one if isinstance(one, Fork) else other
        assert isinstance(leader, Fork)
        test = leader.condition
        if leader is one:
            return (leader.no, other, test, False), (leader.yes, other, test, True)
        return (one, leader.no, test, False), (one, leader.yes, test, True)

    def _is_dead(self, fork: Fork) -> bool:
        """Whether clauses rule the arm out. It only saves work, so large sets are left alone."""
        test = fork.condition
        cheap = not isinstance(test, In) or size(test.values) < LARGE_SET
        return bool(self.search.live) and cheap and self.search.allows(test) is False

    def _first_open(self, subtree: Subtree) -> Subtree:
        """Go down past every test that the box settles."""
        box, passed_over = self.search.box, 0
        while isinstance(subtree, Fork):
            outcome = verdict(subtree.condition, box)
            if outcome is None:
                break
            passed_over = 0 if outcome else passed_over + 1
            if passed_over < _FEW_ARMS:
                subtree = subtree.yes if outcome else subtree.no
                continue
            if subtree not in self._arms:
                arms = Arms(subtree)
                self._arms.update(dict.fromkeys(arms.places, arms))
            subtree = self._arms[subtree].next_possible(subtree, box)
        return subtree


def _in_step(one: Subtree, other: Subtree) -> bool:
    return isinstance(one, Fork) and isinstance(other, Fork) and one.condition == other.condition


def whole_disagreements(
    first: Subtree, second: Subtree, search: Search, agree: Agree
) -> Iterator[tuple[Leaf, Leaf] | None]:
    """`Pairing.disagreements` for whole trees, kept in step the way that a text diff is."""
    first, second = _spread(first), _spread(second)
    in_first, in_second = _places(first), _places(second)

    def second_leads(one: Fork, other: Fork) -> bool:
        # Take the test that the other tree will come to later, or never; failing that, the plainer.
        ours = in_second.get(one.condition, math.inf) - in_second[other.condition]
        theirs = in_first.get(other.condition, math.inf) - in_first[one.condition]
        if ours != theirs:
            return abs(theirs) > abs(ours)
        return _intricacy(other.condition) < _intricacy(one.condition)

    return Pairing(search).disagreements(first, second, agree, second_leads=second_leads)


def _places(root: Subtree) -> dict[Condition, int]:
    forks = (subtree for subtree in preorder(root) if isinstance(subtree, Fork))
    return {fork.condition: place for place, fork in enumerate(forks)}


def _intricacy(condition: Condition) -> tuple[bool, int, int]:
    if isinstance(condition, In):
        return False, 1, size(condition.values)
    return isinstance(condition, Or), len(condition.parts), 0


def _spread(root: Subtree) -> Subtree:
    """Each OR that leads to a leaf as one arm for each alternative, as it was before fusing."""
    done: list[Subtree] = []
    for subtree in reversed(list(preorder(root))):
        if isinstance(fork := subtree, Fork):
            yes, subtree = done.pop(), done.pop()
            ways = alternatives(fork.condition) if isinstance(yes, Leaf) else (fork.condition,)
            for way in reversed(ways):
                subtree = Fork(way, yes, subtree, fork.node, fork.line)
        done.append(subtree)
    return done[0]
