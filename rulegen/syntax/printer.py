"""Print conditions as text: the part that all languages share."""

from abc import ABC, abstractmethod
from collections.abc import Mapping

from rulegen.ir.comparisons import Bound, Comparison, Membership, comparisons
from rulegen.ir.conditions import And, Condition, In
from rulegen.ir.schema import Feature, from_seconds, to_seconds
from rulegen.ir.values import ValueSet

# SQLite refuses an expression 1,000 deep, and each link of a chain is one level.
_LONGEST_CHAIN = 200


# Text, and the operator that joins its outermost parts ("" if it has just one).
Term = tuple[str, str]
# The features that cannot be missing at some point in the code.
Present = frozenset[str]


class ConditionPrinter(ABC):
    """Prints AND and OR, with brackets where they are needed. A subclass prints single tests."""

    AND: str
    OR: str
    TRUE: str
    FALSE: str

    def __init__(self, schema: Mapping[str, Feature]) -> None:
        self.schema = schema

    @abstractmethod
    def test(self, test: In, present: bool) -> Term:
        """`present` says that the feature cannot be missing here."""

    def condition(self, condition: Condition, present: Present = frozenset()) -> Term:
        if isinstance(condition, In):
            return self.test(condition, condition.feature in present)
        parts = [self.condition(part, present) for part in condition.parts]
        return self.join(self.AND if isinstance(condition, And) else self.OR, parts)

    def join(self, operator: str, parts: list[Term]) -> Term:
        if len(parts) < 2:
            return parts[0] if parts else (self.TRUE if operator == self.AND else self.FALSE, "")
        texts = [text if inner in ("", operator) else f"({text})" for text, inner in parts]
        link = f" {operator} "
        while len(texts) > _LONGEST_CHAIN:
            starts = range(0, len(texts), _LONGEST_CHAIN)
            texts = [f"({link.join(texts[at : at + _LONGEST_CHAIN])})" for at in starts]
        return link.join(texts), operator


class CodePrinter(ConditionPrinter):
    """For code that will run. A language supplies its comparisons and its missing-value guards."""

    def __init__(self, schema: Mapping[str, Feature]) -> None:
        super().__init__(schema)
        self._known: dict[tuple[In, bool], Term] = {}

    @abstractmethod
    def compare(self, feature: Feature, comparison: Comparison) -> Term:
        """One comparison, for a value that is present."""

    @abstractmethod
    def is_missing(self, feature: Feature, missing: bool) -> Term:
        """The test that a value is missing, or that it is not."""

    @abstractmethod
    def guarded(self, feature: Feature, values: ValueSet, choices: list[list[Comparison]]) -> Term:
        """`choices` spelt so that a missing value passes if, and only if, `values` holds it."""

    def test(self, test: In, present: bool) -> Term:
        if (term := self._known.get((test, present))) is None:
            term = self._known[test, present] = self._test(test, present)
        return term

    def _test(self, test: In, present: bool) -> Term:
        feature, values = self.schema[test.feature], test.values
        choices = comparisons(values)
        if feature.kind == "date":
            choices = _in_microseconds(choices)
        if choices and all(choices):
            return (
                self.plain(feature, choices) if present else self.guarded(feature, values, choices)
            )
        if values.missing == bool(choices):
            return self.TRUE if choices else self.FALSE, ""
        return self.is_missing(feature, values.missing)

    def plain(self, feature: Feature, choices: list[list[Comparison]]) -> Term:
        """Alternatives, with no thought for missing values."""
        return self.join(self.OR, [self.all_hold(feature, parts) for parts in choices])

    def all_hold(self, feature: Feature, parts: list[Comparison]) -> Term:
        return self.join(self.AND, [self.compare(feature, part) for part in parts])


def _in_microseconds(choices: list[list[Comparison]]) -> list[list[Comparison]]:
    """The same dates, by bounds and members that a date literal spells exactly."""
    exact = [[_to_microsecond(part) for part in parts] for parts in choices]
    return [
        [part for part in parts if part != Membership("not in", ())]
        for parts in exact
        if Membership("in", ()) not in parts
    ]


def _to_microsecond(comparison: Comparison) -> Comparison:
    if isinstance(comparison, Membership):
        exact = [value for value in comparison.values if _rounded(float(value)) == value]
        return Membership(comparison.operator, tuple(exact))
    operator, value = comparison
    nearest, below = _rounded(value), operator in ("<", "<=")
    if nearest < value:
        operator = "<=" if below else ">"
    elif nearest > value:
        operator = "<" if below else ">="
    return Bound(operator, nearest)


def _rounded(seconds: float) -> float:
    return to_seconds(from_seconds(seconds))
