"""Count a table for `evaluate`: by prediction, and by the leaves of some trees."""

from collections.abc import Sequence
from typing import NamedTuple, cast

import numpy as np

from rulegen.errors import RulegenError
from rulegen.execute.grouping import GroupSource, label_column, leaf_position, numbered
from rulegen.execute.memory.metrics import (
    GIVEN_DATA,
    Floats,
    NodeTotals,
    in_order_of,
    one_hot,
    score_totals,
)
from rulegen.ir.expr import Const
from rulegen.ir.model import Model, Task
from rulegen.ir.origin import History, Score
from rulegen.ir.tree import Answer
from rulegen.lower.formulas import Formulas


class LeafCounts(NamedTuple):
    """For each node of a tree: the rows that end there, their weight, and their labels' totals."""

    rows: Floats
    weights: Floats
    totals: NodeTotals | None


class Scored(NamedTuple):
    """For each group of rows that get one prediction: their labels, and that prediction.

    `answers` are the final ones, as `answer_codes`. The `probabilities` of the classes, or the
    `amounts`, are the model's own: an override decides what is done with a row, not its risk.
    """

    totals: NodeTotals
    answers: Floats
    probabilities: Floats | None
    amounts: Floats | None = None


class TableCounts(NamedTuple):
    """All that `evaluate` needs of a table. `scored` is None if it has no labels.

    `classes` are the model's, followed by any that only the table holds. `weight` names the
    column of weights, and `history` says whether the model learnt from the table. `referred` has
    the rows that get each label that only an override gives.
    """

    name: str
    rows: int
    classes: tuple[Answer, ...]
    scored: Scored | None
    by_tree: list[LeafCounts]
    weight: str | None = None
    history: History = "unknown"
    referred: tuple[tuple[Answer, int], ...] = ()


def read_any_labels(
    source: GroupSource, model: Model, target: str | None, task: Task | None
) -> bool:
    """Whether the table has labels. They are optional unless `target` names them."""
    if not source.rows:
        raise RulegenError(
            f"There are no rows in {source.name or 'the table'}. Give another table."
        )
    label = label_column([model], target, source.names)
    return bool(label and source.read_labels(label, task or model.task, demanded=bool(target)))


def count_table(
    source: GroupSource, model: Model, trees: Sequence[Model], labelled: bool
) -> TableCounts:
    return TableCounts(
        source.name,
        source.rows,
        source.classes,
        by_prediction(source, model) if labelled else None,
        [_by_leaf(source, tree) for tree in trees],
        source.columns.weight or source.columns.exposure,
        source.history([model]),
        _referred(source, model),
    )


def by_prediction(source: GroupSource, model: Model) -> Scored:
    formulas, classes = Formulas(model), source.classes
    own = formulas.answer
    final = formulas.overridden(own, (lambda label: label) if classes else float)
    if not classes:
        found = source.groups([final, own])
        answers, amounts = cast(list[Floats], found.keys)
        return Scored(cast(NodeTotals, found.totals), answers, None, amounts)
    positions: dict[Answer | None, int] = {label: at for at, label in enumerate(classes)}

    def position(label: Answer | None) -> int:
        return positions.get(label, -1)

    # Rules that have no probabilities are certain of their answers.
    ranked = formulas.response if model.classes else [numbered(own, position)]
    found = source.groups([numbered(final, position), *ranked])
    codes, *lines = cast(list[Floats], found.keys)
    if not model.classes:
        shares = one_hot(lines[0], classes)
    elif any(line is None for line in lines):
        shares = None
    else:
        shares = in_order_of(classes, model, np.nan_to_num(np.transpose(lines)))
    return Scored(cast(NodeTotals, found.totals), np.where(codes < 0, np.nan, codes), shares)


def score_in(source: GroupSource, model: Model, method: str = GIVEN_DATA) -> Score:
    """Any model's score on a table's labels, for the positive class that it records."""
    totals, answers, shares, _ = by_prediction(source, model)
    return score_totals(totals, answers, method, shares, source.classes, model.decision.positive)


def _by_leaf(source: GroupSource, tree: Model) -> LeafCounts:
    found, size = source.groups([leaf_position(tree)]), len(tree.tree.nodes)
    leaves = cast(Floats, found.keys[0]).astype(np.intp)
    rows, weights = (
        np.bincount(leaves, x, size).astype(float) for x in (found.rows, found.weights)
    )
    if found.totals is None:
        return LeafCounts(rows, weights, None)
    sums = np.zeros((size, found.totals.sums.shape[1]))
    np.add.at(sums, leaves, found.totals.sums)  # In regression, one group has all a leaf's labels.
    return LeafCounts(rows, weights, NodeTotals(sums, found.totals.regression))


def _referred(source: GroupSource, model: Model) -> tuple[tuple[Answer, int], ...]:
    formulas = Formulas(model)
    if not (formulas.overrides and (source.classes or model.task == "classification")):
        return ()
    own = model.classes or {*model.replace(overrides=None).answers()}
    labels = [*dict.fromkeys(label for _, label in formulas.overrides if label not in own)]
    if not labels:
        return ()
    others = len(labels)
    key = formulas.overridden(Const(others), lambda x: labels.index(x) if x in labels else others)
    found = source.groups([key])
    rows = np.bincount(cast(Floats, found.keys[0]).astype(np.intp), found.rows, others)
    return tuple(zip(labels, rows.astype(int).tolist()))
