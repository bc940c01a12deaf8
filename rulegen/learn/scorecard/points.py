"""Turn a fitted card into an additive model, with whole points and a table of bands a column."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import accumulate
from operator import or_
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from rulegen.data.labels import LabelledRows
from rulegen.execute.memory.metrics import Mask, totals_by
from rulegen.ir.builder import LinkedNode, flatten, leaf, split
from rulegen.ir.conditions import ALWAYS, Condition, In, any_of, count_tests, negate, tests_of
from rulegen.ir.model import Model
from rulegen.ir.schema import Feature
from rulegen.ir.tree import Node, Stats, Tree, pool
from rulegen.ir.values import CategorySet, NumberSet, ValueSet, everything
from rulegen.learn.kernels.layout import Floats
from rulegen.learn.scorecard.losses import Logistic, SquaredError
from rulegen.learn.scorecard.search import Card, Term

EVEN_ODDS = 500
POINTS_TO_DOUBLE = 20


class Band(NamedTuple):
    values: ValueSet
    scores: Floats
    rows: Mask


class Scale(NamedTuple):
    """A card's score of x is `centre + x * unit` in the model, rounded to `digits` decimals."""

    centre: float
    unit: float
    digits: int = 0


def _scale(card: Card) -> Scale:
    """Whole points for classes. Amounts keep the digits down to a 30th of the card's error."""
    loss = card.loss
    if not isinstance(loss, SquaredError):
        return Scale(EVEN_ODDS if isinstance(loss, Logistic) else 0, POINTS_TO_DOUBLE / math.log(2))
    step = loss.deviation * math.sqrt(card.noise) / 30
    return Scale(loss.mean, loss.deviation, min(-math.floor(math.log10(step)), 300))


class Layout:
    """A card's terms as trees. `conditions` has each term's test as the IR holds it.

    `too_fine` has the terms that make a leaf of fewer rows than the card's limits allow.
    """

    def __init__(
        self, card: Card, conditions: Mapping[Term, Condition], schema: Mapping[str, Feature]
    ) -> None:
        self.card, self.conditions = card, conditions
        self.trees: list[Term] = []
        self.tables: list[tuple[Feature, list[Band]]] = []
        stumps: dict[str, dict[Term, ValueSet]] = {}
        for term in card.children(None):
            if card.is_childless(term) and isinstance(test := conditions[term], In):
                stumps.setdefault(test.feature, {})[term] = test.values
            else:
                self.trees.append(term)
        self.n_tests = sum(count_tests(conditions[term]) for term in card.terms)
        self.too_fine = [
            term
            for term in card.terms
            if any(self._is_small(term.region & (term.passed == side)) for side in (True, False))
        ]
        for name, tests in stumps.items():
            bands = self._bands(schema[name], tests)
            apart = sum(count_tests(conditions[term]) for term in tests)
            extra = sum(map(count_tests, _conditions(schema[name], bands))) - apart
            # Sets that overlap make more bands than tests. Only the classic card pays for that.
            if extra <= 0 or card.limits.depth == 1:
                self.tables.append((schema[name], bands))
                self.n_tests += extra
                if any(self._is_small(band.rows) for band in bands):
                    self.too_fine += tests
            else:
                self.trees += tests

    def _is_small(self, rows: Mask) -> bool:
        least = self.card.limits.least_rows
        return least > 1 and bool(self.card.loss.counts[rows].sum() < least)

    def _bands(self, feature: Feature, tests: Mapping[Term, ValueSet]) -> list[Band]:
        card = self.card
        bands = [Band(everything(feature.ordered), 0 * card.coefficients[0], card.basis[0] > 0)]
        for term, values in tests.items():
            bands = [
                Band(inside, scores + card.part(term, side)[:, 0], rows & (term.passed == side))
                for outer, scores, rows in bands
                for side in (True, False)
                if not (inside := outer & (values if side else ~values)).empty
            ]
        return sorted(bands, key=lambda band: _place(feature, band))

    def model(self, schema: Model, rows: LabelledRows) -> Model:
        """Each tree's lowest leaf is 0, and the trees that matter most come first."""
        card, scale, trees = self.card, _scale(self.card), []
        shapes = [self._tree(term, 0 * card.coefficients[0]) for term in self.trees]
        shapes += [_table(feature, bands) for feature, bands in self.tables]
        weights = card.loss.weights / card.loss.weights.sum()
        # The base score makes up for what rounding does to the mean.
        base = scale.centre + scale.unit * (card.scores * weights).sum(1)
        for root, masks in shapes:
            nodes = flatten(root)
            scores = np.array([node.scores for node in nodes if node.scores]) * scale.unit
            scores -= scores.min(0)
            if len(base) > 1:
                # Only differences between classes count.
                scores -= scores.min(1, keepdims=True)
            scores = np.round(scores, scale.digits) + 0.0
            leaves = np.argmax(masks, 0)
            shares = np.bincount(leaves, weights, len(masks))[:, None]
            base -= (mean := (shares * scores).sum(0))
            tree = with_leaves(nodes, scores, totals_by(leaves, len(masks), rows).to_stats())
            if len(tree.nodes) > 1:
                trees.append((np.float32((shares * (scores - mean) ** 2).sum()), tree))
        if len(base) > 1:
            base -= base.min()
        [everyone] = totals_by(np.zeros(len(weights), int), 1, rows).to_stats()
        constant = Tree((Node(stats=everyone, scores=(0.0,) * len(base)),))
        model = schema.replace(
            trees=tuple(tree for _, tree in sorted(trees, key=lambda one: -one[0])) or (constant,),
            base_score=tuple((np.round(base, scale.digits) + 0.0).tolist()),
        )
        if not schema.classes:
            return model
        link: str = "logistic" if isinstance(card.loss, Logistic) else "softmax"
        return model.replace(
            link=link, score_offset=float(scale.centre), score_scale=1 / scale.unit
        )

    def _tree(self, term: Term, above: Floats) -> tuple[LinkedNode, list[Mask]]:
        """The tree from a term down, and the rows of each leaf."""
        card, condition = self.card, self.conditions[term]
        flipped = isinstance(condition, In) and _takes_unseen(condition.values)
        children, masks = [], []
        for side in (not flipped, flipped):
            scores = above + card.coefficients[card.terms.index(term) + 1] * (side - term.share)
            if below := card.children(term, side):
                child, rows = self._tree(below[0], scores)
            else:
                child = leaf(None, scores=tuple(scores))
                rows = [term.region & (term.passed == side)]
            children.append(child)
            masks += rows
        first = negate(condition) if flipped else condition
        return LinkedNode(Node((first,)), children), masks


