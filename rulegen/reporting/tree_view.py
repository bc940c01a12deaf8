"""A tree as lines of if, else if and else, for the report."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from msgspec import Struct

from rulegen.ir.model import Model
from rulegen.ir.tree import Answer, Node, Stats, pool
from rulegen.reporting.counts import ReportData, RowCounts, with_rows
from rulegen.reporting.overlay import Overlay, overlay_of
from rulegen.rules.diagrams import branches
from rulegen.rules.leaf_figures import figure_text, plain_answer
from rulegen.syntax.plain import plain
from rulegen.syntax.wording import printable

# The number of colours in the style sheet. With more classes they repeat, so no mix is drawn.
TONES = 10

_NO_OVERLAY = Overlay(frozenset(), {})


class Badge(Struct, frozen=True, array_like=True):
    """An answer in words, and the class that colours it."""

    text: str
    tone: str


class BranchLine(Struct, frozen=True, omit_defaults=True):
    """The branch that leads to a node. The deeper lines that follow it are its own.

    mix: the share of its rows in each colour.
    pruned, becomes: whether the smaller tree lacks its test, and what that tree answers here.
    """

    node: int
    depth: int
    lead: str
    condition: str = ""
    answer: Badge | None = None
    override: str | None = None
    rows: int | None = None
    fit: str = ""
    mix: list[tuple[str, float]] = []
    pruned: bool = False
    becomes: Badge | None = None


class Palette:
    """A colour for each class. Amounts have none."""

    def __init__(self, labels: Sequence[Answer]) -> None:
        self.tones = {label: f"tone-{at % TONES}" for at, label in enumerate(labels)}

    def tone(self, answer: Answer | None) -> str:
        return "gap" if answer is None else self.tones.get(answer, "plain")

    def badge(self, model: Model, node: Node) -> Badge:
        return Badge(printable(plain_answer(model, node)), self.tone(node.answer))

    def mix(self, model: Model, stats: Stats | None) -> list[tuple[str, float]]:
        if len(model.classes) > TONES or not stats:
            return []
        pairs, total = zip(model.classes, stats.weights), sum(stats.weights)
        return [(self.tone(label), round(weight / total, 3)) for label, weight in pairs if weight]


def outline(
    model: Model,
    palette: Palette,
    brief: bool,
    overlay: Overlay = _NO_OVERLAY,
    smaller: Model | None = None,
) -> Iterator[BranchLine]:
    totals = _totals(model)
    for index, depth, lead, condition in branches(model, overlay.pruned):
        node, stats, pruned = model.tree.nodes[index], totals[index], index in overlay.pruned
        becomes = None
        if smaller and (leaf := overlay.leaves.get(index)) is not None:
            differs = (
                not pruned if node.conditions else node.answer != smaller.tree.nodes[leaf].answer
            )
            becomes = palette.badge(smaller, smaller.tree.nodes[leaf]) if differs else None
        yield BranchLine(
            index,
            depth,
            lead,
            "" if condition is None else printable(plain(condition, model.schema, brief)),
            None if node.conditions else palette.badge(model, node),
            None if node.override is None else printable(node.override),
            stats.rows if stats else None,
            "" if node.conditions else figure_text(model, node),
            palette.mix(model, stats),
            pruned,
            becomes,
        )


def _totals(model: Model) -> Mapping[int, Stats | None]:
    """Each node's statistics, from those of its leaves."""
    totals: dict[int, Stats | None] = {}
    for index, node in reversed([*enumerate(model.tree.nodes)]):
        below = [totals[child] for child in model.tree.children(index)]
        totals[index] = pool(below) if below else node.stats
    return totals


_PRUNED = "With pruned branches", "The earlier tree, grey where these rules lack it.", "now"
_GROWN = "With added branches", "This tree as given, grey where the earlier rules lack it.", "was"


class View(NamedTuple):
    """`other` is the word for the answers of the tree that this one is laid over."""

    title: str
    caption: str
    model: Model
    lines: list[BranchLine]
    other: str = ""


def rules_view(counts: RowCounts | None, shown: Model, palette: Palette, brief: bool) -> View:
    caption, model = "The first test that a row passes picks its branch.", shown
    if counts:
        caption, model = f"{caption} Counts are from {counts.name}.", counts.shown
    return View("These rules", caption, model, list(outline(model, palette, brief)))


def pruning_view(
    before: Model, after: Model, palette: Palette, sample: ReportData | None, brief: bool
) -> View | None:
    """The larger of the two trees, grey where the smaller one lacks it; None if that is nowhere."""
    grew = after.n_tests > before.n_tests
    larger, smaller = (after, before) if grew else (before, after)
    overlay = overlay_of(larger, smaller)
    if not overlay.pruned:
        return None
    if sample:
        larger = with_rows(larger, sample.frame)
    lines = list(outline(larger, palette, brief, overlay, smaller))
    title, caption, other = _GROWN if grew else _PRUNED
    if _reasons(smaller) - _reasons(larger):
        caption += " The other tree's overrides are not drawn."
    return View(title, caption, larger, lines, other)


def _reasons(model: Model) -> set[str]:
    return {node.override for node in model.tree.nodes if node.override is not None}
