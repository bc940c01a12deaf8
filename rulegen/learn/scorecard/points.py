"""Turn a fitted card into an additive model, with whole points and a table of bands a column."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from itertools import accumulate
from operator import or_
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from rulegen.ir.builder import LinkedNode, flatten, leaf, split
from rulegen.ir.conditions import ALWAYS, Condition, In, any_of, count_tests, negate
from rulegen.ir.model import Model
from rulegen.ir.scaling import special_codes
from rulegen.ir.schema import Feature
from rulegen.ir.tree import Node, Stats, Tree, pool
from rulegen.ir.values import CategorySet, NumberSet, ValueSet, everything
from rulegen.learn.kernels.bitsets import Bits
from rulegen.learn.kernels.layout import Floats, Ints
from rulegen.learn.scorecard.card_terms import Card, Term
from rulegen.learn.scorecard.losses import Logistic, Loss, Poisson, link_for
from rulegen.learn.scorecard.stepwise import drop_small, drop_weakest
from rulegen.rules.projection import has_whole_scores

EVEN_ODDS = 500
POINTS_TO_DOUBLE = 20
_RELATIVITY_DIGITS = 4

# The statistics of so many leaves, from each row's leaf.
Count = Callable[[Ints, int], Sequence[Stats | None]]


class _Band(NamedTuple):
    values: ValueSet
    scores: Floats
    rows: Bits


class Units(NamedTuple):
    """A model's sum is `offset + margin * unit`, in numbers of `digits` decimals."""

    offset: float = 0.0
    unit: float = 1.0
    digits: int = 0


def scale_of(schema: Model, card: Card) -> Units:
    """Whole points for classes. Amounts keep the digits down to a 30th of the card's error."""
    if schema.scale:
        return Units(schema.score_offset, 1 / schema.score_scale)
    if schema.exposure:
        return Units(digits=_RELATIVITY_DIGITS)
    if not schema.classes:
        return plain_scale(card, 30)
    return Units(EVEN_ODDS * isinstance(card.loss, Logistic), POINTS_TO_DOUBLE / math.log(2))


def own_scale(model: Model, card: Card, steps: int = 0) -> Units:
    """For new points in place of a model's. Whole points stay whole, and mean what they did.

    They do not if the card's error would then be fewer than `steps` points.
    """
    if model.scale or model.exposure:
        return scale_of(model, card)
    error = margins_of(card.loss)[1] * math.sqrt(card.noise)
    is_fine = steps * abs(model.score_scale) <= error
    if has_whole_scores(model) and model.link == link_for(model) and is_fine:
        return Units(model.score_offset, 1 / model.score_scale)
    return plain_scale(card, 300)


def plain_scale(card: Card, steps: int) -> Units:
    """Margins as they are, with at least so many steps to the card's error."""
    step = margins_of(card.loss)[1] * math.sqrt(card.noise) / steps
    return Units(digits=min(-math.floor(math.log10(step)), 300))


def margins_of(loss: Loss) -> tuple[float, float]:
    """The margin of a card's score of 0, and how much a score of 1 adds to it."""
    return (
        (math.log(loss.deviation), 1) if isinstance(loss, Poisson) else (loss.mean, loss.deviation)
    )


class Rounding:
    """A card's scores as points on a scale, a tree at a time.

    The base score makes up for what rounding does to the mean prediction.
    """

    def __init__(self, card: Card, scale: Units, schema: Model) -> None:
        self.scale, self.schema = scale, schema
        zero, self._unit = margins_of(card.loss)
        self._weights = card.curvature / card.curvature.sum()
        mean = (card.scores * self._weights).sum(1)
        self._base = scale.offset + scale.unit * (zero + self._unit * mean)

    def points(self, scores: Floats, leaves: Ints, lowest: float = 0) -> tuple[Floats, float]:
        """Each leaf's points, and their variance. For a rate, the largest line has none."""
        shares = np.bincount(leaves, self._weights, len(scores))[:, None]
        scores = scores * self.scale.unit * self._unit
        scores -= scores[shares.argmax()].copy() if self.schema.exposure else scores.min(0) - lowest
        if len(self._base) > 1:
            # Only differences between classes count.
            scores -= scores.min(1, keepdims=True)
        scores = np.round(scores, self.scale.digits) + 0.0
        self._base -= (mean := (shares * scores).sum(0))
        return scores, float(np.float32((shares * (scores - mean) ** 2).sum()))

    def model(self, trees: Sequence[Tree]) -> Model:
        base = self._base - self._base.min() * (len(self._base) > 1)
        return self.schema.replace(
            trees=tuple(trees),
            base_score=tuple((np.round(base, self.scale.digits) + 0.0).tolist()),
            link=link_for(self.schema),
            score_offset=float(self.scale.offset),
            score_scale=1 / self.scale.unit,
            calibrators=(),
        )


