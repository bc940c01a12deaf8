"""Drafts: linked nodes for building or rewriting a tree, flattened once at the end."""

from collections.abc import Iterable, Sequence
from typing import Any

from msgspec.structs import replace

from rulegen.ir.conditions import ALWAYS, NEVER, Condition
from rulegen.ir.nodes import Answer, Node
from rulegen.ir.tree import Tree

_BLANK = Node()


class Draft:
    """A node with its children. It compares by identity, so nothing recurses through it."""

    __slots__ = ("children", "node")

    def __init__(self, node: Node, children: Sequence["Draft"] = ()) -> None:
        self.node = node
        self.children = children


def leaf(answer: Answer | None, **fields: Any) -> Draft:
    return Draft(Node(answer=answer, **fields))


def split(arms: Iterable[tuple[Condition, Draft]], rest: Draft, like: Node = _BLANK) -> Draft:
    """First match wins. Constant conditions are folded; other fields come from `like`."""
    conditions, children = [], []
    for condition, child in arms:
        if condition == ALWAYS:
            rest = child
            break
        if condition != NEVER:
            conditions.append(condition)
            children.append(child)
    if not conditions:
        return rest
    return Draft(replace(like, conditions=tuple(conditions)), [*children, rest])


def flatten(root: Draft) -> tuple[Node, ...]:
    nodes, stack = [], [root]
    while stack:
        draft = stack.pop()
        nodes.append(draft.node)
        stack += reversed(draft.children)
    return tuple(nodes)


def unflatten(tree: Tree) -> Draft:
    done: list[Draft] = []
    for node in reversed(tree.nodes):
        count = len(node.conditions) + 1 if node.conditions else 0
        done.append(Draft(node, [done.pop() for _ in range(count)]))
    return done[0]
