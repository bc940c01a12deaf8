"""The report's table of rules, and the rows that each rule took over from the earlier rules."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple, cast

from msgspec import Struct

from rulegen.analysis.blocks import TextTable
from rulegen.analysis.card import override_list
from rulegen.analysis.diff import Move
from rulegen.analysis.diff_report import Diff, direction_of
from rulegen.analysis.projection import Tolerance
from rulegen.analysis.rule_list import SHARED
from rulegen.analysis.rules import list_rules, rule_leaves
from rulegen.ir.model import Model
from rulegen.reporting.counts import ReportData
from rulegen.reporting.evaluation import Evaluation, Section, rate_wording
from rulegen.reporting.html import percent
from rulegen.reporting.tree_view import Badge, Palette
from rulegen.runtime.compare import measure
from rulegen.runtime.routing import leaves_of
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
        nodes = {x: at for at, own in rule_leaves(shown, sections[0].tree).items() for x in own}
    lines = [(at, line) for at, section in enumerate(sections) for line in section.lines]
    orders = [(x.node.scores or (), x.node.answer is None, x.node.answer or 0) for _, x in lines]
    ranks = {order: rank for rank, order in enumerate(sorted({*orders}, key=_sortable))}
    groups, worded = [*figure_groups(found)], rate_wording(found)[1]
    for number, ((at, line), rule, order) in enumerate(zip(lines, found.rules, orders)):
        figures: list[Figure] = []
        for group in groups:
            rows, share, rate = group.values[number]
            cells = (
                ("" if rows is None else f"{SHARED * rule.counted_together}{rows:,}", rows),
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


def _sortable(order: tuple[tuple[float, ...], bool, object]) -> tuple[object, ...]:
    scores, is_gap, answer = order
    return scores, is_gap, isinstance(answer, str), answer


class Takeover(NamedTuple):
    """The rows whose answer changed in one way, and the rule that now gives it."""

    rule: RuleRow | None
    before: str
    after: str
    rows: int
    ids: str


class Changes(NamedTuple):
    """`totals` are by direction, with the overrides' rows apart from the rest."""

    totals: TextTable
    by_rule: list[Takeover]


def moves_of(diff: Diff, sample: ReportData | None, id: str | None) -> list[Move]:
    """A diff names no rule of an additive model. Here, the rows of its overrides are told apart."""
    policy = override_list(diff.second) if diff.second.is_additive else None
    if not (policy and sample):
        return diff.effect.moves if diff.effect else []
    models, moves = (
        (diff.first.replace(target=None), diff.second.replace(target=None)),
        list[Move](),
    )
    rules = {rule.leaf: rule for rule in list_rules(policy.model)}
    for leaf, rows in sample.frame.groupby(leaves_of(policy.model, sample.frame)):
        found = measure(models, rows, id, None, None, "label", Tolerance(), {}).moves
        moves += [move._replace(rule_after=rules.get(cast(int, leaf))) for move in found]
    return moves


def changes_by_rule(
    diff: Diff, moves: Sequence[Move], rules: Mapping[str, RuleRow], most: int | None
) -> Changes | None:
    """Every changed row is counted. Only the lists of their ids are cut short, at `most`."""
    if not moves:
        return None
    groups: dict[tuple[str, str, str], list[Move]] = defaultdict(list)
    totals: dict[tuple[str, str], Counter[bool]] = defaultdict(Counter)
    for move in moves:
        direction, rule = direction_of(diff, move), move.rule_after
        groups[*direction, rule.id if rule else ""].append(move)
        totals[direction][bool(rule and rule.id in rules and rules[rule.id].override)] += move.rows
    apart = any(counts[True] for counts in totals.values())
    lines = [
        (*way, *(f"{counts[x]:,}" if apart else "" for x in (True, False)), f"{counts.total():,}")
        for way, counts in sorted(totals.items(), key=lambda item: -item[1].total())
    ]
    headings = "Before", "After", "By an override", "By the other rules", "Rows"
    by_rule = [
        Takeover(rules.get(id), before, after, sum(x.rows for x in own), _ids(own, most))
        for (before, after, id), own in groups.items()
    ]
    by_rule.sort(key=lambda each: (-totals[each.before, each.after].total(), each[1:3], -each.rows))
    return Changes(TextTable(headings, lines, words=True), by_rule)


def _ids(moves: Sequence[Move], most: int | None) -> str:
    ids = [id for move in moves for id in move.ids][:most]
    more = sum(move.rows for move in moves) - len(ids)
    return ", ".join(map(str, ids)) + (f" and {more:,} more" if ids and more else "")
