"""The report's figures: the confusion matrix and feature importance."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from rulegen.errors import plural
from rulegen.execute.memory.metrics import Floats, NodeTotals, answer_codes
from rulegen.ir.model import Model
from rulegen.ir.tree import Answer
from rulegen.learn.pruning.tree_arrays import impurity_gains
from rulegen.rules.card import tests_by_column
from rulegen.rules.effects import effect_shares
from rulegen.syntax.plain import plain_value

MOST_CLASSES = 20


class ClassScore(NamedTuple):
    """A share is None where there is nothing to divide by."""

    label: str
    rows: float
    precision: float | None
    recall: float | None


class Confusion(NamedTuple):
    """`cells[actual][answer]`. The first `named` of each are one class, and so can be right.

    After them come the rarer classes together, if there are many, and then the gaps.
    """

    actuals: list[str]
    answers: list[str]
    named: int
    cells: list[list[float]]
    scores: list[ClassScore]


def confusion_of(model: Model) -> Confusion:
    """From the counts in a tree's leaves."""
    leaves = [(node.answer, node.stats) for node in model.tree.leaf_nodes if node.stats]
    totals = NodeTotals(np.array([(stats.rows, *stats.weights) for _, stats in leaves]), False)
    answers = answer_codes((answer for answer, _ in leaves), model.classes)
    return confusion_of_groups(model.classes, totals, answers)


def confusion_of_groups(
    classes: Sequence[Answer], totals: NodeTotals, answers: Floats, others: str = "no answer"
) -> Confusion:
    """`others` names the answers that are none of the classes."""
    count = len(classes)
    given = np.nan_to_num(answers, nan=count).astype(np.intp)
    whole = np.array([np.bincount(given, own, count + 1) for own in totals.sums[:, 1:].T], float)
    labels = [*map(plain_value, classes)]
    actual, answered, right = (x.tolist() for x in (whole.sum(1), whole.sum(0), whole.diagonal()))
    scores = [
        ClassScore(label, rows, hits / said if said else None, hits / rows if rows else None)
        for label, rows, said, hits in zip(labels, actual, answered, right)
    ]

    named = sorted(sorted(range(count), key=lambda at: -actual[at])[:MOST_CLASSES])
    headings = [labels[at] for at in named]
    if count > len(named):
        headings.append(plural(count - len(named), "other"))
    groups = np.full(count + 1, len(named))
    groups[named], groups[count] = range(len(named)), len(headings)
    cells = np.zeros((len(headings), len(headings) + 1))
    np.add.at(cells, (groups[:count, None], groups), whole)
    if answered[count]:
        return Confusion(headings, [*headings, others], len(named), cells.tolist(), scores)
    return Confusion(headings, headings, len(named), cells[:, :-1].tolist(), scores)


class Importance(NamedTuple):
    column: str
    tests: int
    share: float | None


def importances(shown: Model, counted: Model | None) -> list[Importance]:
    """The most important first. Shares need `counted`, the tree as it was grown with its counts."""
    tests = tests_by_column(shown.all_trees)
    gains = impurity_gains(counted) if counted else effect_shares(shown)
    total = sum(gains.values())
    found = [
        Importance(name, tests[name], gains.get(name, 0) / total if total else None)
        for name in shown.schema
        if name in tests or name in gains
    ]
    return sorted(found, key=lambda each: (-(each.share or 0), -each.tests))
