"""One-hot grouping."""

from collections.abc import Hashable, Iterator
from itertools import islice

from rulegen.ir.binary import BinaryNode, Leaf, Subtree, merged, preorder
from rulegen.ir.conditions import Condition, In
from rulegen.ir.values import CategorySet, NumberSet, after, points
from rulegen.passes.context import PassContext

# The values that a test picks out; None stands for missing.
Picked = set[str | bool | float | None]


def group_one_hot_tests(root: Subtree, context: PassContext) -> Subtree:
    """In a run of tests that each pick out values of one column, keep one for each outcome.

    Before: `c = 'a'` gives 1, `c = 'b'` gives 2, `c = 'c'` gives 1.
    After: `c IN ('a', 'c')` gives 1, `c = 'b'` gives 2.
    """
    examined: set[BinaryNode] = set()

    def rewrite(head: BinaryNode) -> Subtree:
        if head in examined or not isinstance(head.condition, In):
            return head
        run = list(_run(head, head.condition.feature))
        if len(run) < 2:
            return head
        examined.update(split for split, *_ in run)
        # The last branch comes first, so that arms equal to it vanish into it.
        groups: list[tuple[BinaryNode, Picked, Subtree]] = [(head, set(), run[-1][3])]
        places = {_outline(groups[0][2]): 0}
        taken: Picked = set()
        for split, picked, target, _ in run:
            place = places.setdefault(_outline(target), len(groups))
            if place < len(groups) and (both := merged(groups[place][2], target)) is not None:
                context.note("another value of the column has the same outcome", split)
                groups[place][1].update(picked - taken)
                groups[place] = (*groups[place][:2], both)
            else:
                groups.append((split, picked - taken, target))
            taken |= picked
        if len(groups) > len(run):
            return head
        subtree = groups[0][2]
        for split, picked, target in reversed(groups[1:]):
            if picked:
                subtree = BinaryNode(
                    _lookup(head.condition, picked), target, subtree, head.node, split.span
                )
        return subtree

    return context.top_down(root, rewrite)


def _run(subtree: Subtree, feature: str) -> Iterator[tuple[BinaryNode, Picked, Subtree, Subtree]]:
    """Each split of the run, the values that it picks out, where they go, and where the rest go."""
    while isinstance(split := subtree, BinaryNode):
        if not isinstance(test := split.condition, In) or test.feature != feature:
            return
        values, target, subtree = test.values, split.yes, split.no
        if isinstance(values, NumberSet) and len(values.cuts) % 2:
            return
        if values.low if isinstance(values, NumberSet) else values.negated:
            values, target, subtree = ~values, subtree, target
        picked: Picked = {None} if values.missing else set()
        if isinstance(values, CategorySet):
            picked.update(values.members)
        elif all(stop == after(start) for start, stop in values.spans()):
            picked.update(values.cuts[::2])
        else:
            return
        yield split, picked, target, subtree


def _outline(subtree: Subtree) -> Hashable:
    """Equal for equal subtrees, and cheap however large they are."""
    top = islice(preorder(subtree), 64)
    return tuple([part.outcome if isinstance(part, Leaf) else part.condition for part in top])


def _lookup(like: In, picked: Picked) -> Condition:
    missing = None in picked
    if isinstance(like.values, NumberSet):
        return In(like.feature, points((x for x in picked if isinstance(x, float)), missing))
    members = frozenset(x for x in picked if isinstance(x, str | bool))
    return In(like.feature, CategorySet(members, False, missing))
