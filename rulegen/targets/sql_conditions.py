"""Conditions in SQL.

A comparison with NULL is neither true nor false. WHEN takes only true, and no NOT is put around
AND or OR, so it acts as false.
"""

from collections.abc import Collection, Mapping
from decimal import Decimal

from rulegen.errors import RulegenError, option
from rulegen.ir.comparisons import Bound, Comparison, Membership
from rulegen.ir.conditions import In
from rulegen.ir.expr import Sql
from rulegen.ir.model import Model
from rulegen.ir.retyping import untyped
from rulegen.ir.schema import Feature, SqlLiteral
from rulegen.ir.values import MAX_EXACT, NumberSet, Order, ValueSet, after, before
from rulegen.options import EmitOptions
from rulegen.passes.shorten_thresholds import with_short_cuts
from rulegen.syntax import sql_literals
from rulegen.syntax.dialects import Dialect
from rulegen.syntax.indenting import Text
from rulegen.syntax.printer import CodePrinter, Present, Term
from rulegen.targets.emit_options import column_types, renamed
from rulegen.targets.sql_derived import compared_texts, is_translated, sql_code

# The type of a column that the database says has a time zone. On MariaDB, SQL alone cannot tell.
ZONED = "timestamptz"


def column_reference(name: str, dialect: Dialect, options: EmitOptions) -> str:
    column = sql_literals.identifier(renamed(name, options), dialect)
    return f"{options['table_alias']}.{column}" if options["table_alias"] else column


def foreign_text(
    sql: Sql, dialect: Dialect, options: EmitOptions, constants: Collection[str] = ()
) -> str:
    """`constants` are the texts that its value is compared with."""
    if is_translated(sql, dialect, constants):
        return sql_code(sql, dialect, lambda x: column_reference(x, dialect, options), constants)
    from rulegen.targets.foreign_sql import rewritten  # Only such rules wait for sqlglot.

    return rewritten(sql, dialect, options)


_OTHER_END: dict[Order, Order] = {"<": "<=", "<=": "<", ">": ">=", ">=": ">"}


