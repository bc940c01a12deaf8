"""Read XGBoost's JSON model, from a file or a fitted object.

XGBoost rounds each value to float32, and sends it left if it is under the threshold, or if it is
not among a categorical split's codes. It adds the leaves in float32.
"""

import json
import math
import re
from collections.abc import Callable, Sequence
from functools import cache
from itertools import accumulate, pairwise, repeat
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rulegen.errors import RulegenError, option
from rulegen.frontends.fitted.ensemble import (
    Ensemble,
    SourceTree,
    Test,
    below,
    boosted_head,
    float32_above,
    float32_at_least,
    for_class,
    leaf_covers,
    link_for,
    offset_note,
    require_fitted,
    rerouted,
    scored_tree,
)
from rulegen.frontends.fitted.xgboost_rows import rows_by_node
from rulegen.ir.values import NumberSet, from_spans

_LINKS: dict[str, str] = {
    "binary:logistic": "logistic",
    "reg:logistic": "expit",
    "multi:softprob": "softmax",
    "multi:softmax": "softmax",
    "reg:squarederror": "identity",
    "reg:squaredlogerror": "identity",
    "reg:pseudohubererror": "identity",
    "reg:absoluteerror": "identity",
    "reg:quantileerror": "identity",
    "count:poisson": "exp",
    "reg:gamma": "exp",
    "reg:tweedie": "exp",
}


def read_fitted(fitted: Any, rows: Any, missing: float | None = None) -> Ensemble:
    """The scikit-learn interface stops at the best iteration, and a Booster does not."""
    wrapped = hasattr(fitted, "fit")
    require_fitted(fitted, not wrapped or fitted.__sklearn_is_fitted__())
    booster = fitted.get_booster() if wrapped else fitted
    learner = json.loads(booster.save_raw("json"))["learner"]
    if wrapped:
        missing = math.nan if fitted.missing is None else fitted.missing
    return _read(learner, fitted, wrapped, missing, rows, lambda: booster)


def read_saved(content: bytes, rows: Any, missing: float | None = None) -> Ensemble:
    @cache
    def booster() -> Any:
        import xgboost

        return xgboost.Booster(model_file=bytearray(content))

    def cannot_run() -> str | None:
        """An earlier release may load a later one's file, and misread it."""
        try:
            from xgboost import __version__ as installed
        except (ImportError, ValueError):
            return "xgboost cannot be loaded"
        is_later = saved.get("version", [])[:2] > [*map(int, installed.split(".")[:2])]
        return f"a later xgboost than {installed} saved it" if is_later else None

    saved = json.loads(content)
    learner = saved["learner"]
    wrapper = learner["attributes"].get("scikit_learn")
    if wrapper and missing is None:
        missing = json.loads(wrapper).get("missing")  # Only older releases saved it.
    ensemble = _read(learner, None, bool(wrapper), missing, rows, booster)
    ensemble.cannot_run = cannot_run
    return ensemble


