"""The report's section on columns: how much each matters, and which way."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from rulegen.errors import listing
from rulegen.ir.model import Model
from rulegen.ir.outputs import score_cutoff
from rulegen.ir.schema import date_text
from rulegen.learn.pruning.tree_arrays import impurity_gains
from rulegen.reporting.charts import Axis, Chart, Point, Series, linear_axis
from rulegen.reporting.counts import RowCounts
from rulegen.reporting.dependence import (
    Dependence,
    dependences,
    is_explained_by_column,
    with_mean_scores,
)
from rulegen.reporting.quality import Evaluation
from rulegen.rules.card import points_headings, tests_by_column
from rulegen.rules.effects import effect_shares
from rulegen.syntax.plain import plain_value

MOST_CURVES = 12
MOST_CATEGORIES = 10
_MOST_STEPS = 150


class Importance(NamedTuple):
    column: str
    tests: int
    share: float | None


def importances(shown: Model, gains: Mapping[str, float]) -> list[Importance]:
    """The greatest gain first, or without any the most tested column."""
    tests, total = tests_by_column(shown.all_trees), sum(gains.values())
    found = [
        Importance(name, tests[name], gains.get(name, 0) / total if total else None)
        for name in shown.schema
        if name in tests or name in gains
    ]
    return sorted(found, key=lambda each: (-(each.share or 0), -each.tests))


class Curve(NamedTuple):
    """What a column's values do to each score: a `chart` of numbers, and `values` by name."""

    column: str
    chart: Chart | None
    values: list[tuple[str, list[float]]]
    left_out: int = 0


class Columns(NamedTuple):
    """`information` is each column's information value, and `reach` the largest move of a curve."""

    caption: str
    importances: list[Importance]
    information: dict[str, float]
    unread: str
    direction: str
    scores: list[str]
    curves: list[Curve]
    reach: float


def columns_of(model: Model, shown: Model, counted: RowCounts | None, found: Evaluation) -> Columns:
    gains, caption = effect_shares(model) if model.is_additive else {}, ""
    if counted:
        gains = impurity_gains(counted.model)
        caption = f"Effect is a column's share of all that the tests explain in {counted.name}."
    elif gains:
        caption = "Effect is a column's share of how much the tests move the training rows' scores."
    ranked, read = importances(shown, gains), {x.name for x in shown.used_features}
    names = [x.column for x in ranked[:MOST_CURVES] if x.share and is_explained_by_column(model)]
    model = with_mean_scores(model)
    curves, reach = _curves(model, dependences(model, names)) if names else ([], 0)
    return Columns(
        caption,
        ranked,
        {each.column: each.information_value for each in found.evidence},
        listing([name for name in model.schema if name not in read], 40),
        score_direction(model) if curves else "",
        points_headings(model),
        curves,
        reach,
    )


def score_direction(model: Model) -> str:
    if model.link == "logistic":
        return f"A higher score makes {plain_value(score_cutoff(model)[1])} more likely."
    word = "higher" if model.score_scale > 0 else "lower"
    if not model.classes:
        return f"A {word} score gives a higher answer."
    return f"A {word} score for a class makes it more likely."


def _curves(model: Model, found: list[Dependence]) -> tuple[list[Curve], float]:
    """All are drawn on one scale, so that their heights compare."""
    lines = [[*_lines(model, each)] for each in found]
    named = [_named_values(each, bool(own)) for each, own in zip(found, lines)]
    heights = [point.y for own in lines for line in own for point in line.points]
    axis = linear_axis("Change in score", [0, *heights])
    curves = []
    for each, own, values in zip(found, lines, named):
        chart = Chart("", _across(each, own[0]), axis, own) if own else None
        largest = sorted(values, key=lambda x: -max(map(abs, x[1])))[:MOST_CATEGORIES]
        kept = sorted(largest, key=lambda x: -x[1][0])
        curves.append(Curve(each.feature.name, chart, kept, len(values) - len(kept)))
    moves = (abs(x) for values in named for _, scores in values for x in scores)
    return curves, max([0, *map(abs, heights), *moves]) or 1


def _lines(model: Model, found: Dependence) -> Iterator[Series]:
    """The line runs a little past the first and last thresholds, beyond which it is flat."""
    if not found.feature.ordered or found.feature.seen:
        return
    (_, lowest), *steps = found.steps()
    if not (steps := [step for step in steps if abs(step[0]) < 1e150]):
        return
    (first, _), (last, highest) = steps[0], steps[-1]
    margin = (last - first) / 20 or abs(first) / 10 or 1
    drawn = [*steps[:-1][:: len(steps) // _MOST_STEPS + 1], steps[-1]]
    start = first - margin if first < 0 else max(first - margin, 0)
    drawn = [(start, lowest), *drawn, (last + margin, highest)]
    names = points_headings(model) if model.base_score[1:] else [""]
    for at, name in enumerate(names):
        yield Series(name, "steps", [Point(x, float(scores[at])) for x, scores in drawn])


def _across(found: Dependence, line: Series) -> Axis:
    axis = linear_axis("", (point.x for point in line.points), about=4)
    if found.feature.kind != "date":
        return axis
    ends = line.points[0].x, line.points[-1].x
    return Axis("", {end: date_text(end)[:10] for end in ends})


def _named_values(found: Dependence, is_drawn: bool) -> list[tuple[str, list[float]]]:
    values = [] if is_drawn else [(plain_value(x), x) for x in found.categories()]
    missing = [] if found.feature.complete and (values or is_drawn) else [("missing", None)]
    return [(name, found.at(value).tolist()) for name, value in (*values, *missing)]
