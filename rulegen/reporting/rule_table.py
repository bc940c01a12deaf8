"""The report's table of rules."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from msgspec import Struct

from rulegen.ir.model import Model
from rulegen.ir.tree import Node
from rulegen.reporting.evaluation import Evaluation, Section, rate_wording
from rulegen.reporting.html import percent
from rulegen.reporting.tree_view import Badge, Palette
from rulegen.rules.rule_list import describe_count
from rulegen.rules.rules import nodes_under_leaves
from rulegen.syntax.wording import printable

# The words in a cell, and the number that it sorts by.
Figure = tuple[str, float | None]


class RuleRow(Struct, frozen=True):
    """A line of the table, which a row reaches when router number `router` gives `leaf`.

    name: its id, or on a card its table. node: its leaf in the drawn tree, if there is one.
    rank: its answer's place among all answers. figures: those under the `FigureGroup` headings.
    """

    router: int
    leaf: int
    node: int | None
    id: str
    name: str
    answer: Badge
    rank: int
    when: str
    override: str | None
    points: tuple[float, ...] | None
    notes: list[str]
    figures: list[Figure]


class FigureGroup(NamedTuple):
    """The columns of figures for one set of rows. `values` has each rule's rows, share and rate."""

    title: str
    headings: list[str]
    values: Sequence[tuple[int | None, float | None, float | None]]


def figure_groups(found: Evaluation) -> Iterator[FigureGroup]:
    """For the training rows, unless their counts are stale, and for the table if there is one."""
    trained = [(x.training_rows, x.training_share, x.training_rate) for x in found.rules]
    now = [(x.rows, x.share, x.rate) for x in found.rules]
    for title, values, is_known in (
        ("In training", trained, any(rows for rows, _, _ in trained) and not found.stale_counts),
        (f"On {found.source}", now, found.rows > 0),
    ):
        if is_known:
            has_rates = any(rate is not None for _, _, rate in values)
            yield FigureGroup(
                title, ["Rows", "Share", rate_wording(found)[0]][: 2 + has_rates], values
            )


def routed_trees(shown: Model, sections: Sequence[Section]) -> list[Model]:
    """The trees that the page routes a row through. A tree's first section has all of its lines."""
    return [section.tree for section in (sections if shown.is_additive else sections[:1])]


def rule_rows(
    shown: Model, sections: Sequence[Section], found: Evaluation, palette: Palette
) -> Iterator[RuleRow]:
    nodes: dict[int, int] = {}
    if sections and not shown.is_additive:
        nodes = {
            x: at for at, own in nodes_under_leaves(shown, sections[0].tree).items() for x in own
        }
    lines = [(at, line) for at, section in enumerate(sections) for line in section.lines]
    orders = [_sort_key(line.node) for _, line in lines]
    ranks = {order: rank for rank, order in enumerate(sorted({*orders}))}
    groups, worded = [*figure_groups(found)], rate_wording(found)[1]
    for number, ((at, line), rule, order) in enumerate(zip(lines, found.rules, orders)):
        figures: list[Figure] = []
        for group in groups:
            rows, share, rate = group.values[number]
            cells = (
                ("" if rows is None else describe_count(rows, rule.counted_together), rows),
                ("" if share is None else percent(share), share),
                ("" if rate is None else worded(rate), rate),
            )
            figures += cells[: len(group.headings)]
        node = line.node
        yield RuleRow(
            at if shown.is_additive else 0,
            line.leaf,
            nodes.get(line.leaf),
            line.id,
            line.id or (f"Table {rule.table}" if rule.table else ""),
            Badge(printable(rule.answer), "plain" if node.scores else palette.tone(node.answer)),
            ranks[order],
            printable(rule.when),
            node.override and printable(node.override),
            node.scores,
            [f"Line {node.line}"] if node.line else [],
            figures,
        )


def _sort_key(node: Node) -> tuple[object, ...]:
    """By points, or else numbers before text and gaps last."""
    answer = node.answer or 0
    return node.scores or (), node.answer is None, isinstance(answer, str), answer
