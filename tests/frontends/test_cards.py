"""Cards written by hand mean what their code means when it runs."""

import itertools
import math
import sqlite3

import duckdb
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from lightgbm import LGBMClassifier

import rulegen
from rulegen.errors import RulegenError
from rulegen.ir.outputs import apply_link
from rulegen.ir.reference import answer, scores

ROWS = [
    {"age": age, "home": home}
    for age, home in itertools.product((None, 18.0, 25.0, 40.0), (None, "own", "rent"))
]
AGE = "CASE WHEN age < 25 THEN 10 WHEN age < 40 THEN 30 ELSE 45 END"
HOME = "CASE home WHEN 'rent' THEN 20 WHEN 'own' THEN -5 ELSE 0 END"
SUM = f"500 + {AGE} - {HOME}"
DECISION = "CASE WHEN {} >= 530 THEN 'accept' ELSE 'decline' END"


def loaded(tmp_path, text, suffix="sql", **options):
    (path := tmp_path / f"card.{suffix}").write_text(text)
    return rulegen.load(path, **options)


def run_sql(text, engine=sqlite3):
    """The query's last column."""
    connection = engine.connect(":memory:")
    connection.execute("CREATE TABLE t (age DOUBLE, home TEXT)")
    connection.executemany("INSERT INTO t VALUES (?, ?)", [(*row.values(),) for row in ROWS])
    query = text if "FROM" in text else f"SELECT {text} FROM t"
    return [row[-1] for row in connection.execute(query).fetchall()]


def answers(model, rows=ROWS):
    return [answer(model, row) for row in rows]


@pytest.mark.parametrize(
    "text",
    [
        SUM,
        f"({AGE}) + 2 * ({HOME}) + 7",
        f"-({AGE} + {HOME}) * 0.25",
        f"0.1 + {AGE} * 0.1 + ({HOME} * 0.3 + {AGE} * 0.7)",
        f"{AGE} + COALESCE(CASE WHEN home = 'own' THEN 3 END, 0)",
        f"{AGE} + CASE WHEN age IS NULL THEN 1 WHEN age < 30 THEN 2 WHEN age >= 30 THEN 3 END",
        f"SELECT age, {SUM} AS score FROM t",
        f"SELECT a.age, 1 + {AGE.replace('age', 'a.age')} score FROM t AS a",
        DECISION.format(SUM),
        f"CASE WHEN 530 > ({SUM}) THEN 1 ELSE 0 END",
        f"CASE WHEN age < 20 THEN 'refer' WHEN {SUM} <= 530 THEN 'no' ELSE 'yes' END",
        f"SELECT {SUM} AS score, {DECISION.format(SUM)} AS decision FROM t",
        f"WITH s AS (SELECT *, {SUM} AS score FROM t) SELECT {DECISION.format('s.score')} FROM s",
        f"SELECT 500 + a - h AS score FROM (SELECT {AGE} AS a, {HOME} AS h FROM t) AS points",
        f"WITH p AS (SELECT {AGE} AS a, {HOME} AS h FROM t), s AS (SELECT 500 + a - h AS n FROM p) "
        f"SELECT n AS score, {DECISION.format('n')} AS decision FROM s",
    ],
)
def test_sql_answers_as_its_engine_does(tmp_path, text):
    model = loaded(tmp_path, text, dialect="sqlite")
    assert model.is_additive
    assert answers(model) == run_sql(text)


def test_decimals_meet_a_cut_off_exactly(tmp_path):
    total = (
        "CASE WHEN age < 25 THEN 0.1 ELSE 0.7 END + CASE WHEN home = 'own' THEN 0.2 ELSE 0.1 END"
    )
    for test in ("> 0.3", ">= 0.8", "<= 0.3", "< 0.8"):
        text = f"CASE WHEN {total} {test} THEN 'a' ELSE 'b' END"
        assert answers(loaded(tmp_path, text, dialect="duckdb")) == run_sql(text, duckdb)
        assert answers(loaded(tmp_path, text, dialect="sqlite")) == run_sql(text)


def test_a_probability_gives_the_scale(tmp_path):
    risk = f"1 / (1 + EXP(({SUM} - 520) / 28.5))"
    text = f"SELECT {DECISION.format(SUM)} AS decision, {risk} AS risk FROM t"
    model = loaded(tmp_path, text, dialect="duckdb")
    assert answers(model) == run_sql(DECISION.format(SUM))
    shares = [apply_link(model, scores(model, row))[1] for row in ROWS]
    assert shares == pytest.approx(run_sql(text, duckdb), rel=1e-12)
    assert "assume" not in " ".join(model.origin.steps)
    assert "assume" in loaded(tmp_path, DECISION.format(SUM)).origin.steps[-1]


def test_an_alias_chooses_among_a_card_and_a_tree(tmp_path):
    grade = "CASE WHEN score > 540 THEN 'A' WHEN score > 520 THEN 'B' ELSE 'C' END"
    text = f"SELECT {grade} AS grade FROM (SELECT {SUM} AS score FROM t) AS s"
    with pytest.raises(RulegenError, match=r"several CASEs: .*alias"):
        loaded(tmp_path, text)
    assert answers(loaded(tmp_path, text, alias="score")) == run_sql(SUM)
    assert answer(loaded(tmp_path, text, alias="grade"), {"score": 530.0}) == "B"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (f"500\n+ {AGE}\n+ CASE WHEN age < 3 THEN 1 WHEN age >= 3 THEN 2 END", "line 3: .*ELSE"),
        (f"500\n+ {AGE}\n+ age * 2", "line 3: `age` is not supported"),
        (f"{AGE}\n+ CASE WHEN age < 3 THEN 'a' ELSE 2 END", "line 2: .*constant numbers"),
        (f"({SUM})\n/ 10", "line 2: .*remainder"),
        (f"({SUM}) / 3.0", "not read"),
        (f"GREATEST({SUM}, 510)", "not read"),
        (f"1 + {AGE} * {HOME} + {AGE}", "not read"),
        (" + ".join([f"{AGE} * 0.1::float8"] * 103), "order"),
    ],
    ids=lambda text: text[:12],
)
def test_sql_that_no_model_repeats_is_refused(tmp_path, text, message):
    with pytest.raises(RulegenError, match=message):
        loaded(tmp_path, text, dialect="postgres")


