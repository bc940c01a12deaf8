"""Lists of rules as chains of splits, so that pruning can drop their later arms."""

from itertools import groupby

from msgspec.structs import replace

from rulegen.ir.builder import Draft, flatten, unflatten
from rulegen.ir.conditions import Condition, In
from rulegen.ir.nodes import Node
from rulegen.ir.tree import Tree


def as_chains(tree: Tree) -> Tree:
    """The same rules, in which the only splits of several arms are those that stand or fall whole.

    Those are a grower's, a branch for each category of one column, and `x <= 5` beside `x > 5`.
    """
    grown = tree.origin.growth is not None and tree.optimized_for is None
    if all(len(_runs(tree, node.conditions, grown)) < 2 for node in tree.nodes):
        return tree
    root = unflatten(tree)
    waiting = [root]
    for draft in waiting:
        waiting += draft.children
        runs, children = _runs(tree, draft.node.conditions, grown), list(draft.children)
        for run in reversed(runs[1:]):
            last = -len(run) - 1
            children[last:] = [Draft(Node(run, line=children[last].node.line), children[last:])]
        if len(runs) > 1:
            draft.node, draft.children = replace(draft.node, conditions=runs[0]), children
    return tree.replace(nodes=flatten(root))


def _runs(
    tree: Tree, conditions: tuple[Condition, ...], grown: bool
) -> list[tuple[Condition, ...]]:
    if len(conditions) < 2:
        return [conditions]
    runs: list[tuple[Condition, ...]] = []
    for name, arms in groupby(conditions, lambda arm: arm.feature if isinstance(arm, In) else None):
        run = tuple(arms)
        whole = name is not None and (grown or len(run) == 2 or not tree.schema[name].ordered)
        runs += [run] if whole else [(arm,) for arm in run]
    return runs
