"""The `refit` command's work: keep a model's tests, and learn the rest from a table."""

import math
from contextlib import suppress
from dataclasses import replace as changed
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from msgspec.structs import replace

from rulegen.data.columns import column_as, features_of, holds_text, series_of, with_text
from rulegen.data.fingerprint import with_table
from rulegen.data.frames import source_name, text_as, to_frame
from rulegen.data.labels import (
    LabelledRows,
    described,
    labelled,
    read_labelled,
    with_exposure,
)
from rulegen.errors import RulegenError, listing, option, plural
from rulegen.ir.conditions import In
from rulegen.ir.model import Decision, Model, Scale
from rulegen.ir.origin import Growth, constraint_steps
from rulegen.ir.overrides import overrides_in
from rulegen.ir.retyping import untyped
from rulegen.ir.scaling import with_cutoff, with_scale
from rulegen.ir.schema import Feature
from rulegen.ir.tree import Node, Tree
from rulegen.ir.validate import validate
from rulegen.learn.baseline import with_baseline
from rulegen.learn.decisions import Goal, decision_options, goal_of, with_positive
from rulegen.learn.leaves import with_decision, with_decision_step
from rulegen.learn.problem import constraints_of
from rulegen.learn.prune_model import broken_constraints, recounted, row_columns, task_for
from rulegen.learn.pruning.tree_arrays import direction_of, to_arrays
from rulegen.learn.scorecard.card_file import CardFile, positive_for_scale, read_card_file
from rulegen.learn.scorecard.card_lines import (
    column_of,
    given_table,
    special_table,
    with_special_lines,
)
from rulegen.learn.scorecard.card_trainer import with_additive_decision
from rulegen.learn.scorecard.losses import label_outcomes, link_for, loss_of
from rulegen.learn.scorecard.points import EVEN_ODDS, POINTS_TO_DOUBLE, own_scale
from rulegen.learn.scorecard.refitting import (
    counter,
    leaves_by_tree,
    refitted_booster,
    refitted_card,
    refitted_forest,
)
from rulegen.learn.scorecard.stepwise import one_thread
from rulegen.learn.selection import without_scores
from rulegen.options import Data, ReadOptions, TrainOptions, as_list, given_in
from rulegen.rules.card import cutoff_of, is_card

REFITTED = "refitted on "
# Whole points are kept if there are so many to the error of an amount, or to a unit of log-odds.
_LEAST_STEPS = 30, 2


class Refitted(NamedTuple):
    """`before` is None if it answered in other terms than the rows' labels."""

    before: Model | None
    after: Model
    rows: LabelledRows | None


def refit_model(model: Model, options: TrainOptions, data: Data, target: str | None) -> Refitted:
    card = read_card_file(options["card"])
    card.check_decision(options)
    model.require_constant_answers("Refitting")
    if options["card"] is not None and not model.is_additive:
        raise RulegenError(f"{option('card')} is for a scorecard, and this model is one tree.")
    if data is None:
        return Refitted(model, _with_settings_alone(model, card, options), None)
    before, model = model, with_exposure(model.replace(optimized_for=None), options["exposure"])
    rows = _read(model, card, options, data, target)
    model = model.replace(overrides=None)
    card.check_columns([*model.schema, *map(str, rows.frame.columns)])
    is_new = model.is_additive and rows.classes != model.classes
    model = (_refitted_sum if model.is_additive else _refitted_tree)(model, card, options, rows)
    if broken := broken_constraints(model):
        raise RulegenError(
            f"These tests cannot be refitted under the constraint on {broken[0]!r}. Make each test "
            "of that column one threshold, on its own."
        )
    model = _with_history(model.replace(overrides=before.overrides), rows)
    validate(model)
    model = with_baseline(model, rows)
    return Refitted(None if is_new else before, model, rows)


def _with_settings_alone(model: Model, card: CardFile, options: TrainOptions) -> Model:
    """A cut-off, grades and reason codes need no rows."""
    learns = any(given.keys() & {"special", "cuts", "groups"} for given in card.columns.values())
    rescales = bool(card.scale) and card.scale_for(model) != model.scale
    others = decision_options(options) or options["increasing"] or options["decreasing"]
    if options["card"] is None or learns or rescales or others or options["exposure"]:
        raise RulegenError(
            f"Give the rows to learn from as {option('data')}. Only a card file's cutoff, grades "
            "and reason codes can be set without them."
        )
    card.check_columns(model.schema)
    after = card.applied_to(model)
    validate(after)
    if after.decision == model.decision:
        return after
    return with_decision_step(without_scores(after), Goal())


