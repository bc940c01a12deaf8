"""Count a table for `evaluate`: by prediction, by the leaves of some trees, and by bands."""

import math
from collections.abc import Sequence
from typing import NamedTuple, cast

import numpy as np

from rulegen.errors import RulegenError, option
from rulegen.execute.bands import Banding
from rulegen.execute.grouping import Groups, GroupSource, label_column, leaf_position, numbered
from rulegen.execute.memory.metrics import (
    GIVEN_DATA,
    Floats,
    NodeTotals,
    in_order_of,
    one_hot,
    score_totals,
)
from rulegen.ir.expr import Const, Term, call
from rulegen.ir.model import Model, Task
from rulegen.ir.origin import History, Score
from rulegen.ir.tree import Answer, Node, Tree
from rulegen.lower.formulas import Formulas
from rulegen.lower.terms import Lookup, Sum
from rulegen.rules.card import is_card

# Keys share a scan while they cannot make more groups than this.
_MOST_GROUPS = 50_000
_MOST_LEAVES = 128
_MOST_HESSIANS = 30_000


class LeafCounts(NamedTuple):
    """For each node of a tree, or each band: its rows, their weight, and their labels' totals.

    `hessians`, if they were asked for, has their sums and those of their squares. They are slow to
    work out, so those counts are `among` only some of a large frame's rows.
    """

    rows: Floats
    weights: Floats
    totals: NodeTotals | None
    hessians: Sequence[Floats] = ()
    among: float = 0


class Scored(NamedTuple):
    """For each group of rows that get one prediction: their labels, and that prediction.

    `answers` are the final ones, as `answer_codes`. The `probabilities` of the classes, or the
    `amounts`, are the model's own: an override decides what is done with a row, not its risk.
    So are a card's `points`, and its `grades` as positions in the model's.
    """

    totals: NodeTotals
    answers: Floats
    probabilities: Floats | None
    amounts: Floats | None = None
    points: Floats | None = None
    grades: Floats | None = None


class TableCounts(NamedTuple):
    """All that `evaluate` needs of a table. `scored` is None if it has no labels.

    `classes` are the model's, followed by any that only the table holds. `weight` names the
    column of weights, and `history` says whether the model learnt from the table. `referred` has
    the rows that get each label that only an override gives, and `answered` the share of all the
    rows that get each class. `size` is how many rows of equal weight the table is worth.
    """

    name: str
    rows: int
    classes: tuple[Answer, ...]
    scored: Scored | None
    by_tree: list[LeafCounts]
    weight: str | None = None
    history: History = "unknown"
    referred: tuple[tuple[Answer, int], ...] = ()
    by_band: Sequence[LeafCounts] = ()
    answered: Sequence[float] = ()
    size: float = 0


def read_any_labels(
    source: GroupSource, model: Model, target: str | None, task: Task | None
) -> bool:
    """Whether the table has labels. They are optional unless `target` names them."""
    # For rules without counts, the task is only a guess from the type of their answers.
    counts = (node.stats or node.scores for node in model.trees[0].leaf_nodes) if task else ()
    if model.task not in (None, task) and any(counts):
        raise RulegenError(f"These rules are for {model.task}. Leave out {option('task')}.")
    if not source.rows:
        raise RulegenError(
            f"There are no rows in {source.name or 'the table'}. Give another table."
        )
    label = label_column([model], target, source.names)
    return bool(label and source.read_labels(label, task or model.task, demanded=bool(target)))


def count_table(
    source: GroupSource,
    model: Model,
    trees: Sequence[Model],
    bandings: Sequence[Banding],
    labelled: bool,
) -> TableCounts:
    keys = [_Key(leaf_position(tree), len(tree.tree.nodes)) for tree in trees]
    counted = _by_each(source, keys + [_Key(x.key, len(x.labels), x.hessian) for x in bandings])
    scored, answered = None, list[float]()
    if labelled or source.classes:
        found, scored = _by_prediction(source, model, labelled)
        if source.classes:
            answers = cast(Floats, found.keys[0]).astype(np.intp)
            shares = np.bincount(answers + 1, found.weights, len(source.classes) + 1)
            answered = (shares[1:] / shares.sum()).tolist()
    return TableCounts(
        source.name,
        source.rows,
        source.classes,
        scored if scored and scored.totals.weight.any() else None,
        counted[: len(trees)],
        source.columns.weight or source.columns.exposure,
        source.history([model]),
        _referred(source, model),
        counted[len(trees) :],
        answered,
        source.size,
    )


def by_prediction(source: GroupSource, model: Model) -> Scored:
    return cast(Scored, _by_prediction(source, model, True)[1])


