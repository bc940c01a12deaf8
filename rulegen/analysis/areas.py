"""Sets of rows worth telling a person about: a condition, an example, and how to join them."""

from collections.abc import Hashable, Iterable, Mapping
from typing import NamedTuple, TypeVar

from rulegen.analysis.flattening import flat_alternatives
from rulegen.analysis.rules import Rule, path_condition
from rulegen.analysis.wording import OPAQUE_CAVEAT, column_name, describe, describe_value
from rulegen.ir.conditions import Condition, In, all_of, conjuncts, tests_of
from rulegen.ir.examples import Value
from rulegen.ir.path import Box, Path, restrict
from rulegen.ir.schema import Feature
from rulegen.ir.search import Search

Key = TypeVar("Key", bound=Hashable)


class Area(NamedTuple):
    """With `after_earlier`, rows that earlier rules take are excepted. `box` lies inside it."""

    condition: Condition
    after_earlier: bool
    box: Box

    def opaque(self, schema: Mapping[str, Feature]) -> list[str]:
        """The expressions that were taken to be free to have any value here."""
        return [name for name in self.box if schema[name].opaque]

    def caveat(self, schema: Mapping[str, Feature]) -> str:
        return OPAQUE_CAVEAT if self.opaque(schema) else ""


def area_at(search: Search, assumed: Path, tidy: bool = True) -> Area | None:
    """The rows that the search leads to, less the tests that only repeat the assumptions."""
    if (box := search.sample(tidy)) is None:
        return None
    condition, after_earlier = path_condition(search)
    assumed.update()
    return Area(restrict(condition, assumed.box) if assumed.box else condition, after_earlier, box)


def opaque_in(condition: Condition, schema: Mapping[str, Feature]) -> bool:
    return any(schema[test.feature].opaque for test in tests_of(condition))


def describe_rows(
    condition: Condition, after_earlier: bool, schema: Mapping[str, Feature], brief: bool = False
) -> list[str]:
    """Lines that together are one SQL condition: one for each flat alternative."""
    first, *others = (describe(each, schema, brief) for each in flat_alternatives(condition))
    caveat = ["/* unless an earlier rule applies */"] if after_earlier else []
    return [first, *(f"OR {other}" for other in others), *caveat]


def explanation(rule: Rule, schema: Mapping[str, Feature]) -> str:
    """The condition that `predict --explain` repeats on each of the rule's rows."""
    return " ".join(describe_rows(rule.condition, rule.after_earlier, schema, brief=True))


def describe_example(area: Area, row: Mapping[str, Value], schema: Mapping[str, Feature]) -> str:
    """The values of the row that matter."""
    features = [feature for name, feature in schema.items() if name in area.box and name in row]
    pairs = (f"{column_name(each)} = {describe_value(row[each.name])}" for each in features)
    return ", ".join(pairs) or "any row"


def join_areas(areas: Iterable[tuple[Key, Area]]) -> list[tuple[Key, Area]]:
    """Join areas that have one key and differ in one column only, until none do."""
    kept: list[tuple[Key, Area] | None] = []
    # By key, the column left out, and a hash of the other tests.
    partners: dict[tuple[Key, str, int], int] = {}
    for key, area in areas:
        while not area.after_earlier:
            parts = conjuncts(area.condition)
            total = sum(hashes := [*map(hash, parts)])
            signs = [
                (key, part.feature, total - own)
                for part, own in zip(parts, hashes)
                if isinstance(part, In)
            ]
            for sign in signs:
                found = kept[partners[sign]] if sign in partners else None
                if found and (both := _union(found[1].condition, area.condition, sign[1])):
                    kept[partners[sign]] = None
                    area = Area(both, False, found[1].box)
                    break
            else:
                partners.update(dict.fromkeys(signs, len(kept)))
                break
        kept.append((key, area))
    return [item for item in kept if item]


def _union(first: Condition, second: Condition, feature: str) -> Condition | None:
    match [*set(conjuncts(first)) ^ set(conjuncts(second))]:
        case [In() as one, In() as other] if one.feature == other.feature == feature:
            both = In(feature, one.values | other.values)
            return all_of([both if part in (one, other) else part for part in conjuncts(first)])
    return None
