"""Measure a table for `diff`: the rows whose outputs change, and each model's score."""

import logging
from collections import Counter
from collections.abc import Sequence

import numpy as np

from rulegen.data.labels import RowColumns
from rulegen.diffing.differences import outputs_by_leaf
from rulegen.diffing.effect import (
    Effect,
    LeafPair,
    Move,
    compares_labels,
    effect_of,
    in_order,
    keyed_means,
    number_keys,
    typical_answer,
)
from rulegen.errors import RulegenError
from rulegen.execute.grouping import (
    GroupSource,
    Key,
    can_read,
    label_column,
    leaf_position,
    numbered,
)
from rulegen.execute.memory.metrics import TRAINING_ROWS
from rulegen.execute.shift import Segmenter, shift_in
from rulegen.execute.sources import open_source
from rulegen.execute.table_counts import score_in
from rulegen.ir.expr import Const, Term, call, case
from rulegen.ir.model import Model, Task
from rulegen.ir.tree import Answer
from rulegen.lower.formulas import Formulas
from rulegen.lower.plan import kept_output, plan
from rulegen.lower.terms import may_be_none
from rulegen.options import Data, SourceOptions
from rulegen.passes.manager import optimized
from rulegen.rules.flattening import rule_model
from rulegen.rules.projection import Tolerance

Pair = tuple[Model, Model]


def measure(
    models: Pair,
    data: Data,
    id: str | None,
    target: str | None,
    task: Task | None,
    output: str,
    alike: Tolerance,
    options: SourceOptions,
    segmenter: Segmenter | None = None,
) -> Effect:
    """There are scores if `target` is given, or the table has the column that the rules name.

    With a `segmenter`, there is a shift if either model adds up trees.
    """
    listed = rule_model(models[0], kept_output(output)), rule_model(models[1], kept_output(output))
    with open_source(listed, data, RowColumns(id=id), options, models) as source:
        effect = _changes(source, listed, output, alike)
        # Optimising pools the probabilities that AUC ranks by, so it is the last resort.
        first, second = (x if can_read(x, source.names) else optimized(x) for x in models)
        if segmenter and (first.is_additive or second.is_additive):
            shift = shift_in(source, (first, second), output, bool(effect.moved), segmenter)
            effect = effect._replace(shift=shift)
        return _with_scores(effect, source, (first, second), target, task)


def _changes(source: GroupSource, models: Pair, output: str, alike: Tolerance) -> Effect:
    """Rows move between rules only if both models have rules."""
    if not any(model.is_additive for model in models):
        return _by_rule(source, models, output, alike)
    if compares_labels(*models, output):
        return Effect(source.rows, in_order(_by_label(source, models, alike)))
    return Effect(source.rows, in_order(_by_direction(source, models, output, alike)))


def _counted(source: GroupSource, keys: Sequence[Term]) -> Counter[Key]:
    found, counts = source.groups(keys), Counter[Key]()
    for key, rows in zip(found.positions(), found.rows.astype(int).tolist()):
        counts[key] += rows
    return +counts


def _by_rule(source: GroupSource, models: Pair, output: str, alike: Tolerance) -> Effect:
    keys = [*map(leaf_position, models)]
    counts, (old, new) = (
        _counted(source, keys),
        (outputs_by_leaf(model, output) for model in models),
    )
    ids = source.ids(keys, [key for key in counts if not alike(old[key[0]], new[key[1]])])
    routes = [LeafPair(key[0], key[1], rows, ids.get(key, ())) for key, rows in counts.items()]
    return effect_of(*models, routes, output, alike)


def _by_label(source: GroupSource, models: Pair, alike: Tolerance) -> list[Move]:
    old, new = (
        list[Answer | None](dict.fromkeys([None, *x.classes, *x.answers()])) for x in models
    )
    keys = [
        numbered(
            plan(model, "label", False).terms[0], {x: n for n, x in enumerate(labels)}.__getitem__
        )
        for model, labels in zip(models, (old, new))
    ]
    counts = _counted(source, keys)
    moved = [key for key in counts if not alike(old[key[0]], new[key[1]])]
    ids = source.ids(keys, moved)
    return [Move(old[x[0]], new[x[1]], None, None, counts[x], ids.get(x, ())) for x in moved]


def _by_direction(source: GroupSource, models: Pair, output: str, alike: Tolerance) -> list[Move]:
    """Each move has the means of its rows."""
    labels = number_keys(*models, output)
    old, new = (_numbers(model, output, labels) for model in models)
    direction = _direction(old, new, alike.tolerance)
    found = source.groups([direction], [*old, *new])
    keys, sums = found.positions(), np.array(found.sums)
    moved = sorted({key for key, rows in zip(keys, found.rows) if key[0] and rows})
    ids, moves = source.ids([direction], moved), []
    for key in moved:
        own = found.keys[0] == key[0]
        rows = int(found.rows[own].sum())
        before, after = (sums[:, own].sum(axis=1) / rows).reshape(2, -1).tolist()
        means = keyed_means(labels, before), keyed_means(labels, after)
        moves.append(Move(*means, None, None, rows, ids.get(key, ())))
    return moves


def _numbers(model: Model, output: str, labels: Sequence[Answer]) -> list[Term]:
    """A term for each label, or the one. Only an override can give a class that the model lacks."""
    terms = {column.key: column.term for column in plan(model, output, False).columns}

    def lacking(label: Answer) -> Term:
        if output != "probabilities":
            return 0.0
        return Formulas(model).overridden(0.0, lambda answer: float(answer == label))

    return [terms[x] if x in terms else lacking(x) for x in labels] or [terms[None]]


def _direction(old: Sequence[Term], new: Sequence[Term], tolerance: float) -> Term:
    """0 for a row that stays. Those in a gap are apart, and so are a single number's rises."""
    gaps = (next(filter(may_be_none, side), None) for side in (old, new))
    tests = [call("is_null", term) for term in gaps if term is not None]
    steps = [call("-", after, before) for before, after in zip(old, new)]
    tests += [call(">", steps[0], float(tolerance))] * (len(steps) == 1)
    tests.append(call(">", call("greatest", *(call("abs", x) for x in steps)), float(tolerance)))
    return case([(test, Const(number)) for number, test in enumerate(tests, 1)], Const(0))


def _with_scores(
    effect: Effect, source: GroupSource, models: Pair, target: str | None, task: Task | None
) -> Effect:
    """Unless the label was named, one that cannot be scored only gets a warning."""
    first, second = models
    if (label := label_column(models, target, source.names)) is None or not effect.rows:
        return effect
    try:
        task = source.read_labels(label, task or first.task or second.task, demanded=True)
        if task == "regression" and isinstance(typical_answer(second), str):
            raise RulegenError("The first rules answer with amounts and the second with text.")
        scores = score_in(source, first), score_in(source, second)
    except RulegenError as error:
        if target:
            raise
        logging.getLogger("rulegen").warning(f"The rules were not scored. {error}")
        return effect
    # A score on the training rows favours the larger model, so the report must say which it is.
    old, new = (
        found if found and found.method != TRAINING_ROWS else None
        for found in (first.origin.score, second.origin.score)
    )
    return effect._replace(scores=scores, history=source.history(models), held_out=(old, new))
