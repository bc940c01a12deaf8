"""`rulegen verify`: right files pass, and planted faults do not."""

import math
import os
import re
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

import rulegen
from rulegen.execute.db.table import connect
from rulegen.ir.builder import leaf
from rulegen.ir.conditions import In, all_of
from rulegen.ir.model import Assumptions
from rulegen.ir.reference import answer
from rulegen.ir.schema import Feature
from rulegen.ir.tree import Stats
from rulegen.ir.values import after, categories, compare
from rulegen.rules.projection import leaf_outputs
from rulegen.verification.rows import RowGenerator
from tests.building import tree_of
from tests.servers import PASSWORD, require
from tests.targets.support import EVERY_KIND, bushy
from tests.targets.test_sql import opaque_tree

FEATURES = [Feature("income", "number"), Feature("home", "text"), Feature("age", "number")]
RENTS = In("home", categories(["rent"], missing=True))
POOR = In("income", compare("<=", 100.5, missing=True))


def counted(bad, good):
    return leaf(int(good > bad), stats=Stats(bad + good, (float(bad), float(good))))


def loans(*more_arms):
    arms = [(all_of([RENTS, POOR]), counted(3, 1)), *more_arms]
    arms += [(In("income", compare(">", 900.25)), counted(2, 1))]
    return tree_of(FEATURES, arms, counted(1, 9), task="classification", classes=(0, 1))


@pytest.fixture
def files(cli):
    require(shutil.which("node"), "node")
    rulegen.save(loans(), "model.json")
    for name in ("a.py", "a.js", "a.sql"):
        rulegen.save(loans(), name, dialect="duckdb")


def test_right_files_pass_and_leave_nothing_behind(cli, files):
    Path("rows.csv").write_text("home,income\nrent,5\nowner,\n")
    before = sorted(os.listdir())
    plain = cli("verify", "model.json", "a.py", "a.js", "a.sql").stdout
    pattern = r"agrees\. ([\d,]+) rows tried, (\d+) of \2 rules reached"
    counts = [int(rows.replace(",", "")) for rows, _ in re.findall(pattern, plain)]
    assert len(counts) == 3
    more = cli("verify", "model.json", "a.py", "a.js", "a.sql", "--data", "rows.csv").stdout
    assert f"{counts[0] + 2:,} rows tried" in more
    assert sorted(os.listdir()) == before


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [
        ("a.py", "> 900.25", ">= 900.25"),
        ("a.js", "> 900.25", ">= 900.25"),
        ("a.sql", "> 900.25", ">= 900.25"),
        ("a.py", "100.5", repr(after(100.5))),
        ("a.js", "100.5", repr(after(100.5))),
        ("a.sql", "100.5", repr(after(100.5))),
        ("a.py", "home is None or ", ""),
        ("a.js", "home === null || ", ""),
        ("a.sql", ' OR "home" IS NULL', ""),
        ("a.sql", ' AND NOT isnan("income")', ""),
        ("a.sql", '"home" =', 'lower("home") ='),
    ],
)
def test_a_planted_fault_is_caught(cli, files, name, old, new):
    rulegen.save(loans(), name, dialect="duckdb", optimize=False)
    text = Path(name).read_text()
    assert old in text
    Path(name).write_text(text.replace(old, new, 1))
    report = cli("verify", "model.json", name, status=1).stdout
    assert "DISAGREES" in report and "income=" in report


@pytest.mark.parametrize("name", ["a.py", "a.js", "a.sql"])
def test_a_stale_file_is_caught_even_if_it_only_has_more_rules(cli, files, name):
    narrow = In("age", compare(">", 71.0) & compare("<", 73.0))
    rulegen.save(loans((narrow, counted(5, 0))), name, dialect="duckdb")
    assert re.search("age=7[12]", cli("verify", "model.json", name, status=1).stdout)


