"""A tree walked one arm at a time, as if every split had two sides."""

from rulegen.ir.conditions import Condition
from rulegen.ir.tree import Tree

# A node from one of its arms onward: its position, the arm, and the position of that arm's child.
Place = tuple[int, int, int]

ROOT: Place = (0, 0, 1)


def sides(tree: Tree, place: Place) -> tuple[Place, Place]:
    """Where a row goes if it passes the arm, and where if it fails."""
    index, arm, child = place
    sibling = tree.ends[child]
    last = arm + 1 == len(tree.nodes[index].conditions)
    return (child, 0, child + 1), (sibling, 0, sibling + 1) if last else (index, arm + 1, sibling)


def condition_at(tree: Tree, place: Place) -> Condition | None:
    """None at a leaf."""
    index, arm, _ = place
    conditions = tree.nodes[index].conditions
    return conditions[arm] if conditions else None
