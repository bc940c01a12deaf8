"""Emitted Python: what it accepts, and what formatters and checkers make of it."""

import subprocess
import sys
from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal

import black
import numpy as np
import pandas as pd
import pytest

import rulegen
from rulegen.ir.builder import leaf
from rulegen.ir.conditions import In, all_of, any_of
from rulegen.ir.schema import Feature
from rulegen.ir.tree import Stats
from rulegen.ir.values import categories, compare, only_missing
from tests.building import tree_of
from tests.targets.support import EVERY_KIND, ORDINARY, bushy, python_function


@pytest.fixture(scope="module")
def decide():
    return python_function(rulegen.emit(EVERY_KIND, "python"))


@pytest.mark.parametrize("column", ["x", "colour", "flag", "day"])
@pytest.mark.parametrize("value", [None, np.nan, np.float32("nan"), pd.NA, pd.NaT, Decimal("NaN")])
def test_every_spelling_of_missing(decide, column, value):
    assert decide({**ORDINARY, column: value}) == f"no {column}"


@pytest.mark.parametrize(
    ("column", "value", "expected"),
    [
        ("x", 0, "low"),
        ("x", False, "low"),
        ("x", np.int8(0), "low"),
        ("x", Decimal("0.1"), "low"),
        ("x", np.float32(0.1), "rest"),
        ("colour", np.str_("red"), "red"),
        ("flag", np.True_, "flagged"),
        ("day", date(2024, 1, 5), "early"),
        ("day", pd.Timestamp("2024-01-05"), "early"),
        ("day", datetime(2024, 1, 5, 2, tzinfo=timezone(timedelta(hours=2))), "early"),
        ("day", datetime(2024, 1, 5, 0, 0, 0, 1, tzinfo=UTC), "rest"),
    ],
)
def test_other_types_are_read_rightly(decide, column, value, expected):
    assert decide({**ORDINARY, column: value}) == expected


@pytest.mark.parametrize(
    ("column", "value"), [("x", ""), ("x", "5"), ("colour", 1), ("flag", "no"), ("day", 20240105)]
)
def test_wrong_types_are_errors_that_name_the_column(decide, column, value):
    with pytest.raises(TypeError, match=f"Column '{column}'"):
        decide({**ORDINARY, column: value})


def test_a_column_that_the_row_lacks_is_named(decide):
    with pytest.raises(KeyError, match="colour"):
        decide({"x": 5.0, "color": "red", "flag": False, "day": None})


def test_a_column_tested_only_for_missing_may_hold_anything():
    tree = tree_of([Feature("note", "text")], [(In("note", only_missing(False)), "none")], "some")
    decide = python_function(rulegen.emit(tree, "python"))
    assert [decide({"note": note}) for note in (None, 0, "", [])] == ["none", *["some"] * 3]


def test_a_guard_appears_only_where_a_missing_value_can_arrive():
    inner = [
        (In("x", compare("<=", 1.0, missing=True)), "a"),
        (In("x", compare(">", 5.0, True)), "b"),
    ]
    code = rulegen.emit(tree_of([Feature("x", "number")], inner, "c"), "python", optimize=False)
    assert 'if not x > 1.0:\n        return "a"\n    if x > 5.0:\n' in code


def awkward_modules():
    """Long names, long sets and long dicts, at many depths."""
    names = [f"{'a rather long name ' * (n % 4)}{n}" for n in range(6)] + ["年齢" * 12]
    tests = [
        In(name, categories([f"category {k}" for k in range(n * n + 1)], missing=n % 2))
        for n, name in enumerate(names)
    ]
    labels = tuple(f"label {n}" for n in range(7))
    counted = leaf(labels[0], stats=Stats(28, tuple(map(float, range(7, 0, -1)))))
    arms = [
        (join(tests[start : start + count]), counted)
        for join in (all_of, any_of)
        for start in range(6)
        for count in (1, 2, 3)
    ]
    features = [Feature(name, "text") for name in names]
    wordy = tree_of(features, arms, None, task="classification", classes=labels)
    ranked = Feature("x", "number", nan_is_largest=True)
    return [
        rulegen.emit(EVERY_KIND, "python"),
        rulegen.emit(EVERY_KIND.replace(features=(ranked, *EVERY_KIND.features[1:])), "python"),
        rulegen.emit(EVERY_KIND, "python", output="rule", flat=True, name="rule_of_" * 8),
        rulegen.emit(wordy, "python", output="probabilities", optimize=False),
        rulegen.emit(tree_of([], [], 1e22), "python"),
        rulegen.emit(tree_of(features, [(tests[0], True)], False), "python"),
        rulegen.emit(bushy(0, 300), "python"),
        rulegen.emit(bushy(1, 30), "python", flat=True),
    ]


def test_black_ruff_and_mypy_have_nothing_to_say(tmp_path):
    for number, code in enumerate(awkward_modules()):
        assert black.format_str(code, mode=black.Mode()) == code
        (tmp_path / f"rules_{number}.py").write_text(code, encoding="utf-8")
    for tool in ("ruff check --isolated --no-cache", "mypy --strict --config-file="):
        words = [sys.executable, "-m", *tool.split(), "."]
        done = subprocess.run(words, cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr


def test_a_long_condition_is_wrapped_as_black_would():
    names = [f"long column name {n}" for n in range(4)]
    arms = [(all_of(In(name, compare(">", 1.0)) for name in names[:n]), n) for n in (4, 3)]
    tree = tree_of([Feature(name, "number") for name in names], arms, 0)
    code = rulegen.emit(tree, "python", optimize=False)
    assert code.count("if (\n") >= 2 and black.format_str(code, mode=black.Mode()) == code
