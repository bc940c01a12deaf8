"""The result of `evaluate`: scores, gains, and each rule's rows against those of training."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import msgspec
import numpy as np
from msgspec.structs import replace

from rulegen.errors import RulegenError, command, option, plural
from rulegen.execute.memory.evaluation import LeafCounts, TableCounts
from rulegen.execute.memory.metrics import Band, gains, score_totals, stability_index
from rulegen.ir.model import Model
from rulegen.ir.origin import HISTORY_NOTES, Growth, History, Score, stale_counts_note
from rulegen.ir.tree import Answer, Stats, pool
from rulegen.present.blocks import DEFAULT_WIDTH, Block, TextTable, as_json, as_text, left_out
from rulegen.reporting.html import percent
from rulegen.reporting.notebook import blocks_html
from rulegen.rules.card import card_lines, is_card, override_list, points_texts, table_of
from rulegen.rules.rule_list import (
    SHARED_NOTE,
    Line,
    RuleList,
    counted_before_overrides,
    describe_count,
    focus_of,
    plain_answer,
    rate_of,
    rule_list,
)
from rulegen.rules.rules import counted_node, is_counted, without_overrides
from rulegen.syntax.plain import MARK, mark_notes, plain, plain_value
from rulegen.syntax.wording import describe_figure, find_label

Metric = Literal["accuracy", "auc", "precision", "recall", "r2"]

MOST_LISTED = 40
# A large ensemble's drift is measured on its first trees, which carry most of what it learnt.
_TREES_FOR_DRIFT = 10
_NAMES = {"auc": "AUC", "r2": "R²"}


class Section(NamedTuple):
    """Lines that share out the rows of a table: a tree's rules, its overrides, or a card's table.

    `tree` routes rows to them. `table` is a card table's number, from 1.
    """

    tree: Model
    lines: list[Line]
    texts: list[str]
    table: int | None = None
    is_overrides: bool = False


def sections_of(
    model: Model, shown: Model, output: str = "label", brief: bool = True
) -> list[Section]:
    """`shown` is the model optimised, or itself. Rules are routed to as they were counted."""

    def of(listed: RuleList, tree: Model, lines: list[Line], is_overrides: bool) -> list[Section]:
        texts = [listed.when(line, brief) for line in lines]
        return [Section(tree, lines, texts, None, is_overrides)] if lines else []

    if not shown.is_additive:
        listed = rule_list(shown, model, output)
        ruled = routed = listed.model
        if counted_before_overrides(ruled) and any(line.node.stats for line in listed.rules):
            routed = ruled.replace(trees=(without_overrides(ruled.tree),))
        rules = [*listed.rules, *listed.otherwise]
        return of(listed, ruled, listed.overrides, True) + of(listed, routed, rules, False)
    policy = override_list(shown)
    sections = of(policy, policy.model, policy.overrides, True) if policy else []
    for number, tree in enumerate(shown.trees[: None if is_card(shown) else _TREES_FOR_DRIFT]):
        if is_card(shown) or any(node.stats for node in tree.leaf_nodes):
            lines = card_lines(shown, number)
            texts = [plain(line.condition, shown.schema, brief) for line in lines]
            sections.append(Section(table_of(shown, number), lines, texts, number + 1))
    return sections


class RuleFigures(msgspec.Struct, frozen=True):
    """A line of `show`, on the table and in training. A figure that cannot be had is None.

    rate: that of the positive class; without one, the share answered rightly, or the mean label.
    table: on a scorecard, the number of the line's table.
    counted_together: the figures are those of this rule and the ones that it was fused with.
    """

    id: str
    table: int | None
    answer: str
    when: str
    override: str | None
    rows: int
    share: float
    rate: float | None
    training_rows: int | None
    training_share: float | None
    training_rate: float | None
    counted_together: bool


def rule_figures(
    section: Section,
    counts: LeafCounts,
    classes: Sequence[Answer],
    focus: int | None,
    weighted: bool,
) -> tuple[list[RuleFigures], float | None]:
    """The figures of each line, and their population stability index if training left counts."""
    tree = section.tree.tree
    found = counts.totals.to_stats() if counts.totals else None

    def size(stats: Stats | None) -> float:
        return 0 if stats is None else sum(stats.weights) if weighted else stats.rows

    groups = {line.leaf: counted_node(tree, line.leaf) for line in section.lines}
    spans = {at: slice(at, tree.ends[at]) for at in groups.values()}
    trained = {at: size(tree.nodes[at].stats) for at in spans}
    now = {at: float(counts.weights[span].sum()) for at, span in spans.items()}
    total, in_training = counts.weights.sum(), sum(trained.values())
    is_whole = section.table is None or is_counted(tree)
    has_counts = bool(in_training) and is_whole and not section.is_overrides

    def rate(line: Line, stats: Stats | None) -> float | None:
        if stats is None or not sum(stats.weights):
            return None
        if stats.mean is not None:
            return stats.mean
        answer = line.node.answer
        at = classes.index(answer) if focus is None and answer in classes else focus
        if at is None:
            return None
        return rate_of(replace(line.node, stats=stats), at) if at < len(stats.weights) else 0.0

    figures = []
    for line, text in zip(section.lines, section.texts):
        at, node = groups[line.leaf], line.node
        figures.append(
            RuleFigures(
                line.id,
                section.table,
                ", ".join(points_texts(node.scores)) or plain_answer(section.tree, node),
                text,
                node.override,
                int(counts.rows[spans[at]].sum()),
                float(now[at] / (total or 1)),
                rate(line, pool(found[spans[at]])) if found else None,
                node.stats.rows if node.stats else None,
                trained[at] / in_training if has_counts else None,
                rate(line, node.stats),
                line.shared,
            )
        )
    if not (has_counts and any(now.values())):
        return figures, None
    # On the scale of rows, since an empty group is given half a row.
    old, new = (np.array([*each.values()], float) for each in (trained, now))
    rows = sum(stats.rows for at in spans if (stats := tree.nodes[at].stats))
    return figures, stability_index(old * rows / in_training, new * counts.rows.sum() / total)


def positive_of(model: Model, counts: TableCounts, named: Answer | None) -> Answer | None:
    """The class that is named or recorded; or else, of two, the rarer."""
    if named is not None:
        if not counts.classes:
            raise RulegenError(
                f"{option('positive')} names a class, but these rules answer with amounts."
            )
        return find_label(model.replace(classes=counts.classes), named)
    if (focus := focus_of(model)) is not None:
        return model.classes[focus]
    if counts.scored is None or len(counts.classes) != 2:
        return None
    first, second = counts.scored[0].sums[:, 1:].sum(0)
    return counts.classes[int(second <= first)]


@dataclass(frozen=True, repr=False)
class Evaluation:
    """How rules do on a table. Printing it gives what the command prints.

    rows: the table's rows, of which `labelled` have a label.
    history: `training` if the model learnt from this table, `other` if not, or `unknown`.
    weight: the column that the rows are weighted by.
    score: None if no row has one. `expected` is the score that training recorded.
    gains: bands of rows, from the highest prediction down.
    rules: each line of `show`, against training.
    drift: the population stability index over the rules; for several trees, the largest.
    stale_counts: the model's tests were edited after its rows were counted.
    failures: a sentence for each limit that was passed.
    """

    source: str
    rows: int
    labelled: int
    history: History
    weight: str | None
    regression: bool
    positive: Answer | None
    score: Score | None
    expected: Score | None
    gains: list[Band]
    rules: list[RuleFigures]
    drift: float | None
    stale_counts: bool
    notes: list[str]
    failures: list[str]

    @property
    def ok(self) -> bool:
        return not self.failures

    def text(self, most: int | None = MOST_LISTED, width: int = DEFAULT_WIDTH) -> str:
        return as_text(_blocks(self, most), width)

    def json(self) -> str:
        def record(score: Score | None) -> dict[str, object] | None:
            return msgspec.structs.asdict(score) | metric_values(score) if score else None

        return as_json(
            vars(self)
            | {"score": record(self.score), "expected": record(self.expected), "ok": self.ok}
            | {"gains": [band._asdict() for band in self.gains]}
        )

    def _repr_html_(self) -> str:
        return blocks_html(_blocks(self, MOST_LISTED))

    __repr__ = text


def evaluation_of(
    model: Model,
    sections: list[Section],
    counts: TableCounts,
    named: Answer | None = None,
) -> Evaluation:
    """`counts` has the rows of each section's tree. `named` is the positive class, if given."""
    positive = positive_of(model, counts, named)
    focus = None if positive is None else counts.classes.index(positive)
    score, bands, labelled = None, [], 0
    if counts.scored:
        totals, (answers, shares) = counts.scored
        method = counts.name or "the given table"
        score = score_totals(totals, answers, method, shares, counts.classes, positive)
        labelled = int(totals.rows.sum())
        if totals.regression:
            bands = gains(totals, answers)
        elif shares is not None and focus is not None:
            bands = gains(totals, shares[:, focus], focus)
    measured = [
        rule_figures(section, found, counts.classes, focus, counts.weight is not None)
        for section, found in zip(sections, counts.by_tree)
    ]
    listed = is_card(model) or not model.is_additive
    rules = [rule for figures, _ in measured for rule in figures if listed or not rule.table]
    drift = max((index for _, index in measured if index is not None), default=None)
    stale = model.origin.stale_counts
    shown = (x for x in sections if listed or not x.table)
    # The mark is also a sign of multiplication, so the texts alone do not say whether it was used.
    marked = (line.condition for x in shown for line, text in zip(x.lines, x.texts) if MARK in text)
    notes = [*mark_notes(marked, model.schema), *_notes(model, counts, rules, drift)]
    if stale:
        notes.append(stale_counts_note())
    expected = model.origin.score
    regression = counts.scored[0].regression if counts.scored else model.task == "regression"
    return Evaluation(
        counts.name,
        counts.rows,
        labelled,
        counts.history,
        counts.weight,
        regression,
        positive,
        score,
        expected,
        bands,
        rules,
        drift,
        stale,
        notes,
        [],
    )


