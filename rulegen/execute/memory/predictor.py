"""Predict a table: each row's outputs, with counts of unusual rows."""

import logging
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from rulegen.data.columns import column_as, features_of, missing_in
from rulegen.errors import command, plural
from rulegen.execute.memory.routing import Rows, answers_of, leaf_ranks, leaf_ranks_by_tree
from rulegen.execute.memory.scoring import class_positions, linked, scorer_of, scores_of
from rulegen.ir.builder import flatten, leaf, split
from rulegen.ir.conditions import all_of, conjuncts, tests_of
from rulegen.ir.model import Assumptions, Model
from rulegen.ir.outputs import Output, check_output, probabilities
from rulegen.ir.overrides import grafted
from rulegen.ir.schema import Feature
from rulegen.passes.manager import optimized
from rulegen.rules.projection import (
    LeafValues,
    column_names,
    parts_of,
    project,
    project_explanation,
    result_keys,
)
from rulegen.rules.reasons import Reasons
from rulegen.rules.rules import rule_model


class OutputColumn(NamedTuple):
    """Row i has `values[codes[i]]`, which is None in a gap. With no codes, it has `values[i]`."""

    values: list[Any] | NDArray[Any]
    codes: NDArray[np.intp] | None = None

    def to_numpy(self) -> NDArray[Any]:
        if self.codes is None:
            return np.asarray(self.values)
        return _typed_array(self.values).take(self.codes, mode="wrap")

    def count_gaps(self) -> int:
        if self.codes is None:
            return 0
        return int(np.array([value is None for value in self.values], bool)[self.codes].sum())


def _typed_array(values: Iterable[Any]) -> NDArray[Any]:
    """Numbers and booleans in their own dtype; text, or anything with a gap, as objects."""
    as_objects = not {str, type(None)}.isdisjoint(map(type, values))
    return np.array(values, object if as_objects else None)


def predictor_of(
    model: Model, output: Output, explain: bool, columns: Collection[str]
) -> "Predictor":
    """A `Predictor` that is cached on the model, which is frozen."""
    kept: dict[object, Predictor] = vars(model).setdefault("predictors", {})
    key = output, bool(explain), _lacks_a_column(model, columns)
    if key not in kept:
        kept[key] = Predictor(model, output, explain, columns)
    return kept[key]


def _lacks_a_column(model: Model, columns: Collection[str]) -> bool:
    return any(f.name not in columns or f.opaque for f in model.used_features)


class Predictor:
    """Answers frames that have the given columns, by routing them through `model`.

    Optimising changes no answer, and can take longer than routing a million rows. So it is done
    only for rule ids, under assumptions, or when a tested column cannot be had and may not matter.
    """

    def __init__(
        self, model: Model, output: Output, explain: bool, columns: Collection[str]
    ) -> None:
        check_output(model, output)
        self._given, self._output, self._explain = model, output, explain
        if model.is_additive and (explain or output == "points"):
            pass  # These name the trees as they were given.
        elif output == "rule" or explain:
            model = self._explained
        elif _lacks_a_column(model, columns) or model.assumptions != Assumptions():
            model = optimized(model, output)
        self.model = grafted(model)

    @cached_property
    def keys(self) -> "pd.Index[Any]":
        """What the lines of `result` stand for. It is empty if there is just one."""
        return pd.Index(result_keys(self.model, self._output))

    def result(self, frame: Rows, threads: int) -> NDArray[Any]:
        """The output alone: a value for each row, or such a line for each of `keys`."""
        if self.model.is_additive:
            return self._additive.result(frame, threads, len(self.keys) > 0)
        if self._by_leaf is not None:
            return self._by_leaf.take(leaf_ranks(self.model, frame, threads), -1, mode="wrap")
        prediction, *shares = self.outcomes(frame, threads).values()
        if not shares:
            return prediction.to_numpy()
        by_leaf = np.array([column.values for column in shares], np.float64)
        return by_leaf.take(np.asarray(prediction.codes), axis=1)

    @cached_property
    def _by_leaf(self) -> NDArray[Any] | None:
        """Every leaf's result, unless a gap or a rule id makes it better to ask those reached."""
        model, leaves = self.model, self.model.tree.leaf_nodes
        answers = [node.answer for node in leaves]
        if self._output == "rule" or {type(None)} <= (types := {*map(type, answers)}):
            return None
        if self._output == "probabilities":
            return np.array([probabilities(model, node) for node in leaves]).T.copy()
        return np.fromiter(answers, float) if types == {float} else _typed_array(answers)

    def outcomes(self, frame: Rows, threads: int) -> dict[str, OutputColumn]:
        """The output columns by name, starting with `prediction`."""
        model = self.model
        if model.is_additive:
            return self._additive.columns(frame, threads)
        leaves, codes = self._route(model, frame, threads)
        columns = {}
        for name, values in self._projection.items():
            columns[name] = OutputColumn([*map(values, leaves)], codes)
        if self._explain:
            for name, values in self._explanation.items():
                columns[name] = OutputColumn([*map(values, leaves)], codes)
        return columns

    def _route(self, model: Model, frame: Rows, threads: int) -> tuple[list[int], NDArray[np.intp]]:
        """Some leaves, and each row's position among them. Only those reached, if that pays."""
        ranks = leaf_ranks(model, frame, threads)
        if not self._explain and len(frame) > 20 * len(model.tree.leaves):
            return model.tree.leaves, ranks
        codes, reached = pd.factorize(ranks)
        return [model.tree.leaves[rank] for rank in reached.tolist()], codes

    @cached_property
    def _additive(self) -> "_AdditiveOutputs":
        return _AdditiveOutputs(self.model, self._output, self._explain)

    @cached_property
    def _explained(self) -> Model:
        """The rules that `show` lists for this output."""
        return rule_model(self._given, self._output)

    @cached_property
    def _projection(self) -> dict[str, LeafValues]:
        columns = project(self.model, self._output)
        if self._output == "rule":
            return {"prediction": columns["rule"]}
        return project(self.model, "label") | columns

    @cached_property
    def _explanation(self) -> dict[str, LeafValues]:
        return project_explanation(self._explained)


