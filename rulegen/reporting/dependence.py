"""How an ensemble's score depends on each column: its partial dependence, by training's counts."""

import math
from collections.abc import Collection
from statistics import fmean
from typing import NamedTuple, cast

import numpy as np
from msgspec.structs import astuple, replace

from rulegen.execute.memory.metrics import Floats
from rulegen.ir.cache import cached
from rulegen.ir.model import Model
from rulegen.ir.schema import Feature
from rulegen.ir.tree import Tree, Vector
from rulegen.ir.values import CategorySet, NumberSet, ValueSet
from rulegen.lower.contributions import why_no_contributions
from rulegen.rules.card import has_relativities, is_card
from rulegen.rules.effects import node_means, node_weights, with_single_arms
from rulegen.rules.projection import has_whole_scores, tested_names

# For each column on the way to a node: the values that get there, the share of the rows that would
# pass the other columns' tests as far as its last branch, and that branch's node.
_Path = dict[str, tuple[ValueSet, float, int]]


def is_explained_by_column(model: Model) -> bool:
    """Whether it has the counts for curves and contributions, and is no card, which needs none."""
    if not model.is_additive or why_no_contributions(model):
        return False
    has_points = model.scale or has_whole_scores(model) or has_relativities(model)
    if is_card(model) and (has_points or all(len(tested_names(x)) < 2 for x in model.trees)):
        return False
    return not any(tree.is_compound for tree in model.trees)


def folds_by_score(model: Model) -> list[range]:
    """A calibrated model has scores for each fold, and is explained by their means."""
    width, count = len(model.base_score), len(model.classes)
    step = width if not model.calibrators else count if count > 2 else 1
    return [range(first, width, step) for first in range(step)]


@cached
def with_mean_scores(model: Model) -> Model:
    """A model whose scores are those means. Its probabilities are not the calibrated ones."""
    if not model.calibrators:
        return model
    folds = folds_by_score(model)

    def means(scores: Vector) -> Vector:
        return tuple(fmean(scores[at] for at in own) for own in folds)

    trees = (
        Tree(tuple(replace(node, scores=node.scores and means(node.scores)) for node in tree.nodes))
        for tree in model.trees
    )
    link = "softmax" if folds[1:] else "logistic"
    return model.replace(
        trees=tuple(trees), base_score=means(model.base_score), link=link, calibrators=()
    )


class Dependence(NamedTuple):
    """How the training rows' mean scores would change if all had one value.

    That is the sum of the lines of `parts` whose set has the value.
    """

    feature: Feature
    sets: list[ValueSet]
    parts: Floats

    def at(self, value: str | bool | float | None) -> Floats:
        has = (x.missing if value is None else x.has(value) for x in self.sets)  # type: ignore[arg-type]
        found: Floats = self.parts[np.fromiter(has, bool)].sum(0)
        return found

    def steps(self) -> list[tuple[float, Floats]]:
        """For numbers: each value from which it changes. The first is minus infinity."""
        turns = [(-math.inf, 0, 0)] + [
            (cut, line, 1 - 2 * (at & 1))
            for line, values in enumerate(cast(list[NumberSet], self.sets))
            for at, cut in enumerate((-math.inf, *values.cuts) if values.low else values.cuts)
            if cut < math.inf
        ]
        cuts, lines, signs = zip(*turns)
        starts, places = np.unique(cuts, return_inverse=True)
        changes = [np.bincount(places, x.take(lines) * signs) for x in self.parts.T]
        return [*zip(starts.tolist(), np.cumsum(changes, axis=1).T)]

    def categories(self) -> list[str | bool | float]:
        """Those that training met, or that a test names."""
        if self.feature.kind == "boolean":
            return [False, True]
        named = (x for each in self.sets if isinstance(each, CategorySet) for x in each.members)
        return sorted({*self.feature.seen, *named})


def dependences(model: Model, names: Collection[str]) -> list[Dependence]:
    """At a split on the column, a value moves the rows from the node's mean to its branch's."""
    sets = {name: list[ValueSet]() for name in names}
    parts = {name: list[float]() for name in names}
    for tree in map(with_single_arms, model.trees):
        nodes, weights, means = tree.nodes, node_weights(tree), node_means(tree)
        waiting: list[tuple[int, _Path]] = [(0, {})] * bool(tree.arms)
        while waiting:
            at, path = waiting.pop()
            name, passing = astuple(nodes[at].conditions[0])
            earlier, share, since = path.get(name, (None, 1.0, 0))
            if since != at:
                share *= weights[at] / (weights[since] or 1)
            for child, own in (at + 1, passing), (tree.ends[at + 1], ~passing):
                values = own if earlier is None else earlier & own
                if name in sets:
                    sets[name].append(values)
                    parts[name] += [share * (line[child] - line[at]) for line in means]
                if nodes[child].conditions:
                    waiting.append((child, path | {name: (values, share, child)}))
    width = len(model.base_score)
    return [Dependence(model.schema[x], sets[x], np.reshape(parts[x], (-1, width))) for x in names]
