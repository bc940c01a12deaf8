"""ID3: a branch for each category, or a cut of an ordered column, by plain gain."""

from rulegen.jit import kernel
from rulegen.training.kernels.cuts import best_cut, record_cut
from rulegen.training.kernels.groups import group_singly, record_groups
from rulegen.training.kernels.layout import (
    COLUMN,
    FIRST,
    NODE,
    STOP,
    WIDTH,
    Columns,
    Histograms,
    Proposals,
    Rules,
    Scratch,
)


@kernel
def propose(
    histograms: Histograms, columns: Columns, rules: Rules, proposals: Proposals, scratch: Scratch
) -> None:
    for cell in histograms.cells:
        node, column, width = cell[NODE], cell[COLUMN], cell[WIDTH]
        bins = histograms.bins[cell[FIRST] : cell[STOP]]
        found = proposals.found[node, column]
        routes = proposals.routes[proposals.offsets[node, column] :]
        ordered = columns.ordered[column]
        if ordered:
            gain, at, missing_left, _ = best_cut(bins, width, rules.criterion, rules.least_rows)
            if at:
                record_cut(found, routes, bins, gain, at, missing_left)
        else:
            group_singly(bins, rules.least_rows, scratch.groups)
            record_groups(found, routes, bins, width, rules.criterion, ordered, scratch)
