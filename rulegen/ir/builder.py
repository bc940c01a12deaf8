"""Linked nodes for building or rewriting a tree, flattened once at the end."""

from collections.abc import Iterable, Sequence
from typing import Any

from msgspec.structs import replace

from rulegen.ir.conditions import ALWAYS, NEVER, Condition
from rulegen.ir.model import Model
from rulegen.ir.tree import Answer, Node

_BLANK = Node()


class LinkedNode:
    """A node with its children. It compares by identity, so nothing recurses through it."""

    __slots__ = ("children", "node")

    def __init__(self, node: Node, children: Sequence["LinkedNode"] = ()) -> None:
        self.node = node
        self.children = children


def leaf(answer: Answer | None, **fields: Any) -> LinkedNode:
    return LinkedNode(Node(answer=answer, **fields))


def split(
    arms: Iterable[tuple[Condition, LinkedNode]], rest: LinkedNode, like: Node = _BLANK
) -> LinkedNode:
    """Build a first-match split, folding constant conditions. Other fields come from `like`."""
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
    return LinkedNode(replace(like, conditions=tuple(conditions)), [*children, rest])


def flatten(root: LinkedNode) -> tuple[Node, ...]:
    nodes, stack = [], [root]
    while stack:
        draft = stack.pop()
        nodes.append(draft.node)
        stack += reversed(draft.children)
    return tuple(nodes)


def unflatten(model: Model) -> LinkedNode:
    done: list[LinkedNode] = []
    for node in reversed(model.tree.nodes):
        count = len(node.conditions) + 1 if node.conditions else 0
        done.append(LinkedNode(node, [done.pop() for _ in range(count)]))
    return done[0]
