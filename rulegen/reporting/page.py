"""Gather the parts of the report into one page."""

import hashlib
import inspect
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from rulegen import __version__
from rulegen.diffing.diff import Diff
from rulegen.diffing.diff_report import diff_details, diff_summary
from rulegen.errors import listing
from rulegen.execute.memory.predictor import predict_columns
from rulegen.execute.table_counts import TableCounts
from rulegen.ir.model import Model
from rulegen.ir.origin import stale_counts_note
from rulegen.ir.overrides import grafted
from rulegen.ir.serialize import encode
from rulegen.ir.tree import Answer, Node
from rulegen.linting.findings import lint_model
from rulegen.linting.listing import dead_blocks, gap_blocks
from rulegen.linting.optimization_report import (
    PassSummary,
    pass_summaries,
    remark_blocks,
    report_blocks,
)
from rulegen.passes.manager import PASSES, Optimization, optimized, proved_optimization
from rulegen.present.blocks import Block
from rulegen.reporting.changes import changes_by_rule
from rulegen.reporting.charts import Chart, pruning_chart, residual_charts, residuals_of_rows
from rulegen.reporting.counts import ReportData, all_counts, report_source
from rulegen.reporting.figures import (
    Confusion,
    Importance,
    confusion_of,
    confusion_of_groups,
    importances,
)
from rulegen.reporting.form import fields
from rulegen.reporting.headline import (
    Notice,
    fault_notices,
    notices,
    score_columns,
    subject_of,
    tiles,
)
from rulegen.reporting.html import render
from rulegen.reporting.listings import features_to_try, listings, router
from rulegen.reporting.page_rules import figure_groups, rule_records
from rulegen.reporting.quality import (
    Evaluation,
    Evaluator,
    gains_blocks,
    score_table,
    unanswered_rows,
)
from rulegen.reporting.tree_view import Palette, View, pruning_view, rules_view
from rulegen.rules.card import is_summarised, summary_blocks
from rulegen.rules.gaps import find_gaps
from rulegen.rules.leaf_figures import count_notes
from rulegen.rules.rule_table import OVERRIDES_NOTE, RuleTable, keeping_counts, rule_table
from rulegen.rules.show import how_to_read
from rulegen.syntax.plain import plain_value
from rulegen.syntax.wording import describe_cleaning


class PassRow(NamedTuple):
    name: str
    job: str
    tests: int
    rules: int
    findings: list[Block]


def pass_rows(optimization: Optimization, most: int | None) -> Iterator[PassRow]:
    done = {each.name: each for each in pass_summaries(optimization)}
    for name, function in PASSES.items():
        _, tests, rules, findings = done.get(name, PassSummary(name, 0, 0, []))
        blocks = [*remark_blocks(findings, optimization.before, most)] if findings else []
        job = (inspect.getdoc(function) or "").partition("\n")[0]
        yield PassRow(name, job, tests, rules, blocks)


def page(
    model: Model,
    title: str,
    sample: ReportData | None,
    diff: Diff | None,
    id: str | None,
    dialect: str | None,
    optimize: bool,
    most: int | None,
) -> str:
    """`diff` is from the earlier rules to these, and the column `id` names the rows that change.

    Changes and removals are listed up to `most`.
    """
    brief, is_large = most is not None, is_summarised(model, brief=True)
    optimization = proved_optimization(model) if optimize and not is_large else None
    lean = model
    if optimization:
        # Whether or not its proof got to the end, rule ids and code are those of every pass.
        lean = optimized(model) if optimization.unproved else optimization.after
    shown = keeping_counts(model, lean)
    listed = rule_table(shown, model, brief=brief)
    evaluator = Evaluator(model, listed)
    counts = evaluator.count(report_source(model, sample), bool(sample and sample.rows))
    found = evaluator.evaluation(counts)
    palette = Palette([*dict.fromkeys([*counts.classes, *model.labels])])
    code, scores = listings(lean, dialect), score_columns(model, found)
    columns = [(each.title, each.score) for each in scores]
    parts = (
        _additive_parts(model, shown, counts, sample)
        if model.is_additive
        else _tree_parts(grafted(model), grafted(shown), sample, diff, found, palette, most)
    )
    if counts.scored and counts.classes:
        others = [plain_value(label) for label in model.labels if label not in counts.classes]
        others += ["no answer"] * bool(unanswered_rows(found.rules) or not others)
        totals, answers, *_ = counts.scored
        confusion = confusion_of_groups(counts.classes, totals, answers, " or ".join(others))
        parts = parts._replace(confusion=confusion)
    features = features_to_try(shown, bool(code["javascript"].code))
    read = {feature.name for feature in shown.used_features}
    return render(
        "page.html.j2",
        title=title,
        version=__version__,
        model=model,
        shown=shown,
        subject=subject_of(shown),
        tiles=tiles(shown, scores, diff),
        notices=[*notices(shown, found, scores), *parts.notices],
        overrides=listed.overrides,
        introduction=_introduction(listed),
        has_rules=bool(found.rules),
        groups=[*figure_groups(found)],
        notes=_notes(shown, found),
        scores=[score_table(columns), *gains_blocks(found)] if columns else [],
        parts=parts,
        unread=listing([name for name in model.schema if name not in read], 40),
        proof=next(report_blocks(optimization, most)) if optimization else "",
        passes=pass_rows(optimization, most) if optimization else [],
        verdict=[*diff_summary(diff)] if diff else [],
        differences=[*diff_details(diff, most)] if diff else [],
        changes=diff and changes_by_rule(diff, sample, id, listed, most),
        fingerprints=[_fingerprint(each) for each in ([model, diff.first] if diff else [model])],
        javascript=code["javascript"].code,
        routers=[router(section.model, features) for section in listed.sections],
        data={
            "views": [{"lines": view.lines, "other": view.other} for view in parts.views],
            "rules": [*rule_records(found, palette)],
            "base": shown.base_score,
            "labels": [(x, palette.badge(shown, Node(answer=x))) for x in _labels(shown)],
            "fields": [*fields(shown.replace(features=features))],
            "listings": [*code.values()],
        },
    )


