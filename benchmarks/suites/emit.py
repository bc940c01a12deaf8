"""Emitted code against m2cgen's and orbital's, and the time that emitting takes."""

import json
import re
import sys
import tempfile
from collections.abc import Iterator
from functools import cache
from pathlib import Path

import duckdb
import m2cgen
import orbital
import orbital.types
from pandas import DataFrame, get_dummies
from sklearn.compose import ColumnTransformer
from sklearn.pipeline import Pipeline
from sklearn.tree import DecisionTreeClassifier

import rulegen
from benchmarks.harness import Result, mean_of, race, require, run_process
from benchmarks.tables import Table, as_numbers, diamonds, public

SIZES = (63, 500, None)
SQL_ROWS = 1_000_000
WHOLE_NUMBER_TABLES = {
    "wa_churn": ("modeldata", "churn"),
    "attrition": ("modeldata", "Attrition"),
    "Fertility": ("AER", "morekids"),
}
# The peers compare in float64 where scikit-learn rounds to float32, so they miss a few rows.
PEER_MAY_MISS = 0.05

# Both sides in one process, in turn. m2cgen gets the list and the argmax that it needs.
NODE_RACE = """
import { readFileSync } from "node:fs";
import { decide } from "./ours.mjs";
import { theirs } from "./theirs.mjs";

const rows = JSON.parse(readFileSync(new URL("rows.json", import.meta.url)));
const timer = (f) => new Function("f", "rows", `
  const start = performance.now();
  let letters = 0;
  for (let pass = 0; pass < 10; pass++) for (const row of rows) letters += f(row).length;
  return letters && (performance.now() - start) / 1000; // ${f.name}`);
const sides = [theirs, decide].map((f) => ({ f, time: timer(f), best: Infinity }));
for (let run = 0; run < 9; run++) {
  for (const side of sides) side.best = Math.min(side.best, side.time(side.f, rows));
}
console.log(JSON.stringify(sides.map(({ f, best }) => [rows.map((row) => f(row)), best])));
"""


@cache
def _features():
    return as_numbers(diamonds()[0])


@cache
def _rows() -> list[dict]:
    """Made once: rows made later lie scattered in memory, which slows every run over them."""
    return _features().to_dict("records")


@cache
def _fitted(leaves: int | None, two_classes: bool = False) -> DecisionTreeClassifier:
    labels = diamonds()[1]
    labels = (labels == "Ideal").astype(int) if two_classes else labels
    return DecisionTreeClassifier(max_leaf_nodes=leaves, random_state=0).fit(_features(), labels)


def _whole_numbers(name: str) -> Table:
    """Two classes, from a table's whole numbers and its text as 0/1 columns."""
    package, label = WHOLE_NUMBER_TABLES[name]
    features, labels = (part[:50_000] for part in public(package, name, label))
    rows = get_dummies(features.select_dtypes(exclude="float"), drop_first=True).astype("int64")
    return rows.rename(columns=lambda x: re.sub(r"\W+", "_", x)), (labels == labels[0]).astype(int)


def _size(model: DecisionTreeClassifier) -> str:
    return f"{model.get_n_leaves():,} leaves"


def _ours(model: DecisionTreeClassifier, to: str, **options) -> str:
    return rulegen.emit(rulegen.from_sklearn(model), to, dialect="duckdb", **options)


def _orbital(model: DecisionTreeClassifier, rows: DataFrame) -> str:
    """Its query for the label alone: the columns of probabilities that follow it are cut."""
    columns = ColumnTransformer([], remainder="passthrough").fit(rows)
    types = dict.fromkeys(rows, orbital.types.DoubleColumnType())
    parsed = orbital.parse_pipeline(Pipeline([("columns", columns), ("tree", model)]), types)
    query = orbital.export_sql("t", parsed, dialect="duckdb")
    label, cuts = re.subn(r'(?<=AS "output_label"),.* AS "output_probability[^"]*"', "", query)
    require(cuts == 1, "orbital's query does not end with its label and its probabilities")
    return label


def _check(model: DecisionTreeClassifier, rows: DataFrame, theirs: list, ours: list) -> None:
    right = model.predict(rows)
    require(list(right) == ours, "rulegen's code disagrees with scikit-learn")
    require((right != theirs).mean() <= PEER_MAY_MISS, "the peer disagrees with scikit-learn")


