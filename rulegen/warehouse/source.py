"""The source of statistics for a table in an engine: one scan a level."""

from collections.abc import Iterator, Sequence

import numpy as np

from rulegen.errors import RulegenError
from rulegen.pruning.totals import Floats, Ints
from rulegen.training.kernels.layout import Histograms, Rules, Splits
from rulegen.training.parts import Part
from rulegen.training.source import Level, Scale
from rulegen.warehouse.counts import WEIGHT, Counts
from rulegen.warehouse.routing import Router
from rulegen.warehouse.scanning import Scanner

# Each count of a level takes some 100 bytes while it is fetched and put in order.
MOST_COUNTS = 40_000_000
# The nodes that the estimate of work allows for, in each tree.
_TYPICAL_NODES = 256


class ScanSource:
    """A child's totals come from its parent's counts, so the last level needs no scan."""

    def __init__(self, scanner: Scanner, parts: Sequence[Part]) -> None:
        self.scanner, self.parts, self.target = scanner, parts, scanner.target
        columns, firsts = scanner.columns, scanner.layout.firsts
        self.scales: Sequence[Scale] = [bins.scale for bins in columns]
        self.sizes = np.array([bins.size for bins in columns], np.int64)
        self.most_bins = int(self.sizes.max()) + 3
        a_tree = min(10 * self.target.rows * len(columns), _TYPICAL_NODES * int(firsts[-1]))
        self.steps = float(a_tree * len(parts))

        roots, centres = np.arange(len(parts)), np.full(len(parts), self.target.mean)
        self.counts = scanner.count(
            {root: str(2 * root) for root in roots.tolist()}, parts, centres
        )
        self.centres = centres
        has_missing = np.isin(firsts[:-1], self.counts.places)
        self.router = Router(columns, has_missing, scanner.database.dialect.name)
        self.level = self._level(self.counts.of_columns(roots, 0 * roots)[0], centres)
        self.parents = np.empty(0, np.int64)

    def roots(self) -> Level:
        return self.level

    def histograms(self, nodes: Ints, rules: Rules, by_gain: bool) -> list[Iterator[Histograms]]:
        if len(self.parents):
            self._count(nodes)
        return [self._weighted(self.counts).histograms(nodes)]

    def divide(self, splits: Splits) -> Level:
        branches = self.router.extend(splits)
        counts, split = self.counts.of_columns(splits.nodes, splits.columns)
        codes = counts.places - self.scanner.layout.firsts[splits.columns[split]]
        first_codes = np.cumsum([0, *map(len, branches)])
        first_children = splits.branches.cumsum() - splits.branches
        children = first_children[split] + np.concatenate(branches)[first_codes[split] + codes]
        self.parents = splits.nodes.repeat(splits.branches)
        self.level = self._level(counts.moved(children), self.centres[self.parents])
        return self.level

    def _count(self, nodes: Ints) -> None:
        totals, held = self.level
        rows = totals.rows + held.rows
        heirs = self._heirs(nodes, rows)
        has_heir = heirs[self.parents] >= 0
        scanned = np.setdiff1d(np.union1d(nodes, np.flatnonzero(has_heir)), heirs)
        self._check_size(rows[nodes])

        self.centres = totals.answers.copy()
        counts = self.scanner.count(self.router.cases(scanned), self.parts, self.centres)
        seen = self._level(counts.of_columns(scanned, 0 * scanned)[0], self.centres)
        if ((seen.totals.rows + seen.held.rows) != rows)[scanned].any():
            raise RulegenError(
                "The rows changed between two scans. Train on a table that holds still, or on a "
                "--query that gives the same rows every time."
            )
        if totals.regression:
            # So far these squares were about the parent's mean, which may be far from their own.
            totals.sums[scanned], held.sums[scanned] = (part.sums[scanned] for part in seen)
        if has_heir.any():
            self.counts = self.counts.moved(heirs[self.counts.nodes])
            counts = counts.merged(
                self.counts.less(counts.moved(heirs[self.parents[counts.nodes]]))
            )
        self.counts = counts

    def _heirs(self, nodes: Ints, rows: Floats) -> Ints:
        """For each parent, the child whose counts are its own less the other children's, or -1.

        That spares the engine the larger half of the rows. Only whole numbers subtract exactly.
        """
        heirs = np.full(self.counts[-1:].nodes[0] + 1, -1)
        if self.target.classes and not self.target.weight:
            order = np.lexsort((rows, self.parents))
            largest = order[np.diff(self.parents[order], append=-1) != 0]
            wanted = np.intersect1d(largest, nodes)
            heirs[self.parents[wanted]] = wanted
        return heirs

    def _check_size(self, rows: Floats) -> None:
        most = np.minimum(rows * len(self.sizes), self.scanner.layout.a_slot).sum()
        if most > MOST_COUNTS:
            depth = len(self.router.levels)
            raise RulegenError(
                f"Depth {depth + 1} could bring back {most:,.0f} counts, and the limit is "
                f"{MOST_COUNTS:,}. Give --max-depth {depth}, fewer --bins, or --min-samples-leaf."
            )

    def _level(self, counts: Counts, centres: Floats) -> Level:
        slots = self._weighted(counts).totals(centres)
        return Level(slots[::2], slots[1::2])

    def _weighted(self, counts: Counts) -> Counts:
        if (factors := self.target.factors) is None:
            return counts
        sums = counts.sums.copy()
        sums[:, WEIGHT] *= factors[counts.keys % len(factors)]
        return Counts(counts.layout, counts.keys, sums)
