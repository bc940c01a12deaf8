"""Redundant-test removal."""

from functools import reduce

from rulegen.ir.binary import GAP, GAP_BIT, BinaryNode, Leaf, Subtree, feature_bits, is_gap
from rulegen.ir.conditions import And, Condition, In, Or, all_of, alternatives, any_of, count_tests
from rulegen.ir.values import NumberSet, only_missing
from rulegen.passes.context import PassContext
from rulegen.solver.equivalence import EquivalenceChecker

# A longer AND or OR is left as it is, since each part is tried against all of the others.
_MOST_PARTS = 24
# So is one this far down a list, where each try must get past all of the earlier arms.
_MOST_ARMS_ABOVE = 1_000
_SHORT_LIST = 8


def drop_redundant_tests(root: Subtree, context: PassContext) -> Subtree:
    """Remove each test whose one side already behaves like the other on its rows.

    Before: `x <= 3` gives a, else `x <= 5` gives a, else b.  After: `x <= 5` gives a, else b.
    """
    dropper = _RedundantTests(context, counted=root.rows > 0)
    root = context.top_down(root, dropper.rewrite)
    return dropper.with_arrivals(root) if dropper.arrivals else root


def _when_missing(part: Condition) -> Condition | None:
    """The rows that fail a test for want of a value, if it is one that they fail."""
    if not isinstance(part, In) or part.values.missing:
        return None
    return In(part.feature, only_missing(isinstance(part.values, NumberSet)))


class _RedundantTests:
    def __init__(self, context: PassContext, counted: bool) -> None:
        self.counted = counted
        self.context = context
        self.solver = context.solver
        self.checker = EquivalenceChecker(context.solver)
        self.free_gaps = context.model.assumptions.gaps_filled
        # For a leaf that stays, the dropped leaves whose training rows now reach it.
        self.arrivals: dict[Subtree, list[Leaf]] = {}

    def rewrite(self, split: BinaryNode) -> Subtree:
        for holds, dropped, kept in ((True, split.yes, split.no), (False, split.no, split.yes)):
            if isinstance(kept, BinaryNode) and self._worth_trying(split, dropped, kept):
                self.solver.push(split.condition, holds)
                is_or = holds and isinstance(split.condition, Or)
                first = alternatives(split.condition)[0] if is_or else None
                covered = self._covers(kept, dropped, first)
                self.solver.rewind(len(self.solver.steps) - 1)
                if covered:
                    self.context.note("its other side gives these rows the same answers", split)
                    return kept
        # Nothing says how many training rows one part of a condition turns away.
        return split if self.counted else self._drop_part(split)

    def _worth_trying(self, split: BinaryNode, dropped: Subtree, kept: BinaryNode) -> bool:
        """Quick signs that `kept` might give the rows of `dropped` their answers."""
        if dropped.outcomes & ~kept.outcomes & ~(GAP_BIT * self.free_gaps):
            return False
        if dropped.leaves > 2 * kept.leaves or (self.free_gaps and is_gap(dropped)):
            return False
        known = dropped.features | feature_bits(split.condition)
        if dropped.rows and not known & feature_bits(kept.condition):
            # The very first test of `kept` would spread a leaf's rows.
            return False
        if isinstance(dropped, BinaryNode):
            if not dropped.features & ~kept.features:
                return True
        elif feature_bits(split.condition) & kept.features:
            return True
        # Only clauses let a test of one feature stand in for another's, and trainers write none.
        if self.counted:
            return False
        self.solver.update()
        return bool(self.solver.live) or not isinstance(split.condition, In)

    def _drop_part(self, split: BinaryNode) -> Subtree:
        """Without one part of an AND or OR, some rows change sides; their answers may not."""
        condition = split.condition
        if isinstance(condition, In) or len(condition.parts) > _MOST_PARTS:
            return split
        if len(self.solver.steps) > _MOST_ARMS_ABOVE:
            return split
        conjunction = isinstance(condition, And)
        source, target = (split.no, split.yes) if conjunction else (split.yes, split.no)
        if not source.outcomes & (target.outcomes | GAP_BIT * self.free_gaps):
            return split
        length = len(self.solver.steps)
        for place, part in enumerate(condition.parts):
            others = condition.parts[:place] + condition.parts[place + 1 :]
            self.solver.push(type(condition)(others), conjunction)
            self.solver.push(part, not conjunction)
            covered = self._covers(target, source, _when_missing(part) if conjunction else None)
            self.solver.rewind(length)
            lean = covered and (all_of(others) if conjunction else any_of(others))
            if lean and count_tests(lean) < count_tests(condition):
                self.context.note(
                    "the rows that it decides get the same answers without it", split, part
                )
                self.context.rerouted = True
                return split.rebuilt(lean, split.yes, split.no)
        return split

    def _covers(self, kept: Subtree, dropped: Subtree, try_first: Condition | None) -> bool:
        """Whether `kept` can take over the rows that the search leads to, counts and all.

        `try_first` picks rows that skip most arms of a list, and so show a difference quickly.
        """
        most_steps = 200 + 16 * min(dropped.leaves, kept.leaves)
        length = len(self.solver.steps)
        if try_first is not None and max(dropped.leaves, kept.leaves) > _SHORT_LIST:
            self.solver.push(try_first)
            pair = next(self.checker.disagreements(dropped, kept, self._agree, _SHORT_LIST), None)
            self.solver.rewind(length)
            if pair:
                return False
        # Counts stay true only if all of a leaf's rows move to one leaf.
        moves: dict[Leaf, Leaf] = {}
        for pair in self.checker.disagreements(dropped, kept, self._agree_without_rows, most_steps):
            if pair and pair[0].outcome == pair[1].outcome and moves.setdefault(*pair) is pair[1]:
                continue
            self.solver.rewind(length)
            return False
        for old, new in moves.items():
            self.arrivals.setdefault(new, []).extend([old, *self.arrivals.pop(old, ())])
        return True

    def _agree(self, old: Leaf, new: Leaf) -> bool:
        return old.outcome == new.outcome or (self.free_gaps and old.outcome == GAP)

    def _agree_without_rows(self, old: Leaf, new: Leaf) -> bool:
        """A pair that agrees is still reported if training rows would move between them."""
        brings_rows = old.outcome == new.outcome and (old.rows or old in self.arrivals)
        return self._agree(old, new) and not brings_rows

    def with_arrivals(self, root: Subtree) -> Subtree:
        def receive(subtree: Subtree) -> Subtree:
            if isinstance(subtree, BinaryNode) or subtree not in self.arrivals:
                return subtree
            return reduce(Leaf.merged_with, self.arrivals[subtree], subtree)

        def rewrite(split: BinaryNode) -> Subtree:
            if split.yes in self.arrivals or split.no in self.arrivals:
                return split.rebuilt(split.condition, receive(split.yes), receive(split.no))
            return split

        return receive(PassContext(self.context.model, self.solver).bottom_up(root, rewrite))
