"""Learn the points of trees whose tests are settled."""

import math
from bisect import bisect_left
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, reduce
from itertools import accumulate
from operator import sub

import numpy as np
import pandas as pd
from msgspec.structs import replace

from rulegen.data.columns import Column
from rulegen.data.labels import LabelledRows
from rulegen.execute.memory.metrics import totals_by
from rulegen.execute.memory.routing import leaf_ranks_by_tree
from rulegen.ir.conditions import In
from rulegen.ir.model import Model
from rulegen.ir.scaling import special_codes
from rulegen.ir.schema import Feature
from rulegen.ir.tree import Stats, Tree, pool, scores_changed
from rulegen.ir.values import NumberSet, ValueSet, everything
from rulegen.learn.kernels.layout import Floats, Ints
from rulegen.learn.pruning.tree_arrays import TreeShape
from rulegen.learn.scorecard.bins import RankedColumn, RankTest
from rulegen.learn.scorecard.card_lines import column_of, values_by_leaf
from rulegen.learn.scorecard.card_terms import LEAST_RIDGE, Card, Limits, Term
from rulegen.learn.scorecard.losses import Loss, link_for
from rulegen.learn.scorecard.points import Count, Rounding, Units, margins_of
from rulegen.learn.scorecard.stepwise import BLOCK, fit_all

# For each constrained column: 1 if the score may never fall as it rises, -1 if it may never rise.
Directions = Mapping[str, int]
# The least value of a set in its column's order, and the one after its greatest.
Extent = tuple[float, float]

_TOLERANCE = 1e-6
# Blocks of a large card are fitted in turn, this many times.
_SWEEPS = 5
# Calibration hides a booster's learning rate. Its trees then share this much.
_TOTAL_RATE = 5


def leaves_by_tree(model: Model, frame: pd.DataFrame) -> list[Ints]:
    """For each tree, each row's place in `tree.leaves`."""
    firsts = accumulate((len(tree.leaves) for tree in model.trees[:-1]), initial=0)
    return [
        np.subtract(x, first, out=x) for x, first in zip(leaf_ranks_by_tree(model, frame), firsts)
    ]


def counter(rows: LabelledRows) -> Count:
    return lambda leaves, size: totals_by(leaves, size, rows).to_stats()


def refitted_card(
    model: Model,
    leaves: Sequence[Ints],
    loss: Loss,
    directions: Directions,
    scale_for: Callable[[Card], Units],
    count: Count,
) -> Model:
    """All the points are fitted together. `leaves` has each row's place in each `tree.leaves`.

    Bands that would break a direction get equal points. Each tree keeps its lowest points, so that
    a change in the rows is a small change in the card.
    """
    shapes = [_Shape(model, tree, x, loss, directions) for tree, x in zip(model.trees, leaves)]
    columns = [shape.column(bool(directions)) for shape in shapes]
    terms = [term for at, shape in enumerate(shapes) for term in shape.terms(at)]
    card = Card(columns, loss, Limits(0), terms)
    if len(card.terms) <= BLOCK:
        card.most_penalty = LEAST_RIDGE
    for _ in range(_SWEEPS if len(card.terms) > BLOCK else 2):
        fit_all(card, _TOLERANCE)
    rounding, trees = Rounding(card, scale_for(card), model), []
    for at, (tree, shape) in enumerate(zip(model.trees, shapes)):
        own = [term for term in card.trees if term.test.column == at]
        lowest = min(node.scores or () for node in tree.leaf_nodes)
        keeps_level = len(lowest) == 1 and model.link == link_for(model)
        level = round(lowest[0], rounding.scale.digits) * keeps_level
        scores = rounding.points(shape.scores(own), leaves[at], level)[0]
        trees.append(with_scores(tree, scores, count(leaves[at], len(tree.leaves))))
    return rounding.model(trees)


