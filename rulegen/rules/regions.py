"""Sets of rows to show a person: a condition and an example. Neighbouring ones can be joined."""

from collections.abc import Hashable, Iterable, Mapping
from typing import NamedTuple, TypeVar

from rulegen.ir.conditions import Condition, In, all_of, conjuncts
from rulegen.ir.schema import Feature
from rulegen.rules.flattening import condition_of, flat_alternatives
from rulegen.solver.examples import Value, example_row
from rulegen.solver.path import Box, PathCondition, restrict
from rulegen.solver.search import Solver
from rulegen.syntax.plain import plain
from rulegen.syntax.wording import OPAQUE_CAVEAT, column_name, describe, describe_value

Key = TypeVar("Key", bound=Hashable)

UNLESS_EARLIER = "unless an earlier rule applies"


class Region(NamedTuple):
    """With `after_earlier`, rows that earlier rules take are excepted. `box` lies inside it."""

    condition: Condition
    after_earlier: bool
    box: Box

    def opaque(self, schema: Mapping[str, Feature]) -> list[str]:
        """The expressions that were taken to be free to have any value here."""
        return [name for name in self.box if schema[name].opaque]


def region_at(solver: Solver, assumed: PathCondition, tidy: bool = True) -> Region | None:
    """The rows that the search leads to, less the tests that only repeat the assumptions."""
    if (box := solver.sample(tidy)) is None:
        return None
    condition, after_earlier = condition_of(solver)
    assumed.update()
    return Region(
        restrict(condition, assumed.box) if assumed.box else condition, after_earlier, box
    )


def describe_rows(
    condition: Condition, after_earlier: bool, schema: Mapping[str, Feature], brief: bool = False
) -> list[str]:
    """Lines that together are one SQL condition: one for each flat alternative."""
    first, *others = (describe(each, schema, brief) for each in flat_alternatives(condition))
    caveat = [f"/* {UNLESS_EARLIER} */"] if after_earlier else []
    return [first, *(f"OR {other}" for other in others), *caveat]


def plain_rows(region: Region, schema: Mapping[str, Feature], brief: bool) -> list[str]:
    """The same lines in plain words."""
    first, *others = (plain(each, schema, brief) for each in flat_alternatives(region.condition))
    return [first, *(f"or {other}" for other in others), *[UNLESS_EARLIER] * region.after_earlier]


def describe_example(
    region: Region, schema: Mapping[str, Feature], row: Mapping[str, Value] | None = None
) -> tuple[str, str]:
    """The values that matter in a row of the region, and a caveat if no real row may have them."""
    row = example_row(region.box, schema.values()) if row is None else row
    features = [feature for name, feature in schema.items() if name in region.box and name in row]
    pairs = (f"{column_name(each)} = {describe_value(row[each.name])}" for each in features)
    return ", ".join(pairs) or "any row", OPAQUE_CAVEAT if region.opaque(schema) else ""


def join_regions(regions: Iterable[tuple[Key, Region]]) -> list[tuple[Key, Region]]:
    """Join regions that have one key and differ in one column only, until none do."""
    kept: list[tuple[Key, Region] | None] = []
    # By key, the column left out, and a hash of the other tests.
    partners: dict[tuple[Key, str, int], int] = {}
    for key, region in regions:
        while not region.after_earlier:
            parts = conjuncts(region.condition)
            total = sum(hashes := [*map(hash, parts)])
            lookups = [
                (key, part.feature, total - own)
                for part, own in zip(parts, hashes)
                if isinstance(part, In)
            ]
            for lookup in lookups:
                found = kept[partners[lookup]] if lookup in partners else None
                if found and (both := _union(found[1].condition, region.condition, lookup[1])):
                    kept[partners[lookup]] = None
                    region = Region(both, False, found[1].box)
                    break
            else:
                partners.update(dict.fromkeys(lookups, len(kept)))
                break
        kept.append((key, region))
    return [item for item in kept if item]


def _union(first: Condition, second: Condition, feature: str) -> Condition | None:
    match [*set(conjuncts(first)) ^ set(conjuncts(second))]:
        case [In() as one, In() as other] if one.feature == other.feature == feature:
            both = In(feature, one.values | other.values)
            return all_of([both if part in (one, other) else part for part in conjuncts(first)])
    return None
