"""What a scan brings back: the labels in each node, column and bin that has any rows."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from rulegen.execute.memory.metrics import Floats, Ints, NodeTotals
from rulegen.learn.kernels import layout
from rulegen.learn.kernels.layout import Histograms
from rulegen.learn.tree_batch import stretches

# Fields of `sums`. The last four are for regression, where offsets are from the node's centre.
ROWS, WEIGHT, OFFSETS, SQUARES, LEAST, GREATEST = range(6)

_NUMBERS_AT_ONCE = 2_000_000


class KeyLayout(NamedTuple):
    """One whole number says what a count is of: `(slot * places + place) * labels + label`.

    A slot is twice a node, plus one for its held-out rows. A place is a code of a column, counted
    on from the column's entry in `firsts`, whose last entry is the number of places.
    """

    firsts: Ints
    labels: int

    @property
    def slot_size(self) -> int:
        return int(self.firsts[-1]) * self.labels


@dataclass(frozen=True, eq=False)
class HistogramCounts:
    """A line of `sums` for each of the ascending `keys`."""

    layout: KeyLayout
    keys: Ints
    sums: Floats

    def __getitem__(self, chosen: Any) -> "HistogramCounts":
        return HistogramCounts(self.layout, self.keys[chosen], self.sums[chosen])

    @property
    def slots(self) -> Ints:
        return self.keys // self.layout.slot_size

    @property
    def nodes(self) -> Ints:
        return self.slots >> 1

    @property
    def places(self) -> Ints:
        return self.keys % self.layout.slot_size // self.layout.labels

    @property
    def regression(self) -> bool:
        return bool(self.sums.shape[1] > OFFSETS)

    def of_columns(self, nodes: Ints, columns: Ints) -> tuple["HistogramCounts", Ints]:
        """The counts of one column of each node, and for each count which of those it is from."""
        firsts, labels = self.layout
        slots = (2 * nodes[:, None] + [0, 1]) * self.layout.slot_size
        starts, stops = (
            np.searchsorted(self.keys, slots + firsts[at, None] * labels).ravel()
            for at in (columns, columns + 1)
        )
        lengths = stops - starts
        chosen = stretches(starts, lengths)
        return self[chosen], (np.arange(len(starts)) >> 1).repeat(lengths)

    def moved(self, nodes: Ints) -> "HistogramCounts":
        """Each count as another node's, which may put the keys out of order; -1 drops it."""
        keys = self.keys + (nodes - self.nodes) * 2 * self.layout.slot_size
        return HistogramCounts(self.layout, keys, self.sums)[nodes >= 0]

    def minus(self, part: "HistogramCounts") -> "HistogramCounts":
        """The counts that remain without some of their own rows."""
        sums = self.sums.copy()
        np.subtract.at(sums, np.searchsorted(self.keys, part.keys), part.sums)
        return HistogramCounts(self.layout, self.keys, sums)[sums[:, ROWS] > 0]

    def merged(self, other: "HistogramCounts") -> "HistogramCounts":
        """With the counts of other nodes."""
        places = np.searchsorted(self.keys, other.keys)
        keys = np.insert(self.keys, places, other.keys)
        return HistogramCounts(self.layout, keys, np.insert(self.sums, places, other.sums, 0))

    def totals(self, centres: Floats) -> NodeTotals:
        """A line for each slot, from the counts of one column a node, about its centre."""
        slots, sums, size = self.slots, self.sums, 2 * len(centres)
        rows, labels = np.bincount(slots, sums[:, ROWS], size), self.layout.labels
        if not self.regression:
            weights = np.bincount(
                slots * labels + self.keys % labels, sums[:, WEIGHT], size * labels
            )
            return NodeTotals(np.column_stack([rows, weights.reshape(size, labels)]), False)
        weight, offsets, squares = (
            np.bincount(slots, sums[:, field], size) for field in (WEIGHT, OFFSETS, SQUARES)
        )
        least, greatest = np.where(rows > 0, [[np.inf], [-np.inf]], 0.0)
        np.minimum.at(least, slots, sums[:, LEAST])
        np.maximum.at(greatest, slots, sums[:, GREATEST])
        shift = offsets / np.where(rows > 0, weight, 1)
        mean = np.clip(centres.repeat(2) + shift, least, greatest)
        # Rounding must neither hide a spread nor invent one, since only pure nodes stop growing.
        spread = (greatest - least) ** 2 * weight
        squares = np.clip(squares - offsets * shift, spread * 1e-30, spread / 4)
        return NodeTotals(np.column_stack([rows, weight, mean, squares]), True)

    def histograms(self, nodes: Ints) -> Iterator[Histograms]:
        """The cells of these ascending nodes, without their held-out rows."""
        step = max(_NUMBERS_AT_ONCE // (layout.SUMS + self.layout.labels), 1)
        firsts = np.unique(self[::step].nodes) * 2 * self.layout.slot_size
        for start, stop in pairwise([*np.searchsorted(self.keys, firsts).tolist(), None]):
            piece = self[start:stop]
            piece = piece[(piece.slots & 1 == 0) & np.isin(piece.nodes, nodes)]
            if len(piece.keys):
                yield piece._as_cells(nodes)

    def _as_cells(self, nodes: Ints) -> Histograms:
        firsts, labels = self.layout
        places, positions = self.places, np.searchsorted(nodes, self.nodes)
        columns = np.searchsorted(firsts, places, "right") - 1
        codes = places - firsts[columns]
        opens_cell = np.diff(positions * len(firsts) + columns, prepend=-1) != 0
        opens_bin = (np.diff(self.keys // labels, prepend=-1) != 0) & (codes > 0)
        # Every cell starts with a bin for missing values, even if it has none.
        at = opens_bin.cumsum() + opens_cell.cumsum() - 1
        starts = (at - opens_bin)[opens_cell]

        bins = np.zeros((at[-1] + 1, layout.SUMS + (3 if self.regression else labels)))
        bins[at, layout.LOW] = bins[at, layout.HIGH] = codes - 1
        bins[:, layout.ROWS] = np.bincount(at, self.sums[:, ROWS])
        if self.regression:
            bins[at, layout.SUMS :] = self.sums[:, WEIGHT:LEAST]
            widths = np.full(len(starts), 3)
        else:
            within, label = positions - positions[0], self.keys % labels
            present = np.zeros((within[-1] + 1, labels), bool)
            present[within, label] = True
            so_far = present.cumsum(1)
            bins[at, layout.SUMS + so_far[within, label] - 1] = self.sums[:, WEIGHT]
            widths = so_far[within[opens_cell], -1]
        stops = np.append(starts[1:], len(bins))
        cells = np.column_stack([positions[opens_cell], columns[opens_cell], starts, stops, widths])
        return Histograms(cells[stops - starts + (bins[starts, layout.ROWS] > 0) > 2], bins)
