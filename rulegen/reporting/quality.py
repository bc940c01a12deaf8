"""The result of `evaluate`: scores, gains, evidence and drift, for a table and its segments."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import msgspec

from rulegen.errors import RulegenError, flag, option, plural
from rulegen.execute.memory.metrics import Band
from rulegen.execute.table_counts import TableCounts
from rulegen.ir.model import Model
from rulegen.ir.origin import HISTORY_NOTES, Growth, History, Score, stale_counts_note
from rulegen.ir.tree import Answer
from rulegen.present.blocks import DEFAULT_WIDTH, Block, TextTable, as_json, as_text, left_out
from rulegen.reporting.drift import (
    NOTABLE,
    Stability,
    band_shares,
    drift_sentence,
    recording_command,
)
from rulegen.reporting.evidence import Evidence, evidence_blocks
from rulegen.reporting.html import percent
from rulegen.reporting.notebook import blocks_html
from rulegen.reporting.rule_figures import is_before_overrides
from rulegen.rules.flattening import Rule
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
from rulegen.syntax.wording import describe_figure

Metric = Literal["accuracy", "auc", "gini", "ks", "precision", "recall", "r2"]

MOST_LISTED = 40
_NAMES = {"auc": "AUC", "gini": "Gini", "ks": "KS", "r2": "R²"}
_RULE_KEYS = (
    *("id", "table", "answer", "when", "override", "rows", "share", "rate"),
    *("training_rows", "training_share", "training_rate", "counted_together", "woe"),
)


@dataclass(frozen=True, repr=False)
class Evaluation:
    """How rules do on a table. Printing it gives what the command prints.

    rows: the table's rows, of which `labelled` have a label.
    history: `training` if the model learnt from this table, `other` if not, or `unknown`.
    weight: the column that the rows are weighted by.
    score: None if no row has one. `expected` is the score that training recorded.
    predicted, actual: the labelled rows' mean probability of the positive class, or mean amount.
    flagged: the share of all the rows, labelled or not, that are given the positive class.
    gains: bands of rows, from the highest prediction down. `grades` are those of a card.
    evidence: each column's information value and weights of evidence.
    rules: each line of `show`, against training. They are the lines of `table`.
    referred: the rows that get each label that only an override gives.
    stability: the population stability index of the score, and then of each column.
    drift: the largest of those that chance does not explain, or else 0.
    stale_counts: the model's tests were edited after its rows were counted.
    failures: a sentence for each limit that was passed.
    segments: the same figures for each value of the column `by`.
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
    predicted: float | None
    actual: float | None
    flagged: float | None
    gains: list[Band]
    grades: dict[str | None, Band]
    evidence: list[Evidence]
    table: RuleTable
    referred: dict[Answer, int]
    stability: list[Stability]
    drift: float | None
    stale_counts: bool
    notes: list[str]
    failures: list[str] = field(default_factory=list)
    by: str | None = None
    segments: list["SegmentFigures"] = field(default_factory=list)

    @property
    def rules(self) -> list[Rule]:
        return self.table.rules

    @property
    def ok(self) -> bool:
        return not self.failures

    def text(self, most: int | None = MOST_LISTED, width: int = DEFAULT_WIDTH) -> str:
        """With `most` None, it has every rule, every band and each segment in full."""
        return as_text(_blocks(self, most), width)

    def json(self) -> str:
        return as_json(_record(self))

    def _repr_html_(self) -> str:
        return blocks_html(_blocks(self, MOST_LISTED))

    __repr__ = text


class SegmentFigures(NamedTuple):
    """The rows with one `value` of a column, as text. It is None where that is missing.

    flag_ratio: the share that is flagged, over that of the largest segment.
    pass_ratio: the same, of the share that is not flagged.
    """

    value: str | None
    evaluation: Evaluation
    flag_ratio: float | None
    pass_ratio: float | None


def _record(found: Evaluation) -> dict[str, object]:
    def record(score: Score | None) -> dict[str, object] | None:
        return msgspec.structs.asdict(score) | metric_values(score) if score else None

    segments = [
        {"value": x.value, "flag_ratio": x.flag_ratio, "pass_ratio": x.pass_ratio}
        | _record(x.evaluation)
        for x in found.segments
    ]
    return (
        {key: value for key, value in vars(found).items() if key != "table"}
        | {"rules": [{key: getattr(x, key) for key in _RULE_KEYS} for x in found.rules]}
        | {"score": record(found.score), "expected": record(found.expected), "ok": found.ok}
        | {"referred": [{"label": x, "rows": rows} for x, rows in found.referred.items()]}
        | {"gains": [band._asdict() for band in found.gains], "segments": segments}
        | {"grades": [{"grade": name} | band._asdict() for name, band in found.grades.items()]}
    )


