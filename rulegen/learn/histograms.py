"""What the grower needs from wherever the rows are."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

from rulegen.execute.memory.metrics import NodeTotals
from rulegen.ir.schema import Feature
from rulegen.learn.kernels.layout import Floats, Histograms, Ints, SplitParams, Splits


@dataclass(frozen=True, eq=False)
class BinMapper:
    """What a column's ranks stand for: `categories`, or each rank's least and greatest value.

    `ranked` categories go from the lowest, and are cut like numbers.
    """

    feature: Feature
    categories: tuple[Any, ...] | None
    extremes: Callable[[], tuple[Floats, Floats]]
    ranked: bool = False

    @property
    def ordered(self) -> bool:
        return self.categories is None or self.ranked


class Level(NamedTuple):
    """The labels in each node of one depth: of the rows that it learns from, and those held out."""

    totals: NodeTotals
    held: NodeTotals


class HistogramSource(Protocol):
    """The rows of some trees that grow side by side, a level at a time.

    `sizes` counts each column's ranks, and `most_bins` bounds the bins of one cell. `steps`
    estimates the work, for `jit.kernels`. `nodes_at_once` is the most to ask `histograms` for.
    """

    mappers: Sequence[BinMapper]
    sizes: Ints
    most_bins: int
    steps: float
    nodes_at_once: int

    def roots(self) -> Level:
        """One node for each tree."""

    def histograms(
        self, nodes: Ints, split_params: SplitParams, by_gain: bool
    ) -> list[Iterator[Histograms]]:
        """Streams of cells for these nodes of the current level, which threads may read at once.

        A cell's NODE is a position in `nodes`. If `by_gain`, a source may leave out cells, and
        merge bins, wherever the node's best cut cannot be.
        """

    def divide(self, splits: Splits) -> Level:
        """Move on to the next level: the children of these splits, in order."""
