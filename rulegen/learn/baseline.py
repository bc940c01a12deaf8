"""Record how the training rows were spread over each tested column and the score, for drift.

Only counts of bands are kept, and rare categories are not named. Numbers are banded at the model's
own thresholds, since a move that crosses none changes no answer. If those are many, round numbers
near the deciles stand in for them.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import replace

from rulegen.data.columns import Column, column_as
from rulegen.data.labels import LabelledRows, subset
from rulegen.execute.bands import banded_features, cuts_in, score_term, tests_by_feature
from rulegen.execute.memory.interpreter import Interpreter, to_numbers
from rulegen.execute.memory.metrics import Floats, effective_rows, equal_bands
from rulegen.ir.model import Model
from rulegen.ir.origin import Baseline, Distribution
from rulegen.ir.retyping import untyped
from rulegen.ir.scaling import characteristic_of
from rulegen.ir.schema import Feature
from rulegen.ir.values import points
from rulegen.learn.binning import date_cuts, number_cuts
from rulegen.rules.card import is_card

# A sample of this size gives each share to within half a percentage point.
_MOST_ROWS = 50_000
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

    `counts` has a line of rows and one of weights. Their last entry is for missing values.
    """

    counts: Floats
    lows: Any
    highs: Any = None


def with_baseline(model: Model, rows: LabelledRows, read: Iterable[Column] = ()) -> Model:
    """The finished model, to be compared with these rows. `read` has any columns at hand."""
    size = len(rows.labels)
    chosen: Any = slice(None)
    at_hand = {column.name: column for column in read}
    if size > _MOST_ROWS and rows.counts is None:
        chosen = np.random.default_rng(0).choice(size, _MOST_ROWS, replace=False)
        rows = subset(rows, chosen)
    counts = np.ones(len(rows.labels)) if rows.counts is None else rows.counts
    weights = counts if rows.weights is None else rows.weights
    tallies = {}
    for feature in banded_features(model):
        column = at_hand.get(feature.name) or column_as(feature, rows.frame)
        values = column.values[chosen] if feature.name in at_hand else column.values
        tallies[feature.name] = _tally(values, column.categories, counts, weights)
    score = None
    if is_card(model) or (model.is_additive and size >= _ROWS_A_LEAF * model.n_leaves):
        scores = to_numbers(Interpreter([score_term(model)]).run(rows.frame)[0]).astype(float)
        score = _of_numbers(Feature("", "number"), _tally(scores, None, counts, weights))
    columns = distributions(model, tallies)
    return model.with_origin(
        baseline=Baseline(round(effective_rows(weights, counts)), columns, score)
    )


def distributions(model: Model, tallies: Mapping[str, Tally]) -> tuple[Distribution, ...]:
    """For the columns that the model tests."""
    tests = tests_by_feature(model) if model.n_leaves <= _MOST_LEAVES else {}
    unknown = untyped(model)

    def distribution(feature: Feature) -> Distribution:
        name, tally = feature.name, tallies[feature.name]
        if name in unknown:
            return _counted(Distribution(name), tally, 0)
        if feature.seen or tally.highs is None:
            return _of_categories(feature, tally)
        codes = [x for x in characteristic_of(model, name).special if not isinstance(x, str)]
        cuts = [x for x in cuts_in(tests.get(name, ())) if x not in points(codes).cuts]
        are_own = name in tests and len(cuts) <= _MOST_CUTS and all(map(math.isfinite, cuts))
        return _of_numbers(feature, tally, codes, cuts if are_own else None)

    return tuple(map(distribution, banded_features(model)))


def _tally(values: Any, categories: Sequence[Any] | None, counts: Floats, weights: Floats) -> Tally:
    if categories is not None:
        totals = [np.bincount(values + 1, x, len(categories) + 1) for x in (counts, weights)]
        return Tally(np.roll(totals, -1, axis=1), categories)
    # NaN sorts last. One more is added, so that there is always an entry for it.
    padded = np.append(values, np.nan)
    if weights is counts and counts.min() == counts.max() == 1:
        distinct, rows = np.unique(padded, return_counts=True)
        rows[-1] -= 1
        totals = [rows, rows]
    else:
        distinct, codes = np.unique(padded, return_inverse=True)
        totals = [np.bincount(codes[:-1], x, len(distinct)) for x in (counts, weights)]
    return Tally(np.array(totals, float), distinct[:-1], distinct[:-1])


def _of_categories(feature: Feature, tally: Tally) -> Distribution:
    values, rows = np.array(tally.lows, object).tolist(), tally.counts[0]
    least = max(_LEAST_SHARE * rows.sum(), _LEAST_ROWS_NAMED)
    commonest = np.argsort(-rows[:-1], kind="stable")[:_MOST_NAMED].tolist()
    named = [values[at] for at in sorted(commonest) if rows[at] >= least]
    places = {value: at for at, value in enumerate([True] if feature.kind == "boolean" else named)}
    seen = {*feature.seen}
    bands = [places.get(x, len(places) + bool(seen and x not in seen)) for x in values]
    return _counted(Distribution(feature.name, tuple(places)), tally, bands)


def _of_numbers(
    feature: Feature, tally: Tally, codes: Sequence[float] = (), own: Sequence[float] | None = None
) -> Distribution:
    """Each of the `codes` has its own band. The score has no name, and like a date no limits."""
    kept = ~np.isin(tally.lows, codes) & np.isfinite(tally.lows) & np.isfinite(tally.highs)
    kept &= tally.counts[0, :-1] > 0
    lows, highs, rows = tally.lows[kept], tally.highs[kept], tally.counts[0, :-1][kept]
    cuts = (
        _deciles(feature, lows, highs, rows) if own is None and len(rows) else np.array(own or ())
    )
    # A run cannot be divided, so a cut inside one moves to its start.
    cuts = np.unique(np.minimum(cuts, np.append(lows, np.inf)[np.searchsorted(highs, cuts)]))
    is_limited = feature.name and feature.kind == "number" and len(rows)
    limits = _limits(lows[0], highs[-1]) if is_limited else None
    bands = len(codes) + np.searchsorted(cuts, tally.lows, "right")
    if limits:
        bands[(tally.lows < limits[0]) | (tally.lows > limits[1])] = len(codes) + len(cuts) + 1
    for at, code in enumerate(codes):
        bands[tally.lows == code] = at
    upto = tuple((np.nextafter(cuts, -np.inf) + 0.0).tolist())
    return _counted(Distribution(feature.name, tuple(codes), upto, limits), tally, bands)


def _deciles(feature: Feature, lows: Floats, highs: Floats, rows: Floats) -> Floats:
    """Round cuts near them."""
    total = rows.sum()
    bands = equal_bands(rows, int(min(max(total // _LEAST_ROWS_A_BAND, 2), _BANDS)))
    passed = rows.cumsum()[:-1] / total
    ends = passed[np.flatnonzero(np.diff(bands))]
    below = highs[np.searchsorted(passed, ends - _ROOM)]
    above = lows[np.searchsorted(passed, ends + _ROOM, "right")]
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


def _counted(empty: Distribution, tally: Tally, bands: Any) -> Distribution:
    """`bands` has that of each value in the tally."""
    size = len(empty.values) + len(empty.upto) + 3
    places = np.full(tally.counts.shape[1], size - 1)
    places[:-1] = bands
    rows, weights = (np.bincount(places, line, size) for line in tally.counts)
    weighted = () if np.allclose(rows, weights) else tuple(weights.tolist())
    return replace(empty, rows=tuple(rows.astype(int).tolist()), weights=weighted)
