"""Mistakes in arms that rows still reach, copies that have drifted, and repeats."""

import json
import random

import pytest

import rulegen
from tests.linting.test_any_type import COLUMNS, table_of
from tests.linting.test_command import write
from tests.linting.test_findings import case, lint, places  # noqa: F401

# ruff: noqa: F811

DIALECTS = [None, "postgres", "duckdb", "sqlite", "snowflake", "bigquery"]


@pytest.mark.parametrize("dialect", [*DIALECTS, "mysql", "tsql"])
@pytest.mark.parametrize(
    "test",
    [
        "x IN (0, NULL)",
        "lower(t) IN ('a', NULL)",
        "x = 0 OR x = NULL",
        "y = 1 OR x NOT IN (0, NULL)",
        "y = 1 OR NULL <> x",
        "{{ column }} IN (0, NULL)",
    ],
)
def test_a_comparison_with_null(lint, dialect, test):
    result = lint(case("z > 1", test), dialect)
    assert places(result) == [(3, "null-comparison", "error")]
    assert "jinja" not in result.findings[0].message


def test_a_comparison_with_null_that_changes_no_answer_is_a_note(lint):
    assert places(lint(case("x IS NULL", "x IN (0, NULL)"))) == [(3, "null-comparison", "note")]
    assert places(lint(case("x NOT IN (0, NULL)"))) == [(2, "dead-branch", "error")]
    assert places(lint(case("x IS NULL OR t IN ('null', 'a')"))) == []


@pytest.mark.parametrize("dialect", DIALECTS)
@pytest.mark.parametrize(
    "test",
    [
        "x <> 'a' OR x <> 'b'",
        "y > 1 AND (x != 1 OR z = 2 OR x != 2)",
        "x NOT IN ('a', 'b') OR NOT x = 'c'",
        "x <> '' OR x IS NOT NULL",
        "x NOT LIKE 'a%' OR x NOT LIKE 'b%'",
        "x > 5 OR x < 10",
    ],
)
def test_an_or_that_every_value_passes(lint, dialect, test):
    nan_fails = dialect == "bigquery" and "< 10" in test
    assert places(lint(case(test), dialect)) == [(2, "always-true", "error")] * (not nan_fails)


@pytest.mark.parametrize("dialect", [None, "postgres", "mysql"])
@pytest.mark.parametrize(
    "test",
    [
        "x <> 'a' OR y <> 'b'",
        "a.x <> 'a' OR b.x <> 'b'",
        "x <> 'a' OR x IS NULL",
        "x < 5 OR x >= 5",
        "x < 5 OR x > 10",
        "x NOT IN ('a', 'b') OR x NOT IN ('b', 'c')",
        "x NOT LIKE '%a%' OR x NOT LIKE '%b%'",
        "x <> '1' OR x <> '01'",
        "x <> '9:00' OR x <> '09:00'",
    ],
)
def test_an_or_that_some_value_may_fail(lint, dialect, test):
    assert not lint(case(test), dialect).errors


@pytest.mark.parametrize("dialect", [*DIALECTS, "mysql"])
@pytest.mark.parametrize(
    ("first", "second", "value"),
    [
        ("x IN ('a', 'b')", "x IN ('b', 'c')", "x = 'b'"),
        ("x = 2", "x = 1 OR x = 2", "x = 2"),
        ("x IN (1, 2) AND y > 0", "x IN (2, 3) AND y > 5", "x = 2"),
        ("x LIKE 'a%' OR x LIKE 'b%'", "x LIKE 'b%' OR x LIKE 'c%'", "x LIKE 'b%'"),
    ],
)
def test_a_value_that_two_arms_list(lint, dialect, first, second, value):
    result = lint(case(first, second), dialect)
    assert places(result) == [(3, "listed-twice", "error")]
    assert f"lists {value} in vain" in result.findings[0].message
    assert places(lint(case(first, second).replace("THEN 3", "THEN 2"), dialect)) == []


