"""Sums in code as a model's trees, in an order that rounds as the code does."""

from collections import Counter, deque
from collections.abc import Callable, Iterator, Sequence
from itertools import chain, zip_longest
from typing import NamedTuple

from msgspec.structs import replace

from rulegen.errors import RulegenError
from rulegen.frontends.assembly import Draft
from rulegen.frontends.computed import NOTHING, Branches, as_number, in_preorder
from rulegen.frontends.logic import Formula
from rulegen.frontends.source import LineError
from rulegen.ir.expr import Call, Term
from rulegen.ir.model import Model
from rulegen.ir.outputs import TREES_PER_GROUP
from rulegen.ir.schema import Feature
from rulegen.ir.tree import Node, Tree, add_scores, constant_tree, scores_changed
from rulegen.rules.gaps import find_gaps

# Lowers trees together, so that each column gets one type.
Lowering = Callable[[Sequence[Draft]], tuple[list[Tree], list[Feature]]]


class Addend(NamedTuple):
    """A number or a tree of numbers, times a weight."""

    points: float | Branches
    weight: float = 1.0


# What is added, from left to right. A sum inside another is worked out first.
Total = tuple["Addend | Total", ...]


def total_of(term: Term, sign: float = 1.0) -> Total | None:
    """None if the term is no sum of points."""
    backwards: list[Addend | Total] = []
    while True:
        match term:
            case Call("negate", (operand,)):
                term, sign = operand, -sign
                continue
            case Call("+", (left, right)):
                if (inner := total_of(right, sign)) is None:
                    return None
                backwards.append(inner if inner[1:] else inner[0])
                term = left
                continue
            case Call("*", (Branches() as points, float(weight))):
                first = Addend(points, sign * weight)
            case Branches():
                first = Addend(term, sign)
            case _ if isinstance(number := as_number(term), float):
                first = Addend(sign * number + 0.0)
            case _:
                return None
        return first, *reversed(backwards)


def addends_in(total: Total) -> Iterator[Addend]:
    for part in total:
        yield from (part,) if isinstance(part, Addend) else addends_in(part)


def numbers_in(total: Total) -> Iterator[float]:
    """Every number that the sum may add."""
    for addend in addends_in(total):
        answers = (node.answer for _, node in _draft(addend))
        yield from (x for x in answers if isinstance(x, float))


def _draft(addend: Addend) -> Draft:
    draft: list[tuple[tuple[Formula, ...], Node]] = []
    for part, arm, line in in_preorder(addend.points):
        if isinstance(part, Branches):
            draft.append((part.whens, Node(span=arm.span)))
        elif isinstance(number := as_number(part), float):
            draft.append(((), Node(answer=number * addend.weight + 0.0, span=arm.span)))
        elif part == NOTHING:
            draft.append(((), Node(span=arm.span)))
        else:
            line = arm.line or line
            raise LineError(line, "Points must be constant numbers. Correct this branch.")
    return draft


class Sums(NamedTuple):
    features: list[Feature]
    base_score: tuple[float, ...]
    trees: list[Tree]
    others: list[Tree]


def lowered_sums(
    totals: Sequence[Total],
    others: Sequence[Draft],
    lower: Lowering,
    in_any_order: bool,
    folds: Sequence[slice] = (),
) -> Sums:
    """One sum for each score. The `others` are lowered with them, and come back as they are.

    The trees of one of the `folds` of scores all come before those of the next.
    """
    bases, groups = zip(*(_grouped(total, in_any_order) for total in totals))
    addends = [addend for own in groups for group in own for addend in group]
    trees, features = lower([*others, *map(_draft, addends)])
    for tree, addend in zip(trees[len(others) :], addends):
        is_whole = tree.n_leaves == len(tree.leaves)
        if not is_whole and any(find_gaps(Model(tuple(features), (tree,)), written=True)):
            assert isinstance(addend.points, Branches)
            raise LineError(
                addend.points.line,
                "Each term of a sum must give a number on every row, even one with missing values. "
                "Give this one an ELSE.",
            )
    each, width = iter(trees[len(others) :]), len(totals)
    scored = [
        [[_scored(next(each), score, width) for _ in group] for group in own]
        for score, own in enumerate(groups)
    ]
    merged: list[list[Tree]] = [[]]
    for fold in folds or [slice(None)]:
        first, *later = map(_interleaved, zip_longest(*scored[fold], fillvalue=[]))
        merged[0] += first
        # A fold may start in the group where the last one ends.
        if merged[1:] and later and len(merged[-1]) + len(later[0]) <= TREES_PER_GROUP:
            merged[-1] += later.pop(0)
        merged += later
    ordered = merged[0] if in_any_order else _padded(merged, width)
    return Sums(features, bases, ordered or [constant_tree((0.0,) * width)], trees[: len(others)])


