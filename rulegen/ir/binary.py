"""A tree as linked binary nodes, one for each arm. The passes and the solver work on this form."""

from collections.abc import Iterator
from functools import lru_cache, reduce
from math import ceil
from operator import or_
from zlib import crc32

from msgspec.structs import replace

from rulegen.ir.conditions import ALWAYS, NEVER, Condition, In
from rulegen.ir.model import Model
from rulegen.ir.outputs import kept_by_leaves, probabilities
from rulegen.ir.tree import Answer, Node, Span, fold_arms, pool, pool_covers

# What must be preserved: the answer, an override's reason, its vector, and its SQL.
Outcome = tuple[Answer | None, str | None, tuple[float, ...] | None, str | None]
GAP: Outcome = (None, None, None, None)
GAP_BIT = 1


class Leaf:
    __slots__ = ("node", "outcome", "outcomes", "rows")
    leaves = 1
    features = 0

    def __init__(self, node: Node, outcome: Outcome) -> None:
        self.node = node
        self.outcome = outcome
        self.outcomes = _bit(node.scores or node.answer)
        # A cover counts too, so that the passes keep it true.
        self.rows = node.stats.rows if node.stats else ceil(node.cover.weight) if node.cover else 0

    def merged_with(self, other: "Leaf") -> "Leaf":
        """This leaf with the rows of another that has the same outcome."""
        node, stats = self.node, pool((self.node.stats, other.node.stats))
        shares = None if node.scores else self.outcome[2]
        cover = pool_covers(node.cover, other.node.cover)
        return Leaf(replace(node, stats=stats, probabilities=shares, cover=cover), self.outcome)


class BinaryNode:
    """Never changed once made, and compared by identity. The arms of one split share `node`.

    `leaves` and `rows` are totals for the subtree. `features` and `outcomes` have a bit for each
    one in it, which is enough to rule most comparisons of subtrees out.
    """

    __slots__ = ("condition", "features", "leaves", "no", "node", "outcomes", "rows", "span", "yes")

    def __init__(
        self, condition: Condition, yes: "Subtree", no: "Subtree", node: Node, span: Span | None
    ) -> None:
        self.condition = condition
        self.yes = yes
        self.no = no
        self.node = node
        self.span = span
        self.leaves: int = yes.leaves + no.leaves
        self.rows: int = yes.rows + no.rows
        self.features: int = yes.features | no.features | feature_bits(condition)
        self.outcomes: int = yes.outcomes | no.outcomes

    def rebuilt(self, condition: Condition, yes: "Subtree", no: "Subtree") -> "Subtree":
        if condition in (ALWAYS, NEVER):
            return yes if condition == ALWAYS else no
        return BinaryNode(condition, yes, no, self.node, self.span)


Subtree = Leaf | BinaryNode


@lru_cache(maxsize=4096, typed=True)
def _bit(name: Answer | tuple[float, ...] | None) -> int:
    # Not hash(), which changes from run to run. Two names may share a bit.
    return GAP_BIT if name is None else 2 << crc32(ascii(name).encode()) % 239


def feature_bits(condition: Condition) -> int:
    if isinstance(condition, In):
        return _bit(condition.feature)
    return reduce(or_, map(feature_bits, condition.parts), 0)


def is_gap(subtree: Subtree) -> bool:
    return isinstance(subtree, Leaf) and subtree.outcome == GAP


def preorder(root: Subtree) -> Iterator[Subtree]:
    stack = [root]
    while stack:
        yield (subtree := stack.pop())
        if isinstance(subtree, BinaryNode):
            stack += (subtree.no, subtree.yes)


def merged(first: Subtree, second: Subtree) -> Subtree | None:
    """One subtree with the rows of both, or None unless their tests and outcomes are equal."""
    if first.leaves != second.leaves or first.outcomes != second.outcomes:
        return None
    pairs, waiting = [], [(first, second)]
    while waiting:
        pairs.append(pair := waiting.pop())
        one, other = pair
        if isinstance(one, Leaf):
            if not isinstance(other, Leaf) or one.outcome != other.outcome:
                return None
        elif isinstance(other, Leaf) or one.condition != other.condition:
            return None
        else:
            waiting += ((one.no, other.no), (one.yes, other.yes))
    done: list[Subtree] = []
    for one, other in reversed(pairs):
        if isinstance(one, BinaryNode):
            done.append(BinaryNode(one.condition, done.pop(), done.pop(), one.node, one.span))
        elif isinstance(other, Leaf):
            done.append(one.merged_with(other))
    return done[0]


def to_binary(model: Model, output: str, tree: int = 0) -> Subtree:
    """One of `model.all_trees`, with leaves that are equal if they give the same `output`."""
    wants_shares = kept_by_leaves(output) == "probabilities"

    def leaf(node: Node) -> Subtree:
        vector = node.scores or (probabilities(model, node) if wants_shares else None)
        return Leaf(node, (node.answer, node.override, vector, node.literal))

    def arm(condition: Condition, yes: Subtree, no: Subtree, split: Node) -> Subtree:
        return BinaryNode(condition, yes, no, split, yes.node.span)

    return fold_arms(model.all_trees[tree], leaf, arm)


def to_nodes(root: Subtree) -> tuple[Node, ...]:
    nodes: list[Node] = []
    stack = [root]
    # The splits that gained or lost rows, with their children's positions.
    stale: list[tuple[int, list[int]]] = []
    places: dict[Subtree, list[int]] = {}
    while stack:
        subtree = stack.pop()
        node = subtree.node
        if subtree in places:
            places[subtree].append(len(nodes))
        if isinstance(subtree, BinaryNode):
            recount = node.stats is not None and node.stats.rows != subtree.rows
            conditions, children = [], []
            while isinstance(subtree, BinaryNode) and subtree.node is node:
                conditions.append(subtree.condition)
                children.append(subtree.yes)
                subtree = subtree.no
            children.append(subtree)
            stack += reversed(children)
            if recount:
                stale.append((len(nodes), []))
                places.update(dict.fromkeys(children, stale[-1][1]))
            if (tested := tuple(conditions)) != node.conditions:
                node = replace(node, conditions=tested)
        nodes.append(node)
    for index, below in reversed(stale):
        stats = pool([nodes[child].stats for child in below])
        nodes[index] = replace(nodes[index], stats=stats, answer=None)
    return tuple(nodes)
