"""Emitted code against m2cgen's and orbital's, and the time that emitting takes."""

import json
import sys
import tempfile
from collections.abc import Iterator
from functools import cache, partial
from pathlib import Path

import duckdb
import m2cgen
import orbital
import orbital.types
from sklearn.compose import ColumnTransformer
from sklearn.pipeline import Pipeline
from sklearn.tree import DecisionTreeClassifier

import rulegen
from benchmarks.harness import Result, mean_of, race, require, run_process
from benchmarks.tables import as_numbers, diamonds

SIZES = (63, 500, None)
SQL_ROWS = 1_000_000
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


def _size(model: DecisionTreeClassifier) -> str:
    return f"{model.get_n_leaves():,} leaves"


def _ours(model: DecisionTreeClassifier, to: str) -> str:
    return rulegen.emit(rulegen.from_sklearn(model), to, dialect="duckdb")


def _orbital(model: DecisionTreeClassifier) -> str:
    columns = ColumnTransformer([], remainder="passthrough").fit(_features())
    types = dict.fromkeys(_features(), orbital.types.DoubleColumnType())
    parsed = orbital.parse_pipeline(Pipeline([("columns", columns), ("tree", model)]), types)
    return orbital.export_sql("t", parsed, dialect="duckdb")


def _check(model: DecisionTreeClassifier, theirs: list, ours: list) -> None:
    right = model.predict(_features())
    require(list(right) == ours, "rulegen's code disagrees with scikit-learn")
    require((right != theirs).mean() <= PEER_MAY_MISS, "the peer disagrees with scikit-learn")


def _python(model: DecisionTreeClassifier, spelt_out: bool = False) -> Result:
    """m2cgen's list is made by a comprehension, or a little faster by naming each column."""
    names = tuple(_features())
    listed = ", ".join(f"row[{name!r}]" for name in names)
    code = {}
    exec(_ours(model, "python"), code)
    exec(
        f"{m2cgen.export_to_python(model)}\n"
        "def theirs(row):\n"
        f"    shares = score([{listed if spelt_out else f'row[name] for name in {names}'}])\n"
        f"    return {tuple(model.classes_)}[shares.index(max(shares))]",
        code,
    )
    rows = _rows()
    theirs, ours = (lambda f=code[name]: [f(row) for row in rows] for name in ("theirs", "decide"))
    _check(model, theirs(), ours())
    peer = "m2cgen, list spelt out" if spelt_out else "m2cgen"
    return race(f"Emitted Python, {_size(model)}", peer, theirs, ours, runs=9)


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
    _check(model, theirs[0], ours[0])
    return Result(f"Emitted JavaScript, {_size(model)}", "m2cgen", theirs[1], ours[1])


def _sql(model: DecisionTreeClassifier) -> Iterator[Result]:
    """Only orbital's label is selected, but its length includes the probabilities that it adds."""
    texts = _orbital(model), f"SELECT {_ours(model, 'sql')} AS output_label FROM t"
    work = f"Emitted SQL, {len(model.classes_)} classes, {_size(model)}"
    with duckdb.connect(config={"threads": 1}) as database:
        database.from_df(_features()).create("t")
        labels = (database.execute(text).df()["output_label"].tolist() for text in texts)
        _check(model, *labels)
        database.execute("DROP TABLE t")
        database.from_df(_features().sample(SQL_ROWS, replace=True, random_state=0)).create("t")
        queries = [f"SELECT output_label, count(*) FROM ({text}) GROUP BY 1" for text in texts]
        runs = (lambda query=query: database.execute(query).fetchall() for query in queries)
        yield race(f"{work}, in DuckDB", "orbital", *runs)
    lengths = (len(" ".join(text.split())) for text in texts)
    yield Result(f"{work}, length", "orbital", *lengths, "characters")


def run() -> Iterator[Result]:
    sys.setrecursionlimit(20_000)  # For the peers.
    spelt_out = partial(_python, spelt_out=True)
    for language, measure in (
        ("Python", _python),
        ("Python", spelt_out),
        ("JavaScript", _javascript),
    ):
        results = [measure(_fitted(leaves)) for leaves in SIZES]
        yield from (*results, mean_of(f"Emitted {language}", results))
    for two_classes in (False, True):
        for leaves in SIZES[:2]:
            yield from _sql(_fitted(leaves, two_classes))
    some, full = _fitted(500), _fitted(None)
    work = f"Fitted tree to optimised SQL, {_size(some)}"
    yield race(work, "orbital", lambda: _orbital(some), lambda: _ours(some, "sql"))
    work = f"Fitted tree to optimised Python, {_size(full)}"
    yield race(work, "m2cgen", lambda: m2cgen.export_to_python(full), lambda: _ours(full, "python"))
