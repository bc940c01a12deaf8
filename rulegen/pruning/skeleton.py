"""What pruning needs to know of one tree or several: their shape and their labels."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from rulegen import jit
from rulegen.pruning.kernels import sweeps
from rulegen.pruning.shape import Shape
from rulegen.pruning.totals import Floats, Mask, Totals


@dataclass(frozen=True, eq=False)
class Skeleton(Shape):
    """A pruning is a mask of the splits that it keeps.

    Nodes below one that is not in `splits` are not part of the tree. `answers` are what each node
    would say as a leaf. `fixed` marks splits that no pruning may remove.
    """

    splits: Mask
    totals: Totals
    answers: Floats
    criterion: str | None
    fixed: Mask

    def reached(self, kept: Mask) -> Mask:
        """The nodes that remain when only the `kept` splits do."""
        return self.least_on_path(self.of_parents((kept & self.splits).astype(float), 1)) > 0

    def leaves(self, kept: Mask) -> Mask:
        return self.reached(kept) & ~(kept & self.splits)

    def cheapest(self, costs: Floats, slack: Floats | float) -> Mask:
        """The splits whose best subtree costs less than a leaf would, by more than `slack`."""
        kept, below = self.splits.copy(), np.zeros(len(costs))
        slack = np.where(self.fixed, -np.inf, slack)
        jit.kernels(sweeps, len(kept) / 4).keep_cheaper(self.parents, kept, costs, slack, below)
        return kept

    def within(self, kept: Mask) -> "Skeleton":
        """The skeleton with only the kept splits, and the fixed ones."""
        kept = (kept | self.fixed) & self.splits
        return replace(self, splits=kept & self.reached(kept))

    @cached_property
    def root_weights(self) -> Floats:
        return self.at_roots(self.totals.weight)

    def risks(self, risk: str) -> Floats:
        """Each node's risk as a leaf, for each unit of its tree's weight."""
        totals = self.totals
        losses = (
            totals.losses(self.criterion) if risk == "impurity" else totals.errors(self.answers)
        )
        return losses / self.root_weights

    def gains(self, risk: str) -> Floats:
        risks = self.risks(risk)
        return risks - self.over_children(risks)
