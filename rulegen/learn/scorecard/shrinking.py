"""`prune` for a model of several trees: read the rows, choose a size, and set the decision."""

import math
from collections.abc import Iterator
from dataclasses import replace as changed
from typing import NamedTuple

import numpy as np
import pandas as pd
from msgspec.structs import replace

from rulegen.data.columns import features_of, with_text
from rulegen.data.fingerprint import with_table
from rulegen.data.frames import as_fitted, column_names, source_name, to_frame
from rulegen.data.labels import LabelledRows, RowColumns, described, labelled, read_labelled
from rulegen.errors import RulegenError, option, plural
from rulegen.execute.memory.frame_groups import score
from rulegen.execute.memory.metrics import totals_by
from rulegen.execute.memory.routing import answers_of
from rulegen.ir.model import Model
from rulegen.ir.origin import Growth
from rulegen.ir.overrides import policy_of
from rulegen.ir.retyping import untyped
from rulegen.learn.decisions import decision_options, goal_of, with_positive
from rulegen.learn.leaves import with_decision_step
from rulegen.learn.scorecard.card_terms import Term
from rulegen.learn.scorecard.card_trainer import TREES_ONLY, with_additive_decision
from rulegen.learn.scorecard.fixed_lines import too_many_fixed
from rulegen.learn.scorecard.imitation import Imitator, Judge, Table
from rulegen.learn.scorecard.refitting import leaves_by_tree, with_scores
from rulegen.learn.scorecard.row_cells import ModelCells, counted_rows
from rulegen.learn.scorecard.sizing import MOST_NEW_TESTS, Progress, SizeSearch
from rulegen.learn.scorecard.stepwise import one_thread
from rulegen.learn.selection import without_scores
from rulegen.learn.validation import VALIDATION, Scheme, one_share
from rulegen.options import Data, ReadOptions, TrainOptions
from rulegen.rules.projection import has_whole_scores

MAX_LOSS = 0.01
MADE_UP = "made-up rows"
# The share of the rows that is held out to choose a size, and just to report a loss. A large table
# spares no more than so many rows, and a tiny one none.
_TO_CHOOSE, _TO_REPORT, _MOST_HELD, _LEAST_ROWS = 0.2, 0.1, 20_000, 50
_DRAWN_ROWS = 25_000
# How many tests labels are expected to face, where the search is to choose the size.
_LIKELY_SIZE = 300

_NO_LABEL = "(no label)"


class Given(NamedTuple):
    """A table that pruning was given. Its labels mean nothing, unless it is `labelled`."""

    rows: LabelledRows
    labelled: bool


def read_given(
    model: Model, data: Data, target: str | None, named: RowColumns, reading: ReadOptions
) -> Given | None:
    """The table has labels if `target` names them, or it has the column that the model names."""
    if data is None:
        return None
    if target is None:
        data, reading = as_fitted(model, data, reading)
        names = column_names(data, reading)
        if model.target is None or (names is not None and model.target not in names):
            frame = to_frame(data, [*features_of(model), *named.numbers], **reading)
            frame = with_text(frame, untyped(model)).assign(**{_NO_LABEL: 0.0})
            rows = labelled(frame, source_name(data), _NO_LABEL, "regression", named.weight)
            if model.classes:
                labels = np.zeros(len(frame), np.int32)
                rows = changed(rows, task="classification", classes=model.classes, labels=labels)
            return Given(described(rows, named), False)
    rows = read_labelled(model, data, target, model.task, named.weight, False, named, **reading)
    return Given(rows, True)


def check_pruning_options(model: Model, options: TrainOptions, max_loss: float | None) -> None:
    if max_loss is not None and not 0 <= max_loss < math.inf:
        raise RulegenError(
            f"{option('max_loss')} must be zero or more, such as 0.01 for 1%, not {max_loss}."
        )
    if not model.is_additive:
        for name, value in (("max_tests", options["max_tests"]), ("max_loss", max_loss)):
            if value is not None:
                raise RulegenError(
                    f"{option(name)} is for a model of several trees. For a single tree, use "
                    f"{option('max_leaves')}."
                )
        return
    for_trees = {*TREES_ONLY, "min_samples_leaf", "select", "folds"} - {"prune"}
    given = [name for name in sorted(for_trees) if options.get(name) is not None]
    if given := given + ["method"] * (options["prune"] not in (None, "none")):
        raise RulegenError(
            f"{option(given[0])} is for a single tree, and this model adds up several. Use "
            f"{option('max_tests')} or {option('max_loss')}."
        )


