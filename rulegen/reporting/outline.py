"""A tree as lines of if, else if and else, for the report and for notebooks."""

from collections.abc import Iterator, Mapping

from msgspec import Struct

from rulegen.analysis.branches import branches
from rulegen.analysis.leaves import answer_text, fit_text
from rulegen.analysis.wording import describe, printable
from rulegen.ir.nodes import Answer, Stats, pool
from rulegen.ir.tree import Tree
from rulegen.reporting.overlay import Overlay

# The colours of the style sheet. With more classes they repeat, so a mix of them would mislead.
TONES = 10

_NO_OVERLAY = Overlay(frozenset(), {})


class Badge(Struct, frozen=True, array_like=True):
    """An answer in words, and the class that colours it."""

    text: str
    tone: str


class Line(Struct, frozen=True, omit_defaults=True):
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

    def __init__(self, tree: Tree) -> None:
        self.tones = {label: f"tone-{at % TONES}" for at, label in enumerate(tree.classes)}

    def tone(self, answer: Answer | None) -> str:
        return "gap" if answer is None else self.tones.get(answer, "plain")

    def badge(self, tree: Tree, leaf: int) -> Badge:
        node = tree.nodes[leaf]
        return Badge(printable(answer_text(tree, node, "label")), self.tone(node.answer))

    def mix(self, tree: Tree, stats: Stats | None) -> list[tuple[str, float]]:
        if len(tree.classes) > TONES or not stats:
            return []
        pairs, total = zip(tree.classes, stats.weights), sum(stats.weights)
        return [(self.tone(label), round(weight / total, 3)) for label, weight in pairs if weight]


def outline(
    tree: Tree,
    palette: Palette,
    brief: bool,
    overlay: Overlay = _NO_OVERLAY,
    smaller: Tree | None = None,
) -> Iterator[Line]:
    totals = _totals(tree)
    for index, depth, lead, condition in branches(tree, overlay.pruned):
        node, stats, pruned = tree.nodes[index], totals[index], index in overlay.pruned
        becomes = None
        if smaller and (leaf := overlay.leaves.get(index)) is not None:
            differs = not pruned if node.conditions else node.answer != smaller.nodes[leaf].answer
            becomes = palette.badge(smaller, leaf) if differs else None
        yield Line(
            index,
            depth,
            lead,
            "" if condition is None else printable(describe(condition, tree.schema, brief)),
            None if node.conditions else palette.badge(tree, index),
            None if node.override is None else printable(node.override),
            stats.rows if stats else None,
            "" if node.conditions else fit_text(tree, node),
            palette.mix(tree, stats),
            pruned,
            becomes,
        )


def _totals(tree: Tree) -> Mapping[int, Stats | None]:
    """Each node's statistics, from those of its leaves."""
    totals: dict[int, Stats | None] = {}
    for index, node in reversed([*enumerate(tree.nodes)]):
        below = [totals[child] for child in tree.children(index)]
        totals[index] = pool(below) if below else node.stats
    return totals
