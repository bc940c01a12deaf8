"""Stopping rules. The grower applies them as it goes, and `prune` applies them after the fact."""

import heapq
import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from rulegen.errors import RulegenError, option
from rulegen.execute.memory.metrics import Floats, Ints, Mask, NodeTotals
from rulegen.options import StoppingOptions, TrainOptions, declarations

_LEAST = {"max_leaves": 1, "max_nodes": 1, "min_samples_split": 2, "min_samples_leaf": 1}
# So that a gain which is zero but for rounding counts as zero.
_ROUNDING = 1e-12


def with_least_rows(options: TrainOptions, rows: float) -> TrainOptions:
    """The options with `min_samples_leaf` as a number of rows, if it was given as a share."""
    least = options["min_samples_leaf"]
    if least is None or least >= 1:
        return options
    return options | {"min_samples_leaf": max(math.ceil(least * rows * (1 - _ROUNDING)), 1)}


class StoppingRules:
    """`given` has those of the `StoppingOptions` that were set. Other options are ignored."""

    def __init__(self, options: Mapping[str, Any]) -> None:
        names = [name for name in declarations(StoppingOptions) if options.get(name) is not None]
        self.given = {name: float(options[name]) for name in names}
        for name, value in self.given.items():
            least, counts = _LEAST.get(name, 0), name in _LEAST or name == "max_depth"
            if name == "min_samples_leaf" and 0 < value < 1:
                continue
            if not (math.isfinite(value) and value >= least) or (counts and value % 1):
                kind = "a whole number" if counts else "a number"
                raise RulegenError(
                    f"{option(name)} must be {kind}, {least} or more, not {value:g}."
                )

    @property
    def has_budget(self) -> bool:
        return "max_leaves" in self.given or "max_nodes" in self.given

    def without_leaf_budget(self) -> tuple[int | None, "StoppingRules"]:
        """`max_leaves` and the other rules. Pruning meets that budget better than stopping does."""
        budget = int(self.given["max_leaves"]) if "max_leaves" in self.given else None
        return budget, StoppingRules(self.given | {"max_leaves": None})

    def check_task(self, regression: bool) -> None:
        if "min_std_ratio" in self.given and not regression:
            raise RulegenError(
                f"{option('min_std_ratio')} is for regression. Use {option('min_impurity')} for "
                "classes."
            )

    def may_split(
        self,
        totals: NodeTotals,
        losses: Floats,
        depths: Ints | int,
        roots: NodeTotals,
        trees: Ints | int = 0,
    ) -> Mask:
        """The rules that look at a node alone. `trees` has each node's place in `roots`."""
        least_rows = max(
            self.given.get("min_samples_split", 0), 2 * self.given.get("min_samples_leaf", 0)
        )
        allowed: Mask = totals.rows >= least_rows
        if "max_depth" in self.given:
            allowed &= depths < self.given["max_depth"]
        if "min_impurity" in self.given:
            allowed &= losses >= self.given["min_impurity"] * totals.weight
        if "min_std_ratio" in self.given:
            root_variance = (roots.losses(None) / roots.weight)[trees]
            allowed &= (
                totals.losses(None)
                >= self.given["min_std_ratio"] ** 2 * root_variance * totals.weight
            )
        return allowed

    def gains_enough(self, gains: Floats, losses: Floats, root_weights: Floats) -> Mask:
        """Gain is counted as scikit-learn counts it: the fall in the whole tree's impurity."""
        enough: Mask = (
            gains + _ROUNDING * losses >= (self.given.get("min_gain") or -math.inf) * root_weights
        )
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
                if more_leaves > self.given.get("max_leaves", math.inf):
                    continue
                if more_nodes > self.given.get("max_nodes", math.inf):
                    continue
                kept[node], leaves, nodes = True, more_leaves, more_nodes
                for child in children:
                    if splits[child]:
                        heapq.heappush(waiting, (-gains[child], child))
        return kept