def prune_additive(
    model: Model,
    options: TrainOptions,
    data: Given | None,
    held: Given | None,
    max_loss: float | None,
    progress: Progress | None,
) -> Model:
    """Count again, make the model smaller, and set its decision, as the options ask."""
    rows, model = data.rows if data else None, model.with_origin(shrinkage=None)
    if data:
        model = with_table(model, data.rows, data.labelled)
    if data and (model.origin.stale_counts or options["prune"] == "none"):
        model = _recounted(model, _labelled(data, "Counting rows again"))
    max_tests = options["max_tests"]
    if (
        max_tests is None
        and max_loss is None
        and not (options["prune"] or decision_options(options))
    ):
        max_loss = MAX_LOSS
    if any(tree.arms for tree in model.trees) and (
        max_loss is not None or (max_tests is not None and max_tests < model.n_tests)
    ):
        model = _shrunk(model, options, max_loss, data, held, progress or (lambda _: None))
    if decision_options(options):
        if rows is None and (options["flag_rate"] or options["class_weight"] == "balanced"):
            asked = (
                option("flag_rate") if options["flag_rate"] else option("class_weight", "balanced")
            )
            raise RulegenError(
                f"For a model of several trees, {asked} needs the rows. Give {option('data')}."
            )
        totals = np.ones(count := len(model.classes))
        if data and (data.labelled or options["class_weight"] == "balanced"):
            totals = _labelled(data, "Balancing the classes").class_totals[:count]
        goal = goal_of(options, model.classes, totals, model.decision)
        model = with_additive_decision(with_positive(model, goal), goal, rows)
        model = without_scores(with_decision_step(model, goal))
    if held and held.labelled:
        model = model.with_origin(score=score(model, held.rows, VALIDATION))
    return model


def _labelled(data: Given, work: str) -> LabelledRows:
    if not data.labelled:
        raise RulegenError(f"{work} needs their labels. Give {option('target')}.")
    return data.rows


def _recounted(model: Model, rows: LabelledRows) -> Model:
    trees = []
    for tree, leaves in zip(model.trees, leaves_by_tree(model, rows.frame)):
        stats = totals_by(leaves, len(tree.leaves), rows).to_stats()
        if model.classes:
            stats = [replace(one, weights=one.weights[: len(model.classes)]) for one in stats]
        trees.append(with_scores(tree, np.array([x.scores for x in tree.leaf_nodes]), stats))
    return model.replace(trees=tuple(trees)).with_origin(stale_counts=False)


def _table(model: Model, cells: ModelCells, given: Given) -> Table:
    rows, ones = given.rows, np.ones(len(given.rows.labels))
    ranks, policy = cells.ranks_of(rows.frame), policy_of(model)
    return Table(
        ranks,
        cells.ask(ranks),
        ones if rows.weights is None else rows.weights,
        ones if rows.counts is None else rows.counts,
        pd.isna(answers_of(policy, rows.frame, object)) if policy else ones > 0,
        rows if given.labelled else None,
    )


