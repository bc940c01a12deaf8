"""The objects around an estimator: pipelines, searches, thresholds, calibration and target maps."""

import math
from collections.abc import Callable, Sequence
from copy import copy
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from rulegen.errors import RulegenError
from rulegen.frontends.fitted.ensemble import require_fitted
from rulegen.frontends.fitted.folding import FloatType
from rulegen.ir.links import link_of
from rulegen.ir.model import LIKELIEST_CLASS, Calibrator, Decision, Model
from rulegen.ir.outputs import decide, probabilities
from rulegen.ir.tree import Cover, Node, Stats, Tree, Vector, constant_tree
from rulegen.ir.values import after, before

# Calibrated probabilities that are further than this from the library's are always refused.
_MOST_SLACK = 0.01


class Member(NamedTuple):
    """An estimator, and the steps that come before it."""

    steps: list[Any]
    estimator: Any


class Unwrapped(NamedTuple):
    """`combine` makes one model from those of the members. Only calibration has several."""

    members: list[Member]
    combine: Callable[[Sequence[Model]], Model]
    calibration_folds: Sequence[Any] = ()
    is_resampled: bool = False


def kind_of(fitted: object) -> str:
    """Its package and exact class. A subclass from elsewhere may predict in a way of its own."""
    return f"{type(fitted).__module__.partition('.')[0]}.{type(fitted).__name__}"


def pipeline_steps(fitted: Any) -> list[Any] | None:
    """A pipeline's steps, without the samplers, which do nothing at prediction."""
    if kind_of(fitted) not in ("sklearn.Pipeline", "imblearn.Pipeline"):
        return None
    return [step for _, step in fitted.steps if not hasattr(step, "fit_resample")]


def unwrap(fitted: Any, steps: Sequence[Any] = ()) -> Unwrapped:
    kind, folds = kind_of(fitted), []
    if inner := pipeline_steps(fitted):
        found = unwrap(inner[-1], [*steps, *inner[:-1]])
        return found._replace(is_resampled=found.is_resampled or len(inner) < len(fitted.steps))
    if kind.endswith("SearchCV"):
        if not hasattr(fitted, "best_estimator_"):
            raise RulegenError(
                f"This {type(fitted).__name__} holds no fitted model. Fit it with refit=True."
            )
        return unwrap(fitted.best_estimator_, steps)
    if kind == "sklearn.FrozenEstimator":
        return unwrap(fitted.estimator, steps)
    if kind == "sklearn.FixedThresholdClassifier":
        held, change = [getattr(fitted, "estimator_", fitted.estimator)], _with_threshold
    elif kind == "sklearn.TunedThresholdClassifierCV":
        held, change = [_fitted_part(fitted, "estimator_")], _with_threshold
    elif kind == "sklearn.TransformedTargetRegressor":
        held, change = [_fitted_part(fitted, "regressor_")], _with_target_transform
    elif kind == "sklearn.CalibratedClassifierCV":
        folds = _fitted_part(fitted, "calibrated_classifiers_")
        held, change = [fold.estimator for fold in folds], _calibrated
    else:
        return Unwrapped([Member([*steps], fitted)], lambda models: models[0])
    parts = [unwrap(each, steps) for each in held]

    def combine(models: Sequence[Model]) -> Model:
        remaining = iter(models)
        inner = [part.combine([next(remaining) for _ in part.members]) for part in parts]
        return change(fitted, inner).with_step(f"with its {type(fitted).__name__}")

    members = [member for part in parts for member in part.members]
    folds = [*folds, *(fold for part in parts for fold in part.calibration_folds)]
    return Unwrapped(members, combine, folds, parts[0].is_resampled)


def _fitted_part(wrapper: Any, attribute: str) -> Any:
    require_fitted(wrapper, hasattr(wrapper, attribute))
    return getattr(wrapper, attribute)