def score_notes(model: Model, counts: TableCounts, table: RuleTable) -> Iterator[str]:
    rules = table.rules
    if counts.rows and table.trees and is_before_overrides(table):
        yield "A rule's figures are before overrides: they include the rows that one takes from it."
    if counts.scored and model.overrides and not table.after_overrides:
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
    ranking = {
        "auc": score.auc,
        "gini": score.gini,
        "ks": score.ks,
        "precision": score.precision,
        "recall": score.recall,
    }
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
        if metric in ("ks", "precision", "recall") and found.positive is None:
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
                f"Add them with: {recording_command(found.table.model)}"
            )
        for each in found.stability:
            if each.significant and each.index > max_drift:
                yield (
                    f"The drift is {each.index:.4f} in {each.name}, over the maximum of "
                    f"{max_drift:g} ({each.largest_move})."
                )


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
            row("AUC", "auc", _index),
            row("Gini", "gini", _index),
            row("KS", "ks", _index, True),
            row(f"Precision: answers of {label} that are right", "precision", percent, True),
            row(f"Recall: {label} rows that are found", "recall", percent, True),
            row(f"Flagged: rows answered {label}", "flagged", percent, True),
            row(f"Rate: rows that are {label}", "rate", percent, True),
            row("Accuracy", "value", percent),
            row("Accuracy of always giving the commonest answer", "baseline", percent),
        ]
    headings = ("Score", *(heading for heading, _ in columns))
    return TextTable(headings, [each for each in rows if any(each[1:])], words=True)


def _index(value: float | None) -> str:
    return "" if value is None else f"{value:.3f}"


def _rates(found: Evaluation) -> Callable[[float | None], str]:
    """How to write a rate of the positive class, or a mean amount."""
    worded = describe_figure if found.regression else percent
    return lambda value: "" if value is None else worded(value)


def gains_blocks(found: Evaluation) -> Iterator[Block]:
    """Predicted against actual: in all, in ten bands, and by grade."""
    if len(found.gains) < 2:
        return
    worded, label = _rates(found), plain_value(found.positive)
    subject = "amount" if found.regression else f"probability of {label}"
    yield (
        f"The mean {subject} is predicted as {worded(found.predicted)}, and is "
        f"{worded(found.actual)}. Gains, from the highest down. From Share on, a line includes "
        "those above it, and Rest is the actual of those below:"
    )
    yield gains_table(found, [("", band) for band in found.gains])
    if found.grades:
        yield gains_table(found, [(x or "none", band) for x, band in found.grades.items()])


def gains_table(found: Evaluation, bands: Sequence[tuple[str, Band]]) -> TextTable:
    worded = _rates(found)

    def ends(band: Band) -> str:
        if band.lowest_points is None or band.highest_points is None:
            return " to ".join(dict.fromkeys(map(worded, (band.lowest, band.highest))))
        points = band.lowest_points, band.highest_points
        return " to ".join(dict.fromkeys(f"{round(x, 3) + 0.0:,g}" for x in points))

    rows = [
        (
            grade,
            ends(band),
            f"{band.rows:,}",
            worded(band.predicted),
            worded(band.actual),
            percent(band.share),
            worded(band.cumulative),
            "" if band.capture is None else percent(band.capture),
            "" if band.lift is None else f"{band.lift:.2f}",
            worded(band.rest),
        )
        for grade, band in bands
    ]
    first = "Band" if bands[0][1].lowest_points is None else "Points"
    headings = "Rows", "Predicted", "Actual", "Share", "Cumulative", "Captured", "Lift", "Rest"
    return TextTable(("Grade", first, *headings), rows, words=True)


