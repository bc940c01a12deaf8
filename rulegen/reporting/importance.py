"""How much each column does: its tests, and its share of the impurity that they remove."""

from collections import Counter, defaultdict
from typing import NamedTuple

from rulegen.ir.conditions import count_tests, tests_of
from rulegen.ir.nodes import Node
from rulegen.ir.tree import Tree
from rulegen.passes.forks import Fork, preorder, to_forks
from rulegen.pruning.counting import skeleton_of


class Importance(NamedTuple):
    column: str
    tests: int
    share: float | None


def importances(shown: Tree, counted: Tree | None) -> list[Importance]:
    """The weightiest first. Shares need `counted`, the tree as it was grown with its counts."""
    tests: Counter[str] = Counter()
    for test in shown.tests():
        tests[test.feature] += count_tests(test)
    gains = _gains(counted) if counted else {}
    total = sum(gains.values())
    found = [
        Importance(name, tests[name], gains.get(name, 0) / total if total else None)
        for name in shown.schema
        if name in tests or name in gains
    ]
    return sorted(found, key=lambda each: (-(each.share or 0), -each.tests))


def _gains(tree: Tree) -> dict[str, float]:
    """Each arm is weighed as a two-way split, and its columns share its gain equally."""
    nodes = [
        Node((part.condition,)) if isinstance(part, Fork) else part.node
        for part in preorder(to_forks(tree, "label"))
    ]
    arms = skeleton_of(tree.replace(nodes=tuple(nodes))).gains("impurity").tolist()
    gains: dict[str, float] = defaultdict(float)
    for node, gain in zip(nodes, arms):
        names = {test.feature for condition in node.conditions for test in tests_of(condition)}
        for name in names:
            gains[name] += max(gain, 0) / len(names)
    return dict(sorted(gains.items()))
