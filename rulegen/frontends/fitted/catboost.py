"""Read CatBoost's JSON model, from a file or a fitted object.

CatBoost rounds each value to float32, and sends it right if it is over the border, or if its hash
is the one that a one-hot split names.
"""

import json
import re
import tempfile
from collections.abc import Callable, Iterator
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rulegen.errors import RulegenError, option
from rulegen.frontends.fitted.ensemble import (
    Ensemble,
    SourceTree,
    Test,
    additive_head,
    below,
    boosted_head,
    float32_above,
    link_for,
    offset_note,
    require_fitted,
    scored_tree,
)
from rulegen.frontends.fitted.saved_files import catboost_json
from rulegen.ir.model import Decision
from rulegen.ir.tree import Cover
from rulegen.ir.values import points

_LINKS: dict[str, str] = {
    "Logloss": "logistic",
    "CrossEntropy": "logistic",
    "MultiClass": "softmax",
    "RMSE": "identity",
    "MAE": "identity",
    "MAPE": "identity",
    "Quantile": "identity",
    "Expectile": "identity",
    "Huber": "identity",
    "LogCosh": "identity",
    "Lq": "identity",
    "Poisson": "exp",
    "Tweedie": "exp",
}
_LABEL_TYPES: dict[str, Callable[[Any], Any]] = {"Integer": int, "Float": float}
_WHOLE_NUMBER = re.compile(r"0|-?[1-9]\d*")


def read_fitted(fitted: Any, rows: Any) -> Ensemble:
    require_fitted(fitted, fitted.is_fitted())
    if fitted.get_text_feature_indices() or fitted.get_embedding_feature_indices():
        raise RulegenError(
            "CatBoost's text and embedding features cannot be imported. Fit it without them."
        )
    saved, width = json.loads(catboost_json(fitted)), fitted.n_features_in_ or 0
    ensemble = _read(saved, rows, lambda: fitted, width)
    if type(fitted).__name__ == "CatBoost" and not ensemble.head.classes:
        # Its predict gives the sum. Only a CatBoostRegressor's goes on to take the exponential.
        if ensemble.head.link == "exp":
            ensemble.notes = [
                "The rules give the logarithm of the mean, as CatBoost.predict does. For the mean "
                "itself, import a CatBoostRegressor or the saved file."
            ]
        ensemble.head, ensemble.predict = ensemble.head.replace(link="identity"), fitted.predict
    return ensemble


def read_saved(content: bytes, rows: Any) -> Ensemble:
    @cache
    def loaded() -> Any:
        import catboost

        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "model.json").write_bytes(content)
            return catboost.CatBoost().load_model(f"{folder}/model.json", format="json")

    return _read(json.loads(content), rows, loaded)