def column_blocks(found: Evaluation, most: int | None) -> Iterator[Block]:
    """Each column's information value and drift. The most drifted come first, after the score."""
    values = {each.column: each.information_value for each in found.evidence}
    indices = {each.column: each for each in found.stability}

    def order(name: str | None) -> tuple[bool, float]:
        index = indices[name].index * indices[name].significant if name in indices else 0
        return name is not None, -index * (index >= NOTABLE)

    def cells(name: str | None) -> tuple[str, ...]:
        first = "(score)" if name is None else name, _index(values.get(name or ""))
        if (each := indices.get(name)) is None:
            return *first, "", ""
        move = each.largest_move if each.significant else ""
        return *first, _index(each.index), move or "within chance" * (each.index >= NOTABLE)

    if names := sorted(dict.fromkeys([*values, *indices]), key=order):
        headings = "Column", "Information value", "Stability index", "Largest move"
        yield TextTable(headings, [*map(cells, names[:most])], words=True)
        yield from left_out(len(names), most)
    if found.stability:
        yield drift_sentence(found.stability, found.rows)


def segment_blocks(found: Evaluation) -> Iterator[Block]:
    if not found.segments:
        return
    worded = _rates(found)

    def cells(segment: SegmentFigures) -> tuple[str, ...]:
        value, each, *ratios = segment
        score = each.score or Score("", "", 0, 0)
        return (
            _segment_name(value),
            f"{each.rows:,}",
            worded(score.value) if each.score and found.positive is None else "",
            _index(score.gini),
            _index(score.ks),
            worded(each.predicted),
            worded(each.actual),
            worded(each.flagged),
            *("" if x is None else f"{x:.2f}" for x in ratios),
            _index(each.drift),
        )

    largest = max(found.segments, key=lambda each: each.evaluation.rows)
    ratios = f"The ratios are to the largest, {_segment_name(largest.value)}. "
    yield (
        f"Segments by {found.by}. {ratios * (found.flagged is not None)}"
        + "Each one's drift is from all the training rows. " * (found.drift is not None)
    ).rstrip()
    headings = "Rows", "RMSE" if found.regression else "Accuracy", "Gini", "KS", "Predicted"
    more = "Actual", "Flagged", "Flag ratio", "Pass ratio", "Drift"
    yield TextTable((str(found.by), *headings, *more), [*map(cells, found.segments)], words=True)


def _segment_name(value: str | None) -> str:
    return "(missing)" if value is None else value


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
        figure_column("WoE", lambda rule: rule.woe, "{:+.3f}".format),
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
    yield from _figure_blocks(found, most)
    yield from found.notes
    yield from segment_blocks(found)
    for value, each, *_ in found.segments if most is None else ():
        yield f"Where {found.by} is {_segment_name(value)}: {plural(each.rows, 'row')}."
        yield from _figure_blocks(each, most)
    if most is not None and (found.evidence or found.stability or found.segments):
        yield f"{flag('all')} adds every band{' and each segment in full' * bool(found.segments)}."
    yield from (f"Failed: {failure}" for failure in found.failures)


def _figure_blocks(found: Evaluation, most: int | None) -> Iterator[Block]:
    if found.score:
        comparable = found.expected and found.expected.metric == found.score.metric
        earlier = [("Expected", found.expected)] if found.expected and comparable else []
        yield score_table([("Now", found.score), *earlier])
        yield from (f"Expected is the score on {score.method}." for _, score in earlier)
        yield from gains_blocks(found)
    if found.flagged is not None and found.labelled < found.rows:
        label = plain_value(found.positive)
        yield f"Of all the rows, {percent(found.flagged)} are answered {label}."
    if found.rules:
        is_compared = any(rule.training_share is not None for rule in found.rules)
        yield "Rules, each figure beside that of training:" if is_compared else "Rules:"
        yield _rule_table(found, most)
        yield from left_out(len(found.rules), most)
    yield from column_blocks(found, most)
    if most is None:
        yield from evidence_blocks(found.evidence, plain_value(found.positive))
        yield from band_shares(found.stability)


def _rule_table(found: Evaluation, most: int | None) -> TextTable:
    (_, *trained), (rows, share, rate, woe) = figure_columns(found)
    old_share, old_rate = (column._replace(heading="Was") for column in trained)
    columns = [ID, TABLE, ANSWER, *points_columns(found.table.model), rows, share]
    columns += [
        marking_shared(old_share),
        *([rate, old_rate, woe] if found.score else []),
        WHEN,
        OVERRIDE,
    ]
    return text_table(columns, found.rules[:most], details=1)
