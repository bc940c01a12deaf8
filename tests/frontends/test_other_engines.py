"""SQL for Oracle, Redshift, ClickHouse and Trino is read with each engine's own meaning."""

import pytest

import rulegen
from rulegen.ir.reference import answer


@pytest.fixture
def load(tmp_path):
    def read(text, dialect):
        (file := tmp_path / "rules.sql").write_text(f"SELECT {text} AS band FROM t")
        return rulegen.load(file, dialect=dialect)

    return read


def case(test):
    return f"CASE WHEN {test} THEN 1 ELSE 0 END"


@pytest.mark.parametrize(
    ("dialect", "one", "other", "same"),
    [
        ("oracle", case("s = '' OR x > 1"), case("X > 1"), True),
        ("oracle", case("s NOT IN ('a', '') OR x > 1"), case("x > 1"), True),
        ("oracle", "CASE WHEN x > 1 THEN 'a' ELSE '' END", "CASE WHEN x > 1 THEN 'a' END", True),
        ("oracle", case("d > DATE '2024-01-05'"), case("NOT d <= DATE '2024-01-05'"), True),
        ("oracle", "DECODE(x, NULL, 1, 0)", case("x IS NULL"), True),
        ("oracle", "DECODE(s, '', 1, 0)", case("s IS NULL"), True),
        ("oracle", "DECODE(x, 2, 1, -3, 1, 0)", case("x IN (2, -3)"), True),
        ("oracle", "DECODE(s, 'a', 1, 'b', 2)", "DECODE(s, 'b', 2, 'a', 1, NULL)", True),
        ("oracle", "DECODE(x, NULL, 1, 0)", "CASE x WHEN NULL THEN 1 ELSE 0 END", False),
        # They differ on a column of CHAR(5).
        ("oracle", "DECODE(s, 'a', 1, 0)", case("s = 'a'"), None),
        ("oracle", case("TRIM(s) IS NULL"), case("s IS NULL"), False),
        ("redshift", case("s = 'a' AND s <> 'b'"), case("\"S\" = 'a'"), True),
        ("redshift", case("s = 'a' AND s = 'a '"), case("1 = 0"), False),
        ("redshift", case("s = 'a' AND s NOT LIKE 'a'"), case("1 = 0"), False),
        ("clickhouse", case("x NOT IN (1, NULL)"), case("1 = 0"), False),
        ("clickhouse", case("toYear(d) > 1"), case("toYear(D) > 1"), False),
        ("clickhouse", case("a > b"), case("NOT a <= b"), False),
        ("trino", case("a > b"), case("NOT a <= b"), False),
        ("trino", case("x > 1"), case("NOT x <= 1"), False),
        ("trino", case("x > 1 AND x > 2"), case('"X" > 2'), True),
    ],
)
def test_what_is_proved_the_same(load, dialect, one, other, same):
    assert rulegen.diff(load(one, dialect), load(other, dialect)).same is same


def test_a_decode_may_nest_and_go_to_another_engine(load):
    model = load("DECODE(x, 1, 'one', NULL, DECODE(y, 2, 'two'), 'rest')", "oracle")
    rows = [(1.0, 0.0), (None, 2.0), (None, 3.0), (5.0, 2.0)]
    assert [answer(model, {"X": x, "Y": y}) for x, y in rows] == ["one", "two", None, "rest"]
    assert '"X" = 1' in rulegen.emit(model, "sql", dialect="duckdb")


@pytest.mark.parametrize("text", ["x, 1, 'a', 2", "x, 1, NULL, 2", "x, y, 1", "x, 1, 1, '2', 2"])
def test_a_decode_that_converts_its_values_is_not_taken_for_a_case(load, text):
    with pytest.raises(rulegen.RulegenError, match="holds no CASE"):
        load(f"DECODE({text})", "oracle")


def test_lint_finds_a_dead_arm_of_a_decode_and_leaves_it(cli, tmp_path):
    (file := tmp_path / "a.sql").write_text(text := "SELECT decode(x, 1, 'a', 1, 'b', 'c') FROM t")
    assert "dead-branch" in cli("lint", file, "--dialect", "oracle", "--fix", status=1).output
    assert file.read_text() == text


def test_redshift_text_is_not_ported_as_an_exact_test(load):
    with pytest.raises(rulegen.RulegenError, match="s = 'a'"):
        rulegen.emit(load(case("s = 'a'"), "redshift"), "python")


@pytest.mark.parametrize("dialect", ["oracle", "redshift"])
def test_writing_is_refused_by_name(load, dialect):
    with pytest.raises(rulegen.RulegenError, match=f"(?i)reads {dialect} SQL, but cannot write"):
        rulegen.emit(load(case("x > 1"), dialect), "sql", dialect=dialect)
