"""An index over many ORs, so that a box meets all of them in a few integer operations.

Each clause has one bit, and a set of clauses is an int. Without this, every arm of a long CASE
would be compared with every arm before it.
"""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from functools import reduce
from itertools import count
from operator import or_, xor

from rulegen.ir.conditions import Condition, In
from rulegen.ir.values import CategorySet, NumberSet, ValueSet, categories, from_spans

# A run that crosses more cuts than this is not worth telling the clauses apart on.
_MOST_CUTS = 1024
# A checkpoint is added where a look-up would otherwise cross more cuts than this.
_CHECKPOINT_SPACING = 48


def invented_categories() -> Iterator[str]:
    return (f"other{number or ''}" for number in count())


class FeatureIndex:
    """The tests that clauses make of one feature."""

    def __init__(self, ordered: bool) -> None:
        self.ordered = ordered
        self.holders = 0
        self.missing = 0
        # The clauses that pass at minus infinity (or on an unlisted category).
        self._low = 0
        # The clauses whose outcome flips at each cut, or on each category.
        self._cuts: list[float] = []
        self._flips: list[int] = []
        self._members: dict[str | bool, int] = {}
        # Some numbers in order, and the clauses whose outcome there is not that at minus infinity.
        self._checkpoints: list[float] = []
        self._flipped: list[int] = []
        # The clauses that list one category, and those that list several, with their lists.
        self._listing_one = 0
        self._listing_several = 0
        self._lists: dict[int, frozenset[str | bool]] = {}

    def toggle(self, values: ValueSet, bit: int) -> None:
        """Add a clause's test; a second call takes it out again."""
        self.holders ^= bit
        self.missing ^= bit * values.missing
        if isinstance(values, CategorySet):
            self._low ^= bit * values.negated
            if len(values.members) == 1:
                self._listing_one ^= bit
            elif values.members:
                self._listing_several ^= bit
                self._lists[bit.bit_length() - 1] = values.members
            for member in values.members:
                if flips := self._members.pop(member, 0) ^ bit:
                    self._members[member] = flips
            return
        self._low ^= bit * values.low
        if checkpoints := self._checkpoints:
            places = [*(bisect_left(checkpoints, cut) for cut in values.cuts), len(checkpoints)]
            for first, last in zip(places[::2], places[1::2]):
                self._flipped[first:last] = [each ^ bit for each in self._flipped[first:last]]
        for cut in values.cuts:
            place = bisect_left(self._cuts, cut)
            if self._cuts[place : place + 1] != [cut]:
                self._cuts.insert(place, cut)
                self._flips.insert(place, bit)
            elif self._flips[place] == bit:
                del self._cuts[place], self._flips[place]
            else:
                self._flips[place] ^= bit

    def outcomes(self, values: ValueSet) -> tuple[int, int]:
        """The clauses whose test is known to pass on all of the values, and on none."""
        always = never = self.holders
        if values.missing:
            always, never = self.missing, never ^ self.missing
        runs = self._runs(values) if isinstance(values, NumberSet) else self._category_runs(values)
        for passing, changing in runs:
            always &= passing & ~changing
            never &= ~(passing | changing)
            if not (always or never):
                break
        return always, never

    def passing_at_edge(self, values: ValueSet) -> int:
        """The clauses whose test passes on one of the values: the least, or an unlisted one."""
        if isinstance(values, NumberSet):
            return self._passing(0 if values.low else bisect_right(self._cuts, values.cuts[0]))
        if values.negated:
            return self._low
        return self._low ^ self._members.get(min(values.members), 0)

    def edge(self, values: ValueSet) -> ValueSet:
        """Some of the values, on all of which the tests go as `passing_at_edge` says."""
        if isinstance(values, NumberSet):
            start = -math.inf if values.low else values.cuts[0]
            place = bisect_right(self._cuts, start)
            return from_spans([(start, self._cuts[place] if place < len(self._cuts) else None)])
        if not values.negated:
            return CategorySet(frozenset({min(values.members)}))
        if len(self._members) < 2:
            return CategorySet(frozenset(self._members), negated=True)
        # One invented category is far cheaper to work with than all but those that are listed.
        unlisted = (name for name in invented_categories() if name not in self._members)
        return categories([next(filter(values.has, unlisted))])

    def _passing(self, cuts_passed: int) -> int:
        if cuts_passed <= _CHECKPOINT_SPACING:
            return reduce(xor, self._flips[:cuts_passed], self._low)
        last_cut = self._cuts[cuts_passed - 1]
        start = flipped = 0
        if place := bisect_right(self._checkpoints, last_cut):
            start = bisect_right(self._cuts, self._checkpoints[place - 1])
            flipped = self._flipped[place - 1]
        for stop in range(start + _CHECKPOINT_SPACING, cuts_passed, _CHECKPOINT_SPACING):
            flipped = reduce(xor, self._flips[start:stop], flipped)
            self._checkpoints.insert(place, self._cuts[stop - 1])
            self._flipped.insert(place, flipped)
            start, place = stop, place + 1
        return reduce(xor, self._flips[start:cuts_passed], flipped ^ self._low)

    def _runs(self, values: NumberSet) -> Iterator[tuple[int, int]]:
        """For each run, the clauses that pass at its start, and those that may change within it."""
        for start, stop in values.spans():
            first = bisect_right(self._cuts, start)
            last = len(self._cuts) if stop is None else bisect_left(self._cuts, stop)
            if last - first > _MOST_CUTS:
                yield 0, self.holders
            else:
                yield self._passing(first), reduce(or_, self._flips[first:last], 0)

    def _category_runs(self, values: CategorySet) -> Iterator[tuple[int, int]]:
        if values.negated:
            # A clause may change among the values, unless all that it lists are excluded from them.
            named = reduce(or_, [self._members.get(member, 0) for member in values.members], 0)
            changing = self._listing_one & ~named | self._listing_several
            for position in set_bits(named & self._listing_several):
                if self._lists[position] <= values.members:
                    changing ^= 1 << position
            yield self._low, changing
        else:
            for member in values.members:
                yield self._low ^ self._members.get(member, 0), 0


class ClauseIndex:
    """A stack of clauses, each given as its alternatives. Clause n has the bit `1 << n`."""

    def __init__(self) -> None:
        self.clauses: list[tuple[Condition, ...]] = []
        self.features: dict[str, FeatureIndex] = {}

    def push(self, parts: tuple[Condition, ...]) -> int:
        self.clauses.append(parts)
        return self._toggle_last()

    def pop(self) -> None:
        self._toggle_last()
        self.clauses.pop()

    def _toggle_last(self) -> int:
        bit = 1 << len(self.clauses) - 1
        tests = {part.feature: part.values for part in self.clauses[-1] if isinstance(part, In)}
        for name, values in tests.items():
            if name not in self.features:
                self.features[name] = FeatureIndex(isinstance(values, NumberSet))
            self.features[name].toggle(values, bit)
            if not self.features[name].holders:
                del self.features[name]
        return bit

    def select(self, bits: int) -> list[tuple[Condition, ...]]:
        return [self.clauses[position] for position in set_bits(bits)][::-1]


def set_bits(bits: int) -> Iterator[int]:
    """The positions of the bits that are set, highest first."""
    while bits:
        yield (position := bits.bit_length() - 1)
        bits ^= 1 << position
