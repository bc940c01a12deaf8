"""The pruning methods that need only a skeleton, and what each has to say of its choice."""

import logging
from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from rulegen import jit
from rulegen.ir.origin import CurvePoint, Score
from rulegen.ir.tree import Tree
from rulegen.pruning import selection
from rulegen.pruning.budget import best_within
from rulegen.pruning.cost_complexity import Path
from rulegen.pruning.kernels import estimates
from rulegen.pruning.options import CONFIDENCE, Pruning
from rulegen.pruning.selection import Trial
from rulegen.pruning.skeleton import Skeleton
from rulegen.pruning.stopping import Stopping
from rulegen.pruning.totals import Ints, Mask, Totals

logger = logging.getLogger("rulegen")


class Choice(NamedTuple):
    """`least_risk` is the best held-out risk of any tree on the path."""

    kept: Mask
    step: str = ""
    alpha: float | None = None
    curve: tuple[CurvePoint, ...] = ()
    score: Score | None = None
    least_risk: float = np.inf

    def recorded_in(self, tree: Tree) -> Tree:
        tree = tree.with_origin(alpha=self.alpha, curve=self.curve, score=self.score)
        return tree.with_step(self.step) if self.step else tree


class Judge(NamedTuple):
    """Where held-out scores come from: `folds` is 1 for one set of rows held out from this tree."""

    trials: Callable[[], Iterable[Trial]]
    folds: int
    name: str


def judge_on(skeleton: Skeleton, held: Totals, name: str) -> Judge:
    trial = Trial(skeleton, held, np.zeros(len(held), np.int64))
    return Judge(lambda: [trial], 1, name)


def stop_early(skeleton: Skeleton, depths: Ints, stopping: Stopping) -> Skeleton:
    """The stopping rules, applied after the fact."""
    totals, roots = skeleton.totals, skeleton.totals[:1]
    losses = totals.losses(skeleton.criterion)
    gains = losses - skeleton.over_children(losses)
    kept = stopping.may_split(totals, losses, depths, roots)
    kept &= stopping.gains_enough(gains, losses, roots.weight)
    # A branch that no row took, such as a gap, is not a small leaf.
    too_small = (totals.rows > 0) & (totals.rows < (stopping.min_samples_leaf or 0))
    skeleton = skeleton.within(kept & (skeleton.over_children(too_small.astype(float)) == 0))
    gains[skeleton.fixed] = np.inf
    return skeleton.within(stopping.best_first(skeleton.parents, gains, skeleton.splits))


def cost_complexity(
    skeleton: Skeleton, options: Pruning, judge: Judge | None, budget: int | None
) -> Choice:
    """Alpha is the one given, or the judge's choice, or 0; then the budget of leaves applies."""
    path = Path(skeleton, options.risk or "error")
    alpha, evidence, score = options.alpha, None, None
    reasons = [f"alpha {alpha:.6g}"] if alpha is not None else []
    if judge:
        alphas = path.typical_alphas if judge.folds > 1 else path.alphas
        evidence = selection.gather(judge.trials(), path.risk, alphas)
        if options.chooses_alpha(budget):
            alpha = float(
                path.alphas[selection.choose(path, evidence, options.select, judge.folds)]
            )
            reasons.append(f"alpha {alpha:.6g} from {judge.name}")
    at = path.position(alpha or 0)
    kept = path.at(alpha or 0)
    if budget is not None and path.leaves[at] > budget:
        kept = best_within(Path(skeleton.within(kept), path.risk), budget)
        at = min(int(np.count_nonzero(path.leaves > budget)), len(path.alphas) - 1)
        alpha, reasons = (
            float(path.alphas[at]),
            [f"a budget of {budget:,} {'leaf' if budget == 1 else 'leaves'}"],
        )
        if path.leaves[-1] > budget:
            logger.warning(f"The overrides alone need {path.leaves[-1]} leaves, and they all stay.")
    elif judge and evidence:
        regression = skeleton.totals.regression
        baseline = skeleton.risks("error")[0] if judge.folds > 1 else evidence.baseline
        score = selection.scored(evidence.risks[at], baseline, regression, judge.name)
    step = f"cost-complexity pruning, {reasons[0] if reasons else 'alpha 0'}"
    least_risk = evidence.risks.min() if evidence else np.inf
    return Choice(kept, step, alpha or 0.0, selection.curve(path, evidence, at), score, least_risk)


def reduced_error(skeleton: Skeleton, held: Totals, name: str) -> Choice:
    """Quinlan's: a split stays only if its subtree does better on the held-out rows."""
    errors = held.errors(skeleton.answers)
    return Choice(skeleton.cheapest(errors, 1e-12 * errors), f"reduced-error pruning on {name}")


def collapsed(skeleton: Skeleton) -> Skeleton:
    """Without the subtrees that correct no training row."""
    errors = skeleton.risks("error") * skeleton.at_roots(skeleton.totals.rows)
    return skeleton.within(skeleton.cheapest(errors, estimates.COLLAPSE_SLACK))


def pessimistic(skeleton: Skeleton, confidence: float | None) -> Choice:
    """C4.5's, without subtree raising: compare upper confidence limits of the errors."""
    totals = skeleton.totals
    # Weights are scaled to count as rows, whatever their unit.
    scale = skeleton.at_roots(totals.rows) / skeleton.root_weights
    counts, errors = totals.weight * scale, totals.errors(skeleton.answers) * scale
    limits = np.empty(len(errors))
    certainty = estimates.certainty(confidence or CONFIDENCE)
    jit.kernels(estimates, len(errors)).upper_limits(counts, errors, certainty, limits)
    return Choice(
        collapsed(skeleton).cheapest(limits, estimates.SLACK), pessimistic_step(confidence)
    )


def pessimistic_step(confidence: float | None) -> str:
    return f"pessimistic pruning, confidence {confidence or CONFIDENCE:g}"
