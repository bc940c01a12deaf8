"""Forests and boosted models: `predict` and emitted code, against libraries and exporters."""

import os
import sys
import tempfile
from collections.abc import Iterator
from functools import cache
from pathlib import Path

import duckdb
import m2cgen
import numpy as np
import orbital
import orbital.types
import pandas as pd
import tl2cgen
import treelite
from lightgbm import LGBMClassifier
from sklearn.compose import ColumnTransformer
from sklearn.ensemble import GradientBoostingClassifier, RandomForestClassifier
from sklearn.pipeline import Pipeline
from xgboost import XGBClassifier

import rulegen
from benchmarks.harness import Result, race, require
from benchmarks.tables import Table, as_numbers, diamonds, synthetic
from rulegen.execute.db.table import connect

CODE_ROWS = 5_000
SQL_ROWS = 1_000_000
# The peers compare in float64 where scikit-learn rounds to float32, so they miss a few rows.
PEER_MAY_MISS = 0.05


@cache
def _diamonds() -> Table:
    features, cut = diamonds()
    return as_numbers(features), (cut == "Ideal").astype(int)


@cache
def _lightgbm(wide: bool = False) -> LGBMClassifier:
    features, labels = synthetic(20_000, 300) if wide else _diamonds()
    model = LGBMClassifier(n_estimators=200, num_leaves=31, n_jobs=1, verbose=-1)
    return model.fit(features[: 3_000 if wide else None], labels[: 3_000 if wide else None])


@cache
def _forest(leaves: int | None) -> RandomForestClassifier:
    features, labels = _diamonds()
    model = RandomForestClassifier(50, max_leaf_nodes=leaves, random_state=0)
    return model.fit(features[::3], labels[::3])


@cache
def _boosted() -> GradientBoostingClassifier:
    features, labels = _diamonds()
    model = GradientBoostingClassifier(n_estimators=100, max_depth=4, random_state=0)
    return model.fit(features[::10], labels[::10])


def _predict(
    work: str, peer: str, fitted, rows: pd.DataFrame, theirs=None, calls=1, as_frame=False
) -> Result:
    """Both give one probability, from one table: by default an array, the peers' best input."""
    names = None if as_frame else [f"x{at}" for at in range(rows.shape[1])]
    model = rulegen.from_sklearn(fitted, names)
    table = rows if as_frame else np.ascontiguousarray(rows)
    theirs = theirs or (lambda values: fitted.predict_proba(values)[:, 1])

    def ours() -> np.ndarray:
        return rulegen.predict(model, table, output="probability", threads=1)

    agree = np.allclose(theirs(table).ravel(), ours(), atol=1e-5)
    require(agree, f"rulegen disagrees with {peer}")
    sides = (
        lambda side=side: [side() for _ in range(calls)] for side in (lambda: theirs(table), ours)
    )
    return race(f"`predict`, {work}", peer, *sides)


def _predicting() -> Iterator[Result]:
    (features, labels), work = _diamonds(), "200 trees of 31 leaves"
    booster = _lightgbm().booster_

    def lightgbm(values: np.ndarray, booster=booster) -> np.ndarray:
        return booster.predict(values, num_threads=1)

    yield _predict(work, "LightGBM", _lightgbm(), features, lightgbm)
    like = {"max_leaves": 31, "max_depth": 0, "grow_policy": "lossguide", "learning_rate": 0.1}
    xgboost = XGBClassifier(n_estimators=200, n_jobs=1, **like).fit(features, labels)
    yield _predict(work, "XGBoost", xgboost, features)
    with tempfile.TemporaryDirectory() as folder:
        library = Path(folder, "model.so")
        tl2cgen.export_lib(
            treelite.frontend.from_lightgbm(booster), "gcc", library, {"quantize": 1}
        )
        compiled = tl2cgen.Predictor(library, nthread=1)
        yield _predict(
            work, "tl2cgen", _lightgbm(), features, lambda x: compiled.predict(tl2cgen.DMatrix(x))
        )
    for count in (1, 10, 100):
        few = f"{work}, {count} at a time, 500 calls"
        yield _predict(
            f"{few} on an array", "LightGBM", _lightgbm(), features[:count], lightgbm, 500
        )
    one = features[:1]
    yield _predict(
        f"{work}, 1 at a time, 500 calls on a frame",
        "LightGBM",
        _lightgbm(),
        one,
        lightgbm,
        500,
        as_frame=True,
    )
    wide, rows = _lightgbm(wide=True), synthetic(20_000, 300)[0]
    yield _predict(
        f"{work}, 300 columns", "LightGBM", wide, rows, lambda x: lightgbm(x, wide.booster_)
    )
    forest = _forest(None)
    yield _predict("a forest of 50 full trees", "scikit-learn", forest, features, as_frame=True)
    yield _predict(
        "the same, one row 50 times", "scikit-learn", forest, one, None, 50, as_frame=True
    )


def _check(fitted, rows: pd.DataFrame, theirs: list, ours: list) -> None:
    right = fitted.predict(rows)
    require(list(right) == ours, "rulegen's code disagrees with the library")
    require((right != theirs).mean() <= PEER_MAY_MISS, "the peer disagrees with the library")


