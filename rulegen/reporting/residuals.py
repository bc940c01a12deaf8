"""How far a regression tree's answers are from the labels."""

import numpy as np

from rulegen.analysis.leaves import leaf_fit
from rulegen.analysis.wording import describe_figure
from rulegen.errors import plural
from rulegen.ir.tree import Tree
from rulegen.prediction.routing import answers_of
from rulegen.reporting.charts import Chart, Point, Series, linear_axis
from rulegen.reporting.counts import Counts
from rulegen.tables.labels import Labelled

MOST_DOTS = 1500
_BARS_A_TICK = 8
_RESIDUAL = "Residual: label less answer"


def residual_charts(counts: Counts) -> list[Chart]:
    if counts.sample and counts.sample.rows:
        return _of_rows(counts.shown, counts.sample.rows)
    return _of_rules(counts.shown)


def _of_rows(tree: Tree, rows: Labelled) -> list[Chart]:
    answers = answers_of(tree, rows.frame, float)
    answered = ~np.isnan(answers)
    if not answered.any():
        return []
    answers, residuals = answers[answered], (rows.labels - answers)[answered]
    subject = plural(len(answers), "row" if answered.all() else "answered row")
    axis = linear_axis(_RESIDUAL, (0, residuals.min(), residuals.max()))

    low, *_, high = axis.ticks
    bars = _BARS_A_TICK * (len(axis.ticks) - 1)
    heights, edges = np.histogram(residuals.clip(low, high), bars, (low, high))
    columns = [
        Point(edge, height, plural(height, "row"))
        for edge, height in zip(edges.tolist(), [*heights.tolist(), 0])
    ]
    histogram = Chart(
        f"The residuals of all {subject}.",
        axis,
        linear_axis("Rows", (0, heights.max()), "whole"),
        [Series("", "bars", columns)],
        (0, ""),
    )

    # Evenly through the ranking, so that both extremes are among them.
    ranks = np.linspace(0, len(answers) - 1, min(len(answers), MOST_DOTS)).round().astype(int)
    drawn = np.argsort(residuals, kind="stable")[ranks]
    dots = [*map(Point, answers[drawn].tolist(), residuals[drawn].tolist())]
    scatter = Chart(
        f"Residual against answer, for {len(dots):,} of {subject}.",
        linear_axis("Answer", (dot.x for dot in dots)),
        axis,
        [Series("", "dots", dots)],
    )
    return [histogram, scatter]


def _of_rules(tree: Tree) -> list[Chart]:
    """A model holds no rows, only each rule's totals."""
    rules = [
        (node.stats.rows, float(node.answer), error)
        for node in tree.leaf_nodes
        if node.stats and node.answer is not None and (error := leaf_fit(tree, node)) is not None
    ]
    dots = [
        Point(answer, error, f"{plural(rows, 'row')}: RMSE {describe_figure(error)}")
        for rows, answer, error in sorted(rules, reverse=True)[:MOST_DOTS]
    ]
    if not dots:
        return []
    which = "each rule" if len(dots) == len(rules) else f"the {len(dots):,} largest rules"
    return [
        Chart(
            f"The size of the residuals under {which}. For those of single rows, give --data.",
            linear_axis("Answer", (dot.x for dot in dots)),
            linear_axis("RMSE", (0, *(dot.y for dot in dots))),
            [Series("", "dots", dots)],
        )
    ]
