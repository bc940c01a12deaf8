"""What a tree gives at its leaves, and whether two trees give the same thing."""

import math
from dataclasses import dataclass

from rulegen.analysis.rules import rule_ids
from rulegen.errors import RulegenError
from rulegen.ir.model import Model
from rulegen.ir.outputs import probabilities
from rulegen.ir.tree import Answer

Result = Answer | dict[Answer, float] | None
# Each label that has any probability, with that probability.
Shares = tuple[tuple[Answer, float], ...]
LeafOutput = Answer | Shares | None


def leaf_results(model: Model, output: str) -> dict[int, Result]:
    """By the leaf's position. A gap gives None."""
    if output == "label":
        return {leaf: model.tree.nodes[leaf].answer for leaf in model.tree.leaves}
    if output == "rule":
        return {**dict.fromkeys(model.tree.leaves), **rule_ids(model)}
    shares = {leaf: probabilities(model, model.tree.nodes[leaf]) for leaf in model.tree.leaves}
    return {leaf: dict(zip(model.classes, row)) if row else None for leaf, row in shares.items()}


def leaf_outputs(model: Model, output: str) -> dict[int, LeafOutput]:
    """`leaf_results` in a form that hashes, and that trees with different classes can share."""
    return {
        leaf: _shares(result) if isinstance(result, dict) else result
        for leaf, result in leaf_results(model, output).items()
    }


def _shares(by_label: dict[Answer, float]) -> Shares:
    return tuple([(label, share) for label, share in by_label.items() if share])


@dataclass(frozen=True)
class Tolerance:
    """25 is 25.0, but 1 is neither True nor '1'. Amounts may differ by the tolerance."""

    tolerance: float = 0.0

    def __post_init__(self) -> None:
        if not 0 <= self.tolerance < math.inf:
            raise RulegenError(f"--tolerance must be 0 or more, not {self.tolerance}.")

    def __call__(self, old: LeafOutput, new: LeafOutput) -> bool:
        if isinstance(old, tuple) and isinstance(new, tuple):
            before, after = ({(type(a) is bool, a): p for a, p in each} for each in (old, new))
            return all(self(before.get(key, 0), after.get(key, 0)) for key in before | after)
        if isinstance(old, int | float) and isinstance(new, int | float):
            same_sort = (type(old) is bool) == (type(new) is bool)
            return same_sort and (old == new or abs(old - new) <= self.tolerance)
        return old == new
