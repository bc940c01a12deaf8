"""What `lint` reads, and what it says of it."""

import itertools
import sqlite3

import duckdb
import pytest
from hypothesis import given
from hypothesis import strategies as st

import rulegen


@pytest.fixture
def lint(tmp_path):
    def run(text, dialect=None, name="rules.sql", **options):
        (tmp_path / name).write_text(text)
        return rulegen.lint(tmp_path / name, dialect=dialect, **options)

    return run


def case(*tests, rest="ELSE 0"):
    """The arm on line n answers n."""
    arms = "".join(f"WHEN {test} THEN {line}\n" for line, test in enumerate(tests, 2))
    return f"CASE\n{arms}{rest} END"


def places(result):
    assert not result.skipped
    return [(each.line, each.code, each.severity) for each in result.findings]


DEAD_THIRD_LINE = [(3, "dead-branch", "error")]


@pytest.mark.parametrize(
    "around",
    [
        "select sum({}) from t",
        "select cast({} as int), 1 from t",
        "select 1 from t where {} = 1",
        "select case when b then 1 + {} end",
        "select case when ({}) = 1 then 1 end",
        "select case when b then {} else 0 end",
        "select ( {{% if a %}} ( {{% else %}} ( {{% endif %}} {} ))",
        "select {{{{ total('{}', {{'a': {{'b': '}}}}'}}}}) }}}} from t",
        "{{% if a %}} case when b then 1 end {{% else %}} {} {{% endif %}}",
        "select 1; call f({})",
        "create function f() as $body$ select {} $body$",
    ],
)
def test_a_case_is_checked_wherever_it_stands(lint, around):
    result = lint(around.format(case("x > 1", "x > 2")), "postgres")
    assert places(result) == DEAD_THIRD_LINE
    assert result.checked == 1 + around.count("case")


@pytest.mark.parametrize(
    ("dialect", "first", "second"),
    [
        (None, "a / b > 1", "A/B > 2"),
        (None, "lower(t) IN ('a', 'b')", "LOWER( t ) = 'a'"),
        (None, "lower(t) = 'a'", "t = 'A'"),
        (None, "t LIKE '%ad%'", "t LIKE 'paid ad%'"),
        ("duckdb", "t LIKE '%SURG'", "t IN ('CSURG', 'VSURG')"),
        ("bigquery", "starts_with(t, 'ab')", "t LIKE 'abc%'"),
        ("duckdb", "trim(lower(t)) LIKE 'a%'", "lower(trim(t)) = 'ab'"),
        ("postgres", "x > :'limit'::int", "x > :'limit'::int AND y > 1"),
        (None, "`end` > 1", "`end` > 2"),
        (None, r"t <> 'it\'s'", "t = 'a'"),
        (None, "t NOT LIKE 'ab%'", "t LIKE 'b%'"),
        ("postgres", "t ILIKE '%AD%'", "t LIKE 'Ads%'"),
        ("bigquery", "t BETWEEN 'A00' AND 'B99'", "t BETWEEN 'A10' AND 'A20'"),
        (None, "d >= '2024-01-01'", "d > '2024-06-01'"),
        (None, "substr(c, 1, 3) BETWEEN '140' AND '172'", "substr(c, 1, 3) = '150'"),
        (None, "a >= b", "b < a"),
        (None, "a.id > 1 AND b.id > 1", "a.id > 2 AND b.id > 2"),
        (None, "x > (SELECT max(y) FROM u)", "x > (select MAX(y) from u)"),
        (None, "(SELECT max(y) FROM u) > 1", "(SELECT max(y) FROM u) > 2"),
        (None, "TRUE", "x > 1"),
        (None, "{{ col }} > 1", "{{col}} > 2"),
        (None, "t = '{{ var(\"a\") }}'", "t = '{{ var(\"a\") }}' AND x > 1"),
        ("snowflake", "t LIKE ANY ('%a%', '%b%')", "t LIKE 'ab%'"),
        ("tsql", "t IN ('a', 'b')", "t = 'b'"),
        ("bigquery", "kg IS NOT NULL", "kg > 5"),
    ],
)
def test_an_arm_that_an_earlier_one_hides(lint, dialect, first, second):
    result = lint(case(first, second), dialect)
    assert places(result)[:1] == DEAD_THIRD_LINE
    assert "the arm on line 2, with a different answer" in result.findings[0].message


