"""What rulegen emits, it reads back as the same rules."""

from typing import get_args

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import rulegen
from rulegen.ir.builder import flatten, leaf, split
from rulegen.ir.conditions import In
from rulegen.ir.model import Model
from rulegen.ir.outputs import probabilities
from rulegen.ir.reference import answer, find_leaf
from rulegen.ir.schema import Feature
from rulegen.ir.validate import validate
from rulegen.ir.values import compare, points
from rulegen.options import Form
from rulegen.passes.manager import optimized
from rulegen.syntax.dialects import DIALECTS
from rulegen.syntax.sql_literals import fits_as_name
from tests.building import read_python, read_sql
from tests.strategies import FEATURES, chain, every_row, trees

HOSTILE = (
    *("it's", 'say "x"', "a\\", "l\r\nf\t", "😀 é", "5% ${x}", "{{ y }} {% z %} {# #}"),
    *("*/ --", "", " ", "END", "\\n\\%", "\u2028\x7f"),
)
NAMES = ("order", "Temp.", 'a "b" [c] d', "größe {{x}}", "end")
ODD_FEATURES = tuple(Feature(name, each.kind) for name, each in zip(NAMES, FEATURES))
LABELS = (HOSTILE[:4], HOSTILE[4:9], (3, -7), (0.1, -2.0, 1e-300), (False, True))


@st.composite
def answering_trees(draw):
    features = draw(st.sampled_from([FEATURES, ODD_FEATURES]))
    words = draw(st.lists(st.sampled_from(HOSTILE), min_size=1, max_size=3))
    labels = draw(st.sampled_from(LABELS))
    return draw(trees(features, words, labels, size=5).filter(lambda tree: tree.n_leaves))


def read_back(tree, to, **options):
    text = rulegen.emit(tree, to, **options)
    if to == "python":
        back = read_python(text, "rules.py", None, None)
    else:
        back = read_sql(text, "rules.sql", None, None)
    validate(back)
    assert not any(feature.opaque or feature.nan_is_largest for feature in back.features), text
    return back


def assert_alike(tree, back, expected=lambda given: given):
    compared = [
        feature for feature in back.features if feature.kind != tree.schema[feature.name].kind
    ]
    assert all(feature.kind == "text" for feature in compared)
    for row in every_row(tree):
        # A column that is only tested for NULL comes back as text.
        typed = row | {f.name: None if row[f.name] is None else "" for f in compared}
        assert repr(answer(back, typed)) == repr(expected(answer(tree, row)))


def is_answered(tree):
    return optimized(tree, "label").n_leaves > 0


@given(answering_trees().filter(is_answered), st.booleans(), st.booleans())
def test_python(tree, flat, optimize):
    assert_alike(tree, read_back(tree, "python", flat=flat, optimize=optimize, name="_score"))


@pytest.mark.parametrize("dialect", DIALECTS)
@settings(max_examples=settings().max_examples // 3)
@given(answering_trees().filter(is_answered), st.sampled_from(get_args(Form)), st.data())
def test_sql(dialect, tree, form, data):
    options = {
        "flat": data.draw(st.booleans()),
        "optimize": data.draw(st.booleans()),
        "table_alias": data.draw(st.sampled_from([None, "t"])),
        "from_table": "shop.orders",
        "label": tree.classes[0] if form == "where" else None,
    }
    assume(all(fits_as_name(each.name, DIALECTS[dialect]) for each in tree.features))
    back = read_back(tree, "sql", dialect=dialect, form=form, **options)
    assert_alike(tree, back, lambda given: given == tree.classes[0] if form == "where" else given)


TARGETS = [("python", None), *(("sql", dialect) for dialect in DIALECTS)]


@pytest.mark.parametrize(("to", "dialect"), TARGETS)
def test_awkward_numbers(to, dialect):
    numbers = (-1e300, -2.5e-300, 0.1 + 0.2, 167.390822, 2.0**24 + 1, 2.0**60)
    tests = [points([0.1, 0.2]), *(compare("<=", number) for number in numbers)]
    root = split([(In("x", values), leaf(at)) for at, values in enumerate(tests)], leaf(-1))
    tree = Model.of(FEATURES[:1], flatten(root))
    assert_alike(tree, read_back(tree, to, dialect=dialect))


@pytest.mark.parametrize(("to", "dialect"), TARGETS[:2])
def test_a_deep_tree(to, dialect):
    assert rulegen.diff(chain(1500), read_back(chain(1500), to, dialect=dialect)).same


@given(trees(FEATURES[:1], size=4).filter(is_answered))
def test_probabilities(tree):
    back = read_back(tree, "python", output="probabilities")
    for row in every_row(tree):
        ours, theirs = (probabilities(t, t.tree.nodes[find_leaf(t, row)]) for t in (tree, back))
        assert ours == theirs


@pytest.mark.parametrize("dialect", DIALECTS)
def test_opaque_tests_and_nan_come_back(dialect):
    text = "CASE WHEN (a LIKE 'x%' OR w > 2) IS NOT TRUE THEN 1 WHEN NOT f(a) THEN 2 END"
    tree = read_sql(text, "a.sql", dialect, None) if dialect != "tsql" else None
    tree = tree or read_sql(text, "a.sql", None, None)
    back = read_sql(rulegen.emit(tree, "sql", dialect=dialect), "b.sql", None, None)
    assert back.n_tests == tree.n_tests
    ranked = [[f.name for f in each.features if f.nan_is_largest] for each in (tree, back)]
    assert ranked[0] == ranked[1]
    assert bool(ranked[0]) == (DIALECTS[dialect].nan == "largest")


@pytest.mark.parametrize("name", ["rules.py", "rules.sql"])
def test_overrides_and_assumptions_are_not_forgotten(tmp_path, name):
    policy = tmp_path / "policy.toml"
    policy.write_text('[[override]]\nwhen = "x = 0.5"\nanswer = "c"\nreason = "The law"\n')
    tree = rulegen.optimize(rulegen.override(chain(3), policy), assume="x > -5.5")
    rulegen.save(tree, tmp_path / name, dialect="sqlite")
    for _ in range(2):
        back = rulegen.load(tmp_path / name, dialect="mysql")
        assert back.overrides.nodes[find_leaf(back, {"x": 0.5}, 1)].override == "The law"
        assert back.origin.steps[1:] == ("assumes x > -5.5",)
        rulegen.save(back, tmp_path / name, dialect="sqlite")