def _read(saved: dict[str, Any], rows: Any, fitted: Callable[[], Any], width: int = 0) -> Ensemble:
    about, features = saved["model_info"], saved["features_info"]
    if features.get("ctrs"):
        raise RulegenError(
            "CatBoost's target statistics (CTRs) for categories cannot be imported. Fit it with "
            "one_hot_max_size at least as large as any column's number of categories."
        )
    # A sum of models has no parameters.
    loss = about.get("params", {}).get("loss_function", {}).get("type", "unknown")
    link = link_for(loss, _LINKS, "CatBoost")
    scale, bias = saved.get("scale_and_bias", (1, 0))
    base = bias if isinstance(bias, list) else [bias]
    numeric, categorical = (
        {each["feature_index"]: each for each in features.get(key) or ()}
        for key in ("float_features", "categorical_features")
    )

    @cache
    def numeric_test(index: int, border: float) -> Test:
        feature = numeric[index]
        cut = float(float32_above(np.float32(border)))
        missing_right = feature["has_nans"] and feature["nan_value_treatment"] == "AsTrue"
        return feature["flat_feature_index"], below(cut, not missing_right)

    def test(split: dict[str, Any]) -> Test:
        if split["split_type"] == "FloatFeature":
            return numeric_test(split["float_feature_index"], split["border"])
        if split["split_type"] != "OneHotFeature":
            raise RulegenError(
                f"CatBoost's {split['split_type']} splits cannot be imported. "
                "Fit it with only numeric and one-hot features."
            )
        position = categorical[split["cat_feature_index"]]["flat_feature_index"]
        return position, ~points([float(split["value"] % 2**32)])

    symmetric = "oblivious_trees" in saved
    if symmetric:
        trees = [_symmetric(tree, test, scale, len(base)) for tree in saved["oblivious_trees"]]
    else:
        trees = [_asymmetric(tree, test, scale) for tree in saved["trees"]]

    classes = boosted_head(link, base, None).classes
    labels = about.get("class_params", {}) if classes else {}
    if max(len(labels.get("class_names", ())), labels.get("classes_count", 0)) > len(classes):
        raise RulegenError(
            "This CatBoost model names classes that it was not trained on. "
            "Fit it without classes_count and class_names."
        )
    if labels.get("class_names"):
        convert = _LABEL_TYPES.get(labels["class_label_type"], lambda label: label)
        classes = tuple(map(convert, labels["class_names"]))
    head = additive_head(link, base, classes)
    threshold = float(about.get("binclass_probability_threshold", 0.5))
    if link == "logistic" and threshold != 0.5:
        # At 0 or 1, one class wins unless its probability is too small for a float to hold.
        positive, least = (classes[1], threshold) if threshold < 1 else (classes[0], 0.0)
        head = head.replace(decision=Decision(positive, max(least, 1e-300)))

    def predict(rows: Any) -> NDArray[Any]:
        kind = {"identity": "RawFormulaVal", "exp": "Exponent"}.get(link, "Probability")
        result: NDArray[Any] = fitted().predict(rows, prediction_type=kind)
        return result

    def leaves(rows: Any) -> NDArray[Any]:
        found = fitted().calc_leaf_indexes(rows).astype(int)
        return np.asarray(found + [len(tree.tests) // 2 for tree in trees])

    # After `drop_unused_features` the inputs keep their positions, with gaps between them.
    kept = {
        each["flat_feature_index"]: each.get("feature_id", "")
        for each in (*numeric.values(), *categorical.values())
    }
    inputs = range(max(width, max(kept, default=-1) + 1))
    names = [kept.get(position, f"dropped column {position}") for position in inputs]
    unnamed = all(name in ("", str(position)) for position, name in kept.items())
    ensemble = Ensemble("CatBoost", head, trees, len(inputs), None if unnamed else names)
    class_weights = about["params"].get("data_processing_options", {}).get("class_weights")
    ensemble.counts_by_label = len({*(class_weights or ())}) > 1
    ensemble.dropped = [position for position in inputs if position not in kept]
    if link == "exp":
        remedy = "For a count, multiply their answer by the exposure."
        ensemble.notes = [offset_note("a baseline", remedy)]
    ensemble.categories, ensemble.faults = _categories(features, rows, fitted)
    ensemble.predict, ensemble.leaves = predict, leaves if symmetric else None
    ensemble.lists_every_category = rows is not None
    ensemble.unsure = [each["flat_feature_index"] for each in categorical.values()]
    return ensemble


def _cover(weight: float) -> Cover:
    """Rows that have weights seldom add up to a whole number."""
    return Cover(float(weight), None if weight % 1 else int(weight))


def _symmetric(
    tree: dict[str, Any], test: Callable[[Any], Test], scale: float, width: int
) -> SourceTree:
    """Split i sets bit i of the leaf's number, so with the last at the root they are in order."""
    tests: list[Test | None] = []
    for depth, split in enumerate(reversed(tree["splits"] or ())):
        tests += [test(split)] * 2**depth
    splits, values = len(tests), [float(scale * value) for value in tree["leaf_values"]]
    scores = [()] * splits + [*zip(*(values[start::width] for start in range(width)))]
    left, right = range(1, 2 * splits, 2), range(2, 2 * splits + 1, 2)
    covers = [None] * splits + [*map(_cover, tree.get("leaf_weights") or ())]
    return scored_tree(left, right, tests + [None] * (splits + 1), scores, covers)


def _asymmetric(root: dict[str, Any], test: Callable[[Any], Test], scale: float) -> SourceTree:
    nodes, left, tests, scores = [root], [], [], []
    for node in nodes:
        left.append(len(nodes))
        tests.append(test(node["split"]) if "split" in node else None)
        if "split" in node:
            nodes += node["left"], node["right"]
        value: Any = [] if "split" in node else node["value"]
        scores.append(tuple(float(scale * x) for x in (value if type(value) is list else [value])))
    covers = [_cover(node["weight"]) if "weight" in node else None for node in nodes]
    return scored_tree(left, [child + 1 for child in left], tests, scores, covers)


def _categories(
    features: dict[str, Any], rows: Any, fitted: Callable[[], Any]
) -> tuple[dict[int, dict[Any, float]], dict[int, str]]:
    """The model holds only hashes. Their names are saved with it if it is given a pool of rows."""
    inputs = features.get("categorical_features") or ()
    positions = [each["flat_feature_index"] for each in inputs]
    known = features.get("cat_features_hash") or []
    if positions and rows is not None and find_spec("catboost"):
        import catboost

        try:
            pool = catboost.Pool(rows, cat_features=positions)
        except catboost.CatBoostError as error:
            raise RulegenError(
                f"CatBoost fails on these rows ({error}). Give rows that it can predict."
            ) from None
        exported = json.loads(catboost_json(fitted(), pool))["features_info"]
        known = known + exported.get("cat_features_hash", [])
    names = {each["hash"] % 2**32: each["value"] for each in known}
    categories, faults = {}, {}
    for position, each in zip(positions, inputs):
        hashes = [value % 2**32 for value in each.get("values") or ()]
        if not names.keys() >= {*hashes}:
            faults[position] = (
                "CatBoost keeps only hashes of the categories of {}. Give rows that hold every "
                f"category with {option('data')}, with catboost installed; or save the model with "
                "pool=."
            )
        elif hashes or rows is not None:
            codes = {names[value]: float(value) for value in hashes}
            categories[position] = dict(_typed(codes, rows, position))
    return categories, faults


def _typed(codes: dict[str, float], rows: Any, position: int) -> Iterator[tuple[Any, float]]:
    """CatBoost hashes a value's text. The rows show what type it had, and what else was seen."""
    if rows is None:
        whole = all(map(_WHOLE_NUMBER.fullmatch, codes))
        yield from ((int(name) if whole else name, code) for name, code in codes.items())
        return
    import pandas as pd

    seen = pd.DataFrame(rows).iloc[:, position].dropna().drop_duplicates().tolist()
    by_text = {str(int(value) if isinstance(value, bool) else value): value for value in seen}
    whole = not any(isinstance(value, str) for value in seen)
    for name in sorted({*by_text, *codes}):
        fallback = int(name) if whole and _WHOLE_NUMBER.fullmatch(name) else name
        yield by_text.get(name, fallback), codes.get(name, -1.0)
