"""Bands of a column or of the score, as terms to group a table by."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np

from rulegen.execute.memory.metrics import equal_bands
from rulegen.ir.cache import cached
from rulegen.ir.conditions import Condition, In, all_of, negate, tests_of
from rulegen.ir.derived import is_derived
from rulegen.ir.expr import Const, Term, call, case
from rulegen.ir.model import Model
from rulegen.ir.origin import Distribution
from rulegen.ir.schema import Feature, seen_values
from rulegen.ir.tree import Node, Tree
from rulegen.ir.values import (
    CategorySet,
    NumberSet,
    ValueSet,
    after,
    everything,
    from_spans,
    only_missing,
    points,
    spans_between,
)
from rulegen.lower.formulas import Formulas
from rulegen.lower.terms import Lookup
from rulegen.rules.card import is_card
from rulegen.syntax.plain import plain, plain_name, plain_value

_MOST_BANDS = 30
# The least share of a tree's rows that a split must have, to stand for its column.
_LEAST_REACH = 0.05
# Later trees are searched only for columns that have no such split yet.
_TREES_SEARCHED = 20


class Banding(NamedTuple):
    """`key` gives a row's position in `labels`, or a higher one if the row is left out.

    column: None for the score.
    rows, weights: training's in each band, if known. `size` is how many rows those are worth.
    partial: the bands cover only the rows that reach one split.
    """

    column: str | None
    key: Term
    labels: list[str]
    rows: Sequence[float] = ()
    weights: Sequence[float] = ()
    size: float = 0
    partial: bool = False


def banded_features(model: Model) -> list[Feature]:
    """Those that the trees test, and that can be worked out without a database."""
    tested = set[str]().union(*(tree.tested for tree in model.trees))
    return [x for x in model.features if x.name in tested and (not x.opaque or is_derived(x))]


def tests_by_feature(model: Model) -> dict[str, set[ValueSet]]:
    """Those of the trees, without the overrides."""
    tests: dict[str, set[ValueSet]] = defaultdict(set)
    for test in chain.from_iterable(tree.tests() for tree in model.trees):
        tests[test.feature].add(test.values)
    return tests


def cuts_in(tests: Iterable[ValueSet]) -> list[float]:
    return sorted({cut for x in tests if isinstance(x, NumberSet) for cut in x.cuts})


def score_term(model: Model) -> Term:
    """An additive model's one sum; or else the second class's probability, or the likeliest."""
    formulas = Formulas(model)
    if len(formulas.scores) == 1:
        return formulas.scores[0]
    if len(model.classes) == 2:
        return formulas.response[1]
    places = map(Const, range(len(model.classes)))
    return call("best", *chain.from_iterable(zip(formulas.response, places)))


@cached
def drift_bands(model: Model) -> list[Banding]:
    """The bands in which training's rows are known: as it recorded them, or else from leaves."""
    baseline, has_counts = model.origin.baseline, _has_own_counts(model)
    score = [*_first_tree(model)] if has_counts and not (baseline and baseline.score) else []
    if baseline is None:
        return [*score, *_from_leaves(model)] if has_counts else []

    def counted(bands: Banding, recorded: Distribution) -> Banding:
        return bands._replace(rows=recorded.rows, weights=recorded.weights, size=baseline.size)

    if baseline.score:
        score = [counted(_of_score(model, baseline.score), baseline.score)]
    tested = {feature.name: feature for feature in banded_features(model)}
    columns = (each for each in baseline.columns if each.name in tested)
    return score + [counted(_of_column(model, tested[x.name], x), x) for x in columns]


def _has_own_counts(model: Model) -> bool:
    """Whether any counts in the leaves fit their tests, and include rows that overrides take."""
    is_overridden = model.overrides and any(node.stats for node in model.overrides.nodes)
    return not (is_overridden or model.origin.stale_counts)


def _of_score(model: Model, recorded: Distribution) -> Banding:
    score, upto = score_term(model), recorded.upto
    arms = [(call("<=", score, end), Const(at)) for at, end in enumerate(upto)]
    spans = spans_between([*map(after, upto)])
    if len(model.base_score) > 1 and len(model.classes) > 2:
        places = range(len(model.classes))
        members = ([model.classes[at] for at in places if from_spans([x]).has(at)] for x in spans)
        labels = ["likeliest is " + " or ".join(map(plain_value, each)) for each in members]
    else:
        feature = Feature("probability" if model.base_score[1:] else "score", "number")
        labels = [_words(feature, from_spans([span])) for span in spans]
    return Banding(None, case(arms, Const(len(upto))), [*labels, "new", "missing"])