class _Shape:
    """One tree as terms. Its leaves are the ranks of a column of their own."""

    def __init__(
        self, model: Model, tree: Tree, leaves: Ints, loss: Loss, directions: Directions
    ) -> None:
        self.model, self.tree, self.leaves, self.directions = model, tree, leaves, directions
        self.sizes = np.bincount(leaves, loss.weights, len(tree.leaves))
        self._table, self._bands = table_steps(model, tree, directions)
        self.nothing = np.zeros(len(loss.targets))

    def column(self, constrained: bool) -> RankedColumn:
        blank, ranks = Column("", "number", np.empty(0)), self.leaves.astype(np.uint32)
        return RankedColumn(blank, self.tree.leaves, ranks, int(constrained))

    def terms(self, column: int) -> list[Term]:
        def term(
            yes: Sequence[int], no: Sequence[int], direction: int, parent: Term | None, side: bool
        ) -> Term | None:
            """None if either side has no rows to learn from."""
            passing, failing = self.sizes[[*yes]].sum(), self.sizes[[*no]].sum()
            if not (passing and failing):
                return None
            passes = np.isin(np.arange(len(self.sizes) + 1), yes)
            test = RankTest(column, passes, direction=direction)
            return Term(test, self.nothing, parent, side, marked=bool(passing <= failing))

        if self._table:
            terms = []
            for low, direction in self._table:
                # The lighter side takes the step, so that other lines start from the middle band.
                high = [at for at in self._bands if at not in low]
                if low[0] in self._bands and self.sizes[high].sum() < self.sizes[low].sum():
                    low, direction = high, -direction
                rest = [at for at in range(len(self.sizes)) if at not in low]
                terms.append(term(low, rest, direction, None, True))
            return [*filter(None, terms)]
        tops: list[Term] = []
        places: dict[tuple[int, int], tuple[Term | None, bool]] = {(0, 0): (None, True)}
        for index, arm, child, yes, no, direction in self._arms:
            parent, side = places[index, arm]
            new = term(yes, no, direction, parent, side)
            if new and parent:
                parent.children[side] = new
            elif new:
                tops.append(new)
            onward = (self.tree.ends[child], 0) if self._is_last(index, arm) else (index, arm + 1)
            places[child, 0] = (new, True) if new else (parent, side)
            places[onward] = (new, False) if new else (parent, side)
        return tops

    def scores(self, terms: Sequence[Term]) -> Floats:
        """A line for each leaf. One without rows is neutral, as far as the directions allow."""
        scores = np.zeros((len(self.nothing), len(self.sizes)))
        for term in terms:
            scores += term.added(lambda test: test.passes[:-1])
        scores, sizes = scores.T, self.sizes
        if self._table:
            unmet = [at for at in np.flatnonzero(sizes == 0) if at not in self._bands]
            scores[unmet] = np.average(scores, 0, sizes)
            return scores
        for index, _, _, yes, no, direction in reversed(self._arms):
            for empty, other, sign in ((yes, no, direction), (no, yes, -direction)):
                if sizes[other].any() and not sizes[empty].any():
                    below = self._under(index) if not sign else other
                    extreme = (scores[other].min(0), scores[other].max(0))[sign < 0]
                    scores[empty] = extreme if sign else np.average(scores[below], 0, sizes[below])
        return scores

    def _is_last(self, index: int, arm: int) -> bool:
        return arm + 1 == len(self.tree.nodes[index].conditions)

    def _under(self, start: int, stop: int | None = None) -> range:
        """The leaves below a node, or from it up to another."""
        leaves = self.tree.leaves
        return range(bisect_left(leaves, start), bisect_left(leaves, stop or self.tree.ends[start]))

    @cached_property
    def _arms(self) -> list[tuple[int, int, int, range, range, int]]:
        """Each split's arms: with their child, the leaves that pass and fail, and a direction."""
        tree, found = self.tree, []
        for index, node in enumerate(tree.nodes):
            left: dict[str, ValueSet] = {}
            for arm, (test, child) in enumerate(zip(node.conditions, tree.children(index))):
                direction = 0
                if isinstance(test, In) and (sign := self.directions.get(test.feature)):
                    feature = self.model.schema[test.feature]
                    own = left.get(feature.name, everything(feature.ordered))
                    left[feature.name] = own - test.values
                    low, high = (
                        _extent(self.model, feature, x)
                        for x in (own & test.values, own - test.values)
                    )
                    direction = (
                        sign * ((low[1] <= high[0]) - (high[1] <= low[0])) if low and high else 0
                    )
                rest = self._under(tree.ends[child], tree.ends[index])
                found.append((index, arm, child, self._under(child), rest, direction))
        return found


