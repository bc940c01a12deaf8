"""A large ensemble as tables, which two short loops read with few branches to mispredict.

Each leaf has a bit. Of a test's two sides, the one that fewer rows take comes second, and a row
that takes it strikes out the leaves of the first. In each tree, the row's leaf is then the first
that is not struck. What a column strikes depends only on its bin, so each bin has a range of a list
of (word, mask). This is QuickScorer (Lucchese and others, 2015), with the sides of each test put in
the order that halves its work.
"""

import math
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Container, Iterable, Sequence
from itertools import pairwise
from typing import cast

from rulegen.ir.conditions import Condition, In, negate
from rulegen.ir.model import Model
from rulegen.ir.raw_values import raw_model
from rulegen.ir.tree import ROOT, Cursor, Tree, condition_at, sides
from rulegen.ir.values import CategorySet, Interval, NumberSet, before, size
from rulegen.lower.program import Arm, Block, If, Meets, SetBin

# With fewer, the processor learns to predict the branches, and they are faster.
_LEAST_TESTS = 1500
_MOST_TESTS_A_TREE = 256
# A row of masks stands for at least one listed mask for so many of its words. Fewer would be
# faster, and make a larger file.
_WORDS_A_MASK = 3
# Compilers then take a row several words at a time, with none left over.
_WORDS_A_STEP = 8

# A word, and the bits to set in it.
Mask = tuple[int, int]


def suits_tables(model: Model) -> bool:
    """Tables take time in proportion to the tests, and branches to the trees and their depth.

    So tables win where the trees are more than the tests in each. A card, whose trees each test a
    column or two, is for reading however long it is.
    """
    count, tests = len(model.trees), sum(len(tree.arms) for tree in model.trees)
    is_card = all(len(tree.tested) < 3 for tree in model.trees)
    return _LEAST_TESTS <= tests <= count * min(count, _MOST_TESTS_A_TREE) and not is_card


