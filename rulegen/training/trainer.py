"""Grow a tree from a table, wherever that is, and prune it as planned."""

from collections.abc import Callable, Sequence
from dataclasses import replace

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
from rulegen.training.parts import Part
from rulegen.training.plan import Plan
from rulegen.training.recipe import Recipe
from rulegen.training.search import search, worth_trying_without_handicap


def fit(ground: Ground, plan: Plan, validation: Callable[[Tree], Labelled] | None = None) -> Tree:
    """Subtree raising and the search go back to single rows, so they run in memory only."""
    [forest] = ground.grow([plan.part], plan.recipe)
    if validation is not None:
        grown, budget = _tree(ground, plan, forest, forest.kept), Stopping(max_leaves=plan.budget)
        held_out = (VALIDATION, validation(grown))
        return prune_tree(grown, plan.method, plan.pruning, budget, None, held_out)
    if plan.method == "pessimistic" and isinstance(ground, MemoryGround):
        grown = _tree(ground, plan, forest, methods.collapsed(forest.skeleton).splits)
        return prune_tree(grown, plan.method, plan.pruning, Stopping(), ground.labelled, None)

    choice = _choose(ground, plan, forest)
    kept = choice.kept
    if plan.searches and isinstance(ground, MemoryGround):
        # Folds that are there only to draw the curve must not steer the tree.
        judged = bool(plan.folds) and plan.pruning.chooses_alpha(plan.budget)
        if judged and worth_trying_without_handicap(ground):
            other_plan = replace(plan, recipe=replace(plan.recipe, category_cost=0.0))
            [other] = ground.grow([plan.part], other_plan.recipe)
            other_choice = _choose(ground, other_plan, other)
            if other_choice.least_risk < choice.least_risk:
                plan, forest, choice = other_plan, other, other_choice
        # Where a budget of leaves set the size, a leaf has no price.
        path, alpha = Path(forest.skeleton, "error"), choice.alpha or 0.0
        price = path.typical_alphas[path.position(alpha)] if judged and choice.score else 0.0
        forest, kept = search(ground, plan.recipe, forest, choice.kept, price, plan.budget)
    return choice.recorded_in(_tree(ground, plan, forest, kept))


def _choose(ground: Ground, plan: Plan, forest: Forest) -> Choice:
    skeleton, held_rows = forest.skeleton, plan.part.held_rows
    if plan.method == "none":
        return Choice(forest.kept)
    if plan.method == "pessimistic":
        return methods.pessimistic(skeleton, plan.pruning.confidence)
    if plan.method == "reduced-error":
        return methods.reduced_error(skeleton, forest.held, held_rows)
    if plan.part.held:
        judge: Judge | None = methods.judge_on(skeleton, forest.held, held_rows)
    else:
        judge = cross_validation(ground, plan.recipe, plan.folds)
    return methods.cost_complexity(skeleton, plan.pruning, judge, plan.budget)


def cross_validation(ground: Ground, recipe: Recipe, parts: Sequence[Part]) -> Judge | None:
    if not parts:
        return None
    folds = parts[0].of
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
