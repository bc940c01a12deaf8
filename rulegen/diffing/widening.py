"""Say with fewer tests which rows change, for a reader who has the rules in front of her."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from msgspec.structs import replace

from rulegen.diffing.differences import Change
from rulegen.ir.conditions import (
    Condition,
    In,
    all_of,
    any_of,
    conjuncts,
    count_tests,
    negate,
    tests_of,
)
from rulegen.ir.model import Model, combine_assumptions
from rulegen.ir.tree import Node
from rulegen.solver.search import Solver

if TYPE_CHECKING:
    from rulegen.diffing.diff import Diff

# Widening is cubic in a region's tests, so it has a limit for one, and for one pair of answers.
_MOST_IN_ONE, _MOST_IN_ALL = 25, 200
_BUDGET = 5_000
# Up to this many failed tests of untouched arms are worth reading.
_MOST_FAILED = 2


def widened(diff: "Diff", brief: bool) -> Iterator[list[Change]]:
    """For each pair of answers, regions that may overlap, and together hold the same rows.

    If `brief`, many failed tests of untouched arms are left out, and `after_earlier` says so.
    """
    groups = defaultdict[str, list[Change]](list)
    for change in sorted(diff.changes, key=lambda each: count_tests(each.condition)):
        groups[repr((change.before, change.after))].append(change)
    untouched = _tested_alike(diff.first, diff.second) if brief else set()
    for changes in groups.values():
        exact = [each for each in changes if not each.region.after_earlier]
        sizes = [len(conjuncts(each.condition)) for each in exact]
        if exact and max(sizes) <= _MOST_IN_ONE and sum(sizes) <= _MOST_IN_ALL:
            changes = [*_widened(exact, diff), *(x for x in changes if x.region.after_earlier)]
        shortened = (_shortened(change, untouched) for change in changes)
        yield [*{change.region[:2]: change for change in shortened}.values()]


def _widened(changes: Sequence[Change], diff: "Diff") -> Iterator[Change]:
    """A test goes if the rows that it keeps out are in other regions, or cannot exist."""
    from rulegen.solver.relations import Relations

    features = changes[0].schema.values()
    conditions = [change.condition for change in changes]
    relations = Relations(Model.of(features, _listing(conditions)))
    assumed = combine_assumptions([diff.first.assumptions, diff.second.assumptions])
    outside, uncovered = Solver(assumed, _BUDGET), Solver(assumed, _BUDGET)
    outside.push(negate(relations.rewritten(any_of(conditions))))
    for change in changes:
        if uncovered.allows(relations.rewritten(change.condition)) is False:
            continue
        kept = [*conjuncts(change.condition)]
        for part in sorted(kept, key=lambda each: not _has_failed(each)):
            rest = [each for each in kept if each is not part]
            if outside.allows(relations.rewritten(all_of(rest))) is False:
                kept = rest
        uncovered.push(negate(relations.rewritten(all_of(kept))))
        yield _with_tests(change, kept, False)


def _listing(conditions: Sequence[Condition]) -> list[Node]:
    return [Node(tuple(conditions)), *[Node()] * (len(conditions) + 1)]


def _shortened(change: Change, untouched: set[str]) -> Change:
    parts = conjuncts(change.condition)
    failed = {x for x in parts if _has_failed(x) and {y.feature for y in tests_of(x)} <= untouched}
    if not _MOST_FAILED < len(failed) < len(parts):
        return change
    return _with_tests(change, [part for part in parts if part not in failed], True)


def _with_tests(change: Change, tests: list[Condition], after_earlier: bool) -> Change:
    """Those that a row passed come first."""
    condition = all_of(sorted(tests, key=_has_failed))
    after_earlier |= change.region.after_earlier
    return replace(
        change, region=change.region._replace(condition=condition, after_earlier=after_earlier)
    )


def _has_failed(condition: Condition) -> bool:
    """Whether it says that a row did not pass a test, which is so of a missing value too."""
    if isinstance(condition, In):
        return condition.values.missing and not condition.values.with_missing(False).empty
    return any(map(_has_failed, condition.parts))


def _tested_alike(first: Model, second: Model) -> set[str]:
    old, new = set(first.tests()), set(second.tests())
    return {test.feature for test in old & new} - {test.feature for test in old ^ new}
