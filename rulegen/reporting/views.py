"""The trees that the page can show, each with the script that finds a row's path through it."""

from typing import NamedTuple

from rulegen.ir.tree import Tree
from rulegen.reporting.counts import with_rows
from rulegen.reporting.listings import router
from rulegen.reporting.outline import Line, Palette, outline
from rulegen.reporting.overlay import overlay_of
from rulegen.reporting.sample import Sample

_PRUNED = "With pruned branches", "The earlier tree, grey where these rules lack it.", "now"
_GROWN = "With added branches", "This tree as given, grey where the earlier rules lack it.", "was"


class View(NamedTuple):
    """`other` is the word for the answers of the tree that this one is laid over."""

    title: str
    caption: str
    tree: Tree
    lines: list[Line]
    router: str
    other: str = ""


def rules_view(tree: Tree, palette: Palette, brief: bool) -> View:
    caption = "The first test that a row passes picks its branch."
    return View("These rules", caption, tree, list(outline(tree, palette, brief)), router(tree))


def pruning_view(
    before: Tree, after: Tree, palette: Palette, sample: Sample | None, brief: bool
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
    return View(title, caption, larger, lines, router(larger), other)


def _reasons(tree: Tree) -> set[str]:
    return {node.override for node in tree.nodes if node.override is not None}
