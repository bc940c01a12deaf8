"""Histograms of rows in memory, a batch at a time."""

from rulegen.jit import inlined, kernel
from rulegen.training.kernels.few_values import count_by_rank
from rulegen.training.kernels.layout import (
    COLUMN,
    FIRST,
    GINI,
    NODE,
    ROWS,
    STOP,
    WIDTH,
    Floats,
    Histograms,
    Rules,
)
from rulegen.training.kernels.many_values import read_in_order
from rulegen.training.kernels.rows import BASE, END, SLOTS, START, TILE, Cell, Frontier, Tallies


@kernel
def tally(
    frontier: Frontier,
    rules: Rules,
    cursor: int,
    stop: int,
    budget: int,
    out: Histograms,
    scratch: Tallies,
) -> tuple[int, int]:
    """Fill `out` from cell number `cursor` on, until `budget` bins; gives cells and next cursor.

    Cells are numbered node by node. A column with one value in a node gives no cell.
    """
    columns, count, used = len(frontier.table.sizes), 0, 0
    node, column = divmod(cursor, columns)
    while cursor < stop and used < budget:
        width, bins = frontier.segments[node, SLOTS], out.bins[used:]
        # Given constants, the compiler unrolls the commonest case.
        if width == 2 and rules.criterion == GINI:
            filled = _fill(frontier, node, column, 2, GINI, rules.least_rows, bins, scratch)
        else:
            criterion, least_rows = rules.criterion, rules.least_rows
            filled = _fill(frontier, node, column, width, criterion, least_rows, bins, scratch)
        if filled + (bins[0, ROWS] > 0) > 2:
            cell = out.cells[count]
            cell[NODE], cell[COLUMN], cell[WIDTH] = node, column, width
            cell[FIRST], cell[STOP] = used, used + filled
            count, used = count + 1, used + filled
            # Every column that parts two rows ties, and the first wins.
            if (
                len(frontier.bars)
                and frontier.segments[node, END] - frontier.segments[node, START] == 2
            ):
                cursor, column = cursor + columns - 1 - column, columns - 1
        cursor, column = cursor + 1, column + 1
        if column == columns:
            node, column = node + 1, 0
    return count, cursor


@inlined
def _fill(
    frontier: Frontier,
    node: int,
    column: int,
    width: int,
    criterion: int,
    least_rows: int,
    bins: Floats,
    scratch: Tallies,
) -> int:
    table, lists, segment = frontier.table, frontier.lists, frontier.segments[node]
    start, end = segment[START], segment[END]
    ranks = table.ranks[column // TILE, :, column % TILE]
    cell = Cell(table, ranks, table.sizes[column], width, frontier.centres[node])
    if table.lists[column] < 0:
        return count_by_rank(cell, lists.rows[start:end], lists.slots[start:end], bins, scratch)
    rows, slots = lists.by_rank[table.lists[column]][start:end], lists.slot_of[segment[BASE] :]
    bar = frontier.bars[node : node + 1]
    return read_in_order(cell, rows, slots, criterion, least_rows, bar, bins, scratch)
