import csv
import io
import json
import os
import re
import shutil
import subprocess
from typing import get_args
from xml.etree import ElementTree

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

import rulegen
from rulegen import optimize, predict, save, show
from rulegen.ir.builder import leaf
from rulegen.ir.tree import Stats
from rulegen.options import ShowFormat
from rulegen.rules.rule_table import FIRST_MATCH_NOTE
from rulegen.syntax.plain import MARK_NOTE
from tests.building import counted
from tests.passes.support import case, rules
from tests.reporting.support import PARCELS, from_sql, scorecard
from tests.scoring import additive_models, ensemble
from tests.strategies import SAMPLES, chain

HOSTILE = 'say "hi"\\N <b>&amp; `x` $$y$$ #9; \x1b[2J\n</script>'


@pytest.fixture
def tree():
    rest = case("x <= 5", counted("a", 9, 1), counted("a", 6, 4))
    below = case("x <= 9", rest, counted("b", 1, 3))
    return rules("x > 1", below, counted("b", 0, 2), task="classification", classes=("a", "b"))


def without_ids(text):
    return [" ".join(re.sub("r[0-9a-f]{8}", "", line).split()) for line in text.splitlines()]


def test_plain_rules_are_riskiest_first_and_the_commonest_answer_is_otherwise():
    low = case("y > 1000", counted("b", 2, 6), counted("a", 30, 10))
    high = case("z > 0", counted("a", 45, 5), counted("b", 0, 2))
    model = rules("x > 1", low, high, task="classification", classes=("a", "b"))
    model = model.replace(features=tuple(replace(f, complete=True) for f in model.features))
    assert without_ids(show(model))[2:] == [
        "Id Answer % b Rows When",
        "b 100.0% 2 x ≤ 1*, z ≤ 0*",
        "b 75.0% 8 x > 1, y > 1,000",
        "a 16.7% 90 otherwise (the 2 rules below, together)",
        "a 25.0% 40 x > 1, y ≤ 1,000*",
        "a 10.0% 50 x ≤ 1*, z > 0",
        "",
        MARK_NOTE,
    ]


def test_one_count_and_one_set_of_ids_everywhere(cli):
    data = SAMPLES / "credit.csv"
    model = rulegen.train(data, target="Status", max_leaves=12)
    model = rulegen.override(model, SAMPLES / "policy.toml")
    ids = {rule["id"] for rule in json.loads(show(model, format="json"))["rules"]}
    assert len(ids) == model.n_rules == optimize(model).n_rules
    for format in ("rules", "markdown", "sql", "csv", "tree", "mermaid", "graphviz"):
        assert sorted(re.findall("r[0-9a-f]{8}", show(model, format=format))) == sorted(ids)
    for text in (show(model), repr(model), rulegen.emit(model, "python")):
        assert f"{len(ids)} rules" in text
    assert show(model).count("Age < 21") == 1
    assert max(map(len, show(model, width=72).splitlines())) <= 72

    explained = rulegen.predict(model, data, explain=True)
    lines = pd.read_csv(io.StringIO(show(model, format="csv")), index_col="id")
    assert explained.condition.tolist() == lines.text[explained.rule].tolist()


def test_fused_rules_that_were_saved_say_that_they_share_their_counts():
    rest = case("y > 0", counted("a", 7, 3), counted("b", 1, 5))
    model = rules("x > 0", counted("a", 9, 1), rest, task="classification", classes=("a", "b"))
    assert "†" not in show(model)
    assert show(optimize(model)).count("†20") == 1


def test_imported_rules_keep_their_order_and_name_no_earlier_arm(tmp_path):
    assert without_ids(show(from_sql(tmp_path, PARCELS)))[2:9] == [
        FIRST_MATCH_NOTE,
        "",
        "Id Answer Line When",
        "post 2 zone is home, kilos ≤ 2",
        "van 4 zone is home, kilos > 3",
        "ship 5 zone is not home",
        "no answer otherwise",
    ]


