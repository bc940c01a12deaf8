"""Emitted JavaScript: what it accepts, and its two kinds of module."""

import json
import shutil
import subprocess

import pytest

import rulegen
from rulegen.ir.conditions import In
from rulegen.ir.schema import Feature
from rulegen.ir.values import categories, compare, only_missing
from tests.building import tree_of
from tests.servers import require
from tests.targets.support import EVERY_KIND


@pytest.fixture
def outcomes(tmp_path):
    """What the function gives, or the message that it throws, for rows written in JavaScript."""

    def run(tree, rows):
        rulegen.save(tree, tmp_path / "rules.cjs", name="route")
        script = f"""
            const {{ route }} = require("./rules.cjs");
            const usual = {{ x: 5, colour: "blue", flag: false, day: "2030-01-01" }};
            function attempt(row) {{
              try {{ return route(row); }} catch (error) {{ return error.message; }}
            }}
            console.log(JSON.stringify([{", ".join(rows)}].map(attempt)));"""
        words = [require(shutil.which("node"), "node"), "-e", script]
        zone = {"TZ": "Asia/Tokyo"}
        return json.loads(subprocess.check_output(words, cwd=tmp_path, env=zone))

    return run


def test_other_types_are_read_rightly(outcomes):
    expected = {
        "x: null": "no x",
        "x: NaN": "no x",
        "x: 0n": "low",
        "colour: NaN": "no colour",
        "colour: ''": "rest",
        "flag: true": "flagged",
        "day: null": "no day",
        "day: new Date('2024-01-05T00:00:00Z')": "early",
        "day: new Date('2024-01-05T00:00:00.001Z')": "rest",
        "day: '2024-01-05T00:00'": "early",
        "day: '2024-01-05 00:01'": "rest",
        "day: '2024-01-05T02:00:00+02:00'": "early",
    }
    found = outcomes(EVERY_KIND, [f"{{ ...usual, {cell} }}" for cell in expected])
    assert dict(zip(expected, found)) == expected


def test_wrong_types_are_errors_that_name_the_column(outcomes):
    cells = ["x: ''", "x: '5'", "x: []", "colour: 1", "flag: 'no'", "day: 0", "day: new Date(NaN)"]
    cells += ["day: '05/01/2024'", "day: '2024-02-30'", "day: '2024-13-01'"]
    for cell, message in zip(cells, outcomes(EVERY_KIND, [f"{{ ...usual, {c} }}" for c in cells])):
        assert message.startswith(f'Column "{cell.partition(":")[0]}" must hold'), cell


@pytest.mark.parametrize("name", ["age", "constructor", "__proto__"])
@pytest.mark.parametrize(
    ("kind", "values"),
    [("number", compare("<", 1.0)), ("text", categories(["a"])), ("text", only_missing(False))],
)
def test_a_column_that_the_row_lacks_is_named(outcomes, name, kind, values):
    tree = tree_of([Feature(name, kind)], [(In(name, values), "a")], "b")
    assert outcomes(tree, ["{}"]) == [f'The row has no column "{name}"']
