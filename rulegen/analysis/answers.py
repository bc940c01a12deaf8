"""What a tree gives at its leaves, and whether two trees give the same thing."""

import math
from dataclasses import dataclass

from rulegen.analysis.rules import rule_ids
from rulegen.errors import RulegenError
from rulegen.ir.nodes import Answer
from rulegen.ir.outcomes import probabilities
from rulegen.ir.tree import Tree

Result = Answer | dict[Answer, float] | None
# Each label that has any probability, with that probability.
Shares = tuple[tuple[Answer, float], ...]
Given = Answer | Shares | None


def leaf_results(tree: Tree, output: str) -> dict[int, Result]:
    """By the leaf's position. A gap gives None."""
    if output == "label":
        return {leaf: tree.nodes[leaf].answer for leaf in tree.leaves}
    if output == "rule":
        return {**dict.fromkeys(tree.leaves), **rule_ids(tree)}
    shares = {leaf: probabilities(tree, tree.nodes[leaf]) for leaf in tree.leaves}
    return {leaf: dict(zip(tree.classes, row)) if row else None for leaf, row in shares.items()}


def given_by(tree: Tree, output: str) -> dict[int, Given]:
    """`leaf_results` in a form that hashes, and that trees with different classes can share."""
    return {
        leaf: _shares(result) if isinstance(result, dict) else result
        for leaf, result in leaf_results(tree, output).items()
    }


def _shares(by_label: dict[Answer, float]) -> Shares:
    return tuple([(label, share) for label, share in by_label.items() if share])


@dataclass(frozen=True)
class Likeness:
    """25 is 25.0, but 1 is neither True nor '1'. Amounts may differ by the tolerance."""

    tolerance: float = 0.0

    def __post_init__(self) -> None:
        if not 0 <= self.tolerance < math.inf:
            raise RulegenError(f"--tolerance must be 0 or more, not {self.tolerance}.")

    def __call__(self, old: Given, new: Given) -> bool:
        if isinstance(old, tuple) and isinstance(new, tuple):
            before, after = ({(type(a) is bool, a): p for a, p in each} for each in (old, new))
            return all(self(before.get(key, 0), after.get(key, 0)) for key in before | after)
        if isinstance(old, int | float) and isinstance(new, int | float):
            same_sort = (type(old) is bool) == (type(new) is bool)
            return same_sort and (old == new or abs(old - new) <= self.tolerance)
        return old == new
