"""`rulegen.evaluate`."""

import math
from dataclasses import replace
from typing import Literal, Unpack

from rulegen.api.arguments import public
from rulegen.data.labels import RowColumns, with_exposure
from rulegen.errors import RulegenError, option
from rulegen.execute.sources import open_source
from rulegen.execute.table_counts import read_any_labels
from rulegen.ir.model import Model, Task
from rulegen.ir.outputs import check_output
from rulegen.ir.tree import Answer
from rulegen.options import Data, SourceOptions
from rulegen.reporting.evaluator import Evaluator
from rulegen.reporting.quality import Evaluation, Metric, failures_of
from rulegen.rules.rule_table import as_shown, rule_table


@public
def evaluate(
    model: Model,
    data: Data = None,
    *,
    target: str | None = None,
    positive: Answer | None = None,
    by: str | None = None,
    task: Task | None = None,
    weight: str | None = None,
    count: str | None = None,
    exposure: str | None = None,
    output: Literal["label", "probabilities"] = "label",
    metric: Metric | None = None,
    min_score: float | None = None,
    max_drift: float | None = None,
    **options: Unpack[SourceOptions],
) -> Evaluation:
    """Score a model on a table, and measure how far the table has drifted from training.

    Args:
        model: Any model.
        data: The table. Without labels it gives only drift. A Spark DataFrame is counted in Spark.
        target: The label's column, if the model does not name it.
        positive: The class that matters. Default: the model's own, or the rarer of two.
        by: A column. The figures are also given for each of its values.
        task: Whether whole-number answers are scored as classes or amounts.
        weight: A column of row weights. Default: the one that training had, if the table has it.
        count: The column of how many rows each row stands for. Its default is found likewise.
        exposure: The column that the answers are rates of, if the model does not record it.
        output: Whether to list the rules for labels, or the finer ones for probabilities.
        metric: What `min_score` applies to. Default: AUC if a positive class is given or recorded,
            and otherwise accuracy, or R² for amounts.
        min_score: A lower score makes the result not `ok`.
        max_drift: So does a higher stability index of the score or a column, beyond chance.
        **options: Where the table is, and how to read it.

    Returns:
        The `score`, the `gains`, the figures of the `rules`, each column's `evidence` and
        `stability`, the `drift`, the `segments`, and `ok`.
        `history` says whether the model learnt from this table.

    Example:
        >>> golf = rulegen.load("samples/emitted/golf.json")
        >>> found = rulegen.evaluate(golf, "samples/golf.csv", min_score=0.9)
        >>> found.score.value, found.drift, found.ok
        (1.0, 0.0, True)
    """
    model = with_exposure(model, exposure)
    check_output(model, output)
    model.require_constant_answers("Work on a table")
    _check_limits(metric, min_score, max_drift)
    listed = rule_table(as_shown(model, output), model, output)
    columns = RowColumns(weight, count, exposure=exposure)
    columns.beside(target or model.target or "")
    evaluator = Evaluator(model, listed)
    with open_source([model], data, columns, options) as source:
        labelled = read_any_labels(source, model, target, task)
        found = evaluator.evaluation(evaluator.count(source, labelled), positive)
        if by is not None:
            found = replace(found, by=by, segments=evaluator.segments(source, str(by), found))
    if metric is None:
        is_named = positive is not None or model.decision.positive is not None
        metric = "r2" if found.regression else "auc" if is_named else "accuracy"
    return replace(found, failures=[*failures_of(found, metric, min_score, max_drift)])


def _check_limits(metric: str | None, min_score: float | None, max_drift: float | None) -> None:
    if metric and min_score is None:
        raise RulegenError(
            f"{option('metric')} says what {option('min_score')} applies to. Give that too."
        )
    if min_score is not None and not -math.inf < min_score <= 1:
        raise RulegenError(
            f"{option('min_score')} must be at most 1, as in 0.8, not {min_score:g}."
        )
    if max_drift is not None and not max_drift >= 0:
        raise RulegenError(f"{option('max_drift')} must be 0 or more, not {max_drift:g}.")
