"""Unreachable-threshold removal."""

from rulegen.ir.binary import BinaryNode, Subtree
from rulegen.ir.comparisons import count_comparisons
from rulegen.ir.conditions import ALWAYS, NEVER, And, Condition, In, all_of, any_of, count_tests
from rulegen.ir.values import (
    CategorySet,
    NumberSet,
    ValueSet,
    after,
    from_spans,
    only,
    size,
    spans_between,
)
from rulegen.passes.context import PassContext
from rulegen.solver.search import Solver

# How many parts on each side of one are taken as known; all of them would be quadratic.
_NEIGHBOURS = 12


def remove_unreachable_thresholds(root: Subtree, context: PassContext) -> Subtree:
    """Remove each cut or category that lies outside the values that can arrive.

    Before: under `x <= 5`, `x <= 9 AND y > 0`.  After: `y > 0`.
    """

    def rewrite(split: BinaryNode) -> Subtree:
        # A lone threshold that is out of reach leaves a dead branch, which has its own pass.
        if isinstance(split.condition, In) and size(split.condition.values) < 2:
            return split
        lean = _simplify(split.condition, context.solver)
        if lean is split.condition or count_tests(lean) > count_tests(split.condition):
            return split
        context.note("it names values that cannot arrive here", split)
        return split.rebuilt(lean, split.yes, split.no)

    return context.top_down(root, rewrite)


def _simplify(condition: Condition, solver: Solver) -> Condition:
    """The very same object if there is nothing to remove."""
    if solver.plainly_splits(condition):
        return condition
    if isinstance(condition, In):
        return _simplify_test(condition, solver)
    conjunction = isinstance(condition, And)
    parts, length = list(condition.parts), len(solver.steps)
    # Without clauses to link them, tests of different features say nothing about each other.
    features = {part.feature for part in parts if isinstance(part, In)}
    reach = _NEIGHBOURS if solver.live or len(features) < len(parts) else 0
    for place, part in enumerate(parts):
        # A part matters only on the rows that the others leave open.
        for other in parts[max(place - reach, 0) : place] + parts[place + 1 : place + 1 + reach]:
            solver.push(other, conjunction)
        parts[place] = _simplify(part, solver)
        solver.rewind(length)
    if tuple(parts) == condition.parts:
        return condition
    return all_of(parts) if conjunction else any_of(parts)


def _simplify_test(test: In, solver: Solver) -> Condition:
    if solver.allows(test, False) is False:
        return ALWAYS
    if solver.allows(test) is False:
        return NEVER

    def arrives(values: ValueSet) -> bool:
        return solver.allows(In(test.feature, values)) is not False

    values = test.values
    if isinstance(values, NumberSet):
        if len(values.cuts) < 3 and count_comparisons(values) == 1:
            return test
        arriving = [arrives(from_spans([cell])) for cell in spans_between(values.cuts)]
        lean: ValueSet = _without_cells(values, arriving)
    elif len(values.members) < 2:
        return test
    else:
        kept = [member for member in sorted(values.members) if arrives(only(member))]
        lean = CategorySet(frozenset(kept), values.negated, values.missing)
    return test if lean == values else all_of([In(test.feature, lean)])


def _without_cells(values: NumberSet, arriving: list[bool]) -> NumberSet:
    """The set with each stretch that no value reaches joined to a neighbour, if that helps."""
    cells = spans_between(values.cuts)
    inside = [values.has(start) for start, _ in cells]
    # Either only single values go, which keeps `x = 5` from turning into `x <= 5`, or all do.
    unlisted, joined = [], []
    member = next((member for member, seen in zip(inside, arriving) if seen), False)
    for (start, stop), was_member, seen in zip(cells, inside, arriving):
        member = was_member if seen else member
        if member:
            joined.append((start, stop))
        if was_member != (not seen and stop == after(start)):
            unlisted.append((start, stop))
    shorter = from_spans(unlisted, values.missing)
    choices = [shorter] if len(shorter.cuts) < len(values.cuts) else []
    return min(*choices, values, from_spans(joined, values.missing), key=count_comparisons)
