"""Tallies of large nodes, where the largest child has what its siblings leave of the parent's.

Only whole numbers subtract exactly, so this is for classes without weights.
"""

import numpy as np

from rulegen.jit import inlined, kernel
from rulegen.learn.kernels.layout import END, START, Counted, Counts, Ints, Ranks, Slots


@kernel
def count_children(
    places: Ranks,
    labels: Slots,
    rows: Ranks,
    segments: Ints,
    first_child: Ints,
    parents: Counted,
    children: Counted,
    first: int,
    stop: int,
) -> None:
    """Fill the zeroed lines of the children of splits `first` to `stop`."""
    for split in range(first, stop):
        heir, most = -1, 0
        for child in range(first_child[split], first_child[split + 1]):
            size = segments[child, END] - segments[child, START]
            if size > most and parents.lines[split] >= 0:
                heir, most = children.lines[child], size
        for child in range(first_child[split], first_child[split + 1]):
            line, own = children.lines[child], rows[segments[child, START] : segments[child, END]]
            if line == heir:
                if heir >= 0:
                    _add_line(children.counts[heir], parents.counts[parents.lines[split]], 1)
                continue
            into = children.counts[heir if line < 0 else line]
            _add_rows(into, places, labels, own, children.classes, -1 if line < 0 else 1)
            if line >= 0 and heir >= 0:
                _add_line(children.counts[heir], into, -1)


@inlined
def _add_line(into: Counts, other: Counts, sign: int) -> None:
    for tile in range(len(into)):
        for at in range(into.shape[1]):
            into[tile, at] += sign * other[tile, at]


@inlined
def _add_rows(
    into: Counts, places: Ranks, labels: Slots, rows: Ranks, classes: int, sign: int
) -> None:
    for tile in range(len(into)):
        counts = into[tile]
        for at in range(len(rows)):
            own, label = places[tile, rows[at]], labels[rows[at]]
            for lane in range(len(own)):
                counts[own[lane] * np.uint64(classes) + label] += sign
