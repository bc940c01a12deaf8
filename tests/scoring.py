"""Random additive models, and what the reference evaluator makes of their outputs."""

import random

import pytest
from hypothesis import strategies as st

from rulegen.ir import reference
from rulegen.ir.conditions import In
from rulegen.ir.model import Calibrator, Decision, Model
from rulegen.ir.outputs import apply_link
from rulegen.ir.overrides import with_overrides
from rulegen.ir.tree import Node, Tree
from rulegen.ir.validate import validate
from rulegen.ir.values import compare
from rulegen.rules.projection import parts_of
from tests.strategies import FEATURES, LABELS, policies, telling_values, trees
from tests.targets.support import bushy

# The link, the number of classes, and the number of scores.
SHAPES = [
    ("logistic", 2, 1),
    ("softmax", 3, 3),
    ("softmax", 2, 2),
    ("identity", 2, 2),
    ("identity", 3, 3),
    ("identity", 0, 1),
    ("exp", 0, 1),
    ("expm1", 0, 1),
    ("calibrated", 2, 1),
    ("calibrated", 2, 3),
    ("calibrated", 3, 3),
    ("calibrated", 3, 6),
]
# Few values, so that sums tie; and tenths, so that the order of adding shows.
NUMBERS = [(0.0, 1.0, -1.0, 12.0), (0.0, 0.1, 0.2, 0.3, -0.7, 1 / 3), (0.0, 0.5, 900.0, -900.1)]
KNOTS = ((-0.5, 0.0), (0.1, 0.25), (0.35, 0.25), (0.7, 0.9))
CALIBRATORS = [
    Calibrator(knots=KNOTS),
    Calibrator(logistic=True, knots=KNOTS),
    Calibrator(slope=1.5, intercept=-0.21),
]


def with_scores(tree, scores):
    return Tree(
        tuple(Node(n.conditions, scores=None if n.conditions else scores()) for n in tree.nodes)
    )


@st.composite
def additive_models(draw, features=FEATURES):
    link, count, width = draw(st.sampled_from(SHAPES))
    classes = LABELS[:count]
    number = st.sampled_from(draw(st.sampled_from(NUMBERS)))
    members = []
    for shape in draw(st.lists(trees(features, size=2), min_size=1, max_size=4)):
        served = draw(st.sampled_from([range(width), *([score] for score in range(width))]))

        def scores(served=served):
            return tuple(draw(number) if score in served else 0.0 for score in range(width))

        members.append(with_scores(shape.tree, scores))
    decisions = [Decision()]
    if classes:
        decisions.append(Decision(costs=((draw(st.sampled_from(classes)), 3.0),)))
        decisions.append(Decision(draw(st.sampled_from(classes)), 0.3))
    overrides = []
    if draw(st.booleans()):
        overrides = draw(policies(features, (*classes, "refer") if classes else (2.5, -1.0)))
    offset, scale = draw(st.sampled_from([(0.0, 1.0), (0.0, 1 / 3), (1.0, -0.03), (-0.1, 2.0)]))
    calibrators = ()
    if link == "calibrated":
        calibrators = tuple(draw(st.sampled_from(CALIBRATORS)) for _ in range(width))
        offset, scale = 0.0, 1.0
    model = Model(
        tuple(features),
        tuple(members),
        "classification" if classes else "regression",
        classes,
        base_score=tuple(draw(number) for _ in range(width)),
        score_offset=offset,
        score_scale=scale,
        link=link,
        calibrators=calibrators,
        decision=draw(st.sampled_from(decisions)),
    )
    model = with_overrides(model, overrides)
    validate(model)
    return model


def ensemble(sizes, width=1):
    """A classifier of `bushy` trees, with these numbers of splits."""
    chance = random.Random(0)

    def scores():
        return tuple(chance.gauss(0, 1) for _ in range(width))

    return Model(
        bushy(0, 0).features,
        tuple(with_scores(bushy(seed, size).tree, scores) for seed, size in enumerate(sizes)),
        "classification",
        LABELS[: max(2, width)],
        base_score=scores(),
        link="softmax" if width > 1 else "logistic",
    )


def card():
    """Six columns, each worth some points above 0.5. A row needs 621 points to be an "a"."""
    shape = ensemble([])
    members = [
        Tree((Node((In(name, compare("<=", 0.5)),)), Node(scores=(0.0,)), Node(scores=(points,))))
        for name, points in zip("abcdef", (1.0, 2.0, 3.0, 5.0, 8.0, 13.0))
    ]
    return shape.replace(
        trees=tuple(members), base_score=(600.0,), score_offset=620.5, score_scale=-0.035
    )


def outputs_of(model):
    return ["label", "score", "points", *["probabilities"] * bool(model.classes)]


def expected(model, output, row):
    """The output's columns for one row."""
    if output == "label":
        return [reference.answer(model, row)]
    if output == "points":
        leaves = [t.nodes[reference.find_leaf(model, row, n)] for n, t in enumerate(model.trees)]
        return [
            (model.base_score if tree is None else leaves[tree].scores)[score]
            for _, tree, score in parts_of(model)
        ]
    sums = reference.scores(model, row)
    if output == "score":
        return list(sums)
    if model.overrides:
        forced = model.overrides.nodes[reference.find_leaf(model, row, len(model.trees))].answer
        if forced is not None:
            return [float(label == forced) for label in model.classes]
    return list(apply_link(model, sums))


def assert_agree(model, output, rows, found):
    """Exactly, unless `exp` is involved. `found` has a list of columns for each row."""
    uses_exp = model.link.startswith("exp") if output == "label" else model.link != "identity"
    inexact = uses_exp and output in ("label", "probabilities")
    for row, got in zip(rows, found, strict=True):
        wanted = expected(model, output, row)
        assert list(got) == (
            pytest.approx(
                wanted, rel=1e-12, abs=1e-15 if model.link in ("expm1", "calibrated") else 1e-300
            )
            if inexact
            else wanted
        ), row


def rows_for(model, most=60):
    """Seeded rows of values that the model's tests tell apart."""
    chance, conditions = random.Random(0), list(model.conditions())
    pools = {feature.name: telling_values(feature, conditions) for feature in model.features}
    return [{name: chance.choice(pool) for name, pool in pools.items()} for _ in range(most)]
