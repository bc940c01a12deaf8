"""A new link or a new output is one entry in one table, and every command then takes it."""

import math

import pandas as pd
import pytest

import rulegen
from rulegen.ir.expr import call
from rulegen.ir.links import LINKS, _of_amount
from rulegen.lower.plan import OUTPUTS, Column, OutputKind
from tests.additive import FEW, card, stump
from tests.targets.support import python_function

ROWS = pd.DataFrame({"x": [0.0, 0.0, 9.0, None], "y": [0.0, 9.0, 0.0, 9.0]})
TREES = stump("x", 5, -2.5, 4.0), stump("y", 1, 0.25, 1.0)
SUMS = [-2.25, -1.5, 4.25, 5.0]
SUFFIXES = "py", "mjs", "sql"


@pytest.fixture
def softplus(monkeypatch):
    link = _of_amount(lambda x: call("log", call("+", 1.0, call("exp", x))))
    monkeypatch.setitem(LINKS, "softplus", link)
    return rulegen.Model(FEW, TREES, "regression", base_score=(0.0,), link="softplus")


def emitted(model, folder, **options):
    files = [folder / f"rules.{suffix}" for suffix in SUFFIXES]
    for file in files:
        rulegen.save(model, file, dialect="duckdb", **options)
    return files


def test_a_new_link_is_right_everywhere(softplus, tmp_path):
    expected = pytest.approx([math.log1p(math.exp(total)) for total in SUMS])
    assert rulegen.predict(softplus, ROWS).tolist() == expected
    files = emitted(softplus, tmp_path)
    assert [*map(python_function(files[0].read_text()), ROWS.to_dict("records"))] == expected
    assert rulegen.verify(softplus, files).ok
    assert "The answer is log(1 + exp(total))." in " ".join(rulegen.show(softplus).split())
    assert rulegen.diff(softplus, rulegen.load(files[0])).same
    # The most that any answer moves is 0.0099.
    moved = softplus.replace(base_score=(0.01,))
    assert rulegen.diff(softplus, moved, tolerance=0.00995).same
    assert rulegen.diff(softplus, moved, tolerance=0.0099).same is False


@pytest.mark.parametrize(
    "use", [rulegen.show, lambda x: rulegen.predict(x, ROWS), lambda x: rulegen.emit(x, "python")]
)
def test_an_unknown_link_fails_loudly(use):
    with pytest.raises(rulegen.RulegenError, match="no link 'probit'"):
        use(rulegen.Model(FEW, TREES, "regression", base_score=(0.0,), link="probit"))


def test_a_new_output_is_right_everywhere(monkeypatch, tmp_path):
    def odds(formulas, given):
        yield Column("odds", call("divide", *formulas.response[::-1]))

    monkeypatch.setitem(OUTPUTS, "odds", OutputKind("probabilities", odds))
    model = card(*TREES)
    found = rulegen.predict(model, ROWS, output=["label", "odds"])
    assert found["odds"].tolist() == pytest.approx([*map(math.exp, SUMS)])
    assert rulegen.verify(model, emitted(model, tmp_path, output="label,odds")).ok
    ROWS.to_parquet(path := tmp_path / "rows.parquet")
    inside = rulegen.predict(model, database="duckdb://", query=f"FROM '{path}'", output="odds")
    assert inside["odds"].tolist() == pytest.approx(found["odds"].tolist())
