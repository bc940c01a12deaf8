"""From a fitted ensemble to SQL text."""

from collections.abc import Iterator

import duckdb
import numpy as np
import orbital
import orbital.types
from sklearn.compose import ColumnTransformer
from sklearn.ensemble import GradientBoostingRegressor, RandomForestRegressor
from sklearn.pipeline import Pipeline

import rulegen
from benchmarks.harness import Result, race, require
from benchmarks.tables import as_numbers, diamonds

# orbital keeps thresholds and leaves in float32, so it misses a few rows.
PEER_MAY_MISS = 0.05


def run() -> Iterator[Result]:
    yield _to_sql("a forest of 30 trees", RandomForestRegressor(30, max_depth=6, random_state=0))
    yield _to_sql("100 boosted trees", GradientBoostingRegressor(random_state=0))


def _to_sql(title: str, estimator: object) -> Result:
    table = as_numbers(diamonds()[0]).astype(float).sample(5000, random_state=0)
    prices = table.pop("price")
    columns = ColumnTransformer([], remainder="passthrough")
    pipeline = Pipeline([("columns", columns), ("model", estimator)]).fit(table, prices)
    types = dict.fromkeys(table, orbital.types.DoubleColumnType())

    def theirs() -> str:
        return orbital.export_sql("t", orbital.parse_pipeline(pipeline, types), dialect="duckdb")

    def ours() -> str:
        return rulegen.emit(rulegen.from_sklearn(pipeline), "sql", dialect="duckdb")

    database, expected = duckdb.connect(), pipeline.predict(table)
    database.register("t", table)

    def missed(query: str, tolerance: float) -> float:
        found = np.array(database.sql(query).fetchall(), float).ravel()
        return 1 - np.isclose(found, expected, tolerance).mean()

    require(not missed(f"SELECT {ours()} FROM t", 1e-12), "rulegen disagrees with scikit-learn")
    require(missed(theirs(), 1e-4) <= PEER_MAY_MISS, "the peer disagrees with scikit-learn")
    return race(f"Fitted model to SQL text, {title}", "orbital", theirs, ours)
