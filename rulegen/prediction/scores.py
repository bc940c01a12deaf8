"""How well a tree answers labelled rows, beside always giving one answer."""

import math

import numpy as np

from rulegen.ir.origin import Score
from rulegen.ir.tree import Tree
from rulegen.prediction.routing import leaves_of
from rulegen.tables.labels import Labelled


def score(tree: Tree, rows: Labelled, method: str = "on the given data") -> Score:
    """Accuracy, where a gap is wrong; or RMSE, where a gap counts as answering the mean."""
    leaves = leaves_of(tree, rows.frame)
    labels, weights = rows.labels, rows.weights
    if rows.task == "regression":
        mean = np.average(labels, weights=weights)
        values = np.array([mean if node.answer is None else node.answer for node in tree.nodes])
        error, baseline = (
            math.sqrt(np.average((labels - guess) ** 2, weights=weights))
            for guess in (values[leaves], mean)
        )
        return Score("RMSE", method, error, baseline)
    positions: dict[object, int] = {label: at for at, label in enumerate(rows.classes)}
    codes = np.array([positions.get(node.answer, -1) for node in tree.nodes])
    totals = np.bincount(labels, weights)
    accuracy = np.average(codes[leaves] == labels, weights=weights)
    return Score("accuracy", method, float(accuracy), float(totals.max() / totals.sum()))
