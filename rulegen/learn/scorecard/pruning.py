"""Shrink an additive model to a budget of tests: by refitting on rows, or by its leaves' counts."""

import math

import numpy as np
from msgspec.structs import replace

from rulegen.data.columns import Column
from rulegen.data.labels import LabelledRows
from rulegen.errors import RulegenError, flag, option, plural
from rulegen.execute.memory.metrics import totals_by
from rulegen.execute.memory.routing import leaf_ranks_by_tree
from rulegen.ir.conditions import Condition, any_of
from rulegen.ir.model import Model
from rulegen.ir.origin import Growth
from rulegen.ir.tree import Tree
from rulegen.learn.decisions import decision_options, goal_of, with_positive
from rulegen.learn.leaves import with_decision_step
from rulegen.learn.scorecard.bins import Test, ranked
from rulegen.learn.scorecard.losses import loss_of
from rulegen.learn.scorecard.points import with_leaves
from rulegen.learn.scorecard.search import Card, Limits, Term
from rulegen.learn.scorecard.trainer import (
    DEPTH,
    LARGEST_BUDGET,
    TREES_ONLY,
    model_within,
    rows_passing,
    with_additive_decision,
)
from rulegen.options import TrainOptions
from rulegen.rules.projection import has_whole_scores
from rulegen.solver.monotonicity import check_monotonicity


def check_pruning_options(model: Model, options: TrainOptions) -> None:
    if not model.is_additive:
        if options["max_tests"] is not None:
            raise RulegenError(
                f"{option('max_tests')} is for a scorecard. For a single tree, use "
                f"{option('max_leaves')}."
            )
        return
    for_trees = (*TREES_ONLY, "max_depth", "min_samples_leaf", "select", "holdout", "folds")
    given = [
        option(name) for name in for_trees if name != "prune" and options.get(name) is not None
    ]
    given += [option("method")] * (options["prune"] not in (None, "none")) + [
        flag("plot")
    ] * options["curve"]
    if given:
        raise RulegenError(
            f"{given[0]} is for a single tree, and this model adds up several. Use "
            f"{option('max_tests')}."
        )
    if options["max_tests"] is None and options["prune"] is None and not decision_options(options):
        raise RulegenError(
            f"This model adds up several trees. Give its size with {option('max_tests')}."
        )


def prune_additive(model: Model, options: TrainOptions, rows: LabelledRows | None) -> Model:
    """Count again, cut to the budget of tests, and set the decision, as the options ask."""
    if rows and (model.origin.stale_counts or options["prune"] == "none"):
        model = _recounted(model, rows)
    model = _within_tests(model, options["max_tests"], rows)
    if not decision_options(options):
        return model
    if rows is None and (options["flag_rate"] or options["class_weight"] == "balanced"):
        given = option("flag_rate") if options["flag_rate"] else option("class_weight", "balanced")
        raise RulegenError(
            f"For a model of several trees, {given} needs the rows. Give {option('data')}."
        )
    count = len(model.classes)
    totals = rows.class_totals[:count] if rows else np.ones(count)
    goal = goal_of(options, model.classes, totals, model.decision)
    model = with_additive_decision(with_positive(model, goal), goal, rows)
    return with_decision_step(model, goal).with_origin(
        score=None, latest_score=None, imitation=None
    )


def _within_tests(model: Model, max_tests: int | None, rows: LabelledRows | None) -> Model:
    """Overrides stay, and their tests count against the budget."""
    if max_tests is None or model.n_tests <= max_tests:
        return model
    model = model.with_origin(score=None, latest_score=None, imitation=None)
    budget = max(max_tests - (model.overrides.n_tests if model.overrides else 0), 0)
    pruned = rows and _can_refit(model, rows) and _refitted(model, budget, rows)
    step = f"pruned to {plural(max_tests, 'test')}"
    if pruned and _keeps_directions(pruned):
        return pruned.with_step(f"{step} and refitted")
    pruned = _merged(_recounted(model, rows) if rows else model, budget)
    return pruned.with_step(step)


def _can_refit(model: Model, rows: LabelledRows) -> bool:
    links = ("logistic", "softmax") if model.classes else ("identity",)
    return model.link in links and rows.classes == model.classes and model.n_tests <= LARGEST_BUDGET


def _keeps_directions(model: Model) -> bool:
    growth = model.origin.growth or Growth()
    card = model.replace(overrides=None)
    return all(
        check_monotonicity(card, name, rises, order=model.schema[name].order).holds
        for names, rises in ((growth.increasing, True), (growth.decreasing, False))
        for name in names
    )


