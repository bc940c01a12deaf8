"""The report's figures: the headline, the confusion matrix and feature importance."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from rulegen.analysis.diff_report import Diff
from rulegen.analysis.lint import DeadBranches, Gaps
from rulegen.errors import plural
from rulegen.ir.conditions import count_tests
from rulegen.ir.model import Model
from rulegen.ir.origin import Score
from rulegen.learn.pruning.tree_arrays import impurity_gains, training_score
from rulegen.reporting.counts import RowCounts
from rulegen.reporting.html import score_wording
from rulegen.runtime.metrics import TRAINING_ROWS, score
from rulegen.syntax.wording import describe_assumptions, literal


class Tile(NamedTuple):
    label: str
    value: str
    detail: str
    baseline: str = ""


class Notice(NamedTuple):
    """`section` is the one that says more, if any does."""

    text: str
    section: str = ""


def tiles(given: Model, shown: Model, counts: list[RowCounts], diff: Diff | None) -> Iterator[Tile]:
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


def notices(
    shown: Model, gaps: Gaps, dead: DeadBranches, counts: list[RowCounts]
) -> Iterator[Notice]:
    yield from map(Notice, describe_assumptions(shown))
    if overrides := sum(node.override is not None for node in shown.tree.leaf_nodes):
        yield Notice(f"Policy comes ahead of the model in {plural(overrides, 'rule')}.", "rules")
    if any(gaps):
        yield Notice(f"Some rows {'get' if gaps.regions else 'may get'} no answer.", "faults")
    if dead.findings:
        yield Notice("Some branches can never be reached.", "faults")
    if opaque := sum(feature.opaque is not None for feature in shown.used_features):
        yield Notice(f"Only a database can work out {plural(opaque, 'opaque test')} in the rules.")
    for each in (each for each in counts if each.sample):
        if not each.labelled:
            yield Notice(f"There is no accuracy on {each.name}: name its label with --target.")
        rows = [(node.answer, node.stats.rows) for node in each.shown.tree.leaf_nodes if node.stats]
        if unanswered := sum(count for answer, count in rows if answer is None):
            yield Notice(f"No rule answers {plural(unanswered, 'row')} of {each.name}.", "faults")
        if idle := sum(answer is not None and not count for answer, count in rows):
            yield Notice(f"No row of {each.name} reaches {idle:,} of the rules.", "rules")


MOST_CLASSES = 20


class ClassScore(NamedTuple):
    """A share is None where there is nothing to divide by."""

    label: str
    rows: float
    precision: float | None
    recall: float | None


class Confusion(NamedTuple):
    """`cells[actual][answer]`. The first `named` of each are one class, and so can be right.

    After them come the rarer classes together, if there are many, and then the gaps.
    """

    actuals: list[str]
    answers: list[str]
    named: int
    cells: list[list[float]]
    scores: list[ClassScore]


def confusion_of(model: Model) -> Confusion:
    count = len(model.classes)
    given: dict[object, int] = {label: at for at, label in enumerate([*model.classes, None])}
    whole = np.zeros((count, count + 1))
    for node in model.tree.leaf_nodes:
        if node.stats:
            whole[:, given[node.answer]] += node.stats.weights
    labels = [*map(literal, model.classes)]
    actual, answered, right = (x.tolist() for x in (whole.sum(1), whole.sum(0), whole.diagonal()))
    scores = [
        ClassScore(label, rows, hits / said if said else None, hits / rows if rows else None)
        for label, rows, said, hits in zip(labels, actual, answered, right)
    ]

    named = sorted(sorted(range(count), key=lambda at: -actual[at])[:MOST_CLASSES])
    headings = [labels[at] for at in named]
    if count > len(named):
        headings.append(plural(count - len(named), "other"))
    groups = np.full(count + 1, len(named))
    groups[named], groups[count] = range(len(named)), len(headings)
    cells = np.zeros((len(headings), len(headings) + 1))
    np.add.at(cells, (groups[:count, None], groups), whole)
    if answered[count]:
        return Confusion(headings, [*headings, "no answer"], len(named), cells.tolist(), scores)
    return Confusion(headings, headings, len(named), cells[:, :-1].tolist(), scores)


class Importance(NamedTuple):
    column: str
    tests: int
    share: float | None


def importances(shown: Model, counted: Model | None) -> list[Importance]:
    """The weightiest first. Shares need `counted`, the tree as it was grown with its counts."""
    tests: Counter[str] = Counter()
    for test in shown.tests():
        tests[test.feature] += count_tests(test)
    gains = impurity_gains(counted) if counted else {}
    total = sum(gains.values())
    found = [
        Importance(name, tests[name], gains.get(name, 0) / total if total else None)
        for name in shown.schema
        if name in tests or name in gains
    ]
    return sorted(found, key=lambda each: (-(each.share or 0), -each.tests))
