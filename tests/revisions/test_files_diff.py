"""`diff` of two folders, and of files that hold more than one model."""

import itertools
import json
import math
import random
from pathlib import Path

import duckdb
import pandas as pd
import pytest

import rulegen
from rulegen.diffing.widening import widened
from tests.linting.test_command import write
from tests.strategies import SAMPLES

SIZE = "CASE WHEN kg < 10 THEN 'small' WHEN kg < 50 THEN 'medium' ELSE 'large' END"
FLAG = "CASE WHEN zone = 'N' AND paid THEN 1 ELSE 0 END"
QUERY = f"SELECT\n  id,\n  {SIZE} AS size,\n  sum({FLAG}) AS north\nFROM parcels\n"


@pytest.fixture
def diff(cli):
    def run(old, new, name="a.sql", **options):
        for folder, files in (("old", old), ("new", new)):
            Path(folder).mkdir(exist_ok=True)
            for path, text in (files if isinstance(files, dict) else {name: files}).items():
                write(f"{folder}/{path}", text)
        return rulegen.diff("old", "new", **options)

    return run


def statuses(result):
    return [case.status for case in result.cases]


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("kg < 10", "kg <= 10", ["changed", "same"]),
        ("kg < 10", "NOT kg >= 10", ["same", "same"]),
        ("kg", "weight", ["renamed", "same"]),
        ("AS size", "AS band", ["renamed", "same"]),
        ("paid THEN", "paid > THEN", ["same", "undecided"]),
        ("zone = 'N'", "zone = 1", ["same", "undecided"]),
        ("kg", "kg::int", ["undecided", "same"]),
        (f"{SIZE} AS size,", "", ["removed", "same"]),
        ("id,", "CASE WHEN a THEN 1 END AS b,", ["added", "same", "same"]),
        ("FROM parcels", "FROM parcels JOIN b USING (id)", ["same", "same"]),
    ],
)
def test_each_status(diff, cli, old, new, expected):
    result = diff(QUERY, QUERY.replace(old, new))
    assert statuses(result) == expected
    status = 0 if {*expected} == {"same"} else 3 if "undecided" in expected else 1
    found = json.loads(cli("diff", "old", "new", "--json", status=status).stdout)
    assert [(x["file"], x["status"]) for x in found["cases"]] == [("a.sql", x) for x in expected]
    for format in ("text", "markdown", "github"):
        assert "as to a join" in cli("diff", "old", "new", "--format", format, status=status).stdout


def test_a_change_is_put_in_words_at_its_new_line(diff):
    result = diff(QUERY, "-- note\n\n" + QUERY.replace("kg < 10", "kg < 12"))
    assert (result.cases[0].line, result.cases[0].old_line) == (5, 3)
    assert "a.sql:5: changed size" in result.text()
    assert "medium  small  10 ≤ kg < 12" in result.text()
    assert "::warning file=a.sql,line=5," in result.annotations()


def test_changes_outside_the_cases_are_named(diff):
    assert diff(QUERY, QUERY.replace("10", "11")).changed_outside == []
    assert diff(QUERY, QUERY.replace("sum", "max")).changed_outside == ["a.sql"]


def test_rules_are_followed_to_other_lines_and_files(diff):
    swapped = f"SELECT\n  id,\n  sum({FLAG}) AS north,\n  {SIZE} AS size\nFROM parcels\n"
    assert statuses(diff({"a.sql": QUERY}, {"b/c.sql": swapped})) == ["same", "same"]
    result = diff({}, {"b/c.sql": QUERY.replace(SIZE, "size"), "d.sql": f"SELECT {SIZE} size, z"})
    assert [(x.file, x.old_file) for x in result.cases] == [
        ("b/c.sql", "a.sql"),
        ("d.sql", "a.sql"),
    ]
    assert result.same


@pytest.mark.parametrize(
    "query",
    [
        "SELECT {} AS y FROM a UNION ALL SELECT {} AS y FROM b",
        "SELECT {} / {} AS y FROM a",
        "SELECT {} AS y, {} AS z FROM a",
    ],
)
@pytest.mark.parametrize("more", ["", " WHERE id > 0"])
def test_two_cases_that_trade_places(diff, query, more):
    one, other = FLAG, FLAG.replace("'N'", "'S'")
    result = diff(query.format(one, other), query.format(other, one) + more)
    assert statuses(result) == ["changed", "changed"]