def table_steps(
    model: Model, tree: Tree, directions: Directions
) -> tuple[list[tuple[list[int], int]], list[int]]:
    """A table's terms, each as the leaves that pass and a direction; and which leaves are bands.

    Bands differ by steps, so that a small one stays near its neighbours. Any other line has a term
    of its own. A tree that is no table has none.
    """
    if (name := column_of(tree)) is None:
        return [], []
    feature, direction = model.schema[name], directions.get(name, 0)
    extents = [_extent(model, feature, values) for values in values_by_leaf(tree, feature)]
    ranked = sorted((extent, at) for at, extent in enumerate(extents) if extent)
    bands = [at for _, at in ranked]
    tops = accumulate((high for (_, high), _ in ranked), max)
    cuts = [n for n, (top, ((low, _), _)) in enumerate(zip(tops, ranked[1:]), 1) if top <= low]
    if not direction and (len(cuts) + 1 < len(bands) or (feature.seen and not feature.order)):
        bands, cuts = [], []
    others = [([at], 0) for at in range(len(extents)) if at not in bands]
    return [(bands[:count], direction) for count in cuts] + others, bands


def _extent(model: Model, feature: Feature, values: ValueSet) -> Extent | None:
    """None if it holds nothing that has a place in an order, such as only special codes."""
    values = reduce(sub, special_codes(model, feature.name), values)
    if isinstance(values, NumberSet):
        spans = values.spans()
        return (spans[0][0], math.inf if spans[-1][1] is None else spans[-1][1]) if spans else None
    order: Sequence[str | bool] = (False, True) if feature.kind == "boolean" else feature.order
    held = [at for at, category in enumerate(order) if values.has(category)]
    return (held[0], held[-1] + 1) if held else None


def with_scores(tree: Tree, scores: Floats, stats: Sequence[Stats | None]) -> Tree:
    """The same tests, with these scores and counts."""
    nodes = [*tree.nodes]
    for at, points, counted in zip(tree.leaves, scores.tolist(), stats):
        nodes[at] = replace(nodes[at], scores=tuple(points), stats=counted, cover=None)
    for at in reversed(range(len(nodes))):
        if nodes[at].conditions:
            nodes[at] = replace(nodes[at], stats=pool([nodes[x].stats for x in tree.children(at)]))
    return Tree(tuple(nodes))


def refitted_forest(
    model: Model, leaves: Sequence[Ints], outcomes: Floats, weights: Floats, count: Count
) -> Model:
    """Each leaf gives the mean of its rows, or of the nearest split that has any."""
    trees = []
    for tree, ranks in zip(model.trees, leaves):
        sums = np.zeros((len(tree.nodes), len(outcomes) + 1))
        for at, line in enumerate([weights, *(outcomes * weights)]):
            sums[tree.leaves, at] = np.bincount(ranks, line, len(tree.leaves))
        shape = TreeShape(np.array(tree.parents))
        sums = shape.added_up(sums)
        sums = sums[shape.nearest(sums[:, 0] > 0)][tree.leaves]
        trees.append(with_scores(tree, sums[:, 1:] / sums[:, :1], count(ranks, len(tree.leaves))))
    return model.replace(trees=tuple(trees), base_score=(0.0,) * len(outcomes))


def refitted_booster(model: Model, leaves: Sequence[Ints], loss: Loss, count: Count) -> Model:
    """Boost again: each tree in turn takes part of a Newton step.

    That part, the learning rate, is the one that gives the first tree its old spread.
    """
    zero, unit = margins_of(loss)
    base = loss.start()
    scores, trees, rate = base[:, None].repeat(len(loss.weights), 1), [], 0.0
    is_like = model.link == link_for(model)
    for tree, ranks in zip(model.trees, leaves):
        residuals, curvature = loss.derivatives(scores)
        size, served = len(tree.leaves), [*((is_like and scores_changed(tree)) or range(len(base)))]
        totals = np.bincount(ranks, curvature, size).astype(float)
        ridge = LEAST_RIDGE * loss.noise(residuals, curvature)
        step = np.zeros((size, len(base)))
        for at in served:
            step[:, at] = np.bincount(ranks, residuals[at], size) / (totals + ridge)
        if not rate and size > 1 and is_like:
            old = np.array([node.scores for node in tree.leaf_nodes]) * model.score_scale / unit
            rate = min(spread_of(old, totals) / max(spread_of(step, totals), 1e-300), 1)
        step *= rate or min(_TOTAL_RATE / len(model.trees), 1)
        scores = scores + step.T.take(ranks, 1)
        trees.append(with_scores(tree, step * unit + 0.0, count(ranks, size)))
    return model.replace(
        trees=tuple(trees),
        base_score=tuple((zero + unit * base).tolist()),
        link=link_for(model),
        score_offset=0.0,
        score_scale=1.0,
        calibrators=(),
    )


def spread_of(scores: Floats, weights: Floats) -> float:
    centred = scores - np.average(scores, 0, weights)
    return math.sqrt(np.average((centred**2).sum(1), weights=weights))
