"""`predict` as SQL in the database: a result to fetch, a table, a view or a Spark frame."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
import pyarrow as pa

from rulegen.data.frames import convertible
from rulegen.data.writers import writing
from rulegen.errors import RulegenError, option
from rulegen.execute.added_columns import check_new_names
from rulegen.execute.db.column_types import DbColumn
from rulegen.execute.db.database import DependencyError, QueryError
from rulegen.execute.db.location import Destination, Location
from rulegen.execute.db.table import DbTable, open_table
from rulegen.execute.db.typed_source import TypedSource
from rulegen.ir.model import Model
from rulegen.ir.outputs import Output, check_output
from rulegen.ir.overrides import grafted
from rulegen.options import EmitOptions, with_defaults
from rulegen.passes.manager import optimized
from rulegen.rules.flattening import rule_model, unfused
from rulegen.rules.projection import project, project_explanation, with_answers
from rulegen.rules.reasons import Reasons
from rulegen.syntax import sql_literals
from rulegen.targets.sql import (
    check_width,
    result_names,
    result_trees,
)
from rulegen.targets.sql_sums import SumWriter, indented, nested_call

_ANSWER_TYPES = {str: "text", bool: "boolean", int: "bigint", float: "double"}
# The reasons take a column for each tree, and repeat each tree for each class.
_MOST_TREES_TO_EXPLAIN = 200


def _answer_trees(model: Model, table: DbTable, output: Output, explain: bool) -> dict[str, Model]:
    """The columns that `predict` adds, each as a tree whose leaves hold its value."""
    check_output(model, output)
    model = grafted(model)
    by_label = optimized(model, "label")
    trees = {"prediction": by_label}
    if output == "rule":
        ruled = unfused(by_label)
        trees["prediction"] = with_answers(ruled, project(ruled, output)["rule"])
    else:
        model.require_constant_answers("Work on a table")
    if output == "probabilities":
        options = with_defaults(EmitOptions, {"output": output})
        names = result_names(model, table.sql.dialect, options)
        trees |= zip(names, result_trees(optimized(model, output), options))
    if explain:
        ruled = rule_model(model, output)
        trees |= {name: with_answers(ruled, x) for name, x in project_explanation(ruled).items()}
    return trees


class _NewColumn(NamedTuple):
    name: str
    sql: str
    type: type


class _AdditiveColumns:
    """An additive model's columns. Each of the `layers` names values for the later ones to use."""

    def __init__(self, model: Model, typed: TypedSource, output: Output, explain: bool) -> None:
        self.model, self.dialect = model, typed.sql.dialect
        self.layers: list[list[str]] = []
        options = typed.options(model, output)
        self.writer = writer = SumWriter(model, options)
        writer.totals = self._named("score", writer.totals)
        label_type = type(model.classes[0]) if model.classes else float
        self.columns = [_NewColumn("prediction", writer.columns("label")[0], label_type)]
        if output != "label":
            number = int if writer.sums.is_whole and output != "probabilities" else float
            named = zip(
                result_names(model, self.dialect, options | {"form": "view"}),
                writer.columns(output),
            )
            self.columns += [_NewColumn(name, sql, number) for name, sql in named]
        if explain:
            self.columns += self._reasons()

    def _named(self, stem: str, expressions: Sequence[str]) -> list[str]:
        names = [f"rulegen_{stem}_{number}" for number in range(len(expressions))]
        self.layers.append([f"{indented(sql)} AS {name}" for sql, name in zip(expressions, names)])
        return names

    def _reasons(self) -> Iterator[_NewColumn]:
        """Each tree gives its leaf's place among the reasons. The least places are looked up."""
        model, writer, reasons = self.model, self.writer, Reasons(self.model)
        if len(model.trees) > _MOST_TREES_TO_EXPLAIN:
            raise RulegenError(
                f"In a database, {option('explain', True)} takes up to {_MOST_TREES_TO_EXPLAIN} "
                f"trees, and this model has {len(model.trees):,}. Export the rows, and predict "
                "from the file."
            )
        if not reasons.count:
            return
        position = writer.label(model.classes.index) if model.classes else "0"
        [label] = self._named("label", [position])

        def place_in(tree: int) -> str:
            labels = range(len(model.classes) or 1)
            trees = (writer.tree(tree, partial(reasons.place, at, tree)) for at in labels)
            return _lookup(label, dict(enumerate(trees)))

        places = self._named(
            "place", [*map(place_in, range(len(model.trees)))] or [str(reasons.none)]
        )
        least = partial(nested_call, self.dialect.least)
        chosen = least(places)
        if model.overrides and model.overrides.n_leaves:
            chosen = f"COALESCE({writer.tree(len(model.trees), reasons.override_place)}, {chosen})"
        texts = {
            at: sql_literals.answer(text, self.dialect) for at, text in reasons.texts().items()
        }
        points = {
            at: sql_literals.answer(reasons.points(at), self.dialect)
            for at in [*texts, reasons.none]
        }
        for text_name, points_name in reasons.column_names():
            [place] = self._named(text_name, [chosen])
            yield _NewColumn(text_name, _lookup(place, texts), str)
            yield _NewColumn(points_name, _lookup(place, points), float)
            chosen = least(
                [f"CASE WHEN {x} > {place} THEN {x} ELSE {reasons.none} END" for x in places]
            )


