"""Recognise the tables that a model learnt from, whatever their format or the order of their rows.

Each tested column gets one checksum: the sum over the rows of a hash of its cell and the label.
A sum gives away no row, and the model still knows its table when pruning has dropped some columns.
"""

import zlib
from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from rulegen import jit
from rulegen.data import hashing
from rulegen.data.columns import Column, column_as
from rulegen.data.labels import MOST_COUNTED, LabelledRows
from rulegen.ir.model import Model
from rulegen.ir.origin import Fingerprint, Growth, History
from rulegen.ir.schema import Feature

Hashes = NDArray[np.uint64]

# Hashing is several times faster in blocks that fit the processor's cache.
_BLOCK = 2**14
# NumPy hashes this many cells in the time of one interpreted step.
_CELLS_A_STEP = 500


def trained_on(model: Model, rows: LabelledRows, read: Iterable[Column] = ()) -> Model:
    """A new model, recording that these rows are all that it learnt from."""
    return with_table(model.with_origin(all_tables_known=True), rows, read=read)


def with_table(
    model: Model, rows: LabelledRows, labelled: bool = True, read: Iterable[Column] = ()
) -> Model:
    """The model, noting that it also learnt from these rows and, if `labelled`, their labels.

    `read` has any of their columns that are at hand.
    """
    if history_of(model, rows) == "training":
        return model
    factors, at_hand = _row_factors(rows, labelled), {column.name: column for column in read}
    columns = tuple(
        (each.name, _checksum(at_hand.get(each.name) or column_as(each, rows.frame), factors))
        for each in _features(model, rows)
    )
    found = Fingerprint(_size(rows), columns, _folded(int(factors.sum())) if labelled else None)
    return model.with_origin(tables=(*model.origin.tables, found))


def history_of(model: Model, rows: LabelledRows | None) -> History:
    """Whether the model learnt from these rows. None stands for rows that are not in memory."""
    if rows is None:
        return "unknown"
    rows = replace(rows, counts=_counts(model, rows))
    verdicts = {_matches(table, model, rows) for table in model.origin.tables}
    if True in verdicts:
        return "training"
    return "other" if verdicts == {False} and model.origin.all_tables_known else "unknown"


def joint_history(models: Iterable[Model], rows: LabelledRows) -> History:
    """Whether any of the models learnt from these rows."""
    found = {history_of(model, rows) for model in models}
    return "training" if "training" in found else "unknown" if "unknown" in found else "other"


def _matches(table: Fingerprint, model: Model, rows: LabelledRows) -> bool | None:
    """None if no column can be compared: other rows may well have as many of each label."""
    if table.rows != _size(rows):
        return False
    factors, known = _row_factors(rows, table.labels is not None), dict(table.columns)
    if table.labels not in (None, _folded(int(factors.sum()))):
        return False
    shared = [each for each in _features(model, rows) if each.name in known]
    if not shared:
        return None
    return all(
        _checksum(column_as(each, rows.frame), factors) == known[each.name] for each in shared
    )


def _features(model: Model, rows: LabelledRows) -> list[Feature]:
    """The weights count too: two tables of totals may differ in nothing else."""
    weight = (model.origin.growth or Growth()).weight
    if weight is None or rows.weights is None or weight not in rows.frame.columns:
        return [*model.used_features]
    return [*model.used_features, Feature(weight, "number")]


def _counts(model: Model, rows: LabelledRows) -> NDArray[np.float64] | None:
    """Training's column of counts is that still, even where the rows were read without it."""
    name = (model.origin.growth or Growth()).count
    if rows.counts is not None or name not in rows.frame.columns:
        return rows.counts
    counts = pd.to_numeric(rows.frame[name], errors="coerce").to_numpy(np.float64, na_value=0)
    return counts.clip(0, MOST_COUNTED)


def _size(rows: LabelledRows) -> int:
    return len(rows.labels) if rows.counts is None else int(rows.counts.sum())


def _row_factors(rows: LabelledRows, labelled: bool) -> Hashes:
    """What each row's hashes are multiplied by: an odd hash of its label, and its count."""
    if not labelled:
        factors = np.ones(len(rows.labels), np.uint64)
    else:
        with np.errstate(over="ignore"):
            factors = hashing.hashed(_entries(rows.classes) if rows.classes else rows.labels) | 1
        factors = factors.take(rows.labels) if rows.classes else factors
    return factors if rows.counts is None else factors * rows.counts.astype(np.uint64)


def _checksum(column: Column, factors: Hashes) -> int:
    numbers = column.values
    if column.categories is not None:
        numbers = _entries(column.categories).take(numbers)
    compiled = jit.kernels(hashing, len(numbers) / _CELLS_A_STEP)
    if compiled is not hashing:
        return _folded(compiled.sum_of_hashes(jit.read_only(numbers), factors))
    blocks = (slice(at, at + _BLOCK) for at in range(0, len(numbers), _BLOCK))
    with np.errstate(over="ignore"):
        return _folded(sum(int(hashing.hashed(numbers[at]) @ factors[at]) for at in blocks))


def _folded(total: int) -> int:
    return (total >> 32) % 2**32


def _entries(categories: Iterable[object]) -> NDArray[np.float64]:
    """A number for each category. The last is for missing values, whose code is -1."""
    numbers = (
        zlib.crc32(each.encode(errors="replace")) if isinstance(each, str) else each
        for each in categories
    )
    return np.array([*numbers, np.nan], np.float64)
