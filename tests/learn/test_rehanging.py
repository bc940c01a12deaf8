"""Moving a test of a sum of trees to another place."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rulegen.data.columns import Column
from rulegen.learn.scorecard.bins import ranked
from rulegen.learn.scorecard.card_terms import Card, Limits, Term, passing
from rulegen.learn.scorecard.losses import loss_of
from rulegen.learn.scorecard.rehanging import rehang

RANDOM = np.random.RandomState(0)
A, B, C, D = BITS = RANDOM.rand(4, 600) < np.array([[0.5], [0.6], [0.7], [0.4]])
NOISE = RANDOM.randn(600) / 10
COLUMNS = [ranked(Column(name, "number", 1.0 - bits)) for name, bits in zip("abcd", BITS)]
FREE = Limits(3)


def card_of(amounts, trees, limits=FREE):
    """A tree is its column, and then the trees where that is false and true."""

    def term(name, *below):
        at = "abcd".index(name)
        top = Term(COLUMNS[at].test_of(at, np.array([True, False, False])), np.zeros(1))
        for side, child in zip((False, True), below):
            if child:
                term(*child).hang(top, side)
        return top

    return Card(
        COLUMNS, loss_of("identity", (amounts + NOISE)[None]), limits, [term(*x) for x in trees]
    )


def error(card):
    card.fit(card.trees, 1e-9)
    return card.loss.reported(card.scores) ** 0.5


@pytest.mark.parametrize(
    ("amounts", "trees"),
    [
        pytest.param(A * 1.0 + B, [("a", None, "b")], id="to the root"),
        pytest.param(A + A * B * 2, ["a", "b"], id="from the root"),
        pytest.param(A + C * 2.0 + C * B * 2, [("a", None, "b"), "c"], id="to another parent"),
        pytest.param(B * 2.0 + A * B * 2, [("a", None, "b")], id="above its parent"),
        pytest.param(
            A + C * 2.0 + C * B * (1.0 + D * 2),
            [("a", None, ("b", None, "d")), "c"],
            id="with its child",
        ),
    ],
)
def test_a_misplaced_test_finds_its_place(amounts, trees):
    card = card_of(amounts, trees)
    size, before = len(card.terms), error(card)
    rehang(card, card.fit(card.trees))
    assert len(card.terms) == size
    assert error(card) < 0.11 < before / 2


TREES = st.recursive(
    st.sampled_from("abcd"),
    lambda below: st.tuples(st.sampled_from("abcd"), st.none() | below, st.none() | below),
    max_leaves=3,
)


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.lists(TREES, min_size=1, max_size=4), st.integers(0, 99), st.integers(2, 4))
def test_moves_keep_the_limits_and_the_scores_and_never_lose(trees, seed, depth):
    amounts = np.random.RandomState(seed).randn(16)[A + 2 * B + 4 * C + 8 * D]
    card = card_of(amounts, trees, Limits(depth, 40))
    old, before = {*card.terms}, error(card)
    rehang(card, card.fit(card.trees))
    assert len(card.terms) == len(old)
    for term in {*card.terms} - old:
        assert len(term.path) <= depth
        assert card.rows_on(term.sides).min() >= 40
    assert np.allclose(card.scores_on(passing(COLUMNS, np.arange(600)), 600), card.scores)
    assert card.loss.reported(card.scores) ** 0.5 < before * 1.001
