"""Apply models to a table in a database, whose columns may need converting first."""

from collections.abc import Iterable, Sequence

from rulegen.errors import RulegenError, option
from rulegen.execute.db.column_types import EMPTY, DbColumn
from rulegen.execute.db.table import DbTable
from rulegen.ir.cleaning import on_raw_values
from rulegen.ir.expr import Term
from rulegen.ir.model import Model
from rulegen.ir.outputs import Output
from rulegen.ir.retyping import compared_columns
from rulegen.ir.schema import Feature
from rulegen.lower.plan import plan
from rulegen.options import EmitOptions, with_defaults
from rulegen.rules.projection import LeafValues, with_answers
from rulegen.syntax.layout import laid_out
from rulegen.targets.sql import (
    emit_sql,
)
from rulegen.targets.sql_conditions import ZONED
from rulegen.targets.sql_terms import SqlWriter


class TypedSource:
    """Checks that a table has the columns that some models test, with values of the right kinds.

    Emitted SQL takes a column as it is. Where that would not give the model's answer, as under a
    collation or a time zone, `helpers` define stand-ins, and `source` is the table with them.
    SQL that is `lasting`, as in a view, cannot count on the columns keeping their types.
    `columns` has the tested columns, and the `others` that are named.
    """

    def __init__(
        self,
        table: DbTable,
        models: Sequence[Model],
        others: Iterable[str | None] = (),
        lasting: bool = False,
    ) -> None:
        tested = (f.name for model in models for f in model.used_features if not f.opaque)
        self.columns = table.columns([*tested, *filter(None, others)])
        self.sql, self.helpers, self._stand_ins = table.sql, list[str](), dict[Feature, str]()
        self._types: dict[Feature, str] = {}
        for model in models:
            as_is = {c for f in model.used_features if f.opaque for c in f.columns}
            compared = compared_columns(on_raw_values(model))
            for feature in model.used_features:
                if feature.opaque or feature in self._stand_ins:
                    continue
                column = self.columns[feature.name]
                value = self._as_kind(column, feature, feature.name in compared)
                if value != self.sql.name(column.name) and column.name not in as_is:
                    name = self._stand_ins[feature] = f"rulegen_{len(self.helpers)}"
                    self.helpers.append(f"{value} AS {name}")
                elif feature.kind == "date" and column.zoned:
                    self._types[feature] = ZONED
                elif feature.kind == "number" and column.number_type and not lasting:
                    self._types[feature] = column.number_type
        self.source = f"(SELECT {', '.join(['t.*', *self.helpers])} FROM {table.source} AS t)"

    def answer(self, model: Model) -> str:
        """The SQL of a single tree's answer."""
        model = model.replace(literals=None)  # `predict` gives the same types on every engine.
        return emit_sql(plan(model, "label", False), self.options(model, "label")).strip()

    def expressions(self, model: Model, terms: Sequence[Term]) -> list[str]:
        return [*map(laid_out, SqlWriter(model, terms, self.options(model, "label")).expressions())]

    def leaf_value(self, model: Model, values: LeafValues) -> str:
        return self.answer(with_answers(model, values))

    def leaf_position(self, model: Model) -> str:
        return self.leaf_value(model, lambda position: position)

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
            f"Column {column.name!r} must hold {feature.kind} values, not {column.type}. Convert "
            f"it in a {option('query')}."
        )
