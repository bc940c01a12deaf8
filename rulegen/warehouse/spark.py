"""Spark, which keeps binned rows in its cache while a tree grows."""

from collections.abc import Iterator
from itertools import islice
from typing import Any

import numpy as np

from rulegen.engines.database import Record, scratch_name
from rulegen.pruning.totals import Floats
from rulegen.warehouse.columns import Column
from rulegen.warehouse.session import BATCH_ROWS, Session

# These hold while a command runs. They change speed, and no result.
_SETTINGS = {
    # Java never compiles a larger method. Told so, Spark generates several small ones.
    "spark.sql.codegen.hugeMethodLimit": "8000",
    # Codes are small already, and looking for a way to pack them takes longer than binning does.
    "spark.sql.inMemoryColumnarStorage.compressed": "false",
}


class SparkSession(Session):
    ROLLS_BACK = False

    def begin(self, writable: bool) -> None:
        settings = self.connection.conf
        with self.reporting():
            for name, value in _SETTINGS.items():
                self._afterwards(settings.set, name, settings.get(name))
                settings.set(name, value)

    def view_of(self, frame: Any) -> str:
        # Dropping a view uncaches its plan, which must not be the frame's own.
        return self._view(frame.where("1 = 1"))

    def describe(self, source: str) -> list[Column]:
        with self.reporting():
            types = self.connection.sql(f"SELECT * FROM {source} AS t").dtypes
        return [Column(name, "timestamptz" if of == "timestamp" else of) for name, of in types]

    def stage(self, subquery: str) -> str:
        with self.reporting():
            return self._view(self.connection.sql(f"SELECT * FROM {subquery} AS t").persist())

    def batches(self, sql: str) -> Iterator[list[Record]]:
        with self.reporting():
            records = self.connection.sql(sql).toLocalIterator()
            while batch := list(islice(records, BATCH_ROWS)):
                yield batch

    def numbers(self, sql: str, width: int) -> Floats:
        with self.reporting():
            columns = self.connection.sql(sql).toArrow().columns
        return np.array([column.to_numpy() for column in columns], np.float64).T

    def _view(self, frame: Any) -> str:
        name = scratch_name()
        self._afterwards(self.connection.catalog.dropTempView, name)
        with self.reporting():
            frame.createTempView(name)
        return name