def test_what_cannot_be_read_is_undecided_only_if_it_changed(diff):
    broken = "SELECT CASE WHEN x > THEN 1 END AS a"
    assert statuses(diff(broken, broken + " FROM t")) == ["same"]
    assert statuses(diff(QUERY, QUERY + " WHERE a = 'b")) == ["undecided"]
    Path("new/a.sql").write_bytes(b"case \xff")
    assert rulegen.diff("old", "new").same is None
    assert statuses(diff(QUERY, QUERY.replace("END) AS", ") AS")))[-1] != "same"


LOOP = (
    "{% set limit = 5 %}{% set names = ['a'] %}SELECT CASE WHEN x > {{ limit }} THEN {{ f('p') }}\n"
    "{% for name in names %} WHEN t = '{{ name }}' THEN 2 {% endfor %} END AS y"
)


@pytest.mark.parametrize(
    ("old", "new", "status"),
    [
        ("SELECT", "{% set other = 1 %}{% for name in z %}{% endfor %}SELECT", "same"),
        ("{{ f('p') }}", '{{f("p")}}', "same"),
        ("{% for name in names %} WHEN", "  {%for name in names%}\n  when", "same"),
        ("= 5", "= 6", "undecided"),
        ("['a']", "['a', 'b']", "undecided"),
        ("in names", "in others", "undecided"),
        ("SELECT", "{% if a %}{% do names.append('c') %}{% endif %}SELECT", "undecided"),
        ("THEN 2", "THEN 3", "changed"),
    ],
)
def test_jinja(diff, old, new, status):
    result = diff(LOOP, LOOP.replace(old, new))
    assert statuses(result) == [status] and "jinja_" not in result.text() + result.json()


def test_a_loop_is_not_taken_for_one_pass(diff):
    arms = "WHEN x = {{ v }} THEN 1 ", "WHEN x <> {{ v }} THEN 1 ", "WHEN x IS NOT NULL THEN 1 "
    old, new = (f"CASE {{% for v in a %}} {x} {{% endfor %}} END" for x in (arms[1], arms[1] * 2))
    assert diff(old, new).same is None


def test_a_new_name_beside_another_change(diff):
    text = diff(QUERY, QUERY.replace("kg", "weight").replace("50", "60")).text()
    assert "weight in place of kg" in text and "50 ≤ weight < 60" in text
    assert text.count("example") == 1


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("kg FROM {{ ref('t') }}", "t.kg FROM {{ ref('t') }}"),
        ("a.Kg + b.KG FROM a, b", "A.kg + b.kg FROM a, b"),
        ("a.kg FROM a, b", "a.kg WHEN x > 2 AND b.kg > 1 THEN 0 FROM a, b"),
    ],
)
def test_a_column_is_known_with_or_without_its_table(diff, old, new):
    texts = (f"SELECT CASE WHEN x > 1 THEN {x.replace(' FROM', ' END FROM')}" for x in (old, new))
    assert diff(*texts).same


@pytest.mark.parametrize(
    ("dialect", "old", "new", "status"),
    [
        ("bigquery", "a = 1 THEN b", "a = 1 AND b IS NOT NULL THEN b", "same"),
        ("duckdb", "a = 1 THEN b", "a = 1 AND b > 0 THEN b", "changed"),
        ("bigquery", "a THEN b", "a AND (b > 0 OR b <= 0) THEN b", "changed"),
        ("duckdb", "b = 'x' THEN 'x'", "b = 'x' THEN b", "undecided"),
        ("duckdb", "b = 'x' THEN 'y'", "b = 'x' THEN b", "changed"),
        ("duckdb", "a THEN 0", "a THEN cast(0 AS decimal(9, 2))", "undecided"),
        ("duckdb", "a THEN 0", "a THEN cast(1 AS decimal(9, 2))", "changed"),
        ("duckdb", "a > b THEN 0", "a >= b THEN 0", "changed"),
        ("postgres", "a THEN 1", "a = TRUE THEN 1", "same"),
        ("mysql", "a THEN 1", "a = TRUE THEN 1", "undecided"),
    ],
)
def test_edits_that_may_change_nothing(diff, dialect, old, new, status):
    assert statuses(diff(*(f"CASE WHEN {x} END" for x in (old, new)), dialect=dialect)) == [status]


def test_a_change_of_type_is_pointed_out(diff):
    assert "division" in diff(QUERY, QUERY.replace("THEN 1 ", "THEN 1.0 ")).text()


