"""Whatever training did to a cell, every target does too."""

import csv
import json
import logging
import random
import runpy
import sqlite3
from pathlib import Path

import duckdb
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

import rulegen
from rulegen.ir.expr import ColumnRef, call
from rulegen.ir.raw_values import on_raw_values
from rulegen.ir.reference import answer
from tests.strategies import FEATURES, trees

# For each kind of mess: the cells of `job` and `x`, their label, and the options of training.
JOBS = {
    "padded": ({" Self": "a", "Self ": "a", "\tSelf": "a", " Firm": "b", " Idle": "b"}, {}),
    "namibia": ({"NA": "a", "Firm": "b", "Idle": "b"}, {}),
    "none": ({"None": "a", "Firm": "b", "Idle": "b"}, {}),
    "empty": ({"": "a", "Firm": "b", "Idle": "b"}, {}),
    "blank": ({" ": "a", "": "a", "Firm": "b", "Idle": "b"}, {}),
    "marker": ({"?": "a", "Firm": "b", "Idle": "b"}, {"missing": ["?"]}),
    "case": (
        {"École": "a", "éCOLE": "a", "Firm": "b", "FIRM": "b", "Idle": "b"},
        {"case": "merge"},
    ),
}
NUMBERS = {"-999": "a", "-999.0": "a", "1": "b", "2": "b", "8": "a", "9": "a"}


def write(cells, column="job"):
    chance = random.Random(0)
    rows = [chance.choice(list(cells)) for _ in range(200)]
    lines = (f"{chance.randrange(3)},{cell},{cells[cell]}\n" for cell in rows)
    Path("t.csv").write_text(f"n,{column},y\n" + "".join(lines), "utf-8")
    return [cells[cell] for cell in rows]


