"""Work out the figures of an `Evaluation`, from the counts of a table."""

import re
from functools import partial

import numpy as np
from msgspec.structs import replace

from rulegen.errors import RulegenError, option
from rulegen.execute.bands import Banding, evidence_bands
from rulegen.execute.grouping import GroupSource
from rulegen.execute.leaf_bands import drift_bands
from rulegen.execute.memory.metrics import Band, gains, ks, score_totals
from rulegen.execute.table_counts import LeafCounts, Scored, TableCounts, count_table
from rulegen.ir.model import Model
from rulegen.ir.origin import Score, stale_counts_note
from rulegen.ir.tree import Answer
from rulegen.reporting.drift import (
    drift_notes,
    drift_of,
    stabilities,
)
from rulegen.reporting.evidence import evidence_of
from rulegen.reporting.quality import Evaluation, SegmentFigures, score_notes
from rulegen.reporting.rule_figures import measured, trees_to_count
from rulegen.rules.leaf_figures import focus_of
from rulegen.rules.rule_table import RuleTable
from rulegen.syntax.wording import find_label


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


class Evaluator:
    """Counts tables for one model, and makes their `Evaluation`. `table` lists its rules."""

    def __init__(self, model: Model, table: RuleTable) -> None:
        self.model, self.table, self._trees = model, table, trees_to_count(table)
        self._trained = drift_bands(model)

    def _bandings(self, with_evidence: bool) -> list[Banding]:
        """Those for drift, and then any that only weights of evidence need."""
        both = [*self._trained, *(evidence_bands(self.model) if with_evidence else ())]
        return [*{id(each): each for each in both}.values()]

    def count(self, source: GroupSource | None, labelled: bool) -> TableCounts:
        """Without a table, every count is zero."""
        if source is None:
            zeros = (np.zeros(len(each.tree.nodes)) for each in self._trees)
            by_tree = [LeafCounts(x, x, None) for x in zeros]
            return TableCounts("", 0, self.model.classes, None, by_tree)
        bandings = self._bandings(labelled and bool(source.classes))
        return count_table(source, self.model, self._trees, bandings, labelled)

    def evaluation(
        self, counts: TableCounts, named: Answer | None = None, but: str | None = None
    ) -> Evaluation:
        """`named` is the positive class, if given. Drift leaves out the column `but`."""
        model, scored = self.model, counts.scored
        positive = positive_of(model, counts, named)
        focus = None if positive is None else counts.classes.index(positive)
        score, evidence = None, []
        bands, grades = list[Band](), dict[str | None, Band]()
        if scored:
            score = _score_of(scored, counts, positive)
            bands, grades = _gains_of(model, scored, focus)
        if scored and focus is not None:
            counted = dict(zip(map(id, self._bandings(True)), counts.by_band))
            weighed = evidence_bands(model)
            evidence = evidence_of(weighed, [counted[id(x)] for x in weighed], focus)
        table = measured(self.table, counts, focus)
        stability = stabilities(model, table, self._trained, counts)
        stability = [each for each in stability if but is None or each.column != but]
        stale = model.origin.stale_counts
        notes = [
            *table.symbol_notes(),
            *score_notes(model, counts, table),
            *drift_notes(model, stability, counts.rows),
            *[stale_counts_note()] * stale,
        ]
        shares = np.diff([0, *(band.share for band in bands)])
        return Evaluation(
            source=counts.name,
            rows=counts.rows,
            labelled=int(scored.totals.rows.sum()) if scored else 0,
            history=counts.history,
            weight=counts.weight,
            regression=scored.totals.regression if scored else model.task == "regression",
            positive=positive,
            score=score,
            expected=model.origin.score,
            predicted=float(shares @ [band.predicted for band in bands]) if bands else None,
            actual=bands[-1].cumulative if bands else None,
            flagged=counts.answered[focus] if focus is not None and counts.answered else None,
            gains=bands,
            grades=grades,
            evidence=evidence,
            table=table,
            referred=dict(counts.referred),
            stability=stability,
            drift=drift_of(stability),
            stale_counts=stale,
            notes=notes,
        )

    def segments(self, source: GroupSource, by: str, whole: Evaluation) -> list[SegmentFigures]:
        found = {}
        for value, part in source.segments(by):
            counts = self.count(part, whole.score is not None)._replace(history=whole.history)
            found[value] = self.evaluation(counts, whole.positive, by)
        values = sorted(found, key=_natural_order)
        usual = max(map(found.__getitem__, values), key=lambda each: each.rows).flagged

        def ratios(own: float | None) -> tuple[float | None, float | None]:
            if own is None or usual is None:
                return None, None
            return own / usual if usual else None, (1 - own) / (1 - usual) if usual < 1 else None

        return [SegmentFigures(x, found[x], *ratios(found[x].flagged)) for x in values]


def _natural_order(value: str | None) -> tuple[int, float, str]:
    """Numbers, then text, then the missing."""
    if value is None:
        return 2, 0, ""
    is_number = re.fullmatch(r"-?\d+(\.\d+)?", value)
    return (0, float(value), value) if is_number else (1, 0, value)


def _score_of(scored: Scored, counts: TableCounts, positive: Answer | None) -> Score:
    totals, answers, shares, *_ = scored
    method = counts.name or "the given table"
    score = score_totals(totals, answers, method, shares, counts.classes, positive)
    if shares is None or positive is None:
        return score
    focus = counts.classes.index(positive)
    positives = totals.sums[:, 1 + focus]
    return replace(score, ks=ks(positives, totals.weight - positives, shares[:, focus]))


def _gains_of(
    model: Model, scored: Scored, focus: int | None
) -> tuple[list[Band], dict[str | None, Band]]:
    """In ten bands, and by grade."""
    predicted = scored.amounts
    if scored.probabilities is not None and focus is not None:
        predicted = scored.probabilities[:, focus]
    if predicted is None:
        return [], {}
    banded = partial(gains, scored.totals, predicted, focus or 0, scored.points)
    if scored.grades is None:
        return banded(), {}
    met = scored.totals.weight > 0
    order = dict.fromkeys(scored.grades[met][np.argsort(-predicted[met])].astype(int).tolist())
    names = [*(each.name for each in model.grades), None]
    return banded(), {names[at]: band for at, band in zip(order, banded(scored.grades))}
