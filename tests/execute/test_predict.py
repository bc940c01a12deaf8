import logging
import math
from unittest.mock import ANY, patch

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import assume, given
from sklearn.tree import DecisionTreeRegressor

import rulegen
from rulegen import RulegenError, jit
from rulegen.data.labels import read_labelled
from rulegen.execute.memory import kernels
from rulegen.execute.memory.frame_groups import score
from rulegen.execute.memory.interpreter import Interpreter, to_numpy
from rulegen.execute.memory.routing import inputs_of, leaves_of
from rulegen.execute.memory.tree_program import program_of
from rulegen.ir.builder import flatten, leaf, split
from rulegen.ir.conditions import In
from rulegen.ir.expr import Sql, call, compute
from rulegen.ir.model import Model
from rulegen.ir.outputs import probabilities
from rulegen.ir.reference import answer, find_leaf
from rulegen.ir.schema import Feature
from rulegen.ir.values import boolean, categories, compare, only_missing
from rulegen.lower.formulas import Formulas
from rulegen.rules.flattening import list_rules, rule_model
from tests.building import tree_of
from tests.scoring import card
from tests.strategies import chain, every_row, trees

X = Feature("x", "number")


def stump(feature, values, yes="yes", no="no", **fields):
    return tree_of([feature], [(In(feature.name, values), yes)], no, **fields)