class SqlPrinter(CodePrinter):
    AND, OR, TRUE, FALSE = "AND", "OR", "1 = 1", "1 = 0"

    def __init__(self, model: Model, dialect: Dialect, options: EmitOptions) -> None:
        super().__init__(model.schema)
        self.dialect, self.options = dialect, options
        self.prepared: dict[str, Text] = {}
        # The columns whose tests need no guard for missing values.
        self.bare = Present()
        self._compared = compared_texts(model)
        self.operands = {feature.name: self._operand(feature) for feature in model.used_features}
        self._untyped = untyped(model)
        self.types = column_types(model, options)
        for name in (name for name, given in self.types.items() if given == ZONED):
            self.operands[name] = dialect.in_utc.format(self.operands[name])
        # The columns that may turn out to hold values of the wrong type.
        self.unchecked = {
            name: operand
            for name, operand in self.operands.items()
            if name not in self.types and not model.schema[name].opaque
        }
        # The constants of the columns that were imported from this dialect, by value.
        self._written: dict[str, dict[object, SqlLiteral]] = {
            feature.name: {literal.value: literal for literal in feature.literals.items}
            for feature in model.used_features
            if feature.literals and feature.literals.dialect == dialect.name
        }
        spellings: dict[str, str] = {}
        for name in (renamed(f.name, options) for f in model.used_features if not f.opaque):
            other = spellings.setdefault(name.lower(), name)
            if other != name and dialect.names_ignore_case:
                raise RulegenError(
                    f"{dialect.title} cannot tell the columns {other!r} and {name!r} apart. Give "
                    f"one another name with {option('rename', 'OLD NEW')}."
                )

    def _operand(self, feature: Feature) -> str:
        if feature.opaque:
            constants = self._compared[feature.name]
            return f"({foreign_text(feature.opaque, self.dialect, self.options, constants)})"
        return column_reference(feature.name, self.dialect, self.options)

    def _test(self, test: In, present: bool) -> Term:
        is_whole = self.types.get(test.feature) == "integer" and test.feature not in self._written
        if is_whole and isinstance(test.values, NumberSet):
            test = In(test.feature, with_short_cuts(test.values, 0))
        return super()._test(test, present)

    def compare(self, feature: Feature, comparison: Comparison) -> Term:
        written = self._written.get(feature.name, {})
        if feature.kind == "boolean":
            assert isinstance(comparison, Membership)
            return self._boolean(feature, bool(comparison.values[0]), written.get(True))
        if isinstance(comparison, Bound):
            operator, value = _as_written(comparison, written)
            operand, [literal] = self._sides(feature, [value])
            return f"{operand} {operator} {literal}", ""
        inside, parts = comparison.operator == "in", []
        for values in _lists(feature, comparison, written):
            operand, literals = self._sides(feature, values)
            if len(values) == 1 and values[0] in written and written[values[0]].type == "listed":
                literals *= 2  # PostgreSQL reads a list of one as `=`, which types it otherwise.
            if len(literals) == 1:
                parts.append((f"{operand} {'=' if inside else '<>'} {literals[0]}", ""))
            else:
                parts.append(
                    (f"{operand} {comparison.operator.upper()} ({', '.join(literals)})", "")
                )
        return self.join(self.OR if inside else self.AND, parts)

    def _boolean(self, feature: Feature, value: bool, true: SqlLiteral | None) -> Term:
        operand = self.operands[feature.name]
        if true:
            return f"{operand} {'=' if value else '<>'} {true.text}", ""
        if feature.opaque or self.dialect.predicates_are_values:
            return operand if value else f"NOT {operand}", ""
        return f"{operand} = {self.dialect.booleans[value]}", ""

    def _sides(self, feature: Feature, values: list[str | float]) -> tuple[str, list[str]]:
        """The column and the constants of one comparison."""
        operand, dialect = self.operands[feature.name], self.dialect
        written, column_type = self._written.get(feature.name), self.types.get(feature.name)
        if feature.kind == "text":
            strings = [sql_literals.string(str(value), dialect) for value in values]
            if feature.is_trimmed:
                operand = dialect.trim.format(operand)
            elif written is not None:
                return operand, strings
            exact = dialect.text_column
            if column_type == "varchar" and not feature.is_trimmed:
                exact = dialect.varchar_column or exact
            return exact.format(operand), [*map(dialect.text_member.format, strings)]
        if written and values[0] in written:
            own = [written[value] for value in values]
            literals = [literal.text for literal in own]
            merged = len(own) > 1 and any(literal.type == "decimal" for literal in own)
            if merged and dialect.lists_take_column_type:
                operand = dialect.float_column.format(operand)
            return operand, literals
        numbers = [float(value) for value in values]
        if feature.kind == "date":
            literals = [sql_literals.date(seconds, dialect) for seconds in numbers]
            return dialect.date_column.format(operand), literals
        literals = [sql_literals.threshold(number, dialect, column_type) for number in numbers]
        # A BIGINT column can hold numbers that the other targets round to a float.
        if self._would_round(literals) or max(map(abs, numbers)) >= MAX_EXACT:
            operand = dialect.float_column.format(operand)
        return operand, literals

    def _would_round(self, literals: list[str]) -> bool:
        """Whether the engine would round these numbers to the type of the column."""
        if len(literals) > 1 and self.dialect.lists_take_column_type:
            return not all(text.strip("-").isdigit() for text in literals)
        places = self.dialect.literal_places
        return places is not None and any(
            -int(Decimal(text).as_tuple().exponent) > places for text in literals
        )

    def is_missing(self, feature: Feature, missing: bool) -> Term:
        parts = [self._is_null(feature, missing)]
        if self._holds_nan(feature) and not feature.nan_is_largest:
            if feature.kind == "number":
                parts.append(self._is_nan(feature, missing))
            else:
                is_nan = self.dialect.is_nan_of_any_type.format(self.operands[feature.name])
                parts.append((is_nan if missing else f"NOT {is_nan}", ""))
        return self.join(self.OR if missing else self.AND, parts)

    def guarded(self, feature: Feature, values: ValueSet, choices: list[list[Comparison]]) -> Term:
        phrase = self.plain(feature, choices)
        if not feature.nan_is_largest:
            phrase = self._steer_nan(feature, phrase, choices, values.missing)
        if values.missing:
            return self.join(self.OR, [phrase, self._is_null(feature, True)])
        return phrase

    def plain(self, feature: Feature, choices: list[list[Comparison]]) -> Term:
        phrase = super().plain(feature, choices)
        if feature.nan_is_largest:
            return self._steer_nan(feature, phrase, choices, _passes(choices, "largest"))
        return phrase

    def _steer_nan(
        self, feature: Feature, phrase: Term, choices: list[list[Comparison]], passes: bool
    ) -> Term:
        if not self._holds_nan(feature) or _passes(choices, self.dialect.nan) == passes:
            return phrase
        return self.join(self.OR if passes else self.AND, [phrase, self._is_nan(feature, passes)])

    def _holds_nan(self, feature: Feature) -> bool:
        if self.dialect.nan == "absent" or self.types.get(feature.name, "float") != "float":
            return False
        return feature.kind == "number" or feature.name in self._untyped

    def _is_nan(self, feature: Feature, nan: bool) -> Term:
        pattern = self.dialect.is_nan if nan else self.dialect.is_not_nan
        return pattern.format(self.operands[feature.name]), ""

    def _is_null(self, feature: Feature, null: bool) -> Term:
        operand = self.operands[feature.name]
        if feature.opaque and feature.kind == "boolean" and not self.dialect.predicates_are_values:
            operand = f"CASE WHEN {operand} THEN 1 WHEN NOT {operand} THEN 0 END"
        if feature.kind == "date" and self.dialect.zero_dates and feature.name not in self._written:
            operand = self.dialect.date_column.format(operand)
        return f"{operand} IS NULL" if null else f"{operand} IS NOT NULL", ""


def _as_written(bound: Bound, written: Mapping[object, SqlLiteral]) -> Bound:
    """The bound by its author's number, which may be the next float: `<= 5` is `< after(5)`."""
    if not written or bound.value in written:
        return bound
    other = (after if bound.operator in ("<=", ">") else before)(bound.value)
    return Bound(_OTHER_END[bound.operator], other) if other in written else bound


def _lists(
    feature: Feature, lookup: Membership, written: Mapping[object, SqlLiteral]
) -> list[list[str | float]]:
    """The members, in lists that the engine can give one type without changing any of them."""
    if feature.kind == "date":
        # Without ANSI mode, Spark compares a timestamp with a list of text as text.
        return [[value] for value in lookup.values]
    lists: dict[str | None, list[str | float]] = {}
    types = {written[value].type for value in lookup.values if value in written}
    # A number with no type of its own is the same in any list.
    shared = max(types, default="")
    for value in lookup.values:
        lists.setdefault((written[value].type or shared) if value in written else None, []).append(
            value
        )
    return list(lists.values())


def _passes(choices: list[list[Comparison]], nan: str) -> bool:
    """Whether NaN passes the comparisons, on an engine where it is "largest" or "unordered"."""
    passing = ("not in", ">", ">=") if nan == "largest" else ("not in",)
    return any(all(part.operator in passing for part in parts) for parts in choices)