PYTHON = """LIMIT = 10
def band(kg):
    if kg < LIMIT: return "small"
    return "large"
def other(order):
    if len(order.items()) > 1: return 1
    return 2
def points(age):
    score = 500
    if age > 30: score += 20
    return score
"""


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("= 10", "= 11", ["changed", "same", "same"]),
        ("kg < LIMIT", "LIMIT > kg", ["same", "same", "same"]),
        ("def other", "\n# A note.\ndef another", ["same", "renamed", "same"]),
        ("return 1", "return 3", ["same", "changed", "same"]),
        ("    if len", "    assert order\n    if len", ["same", "undecided", "same"]),
        ("    if len", "    order.save()\n    if len", ["same", "undecided", "same"]),
        ("+= 20", "+= 25", ["same", "same", "changed"]),
    ],
)
def test_python(diff, old, new, expected):
    result = diff(PYTHON, PYTHON.replace(old, new), "a.py")
    assert statuses(result) == expected and result.text() and result.annotations()


def test_a_sum_that_rulegen_wrote_is_one_model(diff):
    card = "SELECT 500 + CASE WHEN a > 1 THEN 5 ELSE 0 END + CASE WHEN b > 1 THEN 7 ELSE 0 END AS s"
    texts = []
    for text in (card, card.replace("500", "510")):
        write("card.sql", text)
        texts.append(rulegen.emit(rulegen.load("card.sql"), "sql", dialect="duckdb"))
    result = diff(*texts)
    assert statuses(result) == ["changed"] and result.markdown() and result.annotations()


def test_users_text_stays_text(diff):
    odd = "a\n::error::b | <img src=x> `c` @me 100%"
    new = QUERY.replace("small", odd).replace("size", '"*<b>"')
    result = diff({"a,[x](y).sql": QUERY}, {"a,[x](y).sql": new})
    line, *rest = result.annotations().splitlines()
    assert line.startswith("::warning file=a%2C[x](y).sql,") and "100%25" in line
    assert not any("::" in each for each in rest)
    outside_code = result.markdown().split("``")[::2]
    assert r"\[x\](y)" in outside_code[0] and r"\*\<b\>" in outside_code[0]
    assert not any("<img" in each or "@me" in each for each in outside_code)


def test_settings_and_folders_are_as_for_lint(diff):
    paths = ("legacy/a.sql", "dbt_packages/a.sql", ".hidden/a.sql")
    settings = {"pyproject.toml": '[tool.rulegen.lint]\nexclude = ["legacy"]'}
    assert diff(dict.fromkeys(paths, QUERY), dict.fromkeys(paths, SIZE) | settings).files == 0


WHOLE = "CASE WHEN n BETWEEN 1 AND 5 THEN 'a' END", "CASE WHEN n > 0 AND n < 6 THEN 'a' END"


@pytest.mark.parametrize("around", ["{}", "SELECT max({}) AS a, CASE WHEN z THEN 1 END AS b"])
@pytest.mark.parametrize("dialect", ["standard", "snowflake"])
def test_assumptions(cli, around, dialect):
    for name, text in zip(("old.sql", "new.sql"), WHOLE):
        write(name, around.format(text))
    both = "diff", "old.sql", "new.sql", "--from-dialect", dialect
    cli(*both, status=1)
    assert "assum" in cli(*both, "--decimals", "n", 0).stdout
    cli(*both, "--assume", "n BETWEEN 2 AND 4")
    cli(*both, "--assume", "n >", status=2)
    assert "'m'" in cli(*both, "--decimals", "m", 0, status=2 if around == "{}" else 1).stderr


@pytest.mark.parametrize(
    "around",
    [
        "SELECT sum({}) FROM t",
        "SELECT {0} AS y FROM a UNION ALL SELECT {0} AS y FROM b",
        "SELECT CASE WHEN a THEN {{{{ m() }}}} ELSE {} END AS y",
        "SELECT CASE WHEN a THEN 1 END AS y, max({}) AS z",
    ],
)
def test_two_files_are_read_as_lint_reads_them(cli, around):
    write("old.sql", around.format(SIZE))
    write("new.sql", around.format(SIZE.replace("kg < 10", "10 > kg")))
    cli("diff", "old.sql", "new.sql")
    write("new.sql", around.format(SIZE.replace("10", "11")))
    assert "10 ≤ kg < 11" in cli("diff", "old.sql", "new.sql", status=1).stdout