def _of_column(model: Model, feature: Feature, recorded: Distribution) -> Banding:
    present = ~only_missing(feature.ordered)
    known: ValueSet = seen_values(feature) if feature.seen else present
    if recorded.limits:
        known = from_spans([(recorded.limits[0], after(recorded.limits[1]))])
    named = [_single(feature, value) for value in recorded.values]
    ranges: list[ValueSet] = [present]
    if recorded.upto:
        ranges = [from_spans([x]) for x in spans_between([*map(after, recorded.upto)])]
    labels = [_words(feature, values) for values in (*named, *ranges)]
    if not recorded.upto and (named or feature.seen):
        labels[-1] = f"{plain_name(feature)} is " + (
            "false" if feature.kind == "boolean" else "any other"
        )
    new = _words(feature, present - known) if recorded.limits else f"{plain_name(feature)} is new"
    sets = [*named, *(values & known for values in ranges), present - known]
    return _banding(model, feature, sets, [*labels, new])


def _single(feature: Feature, value: str | bool | float) -> ValueSet:
    if feature.ordered:
        return points([float(value)])
    return CategorySet(frozenset({value if isinstance(value, str) else bool(value)}))


def _words(feature: Feature, values: ValueSet) -> str:
    bare = Feature(feature.name, feature.kind, expr=feature.expr)
    return plain(In(feature.name, values), {feature.name: bare}, brief=True)


def _banding(
    model: Model, feature: Feature, sets: Sequence[ValueSet], labels: Sequence[str]
) -> Banding:
    """The first of the sets that has a value takes it. Missing values get one more band."""
    used = [at for at, values in enumerate(sets) if not values.empty]
    split = Node(tuple(In(feature.name, sets[at]) for at in used))
    alone = Model.of(model.features, [split, *(Node(answer=at) for at in (*used, len(sets)))])
    missing = f"{plain_name(feature)} is missing"
    return Banding(feature.name, Lookup("band", "integer", model=alone), [*labels, missing])


@cached
def evidence_bands(model: Model) -> list[Banding]:
    """For each column: a card's own bands, or else those of training, or some of the model's."""
    recorded = {x.name: x for x in model.origin.baseline.columns} if model.origin.baseline else {}
    known = {each.column: each for each in drift_bands(model) if each.column in recorded}
    every_cut = is_card(model)
    is_known = not every_cut and all(x.name in known for x in model.used_features)
    tests = {} if is_known else tests_by_feature(model)

    def bands(feature: Feature) -> Banding:
        name = feature.name
        cuts = [*map(after, recorded[name].upto)] if name in known else []
        if name in known and (not every_cut or (cuts and cuts == cuts_in(tests[name]))):
            return known[name]
        sets = _told_apart(feature, tests[name], every_cut)
        return _banding(model, feature, sets, [_words(feature, each) for each in sets])

    return [bands(x) for x in model.used_features if x.name in known or x.name in tests]


