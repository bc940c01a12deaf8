import json
import math
from pathlib import Path

import pandas as pd
import pytest
from msgspec.structs import replace

from rulegen import RulegenError, diff, load, optimize, save
from rulegen.data.fingerprint import trained_on
from rulegen.data.labels import read_labelled
from rulegen.ir.builder import leaf
from rulegen.ir.origin import Score
from rulegen.ir.reference import answer
from rulegen.ir.tree import Stats
from tests.passes.support import case, pigeonholes, rules
from tests.passes.worked import write_worked_files
from tests.strategies import chain


def summary(result):
    return {change.when: (change.before, change.after) for change in result.changes}


def sql(text, **options):
    Path("case.sql").write_text(f"CASE {text} END")
    return load("case.sql", **options)


def test_the_golf_trees_differ_only_where_the_grown_one_has_no_answer(cli):
    write_worked_files()
    result = json.loads(cli("diff", "grown.py", "pruned.py", "--json", status=1).stdout)
    assert result["same"] is False
    for change in result["changes"]:
        assert (change["kind"], change["before"]) == ("newly answered", None)
        assert answer(load("grown.py"), change["example"]) is None
        assert answer(load("pruned.py"), change["example"]) == change["after"] == "Yes"
    assert "No longer answered" in cli("diff", "pruned.py", "grown.py", status=1).stdout
    assert cli("diff", "grown.py", "grown.py").stdout.startswith("Same:")


def test_trees_of_different_shapes_are_proved_the_same():
    nested = rules("x > 0", case("y > 0", "a", "b"), "b")
    assert diff(nested, rules("y <= 0 OR y IS NULL", "b", "x > 0", "a", "b")).same is True


def test_one_float_is_a_difference():
    assert summary(diff(rules("x <= 5", 1, 2), rules("x < 5", 1, 2))) == {"x = 5": (1, 2)}


def test_neighbouring_regions_are_merged():
    old = rules(
        "y > 0", case("x > 0", "a", "b"), case("z > 0", case("x > 0", "a", "b"), "x > 0", "a", "b")
    )
    assert summary(diff(old, rules("x > 1", "a", "b"))) == {"x > 0 AND x <= 1": ("a", "b")}


@pytest.mark.parametrize(
    ("old", "new", "same"),
    [
        (1, True, False),
        (0, False, False),
        (1, "1", False),
        (25, 25.0, True),
        (2**60 + 1, 2**60, False),
    ],
)
def test_answers_of_different_types(old, new, same):
    assert diff(rules(old), rules(new)).same is same


def test_tolerance():
    old, new = rules("x > 0", 1.0, 2.0), rules("x > 0", 1.25, 3.0)
    assert [len(diff(old, new, tolerance=t).changes) for t in (0, 0.25, 1)] == [2, 1, 0]
    for bad in (-1, math.nan):
        with pytest.raises(RulegenError, match="0 or more"):
            diff(old, new, tolerance=bad)


def test_probabilities_and_rules_can_differ_where_labels_do_not():
    def tree(cut, classes, weights):
        leaves = leaf("a", stats=Stats(4, weights)), leaf("a", stats=Stats(4, weights))
        return rules(f"x > {cut}", *leaves, task="classification", classes=classes)

    old = tree(0, ("a", "b"), (3.0, 1.0))
    assert diff(old, tree(1, ("b", "a"), (1.0, 3.0)), output="probabilities").same
    new = tree(0, ("a", "b"), (4.0, 0.0))
    assert diff(old, new).same and diff(old, new, output="rule").same
    (change,) = json.loads(diff(old, new, output="probabilities").json())["changes"]
    assert (change["before"], change["after"]) == ({"a": 0.75, "b": 0.25}, {"a": 1})
    assert not diff(rules("x > 0", 1, 2), rules("x > 0", 1, "y > 0", 2, 3), output="rule").same


