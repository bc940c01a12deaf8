"""The bands for drift. A model that recorded none is compared with the counts in its leaves."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from rulegen.execute.bands import (
    MOST_BANDS,
    Banding,
    by_values,
    first_match,
    first_trees,
    recorded_bands,
)
from rulegen.execute.memory.metrics import equal_bands
from rulegen.ir.cache import cached
from rulegen.ir.conditions import ALWAYS, Condition, all_of, negate, tests_of
from rulegen.ir.expr import Term, call
from rulegen.ir.model import Model
from rulegen.ir.schema import Feature, seen_values
from rulegen.ir.tree import Node, Tree, scores_changed
from rulegen.ir.values import only_missing
from rulegen.lower.formulas import Formulas
from rulegen.lower.terms import Lookup
from rulegen.rules.card import is_card
from rulegen.syntax.plain import plain, plain_name

# The least share of a tree's rows that a split must have, to stand for its column.
_LEAST_REACH = 0.02
# Later, a model is surer of its own rows than of new ones, so their hessians differ.
_ROUNDS_OF_HESSIANS = 20
# A split that has rows is preferred, unless one with hessians tells twice as much.
_WORTH_OF_HESSIANS = 0.5


@cached
def drift_bands(model: Model) -> list[Banding]:
    """The bands in which training's rows are known. The score's are first."""
    baseline = model.origin.baseline
    if (baseline and baseline.score) or not _has_true_counts(model):
        return recorded_bands(model)
    return [*_first_tree(model), *(recorded_bands(model) if baseline else _by_column(model))]


def _has_true_counts(model: Model) -> bool:
    """They must fit their tests, and include the rows that overrides take."""
    origin = model.origin
    is_overridden = model.overrides and any(node.stats for node in model.overrides.nodes)
    # Pruning that is given no rows counts made-up ones.
    is_made_up = origin.shrinkage and not origin.baseline and model.trees[0].leaf_nodes[0].stats
    return not (is_overridden or is_made_up or origin.stale_counts)


def _leaf_rows(tree: Tree) -> list[int] | None:
    """The training rows in each leaf, if they are all known."""
    counts = (node.stats or node.cover for node in tree.leaf_nodes)
    rows = [each.rows for each in counts if each and each.rows is not None]
    return rows if len(rows) == len(tree.leaves) and any(rows) else None


def _first_tree(model: Model) -> Iterator[Banding]:
    """In place of an ensemble's score: that tree's leaves, pooled from the lowest score up."""
    tree, is_ensemble = model.trees[0], model.origin.fitted or not is_card(model)
    if not (model.is_additive and is_ensemble and tree.tested and (rows := _leaf_rows(tree))):
        return
    order = np.lexsort(np.transpose([node.scores for node in tree.leaf_nodes]))
    counts = np.array(rows, float)[order]
    _, bands = np.unique(equal_bands(counts), return_inverse=True)
    labels = [f"band {at + 1} of the first tree's scores" for at in range(bands.max() + 1)]
    by_leaf = dict(zip(np.take(tree.leaves, order).tolist(), bands.tolist()))
    key = Lookup("band", "integer", model=Model(model.features, (tree,)), values=by_leaf.get)
    yield Banding(None, key, labels, np.bincount(bands, counts).tolist(), (), counts.sum())


class _Split(NamedTuple):
    """A split on a column at the node `top`, with those straight under it that test the same one.

    merit: how much it tells of the column.
    reach: the share of its tree's rows that get there.
    ends, counts: the node that each branch leads to, and its rows, or else their hessians.
    """

    merit: float
    column: str
    reach: float
    tree: int
    top: int
    ends: list[int]
    counts: list[float]


def _by_column(model: Model) -> Iterator[Banding]:
    """A column is judged at its best splits: one low, one in the middle and one high."""
    if not (rows := next(filter(None, map(_leaf_rows, model.trees)), None)):
        return
    best, size = defaultdict[str, dict[int, _Split]](dict), sum(rows)
    per_round = _trees_per_round(model)
    for number, tree in first_trees(model, best.keys()):
        # A tree with far fewer rows than the first had them chosen by their errors, as in GOSS.
        if (rows := _leaf_rows(tree)) and sum(rows) > 0.8 * size:
            splits = _splits(tree, number, rows, 1)
        elif number < per_round * _ROUNDS_OF_HESSIANS and not rows and scores_changed(tree):
            hessians = [node.cover.weight if node.cover else 0 for node in tree.leaf_nodes]
            splits = _splits(tree, number, hessians, _WORTH_OF_HESSIANS)
        else:
            continue
        for each in splits:
            own, third = best[each.column], min(int(3 * each.counts[0] / sum(each.counts)), 2)
            own[third] = max(own.get(third, each), each)
    hessian = cache(partial(_hessian, model))
    for feature in (x for x in model.features if x.name in best):
        ranked = sorted(best[feature.name].values(), reverse=True)
        # The fewer rows a split has, the more it also follows the columns on its path.
        for _, name, reach, number, top, ends, counts in ranked:
            if reach < ranked[0].reach / 2:
                continue
            tree = model.trees[number]
            key = first_match(model.features, [_path(tree, 0, end) for end in ends])
            labels = [plain(_path(tree, top, end), model.schema, brief=True) for end in ends]
            found = Banding(name, key, labels, counts, (), sum(counts), top > 0)
            if not _leaf_rows(tree):
                term = hessian(number - number % per_round, scores_changed(tree)[0])
                found = found._replace(size=size, hessian=term)
            yield found
        if feature.complete or feature.seen:
            yield _never_seen(model, feature, size)


def _splits(tree: Tree, number: int, leaves: Sequence[float], worth: float) -> Iterator[_Split]:
    """Those that enough rows reach. `leaves` has each one's count."""
    counts = np.zeros(len(tree.nodes) + 1)
    counts[np.add(tree.leaves, 1)] = leaves
    before, waiting = counts.cumsum().tolist(), [0]
    while waiting and before[-1]:
        top = waiting.pop()
        total = before[tree.ends[top]] - before[top]
        if (reach := total / before[-1]) < _LEAST_REACH or not tree.nodes[top].conditions:
            continue
        column, ends, below = _only_column(tree.nodes[top]), list[int](), tree.children(top)
        while below:
            at = below.pop(0)
            if column and _only_column(tree.nodes[at]) == column and len(ends + below) < MOST_BANDS:
                below[:0] = tree.children(at)
            else:
                ends.append(at)
        waiting += ends
        own = [before[tree.ends[at]] - before[at] for at in ends]
        entropy = -sum(count / total * math.log(count / total) for count in own if count)
        if column:
            yield _Split(worth * reach * entropy, column, reach, number, top, ends, own)


