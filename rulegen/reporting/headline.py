"""The top of the report: what the rules decide, their scores, and notices."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from rulegen.diffing.diff import Diff
from rulegen.errors import flag, plural
from rulegen.ir.derived import columns_read, is_derived
from rulegen.ir.model import Model
from rulegen.ir.origin import HISTORY_NOTES
from rulegen.ir.rules import count_rules
from rulegen.linting.findings import Findings
from rulegen.reporting.html import percent, score_wording
from rulegen.reporting.page_scores import AFTER, BEFORE, Measured, ScoreColumn, shifted
from rulegen.reporting.quality import unanswered_rows
from rulegen.rules.card import is_card
from rulegen.rules.gaps import Gaps
from rulegen.syntax.plain import plain_value
from rulegen.syntax.wording import and_list, describe_assumptions


class Tile(NamedTuple):
    label: str
    value: str
    details: Sequence[str]


class Notice(NamedTuple):
    """`section` is the one that says more, if any does."""

    text: str
    section: str = ""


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


def tiles(shown: Model, scores: list[ScoreColumn], diff: Diff | None) -> Iterator[Tile]:
    tests = [plural(shown.n_tests, "test")]
    if shown.is_additive:
        yield Tile("Tables" if is_card(shown) else "Trees", f"{len(shown.trees):,}", tests)
    else:
        yield Tile("Rules", f"{count_rules(shown):,}", tests)
    for _, where, rows, score, stage, _ in scores:
        metric, worded = score_wording(score.metric == "RMSE")
        if shown.decision.positive is not None and score.auc is not None:
            label, rates = plain_value(score.positive), []
            if score.flagged is not None and score.recall is not None:
                rates = [
                    f"flags {percent(score.flagged)} of rows and catches {percent(score.recall)} "
                    f"of the {label}{stage * (stage == AFTER)}"
                ]
            where += BEFORE * bool(stage)
            scale = "how well it ranks: 0.5 is guessing, 1 is perfect"
            yield Tile(f"AUC {where}", f"{score.auc:.3f}", [scale, *rates, rows])
        else:
            guess = "the mean" if score.metric == "RMSE" else "the commonest answer"
            baseline = f"baseline {worded(score.baseline)}: always giving {guess}"
            meaning = "the typical error, so lower is better" * (score.metric == "RMSE")
            yield Tile(f"{metric} {where}", worded(score.value), [meaning, baseline, rows + stage])
    if diff:
        verdicts = {True: "Same", False: "Different", None: "Undecided"}
        listed = diff.changes and not diff.is_additive
        details = [f"in {plural(len(diff.changes), 'region')}"] if listed else []
        if diff.effect:
            details = [f"{diff.effect.moved:,} of {plural(diff.effect.rows, 'row')} changed"]
        yield Tile("Against the earlier rules", verdicts[diff.same], details)


def notices(shown: Model, measured: Measured, scores: list[ScoreColumn]) -> Iterator[Notice]:
    found = measured.final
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
    if found.history != "training" and (moved := shifted(measured.own)):
        names = and_list(
            [*(x.name for x in moved[:5]), *[f"{len(moved) - 5:,} more"] * bool(moved[5:])]
        )
        yield Notice(
            f"The rows of {found.source} have drifted from training's in {names}.", "drift"
        )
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
