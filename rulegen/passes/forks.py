"""The form that passes work on: linked two-way forks, so that an arm is a node of its own."""

from collections.abc import Iterator

from msgspec.structs import replace

from rulegen.ir.conditions import ALWAYS, NEVER, Condition
from rulegen.ir.nodes import Answer, Node, pool
from rulegen.ir.outcomes import probabilities
from rulegen.ir.tree import Tree

# What must be preserved: the answer, an override's reason, and the probabilities if they are wanted.
Outcome = tuple[Answer | None, str | None, tuple[float, ...] | None]
GAP: Outcome = (None, None, None)


class Leaf:
    __slots__ = ("node", "outcome")

    def __init__(self, node: Node, outcome: Outcome) -> None:
        self.node = node
        self.outcome = outcome

    @property
    def rows(self) -> int:
        return self.node.stats.rows if self.node.stats else 0

    def absorbing(self, other: "Leaf") -> "Leaf":
        """This leaf with the rows of another that has the same outcome."""
        answer, reason, shares = self.outcome
        stats = pool((self.node.stats, other.node.stats))
        return Leaf(Node((), answer, stats, self.node.line, reason, shares), self.outcome)


class Fork:
    """Never changed once made, and compared by identity. The arms of one split share `node`."""

    __slots__ = ("condition", "line", "no", "node", "yes")

    def __init__(
        self, condition: Condition, yes: "Subtree", no: "Subtree", node: Node, line: int | None
    ) -> None:
        self.condition = condition
        self.yes = yes
        self.no = no
        self.node = node
        self.line = line

    def remade(self, condition: Condition, yes: "Subtree", no: "Subtree") -> "Subtree":
        if condition in (ALWAYS, NEVER):
            return yes if condition == ALWAYS else no
        return Fork(condition, yes, no, self.node, self.line)


Subtree = Leaf | Fork


def is_gap(subtree: Subtree) -> bool:
    return isinstance(subtree, Leaf) and subtree.outcome == GAP


def preorder(root: Subtree) -> Iterator[Subtree]:
    stack = [root]
    while stack:
        yield (subtree := stack.pop())
        if isinstance(subtree, Fork):
            stack += (subtree.no, subtree.yes)


def merged(first: Subtree, second: Subtree) -> Subtree | None:
    """One subtree with the rows of both, or None unless their tests and outcomes are equal."""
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
        if isinstance(one, Fork):
            done.append(Fork(one.condition, done.pop(), done.pop(), one.node, one.line))
        elif isinstance(other, Leaf):
            done.append(one.absorbing(other))
    return done[0]


def to_forks(tree: Tree, output: str) -> Subtree:
    wants_shares = output == "probabilities"
    done: list[Subtree] = []
    for node in reversed(tree.nodes):
        if not node.conditions:
            shares = probabilities(tree, node) if wants_shares else None
            done.append(Leaf(node, (node.answer, node.override, shares)))
            continue
        first = len(done) - len(node.conditions)
        for place, condition in enumerate(reversed(node.conditions), first):
            child = done[place]
            done[first - 1] = Fork(condition, child, done[first - 1], node, child.node.line)
        del done[first:]
    return done[0]


def to_nodes(root: Subtree) -> tuple[Node, ...]:
    nodes, stack = [], [root]
    while stack:
        subtree = stack.pop()
        node = subtree.node
        if isinstance(subtree, Fork):
            conditions, children = [], []
            while isinstance(subtree, Fork) and subtree.node is node:
                conditions.append(subtree.condition)
                children.append(subtree.yes)
                subtree = subtree.no
            stack.append(subtree)
            stack += reversed(children)
            if (tested := tuple(conditions)) != node.conditions:
                node = replace(node, conditions=tested)
        nodes.append(node)
    _recount(nodes)
    return tuple(nodes)


def _recount(nodes: list[Node]) -> None:
    """Bring each split's statistics into line with the leaves that are now below it."""
    below: list[Node] = []
    for index in range(len(nodes) - 1, -1, -1):
        node = nodes[index]
        if node.conditions:
            first = len(below) - len(node.conditions) - 1
            parts = [child.stats for child in below[first:] if child.stats]
            del below[first:]
            if node.stats and parts and node.stats.rows != sum([part.rows for part in parts]):
                nodes[index] = node = replace(node, stats=pool(parts), answer=None)
        below.append(node)
