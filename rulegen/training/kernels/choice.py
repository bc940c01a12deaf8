"""What a chooser works on: one cell's histogram, and where its proposal goes."""

from typing import NamedTuple

from rulegen.jit import inlined
from rulegen.training.kernels.layout import (
    COLUMN,
    FIRST,
    NODE,
    STOP,
    WIDTH,
    Columns,
    Floats,
    Histograms,
    Ints,
    Proposals,
)


class Choice(NamedTuple):
    column: int
    ordered: bool
    bins: Floats
    width: int
    found: Floats
    routes: Ints


@inlined
def choice_at(index: int, histograms: Histograms, columns: Columns, proposals: Proposals) -> Choice:
    cell = histograms.cells[index]
    node, column = cell[NODE], cell[COLUMN]
    return Choice(
        column,
        columns.ordered[column],
        histograms.bins[cell[FIRST] : cell[STOP]],
        cell[WIDTH],
        proposals.found[node, column],
        proposals.routes[proposals.offsets[node, column] :],
    )
