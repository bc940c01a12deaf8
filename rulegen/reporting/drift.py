"""How far the score and each column have moved from training, and whether by more than chance."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from rulegen.errors import command, listing, plural
from rulegen.execute.bands import Banding, banded_features
from rulegen.execute.memory.metrics import Floats, equal_bands, stability_index
from rulegen.execute.table_counts import TableCounts
from rulegen.ir.model import Model
from rulegen.learn.kernels.chaid import log_chi_squared_tail
from rulegen.present.blocks import Block, TextTable
from rulegen.reporting.html import percent
from rulegen.rules.flattening import Rule
from rulegen.rules.rule_table import RuleTable

# How often unchanged rows may be said to have drifted, over all the indices together.
FALSE_ALARMS = 0.01
# From these up, an index is commonly taken as a shift, and as a large one.
NOTABLE, LARGE_SHIFT = 0.1, 0.25
_MOST_RULES = 20


class BandShare(Struct, frozen=True):
    """A band's rows in the table, and its share of them there and in training."""

    band: str
    rows: int
    share: float
    training_share: float


class Stability(Struct, frozen=True):
    """The population stability `index` of a column, or of the score if `column` is None.

    p_value: the chance that unchanged rows would differ from training's by as much.
    significant: that is too small to be chance, allowing for the number of indices.
    partial: it covers only the rows that reach one split on the column.
    """

    column: str | None
    index: float
    p_value: float
    significant: bool
    bands: list[BandShare]
    partial: bool = False

    @property
    def name(self) -> str:
        return "the score" if self.column is None else self.column

    @property
    def largest_move(self) -> str:
        """The band that has gained most."""
        band = max(self.bands, key=lambda each: each.share - each.training_share)
        was, now = percent(band.training_share), percent(band.share)
        return "" if was == now else f"{band.band}: {was} to {now}{' at one split' * self.partial}"


class _Sample(NamedTuple):
    """Weights by band, and how many rows they are worth together."""

    weights: Floats
    size: float

    @property
    def counts(self) -> Floats:
        counts: Floats = self.weights * (self.size / self.weights.sum())
        return counts


def stabilities(
    model: Model, table: RuleTable, bandings: Sequence[Banding], counts: TableCounts
) -> list[Stability]:
    """The score's, and then each column's. `table` has been measured."""
    found = [*_of_rules(model, table, counts)]
    for banding, (rows, weights, _, hessians, among) in zip(bandings, counts.by_band):
        if not (weights.any() and any(banding.rows)):
            continue
        old = (banding.weights if counts.weight else ()) or banding.rows
        weighed = counts.weight or not banding.weights
        trained = _Sample(np.array(old, float), banding.size if weighed else sum(old))
        now = _Sample(weights, counts.size * rows.sum() / counts.rows)
        if hessians:
            # Rows with uneven hessians are worth fewer, in training as here.
            sums, squares = hessians
            if not squares.any():
                continue
            worth = sums.sum() ** 2 / squares.sum()
            now = _Sample(weights * sums / np.maximum(rows, 1), worth * counts.size / counts.rows)
            trained = trained._replace(size=worth * banding.size / among)
        each = _stability(banding.column, banding.labels, rows, trained, now)
        found.append(replace(each, partial=banding.partial))
    # A column that was banded in several ways is judged by the first, unless another has moved.
    by_column: dict[str | None, list[Stability]] = {}
    for each in found:
        is_significant = each.p_value * len(found) < FALSE_ALARMS
        by_column.setdefault(each.column, []).append(replace(each, significant=is_significant))
    return [max(own, key=lambda x: x.index * x.significant) for own in by_column.values()]


def drift_of(found: Sequence[Stability]) -> float | None:
    """The largest index that chance does not explain."""
    return max((x.index * x.significant for x in found), default=None)