class Parts(NamedTuple):
    """The parts of the page that differ between a tree and an additive model.

    `rows` names the rows that the errors are of, if there are any with labels.
    """

    rows: str
    confusion: Confusion | None
    residuals: list[Chart]
    importances: list[Importance]
    curve: Chart | None = None
    views: Sequence[View] = ()
    faults: Sequence[Block] = ()
    notices: Sequence[Notice] = ()


def _tree_parts(
    model: Model,
    shown: Model,
    sample: ReportData | None,
    diff: Diff | None,
    found: Evaluation,
    palette: Palette,
    most: int | None,
) -> Parts:
    """Both models have their overrides among their leaves, since the page draws one tree."""
    brief = most is not None
    counts = [x for x in all_counts(model, shown, sample) if x.sample or not found.stale_counts]
    labelled = next((each for each in reversed(counts) if each.labelled), None)
    views = [rules_view(counts[-1] if counts else None, shown, palette, brief)]
    if diff and not diff.first.is_additive:
        views += filter(None, [pruning_view(grafted(diff.first), model, palette, sample, brief)])
    gaps, findings = find_gaps(model), lint_model(model)
    has_classes = labelled and labelled.shown.classes
    return Parts(
        labelled.name + labelled.caveat if labelled else "",
        confusion_of(labelled.shown) if labelled and has_classes and not labelled.sample else None,
        residual_charts(labelled) if labelled and not has_classes else [],
        importances(shown, labelled.given if labelled else None),
        pruning_chart(model, labelled),
        views,
        [
            *dead_blocks(model, findings, most, words=True),
            *gap_blocks(model, gaps, findings.holes, most, words=True),
        ],
        [*fault_notices(gaps, findings)],
    )


def _additive_parts(
    model: Model, shown: Model, table: TableCounts, sample: ReportData | None
) -> Parts:
    ranked, curve = importances(shown, None), pruning_chart(model, None)
    if not (table.scored and sample and sample.rows):
        return Parts("", None, [], ranked, curve)
    charts = []
    if not table.classes:
        answers = predict_columns(shown, sample.rows.frame)["prediction"]
        charts = residuals_of_rows(answers, sample.rows)
    return Parts(table.name + ", weighted" * bool(table.weight), None, charts, ranked, curve)


def _introduction(table: RuleTable) -> list[Block]:
    """What to know before reading the table of rules."""
    if not table.trees:
        return [*summary_blocks(table.model)]
    one_each = f"Every{' other' if table.overrides else ''} row matches exactly one rule."
    return [*[f"{OVERRIDES_NOTE}."] * bool(table.overrides), *(how_to_read(table) or [one_each])]


def _notes(shown: Model, found: Evaluation) -> list[str]:
    counted = [] if found.stale_counts or found.rows else [*count_notes(shown)]
    return [
        *(x for x in found.notes if x != stale_counts_note()),
        *describe_cleaning(shown),
        *counted,
    ]


def _labels(model: Model) -> list[Answer]:
    if model.task == "regression":
        return []
    return [*dict.fromkeys([*model.classes, *model.answers()])]


def _fingerprint(model: Model) -> str:
    """The SHA-256 of the file that holds the model."""
    return hashlib.sha256(encode(model).encode()).hexdigest()
