import json
from random import Random

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

import rulegen
from rulegen.diffing import sum_differences
from rulegen.ir.conditions import ALWAYS
from rulegen.ir.model import Assumptions, Calibrator, Decision
from rulegen.ir.outputs import apply_link
from rulegen.ir.reference import answer, find_leaf, holds, scores
from rulegen.ir.tree import Tree
from rulegen.rules.projection import Tolerance, leaf_outputs
from tests.additive import FEW, SHAPES, WHOLE, additive_models, card, stump
from tests.strategies import conditions, every_row, trees

CURVES = [Calibrator(slope=-2.0), Calibrator(True, ((0.2, 0.0), (0.5, 0.7), (0.8, 0.6)))]


def forced_on(model, row):
    return model.overrides and model.overrides.nodes[find_leaf(model, row, len(model.trees))].answer


def output_of(model, row, output):
    if output == "label":
        return answer(model, row)
    if output == "probability":
        shares = output_of(model, row, "probabilities")
        return shares and dict(shares).get(model.classes[1], 0.0)
    if output == "probabilities" and (forced := forced_on(model, row)):
        return ((forced, 1.0),)
    if not model.is_additive:
        return leaf_outputs(model, output)[find_leaf(model, row)]
    numbers = scores(model, row)
    numbers = apply_link(model, numbers) if output == "probabilities" else numbers
    by_fold = output == "score" and model.calibrators
    keys = [f"fold_1_{label}" for label in model.classes] if by_fold else model.classes
    return tuple(zip(keys, numbers)) if len(numbers) > 1 else numbers[0]


@st.composite
def related_models(draw):
    shape = draw(st.sampled_from([*SHAPES]))
    first, other = draw(additive_models([shape])), draw(additive_models([shape]))
    if shape in ("two classes", "three classes") and draw(st.booleans()):
        curves = (draw(st.sampled_from(CURVES)),) * len(first.base_score)
        first, other = (x.replace(link="calibrated", calibrators=curves) for x in (first, other))
    members = draw(st.permutations(first.trees))
    edits = [
        other,
        first.replace(trees=tuple(members)),
        first.replace(trees=(*first.trees[1:], other.trees[0])),
        first.replace(trees=(other.trees[0], *first.trees[1:])),
        first.replace(base_score=other.base_score),
        first.replace(overrides=other.overrides),
        rulegen.optimize(first),
    ]
    if first.classes:
        edits.append(first.replace(decision=Decision(costs=(("b", 3.0),))))
        edits.append(draw(trees(FEW, labels=first.classes, size=3)))
        edits.append(draw(additive_models(["two classes", "forest"])))
    pair = draw(st.permutations([first, draw(st.sampled_from(edits))]))
    outputs = ["label", "probabilities"] if first.classes else ["label"]
    if all(len(model.classes) == 2 for model in pair):
        outputs.append("probability")
    if len({len(model.base_score) for model in pair}) == 1:
        outputs.append("score")
    output = draw(st.sampled_from(outputs))
    by_label = first.classes and output == "label"
    return *pair, output, 0.0 if by_label else draw(st.sampled_from([0.0, 0.0, 0.26, 1.5]))


def rows_for(first, second):
    tested = [*first.conditions(), *second.conditions(), first.assumptions.condition]
    rows = every_row(conditions=tested, features=FEW)
    return [row for row in rows if holds(first.assumptions.condition, row, first.schema)]


@given(related_models(), st.just(ALWAYS) | conditions(FEW), st.booleans())
def test_verdicts_examples_and_bounds_agree_with_brute_force(case, assumed, try_rows):
    first, second, output, tolerance = case
    first, alike = first.replace(assumptions=Assumptions(assumed)), Tolerance(tolerance)
    if not (rows := rows_for(first, second)):
        return
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sum_differences, "_FEW_NODES", 0 if try_rows else 400)
        result = rulegen.diff(first, second, output=output, tolerance=tolerance)
    every = rows_for(first.replace(assumptions=Assumptions()), second)
    one_policy = output == "score" or all(
        forced_on(first, x) == forced_on(second, x) for x in every
    )
    agree = all(alike(output_of(first, x, output), output_of(second, x, output)) for x in rows)
    assert result.same == (agree and one_policy)
    for change in result.changes:
        inside = [row for row in rows if holds(change.condition, row, first.schema)]
        for row in (change.example, *(() if change.region.after_earlier else inside)):
            is_forced = any(forced_on(model, row) is not None for model in (first, second))
            assert holds(assumed, row, first.schema) or (is_forced and not one_policy)
            assert Tolerance()(change.before, output_of(first, row, output))
            assert Tolerance()(change.after, output_of(second, row, output))
    if worst := result.worst:
        row, measure = worst.change.example, worst.measure
        before, after = (measure.of(output_of(x, row, measure.output)) for x in (first, second))
        assert (worst.change.before, worst.change.after) == (before, after) and before != after
        assert holds(assumed, row, first.schema)
    for at, moved in enumerate(result.scores.ranges if result.scores else ()):
        steps = [scores(second, row)[at] - scores(first, row)[at] for row in rows]
        assert moved.lowest <= min(steps) and max(steps) <= moved.highest and moved.reached
        assert (moved.lowest, moved.highest) == pytest.approx((min(steps), max(steps)), abs=1e-9)
    assert result.text() and result.markdown() and json.loads(result.json())["same"] == result.same


