"""Work out what each column of a text file holds, when no model says."""

import logging
from collections.abc import Collection, Mapping
from functools import reduce
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rulegen.data.cells import (
    SPELLINGS,
    CellReader,
    Cells,
    are_booleans,
    cast_or_none,
    has_leading_zero,
    one_array,
    recoded,
)
from rulegen.data.header_row import TableFile
from rulegen.errors import RulegenError, listing, option, plural
from rulegen.ir.schema import Kind
from rulegen.ir.values import MAX_EXACT

_PROBED_CELLS = 200

logger = logging.getLogger("rulegen")


def read_columns(
    table: TableFile, readers: Mapping[int, CellReader], codes: Collection[str]
) -> dict[int, Any]:
    """Columns of plain numbers as float64, and `codes` and the others as text, by position.

    Numbers are converted batch by batch, since their text is several times their size. A column
    that turns out to be something else halfway down is read again.
    """
    chunks: dict[int, list[Any]] = {position: [] for position in readers}
    plain = {position for position, reader in readers.items() if reader.name not in codes}
    again = []
    for index, batch in enumerate(table.batches(list(readers))):
        for (position, reader), cells in zip(readers.items(), batch):
            numbers = _plain_numbers(reader, cells) if position in plain else None
            if numbers is None and position in plain:
                plain.remove(position)
                reader.markers.clear()
                if index > 0:
                    again.append(position)
            chunks[position].append(cells if numbers is None else numbers)
    if again:
        chunks.update(zip(again, map(list, zip(*table.batches(again)))))
    return {
        position: pa.chunked_array(parts, pa.float64() if position in plain else pa.string())
        for position, parts in chunks.items()
    }


def _plain_numbers(reader: CellReader, cells: Cells) -> Any:
    numbers = reader.plain_numbers(cells)
    if numbers is None or has_leading_zero(cells):
        return None
    only_markers = numbers.null_count == len(numbers) > cells.null_count
    return None if only_markers or _beyond_floats(numbers) else numbers


def _beyond_floats(numbers: Any) -> bool:
    return bool((np.abs(numbers.to_numpy(zero_copy_only=False)) >= MAX_EXACT).any())


def inferred(reader: CellReader, column: Any, categorical: bool, is_code: bool) -> Any:
    """A column from `read_columns`, as the kind that all its cells fit."""
    if column.type != pa.float64():
        cells = one_array(column)
        coded = cells.dictionary_encode()
        distinct = coded.dictionary
        counts = pa.array(np.bincount(coded.indices.drop_null(), minlength=len(distinct)))
        kind = _kind(reader, reader.present(distinct), counts, categorical)
        values = None if kind == "text" else reader.spelled(distinct, kind)
        if values is None or (is_code and kind == "number" and _blurs(reader, distinct, values)):
            text = reader.with_case_merged(reader.trimmed(distinct), counts, None)
            reader.readings = dict(zip(distinct.to_pylist(), text.to_pylist()))
            reader.readings |= {"": None} if cells.null_count else {}
            reader.from_text = True
            return recoded(coded, text)
        if kind == "number" and _beyond_floats(values):
            values = cast_or_none(reader.present(distinct), pa.int64()) or values
        column = values.take(coded.indices)
        reader.count_markers(cells, column)
    if reader.markers:
        logger.warning(
            f"Column {reader.name!r}: read {listing(sorted(reader.markers))} as missing in "
            f"{plural(reader.markers.total(), 'row')}."
        )
    whole = cast_or_none(column, pa.int64()) if column.type == pa.float64() else None
    return column if whole is None else whole


def _blurs(reader: CellReader, cells: Cells, numbers: Any) -> bool:
    """Whether two codes, such as 1.1 and 1.10, are one number, or one is too long for a float."""
    spellings = pc.count_distinct(reader.present(cells)).as_py()
    return bool(pc.count_distinct(numbers).as_py() < spellings) or _beyond_floats(numbers)


def _kind(reader: CellReader, cells: Cells, counts: Any, categorical: bool) -> Kind:
    """`counts` says how many rows hold each of the cells."""
    distinct, counts = cells.drop_null(), counts.filter(cells.is_valid())
    if not len(distinct) or has_leading_zero(distinct):
        return "text"
    if are_booleans(distinct):
        return "boolean"
    probe = distinct[:_PROBED_CELLS]
    if not pc.match_substring_regex(probe, r"\d").true_count:
        return "text"
    kinds: tuple[Kind, ...] = ("number",) if categorical else ("number", "date")
    for kind in kinds:
        reads = map(SPELLINGS.__getitem__, reader.spellings[kind])
        misfits = [read(distinct).is_null() for read in reads if read(probe).drop_null()]
        if any(not mask.true_count for mask in misfits):
            return kind
        if not misfits or categorical:
            continue
        stray = reduce(pc.and_, misfits)
        if not stray.true_count:
            return kind  # In a mix of spellings, which the reader will refuse.
        if _are_slips(stray, counts):
            examples = [cell[:80] for cell in distinct.filter(stray)[:3].to_pylist()]
            raise RulegenError(
                f"Column {reader.name!r} holds {kind}s, but also {listing(examples)}. Correct "
                f"that, or give {option('missing', repr(examples[0]))} if it means missing, or "
                f"{option('categorical', repr(reader.name))} if the column holds categories."
            )
    return "text"


def _are_slips(stray: Any, counts: Any) -> bool:
    """Whether the cells that do not fit are mistakes, rather than categories such as `3+`."""
    fitting_values = len(stray) - stray.true_count
    stray_rows, rows = pc.sum(counts.filter(stray)).as_py(), pc.sum(counts).as_py()
    if fitting_values > 10:
        return bool(stray.true_count <= 3 or stray_rows <= 0.05 * rows)
    return bool(stray_rows == 1 and fitting_values >= 4)


def without_filler(name: str, columns: dict[int, Any]) -> dict[int, Any]:
    """The columns without empty rows, or a last row of totals."""
    keep = None
    for column in columns.values():
        filled = column.is_valid()
        if column.type == pa.string():
            filled = pc.and_kleene(filled, pc.invert(pc.utf8_is_space(column)))
        keep = filled if keep is None else pc.or_(keep, filled)
        if pc.all(keep).as_py():
            break
    if keep is not None and (empty := len(keep) - pc.sum(keep, min_count=0).as_py()):
        logger.info(f"Skipped {plural(empty, 'empty row')} of {name}.")
        columns = {position: column.filter(keep) for position, column in columns.items()}
    first = next((c for c in columns.values() if len(c) > 2 and c[-1].is_valid), None)
    if first is not None and first.type == pa.string() and _ends_in_total(first):
        logger.warning(f"Left out the last row of {name}, which reads {first[-1].as_py()!r}.")
        return {position: column[:-1] for position, column in columns.items()}
    return columns


def _ends_in_total(column: Any) -> bool:
    word = column[-1].as_py().strip(" :").lower()
    is_total = word in ("total", "totals", "grand total")
    return is_total and pc.index(column, column[-1]).as_py() == len(column) - 1
