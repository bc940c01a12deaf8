"""Find a scorecard's tests: add the best, move their cuts, and drop the weakest.

Each test is one term of a linear model. It splits all rows, or one side of an earlier test, so the
terms form small trees. After every change, all the coefficients are fitted again.
"""

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from rulegen.execute.memory.metrics import Mask
from rulegen.learn.kernels.layout import Floats, Ints
from rulegen.learn.scorecard.bins import QUANTILES, BinnedRows, RankedColumn, Test
from rulegen.learn.scorecard.losses import Loss

# The penalty on each coefficient's square, and on a category's effect when sorting categories.
RIDGE = 4.0
LEAST_RIDGE = 1.0
CATEGORY_SMOOTHING = 5.0
# Gains are chi-squared statistics: twice the rise in log likelihood. The more tests there were to
# choose from, the more the best one gains by chance. So a gain is charged for the log of a column's
# cuts, for each of its categories past two, and for being under another test.
CUT_COST = 1.0
CATEGORY_COST = 0.8
NESTED_COST = 3.0
NESTED_SHARE = 0.8
LEAST_GAIN = 0.5
# The search adds this share more terms than are wanted.
SPARE_SHARE = 0.25
# A cut may move to any round value between this quantile of its likelihood and the opposite one.
TAIL_QUANTILE = 0.1
# The gain for which a category changes sides, or a new term's cut moves without waiting.
SHARP_GAIN = 8.0
# While the terms are still changing, fitting stops at a step that promises less than this gain.
ROUGH_TOLERANCE = 20.0
_BLOCK = 2048


@dataclass(eq=False)
class Term:
    """A test of the rows on one `side` of its parent's test, or of all rows.

    cost: the gain that so free a choice of test would show by chance.
    share: the part of those rows that pass. The term adds `coefficient * (passes - share)`, so
        that it leaves their mean to the parent, and the penalty treats both sides alike.
    """

    test: Test
    parent: "Term | None" = None
    side: bool = True
    cost: float = 0.0
    share: float = 0.0
    passed: Mask = field(init=False)
    region: Mask = field(init=False)

    @property
    def path(self) -> list["Term"]:
        return [*self.parent.path, self] if self.parent else [self]


# The rows on one side of a term's test, or (None, True) for all rows.
Place = tuple[Term | None, bool]


class Limits(NamedTuple):
    depth: int
    least_rows: int = 1