def _only_column(node: Node) -> str | None:
    names = {test.feature for arm in node.conditions for test in tests_of(arm)}
    return names.pop() if len(names) == 1 else None


def _path(tree: Tree, top: int, end: int) -> Condition:
    """What takes a row from one node to another below it."""
    parts: list[Condition] = []
    while top != end:
        arms = zip(tree.children(top), (*tree.nodes[top].conditions, ALWAYS))
        *failed, (top, passed) = ((child, arm) for child, arm in arms if child <= end)
        parts += [*(negate(arm) for _, arm in failed), passed]
    return all_of(parts)


def _trees_per_round(model: Model) -> int:
    """For XGBoost, which has rows in its first round only; 0 if its hessians cannot be worked out.

    They can be if they depend on the score alone. Then the first round's are equal on every row.
    """
    covers = (node.cover for node in model.trees[0].leaf_nodes)
    each = [x.weight / x.rows for x in covers if x and x.rows and x.weight == x.hessian]
    is_as_imported = not (model.optimized_for or model.calibrators or model.score_scale != 1)
    if not (is_as_imported and each[1:] and max(each) < 1.001 * min(each)):
        return 0
    return next((at for at, tree in enumerate(model.trees) if not _leaf_rows(tree)), 0)


def _hessian(model: Model, trees: int, score: int) -> Term:
    """A row's after so many trees, but for a constant factor."""
    response = Formulas(model.replace(trees=model.trees[:trees], overrides=None)).response[score]
    return response if model.link == "exp" else call("*", response, call("-", 1.0, response))


def _never_seen(model: Model, feature: Feature, rows: float) -> Banding:
    """A file with no baseline still says which categories it met, and if any value was missing."""
    present = ~only_missing(feature.ordered)
    known = seen_values(feature) if feature.seen else present
    sets = [known.with_missing(not feature.complete), present - known]
    labels = [f"{plain_name(feature)} is {x}" for x in ("as in training", "new")]
    return by_values(model, feature, sets, labels)._replace(rows=(rows, 0, 0), size=rows)
