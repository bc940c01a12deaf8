"""The report's scores, cut-offs and drift, in words for a reader who does not program."""

from collections.abc import Iterator
from typing import NamedTuple

from msgspec.structs import replace

from rulegen.errors import plural
from rulegen.execute.memory.metrics import TRAINING_ROWS
from rulegen.execute.table_counts import TableCounts
from rulegen.ir.model import Model
from rulegen.ir.origin import History, Score
from rulegen.learn.pruning.tree_arrays import training_score
from rulegen.present.blocks import Block, TextTable, left_out
from rulegen.reporting.counts import ReportData, labelled_counts, report_source
from rulegen.reporting.drift import LARGE_SHIFT, NOTABLE, Stability, drift_notes
from rulegen.reporting.evaluator import Evaluator
from rulegen.reporting.html import percent
from rulegen.reporting.quality import Evaluation, gains_table, score_notes, score_table
from rulegen.rules.card import cutoff_of, is_card
from rulegen.rules.leaf_figures import counted_before_overrides, is_weighted
from rulegen.rules.rule_table import RuleTable
from rulegen.syntax.plain import plain_value
from rulegen.syntax.wording import describe_figure

BEFORE, AFTER = ", before overrides", ", after overrides"

_ON_ROWS: dict[History, str] = {
    "training": "on the training rows",
    "other": "on another table",
    "unknown": "on rows of unknown history",
}


class Measured(NamedTuple):
    """A table under the `final` answers, whose `counts` these are, and under the model's `own`.

    The two are one if there are no overrides.
    """

    final: Evaluation
    own: Evaluation
    counts: TableCounts


def measure_table(model: Model, listed: RuleTable, sample: ReportData | None) -> Measured:
    source = report_source(model, sample)

    def evaluate(model: Model, listed: RuleTable) -> tuple[Evaluation, TableCounts]:
        evaluator = Evaluator(model, listed)
        counts = evaluator.count(source, bool(sample and sample.rows))
        return evaluator.evaluation(counts), counts

    final, counts = evaluate(model, listed._replace(after_overrides=True))
    if not (model.overrides and sample):
        return Measured(final, final, counts)
    alone = listed._replace(model=listed.model.replace(overrides=None), policy=None)
    return Measured(final, evaluate(model.replace(overrides=None), alone)[0], counts)


def training_stage(model: Model) -> str:
    """Words to follow a figure from training, if there are overrides."""
    return BEFORE if counted_before_overrides(model) else AFTER * bool(model.overrides)


class ScoreColumn(NamedTuple):
    """A score, with a heading for it and words for its rows. `seen`: the model learnt from them."""

    title: str
    where: str
    rows: str
    score: Score
    stage: str
    seen: bool = False


def score_columns(model: Model, found: Evaluation) -> list[ScoreColumn]:
    """On the table, on held-out rows and in training. With stale counts, only the first."""
    columns = []
    if found.score:
        rows = f"{plural(found.labelled, 'row')} of {found.source}"
        rows += ", weighted" * bool(found.weight)
        title, where, stage = f"On {found.source}", _ON_ROWS[found.history], AFTER
        stage, seen = stage * bool(model.overrides), found.history == "training"
        columns.append(ScoreColumn(title, where, rows, found.score, stage, seen))
    if found.stale_counts:
        return columns
    weighted, stage = ", weighted" * is_weighted(model), training_stage(model)
    if (held := model.origin.score) and held.method != TRAINING_ROWS:
        rows = held.method + weighted
        columns.append(ScoreColumn("Held out", "on held-out rows", rows, held, stage))
    # A table that is the training rows has said all this already.
    if not (columns and columns[0].seen) and (counts := labelled_counts(model, None)):
        focused = counts.model.replace(decision=replace(model.decision, positive=found.positive))
        score, rows = training_score(focused), plural(counts.rows, "row")
        columns.append(
            ScoreColumn("In training", "in training", rows + weighted, score, stage, True)
        )
    return columns


def score_blocks(model: Model, measured: Measured, scores: list[ScoreColumn]) -> list[Block]:
    if not scores:
        return []
    final, own, counts = measured
    columns = [(each.title + each.stage, each.score) for each in scores]
    if own is not final and own.score and final.score:
        # An override changes a row's answer, and not its rank.
        after = columns[0][0], replace(final.score, auc=None, ks=None)
        columns[:1] = [after, (scores[0].title + BEFORE, own.score)]
    table = score_table(columns)
    return [
        table._replace(headings=["", *table.headings[1:]]),
        *score_notes(model, counts, final.table),
    ]


