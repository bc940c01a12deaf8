"""The confusion matrix, from the class counts in the leaves."""

from typing import NamedTuple

import numpy as np

from rulegen.analysis.wording import literal
from rulegen.errors import plural
from rulegen.ir.tree import Tree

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


def confusion_of(tree: Tree) -> Confusion:
    count = len(tree.classes)
    given: dict[object, int] = {label: at for at, label in enumerate([*tree.classes, None])}
    whole = np.zeros((count, count + 1))
    for node in tree.leaf_nodes:
        if node.stats:
            whole[:, given[node.answer]] += node.stats.weights
    labels = [*map(literal, tree.classes)]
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
        return Confusion(headings, [*headings, "no answer"], len(named), cells.tolist(), scores)
    return Confusion(headings, headings, len(named), cells[:, :-1].tolist(), scores)
