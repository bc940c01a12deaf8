"""Build the histograms of a level's nodes, from rows in memory."""

from rulegen.jit import inlined, kernel
from rulegen.learn.kernels.layout import (
    BASE,
    COLUMN,
    END,
    FIRST,
    GINI,
    MEAN,
    NODE,
    ROWS,
    SLOTS,
    SQUARED_ERROR,
    START,
    STOP,
    WIDTH,
    Cell,
    Floats,
    Frontier,
    Histograms,
    HistogramScratch,
    Ints,
    Ranks,
    SplitParams,
)
from rulegen.learn.kernels.sorted_rows import read_in_order
from rulegen.learn.kernels.tallies import collect_bins, copy_counted, count_tile


@kernel
def build_histograms(
    frontier: Frontier,
    nodes: Ints,
    by_rank: Ranks | None,
    split_params: SplitParams,
    cursor: int,
    stop: int,
    tallied: int,
    budget: int,
    out: Histograms,
    scratch: HistogramScratch,
) -> tuple[int, int, int]:
    """Fill `out` from cell number `cursor` on, until `budget` bins.

    Cells are numbered along `nodes`. A column with one value in a node gives no cell. Gives the
    number of cells, the next cursor, and the column up to which its node is already `tallied`.
    """
    columns, count, used = len(frontier.table.sizes), 0, 0
    at, column = divmod(cursor, columns)
    criterion, least_rows = split_params.criterion, split_params.least_rows
    while cursor < stop and used < budget:
        node = nodes[at]
        # Deep in a tree, most columns have one value.
        while column + 1 < columns and cursor + 1 < stop and not frontier.varies[node, column]:
            cursor, column = cursor + 1, column + 1
        segment, bins, place = frontier.segments[node], out.bins[used:], (node, column)
        # Every column that parts two rows ties, and the first wins.
        first_wins = len(frontier.bars) > 0 and segment[END] - segment[START] == 2
        if frontier.varies[node, column] and frontier.table.lists[column] < 0:
            if frontier.counted.lines[node] >= 0:
                copy_counted(frontier, node, column, scratch.tallies)
            elif column >= tallied:
                limit = min(column + (1 if first_wins else stop - cursor), columns)
                tallied = count_tile(frontier, node, column, limit, scratch.tallies)
        # Given constants, the compiler unrolls the commonest cases.
        if not frontier.varies[node, column]:
            filled = 0
        elif segment[SLOTS] == 2 and criterion == GINI:
            filled = _fill(frontier, by_rank, place, 2, GINI, least_rows, bins, scratch)
        elif criterion == SQUARED_ERROR:
            filled = _fill(frontier, by_rank, place, 3, SQUARED_ERROR, least_rows, bins, scratch)
        else:
            width = segment[SLOTS]
            filled = _fill(frontier, by_rank, place, width, criterion, least_rows, bins, scratch)
        if filled + (bins[0, ROWS] > 0) > 2:
            cell = out.cells[count]
            cell[NODE], cell[COLUMN], cell[WIDTH] = at, column, segment[SLOTS]
            cell[FIRST], cell[STOP] = used, used + filled
            count, used = count + 1, used + filled
            if first_wins:
                cursor, column = cursor + columns - 1 - column, columns - 1
        elif frontier.table.lists[column] < 0:
            frontier.varies[node, column] = False
        cursor, column = cursor + 1, column + 1
        if column == columns:
            at, column, tallied = at + 1, 0, 0
    return count, cursor, tallied


@inlined
def _fill(
    frontier: Frontier,
    by_rank: Ranks | None,
    place: tuple[int, int],
    width: int,
    criterion: int,
    least_rows: int,
    bins: Floats,
    scratch: HistogramScratch,
) -> int:
    node, column = place
    table, lists, segment = frontier.table, frontier.lists, frontier.segments[node]
    start, end = segment[START], segment[END]
    size = table.sizes[column]
    # Numba drops this branch for None, so a table with no sorted column compiles much sooner.
    if by_rank is not None:  # noqa: SIM102
        if table.lists[column] >= 0:
            rows, slots = by_rank[table.lists[column]][start:end], lists.slot_of[segment[BASE] :]
            centre = frontier.totals[node, MEAN] if len(table.values) else 0.0
            cell = Cell(table, table.ranks[column], size, width, centre)
            bar = frontier.bars[node : node + 1]
            return read_in_order(cell, rows, slots, criterion, least_rows, bar, bins, scratch)
    rows = lists.rows[start:end]
    return collect_bins(frontier.tiles, column, size, width, rows, bins, scratch.tallies)
