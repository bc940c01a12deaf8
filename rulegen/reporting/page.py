"""Gather the parts of the report into one page."""

import hashlib
import inspect
from collections.abc import Iterator
from typing import NamedTuple

from rulegen import __version__
from rulegen.diffing.diff import Diff
from rulegen.diffing.diff_report import diff_details, diff_summary
from rulegen.ir.model import Model
from rulegen.ir.serialize import encode
from rulegen.ir.tree import Answer, Node
from rulegen.linting.findings import Findings, lint_model
from rulegen.linting.listing import dead_blocks, gap_blocks
from rulegen.linting.optimization_report import pass_summaries, remark_blocks, report_blocks
from rulegen.passes.manager import PASSES, SUM_PASSES, Optimization, optimized, proved_optimization
from rulegen.present.blocks import Block
from rulegen.reporting.changes import changes_by_rule
from rulegen.reporting.charts import Chart, pruning_chart
from rulegen.reporting.counts import ReportData, RowCounts, labelled_counts
from rulegen.reporting.figures import errors_of
from rulegen.reporting.form import fields
from rulegen.reporting.form_outputs import sum_program
from rulegen.reporting.headline import fault_notices, notices, subject_of, tiles
from rulegen.reporting.html import render
from rulegen.reporting.listings import features_to_try, listings, router
from rulegen.reporting.page_columns import columns_of
from rulegen.reporting.page_rules import (
    answer_column,
    figure_groups,
    introduction,
    rule_notes,
    rule_records,
    totals_of,
)
from rulegen.reporting.page_scores import (
    cutoff_blocks,
    drift_blocks,
    glossary,
    measure_table,
    score_blocks,
    score_columns,
)
from rulegen.reporting.tree_view import Palette, tree_views
from rulegen.rules.card import is_summarised
from rulegen.rules.gaps import find_gaps
from rulegen.rules.rule_table import keeping_counts, rule_table


class PassRow(NamedTuple):
    job: str
    tests: int
    rules: int
    findings: list[Block]


def pass_rows(optimization: Optimization, most: int | None) -> Iterator[PassRow]:
    """There are none unless a test was removed."""
    done = pass_summaries(optimization)
    for name, tests, rules, remarks in done if any(each.tests for each in done) else ():
        job = (inspect.getdoc({**PASSES, **SUM_PASSES}[name]) or "").partition("\n")[0]
        yield PassRow(job, tests, rules, [*remark_blocks(remarks, optimization.before, most)])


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

    Changes and removals are listed up to `most`. A section with nothing to say is left out.
    """
    brief, is_large = most is not None, is_summarised(model, brief=True)
    optimization = proved_optimization(model) if optimize and not is_large else None
    lean = model
    if optimization:
        # Whether or not its proof got to the end, rule ids and code are those of every pass.
        lean = optimized(model) if optimization.unproved else optimization.after
    shown = keeping_counts(model, lean)
    listed = rule_table(shown, model, brief=brief)
    found, own, counts = measured = measure_table(model, listed, sample)
    counted = labelled_counts(model, sample) or labelled_counts(model, None)
    palette = Palette([*dict.fromkeys([*counts.classes, *model.labels])])
    scores, groups = score_columns(model, found), [*figure_groups(found, counts.classes)]
    views = [*tree_views(model, measured, groups, diff, palette, sample, brief)]
    gaps, findings = find_gaps(model), Findings([], False) if is_large else lint_model(model)

    code = listings(lean, dialect)
    program, outputs = code["javascript"].code, None
    # Reasons and contributions are those of the trees as they were given, as in `predict`.
    tried = model if model.is_additive else shown
    tried = tried.replace(features=features_to_try(tried, bool(program)))
    if model.is_additive:
        program, outputs = sum_program(tried)
    return render(
        "page.html.j2",
        title=title,
        version=__version__,
        model=model,
        shown=shown,
        subject=subject_of(shown),
        tiles=tiles(shown, scores, diff),
        notices=[*notices(shown, measured, scores), *fault_notices(gaps, findings)],
        overrides=listed.overrides,
        introduction=introduction(listed),
        has_rules=bool(found.rules),
        answer_heading=answer_column(shown).heading,
        groups=groups,
        totals=totals_of(found.table, groups),
        notes=rule_notes(found),
        diff=diff,
        verdict=[*diff_summary(diff, percent=True)] if diff else [],
        differences=[*diff_details(diff, most, percent=True)] if diff else [],
        changes=diff and changes_by_rule(diff, sample, id, listed, most),
        faults=[
            *dead_blocks(model, findings, most, words=True),
            *gap_blocks(model, gaps, findings.holes, most, words=True),
        ],
        scores=score_blocks(model, measured, scores),
        glossary=glossary(scores),
        errors=errors_of(model, shown, measured, sample, counted),
        bands=[*cutoff_blocks(model, own)],
        drift=[*drift_blocks(model, own, most)],
        columns=columns_of(model, shown, counted, own),
        curve=_size_chart(model, counted, diff),
        views=views,
        proof=next(report_blocks(optimization, most)) if optimization else "",
        passes=[*pass_rows(optimization, most)] if optimization else [],
        fingerprints=[_fingerprint(each) for each in ([model, diff.first] if diff else [model])],
        is_portable=bool(code["javascript"].code),
        javascript=program,
        routers=[router(section.model, tried.features) for section in listed.sections],
        data={
            "views": [{"lines": x.lines, "other": x.other, "headings": x.headings} for x in views],
            "rules": [*rule_records(found.table, groups, palette)],
            "labels": [(x, palette.badge(shown, Node(answer=x))) for x in _labels(shown)],
            "fields": [*fields(tried)],
            "sum": outputs,
            "listings": [*code.values()],
        },
    )


def _size_chart(model: Model, counted: RowCounts | None, diff: Diff | None) -> Chart | None:
    """This model's, or else that of the earlier one, if that was pruned from a larger."""
    chart = pruning_chart(model, counted)
    if chart is None and diff and diff.first.origin.shrinkage:
        chart = pruning_chart(diff.first, None, "The earlier rules")
    return chart if chart and chart.series[0].points[1:] else None


def _labels(model: Model) -> list[Answer]:
    if model.task == "regression":
        return []
    return [*dict.fromkeys([*model.classes, *model.answers()])]


def _fingerprint(model: Model) -> str:
    """The SHA-256 of the file that holds the model."""
    return hashlib.sha256(encode(model).encode()).hexdigest()