def _with_threshold(wrapper: Any, models: Sequence[Model]) -> Model:
    """The positive class wins at the threshold or above it. In a Decision, only above it."""
    [model] = models
    estimator = getattr(wrapper, "estimator_", wrapper.estimator)
    method = wrapper.response_method
    on_margin = method == "decision_function" or not hasattr(estimator, "predict_proba")
    if hasattr(wrapper, "best_threshold_"):
        threshold, label = wrapper.best_threshold_, wrapper._curve_scorer._get_pos_label()
    else:
        threshold, label = wrapper.threshold, wrapper.pos_label
    if isinstance(threshold, str):
        threshold = 0.0 if on_margin else 0.5
    threshold = float(threshold)
    if on_margin:
        threshold = (1 + math.tanh(threshold * model.score_scale / 2)) / 2
    elif model.is_additive and model.link == "identity":
        threshold = _as_scaled(threshold, model.score_scale)
    if len(model.classes) != 2 or not 0 < threshold <= 1:
        raise RulegenError(
            f"This {type(wrapper).__name__} does not choose between two classes: it has "
            f"{len(model.classes)}, and a threshold of {threshold:g}. Set one between 0 and 1."
        )
    positive = model.classes[1 if label is None else model.classes.index(label)]
    return _decided(model.replace(decision=Decision(positive, before(threshold))))


def _as_scaled(threshold: float, scale: float) -> float:
    """A forest divides its sum by the number of trees, and rules multiply it by the inverse."""
    count = round(1 / scale)
    least = threshold * count
    while least > 0 and before(least) / count >= threshold:
        least = before(least)
    while least / count < threshold:
        least = after(least)
    return least * scale


def _decided(model: Model) -> Model:
    """A single tree holds its labels in its nodes."""
    if model.is_additive:
        return model
    nodes = model.tree.nodes
    return model.with_nodes(
        replace(node, answer=decide(model, probabilities(model, node) or ())) for node in nodes
    )


def _with_target_transform(wrapper: Any, models: Sequence[Model]) -> Model:
    [model], transformer = models, wrapper.transformer_
    if not model.is_additive:
        # Means and impurities are on the transformed scale, so they are left out.
        nodes = model.tree.nodes
        answers = np.array([[node.answer] for node in nodes])
        values = np.asarray(transformer.inverse_transform(answers), float).ravel().tolist()
        changed = (Node(node.conditions, value) for node, value in zip(nodes, values))
        return model.with_nodes(changed, criterion=None)
    for step in reversed(pipeline_steps(transformer) or [transformer]):
        model = _with_inverse(model, step)
    return model


def _with_inverse(model: Model, transformer: Any) -> Model:
    """The additive model, followed by a transformer's `inverse_transform`."""
    kind, function = kind_of(transformer), getattr(transformer, "inverse_func", None)
    is_function = kind == "sklearn.FunctionTransformer" and not transformer.inv_kw_args
    if is_function and function is None:
        return model
    if model.link == "identity" and is_function and function in (np.exp, np.expm1):
        return model.replace(link="exp" if function is np.exp else "expm1")
    linear = ("StandardScaler", "MinMaxScaler", "MaxAbsScaler", "RobustScaler")
    if model.link == "identity" and kind.removeprefix("sklearn.") in linear:
        # A wide step, so that a large intercept does not round the slope.
        zero, far = np.ravel(transformer.inverse_transform([[0.0], [2.0**60]])).tolist()
        return _affine(model, (far - zero) / 2**60, zero)
    name = getattr(function, "__name__", type(transformer).__name__)
    raise RulegenError(
        f"A TransformedTargetRegressor that ends in {name} cannot be imported around this "
        "ensemble. Use np.exp, np.expm1 or a linear scaler, and a loss with no link of its own."
    )


def _affine(model: Model, slope: float, intercept: float) -> Model:
    """The additive model whose margins are `slope * margin + intercept`."""
    scale = slope * model.score_scale
    if not scale:
        constant = constant_tree((0.0,) * len(model.base_score))
        base = (intercept,) * len(model.base_score)
        return model.replace(trees=(constant,), base_score=base, score_offset=0.0, score_scale=1.0)
    return model.replace(score_offset=model.score_offset - intercept / scale, score_scale=scale)


