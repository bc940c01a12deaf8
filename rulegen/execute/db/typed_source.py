"""Apply models to a table in a database, whose columns may need converting first."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import zip_longest

from rulegen.errors import RulegenError, option
from rulegen.execute.db.column_types import EMPTY, DbColumn
from rulegen.execute.db.sql_builder import kept, select, with_layers
from rulegen.execute.db.table import DbTable
from rulegen.ir.expr import Call, Term, Var
from rulegen.ir.model import Model
from rulegen.ir.raw_values import on_raw_values
from rulegen.ir.retyping import compared_columns
from rulegen.ir.schema import Feature
from rulegen.lower.terms import models_in, type_of
from rulegen.options import EmitOptions, with_defaults
from rulegen.syntax.indenting import laid_out
from rulegen.targets.sql_conditions import ZONED
from rulegen.targets.sql_terms import SqlWriter

Schema = tuple[Feature, ...]
Layer = dict[str, str]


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
        self.sql, self.helpers, self._stand_ins = table.sql, Layer(), dict[Feature, str]()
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
                    self.helpers[name] = value
                elif feature.kind == "date" and column.zoned:
                    self._types[feature] = ZONED
                elif feature.kind == "number" and column.number_type and not lasting:
                    self._types[feature] = column.number_type
        self.source = select(kept("t.*") | self.helpers, table.source)

    def layered(self, terms: Sequence[Term]) -> tuple[list[Layer], list[str]]:
        """Layers of values to add to `source`, and the SQL of each term over them.

        Two models may read one column in different ways. So each has its own writer, and a term
        that mixes them, as a difference does, is written over the names of its parts.
        """
        if len(_schemas(terms)) < 2:
            return self._layered(terms, "rulegen")
        parts: dict[Schema, dict[int, tuple[Var, Term]]] = defaultdict(dict)

        def over_parts(term: Term) -> Term:
            schemas = _schemas([term])
            if isinstance(term, Call) and len(schemas) != 1:
                return Call(term.function, tuple(map(over_parts, term.arguments)))
            if not schemas:
                return term
            name = Var(f"rulegen_part_{sum(map(len, parts.values()))}", type_of(term))
            return parts[schemas[0]].setdefault(id(term), (name, term))[0]

        mixed, layers, named = [*map(over_parts, terms)], list[Layer](), Layer()
        for number, own in enumerate(parts.values()):
            more, texts = self._layered([term for _, term in own.values()], f"rulegen_{number}")
            layers = [one | other for one, other in zip_longest(layers, more, fillvalue=Layer())]
            named |= {name.name: text for (name, _), text in zip(own.values(), texts)}
        last, texts = self._layered(mixed, "rulegen")
        return [*layers, named, *last], texts

    def written(self, terms: Sequence[Term]) -> tuple[str, list[str]]:
        """A subquery, and the SQL of each term over it."""
        layers, texts = self.layered(terms)
        return with_layers(self.source, layers, self.sql.dialect.fence), texts

    def _layered(self, terms: Sequence[Term], prefix: str) -> tuple[list[Layer], list[str]]:
        model = next(iter(models_in(terms)), Model((), ()))
        tested = {feature for each in models_in(terms) for feature in each.used_features}
        given = {
            "dialect": self.sql.dialect.name,
            "rename": {f.name: name for f, name in self._stand_ins.items() if f in tested},
            "column_type": {f.name: type for f, type in self._types.items() if f in tested},
        }
        writer = SqlWriter(model, terms, with_defaults(EmitOptions, given), prefix)
        layers, texts = writer.layered(f"{prefix}_column_")
        return [{x: laid_out(y[x]) for x in y} for y in layers], [*map(laid_out, texts)]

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


def _schemas(terms: Sequence[Term]) -> list[Schema]:
    return [*dict.fromkeys(model.features for model in models_in(terms))]