def assert_runs_alike(tmp_path, body):
    text = "import math\nLIMIT = 25\ndef decide(age, home):\n" + "".join(f" {x}\n" for x in body)
    rows = [row | {"age": row["age"] or math.nan} for row in ROWS]
    exec(text, space := {})
    model = loaded(tmp_path, text, "py")
    assert model.is_additive
    assert answers(model, rows) == [space["decide"](**row) for row in rows]


START = ["s = 500", "if age < LIMIT: s -= 12", "elif age < 40: s += 8", "if home == 'own': s += 30"]


@pytest.mark.parametrize(
    "body",
    [
        [*START, "return s"],
        [*START, "return 'good' if s >= 508 else 'bad'"],
        [*START, "return s < 508"],
        ["if age < 20: return 'refer'", *START, "if s > 508: return 'b'", "else: return 'a'"],
        [*START, "cut = 530", "label = 0", "if cut <= s: label = 1", "return label"],
        [*START, "p = 1 / (1 + math.exp(-(s - 500) * 0.05))", "return 'y' if p >= 0.5 else 'n'"],
        [*START, "return math.exp(s * 0.001)"],
        [*START, "s = s + 5 * (age > 20)", "s *= 2", "return s"],
        ["s = 0", "match home:", " case 'own': s += 1", " case _: s += 2", "return s"],
        ["return 500 + (10 if age < 25 else 0) - (3 if home == 'own' else 1)"],
        [
            "a = 0",
            "if age < 30: a = 5",
            "if age < 20: a = 7",
            "h = 2 if home == 'own' else 1",
            "return a + h",
        ],
    ],
)
def test_python_answers_as_it_runs(tmp_path, body):
    assert_runs_alike(tmp_path, body)


@st.composite
def additions(draw, depth=0):
    tests = st.sampled_from(["age < 25", "age > 20 and home != 'own'", "home in ('own', 'rent')"])
    lines = []
    for _ in range(draw(st.integers(1, 3))):
        if depth == 2 or draw(st.booleans()):
            lines.append(f"s {draw(st.sampled_from('+-'))}= {draw(st.sampled_from([0.1, 0.7, 3]))}")
            continue
        heads = [f"if {draw(tests)}:", *(f"elif {x}:" for x in draw(st.lists(tests, max_size=1)))]
        for head in heads + ["else:"] * draw(st.booleans()):
            lines += [head, *(f" {line}" for line in draw(additions(depth + 1)))]
    return lines


@settings(max_examples=60, derandomize=True, deadline=None)
@given(additions())
def test_any_additions_give_the_same_float(tmp_path_factory, lines):
    assert_runs_alike(tmp_path_factory.mktemp("card"), ["s = 0.3", *lines, "return s"])


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ([*START, "s += age", "return s"], "line 8: `age`"),
        ([*START, "if s > 510 and age > 3: return 1", "return 0"], "line 8: .*one cut-off"),
        ([*START, "if s > 510: s += 1", "return s"], "line 9: .*not read"),
        ([*START, "if s > 510: return 1"], "line 8: .*reach the end"),
        ([*START, "for _ in 'ab': s += 1", "return s"], "line 8: `for"),
        (["age += 1", "return age > 3"], "line 4: .*from a number"),
    ],
)
def test_python_that_no_model_repeats_is_refused(tmp_path, body, message):
    with pytest.raises(RulegenError, match=message):
        assert_runs_alike(tmp_path, body)


def test_the_commands_take_a_card(cli, tmp_path):
    (tmp_path / "old.sql").write_text(DECISION.format(SUM))
    (tmp_path / "new.sql").write_text(DECISION.format(SUM).replace("THEN 30", "THEN 29"))
    (tmp_path / "rows.csv").write_text(
        "age,home,y\n30,own,accept\n18,rent,decline\n50,own,accept\n"
    )
    assert "A total of 530 or more is accept" in " ".join(cli("show", "old.sql").stdout.split())
    assert "assumed" in cli("show", "old.sql").stdout
    for command in ("emit old.sql -o old.py", "diff old.sql old.py", "verify old.sql old.py"):
        cli(*command.split())
    cli("diff", "old.sql", "new.sql", status=1)
    assert "decline" in cli("predict", "old.sql", "rows.csv").stdout
    cli("evaluate", "old.sql", "rows.csv", "--target", "y")


@pytest.mark.parametrize("rounds", [34, 35])
def test_a_last_group_with_one_tree_for_a_class_loads_back(tmp_path, rounds):
    rows = np.random.RandomState(0).normal(size=(600, 4))
    labels = np.digitize(rows[:, 0] + rows[:, 1] + rows[:, 3], [-1, 1])
    booster = LGBMClassifier(n_estimators=rounds, num_leaves=3, verbose=-1, n_jobs=1)
    model = rulegen.from_sklearn(booster.fit(rows[:, :3], labels))
    rulegen.save(model, tmp_path / "sum.sql", dialect="duckdb")
    assert rulegen.diff(model, rulegen.load(tmp_path / "sum.sql")).same