@pytest.fixture(params=[*JOBS, "number"])
def trained(request, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    cells, options = JOBS.get(request.param, (NUMBERS, {"missing": ["-999"]}))
    labels = write(cells, "x" if request.param == "number" else "job")
    rulegen.save(rulegen.train("t.csv", "y", prune="none", **options), "m.json")
    return rulegen.load("m.json"), labels


def test_every_reader_and_target_gives_the_training_answers(trained):
    model, labels = trained
    frames = pd.read_csv("t.csv"), pl.read_csv("t.csv"), duckdb.sql("FROM 't.csv'").df()
    for table in ("t.csv", *frames):
        assert rulegen.predict(model, table).tolist() == labels
    rulegen.save(model, "m.py")
    decide = runpy.run_path("m.py")["decide"]
    with open("t.csv", encoding="utf-8") as file:
        texts = [row | {"x": float(row.get("x", 0))} for row in csv.DictReader(file)]
    for rows in (frames[0].to_dict("records"), frames[1].to_dicts(), texts):
        assert [decide(row) for row in rows] == labels
    found = duckdb.sql(f"SELECT {rulegen.emit(model, 'sql', dialect='duckdb')} FROM 't.csv'")
    assert [label for (label,) in found.fetchall()] == labels
    with sqlite3.connect("t.db") as database:
        pd.DataFrame(texts).to_sql("t", database, index=False)
    found = rulegen.predict(model, database="sqlite:///t.db", table="t")
    assert found["prediction"].tolist() == labels


def test_emitted_files_verify_on_raw_rows_and_import_back(trained):
    model, _ = trained
    for name in ("m.py", "m.js"):
        rulegen.save(model, name)
    for dialect in ("sqlite", "duckdb"):
        rulegen.save(model, f"{dialect}.sql", dialect=dialect)
    assert rulegen.verify(model, ["m.py", "m.js", "sqlite.sql", "duckdb.sql"], data="t.csv").ok
    for name in ("m.py", "sqlite.sql", "duckdb.sql"):
        assert rulegen.diff(model, rulegen.load(name)).same


def test_only_the_columns_that_needed_it_are_cleaned(trained):
    model, _ = trained
    assert [feature.is_cleaned for feature in model.features] == [False, True]


def test_verify_catches_code_that_does_not_clean(cli):
    write(JOBS["padded"][0])
    model = rulegen.train("t.csv", "y", prune="none")
    plain = model.replace(features=tuple(replace(each, expr=None) for each in model.features))
    rulegen.save(plain, "m.py")
    assert rulegen.verify(plain, "m.py").ok
    assert "job=' Firm'" in str(rulegen.verify(plain, "m.py", data="t.csv"))
    [change, *_] = rulegen.diff(model, plain).changes
    assert answer(model, change.example) != answer(plain, change.example)


@pytest.mark.parametrize(("label", "warns"), [("b", True), ("a", False)])
def test_a_file_whose_meaning_depends_on_its_reader_is_pointed_out(cli, caplog, label, warns):
    write({"NA": "a", "": label, "Firm": "b", "Idle": "b"})
    with caplog.at_level(logging.WARNING):
        rulegen.train("t.csv", "y", prune="none")
    assert ("tell 'NA' from a missing value" in caplog.text) == warns


@pytest.mark.parametrize("marker", ["unknown", "inf"])
def test_a_word_among_numbers_needs_no_option_later(cli, marker):
    labels = write({marker: "a", "1": "b", "2": "b", "8": "c"}, "x")
    cli("train", "t.csv", "--target", "y", "--missing", marker, "--prune", "none", "-o", "m.json")
    assert rulegen.predict(rulegen.load("m.json"), "t.csv").tolist() == labels


def test_frames_are_cleaned_on_request():
    frame = pd.DataFrame({"x": [-999, 1, 9, 9], "job": ["a", "Self", "self", "Self"]})
    frame = pd.concat([frame.assign(y=["high", "low", "high", "high"])] * 5)
    model = rulegen.train(frame, "y", missing=-999, case="merge", prune="none", ignore="job")
    assert model.n_leaves == 2
    assert rulegen.predict(model, frame).tolist() == frame["y"].tolist()
    model = rulegen.train(frame, "y", case="merge", prune="none", ignore="x")
    assert model.features[0].seen == ("Self", "a")
    assert answer(model, {"job": "SELF"}) == answer(model, {"job": "Self"})


def test_a_date_marker(cli):
    labels = write({"9999-12-31": "a", "2020-01-01": "a", "2024-01-01": "b"}, "day")
    model = rulegen.train("t.csv", "y", missing="9999-12-31", prune="none")
    assert model.n_leaves == 2
    assert rulegen.predict(model, pl.read_csv("t.csv", try_parse_dates=True)).tolist() == labels


def test_a_model_file_holds_no_value_of_a_column_that_no_rule_tests(cli):
    mails = [f"{name}{number}@example.org" for number in range(20) for name in ("ann", "ANN")]
    frame = pd.DataFrame({"mail": mails * 3, "pin": [40_001, 40_002, 40_003] * 40, "x": range(120)})
    frame.assign(y=frame["x"] > 60).to_csv("t.csv", index=False)
    cli(
        "train", "t.csv", "--target", "y", "--case", "merge", "--categorical", "pin", "-o", "m.json"
    )
    text = Path("m.json").read_text()
    assert "example.org" not in text.lower() and "40001" not in text
    pin = {"name": "pin", "kind": "number", "categorical": True, "complete": True}
    assert json.loads(text)["features"][1] == pin
    ranked = frame.assign(mail=pd.Categorical(frame["mail"], ordered=True), y=frame["x"] > 60)
    rulegen.save(rulegen.train(ranked, "y"), "ranked.json")
    assert "example.org" not in Path("ranked.json").read_text()


COLOUR, X = ColumnRef("colour"), ColumnRef("x")
COLOUR_CLEANING = st.sampled_from(
    [
        None,
        call("trim", COLOUR),
        call("null_if", call("trim", COLOUR), "", "blue"),
        call(
            "coalesce",
            call("null_if", call("recode", COLOUR, "Red", "red", "RED", "red"), ""),
            "blue",
        ),
    ]
)
RAW_ROWS = [
    {"x": x, "colour": colour}
    for x in (None, -2.0, -1.5, -1.0, 0.0, 0.05, 0.1, 1.0, 5.0, 6.0)
    for word in (None, "", "red", "Red", "RED", "blue", "other")
    for colour in ([word] if word is None else [word, f" {word}"])
]


@st.composite
def cleaning_models(draw):
    x = replace(FEATURES[0], expr=draw(st.sampled_from([None, call("null_if", X, -1.5, 5.0)])))
    return draw(trees((x, replace(FEATURES[2], expr=draw(COLOUR_CLEANING))), size=3))


@given(cleaning_models(), cleaning_models())
def test_random_cleaning_against_brute_force(first, second):
    answers = [answer(first, row) for row in RAW_ROWS]
    assert [answer(on_raw_values(first), row) for row in RAW_ROWS] == answers
    assert rulegen.predict(first, pd.DataFrame(RAW_ROWS)).tolist() == answers
    scope = {}
    exec(rulegen.emit(first, "python"), scope)
    assert [scope["decide"](row) for row in RAW_ROWS] == answers
    for other in (second, first.replace(features=second.features)):
        found = rulegen.diff(first, other)
        assert found.same == (answers == [answer(other, row) for row in RAW_ROWS])
        for change in found.changes:
            pair = answer(first, change.example), answer(other, change.example)
            assert pair == (change.before, change.after)
