import contextlib
import itertools
import math
from datetime import date

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import rulegen
from rulegen import RulegenError
from rulegen.ir.reference import answer
from rulegen.ir.validate import validate
from tests.building import read_python
from tests.strategies import SAMPLES

CHEFBOOST = """\
def findDecision(obj): #obj[0]: Ground, dry, obj[1]: Rain, obj[2]: Low temp.
\t# {"feature": "Rain", "instances": 90, "metric_value": 0.3, "depth": 1}
\tif obj[1]<=410.5:
\t\tif obj[0] == ' clay':
\t\t\treturn 1
\t\telif obj[0] == ' sand':
\t\t\treturn 0
\t\telse: return 1
\telif obj[1]>410.5:
\t\tif obj[2]>-3:
\t\t\treturn 0.25
\t\telif obj[2]<=-3:
\t\t\treturn 0.25
\t\telse:
\t\t\treturn 0.25
\telse: return 0.4
"""
EARLY_CHEFBOOST = """\
def findDecision(Sky,Temp.,Temp. (max),class):
 if  Temp. <=83 :
  if  Sky  == 'Rain' :
   if  class  == 'Temp. <= 1' :
    return  'Yes'
  if  Sky  == 'Sunny' :
   return  'Yes'
 if  Temp. >83 :
  if  Temp. (max) >90 :
   return  'No'
"""
ROWS = [
    dict(zip("xycf", values))
    for values in itertools.product(
        [math.nan, -1, 0, 2, 2.5, 3], [math.nan, 0, 7], [None, "a", "b", ""], [None, True, False]
    )
]


def read(text, function=None, feature_names=None):
    tree = read_python(text, "rules.py", function, feature_names)
    validate(tree)
    return tree


def assert_runs_alike(text, rows=ROWS):
    tree, namespace = read(text), {"math": math, "pd": pd}
    exec(text, namespace)
    for row in rows:
        assert answer(tree, row) == namespace["rule"](**row), row
    return tree


ATOMS = st.sampled_from(
    [
        *("x <= 2", "x > 2", "0 < x <= 2.5", "-1 >= x", "x == 0", "x != 3", "x in (0, 2)"),
        *("y < 7", "y >= 0", "math.isnan(y)", "x != x and x != 1", "pd.notna(y) and y != 1"),
        *(
            "c == 'a'",
            "c != 'b'",
            "c in {'a', None}",
            "c not in ['a', 'b']",
            "c is None or c == ''",
        ),
        *("f", "f is False", "f == True", "f is not True", "True"),
    ]
)
TESTS = st.recursive(
    ATOMS,
    lambda inner: (
        st.builds("not ({})".format, inner)
        | st.builds("({}) {} ({})".format, inner, st.sampled_from(["and", "or"]), inner)
    ),
    max_leaves=3,
)


@st.composite
def blocks(draw, verbs, depth=0):
    lines = []
    for _ in range(draw(st.integers(0, 2)) if depth < 3 else 0):
        heads = [f"if {draw(TESTS)}:", *(f"elif {t}:" for t in draw(st.lists(TESTS, max_size=2)))]
        for head in heads + ["else:"] * draw(st.booleans()):
            lines += [head, *("   " + line for line in draw(blocks(verbs, depth + 1)))]
    if draw(st.integers(0, 3)):
        lines.append(f"{draw(st.sampled_from(verbs))} {draw(st.sampled_from([1, 2, 3, None]))}")
    return lines or ["pass"]


def function_of(lines):
    return "def rule(x, y, c, f):\n" + "".join(f"   {line}\n" for line in lines)


@given(blocks(["return"]))
def test_random_functions_answer_as_they_run_and_no_answer_is_copied(lines):
    lines = ["if x == 2.5 and y == 7: return 9", *lines]
    tree = assert_runs_alike(function_of(lines))
    assert tree.n_leaves <= sum("return" in line for line in lines)


@given(blocks(["return", "result =", "result ="]))
def test_random_functions_that_assign_their_result(lines):
    start = ["if x == 2.5 and y == 7: return 9", "result = 0"]
    assert_runs_alike(function_of([*start, *lines, "return result"]))


def test_what_follows_a_fall_through_is_not_copied():
    steps = [f"if row['a{n}'] > 0:\n      if row['b{n}'] > 0: return {n}" for n in range(200)]
    tree = read("def rule(row):\n   " + "\n   ".join([*steps, "return -1"]))
    assert (tree.n_leaves, tree.n_tests, tree.task) == (201, 400, None)


