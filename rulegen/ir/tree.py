"""Nodes, and the training statistics that they may carry."""

from collections.abc import Sequence

from msgspec import Struct

from rulegen.ir.conditions import Condition
from rulegen.ir.model import Model
from rulegen.ir.schema import Record

Answer = str | bool | int | float


class Stats(Record, frozen=True, gc=False):
    """The training rows that reached a node.

    `weights` has one total a class, or for regression the single total. Regression adds the `mean`
    and the `impurity`, which is the variance unless the tree's criterion names another loss.
    """

    rows: int
    weights: tuple[float, ...]
    mean: float | None = None
    impurity: float | None = None


class Node(Struct, frozen=True, gc=False):
    """A leaf if it has no conditions. Otherwise a split, with one more child than conditions.

    The first true condition picks its child, and the last child takes the rest. A node holds no
    positions, so a subtree is a slice that can move.

    answer: None on a leaf is a gap. On a split, what it would answer if pruned, when known.
    line: the source line of the branch that leads here, for imported rules.
    override: the reason, on a leaf that states policy. Pruning never removes one.
    probabilities: set only where they are not the shares of `stats.weights`.
    literal: the answer's SQL, where the engine tells it from the one in `Tree.literals`.
    """

    conditions: tuple[Condition, ...] = ()
    answer: Answer | None = None
    stats: Stats | None = None
    line: int | None = None
    override: str | None = None
    probabilities: tuple[float, ...] | None = None
    literal: str | None = None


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


# A node from one of its arms onward: its position, the arm, and the position of that arm's child.
Cursor = tuple[int, int, int]

ROOT: Cursor = (0, 0, 1)


def sides(model: Model, place: Cursor) -> tuple[Cursor, Cursor]:
    """Where a row goes if it passes the arm, and where if it fails."""
    index, arm, child = place
    sibling = model.tree.ends[child]
    last = arm + 1 == len(model.tree.nodes[index].conditions)
    return (child, 0, child + 1), (sibling, 0, sibling + 1) if last else (index, arm + 1, sibling)


def condition_at(model: Model, place: Cursor) -> Condition | None:
    """None at a leaf."""
    index, arm, _ = place
    conditions = model.tree.nodes[index].conditions
    return conditions[arm] if conditions else None
