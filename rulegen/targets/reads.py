"""Code that takes a feature's value from a row, in a language of statements."""

from rulegen.errors import RulegenError, option
from rulegen.ir.derived import formula_of, input_kind, is_derived
from rulegen.ir.expr import result_kind
from rulegen.ir.model import Model
from rulegen.ir.retyping import compared_columns
from rulegen.ir.schema import Feature
from rulegen.lower.terms import functions_in
from rulegen.options import EmitOptions
from rulegen.syntax.calls import call_text
from rulegen.targets.condition_printer import pattern_for
from rulegen.targets.emit_options import renamed
from rulegen.targets.language import Language

# Each language has a function for each, which checks a value's type. Some call another.
READERS = {name: name for name in ("number", "text", "boolean", "date", "anything", "nullable")}
READERS |= {"ranked": "number", "trimmed": "text", "truth": "boolean"}


class Cells:
    """`helpers` gains each reader and function that the template must define."""

    def __init__(self, model: Model, language: Language, options: EmitOptions) -> None:
        self.language, self.options, self.helpers = language, options, set[str]()
        self.schema = model.schema
        has_text = any(feature.kind == "text" for feature in model.used_features)
        self._compared = compared_columns(model) if has_text else set()
        for feature in model.used_features:
            check_computable(feature, language)

    def lines(self, feature: Feature, variable: str) -> list[str]:
        """Statements that set the variable. They may have blocks of their own."""
        key, reader = self._key(feature.name), self._reader(feature)
        if is_derived(feature):
            cell, patterns = self._formula(feature), self.language.reads[""]
        else:
            cell, patterns = self.language.cell(key), pattern_for(reader, self.language.reads)
        fields = {
            "read": self._read(reader, cell, key),
            "reread": self._read(reader, variable, key),
        }
        return [pattern.format(variable=variable, cell=cell, **fields) for pattern in patterns]

    def _key(self, column: str) -> str:
        return self.language.literal(renamed(column, self.options))

    def _read(self, reader: str, cell: str, key: str) -> str:
        self.helpers |= {reader, READERS[reader]}
        return self.language.readers[reader].format(cell=cell, key=key)

    def _reader(self, feature: Feature) -> str:
        """A column that is tested only for being missing has no known type, so it may hold any."""
        if feature.is_trimmed:
            return "trimmed"
        if feature.nan_is_largest:
            readers = {"number": "ranked", "boolean": "truth", "text": "nullable"}
            return readers.get(feature.kind, feature.kind)
        is_untyped = feature.kind == "text" and feature.name not in self._compared
        return "anything" if is_untyped else feature.kind

    def _formula(self, feature: Feature) -> str:
        """The feature's value, which is then read as a cell would be."""
        language, formula = self.language, formula_of(feature)
        self.helpers |= functions_in([formula])

        def column(name: str, caller: str) -> str:
            reader = "nullable" if caller == "is_null" else input_kind(feature)
            return self._read(reader, language.cell(self._key(name)), self._key(name))

        code = call_text(formula, column, language.literal, language.calls)
        if feature.kind != "number" or not feature.nan_is_largest:
            return code
        # Both NULL and NaN are NaN by now, and only NaN is to be taken for the largest number.
        self.helpers |= {"unless_null", "is_null", "nullable"}
        cells = [language.cell(self._key(name)) for name in feature.columns]
        return language.unless_null.format(", ".join([code, *cells]))


def check_computable(feature: Feature, language: Language) -> None:
    if (sql := feature.opaque) and not is_derived(feature):
        # What LIKE means depends on the engine.
        is_like = sql.call and result_kind(sql.call) == "boolean"
        hint = f" Or name the engine that it was written for, with {option('dialect')}."
        raise RulegenError(
            f"{language.title} cannot express the SQL test {feature.name}. Emit SQL, or "
            "compute that test as a column of its own and have the rules read the column."
            + (hint if is_like and not sql.dialect else "")
        )
