"""A table in an engine, ready to grow trees from."""

from collections.abc import Callable, Iterator, Sequence
from itertools import count

import numpy as np

from rulegen.errors import RulegenError
from rulegen.ir.tree import Tree
from rulegen.tables import guards
from rulegen.training.forest import Forest
from rulegen.training.grower import grow
from rulegen.training.parts import Part
from rulegen.training.recipe import Recipe
from rulegen.training.source import Scale
from rulegen.warehouse.counts import Counts
from rulegen.warehouse.scanning import Scanner
from rulegen.warehouse.source import ScanSource

# Bins of fewer rows than this, on average, are pure by chance.
_LEAST_ROWS_A_BIN = 3


class EngineGround:
    """All the parts of one call share each scan. `trees` is how many will grow, for `progress`."""

    def __init__(
        self, scanner: Scanner, blank: Tree, trees: int, progress: Callable[[float], None] | None
    ) -> None:
        self.scanner, self.blank, self.rows = scanner, blank, scanner.target.rows
        self.scales: Sequence[Scale] = [bins.scale for bins in scanner.columns]
        self.trees, self.grown, self.progress = trees, 0, progress

    def grow(self, parts: Sequence[Part], recipe: Recipe) -> Iterator[Forest]:
        source, depths = ScanSource(self.scanner, parts), count()
        learning, held = source.roots()
        if parts[0].held and not (learning.rows.all() and held.rows.any()):
            raise RulegenError(
                "There are too few different ids to hold some rows out. Name another column with "
                "--id, or use --prune none."
            )
        if not self.grown:
            self._point_out_leaks(source.counts)

        def report(in_leaves: float) -> None:
            share = max(in_leaves, next(depths) / (recipe.stopping.max_depth or np.inf))
            if self.progress:
                self.progress(min((self.grown + len(parts) * share) / self.trees, 1))

        yield grow(source, recipe, report)
        self.grown += len(parts)

    def _point_out_leaks(self, roots: Counts) -> None:
        """Warn of a column in which no bin has rows of two classes."""
        layout = roots.layout
        if layout.labels < 2 or self.rows < guards.LEAST_ROWS:
            return
        places = np.unique(roots.keys % layout.a_slot) // layout.labels
        pairs = np.diff(np.searchsorted(places, layout.firsts))
        bins = np.diff(np.searchsorted(np.unique(places), layout.firsts))
        for column in np.flatnonzero((pairs == bins) & (bins * _LEAST_ROWS_A_BIN <= self.rows)):
            guards.warn_of_leak(self.scales[int(column)].feature.name)
