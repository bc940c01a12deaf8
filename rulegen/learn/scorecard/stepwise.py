"""Find a card's tests: add the best, re-hang them, move their cuts, and drop the weakest.

Histograms propose each column's best test on each side of each term. The most promising are then
judged by what they gain once every coefficient is fitted again, and so are the terms to drop.
"""

import math
from collections import deque
from collections.abc import Collection, Hashable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache

import numpy as np
from threadpoolctl import ThreadpoolController

from rulegen.execute.memory.metrics import Mask
from rulegen.learn.kernels.bitsets import CHANCE, GAIN, SLOPES, Bytes
from rulegen.learn.kernels.layout import Floats
from rulegen.learn.scorecard.card_terms import (
    FINAL_CAUTION,
    NESTED_COST,
    TOLERANCE,
    Card,
    Fit,
    Place,
    Term,
    terms_of,
)
from rulegen.learn.scorecard.moving import SHARP_GAIN, move_cut
from rulegen.learn.scorecard.rehanging import rehang

# The gain of a test under another counts for this share, before its `NESTED_COST`.
NESTED_SHARE = 0.8
LEAST_GAIN = 0.5
# In the last fit, a term whose gain is just what chance would give is penalised by this part of it.
DOUBT = 0.3
# Each round adds this share more terms, chosen among this many candidates for each.
# A card small enough to read grows with more care.
GROWTH, SMALL_GROWTH, SMALL = 0.33, 0.2, 50
CANDIDATES = 8
LEAST_CANDIDATES = 48
# A round may end halfway at a gain this far below its first, since the next may offer better.
FALLING_GAIN = 0.15
# So many of a round's first terms have their cuts placed at once. The others wait for the end.
SETTLED = 3
# The search adds this share more terms than are wanted.
SPARE_SHARE = 0.25
# While the terms are still changing, fitting stops at a step that promises less than this gain.
ROUGH_TOLERANCE = 1.0
# No more terms than this are fitted at once, so that the cost grows in step with the size. A
# larger card is fitted in blocks of half as many.
BLOCK = 600
# The most tests to spend on one term, which may need copies of those above it.
DEAREST = 3
# Growth ends after this many rounds in a row whose terms were dropped for breaking a direction.
MOST_FAILURES = 8


@contextmanager
def one_thread() -> Iterator[None]:
    """The last digits of a product of matrices depend on how many threads worked it out."""
    with _libraries().limit(limits=1, user_api="blas"):
        yield


_libraries = cache(ThreadpoolController)


def with_spare(size: int) -> int:
    """How many terms to grow before cutting back, since later ones often replace earlier ones."""
    return size + math.ceil(SPARE_SHARE * size)


def grow(card: Card, size: int) -> Iterator[None]:
    """Add terms until there are `size` or none helps, pausing after each round."""
    failures = reached = 0
    fit = None
    while card.limits.depth and (count := len(card.terms)) < size and failures < MOST_FAILURES:
        wanted = max(int(count * (GROWTH if count > SMALL else SMALL_GROWTH)), 1)
        blocks, added = _blocks(card, min(wanted, size - count)), False
        for trees, share in blocks:
            if fit is None or len(blocks) > 1:
                fit = card.fit(trees, ROUGH_TOLERANCE)
            if terms := _add(card, fit, share):
                added, fit = True, _settle(card, trees, terms)
        if not added:
            return
        failures = failures + 1 if len(card.terms) <= (reached := max(reached, count)) else 0
        yield


def cut_back(card: Card, size: int) -> None:
    """Drop the weakest terms. Moving cuts first exposes those that made up for a coarse one."""
    refine(card)
    if len(card.terms) > size:
        shrink(card, size)
        refine(card)


def exchange(card: Card, size: int) -> None:
    """Cut back to under the size, and grow past it again. It frees places for better tests."""
    cut_back(card, int(0.9 * size))
    deque(grow(card, with_spare(size)), maxlen=0)