def test_different_assumptions_are_said():
    tree = rules("x < 18", "minor", "adult")
    result = diff(tree, optimize(tree, assume="x >= 18"))
    assert result.same
    assert "different assumptions" in result.text() and "second assumes x >= 18" in result.text()
    with pytest.raises(RulegenError, match="no row in common"):
        diff(optimize(tree, assume="x < 0"), optimize(tree, assume="x > 0"))


def test_examples_keep_to_assumed_decimals():
    old = optimize(rules("x > 2.5", "a", "b"), decimals={"x": 0})
    assert diff(old, rules("x >= 3", "a", "b")).same
    assert [c.example["x"] for c in diff(old, rules("x > 3.7", "a", "b")).changes] == [3]


def test_a_column_read_as_two_kinds(cli):
    mixed = diff(sql("WHEN x = TRUE THEN 1 ELSE 2"), sql("WHEN x > 0.5 THEN 1 ELSE 2"))
    assert not mixed.changes and mixed.exceptions == ("x is a number other than 0 or 1",)
    missing, positive = sql("WHEN x IS NULL THEN 2 ELSE 1"), sql("WHEN x > 0 THEN 1 ELSE 2")
    assert summary(diff(missing, positive)) == {"x <= 0": (1, 2)}
    with pytest.raises(RulegenError, match="'x' as number and the second as text"):
        diff(positive, sql("WHEN x = '1' THEN 1 ELSE 2"))


def test_nan_is_the_example_when_only_one_engine_ranks_it(cli):
    text = "WHEN x > 5 THEN 1 ELSE 2"
    result = diff(sql(text), sql(text, dialect="duckdb"))
    assert [change["example"] for change in json.loads(result.json())["changes"]] == [{"x": "NaN"}]


def test_a_difference_that_depends_on_an_opaque_expression_says_so(cli):
    old, new = (sql(f"WHEN note LIKE 'a%' THEN {n} ELSE 0") for n in (1, 2))
    assert "opaque expression" in diff(old, new).text()
    assert diff(old, old).same


def test_undecided_is_neither_same_nor_different(cli):
    save(pigeonholes(6), "hard.json")
    save(rules("a"), "plain.json")
    result = cli("diff", "hard.json", "plain.json", "--budget", 0, "--json", status=3)
    assert json.loads(result.stdout)["same"] is None
    cli("diff", "hard.json", "plain.json", status=0)


TABLE = "id,x,y,grade\n007,1,0,1\n008,2,0,1\n009,3,0,2\n010,9,0,2\n011,7,1,\n012,,0,1\n"


def test_data_shows_who_moves_through_which_rules_and_the_scores(cli):
    Path("rows.csv").write_text(TABLE)
    save(rules("x > 5", 2, 1), "old.json")
    save(rules("y > 0", 1, "x > 1", 2, 1), "new.json")
    words = ("diff", "old.json", "new.json", "--data", "rows.csv", "--id", "id")
    words += ("--target", "grade", "--task", "classification")
    data = json.loads(cli(*words, "--json", status=1).stdout)["data"]
    assert (data["rows"], data["moved"]) == (6, 3)
    assert [(m["before"], m["after"], m["ids"]) for m in data["moves"]] == [
        (1, 2, ["008", "009"]),
        (2, 1, ["011"]),
    ]
    shown = json.loads(cli("show", "new.json", "--json").stdout)["rules"]
    assert [r["id"] for r in shown if r["answer"] == 2] == [data["moves"][0]["rule_after"]]
    assert "Of 6 rows of data, 3 changed (50.0%)" in cli(*words, status=1).stdout
    piped = cli(*["-" if word == "rows.csv" else word for word in words], status=1, stdin=TABLE)
    assert "The accuracy was 0.8 and is now 0.8." in piped.stdout
    assert "--data" in cli("diff", "old.json", "new.json", "--id", "id", status=2).stderr