def _lookup(operand: str, results: Mapping[int, str]) -> str:
    arms = " ".join(f"WHEN {key} THEN {result}" for key, result in results.items())
    return f"CASE {operand} {arms} END" if arms else "NULL"


class Prediction:
    """The table's own columns, and then the new ones."""

    def __init__(
        self,
        table: DbTable,
        model: Model,
        output: Output,
        explain: bool,
        prefix: str,
        lasting: bool,
    ) -> None:
        self.table, quoted = table, table.sql.name
        if model.is_additive:
            check_output(model, output)
            # Reasons name the trees as they were given.
            parts = [model if explain else optimized(model, output)]
        else:
            trees = _answer_trees(model, table, output, explain)
            parts = list(trees.values())
        typed = TypedSource(table, parts, lasting=lasting)
        self.layers, self.source = [typed.helpers], typed.source
        if model.is_additive:
            additive = _AdditiveColumns(parts[0], typed, output, explain)
            columns = additive.columns
            self.layers += additive.layers
            self.source = _layered(typed.source, additive.layers, table.sql.dialect.fence)
        else:
            columns = [
                _NewColumn(name, typed.answer(tree), type(next(tree.answers(), "")))
                for name, tree in trees.items()
            ]
        self.columns = [DbColumn(prefix + each.name, _ANSWER_TYPES[each.type]) for each in columns]
        known = {name.lower(): name for name in table.names}
        names = [column.name for column in self.columns]
        check_new_names([known[name.lower()] for name in names if name.lower() in known])
        check_width(len(known) + len(names), table.sql.dialect)
        self.added = [f"{indented(x.sql)} AS {quoted(name)}" for x, name in zip(columns, names)]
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
                frame = frame.selectExpr("*", *layer)
            return frame.selectExpr(*self.results)

    def publish(self, destination: Destination) -> None:
        what, name, replace = destination
        if self.table.source == sql_literals.qualified(name, self.table.sql.dialect):
            raise DependencyError(name)  # The engine would only say that it exists, or is a table.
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
    output: Output,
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


def _layered(source: str, layers: Sequence[Sequence[str]], fence: str) -> str:
    """The source with each layer's columns added. SQLite cannot parse many nested subqueries."""
    steps = []
    for number, layer in enumerate(layers):
        select = f"SELECT {', '.join(['t.*', *layer])} FROM {source} AS t{fence}"
        source = f"rulegen_layer_{number}"
        steps.append(f"{source} AS ({select})")
    return f"(WITH {', '.join(steps)} SELECT * FROM {source})"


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
