"""Shared by the tests of passes and of analysis."""

import itertools
from contextlib import contextmanager
from unittest.mock import patch

from hypothesis import strategies as st
from msgspec.structs import replace

from rulegen.frontends.sql.where import parse_condition
from rulegen.ir.builder import flatten, leaf, split
from rulegen.ir.model import Model
from rulegen.ir.schema import Feature
from rulegen.syntax.wording import describe
from tests.building import as_draft
from tests.strategies import FEATURES, conditions, trees

# Few features and labels, so that tests often overlap and answers often agree.
FEW = FEATURES[:3]
SCHEMA = {feature.name: feature for feature in (*FEATURES, Feature("z", "number"))}


def when(text):
    return parse_condition(text, SCHEMA)


def case(*parts):
    """`case("x <= 1", "a", "b")`: conditions and their results in turn, then the rest."""
    *pairs, rest = parts
    arms = zip(map(when, pairs[::2]), map(as_draft, pairs[1::2]))
    return split(arms, as_draft(rest))


def rules(*parts, **fields):
    root = case(*parts)
    return Model.of(tuple(SCHEMA.values()), flatten(root), **fields)


def shape(tree):
    """Each split's conditions and each leaf's answer, in preorder."""
    return [
        [describe(condition, tree.schema) for condition in node.conditions] or node.answer
        for node in tree.tree.nodes
    ]


def uncounted(tree):
    return tree.with_nodes(tuple(replace(node, stats=None) for node in tree.tree.nodes))


@st.composite
def rule_lists(draw, features=FEW, most=14):
    answers = st.sampled_from(["a", "b", "c", None]).map(leaf)
    tests = conditions(draw(st.sampled_from([features, features[:1], features[-1:]])))
    root = split(draw(st.lists(st.tuples(tests, answers), max_size=most)), draw(answers))
    return Model.of(features, flatten(root), "classification", ("a", "b", "c"))


def rule_sets(features=FEW):
    counted = trees(features, labels=("a", "b")) | trees(features, compound=False, size=12)
    return st.one_of(counted, counted.map(uncounted), rule_lists(features))


@contextmanager
def as_if_long(pretend=True):
    """Send small inputs down the paths that are meant for long lists."""
    limits = ["path.LARGE_SET", "equivalence.LARGE_SET", "equivalence._FEW_ARMS"]
    limits += ["clauses._CHECKPOINT_SPACING", "search._MANY_CLAUSES"]
    patches = [patch(f"rulegen.solver.{name}", 1) for name in limits if pretend]
    for each in patches:
        each.start()
    try:
        yield
    finally:
        patch.stopall()


def pigeonholes(holes):
    """Rules that answer every row, though a search needs very many steps to see that."""
    features = tuple(Feature(f"p{n}", "number") for n in range(holes + 1))
    schema = {feature.name: feature for feature in features}
    texts = [f"{name} IS NULL OR {name} NOT IN ({str([*range(holes)])[1:-1]})" for name in schema]
    for (one, other), hole in itertools.product(itertools.combinations(schema, 2), range(holes)):
        texts.append(f"{one} = {hole} AND {other} = {hole}")
    arms = [(parse_condition(text, schema), leaf("a")) for text in texts]
    return Model.of(features, flatten(split(arms, leaf("b"))))
