"""A tree as the lines of nested if, else if and else."""

from collections.abc import Container, Iterator

from rulegen.ir.conditions import Condition
from rulegen.ir.tree import Tree

# The node that a line leads to, the line's depth, its first words, and its test.
Branch = tuple[int, int, str, Condition | None]


def branches(tree: Tree, pruned: Container[int] = ()) -> Iterator[Branch]:
    """A split under an `else` carries on at its depth, unless the `pruned` nodes start there."""
    stack: list[Branch] = [(0, 0, "always", None)]
    while stack:
        index, depth, lead, _ = branch = stack.pop()
        conditions = tree.nodes[index].conditions
        carries_on = lead == "else" and (index in pruned) == (index + 1 in pruned)
        if not (conditions and (carries_on or index == 0)):
            yield branch
            depth += 1
        if conditions:
            first = "else if" if carries_on else "if"
            leads = [first, *["else if"] * (len(conditions) - 1), "else"]
            arms = zip(tree.children(index), leads, [*conditions, None])
            stack += reversed([(child, depth, words, test) for child, words, test in arms])
