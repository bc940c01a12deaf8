import itertools
import sqlite3

import duckdb
import pytest

from rulegen.execute.db.table import connect
from tests.db.support import fill

_NUMBERS = itertools.count()


@pytest.fixture
def url_for(url_of, tmp_path):
    """`url_for(engine)` is a database that outlives a connection."""

    def url(engine):
        if engine not in ("sqlite", "duckdb"):
            return url_of(engine)
        path = tmp_path / f"stored.{engine}"
        if not path.exists():
            (sqlite3 if engine == "sqlite" else duckdb).connect(path).close()
        return f"{engine}:///{path}"

    return url


@pytest.fixture
def store(url_for):
    """`store(engine, frame)` makes a table, and gives the keywords that name it."""

    def stored(engine, frame, name=None):
        url, name = url_for(engine), name or f"rows_{next(_NUMBERS)}"
        with connect(url, writable=True) as database:
            fill(database, name, frame)
        return {"database": url, "table": name}

    return stored