def _read(
    model: Model, card: CardFile, options: TrainOptions, data: Data, target: str | None
) -> LabelledRows:
    """A card that was written by hand takes the table's classes, whatever its own answers are."""
    columns = row_columns(model, options, True)._replace(id=None, time=None)
    task, reading = options["task"], given_in(ReadOptions, options)
    # A column that only an override tests, or only the card file has bands for, must be read too.
    tests = [each.condition for each in overrides_in(model)]
    tests += (In(name, lines[0]) for name, lines in card.bands(model).items() if lines)
    trees = (*model.trees, *(Tree((Node((x,)),)) for x in tests))
    reader = model.replace(trees=trees, overrides=None)
    is_written = len(model.base_score) == 1 and not (model.origin.growth or model.origin.fitted)
    if (
        is_written
        and task != "regression"
        and not model.exposure
        and (target := target or model.target)
    ):
        frame = with_text(to_frame(data, features_of(reader), **reading), untyped(model))
        labels = _typed(target, frame, reading) if source_name(data) else series_of(frame, target)
        if labels.nunique() == 2 and {*labels.dropna()} != {*model.classes}:
            frame, source = frame.assign(**{target: labels}), source_name(data)
            rows = labelled(frame, source, target, "classification", columns.weight)
            return described(rows, columns)
        data, reading = frame.assign(**{target: labels}), ReadOptions()
    if model.is_additive and task not in (None, model.task):
        raise RulegenError(f"This model is for {model.task}, and cannot be refitted for {task}.")
    task = task_for(model, task)
    return read_labelled(reader, data, target, task, columns.weight, False, columns, **reading)


def _typed(name: str, frame: pd.DataFrame, reading: ReadOptions) -> "pd.Series[Any]":
    """A file's column as what it seems to hold."""
    if not holds_text(cells := series_of(frame, name)):
        return cells
    with suppress(RulegenError):
        numbers = pd.Series(text_as(Feature(name, "number"), cells, reading), cells.index)
        return numbers.astype("Int64") if (numbers.dropna() % 1 == 0).all() else numbers
    return pd.Series(text_as(Feature(name, "text"), cells, reading), cells.index)


def _with_goal(model: Model, options: TrainOptions, rows: LabelledRows) -> tuple[Model, Goal]:
    """The model with the positive class, the weights and any constraints of the options."""
    goal = goal_of(options, rows.classes, rows.class_totals, model.decision)
    model, columns = with_positive(model, goal), row_columns(model, options, True)
    changes: dict[str, Any] = {}
    if options["increasing"] or options["decreasing"]:
        goal = constraints_of(options, model.features, goal)[0]
        model = with_positive(model, goal)
        growth = model.origin.growth or Growth()
        rising, falling = as_list(options["increasing"]), as_list(options["decreasing"])
        for way, named in (("increasing", rising), ("decreasing", falling)):
            changes[way] = (*(x for x in getattr(growth, way) if x not in rising + falling), *named)
    if options["weight"] or options["count"]:
        changes |= {"weight": columns.weight, "count": columns.counted_by}
    if changes:
        blank = Growth("scorecard" if model.is_additive and is_card(model) else "cart")
        model = model.with_origin(growth=replace(model.origin.growth or blank, **changes))
    return model, goal


def _refitted_tree(model: Model, _: CardFile, options: TrainOptions, rows: LabelledRows) -> Model:
    """A rule that was not learnt, and that no row meets, keeps its answer."""
    model, goal = _with_goal(model, options, rows)
    is_learnt = model.origin.growth is not None
    model = recounted(model, rows)
    if model.classes:
        model = with_decision(model, goal, relabel=True)
        return with_decision_step(model, goal) if decision_options(options) else model
    arrays = to_arrays(model)
    means = arrays.totals.answers[arrays.nearest(arrays.totals.weight > 0)].tolist()
    nodes = (
        replace(node, answer=mean)
        if node.answer is not None
        and not node.conditions
        and (is_learnt or (node.stats and node.stats.rows))
        else node
        for node, mean in zip(model.tree.nodes, means)
    )
    if arrays.sides is None:
        model = model.with_nodes(nodes)
    return model.replace(literals=None, criterion=model.criterion and "squared_error")


