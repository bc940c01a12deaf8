"""A column that rules only test for being missing may turn out to hold anything."""

from datetime import datetime
from pathlib import Path

import pandas as pd
import pytest

import rulegen

VALUES = {
    "number": [1.5, None, 3.0],
    "boolean": [True, None, False],
    "date": [datetime(2024, 1, 5), None, datetime(2024, 1, 6)],
    "text": ["p", None, "q"],
}


@pytest.fixture
def tree(cli):
    Path("n.sql").write_text("CASE WHEN v IS NULL THEN 'a' WHEN x > 1 THEN 'b' ELSE 'c' END")
    return rulegen.load("n.sql")


def table(kind):
    return pd.DataFrame({"v": VALUES[kind] * 8, "x": [0, 2, 3] * 8, "y": ["c", "a", "b"] * 8})


@pytest.mark.parametrize("kind", VALUES)
def test_a_table_may_give_it_any_type(cli, tree, kind):
    table(kind).to_parquet("n.parquet")
    rulegen.save(tree, "n.py")
    assert "agrees" in cli("verify", "n.sql", "n.py", "--data", "n.parquet").stdout
    assert rulegen.prune(tree, data="n.parquet", target="y").n_leaves == 3
    assert rulegen.optimize(tree, assume_from="n.parquet").n_leaves == 3
    assert rulegen.optimize(tree, assume_from=table(kind).dropna()).n_leaves == 2


@pytest.mark.parametrize(
    ("kind", "when"),
    [
        ("number", "v > 2"),
        ("boolean", "NOT v"),
        ("date", "v > DATE '2024-01-05'"),
        ("text", "v = 'q'"),
    ],
)
def test_a_condition_may_give_it_any_type(tree, kind, when):
    assert rulegen.optimize(tree, assume=when).n_leaves == 2
    Path("p.toml").write_text(f'when = "{when}"\nanswer = "z"\nreason = "r"')
    overridden = rulegen.override(tree, "p.toml", data=table(kind))
    assert list(rulegen.predict(overridden, table(kind))[:3]) == ["c", "a", "z"]


def test_it_gets_one_type_only(tree):
    assert rulegen.optimize(tree, decimals={"v": 0}).schema["v"].kind == "number"
    with pytest.raises(rulegen.RulegenError, match="does not suit the number column 'v'"):
        rulegen.optimize(tree, assume=["v > 0", "v = 'p'"])
