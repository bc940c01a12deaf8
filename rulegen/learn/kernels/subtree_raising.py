"""C4.5's pruning with subtree raising, which must send the rows down the tree again as it goes.

A place is a position of the tree as given. `holders[place]` is the node that stands there now.
"""

from typing import Any, NamedTuple

from numpy.typing import NDArray

from rulegen.execute.memory.kernels import child_of
from rulegen.execute.memory.metrics import Floats, Ints, Mask
from rulegen.jit import inlined, kernel
from rulegen.learn.kernels.error_estimates import SLACK, Certainty, upper_limit


class Steps(NamedTuple):
    """The tree, as a `Program` with each split's first step, and each subtree's end."""

    cuts: Floats
    links: NDArray[Any]
    owners: NDArray[Any]
    starts: NDArray[Any]
    ends: Ints


class Rows(NamedTuple):
    """`order` is kept grouped by place; `spare` and `goals` are scratch of the same length."""

    inputs: Floats
    labels: NDArray[Any]
    weights: Floats
    order: Ints
    spare: Ints
    goals: Ints


class State(NamedTuple):
    """All by place, but `splits`, which is by node. `spans` says where a place's rows are."""

    holders: Ints
    splits: Mask
    spans: Ints
    counts: Floats
    limits: Floats
    extra: Floats
    stack: Ints


@kernel
def prune_and_raise(steps: Steps, rows: Rows, state: State, level: Certainty) -> None:
    """The stack holds a place on the way down, and its complement on the way up."""
    state.spans[0, 1], state.stack[0], height = len(rows.order), 0, 1
    while height:
        height -= 1
        going_down = state.stack[height] >= 0
        place = state.stack[height] if going_down else ~state.stack[height]
        node = state.holders[place]
        if going_down:
            _count(rows, state, place, level)
            if state.splits[node]:
                state.stack[height] = ~place
                height = _hand_down(steps, rows, state, place, height + 1)
            continue
        as_tree, largest, child = 0.0, node + 1, node + 1
        while child < steps.ends[node]:
            as_tree += state.limits[child]
            if _weight(state.counts[child]) >= _weight(state.counts[largest]) - 1e-6:
                largest = child
            child = steps.ends[child]
        as_leaf, state.limits[place] = state.limits[place], as_tree
        as_branch = _limit_if_raised(steps, rows, state, place, largest, level)
        if as_leaf <= min(as_tree, as_branch) + SLACK:
            state.splits[node], state.limits[place] = False, as_leaf
        elif as_branch <= as_tree + SLACK:
            state.holders[place] = state.holders[largest]
            state.stack[height] = place
            height += 1


@inlined
def _weight(counts: Floats) -> float:
    weight = 0.0
    for count in counts:
        weight += count
    return weight


@inlined
def _limit(counts: Floats, level: Certainty) -> float:
    most = 0.0
    for count in counts:
        most = max(most, count)
    return upper_limit(_weight(counts), _weight(counts) - most, level)


@inlined
def _count(rows: Rows, state: State, place: int, level: Certainty) -> None:
    counts = state.counts[place]
    for label in range(len(counts)):
        counts[label] = 0.0
    for row in rows.order[state.spans[place, 0] : state.spans[place, 1]]:
        counts[rows.labels[row]] += rows.weights[row]
    state.limits[place] = _limit(counts, level)


@inlined
def _child_place(steps: Steps, rows: Rows, node: int, row: int) -> int:
    return child_of(rows.inputs, steps.cuts, steps.links, steps.starts, steps.owners, node, row)


@inlined
def _hand_down(steps: Steps, rows: Rows, state: State, place: int, height: int) -> int:
    """Group a place's rows by child, and stack the children."""
    node, spans, first = state.holders[place], state.spans, height
    start, stop, child = spans[place, 0], spans[place, 1], node + 1
    while child < steps.ends[node]:
        state.stack[height], spans[child, 1] = child, 0
        child, height = steps.ends[child], height + 1
    for at in range(start, stop):
        rows.spare[at] = rows.order[at]
        rows.goals[at] = _child_place(steps, rows, node, rows.order[at])
        spans[rows.goals[at], 1] += 1
    free = start
    for child in state.stack[first:height]:
        size = spans[child, 1]
        spans[child, 0] = spans[child, 1] = free
        free += size
    for at in range(start, stop):
        rows.order[spans[rows.goals[at], 1]] = rows.spare[at]
        spans[rows.goals[at], 1] += 1
    return height


@inlined
def _limit_if_raised(
    steps: Steps, rows: Rows, state: State, place: int, largest: int, level: Certainty
) -> float:
    """The estimate for the largest branch, were it to take its siblings' rows as well."""
    touched = 0
    for side in range(2):
        start = state.spans[largest, 1] if side else state.spans[place, 0]
        stop = state.spans[place, 1] if side else state.spans[largest, 0]
        for row in rows.order[start:stop]:
            leaf = largest
            while state.splits[state.holders[leaf]]:
                leaf = _child_place(steps, rows, state.holders[leaf], row)
            state.extra[leaf, rows.labels[row]] += rows.weights[row]
            rows.goals[touched] = leaf
            touched += 1
    total: float = state.limits[largest]
    for leaf in rows.goals[:touched]:
        extra = state.extra[leaf]
        if _weight(extra) > 0:
            for label in range(len(extra)):
                extra[label] += state.counts[leaf, label]
            total += _limit(extra, level) - state.limits[leaf]
            for label in range(len(extra)):
                extra[label] = 0.0
    return total