@pytest.mark.parametrize(
    ("dialect", "first", "second"),
    [
        (None, "t LIKE '%SURG'", "t IN ('CSURG', 'VSURG')"),
        (None, "t BETWEEN 'A00' AND 'B99'", "t BETWEEN 'A10' AND 'A20'"),
        ("mysql", "t = 'a'", "t = 'A'"),
    ],
)
def test_an_arm_that_is_hidden_only_in_plain_text_is_a_note(lint, dialect, first, second):
    assert places(lint(case(first, second), dialect)) == [(3, "dead-branch", "note")]


@pytest.mark.parametrize(
    ("dialect", "tests"),
    [
        (None, ("t LIKE 'paid ad%'", "t LIKE '%ad%'")),
        (None, ("t LIKE 'a_'", "t LIKE 'a%'")),
        (None, (r"t LIKE 'a\%'", r"t LIKE 'a\b'")),
        ("sqlite", ("lower(t) LIKE 'A%'",)),
        ("mysql", ("lower(t) = 'A'",)),
        ("mysql", ("BINARY t = 'a'", "BINARY t = 'A'")),
        (None, ("x > '10'", "x > '9'")),
        ("postgres", ("t < 'a'", "t < 'B'")),
        (None, ("rand() < 0.5", "rand() < 0.2")),
        (None, ("x > ?", "x > ?")),
        (None, ("x > %s", "x > %s")),
        (None, ("t = '{{ a }}' AND t = 'b'", "t = '{{ b }}'")),
        (None, ("{% if a %} x > 1 {% else %} x > 9 {% endif %}",) * 2),
        ("bigquery", ("kg IS NULL", "kg < 5", "kg >= 5", "kg IS NOT NULL AND z")),
    ],
)
def test_arms_that_rows_can_reach(lint, dialect, tests):
    assert places(lint(case(*tests), dialect)) == []


@pytest.mark.parametrize(
    "test", ["lower(t) LIKE 'A%'", "trim(upper(t)) = 'a'", "x > 5 AND x < 3", "x = NULL"]
)
def test_a_condition_that_is_never_true(lint, test):
    (finding,) = lint(case("y > 1", test)).errors
    assert (finding.line, finding.message) == (3, "This arm's condition is never true.")


def test_an_arm_that_is_never_true_is_a_note_if_the_else_answers_alike(lint):
    text = "CASE x WHEN 1 THEN 'a' WHEN NULL THEN NULL END,\nCASE x WHEN NULL THEN 0 ELSE 1 END"
    assert places(lint(text)) == [(1, "dead-branch", "note"), (2, "dead-branch", "error")]


def test_an_arm_that_is_switched_off_is_no_error(lint):
    assert places(lint(case("1 = 0 AND x > 1"))) == [(2, "dead-branch", "note")]
    text = "DEBUG = False\ndef f(x):\n  if DEBUG and x > 1: return 1\n  return 2\n"
    assert places(lint(text, name="a.py")) == []


def test_only_the_arms_that_are_needed_are_named(lint):
    (finding,) = lint(case("y > 0", "x < 5", "z = 1", "x >= 5", "x = 1 OR x = 7")).findings
    assert "the arms on lines 3 and 5," in finding.message
    (finding,) = lint("CASE WHEN x > 5 THEN\nCASE WHEN x < 1 THEN 1 ELSE 2 END END").findings
    assert "contradicts the arm on line 1" in finding.message


def test_an_arm_with_the_same_answer_is_a_note(lint):
    text = "CASE WHEN y IS NULL THEN 0\nWHEN x > 1 THEN a*2\nWHEN x > 2 THEN A * 2 END"
    assert places(lint(text)) == [(3, "dead-branch", "note")]


def test_jinja_branches_do_not_hide_one_another(lint):
    text = """CASE {% if a %} WHEN x > 1 THEN 1 ELSE 5 {% else %}
        WHEN x > 2 THEN 2
        WHEN x > 3 THEN 3 ELSE 6 {% endif %} END,
    CASE {% for v in a %} WHEN {{ v }} THEN 1 {% endfor %}
         {% for v in b %} WHEN {{ v }} THEN 2 {% endfor %} END"""
    assert places(lint(text)) == DEAD_THIRD_LINE


