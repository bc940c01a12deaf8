"""The result of `evaluate`: scores, gains, and each rule's rows against those of training."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

import msgspec

from rulegen.errors import RulegenError, command, option, plural
from rulegen.execute.memory.metrics import Band, gains, score_totals
from rulegen.execute.table_counts import TableCounts
from rulegen.ir.model import Model
from rulegen.ir.origin import HISTORY_NOTES, Growth, History, Score, stale_counts_note
from rulegen.ir.tree import Answer
from rulegen.present.blocks import DEFAULT_WIDTH, Block, TextTable, as_json, as_text, left_out
from rulegen.reporting.drift import is_before_overrides, measured
from rulegen.reporting.html import percent
from rulegen.reporting.notebook import blocks_html
from rulegen.rules.flattening import Rule
from rulegen.rules.leaf_figures import focus_of
from rulegen.rules.rule_columns import (
    ANSWER,
    ID,
    OVERRIDE,
    ROWS,
    TABLE,
    TRAINING_ROWS,
    WHEN,
    RuleColumn,
    figure_column,
    marking_shared,
    points_columns,
    text_table,
)
from rulegen.rules.rule_table import RuleTable
from rulegen.syntax.plain import plain_value
from rulegen.syntax.wording import describe_figure, find_label

Metric = Literal["accuracy", "auc", "precision", "recall", "r2"]

MOST_LISTED = 40
_NAMES = {"auc": "AUC", "r2": "R²"}
_RULE_KEYS = (
    *("id", "table", "answer", "when", "override", "rows", "share", "rate"),
    *("training_rows", "training_share", "training_rate", "counted_together"),
)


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
    rules: each line of `show`, against training. They are the lines of `table`.
    referred: the rows that get each label that only an override gives.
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
    table: RuleTable
    referred: dict[Answer, int]
    drift: float | None
    stale_counts: bool
    notes: list[str]
    failures: list[str]

    @property
    def rules(self) -> list[Rule]:
        return self.table.rules

    @property
    def ok(self) -> bool:
        return not self.failures

    def text(self, most: int | None = MOST_LISTED, width: int = DEFAULT_WIDTH) -> str:
        return as_text(_blocks(self, most), width)

    def json(self) -> str:
        def record(score: Score | None) -> dict[str, object] | None:
            return msgspec.structs.asdict(score) | metric_values(score) if score else None

        return as_json(
            {key: value for key, value in vars(self).items() if key != "table"}
            | {"rules": [{key: getattr(x, key) for key in _RULE_KEYS} for x in self.rules]}
            | {"score": record(self.score), "expected": record(self.expected), "ok": self.ok}
            | {"referred": [{"label": x, "rows": rows} for x, rows in self.referred.items()]}
            | {"gains": [band._asdict() for band in self.gains]}
        )

    def _repr_html_(self) -> str:
        return blocks_html(_blocks(self, MOST_LISTED))

    __repr__ = text


def evaluation_of(
    model: Model,
    table: RuleTable,
    counts: TableCounts,
    named: Answer | None = None,
) -> Evaluation:
    """`counts` has the rows of `trees_to_count`. `named` is the positive class, if given."""
    positive = positive_of(model, counts, named)
    focus = None if positive is None else counts.classes.index(positive)
    score, bands, labelled = None, [], 0
    if counts.scored:
        totals, answers, shares, amounts = counts.scored
        method = counts.name or "the given table"
        score = score_totals(totals, answers, method, shares, counts.classes, positive)
        labelled = int(totals.rows.sum())
        if amounts is not None:
            bands = gains(totals, amounts)
        elif shares is not None and focus is not None:
            bands = gains(totals, shares[:, focus], focus)
    table, drifts = measured(table, counts, focus)
    drift, stale = max(drifts, default=None), model.origin.stale_counts
    notes = [
        *table.symbol_notes(),
        *_notes(model, counts, table, drift),
        *[stale_counts_note()] * stale,
    ]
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
        table,
        dict(counts.referred),
        drift,
        stale,
        notes,
        [],
    )


def _notes(
    model: Model, counts: TableCounts, table: RuleTable, drift: float | None
) -> Iterator[str]:
    rules = table.rules
    if counts.rows and table.trees and is_before_overrides(table):
        yield "A rule's figures are before overrides: they include the rows that one takes from it."
    if counts.scored and model.overrides:
        own = "AUC and the gains" if counts.classes else "The gains"
        yield f"{own} rank the rows before overrides. The other scores are of the final answers."
    for label, rows in counts.referred:
        yield (
            f"Overrides answer {plain_value(label)} for {plural(rows, 'row')} "
            f"({percent(rows / counts.rows)}). That is no class of the model"
            + (
                ", so they count as not right."
                if counts.scored and label not in counts.classes
                else "."
            )
        )
    if drift is not None and any(x.table and x.training_share is None for x in rules):
        yield "The drift leaves out the tables that have no counts, such as merged ones."
    if counts.rows and not counts.weight and (weight := (model.origin.growth or Growth()).weight):
        yield f"Training's scores and rates were weighted by {weight}, and this table's are not."
    if gap := unanswered_rows(rules):
        counted = "wrong" if counts.classes else "answering the mean"
        yield f"No rule answers {plural(gap, 'row')}, which count as {counted}."


def unanswered_rows(rules: Sequence[Rule]) -> int:
    return sum(rule.rows or 0 for rule in rules if rule.is_gap)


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
                + command("refit RULES", data="DATA", target="COL", writes=True)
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


def figure_columns(found: Evaluation) -> tuple[list[RuleColumn], list[RuleColumn]]:
    """Each rule's rows, share and rate: in training, and on the table."""
    name, worded = ("Mean", describe_figure) if found.regression else ("Right", percent)
    if found.positive is not None:
        name = f"% {plain_value(found.positive)}"
    trained = [
        TRAINING_ROWS,
        figure_column("Share", lambda rule: rule.training_share, percent),
        figure_column(name, lambda rule: rule.training_rate, worded),
    ]
    now = [
        ROWS,
        figure_column("Share", lambda rule: rule.share, percent),
        figure_column(name, lambda rule: rule.rate, worded),
    ]
    return trained, now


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
    (_, *trained), (rows, share, rate) = figure_columns(found)
    old_share, old_rate = (column._replace(heading="Was") for column in trained)
    columns = [ID, TABLE, ANSWER, *points_columns(found.table.model), rows, share]
    columns += [marking_shared(old_share), rate, old_rate, WHEN, OVERRIDE]
    return text_table(columns, found.rules[:most], details=1)
