"""Python is read as it runs, or refused: never as what it was before an edit."""

import ast
import math

import pytest
from jinja2 import Environment, PackageLoader

import rulegen
from rulegen.errors import RulegenError
from rulegen.frontends.python.surroundings import digest, is_helper
from rulegen.ir.reference import answer
from tests.ir.test_format_2 import FOLDER

TREE, CARD, DERIVED = ((FOLDER / f"{x}.txt").read_text() for x in ("tree", "card", "expressions"))
READ_AGE = 'if type(age := row["Age"]) is not float:'


def loaded(tmp_path, text):
    (path := tmp_path / "rules.py").write_text(text)
    return rulegen.load(path)


def test_every_helper_that_is_written_today_is_known():
    class Everything:
        def __contains__(self, name):
            return True

    templates = Environment(loader=PackageLoader("rulegen.templates", "python"))
    for name in ("readers", "derived"):
        code = templates.get_template(f"{name}.py.j2").render(helpers=Everything(), reads=True)
        helpers = ast.parse(code).body
        assert helpers
        assert {x.name: digest(x) for x in helpers if not is_helper(x)} == {}


@pytest.mark.parametrize("text", [TREE, CARD], ids=["tree", "card"])
@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("return nan", "return 0.0"),
        ("if value is None or", "if value == 0 or value is None or"),
        ('text.strip(" ")', "text.lower()"),
        ("import isnan, nan", "import isnan, inf as nan"),
        ("import isnan, nan", "import isnan"),
        ("from math import", "from ours import"),
        ("from numbers import Real", "Real = int"),
        ("from typing import Any", "from typing import Any\nfrom ours import *"),
        ("def _number(", "@cache\ndef _number("),
        ("def decide(", "@staticmethod\ndef decide("),
        ("def _missing(", "def _gone("),
        (READ_AGE, READ_AGE.replace("is not", "is")),
        (READ_AGE, READ_AGE.replace("float", "int")),
        ("_number(age,", "_number(0,"),
        (READ_AGE, f"from ours import _number\n    {READ_AGE}"),
        ('if records == "yes"', 'if row["Records"] == "yes"'),
        ("if age < 21.0", 'if row["Age"] is None or age < 21.0'),
        ("    if age < 21.0", "    print(age := 30.0)\n    if age < 21.0"),
        ("\n\n\ndef _number", "\n    yield\n\n\ndef _number"),
        *(
            ("", ending)
            for ending in (
                "nan = 0.0",
                "float = abs",
                "def isnan(x): return False",
                "def _number(value, column): return 0.0",
                "decide = str",
                "del decide",
                "if True:\n def decide(row): return 'good'",
                "decide.__code__ = (lambda row: 'good').__code__",
                "X = globals().update(nan=0.0)",
                "def reset():\n global nan\n nan = 0.0",
                "import ours\nours.patch(__name__)",
            )
        ),
    ],
)
def test_an_edit_around_the_rules_is_refused_with_its_line(tmp_path, text, old, new):
    edited = text.replace(old, new, 1) if old else f"{text}\n{new}\n"
    assert edited != text
    with pytest.raises(RulegenError, match=r"line \d+"):
        loaded(tmp_path, edited)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ('            row["Price"],\n', ""),
        ('_simple_lower(_text(row["Home"]', '_simple_lower(_trimmed(row["Home"]'),
        ("letter.lower()[0]", "letter"),
    ],
)
def test_an_edit_to_how_a_value_is_derived_is_refused(tmp_path, old, new):
    assert old in DERIVED
    with pytest.raises(RulegenError, match=r"line \d+"):
        loaded(tmp_path, DERIVED.replace(old, new))


@pytest.mark.parametrize(
    "edit",
    [
        lambda text: text.replace("must hold", "should hold").replace("value: Any", "value"),
        lambda text: ast.unparse(ast.parse(text)),
        lambda text: f"{text}\nimport sys\nOWNER = 'risk'\ndef _audit(row): print(row)\n",
        lambda text: f"{text}\nif __name__ == '__main__':\n    nan = 1\n    print(decide({{}}))\n",
    ],
)
def test_an_edit_that_changes_no_answer_is_read(tmp_path, edit):
    assert rulegen.diff(loaded(tmp_path, TREE), loaded(tmp_path, edit(TREE))).same


def test_probabilities_come_back_with_their_overrides(tmp_path):
    code = rulegen.emit(rulegen.load(FOLDER / "tree.json"), "python", output="probabilities")
    assert loaded(tmp_path, code).overrides.n_leaves == 2


@pytest.mark.parametrize("test", ["age is None", "age"])
def test_a_missing_number_is_nan_once_its_helper_has_read_it(tmp_path, test):
    text = TREE.replace("if age < 21.0 and amount > 1000.0", f"if {test}")
    exec(text, space := {})
    model = loaded(tmp_path, text)
    row = dict.fromkeys(model.schema)
    assert answer(model, row) == space["decide"](row)


@pytest.mark.parametrize(
    "ending",
    ["def isnan(x): return x == -1", "decide = cached(decide)", "math.isnan = bool", "import np"],
)
def test_a_name_with_another_meaning_is_refused_in_any_file(tmp_path, ending):
    text = "def decide(x):\n return 1 if isnan(x) or math.isnan(x) or np.isnan(x) else 2\n"
    assert loaded(tmp_path, f"import math, numpy as np\nfrom math import isnan\n{text}")
    with pytest.raises(RulegenError, match="line 3"):
        loaded(tmp_path, text + ending)


@pytest.mark.parametrize(
    "test",
    [
        "x is None",
        "x is not None",
        "x is None or x < 5",
        "x is None or x > 5",
        "x is not None and x > 5",
        "x is not None and not x > 5",
        "x in (None, 1)",
        "x not in (None, 1) and x < 5",
        "x is None or x == math.inf",
        "x is None or x != x",
        "x is not None and x != x",
    ],
)
def test_nan_is_not_none(tmp_path, test):
    text = f"import math\ndef decide(x):\n if {test}: return 'a'\n return 'b'\n"
    exec(text, space := {})
    model = loaded(tmp_path, text)
    exec(code := rulegen.emit(model, "python"), emitted := {})
    for x in (None, math.nan, 1.0, 7.0, math.inf):
        assert answer(model, {"x": x}) == emitted["decide"]({"x": x}) == space["decide"](x), x
    assert rulegen.diff(model, loaded(tmp_path, code)).same
