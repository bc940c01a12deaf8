"""The charts of the report and of `--plot`: the pruning curve and the residuals."""

import math
from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple

import numpy as np

from rulegen.data.labels import LabelledRows
from rulegen.errors import flag, plural
from rulegen.execute.memory.metrics import Floats
from rulegen.ir.model import Model
from rulegen.ir.origin import CurvePoint, Shrinkage
from rulegen.learn.pruning import cost_complexity
from rulegen.learn.pruning.cost_complexity import PruningPath
from rulegen.learn.pruning.tree_arrays import to_arrays
from rulegen.reporting.counts import RowCounts
from rulegen.reporting.html import score_wording
from rulegen.rules.leaf_figures import leaf_fit
from rulegen.syntax.wording import describe_figure


class Axis(NamedTuple):
    """It runs from the first tick to the last."""

    label: str
    ticks: dict[float, str]
    logarithmic: bool = False

    def place(self, value: float) -> float:
        """From 0 to 1."""
        low, *_, high = self.ticks
        if self.logarithmic:
            low, high, value = map(math.log, (low, high, value))
        return (value - low) / (high - low)


class Point(NamedTuple):
    x: float
    y: float
    tip: str = ""


class Series(NamedTuple):
    """Bars stand between the `x` of each point and that of the next."""

    name: str
    shape: Literal["line", "steps", "dots", "bars"]
    points: list[Point]


class Chart(NamedTuple):
    """`mark` is an `x` to draw a line at, with its label."""

    caption: str
    x: Axis
    y: Axis
    series: Sequence[Series]
    mark: tuple[float, str] | None = None


def linear_axis(
    label: str, values: Iterable[float], unit: Literal["", "%", "whole"] = "", about: int = 6
) -> Axis:
    numbers = list(values)
    low, high = min(numbers), max(numbers)
    # Values that differ only by rounding are one value.
    spread = high - low if high - low > 1e-9 * abs(high) else abs(high) / 10 or 1
    rough = max(spread / about, unit == "whole")
    power = math.floor(math.log10(rough))
    step = next(size for size in (each * 10.0**power for each in (1, 2, 5, 10)) if size >= rough)
    first = math.floor(low / step + 1e-9)
    last = max(math.ceil(high / step - 1e-9), first + 1)
    places = -math.floor(math.log10(step) + 1e-9)
    ticks = [number * step for number in range(first, last + 1)]
    if unit == "%":
        return Axis(label, {tick: f"{tick:.{max(places - 2, 0)}%}" for tick in ticks})
    form = f",.{max(places, 0)}f" if -7 < places < 7 else ".4g"
    return Axis(label, {tick: format(tick, form) for tick in ticks})


def count_axis(label: str, most: int) -> Axis:
    """From 1, in powers of ten unless the counts are few."""
    if most <= 30:
        return linear_axis(label, (1, most), "whole")
    powers = [10**power for power in range(len(str(most - 1)))]
    last = next(powers[-1] * factor for factor in (3, 10) if powers[-1] * factor >= most)
    return Axis(label, {tick: f"{tick:,}" for tick in [*powers, last]}, logarithmic=True)


def pruning_chart(model: Model, counts: RowCounts | None, name: str = "This size") -> Chart | None:
    """`name` marks the size of a pruned sum of trees."""
    if model.origin.shrinkage:
        return _shrinkage_chart(model.origin.shrinkage, model.n_tests, name)
    if curve := model.origin.curve:
        caption = "The sizes that pruning could choose from. A leaf is one branch's end."
        return _chart(model, caption, curve, "Training", _chosen_size(model))
    if counts is None:
        return None
    curve = cost_complexity.curve(PruningPath(to_arrays(counts.model), "error"), None, 0)
    caption = (
        f"How smaller versions of this tree would score on {counts.name}"
        f"{', before overrides' * bool(model.overrides)}. Those rows also chose them, which "
        "flatters them. A leaf is one branch's end."
    )
    rows = "Data" if counts.sample else "Training"
    return _chart(counts.model, caption, curve, rows, len(model.trees[0].leaves))


