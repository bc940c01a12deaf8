"""Conditions in SQL.

A comparison with NULL is neither true nor false. WHEN takes only true, and no NOT is put around
AND or OR, so it acts as false.
"""

from rulegen.analysis.wording import Phrase
from rulegen.backends import sql_literals
from rulegen.backends.dialects import Dialect
from rulegen.backends.options import Options
from rulegen.backends.spelling import Speller
from rulegen.backends.sql_opaque import column_reference, opaque_text
from rulegen.errors import RulegenError
from rulegen.ir.comparisons import Bound, Comparison
from rulegen.ir.schema import Feature
from rulegen.ir.tree import Tree
from rulegen.ir.values import MAX_EXACT, ValueSet


class SqlSpeller(Speller):
    AND, OR, TRUE, FALSE = "AND", "OR", "1 = 1", "1 = 0"

    def __init__(self, tree: Tree, dialect: Dialect, options: Options) -> None:
        super().__init__(tree.schema)
        self.dialect, self.options = dialect, options
        self.operands = {feature.name: self._operand(feature) for feature in tree.used_features}
        spellings: dict[str, str] = {}
        for name in (options.column(f.name) for f in tree.used_features if not f.opaque):
            other = spellings.setdefault(name.lower(), name)
            if other != name and dialect.names_ignore_case:
                raise RulegenError(
                    f"{dialect.title} cannot tell the columns {other!r} and {name!r} apart. Give "
                    "one another name with --rename OLD NEW."
                )

    def _operand(self, feature: Feature) -> str:
        if feature.opaque:
            return f"({opaque_text(feature, self.dialect, self.options)})"
        return column_reference(feature.name, self.dialect, self.options)

    def compare(self, feature: Feature, comparison: Comparison) -> Phrase:
        operand, dialect = self.operands[feature.name], self.dialect
        values = (comparison.value,) if isinstance(comparison, Bound) else comparison.values
        if feature.kind == "boolean":
            if feature.opaque or dialect.predicates_are_values:
                return operand if values[0] else f"NOT {operand}", ""
            literals = [dialect.booleans[bool(values[0])]]
        elif feature.kind == "text":
            operand = dialect.text_column.format(operand)
            strings = [sql_literals.string(str(value), dialect) for value in values]
            literals = [dialect.text_member.format(string) for string in strings]
        elif feature.kind == "date":
            operand = dialect.date_column.format(operand)
            literals = [sql_literals.date(float(value), dialect) for value in values]
        else:
            numbers = [float(value) for value in values]
            literals = [sql_literals.threshold(number, dialect) for number in numbers]
            # A list that took the type of a float32 column would have its members rounded.
            listed = len(numbers) > 1 and dialect.lists_take_column_type
            rounded = listed and not all(text.strip("-").isdigit() for text in literals)
            # A BIGINT column can hold numbers that the other targets round to a float.
            if rounded or max(map(abs, numbers)) >= MAX_EXACT:
                operand = dialect.float_column.format(operand)
        if isinstance(comparison, Bound):
            return f"{operand} {comparison.operator} {literals[0]}", ""
        if len(literals) == 1:
            return f"{operand} {'=' if comparison.operator == 'in' else '<>'} {literals[0]}", ""
        return f"{operand} {comparison.operator.upper()} ({', '.join(literals)})", ""

    def is_missing(self, feature: Feature, missing: bool) -> Phrase:
        parts = [self._is_null(feature, missing)]
        if self._holds_nan(feature) and not feature.nan_is_largest:
            parts.append(self._is_nan(feature, missing))
        return self.join(self.OR if missing else self.AND, parts)

    def guarded(
        self, feature: Feature, values: ValueSet, choices: list[list[Comparison]]
    ) -> Phrase:
        phrase = self.plain(feature, choices)
        if not feature.nan_is_largest:
            phrase = self._steer_nan(feature, phrase, choices, values.missing)
        if values.missing:
            return self.join(self.OR, [phrase, self._is_null(feature, True)])
        return phrase

    def plain(self, feature: Feature, choices: list[list[Comparison]]) -> Phrase:
        phrase = super().plain(feature, choices)
        if feature.nan_is_largest:
            return self._steer_nan(feature, phrase, choices, _passes(choices, "largest"))
        return phrase

    def _steer_nan(
        self, feature: Feature, phrase: Phrase, choices: list[list[Comparison]], passes: bool
    ) -> Phrase:
        if not self._holds_nan(feature) or _passes(choices, self.dialect.nan) == passes:
            return phrase
        return self.join(self.OR if passes else self.AND, [phrase, self._is_nan(feature, passes)])

    def _holds_nan(self, feature: Feature) -> bool:
        return feature.kind == "number" and self.dialect.nan != "absent"

    def _is_nan(self, feature: Feature, nan: bool) -> Phrase:
        pattern = self.dialect.is_nan if nan else self.dialect.is_not_nan
        return pattern.format(self.operands[feature.name]), ""

    def _is_null(self, feature: Feature, null: bool) -> Phrase:
        operand = self.operands[feature.name]
        if feature.opaque and feature.kind == "boolean" and not self.dialect.predicates_are_values:
            operand = f"CASE WHEN {operand} THEN 1 WHEN NOT {operand} THEN 0 END"
        return f"{operand} IS NULL" if null else f"{operand} IS NOT NULL", ""


def _passes(choices: list[list[Comparison]], nan: str) -> bool:
    """Whether NaN passes the comparisons, on an engine where it is "largest" or "unordered"."""
    passing = ("not in", ">", ">=") if nan == "largest" else ("not in",)
    return any(all(part.operator in passing for part in parts) for parts in choices)
