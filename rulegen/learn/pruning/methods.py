"""The pruning methods that need only a tree's arrays, and what each records of its choice."""

import logging
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from rulegen import jit
from rulegen.errors import plural
from rulegen.execute.memory.metrics import Ints, Mask, NodeTotals, score_of_risk
from rulegen.ir.model import Model
from rulegen.ir.origin import CurvePoint, Score
from rulegen.learn.config import CONFIDENCE, SMOOTHING, chooses_alpha
from rulegen.learn.kernels import error_estimates
from rulegen.learn.pruning.cost_complexity import (
    FoldResult,
    PruningPath,
    best_within,
    curve,
    score_folds,
    select_alpha,
)
from rulegen.learn.pruning.tree_arrays import TreeArrays
from rulegen.learn.stopping import StoppingRules
from rulegen.options import TrainOptions

logger = logging.getLogger("rulegen")


class PruningResult(NamedTuple):
    """`fold_trees` are the validator's trees, each with the splits that it keeps at `fold_alpha`.

    They are given if their `score` stands for this tree.
    """

    kept: Mask
    step: str = ""
    alpha: float | None = None
    curve: tuple[CurvePoint, ...] = ()
    score: Score | None = None
    fold_alpha: float = 0.0
    fold_trees: Sequence[tuple[FoldResult, Mask]] = ()
    smoothing: float = SMOOTHING

    def recorded_in(self, model: Model) -> Model:
        model = model.with_origin(alpha=self.alpha, curve=self.curve, score=self.score)
        return model.with_step(self.step) if self.step else model


class Validator(NamedTuple):
    """Where held-out scores come from: `folds` is 1 for one set of rows held out from this tree."""

    fold_results: Callable[[], Iterable[FoldResult]]
    folds: int
    name: str


def holdout_validator(arrays: TreeArrays, held: NodeTotals, name: str) -> Validator:
    fold = FoldResult(arrays, held, np.zeros(len(held), np.int64))
    return Validator(lambda: [fold], 1, name)


def stop_early(arrays: TreeArrays, depths: Ints, stopping: StoppingRules) -> TreeArrays:
    """The stopping rules, applied after the fact."""
    totals, roots = arrays.totals, arrays.totals[:1]
    losses = totals.losses(arrays.criterion)
    gains = losses - arrays.over_children(losses)
    kept = stopping.may_split(totals, losses, depths, roots)
    kept &= stopping.gains_enough(gains, losses, roots.weight)
    # A branch that no row took, such as a gap, is not a small leaf.
    too_small = (totals.rows > 0) & (totals.rows < stopping.given.get("min_samples_leaf", 0))
    arrays = arrays.within(kept & (arrays.over_children(too_small.astype(float)) == 0))
    gains[arrays.fixed] = np.inf
    return arrays.within(stopping.best_first(arrays.parents, gains, arrays.splits))


def cost_complexity(
    arrays: TreeArrays, options: TrainOptions, validator: Validator | None, budget: int | None
) -> PruningResult:
    """Alpha is the one given, the validator's choice, or 0; then the budget of leaves applies."""
    path = PruningPath(arrays, options["risk"] or "error")
    alpha, cv_scores, score = options["alpha"], None, None
    within = "alpha 0" if budget is None else f"a budget of {plural(budget, 'leaf', 'leaves')}"
    reason = within if alpha is None else f"alpha {alpha:.6g}"
    if validator:
        alphas = path.typical_alphas if validator.folds > 1 else path.alphas
        folds = [(fold, PruningPath(fold.arrays, path.risk)) for fold in validator.fold_results()]
        cv_scores = score_folds(folds, alphas)
        if chooses_alpha(options, budget):
            alpha = float(
                path.alphas[select_alpha(path, cv_scores, options["select"], validator.folds)]
            )
            reason = f"alpha {alpha:.6g} from {validator.name}"
    at = path.position(alpha or 0)
    kept, fold_alpha, fold_trees = path.at(alpha or 0), 0.0, []
    if budget is not None and path.leaves[at] > budget:
        kept = best_within(PruningPath(arrays.within(kept), path.risk), budget)
        at = min(int(np.count_nonzero(path.leaves > budget)), len(path.alphas) - 1)
        alpha, reason = float(path.alphas[at]), within
        if path.leaves[-1] > budget:
            logger.warning(f"The overrides alone need {path.leaves[-1]} leaves, and they all stay.")
    elif validator and cv_scores:
        regression = arrays.totals.regression
        baseline = arrays.risks("error")[0] if validator.folds > 1 else cv_scores.baseline
        score = score_of_risk(cv_scores.risks[at], baseline, regression, validator.name)
        fold_alpha = float(alphas[at])
        fold_trees = [(fold, own.at(fold_alpha)) for fold, own in folds]
    step = f"cost-complexity pruning, {reason}"
    points = curve(path, cv_scores, at)
    return PruningResult(kept, step, alpha or 0.0, points, score, fold_alpha, fold_trees)


def reduced_error(arrays: TreeArrays, held: NodeTotals, name: str) -> PruningResult:
    """Quinlan's: a split stays only if its subtree does better on the held-out rows."""
    errors = held.errors(arrays.answers)
    return PruningResult(
        arrays.cheapest(errors, 1e-12 * errors), f"reduced-error pruning on {name}"
    )


def collapsed(arrays: TreeArrays) -> TreeArrays:
    """Without the subtrees that correct no training row."""
    errors = arrays.risks("error") * arrays.at_roots(arrays.totals.rows)
    return arrays.within(arrays.cheapest(errors, error_estimates.COLLAPSE_SLACK))


def pessimistic(arrays: TreeArrays, confidence: float | None) -> PruningResult:
    """C4.5's, without subtree raising: compare upper confidence limits of the errors."""
    totals = arrays.totals
    # Weights are scaled to count as rows, whatever their unit.
    scale = arrays.at_roots(totals.rows) / arrays.root_weights
    counts, errors = totals.weight * scale, totals.errors(arrays.answers) * scale
    limits = np.empty(len(errors))
    certainty = error_estimates.certainty(confidence or CONFIDENCE)
    jit.kernels(error_estimates, len(errors)).upper_limits(counts, errors, certainty, limits)
    return PruningResult(
        collapsed(arrays).cheapest(limits, error_estimates.SLACK), pessimistic_step(confidence)
    )


def pessimistic_step(confidence: float | None) -> str:
    return f"pessimistic pruning, confidence {confidence or CONFIDENCE:g}"
