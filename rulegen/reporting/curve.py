"""The pruning curve: the one that chose the tree, or else that of its own counts."""

from rulegen.errors import plural
from rulegen.ir.origin import CurvePoint
from rulegen.ir.tree import Tree
from rulegen.pruning import selection
from rulegen.pruning.cost_complexity import Path
from rulegen.pruning.counting import skeleton_of
from rulegen.reporting.charts import Chart, Point, Series, count_axis, linear_axis
from rulegen.reporting.counts import Counts
from rulegen.reporting.html import score_wording


def pruning_chart(tree: Tree, counts: Counts | None) -> Chart | None:
    if curve := tree.origin.curve:
        caption = "The sizes that cost-complexity pruning could choose from, before optimising."
        return _chart(tree, caption, curve, "Training", _chosen_size(tree))
    if counts is None:
        return None
    curve = selection.curve(Path(skeleton_of(counts.given), "error"), None, 0)
    caption = (
        f"What further cost-complexity pruning would leave, scored on {counts.name}. "
        "No rows were held out for this curve."
    )
    name = "Data" if counts.sample else "Training"
    return _chart(counts.given, caption, curve, name, len(tree.leaves))


def _chosen_size(tree: Tree) -> int:
    """Its leaves when it was chosen. Since then, some may have been merged or overrides added."""
    if tree.optimized_for and (alpha := tree.origin.alpha) is not None:
        return min(tree.origin.curve, key=lambda point: (point.alpha > alpha, -point.alpha)).leaves
    return sum(node.override is None for node in tree.leaf_nodes)


def _chart(tree: Tree, caption: str, curve: tuple[CurvePoint, ...], name: str, size: int) -> Chart:
    regression = tree.task == "regression"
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
