import json
import os
import re
import shutil
import subprocess
from xml.etree import ElementTree

import pytest
from msgspec.structs import replace

from rulegen import optimize, save, show
from rulegen.ir.builder import leaf
from rulegen.ir.tree import Stats
from tests.building import counted
from tests.passes.support import case, rules
from tests.strategies import chain

HOSTILE = 'say "hi"\\N <b>&amp; `x` $$y$$ #9; \x1b[2J\n</script>'


@pytest.fixture
def tree():
    rest = case("x <= 5", counted("a", 9, 1), counted("a", 6, 4))
    below = case("x <= 9", rest, counted("b", 1, 3))
    return rules("x > 1", below, counted("b", 0, 2), task="classification", classes=("a", "b"))


def test_flat_rules_have_one_merged_test_a_column_with_rows_and_share_right(tree):
    assert re.search(r"r[0-9a-f]{8}  'a' +20  75.0%  x > 1 AND x <= 9\n", show(tree))


def test_json(cli, tree):
    save(tree, "tree.json")
    shown = json.loads(cli("show", "tree.json", "--json").stdout)
    assert shown["tests"] == 2
    assert [(rule["answer"], rule["rows"]) for rule in shown["rules"]] == [("a", 20), ("b", 6)]
    assert len(json.loads(cli("show", "tree.json", "--json", "--no-optimize").stdout)["rules"]) == 4
    shares = json.loads(cli("show", "tree.json", "--json", "--output", "probabilities").stdout)
    assert [rule["probabilities"] for rule in shares["rules"]][:2] == [[0.9, 0.1], [0.6, 0.4]]


def test_a_fused_rule_is_shown_as_flat_alternatives():
    text = show(rules("x > 0", case("x > 5 OR y > 0", "a", "b"), "c"))
    assert re.search(r"'a' +x > 5\n +OR x > 0 AND y > 0\n", text)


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
    assert re.search(r"1  colour = 'a'\n", show(tree))
    assert "values: colour is 'b' or unseen" in show(tree)


def test_counts_are_explained_when_they_are_not_simply_the_rows_that_meet_each_rule(tree):
    assert "counted before" not in show(tree)
    assert "counted before the assumptions" in show(optimize(tree, assume="x > 3"))


def test_regression_shows_each_rules_error():
    tree = rules(
        "x > 0",
        leaf(2.0, stats=Stats(4, (4.0,), 2.0, 9.0)),
        leaf(7.0, stats=Stats(1, (1.0,), 7.0, 0.0)),
        task="regression",
    )
    assert [rule["rmse"] for rule in json.loads(show(tree, format="json"))["rules"]] == [3, 0]


@pytest.mark.parametrize("format", ["rules", "tree", "mermaid", "graphviz"])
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
