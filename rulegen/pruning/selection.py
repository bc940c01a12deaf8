"""Choosing a tree on the cost-complexity path from how trees like it do on rows held out."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from rulegen.ir.origin import CurvePoint, Score
from rulegen.pruning.cost_complexity import Path
from rulegen.pruning.skeleton import Skeleton
from rulegen.pruning.totals import Floats, Ints, Totals

# How far from the best score a smaller tree may be. Regression defaults to "best": squared errors
# vary so much between folds that any share of a standard error prunes too hard.
_STANDARD_ERRORS = {"best": 0.0, "default": 0.75, "1se": 1.0}
_MOST_POINTS = 120


class Trial(NamedTuple):
    """Trees with the labels held out from them. `trees` has each node's root."""

    skeleton: Skeleton
    held: Totals
    trees: Ints


class Evidence(NamedTuple):
    """`errors[fold, tree of the path]` on the fold's `weights`; `baseline` is a lone leaf's."""

    errors: Floats
    weights: Floats
    baseline: float

    @property
    def risks(self) -> Floats:
        risks: Floats = self.errors.sum(0) / self.weights.sum()
        return risks


def gather(trials: Iterable[Trial], risk: str, alphas: Floats) -> Evidence:
    """Each trial's trees pruned at each alpha, from one sweep a trial."""
    errors, weights, baseline = [], [], 0.0
    for skeleton, held, trees in trials:
        mistakes, roots = held.errors(skeleton.answers), skeleton.parents < 0
        errors.append(Path(skeleton, risk).sum_over_leaves(mistakes, alphas, trees))
        weights.append(held.weight[roots])
        baseline += mistakes[roots].sum()
    weight = np.concatenate(weights)
    scored = weight > 0
    return Evidence(np.concatenate(errors)[scored], weight[scored], baseline / weight.sum())


def choose(path: Path, evidence: Evidence, select: str | None, folds: int) -> int:
    """The position on the path. Of trees that do equally well, the smallest."""
    fold_risks = evidence.errors / evidence.weights[:, None]
    if select == "mean":
        mean = np.mean([path.alphas[_last_within(risks, 0)] for risks in fold_risks])
        return path.position(float(mean))
    errors = _STANDARD_ERRORS[select or ("best" if path.skeleton.totals.regression else "default")]
    at_best = fold_risks[:, _last_within(evidence.risks, 0)]
    standard_error = at_best.std(ddof=1) / folds**0.5 if len(at_best) > 1 else 0
    return _last_within(evidence.risks, errors * standard_error)


def _last_within(risks: Floats, margin: float) -> int:
    return int(np.flatnonzero(risks <= risks.min() + margin + 1e-12 * risks.max())[-1])


def as_score(risk: float, regression: bool) -> float:
    """RMSE or accuracy."""
    return float(risk**0.5 if regression else 1 - risk)


def scored(risk: float, baseline: float, regression: bool, method: str) -> Score:
    metric = "RMSE" if regression else "accuracy"
    return Score(metric, method, as_score(risk, regression), as_score(baseline, regression))


def curve(path: Path, evidence: Evidence | None, chosen: int) -> tuple[CurvePoint, ...]:
    """The path's scores, thinned evenly in the logarithm of size when it is long."""
    count, regression = len(path.alphas), path.skeleton.totals.regression
    shown = np.arange(count)
    if count > _MOST_POINTS:
        sizes = np.geomspace(path.leaves[0], path.leaves[-1], _MOST_POINTS).round()
        shown = np.union1d(np.searchsorted(-path.leaves, -sizes), [chosen])
    training = path.along(path.skeleton.risks("error"))
    held = None if evidence is None else evidence.risks
    return tuple(
        CurvePoint(
            float(path.alphas[at]),
            int(path.leaves[at]),
            as_score(training[at], regression),
            None if held is None else as_score(held[at], regression),
        )
        for at in shown.tolist()
    )
