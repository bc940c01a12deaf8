"""A driver's records as Arrow, typed by their columns so that every batch agrees."""

from collections.abc import Sequence
from datetime import UTC
from typing import Any

import pyarrow as pa

from rulegen.engines.database import Record
from rulegen.warehouse.columns import Column

_TYPES = {
    r"double|float\d?|real": pa.float64(),
    r"bool(ean)?": pa.bool_(),
    r"date": pa.date32(),
    r"datetime|timestamp(_ntz)?": pa.timestamp("us"),
}


def arrow_table(records: Sequence[Record], columns: Sequence[Column]) -> Any:
    cells = list(zip(*records)) or [()] * len(columns)
    return pa.table([*map(_array, cells, columns)], names=[column.name for column in columns])


def _array(cells: Sequence[Any], column: Column) -> Any:
    """What has no type here, such as a decimal of any length, becomes text and loses nothing."""
    if column.zoned:
        return pa.array(
            [cell and cell.astimezone(UTC) for cell in cells], pa.timestamp("us", "UTC")
        )
    if column.whole:
        return pa.array(cells, pa.int64())
    for types, arrow_type in _TYPES.items():
        if column.is_a(types):
            return pa.array(cells).cast(arrow_type)
    return pa.array([None if cell is None else str(cell) for cell in cells], pa.string())
