"""The rule table, as data for the page to sort, filter and turn."""

from collections.abc import Iterator

from msgspec import Struct

from rulegen.analysis.areas import describe_rows
from rulegen.analysis.leaves import fit_text, leaf_fit, unseen_note
from rulegen.analysis.rules import list_rules
from rulegen.analysis.wording import printable
from rulegen.ir.nodes import Answer
from rulegen.ir.tree import Tree
from rulegen.reporting.counts import Counts
from rulegen.reporting.html import percent
from rulegen.reporting.outline import Badge, Palette

# The words in a cell, and the number that it sorts by.
Figure = tuple[str, float | None]


class RuleRow(Struct, frozen=True):
    """`rank` is its answer's place among all answers; `figures` go under `figure_headings`."""

    node: int
    id: str
    answer: Badge
    rank: int
    when: list[str]
    notes: list[str]
    figures: list[Figure]


def figure_headings(counts: Counts) -> list[str]:
    fit = "Accuracy" if counts.shown.classes else "RMSE"
    return ["Rows", "Coverage", fit] if counts.labelled else ["Rows", "Coverage"]


def rule_rows(tree: Tree, counts: list[Counts], palette: Palette, brief: bool) -> Iterator[RuleRow]:
    rules = list_rules(tree)
    answers: list[Answer] = sorted({rule.answer for rule in rules})
    ranks = {answer: rank for rank, answer in enumerate(answers)}
    totals = [each.rows for each in counts]
    for rule in rules:
        node = tree.nodes[rule.leaf]
        when = describe_rows(rule.condition, rule.after_earlier, tree.schema, brief)
        notes = [
            "" if node.override is None else f"Override: {node.override}",
            unseen_note(tree, rule),
            f"Line {node.line}" if node.line else "",
        ]
        yield RuleRow(
            rule.leaf,
            rule.id,
            palette.badge(tree, rule.leaf),
            ranks[rule.answer],
            [*map(printable, when)],
            [printable(note) for note in notes if note],
            [cell for pair in zip(counts, totals) for cell in _figures(rule.leaf, *pair)],
        )


def _figures(leaf: int, counts: Counts, total: int) -> list[Figure]:
    node = counts.shown.nodes[leaf]
    cells: list[Figure] = [("", None)] * 2
    if node.stats:
        share = node.stats.rows / total
        cells = [(f"{node.stats.rows:,}", node.stats.rows), (percent(share), share)]
    fit = fit_text(counts.shown, node), leaf_fit(counts.shown, node)
    return [*cells, fit] if counts.labelled else cells