@one_thread()
def _refitted_sum(model: Model, card: CardFile, options: TrainOptions, rows: LabelledRows) -> Model:
    if rows.classes != model.classes:
        model = _for_other_classes(model, options, rows)
    if card.scale and model.decision.positive is None and len(model.classes) == 2:
        options = options | {"positive": positive_for_scale(model.classes, options["positive"])}
    model, goal = _with_goal(model, options, rows)
    if rows.classes and np.count_nonzero(rows.class_totals) < 2:
        raise RulegenError(
            f"The label {rows.target!r} holds one class, so no points can be learnt."
        )
    model = _with_card_file(model, card)
    goal = goal if "cutoff" not in card.scale else changed(goal, decision=model.decision)
    if model.exposure and model.link != "exp":
        model = model.replace(link="exp", score_offset=0.0, score_scale=1.0)

    leaves, count = leaves_by_tree(model, rows.frame), counter(rows)
    outcomes = label_outcomes(rows, len(model.classes))
    loss = loss_of(link_for(model), outcomes, rows.weights, rows.counts)
    if not (model.classes or loss.can_give(rows.labels).all()):
        raise RulegenError(f"The label {rows.target!r} holds amounts that this model cannot give.")
    directions = {name: sign for name in model.schema if (sign := direction_of(name, model))}
    growth = model.origin.growth or Growth()
    is_forest = model.link == "identity" and math.isclose(model.score_scale * len(model.trees), 1)
    if is_forest and model.origin.fitted and not directions and model.trees[1:]:
        model = refitted_forest(model, leaves, outcomes, loss.weights, count)
    elif is_card(model) or directions or model.scale or growth.algorithm == "scorecard":
        scale_for = partial(own_scale, model, steps=_LEAST_STEPS[bool(model.classes)])
        model = refitted_card(model, leaves, loss, directions, scale_for, count)
    else:
        model = refitted_booster(model, leaves, loss, count)
    model = with_additive_decision(model, goal, rows)
    return with_decision_step(model, goal) if decision_options(options) else model


def _for_other_classes(model: Model, options: TrainOptions, rows: LabelledRows) -> Model:
    """A card that was written by hand, for a table's two classes. It keeps its cut-off."""
    if len(rows.classes) != 2 or model.base_score[1:]:
        raise RulegenError(
            f"The label {rows.target!r} holds {listing(rows.classes[len(model.classes) :])}, for "
            "which this model has no points. Leave those rows out, or train again."
        )
    decision = Decision(positive_for_scale(rows.classes, options["positive"]))
    cutoff, pdo = cutoff_of(model), float(POINTS_TO_DOUBLE)
    if cutoff is not None:
        pdo = round(math.log(2) / abs(model.score_scale), 6)
    even = model.score_offset if cutoff is not None else EVEN_ODDS
    model = model.replace(task=rows.task, classes=rows.classes, link="logistic", decision=decision)
    model = with_scale(model, model.scale or Scale(even, 1, pdo))
    return model if cutoff is None else with_cutoff(model, cutoff)


def _with_card_file(model: Model, card: CardFile) -> Model:
    """Given bands replace their column's tables. A special code gets a line if it has none."""
    model = card.applied_to(model)
    blank = Node(scores=(0.0,) * len(model.base_score))
    given = {
        name: given_table(model.schema[name], x, blank) for name, x in card.bands(model).items()
    }
    by_place = {
        name if (name := column_of(x)) in given else at: x for at, x in enumerate(model.trees)
    }
    trees = [*(by_place | given).values()]
    tested, tabled = {x for tree in trees for x in tree.tested}, {*map(column_of, trees)}
    for each in model.characteristics:
        if each.special and each.column in tested - tabled:
            trees.append(special_table(model, each.column, blank))
        if each.required and each.column in card.columns.keys() - tested:
            raise RulegenError(
                f"The card file requires {each.column!r}, which this model does not test. Give it "
                "cuts or groups, or train again."
            )
    return model.replace(trees=tuple(with_special_lines(model, trees, blank)))


def _with_history(model: Model, rows: LabelledRows) -> Model:
    """What was measured of the old answers no longer holds. Only the last refit is a step."""
    claims = constraint_steps(model.origin.growth or Growth())
    steps = [x for x in model.origin.steps if not x.startswith(REFITTED)]
    size = len(rows.labels) if rows.counts is None else int(rows.counts.sum())
    steps += [REFITTED + plural(size, "row"), *(x for x in claims if x not in steps)]
    features = (_with_seen(x, rows) if x in model.used_features else x for x in model.features)
    model = without_scores(model.replace(target=rows.target, features=tuple(features)))
    model = model.with_origin(curve=(), alpha=None, shrinkage=None, stale_counts=False)
    return with_table(model.with_origin(steps=tuple(steps)), rows)


def _with_seen(feature: Feature, rows: LabelledRows) -> Feature:
    """A value that these rows hold is no longer one that training never saw."""
    if not (feature.complete or feature.seen):
        return feature
    column = column_as(feature, rows.frame)
    seen = feature.seen
    if seen:
        met = column.as_categories()
        new = [(met.categories or ())[at] for at in np.unique(met.values) if at >= 0]
        seen = tuple(sorted({*seen, *new}))
    return replace(feature, seen=seen, complete=feature.complete and not column.missing.any())
