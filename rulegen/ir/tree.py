"""A decision tree: a flat, frozen tuple of nodes in preorder."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from itertools import chain
from operator import add
from typing import Any, TypeVar, cast

from msgspec import Struct

from rulegen.ir.conditions import Condition, In, count_tests, tests_of
from rulegen.ir.schema import Record

Answer = str | bool | int | float
# A number for each of an additive model's scores.
Vector = tuple[float, ...]
Result = TypeVar("Result")


class Stats(Record, frozen=True, gc=False):
    """The training rows that reached a node.

    `weights` has one total for each class. Regression has a single total, the `mean`, and the
    `impurity`, which is the variance unless the model's criterion names another loss.
    """

    rows: int
    weights: tuple[float, ...]
    mean: float | None = None
    impurity: float | None = None


class Cover(Record, frozen=True, gc=False, array_like=True):
    """What a library recorded of the training rows in a leaf of an imported ensemble.

    weight: what its SHAP values weigh the leaf by. For LightGBM and HistGradientBoosting that is
        the rows, for XGBoost the hessian, and for the others the sum of the rows' weights.
    rows: how many the tree was grown on, if it counts them. A forest's tree has only a sample.
    hessian: the sum of the loss's second derivatives, if it is recorded.
    """

    weight: float
    rows: int | None = None
    hessian: float | None = None


class Span(Record, frozen=True, gc=False, array_like=True):
    """Where a branch is written in the file that `origin.source` names.

    Lines and columns count characters from 1, and the end is just past the branch. 0 is unknown.
    """

    line: int
    column: int = 0
    end_line: int = 0
    end_column: int = 0


class Node(Struct, frozen=True, gc=False):
    """A leaf if it has no conditions. Otherwise a split, with one more child than conditions.

    The first true condition picks its child, and the last child takes the rest. A node does not
    store its children's positions, so a subtree is a slice that can be moved.

    answer: None on a leaf is a gap. On a split, what it would answer if pruned, when known.
    span: the source of the branch that leads here, for imported rules.
    override: the reason, on a leaf that states policy. Pruning never removes such a leaf.
    probabilities: set only where they are not the shares of `stats.weights`.
    scores: in an additive model, what a leaf adds to each score. Such a leaf has no answer.
    literal: the answer's SQL, where the engine tells it from the one in `Model.literals`.
    cover: on the leaves of an imported ensemble. A split's is the sum of those below it.
    input: which of an estimator's inputs a split tests, where a pipeline made several from one
        column. The library's SHAP values treat them as separate.
    neutral: the leaf is a card's line for values that training never saw.
    """

    conditions: tuple[Condition, ...] = ()
    answer: Answer | None = None
    stats: Stats | None = None
    span: Span | None = None
    override: str | None = None
    probabilities: tuple[float, ...] | None = None
    scores: Vector | None = None
    literal: str | None = None
    cover: Cover | None = None
    input: int | None = None
    neutral: bool = False

    @property
    def is_unanswered(self) -> bool:
        """Whether it is a leaf with no answer. A NULL that someone wrote is an answer."""
        return not self.conditions and self.answer is None and not (self.scores or self.span)

    @property
    def line(self) -> int | None:
        return self.span.line if self.span else None


class Tree:
    """It never changes. Parents come before children, so bottom-up work is a reversed loop."""

    # For each class, every leaf's probability: set by a tree that has them without making nodes.
    leaf_shares: Any = None

    def __init__(self, nodes: tuple[Node, ...]) -> None:
        self.nodes = nodes

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Tree) and self.nodes == other.nodes

    def __hash__(self) -> int:
        return hash(self.nodes)

    def __repr__(self) -> str:
        return f"Tree({self.nodes!r})"

    def __reduce__(self) -> tuple[type["Tree"], tuple[tuple[Node, ...]]]:
        return Tree, (self.nodes,)

    @cached_property
    def ends(self) -> list[int]:
        """For each node, the position just past its subtree."""
        ends = list(range(1, len(self.nodes) + 1))
        for index in range(len(ends) - 1, -1, -1):
            if conditions := self.nodes[index].conditions:
                end = ends[index + 1]
                for _ in conditions:
                    end = ends[end]
                ends[index] = end
        return ends

    def children(self, index: int) -> list[int]:
        ends = self.ends
        found, child = [], index + 1
        while child < ends[index]:
            found.append(child)
            child = ends[child]
        return found

    @cached_property
    def parents(self) -> list[int]:
        """For each node, its parent's position; -1 for the root."""
        parents, waiting = [], [-1]
        for index, node in enumerate(self.nodes):
            parents.append(waiting.pop())
            if node.conditions:
                waiting += [index] * (len(node.conditions) + 1)
        return parents

    @cached_property
    def depths(self) -> list[int]:
        depths = [0]
        for parent in self.parents[1:]:
            depths.append(depths[parent] + 1)
        return depths

    @cached_property
    def leaves(self) -> list[int]:
        """The leaves' positions."""
        return [index for index, node in enumerate(self.nodes) if not node.conditions]

    @cached_property
    def leaf_nodes(self) -> list[Node]:
        return [node for node in self.nodes if not node.conditions]

    @cached_property
    def leaf_answers(self) -> Sequence[Answer | None]:
        return [node.answer for node in self.leaf_nodes]

    @cached_property
    def tested(self) -> set[str]:
        """The names of the features that some condition reads."""
        return {test.feature for test in self.tests()}

    @cached_property
    def arms(self) -> list[Condition]:
        """Every split's conditions, in preorder."""
        return [*chain.from_iterable([node.conditions for node in self.nodes])]

    @cached_property
    def is_compound(self) -> bool:
        """Whether any condition has an AND or an OR. If none has, each leaf is one rule."""
        return not {In}.issuperset(map(type, self.arms))

    def tests(self) -> Iterator[In]:
        """Every test of one feature, in preorder, with repeats."""
        if self.is_compound:
            return chain.from_iterable(map(tests_of, self.arms))
        return cast(Iterator[In], iter(self.arms))

    @cached_property
    def n_leaves(self) -> int:
        """The leaves that are not gaps."""
        return sum(node.answer is not None or node.scores is not None for node in self.leaf_nodes)

    @cached_property
    def n_tests(self) -> int:
        """Comparisons and set lookups. A neutral line is free, as a guard for missing values is."""
        return sum(map(count_tests, self.arms)) - sum(node.neutral for node in self.nodes[1:])