def _with_scores(tree: Tree, change: Callable[[Node], Vector]) -> Tree:
    return Tree(
        tuple(
            Node(n.conditions, input=n.input)
            if n.conditions
            else Node(scores=change(n), cover=n.cover or _cover_of(n.stats))
            for n in tree.nodes
        )
    )


def _cover_of(stats: Stats | None) -> Cover | None:
    return None if stats is None else Cover(sum(stats.weights), stats.rows)


def calibration_slack(folds: Sequence[Any], inner: Model, float_type: FloatType) -> float:
    """How far a calibrated probability may be from the rules', where a boosted one is near 0 or 1.

    Before scikit-learn takes its logarithm, it rounds that probability and keeps it from 0 and 1.
    The rules work from the scores, which lose nothing.
    """
    if not link_of(inner).of_logits:
        return 0.0
    floor, slacks = max(float(np.finfo(float_type).eps), 1e-12), [0.0]
    for fold in folds:
        for each in fold.calibrators:
            if fold.method == "temperature":
                slacks.append(len(inner.classes) * floor ** min(float(each.beta_), 1))
            elif fold.method == "sigmoid" and _calibrates_log_odds():
                slacks.append(math.exp(min(abs(each.b_), 5)) * floor ** min(abs(each.a_), 1))
    return min(max(slacks), _MOST_SLACK)


def _calibrates_log_odds() -> bool:
    """From 1.10, calibration prefers predict_proba, and a sigmoid is given its log-odds."""
    from sklearn import calibration

    return hasattr(calibration, "_ensure_logits")


def _calibrated(wrapper: Any, models: Sequence[Model]) -> Model:
    """The mean of each fold's calibrated probabilities."""
    folds = wrapper.calibrated_classifiers_
    if any(model.classes != tuple(wrapper.classes_) for model in models):
        raise RulegenError(
            "A fold of this CalibratedClassifierCV lacks a class. Fit it with stratified folds."
        )
    if not models[0].is_additive:
        trees = [*map(_calibrated_tree, folds, models)]
        if len(trees) == 1:
            return _decided(trees[0].replace(decision=LIKELIEST_CLASS))
        return models[0].replace(
            trees=tuple(_with_scores(t.tree, lambda n: n.probabilities or ()) for t in trees),
            base_score=(0.0,) * len(models[0].classes),
            score_scale=1 / len(trees),
            criterion=None,
            decision=LIKELIEST_CLASS,
        )
    return _calibrated_ensembles(folds, models)


def _calibrated_ensembles(folds: Sequence[Any], models: Sequence[Model]) -> Model:
    """Each fold's trees add to scores of their own, which have that fold's calibrators."""
    first = models[0].replace(decision=LIKELIEST_CLASS)
    on_margin = hasattr(folds[0].estimator, "decision_function") and not _calibrates_log_odds()
    if len(folds) == 1 and folds[0].method == "temperature" and first.link == "softmax":
        return _affine(first, float(folds[0].calibrators[0].beta_), 0.0)
    if any(model.link == "calibrated" for model in models):
        raise RulegenError(
            "This CalibratedClassifierCV holds a model that is calibrated already, which cannot be "
            "imported. Calibrate it once."
        )
    if first.link == "softmax" and len(first.classes) == 2:
        raise RulegenError(
            "A CalibratedClassifierCV around a softmax of two classes cannot be imported. "
            "Fit the model with a logistic objective."
        )
    width = len(first.classes) if len(first.classes) > 2 else 1
    trees, base, calibrators = [], [], []
    for number, (fold, model) in enumerate(zip(folds, models)):
        scale, own = _calibrators(fold, model, on_margin)
        calibrators += own
        base += [(score - model.score_offset) * scale for score in model.base_score[-width:]]
        earlier, later = ((0.0,) * width * count for count in (number, len(folds) - number - 1))
        place = partial(_placed, earlier, later, width, scale)
        trees += [_with_scores(tree, place) for tree in model.trees]
    only = calibrators[0]
    # A forest's log-odds need its mean. It is divided last, so that a unanimous vote gives 1.
    scale = first.score_scale if only.least_odds and not only.logistic else 1.0
    joined = first.replace(
        trees=tuple(trees), base_score=tuple(base), score_offset=0.0, score_scale=scale
    )
    if len(calibrators) == 1 and not (only.knots or only.logistic or only.least_odds):
        return _affine(joined.replace(link="logistic"), only.slope, only.intercept)
    return joined.replace(link="calibrated", calibrators=tuple(calibrators))