def test_the_forms_that_people_write():
    text = '''
import math
from datetime import date

LIMIT: float = 2.5
NEAR = frozenset({"a", "b"})

def _helper():
    while True: ...

def rule(**row):
    """Docstring."""
    size = float(row["x"])
    small = size < LIMIT
    if row["day"] >= date(2024, 3, 1):
        return "late" if small else "big" if size < math.inf else None
    match row.get("c"):
        case "a" | "b" if not small:
            return "near"
        case None:
            return "none"
        case _:
            pass
    if row["c"] in NEAR or not row["c"]:
        return "short"
    raise ValueError("unexpected")
'''
    days = [date(2024, 2, 29), date(2024, 3, 1)]
    tree = assert_runs_alike(text, [row | {"day": day} for row in ROWS for day in days])
    assert answer(tree, {"x": 0, "c": "z", "day": days[0]}) is None
    assert assert_runs_alike(function_of(["return x > 2 or not f"])).classes == (False, True)


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
@pytest.mark.parametrize("indent", ["\t", "   "])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_chefboost(tmp_path, line_end, indent, encoding):
    path = tmp_path / "rules.txt"
    path.write_text(CHEFBOOST.replace("\t", indent), encoding, newline=line_end)
    tree = rulegen.optimize(rulegen.load(path))
    assert {feature.name for feature in tree.used_features} == {"Ground, dry", "Rain"}
    rows = [(" sand", 410.5), ("sand", 1), (" clay", 1), ("", 411), ("", None), ("", math.nan)]
    answers = [answer(tree, {"Ground, dry": ground, "Rain": rain}) for ground, rain in rows]
    assert answers == [0, 1, 1, 0.25, 0.4, 0.4]
    assert {type(each) for each in answers} == {float}


def test_early_chefboost_keeps_its_names_shape_gaps_and_lines():
    tree = read(EARLY_CHEFBOOST)
    assert [feature.name for feature in tree.features] == ["Temp.", "Sky", "class", "Temp. (max)"]
    assert [tree.tree.nodes[child].line for child in tree.tree.children(0)] == [2, 8, None]
    row = {"Sky": "Rain", "Temp.": 83, "Temp. (max)": 91, "class": "Temp. <= 1"}
    changes = [{}, {"class": "other"}, {"Temp.": 84}, {"Temp.": None}]
    assert [answer(tree, row | change) for change in changes] == ["Yes", None, "No", None]


@pytest.mark.parametrize(
    ("table", "algorithm"), [("golf.csv", "C4.5"), ("golf_players_numeric.csv", "Regression")]
)
def test_what_the_chefboost_package_writes(tmp_path, monkeypatch, table, algorithm):
    chefboost = pytest.importorskip("chefboost.Chefboost")
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    with pd.option_context("future.infer_string", False):
        frame = pd.read_csv(SAMPLES / table).drop(columns="Day", errors="ignore")
        config = {"algorithm": algorithm, "enableParallelism": False}
        chefboost.fit(frame.copy(), config, frame.columns[-1], silent=True)
    path, namespace = tmp_path / "outputs/rules/rules.py", {}
    exec(path.read_text(), namespace)
    tree = rulegen.load(path)
    for row in frame.to_dict("records"):
        assert answer(tree, row) == namespace["findDecision"]([*row.values()])


def test_a_value_may_be_spelt_as_its_column_is():
    assert_runs_alike(function_of(["if c == 'c': return 1", "return 2"]))


def test_a_constant_that_is_set_twice_is_not_trusted():
    text = "LOW = 1\nHIGH = LOW\ndef rule(x, y, c, f):\n  LOW = 3\n  return x > HIGH\n"
    with pytest.raises(RulegenError, match="HIGH"):
        read(text)


def test_positions_without_names():
    text = "def findDecision(obj):\n  if obj[1] > -2: return 'a'\n"
    assert answer(read(text), {"obj[1]": -1}) == "a"
    assert answer(read(text, feature_names=["p", "q"]), {"q": -1}) == "a"
    with pytest.raises(RulegenError, match=r"obj\[1\] has no name"):
        read(text, feature_names=["p"])


