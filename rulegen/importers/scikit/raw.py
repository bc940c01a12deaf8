"""The table that a pipeline is given: its names, and what the steps reveal about its types."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from rulegen.errors import RulegenError, unknown
from rulegen.importers.scikit.columns import MISSING, PASSED_ON, Column, FloatType
from rulegen.ir.schema import Feature, Kind
from rulegen.ir.values import MAX_EXACT


class RawTable:
    def __init__(
        self,
        names: Sequence[str],
        booleans: Sequence[str],
        types: Mapping[int, FloatType],
        guess: FloatType = np.float64,
    ) -> None:
        """`types` are the steps' float types, by id(); a step without one gets the `guess`."""
        for name in booleans:
            if name not in names:
                raise unknown("column", name, names)
        self.names = names
        self.kinds: dict[str, Kind] = dict.fromkeys(booleans, "boolean")
        self.seen: dict[str, list[Any]] = {}
        # Columns on which the pipeline raises for a category that it has not seen.
        self.strict: set[str] = set()
        # Columns that a step reads in less than float64, and whether any step's type was guessed.
        self.narrow: dict[str, FloatType] = {}
        self.guessed = False
        self._types, self._guess = types, guess

    def float_type(self, step: object, columns: Iterable[Column]) -> FloatType:
        """The type in which a step computes on these columns."""
        self.guessed |= id(step) not in self._types
        found = self._types.get(id(step), self._guess)
        if found is not np.float64:
            self.narrow |= {self.names[c.source]: found for c in columns if c.others is PASSED_ON}
        return found

    def columns(self) -> list[Column]:
        return [Column(source, {MISSING: math.nan}) for source in range(len(self.names))]

    def note_kind(self, column: Column, values: Iterable[Any]) -> None:
        """Learn the raw column's type from values of `column` that a step was fitted on."""
        if column.others is not PASSED_ON or column.scalings:
            return
        name = self.names[column.source]
        for value in values:
            if not isinstance(value, str | int | float | None) or (
                isinstance(value, int) and abs(value) >= MAX_EXACT
            ):
                raise RulegenError(
                    f"The column {name!r} has categories such as {value!r}, which rules cannot "
                    "name exactly. Convert it to text, and fit again."
                )
            # Numbers prove nothing, since an imputer turns booleans into them.
            if isinstance(value, str | bool):
                self.kinds.setdefault(name, "text" if isinstance(value, str) else "boolean")

    def singling_out(self, column: Column, values: Sequence[Any], step: object) -> Column:
        """The column with a fixed entry for each raw value that arrives as one of `values`."""
        if column.scalings:
            raise RulegenError(
                f"{type(step).__name__} looks for exact values of {self.names[column.source]!r} "
                "after a scaler, which rules cannot follow. Put it before the scaler."
            )
        if column.others is not PASSED_ON:
            return column
        return column._replace(fixed={value: value for value in values} | column.fixed)

    def feature(self, source: int) -> Feature:
        name = self.names[source]
        kind = self.kinds.get(name, "number")
        seen = () if kind == "boolean" else self.seen.get(name, ())
        return Feature(name, kind, tuple(map(str if kind == "text" else float, seen)))