def layout_within(budget: int, card: Card, schema: Model) -> "Layout":
    """Drop the card's weakest terms, while it has too many tests or too small a band."""
    drop_small(card)
    while (layout := Layout(card, schema)).too_fine or layout.n_tests > budget:
        drop_weakest(card, layout.too_fine or [term for term in card.terms if not term.children])
    return layout


class Layout:
    """A card's terms as trees, and as one table for those that test a column on their own.

    `too_fine` has the terms that make a band of fewer rows than the card's limits allow.
    """

    def __init__(self, card: Card, schema: Model) -> None:
        self.card, self.schema = card, schema
        self.conditions = {t: card.columns[t.test.column].condition(t.test) for t in card.terms}
        self.trees = [tree for tree in card.trees if tree.children]
        self.tables: list[tuple[Feature, list[_Band]]] = []
        self.too_fine: list[Term] = []
        self.n_tests = sum(map(count_tests, self.conditions.values()))
        stumps: dict[str, list[Term]] = defaultdict(list)
        for tree in card.trees:
            if not tree.children:
                stumps[self.conditions[tree].feature].append(tree)
        for name, terms in stumps.items():
            bands = self._bands(feature := schema.schema[name], terms)
            apart = sum(count_tests(self.conditions[term]) for term in terms)
            extra = sum(map(count_tests, _conditions(feature, bands))) - apart
            # Sets that overlap make more bands than tests. Only the classic card pays for that.
            if extra <= 0 or card.limits.depth == 1:
                self.tables.append((feature, bands))
                self.n_tests += extra
                if self._sizes(bands).min() < card.limits.least_rows:
                    self.too_fine += terms
            else:
                self.trees += terms

    def _sizes(self, bands: Sequence[_Band]) -> Floats:
        return self.card.rows_on(np.array([band.rows for band in bands]))

    def _bands(self, feature: Feature, terms: Sequence[Term]) -> list[_Band]:
        ordinary = self.card.everyone
        for term in self.card.given:
            if term.test.values in special_codes(self.schema, feature.name) and (
                term.test.column == terms[0].test.column
            ):
                ordinary = ordinary & term.sides[0]
        bands = [_Band(everything(feature.ordered), 0 * self.card.base, ordinary)]
        for term in terms:
            values = self.conditions[term].values
            bands = [
                _Band(
                    inside,
                    scores + term.coefficient * (side == term.marked),
                    rows & term.sides[side],
                )
                for outer, scores, rows in bands
                for side in (1, 0)
                if not (inside := outer & (values if side else ~values)).empty
            ]
        bands.sort(key=lambda band: _place(feature, band))
        # A band without rows has no points of its own. Its values go with the band before them in
        # their order, and otherwise with most rows.
        sizes = self._sizes(bands)
        held = np.flatnonzero(sizes >= 1).tolist()
        for at in np.flatnonzero(sizes < 1).tolist():
            in_order = (feature.order or _has_bands(feature)) and _place(feature, bands[at])[0]
            to = max((each for each in held if each < at), default=held[0])
            to = to if in_order else int(sizes.argmax())
            values, rows = bands[to].values | bands[at].values, bands[to].rows | bands[at].rows
            bands[to] = _Band(values, bands[to].scores, rows)
        return sorted((bands[at] for at in held), key=lambda band: _place(feature, band))

    def model(self, scale: Units, count: Count) -> Model:
        """Each tree's lowest leaf is 0, and the trees that matter most come first."""
        card, trees = self.card, []
        rounding = Rounding(card, scale, self.schema)
        leaves = np.zeros(len(card.curvature), np.int64)
        [everyone] = count(leaves, 1)
        for nodes, sets in self._shapes():
            for at, bits in enumerate(sets):
                leaves[card.rows_in(bits)] = at
            scores, variance = rounding.points(
                np.array([x.scores for x in nodes if x.scores]), leaves
            )
            tree = _with_leaves(nodes, scores, count(leaves, len(sets)))
            if len(tree.nodes) > 1:
                trees.append((variance, tree))
        constant = Tree((Node(stats=everyone, scores=(0.0,) * len(card.base)),))
        return rounding.model([x for _, x in sorted(trees, key=lambda one: -one[0])] or [constant])

    def blank_trees(self) -> list[Tree]:
        """The tests alone, for their points to be fitted again."""
        zeros = (0.0,) * len(self.card.base)
        return [
            Tree(tuple(x if x.conditions else Node(scores=zeros) for x in nodes))
            for nodes, _ in self._shapes()
            if nodes[1:]
        ]

    def _shapes(self) -> list[tuple[tuple[Node, ...], list[Bits]]]:
        shapes = [self._tree(term, 0 * self.card.base) for term in self.trees]
        shapes += [_table(feature, bands) for feature, bands in self.tables]
        return [(flatten(root), sets) for root, sets in shapes]

    def _tree(self, term: Term, above: Floats) -> tuple[LinkedNode, list[Bits]]:
        """The tree from a term down, and the rows of each leaf."""
        condition = self.conditions[term]
        flipped = _takes_unseen(condition.values)
        children, sets = [], []
        for side in (not flipped, flipped):
            scores = above + term.coefficient * (side == term.marked)
            if side in term.children:
                child, rows = self._tree(term.children[side], scores)
            else:
                child, rows = leaf(None, scores=tuple(scores)), [term.sides[+side]]
            children.append(child)
            sets += rows
        first = negate(condition) if flipped else condition
        return LinkedNode(Node((first,)), children), sets


