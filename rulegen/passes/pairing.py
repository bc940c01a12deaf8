"""Two trees walked together, to find the pairs of leaves that some row reaches.

This is the one proof of equality: the redundant-test pass, the self-check and `diff` all use it.
"""

import math
from collections.abc import Callable, Iterator

from rulegen.ir.clauses import ClauseIndex
from rulegen.ir.conditions import ALWAYS, Condition, In, Or, negate
from rulegen.ir.path import LARGE_SET, Box, size, verdict
from rulegen.ir.search import Search
from rulegen.passes.forks import Fork, Leaf, Subtree, preorder

Agree = Callable[[Leaf, Leaf], bool]

# After passing over this many arms in a row, it pays to index the rest.
_FEW_ARMS = 8


class Pairing:
    def __init__(self, search: Search) -> None:
        self.search = search
        self._arms: dict[Fork, _Arms] = {}

    def disagreements(
        self,
        first: Subtree,
        second: Subtree,
        agree: Agree,
        most_steps: float = math.inf,
        second_leads: Callable[[Fork, Fork], bool] = lambda one, other: False,
    ) -> Iterator[tuple[Leaf, Leaf] | None]:
        """Each pair that does not agree, with the search at its rows; None for one left undecided.

        A caller that stops early rewinds the search itself.
        """
        search = self.search
        start = len(search.steps)
        stack: list[tuple[Subtree, Subtree, int, Condition, bool]]
        stack = [(first, second, start, ALWAYS, True)]
        while stack:
            one, other, length, condition, holds = stack.pop()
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
            length += 1
            if isinstance(one, Fork) and isinstance(other, Fork):
                if one.condition == other.condition:
                    fork, yes, no = one, (one.yes, other.yes), (one.no, other.no)
                elif self._is_dead(one):
                    stack.append((one.no, other, length, ALWAYS, True))
                    continue
                elif self._is_dead(other):
                    stack.append((one, other.no, length, ALWAYS, True))
                    continue
                elif second_leads(one, other):
                    fork, yes, no = other, (one, other.yes), (one, other.no)
                else:
                    fork, yes, no = one, (one.yes, other), (one.no, other)
            elif isinstance(one, Fork):
                fork, yes, no = one, (one.yes, other), (one.no, other)
            elif isinstance(other, Fork):
                fork, yes, no = other, (one, other.yes), (one, other.no)
            else:
                if not agree(one, other) and (found := search.has_rows()) is not False:
                    yield (one, other) if found else None
                continue
            # Against a leaf, nothing else would notice that a long list has no rows left.
            if type(one) is type(other) or search.has_rows() is not False:
                stack.append((*no, length, fork.condition, False))
                stack.append((*yes, length, fork.condition, True))
        search.rewind(start)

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
                arms = _Arms(subtree)
                self._arms.update(dict.fromkeys(arms.places, arms))
            subtree = self._arms[subtree].next_possible(subtree, box)
        return subtree


def _in_step(one: Subtree, other: Subtree) -> bool:
    return isinstance(one, Fork) and isinstance(other, Fork) and one.condition == other.condition


def alternatives(condition: Condition) -> tuple[Condition, ...]:
    return condition.parts if isinstance(condition, Or) else (condition,)


class _Arms:
    """A fork and those that follow it when each fails, indexed by what makes them fail."""

    def __init__(self, subtree: Subtree) -> None:
        self.places: dict[Fork, int] = {}
        self._owners: list[Subtree] = []
        self._failures = ClauseIndex()
        while isinstance(subtree, Fork):
            for way in alternatives(subtree.condition):
                self._failures.push(alternatives(negate(way)))
                self._owners.append(subtree)
            self.places[subtree] = len(self._owners)
            subtree = subtree.no
        self._owners.append(subtree)

    def next_possible(self, after: Fork, box: Box) -> Subtree:
        failing, features = 0, self._failures.features
        for name in box.keys() & features.keys():
            failing |= features[name].outcomes(box[name])[0]
        failing >>= self.places[after]
        return self._owners[self.places[after] + (~failing & failing + 1).bit_length() - 1]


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