@pytest.mark.parametrize(
    "tests",
    [
        ("x = 'a' AND y > 1", "x IN ('a', 'b')"),
        ("x IN (1, 2)", "x NOT IN (2, 3)"),
        ("x = 2", "x BETWEEN 1 AND 3"),
        ("a.x IN (1, 2)", "b.x IN (2, 3)"),
    ],
)
def test_a_value_that_still_reaches_its_arm(lint, tests):
    assert places(lint(case(*tests))) == []


@pytest.mark.parametrize(
    ("dialect", "kind", "values"), [x[:3] for x in COLUMNS if x[0] in ("sqlite", "duckdb")]
)
def test_these_errors_hold_for_any_type(database, lint, dialect, kind, values):
    engine, chance = database(dialect), random.Random(kind)
    table = table_of(engine, kind, values)
    for _ in range(8):
        a, b, c = (f"'{value}'" for value in chance.sample(values, 3))
        either = f"x <> {a} OR x <> {b}"
        if lint(case(either), dialect).errors:
            assert not engine.query(f"SELECT n FROM {table} WHERE NOT ({either})")
        text = case(f"x IN ({a}, {b})", f"x IN ({b}, {c})")
        assert [each.line for each in lint(text, dialect).errors] == [3]
        assert {*engine.query(f"SELECT {text} FROM {table} WHERE x = {b}")} == {(2,)}


REGION = """SELECT CASE
WHEN country IN ('DE', 'FR', 'IT') THEN 'EU'
WHEN country IN ('US', 'CA') THEN 'NA'
ELSE 'other' END AS region FROM t"""


def test_copies_that_have_drifted(cli):
    write("a.sql", REGION.replace("'CA'", "'CA', 'MX'"))
    write("b.sql", REGION)
    write("c.sql", REGION.replace("'DE', 'FR', 'IT'", "'IT', 'DE', 'FR'"))
    write("d.sql", REGION.replace("country", "origin"))
    assert cli("lint", ".").stdout.splitlines()[:-1] == [
        "a.sql:1: note drifted-copy: This is a near copy of b.sql:1 and 1 other, but for "
        "country = 'MX' it gives 'NA', not 'other'."
    ]
    write("pyproject.toml", '[tool.rulegen.lint]\nignore = ["drifted-copy"]')
    assert rulegen.lint(".").suppressed == 1


def test_two_columns_of_one_file_are_meant_to_differ(lint):
    other = REGION.replace("'CA'", "'CA', 'MX'")
    assert places(lint(f"{REGION};\n{other.replace('region', 'zone')}")) == []
    assert places(lint(f"{REGION} UNION\n{other}")) == [(5, "drifted-copy", "note")]


def test_a_repeated_pattern_is_reported_once(cli):
    for number in range(49):
        write(f"m{number:02}.sql", "\n" * number + case(f"c{number} IN (0, NULL)"))
    write("other.sql", case("x > 1", "x > 2"))
    first, second, summary = cli("lint", ".", status=1).stdout.splitlines()
    assert "occurs 49 times, also at m01.sql:3, m02.sql:4" in first and "42 more" in first
    assert second.startswith("other.sql:3") and "50 errors" in summary
    assert cli("lint", ".", "--format", "github", status=1).stdout.count("::error") == 2
    found = json.loads(cli("lint", ".", "--format", "json", status=1).stdout)["findings"]
    assert [each["repeats"] for each in found] == [49] * 49 + [1]


def test_arms_that_one_arm_hides_are_one_pattern(lint):
    assert "occurs 3 times" in str(lint(case("x > 1", "x > 2", "x > 3", "x = 9")))


def test_jinja_stands_for_one_value_only_until_its_variable_is_set(lint):
    arms = "CASE WHEN {{{{ a }}}} > 1 THEN 1 {} WHEN {{{{a}}}} > 2 THEN 2 END"
    assert lint(arms.format("{% set b = 2 %}")).errors
    for statement in ("{% set a = b %}", "{% do a.pop() %}", "{% set a %}b{% endset %}"):
        assert not lint(arms.format(statement.replace("b{%", "{{ b }}{%") + " + 0")).errors
