"""Values that rules work out from columns give one answer on every target."""

import itertools
import math
import sqlite3

import duckdb
import numpy as np
import pandas as pd
import pytest

import rulegen
from rulegen.ir.reference import answer
from rulegen.ir.schema import Feature
from rulegen.ir.serialize import decode, encode
from rulegen.syntax.dialects import DIALECTS
from rulegen.targets.targets import find_target
from tests.building import read_python, read_sql
from tests.servers import ALL_ENGINES

PYTHON = """
def decide(w, h, tier):
    tier = tier.lower()
    bmi = w / h**2
    if (tier == "gold") & (bmi < 25): return 1
    if w - (h - 1) * -2 > 110 or abs(-w) < h: return 2
    if bmi >= 30: return 3
    return 4
"""
SQL = """CASE WHEN lower(tier) = 'gold' AND w / h IS NULL THEN 1 WHEN w / h > 40 THEN 2
WHEN w * 0.5 - h <= 29 THEN 3 ELSE 4 END"""
VALUES = [None, 0.0, 1.0, 60.0, 100.0, 120.0], [None, 0.0, 1.5, 2.0], [None, "GOLD", "gold", "x"]
ROWS = [dict(zip(("w", "h", "tier"), each)) for each in itertools.product(*VALUES)]


def in_duckdb(sql, rows):
    with duckdb.connect() as connection:
        connection.execute("CREATE TABLE t (w DOUBLE, h DOUBLE, tier TEXT)")
        connection.executemany("INSERT INTO t VALUES ($w, $h, $tier)", rows)
        return [value for (value,) in connection.execute(f"SELECT {sql} FROM t").fetchall()]


def in_code(model, suffix, rows, folder):
    rulegen.save(model, path := folder / f"rules{suffix}")
    target = find_target("python" if suffix == ".py" else "javascript")
    return target.run(path, "decide", rows)


def test_python_rules(tmp_path):
    model = decode(encode(read_python(PYTHON, "r.py", None, None)))
    expected = [answer(model, row) for row in ROWS]
    exec(PYTHON, source := {})
    whole = [(row, e) for row, e in zip(ROWS, expected) if None not in row.values() and row["h"]]
    assert [source["decide"](**row) for row, _ in whole] == [e for _, e in whole]
    assert set(expected) == {1, 2, 3, 4}
    assert list(rulegen.predict(model, pd.DataFrame(ROWS))) == expected
    assert in_code(model, ".py", ROWS, tmp_path) == expected
    assert in_code(model, ".mjs", ROWS, tmp_path) == expected
    assert in_duckdb(rulegen.emit(model, "sql", dialect="duckdb"), ROWS) == expected
    sql = rulegen.emit(model, "sql", dialect="sqlite")
    query = f"SELECT {sql} FROM (SELECT :w w, :h h, :tier tier)"
    connection = sqlite3.connect(":memory:")
    assert [connection.execute(query, row).fetchone()[0] for row in ROWS] == expected
    connection.close()
    assert rulegen.diff(model, rulegen.load(tmp_path / "rules.py")).same


def test_sql_rules(tmp_path):
    model = read_sql(SQL, "r.sql", "duckdb", None)
    expected = in_duckdb(SQL, ROWS)
    assert [answer(model, row) for row in ROWS] == expected
    assert list(rulegen.predict(model, pd.DataFrame(ROWS))) == expected
    assert in_code(model, ".mjs", ROWS, tmp_path) == expected
    rows = [*ROWS, {"w": math.nan, "h": 1.0, "tier": "gold"}, {"w": 1.0, "h": -0.0, "tier": "x"}]
    assert in_code(model, ".py", rows, tmp_path) == in_duckdb(SQL, rows)
    assert rulegen.diff(model, rulegen.load(tmp_path / "rules.py")).same


def test_verify_runs_the_expressions(tmp_path):
    model = read_python(PYTHON, "r.py", None, None)
    paths = [tmp_path / name for name in ("r.py", "r.mjs", "r.sql")]
    pd.DataFrame(ROWS).to_csv(tmp_path / "rows.csv", index=False)
    for path in paths:
        rulegen.save(model, path, dialect="duckdb")
        assert rulegen.verify(model, path, data=tmp_path / "rows.csv").ok
    paths[0].write_text(paths[0].read_text().replace("text.lower()", "text"))
    assert not rulegen.verify(model, paths[0]).ok


