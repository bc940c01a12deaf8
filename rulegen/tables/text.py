"""Small operations on Arrow arrays of text."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

Cells = Any  # An Arrow array of text, in which null is an empty cell.

# At most 15 digits, which is what both a float and a spreadsheet keep.
_SHORT_DECIMAL = "|".join(
    rf"-?(0|[1-9]\d{{0,{whole - 1}}})(\.\d{{1,{15 - whole}}})?" for whole in range(1, 15)
)
_PLAIN = (
    (r"0|-?[1-9]\d{0,14}", pa.int64()),
    (_SHORT_DECIMAL, pa.float64()),
    (r"\d{4}-\d\d-\d\d", pa.date32()),
    (r"\d{4}-\d\d-\d\d([ T]\d\d:\d\d:\d\d)?", pa.timestamp("us")),
    (r"(?i)true|false", pa.bool_()),
)


def among(cells: Cells, texts: Sequence[str]) -> Any:
    return pc.is_in(cells, pa.array(texts, cells.type))


def without(cells: Cells, texts: Sequence[str]) -> Cells:
    found = among(cells, texts)
    return pc.if_else(found, None, cells) if found.true_count else cells


def recoded(coded: Any, texts: Cells) -> Any:
    """A dictionary array with these texts, which may repeat or be null, for its entries."""
    distinct = texts.dictionary_encode()
    return pa.DictionaryArray.from_arrays(distinct.indices.take(coded.indices), distinct.dictionary)


def folded(cells: Cells) -> Cells:
    """The cells without differences of case, or of how accents are encoded."""
    return pc.utf8_lower(pc.utf8_normalize(cells, "NFKD"))


def respelled(text: Cells, spellings: Cells) -> Cells:
    """Each cell that is not one of the spellings, as the first of them that differs by case."""
    exact, near = pc.index_in(text, spellings), pc.index_in(folded(text), folded(spellings))
    return pc.coalesce(spellings.take(pc.coalesce(exact, near)), text)


def one_array(text: Any) -> Any:
    if isinstance(text, pa.ChunkedArray):
        return text.cast(pa.large_string()).combine_chunks()
    return text


def cast_or_none(cells: Cells, to: Any) -> Any:
    """Arrow's own reading of the cells, which is fast, or None if it refuses one."""
    try:
        # A refusal is slow in proportion to the cells refused, so try a few first.
        cells[:32].cast(to)
        return cells.cast(to)
    except pa.ArrowInvalid:
        return None


def as_text(column: Any) -> Cells:
    """A column of any type, as a text file spells it."""
    text = pa.large_string()
    if column.type == pa.bool_():
        return pc.if_else(column, "True", "False").cast(text)
    try:
        return column.cast(text)
    except (pa.ArrowNotImplementedError, pa.ArrowInvalid):
        return pa.array([None if cell is None else str(cell) for cell in column.to_pylist()], text)


def plain_values(cells: Cells) -> Any:
    """The cells as numbers, dates or booleans, if all are plainly such and nothing would be lost.

    Otherwise they stay text: 01234, +15550100, 1.1 beside 1.10, or an id of 16 digits.
    """
    distinct = cells.unique().drop_null()
    for pattern, to in _PLAIN:
        if len(distinct) and pc.all(pc.match_substring_regex(distinct, f"^({pattern})$")).as_py():
            values = cast_or_none(distinct, to)
            if values is not None and len(values.unique()) == len(distinct):
                return cells.cast(to)
    return cells


def bytes_of(cells: Cells) -> memoryview:
    """The cells' bytes end to end, as Arrow already holds them."""
    starts, content = layout_of(cells)
    return content[starts[0] : starts[-1]].data


def layout_of(cells: Cells) -> tuple[NDArray[Any], NDArray[np.uint8]]:
    """Where each cell starts and the last one ends, and the bytes that these offsets point into."""
    _, offsets, content = cells.buffers()
    width = np.int64 if cells.type == pa.large_string() else np.int32
    starts = np.frombuffer(offsets, width, cells.offset + len(cells) + 1)[cells.offset :]
    return starts, np.frombuffer(content or b"", np.uint8)
