"""Any table that a user can hand over, as a pandas frame."""

import os
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any, Unpack

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from rulegen.data.cells import CellReader, marks_that_fit, one_array
from rulegen.data.cleaning import asks_for_cleaning, clean_series
from rulegen.data.columns import features_of, holds_text, rows_of, runnable_features, with_text
from rulegen.data.formats import file_name, open_table
from rulegen.data.header_row import ColumnNames, TableFile, header_names, refuse_header_options
from rulegen.data.inference import inferred, read_columns, without_filler
from rulegen.errors import RulegenError, plural
from rulegen.ir.cleaning_steps import markers_of
from rulegen.ir.derived import columns_read, is_derived
from rulegen.ir.model import Model
from rulegen.ir.reference import Row
from rulegen.ir.retyping import untyped
from rulegen.ir.schema import Feature
from rulegen.options import Data, ReadOptions, as_list, check_read_options


def frame_of(columns: Iterable[tuple[str, Any]]) -> pd.DataFrame:
    """Named Arrow arrays as a frame. Each is freed before the next is converted."""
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
    if isinstance(values, pd.Series):
        return values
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
        self._options = options
        self._typed, self._from_text = table.typed, table.from_text
        self._readers = {
            position: cell_reader(table, position, feature.name, _with_markers(options, feature))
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

    def framed(self, columns: Iterable[tuple[int, Any]]) -> pd.DataFrame:
        """pandas would turn a null into NaN, which Python rules may tell from it."""
        exact = {at for at, feature in self.features.items() if feature.nan_in_frames}
        return frame_of(
            (self.name(at), pd.Series(x.to_pylist(), dtype=object) if at in exact else x)
            for at, x in columns
        )

    def frame(self, batch: Sequence[Any]) -> pd.DataFrame:
        """The features' columns of a batch that holds every column."""
        frame = self.framed((at, self.read(at, batch[at])) for at in self.features or [0])
        return _cleaned_as_asked(frame, self.features.values(), self._options, not self._typed)


def _with_markers(options: ReadOptions, feature: Feature) -> ReadOptions:
    """A word that training took as missing among numbers must not stop the reading of them."""
    words = [word for word in markers_of(feature.expr) if isinstance(word, str)]
    if feature.kind == "text" or not words:
        return options
    return options | {"missing": [*as_list(options.get("missing")), *words]}


def _cleaned_as_asked(
    frame: pd.DataFrame, features: Iterable[Feature], options: ReadOptions, from_text: bool
) -> pd.DataFrame:
    """Apply --missing and --case. In a text file, reading has done so for columns of text."""
    for feature in features if asks_for_cleaning(options) else ():
        if feature.ordered or not from_text:
            reader, known = CellReader(feature.name, options), [*map(str, feature.seen)]
            frame[feature.name] = clean_series(frame[feature.name], reader, known)
    return frame


def source_name(data: Data) -> str:
    """The file's name without its folder; empty for a table in memory."""
    return file_name(data) if isinstance(data, str | os.PathLike) else ""


def column_names(data: Data, options: ReadOptions) -> Collection[str] | None:
    """None for a pipe, which can be read only once."""
    if isinstance(data, pd.DataFrame):
        return {*map(str, data.columns)}
    if source_name(data) and not (os.path.isfile(data) or os.path.isdir(data)):
        return None
    with opened(data, options) as table:
        return table.names(options).known


def as_fitted(model: Model, data: Data, options: ReadOptions) -> tuple[Data, ReadOptions]:
    """The table as scikit-learn would take it, and the options that remain to be applied.

    An array, or a frame with numbers for names, gives its columns by position.
    """
    imported = model.origin.fitted
    if _is_array(data):
        data = _array_frame(data)
    if not isinstance(data, pd.DataFrame):
        return data, options
    tested = {feature.name for feature in model.used_features}
    if _is_unnamed(data):
        check_read_options(options)
        if as_list(options.get("names")) or options.get("header") is False:
            data = data.set_axis([*header_names(None, data.shape[1], options)], axis=1)
            options = {**options, "names": None, "header": None}
        elif not tested <= {*map(str, data.columns)}:
            data = data.set_axis(_names_by_position(model, data.shape[1], imported), axis=1)
    return (_with_numbers(model, data) if imported else data), options


def with_labels(data: Data, labels: Any, options: ReadOptions) -> tuple[pd.DataFrame, str]:
    """For `train(X, y)`: the table with the labels as one more column, and that column's name."""
    if source_name(data) or data is None or hasattr(data, "sparkSession"):
        raise RulegenError("For a file or a database, target is the name of the label's column.")
    if _is_array(data):
        data = _array_frame(data)
        data.columns = pd.Index(header_names(None, data.shape[1], {}))
    frame = data if isinstance(data, pd.DataFrame) else to_frame(data, **options)
    series: Any = labels.squeeze(axis=1) if isinstance(labels, pd.DataFrame) else labels
    if np.shape(series) != (len(frame),):
        raise RulegenError(
            f"target is a column's name, or one label for each of the {plural(len(frame), 'row')}, "
            f"but it has the shape {np.shape(series)}."
        )
    name = str(getattr(series, "name", None) or "target")
    if name in frame.columns and name != "target":
        raise RulegenError(f"The table holds the label {name!r} too. Give target={name!r} instead.")
    name = unused_name(name, frame)
    return frame.assign(**{name: pd.Series(series).set_axis(frame.index)}), name


def unused_name(name: str, frame: pd.DataFrame) -> str:
    while name in frame.columns:
        name += "_"
    return name


def _is_array(data: Data) -> bool:
    return isinstance(data, np.ndarray | list | tuple) or hasattr(data, "toarray")


def _array_frame(data: Data) -> pd.DataFrame:
    if hasattr(data, "toarray"):
        data = data.toarray()
    elif not isinstance(data, np.ndarray):
        data = np.array(data, dtype=object)
    if data.ndim != (1 if data.dtype.names else 2):
        raise RulegenError(
            f"A table has rows and columns, but this array has the shape {data.shape}. "
            "For one row, give [row]."
        )
    return pd.DataFrame(data, copy=False).infer_objects()


def _is_unnamed(frame: pd.DataFrame) -> bool:
    return not any(isinstance(name, str) for name in frame.columns)


def _names_by_position(model: Model, width: int, imported: bool) -> list[str]:
    names = [feature.name for feature in model.features]
    # Only these two record the order of the columns. RuleTree estimators name them x0, x1, ...
    if len(names) == width and (imported or names == header_names(None, width, {})):
        return names
    expected = f", and the rules have {len(names):,}" if len(names) != width else ""
    raise RulegenError(
        f"This table has {plural(width, 'column')} without names{expected}. Give a frame with "
        "column names, or name them in order with names=[...]."
    )


def _with_numbers(model: Model, frame: pd.DataFrame) -> pd.DataFrame:
    """scikit-learn casts a column of objects to floats, even if it holds text such as "1.5"."""
    numeric = {feature.name for feature in model.used_features if feature.kind == "number"}
    for position, (name, dtype) in enumerate(frame.dtypes.items()):
        if name in numeric and dtype.kind in "OUS":
            # What does not convert is refused later, with the cell that is at fault.
            with suppress(TypeError, ValueError, OverflowError):
                numbers = frame.iloc[:, position].astype(np.float64)
                frame = frame.copy(deep=False)
                frame.isetitem(position, numbers.to_numpy())
    return frame


def to_frame(
    data: Data, features: Sequence[Feature] | None = None, **options: Unpack[ReadOptions]
) -> pd.DataFrame:
    """The table, with the features' columns read as their kinds and the others as they are.

    Without `features`, every column of a text file is read as what it seems to hold.
    """
    if features is None:
        return infer_frame(data, (), (), (), options)[0]
    return _conformed(data, features, options, whole=True)


def frame_for(
    model: Model, data: Data, also: Sequence[Feature] = (), /, **options: Unpack[ReadOptions]
) -> pd.DataFrame:
    """The columns that the model tests, and `also`, with every row of the table, empty or not."""
    features = features_of(model) if source_name(data) else columns_read(runnable_features(model))
    return _conformed(data, [*also, *features], options, whole=False)


def _conformed(
    data: Data, features: Sequence[Feature], options: ReadOptions, whole: bool
) -> pd.DataFrame:
    if isinstance(data, pd.DataFrame):
        frame, names = _with_names(data, options)
        for feature in features:
            position = names.position(feature.name)
            if feature.kind == "date" and holds_text(text := frame.iloc[:, position]):
                frame[feature.name] = text_as(feature, text, _with_markers(options, feature))
        return _cleaned_as_asked(frame, features, options, from_text=False)
    with opened(data, options) as table:
        reader = FeatureReader(table, features, options)
        positions = list(range(len(table.header)) if whole else reader.features or [0])
        batches = (map(reader.read, positions, batch) for batch in table.batches(positions))
        columns = dict(zip(positions, map(_joined, zip(*map(list, batches)))))
    if whole and not table.typed:
        columns = without_filler(source_name(data), columns)
    frame = reader.framed((at, columns.pop(at)) for at in positions)
    return _cleaned_as_asked(frame, features, options, not table.typed)


def raw_rows(model: Model, data: Data, options: ReadOptions) -> Iterator[tuple[Row, Row]]:
    """Each row as `predict` reads it, and as deployed code would be given it.

    Other programs trim nothing, and give an empty cell of text as '' or as missing, so a row with
    one comes both ways.
    """
    features = features_of(model)
    words = [word for word in as_list(options.get("missing")) if not marks_that_fit(word)]
    plain: ReadOptions = options | {"missing": words, "case": None}

    def rows(frame: pd.DataFrame) -> list[dict[str, Any]]:
        derived = [each for each in model.used_features if is_derived(each)]
        any_type = untyped(model) - {each.name for each in columns_read(derived)}
        return rows_of(with_text(frame, any_type), [*columns_read(model.used_features), *derived])

    if not source_name(data):
        read, given = (_conformed(data, features, each, whole=False) for each in (options, plain))
        yield from zip(rows(read), rows(given))
        return
    with opened(data, options) as table:
        reader, plain_reader = (FeatureReader(table, features, each) for each in (options, plain))
        texts = {at: each.name for at, each in reader.features.items() if each.kind == "text"}
        any_type = untyped(model)
        for batch in table.batches(range(len(table.header))):
            cells = (
                {} if table.typed else {name: batch[at].to_pylist() for at, name in texts.items()}
            )
            pairs = zip(rows(reader.frame(batch)), rows(plain_reader.frame(batch)))
            for position, (row, raw) in enumerate(pairs):
                written = {name: column[position] for name, column in cells.items()}
                yield row, raw | written
                if empty := [
                    name for name, cell in written.items() if not cell and name not in any_type
                ]:
                    yield row, raw | written | dict.fromkeys(empty, "")


def infer_frame(
    data: Data,
    ignore: Collection[str],
    categorical: Collection[str],
    codes: Collection[str],
    options: ReadOptions,
) -> tuple[pd.DataFrame, dict[str, CellReader]]:
    """The table without the ignored columns, and the readers that know what each column needed.

    A text file's columns are read as what they seem to hold. `categorical` columns may mix numbers
    and words. `codes` stay text if numbers would blur them.
    """
    frame, readers = _inferred_columns(data, ignore, categorical, codes, options)
    for position, name in enumerate(frame.columns) if asks_for_cleaning(options) else ():
        reader = readers.setdefault(name, CellReader(name, options))
        frame.isetitem(position, clean_series(frame[name], reader).array)
    return frame, readers


def _inferred_columns(
    data: Data,
    ignore: Collection[str],
    categorical: Collection[str],
    codes: Collection[str],
    options: ReadOptions,
) -> tuple[pd.DataFrame, dict[str, CellReader]]:
    if isinstance(data, pd.DataFrame):
        frame, names = _with_names(data, options)
        positions = names.all_but(ignore)
        return frame if len(positions) == frame.shape[1] else frame.iloc[:, positions], {}
    with opened(data, options) as table:
        names = table.names(options)
        positions = names.all_but(ignore)
        if table.typed:
            # pandas saves a frame's index under such a name, though it was no column.
            positions = [at for at in positions if not names.names[at].startswith("__index_level_")]
            return frame_of((names.names[at], _joined([*table.column(at)])) for at in positions), {}
        readers = {at: cell_reader(table, at, names.names[at], options) for at in positions}
        columns = without_filler(source_name(data), read_columns(table, readers, codes))

        def typed(reader: CellReader, cells: Any) -> Any:
            return inferred(reader, cells, reader.name in categorical, reader.name in codes)

        frame = frame_of(
            (reader.name, typed(reader, columns.pop(at)))
            for at, reader in readers.items()
            if table.header[at].strip() or columns[at].null_count < len(columns[at])
        )
        return frame, {reader.name: reader for reader in readers.values()}


@contextmanager
def opened(data: Data, options: ReadOptions) -> Iterator[TableFile]:
    check_read_options(options)
    if isinstance(data, str | os.PathLike):
        with open_table(data, options) as table:
            yield table
    elif hasattr(data, "__arrow_c_stream__") and hasattr(data, "schema"):
        refuse_header_options("This table", options)
        try:
            arrow = pa.table(data)
        except pa.ArrowException as error:
            raise RulegenError(f"Arrow cannot hold a column of this table: {error}") from error
        yield TableFile(arrow.column_names, lambda at: iter([arrow.select(at).columns]), typed=True)
    else:
        raise RulegenError(
            f"A table is a path or a pandas, Polars or Arrow table, not {type(data).__name__}. "
            "Make one with pandas.DataFrame(...)."
        )


def _with_names(frame: pd.DataFrame, options: ReadOptions) -> tuple[pd.DataFrame, ColumnNames]:
    check_read_options(options)
    if not _is_unnamed(frame):
        refuse_header_options("This frame", options)
    header = None if options.get("header") is False else [*frame.columns]
    names = ColumnNames(header_names(header, frame.shape[1], options), options, trim=False)
    frame = frame.copy(deep=False)
    frame.columns = pd.Index(names.names, dtype=object)
    return frame, names


def _joined(parts: Sequence[Any]) -> Any:
    return parts[0] if len(parts) == 1 else pa.chunked_array(parts)
