"""Which leaf each row of a frame reaches."""

import itertools
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from rulegen import jit
from rulegen.data.columns import Column, column_as, series_of
from rulegen.ir.derived import is_derived
from rulegen.ir.model import Model
from rulegen.ir.schema import Feature
from rulegen.runtime import kernels
from rulegen.runtime.kernels import BLOCK_ROWS
from rulegen.runtime.program import Numbering, Program, program_of

_LANES = 256
_LEAST_ROWS_A_THREAD = 50_000
# NumPy takes this many steps for one of the interpreter's, so files and small frames seldom wait
# for Numba. A process that holds a large frame will probably route again, and earn the wait back.
_NUMPY_SPEED = 400
_LARGE_FRAME = 100_000
_FEW_ROWS = 100

# A feature's values; for categories, their codes and the number that each code stands for.
_Input = tuple[NDArray[Any], NDArray[np.float64] | None]


def leaves_of(model: Model, frame: pd.DataFrame, threads: int = 1) -> NDArray[np.int32]:
    """For each row, its leaf's position in `model.tree.nodes`."""
    return np.array(model.tree.leaves, np.int32).take(leaf_ranks(model, frame, threads))


def answers_of(model: Model, frame: pd.DataFrame, dtype: type) -> NDArray[Any]:
    """Each row's answer from a single tree. A gap is None among objects, and NaN among floats."""
    answers: NDArray[Any] = np.array([node.answer for node in model.tree.leaf_nodes], dtype)
    return answers[leaf_ranks(model, frame, 1)]


def leaf_ranks(model: Model, frame: pd.DataFrame, threads: int) -> NDArray[np.intp]:
    """For each row, its leaf's position in `model.tree.leaves`."""
    if len(model.tree.nodes) == 1:
        return np.zeros(len(frame), np.intp)
    ranks: NDArray[np.intp] = leaf_ranks_by_tree(model, frame, threads)[0]
    return ranks


def leaf_ranks_by_tree(model: Model, frame: pd.DataFrame, threads: int = 1) -> NDArray[np.intp]:
    """For each of `model.all_trees` and each row, its leaf's position among all their leaves."""
    program = program_of(model)
    ranks = np.empty((len(program.roots), len(frame)), np.intp)
    chosen = kernels_for(program, len(frame))

    def route_block(block: NDArray[np.float64], rows: slice) -> None:
        route(chosen, program, program.roots, block, ranks[:, rows])

    for_each_block(program, frame, threads, route_block)
    return ranks


def kernels_for(program: Program, rows: int) -> Any:
    """The kernels, compiled if the job is large enough."""
    steps = rows * program.longest_paths
    is_large = rows * len(program.roots) >= _LARGE_FRAME
    return jit.kernels(kernels, steps if is_large else steps / _NUMPY_SPEED)


def route(
    chosen: Any,
    program: Program,
    roots: NDArray[np.intp],
    block: NDArray[np.float64],
    ranks: NDArray[np.intp],
) -> None:
    """Fill one line of `ranks` for each root."""
    job = block, program.cuts, program.links, program.n_leaves
    if chosen is kernels:
        found = np.ascontiguousarray(ranks)
        kernels.route_in_numpy(*job, roots, ranks.shape[1], found.ravel())
        if found is not ranks:
            ranks[:] = found
        return
    rows, at = np.empty((2, _LANES), np.uint32)
    for root, line in zip(roots.tolist(), ranks):
        chosen.route(*job, root, rows, at, line)


def for_each_block(
    program: Program,
    frame: pd.DataFrame,
    threads: int,
    work: Callable[[NDArray[np.float64], slice], None],
) -> None:
    """Call `work` with each block of the tested columns, and the frame's rows that it holds."""
    count = len(frame)
    threads = min(threads, count * len(program.roots) // _LEAST_ROWS_A_THREAD + 1)
    inputs = _inputs(program, frame, threads)

    def do_share(thread: int) -> None:
        # A leaf reads the first column, even if no tree tests one.
        block = np.empty((len(inputs), BLOCK_ROWS)) if inputs else np.zeros((1, BLOCK_ROWS))
        for start in range(thread * BLOCK_ROWS, count, threads * BLOCK_ROWS):
            _fill(block, inputs, start)
            work(block.ravel(), slice(start, min(count, start + BLOCK_ROWS)))

    jit.in_threads(do_share, range(threads), threads)


def inputs_of(model: Model, frame: pd.DataFrame) -> NDArray[np.float64]:
    """Every block of rows at once, for `kernels.child_of`."""
    inputs, starts = _inputs(program_of(model), frame, 1), range(0, len(frame), BLOCK_ROWS)
    blocks = np.empty((len(starts), len(inputs), BLOCK_ROWS))
    for block, start in zip(blocks, starts):
        _fill(block, inputs, start)
    return blocks.reshape(len(starts), -1)


def _fill(block: NDArray[np.float64], inputs: list[_Input], start: int) -> None:
    for line, (values, numbers) in zip(block, inputs):
        part = values[start : start + BLOCK_ROWS]
        line[: len(part)] = part if numbers is None else numbers.take(part)


def _inputs(program: Program, frame: pd.DataFrame, threads: int) -> list[_Input]:
    is_short = len(frame) <= _FEW_ROWS and len(program.roots) > 1
    if is_short and all(map(_is_plain_number, program.features)):
        # Several trees test most columns, and taking each in turn costs more than a few rows do.
        cells, places = frame.to_numpy(), dict(zip(frame.columns.tolist(), itertools.count()))
        if cells.dtype.kind in "iuf" and all(f.name in places for f in program.features):
            return [(cells[:, places[feature.name]], None) for feature in program.features]
    tested = zip(program.features, program.numbering)
    return jit.in_threads(lambda pair: _input(frame, *pair), tested, threads)


def _is_plain_number(feature: Feature) -> bool:
    return feature.kind == "number" and not feature.is_cleaned


def _input(frame: pd.DataFrame, feature: Feature, numbering: Numbering) -> _Input:
    if is_derived(feature):
        return _numbered(column_as(feature, frame), numbering)
    series = series_of(frame, feature.name)
    plain_numbers = isinstance(series.dtype, np.dtype) and series.dtype.kind in "iuf"
    if plain_numbers and _is_plain_number(feature):
        return series.to_numpy(), None
    if feature.kind == "text" and not (numbering or feature.is_cleaned):
        # The rules only ask whether it is missing, so they cannot have known its type.
        return np.where(series.isna(), np.nan, 0.0), None
    return _numbered(column_as(feature, frame), numbering)


def _numbered(column: Column, numbering: Numbering) -> _Input:
    if column.categories is None:
        return column.values, None
    return column.values, np.array([*(numbering.get(x, -1) for x in column.categories), np.nan])
