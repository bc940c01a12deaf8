import hashlib
import os
import re
import subprocess
import sys
from pathlib import Path

import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings

import rulegen
from rulegen.syntax.dialects import DIALECTS
from tests.reporting.support import CREDIT, PARCELS, balanced, data_of, from_sql, header, section
from tests.scoring import additive_models, rows_for
from tests.strategies import every_row, trees


@pytest.fixture
def models(cli, full, small):
    rulegen.save(full, "full.json")
    rulegen.save(small, "small.json")


def test_the_same_bytes_from_the_api_and_from_the_command_under_any_hash_seed(models, full, small):
    expected = rulegen.report(small, "api.html", against=full, data=CREDIT).encode()
    assert Path("api.html").read_bytes() == expected
    words = ["report", "small.json", "--against", "full.json", "--data", CREDIT, "-o", "r.html"]
    for seed in "12":
        environment = os.environ | {"PYTHONHASHSEED": seed}
        subprocess.run([sys.executable, "-m", "rulegen", *words], env=environment, check=True)
        assert Path("r.html").read_bytes() == expected


def test_the_fingerprints_are_those_of_the_model_files(models, cli):
    cli("report", "small.json", "--against", "full.json", "-o", "r.html")
    new, old = (
        hashlib.sha256(Path(f"{x}.json").read_bytes()).hexdigest() for x in ("small", "full")
    )
    signed = section(Path("r.html").read_text("utf-8"), "sign-off")
    assert f"These rules {new} The earlier rules {old}" in signed


@pytest.mark.parametrize("optimize", [True, False])
def test_the_code_is_what_emit_writes(small, optimize):
    expected = [
        rulegen.emit(small, to, optimize=optimize)
        for to in ("python", "javascript", "java", "c", "go")
    ]
    expected += [rulegen.emit(small, "sql", dialect=each, optimize=optimize) for each in DIALECTS]
    listings = data_of(rulegen.report(small, optimize=optimize))["listings"]
    assert [each["code"] for each in listings] == expected
    untested = [each["title"] for each in listings if "Untested" in each["note"]]
    assert untested == [each.title for each in DIALECTS.values() if not each.runs]


def test_a_large_tree_has_sql_in_the_named_dialect_only():
    tree = balanced(600)
    *_, sql = data_of(rulegen.report(tree))["listings"]
    assert "--dialect" in sql["note"]
    *_, go, sql = data_of(rulegen.report(tree, dialect="duckdb"))["listings"]
    assert sql["code"] == rulegen.emit(tree, "sql", dialect="duckdb")
    assert not go["code"] and "--to go" in go["note"]


def test_the_diff_is_laid_out_and_all_lists_the_whole_of_it(full, small):
    unpruned = rulegen.train(CREDIT, target="Status", prune="none", max_depth=10)
    result = rulegen.diff(unpruned, small, data=CREDIT)
    short, whole = (
        rulegen.report(small, against=unpruned, data=CREDIT, all=each) for each in (False, True)
    )
    assert f"Different {result.effect.moved:,} of 4,454 rows changed" in header(short)
    assert "more, which --all lists" in section(short, "changes")
    changes = section(whole, "changes")
    assert result.text().splitlines()[0] in changes
    assert "--all lists" not in changes and len(changes) > 3 * len(section(short, "changes"))
    assert "Same" in header(rulegen.report(rulegen.optimize(full), against=full))


def test_what_each_pass_removed(tmp_path):
    passes = section(rulegen.report(from_sql(tmp_path, PARCELS)), "passes")
    assert "to 3 rules" in passes
    assert "line 3 zone = 'home' AND kilos < 1: no row reaches this branch 2 1" in passes


def test_assumptions_and_overrides_are_at_the_top(small, tmp_path):
    policy = tmp_path / "policy.toml"
    policy.write_text('[[override]]\nwhen = "Age < 21"\nanswer = "refer"\nreason = "Too young"\n')
    page = rulegen.report(rulegen.optimize(rulegen.override(small, policy), assume="Age >= 18"))
    assert "Assumes Age >= 18." in header(page)
    assert "Override: Too young. The answer is refer when Age < 21." in header(page)
    assert "4,454 rows, before overrides" in header(page)
    assert data_of(page)["rules"][0]["override"] == "Too young"