def add_alike(one: Total, other: Total, lower: Lowering) -> bool:
    """Whether both have the same base and the same trees, apart from any that add nothing."""
    _, bases, trees, _ = lowered_sums([one, other], (), lower, True)
    leaves = (node.scores for tree in trees for node in tree.leaf_nodes if node.scores)
    return bases[0] == bases[1] and all(first == second for first, second in leaves)


def _grouped(total: Total, in_any_order: bool) -> tuple[float, list[list[Addend]]]:
    """The base score, and the groups that are added up apart."""
    parts = [*addends_in(total)] if in_any_order else [*total]
    # The first two commute even as floats.
    constants = (
        (at, part.points)
        for at, part in enumerate(parts if in_any_order else parts[:2])
        if isinstance(part, Addend) and isinstance(part.points, float)
    )
    at, base = next(constants, (len(parts), 0.0))
    groups: list[list[Addend]] = [[]]
    for part in parts[:at] + parts[at + 1 :]:
        if part == Addend(0.0):
            continue
        if isinstance(part, Addend) and not groups[1:]:
            groups[0].append(part)
        elif isinstance(part, Addend):
            groups.append([part])
        elif all(isinstance(each, Addend) for each in part):
            # A subtotal starts from 0, which a model's groups do unasked.
            groups.append([each for each in addends_in(part) if each != Addend(0.0)])
        else:
            raise _other_order()
    return base, groups


def _scored(tree: Tree, score: int, width: int) -> Tree:
    def scored(node: Node) -> Node:
        scores = [0.0] * width
        scores[score] = float(node.answer or 0.0)
        return node if node.conditions else Node(span=node.span, scores=tuple(scores))

    return Tree(tuple(map(scored, tree.nodes)))


def _interleaved(by_score: Sequence[list[Tree]]) -> list[Tree]:
    """Each score's trees in their order. Code writes a tree once for each score; here it is one."""
    if len(by_score) == 1:
        return by_score[0]
    shapes: dict[object, int] = {}

    def shape_of(tree: Tree) -> int:
        return shapes.setdefault(tuple(node.conditions for node in tree.nodes), len(shapes))

    queues = [deque((shape_of(tree), tree) for tree in trees) for trees in by_score if trees]
    left, found = Counter(shape for queue in queues for shape, _ in queue), []
    while queues:
        heads = Counter(queue[0][0] for queue in queues)
        # The scores take turns, but a tree waits for its copies in the other sums.
        shape = max(heads, key=lambda each: (heads[each], heads[each] == left[each]))
        chosen, waiting = (
            [x for x in queues if (x[0][0] == shape) is own] for own in (True, False)
        )
        first, *copies = [queue.popleft()[1] for queue in chosen]
        for copy in copies:
            first = Tree(tuple(map(_added, first.nodes, copy.nodes)))
        found.append(first)
        left[shape] -= len(chosen)
        queues = [*filter(None, waiting + chosen)]
    return found


def _added(node: Node, other: Node) -> Node:
    return replace(node, scores=node.scores and add_scores(node.scores, other.scores or ()))


def _padded(groups: list[list[Tree]], width: int) -> list[Tree]:
    """Trees that add 0 fill each group, so that the next starts where the code starts it."""
    first, *later = groups
    # The last addition to a score is the same, whether or not it is in a group of its own.
    extra, seen = list[Tree](), set[int]()
    for at in reversed(range(len(first))):
        changed = scores_changed(first[at])
        if len(first) > TREES_PER_GROUP and seen.isdisjoint(changed):
            extra.insert(0, first.pop(at))
        seen.update(changed)
    groups = [first, extra, *later] if extra else groups
    if max(map(len, groups)) > TREES_PER_GROUP:
        raise _other_order()
    zero = constant_tree((0.0,) * width)
    full = (group + [zero] * (TREES_PER_GROUP - len(group)) for group in groups[:-1])
    return [*chain.from_iterable(full), *groups[-1]]


def _other_order() -> RulegenError:
    return RulegenError(
        "It adds fractions in an order that a model cannot repeat, so its sums would round "
        f"differently. Add them from left to right, in subtotals of at most {TREES_PER_GROUP}."
    )
