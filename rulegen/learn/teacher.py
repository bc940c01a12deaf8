"""Train a tree or a scorecard to imitate another model, the teacher.

The student learns the teacher's probabilities, not just its labels: each row is given once for each
class, weighted by that class's probability. So any algorithm can be a student.
"""

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any, cast

import numpy as np
import pandas as pd
from msgspec import structs
from numpy.typing import NDArray

from rulegen.data.columns import features_of
from rulegen.data.dataset import Dataset
from rulegen.data.fingerprint import with_table
from rulegen.data.frames import as_fitted, column_names, to_frame
from rulegen.data.labels import LabelledRows, RowColumns, read_labelled, subset
from rulegen.errors import RulegenError, command, listing, option, plural
from rulegen.execute.memory.metrics import (
    Predictions,
    answer_codes,
    one_hot,
    predict_rows,
    score_totals,
    totals_by,
)
from rulegen.ir.model import LIKELIEST_CLASS, Model
from rulegen.ir.origin import Imitation, Score
from rulegen.ir.tree import Answer, Tree
from rulegen.learn.algorithms import ALGORITHMS
from rulegen.learn.baseline import with_baseline
from rulegen.learn.config import can_regress, pruning_method
from rulegen.learn.decisions import decision_options
from rulegen.learn.made_up import donors
from rulegen.learn.problem import dataset_of
from rulegen.learn.scorecard.refitting import leaves_by_tree
from rulegen.learn.selection import without_scores
from rulegen.learn.trainer import train_on
from rulegen.learn.validation import VALIDATION, fold_count, one_share
from rulegen.options import (
    Data,
    ReadOptions,
    StoppingOptions,
    TrainOptions,
    as_list,
    declarations,
    given_in,
)

Positions = NDArray[Any]

# A small table gets made-up rows: copies in which some cells come from other rows.
_MOST_COPIES = 3
_ENOUGH_ROWS = 20_000
# The size of a tree, if none of these options sets one.
LEAVES = 32
_NODES_A_LEAF = 8
_SIZING = (*declarations(StoppingOptions), "alpha", "select", "prune", "confidence", "folds")
# Among several classes, one of less probability than this gets no row.
_LEAST_SHARE = 0.002


class Teacher(ABC):
    """A model that is asked about rows. `classes` are empty if it answers with amounts.

    `columns` are those that it may read, if it says.
    """

    name: str
    target: str | None = None
    columns: Collection[str] | None = None
    classes: tuple[Answer, ...] = ()
    decision = LIKELIEST_CLASS

    @abstractmethod
    def read(self, data: Data, options: ReadOptions) -> pd.DataFrame:
        """The table as this teacher takes it."""

    @abstractmethod
    def ask(self, frame: pd.DataFrame) -> Predictions: ...


class ModelTeacher(Teacher):
    """The model behind any overrides, which are policy and not for a student to approximate."""

    def __init__(self, model: Model, options: TrainOptions) -> None:
        model.require_constant_answers("A teacher")
        model = model.replace(overrides=None)
        self.model, self.name, self.target = model, model.origin.source or "a model", model.target
        self.columns, self.decision = {*model.schema}, model.decision
        if (model.task or options["task"]) != "regression":
            self.classes = model.classes or tuple(sorted({*model.answers()}))

    def read(self, data: Data, options: ReadOptions) -> pd.DataFrame:
        data, options = as_fitted(self.model, data, options)
        return to_frame(data, features_of(self.model), **options)

    def ask(self, frame: pd.DataFrame) -> Predictions:
        found = _predictions(self.model, frame, self.classes)
        if gaps := int(np.isnan(found.answers).sum()):
            raise RulegenError(
                f"The teacher gives no answer for {plural(gaps, 'row')}, real or made up. Close "
                f"its gaps first: {command('optimize RULES', fill_gaps=True, writes=True)}"
            )
        return found


