"""`predict` as SQL in the database: a result to fetch, a table, a view or a Spark frame."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
import pyarrow as pa

from rulegen.analysis.projection import Reasons, project, project_explanation, with_answers
from rulegen.analysis.rules import rule_model, unfused
from rulegen.codegen.sql import (
    SumWriter,
    check_width,
    emit_sql,
    indented,
    nested_call,
    qualified,
    result_names,
    result_trees,
)
from rulegen.data.frames import convertible
from rulegen.data.writers import writing
from rulegen.db.column_types import EMPTY, DbColumn
from rulegen.db.database import DependencyError, QueryError
from rulegen.db.location import Destination, Location
from rulegen.db.table import DbTable, lossless, open_table
from rulegen.errors import RulegenError
from rulegen.ir.cleaning import on_raw_values
from rulegen.ir.model import Model
from rulegen.ir.outputs import Output, check_output
from rulegen.ir.retyping import compared_columns
from rulegen.ir.schema import Feature
from rulegen.options import EmitOptions, with_defaults
from rulegen.passes.manager import optimized
from rulegen.runtime.streaming import check_new_names
from rulegen.syntax import sql_literals


def answer_trees(model: Model, table: DbTable, output: Output, explain: bool) -> dict[str, Model]:
    """The columns that `predict` adds, each as a tree whose leaves hold its value."""
    check_output(model, output)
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


class TypedSource:
    """Checks that a table has the columns that some trees test, with values of the right kinds.

    Emitted SQL takes a column as it is. Where that would not give the model's answer, as under a
    collation or a time zone, `helpers` define stand-ins, and `source` is the table with them.
    SQL that is `lasting`, as in a view, cannot count on the columns keeping their types.
    """

    def __init__(
        self,
        table: DbTable,
        trees: Sequence[Model],
        columns: Mapping[str, DbColumn],
        lasting: bool = False,
    ) -> None:
        self.sql, self.helpers, self._stand_ins = table.sql, list[str](), dict[Feature, str]()
        self._types: dict[Feature, str] = {}
        for model in trees:
            as_is = {c for f in model.used_features if f.opaque for c in f.columns}
            compared = compared_columns(on_raw_values(model))
            for feature in model.used_features:
                if feature.opaque or feature in self._stand_ins:
                    continue
                column = columns[feature.name]
                value = self._as_kind(column, feature, feature.name in compared)
                if value != self.sql.name(column.name) and column.name not in as_is:
                    name = self._stand_ins[feature] = f"rulegen_{len(self.helpers)}"
                    self.helpers.append(f"{value} AS {name}")
                elif feature.kind == "number" and column.number_type and not lasting:
                    self._types[feature] = column.number_type
        self.source = f"(SELECT {', '.join(['t.*', *self.helpers])} FROM {table.source} AS t)"

    def expression(self, model: Model, output: Output = "label") -> str:
        """An output that has one column."""
        model = model.replace(literals=None)  # `predict` gives the same types on every engine.
        return emit_sql(model, self.options(model, output)).strip()

    def options(self, model: Model, output: Output) -> EmitOptions:
        rename = {f.name: self._stand_ins[f] for f in model.used_features if f in self._stand_ins}
        types = {f.name: self._types[f] for f in model.used_features if f in self._types}
        given = {"dialect": self.sql.dialect.name, "rename": rename, "column_type": types}
        return with_defaults(EmitOptions, {**given, "output": output})

    def _as_kind(self, column: DbColumn, feature: Feature, compared: bool) -> str:
        name, kinds = self.sql.name(column.name), (column.kind, feature.kind)
        if column.kind == feature.kind:
            return self.sql.plain(column)
        if kinds == ("boolean", "number"):
            return self.sql.value(column)
        if kinds == ("number", "boolean") and column.whole:
            return f"{name} <> 0"
        if not compared and feature.kind == "text":
            nan_is_null = column.kind == "number" and not feature.nan_is_largest
            return self.sql.value(column) if nan_is_null else name
        if column.type == EMPTY or (
            kinds == ("text", "date") and self.sql.dialect.name == "sqlite"
        ):
            return name
        raise RulegenError(
            f"Column {column.name!r} must hold {feature.kind} values, not {column.type}. "
            "Convert it in a --query."
        )


def tested_columns(trees: Sequence[Model]) -> list[str]:
    return [f.name for model in trees for f in model.used_features if not f.opaque]


_ANSWER_TYPES = {str: "text", bool: "boolean", int: "bigint", float: "double"}


# The reasons take a column for each tree, and repeat each tree for each class.
_MOST_TREES_TO_EXPLAIN = 200


class _NewColumn(NamedTuple):
    name: str
    sql: str
    type: type


class _AdditiveColumns:
    """An additive model's columns. Each of the `layers` names values for the later ones to use."""

    def __init__(self, model: Model, reading: TypedSource, output: Output, explain: bool) -> None:
        self.model, self.dialect = model, reading.sql.dialect
        self.layers: list[list[str]] = []
        options = reading.options(model, output)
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
                f"In a database, --explain takes up to {_MOST_TREES_TO_EXPLAIN} trees, and this "
                f"model has {len(model.trees):,}. Export the rows, and predict from the file."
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
            trees = answer_trees(model, table, output, explain)
            parts = list(trees.values())
        reading = TypedSource(table, parts, table.columns(tested_columns(parts)), lasting)
        self.layers, self.source = [reading.helpers], reading.source
        if model.is_additive:
            additive = _AdditiveColumns(parts[0], reading, output, explain)
            columns = additive.columns
            self.layers += additive.layers
            self.source = _layered(reading.source, additive.layers, table.sql.dialect.fence)
        else:
            columns = [
                _NewColumn(name, reading.expression(tree), type(next(tree.answers(), "")))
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
        own = lossless(table, [*table.columns(table.names).values()], for_text)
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
            for layer in self.layers:
                frame = frame.selectExpr("*", *layer)
            return frame.selectExpr(*self.results)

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
