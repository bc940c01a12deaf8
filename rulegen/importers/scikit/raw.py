"""The table that a pipeline is given: its names, and what the steps reveal about its types."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from rulegen.errors import RulegenError, unknown
from rulegen.importers.scikit.columns import MISSING, PASSED_ON, Column
from rulegen.ir.schema import Feature, Kind

_KINDS: dict[type, Kind] = {str: "text", bool: "boolean", int: "number", float: "number"}


class RawTable:
    def __init__(self, names: Sequence[str], booleans: Sequence[str]) -> None:
        for name in booleans:
            if name not in names:
                raise unknown("column", name, names)
        self.names = names
        self.kinds: dict[str, Kind] = dict.fromkeys(booleans, "boolean")
        self.seen: dict[str, list[Any]] = {}
        # Columns on which the pipeline raises for a category that it has not seen.
        self.strict: set[str] = set()

    def columns(self) -> list[Column]:
        return [Column(source, {MISSING: math.nan}) for source in range(len(self.names))]

    def note_kind(self, column: Column, values: Iterable[Any]) -> None:
        """Learn the raw column's type from values that a step met in `column`."""
        name = self.names[column.source]
        if column.others is not PASSED_ON or column.scalings:
            return
        for value in values:
            native = value.item() if isinstance(value, np.generic) else value
            kind = _KINDS.get(type(native))
            if kind is None and native is not None:
                raise RulegenError(
                    f"The column {name!r} has categories such as {native!r}, and rules can name "
                    "only text, numbers and booleans. Convert it, and fit again."
                )
            # An imputer turns booleans into numbers, and may fill a column of any type with 0.
            if kind is not None and kind != "number":
                self.kinds.setdefault(name, kind)

    def singling_out(self, column: Column, values: Sequence[Any], step: object) -> Column:
        """The column with a fixed entry for each raw value that arrives as one of `values`."""
        if column.scalings:
            raise RulegenError(
                f"{type(step).__name__} looks for exact values of {self.names[column.source]!r} "
                "after a scaler, which rules cannot follow. Put it before the scaler."
            )
        if column.others is not PASSED_ON:
            return column
        self.note_kind(column, values)
        return column._replace(fixed={value: value for value in values} | column.fixed)

    def feature(self, source: int) -> Feature:
        name = self.names[source]
        kind = self.kinds.get(name, "number")
        seen = () if kind == "boolean" else self.seen.get(name, ())
        return Feature(name, kind, tuple(map(str if kind == "text" else float, seen)))