def _placed(earlier: Vector, later: Vector, width: int, scale: float, leaf: Node) -> Vector:
    return (*earlier, *[score * scale for score in (leaf.scores or ())[-width:]], *later)


def _calibrators(fold: Any, model: Model, on_margin: bool) -> tuple[float, list[Calibrator]]:
    """What the fold's scores are multiplied by, and then a calibrator for each."""
    is_forest = model.link == "identity"
    logistic = not (is_forest or on_margin)
    # A decision function is the plain sum. Log-odds need the model's scale.
    scale = model.score_scale if logistic else 1.0
    if fold.method == "sigmoid" and _calibrates_log_odds():
        # Between two classes, a boosted model's margin is the log-odds already.
        is_margin = logistic and len(model.classes) == 2
        least = 0.0 if is_margin else float(np.finfo(_probability_type(fold)).eps)
        plain = (_calibrator(each, logistic and not is_margin, 1) for each in fold.calibrators)
        return scale, [replace(each, least_odds=least) for each in plain]
    if fold.method != "temperature":
        count = round(1 / model.score_scale) if is_forest else 1
        return scale, [_calibrator(each, logistic, count) for each in fold.calibrators]
    if is_forest:
        raise RulegenError(
            "Temperature scaling of a forest cannot be imported. Use sigmoid or isotonic."
        )
    beta = float(fold.calibrators[0].beta_)
    if model.link == "softmax":
        unchanged = Calibrator(logistic=True, knots=((0.0, 0.0), (1.0, 1.0)))
        return scale * beta, [unchanged] * len(model.classes)
    # A decision function s is scaled as the two logits -s and s.
    return scale, [Calibrator(slope=beta * (2 if on_margin else 1))]


def _probability_type(fold: Any) -> FloatType:
    [member, *_] = unwrap(fold.estimator).members
    return np.float32 if kind_of(member.estimator).startswith("xgboost.") else np.float64


def _calibrator(fitted: Any, logistic: bool, count: int) -> Calibrator:
    """`count` is a forest's number of trees, by which its score is larger than its probability."""
    if hasattr(fitted, "a_"):
        return Calibrator(logistic, slope=-float(fitted.a_) / count, intercept=-float(fitted.b_))
    # A whole number of trees must land exactly on its knot.
    xs = [
        float(round(x * count)) if round(x * count) / count == x else x * count
        for x in fitted.X_thresholds_.tolist()
    ]
    return Calibrator(logistic, tuple(dict(zip(xs, fitted.y_thresholds_.tolist())).items()))


class _Responses:
    """Stands in for a fold's tree, so that scikit-learn itself calibrates each node's shares."""

    def __init__(self, estimator: Any) -> None:
        self.estimator, self.classes_ = estimator, estimator.classes_

    def __sklearn_tags__(self) -> Any:
        return self.estimator.__sklearn_tags__()

    def predict_proba(self, shares: NDArray[np.float64]) -> NDArray[np.float64]:
        return shares


def _calibrated_tree(fold: Any, model: Model) -> Model:
    nodes, stand_in = model.tree.nodes, copy(fold)
    stand_in.estimator = _Responses(fold.estimator)
    shares = stand_in.predict_proba(np.array([probabilities(model, node) for node in nodes]))
    return model.with_nodes(
        replace(node, probabilities=tuple(each)) for node, each in zip(nodes, shares.tolist())
    )
