"""Conditions in a language of statements, over variables that hold the row's values."""

from collections.abc import Container, Mapping
from typing import Literal, TypeVar

from rulegen.ir.comparisons import Bound, Comparison, Membership
from rulegen.ir.schema import Feature, date_text
from rulegen.ir.values import Order, ValueSet
from rulegen.syntax.printer import CodePrinter, Term
from rulegen.targets.lists import Constants

Pattern = TypeVar("Pattern")

_OPPOSITE: dict[Order, Order] = {"<": ">=", "<=": ">", ">": "<=", ">=": "<"}


def pattern_for(kind: str, patterns: Mapping[str, Pattern]) -> Pattern:
    return patterns[kind if kind in patterns else ""]


class TestPrinter(CodePrinter):
    """`constants` gains each set that the code must define. `dates` are numbers in the schema."""

    def __init__(
        self,
        schema: Mapping[str, Feature],
        constants: Constants,
        variables: Mapping[str, str],
        dates: Container[str],
    ) -> None:
        super().__init__(schema)
        self.language = language = constants.language
        self.constants, self.variables, self.dates = constants, variables, dates
        self.AND, self.OR = language.and_, language.or_
        self.TRUE, self.FALSE = language.literal(True), language.literal(False)

    def _value(self, feature: Feature, value: str | bool | float) -> str:
        if feature.name in self.dates:
            return f"{self.language.literal(value)} /* {date_text(float(value))} */"
        return self.language.literal(_as_held(feature, value))

    def is_missing(self, feature: Feature, missing: bool) -> Term:
        pattern = pattern_for(feature.kind, self.language.is_missing)[not missing]
        return pattern.format(self.variables[feature.name]), ""

    def compare(self, feature: Feature, comparison: Comparison) -> Term:
        language, name = self.language, self.variables[feature.name]
        if isinstance(comparison, Bound):
            return f"{name} {comparison.operator} {self._value(feature, comparison.value)}", ""
        values = [self._value(feature, value) for value in comparison.values]
        outside = comparison.operator != "in"
        if len(values) <= language.most_equalities:
            equals = pattern_for(feature.kind, language.equals)[outside]
            return self.join(
                self.AND if outside else self.OR, [(equals.format(name, x), "") for x in values]
            )
        pattern, constant = pattern_for(feature.kind, language.member)[outside], ""
        if "{constant}" in pattern:
            held = tuple(_as_held(feature, value) for value in comparison.values)
            constant = self.constants.name(self.constants.sets, name, held)
        fields = {"members": ", ".join(values), "constant": constant, "count": len(values)}
        return pattern.format(name=name, **fields), ""

    def all_hold(self, feature: Feature, parts: list[Comparison]) -> Term:
        match parts:
            case [Bound(operator, low), Bound() as high, *holes] if (
                self.language.chains_comparisons
            ):
                below, _ = self.compare(feature, high)
                between = f"{self._value(feature, low)} {operator.replace('>', '<')} {below}"
                others = [self.compare(feature, hole) for hole in holes]
                return self.join(self.AND, [(between, ""), *others])
        return super().all_hold(feature, parts)

    def guarded(self, feature: Feature, values: ValueSet, choices: list[list[Comparison]]) -> Term:
        if _missing_passes(feature, choices) == values.missing:
            return self.plain(feature, choices)
        match choices:
            case [[Bound(operator, value)]] if feature.kind == "number":
                opposite, _ = self.compare(feature, Bound(_OPPOSITE[operator], value))
                return self.language.negated.format(opposite), ""
        parts = [self.is_missing(feature, values.missing), self.plain(feature, choices)]
        return self.join(self.OR if values.missing else self.AND, parts)


def _as_held(feature: Feature, value: str | bool | float) -> str | bool | float:
    return date_text(float(value)) if feature.kind == "date" else value


def _missing_passes(feature: Feature, choices: list[list[Comparison]]) -> bool | Literal["raises"]:
    """What the comparisons make of a missing value, left to themselves."""
    if feature.kind == "date" and any(isinstance(part, Bound) for c in choices for part in c):
        return "raises"
    return any(
        all(isinstance(part, Membership) and part.operator == "not in" for part in parts)
        for parts in choices
    )