def _takes_unseen(values: ValueSet) -> bool:
    """Whether a set is all but a few values, so that its complement is the shorter to write."""
    if isinstance(values, CategorySet):
        return values.negated
    return values.low and len(values.cuts) % 2 == 0


def _has_bands(feature: Feature) -> bool:
    return feature.ordered and not (feature.seen or feature.categorical)


def _place(feature: Feature, band: _Band) -> tuple[bool, float]:
    """Ordered values rise, after missing ones. Others go by score, and those not listed last."""
    if feature.order and isinstance(band.values, CategorySet):
        held = [at for at, category in enumerate(feature.order) if band.values.has(category)]
        return bool(held), min(held, default=0)
    if _has_bands(feature) and isinstance(band.values, NumberSet):
        spans = band.values.spans()
        return (True, spans[0][0]) if spans else (False, 0.0)
    return _takes_unseen(band.values), round(float(band.scores[-1]), 9)


def _conditions(feature: Feature, bands: Sequence[_Band]) -> list[Condition]:
    sets = [band.values for band in bands[:-1]]
    if _has_bands(feature):
        # The first match wins, so each band needs only its upper end.
        ends = accumulate(sets, or_)
        sets = [end.with_missing(own.missing) for end, own in zip(ends, sets)]
    return [In(feature.name, values) for values in sets]


def _table(feature: Feature, bands: Sequence[_Band]) -> tuple[LinkedNode, list[Bits]]:
    leaves = [leaf(None, scores=tuple(band.scores)) for band in bands]
    root = LinkedNode(Node(tuple(_conditions(feature, bands))), leaves)
    return root, [band.rows for band in bands]


def _with_leaves(nodes: Sequence[Node], scores: Floats, stats: Sequence[Stats | None]) -> Tree:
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
