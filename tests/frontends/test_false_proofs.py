"""Rules that look alike and are not: each is run, to show that it is not."""

import sqlite3

import duckdb
import pytest

import rulegen
from rulegen import RulegenError


def verdicts(tmp_path, old, new, suffix, **options):
    """Of the two files, and of two folders that hold them."""
    for name, text in (("old", old), ("new", new)):
        (tmp_path / name).mkdir()
        (tmp_path / name / f"rules.{suffix}").write_text(text)
    sides = [tmp_path / name for name in ("old", "new")]
    files = [side / f"rules.{suffix}" for side in sides]
    return [rulegen.diff(*each, **options).same for each in (files, sides)]


def function(parameters, *tests, before="", between="pass"):
    arms = f"\n    {between}\n".join(f"    if {test}: return 1" for test in tests)
    return f"{before}\ndef decide({parameters}):\n{arms}\n    return 0\n"


def run(text, *arguments):
    exec(text, space := {})
    return space["decide"](*arguments)


HIGH, LOW = {"x": 5}, {"x": 0}


@pytest.mark.parametrize(
    "old, new, arguments",
    [
        (function("a, b", "a['x'] > 1"), function("a, b", "b['x'] > 1"), (HIGH, LOW)),
        (function("a, b", "a['x'] > 1"), function("a, b", "a['x'] > 1 < b['x']"), (HIGH, LOW)),
        (function("a, x", "x > 1"), function("a, x", "a['x'] > 1"), (HIGH, 0)),
        (function("x, y=5", "x > y"), function("x, y=6", "x > y"), (6,)),
        (function("x", "x"), function("x", "x == 1"), (2,)),
    ],
)
def test_functions_that_differ(tmp_path, old, new, arguments):
    assert run(old, *arguments) != run(new, *arguments)
    assert True not in verdicts(tmp_path, old, new, "py")


CHANGED_CONSTANTS = [
    "S = ['a']\nT = S\nT.append('b')",
    "S = ['a']\nlist.append(S, 'b')",
    "S = ['a']\nfrom keyword import kwlist as S",
    "S = ['a']\ntry:\n from keyword import kwlist as S\nexcept ImportError: pass",
    "S = ['a']\nfrom re import *",
]


@pytest.mark.parametrize("before", CHANGED_CONSTANTS)
def test_a_name_that_may_change_is_no_constant(tmp_path, before):
    (path := tmp_path / "a.py").write_text(function("x", "x == 'a'", "x in S", before=before))
    assert not rulegen.lint(path).findings
    with pytest.raises(RulegenError, match="`S` is not supported"):
        rulegen.load(path)


@pytest.mark.parametrize(
    "text, arguments",
    [
        (function("a, b", "a['x'] > 1", "b['x'] > 2"), (LOW, HIGH)),
        (function("a", "a['x'] > 1", "a['x'] > 2", between="a = a['n']"), (LOW | {"n": HIGH},)),
        (function("a", "a['x'] > 1", "a['x'] > 2", between="_ = a.update(x=5)"), (dict(LOW),)),
        (function("x", "x is True", "x == True"), (1,)),
        (function("x", "x == '' or x is None", "not x"), (0,)),
    ],
)
def test_live_arms_of_a_function_are_not_reported(tmp_path, text, arguments):
    second_arm = "return 2".join(text.rsplit("return 1", 1))
    assert run(second_arm, *arguments) == 2
    (tmp_path / "a.py").write_text(text)
    assert not rulegen.lint(tmp_path / "a.py").findings


def query(test, source="t"):
    return f"SELECT CASE WHEN {test} THEN 1 ELSE 0 END AS r FROM {source}"


def test_a_card_minds_which_table_a_column_is_from(tmp_path):
    card = "SELECT 1 + CASE WHEN {}.x > 1 THEN 5 ELSE 0 END AS r FROM o JOIN c ON TRUE"
    assert verdicts(tmp_path, card.format("o"), card.format("c"), "sql") == [False, False]


def test_a_bare_column_is_not_equal_to_one(tmp_path):
    old, new = (query(test, "(SELECT 2 AS x)") for test in ("x", "x = 1"))
    engine = sqlite3.connect(":memory:")
    assert engine.execute(old).fetchall() != engine.execute(new).fetchall()
    assert verdicts(tmp_path, old, new, "sql", dialect="sqlite") == [None, None]


def test_a_change_around_the_case_is_pointed_out(tmp_path, caplog):
    old, new = (query("x > 1", f"(SELECT {name} AS x FROM t) s") for name in "ab")
    verdicts(tmp_path, old, new, "sql")
    assert "queries around the CASEs differ" in caplog.text


@pytest.mark.parametrize("call", ["nextval('s')", "random()", "abs(uuid_short())", "random(1, 5)"])
def test_a_call_that_changes_hides_nothing(tmp_path, call):
    (path := tmp_path / "a.sql").write_text(query(f"{call} > 1 THEN 1 WHEN {call} > 2"))
    assert not rulegen.lint(path, dialect="postgres").findings


@pytest.mark.parametrize(
    "short, long",
    [
        ("x::int", "cast(x AS int)"),
        ("-t.x::decimal(4, 1) * 2", "-CAST(t.x AS DECIMAL(4,1)) * 2"),
        ("abs(x::int)::text::int", "cast(cast(abs(cast(x as int)) as text) as int)"),
        ("(x + 1)::int + '2'::int", "cast((x + 1) as int) + cast('2' as int)"),
    ],
)
def test_two_spellings_of_a_cast(tmp_path, short, long):
    old, new = (query(f"{x} > 1", "(VALUES (1.6), (-1.6), (0.2)) t(x)") for x in (short, long))
    assert verdicts(tmp_path, old, new, "sql", dialect="duckdb") == [True, True]
    code = rulegen.emit(
        rulegen.load(tmp_path / "old/rules.sql", dialect="duckdb"), "sql", dialect="duckdb"
    )
    again = f"SELECT {code} FROM (VALUES (1.6), (-1.6), (0.2)) t(x)"
    assert duckdb.sql(again).fetchall() == duckdb.sql(old).fetchall()


def test_expressions_that_may_be_equal_are_undecided(tmp_path):
    old, new = query("x::int > 1"), query("x::bigint > 1")
    assert verdicts(tmp_path, old, new, "sql") == [None, None]
