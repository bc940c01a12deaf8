"""Which leaf each row of a frame reaches."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from rulegen import jit
from rulegen.ir.tree import Tree
from rulegen.prediction import kernels
from rulegen.prediction.program import program_of
from rulegen.tables.columns import column_of

_BLOCK_ROWS = 8200
_LANES = 256


def leaves_of(tree: Tree, frame: pd.DataFrame) -> NDArray[np.int32]:
    """For each row, its leaf's position in `tree.nodes`."""
    leaves = np.zeros(len(frame), np.int32)
    if len(tree.nodes) == 1:
        return leaves
    program = program_of(tree)
    columns = [column_of(f.name, frame[f.name]) for f in program.features]
    tables = [
        None if c.categories is None else np.array([*(n.get(x, -1) for x in c.categories), np.nan])
        for c, n in zip(columns, program.numbering)
    ]
    route = jit.kernels(kernels, len(frame) * len(program.cuts).bit_length()).route
    block = np.empty((len(columns), _BLOCK_ROWS))
    rows, at = np.empty((2, _LANES), np.uint32)
    for start in range(0, len(frame), _BLOCK_ROWS):
        part = slice(start, start + _BLOCK_ROWS)
        for line, column, table in zip(block, columns, tables):
            values = column.values[part]
            line[: len(values)] = values if table is None else table.take(values)
        route(block.ravel(), _BLOCK_ROWS, program.cuts, program.links, rows, at, leaves[part])
    return leaves
