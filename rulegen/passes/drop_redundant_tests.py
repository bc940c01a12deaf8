"""Redundant-test removal."""

from collections import defaultdict
from typing import NamedTuple

from rulegen.ir.conditions import And, In, all_of, any_of, count_tests, tests_of
from rulegen.passes.forks import GAP, Fork, Leaf, Outcome, Subtree, is_gap
from rulegen.passes.pairing import Pairing
from rulegen.passes.work import Work

# A longer AND or OR is left as it is, since each part is tried against all of the others.
_MOST_PARTS = 24


def drop_redundant_tests(root: Subtree, work: Work) -> Subtree:
    """Remove each test whose one side already behaves like the other on its rows.

    Before: `x <= 3` gives a, else `x <= 5` gives a, else b.  After: `x <= 5` gives a, else b.
    """
    dropper = _Dropper(root, work)
    root = work.top_down(root, dropper.rewrite)
    if not dropper.arrivals:
        return root

    def receive(subtree: Subtree) -> Subtree:
        if isinstance(leaf := subtree, Leaf):
            for other in dropper.arrivals.get(leaf, ()):
                leaf = leaf.absorbing(other)
            return leaf
        return subtree

    def rewrite(fork: Fork) -> Subtree:
        if fork.yes in dropper.arrivals or fork.no in dropper.arrivals:
            return fork.remade(fork.condition, receive(fork.yes), receive(fork.no))
        return fork

    return receive(Work(work.tree, work.search).bottom_up(root, rewrite))


class _Summary(NamedTuple):
    """Enough to rule most comparisons out. Features and outcomes are sets of bits."""

    leaves: int
    features: int
    outcomes: int
    counted: bool


class _Dropper:
    def __init__(self, root: Subtree, work: Work) -> None:
        self.work = work
        self.search = work.search
        self.pairing = Pairing(work.search)
        self.gaps_are_free = work.tree.assumptions.gaps_filled
        # For a leaf that stays, the dropped leaves whose training rows now reach it.
        self.arrivals: dict[Subtree, list[Leaf]] = defaultdict(list)
        self.feature_bits = {name: 1 << place for place, name in enumerate(work.tree.schema)}
        self.outcome_bits: dict[Outcome, int] = {GAP: 0} if self.gaps_are_free else {}
        self.summaries: dict[Subtree, _Summary] = {}

    def rewrite(self, fork: Fork) -> Subtree:
        if isinstance(fork.yes, Fork) or isinstance(fork.no, Fork):
            for holds, dropped, kept in ((True, fork.yes, fork.no), (False, fork.no, fork.yes)):
                if self._promising(fork, dropped, kept):
                    self.search.push(fork.condition, holds)
                    covered = self._covers(kept, dropped)
                    self.search.rewind(len(self.search.steps) - 1)
                    if covered:
                        self.work.note("its other side gives these rows the same answers", fork)
                        return kept
        return self._drop_part(fork)

    def _drop_part(self, fork: Fork) -> Subtree:
        """Without one part of an AND or OR, some rows change sides; they may not mind."""
        condition = fork.condition
        if isinstance(condition, In) or len(condition.parts) > _MOST_PARTS:
            return fork
        conjunction = isinstance(condition, And)
        source, target = (fork.no, fork.yes) if conjunction else (fork.yes, fork.no)
        leaving, arriving = self._summary(source), self._summary(target)
        if leaving.counted or not (leaving.outcomes & arriving.outcomes or self.gaps_are_free):
            return fork
        length = len(self.search.steps)
        for place, part in enumerate(condition.parts):
            others = condition.parts[:place] + condition.parts[place + 1 :]
            self.search.push(type(condition)(others), conjunction)
            self.search.push(part, not conjunction)
            covered = self._covers(target, source)
            self.search.rewind(length)
            lean = covered and (all_of(others) if conjunction else any_of(others))
            if lean and count_tests(lean) < count_tests(condition):
                self.work.note("the rows that it turns away get the same answers", fork, part)
                self.work.rerouted = True
                return fork.remade(lean, fork.yes, fork.no)
        return fork

    def _promising(self, fork: Fork, dropped: Subtree, kept: Subtree) -> bool:
        if isinstance(kept, Leaf) or (self.gaps_are_free and is_gap(dropped)):
            return False
        small, large = self._summary(dropped), self._summary(kept)
        if small.outcomes & ~large.outcomes or small.leaves > 2 * large.leaves:
            return False
        if small.features & ~large.features == 0 and isinstance(dropped, Fork):
            return True
        if isinstance(dropped, Leaf) and self._features(fork) & large.features:
            return True
        # Only clauses can make a test of one feature stand in for a test of another.
        self.search.update()
        return bool(self.search.live) or not isinstance(fork.condition, In)

    def _covers(self, kept: Subtree, dropped: Subtree) -> bool:
        """Whether `kept` can take over the rows that the search leads to, counts and all."""
        small, large = self._summary(dropped), self._summary(kept)
        most_steps = 200 + 16 * min(small.leaves, large.leaves)
        length = len(self.search.steps)
        # A leaf's count stays true only if all of its rows move to one leaf.
        moves: dict[Leaf, Leaf] = {}
        for pair in self.pairing.disagreements(dropped, kept, self._needs_no_look, most_steps):
            if not (pair and self._agree(*pair)) or moves.setdefault(*pair) is not pair[1]:
                self.search.rewind(length)
                return False
        for old, new in moves.items():
            self.arrivals[new] += [old, *self.arrivals.pop(old, ())]
        return True

    def _agree(self, old: Leaf, new: Leaf) -> bool:
        return old.outcome == new.outcome

    def _needs_no_look(self, old: Leaf, new: Leaf) -> bool:
        if self.gaps_are_free and old.outcome == GAP:
            return True
        return old.outcome == new.outcome and not (old.rows or old in self.arrivals)

    def _features(self, fork: Fork) -> int:
        if isinstance(fork.condition, In):
            return self.feature_bits[fork.condition.feature]
        return sum({self.feature_bits[test.feature] for test in tests_of(fork.condition)})

    def _summary(self, root: Subtree) -> _Summary:
        known = self.summaries
        if root in known:
            return known[root]
        missing = [root]
        for subtree in missing:
            if isinstance(subtree, Fork):
                missing += [child for child in (subtree.yes, subtree.no) if child not in known]
        for subtree in reversed(missing):
            if isinstance(subtree, Leaf):
                bit = self.outcome_bits.setdefault(
                    subtree.outcome, 1 << len(self.outcome_bits) % 256
                )
                known[subtree] = _Summary(1, 0, bit, subtree.rows > 0)
            else:
                yes, no = known[subtree.yes], known[subtree.no]
                known[subtree] = _Summary(
                    yes.leaves + no.leaves,
                    yes.features | no.features | self._features(subtree),
                    yes.outcomes | no.outcomes,
                    yes.counted or no.counted,
                )
        return known[root]
