"""A table in memory, ready to grow any number of trees from."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rulegen import jit
from rulegen.ir.origin import Origin
from rulegen.ir.schema import Feature
from rulegen.ir.tree import Tree
from rulegen.pruning.totals import Totals
from rulegen.tables.columns import Column
from rulegen.tables.dataset import Dataset
from rulegen.training.forest import Forest
from rulegen.training.grouping import Grouping
from rulegen.training.grower import grow
from rulegen.training.kernels import distinct
from rulegen.training.kernels.layout import Ints, Ranks
from rulegen.training.kernels.rows import Table
from rulegen.training.memory import MemorySource, Sample
from rulegen.training.parts import Part
from rulegen.training.ranking import rank
from rulegen.training.recipe import Recipe
from rulegen.training.source import Scale

# Trees grow side by side, which shares the cost of steering, up to this many cells in all.
_CELLS_AT_ONCE = 2_000_000
_CELLS_FOR_THREADS = 100_000
_NO_ROWS = np.empty(0, np.uint32)


class MemoryGround:
    """`trees` is about how many will be grown: it decides on compiling, and paces `progress`.

    `folds` that a caller drew stand in for the folds that parts name.
    """

    def __init__(
        self,
        dataset: Dataset,
        threads: int = 1,
        trees: int = 1,
        progress: Callable[[float], None] | None = None,
        folds: Sequence[Sample] | None = None,
    ) -> None:
        labelled = self.labelled = dataset.rows
        self.rows, self.threads = len(labelled.labels), threads
        self.cells = self.rows * len(dataset.columns)
        self.trees, self.grown, self.progress, self.folds = trees, 0, progress, folds
        self.steps_ahead = self.cells * np.log2(self.rows + 1) * trees
        self.setup_threads = threads if self.cells > _CELLS_FOR_THREADS else 1
        tiles, self.ranked, orders = rank(dataset.columns, self.steps_ahead, self.setup_threads)
        self.unused_orders = [orders]
        self.ranks = [one.ranks for one in self.ranked]
        is_sorted = np.array([one.has_many for one in self.ranked], bool)
        none, labels = np.empty(0), labelled.labels
        self.table = Table(
            tiles,
            np.array([one.size for one in self.ranked], np.int64),
            np.array([column.categories is None for column in dataset.columns], bool),
            np.where(is_sorted, is_sorted.cumsum() - 1, -1),
            (labels if labelled.classes else none).astype(np.uint16),
            (none if labelled.classes else labels).astype(np.float64),
            none if labelled.weights is None else labelled.weights.astype(np.float64),
            len(labelled.classes) or 3,
        )
        self.scales: Sequence[Scale] = [
            Scale(_feature(one.column), one.column.categories, one.extremes) for one in self.ranked
        ]
        features = tuple(scale.feature for scale in self.scales)
        origin = Origin(dataset.source, left_out=dataset.left_out)
        self.blank = Tree(
            features, (), labelled.task, labelled.classes, labelled.target, origin=origin
        )

    def grow(
        self, parts: Sequence[Part], recipe: Recipe, openings: Ints | None = None
    ) -> Iterator[Forest]:
        at_once = max(_CELLS_AT_ONCE // self.cells, 1)
        for start in range(0, len(parts), at_once):
            batch = slice(start, start + at_once)
            if self.folds and (parts[start].held, parts[start].of) == (1, len(self.folds)):
                samples = [self.folds[part.shift] for part in parts[batch]]
            else:
                samples = samples_of(parts[batch], self.labelled.labels)
            report = partial(self._report, len(samples))
            yield grow(
                self._source(samples),
                recipe,
                report,
                None if openings is None else openings[batch],
            )
            self.grown += len(samples)

    def totals(self, groups: Sequence[Ranks]) -> Totals:
        """The labels in each group of rows."""
        return Grouping(self.table, groups, None, 0, 1).totals

    def _source(self, samples: Sequence[Sample]) -> MemorySource:
        steps, self.steps_ahead = self.steps_ahead, 0
        by_rank = self._sorted([sample.learn for sample in samples])
        return MemorySource(self.table, self.scales, samples, by_rank, steps, self.threads)

    def _sorted(self, groups: Sequence[Ranks]) -> Ranks:
        """Only a first tree of all rows can use the first sort. Keeping a copy would cost as much
        memory as the ranks, from which any rows are sorted again in linear time.
        """
        if self.unused_orders and [len(group) for group in groups] == [self.rows]:
            return self.unused_orders.pop()
        self.unused_orders.clear()
        columns = [one for one in self.ranked if one.has_many]
        edges = np.cumsum([0, *map(len, groups)])
        by_rank = np.empty((len(columns), edges[-1]), np.uint32)

        def sort(line: int) -> None:
            sort_by_rank = jit.kernels(distinct, 0).sort_by_rank
            for group, start, stop in zip(groups, edges, edges[1:]):
                places = np.zeros(columns[line].size + 2, np.uint32)
                sort_by_rank(columns[line].ranks, group, places, by_rank[line, start:stop])

        jit.in_threads(sort, range(len(columns)), self.setup_threads)
        return by_rank

    def _report(self, growing: int, share: float) -> None:
        if self.progress:
            self.progress(min((self.grown + growing * share) / self.trees, 1))


def samples_of(parts: Sequence[Part], labels: NDArray[Any]) -> list[Sample]:
    """Rows are numbered in order of label, and at random within one, so that parts are alike."""
    numberings: dict[int, Ints] = {}
    samples = []
    for part in parts:
        if not part.held:
            samples.append(Sample(np.arange(len(labels), dtype=np.uint32), _NO_ROWS))
        else:
            if part.seed not in numberings:
                shuffled = np.random.RandomState(part.seed).permutation(len(labels))
                numbers = numberings[part.seed] = np.empty(len(labels), np.int64)
                numbers[shuffled[labels[shuffled].argsort(kind="stable")]] = np.arange(len(labels))
            held = (numberings[part.seed] + part.shift) * part.held % part.of < part.held
            samples.append(
                Sample(*(np.flatnonzero(rows).astype(np.uint32) for rows in (~held, held)))
            )
    return samples


def _feature(column: Column) -> Feature:
    seen = () if column.kind == "boolean" else column.categories or ()
    return Feature(column.name, column.kind, seen)