def glossary(scores: list[ScoreColumn]) -> Iterator[tuple[str, str]]:
    """The terms that these scores use."""
    if not scores:
        return
    first = scores[0].score
    if first.metric == "RMSE":
        yield (
            "RMSE",
            "Root mean squared error: the typical distance between an answer and the actual "
            "amount, in the amount's own units. Large misses count most. Lower is better.",
        )
    else:
        yield "Accuracy", "The share of the rows that get the right answer."
    if any(each.score.auc is not None for each in scores):
        label = plain_value(first.positive)
        pair = f"a row that is {label} is rated likelier to be {label} than a row that is not"
        if first.positive is None:
            pair = "a row of a class is rated likelier to be of it than a row of another class"
        yield "AUC", f"How often {pair}. 0.5 is guessing, and 1 is perfect."
        yield "Gini", "The AUC on a scale from 0, guessing, to 1."
    if first.ks is not None:
        yield (
            "KS",
            f"The widest gap, at any cut-off, between the share of {plain_value(first.positive)} "
            "rows that it catches and the share of the others. Higher is better.",
        )
    if any(each.title == "Held out" for each in scores):
        yield "Held out", "Measured during training, on rows that were kept from the learning."


def cutoff_blocks(model: Model, found: Evaluation) -> Iterator[Block]:
    """`found` is before overrides."""
    cutoff = cutoff_of(model) if is_card(model) else None
    # The bands of a tree of amounts would only repeat its rules.
    if len(found.gains) < 2 or not found.score or (found.regression and not model.is_additive):
        return
    label = plain_value(found.positive)
    rows = f"the rows of {found.source}{BEFORE * bool(model.overrides)}"
    if found.regression:
        yield f"These are {rows}, in bands from the highest answer down."
        own = ["Mean answer", "Mean actual", "Share of rows so far", "Their mean actual"]
        own += ["Their share of the total", "Times the overall mean", "Mean actual of the rest"]
    else:
        yield (
            f"These are {rows}, in bands from the likeliest to be {label} down. The last five "
            "columns say what would happen if a band and all those above it were flagged: that is, "
            f"answered {label}."
        )
        own = [f"Predicted % {label}", f"Actual % {label}", "Rows flagged"]
        own += [f"% {label} among the flagged", f"Share of all {label} caught"]
        own += ["Times the overall rate", f"% {label} among the rest"]
    if found.score.flagged is not None:
        subject = "The model now" if cutoff is None else f"The cut-off, {describe_figure(cutoff)},"
        yield f"{subject} flags {percent(found.score.flagged)} of these rows."
    first = "Answers" if found.regression else f"Probability of {label}"
    first = first if found.gains[0].lowest_points is None else "Points"
    headings = "Grade", first, "Rows", *own
    yield gains_table(found, [("", band) for band in found.gains])._replace(headings=headings)
    if grades := [(name or "none", band) for name, band in found.grades.items()]:
        yield "By grade:"
        yield gains_table(found, grades)._replace(headings=headings)


def shifted(found: Evaluation) -> list[Stability]:
    """What has moved notably, and by more than chance. The largest move is first."""
    notable = (each for each in found.stability if each.significant and each.index >= NOTABLE)
    return sorted(notable, key=lambda each: -each.index)


def drift_blocks(model: Model, found: Evaluation, most: int | None) -> Iterator[Block]:
    if not found.stability or found.history == "training":
        return
    moved = shifted(found)
    yield (
        f"Drift is how far the rows of {found.source} differ from those of training"
        f"{BEFORE * bool(model.overrides)}. Under {NOTABLE}, the population stability index is "
        f"commonly taken as stable, and over {LARGE_SHIFT} as a large shift."
    )

    def cells(each: Stability) -> tuple[str, ...]:
        verdict = "stable" if each.index < NOTABLE else "may be chance"
        if each in moved:
            verdict = "large shift" if each.index > LARGE_SHIFT else "shift"
        move = each.largest_move if each in moved else ""
        return each.name, f"{each.index:.3f}", verdict, move

    ranked = [
        *moved,
        *sorted((x for x in found.stability if x not in moved), key=lambda x: -x.index),
    ]
    headings = "Column", "Stability index", "Verdict", "The share of rows that grew most"
    yield TextTable(headings, [*map(cells, ranked[:most])], words=True)
    yield from left_out(len(ranked), most)
    yield from drift_notes(model, found.stability, found.rows)
