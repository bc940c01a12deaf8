"""`predict` as SQL in the database: a result to fetch, a table, a view or a Spark frame."""

import logging
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa

from rulegen.data.frames import convertible
from rulegen.data.writers import writing
from rulegen.errors import RulegenError, option
from rulegen.execute.added_columns import Outputs, check_new_names, table_plan
from rulegen.execute.db.column_types import DbColumn
from rulegen.execute.db.database import DependencyError, QueryError
from rulegen.execute.db.location import Destination, Location
from rulegen.execute.db.sql_builder import with_layers
from rulegen.execute.db.table import DbTable, open_table
from rulegen.execute.db.typed_source import TypedSource
from rulegen.ir.model import Model
from rulegen.lower.terms import models_in
from rulegen.syntax import sql_literals
from rulegen.targets.sql import fitting_names
from rulegen.targets.sql_limits import check_width

_ANSWER_TYPES = {"text": "text", "boolean": "boolean", "integer": "bigint", "float": "double"}


class Prediction:
    """The table's own columns, and then the new ones."""

    def __init__(
        self,
        table: DbTable,
        model: Model,
        output: Outputs,
        explain: bool,
        prefix: str,
        lasting: bool,
    ) -> None:
        self.table, quoted = table, table.sql.name
        if output != "rule":
            model.require_constant_answers("Work on a table")
        # `predict` gives the same types on every engine.
        found = table_plan(model.replace(literals=None), output, True, explain)
        typed = TypedSource(table, models_in(found.terms), lasting=lasting)
        layers, texts = typed.layered(found.terms)
        self.layers = [typed.helpers, *layers]
        self.source = with_layers(typed.source, layers, table.sql.dialect.fence)
        wanted = fitting_names([column.name for column in found.columns], table.sql.dialect)
        self.columns = [
            DbColumn(prefix + name, _ANSWER_TYPES[column.type])
            for name, column in zip(wanted, found.columns)
        ]
        known = {name.lower(): name for name in table.names}
        names = [column.name for column in self.columns]
        check_new_names([known[name.lower()] for name in names if name.lower() in known])
        check_width(len(known) + len(names), table.sql.dialect)
        self.added = [f"{sql} AS {quoted(name)}" for sql, name in zip(texts, names)]
        self.results = [*map(quoted, table.names), *self.added]

    def fetch(self, for_text: bool) -> Iterator[Any]:
        """Arrow tables of one schema; at least one, even if there are no rows."""
        table = self.table
        own = _lossless(table, [*table.columns(table.names).values()], for_text)
        named = [f"{sql} AS {table.sql.name(column.name)}" for column, sql in own.items()]
        return table.database.tables(self._select([*named, *self.added]), [*own, *self.columns])

    def pandas_frame(self) -> Any:
        rows = pa.concat_tables(self.fetch(for_text=False))
        frame = pa.table([*map(convertible, rows.columns)], rows.column_names).to_pandas()
        for name in self.table.names:
            # Arrow would turn these into floats, which round a long id.
            if pa.types.is_integer(rows[name].type) and rows[name].null_count:
                frame[name] = rows[name].to_pandas(types_mapper=pd.ArrowDtype)
        return frame

    def write(self, paths: Sequence[Path], raw_cells: bool) -> None:
        for_text = {path.suffix.lower() for path in paths} != {".parquet"}
        database, source = self.table.database, self.table.source
        with writing(paths, raw_cells) as write, database.sparing(source, paths):
            for rows in self.fetch(for_text):
                write(rows)

    def _select(self, results: Sequence[str]) -> str:
        return f"SELECT {', '.join(results)} FROM {self.source} AS t"

    def spark_frame(self, frame: Any) -> Any:
        with self.table.database.reporting():
            for layer in self.layers:
                frame = frame.selectExpr("*", *(f"{sql} AS {name}" for name, sql in layer.items()))
            return frame.selectExpr(*self.results)

    def publish(self, destination: Destination) -> None:
        what, name, replace = destination
        if self.table.source == sql_literals.qualified(name, self.table.sql.dialect):
            raise DependencyError(name)  # The engine would only say that it exists, or is a table.
        check_width(len(self.results), self.table.sql.dialect, is_stored=True)
        if self.table.database.is_in_memory:
            raise RulegenError(
                f"A {what} in memory would be lost. Name a database file, or use -o."
            )
        try:
            self.table.database.publish(what.upper(), name, self._select(self.results), replace)
        except QueryError as error:
            advice = f" Choose another name, or give {option('replace', True)}."
            exists = not replace and "already exists" in str(error)
            raise RulegenError(
                f"Cannot make the {what} {name!r}. {str(error).rstrip('.')}.{advice * exists}"
            ) from None
        logging.getLogger("rulegen").info(f"Made the {what} {name!r}.")


def predict_in(
    model: Model,
    location: Location,
    output: Outputs,
    explain: bool,
    prefix: str,
    destination: Destination | None,
    paths: Sequence[Path] | None = None,
    raw_cells: bool = False,
) -> Any:
    """To the `destination`; or to `paths`, none of them for standard output; or as a frame."""
    with open_table(location, writable=destination is not None) as table:
        is_view = destination is not None and destination.what == "view"
        prediction = Prediction(table, model, output, explain, prefix, is_view)
        if location.frame is not None:
            return prediction.spark_frame(location.frame)
        if destination is not None:
            prediction.publish(destination)
        elif paths is None:
            return prediction.pandas_frame()
        else:
            prediction.write(paths, raw_cells)
        return None


def _lossless(table: DbTable, columns: Sequence[DbColumn], for_text: bool) -> dict[DbColumn, str]:
    """Each column with the type that it will arrive as, and the SQL that selects it.

    What Arrow or Python cannot hold comes as text that the engine wrote. So do bytes and nested
    values, if they are `for_text` output.
    """
    sql, unfit = table.sql, _with_unfit_values(table, columns)
    selected = {}
    for column in columns:
        has_no_text = column.binary or column.nested
        if column in unfit or not table.database.can_fetch(column) or (for_text and has_no_text):
            selected[DbColumn(column.name, "text")] = sql.as_text(column)
        else:
            selected[column] = sql.as_fetched(column)
    return selected


def _with_unfit_values(table: DbTable, columns: Sequence[DbColumn]) -> set[DbColumn]:
    """The columns with values that Arrow cannot hold, such as the date 'infinity'."""
    tests = {
        column: test.format(table.sql.name(column.name), table.sql.plain(column))
        for column in columns
        for types, test in table.sql.dialect.unfit_for_arrow.items()
        if column.is_a(types)
    }
    if not tests:
        return set()
    counts = ", ".join(f"count(CASE WHEN {test} THEN 1 END)" for test in tests.values())
    [found] = table.database.query(f"SELECT {counts} FROM {table.source} AS t")
    return {column for column, count in zip(tests, found) if count}
