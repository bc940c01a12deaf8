"""The pruning methods that need only a tree's arrays, and what each records of its choice."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from rulegen import jit
from rulegen.errors import plural
from rulegen.execute.memory.metrics import Floats, Ints, Mask, NodeTotals
from rulegen.ir.model import Model
from rulegen.ir.origin import CurvePoint
from rulegen.learn.config import CONFIDENCE, chooses_alpha
from rulegen.learn.kernels import error_estimates
from rulegen.learn.pruning.cost_complexity import FoldResult, PruningPath, best_within, curve
from rulegen.learn.pruning.tree_arrays import TreeArrays
from rulegen.learn.selection import Criterion, Trials
from rulegen.learn.stopping import StoppingRules
from rulegen.learn.validation import Validation
from rulegen.options import PruningMethod, TrainOptions

# By default a smaller tree may miss the best by this many standard errors. Squared errors vary so
# much between folds that for amounts any share of one prunes too hard.
_STANDARD_ERRORS = 0.75


class FoldTrees(NamedTuple):
    """Some folds' trees, with the labels held out from them, and their path."""

    fold: FoldResult
    path: PruningPath


class PruningResult(NamedTuple):
    """`fold_alpha` prunes the folds' trees as this one was, if any alpha does."""

    kept: Mask
    step: str = ""
    alpha: float | None = None
    curve: tuple[CurvePoint, ...] = ()
    fold_alpha: float | None = None

    def recorded_in(self, model: Model) -> Model:
        model = model.with_origin(alpha=self.alpha, curve=self.curve)
        return model.with_step(self.step) if self.step else model


@dataclass(frozen=True, eq=False)
class Subtrees:
    """What a method can prune one tree to. Its sizes are the path's alphas, negated."""

    arrays: TreeArrays
    method: PruningMethod
    options: TrainOptions
    budget: int | None

    @cached_property
    def path(self) -> PruningPath:
        return PruningPath(self.arrays, self.options["risk"] or "error")

    @property
    def criterion(self) -> Criterion | None:
        if self.method != "cost-complexity" or not chooses_alpha(self.options, self.budget):
            return None
        errors = 0.0 if self.arrays.totals.regression else _STANDARD_ERRORS
        return Criterion(self.options["select"], errors)

    def own_trials(self, validation: Validation, held: NodeTotals) -> Trials[FoldTrees]:
        """For rows that were held out from this very tree."""
        return self.trials(validation, [FoldResult(self.arrays, held, np.zeros(len(held), int))])

    def trials(self, validation: Validation, folds: Iterable[FoldResult]) -> Trials[FoldTrees]:
        """Each fold's tree pruned at each alpha, from one sweep of each batch of trees."""
        learnt, errors, weights, alphas = [], [], [], self._fold_alphas(validation)
        for fold in folds:
            learnt.append(FoldTrees(fold, path := PruningPath(fold.arrays, self.path.risk)))
            errors.append(
                path.sum_over_leaves(fold.held.errors(fold.arrays.answers), alphas, fold.trees)
            )
            weights.append(fold.held.weight[fold.arrays.parents < 0])
        weight, losses = np.concatenate(weights), np.concatenate(errors)[:, ::-1]
        sizes = -self.path.alphas[::-1]
        return Trials(validation, learnt, sizes, losses[weight > 0], weight[weight > 0])

    def _fold_alphas(self, validation: Validation) -> Floats:
        return self.path.typical_alphas if validation.a_round > 1 else self.path.alphas

    def pruned(self, chosen: int | None, trials: Trials[FoldTrees] | None) -> PruningResult:
        if self.method == "none":
            return PruningResult(self.arrays.splits)
        if self.method == "pessimistic":
            return pessimistic(self.arrays, self.options["confidence"])
        if self.method == "cost-complexity":
            return self._cost_complexity(chosen, trials)
        assert trials
        return reduced_error(self.arrays, trials.learnt[0].fold.held, trials.validation.name)

    def _cost_complexity(
        self, chosen: int | None, trials: Trials[FoldTrees] | None
    ) -> PruningResult:
        """Alpha is the one given, the one chosen, or 0; then the budget of leaves applies."""
        path, budget, alpha = self.path, self.budget, self.options["alpha"]
        within = "alpha 0" if budget is None else f"a budget of {plural(budget, 'leaf', 'leaves')}"
        reason = within if alpha is None else f"alpha {alpha:.6g}"
        if trials and chosen is not None:
            alpha = float(-trials.sizes[chosen])
            reason = f"alpha {alpha:.6g} from {trials.validation.name}"
        at, kept, fold_alpha = path.position(alpha or 0), path.at(alpha or 0), None
        if budget is not None and path.leaves[at] > budget:
            kept = best_within(PruningPath(self.arrays.within(kept), path.risk), budget)
            at = min(int(np.count_nonzero(path.leaves > budget)), len(path.alphas) - 1)
            alpha, reason = float(path.alphas[at]), within
        elif trials:
            fold_alpha = float(self._fold_alphas(trials.validation)[at])
        points = curve(path, trials.risks[::-1] if trials else None, at)
        step = f"cost-complexity pruning, {reason}"
        return PruningResult(kept, step, alpha or 0.0, points, fold_alpha)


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
    return arrays.within(stopping.best_first(arrays.parents, gains, arrays.splits))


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
