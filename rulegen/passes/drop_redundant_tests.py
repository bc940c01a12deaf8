"""Redundant-test removal."""

from functools import reduce

from rulegen.ir.conditions import And, In, all_of, any_of, count_tests
from rulegen.passes.forks import GAP, GAP_BIT, Fork, Leaf, Subtree, feature_bits, is_gap
from rulegen.passes.pairing import Pairing
from rulegen.passes.work import Work

# A longer AND or OR is left as it is, since each part is tried against all of the others.
_MOST_PARTS = 24
# So is one this far down a list, where each try must get past all of the earlier arms.
_MOST_ARMS_ABOVE = 1_000


def drop_redundant_tests(root: Subtree, work: Work) -> Subtree:
    """Remove each test whose one side already behaves like the other on its rows.

    Before: `x <= 3` gives a, else `x <= 5` gives a, else b.  After: `x <= 5` gives a, else b.
    """
    dropper = _Dropper(work, counted=root.rows > 0)
    root = work.top_down(root, dropper.rewrite)
    return dropper.with_arrivals(root) if dropper.arrivals else root


class _Dropper:
    def __init__(self, work: Work, counted: bool) -> None:
        self.counted = counted
        self.work = work
        self.search = work.search
        self.pairing = Pairing(work.search)
        self.free_gaps = work.tree.assumptions.gaps_filled
        # For a leaf that stays, the dropped leaves whose training rows now reach it.
        self.arrivals: dict[Subtree, list[Leaf]] = {}

    def rewrite(self, fork: Fork) -> Subtree:
        for holds, dropped, kept in ((True, fork.yes, fork.no), (False, fork.no, fork.yes)):
            if isinstance(kept, Fork) and self._promising(fork, dropped, kept):
                self.search.push(fork.condition, holds)
                covered = self._covers(kept, dropped)
                self.search.rewind(len(self.search.steps) - 1)
                if covered:
                    self.work.note("its other side gives these rows the same answers", fork)
                    return kept
        # Nothing says how many training rows one part of a condition turns away.
        return fork if self.counted else self._drop_part(fork)

    def _promising(self, fork: Fork, dropped: Subtree, kept: Fork) -> bool:
        if dropped.outcomes & ~kept.outcomes & ~(GAP_BIT * self.free_gaps):
            return False
        if dropped.leaves > 2 * kept.leaves or (self.free_gaps and is_gap(dropped)):
            return False
        known = dropped.features | feature_bits(fork.condition)
        if dropped.rows and not known & feature_bits(kept.condition):
            # The very first test of `kept` would spread a leaf's rows.
            return False
        if isinstance(dropped, Fork):
            if not dropped.features & ~kept.features:
                return True
        elif feature_bits(fork.condition) & kept.features:
            return True
        # Only clauses let a test of one feature stand in for another's, and trainers write none.
        if self.counted:
            return False
        self.search.update()
        return bool(self.search.live) or not isinstance(fork.condition, In)

    def _drop_part(self, fork: Fork) -> Subtree:
        """Without one part of an AND or OR, some rows change sides; their answers may not."""
        condition = fork.condition
        if isinstance(condition, In) or len(condition.parts) > _MOST_PARTS:
            return fork
        if len(self.search.steps) > _MOST_ARMS_ABOVE:
            return fork
        conjunction = isinstance(condition, And)
        source, target = (fork.no, fork.yes) if conjunction else (fork.yes, fork.no)
        if not source.outcomes & (target.outcomes | GAP_BIT * self.free_gaps):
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
                self.work.note(
                    "the rows that it decides get the same answers without it", fork, part
                )
                self.work.rerouted = True
                return fork.remade(lean, fork.yes, fork.no)
        return fork

    def _covers(self, kept: Subtree, dropped: Subtree) -> bool:
        """Whether `kept` can take over the rows that the search leads to, counts and all."""
        most_steps = 200 + 16 * min(dropped.leaves, kept.leaves)
        length = len(self.search.steps)
        # Counts stay true only if all of a leaf's rows move to one leaf.
        moves: dict[Leaf, Leaf] = {}
        for pair in self.pairing.disagreements(dropped, kept, self._needs_no_look, most_steps):
            if pair and pair[0].outcome == pair[1].outcome and moves.setdefault(*pair) is pair[1]:
                continue
            self.search.rewind(length)
            return False
        for old, new in moves.items():
            self.arrivals.setdefault(new, []).extend([old, *self.arrivals.pop(old, ())])
        return True

    def _needs_no_look(self, old: Leaf, new: Leaf) -> bool:
        if old.outcome == new.outcome:
            return not (old.rows or old in self.arrivals)
        return self.free_gaps and old.outcome == GAP

    def with_arrivals(self, root: Subtree) -> Subtree:
        def receive(subtree: Subtree) -> Subtree:
            if isinstance(subtree, Fork) or subtree not in self.arrivals:
                return subtree
            return reduce(Leaf.absorbing, self.arrivals[subtree], subtree)

        def rewrite(fork: Fork) -> Subtree:
            if fork.yes in self.arrivals or fork.no in self.arrivals:
                return fork.remade(fork.condition, receive(fork.yes), receive(fork.no))
            return fork

        return receive(Work(self.work.tree, self.search).bottom_up(root, rewrite))
