"""The `reasons` and `grade` outputs, against a plain working of each row."""

import math

import pandas as pd
import pytest
from hypothesis import given, settings

import rulegen
from rulegen.ir import reference
from rulegen.ir.conditions import In
from rulegen.ir.model import Characteristic, Decision, Grade, Model, Scale
from rulegen.ir.overrides import Override, with_overrides
from rulegen.ir.scaling import with_cutoff, with_scale
from rulegen.ir.schema import Feature
from rulegen.ir.tree import Node, Tree
from rulegen.ir.values import compare
from rulegen.rules.reasons import Reasons, adverse
from tests.additive import additive_models, stump
from tests.scoring import rows_for

WHOLE = ["label", "score", "probability", "grade", "reasons"]


def bank_card(*tables, names="abcdef", **fields):
    """By default a column of 0 loses 10, 20, 20, 5, 7 and 30 points."""
    tables = tables or [stump(x, 1, 0, n) for x, n in zip(names, (10, 20, 20, 5, 7, 30))]
    model = Model(
        tuple(Feature(name, "number") for name in names),
        tuple(tables),
        "classification",
        (0, 1),
        base_score=(520.0,),
        link="logistic",
        decision=Decision(1),
        grades=(Grade("A", 600), Grade("B", 560), Grade("C", None)),
        **fields,
    )
    return with_cutoff(with_scale(model, Scale(600, 50, 20)), 560)


def reasons_of(model, *rows):
    frame = pd.DataFrame(rows, columns=[*model.schema][: len(rows[0])], dtype=float)
    return rulegen.predict(model, frame, output=["reasons"]).to_numpy().tolist()


def test_reasons_go_by_points_lost_and_then_by_code():
    assert reasons_of(bank_card(), [0] * 6, [1, 1, 1, 0, 1, 1], [1] * 6) == [
        ["f", "b", "c", "a"],
        ["d", None, None, None],
        [None] * 4,
    ]


def test_columns_with_one_code_are_one_reason():
    codes = tuple(Characteristic(name, reason="R1") for name in "bc")
    assert reasons_of(bank_card(characteristics=codes), [0] * 6) == [["R1", "f", "a", "e"]]


def test_the_best_value_of_a_column_of_two_tables_loses_nothing():
    model = bank_card(stump("a", 2, 5, 0), stump("a", 7, 0, 3), stump("b", 1, 0, 4), names="ab")
    found = reasons_of(model, [1, 1], [4, 0], [8, 0])
    assert [row[:2] for row in found] == [[None, None], ["a", "b"], ["b", "a"]]


def test_a_line_that_no_row_reaches_is_not_the_best():
    tests = In("a", compare("<", 5.0)), In("a", compare("<", 2.0))
    table = Tree((Node(tests), *(Node(scores=(x,)) for x in (10.0, 99.0, 0.0))))
    assert [row[0] for row in reasons_of(bank_card(table, names="a"), [1], [9])] == [None, "a"]


def test_an_override_is_the_only_reason_unless_it_accepts():
    tests = In("a", compare(">", 5.0)), In("b", compare(">", 5.0))
    model = with_overrides(bank_card(), [Override(tests[0], 1, "R99"), Override(tests[1], 0, "x")])
    assert reasons_of(model, [9, 0, 0, 0, 0, 0], [0, 9, 0, 0, 0, 0]) == [
        ["R99", None, None, None],
        [None] * 4,
    ]


def test_the_scale_the_cutoff_and_the_grades_hold_on_their_edges():
    model = bank_card(*(stump(x, 1, 0, n) for x, n in zip("abc", (39, 1, 40))), names="abc")
    rows = pd.DataFrame([[1, 0, 0], [1, 1, 0], [1, 0, 1], [1, 1, 1]], columns=[*"abc"])
    found = rulegen.predict(model, rows, output=WHOLE)
    assert found[["prediction", "score", "grade"]].to_numpy().tolist() == [
        [1, 559, "C"],
        [0, 560, "B"],
        [0, 599, "B"],
        [0, 600, "A"],
    ]
    assert found["probability"][[1, 3]].tolist() == pytest.approx([1 / 13.5, 1 / 51])


