"""A condition as a few flat alternatives, each with one merged test a column."""

from rulegen.ir.conditions import And, Condition, In, Or, conjuncts
from rulegen.ir.path import Box

# With more, the nested form is the shorter one.
MOST_ALTERNATIVES = 8


def flat_alternatives(condition: Condition) -> list[Condition]:
    """Conditions whose OR is this one. They may overlap, but none lies within another."""
    flat = all(isinstance(part, In) for part in conjuncts(condition))
    if flat or not (boxes := _boxes(condition, [{}])):
        return [condition]
    tests = ([In(name, values) for name, values in box.items()] for box in boxes)
    return [parts[0] if len(parts) == 1 else And(tuple(parts)) for parts in tests]


def _boxes(condition: Condition, within: list[Box]) -> list[Box] | None:
    """Where the condition holds within these boxes; None if that takes too many."""
    if isinstance(condition, In):
        name, values = condition.feature, condition.values
        narrowed = ((box, box[name] & values if name in box else values) for box in within)
        return [{**box, name: both} for box, both in narrowed if not both.empty]
    found: list[Box] = [] if isinstance(condition, Or) else within
    for part in condition.parts:
        if isinstance(condition, Or):
            more = _boxes(part, within)
            boxes = None if more is None else _widest(found + more)
        else:
            boxes = _boxes(part, found)
        if boxes is None or len(boxes) > MOST_ALTERNATIVES:
            return None
        found = boxes
    return found


def _widest(boxes: list[Box]) -> list[Box]:
    kept: list[Box] = []
    for box in boxes:
        if not any(_contains(other, box) for other in kept):
            kept = [other for other in kept if not _contains(box, other)] + [box]
    return kept


def _contains(outer: Box, inner: Box) -> bool:
    return outer.keys() <= inner.keys() and all(
        inner[name] is values or inner[name] & values == inner[name]
        for name, values in outer.items()
    )