@pytest.mark.parametrize(
    "arms",
    [
        "WHEN t LIKE '%a%' THEN 1 WHEN t LIKE '%ab%' THEN 1",
        "WHEN t LIKE ANY ('%a%', '%b%') THEN 1 WHEN t LIKE 'ab%' THEN 1",
        "WHEN a >= b THEN 1 WHEN b < a THEN 1",
        "WHEN x > 1 THEN 'a' WHEN x > 2 THEN 'a' ELSE upper(t)",
    ],
)
def test_what_lint_fixes_is_the_same_to_diff(cli, arms):
    for name in ("old.sql", "new.sql"):
        write(name, f"CASE {arms} END")
    assert rulegen.lint("new.sql", fix=True).fixed
    cli("diff", "old.sql", "new.sql")


def test_two_files_with_a_new_name_or_a_new_arm(cli):
    write("old.sql", SIZE)
    write("new.sql", SIZE.replace("kg", "weight"))
    text = cli("diff", "old.sql", "new.sql", status=1).stdout
    assert text.count("\n") == 1 and "weight in place of kg" in text
    write("new.sql", SIZE.replace("ELSE", "WHEN zone = 'N' THEN 'far' ELSE"))
    assert [each.kind for each in rulegen.diff("old.sql", "new.sql").rules.changes] == ["added"]
    write("new.sql", SIZE.replace("'large'", "upper(zone)"))
    assert len(rulegen.diff("old.sql", "new.sql").changes) == 1


def test_bad_arguments(cli):
    write("old/a.txt", "")
    golf = SAMPLES / "emitted" / "golf.json"
    assert "two of a kind" in cli("diff", "old", golf, status=2).stderr
    assert "holds a .sql" in cli("diff", "old", "old", status=2).stderr
    assert "two models" in cli("diff", "old", "old", "--data", golf, status=2).stderr
    assert "Give two" in cli("diff", golf, status=2).stderr


TESTS = ["x < 1", "x <= 1", "x >= 1", "x IS NULL", "x IN (1, 2)", "x > y", "y <= x", "y = 2"]
TESTS += ["t = 'a'", "t LIKE 'a%'", "t LIKE '%b'", "lower(t) = 'ab'", "coalesce(x, 0) < 1"]


def test_verdicts_and_regions_agree_with_duckdb(diff):
    chance, connection, seen = random.Random(0), duckdb.connect(), set()
    numbers = [None, 0.0, 0.5, 1.0, 1.5, 2.0, 3.0]
    rows = itertools.product(numbers, numbers, [None, "a", "ab", "AB", "Ab", "b", "c", "ac", "acb"])
    listed = ", ".join(f"({x}, {y}, {t!r})".replace("None", "NULL") for x, y, t in rows)
    connection.execute(f"CREATE TABLE r AS FROM (VALUES {listed}) v(x, y, t)")

    def arm():
        shape = chance.choice(["{}", "{}", "NOT {}", "{} AND {}", "{} OR {}"])
        return f"WHEN {shape.format(*chance.sample(TESTS, 2))} THEN {chance.choice('112')}"

    for _ in range(60):
        arms = [arm() for _ in range(4)]
        edited = chance.choice([chance.sample(arms, 4), arms[:3], [*arms, arm()]])
        old, new = (f"CASE {' '.join(each)} ELSE 0 END" for each in (arms, edited))
        cases = diff(f"SELECT sum({old})", f"SELECT sum({new})", dialect="duckdb").cases
        query = f"SELECT DISTINCT {old} AS a, {new} AS b FROM r WHERE a <> b"
        moves = set(connection.execute(query).fetchall())
        changes = cases[0].diff.changes if cases and cases[0].diff else []
        assert moves <= {(each.before, each.after) for each in changes}, (old, new)
        seen |= {(case.status, bool(moves)) for case in cases}
    assert {("same", False), ("changed", True)} <= seen


def test_the_rows_are_given_without_the_arms_that_were_not_touched(diff):
    arms = [f"WHEN t LIKE '%k{n}x%' THEN 1" for n in range(40)]
    result = diff(*(f"CASE {' '.join(each)} ELSE 0 END" for each in (arms[:-1], arms)))
    assert result.text().count("LIKE") == 1 and "unless another rule" in result.text()
    assert result.text(None).count("LIKE") == 40


