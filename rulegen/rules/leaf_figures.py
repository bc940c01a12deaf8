"""What a leaf's counts say: its rate and its fit, and the notes that such figures need."""

import math
from collections.abc import Iterator

from rulegen.ir.model import Model
from rulegen.ir.tree import Node, Stats, pool
from rulegen.syntax.plain import plain_value
from rulegen.syntax.wording import describe_assumptions, describe_figure, describe_percent


def _first_leaves(model: Model) -> list[Node]:
    """Every tree has all of the training rows, so one will do for their totals."""
    return model.trees[0].leaf_nodes if model.trees else []


def focus_of(model: Model) -> int | None:
    """The position of the positive class; or else, of two classes with counts, of the rarer."""
    if model.decision.positive is not None:
        return model.classes.index(model.decision.positive)
    totals = pool([node.stats for node in _first_leaves(model)])
    met = [at for at, weight in enumerate(totals.weights) if weight] if totals else []
    if totals is None or len(met) != 2 or len(totals.weights) != len(model.classes):
        return None
    return min(reversed(met), key=totals.weights.__getitem__)


def base_rate(model: Model) -> float | None:
    """The mean amount in training."""
    totals = pool([node.stats for node in _first_leaves(model)])
    return totals.mean if totals else None


def rate_of(stats: Stats | None, at: int) -> float | None:
    """The share of the rows that are of the class at this position, which they may not know."""
    if stats is None or not (total := sum(stats.weights)):
        return None
    return stats.weights[at] / total if at < len(stats.weights) else 0.0


def leaf_fit(model: Model, node: Node) -> float | None:
    """The share of the leaf's training rows that it answers rightly, or its RMSE on them."""
    stats = node.stats
    if stats is None or node.answer is None or not sum(stats.weights):
        return None
    if model.classes:
        return (
            rate_of(stats, model.classes.index(node.answer))
            if node.answer in model.classes
            else None
        )
    if model.criterion not in (None, "squared_error", "std") or stats.mean is None:
        return None
    return math.hypot(math.sqrt(max(stats.impurity or 0, 0)), stats.mean - float(node.answer))


def figure_heading(model: Model, focus: int | None) -> str:
    if focus is not None:
        return f"% {plain_value(model.classes[focus])}"
    return "Right" if model.classes else "Exposure" if model.exposure else "RMSE"


def figure_text(model: Model, node: Node, focus: int | None = None) -> str:
    """The rate of the class in focus, or without one the leaf's fit. A rate has its exposure."""
    if model.exposure:
        return f"{sum(node.stats.weights):,.0f}" if node.stats else ""
    figure = leaf_fit(model, node) if focus is None else rate_of(node.stats, focus)
    if figure is None:
        return ""
    return describe_percent(figure) if model.classes else describe_figure(figure)


def plain_answer(model: Model, node: Node) -> str:
    """An amount that was learnt is rounded. One that a person wrote is not."""
    answer = node.answer
    if answer is None or model.answer_exprs:
        return "no answer" if answer is None else str(answer)
    learnt = model.task == "regression" and node.span is None and node.override is None
    return describe_figure(float(answer)) if learnt else plain_value(answer)


def count_notes(model: Model) -> Iterator[str]:
    """What the counts mean, if not simply the training rows that meet each rule."""
    if not any(node.stats for node in _first_leaves(model)):
        return
    if is_weighted(model) and not model.exposure:
        yield "Training rows had weights: shares and errors are weighted, row counts are not."
    if counted_before_overrides(model):
        yield "A rule's figures include any rows that an override now takes from it."
    if describe_assumptions(model):
        yield "A rule's figures include any training rows that break the assumptions."


def is_weighted(model: Model) -> bool:
    """Whether training weighed some rows more than others."""
    counts = (node.stats for node in _first_leaves(model) if node.stats)
    return any(each.weights and not math.isclose(sum(each.weights), each.rows) for each in counts)


def counted_before_overrides(model: Model) -> bool:
    """Always so if it has overrides, except in a file of format 2 that was counted again."""
    return bool(model.overrides and not any(node.stats for node in model.overrides.nodes))