class _AdditiveOutputs:
    """The columns of an additive model. An override decides the label, and leaves the score."""

    def __init__(self, model: Model, output: Output, explain: bool) -> None:
        self.model, self.output, self.explain = model, output, explain
        self.scorer = scorer_of(model)
        self.labels = [*model.classes]
        if model.classes and model.overrides:
            answers = (node.answer for node in model.overrides.leaf_nodes)
            self.labels = [*dict.fromkeys([*model.classes, *(x for x in answers if x is not None)])]
        self.names = [] if output == "label" else column_names(model, output)

    def result(self, frame: Rows, threads: int, several: bool) -> NDArray[Any]:
        if self.output == "probabilities" and not self.model.overrides:
            return linked(self.model, scores_of(self.model, frame, threads))
        prediction, *numbers = self.columns(frame, threads).values()
        if several:
            return np.array([column.values for column in numbers])
        return (numbers[0] if numbers else prediction).to_numpy()

    def columns(self, frame: Rows, threads: int) -> dict[str, OutputColumn]:
        model = self.model
        sums = scores_of(model, frame, threads)
        labels = class_positions(model, sums) if model.classes else np.zeros(len(frame), np.intp)
        by_tree = self.explain or self.output == "points"
        ranks = leaf_ranks_by_tree(model, frame, threads) if by_tree else np.empty(0, np.intp)
        numbers = self._numbers(sums, ranks)
        reasons = self._explanation(ranks, labels) if self.explain else {}
        values = labels if model.classes else linked(model, sums)[0]
        if overrides := self.scorer.overrides:
            self._override(overrides, leaf_ranks(overrides, frame, threads), values, numbers)
        prediction = OutputColumn(self.labels, labels) if model.classes else OutputColumn(values)
        return {
            "prediction": prediction,
            **dict(zip(self.names, map(OutputColumn, numbers))),
            **reasons,
        }

    def _numbers(self, sums: NDArray[np.float64], ranks: NDArray[np.intp]) -> list[NDArray[Any]]:
        if self.output == "label":
            return []
        if self.output == "probabilities":
            return list(linked(self.model, sums))
        lines = list(sums)
        if self.output == "points":
            lines = [
                np.full(sums.shape[1], self.model.base_score[score])
                if tree is None
                else self.scorer.scores[score][ranks[tree]]
                for _, tree, score in parts_of(self.model)
            ]
        return [line.astype(np.int64) for line in lines] if self.scorer.is_whole else lines

    def _explanation(
        self, ranks: NDArray[np.intp], labels: NDArray[np.intp]
    ) -> dict[str, OutputColumn]:
        reasons = self._reasons
        by_tree = self._places[labels, ranks]
        found = np.sort(by_tree, axis=0)
        if self.model.overrides:
            overridden = by_tree[-1] > reasons.none
            found[:, overridden] = reasons.none
            found[0, overridden] = by_tree[-1, overridden]
        columns = {}
        for (text_name, points_name), line in zip(reasons.column_names(), found):
            codes, places = pd.factorize(line)
            columns[text_name] = OutputColumn([*map(reasons.text, places.tolist())], codes)
            points = np.array([*map(reasons.points, places.tolist())], np.float64)
            columns[points_name] = OutputColumn(points[codes])
        return columns

    @cached_property
    def _reasons(self) -> Reasons:
        return Reasons(self.model)

    @cached_property
    def _places(self) -> NDArray[np.intp]:
        """For each label and each leaf of the program, its place among the reasons."""
        model, reasons = self.model, self._reasons
        leaves = [(number, leaf) for number, t in enumerate(model.trees) for leaf in t.leaves]
        overriding = map(reasons.override_place, model.overrides.leaves if model.overrides else ())
        last = [place or reasons.none for place in overriding]
        labels = range(len(model.classes) or 1)
        return np.array([[reasons.place(x, *at) for at in leaves] + last for x in labels], np.intp)

    def _override(
        self,
        overrides: Model,
        ranks: NDArray[np.intp],
        values: NDArray[Any],
        numbers: list[NDArray[Any]],
    ) -> None:
        """Change the arrays in place."""
        for rank, node in enumerate(overrides.tree.leaf_nodes):
            if node.answer is None:
                continue
            rows, classes = ranks == rank, self.model.classes
            values[rows] = self.labels.index(node.answer) if classes else node.answer
            for line, label in zip(numbers, classes) if self.output == "probabilities" else ():
                line[rows] = label == node.answer