def _notes(
    model: Model, counts: TableCounts, rules: list[RuleFigures], drift: float | None
) -> Iterator[str]:
    if any(rule.counted_together for rule in rules):
        yield SHARED_NOTE
    if drift is not None and counted_before_overrides(model):
        yield (
            "A rule's figures include the rows that an override takes from it, as in training. "
            "The scores are those of the final answers."
        )
    if drift is not None and any(x.table and x.training_share is None for x in rules):
        yield "The drift leaves out the tables that `optimize` merged, which have no counts."
    if counts.rows and not counts.weight and (weight := (model.origin.growth or Growth()).weight):
        yield f"Training's scores and rates were weighted by {weight}, and this table's are not."
    if gap := unanswered_rows(rules):
        counted = "wrong" if counts.classes else "answering the mean"
        yield f"No rule answers {plural(gap, 'row')}, which count as {counted}."


def unanswered_rows(rules: Sequence[RuleFigures]) -> int:
    """A line with neither an id nor a table is a gap."""
    return sum(rule.rows for rule in rules if not (rule.id or rule.table))


def metric_values(score: Score) -> dict[str, float | None]:
    if score.metric == "RMSE":
        explained = 1 - (score.value / score.baseline) ** 2 if score.baseline else None
        return {"rmse": score.value, "r2": explained}
    ranking = {"auc": score.auc, "precision": score.precision, "recall": score.recall}
    return {"accuracy": score.value, **ranking}