class Tables:
    """`binning` has a statement for each of the row's bins. The leaves take `size` words of `bits`.

    Bin n sets `masks[i]` in `words[i]`, for i from `starts[n]` up to `stops[n]`. Bin 0 sets none.
    With `merges`, it also sets row `rows[n]` of `merged`, which has a mask for every word and
    stands for most of a long range. Row 0 sets none.

    Addend n is the tree whose first leaf is bit `roots[n]`, counted through all the words, and the
    `values` of its leaves start at `offsets[n]`. Only a long tree goes on into another word.

    Only the `binned` features are looked up. Any other test is an `If`, with a bin of its own.
    """

    def __init__(self, model: Model, binned: Container[str], bits: int, merges: bool) -> None:
        self.words, self.masks, self.starts, self.stops = (list[int]() for _ in range(4))
        self.roots, self.offsets, self.values = list[int](), list[int](), list[float]()
        self.binning, self.bits, self._used = Block(), bits, 0
        self._trees, self._binned = raw_model(model).trees, binned
        cuts = defaultdict[str, set[float]](set)
        for test in (test for tree in self._trees for test in tree.tests()):
            cuts[test.feature].update(getattr(test.values, "cuts", ()))
        self._cuts = {name: sorted(own) for name, own in cuts.items()}
        self._struck = defaultdict[Condition, list[Mask]](list)
        self._leaves = [self._add_tree(tree) for tree in self._trees]
        self.size = math.ceil(self._used / bits)
        self.has_long_trees = any(len(tree.leaves) > bits for tree in self._trees)

        self._add_bin([])
        by_feature = defaultdict[str, list[In]](list)
        for condition, masks in self._struck.items():
            if self._has_bins(condition):
                assert isinstance(condition, In)
                by_feature[condition.feature].append(condition)
            else:
                self.binning.append(
                    If([Arm(Meets(condition), [SetBin(len(self.binning), len(self.starts))])])
                )
                self._add_bin(masks)
        for name, tests in by_feature.items():
            is_text = isinstance(tests[0].values, CategorySet)
            (self._add_categories if is_text else self._add_numbers)(name, tests)
        self.rows, self.merged = list[int](), list[int]()
        if merges:
            self._merge()

    def addends(self, trees: Iterable[int], score: int) -> tuple[int, int]:
        """List what these trees add to a score, and give the range of that."""
        start = len(self.roots)
        for number in trees:
            (root, leaves), nodes = self._leaves[number], self._trees[number].nodes
            if any(values := [(nodes[leaf].scores or ())[score] for leaf in leaves]):
                self.roots.append(root)
                self.offsets.append(len(self.values))
                self.values += values
        return start, len(self.roots)

    def _add_tree(self, tree: Tree) -> tuple[int, list[int]]:
        """Its first bit, and its leaves in the order of their bits."""
        bits, room, leaves = self.bits, -self._used % self.bits, list[int]()
        root = self._used + room * (len(tree.leaves) > room)
        self._used = root + len(tree.leaves)
        waiting: list[tuple[Cursor, Condition | None, int]] = [(ROOT, None, root)]
        while waiting:
            place, taken, first = waiting.pop()
            if taken is not None:
                past = root + len(leaves)
                for word in range(first // bits, (past - 1) // bits + 1):
                    low, high = max(first - word * bits, 0), min(past - word * bits, bits)
                    self._struck[taken].append((word, (1 << high) - (1 << low)))
            if (rare := condition_at(tree, place)) is None:
                leaves.append(place[0])
                continue
            second, usual = sides(tree, place)
            if self._cost(opposite := negate(rare)) < self._cost(rare):
                rare, second, usual = opposite, usual, second
            waiting += [(second, rare, root + len(leaves)), (usual, None, 0)]
        return root, leaves

    def _has_bins(self, condition: Condition) -> bool:
        if not isinstance(condition, In) or condition.feature not in self._binned:
            return False
        # A list of edges is never empty, and holds no infinity.
        cuts = getattr(values := condition.values, "cuts", ())
        return size(values) > 0 and not (cuts and before(cuts[0]) == -math.inf)

    def _cost(self, condition: Condition) -> tuple[int, int]:
        """How many bins must list the test for themselves, and then how many pass it."""
        if not isinstance(condition, In):
            return 0, 0
        if isinstance(values := condition.values, CategorySet):
            return 0, values.negated
        bins = [(span, len(_bins(self._cuts[condition.feature], span))) for span in values.spans()]
        return sum(n for span, n in bins if _is_closed(span)), sum(n for _, n in bins)

    def _add_bin(self, masks: Iterable[Mask]) -> None:
        merged = defaultdict[int, int](int)
        for word, mask in masks:
            merged[word] |= mask
        self.starts.append(len(self.words))
        self._add_masks(sorted(merged.items()))
        self.stops.append(len(self.words))

    def _add_masks(self, masks: Sequence[Mask]) -> None:
        self.words += [word for word, _ in masks]
        self.masks += [mask for _, mask in masks]

    def _masks_of(self, tests: Iterable[In]) -> list[Mask]:
        return [mask for test in tests for mask in self._struck[test]]

    def _add_categories(self, name: str, tests: Sequence[In]) -> None:
        """A bin for each category, one for all others, which strikes nothing, then the missing."""
        passed = defaultdict[str, list[In]](list)
        for test in tests:
            assert isinstance(test.values, CategorySet) and not test.values.negated
            for member in test.values.members:
                passed[str(member)].append(test)
        self._look_up(name, members := sorted(passed))
        for own in (*map(passed.__getitem__, members), [], [x for x in tests if x.values.missing]):
            self._add_bin(self._masks_of(own))

    def _add_numbers(self, name: str, tests: Sequence[In]) -> None:
        """The tests that a bin passes are the last of those below a cut, and the first above one.

        So the bins share one list. Only ranges with two ends are listed again for each bin.
        """
        spans = [(span, test) for test in tests for span in cast(NumberSet, test.values).spans()]
        below = [
            (stop, test) for (start, stop), test in spans if stop is not None and start == -math.inf
        ]
        above = [(start, test) for (start, stop), test in spans if stop is None]
        below, above = (sorted(side, key=lambda pair: pair[0]) for side in (below, above))
        places = [len(self.words)]
        for _, test in (*below, *above):
            self._add_masks(self._struck[test])
            places.append(len(self.words))
        stops, starts = ([cut for cut, _ in side] for side in (below, above))
        cuts = sorted({*stops, *starts}) or [0.0]
        self._look_up(name, [*map(before, cuts)])
        for least in (-math.inf, *cuts):
            self.starts.append(places[bisect_right(stops, least)])
            self.stops.append(places[len(stops) + bisect_right(starts, least)])

        missing = [test for test in tests if test.values.missing]
        listed = [at for at, (_, test) in enumerate((*below, *above)) if test.values.missing]
        is_run = all(a + 1 == b for a, b in pairwise(listed))
        if missing and is_run and {*missing} <= {test for _, test in (*below, *above)}:
            self.starts.append(places[listed[0]])
            self.stops.append(places[listed[-1] + 1])
        else:
            self._add_bin(self._masks_of(missing))
        if closed := [(span, test) for span, test in spans if _is_closed(span)]:
            self._add_ranges(name, closed)

    def _add_ranges(self, name: str, ranges: Sequence[tuple[Interval, In]]) -> None:
        cuts = sorted({end for span, _ in ranges for end in span if end is not None})
        passed: list[list[In]] = [[] for _ in range(len(cuts) + 2)]
        for span, test in ranges:
            for place in _bins(cuts, span):
                passed[place].append(test)
        self._look_up(name, [*map(before, cuts)])
        for tests in passed:
            self._add_bin(self._masks_of(tests))

    def _merge(self) -> None:
        """A range that holds a merged one, and shares an end with it, need list only the rest."""
        self.size += -self.size % _WORDS_A_STEP
        self.rows, self.merged = [0] * len(self.starts), [0] * self.size
        by_start, by_stop = dict[int, tuple[int, int]](), dict[int, tuple[int, int]]()
        for at in sorted(range(len(self.rows)), key=lambda at: self.stops[at] - self.starts[at]):
            start, stop = self.starts[at], self.stops[at]
            (row, past), (other, first) = (
                by_start.get(start, (0, start)),
                by_stop.get(stop, (0, stop)),
            )
            row, rest = (
                (row, (past, stop)) if stop - past < first - start else (other, (start, first))
            )
            if (rest[1] - rest[0]) * _WORDS_A_MASK > self.size:
                masks = self.merged[row * self.size : (row + 1) * self.size]
                for listed in range(*rest):
                    masks[self.words[listed]] |= self.masks[listed]
                row, rest = len(self.merged) // self.size, (0, 0)
                self.merged += masks
                by_start[start], by_stop[stop] = (row, stop), (row, start)
            self.rows[at], (self.starts[at], self.stops[at]) = row, rest

    def _look_up(self, name: str, edges: Sequence[float] | Sequence[str]) -> None:
        self.binning.append(SetBin(len(self.binning), len(self.starts), name, tuple(edges)))


def _is_closed(span: Interval) -> bool:
    return span[0] > -math.inf and span[1] is not None


def _bins(cuts: Sequence[float], span: Interval) -> range:
    start, stop = span
    return range(
        bisect_right(cuts, start), 1 + (len(cuts) if stop is None else bisect_left(cuts, stop))
    )
