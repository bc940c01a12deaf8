"""A sum of small trees while it is searched for: its terms, their rows, and their coefficients.

Each test is one term of a linear model. It splits all rows, or one side of another test, and adds
its coefficient to the rows on one of its own sides. Sets of rows are bits, so the Hessian is a
matter of counting bits.
"""

from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from rulegen import jit
from rulegen.execute.memory.metrics import Mask
from rulegen.learn.kernels import bitsets
from rulegen.learn.kernels.bitsets import Bits
from rulegen.learn.kernels.layout import Floats, Ints, Ranks
from rulegen.learn.scorecard.bins import BinnedRows, RankedColumn, RankTest
from rulegen.learn.scorecard.losses import Loss

# A gain is a chi-squared statistic. It is charged for being under another test, as a wider choice.
NESTED_COST = 6.0
# The penalty on each coefficient's square.
RIDGE = 3.0
LEAST_RIDGE = 1.0
# A model that is imitated learnt some of its labels' noise, which a large card would copy. So gains
# are measured against this much of that noise: little while choosing tests, and more at the end.
CAUTION, FINAL_CAUTION = 0.35, 1.5
# Fitting stops at a step that promises less than this gain.
TOLERANCE = 0.02
# Rows are sorted by curvature, so that those of one word can share a weight in the Hessian. They
# are sorted again when that misplaces this share of the weight. Few rows are spread thinly.
_DRIFT = 0.15
_LEAST_WORDS = 32
# So few rows get a word each. The Hessian is then exact, and their order does not matter.
_EXACT_ROWS = 128
_WEIGHT_STEPS = 2**31


@dataclass(eq=False)
class Term:
    """A test of the rows on one `side` of its parent's test, or of all rows.

    chance: the gain that so free a choice of test would show by chance.
    marked: the side whose rows get the coefficient. It starts as the smaller.
    sides: the rows that fail, and those that pass.
    proposal: what the search knows it by, so as not to try it again.
    doubt: what it adds to the penalty on its coefficient.
    """

    test: RankTest
    coefficient: Floats
    parent: "Term | None" = None
    side: bool = True
    chance: float = 0.0
    marked: bool = True
    proposal: Hashable = None
    doubt: float = 0.0
    children: dict[bool, "Term"] = field(default_factory=dict)
    sides: Bits = field(init=False)

    @cached_property
    def path(self) -> list["Term"]:
        return [*self.parent.path, self] if self.parent else [self]

    def hang(self, parent: "Term", side: bool) -> None:
        self.parent, self.side, parent.children[side] = parent, side, self

    def added(self, passed: "Callable[[RankTest], Mask]", side: bool | None = None) -> Floats:
        """What this term and those below add to some rows, or would if all went to one side."""
        if side is None:
            return np.where(passed(self.test), self.added(passed, True), self.added(passed, False))
        own: Floats = self.coefficient[:, None] * (side == self.marked)
        return own + self.children[side].added(passed) if side in self.children else own


class Place(NamedTuple):
    """The rows on one side of a term's test, or all rows."""

    parent: Term | None = None
    side: bool = True

    @property
    def depth(self) -> int:
        return len(self.parent.path) if self.parent else 0

    @property
    def price(self) -> int:
        """The tests that a term here takes. If one is here already, it needs a tree of its own."""
        return 1 + self.depth if self.parent and self.side in self.parent.children else 1


def terms_of(trees: Iterable[Term]) -> list[Term]:
    """Parents first."""
    terms = [*trees]
    for term in terms:
        terms += term.children.values()
    return terms


def copy_of(term: Term, parent: Term | None = None) -> Term:
    """The term with those below it, for another card."""
    copy = Term(term.test, term.coefficient, parent, term.side, term.chance, term.marked)
    copy.children = {side: copy_of(child, copy) for side, child in term.children.items()}
    return copy


def passing(columns: Sequence[RankedColumn], rows: Ranks) -> Callable[[RankTest], Mask]:
    return lambda test: test.passes.take(columns[test.column].ranks.take(rows))


class Limits(NamedTuple):
    """No test is added on the `barred` columns."""

    depth: int
    least_rows: int = 1
    barred: tuple[int, ...] = ()