def test_each_hole_is_a_finding(lint):
    result = lint(case("x <= 2", "x BETWEEN 3 AND 9", "x > 10", rest=""), "snowflake")
    assert places(result) == [(3, "hole", "note"), (4, "hole", "error")]
    assert "x = 2.5, between the arms on lines 2 and 3" in result.findings[0].message
    assert "x = 10, between the arms on lines 3 and 4" in result.findings[1].message


@pytest.mark.parametrize(
    ("tests", "severity", "example"),
    [
        (("d < '2024-03-01'", "d > '2024-03-01'"), "error", "d = DATE '2024-03-01'"),
        (
            ("date(t) <= '2024-02-28'", "date(t) >= '2024-03-01' AND date(t) < '2025-01-01'"),
            "error",
            "date(t) = DATE '2024-02-29'",
        ),
        (("d <= '2024-01-31'", "d >= '2024-02-01'"), "note", "d = TIMESTAMP '2024-01-31"),
        (("r < 0.5", "r >= 0.6"), "error", "r = 0.5,"),
        (("r <= 24.9", "r >= 25"), "note", "r = 24.95,"),
        (("z IN ('a', 'b') AND x < 2", "z = 'a' AND x > 2"), "error", "x = 2 where z = 'a',"),
        (("x < 2", "z = 'a' AND x > 2"), "error", "x = 2 where z = 'a',"),
        (("x < 10", "x BETWEEN 20 AND 29", "x > 29"), "error", "x = 10,"),
        (("c BETWEEN 100 AND 120", "c BETWEEN 900 AND 910", "c = 911"), "note", "c = 121,"),
    ],
)
def test_a_hole_has_its_lines_and_an_example(lint, tests, severity, example):
    (finding,) = lint(case(*tests, rest="")).findings
    assert (finding.code, finding.severity) == ("hole", severity)
    assert example in finding.message and "lines 2 and 3" in finding.message


@pytest.mark.parametrize(
    "text",
    [
        case("d < '2024-03-01'", "d = '2024-03-01'", "d > '2024-03-01'", rest=""),
        case("z = 'a' AND x < 2", "z = 'b' AND x > 2", rest=""),
        case("x = 2", "x >= 3", rest=""),
        case("x < 2", "x > 2", rest="ELSE NULL"),
        f"count(DISTINCT {case('x < 2', 'x > 2', rest='')})",
        case("x = 1", "x = 3", rest=""),
        case("x < 2", "x >= 2", rest=""),
        case("x < 2", "x > 2", "x IS NOT NULL", rest=""),
        "CASE WHEN x < 2 THEN 1 WHEN x > 2 THEN 1 END",
    ],
)
def test_what_is_no_hole(lint, text):
    assert places(lint(text)) == []


def test_a_defensive_else_is_a_note(lint):
    assert places(lint(case("x IS NULL", "x IS NOT NULL"))) == [(4, "dead-else", "note")]


@pytest.mark.parametrize(
    ("dialect", "before"),
    [
        (None, "'a, case when', \"b, case\" /* it's, case */ -- it's, case"),
        ("bigquery", r"'it\'s, case', r'\d', '''it's, case''' # it's, case"),
        ("postgres", r"'\', $a$it's, case$a$ /* a /* b */ it's, case */"),
        ("tsql", "[it's, case], [end], #t"),
        ("snowflake", "a // it's, case"),
        ("mysql", "1--1, 'a, case'"),
    ],
)
def test_quotes_and_comments_between_cases(lint, dialect, before):
    hole = case("t.end < 2", "t.end > 2", rest="")
    text = f"select {before}\n, count( -- a, b\n{hole}), {before}\n, {hole} from t"
    assert places(lint(text, dialect)) == [(9, "hole", "error")]


def test_a_field_of_a_struct_is_not_the_column_of_its_name(lint):
    text = f"select {case('x > 1', 'o.x > 2')}, 'o' /* o */ from t "
    assert (places(lint(text)), places(lint(text + "as o"))) == ([], DEAD_THIRD_LINE)


