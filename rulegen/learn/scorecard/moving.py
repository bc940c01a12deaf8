"""Move a term's cut or categories to suit its rows, while the coefficients stay as they are."""

import math

import numpy as np

from rulegen.execute.memory.metrics import Mask
from rulegen.learn.kernels.bitsets import CUT_COST
from rulegen.learn.kernels.layout import Floats
from rulegen.learn.scorecard.bins import LEAST_BINS, RankedColumn, RankTest
from rulegen.learn.scorecard.card_terms import Card, Term, passing

# A cut may move to any round value between this quantile of its likelihood and the opposite one.
TAIL_QUANTILE = 0.1
# The gain for which a category changes sides, or a new term's cut moves without waiting.
SHARP_GAIN = 8.0
# A cut moves past no more than this many rows at a time, or else across one bin.
_NEAR_ROWS = 1_000


def move_cut(card: Card, term: Term, least_gain: float = 0) -> bool:
    """Whether rows changed sides."""
    column, old, least = card.columns[term.test.column], term.test, card.limits.least_rows
    if (column.ordered and old.passes[0] == old.passes[-2]) or np.count_nonzero(column.counts) < 3:
        return False
    rows = card.rows_in(card.region(term.parent, term.side))
    ranks = column.ranks.take(rows)
    counts = np.bincount(ranks, card.loss.counts.take(rows), column.size + 1).astype(float)
    movable = counts > 0
    if column.ordered and len(rows) > _NEAR_ROWS:
        edge, below = (
            np.count_nonzero(old.passes[:-1]),
            np.bincount(ranks, None, len(counts)).cumsum(),
        )
        near = np.abs(below - below[edge - 1]) < _NEAR_ROWS
        movable[:-1] &= (
            near | (column.bins == column.bins[edge]) | (column.bins == column.bins[edge - 1])
        )[:-1]
        kept = np.flatnonzero(movable.take(ranks))
        rows, ranks = rows.take(kept), ranks.take(kept)
    passed = passing(card.columns, rows)
    # How each row's scores and loss would change if it went to the other side.
    change = term.added(passed, True) - term.added(passed, False)
    change = change * np.where(old.passes, -1.0, 1.0).take(ranks)
    loss, scores = card.loss.of(rows), card.scores.take(rows, 1)
    rises = (loss.by_row(scores + change) - loss.by_row(scores)) * loss.weights
    rises = np.bincount(ranks, rises, column.size + 1) / card.noise
    if column.ordered:
        term.test = _placed_cut(column, old, counts, movable, rises, least, least_gain)
    else:
        moved = old.passes ^ (-2 * rises > SHARP_GAIN)
        if min(counts[moved].sum(), counts[~moved].sum()) >= least:
            term.test = RankTest(old.column, moved)
    crossed = (term.test.passes != old.passes).take(ranks)
    if crossed.any():
        card.scores[:, rows[crossed]] += change[:, crossed]
        card.route(term)
    return bool(crossed.any())


def _placed_cut(
    column: RankedColumn,
    old: RankTest,
    counts: Floats,
    movable: Mask,
    rises: Floats,
    least: int,
    least_gain: float,
) -> RankTest:
    """The cut near the median of the likelihood, or a test for missing if that does as well."""
    held, missing = np.flatnonzero(counts[:-1]), bool(old.passes[-1])
    passed = old.passes[held]
    # The change in loss from a cut before every rank that the rows hold, and after each.
    steps = np.where(passed, -rises[held], rises[held])
    changes = np.append(0, steps.cumsum()) - steps[passed].sum()
    below = np.append(0, counts[held].cumsum()) + counts[-1] * missing
    changes[np.minimum(below, counts.sum() - below) < least] = np.inf
    fixed = ~movable[held]
    changes[: np.count_nonzero(fixed & passed)] = np.inf
    changes[len(changes) - np.count_nonzero(fixed & ~passed) :] = np.inf
    cuts, alone = changes[1:-1], changes[0 if missing else -1]
    best = cuts.min(initial=np.inf)
    if least_gain and -2 * min(best, alone) < least_gain:
        return old
    if 2 * alone < 2 * best + CUT_COST * math.log(LEAST_BINS):
        return RankTest(old.column, np.append(np.full(column.size, not missing), missing))
    if best == np.inf:
        return old
    likelihood = np.exp(best - cuts).cumsum()
    shares = np.round(likelihood / likelihood[-1], 9)
    first, median, last = np.searchsorted(shares, (TAIL_QUANTILE, 0.5, 1 - TAIL_QUANTILE))
    # Missing values change sides as a category does, if the side that they leave keeps enough rows.
    left = counts.sum() - below[median + 1] if not missing else below[median + 1]
    missing ^= bool(-2 * rises[-1] > SHARP_GAIN and left - counts[-1] >= least)
    return column.test_below(old.column, held[first], held[last + 1], held[median], missing)
