"""A tree as lines of if, else if and else, for the report."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from rulegen.diffing.diff import Diff
from rulegen.ir.model import Model
from rulegen.ir.tree import Answer, Node, Stats, pool
from rulegen.reporting.counts import ReportData, with_rows
from rulegen.reporting.overlay import Overlay, overlay_of
from rulegen.reporting.page_scores import Measured
from rulegen.rules.diagrams import branches
from rulegen.rules.flattening import Rule
from rulegen.rules.leaf_figures import plain_answer
from rulegen.rules.rule_columns import RuleColumn
from rulegen.rules.rule_table import RuleTable, Section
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

    id, figures: those of its rule in the table. A split has only its number of rows.
    mix: the share of its rows in each colour.
    pruned, becomes: whether the smaller tree lacks its test, and what that tree answers here.
    """

    node: int
    depth: int
    lead: str
    condition: str = ""
    answer: Badge | None = None
    override: str | None = None
    id: str = ""
    figures: list[str] = []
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

    def mix(self, classes: Sequence[Answer], stats: Stats | None) -> list[tuple[str, float]]:
        if len(classes) > TONES or not stats:
            return []
        pairs, total = zip(classes, stats.weights), sum(stats.weights)
        return [(self.tone(label), round(weight / total, 3)) for label, weight in pairs if weight]


class FigureGroup(NamedTuple):
    """The columns of figures for one set of rows. The first is their number."""

    title: str
    columns: list[RuleColumn]


class View(NamedTuple):
    """`other` is the word for the answers of the tree that this one is laid over."""

    title: str
    caption: str
    headings: list[str]
    lines: list[BranchLine]
    other: str = ""


def tree_views(
    model: Model,
    measured: Measured,
    groups: Sequence[FigureGroup],
    diff: Diff | None,
    palette: Palette,
    sample: ReportData | None,
    brief: bool,
) -> Iterator[View]:
    if model.is_additive:
        return
    yield _rules_view(measured, groups[-1] if groups else FigureGroup("", []), palette, brief)
    if diff and not diff.first.is_additive:
        yield from _pruning_view(diff.first, model, palette, sample, brief)


def first_node(table: RuleTable, section: Section) -> int:
    """The drawn tree's nodes are numbered on from those of the overrides."""
    return len(table.policy.model.tree.nodes) if table.policy and section is not table.policy else 0


def _rules_view(measured: Measured, group: FigureGroup, palette: Palette, brief: bool) -> View:
    """It has a line for each rule of the table, so that both give a rule the same figures."""
    found, lines = measured.final, list[BranchLine]()
    table = found.table

    def stats_of(rule: Rule) -> Stats | None:
        if found.rows:
            return Stats(rule.rows or 0, rule.totals.weights if rule.totals else ())
        return rule.node.stats if group.columns else None

    for section in table.sections:
        rules, first = {rule.leaf: rule for rule in section.rules}, first_node(table, section)
        totals = _totals(section.model, {leaf: stats_of(rule) for leaf, rule in rules.items()})
        for at, line in enumerate(_outline(section.model, totals, palette, brief)):
            rule = rules.get(line.node)
            if section is table.policy and line.answer and not rule:
                continue  # The rows that no override takes go on to the tree.
            if first and not at:
                line = replace(line, lead="else if" if line.condition else "else")
            if rule:
                line = replace(line, id=rule.id, figures=[x.text(rule) for x in group.columns])
            mix = palette.mix(measured.counts.classes, totals[line.node])
            lines.append(replace(line, node=first + line.node, mix=mix))
    caption = "The first test that a row passes picks its branch."
    caption += f" Figures: {group.title[0].lower()}{group.title[1:]}." if group.columns else ""
    return View("These rules", caption, [x.heading for x in group.columns], lines)


_PRUNED = "With pruned branches", "The earlier tree, grey where these rules lack it.", "now"
_GROWN = "With added branches", "This tree as given, grey where the earlier rules lack it.", "was"


def _pruning_view(
    before: Model, after: Model, palette: Palette, sample: ReportData | None, brief: bool
) -> Iterator[View]:
    """The larger of the two trees, grey where the smaller one lacks it, unless that is nowhere."""
    old, new = before.replace(overrides=None), after.replace(overrides=None)
    grew = new.n_tests > old.n_tests
    larger, smaller = (new, old) if grew else (old, new)
    overlay = overlay_of(larger, smaller)
    if not overlay.pruned:
        return
    if sample:
        larger = with_rows(larger, sample.frame)
    totals = _totals(larger, {at: node.stats for at, node in enumerate(larger.tree.nodes)})
    lines = [*_outline(larger, totals, palette, brief, overlay, smaller)]
    title, caption, other = _GROWN if grew else _PRUNED
    if totals[0]:
        caption += f" Rows are those of {sample.name if sample else 'training'}."
    caption += " Overrides are left out." * bool(before.overrides or after.overrides)
    yield View(title, caption, ["Rows"] * bool(totals[0]), lines, other)


def _outline(
    model: Model,
    totals: Mapping[int, Stats | None],
    palette: Palette,
    brief: bool,
    overlay: Overlay = _NO_OVERLAY,
    smaller: Model | None = None,
) -> Iterator[BranchLine]:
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
            figures=[f"{stats.rows:,}"] if stats else [],
            mix=palette.mix(model.classes, stats),
            pruned=pruned,
            becomes=becomes,
        )


def _totals(model: Model, of_leaves: Mapping[int, Stats | None]) -> Mapping[int, Stats | None]:
    """Each node's statistics."""
    totals: dict[int, Stats | None] = {}
    for index in reversed(range(len(model.tree.nodes))):
        below = [totals[child] for child in model.tree.children(index)]
        totals[index] = pool(below) if below else of_leaves.get(index)
    return totals