@one_thread()
def _shrunk(
    model: Model,
    options: TrainOptions,
    max_loss: float | None,
    data: Given | None,
    held: Given | None,
    progress: Progress,
) -> Model:
    """Overrides stay, and their tests count against the budget."""
    cells, seed, rows_each = ModelCells(model), options["seed"], 1.0
    if data:
        whole = _table(model, cells, data)
    else:
        ranks, ones = cells.drawn(_DRAWN_ROWS, seed), np.ones(_DRAWN_ROWS)
        whole = Table(ranks, cells.ask(ranks), ones, ones, ones > 0)
        rows_each = counted_rows(model) / _DRAWN_ROWS
    imitator = Imitator(model, cells, whole, options["max_depth"], seed)
    if held:
        learn, judge = whole, Judge(imitator, _table(model, cells, held), VALIDATION, held.labelled)
    else:
        learn, judge = _held_out(
            imitator, options, data, _TO_REPORT if max_loss is None else _TO_CHOOSE
        )

    fixed = model.n_tests - cells.model.n_tests + imitator.fixed_tests
    most = model.n_tests if options["max_tests"] is None else int(options["max_tests"])
    if imitator.fixed and most < fixed + imitator.fixed.required:
        raise too_many_fixed(fixed + imitator.fixed.required)
    budget = max(min(most, model.n_tests - 1) - fixed, 0)
    limit = None if max_loss is None else judge.before * (1 + max_loss) + 1e-12
    curve: dict[int, float] = {}
    results = []
    for trees, size in _starts(imitator, budget, max_loss is not None, options["max_depth"]):
        likely = size if trees and limit is None else min(size, _LIKELY_SIZE)
        # Labels cannot help a model that the original's predictions must accept.
        uses_labels = limit is None or judge.by_labels
        card = imitator.card(learn, trees, likely if uses_labels else None, not (trees or limit))
        search = SizeSearch(card, size, judge, limit)
        search.run(progress)
        curve |= {at + fixed: x for at, x in search.losses.items() if at <= max(search.stages)}
        for at, stage in sorted(search.stages.items()):
            pruned = imitator.finished(stage, at, rows_each)
            found = judge.verdict(pruned, curve)
            if is_within := limit is not None and found.after <= limit:
                break
        results.append((pruned, found, search.has_enough))
        # Cutting back gives a closer copy, which is no better where labels showed noise in it.
        if is_within or (search.has_enough and card.loss.label_noise):
            break
    pruned, found, has_enough = min(results, key=lambda result: result[1].after)
    if is_within:
        step = f"pruned to within {100 * (max_loss or 0):g}% of its loss"
    elif most >= model.n_tests:
        return model.with_origin(shrinkage=judge.verdict(model, curve))
    elif has_enough:
        step = f"pruned to {plural(pruned.n_tests, 'test')} (more would not help)"
    else:
        step = f"pruned to {plural(most, 'test')}"
    step += " and refitted" if data else ", on rows made up from its own counts"
    return without_scores(pruned).with_origin(shrinkage=found).with_step(step)


def _starts(
    imitator: Imitator, budget: int, by_loss: bool, depth: int | None
) -> Iterator[tuple[list[Term], int]]:
    """The trees to search from, in turn, each with the most tests that the search may keep.

    New trees need far fewer tests than a library's. But the more there are, the more they fit the
    rows and not the model, so a large model is made by cutting back the original. So is a card,
    whose tests people have read.
    """
    model = imitator.model
    is_card = has_whole_scores(model) or (model.origin.growth or Growth()).algorithm == "scorecard"
    is_card &= model.n_tests <= MOST_NEW_TESTS
    may_cut_back = depth is None and imitator.can_hold_own_trees
    if is_card or not may_cut_back:
        yield imitator.own_trees() if may_cut_back else [], budget
        return
    yield [], min(budget, MOST_NEW_TESTS)
    if by_loss or budget > MOST_NEW_TESTS:
        yield imitator.own_trees(), budget


def _held_out(
    imitator: Imitator, options: TrainOptions, data: Given | None, share: float
) -> tuple[Table, Judge]:
    """The original learnt these rows' labels, so only its predictions can judge a smaller model."""
    whole = imitator.whole
    if not data:
        parts = np.split(np.arange(len(whole)), [int(len(whole) * (1 - share))])
        return whole.of(parts[0]), Judge(imitator, whole.of(parts[1]), MADE_UP, False)
    share = min(share, max(_MOST_HELD / len(whole), 0.01))
    found = one_share(options, data.rows, Scheme(share=share))
    if len(whole) < _LEAST_ROWS or not found:
        return whole, Judge(imitator, whole, "the rows that it was pruned on", False)
    fold, name = found
    return whole.of(fold.learn), Judge(imitator, whole.of(fold.held), name, False)