def _takes_unseen(values: ValueSet) -> bool:
    """Whether a set is all but a few values, so that its complement is the shorter to write."""
    if isinstance(values, CategorySet):
        return values.negated
    return values.low and len(values.cuts) % 2 == 0


def _has_bands(feature: Feature) -> bool:
    return feature.ordered and not (feature.seen or feature.categorical)


def _place(feature: Feature, band: Band) -> tuple[bool, float]:
    """Ordered values rise, after missing ones. Others go by score, and those not listed last."""
    if feature.order and isinstance(band.values, CategorySet):
        held = [at for at, category in enumerate(feature.order) if band.values.has(category)]
        return bool(held), min(held, default=0)
    if _has_bands(feature) and isinstance(band.values, NumberSet):
        spans = band.values.spans()
        return (True, spans[0][0]) if spans else (False, 0.0)
    return _takes_unseen(band.values), round(float(band.scores[-1]), 9)


def _conditions(feature: Feature, bands: Sequence[Band]) -> list[Condition]:
    sets = [band.values for band in bands[:-1]]
    if _has_bands(feature):
        # The first match wins, so each band needs only its upper end.
        ends = accumulate(sets, or_)
        sets = [end.with_missing(own.missing) for end, own in zip(ends, sets)]
    return [In(feature.name, values) for values in sets]


def _table(feature: Feature, bands: Sequence[Band]) -> tuple[LinkedNode, list[Mask]]:
    leaves = [leaf(None, scores=tuple(band.scores)) for band in bands]
    root = LinkedNode(Node(tuple(_conditions(feature, bands))), leaves)
    return root, [band.rows for band in bands]


def with_leaves(nodes: Sequence[Node], scores: Floats, stats: Sequence[Stats]) -> Tree:
    """The tree with these scores and statistics on its leaves. Equal neighbours are joined."""
    done: list[LinkedNode] = []
    leaves = [*zip(scores.tolist(), stats)]
    for node in reversed(nodes):
        if node.conditions:
            done.append(_joined(node, [done.pop() for _ in range(len(node.conditions) + 1)]))
        else:
            points, counted = leaves.pop()
            done.append(leaf(None, scores=tuple(points), stats=counted))
    return Tree(flatten(done[0]))


def _joined(node: Node, children: Sequence[LinkedNode]) -> LinkedNode:
    """A split of these children, in which neighbouring leaves of equal scores are one."""
    arms: list[tuple[Condition, LinkedNode]] = []
    for condition, child in zip((*node.conditions, ALWAYS), children):
        if arms and child.node.scores and arms[-1][1].node.scores == child.node.scores:
            earlier, twin = arms.pop()
            condition = any_of([earlier, condition])
            child = LinkedNode(replace(child.node, stats=pool([twin.node.stats, child.node.stats])))
        arms.append((condition, child))
    stats = pool([child.node.stats for child in children])
    return split(arms[:-1], arms[-1][1], replace(node, stats=stats))


def score_variances(model: Model) -> dict[str, float]:
    """For each column, the weighted variance in a trained card's scores that its splits make."""
    found: dict[str, float] = defaultdict(float)
    for tree in model.trees:
        weights = np.array([sum(node.stats.weights) if node.stats else 0 for node in tree.nodes])
        means = np.zeros((len(weights), len(model.base_score)))
        for index, node in reversed([*enumerate(tree.nodes)]):
            if not node.conditions:
                means[index] = node.scores
                continue
            below = tree.children(index)
            means[index] = weights[below] @ means[below] / (weights[index] or 1)
            spread = weights[below] @ ((means[below] - means[index]) ** 2).sum(1)
            found[next(tests_of(node.conditions[0])).feature] += float(spread)
    return found
