"""Between Arrow, in which files are read, and pandas, which the rest of rulegen sees."""

from collections.abc import Iterable, Sequence
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from rulegen.ir.schema import Feature
from rulegen.tables.cells import CellReader
from rulegen.tables.layout import TableFile
from rulegen.tables.options import ReadOptions
from rulegen.tables.text import one_array


def frame_of(columns: Iterable[tuple[str, Any]]) -> pd.DataFrame:
    """Named Arrow arrays as a frame. Each is let go before the next is converted."""
    named = [(name, as_series(values)) for name, values in columns]
    frame = pd.DataFrame(dict(enumerate(series for _, series in named)), copy=False)
    frame.columns = pd.Index([name for name, _ in named], dtype=object)
    return frame


def convertible(values: Any) -> Any:
    """An Arrow array in a type that every supported pyarrow can hand to pandas."""
    if pa.types.is_string_view(values.type):
        values = values.cast(pa.large_string())
    elif pa.types.is_dictionary(values.type):
        # Polars and DuckDB give string views and unsigned indices, which pyarrow 19 cannot convert.
        entries = values.type.value_type
        entries = pa.large_string() if pa.types.is_string_view(entries) else entries
        if entries != values.type.value_type or pa.types.is_unsigned_integer(
            values.type.index_type
        ):
            values = values.cast(pa.dictionary(pa.int32(), entries, values.type.ordered))
    return values


def as_series(values: Any) -> "pd.Series[Any]":
    values = convertible(values)
    exact = values.null_count and (pa.types.is_integer(values.type) or values.type == pa.bool_())
    # NumPy would turn whole numbers with gaps into floats, and booleans into objects.
    mapper = pd.ArrowDtype if exact or values.type == pa.string() else None
    series: pd.Series[Any] = values.to_pandas(date_as_object=False, types_mapper=mapper)
    return series


def text_as(feature: Feature, text: "pd.Series[Any]", options: ReadOptions) -> Any:
    """A frame's column of text, read as the feature's kind as a file's cells would be."""
    cells = pa.array(text.astype(object), pa.large_string(), from_pandas=True)
    return as_series(CellReader(feature.name, options).read(cells, feature)).array


def cell_reader(table: TableFile, position: int, name: str, options: ReadOptions) -> CellReader:
    decimal = "." if position in table.with_point else table.decimal
    return CellReader(name, options, decimal, lambda: table.column(position))


class FeatureReader:
    """Reads the columns that rules test, batch by batch, each as its feature's kind."""

    def __init__(self, table: TableFile, features: Sequence[Feature], options: ReadOptions) -> None:
        self.names = table.names(options)
        self.features = {self.names.position(feature.name): feature for feature in features}
        self._typed, self._from_text = table.typed, table.from_text
        self._readers = {
            position: cell_reader(table, position, feature.name, options)
            for position, feature in self.features.items()
        }

    def name(self, position: int) -> str:
        feature = self.features.get(position)
        return feature.name if feature else self.names.names[position]

    def read(self, position: int, values: Any) -> Any:
        feature = self.features.get(position)
        if feature is None:
            return values
        is_text = values.type in (pa.string(), pa.large_string(), pa.string_view())
        if position in self._from_text and is_text != (feature.kind == "text"):
            return self._readers[position].read(one_array(values.cast(pa.string())), feature)
        if not self._typed or (is_text and feature.kind == "date"):
            return self._readers[position].read(one_array(values), feature)
        if feature.nan_is_largest and pa.types.is_floating(values.type):
            return pc.if_else(
                pc.is_nan(values), 1.0 if feature.kind == "boolean" else float("inf"), values
            )
        return values

    def frame(self, batch: Sequence[Any]) -> pd.DataFrame:
        """The features' columns of a batch that holds every column."""
        return frame_of((self.name(at), self.read(at, batch[at])) for at in self.features or [0])