@given(related_models())
def test_the_rows_of_a_table_are_counted_exactly(case):
    first, second, output, tolerance = case
    rows, alike = rows_for(first, second), Tolerance(tolerance + 1e-9 * (output != "label"))
    moved = [
        number
        for number, row in enumerate(rows)
        if not alike(output_of(first, row, output), output_of(second, row, output))
    ]
    frame = pd.DataFrame(rows).astype({"x": float, "y": float}).assign(n=range(len(rows)))
    if first.link == "exp" and not tolerance:
        return
    result = rulegen.diff(
        first, second, data=frame, id="n", output=output, tolerance=alike.tolerance
    )
    assert (result.effect.rows, result.effect.moved) == (len(rows), len(moved))
    assert sorted(id for move in result.effect.moves for id in move.ids) == moved
    if shift := result.effect.shift:
        measure = shift.measure
        old, new = (
            [measure.of(output_of(x, row, measure.output)) for row in rows] for x in case[:2]
        )
        moves = np.subtract(new, old)
        assert shift.mean_move == pytest.approx(np.abs(moves).mean())
        assert abs(moves[shift.largest[0].id]) == pytest.approx(np.abs(moves).max())
        for each in shift.segments:
            inside = moves[[holds(each.condition, row, first.schema) for row in rows]]
            assert (each.rows, each.after - each.before) == pytest.approx(
                (len(inside), inside.mean())
            )
    assert result.text() and result.json()


def test_a_card_lists_the_lines_whose_points_changed():
    old = card(stump("x", 5, 10, -3), stump("y", 1, 2, -2))
    new = card(stump("y", 1, 2, -2), stump("x", 7, 10, -1), base=1.0)
    assert rulegen.diff(old, new).text() == (
        "Different: 2 tables before and 2 tables after do not give every row the same answer.\n\n"
        "Tables: 1 equal, 1 changed. The base score was 0 and is now 1. "
        "A row's score changes by +1 to +14.\n\n"
        "The lines whose points changed:\n\n"
        "Before  After  When\n"
        "    -3     10  5 ≤ x < 7\n"
        "    -3     -1  x ≥ 7 or missing\n\n"
        "An example of each kind of change:\n\n"
        "Before  After  Row\n"
        "a       b      x = 6, y = 2\n"
    )


def long_model(count, seed=0):
    random = Random(seed)
    draws = ((random.choice("xy"), random.random(), random.gauss(0, 1)) for _ in range(count))
    return card(*(stump(column, cut, step, -step) for column, cut, step in draws))


def test_one_changed_tree_among_many_is_found():
    old = long_model(300)
    nodes = old.trees[7].nodes
    edited = Tree((nodes[0], replace(nodes[1], scores=(nodes[1].scores[0] + 0.5,)), nodes[2]))
    new = old.replace(trees=(*old.trees[:7], edited, *old.trees[8:]))
    result = rulegen.diff(old, new, output="probabilities")
    assert result.same is False and result.scores[:4] == (299, 1, 0, 0)
    assert result.scores.ranges[0][1:] == (0, pytest.approx(0.5), True)
    assert rulegen.diff(old, new, output="probabilities", tolerance=0.126).same


def test_an_empty_budget_is_undecided_until_a_row_of_data_differs():
    old, new = card(stump("x", 5, 1, -1)), card(stump("x", 6, 1, -1))
    assert rulegen.diff(old, new, budget=0).same is None
    assert rulegen.diff(old, new, budget=0, data=pd.DataFrame({"x": [5.5]})).same is False


@given(additive_models(numbers=WHOLE))
def test_whole_points_are_equal_in_any_order(model):
    result = rulegen.diff(model, model.replace(trees=model.trees[::-1]), output="score")
    assert result.same and "No row's score changes." in result.text()


def test_calibrators_are_compared_too():
    rising, falling = Calibrator(slope=2.0), Calibrator(knots=((0.0, 0.9), (1.0, 0.2)))
    old = card(stump("x", 5, 1, -1)).replace(link="calibrated", calibrators=(rising,))
    assert rulegen.diff(old, old, output="probabilities").same
    assert rulegen.diff(old, old.replace(calibrators=(falling,))).same is False
    assert rulegen.diff(old, old.replace(base_score=(0.5,))).same


def test_scores_are_compared_whatever_follows_them():
    plain = card(stump("x", 5, 0.1, -1))
    calibrated = plain.replace(link="calibrated", calibrators=(Calibrator(slope=2.0),))
    found = rulegen.diff(plain, calibrated, output="score")
    assert found.same and found.scores.ranges
