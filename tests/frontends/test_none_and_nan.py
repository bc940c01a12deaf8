"""Python tells None from NaN, which pandas puts in a column of any type."""

import itertools
import math
from datetime import date

import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import rulegen
from rulegen import RulegenError
from rulegen.ir.reference import answer
from tests.building import read_python

MISSING = ("x is None", "x == None", "x != x", "pd.isna(x)", "x")
KINDS = {
    "text": (["a", "b", "", "nan"], ["x == 'a'", "x in (None, 'b')", "x not in ('a', '')"]),
    "number": (
        [0.0, 1.0, 7.0, math.inf],
        ["x == 1", "x in (None, 7)", "x is not None and x > 5", "x and x < 5"],
    ),
    "boolean": ([True, False], ["x == True", "x is False", "x in (None, True)"]),
    "date": ([date(2024, 1, 5), date(2020, 1, 1)], ["x == date(2024, 1, 5)"]),
}


def source(tests):
    arms = "".join(f"    if {test}: return {n}\n" for n, test in enumerate(tests, 1))
    imports = "from datetime import date\nimport pandas as pd\n"
    return f"{imports}def decide(row):\n    x = row['x']\n{arms}    return 0\n"


def run(text, cells):
    exec(text, space := {})
    return [space["decide"]({"x": cell}) for cell in cells]


def read(text):
    return read_python(text, "rules.py", None, None)


@st.composite
def functions(draw, kind):
    own = KINDS[kind][1]
    atom = st.sampled_from([*MISSING, *own])
    atom |= atom.map("not ({})".format)
    test = atom | st.builds("({}) {} ({})".format, atom, st.sampled_from(["and", "or"]), atom)
    return source([*draw(st.lists(test, min_size=1, max_size=3)), own[0]])


@pytest.mark.parametrize("kind", KINDS)
@settings(max_examples=40)
@given(data=st.data())
def test_random_functions_answer_and_differ_as_they_run(kind, data):
    cells = [None, math.nan, *KINDS[kind][0]]
    text, other = data.draw(functions(kind)), data.draw(functions(kind))
    model, expected = read(text), run(text, cells)
    assert [answer(model, {"x": cell}) for cell in cells] == expected
    assert run(code := rulegen.emit(model, "python"), cells) == expected
    frame = pd.DataFrame({"x": pd.Series(cells, dtype=object)})
    assert rulegen.predict(model, frame).tolist() == expected
    assert rulegen.diff(model, read(code)).same
    if run(other, cells) != expected:
        assert rulegen.diff(model, read(other)).same is False


TESTS = [
    ["x is None", "x == 'a'"],
    ["x is None", "x != x", "x == 'a'"],
    ["not x", "x == 'a'"],
    ["x is None"],
    ["x is None", "pd.isna(x)"],
]


@pytest.mark.parametrize("tests", TESTS)
def test_a_frame_holds_nan_and_a_file_none(tmp_path, tests):
    model, table = read(text := source(tests)), pa.table({"x": ["a", None, "b"], "y": [1, 2, 3]})
    table.to_pandas().to_csv(tmp_path / "t.csv", index=False)
    for data in (tmp_path / "t.csv", table):
        assert rulegen.predict(model, data).tolist() == run(text, ["a", None, "b"])
    read_back = pd.read_csv(tmp_path / "t.csv")
    expected = run(text, read_back["x"])
    for frame in (read_back, read_back.astype({"x": "category"})):
        assert rulegen.predict(model, frame).tolist() == expected
    other = source(["pd.isna(x)", "x == 'a'"])
    for data, cells in ((read_back, read_back["x"]), (tmp_path / "t.csv", ["a", None, "b"])):
        moved = sum(a != b for a, b in zip(run(text, cells), run(other, cells)))
        for pair in itertools.permutations([model, read(other)]):
            assert rulegen.diff(*pair, data=data).effect.moved == moved


@pytest.mark.parametrize("tests", [["x is None", "x < 5"], ["x is None", "x > 5"], ["x", "x == 0"]])
def test_nan_among_numbers_in_a_table(tests):
    model, cells = read(text := source(tests)), [1.0, math.nan, 7.0, None]
    assert rulegen.predict(model, pa.table({"x": cells})).tolist() == run(text, cells)
    assert rulegen.predict(model, pd.DataFrame({"x": cells[:3]})).tolist() == run(text, cells[:3])


@pytest.mark.parametrize("tests", TESTS)
def test_every_target_keeps_them_apart(tmp_path, tests):
    model = read(source(tests))
    for suffix, language in (("py", "python"), ("js", "javascript")):
        (tmp_path / f"r.{suffix}").write_text(rulegen.emit(model, language))
    (tmp_path / "r.sql").write_text(rulegen.emit(model, "sql", dialect="duckdb"))
    assert rulegen.verify(model, [*tmp_path.glob("r.*")]).ok
    frame = pd.DataFrame({"x": pd.Series(["a", None, math.nan], dtype=object)})
    assert rulegen.verify(model, [tmp_path / "r.py", tmp_path / "r.js"], data=frame).ok
    assert rulegen.diff(model, tmp_path / "r.sql").same


def test_the_example_of_a_difference_is_nan():
    first, second = (read(source([test, "x == 'a'"])) for test in ("x is None", "pd.isna(x)"))
    (change,) = rulegen.diff(first, second).changes
    assert math.isnan(change.example["x"])


def test_where_none_would_raise_it_is_read_as_nan():
    model = read(source(["x != x", "x < 5"]))
    assert [answer(model, {"x": cell}) for cell in (None, math.nan, 1.0)] == [1, 1, 2]


@pytest.mark.parametrize("default, same", [("'a'", True), ("LOW", True), ("'b'", None), ("", None)])
def test_rows_that_lack_a_column_are_not_proved_alike(default, same):
    text = "LOW = 'a'\ndef decide(row):\n return 1 if row.get('x', {}) == 'a' else 0"
    assert rulegen.diff(read(text.format("'a'")), read(text.format(default))).same is same


@pytest.mark.parametrize("test", ["isinstance(x, str)", "type(x) is float", "(x or 'a') == 'a'"])
def test_other_ways_to_look_for_nan_are_refused(test):
    with pytest.raises(RulegenError, match="not supported"):
        read(source([test]))