def test_regions_with_fewer_tests_hold_the_same_rows(diff):
    chance, connection = random.Random(1), duckdb.connect()
    listed = "(FROM (VALUES (0), (1), (2), (NULL)) v({}))"
    connection.execute(f"CREATE TABLE r AS FROM {', '.join(map(listed.format, 'abc'))}")

    def test():
        return f"{chance.choice('abc')} {chance.choice(['<', '=', '<>'])} {chance.randrange(3)}"

    def random_case():
        arms = (f"WHEN {test()} AND {test()} THEN {chance.randrange(3)}" for _ in range(3))
        return f"CASE {' '.join(arms)} ELSE 0 END"

    for _ in range(20):
        old, new = random_case(), random_case()
        for changes in widened(diff(old, new).cases[0].diff, brief=False):
            said = " OR ".join(f"({each.when})" for each in changes)
            true = f"{old} = {changes[0].before} AND {new} = {changes[0].after}"
            wrong = f"FROM r WHERE coalesce({said}, FALSE) <> ({true})"
            assert not connection.execute(wrong).fetchall(), (old, new)


POINTS = """def points(age, income):
    score = 0
    if age > 30:
        score += 10
    if income > 3:
        score += 5
    score += bonus(income)
    return score
"""


def test_a_card_that_cannot_be_read_is_never_called_the_same(diff):
    result = diff(POINTS, POINTS.replace("10", "11"), "a.py")
    assert statuses(result) == ["undecided"] and "bonus(income)" in result.text()
    assert [each.line for each in rulegen.lint("new").skipped] == [7]
    counter = POINTS.replace("10", "1").replace("5", "1")
    assert statuses(diff(counter, counter.replace("30", "31"), "a.py")) == []


@pytest.mark.parametrize("target", ["python", "sql"])
def test_a_card_whose_other_outputs_changed_is_never_called_the_same(diff, target):
    card = rulegen.train(SAMPLES / "golf.csv", "Decision", algorithm="scorecard", max_tests=2)
    graded = [rulegen.refit(card, card={"grades": {"A": x, "B": -math.inf}}) for x in (500, 510)]
    name, options = "a.py", {}
    if target == "sql":
        name, options = "a.sql", {"dialect": "duckdb", "form": "select", "from_table": "t"}
    old, new = (rulegen.emit(x, target, output=["label", "grade"], **options) for x in graded)
    assert statuses(diff(old, new, name)) == ["undecided"]
    assert statuses(diff(old, rulegen.emit(graded[0], target, **options), name)) == ["undecided"]
    assert statuses(diff(old, old + "\n", name)) == ["same"]


def test_several_outputs_of_one_tree(diff):
    tree = rulegen.train(SAMPLES / "credit.csv", "Status", max_leaves=4)
    outputs = ["label", "probability", "rule"]
    code = rulegen.emit(tree, "python", output=outputs)
    result = diff(code, code.replace("probability = 0.", "probability = 0.1"), "a.py")
    assert statuses(result) == ["undecided"] and "probability, rule" in result.text()
    rulegen.save(tree, "tree.json")
    rulegen.save(tree, "tree.sql", dialect="duckdb", form="select", from_table="t", output=outputs)
    with pytest.raises(rulegen.RulegenError, match="several CASEs"):
        rulegen.diff("tree.json", "tree.sql")
    assert rulegen.diff("tree.json", "tree.sql", alias="prediction").same


def test_equal_labels_do_not_hide_new_scores_or_probabilities(diff):
    card = POINTS.replace("    score += bonus(income)\n", "").replace(
        "return score", 'return {"score": score, "label": "good" if score >= 8 else "bad"}'
    )
    assert statuses(diff(card, card.replace("10", "11"), "a.py")) == ["changed"]
    assert statuses(diff(card, card.replace("age > 30", "30 < age"), "a.py")) == ["same"]
    rows = pd.DataFrame({"x": [0] * 20 + [1] * 20, "y": ["a"] * 19 + ["b"] * 21})
    trees = (rulegen.train(x, "y", prune="none") for x in (rows, rows[8:]))
    old, new = (rulegen.emit(x, "python", output="probabilities") for x in trees)
    assert statuses(diff(old, new, "a.py")) == ["changed"]
    assert statuses(diff(old, old.replace("x <= 0.5", "(0.5 >= x)") + "\n", "a.py")) == ["same"]


def test_markdown_fits_in_a_comment(diff):
    def files(word):
        arms = " ".join(f"WHEN kg = {n} THEN '{word * 150}{n}'" for n in range(10))
        return {f"m{n}.sql": f"SELECT CASE {arms} END AS size{n} FROM t" for n in range(40)}

    result = diff(files("é"), files("b"))
    assert len(result.markdown(None)) > 65_536 > len(result.markdown().encode()) > 50_000
    assert "m0.sql" in result.markdown() and "were not examined" in result.markdown()
