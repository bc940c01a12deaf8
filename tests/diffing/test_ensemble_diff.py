"""What a reviewer is told of two ensembles, and of a change of policy or decision."""

import json
from random import Random

import numpy as np
import pandas as pd
import pytest

import rulegen
from rulegen.ir.conditions import In
from rulegen.ir.model import Decision
from rulegen.ir.overrides import Override, with_overrides
from rulegen.ir.reference import answer
from rulegen.ir.schema import Feature
from rulegen.ir.tree import Node, Tree
from rulegen.ir.values import categories, compare
from tests.additive import card, stump
from tests.diffing.test_additive_diff import long_model
from tests.passes.support import rules


def bonus(first, second, points):
    """A tree that adds points where both tests pass."""
    zero = Node(scores=(0.0,))
    return Tree((Node((first,)), Node((second,)), Node(scores=(points,)), zero, zero))


@pytest.fixture(scope="module")
def late_flights():
    features = Feature("x", "number"), Feature("y", "number"), Feature("carrier", "text")
    old = long_model(150).replace(features=features, link="identity", task="regression", classes=())
    extra = bonus(In("carrier", categories(["EV"])), In("x", compare(">", 0.75)), 2.0)
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.random((600, 2)).round(1), columns=["x", "y"])
    frame = frame.assign(carrier=random.choice(["AA", "EV", "UA"], 600), n=range(600))
    return old, old.replace(trees=(*old.trees, extra)), frame


def test_the_moves_on_a_table_are_traced_to_columns_and_a_segment(late_flights):
    old, new, frame = late_flights
    result = rulegen.diff(old, new, data=frame, id="n")
    moved = frame.query("carrier == 'EV' and x > 0.75")
    shift = json.loads(result.json())["data"]["shift"]
    assert shift["mean_move"] == pytest.approx(2 * len(moved) / 600)
    assert {each["column"] for each in shift["columns"]} == {"carrier", "x"}
    [segment] = shift["segments"]
    assert (segment["rows"], segment["after"] - segment["before"]) == pytest.approx((len(moved), 2))
    assert shift["largest"][0]["id"] in moved.n
    text = result.text()
    assert "by 2 at most (id " in text and "carrier is EV" in text and "x > 0.75" in text
    assert text.index("on average") < text.index("columns whose") < text.index("segments where")
    assert "| +2 |" in result.markdown()


def test_without_data_a_search_finds_the_worst_row(late_flights):
    old, new, _ = late_flights
    result = rulegen.diff(old, new)
    row = result.worst.change.example
    assert answer(new, row) - answer(old, row) == pytest.approx(2)
    assert json.loads(result.json())["worst"]["example"] == row
    assert "carrier = 'EV'" in result.text() and "give --data" in result.text()


def test_a_bound_far_beyond_any_move_is_left_out_of_the_text():
    def ensemble(seed):
        random = Random(seed)

        def test(column):
            return In(column, compare("<", random.random()))

        return card(*(bonus(test("x"), test("y"), random.gauss(0, 1)) for _ in range(200)))

    result = rulegen.diff(ensemble(0), ensemble(1), output="score", budget=20_000)
    [bound], worst = result.scores.ranges, result.worst.change
    assert bound.lowest <= worst.after - worst.before <= bound.highest
    assert "no less than" not in result.text()


def test_a_changed_decision_is_named():
    old = card(stump("x", 5, 1, -1))
    result = rulegen.diff(
        old, old.replace(decision=Decision("b", 0.8)), data=pd.DataFrame({"x": [1, 9]})
    )
    assert (result.same, result.effect.moved, result.effect.shift) == (False, 1, None)
    assert "It was the likeliest class, and is now b above a probability of 0.8." in result.text()
    assert json.loads(result.json())["decision"]["after"]["threshold"] == 0.8


def test_probability_is_that_of_each_models_positive_class(cli):
    old = card(stump("x", 5, 1, -1))
    rulegen.save(old, "old.json")
    rulegen.save(old.replace(decision=Decision("b", 0.8)), "cut.json")
    rulegen.save(old.replace(decision=Decision("a")), "turned.json")
    cli("diff", "old.json", "cut.json", "--output", "probability")
    cli("diff", "old.json", "turned.json", "--output", "probability", status=1)


@pytest.mark.parametrize("model", [rules("x < 5", "b", "a"), card(stump("x", 5, 1, -1))])
@pytest.mark.parametrize("forced", ["a", "b"])
def test_other_overrides_are_a_difference_even_outside_the_assumed_range(model, forced):
    old = rulegen.optimize(model, assume="x < 100")
    new = with_overrides(old, [Override(In("x", compare(">", 1000.0)), forced, "policy")])
    assert rulegen.diff(new, new).same
    for pair in ((old, new), (new, old)):
        result = rulegen.diff(*pair)
        assert result.same is False and "x > 1,000" in result.text()
        assert [change.example["x"] > 1000 for change in result.changes] == [True] * (forced == "b")


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("name", ["card.py", "card.sql"])
def test_a_card_of_400_tests_is_proved_equal_to_its_code(cli, seed, name):
    random = Random(seed)

    def test(column):
        return In(f"x{column}", compare("<", float(random.randrange(6)), random.random() < 0.5))

    def table(size):
        columns, points = random.sample(range(10), 2), float(random.randrange(-30, 30) or 1)
        if size == 2:
            return bonus(*map(test, columns), points)
        return Tree((Node((test(columns[0]),)), Node(scores=(points,)), Node(scores=(0.0,))))

    features = tuple(Feature(f"x{column}", "number") for column in range(10))
    model = card(*map(table, [1, 2, 2] * 80)).replace(features=features)
    rulegen.save(model, "card.json")
    dialect = ("--dialect", "sqlite") if name.endswith(".sql") else ()
    cli("emit", "card.json", "-o", name, *dialect)
    assert model.n_tests == 400 and cli("diff", "card.json", name, *dialect).stdout[:5] == "Same:"


@pytest.mark.parametrize("algorithm", ["cart", "scorecard"])
@pytest.mark.parametrize("with_rows", [False, True])
def test_a_new_label_leaves_the_second_class_positive(algorithm, with_rows):
    rows = pd.DataFrame({"x": np.arange(200.0), "y": ["no"] * 90 + ["yes"] * 110})
    model = rulegen.train(rows, "y", algorithm=algorithm)
    referring = with_overrides(model, [Override(In("x", compare(">", 189.0)), "refer", "high")])
    data = rows if with_rows else None
    assert rulegen.diff(referring, referring, output="probability", data=data).same
    found = rulegen.diff(model, referring, output="probability", data=data)
    last = rulegen.predict(model, rows, output="probability")[-1]
    assert [(change.before, change.after) for change in found.changes] == [(pytest.approx(last), 0)]
    assert not with_rows or found.effect.moved == 10