def _by_prediction(
    source: GroupSource, model: Model, labelled: bool
) -> tuple[Groups, Scored | None]:
    """The groups' first key is the final answer."""
    formulas, classes = Formulas(model), source.classes
    own = formulas.answer
    final = formulas.overridden(own, (lambda label: label) if classes else float)
    positions: dict[Answer | None, int] = {label: at for at, label in enumerate(classes)}

    def position(label: Answer | None) -> int:
        return positions.get(label, -1)

    keys = [numbered(final, position) if classes else final]
    if not labelled:
        return source.groups(keys), None
    # Rules that have no probabilities are certain of their answers.
    ranked = formulas.response if model.classes else [numbered(own, position) if classes else own]
    extras: dict[str, Term] = {}
    if classes and len(model.base_score) == 1 and is_card(model):
        extras["points"] = formulas.scores[0]
    if model.grades:
        grades: list[Answer | None] = [*(each.name for each in model.grades), None]
        extras["grades"] = numbered(formulas.grade, grades.index)
    found = source.groups([*keys, *ranked, *extras.values()])
    if found.totals is None:
        return found, None
    codes, *lines = cast(list[Floats], found.keys[: 1 + len(ranked)])
    more = dict(zip(extras, found.keys[1 + len(ranked) :]))
    if not classes:
        return found, Scored(found.totals, codes, None, lines[0], **more)
    if not model.classes:
        shares = one_hot(lines[0], classes)
    elif any(line is None for line in lines):
        shares = None
    else:
        shares = in_order_of(classes, model, np.nan_to_num(np.transpose(lines)))
    return found, Scored(found.totals, np.where(codes < 0, np.nan, codes), shares, None, **more)


def score_in(source: GroupSource, model: Model, method: str = GIVEN_DATA) -> Score:
    """Any model's score on a table's labels, for the positive class that it records."""
    totals, answers, shares, *_ = by_prediction(source, model)
    return score_totals(totals, answers, method, shares, source.classes, model.decision.positive)


class _Key(NamedTuple):
    """The term is at most `size`, which stands for rows that are left out."""

    term: Term
    size: int
    hessian: Term | None = None

    @property
    def radix(self) -> int:
        """It fills a scan, unless the term is a tree that is small enough to copy."""
        term = self.term
        is_small = isinstance(term, Lookup) and len(term.model.trees[0].leaves) <= _MOST_LEAVES
        return self.size + 1 + _MOST_GROUPS * (not is_small)


def _as_digits(keys: Sequence[_Key]) -> Term:
    """One number with a digit for each key. Adding small trees is quicker than routing each."""
    if not keys[1:]:
        return keys[0].term
    trees, unit = [], 1.0
    for key in keys:
        lookup = cast(Lookup, key.term)
        nodes = [
            Node(
                x.conditions, scores=None if x.conditions else (unit * cast(int, lookup.value(at)),)
            )
            for at, x in enumerate(lookup.model.trees[0].nodes)
        ]
        trees.append(Tree(tuple(nodes)))
        unit *= key.radix
    model = Model(lookup.model.features, tuple(trees), base_score=(0.0,))
    return Sum("bands", "integer", model=model, score=0)


def _by_each(source: GroupSource, keys: Sequence[_Key]) -> list[LeafCounts]:
    """The rows by each key. Small keys share a scan, if they have the same hessian."""
    scans: list[list[_Key]] = []
    last = {id(key.hessian): at for at, key in enumerate(keys)}
    for key in sorted(keys, key=lambda key: last[id(key.hessian)]):
        shared = [*scans[-1], key] if scans and scans[-1][0].hessian is key.hessian else None
        if not shared or math.prod(each.radix for each in shared) > _MOST_GROUPS:
            scans.append([])
        scans[-1].append(key)
    counted, some = {}, source.thinned(_MOST_HESSIANS) if last.keys() - {id(None)} else source
    for scan in scans:
        hessian = scan[0].hessian
        sums = [] if hessian is None else [hessian, call("*", hessian, hessian)]
        found = (some if sums else source).groups([_as_digits(scan)], sums)
        digits = cast(Floats, found.keys[0]).astype(np.intp)
        for key in scan:
            size, (digits, places) = key.size, np.divmod(digits, key.radix)
            rows, weights, *hessians = (
                np.bincount(places, x, size)[:size].astype(float)
                for x in (found.rows, found.weights, *found.sums)
            )
            totals = None if found.totals is None else found.totals.pooled(places, size)
            counted[id(key)] = LeafCounts(rows, weights, totals, hessians, found.rows.sum())
    return [counted[id(key)] for key in keys]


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