@pytest.mark.parametrize("dialect", [None, "sqlite", "duckdb", "postgres", "mysql", "bigquery"])
def test_emitted_sql_reads_back(dialect):
    text = "CASE WHEN a + b > 1 THEN 1 WHEN trim(s) IN ('x', 'y') THEN 2 WHEN a + b < 0 THEN 3 END"
    model = read_sql(text, "r.sql", dialect, None)
    emitted = rulegen.emit(model, "sql", dialect=dialect or "duckdb")
    assert rulegen.diff(model, read_sql(emitted, "r.sql", None, None)).same, emitted


@pytest.mark.parametrize(
    ("test", "dialect"),
    [("a / b > 1", "postgres"), ("a * 1.1 > 110", "duckdb"), ("lower(s) = 'a'", "sqlite")],
)
def test_what_an_engine_works_out_in_its_own_way_is_refused(test, dialect):
    model = read_sql(f"CASE WHEN {test} THEN 1 ELSE 2 END", "r.sql", dialect, None)
    with pytest.raises(rulegen.RulegenError, match="cannot express"):
        rulegen.emit(model, "python")


def test_bigquery_tells_null_from_nan(tmp_path):
    text = "CASE WHEN w IS NULL THEN 0 WHEN w < 5 THEN 1 WHEN w >= 5 THEN 2 "
    text += "WHEN w IS NOT NULL THEN 3 END"
    model, rows = read_sql(text, "r.sql", "bigquery", None), [None, 1.0, 9.0, math.nan]
    assert in_code(model, ".py", [{"w": w} for w in rows], tmp_path) == [0, 1, 2, 3]


def test_case_and_spacing_are_no_difference():
    one, other = (
        read_sql(f"CASE WHEN {test} THEN 1 ELSE 2 END", "r.sql", None, None)
        for test in (
            "lower(tier) = 'a' AND a/b>1 AND x not like 'A%' AND f(a,-1) != b",
            "LOWER( Tier )='a' AND A / B > 1 AND X NOT  LIKE 'A%' AND F( a, -1 )<>B",
        )
    )
    assert rulegen.diff(one, other).same


def test_bigquery_arms_may_be_reordered_and_columns_respelt():
    texts = (
        "CASE WHEN Kg IS NULL THEN 0 WHEN Kg < 5 THEN 1 WHEN Kg >= 5 THEN 2 END",
        "CASE WHEN kg < 5 THEN 1 WHEN kg >= 5 THEN 2 WHEN kg IS NULL THEN 0 END",
    )
    assert rulegen.diff(*(read_sql(text, "r.sql", "bigquery", None) for text in texts)).same


def test_np_select():
    text = """
def band(df):
    df["ratio"] = df["debt"] / df.income
    tests = [(df["age"] < 18) | ~df["job"].isin(["a", "b"]), df["ratio"].between(0, 0.5)]
    df["band"] = np.select(tests, ["no", "yes"], default="ask")
    return df
"""
    values = itertools.product([10, 30, np.nan], ["a", "c"], [1.0, 9.0], [0.0, 4.0])
    frame = pd.DataFrame(values, columns=["age", "job", "debt", "income"])
    exec(text, source := {"np": np})
    model = read_python(text, "r.py", None, None)
    assert list(rulegen.predict(model, frame)) == list(source["band"](frame.copy())["band"])


def test_methods_and_class_constants():
    text = """
class Risk(Enum):
    LOW = "low"
    HIGH = "high"
class Order:
    LIMIT = 100
    @property
    def risk(self):
        return Risk.HIGH if self.total > self.LIMIT * 2 else Risk.LOW
"""
    model = read_python(text, "r.py", None, None)
    assert [answer(model, {"total": total}) for total in (200, 201)] == ["low", "high"]


