"""Bands of a column or of the score, as terms to group a table by."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence, Set
from itertools import chain
from typing import NamedTuple

from rulegen.ir.builder import flatten, leaf, split
from rulegen.ir.cache import cached
from rulegen.ir.conditions import NEVER, Condition, In
from rulegen.ir.derived import is_derived
from rulegen.ir.expr import Const, Term, call, case
from rulegen.ir.model import Model
from rulegen.ir.origin import Distribution
from rulegen.ir.schema import Feature, seen_values
from rulegen.ir.tree import Tree
from rulegen.ir.values import (
    NumberSet,
    ValueSet,
    after,
    everything,
    from_spans,
    only,
    only_missing,
    spans_between,
)
from rulegen.lower.formulas import Formulas
from rulegen.lower.terms import Lookup
from rulegen.rules.card import is_card
from rulegen.syntax.plain import plain, plain_name, plain_value

MOST_BANDS = 30
_FIRST_TREES, _FIRST_NODES = 40, 20_000


class Banding(NamedTuple):
    """`key` gives a row's position in `labels`, or the next if the row is left out.

    column: None for the score.
    rows, weights: training's in each band, if known. `size` is how many rows those are worth.
    partial: the bands cover only the rows that reach one split.
    hessian: what each row counts for in `rows`, if not 1. `size` is then that of all the rows.
    """

    column: str | None
    key: Term
    labels: list[str]
    rows: Sequence[float] = ()
    weights: Sequence[float] = ()
    size: float = 0
    partial: bool = False
    hessian: Term | None = None


def banded_features(model: Model) -> list[Feature]:
    """Those that the trees test, and that can be worked out without a database."""
    tested = set[str]().union(*(tree.tested for tree in model.trees))
    return [x for x in model.features if x.name in tested and (not x.opaque or is_derived(x))]


def first_trees(model: Model, done: Set[str]) -> Iterator[tuple[int, Tree]]:
    """With their numbers. Later ones come only if they test a column that is not yet `done`."""
    nodes = 0
    for number, tree in enumerate(model.trees):
        if (number < _FIRST_TREES and nodes < _FIRST_NODES) or not tree.tested <= done:
            yield number, tree
        nodes += len(tree.nodes)


def tests_by_feature(model: Model, every: bool = True) -> dict[str, set[ValueSet]]:
    """Those of the trees, without the overrides. Unless `every` one is needed, of the first."""
    tests: dict[str, set[ValueSet]] = defaultdict(set)
    for _, tree in enumerate(model.trees) if every else first_trees(model, tests.keys()):
        for test in tree.tests():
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
def recorded_bands(model: Model) -> list[Banding]:
    """Those in which training counted its rows. The score's are first."""
    if (baseline := model.origin.baseline) is None:
        return []

    def counted(bands: Banding, recorded: Distribution) -> Banding:
        return bands._replace(rows=recorded.rows, weights=recorded.weights, size=baseline.size)

    score = [counted(_of_score(model, baseline.score), baseline.score)] if baseline.score else []
    tested = {feature.name: feature for feature in banded_features(model)}
    columns = (each for each in baseline.columns if each.name in tested)
    return score + [counted(_of_column(model, tested[x.name], x), x) for x in columns]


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
    named = [*map(only, recorded.values)]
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
    return by_values(model, feature, sets, [*labels, new])


def _words(feature: Feature, values: ValueSet) -> str:
    bare = Feature(feature.name, feature.kind, expr=feature.expr)
    return plain(In(feature.name, values), {feature.name: bare}, brief=True)


def first_match(features: Sequence[Feature], conditions: Sequence[Condition]) -> Lookup:
    """The position of the first condition that a row meets; past the last if it meets none."""
    arms = [(condition, leaf(at)) for at, condition in enumerate(conditions)]
    nodes = flatten(split(arms, leaf(len(arms))))
    return Lookup("band", "integer", model=Model.of(features, nodes))


def by_values(
    model: Model, feature: Feature, sets: Sequence[ValueSet], labels: Sequence[str]
) -> Banding:
    """The first of the sets that has a value takes it. Missing values get one more band."""
    key = first_match(model.features, [NEVER if x.empty else In(feature.name, x) for x in sets])
    return Banding(feature.name, key, [*labels, f"{plain_name(feature)} is missing"])


@cached
def evidence_bands(model: Model) -> list[Banding]:
    """For each column: a card's own bands, or else those of training, or some of the model's."""
    recorded = {x.name: x for x in model.origin.baseline.columns} if model.origin.baseline else {}
    known = {each.column: each for each in recorded_bands(model) if each.column in recorded}
    every_cut = is_card(model)
    is_known = not every_cut and all(x.name in known for x in model.used_features)
    tests = {} if is_known else tests_by_feature(model, every_cut)

    def bands(feature: Feature) -> Banding:
        name = feature.name
        cuts = [*map(after, recorded[name].upto)] if name in known else []
        if name in known and (not every_cut or (cuts and cuts == cuts_in(tests[name]))):
            return known[name]
        sets = _told_apart(feature, tests[name], every_cut)
        return by_values(model, feature, sets, [_words(feature, each) for each in sets])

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
        if every_cut or len(parts) < MOST_BANDS:
            parts = [x for part in parts for x in (part & values, part - values) if not x.empty]
    return sorted(parts, key=_members)


def _members(values: ValueSet) -> tuple[object, ...]:
    if isinstance(values, NumberSet):
        return values.low, values.cuts
    return values.negated, sorted(values.members)