_MOST_NAMED = 5


class PredictionSummary:
    def __init__(self, features: Sequence[Feature]) -> None:
        self._features = features
        self._rows = self._unanswered = 0
        self._rows_with = Counter[str]()
        self._by_column = {"missing": Counter[str](), "unseen": Counter[str]()}

    def add(self, frame: pd.DataFrame, unanswered: int) -> None:
        self._rows += len(frame)
        self._unanswered += unanswered
        affected = {what: np.zeros(len(frame), bool) for what in self._by_column}
        for feature in self._features:
            found = {"missing": missing_in(feature, frame)}
            if feature.seen:
                column, seen = column_as(feature, frame).as_categories(), set(feature.seen)
                is_new = [category not in seen for category in column.categories or ()]
                found["unseen"] = np.array([*is_new, False])[column.values]
            for what, rows in found.items():
                affected[what] |= rows
                self._by_column[what][feature.name] += int(rows.sum())
        self._rows_with.update({what: int(rows.sum()) for what, rows in affected.items()})

    def summary(self) -> str:
        sentences = [f"Predicted {plural(self._rows, 'row')}."]
        for what, counts in self._by_column.items():
            if named := [f"{name!r}: {count:,}" for name, count in (+counts).most_common()]:
                where = ", ".join(named[:_MOST_NAMED]) + (", ..." if named[_MOST_NAMED:] else "")
                sentences.append(
                    f"{plural(self._rows_with[what], 'row')} held {what} values ({where})."
                )
        if len(sentences) == 1:
            sentences.append("None held missing or unseen values.")
        if self._unanswered:
            sentences.append(f"The rules give no answer for {plural(self._unanswered, 'row')}.")
        return " ".join(sentences)


class AssumptionViolations:
    """Counts them, as far as a table with these `columns` shows. Frames must hold `features`."""

    def __init__(self, model: Model, columns: Collection[str]) -> None:
        known = [
            part
            for part in conjuncts(model.assumptions.condition)
            if all(test.feature in columns for test in tests_of(part))
        ]
        self._checker = Model.of(
            model.features, flatten(split([(all_of(known), leaf(False))], leaf(True)))
        )
        self._decimals = {
            model.schema[name]: places
            for name, places in model.assumptions.decimals
            if name in columns
        }
        self.features = [*self._decimals, *features_of(self._checker)]
        self._rows = 0

    def add(self, frame: pd.DataFrame) -> None:
        if not self.features:
            return
        broken = answers_of(self._checker, frame, bool)
        for feature, places in self._decimals.items():
            values = column_as(feature, frame).values
            with np.errstate(all="ignore"):
                broken |= (values % 1 > 0) & (values.round(places) != values)
        self._rows += int(broken.sum())

    def warn(self) -> None:
        if self._rows:
            logging.getLogger("rulegen").warning(
                f"{plural(self._rows, 'row')} broke the model's assumptions, which "
                f"`{command('show')}` lists, and may have any answer. Use the model that it was "
                "made from."
            )
