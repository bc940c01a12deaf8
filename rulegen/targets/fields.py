"""Code that takes a feature's value from a row that is a typed record."""

from collections.abc import Iterator
from functools import cache

from msgspec.structs import replace

from rulegen.errors import RulegenError
from rulegen.ir.derived import formula_of, input_kind, is_derived
from rulegen.ir.expr import FUNCTIONS, terms_in
from rulegen.ir.model import Model
from rulegen.ir.retyping import compared_columns
from rulegen.ir.schema import Feature
from rulegen.lower.terms import functions_in
from rulegen.options import EmitOptions
from rulegen.syntax.calls import call_text
from rulegen.syntax.text_functions import CASE_FUNCTIONS
from rulegen.targets.arithmetic import spelt_out
from rulegen.targets.condition_printer import pattern_for
from rulegen.targets.emit_options import renamed
from rulegen.targets.language import Language
from rulegen.targets.reads import READERS, check_computable
from rulegen.targets.signature import Signature

# Unicode has letters with a case in its first two planes only.
_CASED = range(0x20000)
# What each function takes from the ends of text.
SPACES = {"trim": " ", "strip": "".join(filter(str.isspace, map(chr, range(0x3001))))}


class Fields:
    """`row` has each column's kind, and `schema` the features with the kinds of their variables.

    `helpers` gains each reader and function that the template must define.
    """

    def __init__(self, model: Model, language: Language, options: EmitOptions) -> None:
        self.language, self.helpers, self._model = language, set[str](), model
        for feature in model.used_features:
            check_computable(feature, language)
        self._kinds = _kinds_of_columns(model, language)
        self.row = {renamed(column, options): kind for column, kind in self._kinds.items()}
        fields = Signature(self.row, "").inputs(language)
        self._cells = {column: language.cell(x.name) for column, x in zip(self._kinds, fields)}
        self.schema = {f.name: replace(f, kind=self._held_as(f)) for f in model.used_features}

    def _held_as(self, feature: Feature) -> str:
        kind = feature.kind if is_derived(feature) else self._kinds[feature.name]
        return "number" if kind in ("ranked", "date") else kind

    def lines(self, feature: Feature, variable: str) -> list[str]:
        if is_derived(feature):
            value = self._formula(feature)
        else:
            value = self._read(feature.name)
            if feature.is_trimmed:
                value = self._call("trim").format(value)
            if self._kinds[feature.name] == "ranked" and feature.nan_is_largest:
                value = self._ranked(value, feature)
        patterns = pattern_for(self._held_as(feature), self.language.reads)
        return [pattern.format(variable=variable, read=value) for pattern in patterns]

    def _call(self, function: str) -> str:
        self.helpers.add(function)
        return self.language.calls[function]

    def _read(self, column: str) -> str:
        kind = self._kinds[column]
        self.helpers |= {kind, READERS[kind]}
        return self.language.readers[kind].format(cell=self._cells[column])

    def _is_null(self, column: str) -> str:
        assert self.language.typing
        if (kind := self._kinds[column]) == "ranked":
            return self.language.typing.is_null.format(self._cells[column])
        patterns = pattern_for("number" if kind == "date" else kind, self.language.is_missing)
        return patterns[0].format(self._read(column))

    def _ranked(self, value: str, feature: Feature) -> str:
        """Both NULL and NaN are NaN by now, and only NaN is the largest number."""
        self.helpers.add("unless_null")
        nulls = f" {self.language.or_} ".join(map(self._is_null, feature.columns))
        return self.language.unless_null.format(value, nulls or self.language.literal(False))

    def _formula(self, feature: Feature) -> str:
        language = self.language

        def column(name: str, caller: str) -> str:
            return self._is_null(name) if caller == "is_null" else self._read(name)

        formula = spelt_out(formula_of(feature), language.calls)
        self.helpers |= functions_in([formula])
        is_ranked = feature.kind == "number" and feature.nan_is_largest
        depth = language.tight_arithmetic * (1 + is_ranked)
        code = call_text(formula, column, language.literal, language.calls, depth)
        return self._ranked(code, feature) if is_ranked else code

    def casings(self) -> dict[str, list[tuple[str, str]]]:
        """For each change of case, what it makes of each letter that could affect a test."""
        if not (used := [name for name in CASE_FUNCTIONS if name in self.helpers]):
            return {}
        letters = {letter for text in self._texts_tested() for letter in text}
        if "lower" in used and letters & {*"σς"}:
            raise RulegenError(
                f"{self.language.title} cannot put text in lower case to compare it with Greek "
                "sigma, whose form depends on its place. Have the rules read a lower-case column."
            )
        while True:
            # In a LIKE pattern, `_` counts the letters.
            found = {
                name: [
                    (old, new)
                    for old, new in _changes(name)
                    if letters & {old, *new} or (new[1:] and "_" in letters)
                ]
                for name in used
            }
            # One change of case may be given the result of another.
            if letters >= (more := {old for changes in found.values() for old, _ in changes}):
                return {name: changes or _changes(name)[:1] for name, changes in found.items()}
            letters |= more

    def _texts_tested(self) -> Iterator[str]:
        for test in self._model.tests():
            if is_derived(feature := self._model.schema[test.feature]):
                members = getattr(test.values, "members", ())
                yield from (x for x in (*members, *terms_in(formula_of(feature))) if type(x) is str)


@cache
def _changes(casing: str) -> list[tuple[str, str]]:
    cased = (x for x in map(chr, _CASED) if not x.lower() == x == x.upper())
    return [(old, new) for old in cased if (new := FUNCTIONS[casing](old)) != old]


def _kinds_of_columns(model: Model, language: Language) -> dict[str, str]:
    """A column that is tested only for being missing takes its kind from its other uses."""
    compared = compared_columns(model)
    kinds, ranked, unknown = dict[str, str](), set[str](), dict[str, str]()
    for feature in model.used_features:
        kind, is_known = feature.kind, feature.kind != "text" or feature.name in compared
        if is_derived(feature):
            kind, is_known = input_kind(feature), formula_of(feature).function != "is_null"
        for column in feature.columns:
            unknown.setdefault(column, kind)
            if feature.nan_is_largest or (is_derived(feature) and not is_known):
                ranked.add(column)
            if (is_known or feature.is_trimmed) and kinds.setdefault(column, kind) != kind:
                raise RulegenError(
                    f"The rules use {column!r} both as {kinds[column]} and as {kind}, and a field "
                    f"of a {language.title} row has one type. Give each use a column of its own."
                )
    return {
        column: "ranked" if kind == "number" and column in ranked else kind
        for column, kind in (unknown | kinds).items()
    }