def shrink(card: Card, size: int) -> None:
    while (count := len(card.terms)) > size:
        wanted = min(max(int(SPARE_SHARE * count), 1), count - size)
        for trees, share in _blocks(card, wanted):
            _drop_weakest(card, card.fit(trees, ROUGH_TOLERANCE), share)


def refine(card: Card) -> None:
    """Hang terms in better places, and then place their cuts."""
    _join_repeats(card)
    for trees, _ in _blocks(card, 0):
        rehang(card, card.fit(trees))
    place_cuts(card)


def place_cuts(card: Card) -> None:
    """Move each cut to the roundest value that the rows allow, and misplaced categories across."""
    _join_repeats(card)
    fit_all(card)
    for term in card.terms:
        move_cut(card, term)
    drop_small(card)
    _join_repeats(card)
    fit_all(card)


def _join_repeats(card: Card) -> None:
    """Drop each term without children that parts the same rows as another, as moved cuts may."""
    first: dict[bytes, Term] = {}
    for term in sorted(card.terms, key=lambda each: not each.children):
        twin = first.setdefault(term.sides.tobytes(), term)
        if twin is not term and not term.children and twin.marked == term.marked:
            twin.coefficient, term.coefficient = twin.coefficient + term.coefficient, 0 * card.base
            card.drop(term)


def drop_small(card: Card) -> None:
    """Drop the terms that have too few rows on a side, as moving a cut above them may leave."""
    for term in reversed(card.terms):
        if card.rows_on(term.sides).min() < card.limits.least_rows:
            card.drop(term)


def drop_weakest(card: Card, among: Collection[Term]) -> None:
    """Drop one of these terms, which have no children."""
    trees = next(trees for trees, _ in _blocks(card, 0) if {*terms_of(trees)} & {*among})
    _drop_weakest(card, card.fit(trees), 1, among)
    fit_all(card)


def temper(card: Card) -> None:
    """Shrink the weak terms. They were chosen for what they gain, which overstates it."""
    card.caution = FINAL_CAUTION
    for trees, _ in _blocks(card, 0):
        fit = card.fit(trees)
        for term, variance in zip(fit.terms, fit.covariance.diagonal()[1:] * card.noise):
            chance = 1 + term.chance + NESTED_COST / 2 * bool(term.parent)
            term.doubt = DOUBT * chance / float((term.coefficient**2).sum() + variance)
        card.fit(trees)


def fit_all(card: Card, tolerance: float = TOLERANCE) -> None:
    for trees, _ in _blocks(card, 0):
        card.fit(trees, tolerance)