def failures_of(
    found: Evaluation, metric: Metric, min_score: float | None, max_drift: float | None
) -> Iterator[str]:
    """A limit that cannot be checked is an error, so that a scheduled job never passes by it."""
    if min_score is not None:
        if found.score is None:
            raise RulegenError(
                f"{option('min_score')} needs labelled rows. Name their column with "
                f"{option('target')}."
            )
        values, name = metric_values(found.score), _NAMES.get(metric, metric)
        if metric not in values:
            known = ", ".join(key for key in values if key != "rmse")
            raise RulegenError(
                f"These rules have no {name}. Choose a {option('metric')} from {known}."
            )
        if metric in ("precision", "recall") and found.positive is None:
            raise RulegenError(
                f"The {name} is that of one class. Name it with {option('positive')}."
            )
        if (value := values[metric]) is None:
            yield f"The {name} is undefined on these rows, so it does not reach {min_score:g}."
        elif value < min_score:
            yield f"The {name} is {value:.4f}, under the minimum of {min_score:g}."
    if max_drift is not None:
        if found.stale_counts:
            raise RulegenError(
                f"{option('max_drift')} compares with training. {stale_counts_note()}"
            )
        if found.drift is None:
            raise RulegenError(
                f"{option('max_drift')} needs the training rows' counts, which these rules lack. "
                "Add them to a tree with: "
                + command("prune RULES", data="DATA", target="COL", method="none", writes=True)
            )
        if found.drift > max_drift:
            yield f"The drift is {found.drift:.4f}, over the maximum of {max_drift:g}."