def _read(
    learner: dict[str, Any],
    fitted: Any,
    stops_early: bool,
    missing: float | None,
    rows: Any,
    booster: Callable[[], Any],
) -> Ensemble:
    parameters, boosting = learner["learner_model_param"], learner["gradient_booster"]
    if boosting["name"] not in ("gbtree", "dart"):
        raise RulegenError(f"XGBoost's {boosting['name']} has no trees. Use booster='gbtree'.")
    if int(parameters.get("num_target", 1)) > 1:
        raise RulegenError(
            f"This XGBoost model is multi-output: it has {parameters['num_target']} targets, and "
            "rules give one answer. Fit one model for each target."
        )
    link = link_for(learner["objective"]["name"], _LINKS, "XGBoost")
    # Either objective has the same formula, so a scikit-learn class settles which task it serves.
    wrapper = (
        type(fitted).__name__
        if hasattr(fitted, "fit")
        else learner["attributes"].get("scikit_learn", "")
    )
    if link in ("logistic", "expit") and (task := re.search("(?i)classifier|regressor", wrapper)):
        link = "logistic" if task[0].lower() == "classifier" else "expit"
    width, model = max(int(parameters["num_class"]), 1), boosting.get("gbtree", boosting)["model"]
    unknown_missing = (
        "Only NaN is taken as missing: an XGBoost booster does not record its missing= value. "
        f"Give any other with {option('missing_value')}."
    )
    notes = [unknown_missing] if missing is None else []
    marker = math.nan if missing is None else missing

    per_round = width * int(model["gbtree_model_param"].get("num_parallel_tree", 1))
    ends = model.get("iteration_indptr") or range(0, len(model["trees"]) + 1, per_round)
    rounds = len(ends) - 1
    if (best := int(learner["attributes"].get("best_iteration", rounds)) + 1) < rounds:
        if stops_early:
            rounds = best
        else:
            notes.append(
                f"The rules use all {rounds:,} rounds, as Booster.predict does. To stop at the "
                f"best iteration, import booster[:{best}], with data= if it has categories."
            )
    weights = boosting.get("weight_drop") or model.get("weight_drop") or [1.0] * ends[-1]
    as_missing = _rounding_to(marker)
    base, trees = _base_score(parameters["base_score"], link, width), []
    for n in range(ends[rounds]):
        tree, position = model["trees"][n], model["tree_info"][n]
        counts = rows_by_node(tree, learner["objective"], base if n < ends[1] else None, position)
        trees.append(_tree(tree, weights[n], position, width, as_missing, counts))

    def run(rows: Any, **options: bool) -> NDArray[Any]:
        import xgboost

        matrix = xgboost.DMatrix(rows, missing=marker, enable_categorical=True)
        result = booster().predict(matrix, iteration_range=(0, rounds), **options)
        return np.reshape(result, (rows.shape[0], -1))

    def predict(rows: Any) -> NDArray[Any]:
        if link != "softmax":
            return run(rows)
        # multi:softmax predicts labels, so the probabilities come from the margins.
        margins = run(rows, output_margin=True).astype(float)
        shares: NDArray[Any] = np.exp(margins - np.logaddexp.reduce(margins, 1, keepdims=True))
        return shares

    types = learner.get("feature_types") or ()
    categories, faults = _categories(model, types, rows)
    uncoded = [at for at, kind in enumerate(types) if kind == "c" and at not in categories]
    if link == "exp":
        remedy = (
            "For a count, multiply their answer by the exposure, and divide it by the base score "
            f"of {math.exp(base[0]):.7g}, which a base_margin replaces."
        )
        notes.append(offset_note("a base_margin", remedy))
    return Ensemble(
        "XGBoost",
        boosted_head(link, base, fitted),
        trees,
        int(parameters["num_feature"]),
        learner.get("feature_names") or None,
        categories,
        faults,
        booleans=[position for position, kind in enumerate(types) if kind == "i"],
        notes=notes,
        unsure=uncoded,
        codes_only=[at for at in uncoded if at not in faults],
        leaves=lambda rows: run(rows, pred_leaf=True).astype(np.intp),
        predict=predict,
        float_type=np.float32,
        needs_category_dtype=True,
        sparse_zeros_are_missing=True,
    )


def _base_score(text: str, link: str, width: int) -> list[float]:
    """It is saved as a probability or a mean, except for several classes."""
    saved = np.broadcast_to(np.array(json.loads(text), np.float32), width)
    with np.errstate(divide="ignore"):
        if link in ("logistic", "expit"):
            saved = -np.log(1 / saved.clip(1e-6, 1 - np.float32(1e-6)) - 1)
        elif link == "exp":
            saved = np.log(saved)
    return [float(str(score)) + 0.0 for score in saved]


