"""A tree as rules, each a set of tests joined by AND. A leaf under an OR is several rules.

The rules of a trained tree do not overlap, so they can be read in any order. Overrides, and rules
that were imported from source code, are read in order: the first match wins. So they need not
repeat the negation of every rule before them.
"""

from collections.abc import Iterator, Sequence

from rulegen.ir.cache import cached
from rulegen.ir.conditions import And, Condition, In
from rulegen.ir.model import Model
from rulegen.ir.tree import Tree
from rulegen.ir.values import ValueSet

# The values that each feature may take. A feature that is not named may take any.
Box = dict[str, ValueSet]
# None stands for too many to list. Such a leaf is one rule, with a nested condition.
Boxes = list[Box] | None

MOST_RULES_A_LEAF = 64


def count_rules(model: Model) -> int:
    """The rules of the model as it stands, without optimising it. A card has one a leaf."""
    return sum(map(_count_rules, model.all_trees))


def _count_rules(tree: Tree) -> int:
    if tree.leaf_nodes[0].scores or not tree.is_compound:
        return tree.n_leaves
    found = (x for leaf, x in leaf_boxes(tree).items() if tree.nodes[leaf].answer is not None)
    return sum(len(boxes) if boxes else 1 for boxes in found)


@cached
def is_ordered(tree: Tree) -> bool:
    """Whether its rules were written in an order, which they keep."""
    return any(node.span for node in tree.nodes)


@cached
def is_first_match(tree: Tree) -> bool:
    """Whether its rules may overlap, so that they must be read in order.

    Negating a written AND would split the later rules into pieces that their author never wrote.
    """
    if not is_ordered(tree):
        return False
    policy = {at for child in override_arms(tree) for at in range(child, tree.ends[child])}
    arms = (zip(tree.children(at), node.conditions) for at, node in enumerate(tree.nodes))
    return not all(isinstance(x, In) or child in policy for each in arms for child, x in each)


def override_arms(tree: Tree) -> set[int]:
    """The children that the tree tries first and that hold only overrides."""
    found: set[int] = set()
    index = 0
    while tree.nodes[index].conditions:
        *arms, index = tree.children(index)
        for child in arms:
            below = (tree.nodes[at] for at in range(child, tree.ends[child]))
            if not all(node.conditions or node.override is not None for node in below):
                return found
            found.add(child)
    return found


@cached
def leaf_boxes(tree: Tree) -> dict[int, Boxes]:
    """Each leaf's rules, by position. A leaf that no row reaches may have none."""
    return {at: boxes for at, boxes in node_boxes(tree) if not tree.nodes[at].conditions}


def node_boxes(tree: Tree) -> Iterator[tuple[int, Boxes]]:
    """Each node's position in turn, with the rules that lead to it."""
    nodes, ordered, overrides = tree.nodes, is_ordered(tree), override_arms(tree)
    first_match = is_first_match(tree)
    stack: list[tuple[int, Boxes]] = [(0, [{}])]
    while stack:
        index, boxes = stack.pop()
        yield index, boxes
        if not (conditions := nodes[index].conditions):
            continue
        children = tree.children(index)
        if boxes and len(boxes) == len(children) and conditions == telling_apart(boxes):
            stack += reversed([(child, [box]) for child, box in zip(children, boxes)])
            continue
        arms = []
        for child, condition in zip(children, conditions):
            passing, failing = _partition(boxes, condition, ordered or child in overrides)
            arms.append((child, passing))
            boxes = boxes if first_match or child in overrides else failing
        stack += reversed([*arms, (children[-1], boxes)])


def telling_apart(boxes: Sequence[Box]) -> tuple[Condition, ...]:
    """The conditions of a split that has a child for each of a leaf's rules."""
    shared = {name for name, own in boxes[0].items() if all(b.get(name) == own for b in boxes)}
    return tuple(
        condition_of_box({name: values for name, values in box.items() if name not in shared})
        for box in boxes[:-1]
    )


def condition_of_box(box: Box) -> Condition:
    tests = tuple([In(name, values) for name, values in box.items()])
    return tests[0] if len(tests) == 1 else And(tests)


def contains(outer: Box, inner: Box) -> bool:
    return outer.keys() <= inner.keys() and all(
        inner[name] is values or inner[name] & values == inner[name]
        for name, values in outer.items()
    )


def _partition(boxes: Boxes, condition: Condition, ordered: bool) -> tuple[Boxes, Boxes]:
    """The parts of the boxes that pass the condition, and those that fail it."""
    if boxes is None:
        return None, None
    if len(boxes) == 1:
        return _cut(boxes[0], condition, ordered)
    passing: Boxes = []
    failing: Boxes = []
    for box in boxes:
        inside, outside = _cut(box, condition, ordered)
        passing, failing = _joined(passing, inside, ordered), _joined(failing, outside, ordered)
    return passing, failing


def _cut(box: Box, condition: Condition, ordered: bool) -> tuple[Boxes, Boxes]:
    """If `ordered`, the whole box stands for a failing part that would take several."""
    if isinstance(condition, In):
        name, values = condition.feature, condition.values
        passes, fails = values, ~values
        if (known := box.get(name)) is not None:
            passes, fails = known & passes, known & fails
        if passes.empty or fails.empty:
            return ([], [box]) if passes.empty else ([box], [])
        return [{**box, name: passes}], [{**box, name: fails}]
    conjunction = isinstance(condition, And)
    undecided: Boxes = [box]
    decided: Boxes = []
    for part in condition.parts:
        passing, failing = _partition(undecided, part, ordered)
        undecided, settled = (passing, failing) if conjunction else (failing, passing)
        decided = _joined(decided, settled, ordered)
    passing, failing = (undecided, decided) if conjunction else (decided, undecided)
    if passing == [] or failing == []:
        return ([], [box]) if passing == [] else ([box], [])
    return passing, [box] if ordered and (failing is None or failing[1:]) else failing


def _joined(boxes: Boxes, more: Boxes, may_overlap: bool) -> Boxes:
    if boxes is None or more is None:
        return None
    if may_overlap:
        more = [box for box in more if not any(contains(earlier, box) for earlier in boxes)]
    return boxes + more if len(boxes) + len(more) <= MOST_RULES_A_LEAF else None
