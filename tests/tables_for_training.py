"""Random tables, and plain-Python sums to hold the trainer's kernels against."""

import math
from collections import Counter

import numpy as np
import pandas as pd

from rulegen.ir.reference import find_leaf
from rulegen.solver.monotonicity import check_monotonicity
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


def rare_events(seed, rows=5000):
    """About 6% are bad, and no rule makes that the likelier class."""
    random = np.random.RandomState(seed)
    frame = pd.DataFrame(random.rand(rows, 3).round(2), columns=["debt", "rate", "noise"])
    risk = 0.005 + 0.3 * frame["debt"] ** 2 * frame["rate"]
    return frame.assign(y=np.where(random.rand(rows) < risk, "bad", "good"))


GRADES = ["poor", "fair", "good", "fine", "best"]
MONOTONE = {
    "increasing": ["up", "grade"],
    "decreasing": ["down", "flag"],
    "ordered": {"grade": GRADES},
}


def wavy(seed, classes, rows=500):
    """The label follows MONOTONE on the whole, but not everywhere."""
    random = np.random.RandomState(seed)
    up, down, free = random.randint(0, 30, (3, rows)) / 10
    grade, flag = random.randint(0, 5, rows), random.rand(rows) < 0.5
    amount = up + np.sin(4 * up) - down * (free - 0.7) + grade / 3 + grade % 2 - flag * (free - 1)
    amount += random.normal(size=rows)
    frame = pd.DataFrame({"up": up, "down": down, "free": free, "grade": np.take(GRADES, grade)})
    frame = frame.mask(random.rand(*frame.shape) < 0.05).assign(flag=flag)
    return frame.assign(y=np.where(amount > 1, "b", "a") if classes else amount)


def assert_monotone(model):
    growth = model.origin.growth
    assert len(growth.increasing) == len(growth.decreasing) == 2
    for output in ("label", "probabilities") if model.classes else ("label",):
        for name in (*growth.increasing, *growth.decreasing):
            found = check_monotonicity(model, name, name in growth.increasing, output=output)
            assert found.holds, (name, output, found)


def customers():
    """Each customer four times. No rule is right about more than three in four new ones."""
    random = np.random.RandomState(0)
    frame = pd.DataFrame(random.rand(500, 2).round(4), columns=["x", "z"])
    frame["y"] = (frame["x"] > 0.5) ^ (random.rand(500) < 0.27)
    frame["who"] = [f"c{number}" for number in range(500)]
    return pd.concat([frame] * 4, ignore_index=True)


def by_day():
    """Each day has its own label, which says nothing of the next day's."""
    random = np.random.RandomState(0)
    days = np.arange(2000) // 10
    label = (random.rand(200) < 0.5)[days] ^ (random.rand(2000) < 0.05)
    dates = pd.Timestamp("2024-01-01") + pd.to_timedelta(days, "D")
    return pd.DataFrame({"day": dates, "x": random.randint(0, 2, 2000), "y": label})


COUNTS = pd.DataFrame({"x": [1, 1, 2, 2], "y": list("abab"), "w": [50, 450, 400, 100]})


def counted(amounts, rows=2500):
    """`many` has too many values to be counted by rank."""
    random = np.random.RandomState(0)
    frame = pd.DataFrame({"few": random.randint(0, 9, rows), "many": random.rand(rows)})
    amount = frame["few"] / 9 + frame["many"] + random.rand(rows)
    frame = frame.mask(random.rand(rows, 2) < 0.05)
    return frame.assign(n=random.randint(0, 9, rows), y=amount if amounts else amount > 1.5)