def test_data_without_labels_gives_coverage_alone(small, tmp_path):
    rows = pd.read_csv(CREDIT).drop(columns="Status")[:200]
    rows.to_csv(tmp_path / "new.csv", index=False)
    for data in (rows, pl.from_pandas(rows), tmp_path / "new.csv"):
        page = rulegen.report(small, data=data)
        assert "name its label with --target" in header(page)
        assert sum(rule["figures"][-2][1] for rule in data_of(page)["rules"]) == 200


def test_integer_rules_with_data_on_standard_input(cli):
    Path("old.sql").write_text("CASE WHEN kilos > 2 OR zone = 'far' THEN 9 ELSE 5 END")
    Path("new.sql").write_text("CASE WHEN kilos > 3 THEN 9 ELSE 5 END")
    rows = "order,kilos,zone,fee\nA1,1,near,5\nA2,3,near,9\nA3,4,far,9\nA4,2,near,5\n"
    words = ["report", "new.sql", "--against", "old.sql", "--data", "-", "--target", "fee"]
    for task, score in (
        ("classification", "Accuracy on rows of unknown history 75.0%"),
        ("regression", "RMSE on rows of unknown history 2 "),
    ):
        cli(*words, "--id", "order", "--task", task, "--title", "Fees", "-o", "r.html", stdin=rows)
        page = Path("r.html").read_text("utf-8")
        assert header(page).startswith("Fees ")
        assert score in header(page)
        assert f"the {score.split()[0]} was".lower() in section(page, "changes").lower()
        assert "Ids A2" in section(page, "changes")


@settings(max_examples=15)
@given(additive_models())
def test_any_additive_model_gets_a_report_with_its_score(model):
    rows = pd.DataFrame(rows_for(model, 20)).assign(label=model.classes[0] if model.classes else 1)
    page = rulegen.report(model, data=rows, target="label", dialect="sqlite")
    assert re.search("(Accuracy|RMSE|AUC) on rows of unknown history", header(page))


def test_counts_that_an_edit_made_stale_are_left_out(models):
    Path("small.json").write_text(Path("small.json").read_text().replace("88.5", "188.5"))
    edited = rulegen.load("small.json")
    page = rulegen.report(edited, data=CREDIT)
    assert "Figures from training are left out" in header(page) and "In training" not in page
    counts = pd.Series(rulegen.predict(edited, CREDIT, output="rule")).value_counts()
    assert {x["id"]: x["figures"][0][1] for x in data_of(page)["rules"]} == counts.to_dict()


@settings(max_examples=25)
@given(trees(size=5), trees(size=5))
def test_any_tree_gets_a_report_that_accounts_for_every_row(tree, earlier):
    rows = pd.DataFrame(every_row(tree, earlier)[::7][:50]).assign(label="a")
    data = data_of(rulegen.report(tree, against=earlier, data=rows, dialect="sqlite"))
    for view in data["views"]:
        assert sum(int(x["figures"][0]) for x in view["lines"] if "answer" in x) == len(rows)
    assert sum(bool(rule["id"]) for rule in data["rules"]) == tree.n_rules


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["-o", "small.json"], "end small.json with .html"),
        (["--target", "Status"], "Give it with --data"),
        (["--data", CREDIT, "--target", "Statsu"], "Did you mean 'Status'?"),
        (["--data", CREDIT, "--id", "Age"], "Give --against too"),
        (["--data", CREDIT, "--task", "regression"], "Leave out --task"),
        (["--data", "absent.csv"], "absent.csv"),
        (["--against", "absent.json"], "absent.json"),
    ],
)
def test_bad_input_is_named_and_nothing_is_overwritten(models, cli, words, message):
    Path("r.html").write_text("signed")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert message in cli("report", "small.json", "-o", "r.html", *words, status=2).stderr
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_imported_fractions_may_be_classes(cli):
    Path("r.sql").write_text("CASE WHEN x <= 1 THEN 0.5 ELSE 1.5 END")
    Path("t.csv").write_text("x,y\n1,0.5\n2,1.5\n1,0.5\n2,0.5\n")
    table = ["--data", "t.csv", "--target", "y", "--task", "classification"]
    cli("report", "r.sql", "--against", "r.sql", *table, "-o", "r.html")
    assert "Accuracy on rows of unknown history 75.0%" in header(Path("r.html").read_text("utf-8"))


def test_labels_are_optional_in_a_pipe_and_may_all_be_missing(models, cli):
    rows = pd.read_csv(CREDIT)[:50]
    for table in (rows.drop(columns="Status"), rows.assign(Status=None)):
        cli("report", "small.json", "--data", "-", "-o", "r.html", stdin=table.to_csv(index=False))
        assert "There is no score on standard input" in header(Path("r.html").read_text())