def test_choosing_a_function():
    text = "def one(x):\n  return 1\ndef two(x):\n  return 2\n"
    assert answer(read(text, "two"), {}) == 2
    with pytest.raises(RulegenError, match=r"'one', 'two'\. Choose one with function="):
        read(text)


def test_an_arm_that_contradicts_itself_stays_for_the_optimiser_to_report():
    tree = read(function_of(["if x > 5:", "  if x < 3: return 1", "return 2"]))
    assert [node.line for node in tree.tree.nodes[1:]] == [3, 4]
    assert rulegen.optimize(tree).n_tests == 0


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("def findDecision(obj): #obj[0]: a\n", "line 1: .*has no body"),
        ("def findDecision(a,b.):\n", "line 1: .*has no body"),
        ("def f(x):\n  pass\n", "never give an answer"),
        ("x = 1\n", "no function"),
        ("def f(x):\n  for y in x: return 1\n", "line 2: `for y in x"),
        ("def f(x):\n  if x % 2 > 1: return 1\n", r"line 2: `x % 2` is not supported"),
        ("def f(x, y):\n\n  if x == y: return 1\n", "line 3: `x == y`"),
        ("def f(x):\n  if x in 'abc': return 1\n", "line 2: `x in 'abc'`"),
        ("def f(x):\n  if x < 'm': return 1\n", "line 2: .*Only numbers and dates"),
        ("def f(x):\n  if x == 9007199254740993: return 1\n", "line 2: .*float64"),
        ("def f(x):\n  if x == 1: return 1\n  if x == '1': return 2\n", "line 3: 'x' is tested as"),
        ("def f(x):\n  if x: return 1\n  return 'a'\n", "line 3: .*same type as 1 on line 2"),
        ("def f(x):\n  if x is None: x = 0\n  return x > 1\n", "line 2: `x = 0`"),
        ("def f(x):\n  return x\n", "line 2: `x` is not supported"),
        ("def f(x):\n  return x > 1 and 5\n", "line 2: `x > 1 and 5`"),
        ("def f(x):\n  return '\\ud800'\n", "line 2: .*not supported"),
        ("def f(x):\n  return 1e999\n", "line 2: .*finite"),
        ("A = [1]\nA.append(2)\ndef f(x):\n  return x in A\n", "line 4: `A`"),
        ("@twice\ndef f(x):\n  return 1\n", "line 1: `twice`"),
        ("def f(x):\n  return open('ran', 'w')\n", r"line 2: `open\('ran', 'w'\)`"),
        ("def f(x):\n  return " + "not " * 900 + "x\n", "nests"),
        ("def f(x):\n  return " + "(" * 10_000 + "\n", "line 2"),
        ("def f(x):\n if x: return 1\n" + " elif x: return 1\n" * 20_000, "nests"),
        ("def f(a0):\n" + "".join(f" a{n + 1} = a{n} or a{n}\n" for n in range(99)), "1,000 tests"),
    ],
    ids=lambda text: text[:30],
)
def test_refusals_name_file_line_and_construct(cli, tmp_path, text, message):
    (tmp_path / "rules.py").write_text(text)
    with pytest.raises(RulegenError, match=f"^rules.py.*{message}"):
        rulegen.load("rules.py")
    assert not (tmp_path / "ran").exists()


def test_long_functions():
    returns = "".join(f" if x <= {n}: return {n}\n" for n in range(5000))
    assert answer(read(f"def f(x):\n{returns}"), {"x": 4998.5}) == 4999
    chain = "".join(f" elif x == '{n}': return {n}\n" for n in range(1500))
    assert answer(read(f"def f(x):\n if x == '': return 0\n{chain}"), {"x": "1499"}) == 1499


PIECES = [*"()[]{}:,.='\"#\\\0\n\t -é", "if ", "not ", " in ", "obj", "None", "1e400", " is ", "\r"]


@given(st.sampled_from([CHEFBOOST, EARLY_CHEFBOOST]), st.data())
def test_damaged_files_are_read_or_refused(text, data):
    for _ in range(data.draw(st.integers(1, 3))):
        at, cut = data.draw(st.integers(0, len(text))), data.draw(st.integers(0, 8))
        text = text[:at] + data.draw(st.sampled_from(PIECES)) + text[at + cut :]
    with contextlib.suppress(RulegenError):
        read_python(text, "rules.py", None, None)
