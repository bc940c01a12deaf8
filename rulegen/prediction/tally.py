"""Counts of the rows that a tree had to answer with less than it was trained on."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
import pandas as pd

from rulegen.errors import plural
from rulegen.ir.schema import Feature
from rulegen.prediction.predictor import Outcome
from rulegen.tables.features import column_as, series_of

_MOST_NAMED = 5


class Tally:
    def __init__(self, features: Sequence[Feature]) -> None:
        self._features = features
        self._rows = self._unanswered = 0
        self._rows_with = Counter[str]()
        self._by_column = {"missing": Counter[str](), "unseen": Counter[str]()}

    def add(self, frame: pd.DataFrame, prediction: Outcome) -> None:
        self._rows += len(frame)
        gaps = np.array([value is None for value in prediction.values], bool)
        self._unanswered += int(gaps[prediction.codes].sum())
        affected = {what: np.zeros(len(frame), bool) for what in self._by_column}
        for feature in self._features:
            found = {"missing": series_of(frame, feature.name).isna().to_numpy()}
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
