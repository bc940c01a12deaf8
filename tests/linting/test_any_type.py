"""Errors, fixes and proofs hold whatever the columns' types, as the engines themselves show."""

import random
from itertools import count

import pandas as pd
import pytest
from hypothesis import settings

import rulegen
from rulegen.errors import RulegenError
from rulegen.ir.serialize import decode, encode
from rulegen.syntax.sql_type_guard import without_guard
from tests.building import read_sql
from tests.linting.test_findings import case

ORDERED = ["{} {order} {a}", "{} {order} {a}", "{} = {a}", "{} <> {a}", "{} BETWEEN {a} AND {b}"]
ORDERED += ["{} IN ({a}, {b})", "{} NOT IN ({a}, {b})", "{} IS NULL", "{a} {order} {}"]
TEXT = [*ORDERED, "{} LIKE {like}", "{} LIKE {like}", "{} NOT LIKE {like}", "lower({}) = {a}"]
TEXT += ["lower({}) LIKE {like}", "upper({}) IS NULL", "substr({}, 1, 2) {order} {a}"]
ILIKE = [*TEXT, "{} ILIKE {like}", "{} ILIKE {like}"]
ENDS = [*ORDERED, "lower({}) IS NULL", "upper({}) IS NULL", "lower({}) {order} '2024-01-02'"]
PATTERNS = ["%C", "%c", "A%", "a%", "%B%", "ABC", "AB_", "%BC", "% ", "1%", "%0", "___", "%"]

LEVELS = ["low", "medium", "high"]
WORDS = ["ABC", "abc", "ABC ", "AB", "b", "C"]
TIMES = ["9:00", "09:00", "09:00:00", "17:00", "10:00"]
SPANS = ["10 days", "2 days", "48 hours", "5 days"]
DAYS = ["2024-01-31", "2024-01-31 00:00:00", "2024-01-31 23:59:59", "2024-02-01", "2024-1-31"]
NUMBERS = ["1", "01", "5", "10", "7"]
RANGES = ["[2024-01-01,)", "(,2024-01-03)", "[2024-01-01,2024-01-03)", "[2024-01-01,2024-01-02]"]
ENUM = "ENUM ('low', 'medium', 'high')"

# Each literal is also a row of the table.
COLUMNS = [
    ("sqlite", "INTEGER", [*NUMBERS, "", "a"], TEXT),
    ("sqlite", "REAL", [*NUMBERS, "1.0"], TEXT),
    ("sqlite", "TEXT COLLATE NOCASE", WORDS, TEXT),
    ("duckdb", ENUM, LEVELS, ILIKE),
    ("duckdb", "TIME", TIMES, ORDERED),
    ("duckdb", "INTERVAL", SPANS, ORDERED),
    ("duckdb", "DATE", DAYS, ORDERED),
    ("duckdb", "INTEGER", [*NUMBERS, "1.2", "4.6"], ORDERED),
    ("duckdb", "BOOLEAN", ["t", "true", "1", "f", "0"], ORDERED),
    ("duckdb", "JSON", ['{"a":1}', '{"a": 1}', "1", '"ABC"'], TEXT),
    ("duckdb", "VARCHAR", WORDS, ILIKE),
    ("postgres", "level", LEVELS, ORDERED),
    ("postgres", "time", TIMES, ORDERED),
    ("postgres", "interval", [*SPANS, "60", "00:01"], ORDERED),
    ("postgres", "date", [*DAYS, "Jan 31 2024", "20240131"], ORDERED),
    ("postgres", "timestamp", DAYS[:4], ORDERED),
    ("postgres", "daterange", [*RANGES, "empty"], ENDS),
    ("postgres", "char(5)", WORDS, ILIKE),
    ("postgres", "jsonb", ['{"a":1}', '{"a": 1}', "1", "1.0", '"ABC"'], ORDERED),
    ("postgres", "uuid", ["a" * 32, "A" * 32, "aaaa-" * 7 + "aaaa", "0" * 32], ORDERED),
    ("mysql", ENUM, LEVELS, TEXT),
    ("mysql", "TIME", TIMES, TEXT),
    ("mysql", "DATE", [*DAYS[:2], *DAYS[3:]], TEXT),
    ("mysql", "INT", NUMBERS, TEXT),
    ("mysql", "VARCHAR(5)", WORDS, TEXT),
    ("mysql", "VARBINARY(5)", WORDS, TEXT),
    ("mysql", "JSON", ['"ABC"', '"abc"', "1", "10"], TEXT),
]
_TABLES = count()


