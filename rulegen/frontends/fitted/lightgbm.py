"""Read LightGBM's text model or its JSON dump, from a file or a fitted object.

LightGBM compares in float64, and sends a value left if it is at most the threshold, or if it is
among a categorical split's codes.
"""

import json
import re
from collections.abc import Callable, Iterable, Sequence
from functools import cache, lru_cache
from itertools import chain, repeat
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rulegen.errors import RulegenError, option
from rulegen.frontends.fitted.ensemble import (
    Ensemble,
    SourceTree,
    Test,
    boosted_head,
    codes_in,
    for_class,
    link_for,
    offset_note,
    require_fitted,
    rerouted,
    scored_tree,
)
from rulegen.ir.tree import Cover
from rulegen.ir.values import NumberSet, after, compare, from_spans

_LINKS: dict[str, str] = {
    "binary": "logistic",
    "cross_entropy": "logistic",
    "multiclass": "softmax",
    "regression": "identity",
    "regression_l1": "identity",
    "huber": "identity",
    "fair": "identity",
    "quantile": "identity",
    "mape": "identity",
    "poisson": "exp",
    "gamma": "exp",
    "tweedie": "exp",
}
# Any number this close to zero is read as zero.
_TINY = float(np.float32(1e-35))
_ZEROS = from_spans([(-_TINY, after(_TINY))])
_STARTING_FROM_THE_MEAN = ("binary", "cross_entropy", "regression", "poisson", "gamma", "tweedie")
_WHOLE_IN_FLOAT32 = 2**24
# The bits of a split's `decision_type`.
_CATEGORICAL, _DEFAULT_LEFT, _ZERO_IS_MISSING, _NAN_IS_MISSING = 1, 2, 4, 8
_MISSING_TYPES = {"None": 0, "Zero": _ZERO_IS_MISSING, "NaN": _NAN_IS_MISSING}
_LINEAR = "LightGBM's linear_tree has formulas in its leaves. Fit the model without linear_tree."


class _Input(NamedTuple):
    """The range of a column in training; None if it was constant."""

    categorical: bool
    bounds: tuple[float, float] | None


class _Parsed(NamedTuple):
    """A model in either format. Their headers have the same keys."""

    header: dict[str, Any]
    names: list[str]
    inputs: list[_Input]
    pandas_categories: list[list[Any]]
    trees: list[SourceTree]
    has_offset: bool | None = None
    counts_by_label: bool = False


def read_fitted(fitted: Any, rows: Any) -> Ensemble:
    """Like `predict`, the text stops at the best iteration."""
    wrapped = hasattr(fitted, "fit")
    require_fitted(fitted, not wrapped or fitted.__sklearn_is_fitted__())
    if wrapped and fitted.get_params().get("pred_early_stop"):
        raise RulegenError("LightGBM's pred_early_stop skips trees. Set it to False.")
    booster = fitted.booster_ if wrapped else fitted
    return _read(_parse_text(booster.model_to_string()), fitted, rows, lambda: booster)


def read_saved(content: bytes, rows: Any) -> Ensemble:
    text = content.decode("utf-8-sig").replace("\r\n", "\n")

    @cache
    def booster() -> Any:
        import lightgbm

        # Given the sizes, it reads the trees in threads, where an error ends the process.
        return lightgbm.Booster(model_str=re.sub(r"\ntree_sizes=.*", "", text))

    if text.startswith("tree"):
        return _read(_parse_text(text), None, rows, booster)
    # LightGBM cannot load its own dump.
    return _read(_parse_dump(json.loads(text)), None, rows, None)


