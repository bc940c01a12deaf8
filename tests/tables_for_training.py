"""Random tables, and plain-Python sums to hold the trainer's kernels against."""

import math
from collections import Counter

import numpy as np
import pandas as pd

from rulegen.ir.evaluate import find_leaf
from tests.strategies import SAMPLES


def sample(name):
    return pd.read_csv(SAMPLES / f"{name}.csv").drop(columns="Day", errors="ignore")


def random_table(seed, rows=120, classes=2, missing=0.1):
    """Every kind of column, a noisy label `y` (a number if classes is 0) and weights `w`."""
    random = np.random.RandomState(seed)
    frame = pd.DataFrame(
        {
            "real": random.normal(size=rows),
            "whole": random.randint(0, 6, rows).astype(float),
            "word": random.choice(list("abcde"), rows),
            "flag": pd.array(random.rand(rows) < 0.4, "boolean"),
            "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(random.randint(0, 9, rows), "D"),
        }
    )
    signal = frame["real"] + 0.4 * frame["whole"] + frame["word"].isin(["a", "d"]) * 1.5
    signal += random.normal(size=rows)
    frame = frame.mask(random.rand(*frame.shape) < missing)
    label = pd.qcut(signal, classes, labels=list("pqrstuvwxyz"[:classes])) if classes else signal
    return frame.assign(y=label.astype(str if classes else float), w=random.rand(rows) + 0.1)


def loss(rows, criterion):
    """Impurity times weight, of rows that have `y` and `w`."""
    weight = sum(row["w"] for row in rows)
    if criterion in ("squared_error", "std"):
        mean = sum(row["w"] * row["y"] for row in rows) / weight
        squares = sum(row["w"] * (row["y"] - mean) ** 2 for row in rows)
        return squares if criterion == "squared_error" else math.sqrt(squares * weight)
    totals = Counter()
    for row in rows:
        totals[row["y"]] += row["w"]
    if criterion == "gini":
        return weight - sum(total**2 for total in totals.values()) / weight
    return -sum(total * math.log2(total / weight) for total in totals.values())


def rows_by_node(tree, frame):
    """The rows that the reference evaluator sends through each node."""
    reaching = [[] for _ in tree.tree.nodes]
    for row in frame.to_dict("records"):
        node = find_leaf(tree, row)
        while node >= 0:
            reaching[node].append(row)
            node = tree.tree.parents[node]
    return reaching


def accuracy(predictions, labels):
    return float(np.mean(np.asarray(predictions) == np.asarray(labels)))
