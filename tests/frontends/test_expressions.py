"""Answers that are expressions, and the source spans of branches."""

import duckdb
import pytest

import rulegen
from rulegen.ir.serialize import decode, encode
from tests.building import read_python, read_sql

CASE = """CASE WHEN qty > 10 THEN o.price * 2 WHEN qty > 20 THEN 0.5
WHEN qty > 5 THEN price * 2 WHEN qty > 1 THEN price ELSE 0 END"""
ROWS = "(VALUES (30, 7), (6, 7), (2, 7), (0, 7), (NULL, 7)) AS o(qty, {})"


def test_computed_answers_are_optimised_and_keep_their_values_and_type():
    model = decode(encode(read_sql(f"SELECT {CASE} FROM orders o", "q.sql", "duckdb", None)))
    lean = rulegen.optimize(model)
    assert (lean.n_leaves, rulegen.diff(model, lean).same) == (3, True)
    sql = rulegen.emit(model, "sql", dialect="duckdb", rename={"price": "net price"})
    before = duckdb.sql(f"SELECT {CASE} FROM {ROWS.format('price')}")
    after = duckdb.sql(f"""SELECT {sql} FROM {ROWS.format('"net price"')}""")
    assert (after.fetchall(), after.types) == (before.fetchall(), before.types)


def test_a_column_is_not_the_text_of_its_name():
    column, text = (
        read_sql(f"CASE WHEN qty > 1 THEN {answer} END", "q.sql", None, None)
        for answer in ("price", "'price'")
    )
    assert rulegen.diff(column, text).same is False
    assert "price" in rulegen.show(column) and "'price'" not in rulegen.show(column)


@pytest.mark.parametrize(
    "use",
    [
        lambda model: rulegen.emit(model, "python"),
        lambda model: rulegen.predict(model, duckdb.sql("SELECT 1 AS qty").df()),
        lambda model: rulegen.predict(model, database="duckdb://", query="SELECT 1 AS qty"),
    ],
)
def test_what_cannot_compute_an_answer_refuses_it_by_name(use):
    with pytest.raises(rulegen.RulegenError, match=r"answer with price \* 2"):
        use(read_sql(f"SELECT {CASE} FROM orders o", "q.sql", "duckdb", None))


def sources(model, text):
    lines = text.splitlines(keepends=True)

    def offset(line, column):
        return sum(map(len, lines[: line - 1])) + column - 1

    spans = (node.span for node in model.tree.nodes if node.span)
    return [text[offset(s.line, s.column) : offset(s.end_line, s.end_column)] for s in spans]


def test_sql_spans_point_into_the_file_past_any_jinja():
    text = (
        "{{ config(a=1) }}\r\nselect {{ x }}, case when é > 1\r\n then 'a' else 'b' end as c from t"
    )
    assert sources(read_sql(text, "m.sql", None, None), text) == [
        "when é > 1\r\n then 'a'",
        "else 'b'",
    ]


def test_python_spans():
    text = (
        "def f(x):\n    if x == 'é': return 1\n    elif x == 'b':\n        return 2\n    return 3\n"
    )
    assert sources(read_python(text, "f.py", None, None), text) == [
        "if x == 'é': return 1",
        "elif x == 'b':\n        return 2",
        "3",
    ]