def test_an_arm_keeps_its_id_when_another_is_put_before_it(tmp_path):
    def ids(text):
        return [
            rule["id"]
            for rule in json.loads(show(from_sql(tmp_path, text), format="json"))["rules"]
        ]

    longer = PARCELS.replace("CASE", "CASE WHEN fragile THEN 'hand'")
    assert ids(longer)[1:] == ids(PARCELS)


@pytest.mark.parametrize("first", ["x < 1", "x < 1 AND y > 0"])
def test_an_imported_else_is_shown_and_explained_as_otherwise(tmp_path, first):
    model = from_sql(tmp_path, f"CASE WHEN {first} THEN 'a' WHEN x < 5 THEN 'b' ELSE 'c' END")
    assert "c 1 otherwise" in without_ids(show(model))
    explained = predict(model, pd.DataFrame({"x": [9.0, None], "y": 1.0}), explain=True)
    assert explained.condition.tolist() == ["otherwise"] * 2


def test_learnt_amounts_are_rounded_but_not_in_sql_or_json():
    model = rules("x > 0", 175096.38591117918, 0.123456, task="regression")
    assert [line.split()[0] for line in without_ids(show(model))[3:5]] == ["175,096", "0.1235"]
    assert all("175096.38591117918" in show(model, format=each) for each in ("sql", "json", "csv"))


def test_no_cell_of_the_csv_is_a_formula():
    cells = csv.reader(io.StringIO(show(rules("x > -5 AND x < 5", "=1+1", "@b"), format="csv")))
    assert not [cell for row in cells for cell in row if cell.startswith(("=", "@", "-"))]


def test_sql_has_one_merged_test_a_column_with_rows_and_share_right(tree):
    assert re.search(r"r[0-9a-f]{8}  'a' +20  75.0%  x > 1 AND x <= 9\n", show(tree, format="sql"))


def test_a_scorecard_prints_as_a_card():
    card = scorecard()
    assert without_ids(show(card, width=200)) == [
        "A scorecard for y: 2 tables and 2 tests.",
        "",
        "Start at 480 points. In each table a row matches one line: add its points. A total of "
        "501 or more is b; less is a. At 500 the odds are even, and every 20 points more double "
        "the odds of b.",
        "",
        "Table Points % b Rows When",
        "1 +30 75.0% 4 x > 1",
        "0 16.7% 6 x ≤ 1 or missing",
        "2 +12 60.0% 5 z > 0",
        "-5 20.0% 5 z ≤ 0 or missing",
    ]
    lines = json.loads(show(card, format="json"))["rules"]
    assert [(line["table"], line["points"]) for line in lines[1:3]] == [(1, [0]), (2, [12])]


def test_fractional_points_have_a_cutoff_that_can_be_read():
    model = scorecard().replace(base_score=(0.5,), score_offset=0.0, score_scale=1.0)
    assert "A total above 0 is b; any other is a." in show(model, width=500)


@given(additive_models(), st.sampled_from(get_args(ShowFormat)))
def test_every_format_takes_an_additive_model_and_names_its_overrides(model, format):
    text = show(model, format=format, optimize=False)
    forced = model.overrides and any(node.answer for node in model.overrides.leaf_nodes)
    assert ("policy" in text) == bool(forced)


@pytest.mark.parametrize("format", ["rules", "sql", "tree", "json", "mermaid"])
def test_a_large_ensemble_is_summarised(format):
    model = ensemble([30] * 10)
    assert "teacher" in (text := show(model, format=format)) and text.count("\n") < 80
    assert show(model, format=format, all=True).count("\n") > 300


def test_json(cli, tree):
    save(tree, "tree.json")
    shown = json.loads(cli("show", "tree.json", "--json").stdout)
    assert shown["tests"] == 2
    assert [(rule["answer"], rule["rows"]) for rule in shown["rules"]] == [("a", 20), ("b", 6)]
    assert len(json.loads(cli("show", "tree.json", "--json", "--no-optimize").stdout)["rules"]) == 4
    shares = json.loads(cli("show", "tree.json", "--json", "--output", "probabilities").stdout)
    assert [rule["probabilities"] for rule in shares["rules"]][:2] == [[0.9, 0.1], [0.6, 0.4]]


