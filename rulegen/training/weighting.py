"""Class weights, folded into the weights of rows."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from rulegen.errors import RulegenError, unknown
from rulegen.ir.nodes import Answer
from rulegen.pruning.totals import Floats
from rulegen.tables.labels import Labelled
from rulegen.training.request import ClassWeight


def class_factors(class_weight: ClassWeight, classes: tuple[Answer, ...], totals: Floats) -> Floats:
    """What each class's rows are multiplied by, given the weight that each class has."""
    if not classes:
        raise RulegenError("--class-weight is for classification. Use --weight for regression.")
    if not isinstance(class_weight, Mapping):
        if class_weight != "balanced":
            raise unknown("class weight", class_weight, ["balanced"])
        balanced: Floats = totals.sum() / np.count_nonzero(totals) / np.where(totals, totals, 1)
        return balanced
    for label in class_weight:
        if label not in classes:
            raise unknown("class", label, classes)
    factors = np.array([class_weight.get(label, 1) for label in classes], float)
    if not (np.isfinite(factors).all() and factors.min() >= 0 and (factors * totals).any()):
        raise RulegenError("Class weights must be finite, none negative and not all zero.")
    return factors


def weighted(rows: Labelled, class_weight: ClassWeight) -> Labelled:
    if class_weight is None:
        return rows
    totals = (
        np.bincount(rows.labels, rows.weights, len(rows.classes)) if rows.classes else np.empty(0)
    )
    factors = class_factors(class_weight, rows.classes, totals.astype(float))[rows.labels]
    return replace(rows, weights=factors if rows.weights is None else factors * rows.weights)