@settings(max_examples=settings().max_examples // 3)
@given(st.integers(), st.randoms(use_true_random=True))
def test_the_rows_show_any_fault_in_one_test_that_any_row_could_show(seed, chance):
    tree = bushy(seed, 12)
    rows = list(RowGenerator(tree, leaf_outputs(tree, "label"), tree.features).test_rows())
    for index in set(range(len(tree.tree.nodes))) - set(tree.tree.leaves):
        first, *others = tree.tree.nodes[index].conditions
        values = first.values
        moved = math.nextafter(values.cuts[0], chance.choice([-1, 2]))
        faulty = chance.choice(
            [replace(values, cuts=(moved,)), values.with_missing(not values.missing)]
        )
        nodes = list(tree.tree.nodes)
        nodes[index] = replace(nodes[index], conditions=(In(first.feature, faulty), *others))
        mutant = tree.with_nodes(tuple(nodes))
        caught = any(answer(tree, row) != answer(mutant, row) for row in rows)
        assert caught != rulegen.diff(tree, mutant).same


@pytest.mark.parametrize(
    "options",
    [
        {"output": "probabilities", "form": "select", "from_table": "s.t", "table_alias": "a"},
        {"output": "rule", "form": "view", "from_table": "t", "name": "v", "module": "commonjs"},
        {"form": "dbt", "rename": {"home": "{{ home }}", "income": "age"}},
        {"form": "where", "label": "1", "flat": True},
    ],
)
def test_the_header_says_how_to_run_every_output_and_form(cli, files, options):
    names = ["a.py", "a.js", "a.sql"]
    for name in names:
        rulegen.save(loans(), name, dialect="sqlite", **options)
    assert rulegen.verify(loans(), names).ok
    other = loans((In("income", compare("<", 0.0)), counted(9, 0)))
    assert not any(file.ok for file in rulegen.verify(other, names).files)


@pytest.mark.parametrize("newline", ["\r\n", "\r"])
def test_files_as_editors_save_them_and_files_with_no_header(cli, files, newline):
    for name in ("a.py", "a.js", "a.sql"):
        Path(name).write_text(Path(name).read_text(), encoding="utf-8-sig", newline=newline)
    Path("own.sql").write_text(
        "-- By hand\nCASE WHEN coalesce(home, 'rent') = 'rent' AND coalesce(income, 0) <= 100.5"
        " OR income > 900.25 THEN 0 ELSE 1 END;\n"
    )
    cli("verify", "model.json", "a.py", "a.js", "a.sql", "own.sql", "--dialect", "sqlite")
    assert (
        "own.sql has no rulegen header" in cli("verify", "model.json", "own.sql", status=2).stderr
    )


def test_only_assumed_rows_are_tried(cli):
    assumed = Assumptions(In("income", compare(">=", 0.0)), (("income", 0),))
    tree = loans().replace(assumptions=assumed)
    rulegen.save(tree, "a.py")
    Path("a.py").write_text(Path("a.py").read_text().replace("100.5", "100.75"))
    assert rulegen.verify(tree, "a.py").ok
    assert not rulegen.verify(loans(), "a.py").ok


def test_data_need_not_hold_a_column_that_is_only_assumed(cli):
    tree = loans().replace(assumptions=Assumptions(In("age", compare(">=", 18.0))))
    rulegen.save(tree, "a.py")
    Path("rows.csv").write_text("home,income\nrent,5\nowner,7\n")
    [plain], [more] = (rulegen.verify(tree, "a.py", data=d).files for d in (None, "rows.csv"))
    assert more.ok and more.rows == plain.rows + 2


def test_an_opaque_test_is_tried_with_each_outcome(cli):
    tree = opaque_tree("note LIKE 'a%'")
    rulegen.save(tree, "a.sql", dialect="sqlite")
    assert rulegen.verify(tree, "a.sql").files[0].rules_reached == 3
    assert rulegen.verify(tree, "a.sql").ok
    assert not rulegen.verify(opaque_tree("note LIKE 'b%'"), "a.sql").ok


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.py", "def decide(:", "DOES NOT RUN. SyntaxError"),
        ("a.py", "import sys; sys.exit(0)", "DOES NOT RUN"),
        ("a.py", "def decide(row): return row['agee']", "fails with KeyError: 'agee'"),
        ("a.js", "export const other = 1;", "it exports no decide"),
        ("a.js", "export function decide() {}", "it returned undefined"),
        ("a.sql", "CASE WHEN", "DOES NOT RUN"),
        ("a.sql", "max(income)", "It gave 1 row"),
    ],
)
def test_a_file_that_does_not_run_fails(cli, files, name, text, message):
    Path(name).write_text(text)
    assert message in cli("verify", "model.json", name, "--dialect=sqlite", status=1).stdout


