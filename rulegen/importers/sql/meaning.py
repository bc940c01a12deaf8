"""An outline as IR nodes that mean what the CASE means on its own engine."""

from collections.abc import Container, Sequence
from functools import partial

from msgspec.structs import replace

from rulegen.importers.formulas import Formula, Test, infer_features, lower, tests_in
from rulegen.importers.sql import nan
from rulegen.importers.sql.outline import Entry
from rulegen.importers.sql.predicates import Predicate, Predicates
from rulegen.ir.builder import Draft, split
from rulegen.ir.conditions import Condition, In, tests_of
from rulegen.ir.schema import Feature


def read_meaning(entries: Sequence[Entry], predicates: Predicates) -> tuple[Draft, list[Feature]]:
    whens = [when for entry in entries for when in entry.whens]
    meaning = _Meaning(whens, predicates)
    conditions = [*map(meaning.condition, whens)]
    if predicates.language.has_nan:
        each = iter(conditions)
        splits = [[next(each) for _ in entry.whens] for entry in entries]
        conditions = meaning.settle_nan(whens, conditions, [*nan.telling_nan_from_null(splits)])
    used = {test.feature for condition in conditions for test in tests_of(condition)}

    done: list[Draft] = []
    for own_whens, node in reversed(entries):
        if own_whens:
            own = [conditions.pop() for _ in own_whens][::-1]
            done.append(split([(condition, done.pop()) for condition in own], done.pop(), node))
        else:
            done.append(Draft(node))
    features = meaning.features | predicates.opaque
    return done[0], [feature for name, feature in features.items() if name in used]


class _Meaning:
    def __init__(self, whens: Sequence[Formula], predicates: Predicates) -> None:
        self.predicates = predicates
        self.features = infer_features(test for when in whens for test in tests_in(when))

    def condition(self, when: Formula, hidden: Container[str] = ()) -> Condition:
        """Tests of the `hidden` columns are kept opaque."""
        return lower(when, partial(self._lowered, hidden))

    def settle_nan(
        self, whens: Sequence[Formula], conditions: Sequence[Condition], telling: list[set[str]]
    ) -> list[Condition]:
        """Rank NaN as largest where the engine does and it shows; hide what is left over."""
        largest: set[str] = set()
        if self.predicates.language.dialect.nan == "largest":
            largest = {name for name in set().union(*telling) if self._is_number(name)}
        for name in largest:
            self.features[name] = replace(self.features[name], nan_is_largest=True)
        settled = []
        for when, condition, told in zip(whens, conditions, telling):
            hidden = set(filter(self._is_number, told)) - largest
            if largest:
                hidden |= largest & nan.singling_out_nan(condition)
            settled.append(nan.without_nan(self.condition(when, hidden) if hidden else condition))
        return settled

    def _is_number(self, name: str) -> bool:
        return name in self.features and self.features[name].kind == "number"

    def _lowered(self, hidden: Container[str], test: Test, wanted: bool) -> In:
        assert isinstance(test, Predicate)
        feature = self.features[test.column]
        # Engines differ on what text means as a condition, or beside a number.
        coerced = test.passing == "truthy" and feature.kind in ("text", "date")
        if coerced or test.column in hidden or not test.suits(feature.kind):
            test = self.predicates.as_opaque(test.text, test.line)
            feature = self.predicates.opaque[test.column]
        values = test.values_where(wanted, feature)
        if feature.kind == "number" and self.predicates.language.has_nan:
            values = nan.with_nan(values, test.on_nan is (wanted != test.negated))
        return In(feature.name, values)