def constant_tree(scores: Vector) -> Tree:
    return Tree((Node(scores=scores),))


def add_scores(first: Vector, second: Vector) -> Vector:
    return tuple(map(add, first, second))


def scores_changed(tree: Tree) -> tuple[int, ...]:
    """Which of the model's scores the tree adds to. A boosted tree serves one class."""
    by_score = zip(*[node.scores for node in tree.nodes if node.scores])
    return tuple([score for score, numbers in enumerate(by_score) if any(numbers)])


def pool(parts: Sequence[Stats | None]) -> Stats | None:
    """The statistics of several nodes' rows together; None if no node has any."""
    known = [part for part in parts if part is not None]
    if len(known) < 2:
        return known[0] if known else None
    rows = sum(part.rows for part in known)
    weights = tuple(map(sum, zip(*(part.weights for part in known))))
    if known[0].mean is None:
        return Stats(rows, weights)
    moments = [
        (part.weights[0] / (weights[0] or 1), part.mean or 0.0, part.impurity or 0.0)
        for part in known
    ]
    mean = sum(share * centre for share, centre, _ in moments)
    variance = sum(share * (spread + (centre - mean) ** 2) for share, centre, spread in moments)
    return Stats(rows, weights, mean, variance)


def pool_covers(first: Cover | None, second: Cover | None) -> Cover | None:
    """The cover of two leaves together. What either does not know is unknown."""
    if first is None or second is None:
        return None
    rest = zip((first.rows, first.hessian), (second.rows, second.hessian))
    sums: list[Any] = [None if a is None or b is None else a + b for a, b in rest]
    return Cover(first.weight + second.weight, *sums)


# For walking a tree one arm at a time: a node's position, an arm, and that arm's child's position.
Cursor = tuple[int, int, int]
ROOT: Cursor = (0, 0, 1)


def sides(tree: Tree, cursor: Cursor) -> tuple[Cursor, Cursor]:
    """Where a row goes if it passes the arm, and where if it fails."""
    index, arm, child = cursor
    sibling = tree.ends[child]
    last = arm + 1 == len(tree.nodes[index].conditions)
    return (child, 0, child + 1), (sibling, 0, sibling + 1) if last else (index, arm + 1, sibling)


def condition_at(tree: Tree, cursor: Cursor) -> Condition | None:
    """The arm's condition; None at a leaf."""
    index, arm, _ = cursor
    conditions = tree.nodes[index].conditions
    return conditions[arm] if conditions else None


def fold_arms(
    tree: Tree,
    leaf: Callable[[Node], Result],
    arm: Callable[[Condition, Result, Result, Node], Result],
) -> Result:
    """Work up from the leaves. An arm is given its condition, both its sides, and its split."""
    done: list[Result] = []
    for node in reversed(tree.nodes):
        if not node.conditions:
            done.append(leaf(node))
            continue
        first = len(done) - len(node.conditions)
        for place, condition in enumerate(reversed(node.conditions), first):
            done[first - 1] = arm(condition, done[place], done[first - 1], node)
        del done[first:]
    return done[0]