def test_what_cannot_be_read_is_named(lint):
    result = lint(f"select\nCASE WHEN x > THEN 1 END,\n{case('x > 1')}, (\nCASE WHEN a THEN 1)")
    assert (result.checked, [each.line for each in result.skipped]) == (1, [2, 6])


def test_python(lint):
    text = """
import math
class Pricing:
    def band(self, order):
        size = len(order.items)
        if order.note is None: return "none"
        elif math.isnan(order.note): return "nan"
        elif ready(order): return "a"
        elif ready(order): return "b"
        elif size > 1: return "c"
        elif size > 2: return "d"
def other(path):
    with open(path) as file:
        return file.read()
"""
    result = lint(text, name="pricing.py")
    assert (result.checked, places(result)) == (1, [(11, "dead-branch", "error")])


def test_python_text_tests(lint):
    text = """def kind(name: str):
    if "bus" in name: return 1
    elif name.startswith(("bush", "busy")): return 2
    return 3
"""
    assert places(lint(text, name="kind.py")) == DEAD_THIRD_LINE


def test_monotonicity(lint):
    text = case("Debt > 9", "Debt > 5 AND age < 30", rest="ELSE 4")
    assert places(lint(text, decreasing=["debt"])) == []
    (finding,) = lint(text, increasing=["Debt"]).errors
    low, high = finding.rows
    assert finding.message.startswith("The answer can fall as 'Debt' rises: ")
    assert finding.code == "not-monotonic" and low["Debt"] < high["Debt"]
    with pytest.raises(rulegen.RulegenError, match="Did you mean 'Debt'"):
        lint(text, increasing=["Dept"])


TEXTS = ["", "a", "A", "ab", "Ab", "AB", "b", "ba", "aba", "B", "m", "a_"]
ROWS = list(itertools.product([*TEXTS, None], [None, 0.0, 1.0, float("nan")], [None, 0.0, 1.0]))
SUBJECTS = st.sampled_from(["s", "s", "lower(s)", "upper(s)"])
ORDERS = st.sampled_from(["<", "<=", ">", ">=", "=", "<>"])
NOT, TEXT = st.sampled_from(["", "NOT"]), st.sampled_from(TEXTS)
ATOMS = st.one_of(
    st.builds("{} {} LIKE '{}'".format, SUBJECTS, NOT, st.text("abA%_", min_size=1, max_size=3)),
    st.builds("{} {} '{}'".format, SUBJECTS, ORDERS, TEXT),
    st.builds("{} {} BETWEEN '{}' AND '{}'".format, SUBJECTS, NOT, TEXT, TEXT),
    st.builds("{} IS {} NULL".format, SUBJECTS | st.just("x"), NOT),
    st.builds("{} {} {}".format, st.sampled_from(["x", "x + y"]), ORDERS, st.sampled_from("y1")),
)
SHAPES = st.sampled_from(["{}", "{}", "NOT {}", "{} AND {}", "{} OR {}"])


@pytest.mark.parametrize("dialect", ["sqlite", "duckdb"])
@pytest.mark.parametrize("as_long_lists", [False, True])
def test_no_row_reaches_an_arm_that_is_called_dead(lint, dialect, as_long_lists, monkeypatch):
    if as_long_lists:
        monkeypatch.setattr("rulegen.solver.relations._MOST_PAIRS", 0)
    connection = (sqlite3 if dialect == "sqlite" else duckdb).connect(":memory:")
    connection.execute("CREATE TABLE t (s TEXT, x DOUBLE, y DOUBLE)")
    connection.executemany("INSERT INTO t VALUES (?, ?, ?)", ROWS)

    @given(st.lists(st.builds(str.format, SHAPES, ATOMS, ATOMS), min_size=2, max_size=5))
    def check(tests):
        text = case(*tests, rest=f"ELSE {len(tests) + 2}")
        reached = {line for (line,) in connection.execute(f"SELECT {text} FROM t").fetchall()}
        assert reached.isdisjoint(line for line, _, _ in places(lint(text, dialect)))

    check()
    connection.close()


def test_a_result_that_is_built_in_steps_is_not_rules(lint):
    text = "def f(x):\n  if x > 1: r = 1\n  else: r = 2\n  r = r * x\n  return r\n"
    assert lint(text, name="a.py").checked == 0
