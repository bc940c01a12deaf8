"""Which leaf each row of a frame reaches."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from rulegen import jit
from rulegen.ir.schema import Feature
from rulegen.ir.tree import Tree
from rulegen.prediction import kernels
from rulegen.prediction.program import BLOCK_ROWS, Numbering, program_of
from rulegen.tables.features import column_as, series_of

_LANES = 256
_LEAST_ROWS_A_THREAD = 50_000


def leaves_of(tree: Tree, frame: pd.DataFrame, threads: int = 1) -> NDArray[np.int32]:
    """For each row, its leaf's position in `tree.nodes`."""
    return np.array(tree.leaves, np.int32).take(leaf_ranks(tree, frame, threads))


def leaf_ranks(tree: Tree, frame: pd.DataFrame, threads: int) -> NDArray[np.intp]:
    """For each row, its leaf's position in `tree.leaves`."""
    ranks = np.zeros(len(frame), np.intp)
    if len(tree.nodes) == 1:
        return ranks
    program = program_of(tree)
    threads = min(threads, len(frame) // _LEAST_ROWS_A_THREAD + 1)
    tested = zip(program.features, program.numbering)
    inputs = jit.in_threads(lambda pair: _input(frame, *pair), tested, threads)
    route = jit.kernels(kernels, len(frame) * program.longest_path).route

    def route_share(thread: int) -> None:
        block = np.empty((len(inputs), BLOCK_ROWS))
        rows, at = np.empty((2, _LANES), np.uint32)
        for start in range(thread * BLOCK_ROWS, len(ranks), threads * BLOCK_ROWS):
            part = slice(start, start + BLOCK_ROWS)
            found = ranks[part]
            for line, (values, numbers) in zip(block[:, : len(found)], inputs):
                line[:] = values[part] if numbers is None else numbers.take(values[part])
            route(block.ravel(), program.cuts, program.links, len(tree.leaves), rows, at, found)

    jit.in_threads(route_share, range(threads), threads)
    return ranks


def _input(
    frame: pd.DataFrame, feature: Feature, numbering: Numbering
) -> tuple[NDArray[Any], NDArray[np.float64] | None]:
    """A feature's values; for categories, their codes and the number that each code stands for."""
    series = series_of(frame, feature.name)
    if (
        feature.kind == "number"
        and isinstance(series.dtype, np.dtype)
        and series.dtype.kind in "iuf"
    ):
        return series.to_numpy(), None
    if feature.kind == "text" and not numbering:
        # The rules only ask whether it is missing, so they cannot have known its type.
        return np.where(series.isna(), np.nan, 0.0), None
    column = column_as(feature, frame)
    if column.categories is None:
        return column.values, None
    return column.values, np.array([*(numbering.get(x, -1) for x in column.categories), np.nan])
