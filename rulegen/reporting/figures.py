"""The report's errors: a confusion matrix, or charts of residuals."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from rulegen.errors import plural
from rulegen.execute.memory.metrics import Floats, NodeTotals, answer_codes
from rulegen.execute.memory.predictor import predict_columns
from rulegen.ir.model import Model
from rulegen.ir.tree import Answer
from rulegen.reporting.charts import Chart, residuals_of_rows, residuals_of_rules
from rulegen.reporting.counts import ReportData, RowCounts
from rulegen.reporting.page_scores import AFTER, Measured, training_stage
from rulegen.reporting.quality import unanswered_rows
from rulegen.rules.leaf_figures import is_weighted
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


class Errors(NamedTuple):
    """`rows` names the rows that they are of."""

    rows: str = ""
    confusion: Confusion | None = None
    residuals: Sequence[Chart] = ()


def errors_of(
    model: Model,
    shown: Model,
    measured: Measured,
    sample: ReportData | None,
    counted: RowCounts | None,
) -> Errors:
    """On the table if it has labels, or else in training."""
    found, _, counts = measured
    if counts.scored and sample and sample.rows:
        rows = counts.name + ", weighted" * bool(counts.weight) + AFTER * bool(model.overrides)
        if not counts.classes:
            answers = predict_columns(shown, sample.rows.frame)["prediction"].astype(float)
            return Errors(rows, None, residuals_of_rows(answers, sample.rows))
        others = [plain_value(label) for label in model.labels if label not in counts.classes]
        others += ["no answer"] * bool(unanswered_rows(found.rules) or not others)
        totals, codes, *_ = counts.scored
        return Errors(rows, confusion_of_groups(counts.classes, totals, codes, " or ".join(others)))
    if counted is None:
        return Errors()
    rows = counted.name + ", weighted" * is_weighted(model) + training_stage(model)
    if counted.model.classes:
        return Errors(rows, confusion_of(counted.model))
    return Errors(rows, None, residuals_of_rules(shown.replace(overrides=None)))
