"""`predict` as SQL in the engine: a result to fetch, a table or a view, or a Spark frame."""

import logging
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa

from rulegen.backends.sql import qualified
from rulegen.engines.columns import Column
from rulegen.engines.database import DependencyError, QueryError
from rulegen.errors import RulegenError
from rulegen.ir.outcomes import Output
from rulegen.ir.tree import Tree
from rulegen.prediction.streaming import check_new_names
from rulegen.tables.frames import convertible
from rulegen.tables.writing import writing
from rulegen.warehouse.answering import Reading, answer_trees, tested_columns
from rulegen.warehouse.fetching import lossless
from rulegen.warehouse.location import Destination, Location
from rulegen.warehouse.table import Table, open_table

_ANSWER_TYPES = {str: "text", bool: "boolean", int: "bigint", float: "double"}


class Prediction:
    """The table's own columns, and then the new ones."""

    def __init__(
        self, table: Table, tree: Tree, output: Output, explain: bool, prefix: str
    ) -> None:
        self.table, quoted = table, table.sql.name
        trees = answer_trees(tree, table, output, explain)
        self.trees = {prefix + name: column for name, column in trees.items()}
        known = {name.lower(): name for name in table.names}
        check_new_names([known[name.lower()] for name in self.trees if name.lower() in known])
        parts = list(trees.values())
        reading = Reading(table, parts, table.columns(tested_columns(parts)))
        self.helpers = reading.helpers
        self.source = reading.source
        self.added = [
            f"{reading.expression(part)} AS {quoted(name)}" for name, part in self.trees.items()
        ]
        self.results = [*map(quoted, table.names), *self.added]

    def fetch(self, for_text: bool) -> Iterator[Any]:
        """Arrow tables of one schema; at least one, even if there are no rows."""
        table = self.table
        own = lossless(table, [*table.columns(table.names).values()], for_text)
        named = [f"{sql} AS {table.sql.name(column.name)}" for column, sql in own.items()]
        added = [Column(name, _answer_type(tree)) for name, tree in self.trees.items()]
        return table.database.tables(self._select([*named, *self.added]), [*own, *added])

    def pandas_frame(self) -> Any:
        rows = pa.concat_tables(self.fetch(for_text=False))
        frame = pa.table([*map(convertible, rows.columns)], rows.column_names).to_pandas()
        for name in self.table.names:
            # Arrow would turn these into floats, which round a long id.
            if pa.types.is_integer(rows[name].type) and rows[name].null_count:
                frame[name] = rows[name].to_pandas(types_mapper=pd.ArrowDtype)
        return frame

    def write(self, paths: Sequence[Path], raw_cells: bool) -> None:
        if existing := [path for path in paths if path.exists()]:
            for file in self.table.database.files(self.table.source):
                for path in filter(file.samefile, existing):
                    raise DependencyError(path)
        for_text = {path.suffix.lower() for path in paths} != {".parquet"}
        with writing(paths, raw_cells) as write:
            for rows in self.fetch(for_text):
                write(rows)

    def _select(self, results: Sequence[str]) -> str:
        return f"SELECT {', '.join(results)} FROM {self.source} AS t"

    def spark_frame(self, frame: Any) -> Any:
        with self.table.database.reporting():
            return frame.selectExpr("*", *self.helpers).selectExpr(*self.results)

    def publish(self, destination: Destination) -> None:
        what, name, replace = destination
        if self.table.source == qualified(name, self.table.sql.dialect):
            raise DependencyError(name)  # The engine would only say that it exists, or is a table.
        if self.table.database.is_in_memory:
            raise RulegenError(
                f"A {what} in memory would be lost. Name a database file, or use -o."
            )
        try:
            self.table.database.publish(what.upper(), name, self._select(self.results), replace)
        except QueryError as error:
            advice = " Choose another name, or give --replace."
            exists = not replace and "already exists" in str(error)
            raise RulegenError(
                f"Cannot make the {what} {name!r}. {str(error).rstrip('.')}.{advice * exists}"
            ) from None
        logging.getLogger("rulegen").info(f"Made the {what} {name!r}.")


def predict_in(
    tree: Tree,
    location: Location,
    output: Output,
    explain: bool,
    prefix: str,
    destination: Destination | None,
    paths: Sequence[Path] | None = None,
    raw_cells: bool = False,
) -> Any:
    """To the `destination`; or to `paths`, none of them for standard output; or as a frame."""
    with open_table(location, writable=destination is not None) as table:
        prediction = Prediction(table, tree, output, explain, prefix)
        if location.frame is not None:
            return prediction.spark_frame(location.frame)
        if destination is not None:
            prediction.publish(destination)
        elif paths is None:
            return prediction.pandas_frame()
        else:
            prediction.write(paths, raw_cells)
        return None


def _answer_type(tree: Tree) -> str:
    return _ANSWER_TYPES[type(next(tree.answers(), ""))]