class Card:
    """Terms, parents first, with coefficients fitted to some rows. The intercept is line 0."""

    def __init__(self, columns: Sequence[RankedColumn], loss: Loss, limits: Limits) -> None:
        self.columns, self.loss, self.limits = columns, loss, limits
        self.terms: list[Term] = []
        self.basis = np.ones((1, len(loss.weights)))
        self.coefficients = loss.start()[None]
        self.fit()

    @cached_property
    def binned(self) -> BinnedRows:
        return BinnedRows(self.columns)

    def children(self, parent: Term | None, side: bool = True) -> list[Term]:
        return [term for term in self.terms if term.parent is parent and term.side == side]

    def is_childless(self, term: Term) -> bool:
        return not any(other.parent is term for other in self.terms)

    def _basis_line(self, term: Term) -> Floats:
        """Route the rows through a term, and give its line of the basis."""
        parent, weights = term.parent, self.loss.weights
        term.passed = term.test.passes[self.columns[term.test.column].ranks]
        term.region = parent.region & (parent.passed == term.side) if parent else weights >= 0
        inside = weights * term.region
        term.share = float((inside * term.passed).sum() / (inside.sum() or 1))
        line: Floats = (term.passed - term.share) * term.region
        return line

    def set_terms(self, terms: Sequence[Term], coefficients: Floats) -> None:
        self.terms, self.coefficients = list(terms), coefficients
        self.basis = np.ones((1 + len(terms), len(self.loss.weights)))
        for line, term in enumerate(terms, 1):
            self.basis[line] = self._basis_line(term)
        self.fit()

    def reroute(self, term: Term) -> None:
        """Follow a change to a term's test."""
        for line, other in enumerate(self.terms, 1):
            if term in other.path:
                self.basis[line] = self._basis_line(other)
        self.scores = self.coefficients.T @ self.basis

    def add(self, term: Term) -> None:
        self.terms.append(term)
        self.basis = np.vstack([self.basis, self._basis_line(term)])
        self.coefficients = np.vstack([self.coefficients, np.zeros_like(self.coefficients[0])])

    def drop(self, term: Term) -> None:
        line = self.terms.index(term) + 1
        self.terms.remove(term)
        self.basis = np.delete(self.basis, line, 0)
        self.coefficients = np.delete(self.coefficients, line, 0)

    def fit(self, tolerance: float = 0.5) -> None:
        """Damped Newton steps, until one promises less than `tolerance`.

        A term that breaks its column's direction is dropped.
        """
        basis, loss = self.basis, self.loss
        scores = self.coefficients.T @ basis
        self.noise = loss.noise(scores)
        # Where classes are nearly separable, a fixed penalty would be dodged by repeating tests.
        squares = (self.coefficients[1:] ** 2).sum() / max(len(self.terms), 1)
        self.penalty = max(RIDGE / max(squares, 1), LEAST_RIDGE)
        # The floor keeps terms that repeat each other solvable, however little noise there is.
        ridge = np.full((len(basis), 1), max(self.penalty * self.noise, 1e-9 * loss.weights.sum()))
        ridge[0] = 1e-6

        def objective(coefficients: Floats, scores: Floats) -> float:
            return loss.total(scores) + float((ridge * coefficients**2).sum()) / 2

        current = objective(self.coefficients, scores)
        for _ in range(50):
            residuals, curvature = loss.derivatives(scores)
            hessians = np.array([_weighted_products(basis, line) for line in curvature])
            self.covariances = np.linalg.inv(hessians + np.diag(ridge[:, 0]))
            slope = basis @ residuals.T - ridge * self.coefficients
            step = np.einsum("kij,jk->ik", self.covariances, slope)
            promised = float((step * slope).sum())
            if len(curvature) > 1:
                # Each class's step ignores the others', so together they overshoot.
                step *= 1 - 1 / len(curvature)
            for _ in range(20):
                trial = self.coefficients + step
                trial_scores = trial.T @ basis
                if (found := objective(trial, trial_scores)) <= current:
                    self.coefficients, scores, current = trial, trial_scores, found
                    break
                step /= 2
            if promised < tolerance * self.noise:
                break
        self.scores = scores
        for term, coefficient in zip(self.terms, self.coefficients[1:, 0]):
            # The rows that pass are the low ones.
            if self.columns[term.test.column].direction * coefficient > 0:
                self.drop(term)
                return self.fit(tolerance)

    def weakest(self, among: Collection[Term] | None = None) -> Term:
        """The term without children that the card would miss least, by Wald's statistic."""
        variances = np.einsum("kii->ik", self.covariances)
        gains = (self.coefficients**2 / variances).sum(1)[1:] / self.noise
        merits = {
            term: round(gain * (NESTED_SHARE if term.parent else 1) - term.cost, 6)
            for term, gain in zip(self.terms, gains.tolist())
            if self.is_childless(term) and (among is None or term in among)
        }
        return min(reversed(merits), key=merits.__getitem__)

    def part(self, term: Term, side: bool) -> Floats:
        """What a term and those below it would add to each row, if all went to one side."""
        coefficient = self.coefficients[self.terms.index(term) + 1, :, None]
        added: Floats = coefficient * (side - term.share)
        for child in self.children(term, side):
            added = added + np.where(child.passed, self.part(child, True), self.part(child, False))
        return added

    def scores_of(self, passed: Mapping[Term, Mask], rows: int) -> Floats:
        """The scores of other rows, given which of them pass each term's test."""
        sides: dict[Place, Mask] = {(None, True): np.ones(rows, bool)}
        lines = [np.ones(rows)]
        for term in self.terms:
            region = sides[term.parent, term.side]
            sides[term, True], sides[term, False] = region & passed[term], region & ~passed[term]
            lines.append((passed[term] - term.share) * region)
        return self.coefficients.T @ np.array(lines)


