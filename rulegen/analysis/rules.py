"""A tree as flat rules, each with one merged test a column and an id that outlives the tree."""

from collections import Counter
from collections.abc import Iterator
from hashlib import blake2s
from typing import NamedTuple

from rulegen.analysis.flattening import flat_alternatives
from rulegen.ir.conditions import NEVER, Condition, In, Or, all_of
from rulegen.ir.nodes import Answer, Stats
from rulegen.ir.path import Path, restrict
from rulegen.ir.tree import Tree
from rulegen.ir.values import NumberSet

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


def list_rules(tree: Tree) -> list[Rule]:
    """The rules of the tree as it is, in order. A leaf that no row reaches has NEVER."""
    found = [
        (leaf, answer, *path_condition(path))
        for leaf, path in leaf_paths(tree, Path())
        if (answer := tree.nodes[leaf].answer) is not None
    ]
    ids = _unique_ids([condition for _, _, condition, _ in found])
    return [
        Rule(leaf, rule_id, condition, answer, tree.nodes[leaf].stats, abridged)
        for rule_id, (leaf, answer, condition, abridged) in zip(ids, found)
    ]


def rule_ids(tree: Tree) -> dict[int, str]:
    """The id of each leaf that answers, by position. A gap has none."""
    return {rule.leaf: rule.id for rule in list_rules(tree)}


def leaf_paths(tree: Tree, path: Path) -> Iterator[tuple[int, Path]]:
    """Each leaf in order, with the path, which leads to it until the next one is taken."""
    waiting: list[tuple[int, tuple[Condition, ...], int]] = []
    for index, node in enumerate(tree.nodes):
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


def path_condition(path: Path) -> tuple[Condition, bool]:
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
