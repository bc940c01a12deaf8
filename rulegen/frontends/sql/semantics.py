"""Lower a parsed CASE to IR nodes that mean what it means on its own engine."""

from collections import defaultdict
from collections.abc import Callable, Container, Sequence, Set
from functools import partial

from msgspec.structs import replace

from rulegen.frontends.assembly import linked
from rulegen.frontends.logic import Formula, Junction, Test, infer_features, lower, tests_in
from rulegen.frontends.nan import singling_out_nan, telling_nan_from_null, with_nan, without_nan
from rulegen.frontends.sql.case import ParsedNode
from rulegen.frontends.sql.known_functions import texts_by_column, with_sql
from rulegen.frontends.sql.predicates import Predicate, Predicates
from rulegen.frontends.sql.source_literals import Thresholds
from rulegen.ir.builder import flatten
from rulegen.ir.cleaning_steps import trimmed
from rulegen.ir.conditions import NEVER, Condition, In, any_of, map_tests, negate, tests_of
from rulegen.ir.retyping import as_kind
from rulegen.ir.schema import Feature, SqlLiteral, SqlLiterals
from rulegen.ir.tree import Tree
from rulegen.ir.values import CategorySet, boolean, points
from rulegen.solver.quoted import gives_text, lookalikes


def lower_cases(
    entries: Sequence[ParsedNode], predicates: Predicates, declared: Set[str]
) -> tuple[list[Tree], list[Feature]]:
    """Several CASEs, one after another, whose columns each get one type.

    `declared` are the columns that rulegen's own header lists as `nan_is_largest`.
    """
    whens = [when for entry in entries for when in entry.whens]
    lowering = _Lowering(whens, predicates, declared)
    conditions = [*map(lowering.condition, whens)]
    if predicates.parser.has_nan:
        each = iter(conditions)
        splits = [[next(each) for _ in entry.whens] for entry in entries]
        conditions = lowering.settle_nan(whens, conditions, [*telling_nan_from_null(splits)])
    if lowering.untyped:
        conditions = [map_tests(condition, lowering.as_untyped) for condition in conditions]
    used = {test.feature for condition in conditions for test in tests_of(condition)}
    draft = [(entry.whens, entry.node) for entry in entries]
    roots = linked(draft, conditions, keep_constants=predicates.parser.lenient)
    features = [feature for feature in lowering.final_features() if feature.name in used]
    return [Tree(flatten(root)) for root in roots], features