def _refitted(model: Model, budget: int, rows: LabelledRows) -> Model:
    """Each condition becomes a term, which tests a true/false column of its own."""
    conditions: dict[Term, Condition] = {}

    def term(condition: Condition, parent: Term | None, side: bool) -> Term:
        made = Term(Test(len(conditions), np.array([False, True, False])), parent, side)
        conditions[made] = condition
        return made

    for tree in model.trees:
        tests = tree.nodes[0].conditions
        if len(tree.nodes) == len(tests) + 2:
            # As separate steps, any edge of a table's bands can be dropped.
            for end in range(len(tests)):
                term(any_of(tests[: end + 1]), None, True)
            continue
        places: dict[int, tuple[Term | None, bool]] = {0: (None, True)}
        for index, node in enumerate(tree.nodes):
            parent, side = places[index]
            for at, child in enumerate(tree.children(index)):
                if at < len(node.conditions):
                    parent, side = term(node.conditions[at], parent, side), False
                places[child] = parent, at < len(node.conditions)
    truths = (
        rows_passing(model, condition, rows).astype(np.int32) for condition in conditions.values()
    )
    columns = [ranked(Column("", "boolean", truth, (False, True))) for truth in truths]
    card = Card(columns, loss_of(rows), Limits(DEPTH))
    card.set_terms([*conditions], np.pad(card.coefficients, ((0, len(conditions)), (0, 0))))
    return model_within(
        budget, card, conditions, model.replace(score_offset=0.0, score_scale=1.0), rows
    )


def _recounted(model: Model, rows: LabelledRows) -> Model:
    trees, first = [], 0
    for tree, ranks in zip(model.trees, leaf_ranks_by_tree(model, rows.frame)):
        stats = totals_by(ranks - first, len(tree.leaves), rows).to_stats()
        if model.classes:
            stats = [replace(one, weights=one.weights[: len(model.classes)]) for one in stats]
        trees.append(with_leaves(tree.nodes, np.array([n.scores for n in tree.leaf_nodes]), stats))
        first += len(tree.leaves)
    return model.replace(trees=tuple(trees)).with_origin(stale_counts=False)


def _merged(model: Model, budget: int) -> Model:
    """Give two neighbouring leaves their mean, again and again, where scores change least."""
    if not all(node.stats for tree in model.trees for node in tree.leaf_nodes):
        raise RulegenError(
            f"This model carries no counts to prune by. Give {option('data')} and "
            f"{option('target')}."
        )
    whole, trees = has_whole_scores(model), [*model.trees]
    merges = [_cheapest_merge(tree, whole) for tree in trees]
    while sum(tree.n_tests for tree in trees) > budget:
        at = min(range(len(trees)), key=lambda at: merges[at][0])
        trees[at] = merges[at][1]
        merges[at] = _cheapest_merge(trees[at], whole)
    splitting = [tree for tree in trees if len(tree.nodes) > 1] or trees[:1]
    constants = [
        tree.nodes[0].scores or () for tree in trees if all(tree is not t for t in splitting)
    ]
    base = np.sum([model.base_score, *constants], 0)
    merged = model.replace(trees=tuple(splitting), base_score=tuple(base.tolist()))
    if model.link != "logistic":
        return merged
    # Log-odds that vary less must lie nearer to even odds, to keep the same mean probability.
    # This is MacKay's approximation for the mean of a logistic function of a normal variable.
    (mean, before), (_, after) = _moments(model), _moments(merged)
    shift = mean * (math.sqrt((8 + math.pi * after) / (8 + math.pi * before)) - 1)
    shift /= model.score_scale
    return merged.replace(base_score=(float(base[0] + (round(shift) if whole else shift)),))


def _moments(model: Model) -> tuple[float, float]:
    """The mean and variance of the log-odds, if the trees are independent."""
    mean, variance = model.base_score[0] - model.score_offset, 0.0
    for tree in model.trees:
        scores = np.array([node.scores for node in tree.leaf_nodes])[:, 0]
        weights = np.array([sum(node.stats.weights) for node in tree.leaf_nodes if node.stats])
        own = np.average(scores, weights=weights + 1e-9)
        mean += own
        variance += np.average((scores - own) ** 2, weights=weights + 1e-9)
    return mean * model.score_scale, variance * model.score_scale**2


def _cheapest_merge(tree: Tree, whole: bool) -> tuple[float, Tree]:
    """The rise in the weighted squares of the scores' changes, and the tree after it."""
    leaves = tree.leaf_nodes
    stats = [node.stats for node in leaves if node.stats]
    scores = np.array([node.scores for node in leaves])
    weights = np.array([sum(one.weights) for one in stats]) + 1e-9
    costs = {
        at: float(((scores[at] - scores[at + 1]) ** 2).sum() / (1 / weights[at : at + 2]).sum())
        for at in range(len(leaves) - 1)
        if tree.parents[tree.leaves[at]] == tree.parents[tree.leaves[at + 1]]
    }
    if not costs:
        return math.inf, tree
    at = min(costs, key=costs.__getitem__)
    mean = np.average(scores[at : at + 2], 0, weights[at : at + 2])
    scores[at : at + 2] = np.rint(mean) + 0.0 if whole else [float(f"{x:.6g}") for x in mean]
    return costs[at], with_leaves(tree.nodes, scores, stats)