def _shrinkage_chart(found: Shrinkage, size: int, name: str) -> Chart:
    """Far smaller models are left off, since their losses would flatten the rest of the curve."""
    rises = {tests: found.rise(loss) for tests, loss in found.curve if tests >= max(size / 8, 1)}
    points = [Point(at, rise, f"{plural(at, 'test')}: {rise:+.1%}") for at, rise in rises.items()]
    against = "their labels" if found.basis == "labels" else "the original's predictions"
    return Chart(
        f"The sizes that pruning tried, judged on {found.method} against {against}. "
        f"The {found.loss} measures error, so lower is better, and 0% is the unpruned model's.",
        count_axis("Tests", max(rises)),
        linear_axis(f"Rise in {found.loss}", rises.values(), "%"),
        [Series("Held out", "line", points)],
        (max(size, 1), f"{name}: {plural(size, 'test')}"),
    )


def alpha_chart(model: Model) -> Chart:
    """The recorded pruning curve against alpha."""
    curve, chosen = model.origin.curve, model.origin.alpha or 0.0
    by_size = _chart(model, "", curve, "Training", 1)
    series = [
        line._replace(points=[p._replace(x=each.alpha) for p, each in zip(line.points, curve)])
        for line in by_size.series
    ]
    powers = [math.floor(math.log10(each.alpha)) for each in curve if each.alpha] or [-1]
    ticks = {10.0**power: f"{10.0**power:g}" for power in range(min(powers) - 1, max(powers) + 2)}
    # A logarithmic axis has no place for zero, so the first tick stands for it.
    zero = min(ticks)
    for line in series:
        line.points[0] = line.points[0]._replace(x=max(line.points[0].x, zero))
    axis = Axis("Alpha", ticks | {zero: "0"}, logarithmic=True)
    return Chart("", axis, by_size.y, series, (max(chosen, zero), f"Chosen: alpha {chosen:.3g}"))


def _chosen_size(model: Model) -> int:
    """Its leaves when it was chosen. Since then, some may have been merged or overrides added."""
    if model.optimized_for and (alpha := model.origin.alpha) is not None:
        return min(model.origin.curve, key=lambda point: (point.alpha > alpha, -point.alpha)).leaves
    return len(model.trees[0].leaves)


def _chart(
    model: Model, caption: str, curve: tuple[CurvePoint, ...], name: str, size: int
) -> Chart:
    regression = model.task == "regression"
    metric, worded = score_wording(regression)

    def point(each: CurvePoint, score: float) -> Point:
        tip = f"{_leaves(each.leaves)}, alpha {each.alpha:.3g}: {worded(score)}"
        return Point(each.leaves, score, tip)

    series = [Series(name, "line", [point(each, each.training) for each in curve])]
    if held := [point(each, each.held_out) for each in curve if each.held_out is not None]:
        series.append(Series("Held out", "line", held))
    scores = [each.y for line in series for each in line.points]
    return Chart(
        caption,
        count_axis("Leaves", max(size, *(each.leaves for each in curve))),
        linear_axis(metric, scores, "" if regression else "%"),
        series,
        (size, f"This size: {_leaves(size)}"),
    )


def _leaves(count: int) -> str:
    return plural(count, "leaf", "leaves")


MOST_DOTS = 1500
_BARS_A_TICK = 8
_RESIDUAL = "Residual: actual minus answer"


def residuals_of_rows(answers: Floats, rows: LabelledRows) -> list[Chart]:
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

    # Rows are drawn evenly by the rank of their residual, so that both extremes are among them.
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


def residuals_of_rules(model: Model) -> list[Chart]:
    """A model holds no rows, only each rule's totals."""
    rules = [
        (node.stats.rows, float(node.answer), error)
        for node in model.tree.leaf_nodes
        if node.stats and node.answer is not None and (error := leaf_fit(model, node)) is not None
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
            f"The size of the residuals under {which}. For those of single rows, give "
            f"{flag('data')}.",
            linear_axis("Answer", (dot.x for dot in dots)),
            linear_axis("RMSE", (0, *(dot.y for dot in dots))),
            [Series("", "dots", dots)],
        )
    ]
