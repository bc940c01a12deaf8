import os
import sqlite3
import subprocess
import sys
from functools import partial
from pathlib import Path

import pytest

from rulegen import diff, load, save
from rulegen.solver.search import Solver
from tests.passes.support import pigeonholes, shape
from tests.passes.worked import write_worked_files
from tests.strategies import SAMPLES


@pytest.fixture(autouse=True)
def files(cli):
    write_worked_files()


def test_golf_with_gaps_filled_loses_humidity_and_the_wind_test_under_sunny(cli):
    cli("optimize", "grown.py", "--fill-gaps", "-o", "lean.json", "-o", "lean.py")
    lean = load("lean.json")
    assert {feature.name for feature in lean.used_features} == {"Outlook", "Temperature", "Wind"}
    assert lean.n_tests == 3
    assert {change.kind for change in diff(load("pruned.py"), lean).changes} == {"newly answered"}
    assert "any answer will do" in Path("lean.py").read_text()


def test_golf_keeps_its_gaps_and_reports_them(cli):
    report = cli("optimize", "grown.py", "-o", "lean.json").stdout
    assert "Temperature <= 83 AND Outlook = 'Sunny' AND (Humidity <= 65" in report
    assert "Temperature = 82, Outlook = 'Sunny', Humidity = 64" in report
    assert "--fill-gaps" in report
    assert diff(load("grown.py"), load("lean.json")).same


def test_without_o_it_only_reports(cli):
    before = sorted(Path().iterdir())
    assert "add -o" in cli("optimize", "grown.py").stderr
    assert sorted(Path().iterdir()) == before


def test_a_case_has_its_dead_arm_and_its_gap_reported_and_keeps_its_meaning(cli):
    report = cli("optimize", "parcels.sql", "-o", "lean.sql", "--dialect", "sqlite").stdout
    assert "line 5  area = 'south' AND kilos = 1: no row reaches" in report
    assert "= FALSE, area = 'north', kilos = 2.5" in report
    assert "depends on an opaque expression" in report
    lean = Path("lean.sql").read_text()
    assert "express" not in lean and "p." not in lean.partition("*/")[2]
    rows = "('', 'north', 2.5), ('', NULL, 1), ('GLASS', NULL, 1), (NULL, 'south', 1)"
    query = f"WITH t(remark, area, kilos) AS (VALUES {rows}) SELECT {lean} FROM t"
    found = [answer for (answer,) in sqlite3.connect(":memory:").execute(query)]
    assert found == [None, None, "by hand", "post"]


@pytest.mark.parametrize(
    ("sql", "options", "status", "said"),
    [
        ("WHEN x > 1 THEN 1 ELSE 2", (), 0, "No dead branches and no gaps"),
        ("WHEN x > 1 THEN 1 WHEN x > 2 THEN 3 ELSE 2", (), 1, "1 dead branch"),
        ("WHEN x > 5 AND x < 3 THEN 1 ELSE 2", (), 1, "1 dead branch"),
        ("WHEN x > 1 THEN 1 WHEN x <= 1 OR x IS NULL THEN 3 ELSE 2", (), 1, "last branch"),
        ("WHEN x > 1 THEN 1 WHEN x <= 1 OR x IS NULL THEN 2", (), 0, "No dead branches"),
        ("WHEN x > 1 THEN 1 WHEN x <= 1 THEN 2", (), 1, "x = NULL"),
        ("WHEN x > 1 THEN 1 WHEN x <= 1 THEN 2", ("--assume", "x IS NOT NULL"), 0, "No dead"),
        ("WHEN x > 1 THEN 1 WHEN x <= 1 THEN 2", ("--fill-gaps",), 0, "1 gap"),
    ],
)
def test_check(cli, sql, options, status, said):
    Path("case.sql").write_text(f"CASE {sql} END")
    assert said in cli("optimize", "case.sql", "--check", *options, status=status).stdout


def test_check_does_not_pass_what_it_could_not_decide(cli, monkeypatch):
    monkeypatch.setattr("rulegen.linting.findings.Solver", partial(Solver, budget=0))
    save(pigeonholes(6), "hard.json")
    assert "may be dead" in cli("optimize", "hard.json", "--check", status=3).stdout


def test_trace_prints_the_tree_after_each_of_the_chosen_passes(cli):
    chosen = ("--passes", "fill-gaps,identical-leaves", "--fill-gaps")
    report = cli("optimize", "grown.py", *chosen, "--trace").stdout
    traced = [line.split(":")[0] for line in report.splitlines() if line.startswith("After ")]
    assert traced == ["After fill-gaps", "After identical-leaves"]
    assert "if Temperature <= 83:" in report


def test_assume_from_takes_ranges_categories_and_decimals_but_keeps_the_least_value(cli):
    Path("case.sql").write_text(
        "CASE WHEN Outlook = 'Snow' OR Humidity > 96.5 OR Wind IS NULL THEN 1 "
        "WHEN Humidity > 65.5 THEN 2 ELSE 3 END"
    )
    report = cli("optimize", "case.sql", "--assume-from", SAMPLES / "golf.csv", "-o", "a.json")
    assert shape(load("a.json")) == [["Humidity > 65"], 2, 3]
    assert "Humidity BETWEEN 65 AND 96" in report.stdout
    assert "Humidity has whole numbers" in cli("emit", "a.json", "--to", "python").stdout


def test_work_on_a_model_is_repeatable_and_imports_nothing_heavy(cli):
    cli("import", "grown.py", "-o", "grown.json")
    cli("import", "pruned.py", "-o", "pruned.json")
    script = """
import sys
from rulegen.cli.main import main
for words in ("optimize grown.json --fill-gaps", "show grown.json", "diff grown.json pruned.json"):
    try:
        main(words.split())
    except SystemExit:
        pass
assert not {"numpy", "pandas", "sqlglot", "black", "rich"} & set(sys.modules)
"""
    outputs = {
        subprocess.check_output(
            [sys.executable, "-c", script], env=os.environ | {"PYTHONHASHSEED": seed}
        )
        for seed in "123"
    }
    assert len(outputs) == 1 and b"Different" in outputs.pop()


def test_each_hole_between_ranges_has_its_line(cli):
    Path("bands.sql").write_text("CASE\nWHEN kg <= 2 THEN 1\nWHEN kg >= 3 THEN 2\nEND")
    report = cli("optimize", "bands.sql", "--check", status=1).stdout
    assert "line " in report.partition("1 hole between two ranges:")[2]