def _blocks(card: Card, wanted: int) -> list[tuple[list[Term], int]]:
    """The trees in groups to be fitted together, each with its share of `wanted`."""
    sizes = np.array([len(terms_of([tree])) for tree in card.trees])
    if (total := sizes.sum()) <= BLOCK:
        return [([*card.trees], wanted)]
    # The groups differ from round to round, so that any two trees are sometimes fitted together.
    order, count = np.random.RandomState(total).permutation(len(sizes)), -(-2 * total // BLOCK)
    groups = (sizes[order].cumsum() - 1) * count // total
    return [
        ([card.trees[at] for at in order[groups == group]], (wanted + group) // count)
        for group in range(count)
    ]


def _may_split(card: Card, term: Term) -> bool:
    return len(term.path) < card.limits.depth and term.test.values is None


def _propose(card: Card, trees: Sequence[Term]) -> tuple[list[Place], Floats, Bytes]:
    """For each place and column: the best test's gain and chance gain, and the bins that pass."""
    binned, kernels = card.binned, card.kernels
    least = float(card.limits.least_rows) if card.limits.least_rows > 1 else 0.0
    lines = [card.curvature / card.noise, *card.residuals / card.noise]
    lines += [card.loss.counts] * bool(least)
    values = np.array(lines + lines[: len(lines) % 2])
    scratch = np.empty(258, np.int64), np.empty(258), np.empty((2, len(lines)))
    settings = binned.fields, card.ridge / card.noise, least, 1e-11 * values[0].sum(), scratch
    most = 1 + 2 * sum(_may_split(card, term) for term in terms_of(trees))
    found = np.zeros((most, len(card.columns), SLOPES + len(card.scores)))
    passes = np.zeros((most, binned.size), np.uint8)
    places: list[Place] = []

    def histogram(place: Place) -> Floats:
        sums = np.empty((len(values) // 2, 2 * binned.size))
        kernels.histogram(card.region(*place), card.rows, binned.codes, values, card.scratch, sums)
        return sums

    def visit(place: Place, sums: Floats, below: Sequence[Term | None]) -> None:
        if place.price <= DEAREST:
            kernels.best_tests(sums, *settings, found[len(places)], passes[len(places)])
            places.append(place)
        for term in below:
            if term and _may_split(card, term):
                marked = histogram(Place(term, term.marked))
                for side, part in ((term.marked, marked), (not term.marked, sums - marked)):
                    visit(Place(term, side), part, [term.children.get(side)])

    visit(Place(), histogram(Place()), trees)
    return places, found[: len(places)], passes


def _merits(gains: Floats, chances: Floats, nested: Mask, prices: Floats | int) -> Floats:
    """Rounded, so that the last digits of a sum never choose between equal tests."""
    merits = np.where(nested, NESTED_SHARE * gains - NESTED_COST, gains) - chances
    merits = np.where(merits > 0, merits / prices, merits * prices)
    return merits.astype(np.float32).astype(float)


def _add(card: Card, fit: Fit, wanted: int) -> list[Term]:
    """Add about so many terms to those that were just fitted, by forward selection."""
    binned = card.binned
    places, found, passes = _propose(card, [term for term in fit.terms if not term.parent])
    prices = np.array([place.price for place in places])
    nested = np.arange(len(places)) > 0
    hopes = _merits(found[..., GAIN], found[..., CHANCE], nested[:, None], prices[:, None])
    hopes[found[..., GAIN] <= 0] = hopes[:, [*card.limits.barred]] = -np.inf
    count = LEAST_CANDIDATES + CANDIDATES * wanted
    # Other terms on its column hide much of what a test of all rows can gain.
    hopes[0, np.argsort(-hopes[0], kind="stable")[: count // 3]] += 1e30
    best = np.argsort(-hopes.ravel(), kind="stable")[:count]
    at, columns = np.divmod(best[hopes.ravel()[best] > -np.inf], len(card.columns))
    chances, prices, nested = found[at, columns, CHANCE], prices[at], nested[at]

    def proposal(pick: int) -> Hashable:
        first, size, *_ = binned.fields[columns[pick]]
        return places[at[pick]], columns[pick], passes[at[pick], first : first + size].tobytes()

    if card.barred:
        chances[[proposal(pick) in card.barred for pick in range(len(at))]] = np.inf

    sets = np.empty((len(at), len(card.everyone)), np.uint64)
    for line, place, column in zip(sets, at.tolist(), columns.tolist()):
        region = card.region(*places[place])
        card.kernels.passing(region, card.rows, binned.lines[column], passes[place], line)
    shared = card.overlaps(sets, fit.sets)
    explained = shared @ fit.covariance
    novel = shared[:, 0] - (explained * shared).sum(1)
    slopes = found[at, columns, SLOPES:] * card.noise
    least = LEAST_GAIN * max(FINAL_CAUTION * card.loss.label_noise / card.noise, 1)
    # A test must find something in the rows, and not just give back what the penalty took.
    found_in_rows = ((slopes - explained @ fit.slopes) ** 2).sum(1) / card.noise
    chances[found_in_rows < least * (novel + card.ridge)] = np.inf
    factors = np.empty((wanted, len(at)))
    added: list[Term] = []
    spent, first = 0, 0.0
    while spent < wanted and len(at):
        gains = (slopes**2).sum(1) / (np.maximum(novel, 0) + card.ridge) / card.noise
        merits = _merits(gains, chances, nested, prices)
        merits[(gains < least) | (prices > wanted - spent + 1)] = -np.inf
        pick, done = int(merits.argmax()), len(added)
        first = first or gains[pick] / prices[pick]
        has_fallen = gains[pick] / prices[pick] < FALLING_GAIN * first
        if merits[pick] == -np.inf or (has_fallen and spent >= wanted // 2 - 1):
            break
        place = places[at[pick]]
        added.append(_new_term(card, place, columns[pick], passes[at[pick]], chances[pick]))
        added[-1].proposal = proposal(pick)
        spent += prices[pick]
        prices[at == at[pick]] = place.price
        # A step of a Cholesky factorisation takes the new term out of the other candidates.
        overlap = card.overlaps(sets[pick : pick + 1], sets)[0] - shared @ explained[pick]
        overlap -= factors[:done, pick] @ factors[:done]
        scale = math.sqrt(max(novel[pick], 0) + card.ridge)
        factors[done] = overlap / scale
        slopes = slopes - np.outer(factors[done], slopes[pick] / scale)
        novel = novel - factors[done] ** 2
        slopes[pick], chances[pick] = 0, np.inf
    return added


def _settle(card: Card, trees: list[Term], added: list[Term]) -> Fit:
    """Fit a block with its new terms."""
    trees = [*trees, *(term.path[0] for term in added)]
    fit = card.fit(trees, ROUGH_TOLERANCE)
    # Where a cut is sharp, later terms would be spent on mending a coarse one.
    moved = [move_cut(card, term, SHARP_GAIN) for term in added[:SETTLED] if term in fit.terms]
    return card.fit(trees, ROUGH_TOLERANCE) if any(moved) else fit


def _new_term(card: Card, place: Place, column: int, bins: Bytes, chance: float) -> Term:
    rows = card.rows_in(card.region(*place))
    test, share = card.binned.test(column, bins, rows, card.loss.counts)
    parent, nothing = place.parent, 0 * card.base
    if parent and place.price > 1:
        path, parent = parent.path, None
        for each in path:
            parent = Term(each.test, nothing, parent, each.side, 0.0, each.marked)
            card.add(parent)
    term = Term(test, nothing, parent, place.side, float(chance), share <= 0.5)
    card.add(term)
    return term


def _drop_weakest(card: Card, fit: Fit, wanted: int, among: Collection[Term] = ()) -> None:
    """Backward elimination, by Wald's statistic, of terms that have no children."""
    terms, lines = fit.terms, {term: line for line, term in enumerate(fit.terms, 1)}
    start = coefficients = np.array([card.base, *(term.coefficient for term in terms)])
    variances = fit.covariance.diagonal()
    chances = np.array([0, *(term.chance for term in terms)])
    nested = np.array([False, *(term.parent is not None for term in terms)])
    parents = np.array([0, *(lines[term.parent] if term.parent else 0 for term in terms)])
    children = np.array([len(terms) + 2, *(len(term.children) for term in terms)])
    children[1 : 1 + len(card.given)] = -1
    if among:
        children[1:][[term not in among for term in terms]] = -1
    factors, dropped = np.empty((wanted, len(start))), []
    for done in range(min(wanted, len(terms))):
        gains = (coefficients**2).sum(1) / np.maximum(variances, 1e-300) / card.noise
        merits = _merits(np.minimum(gains, 1e30), chances, nested, 1)
        # A term must also pay for the tests above it that are there for its sake alone.
        above, total, alone = parents, merits, children == 0
        weakest = np.where(alone, merits, np.inf)
        for count in range(2, DEAREST + 1):
            alone, total = alone & (children[above] == 1), total + merits[above]
            weakest, above = (
                np.where(alone, np.minimum(weakest, total / count), weakest),
                parents[above],
            )
        pick = len(terms) - int(weakest[::-1].argmin())
        if weakest[pick] == np.inf:
            break
        scale = math.sqrt(max(variances[pick], 1e-300))
        factors[done] = (fit.covariance[pick] - factors[:done, pick] @ factors[:done]) / scale
        coefficients = coefficients - np.outer(factors[done], coefficients[pick] / scale)
        variances = variances - factors[done] ** 2
        dropped.append(terms[pick - 1])
        children[pick] = -1
        children[parents[pick]] -= 1
    card.shift(terms, fit.sets, coefficients - start)
    for term in dropped:
        card.drop(term)