def _python(model: DecisionTreeClassifier) -> Result:
    """m2cgen's list is spelt out, which is the fastest way to make it."""
    listed = ", ".join(f"row[{name!r}]" for name in _features())
    code = {}
    exec(_ours(model, "python"), code)
    exec(
        f"{m2cgen.export_to_python(model)}\n"
        "def theirs(row):\n"
        f"    shares = score([{listed}])\n"
        f"    return {tuple(model.classes_)}[shares.index(max(shares))]",
        code,
    )
    rows = _rows()
    theirs, ours = (lambda f=code[name]: [f(row) for row in rows] for name in ("theirs", "decide"))
    _check(model, _features(), theirs(), ours())
    return race(f"Emitted Python, {_size(model)}", "m2cgen", theirs, ours, runs=9)


def _javascript(model: DecisionTreeClassifier) -> Result:
    listed = ", ".join(f"row.{name}" for name in _features())
    files = {
        "ours.mjs": _ours(model, "javascript"),
        "theirs.mjs": f"{m2cgen.export_to_javascript(model)}\n"
        f"const labels = {json.dumps(list(model.classes_))};\n"
        f"export function theirs(row) {{\n  const shares = score([{listed}]);\n  let best = 0;\n"
        "  for (let i = 1; i < shares.length; i++) if (shares[i] > shares[best]) best = i;\n"
        "  return labels[best];\n}",
        "rows.json": json.dumps(_rows()),
        "race.mjs": NODE_RACE,
    }
    with tempfile.TemporaryDirectory() as folder:
        for name, text in files.items():
            Path(folder, name).write_text(text)
        theirs, ours = json.loads(run_process("node", Path(folder, "race.mjs")))
    _check(model, _features(), theirs[0], ours[0])
    return Result(f"Emitted JavaScript, {_size(model)}", "m2cgen", theirs[1], ours[1])


def _sql(work: str, model: DecisionTreeClassifier, rows: DataFrame, **options) -> list[Result]:
    """The time and the length, with white space collapsed."""
    select = _ours(model, "sql", form="select", from_table="t", name="output_label", **options)
    texts = _orbital(model, rows), select
    work = f"Emitted SQL, {work}, {_size(model)}"
    with duckdb.connect(config={"threads": 1}) as database:
        database.from_df(rows).create("t")
        _check(model, rows, *(database.sql(text).df()["output_label"].tolist() for text in texts))
        database.execute("DROP TABLE t")
        database.from_df(rows.sample(SQL_ROWS, replace=True, random_state=0)).create("t")
        queries = [f"SELECT output_label, count(*) FROM ({text}) GROUP BY 1" for text in texts]
        runs = (lambda query=query: database.execute(query).fetchall() for query in queries)
        time = race(f"{work}, in DuckDB", "orbital", *runs)
    lengths = (len(" ".join(text.split())) for text in texts)
    return [time, Result(f"{work}, length", "orbital", *lengths, "characters")]


def _sql_on_whole_numbers(stated: bool) -> Iterator[Result]:
    """The columns are BIGINT. rulegen is told so only if `stated`."""
    note, results = ", types stated" if stated else "", []
    for name in WHOLE_NUMBER_TABLES:
        rows, labels = _whole_numbers(name)
        types = dict.fromkeys(rows, "integer") if stated else None
        for leaves in SIZES[:2]:
            model = DecisionTreeClassifier(max_leaf_nodes=leaves, random_state=0).fit(rows, labels)
            results += _sql(f"{name}{note}", model, rows, column_type=types)
    yield from results
    yield mean_of(f"Emitted SQL, whole numbers{note}, in DuckDB", results[::2])
    yield mean_of(f"Emitted SQL, whole numbers{note}, length", results[1::2])


def run() -> Iterator[Result]:
    sys.setrecursionlimit(20_000)  # For the peers.
    for language, measure in (("Python", _python), ("JavaScript", _javascript)):
        results = [measure(_fitted(leaves)) for leaves in SIZES]
        yield from (*results, mean_of(f"Emitted {language}", results))
    for two_classes in (False, True):
        for model in (_fitted(leaves, two_classes) for leaves in SIZES[:2]):
            yield from _sql(f"diamonds, {len(model.classes_)} classes", model, _features())
    for stated in (False, True):
        yield from _sql_on_whole_numbers(stated)
    some, full = _fitted(500), _fitted(None)
    work = f"Fitted tree to optimised SQL, {_size(some)}"
    yield race(work, "orbital", lambda: _orbital(some, _features()), lambda: _ours(some, "sql"))
    work = f"Fitted tree to optimised Python, {_size(full)}"
    yield race(work, "m2cgen", lambda: m2cgen.export_to_python(full), lambda: _ours(full, "python"))
