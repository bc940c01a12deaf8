"""Count the rows that `predict` should mention: missing or new values, and broken assumptions."""

import logging
from collections import Counter
from collections.abc import Collection, Sequence

import numpy as np
import pandas as pd

from rulegen.data.columns import column_as, features_of, missing_in
from rulegen.errors import command, plural
from rulegen.execute.memory.routing import answers_of
from rulegen.ir.builder import flatten, leaf, split
from rulegen.ir.conditions import all_of, conjuncts, tests_of
from rulegen.ir.model import Model
from rulegen.ir.schema import Feature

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