def _of_rules(model: Model, table: RuleTable, counts: TableCounts) -> Iterator[Stability]:
    """A tree's score is its rule. Many rules are pooled, in order of their rates in training."""
    if model.is_additive or model.origin.stale_counts or not counts.rows:
        return
    together: dict[int, list[Rule]] = {}
    for rule in table.trees[0].rules:
        together.setdefault(rule.counted, []).append(rule)
    groups = sorted(together.values(), key=lambda x: (x[0].training_rate or 0, x[0].answer))
    old = np.array([group[0].training_share or 0 for group in groups])
    if not old.any():
        return
    bands = np.arange(len(groups))
    if len(groups) > _MOST_RULES:
        bands = np.unique(np.where(old > 0, equal_bands(old), -1), return_inverse=True)[1]
    members: list[list[Rule]] = [[] for _ in range(bands.max() + 1)]
    for band, group in zip(bands.tolist(), groups):
        members[band] += group
    rows, shares, trained = (
        np.array([sum(getattr(rule, field) or 0 for rule in each) for each in members], float)
        for field in ("rows", "share", "training_rows")
    )
    if not shares.any():
        return
    labels = [
        (f"rule {first.id}" if first.id else "no rule") + (f" and {len(rest):,} more" * bool(rest))
        for first, *rest in members
    ]
    baseline = model.origin.baseline
    size = baseline.size if baseline and counts.weight else trained.sum()
    now = _Sample(shares, counts.size * rows.sum() / counts.rows)
    yield _stability(None, labels, rows, _Sample(np.bincount(bands, old).astype(float), size), now)


def _stability(
    column: str | None, labels: Sequence[str], rows: Floats, trained: _Sample, now: _Sample
) -> Stability:
    old, new = trained.counts, now.counts
    shares = zip(labels, rows.tolist(), (new / now.size).tolist(), (old / trained.size).tolist())
    bands = [BandShare(label, int(n), x, y) for label, n, x, y in shares if x or y]
    return Stability(column, stability_index(old, new), _p_value(old, new), False, bands)


def _p_value(old: Floats, new: Floats) -> float:
    """The G test that two samples come from one population."""
    observed = np.array([old, new])[:, old + new > 0]
    expected = np.outer(observed.sum(1), observed.sum(0)) / observed.sum()
    met = observed > 0
    statistic = 2 * float((observed[met] * np.log(observed[met] / expected[met])).sum())
    return math.exp(log_chi_squared_tail(statistic, observed.shape[1] - 1.0))


def drift_notes(model: Model, found: Sequence[Stability], rows: int) -> Iterator[str]:
    """What the indices could not cover."""
    if not rows or model.origin.stale_counts:
        return
    baseline, indexed = model.origin.baseline, {each.column for each in found}
    remedy = f"To record them, give the training rows to: {recording_command(model)}"
    score = "the score " + ("is judged by the first tree" if None in indexed else "has no index")
    if baseline and model.is_additive and not baseline.score:
        yield (
            f"This model has no bands of its score, so {score}. Either its points have changed "
            "since rows were counted, or it has too many leaves for those rows."
        )
    elif found and not baseline:
        yield (
            f"This model has no bands from training, so {f'{score}, and ' * model.is_additive}a "
            f"column is judged by the counts at a few splits on it. {remedy}"
        )
        if unjudged := [x.name for x in banded_features(model) if x.name not in indexed]:
            yield f"There is no index for {listing(unjudged)}: no split has counts of enough rows."
    elif model.is_additive and not found:
        cause = "no counts of training rows, or only weighted, resampled or estimated ones"
        yield f"There is no drift, since this model has {cause}. {remedy}"


def recording_command(model: Model) -> str:
    """Refitting would change a sum's points."""
    if model.is_additive:
        return command("prune RULES", data="DATA", target="COL", method="none", writes=True)
    return command("refit RULES", data="DATA", target="COL", writes=True)


def drift_sentence(found: Sequence[Stability], rows: int) -> str:
    worst = max(found, key=lambda x: x.index * x.significant)
    text = "Drift: none that chance does not explain."
    if worst.significant:
        text = (
            f"Drift: the largest population stability index is {worst.index:.4f}, of {worst.name}."
        )
    text += (
        f" Under {NOTABLE} is commonly taken as stable, and over {LARGE_SHIFT} as a large shift."
    )
    if any(x.index >= NOTABLE and not x.significant for x in found):
        text += f" On {plural(rows, 'row')}, chance alone can give a large index."
    return text


def band_shares(found: Sequence[Stability]) -> Iterator[Block]:
    """Every band of every index."""
    if rows := [
        (f"{x.rows:,}", percent(x.share), percent(x.training_share), x.band)
        for each in found
        for x in each.bands
    ]:
        yield "The bands of each index:"
        yield TextTable(("Rows", "Share", "Was", "Band"), rows, words=True)
