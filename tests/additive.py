"""Random additive models, small enough to try every kind of row."""

from hypothesis import strategies as st

from rulegen.ir.conditions import In
from rulegen.ir.model import Model
from rulegen.ir.overrides import with_overrides
from rulegen.ir.tree import Node, Tree
from rulegen.ir.values import compare
from tests.strategies import FEATURES, policies, trees

FEW = FEATURES[:3]
WHOLE = (-3.0, 0.0, 1.0, 2.0, 7.0)
FRACTIONS = (-0.7, 0.0, 0.1, 0.2, 0.3, 1.1)
SHAPES = {
    "amount": ("identity", 1, ()),
    "rate": ("exp", 1, ()),
    "two classes": ("logistic", 1, ("a", "b")),
    "three classes": ("softmax", 3, ("a", "b", "c")),
    "forest": ("identity", 2, ("a", "b")),
}


@st.composite
def scoring_trees(draw, numbers, width=1, features=FEW):
    columns = draw(st.sampled_from([features, *([feature] for feature in features)]))
    shape = draw(trees(columns, gaps=False, size=2, compound=draw(st.booleans()))).tree
    scores = st.tuples(*[st.sampled_from(numbers)] * width)
    nodes = [Node(n.conditions, scores=None if n.conditions else draw(scores)) for n in shape.nodes]
    return Tree(tuple(nodes))


@st.composite
def additive_models(draw, shapes=tuple(SHAPES), numbers=None, features=FEW, overrides=True):
    link, width, classes = SHAPES[draw(st.sampled_from(shapes))]
    numbers = numbers or draw(st.sampled_from([WHOLE, FRACTIONS]))
    members = draw(st.lists(scoring_trees(numbers, width, features), min_size=1, max_size=4))
    policy = []
    if overrides and draw(st.integers(0, 3)) == 3:
        policy = draw(policies(features, classes or (0.5, 4.0)))
    model = Model(
        tuple(features),
        tuple(members),
        "classification" if classes else "regression",
        classes,
        base_score=draw(st.tuples(*[st.sampled_from(numbers)] * width)),
        score_scale=draw(st.sampled_from([1.0, -0.125]))
        if classes != ("a", "b") or width == 1
        else 1.0,
        link=link,
    )
    return with_overrides(model, policy)


def stump(column, cut, below, rest, missing=False):
    test = In(column, compare("<", float(cut), missing))
    return Tree((Node((test,)), Node(scores=(float(below),)), Node(scores=(float(rest),))))


def card(*members, base=0.0):
    """Two classes: "b" where the sum is above zero."""
    return Model(FEW, members, "classification", ("a", "b"), base_score=(base,), link="logistic")
