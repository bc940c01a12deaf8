"""Take a card to a budget of tests, or to the fewest that keep its held-out loss within a limit."""

import itertools
import math
from collections.abc import Callable

import numpy as np

from rulegen.learn.scorecard.card_terms import Card, Term, copy_of
from rulegen.learn.scorecard.imitation import Judge
from rulegen.learn.scorecard.stepwise import (
    exchange,
    fit_all,
    grow,
    place_cuts,
    refine,
    shrink,
    temper,
    with_spare,
)

# Above this size, cutting back an original does as well as growing new trees, and is quicker.
MOST_NEW_TESTS = 1_000
# On the way down to the smallest model within a loss, each has this share of the last one's tests.
_STEP = 0.96
# A small model is cheap to search again, and each of its tests matters.
_EXCHANGES, _TESTS_TO_EXCHANGE = 2, 300
# Growth goes back to the size that did best on the held-out rows, if a card of so many times that,
# and some tests more, does clearly worse.
_PATIENCE, _MORE_TESTS = 2, 50

Progress = Callable[[float], None]


class SizeSearch:
    """The loss at each size that was tried, and the trees of the sizes that may be chosen.

    Those are the sizes within the `limit` of loss, and the one that was aimed at. Without a limit
    that is the budget, unless the card `has_enough` sooner.
    """

    def __init__(self, card: Card, budget: int, judge: Judge, limit: float | None) -> None:
        self.card, self.budget, self.judge, self.limit = card, budget, judge, limit
        self.losses: dict[int, float] = {}
        self.stages: dict[int, list[Term]] = {}
        self.has_enough, self._scores = False, judge.original

    def run(self, progress: Progress) -> None:
        card, is_new = self.card, not self.card.trees
        size = self._grow(progress) if is_new else self.budget
        # The cuts of a large original are left where they are.
        settle = refine if is_new or size <= MOST_NEW_TESTS else fit_all
        (place_cuts if is_new or len(card.terms) <= MOST_NEW_TESTS else fit_all)(card)
        while len(card.terms) > size:
            shrink(card, max(size, len(card.terms) // 2))
            progress(0.9 + 0.1 * size / max(len(card.terms), 1))
        settle(card)
        if is_new:
            temper(card)
        misses = int(not self._judged(keep=True))
        for step in itertools.count(1):
            size = len(card.terms)
            if self.limit is None or not size or misses >= (3 if size <= MOST_NEW_TESTS else 1):
                return
            is_far = self.losses[size] < (3 * self.judge.before + self.limit) / 4
            shrink(card, int(size * _STEP ** (6 if is_far else 1)))
            (fit_all if step % 4 else settle)(card)
            misses = 0 if self._judged() else misses + 1

    def _judged(self, keep: bool = False) -> bool:
        """Note the card's loss, and say whether it is within the limit."""
        self._scores = self.judge.scores_of(self.card)
        size, loss = len(self.card.terms), self.judge.of_scores(self._scores)
        is_within = self.limit is not None and loss <= self.limit and size <= self.budget
        if is_within or (keep and size not in self.stages):
            self.stages[size] = [*map(copy_of, self.card.trees)]
        if is_within or size not in self.stages or keep:
            self.losses[size] = loss
        return is_within

    def _grow(self, progress: Progress) -> int:
        """Grow past the size to aim at, and give it."""
        card, size = self.card, self.budget
        if self._judged():
            return 0
        best, least = 0, self.judge.misfits(self._scores)
        for _ in grow(card, with_spare(size)):
            if self._judged() or self._is_hopeless():
                size = min(size, len(card.terms))
            rises = (misfits := self.judge.misfits(self._scores)) - least
            if rises.sum() < 0:
                best, least = len(card.terms), misfits
            elif self.limit is None and len(card.terms) > _PATIENCE * best + _MORE_TESTS:
                # The root of the sum of squares is about one standard error.
                size = min(size, best) if rises.sum() > np.linalg.norm(rises) else size
            progress(0.9 * min(len(card.terms) / max(with_spare(size), 1), 1))
            if len(card.terms) >= with_spare(size):
                break
        size = min(size, len(card.terms))
        self.has_enough = self.limit is None and size < self.budget
        for _ in range(min(_EXCHANGES, _TESTS_TO_EXCHANGE // max(size, 1))):
            exchange(card, size)
        return size

    def _is_hopeless(self) -> bool:
        """Whether the loss would stay well over the limit, if it went on falling as of late."""
        size, before = max(self.losses), self.judge.before
        earlier = max(at for at in self.losses if at <= size / 4)
        if self.limit is None or earlier < 48 or (best := min(self.losses.values())) <= self.limit:
            return False
        rate = ((best - before) / (self.losses[earlier] - before)) ** (
            1 / math.log2(size / earlier)
        )
        expected = (best - before) * rate ** math.log2(self.budget / size)
        return bool(expected > 1.5 * (self.limit - before))
