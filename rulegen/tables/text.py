"""Small operations on Arrow arrays of text."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

Cells = Any  # An Arrow array of text, in which null is an empty cell.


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


def layout_of(cells: Cells) -> tuple[NDArray[Any], NDArray[np.uint8]]:
    """Where each cell starts and the last one ends, and the bytes that these offsets point into."""
    _, offsets, content = cells.buffers()
    width = np.int64 if cells.type == pa.large_string() else np.int32
    starts = np.frombuffer(offsets, width, cells.offset + len(cells) + 1)[cells.offset :]
    return starts, np.frombuffer(content or b"", np.uint8)
