import math
import sqlite3
from contextlib import closing

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import rulegen
from rulegen import RulegenError
from rulegen.ir.reference import answer
from rulegen.ir.validate import validate
from rulegen.learn.kernels import chaid
from rulegen.learn.kernels.layout import GINI, SQUARED_ERROR
from tests.tables_for_training import random_table, rows_by_node, sample

ALGORITHMS = ["cart", "id3", "c45", "chaid"]


def players(tree, outlook, temperature="Mild", humidity="High", wind="Weak"):
    row = {"Outlook": outlook, "Temp.": temperature, "Humidity": humidity, "Wind": wind}
    return round(answer(tree, row), 3)


@pytest.mark.parametrize(
    ("rule", "sunny_and_mild"),
    [({"min_samples_split": 5}, [41.5, 41.5]), ({"min_std_ratio": 0.4}, [35, 48])],
)
def test_id3_on_golf_players(rule, sunny_and_mild):
    table = sample("golf_players")
    tree = rulegen.train(
        table, "Golf Players", algorithm="id3", task="regression", prune="none", **rule
    )
    assert tree.tree.nodes[0].conditions[0].feature == "Outlook"
    assert tree.n_leaves == 5 + len(set(sunny_and_mild))
    assert players(tree, "Overcast") == 46.25
    assert [players(tree, "Rain", wind=wind) for wind in ("Weak", "Strong")] == [47.667, 26.5]
    assert [players(tree, "Sunny", heat) for heat in ("Hot", "Cool")] == [27.5, 38]
    assert [players(tree, "Sunny", "Mild", damp) for damp in ("High", "Normal")] == sunny_and_mild


def test_c45_grows_quinlans_golf_tree():
    table = sample("golf")
    tree = rulegen.train(table, "Decision", algorithm="c45")
    tested = [node.conditions[0] for node in tree.tree.nodes if node.conditions]
    assert [test.feature for test in tested] == ["Outlook", "Wind", "Humidity"]
    assert tested[2].values.has(75) and not tested[2].values.has(75.01)
    assert tree.n_leaves == 5
    assert list(rulegen.predict(tree, table)) == list(table["Decision"])


@pytest.mark.parametrize("algorithm", ALGORITHMS)
@pytest.mark.parametrize("classes", [0, 2, 4])
@pytest.mark.parametrize("least_rows", [None, 15])
def test_counts_are_those_of_the_rows_that_the_rules_send(algorithm, classes, least_rows):
    frame = random_table(classes, 600, classes)
    options = {
        "algorithm": algorithm,
        "weight": "w",
        "min_samples_leaf": least_rows,
        "prune": "none",
    }
    if algorithm == "c45" and not classes:
        with pytest.raises(RulegenError, match="does not do regression"):
            rulegen.train(frame, "y", **options)
        return
    tree = rulegen.train(frame, "y", **options)
    validate(tree)
    assert tree.n_leaves > 3
    for node, rows in zip(tree.tree.nodes, rows_by_node(tree, frame)):
        assert node.stats.rows == len(rows) >= (least_rows or 0)
        assert sum(node.stats.weights) == pytest.approx(sum(row["w"] for row in rows))


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_depth_one_is_one_split(algorithm):
    tree = rulegen.train(random_table(0, 400), "y", algorithm=algorithm, max_depth=1)
    assert sum(bool(node.conditions) for node in tree.tree.nodes) == 1


def test_chaid_merges_what_does_not_differ_and_stops_at_noise():
    random = np.random.RandomState(0)
    frame = pd.DataFrame({"x": list("abcdef") * 200, "noise": random.rand(1200)})
    shares = frame["x"].map({"a": 0.1, "d": 0.1, "b": 0.5, "e": 0.5, "c": 0.9, "f": 0.9})
    frame["y"] = (frame.index // 6) % 10 < 10 * shares
    tree = rulegen.train(frame, "y", algorithm="chaid")
    assert [test.values.members for test in tree.tree.nodes[0].conditions] == [
        {"a", "d"},
        {"b", "e"},
    ]
    assert tree.n_leaves == 3
    assert rulegen.train(frame.drop(columns="x"), "y", algorithm="chaid").n_leaves == 1


def test_chaid_cuts_an_ordered_column_into_several_ranges():
    frame = pd.DataFrame({"x": [*range(9), None] * 30})
    frame["y"] = frame["x"].map(lambda x: "gap" if pd.isna(x) else "abc"[int(x) // 3])
    tree = rulegen.train(frame, "y", algorithm="chaid")
    assert max(tree.tree.depths) == 1
    assert list(rulegen.predict(tree, frame)) == list(frame["y"])


@pytest.mark.parametrize("seed", range(8))
def test_p_values_agree_with_scipy(seed):
    random = np.random.RandomState(seed)
    table = random.randint(1, 40 * (seed + 1), (2 + seed % 4, 2 + seed % 3))
    sums = np.column_stack([np.zeros((len(table), 2)), table.sum(1), table])
    expected = stats.chi2_contingency(table, correction=False).pvalue
    assert chaid.log_p_value(sums, table.shape[1], GINI) == pytest.approx(math.log(expected))
    groups = [random.normal(seed * 0.1 * at, size=20 + at) for at in range(2 + seed % 3)]
    sums = np.array([[0, 0, len(g), len(g), g.sum(), (g**2).sum()] for g in groups])
    expected = stats.f_oneway(*groups).pvalue
    assert chaid.log_p_value(sums, 3, SQUARED_ERROR) == pytest.approx(math.log(expected))


def test_bonferroni_multipliers():
    assert math.exp(chaid.log_free_mergings(5, 3, np.empty(4))) == pytest.approx(25)
    assert math.exp(chaid.log_ordered_mergings(5, 3, False)) == pytest.approx(6)
    assert math.exp(chaid.log_ordered_mergings(5, 3, True)) == pytest.approx(4 + 3 * 6)


def test_c45_takes_a_few_integers_for_classes(tmp_path):
    frame = pd.DataFrame({"x": [1, 2, 3, 4], "y": [0, 0, 1, 1]})
    with closing(sqlite3.connect(tmp_path / "t.db")) as connection:
        frame.to_sql("t", connection, index=False)
    for source in ({"data": frame}, {"database": f"sqlite:///{tmp_path}/t.db", "table": "t"}):
        tree = rulegen.train(target="y", algorithm="c45", **source)
        assert (tree.task, tree.classes) == ("classification", (0, 1))
        assert rulegen.predict(tree, frame).tolist() == [0, 0, 1, 1]