def test_explain_gives_the_points_of_the_same_reasons():
    rows = pd.DataFrame([[1, 1, 0, 0, 1, 1]], columns=[*"abcdef"])
    found = rulegen.predict(bank_card(), rows, output=["reasons"], explain=True).iloc[0]
    assert found[["reason_1", "reason_1_points", "reason_2_points"]].tolist() == ["c", 20, 5]


@settings(max_examples=25)
@given(additive_models(("amount", "two classes", "forest"), overrides=False))
def test_reasons_of_any_sum_are_those_of_each_row_alone(model):
    rows, reasons = rows_for(model, 12), Reasons(model)
    frame = pd.DataFrame(rows).astype({"x": float, "y": float, "colour": object})
    found = rulegen.predict(model, frame, output=["reasons"]).to_numpy().tolist()
    for row, codes in zip(rows, found):
        lost = {
            reason.code: sum(
                points[reference.find_leaf(reasons.model, row, tree)]
                for tree, points in reason.lost.items()
            )
            for reason in reasons.towards(adverse(model))
        }
        wanted = sorted((x for x in lost.values() if x > 1e-9), reverse=True)
        named = [code for code in codes if code and lost[code] > 1e-9]
        assert len({*named}) == len(named)
        assert [lost[code] for code in named] == pytest.approx(wanted)


@pytest.mark.parametrize("fraction", [0, 0.1])
@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("card.py", {}),
        ("card.js", {}),
        ("card.sql", {"dialect": "sqlite"}),
        ("card.sql", {"dialect": "duckdb", "form": "select", "from_table": "loans"}),
    ],
)
def test_every_target_gives_the_whole_card(tmp_path, name, options, fraction):
    both = Tree(
        (Node((In("a", compare("<", 3.0)),)), *stump("b", 4, 0, 9).nodes, Node(scores=(2.0,)))
    )
    tables = *bank_card().trees, both, stump("c", 5, 3 + fraction, 0)
    policy = [Override(In("d", compare(">", 5.0)), 1, "it's R99")]
    model = with_overrides(bank_card(*tables), policy)
    rulegen.save(model, tmp_path / name, output=WHOLE, **options)
    assert rulegen.verify(model, [tmp_path / name]).ok


@pytest.mark.parametrize("dialect", ["postgres", "mysql", "clickhouse"])
def test_a_server_gives_the_whole_card_as_expressions(tmp_path, url_of, dialect):
    rulegen.save(bank_card(), tmp_path / "card.sql", output=WHOLE, dialect=dialect)
    assert rulegen.verify(bank_card(), [tmp_path / "card.sql"], database=url_of(dialect)).ok


def test_sql_that_cannot_name_a_value_stays_small():
    names = [f"x{at}" for at in range(16)]
    model = bank_card(*(stump(x, 1, 0, at + 1) for at, x in enumerate(names)), names=names)
    assert len(rulegen.emit(model, "sql", dialect="mysql", output=WHOLE)) < 100_000


def test_the_settings_are_saved_shown_and_compared(tmp_path):
    model = bank_card(characteristics=(Characteristic("a", reason="R1"),))
    for name in ("card.json", "card.py"):
        rulegen.save(rulegen.optimize(model), tmp_path / name)
        loaded = rulegen.load(tmp_path / name)
        assert (loaded.scale, loaded.grades) == (model.scale, model.grades)
        assert "changed." not in rulegen.diff(model, loaded).text()
    rulegen.save(model, tmp_path / "card.json")
    (tmp_path / "card.csv").write_text(rulegen.show(model, format="csv"))
    base = pd.read_csv(tmp_path / "card.csv").iloc[0]
    assert base[["points", "cutoff", "grade_A", "grade_C"]].tolist() == [520, 560, 600, -math.inf]
    notes = rulegen.diff(model, with_cutoff(model, 570).replace(characteristics=())).text()
    assert "The cut-off changed. Before: 560. After: 570." in notes
    assert "The reason code of a changed. Before: R1. After: none." in notes


def test_grades_and_reasons_are_refused_by_name():
    with pytest.raises(rulegen.RulegenError, match="no grades"):
        rulegen.emit(bank_card().replace(grades=()), "python", output="grade")
    with pytest.raises(rulegen.RulegenError, match='output="reasons" needs a scorecard'):
        rulegen.emit(rulegen.load("samples/emitted/golf.json"), "python", output="reasons")