def _weighted_products(basis: Floats, weights: Floats) -> Floats:
    """`(basis * weights) @ basis.T`, in blocks of rows that stay in the cache."""
    total = np.zeros((len(basis), len(basis)))
    for start in range(0, len(weights), _BLOCK):
        block = basis[:, start : start + _BLOCK]
        total += (block * weights[start : start + _BLOCK]) @ block.T
    return total


def with_spare(size: int) -> int:
    """How many terms to grow before cutting back, since later ones often replace earlier ones."""
    return size + math.ceil(SPARE_SHARE * size)


def grow(card: Card, size: int) -> Iterator[None]:
    """Add terms until there are `size` or none helps, pausing after each."""
    # A term may be dropped again for breaking a direction, so the attempts are bounded.
    for _ in range(2 * size if card.limits.depth else 0):
        if len(card.terms) >= size or (term := best_term(card)) is None:
            return
        card.add(term)
        card.fit(ROUGH_TOLERANCE)
        # Where the cut is sharp, later terms would be spent on mending a coarse one.
        if term in card.terms and _refine(card, term, SHARP_GAIN):
            card.fit(ROUGH_TOLERANCE)
        yield


def cut_back(card: Card, size: int) -> None:
    """Drop the weakest terms. Refining first exposes those that only made up for a coarse cut."""
    refine(card)
    if len(card.terms) > size:
        while len(card.terms) > size:
            card.drop(card.weakest())
            card.fit(ROUGH_TOLERANCE)
        refine(card)


def best_term(card: Card) -> Term | None:
    """The test of greatest second-order gain, on all rows or under any leaf that may be split."""
    binned, outputs = card.binned, len(card.scores)
    residuals, curvature = card.loss.derivatives(card.scores)
    noise = card.loss.noise(card.scores)
    counted = [card.loss.counts[None]] if card.limits.least_rows > 1 else []
    values = np.concatenate([residuals, curvature, *counted])
    sides: dict[Place, Floats] = {(None, True): binned.histogram(values)}
    overlaps = [sides[None, True]]
    for term in card.terms:
        whole, smaller = sides[term.parent, term.side], term.share < 0.5
        rows = np.flatnonzero(term.region & (term.passed == smaller))
        sides[term, smaller] = binned.histogram(values, rows)
        sides[term, not smaller] = whole - sides[term, smaller]
        overlaps.append(sides[term, True] - term.share * whole)
    places = [place for place in sides if _may_split(card, *place)]
    histograms = np.array([sides[place] for place in places])

    orders, costs = _scan_orders(binned, histograms, outputs, noise)
    scanned = np.take_along_axis(histograms, orders[:, None], 2)
    left = _running_totals(binned, scanned)
    total = left[..., binned.last]
    slope, weight = left[:, :outputs], left[:, outputs : 2 * outputs]
    whole_weight = total[:, outputs : 2 * outputs]
    share = weight / (whole_weight + 1e-12)
    slope = slope - share * total[:, :outputs]
    spread = weight * (1 - share)
    least = 1e-9 * whole_weight.sum(1) + 1e-9
    allowed = (weight.sum(1) > least) & ((whole_weight - weight).sum(1) > least)
    if counted:
        allowed &= np.minimum(left[:, -1], total[:, -1] - left[:, -1]) >= card.limits.least_rows

    # A test of all rows is judged by what the other terms cannot already express.
    shared = _running_totals(binned, np.array(overlaps)[:, outputs : 2 * outputs][..., orders[0]])
    shared = shared.transpose(1, 0, 2)
    novel = np.minimum(weight[0] - (shared * (card.covariances @ shared)).sum(1), spread[0])
    spread[0] = np.maximum(novel, 0.1 * spread[0])

    gains = (slope**2 / (spread + card.penalty * noise)).sum(1) / noise
    gains[1:] *= NESTED_SHARE
    costs[1:] += NESTED_COST
    allowed &= (binned.direction * slope[:, 0] <= 0) & (gains > LEAST_GAIN)
    # Rounded, so that the last digits of a sum never choose between equal tests.
    merits = np.where(allowed, gains - costs, -np.inf).astype(np.float32)
    for _ in range(len(card.terms) + 1):
        region, place = divmod(int(merits.argmax()), merits.shape[1])
        if merits[region, place] == -np.inf:
            break
        scan = slice(binned.first[place], binned.last[place] + 1)
        parent, side = places[region]
        counts = card.loss.counts
        if parent:
            counts = np.where(parent.region & (parent.passed == side), counts, 0.0)
        test = _test(binned, place, orders[region, scan], counts)
        term = Term(test, parent, side, float(costs[region, place]))
        if not any(_repeats(card, term, other) for other in card.terms):
            return term
        merits[region, place] = -np.inf
    return None