def test_the_score_uses_the_label_that_the_rules_name():
    frame = pd.DataFrame({"x": [1, 2, 3, 4], "label": ["a", "a", "b", "b"]})
    old, new = (rules(f"x > {cut}", "b", "a", target="label") for cut in (1, 2))
    assert [score.value for score in diff(old, new, data=frame).effect.scores] == [0.75, 1]
    assert diff(old, new, data=frame[["x"]]).effect.scores is None


def test_markdown_keeps_text_inside_its_cells():
    text = diff(rules("colour = 'a|b'", "<img>`", "x"), rules("x")).markdown()
    assert "| `` '<img>`' `` | `x` | `colour is 'a\\|b'` |" in text


def test_thousands_of_changes_still_print_briefly():
    tree = chain(5000)
    nodes = tuple(
        n if n.conditions else replace(n, answer=float(i)) for i, n in enumerate(tree.tree.nodes)
    )
    result = diff(tree.with_nodes(nodes, task="regression", classes=()), rules(0.5))
    assert len(result.changes) == 5001
    assert len(result.text().splitlines()) < 50 and "higher" not in result.text()


def test_the_report_leads_with_the_rules_that_changed():
    old = rules("x > 85", case("y > 0", "bad", "fair"), "x > 10", "good", "poor")
    new = rules("x > 92", case("y > 0", "bad", "fair"), "x > 10", "good", "z > 0", "new", "poor")
    frame = pd.DataFrame({"x": [90, 91, 99, 20, 5], "y": 1, "z": [0, 0, 0, 0, 1]})
    result = diff(old, new, data=frame)
    lines = [" ".join(line.split()) for line in result.text().splitlines()]
    assert lines[4:9] == [
        "Rules: 2 added, 1 removed, 3 moved.",
        "",
        "Change Answer Rows Rows changed Rule",
        "moved bad 3 → 1 2 x > 92, y > 0",
        "moved: x 85 → 92",
    ]
    first = json.loads(result.json())["rules"][0]
    assert (first["kind"], first["before"]["when"]) == ("moved", "x > 85 AND y > 0")


def test_a_rule_with_another_answer_keeps_its_id():
    [change] = diff(rules("x > 0", "a", "b"), rules("x > 0", "c", "b")).rules.changes
    assert change.kind == "new answer" and change.before.id == change.after.id


def test_numbers_that_round_alike_are_printed_in_full():
    assert "0.30000000000000004" in diff(rules(0.3), rules(0.1 + 0.2)).text()


def test_a_score_on_the_training_rows_comes_with_the_held_out_one():
    def trained(cut, held_out):
        leaves = leaf("b", stats=Stats(1, (0.0, 1.0))), leaf("a", stats=Stats(3, (3.0, 0.0)))
        model = rules(f"x > {cut}", *leaves, target="y", task="classification", classes=("a", "b"))
        root, *rest = model.tree.nodes
        model = model.with_nodes([replace(root, stats=Stats(4, (3.0, 1.0))), *rest])
        model = trained_on(model, read_labelled(model, frame))
        return model.with_origin(score=Score("accuracy", "5-fold", held_out, 0.75))

    frame = pd.DataFrame({"x": [1, 2, 3, 4], "y": [*"aaab"]})
    old, new = trained(3, 0.5), trained(2, 0.625)
    text = diff(old, new, data=frame).text()
    assert "training rows" in text and "Held out, the accuracy was 0.5 and is now 0.625." in text
    assert "training rows" not in diff(old, new, data=frame[1:]).text()


def test_names_in_two_sql_files_ignore_case(cli):
    assert diff(sql("WHEN Tier > 1 THEN 1 ELSE 2"), sql("WHEN tier > 1 THEN 1 ELSE 2")).same


def test_amounts_are_rounded_as_show_rounds_them_unless_that_hides_the_change():
    assert "1,523  1,528" in diff(rules(1523.0412), rules(1528.2299)).text().replace("   ", "  ")
    assert "1,523.04 → 1,523.22" in diff(rules(1523.0412), rules(1523.2199)).text()
