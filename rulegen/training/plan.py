"""A request to train, with every default settled."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from rulegen.errors import RulegenError, plural
from rulegen.ir.origin import Growth
from rulegen.pruning.options import HOLDOUT, Pruning
from rulegen.training.parts import WHOLE, Part, folds_of, holdout_of
from rulegen.training.recipe import Recipe

_CATEGORY_COST = 1.0


@dataclass(frozen=True)
class Plan:
    """The tree grows from `part`; `folds` choose its alpha; `budget` then limits its leaves.

    `searches` is for the default pruning alone. Naming alpha, a risk or a rule of selection gives
    the textbook's tree.
    """

    recipe: Recipe
    pruning: Pruning
    growth: Growth
    method: str
    part: Part
    folds: Sequence[Part]
    budget: int | None
    searches: bool


def make_plan(recipe: Recipe, pruning: Pruning, growth: Growth, rows: int, columns: int) -> Plan:
    method, stopping = pruning.method_or(recipe.algorithm.pruning), recipe.stopping
    if method == "pessimistic" and recipe.regression:
        raise RulegenError("Pessimistic pruning is for classification. Use cost-complexity.")
    part = WHOLE
    if pruning.holdout or (method == "reduced-error" and not pruning.validation):
        part = holdout_of(pruning.holdout or HOLDOUT, pruning.seed)
        if (rows - 1) * part.held // part.of + 1 >= rows:
            raise RulegenError(
                f"{plural(rows, 'row')} cannot spare a held-out share. Use --prune none."
            )
    if method != "cost-complexity":
        return Plan(recipe, pruning, growth, method, part, [], None, False)

    budget, stopping = stopping.without_leaf_budget()
    if budget is not None:
        depth = budget - 1 if stopping.max_depth is None else min(stopping.max_depth, budget - 1)
        recipe = replace(recipe, stopping=replace(stopping, max_depth=depth))
    textbook = pruning.holds_out or any(map(pruning.has, ("alpha", "select", "risk")))
    searches = recipe.algorithm.name == "cart" and not textbook
    if searches:
        recipe = replace(recipe, category_cost=_CATEGORY_COST)
    folds = default_folds(pruning, rows, columns) if pruning.needs_folds(budget) else []
    return Plan(recipe, pruning, growth, method, part, folds, budget, searches)


def default_folds(pruning: Pruning, rows: int, columns: int) -> list[Part]:
    """Ten folds, or five on a large table; three rounds of them where that is noisy and cheap."""
    cells = rows * columns
    folds = min(int(pruning.folds or (10 if cells <= 500_000 else 5)), rows)
    rounds = 3 if not pruning.folds and rows >= 100 and cells <= 150_000 else 1
    return folds_of(folds, pruning.seed, rounds) if folds > 1 else []