def _repeats(card: Card, term: Term, other: Term) -> bool:
    """Whether both split the same rows in the same way, which would only halve the penalty."""
    same_rows = (term.parent, term.side) == (other.parent, other.side)
    if not same_rows or term.test.column != other.test.column:
        return False
    agrees = (term.test.passes == other.test.passes)[card.columns[term.test.column].counts > 0]
    return bool(agrees.all() or not agrees.any())


def _may_split(card: Card, parent: Term | None, side: bool) -> bool:
    """A test of a constrained column gets no children, so its own sign keeps the constraint."""
    if parent is None:
        return True
    free = not (card.columns[parent.test.column].direction or card.children(parent, side))
    return free and len(parent.path) < card.limits.depth


def _running_totals(binned: BinnedRows, scanned: Floats) -> Floats:
    """Running totals that start again with each scan."""
    sums = scanned.cumsum(-1)
    running: Floats = sums - (sums - scanned)[..., binned.scan_starts][..., binned.scan]
    return running


def _scan_orders(
    binned: BinnedRows, histograms: Floats, outputs: int, noise: float
) -> tuple[Ints, Floats]:
    """For each region: the bin at each place of the scans, and the cost of a cut there."""
    orders, start = np.tile(binned.order, (len(histograms), 1)), binned.ordered_places
    costs = np.tile(CUT_COST * np.log(np.maximum(binned.last - binned.first, 1)), (len(orders), 1))
    costs[:, binned.tests_missing] = 0
    if start == len(binned.order):
        return orders, costs
    bins, scan = binned.order[start:], binned.scan[start:] - binned.scan[start]
    starts = binned.scan_starts[binned.scan[start] :] - start
    slopes, weights = histograms[:, :outputs, bins], histograms[:, outputs : 2 * outputs, bins]
    effects = slopes / (weights + CATEGORY_SMOOTHING * noise)
    if outputs > 1:
        # Among several classes, categories are sorted by the class that they tell most about.
        telling = np.add.reduceat(effects * slopes, starts, 2).astype(np.float32).argmax(1)
        effects = np.take_along_axis(effects, telling[:, None, scan], 1)
    keys = np.round(np.arctan(effects[:, 0]), 9) + 4 * scan
    orders[:, start:] = bins[keys.argsort(1, kind="stable")]
    present = np.add.reduceat(weights.sum(1) > 1e-9, starts, 1, dtype=np.int64)
    costs[:, start:] = CATEGORY_COST * np.maximum(present - 2, 0)[:, scan]
    return orders, costs


