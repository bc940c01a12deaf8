"""Record how the training rows were spread over each tested column and the score, for drift.

Only counts of bands are kept, and rare categories are not named. Numbers are banded at the model's
own thresholds, since a move that crosses none changes no answer. If those are many, round numbers
near the deciles stand in for them.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from rulegen.data.columns import Column, column_as
from rulegen.data.labels import LabelledRows
from rulegen.execute.bands import banded_features, cuts_in, score_term, tests_by_feature
from rulegen.execute.memory.interpreter import Interpreter, to_numbers
from rulegen.execute.memory.metrics import Floats, effective_rows, equal_bands
from rulegen.ir.model import Model
from rulegen.ir.origin import Baseline, Distribution
from rulegen.ir.retyping import untyped
from rulegen.ir.scaling import characteristic_of
from rulegen.ir.schema import Feature
from rulegen.ir.values import after, points
from rulegen.learn.binning import BinnedColumn, date_cuts, number_cuts
from rulegen.rules.card import is_card

# A larger table is sampled. Half this many rows give each share to within a percentage point.
_MOST_ROWS = 25_000
_BANDS, _LEAST_ROWS_A_BAND = 10, 20
_MOST_NAMED, _LEAST_SHARE, _LEAST_ROWS_NAMED = 20, 0.01, 5
# A larger model is not searched for its thresholds, which would make the nodes of a large tree.
_MOST_LEAVES, _MOST_CUTS = 2_000, 15
# With fewer rows for each of its leaves, an ensemble may know its own rows by heart. Their scores
# would then be more extreme than those of any new rows.
_ROWS_A_LEAF = 4
# To reach a rounder number, the end of a band may pass this share of the rows.
_ROOM = 0.01


class Tally(NamedTuple):
    """A column's rows by category, or by ascending runs of numbers from `lows` to `highs`.

    `counts` has a line of rows, and may have one of weights. The last entry is for missing values.
    """

    counts: Floats
    lows: Any
    highs: Any = None


def with_baseline(
    model: Model, rows: LabelledRows, read: Iterable[Column | BinnedColumn] = ()
) -> Model:
    """The finished model, to be compared with these rows. `read` has any columns at hand."""
    size, at_hand = len(rows.labels), {column.name: column for column in read}
    chosen: Any = slice(None)
    if size > _MOST_ROWS and rows.counts is None:
        # One row at random from each stretch, so that the table is read in order.
        step = -(-size // _MOST_ROWS)
        chosen = np.arange(0, size - step + 1, step)
        chosen += np.random.default_rng(0).integers(step, size=len(chosen))
    sample = cache(lambda: rows.frame.iloc[chosen])
    # What each row adds to a tally's lines; None stands for 1.
    amounts = [rows.counts] if rows.weights is None else [rows.counts, rows.weights[chosen]]
    tallies = {
        each.name: _tally(at_hand[each.name], chosen, amounts)
        if each.name in at_hand
        else _tally(column_as(each, sample()), slice(None), amounts)
        for each in banded_features(model)
    }
    score = None
    if is_card(model) or (model.is_additive and size >= _ROWS_A_LEAF * model.n_leaves):
        scores = to_numbers(Interpreter([score_term(model)]).run(sample())[0]).astype(float)
        tally = _tally(Column("", "number", scores), slice(None), amounts)
        score = _of_numbers(Feature("", "number"), tally)
    counts = np.ones(len(rows.labels[chosen])) if rows.counts is None else rows.counts
    worth = effective_rows(counts if amounts[-1] is None else amounts[-1], counts)
    return model.with_origin(baseline=Baseline(round(worth), distributions(model, tallies), score))


def distributions(model: Model, tallies: Mapping[str, Tally]) -> tuple[Distribution, ...]:
    """For the columns that the model tests."""
    tests = tests_by_feature(model) if model.n_leaves <= _MOST_LEAVES else {}
    unknown = untyped(model)

    def distribution(feature: Feature) -> Distribution:
        name, tally = feature.name, tallies[feature.name]
        if name in unknown:
            return Distribution(name, (), (), None, *_counted(tally, 0, 0))
        if feature.seen or tally.highs is None:
            return _of_categories(feature, tally)
        codes = [x for x in characteristic_of(model, name).special if not isinstance(x, str)]
        around_codes = points(codes).cuts if codes else ()
        cuts = [x for x in cuts_in(tests.get(name, ())) if x not in around_codes]
        are_own = name in tests and len(cuts) <= _MOST_CUTS and all(map(math.isfinite, cuts))
        return _of_numbers(feature, tally, codes, cuts if are_own else None)

    return tuple(map(distribution, banded_features(model)))


def _tally(column: Column | BinnedColumn, chosen: Any, amounts: Sequence[Floats | None]) -> Tally:
    """Of the `chosen` rows. Ranks spare the sorting, unless they outnumber those rows."""
    ranked, column = (column, column.column) if isinstance(column, BinnedColumn) else (None, column)
    if ranked and ranked.size <= _MOST_ROWS:
        levels, codes = ranked.levels, ranked.ranks[chosen]
    elif column.categories is not None:
        levels, codes = column.categories, column.values[chosen] % (len(column.categories) + 1)
    else:
        # NaN sorts last. One more is added, so that there is always an entry for it.
        padded = np.append(column.values[chosen], np.nan)
        if all(each is None for each in amounts):
            levels, rows = np.unique(padded, return_counts=True)
            rows[-1] -= 1
            return Tally(np.array([rows], float), levels[:-1], levels[:-1])
        levels, codes = (each[:-1] for each in np.unique(padded, return_inverse=True))
    counts = np.array([np.bincount(codes, each, len(levels) + 1) for each in amounts], float)
    return Tally(counts, levels, levels if column.categories is None else None)


def _of_categories(feature: Feature, tally: Tally) -> Distribution:
    values, rows = np.array(tally.lows, object).tolist(), tally.counts[0]
    least = max(_LEAST_SHARE * rows.sum(), _LEAST_ROWS_NAMED)
    commonest = np.argsort(-rows[:-1], kind="stable")[:_MOST_NAMED].tolist()
    named = [values[at] for at in sorted(commonest) if rows[at] >= least]
    places = {value: at for at, value in enumerate([True] if feature.kind == "boolean" else named)}
    seen = {*feature.seen}
    bands = [places.get(x, len(places) + bool(seen and x not in seen)) for x in values]
    return Distribution(feature.name, tuple(places), (), None, *_counted(tally, bands, len(places)))


def _of_numbers(
    feature: Feature, tally: Tally, codes: Sequence[float] = (), own: Sequence[float] | None = None
) -> Distribution:
    """Each of the `codes` has its own band. The score has no name, and like a date no limits."""
    rows = tally.counts[0, :-1]
    kept = (rows > 0) & (tally.lows > -np.inf) & (tally.highs < np.inf)
    for code in codes:
        kept &= tally.lows != code
    lows, highs, rows = tally.lows[kept], tally.highs[kept], rows[kept]
    if own is None:
        own = _deciles(feature, lows, highs, rows).tolist() if len(rows) else []
    # A run cannot be divided, so a cut inside one moves to its start.
    runs = highs.searchsorted(own).tolist()
    cuts = sorted({min(x, float(lows[at])) if at < len(lows) else x for x, at in zip(own, runs)})
    is_limited = feature.name and feature.kind == "number" and len(rows)
    limits = _limits(float(lows[0]), float(highs[-1])) if is_limited else None
    bands = np.array(cuts).searchsorted(tally.lows, "right") + len(codes)
    if limits:
        first, stop = tally.lows.searchsorted([limits[0], after(limits[1])])
        bands[:first] = bands[stop:] = len(codes) + len(cuts) + 1
    for at, code in enumerate(codes):
        bands[tally.lows == code] = at
    upto = tuple([math.nextafter(cut, -math.inf) + 0.0 for cut in cuts])
    counted = _counted(tally, bands, len(codes) + len(cuts))
    return Distribution(feature.name, tuple(codes), upto, limits, *counted)


def _deciles(feature: Feature, lows: Floats, highs: Floats, rows: Floats) -> Floats:
    """Round cuts near them."""
    passed = rows.cumsum()
    total = float(passed[-1])
    bands = equal_bands(rows, int(min(max(total // _LEAST_ROWS_A_BAND, 2), _BANDS)))
    passed = passed[:-1] / total
    ends = passed[bands[1:] != bands[:-1]]
    below = highs[passed.searchsorted(ends - _ROOM)]
    above = lows[passed.searchsorted(ends + _ROOM, "right")]
    cuts = (date_cuts if feature.kind == "date" else number_cuts)(below, above)
    if feature.kind == "number" and (lows == np.rint(lows)).all():
        cuts = np.nextafter(np.floor(np.nextafter(cuts, -np.inf)), np.inf)
    return cuts


def _limits(least: float, greatest: float) -> tuple[float, float] | None:
    """The range, widened to round numbers, since its very ends would each be one row's."""
    if not 1e-100 < greatest / 2 - least / 2 < 1e100:
        return None
    digits = -math.floor(math.log10(greatest - least))
    step = 10.0**-digits
    low, high = math.floor(least / step) * step, math.ceil(greatest / step) * step
    return float(min(round(low, digits), least)), float(max(round(high, digits), greatest))


def _counted(tally: Tally, bands: Any, listed: int) -> tuple[tuple[int, ...], tuple[float, ...]]:
    """A distribution's rows and weights. `bands` has that of each value in the tally.

    Three more follow the `listed` bands: for the other values, the new and the missing.
    """
    places = np.empty(tally.counts.shape[1], np.intp)
    places[:-1], places[-1] = bands, listed + 2
    rows = weights = np.bincount(places, tally.counts[0]).tolist()
    if len(tally.counts) > 1:
        weights = np.bincount(places, tally.counts[1]).tolist()
    unweighted = weights is rows or np.allclose(rows, weights)
    return tuple(map(int, rows)), () if unweighted else tuple(weights)