@pytest.fixture(scope="module")
def fitted():
    from sklearn.tree import DecisionTreeClassifier

    rows = np.random.RandomState(0).randint(0, 9, (200, 2)).astype(float)
    return rows, DecisionTreeClassifier(max_depth=3, random_state=0).fit(rows, rows.sum(1) // 6)


def test_lists_are_probabilities():
    text = "def score(input):\n  if input[0] <= 1:\n    var0 = [0.25, 0.75]\n"
    text += "  else:\n    var0 = [1.0, 0.0]\n  return var0"
    model = read_python(text, "r.py", None, ["x"])
    assert (model.classes, answer(model, {"x": 0})) == ((0, 1), 1)
    assert [leaf.probabilities for leaf in model.tree.leaf_nodes] == [(0.25, 0.75), (1, 0)]


@pytest.mark.parametrize("options", [{}, {"show_weights": True, "spacing": 1}])
def test_export_text(fitted, options):
    from sklearn.tree import export_text

    rows, tree = fitted
    text = export_text(tree, feature_names=["a b", "c"], **options)
    model = read_python(text, "tree.txt", None, None)
    found = rulegen.predict(model, pd.DataFrame(rows, columns=["a b", "c"]))
    assert list(found) == list(tree.predict(rows))
    with pytest.raises(rulegen.RulegenError, match="larger max_depth"):
        read_python(export_text(tree, max_depth=1), "tree.txt", None, None)
    with pytest.raises(rulegen.RulegenError, match="does not fit"):
        read_python(text[: len(text) // 2], "tree.txt", None, None)


@pytest.mark.parametrize(
    ("tool", "text"),
    [
        ("rpart", "n= 9\n\nnode), split, n, loss, yval, (yprob)\n1) root 9 4 a (0.5 0.5)"),
        ("J48", "wind = weak: go (3.0)\nwind = strong\n|   x <= 2: stay (2.0/1.0)"),
        ("m2cgen", "def add_vectors(a, b): pass\ndef score(input):\n  return add_vectors([], [])"),
        ("Spark", "  If (feature 0 <= 1.5)\n   Predict: 0.0\n  Else (feature 0 > 1.5)"),
    ],
)
def test_other_printed_trees_are_named(tool, text):
    with pytest.raises(rulegen.RulegenError, match=tool):
        read_python(text, "tree.txt", None, None)


WORDS = "silver SİLVER sılver ſilver uk U\u212a strasse Straße STRAẞE élite ÉLITE ﬁrst First"
TEXTS = [*WORDS.split(), "ΟΔΟΣ", "a*[b]?", "a*b", "a\nb", "a😀b", "ab", "uk ", "", None]
TEXT_TESTS = [
    "lower(s) IN ('silver', 'uk')",
    "lower(s) IN ('élite', 'straße')",
    "upper(s) IN ('SILVER', 'STRASSE', 'FIRST', 'ÉLITE')",
    "lower(s) LIKE 's_l%'",
    "upper(s) LIKE '%IR%'",
    "s LIKE 'a_b'",
    "s LIKE 'uk'",
    "s NOT LIKE '%*[b]?%'",
    "s LIKE 'S%e'",
]
TEXT_ROWS = [{"s": text} for text in TEXTS]


def text_rules(test, dialect):
    sql = f"CASE WHEN {test} THEN 1 WHEN NOT ({test}) THEN 2 ELSE 3 END"
    return sql, decode(encode(read_sql(sql, "r.sql", dialect, None)))


@pytest.mark.parametrize("test", [*TEXT_TESTS, "s ILIKE '%SI%'"])
def test_text_functions_give_what_duckdb_gave(test, run_sql, tmp_path):
    sql, model = text_rules(test, "duckdb")
    expected = run_sql("duckdb", sql, [Feature("s", "text")], TEXT_ROWS)
    assert {*expected} == {1, 2, 3}
    assert [answer(model, row) for row in TEXT_ROWS] == expected
    assert list(rulegen.predict(model, pd.DataFrame(TEXT_ROWS))) == expected
    for name in ("rules.py", "rules.mjs"):
        assert in_code(model, name[5:], TEXT_ROWS, tmp_path) == expected
        assert rulegen.verify(model, tmp_path / name).ok
    read_back = rulegen.load(tmp_path / "rules.py")
    assert [answer(read_back, row) for row in TEXT_ROWS] == expected
    assert rulegen.diff(model, read_back).same or "ILIKE" in test  # It comes back as LIKE.


@pytest.mark.parametrize("dialect", ALL_ENGINES)
@pytest.mark.parametrize("source", ["spark", "duckdb"])
def test_every_engine_changes_case_and_matches_alike(source, dialect, database):
    models = [text_rules(test, source)[1] for test in TEXT_TESTS]
    texts = [rulegen.emit(model, "sql", dialect=dialect) for model in models]
    records = database(dialect).evaluate(", ".join(texts), {"s": "text"}, TEXT_ROWS)
    for model, sql, found in zip(models, texts, zip(*records), strict=True):
        assert list(found) == [answer(model, row) for row in TEXT_ROWS], sql


@pytest.mark.parametrize("dialect", DIALECTS)
@pytest.mark.parametrize("source", ["spark", "duckdb"])
@pytest.mark.parametrize("test", TEXT_TESTS)
def test_exact_text_functions_read_back(test, source, dialect):
    _, model = text_rules(test, source)
    read_back = read_sql(rulegen.emit(model, "sql", dialect=dialect), "r.sql", None, None)
    assert [answer(read_back, row) for row in TEXT_ROWS] == [answer(model, x) for x in TEXT_ROWS]
    if dialect in ("sqlite", "postgres", "mysql", "tsql"):  # Elsewhere the name gains quotes.
        assert rulegen.diff(model, read_back).same


@pytest.mark.parametrize("dialect", DIALECTS)
def test_translated_arithmetic_reads_back(dialect):
    model = read_python(PYTHON.replace("tier.lower()", "tier"), "r.py", None, None)
    read_back = read_sql(rulegen.emit(model, "sql", dialect=dialect), "r.sql", None, None)
    assert [answer(read_back, row) for row in ROWS] == [answer(model, row) for row in ROWS]
    assert rulegen.diff(model, read_back).same


@pytest.mark.parametrize(
    ("test", "dialect"),
    [
        ("lower(s) = 'silver'", "postgres"),
        ("lower(s) = 'οδος'", "duckdb"),
        ("s LIKE 'a%'", None),
        ("s LIKE 'a%'", "sqlite"),
        ("s LIKE 'a%'", "mysql"),
        (r"s LIKE 'a\%'", "postgres"),
    ],
)
def test_text_that_an_engine_treats_in_its_own_way_is_refused(test, dialect):
    with pytest.raises(rulegen.RulegenError, match="cannot express"):
        rulegen.emit(text_rules(test, dialect)[1], "python")


def test_like_without_a_dialect_asks_for_one():
    with pytest.raises(rulegen.RulegenError, match="written for, with dialect="):
        rulegen.emit(text_rules("s LIKE '%ad%'", None)[1], "python")
    assert rulegen.emit(text_rules("s LIKE '%ad%'", "postgres")[1], "python")


def test_a_final_sigma_is_refused_in_sql(tmp_path):
    model = read_python("def f(s):\n  return s.lower() == 'οδος'", "r.py", None, None)
    assert in_code(model, ".mjs", [{"s": "ΟΔΟΣ"}], tmp_path) == [True]
    with pytest.raises(rulegen.RulegenError, match=r"cannot be given the expression lower\(s\)"):
        rulegen.emit(model, "sql", dialect="duckdb")


def test_python_tests_of_part_of_a_text(tmp_path):
    text = """
WORDS = ["bus", "van"]
def kind(name: str, code):
    assert code >= 0
    if code == 0:
        message = f"No code for {name}"
        raise ValueError(message)
    if any(word in name.lower() for word in WORDS): return 1
    if name.startswith(("a", "b")) and "z" not in name: return 2
    if name.strip().endswith("x"): return 3
    return 4
"""
    model = read_python(text, "r.py", None, None)
    exec(text, source := {})
    rows = [{"name": name, "code": 1} for name in ("A BUS", "ab", "abz", "zx ", "", "vanx")]
    expected = [source["kind"](**row) for row in rows]
    assert [answer(model, row) for row in rows] == expected == [1, 2, 4, 3, 4, 1]
    assert list(rulegen.predict(model, pd.DataFrame(rows))) == expected
    assert in_code(model, ".mjs", rows, tmp_path) == expected
    assert [answer(model, {"name": "ab", "code": code}) for code in (-1, 0)] == [None, None]
    with pytest.raises(rulegen.RulegenError, match="not supported"):
        read_python("def f(row):\n  return 1 if 'a' in row else 2", "r.py", None, None)


@pytest.mark.parametrize(
    ("python", "sql", "dialect", "exceptions"),
    [
        (
            "s.lower() == 'silver'",
            "lower(s) = 'silver'",
            "duckdb",
            ["lower(s) meets a letter such as İ"],
        ),
        (
            "s.upper() == 'STRASSE'",
            "upper(s) = 'STRASSE'",
            "duckdb",
            ["upper(s) meets a letter such as ß"],
        ),
        ("s.lower() == 'silver'", "lower(s) = 'silver'", "spark", []),
        ("s.lower() == 'gold'", "lower(s) = 'gold'", "duckdb", []),
        (
            "s.lower() == 'gold'",
            "lower(s) = 'gold'",
            "sqlite",
            ["python and sqlite work out lower(s) differently"],
        ),
        ("a / b < 1", "a / b < 1", "duckdb", ["a / b divides by zero"]),
        ("a / 2 < 1", "a / 2 < 1", "duckdb", []),
    ],
)
def test_diff_names_the_rows_on_which_two_languages_compute_differently(
    python, sql, dialect, exceptions
):
    first = read_python(f"def f(s, a, b):\n  return 1 if {python} else 2", "r.py", None, None)
    second = read_sql(f"CASE WHEN {sql} THEN 1 ELSE 2 END", "r.sql", dialect, None)
    result = rulegen.diff(first, second)
    verdict, *notes = " ".join(str(result).split()).split(". ")
    assert result.same is (None if exceptions else True)
    assert verdict.startswith("Undecided" if exceptions else "Same") and "budget" not in verdict
    assert notes == [f"The two may differ where {each}." for each in exceptions]