def _python(kind: str, fitted) -> Result:
    features = _diamonds()[0].sample(CODE_ROWS, random_state=0)
    listed = ", ".join(f"row[{name!r}]" for name in features)
    code = {}
    exec(rulegen.emit(rulegen.from_sklearn(fitted), "python"), code)
    exec(
        f"{m2cgen.export_to_python(fitted)}\n"
        "def theirs(row):\n"
        f"    shares = score([{listed}])\n"
        "    return shares.index(max(shares))",
        code,
    )
    rows = features.to_dict("records")
    theirs, ours = (lambda f=code[name]: [f(row) for row in rows] for name in ("theirs", "decide"))
    _check(fitted, features, theirs(), ours())
    return race(f"Emitted Python, {kind}", "m2cgen", theirs, ours, runs=5)


def _orbital(fitted) -> str:
    features = _diamonds()[0]
    columns = ColumnTransformer([], remainder="passthrough").fit(features)
    types = dict.fromkeys(features, orbital.types.DoubleColumnType())
    parsed = orbital.parse_pipeline(Pipeline([("columns", columns), ("model", fitted)]), types)
    return orbital.export_sql("t", parsed, dialect="duckdb")


def _select(model: rulegen.Model, dialect: str, **options) -> str:
    return rulegen.emit(model, "sql", dialect=dialect, form="select", from_table="t", **options)


def _length(kind: str, fitted) -> Result:
    model = rulegen.from_sklearn(fitted)
    texts = rulegen.emit(model, "sql", dialect="duckdb"), _select(model, "duckdb")
    lengths = (len(text.encode()) / model.n_tests for text in texts)
    return Result(f"Length of a query, {kind}", "one expression", *lengths, "bytes a test")


def _several_outputs(kind: str, fitted, url: str) -> Result:
    """The label, the probabilities and the scores, against the scores alone."""
    model, features = rulegen.from_sklearn(fitted), _diamonds()[0]
    rows = features.astype(float).to_dict("records")
    with (
        connect(url) as database,
        database.scratch_table(dict.fromkeys(features, "number"), rows) as table,
    ):
        if database.dialect.name == "postgres":
            database.query("SET jit = off")
        database.use_threads(1)

        def query(output: str) -> str:
            select = _select(model, database.dialect.name, output=output)
            select = select.replace('FROM "t"', f"FROM {table}")
            added = database.describe(f"({select})")[1 + features.shape[1] :]
            largest = ", ".join(f'max("{column.name}")' for column in added)
            return f"SELECT {largest} FROM ({select}) AS t"

        queries = query("score"), query("label,probabilities,score")
        alone, several = (database.query(text)[0] for text in queries)
        require(several[-len(alone) :] == alone, "the two queries give different scores")
        runs = (lambda text=text: database.query(text) for text in queries)
        return race(f"Several outputs, {kind}, in {database.title}", "the score alone", *runs)


def _queries() -> Iterator[Result]:
    """RULEGEN_BENCHMARK_POSTGRES may hold the URL of a server to run them on too."""
    forest, boosted = "a forest of 50 trees of 63 leaves", "200 boosted trees of 31 leaves"
    yield from _sql(forest, _forest(63))
    yield from _sql("100 boosted trees of depth 4", _boosted())
    yield from (_length(forest, _forest(63)), _length(boosted, _lightgbm()))
    five = LGBMClassifier(n_estimators=20, n_jobs=1, verbose=-1).fit(_diamonds()[0], diamonds()[1])
    for url in filter(None, ["duckdb://", os.environ.get("RULEGEN_BENCHMARK_POSTGRES")]):
        yield _several_outputs(boosted, _lightgbm(), url)
        yield _several_outputs("5 classes of 20 boosted trees", five, url)


def _sql(kind: str, fitted) -> Iterator[Result]:
    model = rulegen.from_sklearn(fitted)
    texts = {"theirs": _orbital(fitted), "ours": _select(model, "duckdb", name="output_label")}
    rows = _diamonds()[0].sample(SQL_ROWS, replace=True, random_state=0)
    # DuckDB would answer equal rows of a subquery only once.
    rows["price"] += np.random.default_rng(0).random(SQL_ROWS) / 10
    with duckdb.connect(config={"threads": 1}) as database:
        database.from_df(rows[:CODE_ROWS]).create("t")
        labels = (database.sql(text).df()["output_label"].tolist() for text in texts.values())
        _check(fitted, rows[:CODE_ROWS], *labels)
        database.execute("DROP TABLE t")
        database.from_df(rows).create("t")
        counts = [f"SELECT output_label, count(*) FROM ({x}) GROUP BY 1" for x in texts.values()]
        runs = (lambda query=query: database.execute(query).fetchall() for query in counts)
        yield race(f"Emitted SQL, {kind}, in DuckDB", "orbital", *runs, runs=2)


def run() -> Iterator[Result]:
    sys.setrecursionlimit(20_000)  # For the peers.
    yield from _predicting()
    yield _python("a forest of 50 trees of 63 leaves", _forest(63))
    yield _python("200 boosted trees of 31 leaves", _lightgbm())
    yield from _queries()