def test_an_engine_that_is_not_there_is_an_error(cli, files, monkeypatch):
    def refusal(*arguments):
        return cli("verify", "model.json", *arguments, status=2).stderr

    for dialect, message in (("postgres", "--database"), ("snowflake", "cannot connect")):
        rulegen.save(loans(), "b.sql", dialect=dialect)
        assert message in refusal("a.py", "b.sql")
    assert "No file here is sqlite SQL" in refusal("a.sql", "--database", "sqlite://")
    assert "Cannot connect" in refusal("a.sql", "--database", "duckdb:///absent.duckdb")
    assert not Path("absent.duckdb").exists()
    monkeypatch.setenv("PATH", "")
    assert "node is not on the PATH" in refusal("a.js")


@pytest.mark.parametrize("dialect", ["postgres", "mysql", "spark"])
def test_on_a_server(cli, url_of, dialect):
    url = url_of(dialect)
    rulegen.save(EVERY_KIND, "model.json")
    rulegen.save(EVERY_KIND, "a.sql", dialect=dialect, form="view", from_table="absent")
    listing = "SHOW TABLES" if dialect != "postgres" else "SELECT count(*) FROM pg_class"
    with connect(url) as engine:
        before = engine.query(listing)
        assert "9 of 9 rules" in cli("verify", "model.json", "a.sql", "--database", url).stdout
        Path("a.sql").write_text(Path("a.sql").read_text().replace("ELSE", "ELSE ELSE"))
        broken = cli("verify", "model.json", "a.sql", "--database", url, status=1)
        assert PASSWORD not in broken.output and engine.query(listing) == before


def test_a_sqlite_file_is_left_byte_for_byte(cli, files):
    with closing(sqlite3.connect("live.db")) as live:
        live.execute("CREATE TABLE t (income)")
    before = Path("live.db").read_bytes()
    rulegen.save(loans(), "a.sql", dialect="sqlite", form="view", from_table="t")
    cli("verify", "model.json", "a.sql", "--database", "sqlite:///live.db")
    assert Path("live.db").read_bytes() == before


def test_foreign_sql_is_read_as_it_was_for_emitting(cli):
    Path("k.sql").write_text("CASE WHEN x > 1 THEN 'a' ELSE 'c' END")
    cli("emit", "k.sql", "-o", "duck.sql", "-o", "duck.js", "--dialect", "duckdb")
    assert "as duckdb SQL" in cli("verify", "k.sql", "duck.sql", "duck.js").stderr
    cli("verify", "k.sql", "duck.js")
    cli("verify", "k.sql", "duck.sql", "--from-dialect", "standard", status=1)
    cli("emit", "k.sql", "-o", "plain.sql", "--dialect", "duckdb", "--from-dialect", "standard")
    assert "Reading" not in cli("verify", "k.sql", "plain.sql").stderr


@pytest.mark.parametrize(
    ("body", "said"),
    [("raise SystemExit(0)", "fails with SystemExit"), ("import os; os._exit(0)", "DOES NOT RUN")],
)
def test_a_file_that_exits_fails_verification(cli, body, said):
    rulegen.save(loans(), "m.json")
    Path("exits.py").write_text(f"def decide(row):\n    {body}\n")
    assert said in cli("verify", "m.json", "exits.py", status=1).stdout
