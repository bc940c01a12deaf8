"""Grow a tree from a table, wherever that is, and prune it as planned."""

from collections.abc import Callable, Sequence
from typing import Any

from rulegen.errors import plural
from rulegen.ir.tree import Tree
from rulegen.pruning import methods
from rulegen.pruning.cost_complexity import Path
from rulegen.pruning.methods import Choice, Judge
from rulegen.pruning.pruner import VALIDATION, prune_tree
from rulegen.pruning.selection import Trial
from rulegen.pruning.stopping import Stopping
from rulegen.pruning.totals import Mask
from rulegen.tables.labels import Labelled
from rulegen.training.assembly import assemble
from rulegen.training.forest import Forest
from rulegen.training.ground import Ground
from rulegen.training.memory_ground import MemoryGround
from rulegen.training.plan import Plan
from rulegen.training.recipe import Recipe
from rulegen.training.search import search


def fit(ground: Ground, plan: Plan, validation: Callable[[Tree], Labelled] | None = None) -> Tree:
    """Subtree raising and the search go back to single rows, so they run in memory only."""
    [forest] = ground.grow([plan.part], plan.recipe)
    skeleton, pruning = forest.skeleton, plan.pruning
    if validation is not None:
        grown = _tree(ground, plan, forest, forest.kept)
        return prune_tree(
            grown,
            plan.method,
            pruning,
            Stopping(max_leaves=plan.budget),
            None,
            (VALIDATION, validation(grown)),
        )
    if plan.method == "pessimistic" and isinstance(ground, MemoryGround):
        grown = _tree(ground, plan, forest, methods.collapsed(skeleton).splits)
        return prune_tree(grown, plan.method, pruning, Stopping(), ground.labelled, None)

    if plan.method == "none":
        choice = Choice(forest.kept)
    elif plan.method == "pessimistic":
        choice = methods.pessimistic(skeleton, pruning.confidence)
    elif plan.method == "reduced-error":
        choice = methods.reduced_error(skeleton, forest.held, plan.part.held_rows)
    else:
        judge = cross_validation(ground, plan.recipe, plan.folds)
        if plan.part.held:
            judge = methods.judge_on(skeleton, forest.held, plan.part.held_rows)
        choice = methods.cost_complexity(skeleton, pruning, judge, plan.budget)
    kept = choice.kept
    if plan.searches and isinstance(ground, MemoryGround):
        path = Path(skeleton, "error")
        by_folds = choice.score is not None
        alpha = path.typical_alphas[path.position(choice.alpha or 0)] if by_folds else 0.0
        forest, kept = search(ground, plan.recipe, forest, kept, alpha, plan.budget)
    return choice.recorded_in(_tree(ground, plan, forest, kept))


def cross_validation(ground: Ground, recipe: Recipe, parts: Sequence[Any]) -> Judge | None:
    """`parts` are Parts, or for a table in memory any Samples."""
    if not parts:
        return None
    folds = getattr(parts[0], "of", len(parts))
    rounds = f"{len(parts) // folds} rounds of " if len(parts) > folds else ""
    return Judge(
        lambda: (Trial(f.skeleton, f.held, f.trees) for f in ground.grow(parts, recipe)),
        folds,
        f"{rounds}{folds}-fold cross-validation",
    )


def _tree(ground: Ground, plan: Plan, forest: Forest, kept: Mask) -> Tree:
    blank, recipe = ground.blank, plan.recipe
    nodes = assemble(forest, kept, ground.scales, blank.classes, recipe.algorithm.cuts_at_data)
    step = f"{recipe.algorithm.title} on {plural(int(forest.totals.rows[0]), 'row')}"
    tree = blank.replace(nodes=nodes, criterion=recipe.criterion)
    return tree.with_origin(steps=(step,), growth=plan.growth)
