"""Record what training does to a column's cells, as an expression that the model then applies."""

import logging
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from rulegen.data.cells import SPELLINGS, CellReader, without
from rulegen.data.columns import Column, column_of
from rulegen.errors import listing, option
from rulegen.ir.cleaning_steps import markers_of, recoded
from rulegen.ir.expr import ColumnRef, Expr, Scalar, call
from rulegen.ir.model import Model
from rulegen.ir.raw_values import on_raw_values
from rulegen.ir.schema import Kind
from rulegen.ir.values import CategorySet
from rulegen.options import ReadOptions, as_list

# Categories to rulegen, DuckDB and Python's csv module, but missing to `pandas.read_csv`.
_MISSING_TO_PANDAS = frozenset(
    (
        *("NA", "N/A", "n/a", "<NA>", "NULL", "null", "None", "NaN", "-NaN", "nan", "-nan"),
        *("#N/A", "#N/A N/A", "#NA", "1.#IND", "-1.#IND", "1.#QNAN", "-1.#QNAN"),
    )
)


def asks_for_cleaning(options: ReadOptions) -> bool:
    return bool(as_list(options.get("missing"))) or options.get("case") == "merge"


def clean_series(
    series: "pd.Series[Any]", reader: CellReader, known: Sequence[str] | None = None
) -> "pd.Series[Any]":
    """Apply --missing and --case to a column that has its type. `reader` notes what changed.

    Case is merged into the `known` categories, or else into the commonest spellings.
    """
    column = column_of(reader.name, series)
    if column.categories is None:
        values = _marker_values(reader, column.kind)
        found = {text for text, value in values.items() if (column.values == value).any()}
        reader.missing_met |= found
        hidden = np.isin(column.values, [values[text] for text in found])
        return series.mask(hidden) if found else series
    if column.kind != "text" or reader.readings:
        return series
    raw = pa.array(column.categories, pa.large_string())
    counts = pa.array(np.bincount(column.values + 1, minlength=len(raw) + 1)[1:])
    text = reader.with_case_merged(without(raw, reader.missing), counts, known)
    reader.readings = dict(zip(column.categories, text.to_pylist()))
    texts = np.array([*reader.readings.values(), None], object)
    return pd.Series(texts.take(column.values), series.index, object)


def cleaning_of(column: Column, reader: CellReader) -> Expr | None:
    """What turns the cells that `reader` met into the column. None if nothing had to be done."""
    source = ColumnRef(column.name)
    if column.kind == "text":
        expr = _text_cleaning(column, reader)
        return None if expr == source else expr
    values = _marker_values(reader, column.kind)
    markers = [_saveable(values.get(text, text)) for text in sorted(reader.missing_met)]
    return call("null_if", source, *dict.fromkeys(markers)) if markers else None


def _text_cleaning(column: Column, reader: CellReader) -> Expr:
    expr: Expr = ColumnRef(column.name)
    readings = reader.readings
    if any(raw != raw.strip(" ") and clean != raw for raw, clean in readings.items()):
        expr = call("trim", expr)
        readings = {raw.strip(" "): clean for raw, clean in readings.items()}
    pairs = {raw: clean for raw, clean in readings.items() if clean is not None and clean != raw}
    if pairs and reader.options.get("case") == "merge":
        pairs = _usual_spellings(column.categories or (), readings) | pairs
    if pairs:
        expr = recoded(expr, sorted(pairs.items()))
    markers = {raw for raw, clean in readings.items() if clean is None}
    fill = _commonest_missing_to_pandas(column) if reader.from_text else None
    if fill is not None:
        markers.add("")
    if markers:
        expr = call("null_if", expr, *sorted(markers))
    return expr if fill is None else call("coalesce", expr, fill)


def _usual_spellings(categories: Iterable[str], met: Mapping[str, object]) -> dict[str, str]:
    """Spellings of each category that new rows are likely to use, though training had none."""
    return {
        spelling: category
        for category in categories
        for spelling in (
            category.lower(),
            category.upper(),
            category.title(),
            category.capitalize(),
        )
        if spelling not in met and spelling != category
    }


def _commonest_missing_to_pandas(column: Column) -> str | None:
    """In a column with no missing value, one that arrives can only be pandas' reading of a word."""
    categories = column.categories or ()
    codes = [code for code, category in enumerate(categories) if category in _MISSING_TO_PANDAS]
    if not codes or column.missing.any():
        return None
    counts = np.bincount(column.values, minlength=len(categories))
    return str(categories[max(codes, key=lambda code: counts[code])])


def _marker_values(reader: CellReader, kind: Kind) -> dict[str, float]:
    """The number or date that each --missing text stands for, if it is one."""
    if not reader.missing or kind not in ("number", "date"):
        return {}
    read = SPELLINGS[reader.spellings[kind][0]](pa.array(reader.missing, pa.string()))
    values = column_of(reader.name, read.to_pandas()).values.tolist()
    return {text: value + 0.0 for text, value in zip(reader.missing, values) if value == value}


def _saveable(marker: Scalar) -> Scalar:
    """JSON has no infinity, so `null_if` takes it as text."""
    return str(marker) if marker in (math.inf, -math.inf) else marker


def warn_if_reader_matters(model: Model) -> None:
    """Name the columns in which pandas would lose a difference that the rules use."""
    from_text = {each.name for each in model.used_features if "" in markers_of(each.expr)}
    lost: dict[str, set[str]] = {}
    for test in on_raw_values(model, from_text).tests() if from_text else ():
        if test.feature in from_text and isinstance(values := test.values, CategorySet):
            words = _MISSING_TO_PANDAS.intersection(model.schema[test.feature].seen)
            for word in (word for word in words if values.has(word) != values.missing):
                lost.setdefault(test.feature, set()).add(word)
    for name, words_lost in lost.items():
        logging.getLogger("rulegen").warning(
            f"In column {name!r}, the rules tell {listing(sorted(words_lost))} from a missing "
            "value, so their answers depend on how a file is read: pandas takes both for "
            "missing. Read with keep_default_na=False, or if they mean the same, train with "
            f"{option('missing', repr(min(words_lost)))}."
        )
