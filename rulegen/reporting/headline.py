"""The top of the report: what the rules decide, their scores, and notices."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from rulegen.diffing.diff import Diff
from rulegen.errors import flag, plural
from rulegen.execute.memory.metrics import TRAINING_ROWS, leaf_predictions, score_totals
from rulegen.ir.derived import columns_read, is_derived
from rulegen.ir.model import Model
from rulegen.ir.origin import HISTORY_NOTES, History, Score
from rulegen.ir.rules import count_rules
from rulegen.ir.tree import Answer
from rulegen.learn.pruning.tree_arrays import to_arrays
from rulegen.linting.findings import Findings
from rulegen.reporting.counts import RowCounts, all_counts
from rulegen.reporting.html import percent, score_wording
from rulegen.reporting.quality import Evaluation, unanswered_rows
from rulegen.rules.card import is_card
from rulegen.rules.gaps import Gaps
from rulegen.rules.leaf_figures import counted_before_overrides, has_weights
from rulegen.syntax.plain import plain_value
from rulegen.syntax.wording import describe_assumptions

_ON_ROWS: dict[History, str] = {
    "training": "on the training rows",
    "other": "on another table",
    "unknown": "on rows of unknown history",
}


class Tile(NamedTuple):
    label: str
    value: str
    details: Sequence[str]


class Notice(NamedTuple):
    """`section` is the one that says more, if any does."""

    text: str
    section: str = ""


class ScoreColumn(NamedTuple):
    """A score, with a heading for it and words for its rows. `seen`: the model learnt from them."""

    title: str
    where: str
    rows: str
    score: Score
    seen: bool = False


def subject_of(model: Model) -> str:
    """What the model decides, in a sentence."""
    what = model.target or "an answer"
    read = plural(len(columns_read(model.used_features)), "column")
    if model.task == "regression":
        return f"Estimates {what} from {read}."
    leaves = (node.answer for tree in model.all_trees for node in tree.leaf_nodes)
    given = {*leaves, *(model.classes if model.is_additive else ())}
    labels = sorted(plain_value(label) for label in given if label is not None)
    choice = " or ".join(labels) if len(labels) <= 6 else f"one of {len(labels):,} answers"
    return f"Decides {what} from {read}" + (f": {choice}." if choice else ".")


def score_columns(model: Model, found: Evaluation) -> list[ScoreColumn]:
    """On the table, on held-out rows and in training. With stale counts, only the first."""
    columns = []
    if found.score:
        rows = f"{plural(found.labelled, 'row')} of {found.source}"
        rows += ", weighted" * bool(found.weight)
        seen, where = found.history == "training", _ON_ROWS[found.history]
        columns.append(ScoreColumn(f"On {found.source}", where, rows, found.score, seen))
    if found.stale_counts:
        return columns
    learnt = model.replace(overrides=None)
    trained = [] if model.is_additive else all_counts(learnt, learnt, None)
    caveat = ", weighted" * has_weights(
        model
    ) + ", before the overrides" * counted_before_overrides(model)
    if (held := model.origin.score) and held.method != TRAINING_ROWS:
        columns.append(ScoreColumn("Held out", "on held-out rows", held.method + caveat, held))
    for counts in (each for each in trained if each.labelled):
        score, rows = _training_score(counts, found.positive), plural(counts.rows, "row") + caveat
        columns.append(ScoreColumn("In training", "in training", rows, score, seen=True))
    return columns


def _training_score(counts: RowCounts, positive: Answer | None) -> Score:
    model = counts.given
    totals = to_arrays(model).totals[model.tree.leaves]
    answers, shares = leaf_predictions(model, model.classes)
    return score_totals(totals, answers, TRAINING_ROWS, shares, model.classes, positive)


def tiles(shown: Model, scores: list[ScoreColumn], diff: Diff | None) -> Iterator[Tile]:
    tests = [plural(shown.n_tests, "test")]
    if shown.is_additive:
        yield Tile("Tables" if is_card(shown) else "Trees", f"{len(shown.trees):,}", tests)
    else:
        yield Tile("Rules", f"{count_rules(shown):,}", tests)
    # The table of scores has the training rows twice, if --data gave them. Here once is enough.
    repeated = len(scores) > 1 and scores[0].seen and scores[-1].seen
    for _, where, rows, score, _ in scores[:-1] if repeated else scores:
        metric, worded = score_wording(score.metric == "RMSE")
        if shown.decision.positive is not None and score.auc is not None:
            figures = {"precision": score.precision, "recall": score.recall, "flags": score.flagged}
            parts = (f"{name} {percent(x)}" for name, x in figures.items() if x is not None)
            yield Tile(
                f"AUC {where}",
                f"{score.auc:.3f}",
                ["baseline 0.500: guessing", ", ".join(parts), rows],
            )
        else:
            guess = "the mean" if score.metric == "RMSE" else "the commonest answer"
            baseline = f"baseline {worded(score.baseline)}: always giving {guess}"
            yield Tile(f"{metric} {where}", worded(score.value), [baseline, rows])
    if diff:
        verdicts = {True: "Same", False: "Different", None: "Undecided"}
        listed = diff.changes and not diff.is_additive
        details = [f"in {plural(len(diff.changes), 'region')}"] if listed else []
        if diff.effect:
            details = [f"{diff.effect.moved:,} of {plural(diff.effect.rows, 'row')} changed"]
        yield Tile("Against the earlier rules", verdicts[diff.same], details)


def notices(shown: Model, found: Evaluation, scores: list[ScoreColumn]) -> Iterator[Notice]:
    if scores and all(each.seen for each in scores):
        yield Notice(
            "Every score here is on rows that the rules were learnt from, so expect less on new "
            f"ones. To measure that, give {flag('data')} other rows."
        )
    elif found.score:
        yield Notice(f"Scores were measured on {found.source}. {HISTORY_NOTES[found.history]}")
    yield from map(Notice, describe_assumptions(shown))
    if opaque := sum(bool(f.opaque) and not is_derived(f) for f in shown.used_features):
        yield Notice(f"The rules use {plural(opaque, 'SQL expression')} that only a database runs.")
    if found.stale_counts:
        yield Notice(
            "Figures from training are left out, since the model's counts of rows no longer fit "
            f"its tests. Count again with `rulegen prune`, giving {flag('method')} none."
        )
    if not found.rows:
        return
    if not found.score:
        yield Notice(f"There is no score on {found.source}: name its label with {flag('target')}.")
    if unanswered := unanswered_rows(found.rules):
        yield Notice(f"No rule answers {plural(unanswered, 'row')} of {found.source}.", "rules")
    if idle := sum(not rule.rows for rule in found.rules if rule.id):
        yield Notice(f"No row of {found.source} reaches {idle:,} of the rules.", "rules")


def fault_notices(gaps: Gaps, findings: Findings) -> Iterator[Notice]:
    if any(gaps):
        yield Notice(f"Some rows {'get' if gaps.regions else 'may get'} no answer.", "faults")
    if any(not each.guess for each in findings.dead):
        yield Notice("Some branches can never be reached.", "faults")
