"""How many training rows reached the leaves of an XGBoost tree, which records only hessians."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from rulegen.frontends.fitted.folding import Floats

_STATISTICS = ("sum_hessian", "base_weights", "loss_changes")
_UNIT_HESSIANS = ("reg:squarederror", "reg:absoluteerror", "reg:quantileerror")


def rows_by_node(
    tree: dict[str, Any], objective: dict[str, Any], margins: Sequence[float] | None, position: int
) -> list[int] | None:
    """`margins` are those that all rows start from, if the tree is of the first round.

    The result is None unless the counts come out whole, which weights and offsets prevent.
    """
    name, is_recorded = objective["name"], all(map(tree.get, _STATISTICS))
    if not (is_recorded and (margins or name in _UNIT_HESSIANS)):
        return None
    settings = {k: v for each in objective.values() if type(each) is dict for k, v in each.items()}
    with np.errstate(all="ignore"):
        by_hessian, by_gradient = _factors(name, settings, np.array(margins or [0.0]), position)
        hessians, is_leaf = np.array(tree["sum_hessian"]), np.less(tree["left_children"], 0)
        rows = by_hessian * hessians
        # They were saved as float32. An error in the penalties spreads to every gradient.
        error = 0.01 + 2e-6 * rows + 1e-7 * rows[0] * bool(by_gradient)
        if by_gradient:
            rows += by_gradient * _gradients(tree, hessians, is_leaf)
            error[np.equal(tree["split_conditions"], 0)] = 1
            if not (error[is_leaf] < 0.25).any():
                return None
        counts = np.rint(rows * is_leaf).clip(0)
        return counts.astype(int).tolist() if (abs(rows - counts) < error)[is_leaf].all() else None


def _factors(
    name: str, settings: dict[str, Any], margins: Floats, position: int
) -> tuple[float, float]:
    """Numbers a and b such that a * hessian + b * gradient is 1 on a row, whatever its label."""
    margin = margins[position]
    if name in _UNIT_HESSIANS:
        return 1, 0
    if name.endswith(":logistic"):
        p, weight = 1 / (1 + np.exp(-margin)), np.float64(settings.get("scale_pos_weight", 1))
        extra = 1 - 1 / weight
        return (1 - p * extra) / (p * (1 - p)), extra
    if name.startswith("multi:"):
        p = np.exp(margin - np.logaddexp.reduce(margins))
        return 1 / (2 * p * (1 - p)), 0
    if name == "count:poisson":
        return np.exp(-margin - float(settings.get("max_delta_step", 0.7))), 0
    if name in ("reg:tweedie", "reg:gamma"):
        power = float(settings.get("tweedie_variance_power", 2))
        return np.exp((power - 2) * margin), (power - 1) * np.exp((power - 2) * margin)
    return np.nan, 0


def _gradients(tree: dict[str, Any], hessians: Floats, is_leaf: Any) -> Floats:
    """A node's is -(weight * (hessian + lambda) + alpha * sign), and a leaf holds eta * weight.

    None of the three is saved. They are solved for, since a split's gradient is its children's.
    A weight of 0 says only that the gradient is within alpha of 0.
    """
    leaves, splits = is_leaf * tree["split_conditions"], ~is_leaf * tree["base_weights"]
    # What multiplies 1, and then the unknown 1 / eta, lambda / eta, lambda and alpha.
    terms = np.c_[splits * hessians, leaves * hessians, leaves, splits, np.sign(leaves + splits)]
    left, right = (np.array(tree[f"{side}_children"])[~is_leaf] for side in ("left", "right"))
    excess, is_known = terms[~is_leaf] - terms[left] - terms[right], leaves + splits != 0
    excess = excess[is_known[~is_leaf] & is_known[left] & is_known[right]]
    # A small tree does not settle them, so the search starts from the default penalties.
    gain = np.sum(~is_leaf * tree["loss_changes"]) + splits[0] ** 2 * (hessians[0] + 1)
    inverse_eta = np.nan_to_num(np.sqrt(gain / np.sum(leaves**2 * (hessians + 1))))
    factors = np.array([1, inverse_eta, inverse_eta, 1, 0])
    factors[1:] -= np.linalg.lstsq(excess[:, 1:], excess @ factors, rcond=1e-6)[0]
    gradients: Floats = -terms @ factors
    return gradients
