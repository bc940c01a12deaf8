"""Files that version 0.2.0 saved, with the answers that it gave for them. `.txt` is Python."""

import json
from pathlib import Path

import pandas as pd
import pytest

import rulegen
from rulegen.ir.serialize import decode, encode

FOLDER = Path(__file__).parent.parent / "fixtures" / "format_2"
EXPECTED = json.loads((FOLDER / "expected.json").read_text())
MODELS = [name for name in EXPECTED if name.endswith(".json")]


@pytest.mark.parametrize(("name", "output"), [(n, o) for n in EXPECTED for o in EXPECTED[n]])
def test_it_answers_as_before(name, output):
    found = rulegen.predict(
        rulegen.load(FOLDER / name), pd.read_csv(FOLDER / "rows.csv"), output=output
    )
    expected = EXPECTED[name][output]
    if isinstance(expected, dict):
        assert [*found] == [*expected]
        for key, numbers in expected.items():
            assert found[key].tolist() == pytest.approx(numbers, rel=1e-13, abs=0)
    else:
        assert found.tolist() == expected


@pytest.mark.parametrize("name", MODELS)
def test_it_opens_whole(name):
    old, model = json.loads((FOLDER / name).read_text()), rulegen.load(FOLDER / name)
    new = json.loads(encode(model))
    assert decode(encode(model)) == model
    assert [*model.labels][: len(old["classes"])] == old["classes"]
    assert new["origin"].items() >= old["origin"].items()
    moved = {"version", "classes", "origin", "features", "trees", "overrides", "tests_checksum"}
    assert {key: new[key] for key in old.keys() - moved} == {k: old[k] for k in old.keys() - moved}
    for before, after in zip(old["features"], new["features"], strict=True):
        assert {**before, "expr": None} == {**after, "expr": None}
        assert sorted(constants(before.get("expr"))) == sorted(constants(after.get("expr")))
    assert leaves(new) == leaves(old)


def constants(expr):
    """An expression's functions and constants, in either format."""
    if isinstance(expr, dict | list):
        parts = expr.values() if isinstance(expr, dict) else expr
        return [found for part in parts for found in constants(part)]
    return [] if expr == "call" else [str(expr)]


def leaves(file):
    nodes = [*file.get("overrides", ()), *(node for tree in file["trees"] for node in tree)]
    return [
        (
            *map(node.get, ("answer", "override", "scores", "span")),
            node.get("stats", {}).get("rows"),
        )
        for node in nodes
        if node and "when" not in node
    ]