class Fit(NamedTuple):
    """Terms that were fitted together. The intercept is line 0 of the arrays.

    covariance: the inverse of the penalised Hessian.
    slopes: the sum of each set's residuals.
    """

    terms: list[Term]
    sets: Bits
    covariance: Floats
    slopes: Floats


class Card:
    """Trees of terms, with coefficients fitted to some rows.

    The `given` terms are in every fit, and the search neither moves nor drops them.
    """

    def __init__(
        self,
        columns: Sequence[RankedColumn],
        loss: Loss,
        limits: Limits,
        trees: Iterable[Term] = (),
        given: Iterable[Term] = (),
    ) -> None:
        self.columns, self.loss, self.limits = columns, loss, limits
        self.trees, self.given = [*map(copy_of, trees)], [*given]
        self.most_penalty, self.caution = RIDGE, CAUTION
        self.known: tuple[list[Bits], Floats]
        self.barred: set[Hashable] = set()
        count = len(loss.weights)
        self.kernels = jit.kernels(bitsets, 100 * count * len(columns) + 20_000)
        self.scratch = np.empty(count, np.uint32)
        self.width = 1 if count <= _EXACT_ROWS else min(-(-count // _LEAST_WORDS), 64)
        self.scores = np.zeros((len(loss.targets), count))
        self._arrange(np.arange(count))
        terms = self.terms
        if terms:
            sets = np.array([term.sides[+term.marked] for term in terms])
            self.scores += self._scores_of(sets, np.array([term.coefficient for term in terms]))
        self.base = loss.start() - np.average(self.scores, 1, loss.weights)
        self.scores += self.base[:, None]
        self.penalty, self.most_drift, self.hessian_weights = RIDGE, 0.0, np.zeros(count)
        self._differentiate()

    @cached_property
    def binned(self) -> BinnedRows:
        return BinnedRows(self.columns)

    @property
    def terms(self) -> list[Term]:
        return terms_of(self.trees)

    def region(self, parent: Term | None, side: bool) -> Bits:
        region: Bits = parent.sides[+side] if parent else self.everyone
        return region

    def rows_in(self, bits: Bits) -> Ranks:
        return self.scratch[: self.kernels.members(bits, self.rows, self.scratch)].copy()

    def rows_on(self, sets: Bits) -> Floats:
        """How many rows each set stands for."""
        return self.totals(sets, self.loss.counts[None])[:, 0]

    def scores_on(self, passed: Callable[[RankTest], Mask], rows: int) -> Floats:
        """The scores of other rows, given which of them pass a test."""
        scores: Floats = self.base[:, None].repeat(rows, 1)
        for tree in (*self.given, *self.trees):
            scores += tree.added(passed)
        return scores

    def totals(self, sets: Bits, values: Floats) -> Floats:
        found = np.empty((len(sets), len(values)))
        self.kernels.totals(sets, self.rows, values, self.scratch, found)
        return found

    def overlaps(self, left: Bits, right: Bits) -> Floats:
        """The curvature of the rows that each pair of sets share."""
        found = np.zeros((len(left), len(right)))
        self.kernels.overlaps(left, right, self.word_weights, left is right, found)
        found *= self.weight_step
        return np.maximum(found, found.T) if left is right else found

    def direction(self, test: RankTest) -> int:
        """1 if the rows that pass may not score more than the others, -1 if not less."""
        if test.direction is not None:
            return test.direction
        return self.columns[test.column].direction if test.passes[0] != test.passes[-2] else 0

    def add(self, term: Term) -> None:
        if term.parent:
            term.parent.children[term.side] = term
        else:
            self.trees.append(term)
        self.route(term)

    def drop(self, term: Term) -> None:
        """Remove a term, and those below it."""
        for each in terms_of([term]):
            self.scores[:, self.rows_in(each.sides[+each.marked])] -= each.coefficient[:, None]
        if term.parent:
            del term.parent.children[term.side]
        else:
            (self.given if term in self.given else self.trees).remove(term)

    def route(self, top: Term) -> None:
        """Find the rows of a term, and of those below it."""
        for term in terms_of([top]):
            region = self.region(term.parent, term.side)
            passed = self.passing(term.test, region)
            term.sides = np.array([region ^ passed, passed])

    def passing(self, test: RankTest, region: Bits) -> Bits:
        found, ranks = np.empty_like(region), self.columns[test.column].ranks
        self.kernels.passing(region, self.rows, ranks, test.passes.view(np.uint8), found)
        return found

    def _arrange(self, order: Ints) -> None:
        """Give the rows their bits, in this order."""
        self.order, places = order, np.arange(len(order))
        places = places // self.width * 64 + places % self.width
        self.rows = np.zeros((places[-1] // 64 + 1) * 64, np.uint32)
        used = np.zeros(len(self.rows), bool)
        self.rows[places], used[places] = order, True
        self.everyone = np.packbits(used, bitorder="little").view("<u8").astype(np.uint64)
        for tree in (*self.given, *self.trees):
            self.route(tree)

    def _drift(self) -> float:
        """The share of the curvature that the Hessian's weights misplace."""
        return float(np.abs(self.curvature - self.hessian_weights).sum() / self.curvature.sum())

    def _weigh(self) -> None:
        """Sort the rows by curvature, and give each word the mean of its rows."""
        self._arrange(self.curvature.astype(np.float32).argsort(kind="stable"))
        starts = np.arange(0, len(self.order), self.width)
        sizes = np.minimum(len(self.order) - starts, self.width)
        means = np.add.reduceat(self.curvature.take(self.order), starts) / sizes
        # Whole numbers add up exactly, in any order.
        self.weight_step = means.max() / _WEIGHT_STEPS
        self.word_weights = np.rint(means / self.weight_step).astype(np.uint32)
        self.hessian_weights[self.order] = means.repeat(sizes)
        self.most_drift, self.known = self._drift() + _DRIFT, ([], np.empty((0, 0)))

    def _hessian(self, terms: Sequence[Term]) -> tuple[Bits, Floats]:
        """The terms' sets and their overlaps. Only those that are new or rerouted are counted."""
        if self._drift() > self.most_drift:
            self._weigh()
        sets = np.array([self.everyone, *(term.sides[+term.marked] for term in terms)])
        keys, (old_keys, old) = [self.everyone, *(term.sides for term in terms)], self.known
        old_lines = {id(key): line for line, key in enumerate(old_keys)}
        lines = np.array([old_lines.get(id(key), -1) for key in keys])
        if 2 * len(new := np.flatnonzero(lines < 0)) > len(keys):
            hessian = self.overlaps(sets, sets)
        else:
            hessian, counted = old.take(lines, 0).take(lines, 1), self.overlaps(sets[new], sets)
            hessian[new], hessian[:, new] = counted, counted.T
        self.known = keys, hessian
        return sets, hessian

    def _differentiate(self) -> None:
        self.residuals, self.curvature = self.loss.derivatives(self.scores)
        self._measure_noise()

    def _measure_noise(self) -> None:
        found = self.loss.noise(self.residuals, self.curvature)
        self.noise = max(found, self.caution * self.loss.label_noise)

    def _scores_of(self, sets: Bits, coefficients: Floats) -> Floats:
        scores = np.zeros_like(self.scores)
        self.kernels.add_to_rows(sets, self.rows, coefficients, self.scratch, scores)
        return scores

    def shift(self, terms: Sequence[Term], sets: Bits, step: Floats) -> None:
        """Add to the intercept and the coefficients."""
        self._shift(terms, step, self._scores_of(sets, step))

    def _shift(self, terms: Sequence[Term], step: Floats, change: Floats) -> None:
        self.base, self.scores = self.base + step[0], self.scores + change
        for term, part in zip(terms, step[1:]):
            term.coefficient = term.coefficient + part

    @property
    def ridge(self) -> float:
        # The floor keeps terms that repeat each other solvable, however little noise there is.
        return max(self.penalty * self.noise, 1e-8 * float(self.curvature.sum()))

    def fit(self, trees: Sequence[Term], tolerance: float = TOLERANCE) -> Fit:
        """Fit the intercept and these trees, until a step promises less than `tolerance`.

        A term that breaks its column's direction is dropped.
        """
        among = {*trees}
        terms = terms_of([*self.given, *(tree for tree in self.trees if tree in among)])
        self._differentiate()
        sets, hessian = self._hessian(terms)
        start = np.array([self.base, *(term.coefficient for term in terms)])
        # Where classes are nearly separable, a fixed penalty would be dodged by repeating tests.
        squares = (start[1:] ** 2).sum() / max(len(terms), 1)
        self.penalty = max(self.most_penalty / max(squares, 1), LEAST_RIDGE)
        ridge = self.ridge + self.noise * np.array([[0], *([term.doubt] for term in terms)])
        ridge[0] *= 1e-6
        covariance = np.linalg.inv(hessian + np.diag(ridge[:, 0]))
        step, change, slopes = self._minimise(
            sets, start, ridge, covariance, tolerance * self.noise
        )
        self._shift(terms, step, change)
        self._measure_noise()
        breaches: dict[Term, None] = {}
        if any(column.direction for column in self.columns):
            for term in terms:
                if not term.parent:
                    self._extremes(term, breaches)
        for term in breaches:
            self.barred.add(term.proposal)
            self.drop(term)
        if breaches:
            return self.fit(trees, tolerance)
        return Fit(terms, sets, covariance, slopes)

    def _extremes(self, term: Term, breaches: dict[Term, None]) -> tuple[float, float]:
        """The least and most that a tree adds. It notes the terms to drop for the directions' sake.

        A tree keeps a direction if at each test of that column, no leaf on the side that should
        score less scores more than one on the other.
        """
        ends, known = [], len(breaches)
        for side in (False, True):
            child, own = term.children.get(side), term.coefficient[0] * (side == term.marked)
            least, most = self._extremes(child, breaches) if child else (0.0, 0.0)
            ends.append((own + least, own + most))
        direction = self.direction(term.test)
        upper, lower = ends if direction > 0 else ends[::-1]
        if direction and lower[1] > upper[0] and len(breaches) == known:
            last = (each for each in terms_of([term]) if not each.children)
            breaches[max(last, key=lambda each: abs(each.coefficient[0]))] = None
        return min(ends[0][0], ends[1][0]), max(ends[0][1], ends[1][1])

    def _minimise(
        self, sets: Bits, start: Floats, ridge: Floats, covariance: Floats, tolerance: float
    ) -> tuple[Floats, Floats, Floats]:
        """L-BFGS from the approximate Hessian. Gives the changes in coefficients and in scores."""
        loss, coefficients, scores = self.loss, start, self.scores

        def objective(coefficients: Floats, scores: Floats) -> float:
            return loss.total(scores) + float((ridge * coefficients**2).sum()) / 2

        current = objective(coefficients, scores)
        slope = self.totals(sets, self.residuals) - ridge * coefficients
        history: list[tuple[Floats, Floats]] = []
        for _ in range(50):
            step = _quasi_newton_step(slope, covariance, history)
            if np.vdot(step, slope) < tolerance:
                break
            change = self._scores_of(sets, step)
            for _ in range(30):
                if (found := objective(coefficients + step, scores + change)) <= current:
                    break
                step, change = step / 2, change / 2
            else:
                break
            coefficients, scores, current = coefficients + step, scores + change, found
            self.residuals, self.curvature = loss.derivatives(scores)
            earlier, slope = slope, self.totals(sets, self.residuals) - ridge * coefficients
            if np.vdot(step, earlier - slope) > 0:
                history.append((step, earlier - slope))
        return coefficients - start, scores - self.scores, slope + ridge * coefficients


def _quasi_newton_step(
    slope: Floats, covariance: Floats, history: Sequence[tuple[Floats, Floats]]
) -> Floats:
    """`history` has each earlier step, and the fall in slope that it made."""
    if not history:
        return covariance @ slope
    step, fall = history[-1]
    part = np.vdot(step, slope) / np.vdot(step, fall)
    rest = _quasi_newton_step(slope - part * fall, covariance, history[:-1])
    found: Floats = rest + step * (part - np.vdot(fall, rest) / np.vdot(step, fall))
    return found