def table_of(engine, kind, values):
    name = f"typed_{next(_TABLES)}"
    if kind == "level":
        engine.query(f"CREATE TYPE pg_temp.{name}_level AS {ENUM}")
        kind = f"pg_temp.{name}_level"
    engine.query(f"CREATE TEMPORARY TABLE {name} (n INTEGER, x {kind})")
    rows = [f"({n}, '{value}')" for n, value in enumerate(values)]
    engine.query(f"INSERT INTO {name} VALUES {', '.join(rows)}, (-1, NULL)")
    return name


def random_arms(chance, subjects, values, shapes):
    few = chance.sample(values, 3)

    def test():
        a, b = (f"'{chance.choice(few)}'" for _ in "ab")
        order, like = chance.choice(["<", "<=", ">", ">="]), f"'{chance.choice(PATTERNS)}'"
        shape = chance.choice(shapes)
        return shape.format(chance.choice(subjects), a=a, b=b, order=order, like=like)

    joins = ["{}", "{}", "{}", "NOT ({})", "{} AND {}", "{} OR {}"]
    return [chance.choice(joins).format(test(), test()) for _ in range(chance.randint(2, 4))]


def check_verdicts(engine, path, chance, tests, source, dialect):
    """The verdicts on one CASE against the engine's results. Gives how many were not guesses."""

    def run(sql):
        return [answer for (answer,) in engine.query(f"SELECT {sql} FROM {source} ORDER BY n")]

    def query(sql):
        return f"SELECT {sql} FROM {source}"

    numbered = case(*tests, rest=f"ELSE {len(tests) + 2}")
    path.write_text(query(numbered))
    result = rulegen.lint(path, dialect=dialect)
    dead = {
        each.line for each in result.findings if each.code.startswith("dead") and not each.guess
    }
    assert not result.skipped and dead.isdisjoint(run(numbered)), numbered

    arms = [f"WHEN {test} THEN {chance.choice('112')}\n" for test in tests]
    alike = f"CASE\n{''.join(arms)}ELSE 0 END"
    path.write_text(query(alike))
    expected, result = run(alike), rulegen.lint(path, dialect=dialect, fix=True)
    assert not result.skipped, alike
    assert run(path.read_text()[len("SELECT ") : -len(f" FROM {source}")]) == expected, alike

    model = read_sql(query(alike), "old.sql", dialect, None)
    if dialect:
        smaller = rulegen.emit(rulegen.optimize(model), "sql", dialect=dialect)
        # Emitted SQLite refuses numbers where it compares with '1', so that arm is left out.
        assert run(without_guard(smaller)) == expected, alike
    edited = f"CASE\n{''.join(chance.sample(arms, len(arms) - chance.randrange(2)))}ELSE 0 END"
    if rulegen.diff(model, read_sql(query(edited), "new.sql", dialect, None)).same:
        assert run(edited) == expected, (alike, edited)
    return len(dead)