def test_a_leaf_under_an_or_is_a_rule_for_each_alternative():
    lines = without_ids(show(rules("x > 0", case("x > 5 OR y > 0", "a", "b"), "c"), format="sql"))
    assert lines[3:5] == ["'a' x > 5", "'a' x > 0 AND x <= 5 AND y > 0"]


def test_indented_tree():
    text = show(rules("x > 0", case("y > 0", 1, None), case("z > 0", 2, 3)), format="tree")
    assert re.sub(r"  \[.*", "", text).splitlines()[2:] == [
        "if x > 0:",
        "    if y > 0: 1",
        "    else: no answer",
        "else if z > 0: 2",
        "else: 3",
    ]


def test_a_category_is_not_listed_below_the_split_that_excluded_it_and_unseen_ones_are_placed():
    tree = rules("colour = 'c'", 3, case("colour IN ('a', 'c')", 1, 2))
    seen = [replace(f, seen=("a", "b", "c")) if f.kind == "text" else f for f in tree.features]
    tree = tree.replace(features=tuple(seen))
    assert "else if colour = 'a': 1" in show(tree, format="tree")
    assert re.search(r"1  colour = 'a'\n", show(tree, format="sql"))
    assert "values: colour is 'b' or unseen" in show(tree, format="sql")


def test_counts_are_explained_when_they_are_not_simply_the_rows_that_meet_each_rule(tree):
    assert "figures include" not in show(tree)
    assert "that break the assumptions" in show(optimize(tree, assume="x > 3"))


def test_regression_shows_each_rules_error():
    tree = rules(
        "x > 0",
        leaf(2.0, stats=Stats(4, (4.0,), 2.0, 9.0)),
        leaf(7.0, stats=Stats(1, (1.0,), 7.0, 0.0)),
        task="regression",
    )
    assert [rule["rmse"] for rule in json.loads(show(tree, format="json"))["rules"]] == [3, 0]


@pytest.mark.parametrize("format", [each for each in get_args(ShowFormat) if each != "json"])
def test_nothing_printed_can_steer_a_terminal(format):
    assert show(rules("x > 0", HOSTILE, "b"), format=format).replace("\n", "").isprintable()


def test_mermaid_labels_hold_only_plain_text_and_entity_codes():
    lines = show(rules("x > 0", HOSTILE, "y <= 0", "b", None), format="mermaid").splitlines()
    assert [line.strip() for line in lines if "-->" in line] == [
        "n0 -->|yes| n1",
        "n0 -->|no| n0_1",
        "n0_1 -->|yes| n2",
        "n0_1 -->|no| n3",
    ]
    label = next(line for line in lines if line.startswith("    n1("))[8:-2].replace("<br>", " ")
    assert not set(re.sub(r"#\d+;", "", label)) & set('"<>&`$#\\')
    assert 'say "hi"\\N <b>&amp;' in re.sub(r"#(\d+);", lambda code: chr(int(code[1])), label)


@pytest.mark.skipif(not (shutil.which("dot") or os.environ.get("CI")), reason="needs Graphviz")
def test_graphviz_draws_text_as_it_is():
    source = show(rules("x > 0", HOSTILE, "b"), format="graphviz")
    drawing = ElementTree.fromstring(
        subprocess.check_output(["dot", "-Tsvg"], input=source.encode())
    )
    texts = " ".join(each.text for each in drawing.iter("{http://www.w3.org/2000/svg}text"))
    assert "x > 0" in texts and 'say "hi"\\N <b>&amp; `x`' in texts


@pytest.mark.parametrize("format", ["rules", "tree", "json", "mermaid"])
def test_a_chain_five_thousand_deep(format):
    assert len(set(re.findall("r[0-9a-f]{8}", show(chain(5000), format=format)))) == 5001


def test_a_large_error_is_written_out():
    priced = rules(leaf(5.0, stats=Stats(2, (2.0,), 5.0, 29_830.0**2)), task="regression")
    assert "29,830" in show(priced) and "RMSE 29,830" in show(priced, format="tree")
