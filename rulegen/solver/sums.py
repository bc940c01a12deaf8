"""Questions about a sum of trees, answered by branch and bound.

Each tree is a term that knows the least and the greatest of its leaves. The search splits the rows
on one test at a time, and leaves a region as soon as the terms' bounds rule it out.
"""

import math
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import reduce
from operator import add, attrgetter
from typing import Any

from rulegen.ir.binary import feature_bits
from rulegen.ir.conditions import ALWAYS, NEVER, Condition, In
from rulegen.ir.model import Model
from rulegen.ir.tree import Node, Tree, Vector, add_scores, fold_arms
from rulegen.ir.values import MAX_EXACT
from rulegen.solver.equivalence import Verdict
from rulegen.solver.path import Box, PathCondition, restrict, truth_in_box
from rulegen.solver.search import Solver

# The least and the greatest of each score.
ScoreBounds = tuple[Vector, Vector]

# A visit to one node of a term costs about this much of one step of the solver's budget.
_VISIT = 0.25
# Two terms are bounded together only while their sum has at most this many nodes.
_MOST_NODES = 4_000


class Summand:
    """One term of the sum: a tree of vectors. `low` and `high` bound its leaves.

    A leaf's condition is ALWAYS.
    """

    __slots__ = ("condition", "features", "high", "low", "no", "yes")
    condition: Condition
    yes: "Summand"
    no: "Summand"

    def __init__(self, low: Vector, high: Vector | None = None) -> None:
        self.condition = ALWAYS
        self.features = 0
        self.low = low
        self.high = low if high is None else high

    @property
    def is_leaf(self) -> bool:
        return self.condition is ALWAYS

    @property
    def spread(self) -> float:
        return sum(self.high) - sum(self.low)


def _split(condition: Condition, yes: Summand, no: Summand) -> Summand:
    if yes.condition is no.condition is ALWAYS and yes.low == no.low:
        return yes
    term = Summand(tuple(map(min, yes.low, no.low)), tuple(map(max, yes.high, no.high)))
    term.condition, term.yes, term.no = condition, yes, no
    term.features = yes.features | no.features | feature_bits(condition)
    return term


def to_summand(tree: Tree, leaf: Callable[[Node], Summand]) -> Summand:
    return fold_arms(tree, leaf, lambda condition, yes, no, _: _split(condition, yes, no))


def bounds(terms: Sequence[Summand]) -> ScoreBounds:
    """Bounds on the sum of at least one term."""
    lows, highs = zip(*[term.low for term in terms]), zip(*[term.high for term in terms])
    # Not sum(), which from Python 3.12 does not round as a model's own additions do.
    return tuple([reduce(add, x) for x in lows]), tuple([reduce(add, x) for x in highs])


def sums_exactly(numbers: Iterable[Iterable[float]]) -> bool:
    """Whether float64 adds one number from each group without rounding, in any order."""
    scale, reach = 1, 0.0
    for group in numbers:
        distinct = set(map(abs, group))
        scale = max(scale, *(number.as_integer_ratio()[1] for number in distinct))
        reach += max(distinct)
        # Every partial sum is a whole number of steps of 1 / scale, and no larger than `reach`.
        if reach and reach >= MAX_EXACT / scale:
            return False
    return True


def addends(model: Model) -> Iterator[list[float]]:
    """The base scores, and then the scores on each tree's leaves."""
    yield list(model.base_score)
    for tree in model.trees:
        yield [score for node in tree.leaf_nodes for score in node.scores or ()]


def rounding_error(*models: Model) -> float:
    """A bound on what rounding does to any sum or difference of these models' scores."""
    groups = [group for model in models for group in addends(model)]
    if sums_exactly(groups * 2):
        return 0.0
    reach = sum(max(map(abs, group)) for group in groups)
    return 4 * (len(groups) + 2) * sys.float_info.epsilon * reach


def check_sum(parts: Sequence[Tree], total: Tree, budget: int) -> Verdict:
    """Whether the parts add up to the total on every row. They are added in this order."""

    def term(tree: Tree, sign: float) -> Summand:
        return to_summand(tree, lambda node: Summand(tuple([sign * x for x in node.scores or ()])))

    def slack(terms: Sequence[Summand]) -> float:
        low, high = bounds(terms)
        return max(map(abs, (*low, *high)))

    terms = [*(term(part, 1.0) for part in parts), term(total, -1.0)]
    search = SumSearch(Solver(budget=budget), budget + 2 * len(terms) * len(total.nodes))
    for _ in search.regions(terms, slack):
        return Verdict(False)
    return Verdict(None if search.gave_up else True)


