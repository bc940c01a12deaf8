"""Predict rows in memory, by working a model's plan out."""

from collections.abc import Collection
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from rulegen.execute.added_columns import Outputs, is_single, table_plan
from rulegen.execute.memory.interpreter import Array, Interpreter, Values, to_numbers, to_numpy
from rulegen.execute.memory.routing import Rows
from rulegen.ir.cache import cached
from rulegen.ir.model import Assumptions, Model
from rulegen.lower.plan import output_names


def predict_columns(
    model: Model, frame: pd.DataFrame, output: Outputs = "label"
) -> dict[str, Array]:
    """The columns that `predict` would add to a frame that has been read, by name."""
    found = predictor_of(model, output, False, frame.columns).columns(frame)
    return {name: to_numpy(values) for name, values in found.items()}


def predictor_of(
    model: Model, output: Outputs, explain: bool, columns: Collection[str]
) -> "Predictor":
    """For tables that have these columns.

    Optimising changes no answer, and can take longer than routing a million rows. So it is done
    only under assumptions, or when a tested column cannot be had and may not matter.
    """
    optimize = model.assumptions != Assumptions() or any(
        feature.name not in columns or feature.opaque for feature in model.used_features
    )
    return _predictor(
        model, output if is_single(output) else output_names(output), optimize, explain
    )


@cached
def _predictor(model: Model, output: Outputs, optimize: bool, explain: bool) -> "Predictor":
    return Predictor(model, output, optimize, explain)


class Predictor:
    """`model` tests every feature that the plan reads."""

    def __init__(self, model: Model, output: Outputs, optimize: bool, explain: bool) -> None:
        self.plan = table_plan(model, output, optimize, explain)
        self.model = self.plan.model
        if not {*self.plan.features} <= {*self.model.used_features}:
            self.model = model
        self._own = [each for each in self.plan.columns if each.output == self.plan.outputs[-1]]

    def columns(self, rows: Rows, threads: int = 1) -> dict[str, Values]:
        names = (column.name for column in self.plan.columns)
        return dict(zip(names, self._whole.run(rows, threads)))

    def frame(self, rows: Rows, threads: int, index: Any, prefix: str) -> pd.DataFrame:
        """Every column. A probability is NaN in a gap, and an answer None."""
        series = {}
        for column, values in zip(self.plan.columns, self._whole.run(rows, threads)):
            is_number = column.type == "float" and column.output != "label"
            found = to_numbers(values) if is_number else to_numpy(values)
            series[prefix + column.name] = pd.Series(found, index, found.dtype)
        return pd.DataFrame(series, copy=False)

    def result(self, rows: Rows, threads: int, index: Any) -> Any:
        """A single output alone: an array, or a frame with a column for each of its keys."""
        found = self._alone.run(rows, threads)
        if self._own[0].key is None:
            return (to_numbers if self._own[0].output == "probability" else to_numpy)(found[0])
        if self._own[0].type == "text":
            columns = dict(zip(self._keys, map(to_numpy, found)))
            return pd.DataFrame(columns, index, dtype=object, copy=False)
        lines = np.array([*map(to_numbers, found)])
        return pd.DataFrame(lines.T, index, self._keys.view(), copy=False)

    @cached_property
    def _whole(self) -> Interpreter:
        return Interpreter(self.plan.terms)

    @cached_property
    def _alone(self) -> Interpreter:
        return Interpreter([column.term for column in self._own])

    @cached_property
    def _keys(self) -> "pd.Index[Any]":
        return pd.Index([column.key for column in self._own])