class _Lowering:
    def __init__(
        self, whens: Sequence[Formula], predicates: Predicates, declared: Set[str]
    ) -> None:
        self.predicates, self.parser, self.declared = predicates, predicates.parser, declared
        tests = [test for when in whens for test in tests_in(when) if isinstance(test, Predicate)]
        self.features = infer_features(tests)
        self._texts = texts_by_column(tests if predicates.expressions else ())
        self._lookalikes = self._may_be_equal(tests)
        self._thresholds: dict[str, Thresholds] = defaultdict(
            partial(Thresholds, self.parser.dialect)
        )
        # Columns of unknown type may hold NaN, so they are numbers until that is settled.
        self.untyped: set[str] = set()
        if self.parser.has_nan:
            self.untyped = self._untyped(tests)
        # Booleans in which a value such as 2 is neither `= TRUE` nor `= FALSE`.
        self._numeric = self._equal_to_true_and_more(tests)
        # Where NaN exists, booleans are a type of their own, which a guard for NaN would refuse.
        as_numbers = set() if self.parser.has_nan else self._numeric
        for name in self.untyped | as_numbers:
            self.features[name] = Feature(name, "number")

    def _may_be_equal(self, tests: Sequence[Predicate]) -> dict[str, set[str]]:
        """For each column, the literals in quotes that may be one value, as '1' and '01' may."""
        lists = defaultdict[str, list[list[str]]](list)
        for test in tests:
            if test.subject and isinstance(test.passing, CategorySet):
                lists[test.column].append([*map(str, test.passing.members)])
        computed = self.predicates.expressions
        return {
            name: lookalikes(
                own, self.parser.name, name in computed and gives_text(computed[name].call)
            )
            for name, own in lists.items()
        }

    def _untyped(self, tests: Sequence[Predicate]) -> set[str]:
        typed = {test.column for test in tests if test.kind or test.passing == "truthy"}
        untyped = self.features.keys() - typed
        if self.parser.generated:
            # rulegen writes a plain IS NULL only for text or dates, unless the header says more.
            untyped &= self.declared | {test.column for test in tests if test.on_nan}
        return untyped

    def _equal_to_true_and_more(self, tests: Sequence[Predicate]) -> set[str]:
        """The columns that are compared with TRUE, and also with FALSE or a number, or bare."""
        if not self.parser.dialect.true_is_one:
            return set()
        with_true, with_more = set[str](), set[str]()
        for test in tests:
            for literal in test.literals or ():
                (with_true if literal.value is True else with_more).add(test.column)
            if test.passing == "truthy":
                with_more.add(test.column)
        flags = {name for name in with_true if self.features[name].kind in ("boolean", "number")}
        return flags & with_more

    def condition(self, when: Formula, hidden: Container[str] = ()) -> Condition:
        """Tests of the `hidden` columns are kept opaque."""
        parts = when.parts if isinstance(when, Junction) and when.conjunction else ()
        if self.parser.lenient and any(part is False for part in parts):
            return NEVER  # Switched off on purpose, with `1 = 0 AND`.
        return lower(when, partial(self._lowered, hidden))

    def settle_nan(
        self, whens: Sequence[Formula], conditions: Sequence[Condition], telling: list[set[str]]
    ) -> list[Condition]:
        """Where NaN and NULL part ways, rank NaN as largest, or else keep the test opaque."""
        largest = {name for name in set().union(*telling) if self._is_number(name)}
        if self.parser.dialect.nan != "largest":
            largest -= set().union(*map(singling_out_nan, conditions))
        for name in largest:
            self.features[name] = replace(self.features[name], nan_is_largest=True)
        settled = []
        for when, condition, told in zip(whens, conditions, telling):
            hidden = set(filter(self._is_number, told)) - largest
            if largest:
                hidden |= largest & singling_out_nan(condition)
            kept = self.condition(when, hidden) if hidden else condition
            settled.append(_each_test(kept, without_nan))
        return settled

    def as_untyped(self, test: In) -> In:
        if test.feature not in self.untyped:
            return test
        return In(test.feature, as_kind(test.values, Feature(test.feature, "text")))

    def final_features(self) -> list[Feature]:
        features = []
        for name, feature in self.features.items():
            if name in self.untyped:
                feature = replace(feature, kind="text")
            elif name in self.declared and not (self.parser.has_nan and self._is_number(name)):
                feature = replace(feature, nan_is_largest=True)  # This SQL cannot show it.
            if name in self.predicates.expressions:
                feature = with_sql(feature, self.predicates.expressions[name], self._texts[name])
            if name in self.predicates.names.trimmed:
                feature = replace(feature, expr=trimmed(name))
            elif name in self._thresholds:
                items = tuple(self._thresholds[name].by_value.values())
                feature = replace(feature, literals=SqlLiterals(self.parser.dialect.name, items))
            features.append(feature)
        return [
            *({feature.name: feature for feature in features} | self.predicates.opaque).values()
        ]

    def _is_number(self, name: str) -> bool:
        return name in self.features and self.features[name].kind == "number"

    def _lowered(self, hidden: Container[str], test: Test, wanted: bool) -> Condition:
        assert isinstance(test, Predicate)
        feature = self.features[test.column]
        if test.column in self._numeric and test.kind == "boolean":
            test = _as_numbers(test) if feature.kind == "number" else replace(test, literals=None)
        # Engines differ on what text means as a condition, or beside a number.
        coerced = test.passing == "truthy" and feature.kind in ("text", "date")
        unfit = coerced or test.column in hidden or not test.suits(feature.kind)
        if unfit or not self._keeps_literals(test):
            test = self.predicates.as_opaque(test.text, test.line)
            feature = self.predicates.opaque[test.column]
        values = test.values_where(wanted, feature)
        if feature.kind == "number" and self.parser.has_nan:
            values = with_nan(values, test.on_nan is (wanted != test.negated))
        if test.subject and isinstance(values, CategorySet) and self._lookalikes[test.column]:
            return self._with_lookalikes_apart(test, values)
        return In(feature.name, values)

    def _with_lookalikes_apart(self, test: Predicate, values: CategorySet) -> Condition:
        """Each gets an opaque test of its own, since a row may pass several."""
        if values.negated:
            return negate(self._with_lookalikes_apart(test, ~values))
        apart = sorted(self._lookalikes[test.column].intersection(values.members))
        flags = [In(self.predicates.equality(test, text), boolean(True)) for text in apart]
        rest = In(test.column, replace(values, members=values.members.difference(apart)))
        return any_of([rest, *flags]) if flags else rest

    def _keeps_literals(self, test: Predicate) -> bool:
        if test.literals is None or (
            test.kind == "boolean" and not self.parser.dialect.true_is_one
        ):
            return True
        # What rulegen wrote as plain tests is known to mean what the IR takes it to.
        return self._thresholds[test.column].add(test.literals) or self.parser.generated


def _each_test(condition: Condition, change: Callable[[In], In]) -> Condition:
    """Unlike `map_tests`, it keeps a test that has become constant, to be reported."""
    if isinstance(condition, In):
        return change(condition)
    return type(condition)(tuple(_each_test(part, change) for part in condition.parts))


def _as_numbers(test: Predicate) -> Predicate:
    """A comparison with TRUE or FALSE, as one with 1 or 0."""
    numbers = [1.0 if literal.value else 0.0 for literal in test.literals or ()]
    literals = tuple(SqlLiteral(number, f"{number:.0f}") for number in numbers)
    return replace(test, kind="number", passing=points(numbers), literals=literals)