class SumSearch:
    """Works on the rows at the end of the solver's path. `gave_up` is set if the budget ran out."""

    def __init__(self, solver: Solver, budget: float) -> None:
        self.solver = solver
        self.budget = budget
        self.gave_up = False

    def within(self, term: Summand, box: Box, features: int = -1) -> Summand:
        """The term without the tests that the box settles. Only these features are looked at."""
        done: list[Summand] = []
        stack: list[Summand | Condition] = [term]
        visits = 0
        while stack:
            item = stack.pop()
            visits += 1
            if not isinstance(item, Summand):
                done.append(_split(item, done.pop(), done.pop()))
            elif not item.features & features:
                done.append(item)
            else:
                left = item.condition
                if not isinstance(left, In) or left.feature in box:
                    left = restrict(left, box)
                if isinstance(left, In) or left not in (ALWAYS, NEVER):
                    stack += (left, item.yes, item.no)
                else:
                    stack.append(item.yes if left == ALWAYS else item.no)
        self.budget -= visits * _VISIT
        return done[0]

    def added(self, first: Summand, second: Summand, most: int = _MOST_NODES) -> list[Summand]:
        """Their sum as one term, which bounds it more tightly. If that is large, both of them."""
        path, visits = PathCondition(), 0
        done: list[Summand] = []
        stack: list[tuple[int, Summand, Summand, Condition, bool] | Condition]
        stack = [(1, first, second, ALWAYS, True)]
        while stack:
            item = stack.pop()
            if not isinstance(item, tuple):
                done.append(_split(item, done.pop(), done.pop()))
                continue
            if (visits := visits + 1) > most:
                done = [first, second]
                break
            length, one, other, condition, holds = item
            path.rewind(length)
            path.push(condition, holds)
            if one.condition != other.condition:
                path.update()
                one, other = _first_open(one, path.box), _first_open(other, path.box)
            if one.is_leaf and other.is_leaf:
                done.append(Summand(add_scores(one.low, other.low)))
                continue
            test = other.condition if one.is_leaf else one.condition
            (one_yes, one_no), (other_yes, other_no) = _sides(one, test), _sides(other, test)
            stack.append(test)
            stack.append((length + 1, one_yes, other_yes, test, True))
            stack.append((length + 1, one_no, other_no, test, False))
        self.budget -= visits * _VISIT
        return done

    def gathered(self, terms: Iterable[Summand]) -> list[Summand]:
        """The same sum, with the terms that read one column alone added up by column."""
        kept: list[Summand] = []
        by_column: dict[int, Summand] = {}
        for term in terms:
            if term.features.bit_count() > 1:
                kept.append(term)
            elif term.features in by_column:
                *full, by_column[term.features] = self.added(by_column[term.features], term)
                kept += full
            else:
                by_column[term.features] = term
        return [*kept, *by_column.values()]

    def regions(
        self,
        terms: Sequence[Summand],
        slack: Callable[[Sequence[Summand]], float],
        priority: Callable[[Summand], Any] = attrgetter("spread"),
    ) -> Iterator[Sequence[Summand]]:
        """Each region where every term is a leaf and `slack` is positive, the likeliest first.

        `slack` bounds what is sought: a region where it is not positive is skipped, with all its
        parts. The term with the highest priority is split first. The solver is at each region
        while the caller has it.
        """
        solver = self.solver
        start = len(solver.steps)
        solver.update()
        terms = [self.within(term, solver.box) for term in terms] if solver.box else terms
        stack: list[tuple[int, Sequence[Summand], Condition, bool]] = [(start, terms, ALWAYS, True)]
        try:
            while stack:
                length, terms, condition, holds = stack.pop()
                # Asked again, as a caller that seeks a maximum raises its bar.
                if slack(terms) <= 0:
                    continue
                solver.rewind(length)
                solver.push(condition, holds)
                if not (splits := [term for term in terms if term.features]):
                    if found := solver.has_rows():
                        yield terms
                    self.gave_up |= found is None
                elif self.budget <= 0:
                    self.gave_up = True
                    return
                else:
                    widest = max(splits, key=priority)
                    ways = sorted(
                        self._branches(terms, widest.condition), key=lambda w: slack(w[0])
                    )
                    stack += [(length + 1, left, widest.condition, side) for left, side in ways]
        finally:
            solver.rewind(start)

    def _branches(
        self, terms: Sequence[Summand], test: Condition
    ) -> list[tuple[list[Summand], bool]]:
        solver, features, ways = self.solver, feature_bits(test), []
        for holds in (False, True):
            solver.push(test, holds)
            solver.update()
            if not solver.blocked:
                left = [
                    self.within(_sides(term, test)[not holds], solver.box, features)
                    if term.features & features
                    else term
                    for term in terms
                ]
                ways.append((left, holds))
            solver.rewind(len(solver.steps) - 1)
        self.budget -= 1 + len(terms) * _VISIT
        return ways

    def greatest(self, terms: Sequence[Summand], place: int) -> tuple[float, bool]:
        """A bound on one part of the sum, and whether some row is known to reach it."""
        best, gave_up, self.gave_up = -math.inf, self.gave_up, False

        def ceiling(terms: Sequence[Summand]) -> float:
            return sum([term.high[place] for term in terms])

        def slack(terms: Sequence[Summand]) -> float:
            return ceiling(terms) - best

        for leaves in self.regions(terms, slack):
            best = ceiling(leaves)
        reached, self.gave_up = not self.gave_up, gave_up
        return (best, True) if reached else (ceiling(terms), False)


def _sides(term: Summand, test: Condition) -> tuple[Summand, Summand]:
    return (term.yes, term.no) if term.condition == test else (term, term)


def _first_open(term: Summand, box: Box) -> Summand:
    while not term.is_leaf and (holds := truth_in_box(term.condition, box)) is not None:
        term = term.yes if holds else term.no
    return term
