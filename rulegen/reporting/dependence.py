"""How an ensemble's score depends on each column: its partial dependence, by training's counts."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterator
from itertools import accumulate
from statistics import fmean
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from rulegen.execute.memory.metrics import Floats
from rulegen.ir.cache import cached
from rulegen.ir.conditions import In
from rulegen.ir.model import Model
from rulegen.ir.schema import Feature
from rulegen.ir.tree import ROOT, Tree, Vector, condition_at, sides
from rulegen.ir.values import CategorySet, NumberSet, ValueSet
from rulegen.lower.contributions import why_no_contributions
from rulegen.rules.card import has_relativities, is_card
from rulegen.rules.effects import node_weights
from rulegen.rules.projection import has_whole_scores, tested_names


def is_explained_by_column(model: Model) -> bool:
    """Whether it has the counts for curves and contributions, and is no card, which needs none."""
    if not model.is_additive or why_no_contributions(model):
        return False
    has_points = model.scale or has_whole_scores(model) or has_relativities(model)
    if is_card(model) and (has_points or all(len(tested_names(x)) < 2 for x in model.trees)):
        return False
    return all(isinstance(arm, In) for tree in model.trees for arm in tree.arms)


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


class Fork(NamedTuple):
    """A test or a leaf, with its training rows' weight. A row that passes goes to the next one."""

    weight: float
    test: In | None
    input: int | None
    on_failing: int
    scores: Vector


@cached
def forks_of(tree: Tree) -> list[Fork]:
    """The tree with one test at each node, in preorder."""
    weights, cursors, waiting = node_weights(tree), [], [ROOT]
    while waiting:
        cursors.append(cursor := waiting.pop())
        waiting += sides(tree, cursor)[::-1] if condition_at(tree, cursor) else ()
    places, found = {x: at for at, x in enumerate(cursors)}, dict[int, Fork]()
    for at, cursor in reversed([*enumerate(cursors)]):
        node, test = tree.nodes[cursor[0]], condition_at(tree, cursor)
        if isinstance(test, In):
            other = places[sides(tree, cursor)[1]]
            found[at] = Fork(
                found[at + 1].weight + found[other].weight, test, node.input, other, ()
            )
        else:
            found[at] = Fork(weights[cursor[0]], None, None, 0, node.scores or ())
    return [*reversed(found.values())]


class Dependence(NamedTuple):
    """How the training rows' mean scores would change if all had one value.

    That is the sum of the `parts` whose set has the value, less the `mean`.
    """

    feature: Feature
    parts: dict[ValueSet, Floats]
    mean: Floats

    def at(self, value: str | bool | float | None) -> Floats:
        def has(values: ValueSet) -> bool:
            if value is None:
                return values.missing
            return values.has(value)  # type: ignore[arg-type]

        return sum((part for values, part in self.parts.items() if has(values)), -self.mean)

    def steps(self) -> list[tuple[float, Floats]]:
        """For numbers: each value from which it changes. The first is minus infinity."""
        changes = defaultdict[float, Floats](lambda: np.zeros_like(self.mean))
        changes[-math.inf] -= self.mean
        for values, part in self.parts.items():
            assert isinstance(values, NumberSet)
            for start, stop in values.spans():
                changes[start] += part
                changes[math.inf if stop is None else stop] -= part
        starts = sorted(changes.keys() - {math.inf})
        return [*zip(starts, accumulate(changes[start] for start in starts))]

    def categories(self) -> list[str | bool | float]:
        """Those that training met, or that a test names."""
        if self.feature.kind == "boolean":
            return [False, True]
        named = (x for each in self.parts if isinstance(each, CategorySet) for x in each.members)
        return sorted({*self.feature.seen, *named})


def dependences(model: Model, names: Collection[str]) -> list[Dependence]:
    parts = {name: defaultdict[ValueSet, list[Vector]](list) for name in names}
    means = {name: list[Vector]() for name in names}
    for tree in model.trees:
        for scores, path in _paths(forks_of(tree)):
            shares = {name: share for name, (_, share) in path.items()}
            whole = math.prod(shares.values())
            for name in path.keys() & parts.keys():
                own = shares[name]
                others = whole / own if own else math.prod((shares | {name: 1}).values())
                parts[name][path[name][0]].append((others, *scores))
                means[name].append((whole, *scores))

    def total(weighed: list[Vector]) -> Floats:
        table = np.array(weighed, float).reshape(-1, 1 + len(model.base_score))
        found: Floats = (table[:, :1] * table[:, 1:]).sum(0)
        return found

    return [
        Dependence(
            model.schema[x], {at: total(own) for at, own in parts[x].items()}, total(means[x])
        )
        for x in names
    ]


# For each column on the way to a node: the values that get there, and the share of rows that do.
_Path = dict[str, tuple[ValueSet, float]]


def _paths(forks: list[Fork]) -> Iterator[tuple[Vector, _Path]]:
    waiting: list[tuple[int, _Path]] = [(0, {})]
    while waiting:
        at, path = waiting.pop()
        weight, test, _, on_failing, scores = forks[at]
        if test is None:
            yield scores, path
            continue
        earlier, share = path.get(test.feature, (None, 1.0))
        for child, values in (at + 1, test.values), (on_failing, ~test.values):
            left = values if earlier is None else earlier & values
            passing = share * forks[child].weight / (weight or 1)
            waiting.append((child, path | {test.feature: (left, passing)}))
