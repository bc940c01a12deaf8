"""Conditions in SQL over columns that are prepared once a row, so that each test is one comparison.

A number is prepared with its missing values at one end. A column that is tested against lists is
prepared as one bit, for the group of values that it falls in, and each test is a mask of bits. A
column that has only one or two different tests may be prepared as their outcomes.
"""

import itertools
from collections import defaultdict
from collections.abc import Iterable

from rulegen.ir.comparisons import Bound, comparisons
from rulegen.ir.conditions import In, tests_of
from rulegen.ir.model import Model
from rulegen.ir.schema import Feature
from rulegen.ir.values import NumberSet, ValueSet, everything, size
from rulegen.options import EmitOptions
from rulegen.syntax.dialects import Dialect
from rulegen.syntax.indenting import Indented, Text
from rulegen.syntax.printer import Term
from rulegen.syntax.sql_literals import threshold
from rulegen.targets.emit_options import renamed
from rulegen.targets.sql_conditions import SqlPrinter

# A missing number becomes this or its negative, since some engines have no infinity.
FAR = 1e308
# Preparing a column takes about as long as this many tests of it.
_OFTEN = 1.5
# An engine that works on batches of rows also pays for each test that few of them reach.
_COST_OF_ANY_TEST = 0.2
# With fewer tests against lists, the lists themselves are shorter and quicker.
_LEAST_LISTS = 4
# A number would be prepared this many times too, once for each end.
_MOST_OUTCOMES = 2
# What it takes to give a column another name, and to leave that out of the result.
_NAMING_BYTES = 10
# A signed 64-bit integer has one more.
_BITS = 62


class PreparingPrinter(SqlPrinter):
    """`prepared` gains the name and the SQL of each column that a test needs."""

    def __init__(self, model: Model, dialect: Dialect, options: EmitOptions, stem: str) -> None:
        super().__init__(model, dialect, options)
        self._names: dict[object, str] = {}
        taken = {renamed(name, options).lower() for f in model.features for name in f.columns}
        self._free = (x for number in itertools.count(1) if (x := f"{stem}{number}") not in taken)
        costs = _tests_a_row(model, _COST_OF_ANY_TEST * dialect.runs_in_batches)
        often = [f for f in model.used_features if costs[f.name] >= _OFTEN]
        self._outcomes, self._ends = set[str](), set[str]()
        self._groups: dict[str, list[ValueSet]] = {}
        tests = defaultdict[str, list[ValueSet]](list)
        for test in model.tests():
            tests[test.feature].append(test.values)
        # Imported constants go back as they were written.
        for feature in (f for f in often if not (f.literals or f.nan_is_largest)):
            name, sets = feature.name, dict.fromkeys(tests[feature.name])
            is_few = len({*map(_without_missing, sets)}) <= _MOST_OUTCOMES
            if is_few and dialect.runs_in_batches and feature.kind != "boolean":
                self._outcomes.add(name)
                continue
            if len(lists := [x for x in sets if _is_listed(feature, x)]) >= _LEAST_LISTS:
                self._groups[name] = _groups_of(feature, lists)
            # With a stated type, a test may need no guard.
            if feature.kind == "number" and name not in self.types:
                self._ends.add(name)
        self.bare = frozenset([*self._ends, *self._groups])

        # There, a shorter name costs no time.
        for feature in model.used_features if dialect.without else ():
            name, length = feature.name, len(self.operands[feature.name])
            gains = len(tests[name]) * (length - len(stem) - 2) > length + _NAMING_BYTES
            if gains and costs[name] < _OFTEN and not feature.opaque:
                self._add(name, self.operands[name])
                self.operands[name] = self._names[name]

    def _test(self, test: In, present: bool) -> Term:
        feature, values = self.schema[test.feature], test.values
        if feature.name in self._outcomes and size(values):
            return self._outcome(test)
        if feature.name in self._groups and size(values) and _is_listed(feature, values):
            return self._masked(feature, values)
        if feature.name in self._ends and isinstance(values, NumberSet):
            match comparisons(values):
                case [[Bound(operator, value)]] if abs(value) < FAR:
                    end = self._with_missing_at(feature, low=values.missing == values.low)
                    return f"{end} {operator} {threshold(value, self.dialect, 'float')}", ""
        return super()._test(test, present)

    def _outcome(self, test: In) -> Term:
        own = In(test.feature, _without_missing(test.values))
        if own not in self._names:
            self._add(own, f"({super()._test(own, False)[0]})")
        return self._names[own] + " IS NOT TRUE" * test.values.missing, ""

    def _with_missing_at(self, feature: Feature, low: bool) -> str:
        if (feature.name, low) not in self._names:
            pattern = self.dialect.missing_lowest if low else self.dialect.missing_highest
            self._add((feature.name, low), pattern.format(self.operands[feature.name]))
        return self._names[feature.name, low]

    def _masked(self, feature: Feature, values: ValueSet) -> Term:
        groups, tests = self._groups[feature.name], []
        for word in range(0, len(groups), _BITS):
            own = groups[word : word + _BITS]
            if mask := sum(1 << bit for bit, group in enumerate(own) if not (group & values).empty):
                tests.append(
                    (self.dialect.shares_a_bit.format(self._word(feature, word), mask), "")
                )
        return self.join(self.OR, tests)

    def _word(self, feature: Feature, word: int) -> str:
        key = feature.name, "bits", word
        if key not in self._names:
            groups = self._groups[feature.name][word : word + _BITS]
            tests = (
                super(PreparingPrinter, self)._test(In(feature.name, x), False) for x in groups
            )
            arms = [f"WHEN {text} THEN {1 << bit}" for bit, (text, _) in enumerate(tests)]
            self._add(key, ["CASE", Indented([*arms, "ELSE 0"]), "END"])
        return self._names[key]

    def _add(self, key: object, text: Text) -> None:
        self._names[key] = name = next(self._free)
        self.prepared[name] = text


def _is_listed(feature: Feature, values: ValueSet) -> bool:
    return feature.kind == "text" or (feature.kind == "number" and size(values) > 2)


def _without_missing(values: ValueSet) -> ValueSet:
    """The set or its opposite."""
    return ~values if values.missing else values


def _tests_a_row(model: Model, least: float) -> dict[str, float]:
    """About how often a row meets a test of each feature, if every test halves the rows."""
    counts = defaultdict[str, float](float)
    for tree in model.trees:
        for node, depth in zip(tree.nodes, tree.depths):
            for arm, condition in enumerate(node.conditions):
                for test in tests_of(condition):
                    counts[test.feature] += least + 0.5 ** (depth + arm)
    return counts


def _groups_of(feature: Feature, sets: Iterable[ValueSet]) -> list[ValueSet]:
    """The largest groups of values that none of the sets divides, the smallest first."""
    groups = [everything(feature.ordered)]
    for values in sets:
        groups = [part for x in groups for part in (x & values, x - values) if not part.empty]
    return sorted(groups, key=size)
