import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

import rulegen
from rulegen.ir.conditions import In
from rulegen.ir.model import Calibrator, Decision, Model
from rulegen.ir.outputs import answer_from_scores, apply_link, decide
from rulegen.ir.reference import answer, scores
from rulegen.ir.serialize import decode, encode
from rulegen.ir.tree import Node, Tree
from rulegen.ir.values import NumberSet
from tests.strategies import FEATURES, every_row, trees

FEW = FEATURES[:3]
POINTS = {"a": (0.1,), "b": (-0.7,), "c": (0.0,)}


def scoring(model):
    nodes = model.tree.nodes
    return Tree(tuple(Node(node.conditions, scores=POINTS.get(node.answer)) for node in nodes))


def classifier(link, width, classes=("no", "yes"), **fields):
    return Model(FEW, (), "classification", classes, base_score=(0.0,) * width, link=link, **fields)


@given(st.lists(trees(FEW, gaps=False, size=3).map(scoring), min_size=1, max_size=3))
def test_saving_and_optimising_keep_every_score(members):
    model = classifier("logistic", 1).replace(trees=tuple(members), base_score=(0.3,))
    lean = rulegen.optimize(decode(encode(model)))
    assert lean.n_tests <= model.n_tests
    for row in every_row(conditions=list(model.conditions()), features=FEW):
        assert scores(lean, row) == scores(model, row)
        assert answer(lean, row) == ("yes" if scores(model, row)[0] > 0 else "no")


def test_links():
    assert apply_link(classifier("logistic", 1), [math.log(3)]) == pytest.approx((0.25, 0.75))
    assert apply_link(classifier("softmax", 2), [1000.0, 1000.0]) == (0.5, 0.5)
    assert answer_from_scores(Model(FEW, (), base_score=(0.0,), link="exp"), [0.0]) == 1.0


@pytest.mark.parametrize(
    ("decision", "cutoff"),
    [(Decision(), 0.5), (Decision("yes", 0.2), 0.2), (Decision(costs=(("yes", 9.0),)), 0.1)],
)
def test_a_decision_means_the_same_for_probabilities_and_for_scores(decision, cutoff):
    model = classifier("logistic", 1, decision=decision)
    for share, label in ((cutoff - 0.01, "no"), (cutoff + 0.01, "yes")):
        assert decide(model, (1 - share, share)) == label
        assert answer_from_scores(model, [math.log(share / (1 - share))]) == label


def test_points_are_scaled_before_the_link_and_overrides_come_first():
    large = In("x", NumberSet((5.0,)))
    policy = Tree((Node((large,)), Node(answer="no", override="too large"), Node()))
    card = classifier("logistic", 1, score_offset=600.0, score_scale=-math.log(2) / 20)
    card = card.replace(base_score=(580.0,), overrides=policy)
    assert decode(encode(card)) == card
    assert apply_link(card, [580.0]) == pytest.approx((1 / 3, 2 / 3))
    assert [answer(card, {"x": x}) for x in (4.0, 5.0)] == ["yes", "no"]


def test_classes_that_are_all_calibrated_to_0_are_equally_likely():
    curve = Calibrator(knots=((0.0, 0.0), (1.0, 1.0)))
    model = classifier("calibrated", 3, ("a", "b", "c"), calibrators=(curve,) * 3)
    assert apply_link(model, [-1.0, -1.0, -1.0]) == (1 / 3,) * 3