def _rounding_to(number: float) -> NumberSet | None:
    """The float64 values that equal this number in float32."""
    if math.isnan(number):
        return None
    stop = float(float32_above(np.float32(number)))
    return from_spans([(float(float32_at_least(number)), None if math.isnan(stop) else stop)])


def _tree(
    tree: dict[str, Any],
    weight: float,
    position: int,
    width: int,
    as_missing: NumberSet | None,
    rows: list[int] | None,
) -> SourceTree:
    if int(tree["tree_param"].get("size_leaf_vector", 1)) > 1:
        raise RulegenError(
            "XGBoost's multi_strategy='multi_output_tree' cannot be imported. "
            "Fit the model with 'one_output_per_tree'."
        )
    left, values, inputs = tree["left_children"], tree["split_conditions"], tree["split_indices"]
    defaults, cuts = [*map(bool, tree["default_left"])], float32_at_least(values).tolist()
    tests: list[Test | None] = [
        None if child < 0 else (at, below(cut, default))
        for child, at, cut, default in zip(left, inputs, cuts, defaults, strict=True)
    ]
    parts = (tree.get(f"categories_{name}", ()) for name in ("nodes", "segments", "sizes"))
    for node, start, size in zip(*parts):
        if left[node] >= 0:
            # A code is truncated, so it stands for every number up to the next.
            codes = np.array(tree["categories"][start : start + size])
            spans = zip(float32_at_least(codes).tolist(), float32_at_least(codes + 1).tolist())
            tests[node] = inputs[node], ~from_spans(spans, not defaults[node])
    if as_missing:
        tests = [t and (t[0], rerouted(t[1], as_missing, t[1].missing)) for t in tests]
    scores = for_class([weight * value for value in values], position, width)
    hessians = [*map(float, tree.get("sum_hessian", ()))]
    covers = leaf_covers(tests, hessians, rows or repeat(None), hessians)
    return scored_tree(left, tree["right_children"], tests, scores, covers)


def _categories(
    model: dict[str, Any], types: Sequence[str], rows: Any
) -> tuple[dict[int, dict[Any, float]], dict[int, str]]:
    """Each categorical input's codes, and the inputs whose names cannot be recovered."""
    categories, faults = {}, {}
    stored = model.get("cats", {}).get("enc") or [{"values": []}] * len(types)
    for position, (kind, saved) in enumerate(zip(types, stored)):
        if kind != "c":
            continue
        column = rows.iloc[:, position] if hasattr(rows, "iloc") else None
        names = saved["values"]
        if not names:
            # Before 3.1 no names are saved, and XGBoost takes a frame's own codes.
            if column is not None and column.dtype == "category":
                names = [*column.cat.categories]
            elif column is not None and column.dtype.kind == "O":
                raise RulegenError(
                    f"This XGBoost model has no names for the categories of {column.name!r}. In "
                    "Python, give rulegen.from_booster the training frame as data=."
                )
        elif "offsets" in saved and not (names := _names(saved, column)):
            faults[position] = (
                "XGBoost may have cut short the names of the categories of {}, which are not "
                f"all ASCII. Give rows that hold every category, with {option('data')}."
            )
        if names:
            categories[position] = {name: float(code) for code, name in enumerate(names)}
    return categories, faults


def _names(saved: dict[str, list[int]], column: Any) -> list[str]:
    """From pandas, XGBoost 3.1 and 3.2 count characters where they mean bytes, and lose the end.

    So names that are not ASCII are taken from the rows, if those give the same bytes.
    """
    text, offsets = bytes(byte % 256 for byte in saved["values"]), saved["offsets"]
    if text.isascii():
        return [text[start:stop].decode() for start, stop in pairwise(offsets)]
    if column is None:
        return []
    names = [*map(str, column.astype("category").cat.categories)]
    encoded = [name.encode() for name in names]
    counted = [[0, *accumulate(map(len, each))] for each in (names, encoded)]
    return names if offsets in counted and b"".join(encoded).startswith(text) else []
