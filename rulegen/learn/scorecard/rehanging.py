"""Hang a term somewhere else: at the root, under another term, or above its own parent.

Growth cannot find these moves, since a term hides the gain of any other that is much like it. So
each is judged as one step, by what the old terms' going and the new ones' coming gain together.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from rulegen.learn.kernels.bitsets import Bits
from rulegen.learn.kernels.layout import Floats, Ints
from rulegen.learn.scorecard.card_terms import (
    NESTED_COST,
    Card,
    Fit,
    Place,
    Term,
    copy_of,
    terms_of,
)

# A term moves with those below it, if they are no more than this many in all.
MOST_MOVED = 3
# It is tried in the few places where it would part the rows most as it does now.
PLACES = 4
# The best of so many moves gains something by chance.
LEAST_GAIN = 2.0


class Move(NamedTuple):
    """The `old` terms go, and a copy of the `new` tree comes in `place`, with these marked rows."""

    old: list[Term]
    new: Term
    place: Place
    sets: Bits


def rehang(card: Card, fit: Fit) -> None:
    """Make the moves that gain most among the terms that were just fitted."""
    # Whether a direction would still hold is known only after the next fit.
    free = [x for x in fit.terms if not x.parent and x not in card.given]
    free = [x for x in terms_of(free) if not any(card.direction(y.test) for y in x.path)]
    small = [x for x in free if len(old := terms_of([x])) <= MOST_MOVED and {*old} <= {*free}]
    if not (small and card.limits.depth > 1):
        return
    moves = [*_to_other_places(card, small, free), *_rotations(card, small)]
    if not moves:
        return
    exchange = _Exchange(card, fit, moves)
    if made := exchange.still_gaining(_compatible(card, moves, exchange.merits())):
        exchange.make(made)


def _marked(tree: Term) -> Bits:
    return np.array([term.sides[+term.marked] for term in terms_of([tree])])


def _height(term: Term) -> int:
    return 1 + max(map(_height, term.children.values()), default=0)


def _to_other_places(card: Card, terms: Sequence[Term], hosts: Sequence[Term]) -> Iterator[Move]:
    vacant = (Place(x, side) for x in hosts for side in (False, True) if side not in x.children)
    places, loose = [Place(), *vacant], [*map(copy_of, terms)]
    for tree in loose:
        card.route(tree)
    regions = np.array([card.region(*place) for place in places])
    # The correlation between a test in its place and in another, once each is centred there.
    sets = [card.everyone, *(x.sides[1] for x in loose), *(y for x in terms for y in x.sides)]
    whole, there, own = np.split(card.overlaps(np.array(sets), regions), [1, 1 + len(terms)])
    fails, passes = own[::2], own[1::2]
    here, share = passes[:, :1] / (passes + fails + card.ridge)[:, :1], there / (whole + card.ridge)
    likeness = passes * (1 - here) * (1 - share) + fails * here * share
    likeness /= np.sqrt((there * (1 - share) + card.ridge) * (fails[:, :1] * here + card.ridge))
    room = np.array([card.limits.depth - place.depth for place in places])
    for term, tree, line in zip(terms, loose, likeness.astype(np.float32)):
        old, marked = terms_of([term]), _marked(tree)
        ranked = np.argsort(-line, kind="stable")
        ranked = ranked[((line > 0) & (room >= _height(term)))[ranked]]
        unmoved = old if term.parent else [None, *old]
        others = [
            at for at in ranked[: PLACES + MOST_MOVED + 2] if places[at].parent not in unmoved
        ]
        yield from (Move(old, tree, places[at], marked & regions[at]) for at in others[:PLACES])


def _rotations(card: Card, terms: Sequence[Term]) -> Iterator[Move]:
    """A child takes its parent's place. The parent goes on either side, above what hung there."""
    for term in terms:
        place = Place(term.parent, term.side)
        for child_side in term.children:
            for side in (False, True):
                lower = copy_of(term, term.parent)
                top = lower.children.pop(child_side)
                if displaced := top.children.get(side):
                    displaced.hang(lower, child_side)
                lower.hang(top, side)
                top.parent, top.side = place
                if place.depth + _height(top) <= card.limits.depth:
                    card.route(top)
                    yield Move(terms_of([term]), top, place, _marked(top))


