"""Random trees over a domain small enough to try every kind of row."""

import itertools
import math
from datetime import datetime, timedelta
from pathlib import Path

from hypothesis import strategies as st

from rulegen.ir.builder import flatten, leaf, split
from rulegen.ir.conditions import ALWAYS, NEVER, In, all_of, any_of, tests_of
from rulegen.ir.model import Model
from rulegen.ir.overrides import Override
from rulegen.ir.schema import Feature, from_seconds, to_seconds
from rulegen.ir.tree import Stats
from rulegen.ir.values import boolean, categories, compare, only_missing, points

SAMPLES = Path(__file__).parent.parent / "samples"

FEATURES = (
    Feature("x", "number"),
    Feature("y", "number"),
    Feature("colour", "text"),
    Feature("flag", "boolean"),
    Feature("day", "date"),
)
NUMBERS = (-1.5, 0.0, 0.1, 5.0)
WORDS = ("red", "Red", "blue")
DATES = (datetime(2024, 1, 5), datetime(2024, 3, 1, 12, 30))
LABELS = ("a", "b", "c")


@st.composite
def value_sets(draw, feature, words=WORDS):
    bounds = st.sampled_from(NUMBERS if feature.kind == "number" else [*map(to_seconds, DATES)])
    one_side = st.builds(compare, st.sampled_from(["<", "<=", ">", ">="]), bounds)
    if draw(st.integers(0, 11)) == 11:
        values = only_missing(feature.ordered)
    elif feature.ordered:
        listed = st.lists(bounds, min_size=1, max_size=3).map(points)
        both_sides = st.builds(lambda a, b: a & b, one_side, one_side)
        values = draw(st.one_of(one_side, one_side, both_sides, listed))
    elif feature.kind == "text":
        values = categories(draw(st.sets(st.sampled_from(words), min_size=1)))
    else:
        values = boolean(True)
    return (~values if draw(st.booleans()) else values).with_missing(draw(st.booleans()))


def conditions(features=FEATURES, words=WORDS, compound=True):
    single = st.sampled_from(features).flatmap(
        lambda feature: value_sets(feature, words).map(lambda v: all_of([In(feature.name, v)]))
    )
    if not compound:
        return single

    def joined(parts):
        several = st.lists(parts, min_size=2, max_size=3)
        return several.map(all_of) | several.map(any_of)

    return st.one_of(single, single, joined(single), joined(single | joined(single)))


@st.composite
def trees(draw, features=FEATURES, words=WORDS, labels=LABELS, compound=True, gaps=True, size=8):
    """Classification trees and rule lists of up to `size` splits; leaves carry class counts."""

    def new_leaf():
        answer = draw(st.sampled_from([*labels, None] if gaps else labels))
        if answer is None:
            return leaf(None)
        weights = tuple(float(draw(st.integers(0, 1)) + 2 * (label == answer)) for label in labels)
        return leaf(answer, stats=Stats(int(sum(weights)), weights))

    def child():
        return built.pop() if built and draw(st.booleans()) else new_leaf()

    built = []
    tests = conditions(features, words, compound)
    for _ in range(draw(st.integers(0, size))):
        arms = [(draw(tests), child()) for _ in range(draw(st.sampled_from([1, 1, 2, 3])))]
        built.append(split(arms, child()))
    root = built.pop() if built else new_leaf()
    root = split([(draw(tests), subtree) for subtree in built], root)
    return Model.of(tuple(features), flatten(root), "classification", tuple(labels), target="label")


def policies(features, answers):
    """One or two overrides."""
    tests = conditions(features).filter(lambda condition: condition not in (ALWAYS, NEVER))
    one = st.builds(Override, tests, st.sampled_from(answers), st.just("policy"))
    return st.lists(one, min_size=1, max_size=2)


def telling_values(feature, conditions):
    """Missing, and one value from each stretch that the conditions could tell apart."""
    sets = [t.values for c in conditions for t in tests_of(c) if t.feature == feature.name]
    if not sets:
        return [None]
    if feature.kind == "boolean":
        return [None, False, True]
    if feature.kind == "text":
        return [None, "never seen", *sorted({word for values in sets for word in values.members})]
    cuts = sorted({cut for values in sets for cut in values.cuts}) or [0.0]
    if feature.kind == "number":
        return [None, math.nextafter(cuts[0], -math.inf), *cuts]
    moments = sorted({from_seconds(cut) for cut in cuts})
    return [None, *(m + timedelta(seconds=step) for m in moments for step in (-1, 0, 1))]


def every_row(*trees, conditions=(), features=()):
    """Rows that between them meet every combination of outcomes of the trees' tests."""
    tested = [
        *conditions,
        *(c for tree in trees for node in tree.tree.nodes for c in node.conditions),
    ]
    schema = {feature.name: feature for tree in trees for feature in tree.features}
    schema |= {feature.name: feature for feature in features}
    columns = [telling_values(feature, tested) for feature in schema.values()]
    return [dict(zip(schema, values)) for values in itertools.product(*columns)]


def chain(depth):
    """`x <= 0` gives a, else `x <= 1` gives b, and so on, each test nested in the one before."""
    draft = leaf("c")
    for level in reversed(range(depth)):
        draft = split([(In("x", compare("<=", float(level))), leaf("ab"[level % 2]))], draft)
    return Model.of(FEATURES[:1], flatten(draft), "classification", LABELS)
