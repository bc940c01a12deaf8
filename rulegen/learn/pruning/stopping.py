"""Stopping rules. The grower applies them as it goes, and `prune` applies them after the fact."""

import heapq
import math
from dataclasses import dataclass, replace

import numpy as np

from rulegen.errors import RulegenError
from rulegen.runtime.metrics import Floats, Ints, Mask, NodeTotals

_LEAST = {"max_leaves": 1, "max_nodes": 1, "min_samples_split": 2, "min_samples_leaf": 1}
# So that a gain which is zero but for rounding counts as zero.
_ROUNDING = 1e-12


@dataclass(frozen=True)
class StoppingRules:
    """None leaves a rule off."""

    max_depth: int | None = None
    max_leaves: int | None = None
    max_nodes: int | None = None
    min_samples_split: int | None = None
    min_samples_leaf: int | None = None
    min_gain: float | None = None
    min_impurity: float | None = None
    min_std_ratio: float | None = None

    def __post_init__(self) -> None:
        for name, value in self.given.items():
            least, counts = _LEAST.get(name, 0), name in _LEAST or name == "max_depth"
            if not (math.isfinite(value) and value >= least) or (counts and value % 1):
                kind = "a whole number" if counts else "a number"
                raise RulegenError(f"{flag(name)} must be {kind}, {least} or more, not {value}.")

    @property
    def given(self) -> dict[str, float]:
        return {name: float(value) for name, value in vars(self).items() if value is not None}

    @property
    def has_budget(self) -> bool:
        return self.max_leaves is not None or self.max_nodes is not None

    def without_leaf_budget(self) -> tuple[int | None, "StoppingRules"]:
        """Cost-complexity pruning meets a budget of leaves better than stopping does."""
        budget = None if self.max_leaves is None else int(self.max_leaves)
        return budget, replace(self, max_leaves=None)

    def check_task(self, regression: bool) -> None:
        if self.min_std_ratio is not None and not regression:
            raise RulegenError("--min-std-ratio is for regression. Use --min-impurity for classes.")

    def may_split(
        self, totals: NodeTotals, losses: Floats, depths: Ints | int, roots: NodeTotals
    ) -> Mask:
        """The rules that look at a node alone. `roots` has each node's root."""
        least_rows = max(self.min_samples_split or 0, 2 * (self.min_samples_leaf or 0))
        allowed: Mask = totals.rows >= least_rows
        if self.max_depth is not None:
            allowed &= depths < self.max_depth
        if self.min_impurity is not None:
            allowed &= losses >= self.min_impurity * totals.weight
        if self.min_std_ratio is not None:
            root_variance = roots.losses(None) / roots.weight
            allowed &= totals.losses(None) >= self.min_std_ratio**2 * root_variance * totals.weight
        return allowed

    def gains_enough(self, gains: Floats, losses: Floats, root_weights: Floats) -> Mask:
        """Gain is counted as scikit-learn counts it: the fall in the whole tree's impurity."""
        enough: Mask = gains + _ROUNDING * losses >= (self.min_gain or -math.inf) * root_weights
        return enough

    def best_first(self, parents: Ints, gains: Floats, splits: Mask) -> Mask:
        """The splits that fit each tree's budget, when the largest gain within reach goes next."""
        if not self.has_budget:
            return splits
        order = np.argsort(parents, kind="stable")
        starts = np.searchsorted(parents[order], np.arange(len(parents) + 1))
        kept = np.zeros(len(parents), bool)
        for root in order[: starts[0]].tolist():
            leaves = nodes = 1
            waiting = [(0.0, root)] if splits[root] else []
            while waiting:
                _, node = heapq.heappop(waiting)
                children = order[starts[node] : starts[node + 1]].tolist()
                more_leaves, more_nodes = leaves + len(children) - 1, nodes + len(children)
                if more_leaves > (self.max_leaves or math.inf):
                    continue
                if more_nodes > (self.max_nodes or math.inf):
                    continue
                kept[node], leaves, nodes = True, more_leaves, more_nodes
                for child in children:
                    if splits[child]:
                        heapq.heappush(waiting, (-gains[child], child))
        return kept


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")