def _read(parsed: _Parsed, fitted: Any, rows: Any, booster: Callable[[], Any] | None) -> Ensemble:
    header, names, inputs, pandas_categories, trees, has_offset, counts_by_label = parsed
    objective, *settings = header.get("objective", "custom").split()
    link = link_for(objective, _LINKS, "LightGBM")
    if "sqrt" in settings:
        raise RulegenError("LightGBM's reg_sqrt cannot be imported. Fit the model without it.")
    width = _width(header)
    scale = float(dict(setting.split(":") for setting in settings).get("sigmoid", 1))
    if header.get("average_output", False) is not False:
        scale /= len(trees) // width

    positions, unsure = _category_columns(inputs, pandas_categories, rows)
    fault = (
        "LightGBM does not record which columns were pandas categories, and {} may be one. "
        f"Give rows with {option('data')}; in Python, the training frame."
    )
    ensemble = Ensemble(
        "LightGBM",
        boosted_head(link, [0.0] * width, fitted, scale),
        trees,
        len(names),
        None if names == [f"Column_{n}" for n in range(len(names))] else names,
        {
            position: {name: float(code) for code, name in enumerate(known)}
            for position, known in zip(positions, pandas_categories)
        },
        dict.fromkeys(unsure, fault),
        # Only a frame's types prove which columns the lists of categories belong to.
        unsure=unsure or positions,
        counts_by_label=counts_by_label,
        needs_category_dtype=True,
        underscores_for_spaces=True,
    )
    _note_rounding(ensemble, inputs)
    remedy = "For a count, multiply their answer by the exposure."
    if has_offset:
        ensemble.warnings = [
            "It was fitted with an init_score, which LightGBM does not save. Like its predict, the "
            "rules leave that offset out. "
            + (remedy if link == "exp" else f"Add it to the result of {option('output', 'score')}.")
        ]
    elif link == "exp" and has_offset is None:
        ensemble.notes = [offset_note("an init_score", remedy)]

    def leaves(rows: Any) -> NDArray[Any]:
        assert booster
        found = booster().predict(rows, pred_leaf=True).reshape(rows.shape[0], -1)
        return np.asarray(found + [len(tree.tests) // 2 for tree in trees])

    if booster:
        ensemble.leaves, ensemble.predict = leaves, lambda rows: booster().predict(rows)
    else:
        ensemble.cannot_run = lambda: "a dump cannot be run"
    return ensemble


def _width(header: dict[str, Any]) -> int:
    """The number of scores. The oldest files give only the number of classes."""
    return int(header.get("num_tree_per_iteration") or header["num_class"])


def _note_rounding(ensemble: Ensemble, inputs: Sequence[_Input]) -> None:
    """LightGBM rounds an array of integers to float32, in fitting and predicting, and no frame.

    The model does not record that. But it then has no names, every column's range is whole, and
    each large threshold is halfway between two float32 values.
    """
    cuts = {
        at: large
        for at, sets in ensemble.left_sets.items()
        if (large := [c for each in sets for c in each.cuts if _WHOLE_IN_FLOAT32 < abs(c) < 2**64])
    }
    ensemble.large = sorted(cuts)
    if not cuts or ensemble.names is not None:
        return
    ends = np.array([end for each in inputs for end in each.bounds or ()])
    # A threshold is a float or two past the midpoint.
    doubled = 2 * np.concatenate([*cuts.values()])
    ensemble.in_float32 = bool(
        (ends == np.rint(ends.astype(np.float32))).all()
        and np.allclose(doubled, np.rint(doubled), 1e-15, 0)
    )


def _shows_offset(first: dict[str, str], settings: dict[str, str]) -> bool | None:
    """Whether it was fitted with an init_score; None if the file does not show.

    Without one, boosting adds the labels' average to the first tree, and sets its shrinkage to 1.
    It skips an average of zero, as of two equal classes, but then the root's value is zero too.
    """
    if settings.get("boost_from_average") != "1" or settings.get("boosting") != "gbdt":
        return None
    if first.get("shrinkage") == "1":
        return None if settings.get("learning_rate") == "1" else False
    sampled = settings.get("bagging_freq") != "0" or settings.get("use_quantized_grad") == "1"
    if sampled or settings.get("objective") not in _STARTING_FROM_THE_MEAN:
        return None
    root = float(first.get("internal_value", "").partition(" ")[0] or 0)
    return abs(root) > 1e-6 or None


def _parse_text(text: str) -> _Parsed:
    # In an old file no line ends the trees, and the importances follow them.
    end = re.search(r"\n(end of trees|feature importances:)", text)
    body, tail = (text[: end.start()], text[end.end() :]) if end else (text, "")
    header, *blocks = (
        dict(line.partition("=")[::2] for line in block.split("\n"))
        for block in body.split("\nTree=")
    )
    sizes = header.get("tree_sizes", "").split()
    if not (end or (len(sizes) == len(blocks) > 0 and re.search(r"\nshrinkage=.+\n\s*$", body))):
        raise ValueError("it ends before its last tree")
    settings = dict(re.findall(r"^\[(\w+): (.*)\]$", tail, re.MULTILINE))
    categorical = settings.get("categorical_feature", "").split(",")
    inputs = []
    for position, info in enumerate(header["feature_infos"].split(" ")):
        if info == "none":
            inputs.append(_Input(str(position) in categorical, None))
        else:
            numbers = [*map(float, info.strip("[]").split(":"))]
            inputs.append(_Input(not info.startswith("["), (min(numbers), max(numbers))))
    width = _width(header)
    trees = [_text_tree(block, number % width, width) for number, block in enumerate(blocks)]
    categories = json.loads(tail.partition("\npandas_categorical:")[2] or "null")
    names, offset = header["feature_names"].split(" "), _shows_offset([*blocks, {}][0], settings)
    by_label = settings.get("pos_bagging_fraction") != settings.get("neg_bagging_fraction")
    by_label &= settings.get("bagging_freq") != "0"
    return _Parsed(header, names, inputs, categories or [], trees, offset, by_label)


def _text_tree(block: dict[str, str], position: int, width: int) -> SourceTree:
    """Splits keep their numbers, and the leaves follow them."""

    def integers(key: str) -> list[int]:
        return [*map(int, block.get(key, "").split())]

    if block.get("is_linear", "0") != "0":
        raise RulegenError(_LINEAR)
    starts, words = integers("cat_boundaries"), integers("cat_threshold")
    thresholds = map(float, block["threshold"].split())
    tests: list[Test | None] = []
    for at, threshold, kind in zip(
        integers("split_feature"), thresholds, integers("decision_type")
    ):
        if kind & _CATEGORICAL:
            bitset = words[starts[int(threshold)] : starts[int(threshold) + 1]]
            tests.append((at, _among(codes_in(bitset))))
        else:
            tests.append((at, _at_most(threshold, kind)))
    values, splits = [*map(float, block["leaf_value"].split())], len(tests)
    left, right = (
        [child if child >= 0 else splits + ~child for child in integers(key)]
        for key in ("left_child", "right_child")
    )
    scores = for_class([0.0] * splits + values, position, width)
    # Old files have no weights.
    hessians = chain(map(float, block.get("leaf_weight", "").split()), repeat(None))
    covers = [None] * splits + [*map(_cover, integers("leaf_count"), hessians)]
    return scored_tree(left, right, tests + [None] * len(values), scores, covers)


def _cover(rows: int | None, hessian: float | None) -> Cover | None:
    return None if rows is None else Cover(float(rows), rows, float(hessian) if hessian else None)


def _parse_dump(dump: dict[str, Any]) -> _Parsed:
    inputs = []
    for name in dump["feature_names"]:
        info = dump["feature_infos"].get(name)
        bounds = info and (info["min_value"], info["max_value"])
        inputs.append(_Input(bool(info and info["values"]), bounds))
    width = dump["num_tree_per_iteration"]
    trees = [
        _dumped_tree(tree["tree_structure"], number % width, width)
        for number, tree in enumerate(dump["tree_info"])
    ]
    return _Parsed(dump, dump["feature_names"], inputs, dump.get("pandas_categorical") or [], trees)


def _dumped_tree(root: dict[str, Any], position: int, width: int) -> SourceTree:
    nodes, left = [root], []
    tests: list[Test | None] = []
    for node in nodes:
        left.append(len(nodes))
        if "leaf_const" in node:
            raise RulegenError(_LINEAR)
        if "leaf_value" in node:
            tests.append(None)
            continue
        nodes += node["left_child"], node["right_child"]
        if node["decision_type"] == "==":
            values = _among(map(int, str(node["threshold"]).split("||")))
        else:
            kind = _MISSING_TYPES[node["missing_type"]]
            # The dump writes infinity as 1e300.
            threshold = np.inf if node["threshold"] >= 1e300 else float(node["threshold"])
            values = _at_most(threshold, kind | _DEFAULT_LEFT * node["default_left"])
        tests.append((node["split_feature"], values))
    scores = for_class([float(node.get("leaf_value", 0)) for node in nodes], position, width)
    covers = [_cover(node.get("leaf_count"), node.get("leaf_weight")) for node in nodes]
    return scored_tree(left, [child + 1 for child in left], tests, scores, covers)


@lru_cache(maxsize=4096)
def _at_most(threshold: float, kind: int) -> NumberSet:
    """Unless the split has a side for NaN, NaN is read as zero."""
    default_left = bool(kind & _DEFAULT_LEFT)
    zero_left = default_left if kind & _ZERO_IS_MISSING else threshold >= 0
    left = compare("<=", threshold, default_left if kind & _NAN_IS_MISSING else zero_left)
    if kind & _ZERO_IS_MISSING or abs(threshold) <= _TINY:
        return rerouted(left, _ZEROS, zero_left)
    return left


def _among(codes: Iterable[int]) -> NumberSet:
    """A value is truncated towards zero. Missing values go right."""
    return from_spans((float(code) or after(-1.0), code + 1.0) for code in codes)


def _category_columns(
    inputs: Sequence[_Input], lists: Sequence[list[Any]], rows: Any
) -> tuple[list[int], list[int]]:
    """The column that each list of pandas categories belongs to, or else those that it might.

    The lists are in the order of the columns. They are usually those of the categorical columns,
    but an ordered category is split as a number, and plain integers may be declared categorical.
    """
    dtypes = [*rows.dtypes] if hasattr(rows, "iloc") else []
    typed = [position for position, dtype in enumerate(dtypes) if dtype == "category"]
    if len(typed) == len(lists):
        return typed, []

    def fits(position: int, known: list[Any]) -> bool:
        categorical, bounds = inputs[position]
        low, high = bounds or (0, 0)
        is_text = any(isinstance(name, str) for name in known)
        if dtypes and bounds and (dtypes[position].kind == "O") != is_text:
            return False
        return low % 1 == high % 1 == 0 and (categorical or low >= 0) and high < max(len(known), 1)

    def matched(positions: Iterable[int], ordered_lists: Iterable[list[Any]]) -> list[int]:
        remaining = iter(positions)
        return [next((at for at in remaining if fits(at, known)), -1) for known in ordered_lists]

    declared = [position for position, each in enumerate(inputs) if each.categorical]
    if len(declared) == len(lists) and matched(declared, lists) == declared:
        return declared, []
    everything = range(len(inputs))
    earliest, latest = matched(everything, lists), matched(everything[::-1], lists[::-1])[::-1]
    if earliest == latest and -1 not in earliest:
        return earliest, []
    possible = [at for at in everything if any(fits(at, known) for known in lists)]
    return [], [*everything] if -1 in earliest else possible