def _told_apart(feature: Feature, tests: set[ValueSet], every_cut: bool) -> list[ValueSet]:
    """The sets of values that some tests treat alike. Past a limit, neighbours are joined."""
    if feature.ordered and not feature.seen:
        cuts = cuts_in(tests)
        step = 1 if every_cut else len(cuts) // 10 + 1
        return [from_spans([span]) for span in spans_between(cuts[step // 2 :: step])]
    present = everything(feature.ordered).with_missing(False)
    parts = [present]
    for values in [seen_values(feature)] * bool(feature.seen) + sorted(tests, key=_members):
        if every_cut or len(parts) < _MOST_BANDS:
            parts = [x for part in parts for x in (part & values, part - values) if not x.empty]
    return sorted(parts, key=_members)


def _members(values: ValueSet) -> tuple[object, ...]:
    if isinstance(values, NumberSet):
        return values.low, values.cuts
    return values.negated, sorted(values.members)


def _rows_by_node(model: Model, tree: Tree) -> list[float] | None:
    """The training rows that reached each node, if every leaf's are known."""
    rows = [0.0] * len(tree.nodes)
    for at in tree.leaves:
        stats, cover = tree.nodes[at].stats, tree.nodes[at].cover
        if counted := stats or (cover if cover and cover.rows is not None else None):
            rows[at] = counted.rows or 0
        # A hessian counts rows only under squared error, which makes it a whole number.
        elif cover and (cover.hessian is None or (not model.classes and cover.weight % 1 == 0)):
            rows[at] = cover.weight
        else:
            return None
    for at in range(len(rows) - 1, 0, -1):
        rows[tree.parents[at]] += rows[at]
    return rows


def _from_leaves(model: Model) -> Iterator[Banding]:
    """A column is judged at the split on it that most rows reached."""
    best: dict[str, tuple[float, int, Tree, list[float]]] = {}
    for number, tree in enumerate(model.trees):
        if number >= _TREES_SEARCHED and tree.tested <= best.keys():
            continue
        if not (rows := _rows_by_node(model, tree)) or not rows[0]:
            continue
        for at, node in enumerate(tree.nodes):
            reach = rows[at] / rows[0]
            name = _only_column(node) if reach >= _LEAST_REACH else None
            if name is not None and reach > best.get(name, (0,))[0]:
                best[name] = reach, at, tree, rows
    for feature in (x for x in model.features if x.name in best):
        _, top, tree, rows = best[feature.name]
        yield _under(model, feature, tree, top, rows)
        if feature.complete or feature.seen:
            yield _never_seen(model, feature, rows[0])


def _only_column(node: Node) -> str | None:
    names = {test.feature for arm in node.conditions for test in tests_of(arm)}
    return names.pop() if len(names) == 1 else None


def _under(model: Model, feature: Feature, tree: Tree, top: int, rows: list[float]) -> Banding:
    """The branches of a split, and of those straight under it that test the same column."""
    ends: list[tuple[int, Condition]] = []
    waiting = [(top, all_of([]))]
    while waiting:
        at, reached = waiting.pop()
        node = tree.nodes[at]
        if _only_column(node) != feature.name or len(ends) + len(waiting) > _MOST_BANDS:
            ends.append((at, reached))
            continue
        for child, arm in [*zip(tree.children(at), (*node.conditions, all_of([])))]:
            waiting.append((child, all_of([reached, arm])))
            reached = all_of([reached, negate(arm)])
    ends.reverse()
    bands = {x: band for band, (at, _) in enumerate(ends) for x in range(at, tree.ends[at])}
    labels = [plain(condition, model.schema, brief=True) for _, condition in ends]
    key, counts = _by_leaf(model, tree, bands, len(ends)), [rows[at] for at, _ in ends]
    return Banding(feature.name, key, labels, counts, (), rows[top], top > 0)


def _first_tree(model: Model) -> Iterator[Banding]:
    """In place of an ensemble's score: that tree's leaves, pooled from the lowest score up."""
    tree, is_ensemble = model.trees[0], model.origin.fitted or not is_card(model)
    rows = _rows_by_node(model, tree) if model.is_additive and is_ensemble else None
    if not (rows and rows[0] and tree.tested):
        return
    leaves = sorted(tree.leaves, key=lambda leaf: (tree.nodes[leaf].scores or ())[::-1])
    counts = np.array([rows[leaf] for leaf in leaves])
    _, bands = np.unique(equal_bands(counts), return_inverse=True)
    labels = [f"band {at + 1} of the first tree's scores" for at in range(bands.max() + 1)]
    key = _by_leaf(model, tree, dict(zip(leaves, bands.tolist())), len(labels))
    yield Banding(None, key, labels, np.bincount(bands, counts).tolist(), (), rows[0])


def _by_leaf(model: Model, tree: Tree, bands: Mapping[int, int], rest: int) -> Term:
    nodes = (
        Node(node.conditions, None if node.conditions else bands.get(at, rest))
        for at, node in enumerate(tree.nodes)
    )
    return Lookup("band", "integer", model=Model.of(model.features, nodes))


def _never_seen(model: Model, feature: Feature, rows: float) -> Banding:
    """A file with no baseline still says which categories it met, and if any value was missing."""
    present = ~only_missing(feature.ordered)
    known = seen_values(feature) if feature.seen else present
    sets = [known.with_missing(not feature.complete), present - known]
    labels = [f"{plain_name(feature)} is {x}" for x in ("as in training", "new")]
    return _banding(model, feature, sets, labels)._replace(rows=(rows, 0, 0), size=rows)