class EstimatorTeacher(Teacher):
    """Anything with scikit-learn's `predict_proba` or `predict`.

    `others` are the table's columns that are no features, such as the label.
    """

    def __init__(self, estimator: Any, others: Collection[Any], options: TrainOptions) -> None:
        self.estimator, self.name, self.others = estimator, type(estimator).__name__, others
        if not (hasattr(estimator, "predict") or hasattr(estimator, "predict_proba")):
            raise RulegenError(
                f"{option('teacher')} takes a model, a file of rules, or an object with "
                f"predict_proba or predict, but this is a {self.name}."
            )
        self.task = options["task"]
        self.classes = tuple(np.asarray(getattr(estimator, "classes_", ())).tolist())

    def read(self, data: Data, options: ReadOptions) -> pd.DataFrame:
        frame = to_frame(data, **options)
        names = [*map(str, getattr(self.estimator, "feature_names_in_", ()))]
        if names and set(names) <= {*frame.columns}:
            self.columns = names
            return frame[names]
        return frame.drop(columns=[*self.others], errors="ignore")

    def ask(self, frame: pd.DataFrame) -> Predictions:
        shares, answers = self._call("predict_proba", frame), self._call("predict", frame)
        answers = None if answers is None else answers.reshape(len(frame), -1)
        if answers is not None and answers.shape[1] > 1:
            raise RulegenError(
                "The teacher's predict gives several answers a row. It must give one."
            )
        if not self.classes:
            self.classes = self._classes_of(answers, shares)
        if shares is not None and self.classes and shares.shape != (len(frame), len(self.classes)):
            raise RulegenError("The teacher's predict_proba must give one column for each class.")
        if answers is None:
            assert shares is not None
            codes = shares.argmax(1).astype(float)
        else:
            codes = answer_codes(answers[:, 0].tolist(), self.classes)
        if not (np.isfinite(codes).all() and (shares is None or np.isfinite(shares).all())):
            raise RulegenError("The teacher must give every row a finite amount or a known class.")
        return _certain(codes, self.classes) if shares is None else Predictions(codes, shares)

    def _classes_of(self, answers: Any, shares: Any) -> tuple[Answer, ...]:
        """For a teacher that does not list them. Floats are amounts, unless the task says not."""
        if answers is None or (shares is not None and answers.dtype.kind in "iu"):
            return tuple(range(shares.shape[-1]))
        task = self.task or ("regression" if answers.dtype.kind == "f" else "classification")
        return () if task == "regression" else tuple(sorted({*answers[:, 0].tolist()}))

    def _call(self, method: str, frame: pd.DataFrame) -> NDArray[Any] | None:
        if not hasattr(self.estimator, method):
            return None
        # scikit-learn warns of a frame, if it was fitted on an array.
        unnamed = hasattr(self.estimator, "n_features_in_") and not hasattr(
            self.estimator, "feature_names_in_"
        )
        try:
            found = np.asarray(getattr(self.estimator, method)(frame.values if unnamed else frame))
        except Exception as error:  # It is the user's code, and may raise anything.
            raise RulegenError(
                f"The teacher's {method} failed on the columns {listing(frame.columns)}: "
                f"{str(error).rstrip('.')}. Give the table as the teacher was trained on it."
            ) from error
        if found.shape[:1] != (len(frame),):
            raise RulegenError(f"The teacher's {method} must give one answer for each row.")
        return found


def _certain(answers: NDArray[np.float64], classes: tuple[Answer, ...]) -> Predictions:
    return Predictions(answers, one_hot(answers, classes) if classes else None)


def _predictions(model: Model, frame: pd.DataFrame, classes: tuple[Answer, ...]) -> Predictions:
    """Row by row. Rules that carry no probabilities are certain of their labels."""
    try:
        found = predict_rows(model, frame, "probabilities" if classes else "label", classes)
    except RulegenError:
        found = predict_rows(model, frame, "label", classes)
    return _certain(found.answers, classes) if found.probabilities is None else found