def some_rows(tree):
    rows = every_row(tree)
    return rows[:: len(rows) // 150 + 1]


@given(trees())
def test_predictions_are_those_of_the_reference_evaluator(tree):
    rows = some_rows(tree)
    frame = pd.DataFrame(rows)
    for way in (kernels, jit.kernels(kernels, jit.STEPS_TO_COMPILE + 1)):
        with patch.object(jit, "kernels", return_value=way):
            assert leaves_of(tree, frame).tolist() == [find_leaf(tree, row) for row in rows]
    for table in (frame, pa.Table.from_pylist(rows), pl.DataFrame(rows, infer_schema_length=None)):
        assert list(rulegen.predict(tree, table)) == [answer(tree, row) for row in rows]


@given(trees())
def test_going_from_child_to_child_reaches_the_same_leaf(tree):
    assume(len(tree.tree.nodes) > 1)
    rows, program = some_rows(tree)[::10], program_of(tree)
    inputs = inputs_of(tree, pd.DataFrame(rows))
    arrays = inputs, program.cuts, program.links, program.starts, program.owners
    for position, row in enumerate(rows):
        node = 0
        while children := tree.tree.children(node):
            node = kernels.child_of(*arrays, node, position)
            assert node in children
        assert node == find_leaf(tree, row)


@given(trees())
def test_probabilities_and_explanations(tree):
    rows = some_rows(tree)
    frame = pd.DataFrame(rows, index=range(len(rows), 0, -1))
    shares = rulegen.predict(tree, frame, output="probabilities")
    expected = [probabilities(tree, tree.tree.nodes[find_leaf(tree, row)]) for row in rows]
    np.testing.assert_array_equal(shares, [each or [math.nan] * 3 for each in expected])
    assert (tuple(shares), list(shares.index)) == (tree.classes, list(frame.index))

    for output in ("label", "probabilities"):
        ruled = rule_model(tree, output)
        ids = {rule.leaf: rule.id for rule in list_rules(ruled)}
        expected_ids = [ids.get(find_leaf(ruled, row)) for row in rows]
        if output == "label":
            assert list(rulegen.predict(tree, frame, output="rule")) == expected_ids
        explained = rulegen.predict(tree, frame, output=output, explain=True)
        assert list(explained["rule"]) == expected_ids
        assert list(explained["prediction"]) == [answer(tree, row) for row in rows]


@pytest.mark.parametrize("threads", [1, 3])
def test_the_compiled_kernel_on_a_deep_tree_and_many_blocks(threads):
    x = np.random.default_rng(0).integers(-5, 60, 120_001).astype(float)
    x[:3] = 4999, 5000, math.nan
    expected = np.where(x < 5000, np.where(np.maximum(x, 0) % 2 == 1, "b", "a"), "c")
    assert (rulegen.predict(chain(5000), pd.DataFrame({"x": x}), threads=threads) == expected).all()


def test_a_large_set_of_categories():
    words = [f"w{number}" for number in range(500)]
    arms = [(In("w", categories(words[::step])), leaf(step)) for step in (7, 3, 2)]
    tree = Model.of((Feature("w", "text"),), flatten(split(arms, leaf(0))))
    expected = [answer(tree, {"w": word}) for word in words]
    assert list(rulegen.predict(tree, pd.DataFrame({"w": words}))) == expected


@pytest.mark.parametrize("labels", [(3, 7), (True, False), (0.5, 2.0), ("1", "b"), (3, None)])
def test_answers_keep_their_type(labels):
    frame = pd.DataFrame({"x": [0, 1], "y": labels}, index=[9, 4])
    answers = rulegen.predict(stump(X, compare("<=", 0), *labels), frame)
    assert repr(answers.tolist()) == repr(list(labels))
    assert (answers == frame["y"]).iloc[0]
    assert len(rulegen.predict(stump(X, compare("<=", 0), *labels), frame[:0])) == 0


def test_numbers_compare_as_float64_and_may_be_infinite():
    frame = pd.DataFrame({"x": np.array([0.1, -np.inf, np.inf], np.float32)})
    assert list(rulegen.predict(stump(X, compare("<=", 0.1)), frame)) == ["no", "yes", "no"]


def test_nan_is_largest_only_where_it_is_not_the_null():
    tree = stump(Feature("x", "number", nan_is_largest=True), compare(">", 5))
    columns = {"x": [math.nan, None]}
    assert list(rulegen.predict(tree, pd.DataFrame(columns))) == ["no", "no"]
    assert list(rulegen.predict(tree, pa.table(columns))) == ["yes", "no"]


@pytest.mark.parametrize(
    ("feature", "values", "column"),
    [
        (X, compare(">", 0.5), [True, False]),
        (Feature("x", "boolean"), boolean(True), [1, 0]),
        (Feature("x", "date"), compare(">", 0), ["2024-01-05", "1969-12-31"]),
        (Feature("x", "text"), only_missing(False), [None, 1.5]),
    ],
)
def test_other_types_are_read_where_that_is_safe(feature, values, column, tmp_path):
    pd.DataFrame({"x": column}).to_csv(tmp_path / "t.csv", index=False)
    for table in (pd.DataFrame({"x": column}), pl.DataFrame({"x": column}), tmp_path / "t.csv"):
        assert list(rulegen.predict(stump(feature, values), table)) == ["yes", "no"]


@pytest.mark.parametrize(
    ("feature", "values", "columns", "message"),
    [
        (X, compare(">", 0), {"X": [1]}, "no column 'x'. Did you mean 'X'"),
        (X, compare(">", 0), {"x": [""]}, "'x' must hold number values, not ''"),
        (Feature("x", "text"), categories("1"), {"x": [1]}, "'x' must hold text"),
        (Feature("x", "boolean"), boolean(True), {"x": [2]}, "'x' must hold boolean"),
        (Feature("f(x)", "boolean", expr=Sql("f(x)")), boolean(True), {"x": [1]}, r"test 'f\(x\)'"),
    ],
)
def test_what_cannot_be_read_is_refused_by_name(feature, values, columns, message):
    with pytest.raises(RulegenError, match=message):
        rulegen.predict(stump(feature, values), pd.DataFrame(columns))


def test_several_outputs_come_back_under_their_column_names():
    model, frame = card(), pd.DataFrame([[0.0] * 6, [1.0] * 6], [7, 3], [*"abcdef"])
    for output in (["label", "score", "probability"], "label,score,probability"):
        found = rulegen.predict(model, frame, output=output, prefix="new_")
        assert [*found] == ["new_prediction", "new_score", "new_probability"]
        assert found.iloc[:, :2].to_dict("split", index=True) == {
            "index": [7, 3],
            "columns": ANY,
            "data": [["b", 600], ["a", 632]],
        }
    assert [*rulegen.predict(model, frame, output=["score"])] == ["score"]
    for output in ("scor", "label,", [], None):
        with pytest.raises(RulegenError, match="There is no output"):
            rulegen.predict(model, frame, output=output)


def test_each_function_means_what_the_ir_says_and_any_other_is_refused():
    [score] = Formulas(card()).scores
    x, sums = call("divide", call("-", score, 598.0), 4.0), np.array([600, 604, 632])
    terms = [call(name, x) for name in ("negate", "abs", "exp", "log", "is_null")]
    terms += [
        call(name, x, 1.5)
        for name in ["+", "-", "*", "sum", "greatest", "least", "=", "<", "<=", ">", ">="]
    ]
    terms += [call("interpolate", x, 1.0, 0.0, 2.0, 4.0), call("best", x, "a", 1.5, "b", 1.5, "c")]
    for term, found in zip(terms, Interpreter(terms, [score]).run([sums])):
        wanted = [compute(term, lambda _, total=total: total) for total in sums.tolist()]
        assert to_numpy(found).tolist() == pytest.approx(wanted), term.function
    with pytest.raises(RulegenError, match="no function 'tanh'"):
        Interpreter([call("tanh", x)])


def test_a_column_whose_test_changes_nothing_is_not_needed():
    tree = stump(X, compare(">", 0), "same", "same")
    assert list(rulegen.predict(tree, pd.DataFrame({"other": [1, 2]}))) == ["same", "same"]


def test_the_function_counts_missing_values_when_notes_are_on(caplog):
    caplog.set_level(logging.INFO)
    rulegen.predict(stump(X, compare(">", 0)), pd.DataFrame({"x": [1, None]}))
    assert "1 row held missing values" in caplog.text


def test_scores_read_labels_as_the_rules_answer(tmp_path):
    (path := tmp_path / "t.csv").write_text("x,y,w\n1,01,1\n1,2,3\n-1,2,1\n-1,9,1\n5,,1\n")
    text = stump(X, compare(">", 0), "01", "2", task="classification", classes=("2", "01"))
    rows = read_labelled(text, path, "y")
    assert (rows.classes, rows.labels.tolist()) == (("2", "01", "9"), [1, 0, 0, 2])
    assert (score(text, rows).value, score(text, rows).baseline) == (0.5, 0.5)
    weighted = score(text, read_labelled(text, path, "y", weight="w"))
    assert (weighted.value, weighted.baseline) == pytest.approx((2 / 6, 4 / 6))

    numbers = stump(X, compare(">", 0), 1, 2, target="y")
    assert repr(read_labelled(numbers, path, task="classification").classes) == "(1, 2, 9)"
    error = score(numbers, read_labelled(numbers, path, task="regression"))
    assert (error.metric, error.value) == ("RMSE", math.sqrt(50 / 4))
    assert error.baseline == pytest.approx(np.std([1, 2, 2, 9]))
    with pytest.raises(RulegenError, match="holds 1, but the rules answer with values of type str"):
        read_labelled(text, pd.DataFrame({"x": [1], "y": [1]}), "y")


@pytest.mark.parametrize("copies", [1, 10_000])
def test_plain_numbers_need_no_reading_and_anything_else_still_gets_it(copies):
    tree = stump(Feature("x0", "number"), compare("<=", 1.0), 1, 2)
    frame = pd.DataFrame({"x0": np.tile([1.0, 1.5, np.nan], copies)})
    tables = [
        frame,
        frame.assign(other="text"),
        frame.assign(other=7)[["other", "x0"]],
        frame.astype("float32"),
        frame.astype("Float64"),
        frame.to_numpy(),
    ]
    for table in tables:
        assert rulegen.predict(tree, table).tolist() == [1, 2, 2] * copies
    with pytest.raises(RulegenError, match="2 columns are named 'x0'"):
        rulegen.predict(tree, frame[["x0", "x0"]])
    with pytest.raises(RulegenError, match="must hold number values"):
        rulegen.predict(tree, frame.astype(str))


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("threads", [1, 2])
def test_a_large_matrix_with_columns_that_no_rule_tests(order, threads):
    cells = np.array(np.random.default_rng(0).integers(0, 9, (20_000, 5)), float, order=order)
    cells[::7, 3] = np.nan
    fitted = DecisionTreeRegressor().fit(cells * [0, 1, 0, 1, 1], np.nansum(cells[:, 1:], axis=1))
    tree = rulegen.from_sklearn(fitted)
    for way in (kernels, jit.kernels(kernels, jit.STEPS_TO_COMPILE + 1)):
        with patch.object(jit, "kernels", return_value=way):
            for rows in (
                cells,
                cells.astype("float32"),
                cells[::2],
                cells[:5000],
                cells[:1],
                cells[:0],
            ):
                found = rulegen.predict(tree, rows, threads=threads)
                assert found.tolist() == (fitted.predict(rows).tolist() if len(rows) else [])


@pytest.mark.parametrize("order", ["C", "F"])
def test_any_view_of_a_matrix_is_read_as_its_own_cells(order):
    cells = np.array(np.random.default_rng(0).integers(0, 9, (30_000, 5)), float, order=order)
    fitted = DecisionTreeRegressor().fit(cells[:500, :4], cells[:500, :4] @ [1, 9, 81, 729])
    tree, names = rulegen.from_sklearn(fitted), [f"x{at}" for at in range(4)]
    views = [
        cells[:, :4],
        cells[:, 1:],
        cells[:, :0:-1],
        cells[9:, 1:],
        cells[:-9, 1:],
        cells[::-1, 1:],
    ]
    for view in views:
        frame = pd.DataFrame(view, columns=names, copy=False)
        for table in (view, frame, frame.copy(), frame.assign(x2=frame.x2.copy())):
            assert (rulegen.predict(tree, table) == fitted.predict(view)).all()


def test_changing_a_result_does_not_change_the_next():
    fitted = rulegen.train(pd.DataFrame({"x": range(40), "y": ["a"] * 20 + ["b"] * 20}), "y")
    frame = pd.DataFrame({"x": [0, 39]})
    first = rulegen.predict(fitted, frame, output="probabilities")
    expected = first.copy(deep=True)
    first.iloc[:] = 0.0
    first.columns.name = "label"
    again = rulegen.predict(fitted, frame, output="probabilities")
    assert again.columns.name is None and again.to_numpy().tolist() == expected.to_numpy().tolist()


def test_a_float32_matrix_is_compared_as_float64():
    tree = stump(Feature("x0", "number"), compare("<=", 0.1), 1, 2)
    cells = np.full((30_000, 1), 0.1, np.float32)  # Just over 0.1.
    for way in (kernels, jit.kernels(kernels, jit.STEPS_TO_COMPILE + 1)):
        with patch.object(jit, "kernels", return_value=way):
            assert set(rulegen.predict(tree, cells).tolist()) == {2}
