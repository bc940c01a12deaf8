"""The top of the report: a few figures, and what a reviewer must not miss."""

from collections.abc import Iterator
from typing import NamedTuple

from rulegen.analysis.comparison import Diff
from rulegen.analysis.faults import DeadBranches, Gaps
from rulegen.analysis.wording import describe_assumptions
from rulegen.errors import plural
from rulegen.ir.origin import Score
from rulegen.ir.tree import Tree
from rulegen.prediction.scores import score
from rulegen.reporting.counts import Counts
from rulegen.reporting.html import score_wording
from rulegen.reporting.scores import TRAINING_ROWS, training_score


class Tile(NamedTuple):
    label: str
    value: str
    detail: str
    baseline: str = ""


class Notice(NamedTuple):
    """`section` is the one that says more, if any does."""

    text: str
    section: str = ""


def tiles(given: Tree, shown: Tree, counts: list[Counts], diff: Diff | None) -> Iterator[Tile]:
    merged = f", optimised from {given.n_rules:,} leaves" if given.n_rules != shown.n_rules else ""
    yield Tile("Rules", f"{shown.n_rules:,}", plural(shown.n_tests, "test") + merged)
    read, known = len(shown.used_features), len(shown.features)
    yield Tile("Columns read", f"{read:,}", f"of {known:,} on offer" if read < known else "")
    caveat = counts[0].caveat if counts else ""
    if (found := given.origin.score) and found.method != TRAINING_ROWS:
        yield _score_tile("on held-out rows", found, found.method + caveat)
    for each in counts:
        rows = plural(each.rows, "row")
        if each.labelled and not each.sample:
            yield _score_tile("in training", training_score(each.given), rows + caveat)
        elif each.sample and each.sample.rows:
            yield _score_tile(
                "on the data", score(shown, each.sample.rows), f"{rows} of {each.name}"
            )
    if diff:
        verdicts = {True: "Same", False: "Different", None: "Undecided"}
        detail = f"in {plural(len(diff.changes), 'region')}" if diff.changes else ""
        if diff.effect:
            detail = f"{diff.effect.moved:,} of {plural(diff.effect.rows, 'row')} changed"
        yield Tile("Against the earlier rules", verdicts[diff.same], detail)


def _score_tile(where: str, found: Score, detail: str) -> Tile:
    metric, worded = score_wording(found.metric == "RMSE")
    return Tile(f"{metric} {where}", worded(found.value), detail, worded(found.baseline))


def notices(shown: Tree, gaps: Gaps, dead: DeadBranches, counts: list[Counts]) -> Iterator[Notice]:
    yield from map(Notice, describe_assumptions(shown))
    if overrides := sum(node.override is not None for node in shown.leaf_nodes):
        yield Notice(f"Policy comes ahead of the model in {plural(overrides, 'rule')}.", "rules")
    if any(gaps):
        yield Notice(f"Some rows {'get' if gaps.areas else 'may get'} no answer.", "faults")
    if dead.findings:
        yield Notice("Some branches can never be reached.", "faults")
    if opaque := sum(feature.opaque is not None for feature in shown.used_features):
        yield Notice(f"Only a database can work out {plural(opaque, 'opaque test')} in the rules.")
    for each in (each for each in counts if each.sample):
        if not each.labelled:
            yield Notice(f"There is no accuracy on {each.name}: name its label with --target.")
        rows = [(node.answer, node.stats.rows) for node in each.shown.leaf_nodes if node.stats]
        if unanswered := sum(count for answer, count in rows if answer is None):
            yield Notice(f"No rule answers {plural(unanswered, 'row')} of {each.name}.", "faults")
        if idle := sum(answer is not None and not count for answer, count in rows):
            yield Notice(f"No row of {each.name} reaches {idle:,} of the rules.", "rules")