class TransferSet:
    """What the student learns from: real and made-up rows, with the teacher's predictions.

    `origins` has the real row that each is a copy of, and `donors` the row that gave each cell.
    """

    def __init__(self, teacher: Teacher, frame: pd.DataFrame, dataset: Dataset, seed: int) -> None:
        size = len(frame)
        self.dataset, self.classes = dataset, teacher.classes
        self.copies = 1 + min(_ENOUGH_ROWS // size, _MOST_COPIES)
        self.origins = np.tile(np.arange(size), self.copies)
        lines = donors(size, len(self.origins), len(dataset.columns), seed)
        self.donors = {column.name: line for column, line in zip(dataset.columns, lines)}
        self.predictions = teacher.ask(self._frame(frame, np.arange(len(self.origins))))

    def _frame(self, frame: pd.DataFrame, chosen: Positions) -> pd.DataFrame:
        columns = {
            name: series.array.take(self.donors.get(str(name), self.origins)[chosen])
            for name, series in frame.items()
        }
        return pd.DataFrame(columns, pd.RangeIndex(len(chosen)), copy=False)

    def of(self, real: Positions) -> Dataset:
        """The table to learn from, for these real rows. All that comes of one row shares a fold."""
        chosen = np.flatnonzero(np.isin(self.origins, real))
        answers, shares = self.predictions
        if shares is None:
            labels: NDArray[Any] = answers[chosen]
            weights = np.ones(len(chosen))
        else:
            least = _LEAST_SHARE if len(self.classes) > 2 else 0
            at, classes = np.nonzero(shares[chosen] > least)
            chosen, labels = chosen[at], classes.astype(np.int32)
            weights = shares[chosen, labels].astype(np.float64)
        origins = self.origins[chosen]
        rows = subset(self.dataset.rows, origins)
        rows = replace(
            rows,
            frame=self._frame(self.dataset.rows.frame, chosen),
            task="classification" if self.classes else "regression",
            classes=self.classes,
            labels=labels,
            weights=weights / self.copies * (1 if rows.weights is None else rows.weights),
            counts=None,
            groups=pd.factorize(origins)[0] if rows.groups is None else rows.groups,
        )
        columns = (
            replace(column, values=column.values[self.donors[column.name][chosen]])
            for column in self.dataset.columns
        )
        return replace(self.dataset, columns=tuple(columns), rows=rows)


def train_student(
    data: Data, target: str | None, options: TrainOptions, compared: bool = True
) -> Model:
    """The student of all rows. If `compared`, it records how it does on rows held out from it."""
    reading = given_in(ReadOptions, options)
    data = _renumbered(data)
    if options["folds"] is not None and not fold_count(options):
        raise RulegenError(
            f"With {option('teacher')}, {option('folds')} is a number. Give {option('id')} to "
            "keep rows together."
        )
    teacher: Teacher
    if isinstance(given := options["teacher"], Model):
        teacher = ModelTeacher(given, options)
        data, reading = as_fitted(given, data, reading)
        options = cast(TrainOptions, {**options, **reading})
    else:
        teacher = EstimatorTeacher(given, {target, *RowColumns.of(options)} - {None}, options)
    names = _column_names(data, reading)
    if target is None:
        target = teacher.target or "target"
        while target in names and not teacher.target:
            target += "_"
    frame = teacher.read(data, reading)
    if not len(frame):
        raise RulegenError("The table is empty: it has no rows to ask the teacher about.")
    answers, shares = teacher.ask(frame)
    if options["task"] == ("regression" if teacher.classes else "classification"):
        raise RulegenError(f"The teacher is not for {options['task']}. Leave out {option('task')}.")
    if not (teacher.classes or can_regress(options)):
        raise RulegenError(
            f"The teacher answers with amounts. Use {option('algorithm', 'cart')} or scorecard."
        )
    # Another column may be the label, which the student must not learn from.
    unread = [] if teacher.columns is None else sorted({*names} - {*teacher.columns})
    ignore = [*as_list(options["ignore"]), *unread]
    # The checks on the table need one number a row. The student's labels replace these later.
    amounts = answers if shares is None else answers + shares.max(1)
    dataset = dataset_of(data, target, options | {"ignore": ignore, "task": "regression"}, amounts)

    transfer = TransferSet(teacher, frame, dataset, options["seed"])
    student_options = _for_student(options, teacher, transfer)
    student = _recounted(
        train_on(transfer.of(np.arange(len(frame))), student_options), dataset.rows
    )
    title = "scorecard" if student.is_additive else ALGORITHMS[options["algorithm"]].title
    first = f"{title} on {plural(len(frame), 'row')}, imitating {teacher.name}"
    student = without_scores(student).with_origin(steps=(first, *student.origin.steps[1:]))
    student = with_baseline(with_table(student, dataset.rows, labelled=False), dataset.rows)
    if isinstance(given, Model):
        student = _with_overrides_of(given, student)
    if not compared:
        return student

    # A student is compared on one set of rows. Any folds were for choosing its size.
    tested, table, method = student.replace(overrides=None), options["validation"], VALIDATION
    if table is None:
        if not (share := one_share(options, replace(dataset.rows, counts=None))):
            return student
        fold, method = share
        tested, table = train_on(transfer.of(fold.learn), student_options), data
        held, weights = fold.held, dataset.rows.weights
        theirs = Predictions(answers, shares)
    else:
        table = _renumbered(table)
        names, theirs = _column_names(table, reading), teacher.ask(teacher.read(table, reading))
        held, weights = np.arange(len(theirs.answers), dtype=np.uint32), None
    ours = _predictions(tested, to_frame(table, features_of(tested), **reading), teacher.classes)
    own = of_teacher = None
    if target in names:
        weight, counts = options["weight"], RowColumns(counted_by=options["count"])
        rows = read_labelled(tested, table, weight=weight, row_columns=counts, **reading)
        rows = subset(rows, np.flatnonzero(rows.frame.index.isin(held)))
        own, of_teacher = (_score(each, rows, method, student) for each in (ours, theirs))
    imitation = Imitation(teacher.name, method, _agreement(ours, theirs, held, weights), of_teacher)
    return student.with_origin(score=own, imitation=imitation)


def _with_overrides_of(teacher: Model, student: Model) -> Model:
    if not teacher.overrides:
        return student
    tested = [x for x in teacher.features if x.name in teacher.overrides.tested]
    for feature in tested:
        if (own := student.schema.get(feature.name, feature)).kind != feature.kind:
            raise RulegenError(
                f"The teacher's overrides take {feature.name!r} as {feature.kind}, but the table "
                f"has it as {own.kind}. Give the teacher without them, and add them afterwards."
            )
    features = (*student.features, *(x for x in tested if x.name not in student.schema))
    return student.replace(features=features, overrides=teacher.overrides)


def _renumbered(data: Data) -> Data:
    """A frame's index becomes each row's position, by which held-out rows are found again."""
    return data.reset_index(drop=True) if isinstance(data, pd.DataFrame) else data


def _column_names(data: Data, options: ReadOptions) -> Collection[str]:
    if (names := column_names(data, options)) is None:
        raise RulegenError(
            f"{option('teacher')} reads the table more than once. Give a file, not a pipe."
        )
    return names


def _for_student(options: TrainOptions, teacher: Teacher, transfer: TransferSet) -> TrainOptions:
    """Unless the options say otherwise: the teacher's decision, and pruning by probabilities."""
    changes: dict[str, Any] = {"teacher": None, "validation": None, "holdout": None}
    given: Mapping[str, Any] = options
    # Each real row is given many times over.
    for name in ("min_samples_leaf", "min_samples_split"):
        if (given[name] or 0) >= 1:
            changes[name] = given[name] * transfer.copies * (len(teacher.classes) or 1)
    if options["algorithm"] != "scorecard":
        if all(given[name] is None for name in _SIZING):
            # A teacher's answers have no noise, so held-out rows would choose a huge tree.
            changes["max_leaves"] = LEAVES
        method = pruning_method(
            options | {"validation": None, "holdout": None},
            ALGORITHMS[options["algorithm"]].pruning,
        )
        if method == "cost-complexity" and options["risk"] is None:
            changes["risk"] = "impurity"
            if (leaves := changes.get("max_leaves") or options["max_leaves"]) is not None:
                # No node of probabilities is ever pure, so growth would otherwise run to the end.
                changes["max_nodes"] = options["max_nodes"] or _NODES_A_LEAF * int(leaves)
    if not decision_options(options):
        positive, threshold, costs = structs.astuple(teacher.decision)
        changes |= {"positive": positive, "threshold": threshold, "cost": dict(costs) or None}
    return cast(TrainOptions, {**options, **changes})


def _recounted(model: Model, rows: LabelledRows) -> Model:
    """The model with each node's count of real rows. Its weights stay those that it learnt from."""
    trees = []
    for tree, leaves in zip(model.trees, leaves_by_tree(model, rows.frame)):
        counts = np.zeros(len(tree.nodes) + 1)
        counts[np.add(tree.leaves, 1)] = np.bincount(leaves, rows.counts, len(tree.leaves))
        before = counts.cumsum().astype(np.int64)
        nodes = (
            structs.replace(node, stats=node.stats and structs.replace(node.stats, rows=count))
            for node, count in zip(tree.nodes, (before[tree.ends] - before[:-1]).tolist())
        )
        trees.append(Tree(tuple(nodes)))
    return model.replace(trees=tuple(trees))


def _agreement(ours: Predictions, theirs: Predictions, held: Positions, weights: Any) -> float:
    """The share of rows with the teacher's label, or of the variance in its amounts explained."""
    mine, other = ours.answers[held], theirs.answers[held]
    weights = None if weights is None or not weights[held].any() else weights[held]
    if theirs.probabilities is not None:
        return float(np.average(mine == other, weights=weights))
    variance = np.average((other - np.average(other, weights=weights)) ** 2, weights=weights)
    return float(1 - np.average((mine - other) ** 2, weights=weights) / (variance or 1))


def _score(given: Predictions, rows: LabelledRows, method: str, student: Model) -> Score | None:
    """`rows` are indexed by their positions in the whole table. None if there are none."""
    at, shares = rows.frame.index.to_numpy(), given.probabilities
    if not len(at):
        return None
    if shares is not None:
        shares = np.pad(shares[at], ((0, 0), (0, len(rows.classes) - shares.shape[1])))
    totals, positive = totals_by(np.arange(len(at)), len(at), rows), student.decision.positive
    return score_totals(totals, given.answers[at], method, shares, rows.classes, positive)
