"""A tree as a flat list of rules, each with a stable id."""

from collections import Counter
from collections.abc import Iterator
from hashlib import blake2s
from typing import NamedTuple

from rulegen.ir.conditions import NEVER, And, Condition, In, Or, all_of, conjuncts
from rulegen.ir.model import Model
from rulegen.ir.tree import Answer, Stats
from rulegen.ir.values import NumberSet
from rulegen.solver.path import Box, PathCondition, restrict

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


# A late arm of a long CASE overlaps too many earlier ones to spell them all out.
MOST_EXCLUSIONS = 6


class Rule(NamedTuple):
    """A leaf that answers. With `after_earlier`, rows that a leaf before it takes are excepted."""

    leaf: int
    id: str
    condition: Condition
    answer: Answer
    stats: Stats | None
    after_earlier: bool = False


def list_rules(model: Model) -> list[Rule]:
    """The rules of the tree as it is, in order. A leaf that no row reaches has NEVER."""
    found = [
        (leaf, answer, *condition_of(path))
        for leaf, path in leaf_paths(model, PathCondition())
        if (answer := model.tree.nodes[leaf].answer) is not None
    ]
    ids = _unique_ids([condition for _, _, condition, _ in found])
    return [
        Rule(leaf, rule_id, condition, answer, model.tree.nodes[leaf].stats, abridged)
        for rule_id, (leaf, answer, condition, abridged) in zip(ids, found)
    ]


def rule_ids(model: Model) -> dict[int, str]:
    """The id of each leaf that answers, by position. A gap has none."""
    return {rule.leaf: rule.id for rule in list_rules(model)}


def leaf_paths(model: Model, path: PathCondition) -> Iterator[tuple[int, PathCondition]]:
    """Each leaf in order, with the path, which leads to it until the next one is taken."""
    waiting: list[tuple[int, tuple[Condition, ...], int]] = []
    for index, node in enumerate(model.tree.nodes):
        conditions, arm = node.conditions, 0
        if not conditions:
            yield index, path
            if not waiting:
                return
            length, conditions, arm = waiting.pop()
            path.rewind(length)
            path.push(conditions[arm - 1], False)
        if arm < len(conditions):
            waiting.append((len(path.steps), conditions, arm + 1))
            path.push(conditions[arm])


def condition_of(path: PathCondition) -> tuple[Condition, bool]:
    """Where the path leads, and whether earlier arms were left out of that for being too many."""
    path.update()
    if path.blocked:
        return NEVER, False
    abridged = (path.live & path.exclusions).bit_count() > MOST_EXCLUSIONS
    tests = [In(name, values) for name, values in path.box.items()]
    clauses = path.index.select(path.live & ~path.exclusions if abridged else path.live)
    return all_of([*tests, *(restrict(Or(parts), path.box) for parts in clauses)]), abridged


def _unique_ids(conditions: list[Condition]) -> list[str]:
    """The letter keeps a spreadsheet from reading an id as a number."""
    spelt: dict[In, str] = {}

    def spell(condition: Condition) -> str:
        if not isinstance(condition, In):
            return f"{type(condition).__name__}({','.join(sorted(map(spell, condition.parts)))})"
        if (text := spelt.get(condition)) is None:
            values = condition.values
            if isinstance(values, NumberSet):
                text = ascii((condition.feature, values.cuts, values.low, values.missing))
            else:
                members = sorted(values.members)
                text = ascii((condition.feature, members, values.negated, values.missing))
            spelt[condition] = text
        return text

    texts = ("|".join(sorted(map(spell, flat_alternatives(each)))) for each in conditions)
    hashes = ["r" + blake2s(text.encode()).hexdigest() for text in texts]
    sharing = Counter(text[:9] for text in hashes)
    used: Counter[str] = Counter()
    ids = []
    for text in hashes:
        short = text[:9] if sharing[text[:9]] == 1 else text[:17]
        used[short] += 1
        ids.append(short if used[short] == 1 else f"{short}-{used[short]}")
    return ids