def score_table(columns: Sequence[tuple[str, Score]]) -> TextTable:
    """Scores side by side. Figures of one class are given only where it is the first score's."""
    first = columns[0][1]
    label = plain_value(first.positive)

    def row(name: str, field: str, worded: Callable[[float], str], own: bool = False) -> list[str]:
        fitting = (x if x.positive == first.positive or not own else None for _, x in columns)
        values = (getattr(x, field, None) for x in fitting)
        return [name, *("" if value is None else worded(value) for value in values)]

    if first.metric == "RMSE":
        rows = [row("RMSE", "value", describe_figure)]
        rows.append(row("RMSE of always giving the mean", "baseline", describe_figure))
    else:
        rows = [
            row("AUC", "auc", "{:.3f}".format),
            row(f"Precision: answers of {label} that are right", "precision", percent, True),
            row(f"Recall: {label} rows that are found", "recall", percent, True),
            row(f"Flagged: rows answered {label}", "flagged", percent, True),
            row(f"Rate: rows that are {label}", "rate", percent, True),
            row("Accuracy", "value", percent),
            row("Accuracy of always giving the commonest answer", "baseline", percent),
        ]
    headings = ("Score", *(heading for heading, _ in columns))
    return TextTable(headings, [each for each in rows if any(each[1:])], words=True)


def gains_blocks(found: Evaluation) -> Iterator[Block]:
    if len(found.gains) < 2:
        return
    regression = found.regression
    worded = describe_figure if regression else percent
    subject = "amount" if regression else f"probability of {plain_value(found.positive)}"
    yield f"Gains, from the highest {subject} down. The last three columns are cumulative:"
    rows = [
        (
            " to ".join(dict.fromkeys(map(worded, (band.lowest, band.highest)))),
            f"{band.rows:,}",
            worded(band.predicted),
            worded(band.actual),
            percent(band.share),
            "" if band.capture is None else percent(band.capture),
            "" if band.lift is None else f"{band.lift:.2f}",
        )
        for band in found.gains
    ]
    headings = "Band", "Rows", "Predicted", "Actual", "Share", "Captured", "Lift"
    yield TextTable(headings, rows, words=True)


def rate_wording(found: Evaluation) -> tuple[str, Callable[[float], str]]:
    """The heading of the rules' rates, and how to write one."""
    if found.positive is not None:
        return f"% {plain_value(found.positive)}", percent
    return ("Mean", describe_figure) if found.regression else ("Right", percent)


def _blocks(found: Evaluation, most: int | None) -> Iterator[Block]:
    where = f" of {found.source}" if found.source else ""
    size = f"{plural(found.rows, 'row')}{where}"
    size += f", weighted by {found.weight}" if found.weight else ""
    if found.score is None:
        yield f"{size}, with no labels. For scores, name their column with {option('target')}."
    else:
        yield f"{size}{'' if found.labelled == found.rows else f', {found.labelled:,} scored'}."
        yield HISTORY_NOTES[found.history]
        comparable = found.expected and found.expected.metric == found.score.metric
        earlier = [("Expected", found.expected)] if found.expected and comparable else []
        yield score_table([("Now", found.score), *earlier])
        yield from (f"Expected is the score on {score.method}." for _, score in earlier)
        yield from gains_blocks(found)
    if found.rules:
        yield "Rules, each figure beside that of training:" if found.drift is not None else "Rules:"
        yield _rule_table(found, most)
        yield from left_out(len(found.rules), most)
    if found.drift is not None:
        yield (
            f"Drift: the population stability index is {found.drift:.4f}. Under 0.1 is commonly "
            "taken as stable, and over 0.25 as a large shift."
        )
    yield from found.notes
    yield from (f"Failed: {failure}" for failure in found.failures)


def _rule_table(found: Evaluation, most: int | None) -> TextTable:
    heading, worded = rate_wording(found)
    rows = [
        (
            rule.id or str(rule.table or ""),
            rule.answer,
            describe_count(rule.rows, rule.counted_together),
            *("" if x is None else percent(x) for x in (rule.share, rule.training_share)),
            *("" if x is None else worded(x) for x in (rule.rate, rule.training_rate)),
            rule.when,
            rule.override or "",
        )
        for rule in found.rules[:most]
    ]
    first = ("Table", "Points") if found.rules[-1].table else ("Id", "Answer")
    headings = *first, "Rows", "Share", "Was", heading, "Was", "When", "Override"
    return TextTable(headings, rows, details=1, words=True)
