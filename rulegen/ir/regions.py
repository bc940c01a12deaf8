"""Regions: the rows that can reach a place in a tree."""

from collections.abc import Iterator

from msgspec import Struct

from rulegen.ir.conditions import And, Condition, In, Or, all_of, negate
from rulegen.ir.path import Box as Box
from rulegen.ir.path import restrict as restrict
from rulegen.ir.tree import Tree


class Region(Struct, frozen=True):
    """A value set for some features (the box), and the ORs that a box cannot express.

    Without clauses a region is never empty. With them, `search.find_box` decides.
    """

    box: Box = {}
    clauses: tuple[Or, ...] = ()

    def where(self, condition: Condition) -> "Region | None":
        """The part of the region where the condition holds; None if the box alone rules it out."""
        box, clauses = dict(self.box), self.clauses
        waiting = [condition]
        while waiting:
            part = waiting.pop()
            if isinstance(part, In):
                known = box.get(part.feature)
                box[part.feature] = values = part.values if known is None else known & part.values
                if values.empty:
                    return None
            elif isinstance(part, And):
                waiting += reversed(part.parts)
            elif not isinstance(left := restrict(part, box), Or):
                waiting.append(left)
            elif left.parts:
                clauses = (*clauses, left)
            else:
                return None
        return Region(box, clauses)

    def condition(self) -> Condition:
        return all_of([*(In(name, values) for name, values in self.box.items()), *self.clauses])


def branches(region: Region, conditions: tuple[Condition, ...]) -> Iterator[Region | None]:
    """The region of each child of a split, the last included."""
    rest: Region | None = region
    for condition in conditions:
        yield rest and rest.where(condition)
        rest = rest and rest.where(negate(condition))
    yield rest


def walk(tree: Tree, start: Region | None = None) -> Iterator[tuple[int, Region]]:
    """Each node with its region, in preorder, skipping subtrees that a box rules out."""
    stack = [iter([(0, start or Region())])]
    while stack:
        step = next(stack[-1], None)
        if step is None:
            stack.pop()
            continue
        yield step
        index, region = step
        if conditions := tree.nodes[index].conditions:
            below = zip(tree.children(index), branches(region, conditions))
            stack.append((child, part) for child, part in below if part is not None)