def _test(binned: BinnedRows, place: int, bins: Ints, rows: Floats) -> Test:
    """The test that takes a scan's `bins` up to a place. `rows` counts those that it splits."""
    at = int(binned.column[place])
    column = binned.columns[at]
    sizes = np.bincount(binned.codes[:, at], rows, binned.offsets[-1])[bins]
    present = sizes > 0
    bins, taken = bins - binned.offsets[at], np.arange(len(bins)) <= place - binned.first[place]
    is_lighter = sizes[taken].sum() <= sizes[~taken].sum() * (1 + 1e-9)
    passes = np.zeros(column.bins[-1] + 1, bool)
    if column.ordered:
        passes[bins[taken]] = True
        if not present[bins == column.bins[-1]].any():
            passes[-1] = not is_lighter
    else:
        # The lighter side is listed, so that categories never seen go with most rows.
        lists_taken = not taken[bins == 0][0] if column.pools_rare else is_lighter
        passes[bins[(taken == lists_taken) & present]] = True
    passes = passes[column.bins]
    if column.ordered and passes[0] != passes[-2]:
        last = int(passes[:-1].sum()) - 1
        return column.test_below(at, last, last + 1, last, passes[-1])
    return Test(at, passes)


def refine(card: Card) -> None:
    """Move each cut to the roundest value that the rows allow, and misplaced categories across."""
    card.fit()
    for term in card.terms:
        _refine(card, term)
    card.fit()


def _refine(card: Card, term: Term, least_gain: float = 0) -> bool:
    """Whether rows changed sides."""
    column, old = card.columns[term.test.column], term.test
    counts, losses = _passing_losses(card, term)
    if not column.ordered:
        moved = old.passes ^ (2 * np.where(old.passes, losses, -losses) > SHARP_GAIN)
        if min(counts[moved].sum(), counts[~moved].sum()) >= card.limits.least_rows:
            term.test = Test(old.column, moved)
    elif old.passes[0] != old.passes[-2]:
        term.test = _placed_cut(column, old, counts, losses, card.limits.least_rows, least_gain)
    if changed := bool((term.test.passes != old.passes).any()):
        card.reroute(term)
    return changed


def _passing_losses(card: Card, term: Term) -> tuple[Floats, Floats]:
    """For each rank: the term's rows, and how much more they lose by passing than by failing.

    The coefficients stay as they are.
    """
    column, loss = card.columns[term.test.column], card.loss
    passing, failing = card.part(term, True), card.part(term, False)
    rest = card.scores - np.where(term.passed, passing, failing)
    extra = (loss.by_row(rest + passing) - loss.by_row(rest + failing)) * loss.weights / card.noise
    counts, losses = (
        np.bincount(column.ranks, each * term.region, column.size + 1).astype(float)
        for each in (loss.counts, extra)
    )
    return counts, losses


def _placed_cut(
    column: RankedColumn, old: Test, counts: Floats, losses: Floats, least: int, least_gain: float
) -> Test:
    """The cut near the median of the likelihood, or a test for missing if that does as well."""
    held, missing = np.flatnonzero(counts[:-1]), bool(old.passes[-1])
    # The change in loss from a cut before every rank that the rows hold, and after each.
    changes = np.append(0, losses[held].cumsum()) - losses[:-1][old.passes[:-1]].sum()
    below = np.append(0, counts[held].cumsum()) + counts[-1] * missing
    changes[np.minimum(below, counts.sum() - below) < least] = np.inf
    cuts, alone = changes[1:-1], changes[0 if missing else -1]
    best = cuts.min(initial=np.inf)
    if least_gain and -2 * min(best, alone) < least_gain:
        return old
    if 2 * alone < 2 * best + CUT_COST * math.log(QUANTILES):
        return Test(old.column, np.append(np.full(column.size, not missing), missing))
    if best == np.inf:
        return old
    likelihood = np.exp(best - cuts).cumsum()
    shares = np.round(likelihood / likelihood[-1], 9)
    first, median, last = np.searchsorted(shares, (TAIL_QUANTILE, 0.5, 1 - TAIL_QUANTILE))
    return column.test_below(old.column, held[first], held[last + 1], held[median], missing)