@pytest.mark.parametrize(
    ("dialect", "kind", "values", "shapes"), COLUMNS, ids=[f"{x[0]}-{x[1]}" for x in COLUMNS]
)
def test_random_cases(database, tmp_path, dialect, kind, values, shapes):
    engine, chance, proved = database(dialect), random.Random(kind), 0
    table = table_of(engine, kind, values)
    # Standard SQL covers every type, but in it text is case-sensitive.
    is_standard = dialect in ("duckdb", "postgres") and shapes is not ILIKE
    for number in range(max(16, settings().max_examples // 6)):
        tests = random_arms(chance, ["x"], values, shapes)
        named = None if is_standard and number % 4 == 0 else dialect
        proved += check_verdicts(engine, tmp_path / "a.sql", chance, tests, table, named)
    assert proved


@pytest.mark.parametrize("dialect", ["sqlite", "duckdb", "postgres", "mysql"])
@pytest.mark.parametrize("join", ["LEFT JOIN {} USING (id)", "NATURAL LEFT JOIN {}"])
def test_random_cases_after_a_join(database, tmp_path, dialect, join):
    left = "(SELECT 1 AS n, 1 AS id UNION ALL SELECT 2, 2 UNION ALL SELECT 3, 3) AS a"
    source = f"{left} {join.format('(SELECT 1 AS id UNION ALL SELECT 3) AS b')}"
    shapes, chance = ["{} IS NULL", "{} IS NOT NULL", "{} {order} 2", "{} = 2"], random.Random(0)
    for _ in range(max(16, settings().max_examples // 6)):
        tests = random_arms(chance, ["id", "b.id", "b.id", "a.id"], NUMBERS, shapes)
        check_verdicts(database(dialect), tmp_path / "a.sql", chance, tests, source, dialect)


LIVE = [
    ("postgres", "sev >= 'high'", "sev >= 'medium'", "t"),
    ("duckdb", "t >= '17:00'", "t >= '9:00'", "t"),
    ("duckdb", "age > '10 days'", "age > '2 days'", "t"),
    ("postgres", "d < '2024-01-31 23:59:59'", "d = '2024-01-31 00:00:00'", "t"),
    ("postgres", "lower(r) IS NULL", "upper(r) IS NULL", "t"),
    ("postgres", "x LIKE '%C'", "x = 'ABC'", "t"),
    ("mysql", "x LIKE '%C'", "x = 'ABC'", "t"),
    ("mysql", "JSON_VALUE(x, '$.s') = 'a'", "JSON_VALUE(x, '$.s') = 'A'", "t"),
    ("duckdb", "b.id IS NOT NULL", "id > 1", "a LEFT JOIN b USING (id)"),
    ("duckdb", "b.id IS NOT NULL", "id > 1", "a) FROM b"),
    ("postgres", "y > 1", "sev BETWEEN 'low' AND 'high'", "t"),
    ("sqlite", "x = '' OR x < '5'", "x < '10'", "t"),
    ("postgres", "d <> '2024-01-01 00:00:00'", "d = '2024-01-01'", "t"),
    ("duckdb", "n <> '4.6'", "n = '5'", "t"),
    ("postgres", "coalesce(n, '0') <> '00'", "n IS NULL", "t"),
]


@pytest.mark.parametrize(("dialect", "first", "second", "source"), LIVE)
@pytest.mark.parametrize("named", [True, False])
def test_arms_that_look_dead_and_are_not(tmp_path, dialect, first, second, source, named):
    dialect, path = dialect if named else None, tmp_path / "a.sql"

    def query(text):
        return f"{'SELECT (' * source.endswith('FROM b')}SELECT {text} FROM {source}"

    path.write_text(query(case(first, second)))
    assert not rulegen.lint(path, dialect=dialect).errors
    alike = query(case(first, second).replace("THEN 3", "THEN 2"))
    path.write_text(alike)
    result = rulegen.lint(path, dialect=dialect, fix=True)
    assert not (result.errors or result.skipped) and path.read_text() == alike
    old, new = (read_sql(text, "a.sql", dialect, None) for text in (alike, query(case(first))))
    assert not rulegen.diff(old, new).same
    assert not rulegen.diff(rulegen.optimize(old), new).same


def test_a_guess_is_stated(tmp_path):
    (tmp_path / "a.sql").write_text(case("sev >= 'high'", "sev >= 'medium'"))
    (finding,) = rulegen.lint(tmp_path / "a.sql").findings
    assert finding.severity == "note" and "That holds if sev is plain text" in finding.message


@pytest.mark.parametrize("comment", ["/*!50000 AND y > 1 */", "/*M! AND y > 1 */"])
def test_a_comment_that_is_run(tmp_path, comment):
    text = f"CASE WHEN x > 1 {comment} THEN 1 WHEN x > 2 THEN 1 END"
    (tmp_path / "a.sql").write_text(text)
    result = rulegen.lint(tmp_path / "a.sql", dialect="mysql", fix=True)
    assert not (result.findings or result.fixed) and "MariaDB run" in result.skipped[0].reason
    with pytest.raises(RulegenError, match="MariaDB run"):
        read_sql(text, "a.sql", "mysql", None)
    assert read_sql(text, "a.sql", "postgres", None).n_rules == 1


@pytest.mark.parametrize("dialect", [None, "sqlite", "duckdb", "postgres", "mysql", "snowflake"])
@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("x = 'a'", "x = 'a'"),
        ("x IN ('1', '01', 'a')", "x = '01'"),
        ("x IN ('1', '01')", "x = '1'"),
        ("x >= 'high'", "x > 'high'"),
        ("x >= '9:00'", "x = '9:00'"),
        ("x >= '09:00'", "x > '17:00'"),
        ("x < '2024-02-01'", "x <= '2024-01-31 23:59:59'"),
        ("x LIKE '%b'", "x LIKE '%ab'"),
        ("x LIKE '%a%'", "x LIKE 'ba'"),
        ("x > 1", "x BETWEEN 2 AND 3"),
        ("a + b IS NOT NULL", "a + b > 1"),
    ],
)
def test_what_holds_for_every_type_is_an_error_and_is_fixed(tmp_path, dialect, first, second):
    path = tmp_path / "a.sql"
    path.write_text(case(first, second))
    assert [each.line for each in rulegen.lint(path, dialect=dialect).errors] == [3]
    path.write_text(case(first, second).replace("THEN 3", "THEN 2"))
    rulegen.lint(path, dialect=dialect, fix=True)
    assert path.read_text() == case(first)


@pytest.mark.parametrize("dialect", [None, "postgres", "duckdb"])
def test_literals_that_may_be_equal_are_text_in_other_languages(tmp_path, dialect):
    text = "CASE WHEN x = '1' THEN 1 WHEN x IN ('01', '2') THEN 2 WHEN x <> '3' THEN 3 ELSE 4 END"
    model = read_sql(text, "a.sql", dialect, None)
    values = ["1", "01", "2", "001", "3", None]
    assert [*rulegen.predict(model, pd.DataFrame({"x": values}))] == [1, 2, 2, 3, 4, 4]
    (tmp_path / "a.py").write_text(rulegen.emit(model, "python"))
    assert rulegen.diff(model, rulegen.load(tmp_path / "a.py")).same


JOIN = "FROM orders o JOIN customers AS c ON c.id = o.customer"
SELF_JOIN = "FROM shop.orders o, shop.orders c"


@pytest.mark.parametrize(
    "rules",
    [
        "CASE WHEN {} = 'open' THEN 1 ELSE 0 END",
        "CASE WHEN lower({}) LIKE 'o%' THEN 1 ELSE 0 END",
        "CASE WHEN n > 1 THEN {} END",
    ],
)
@pytest.mark.parametrize(
    ("old", "new", "same"),
    [
        (("o.status", JOIN), ("c.status", JOIN), False),
        (("o.status", SELF_JOIN), ("c.status", SELF_JOIN), False),
        (("o.status", ""), ("c.status", ""), False),
        (("status", "FROM orders"), ("c.status", JOIN), False),
        (
            ("status", "FROM a LEFT JOIN c USING (status)"),
            ("c.status", "FROM a LEFT JOIN c USING (status)"),
            False,
        ),
        (("status", "FROM orders"), ("o.status", JOIN), True),
        (("status", JOIN), ("c.status", JOIN), True),
        (("o.status", JOIN), ("x.status", "FROM orders x JOIN customers c ON TRUE"), True),
    ],
)
def test_diff_minds_the_table_of_a_column(rules, old, new, same):
    texts = (f"SELECT {rules.format(name)} AS y {tables}" for name, tables in (old, new))
    first, second = (decode(encode(read_sql(text, "a.sql", "duckdb", None))) for text in texts)
    result = rulegen.diff(first, second)
    assert result.same is same and (same or "c.status" in result.text())


@pytest.mark.parametrize(
    ("old", "new", "same"),
    [
        (("x = 'Y'", "x = 'y'"), ("x IN ('Y', 'y')",), True),
        (("x = '1'", "x = '01'"), ("x IN ('01', '1')",), True),
        (("x LIKE '%a%'", "x LIKE '%ab%'"), ("x LIKE '%a%'",), True),
        (("x = 'abc'",), ("x LIKE 'abc'",), False),
        (("x ILIKE '%c'",), ("lower(x) LIKE '%c'",), False),
    ],
)
def test_diff_knows_what_holds_for_every_type(old, new, same):
    texts = (f"CASE {' '.join(f'WHEN {x} THEN 1' for x in tests)} END" for tests in (old, new))
    assert rulegen.diff(*(read_sql(text, "a.sql", "postgres", None) for text in texts)).same is same


def test_diff_keeps_a_difference_on_a_value_that_only_an_assumption_names():
    old, new = (
        read_sql(f"CASE WHEN lower(x) = 'a' THEN 1 ELSE {n} END", "a.sql", "duckdb", None)
        for n in (2, 3)
    )
    assumed = rulegen.optimize(old, assume="lower(x) IN ('a', 'b')")
    assert rulegen.diff(assumed, new).same is False


def test_a_default_that_a_float32_column_rounds(database, tmp_path):
    engine, tests = database("postgres"), ["coalesce(x, 0.1) <> 0.1", "x IS NULL OR x > 0", "x > 1"]
    table = table_of(engine, "real", ["0.1", "2"])
    for seed in range(4):
        check_verdicts(engine, tmp_path / "a.sql", random.Random(seed), tests, table, "postgres")
