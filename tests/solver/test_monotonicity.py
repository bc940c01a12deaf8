from itertools import combinations

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rulegen.errors import RulegenError
from rulegen.ir import reference
from rulegen.ir.builder import flatten, leaf, split
from rulegen.ir.conditions import ALWAYS, In
from rulegen.ir.expr import ColumnRef, Sql, call
from rulegen.ir.model import Assumptions, Calibrator, Model
from rulegen.ir.outputs import apply_link, probabilities
from rulegen.ir.schema import Feature
from rulegen.ir.tree import Node, Tree
from rulegen.ir.values import compare
from rulegen.solver.monotonicity import check_monotonicity
from tests.additive import FEW, WHOLE, additive_models, card, stump
from tests.strategies import FEATURES, WORDS, conditions, every_row, telling_values, trees

MIXED = (FEATURES[0], *FEATURES[2:])


def output_of(model, row, output):
    if not model.is_additive:
        node = model.tree.nodes[reference.find_leaf(model, row)]
        if node.answer is None:
            return None
        return probabilities(model, node)[1] if output == "probabilities" else node.answer == "b"
    if model.overrides:
        forced = model.overrides.nodes[reference.find_leaf(model, row, len(model.trees))].answer
        if forced is not None:
            return forced == "b" if model.classes else forced
    return apply_link(model, reference.scores(model, row))[bool(model.classes)]


def check_against_brute_force(model, feature, increasing, output="label"):
    assumed, name = model.assumptions.condition, feature.name
    tested = [*model.conditions(), assumed]
    levels = WORDS if feature.kind == "text" else sorted(set(telling_values(feature, tested)[1:]))
    others = [each for each in model.features if each != feature]

    def broken(low, high):
        if not all(reference.holds(assumed, row, model.schema) for row in (low, high)):
            return False
        before, after = output_of(model, low, output), output_of(model, high, output)
        return None not in (before, after) and (before > after if increasing else before < after)

    breaks = any(
        broken(row | {name: low}, row | {name: high})
        for row in every_row(conditions=tested, features=others)
        for low, high in combinations(levels, 2)
    )
    positive = "b" if model.classes else None
    verdict = check_monotonicity(
        model, name, increasing, output=output, positive=positive, order=WORDS
    )
    if verdict.holds is False:
        low, high = verdict.rows
        assert broken(low, high) and low | {name: high[name]} == high
        rank = WORDS.index if feature.kind == "text" else lambda value: value
        assert rank(low[name]) < rank(high[name])
        assert verdict.outputs == tuple(output_of(model, row, output) for row in verdict.rows)
    assert not (verdict.holds and breaks)
    return verdict.holds


def assumptions(features):
    return st.builds(Assumptions, st.just(ALWAYS) | conditions(features))


@given(trees(MIXED, size=4), assumptions(MIXED), st.sampled_from(MIXED), st.booleans(), st.data())
def test_a_tree_is_decided_as_brute_force_decides(model, assumed, feature, increasing, data):
    output = data.draw(st.sampled_from(["label", "probabilities"]))
    model = model.replace(assumptions=assumed)
    assert check_against_brute_force(model, feature, increasing, output) is not None


@given(additive_models(), assumptions(FEW), st.sampled_from(FEW), st.booleans())
def test_no_verdict_on_a_sum_is_wrong(model, assumed, feature, increasing):
    check_against_brute_force(model.replace(assumptions=assumed), feature, increasing)


@given(additive_models(["amount", "two classes"], WHOLE), st.sampled_from(FEW), st.booleans())
def test_whole_points_are_always_decided(model, feature, increasing):
    assert check_against_brute_force(model, feature, increasing) is not None


def bands(feature, *answers):
    arms = [(In(feature.name, compare("<", float(n))), leaf(a)) for n, a in enumerate(answers[:-1])]
    return Model.of([feature], flatten(split(arms, leaf(answers[-1]))), "regression")


def test_a_gap_does_not_hide_a_fall():
    verdict = check_monotonicity(bands(FEW[0], 5.0, None, 3.0), "x")
    assert verdict == (False, ({"x": -1.0}, {"x": 2.0}), (5.0, 3.0))


def test_a_marker_for_missing_is_not_a_value():
    cleaned = Feature("x", "number", expr=call("null_if", ColumnRef("x"), -999.0))
    assert check_monotonicity(bands(cleaned, 1.0, 2.0, 3.0), "x").holds


def test_trees_that_fall_alone_can_rise_together():
    def stump(low, high):
        test = In("x", compare("<", 1.0))
        return Tree((Node((test,)), Node(scores=(low,)), Node(scores=(high,))))

    model = Model(FEW, (stump(0.3, 0.1), stump(0.1, 0.7)), "regression", base_score=(0.0,))
    assert check_monotonicity(model, "x").holds
    assert check_monotonicity(model, "x", increasing=False).holds is False


def test_foreign_sql_that_reads_the_column_leaves_it_undecided():
    doubled = Feature("x * 2", "number", expr=Sql("x * 2", columns=("x",)))
    assert check_monotonicity(bands(doubled, 1.0, 2.0), "x").holds is None


def test_categories_need_an_order():
    with pytest.raises(RulegenError, match="ordered="):
        check_monotonicity(bands(FEW[0], 1.0, 2.0).replace(features=FEW), "colour")


def test_a_calibrator_may_turn_the_score_round():
    def verdict(*knots):
        model = card(stump("x", 5, -1, 1)).replace(link="calibrated")
        return check_monotonicity(model.replace(calibrators=(Calibrator(knots=knots),)), "x").holds

    assert verdict((-1.0, 0.1), (1.0, 0.8)) is True
    assert verdict((-1.0, 0.8), (1.0, 0.1)) is False
    assert verdict((-1.0, 0.1), (0.0, 0.9), (1.0, 0.8)) is None
