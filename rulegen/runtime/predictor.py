"""Predict a table: each row's answer, probabilities or rule, with counts of unusual rows."""

import logging
from collections import Counter
from collections.abc import Collection, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from rulegen.analysis.projection import LeafValues, project, project_explanation
from rulegen.data.columns import column_as, features_of, missing_in
from rulegen.errors import plural
from rulegen.ir.builder import flatten, leaf, split
from rulegen.ir.conditions import all_of, conjuncts, tests_of
from rulegen.ir.model import Assumptions, Model
from rulegen.ir.outputs import Output, check_output
from rulegen.ir.schema import Feature
from rulegen.passes.manager import optimized
from rulegen.runtime.routing import answers_of, leaf_ranks


class OutputColumn(NamedTuple):
    """One output column: row i has `values[codes[i]]`, which is None in a gap."""

    values: list[Any]
    codes: NDArray[np.intp]

    def to_numpy(self) -> NDArray[Any]:
        """Numbers and booleans in their own dtype; text, or anything with a gap, as objects."""
        as_objects = not {str, type(None)}.isdisjoint(map(type, self.values))
        return np.array(self.values, object if as_objects else None).take(self.codes, mode="wrap")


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
        lacking = any(f.opaque or f.name not in columns for f in model.used_features)
        if output == "rule" or (explain and output == "label"):
            model = self._explained
        elif lacking or model.assumptions != Assumptions():
            model = optimized(model, output)
        self.model = model

    def outcomes(self, frame: pd.DataFrame, threads: int) -> dict[str, OutputColumn]:
        """The output columns by name, starting with `prediction`."""
        model = self.model
        leaves, codes = self._route(model, frame, threads)
        columns = {}
        for name, values in self._projection.items():
            columns[name] = OutputColumn([*map(values, leaves)], codes)
        if self._explain:
            if model is not self._explained:
                leaves, codes = self._route(self._explained, frame, threads)
            for name, values in self._explanation.items():
                columns[name] = OutputColumn([*map(values, leaves)], codes)
        return columns

    def _route(
        self, model: Model, frame: pd.DataFrame, threads: int
    ) -> tuple[list[int], NDArray[np.intp]]:
        """Some leaves, and each row's position among them. Only those reached, if that pays."""
        ranks = leaf_ranks(model, frame, threads)
        if not self._explain and len(frame) > 20 * len(model.tree.leaves):
            return model.tree.leaves, ranks
        codes, reached = pd.factorize(ranks)
        return [model.tree.leaves[rank] for rank in reached.tolist()], codes

    @cached_property
    def _explained(self) -> Model:
        return optimized(self._given, "label")

    @cached_property
    def _projection(self) -> dict[str, LeafValues]:
        columns = project(self.model, self._output)
        if self._output == "rule":
            return {"prediction": columns["rule"]}
        return project(self.model, "label") | columns

    @cached_property
    def _explanation(self) -> dict[str, LeafValues]:
        return project_explanation(self._explained)


_MOST_NAMED = 5


class PredictionSummary:
    def __init__(self, features: Sequence[Feature]) -> None:
        self._features = features
        self._rows = self._unanswered = 0
        self._rows_with = Counter[str]()
        self._by_column = {"missing": Counter[str](), "unseen": Counter[str]()}

    def add(self, frame: pd.DataFrame, prediction: OutputColumn) -> None:
        self._rows += len(frame)
        gaps = np.array([value is None for value in prediction.values], bool)
        self._unanswered += int(gaps[prediction.codes].sum())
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
                f"{plural(self._rows, 'row')} broke the model's assumptions, which `rulegen show` "
                "lists, and may have any answer. Use the model that it was made from."
            )
