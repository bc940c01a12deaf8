"""Moving each node's rows to its children, and adding up the labels that arrive."""

from typing import Any

import numpy as np

from rulegen.jit import inlined, kernel
from rulegen.learn.kernels.layout import (
    BASE,
    END,
    SLOTS,
    START,
    BinnedTable,
    Floats,
    Ints,
    Ranks,
    RowLists,
    Splits,
    count_labels,
)


@kernel
def divide(
    table: BinnedTable,
    lists: RowLists,
    segments: Ints,
    splits: Splits,
    first_child: Ints,
    children: Ints,
    first: int,
    stop: int,
    spare: Ranks,
    places: Ints,
    taken: Ranks,
) -> None:
    """Route the rows of splits `first` to `stop`, and set their children's segments."""
    for split in range(first, stop):
        segment, branches = segments[splits.nodes[split]], splits.branches[split]
        rows = lists.rows[segment[START] : segment[END]]
        _route(table, splits, split, rows, taken, places)
        if len(lists.by_rank):
            side_of, branch_of = lists.side_of[segment[BASE] :], lists.branch_of[segment[BASE] :]
            for at in range(len(rows)):
                if branches == 2:
                    side_of[rows[at]] = taken[at]
                else:
                    branch_of[rows[at]] = taken[at]
        if branches == 2:
            _regroup_two(rows, taken, False, spare, places)
        else:
            _regroup(rows, taken, False, branches, spare, places)
        start = segment[START]
        for branch in range(branches):
            child = children[first_child[split] + branch]
            child[START], child[END] = start, segment[START] + places[branch]
            child[BASE], start = segment[BASE], child[END]


@kernel
def divide_sorted(
    lists: RowLists,
    segments: Ints,
    splits: Splits,
    first: int,
    stop: int,
    spare: Ranks,
    places: Ints,
) -> None:
    """Regroup sorted lists `first` to `stop` as `divide` regrouped the rows."""
    for by_rank in lists.by_rank[first:stop]:
        for split in range(len(splits.nodes)):
            segment = segments[splits.nodes[split]]
            rows, base = by_rank[segment[START] : segment[END]], segment[BASE]
            if splits.branches[split] == 2:
                _regroup_two(rows, lists.side_of[base:], True, spare, places)
            else:
                _regroup(rows, lists.branch_of[base:], True, splits.branches[split], spare, places)


@inlined
def _route(
    table: BinnedTable, splits: Splits, split: int, rows: Ranks, taken: Ranks, lookup: Ints
) -> None:
    """Write the branch that each row takes beside it."""
    column = splits.columns[split]
    ranks, size, missing = table.ranks[column], table.sizes[column], splits.missing[split]
    routes = splits.routes[splits.bounds[split] : splits.bounds[split + 1]]
    if not table.ordered[column]:
        for at in range(len(rows)):
            lookup[ranks[rows[at]]] = splits.largest[split]
        for at in range(len(routes)):
            lookup[routes[at, 0]] = routes[at, 1]
        lookup[size] = missing
        for at in range(len(rows)):
            taken[at] = lookup[ranks[rows[at]]]
        return
    # Only held-out rows can fall between a cut's ranks.
    middle = (routes[0, 0] + routes[0, 1]) // 2 if len(routes) else size
    for at in range(len(rows)):
        rank = ranks[rows[at]]
        taken[at] = missing if rank == size else np.int64(rank > middle)
    for cut in range(1, len(routes)):
        middle = (routes[cut, 0] + routes[cut, 1]) // 2
        for at in range(len(rows)):
            taken[at] += np.uint32(middle < ranks[rows[at]] < size)


@inlined
def _regroup(
    rows: Ranks, taken: Ranks, by_row: bool, branches: int, spare: Ranks, ends: Ints
) -> None:
    """A stable sort by branch, which leaves the end of each branch in `ends`.

    `taken` has the branches, by row number or else beside `rows`.
    """
    for branch in range(branches + 1):
        ends[branch] = 0
    for at in range(len(rows)):
        spare[at] = rows[at]
        ends[taken[rows[at] if by_row else np.uint32(at)] + 1] += 1
    for branch in range(branches):
        ends[branch + 1] += ends[branch]
    for at in range(len(rows)):
        branch = taken[spare[at] if by_row else np.uint32(at)]
        rows[ends[branch]] = spare[at]
        ends[branch] += 1


@inlined
def _regroup_two(rows: Ranks, taken: Any, by_row: bool, spare: Ranks, ends: Ints) -> None:
    """As `_regroup`, in one pass."""
    right = np.uint64(0)
    for at in range(len(rows)):
        row = rows[at]
        rows[np.uint64(at) - right] = spare[right] = row
        right += taken[row if by_row else np.uint32(at)]
    ends[0], ends[1] = len(rows) - np.int64(right), len(rows)
    tail = rows[ends[0] :]
    for at in range(len(tail)):
        tail[at] = spare[at]


@kernel
def summarise(
    table: BinnedTable, lists: RowLists, segments: Ints, totals: Floats, slot_of_label: Ints
) -> None:
    """Fill the zeroed `totals` (see `NodeTotals`), and give each row its slot."""
    for node in range(len(segments)):
        segment, total = segments[node], totals[node]
        rows = lists.rows[segment[START] : segment[END]]
        if len(table.counts):
            for at in range(len(rows)):
                total[0] += table.counts[rows[at]]
        else:
            total[0] = len(rows)
        if len(table.values):
            segment[SLOTS] = 3
            if len(rows):
                _moments(table, rows, total)
            continue
        classes, width = len(total) - 1, 0
        count_labels(table.labels, rows, classes, total[1:])
        for label in range(classes):
            slot_of_label[label] = width
            width += total[1 + label] > 0
        if len(table.weights):
            for label in range(classes):
                total[1 + label] = 0.0
            for at in range(len(rows)):
                total[1 + table.labels[rows[at]]] += table.weights[rows[at]]
        segment[SLOTS] = width
        slots, slot_of = lists.slots[segment[START] :], lists.slot_of[segment[BASE] :]
        for at in range(len(rows) if len(slots) and width > 1 else 0):
            slots[at] = slot_of_label[table.labels[rows[at]]]
            if len(lists.by_rank):
                slot_of[rows[at]] = slots[at]


@inlined
def _moments(table: BinnedTable, rows: Ranks, total: Floats) -> None:
    # Squares are taken about a value of the node, which keeps their precision, and zero exact.
    anchor = table.values[rows[0]]
    weight = plain = offsets = squares = 0.0
    for at in range(len(rows)):
        part = table.weights[rows[at]] if len(table.weights) else 1.0
        offset = table.values[rows[at]] - anchor
        weight += part
        plain += part * table.values[rows[at]]
        offsets += part * offset
        squares += part * offset * offset
    total[1] = weight
    total[2] = plain / weight if squares > 0 else anchor
    total[3] = max(squares - offsets * offsets / weight, 0.0)
