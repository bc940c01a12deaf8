import sqlite3

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from rulegen.execute.db.table import connect
from rulegen.syntax.sql_literals import identifier
from tests.servers import ENGINES
from tests.tables_for_training import random_table

# Spark takes about a second a query, so it has fewer and larger tests of its own.
QUICK_ENGINES = [engine for engine in ENGINES if engine != "spark"]

_TYPES = {"f": "DOUBLE PRECISION", "i": "BIGINT", "b": "BOOLEAN", "M": "TIMESTAMP", "O": "TEXT"}
_MYSQL_TYPES = {**_TYPES, "M": "DATETIME(6)", "O": "TEXT CHARACTER SET utf8mb4"}


def binnable(seed, **options):
    """Every kind of column, none with more values than bins. Case tells two categories apart."""
    frame = random_table(seed, **options)
    return frame.assign(real=frame["real"].round(1), word=frame["word"].replace("e", "A"))


def fill(database, name, frame):
    dialect = database.dialect
    if dialect.name == "spark":
        database.connection.createDataFrame(frame).createOrReplaceTempView(name)
        return
    types = _MYSQL_TYPES if dialect.name == "mysql" else _TYPES
    table = identifier(name, dialect)
    typed = [f"{identifier(column, dialect)} {types[frame[column].dtype.kind]}" for column in frame]
    database.query(f"CREATE TABLE {table} ({', '.join(typed)})")
    if dialect.name == "duckdb":
        database.connection.register("given", pa.Table.from_pandas(frame, preserve_index=False))
        database.query(f"INSERT INTO {table} SELECT * FROM given")
        return
    records = [
        [str(cell) if isinstance(cell, pd.Timestamp) else cell for cell in record]
        for record in frame.astype(object).where(frame.notna(), None).to_numpy().tolist()
    ]
    mark = "?" if isinstance(database.connection, sqlite3.Connection) else "%s"
    if dialect.name == "sqlite":
        database.query("BEGIN")
    marks = ", ".join([mark] * frame.shape[1])
    database.connection.cursor().executemany(f"INSERT INTO {table} VALUES ({marks})", records)
    database.connection.commit()


def run(url, *statements):
    """The rows of the last statement."""
    with connect(url, writable=True) as database:
        found = [database.query(statement) for statement in statements][-1]
        if database.dialect.name in ("postgres", "mysql"):
            database.connection.commit()
    return [tuple(record) for record in found]


def assert_same_tree(found, expected):
    """Exactly, but for the sums of floats."""
    assert found.features == expected.features
    assert (found.task, found.classes) == (expected.task, expected.classes)
    assert [*map(type, found.classes)] == [*map(type, expected.classes)]
    assert [node.conditions for node in found.tree.nodes] == [
        n.conditions for n in expected.tree.nodes
    ]
    assert [node.stats.rows for node in found.tree.nodes] == [
        n.stats.rows for n in expected.tree.nodes
    ]
    answers = [
        [tree.tree.nodes[leaf].answer for leaf in tree.tree.leaves] for tree in (found, expected)
    ]
    assert answers[0] == pytest.approx(answers[1])
    np.testing.assert_allclose(_sums(found), _sums(expected), rtol=1e-6, atol=1e-9)


def _sums(tree):
    return [[*n.stats.weights, n.stats.mean or 0, n.stats.impurity or 0] for n in tree.tree.nodes]