def _compatible(card: Card, moves: Sequence[Move], merits: Floats) -> list[int]:
    """The best moves, of which none takes away the terms or the place that another needs."""
    chosen, gone, needed, taken = [], set[Term](), set[Term](), set[Place]()
    for at in np.argsort(-merits, kind="stable")[: np.count_nonzero(merits > 0)].tolist():
        old, new, place, _ = moves[at]
        above = place.parent.path if place.parent else []
        if gone & {*old, *above} or needed & {*old} or (above and place in taken):
            continue
        sides = np.vstack([term.sides for term in terms_of([new])]) & card.region(*place)
        if card.rows_on(sides).min() >= card.limits.least_rows:
            gone, needed, taken = gone | {*old}, needed | {*above}, taken | {place}
            chosen.append(at)
    return chosen


class _Exchange:
    """Newton's step that brings new terms in and holds old ones at 0, while the rest adapt.

    Its unknowns are the new coefficients, and a Lagrange multiplier for each old one. The arrays
    have a line for each new term of each move, in turn.
    """

    def __init__(self, card: Card, fit: Fit, moves: Sequence[Move]) -> None:
        self.card, self.fit, self.moves = card, fit, moves
        line_of = {term: line for line, term in enumerate(fit.terms, 1)}
        self.old = np.array([line_of[term] for move in moves for term in move.old])
        self.coefficients = np.array([term.coefficient for move in moves for term in move.old])
        self.sizes = np.array([len(move.old) for move in moves])
        self.firsts = self.sizes.cumsum() - self.sizes
        self.sets = np.vstack([move.sets for move in moves])
        self.slopes = card.totals(self.sets, card.residuals)
        self.shared = card.overlaps(self.sets, fit.sets)
        self.explained = self.shared @ fit.covariance
        nests = [bool(move.place.parent and not move.old[0].parent) for move in moves]
        self.costs = LEAST_GAIN + NESTED_COST * np.array(nests)

    def _lines(self, moves: Sequence[int]) -> Ints:
        return np.concatenate([self.firsts[at] + np.arange(self.sizes[at]) for at in moves])

    def _equations(self, lines: Ints) -> tuple[Floats, Floats]:
        """The matrix and the right side, for each row of `lines`."""
        old, explained = self.old[lines], self.explained[lines]
        novel = np.array([self.card.overlaps(*[self.sets[each]] * 2) for each in lines])
        novel += self.card.ridge * np.eye(lines.shape[1]) - explained @ self.shared[lines].mT
        across = np.take_along_axis(explained, old[:, None], 2)
        held = -self.fit.covariance[old[:, :, None], old[:, None]]
        matrix = np.block([[novel, across], [across.mT, held]])
        return matrix, np.hstack([self.slopes[lines], self.coefficients[lines]])

    def _gains(self, matrix: Floats, right: Floats) -> Floats:
        """Rounded, so that the last digits of a sum never choose between equal moves."""
        gains: Floats = (right * np.linalg.solve(matrix, right)).sum((-2, -1)) / self.card.noise
        return gains.round(3)

    def merits(self) -> Floats:
        """Of each move on its own."""
        merits: Floats = -self.costs
        for size in np.unique(self.sizes):
            lines = self.firsts[self.sizes == size, None] + np.arange(size)
            merits[self.sizes == size] += self._gains(*self._equations(lines))
        return merits

    def still_gaining(self, moves: Sequence[int]) -> list[int]:
        """Those that are worth their cost once the earlier ones are made."""
        if not moves:
            return []
        [matrix], [right] = self._equations(lines := self._lines(moves)[None])
        made, first = [], 0
        for at in moves:
            own = np.arange(first, first := first + self.sizes[at])
            own = np.append(own, own + lines.size)
            if self._gains(pivot := matrix[own][:, own], right[own]) > self.costs[at]:
                factor = np.linalg.solve(pivot, matrix[own]).T
                matrix, right = matrix - factor @ matrix[own], right - factor @ right[own]
                made.append(at)
        return made

    def make(self, moves: Sequence[int]) -> None:
        card, fit, lines, added = self.card, self.fit, self._lines(moves), []
        new, multipliers = np.split(np.linalg.solve(*self._equations(lines[None]))[0], 2)
        step = fit.covariance[:, self.old[lines]] @ multipliers - self.explained[lines].T @ new
        card.shift(fit.terms, fit.sets, step)
        for old, tree, place, _ in (self.moves[at] for at in moves):
            card.drop(old[0])
            tree = copy_of(tree, place.parent)
            tree.side = place.side
            card.add(tree)
            added += terms_of([tree])
        for term in added:
            term.coefficient = 0 * card.base
        card.shift(
            added, np.vstack([card.everyone, self.sets[lines]]), np.vstack([0 * card.base, new])
        )
