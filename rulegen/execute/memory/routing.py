"""Which leaf each row of a frame reaches."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from rulegen import jit
from rulegen.data.columns import Column, column_as, series_for
from rulegen.execute.memory import kernels
from rulegen.execute.memory.kernels import BLOCK_ROWS
from rulegen.execute.memory.tree_program import Numbering, Program, program_of
from rulegen.ir.cache import is_cached
from rulegen.ir.derived import is_derived
from rulegen.ir.model import Model
from rulegen.ir.schema import Feature

# Rows times trees, at most, in one call of `route`, which in NumPy needs several such arrays.
MOST_RANKS = 2**15

_LANES = 256
_LEAST_ROWS_A_THREAD = 50_000
# NumPy takes this many steps for one of the interpreter's, so files and small frames seldom wait
# for Numba. Each of its passes also costs as much as a number of rows.
_NUMPY_SPEED = 400
_NUMPY_OVERHEAD = 1_000
_LARGE_FRAME = 100_000
_FEW_ROWS, _FEW_CELLS, _FEW_STEPS = 200, 20_000, 2_000
# Float64 values in one line of the processor's cache, and in a part of a matrix that stays there.
_CACHE_LINE, _CACHED_CELLS = 8, 80_000

# A feature's values; for categories, their codes and the number that each code stands for.
_Input = tuple[NDArray[Any], NDArray[np.float64] | None]
_Work = Callable[[NDArray[np.float64], slice], None]


@dataclass
class Numbers:
    """Rows that need no reading: a line of numbers for each of the `features`.

    A few rows come as one block. `matrix` is the array that holds the lines, at `positions`, if it
    can be routed where it is.
    """

    features: tuple[Feature, ...]
    lines: list[NDArray[Any]] | NDArray[np.float64]
    count: int
    matrix: NDArray[Any] | None = None
    positions: Sequence[int] = ()

    def __len__(self) -> int:
        return self.count

    def only(self, features: tuple[Feature, ...]) -> "Numbers":
        """The lines of these features, in their order."""
        if features is self.features or features == self.features:
            return self
        places = {feature.name: at for at, feature in enumerate(self.features)}
        kept = [places[feature.name] for feature in features]
        return Numbers(features, [self.lines[at] for at in kept], self.count)


Rows = pd.DataFrame | Numbers


def number_positions(model: Model, names: Sequence[Any]) -> NDArray[np.intp] | None:
    """Where the tested columns are, if each has one name and is tested as a plain number."""
    features, places = model.used_features, dict(zip(names, range(len(names))))
    positions = [places.get(each.name, -1) if _is_plain_number(each) else -1 for each in features]
    if min(positions, default=-1) < 0 or len(places) < len(names):
        return None
    return np.array(positions)


def numbers_in(model: Model, table: Any, positions: NDArray[np.intp]) -> Numbers | None:
    """The columns of a frame or a matrix at `number_positions`, if they hold plain numbers."""
    features, width = model.used_features, table.shape[1]
    count, is_frame = len(table), isinstance(table, pd.DataFrame)
    # Taking each column from pandas in turn costs more than copying a few rows.
    if 0 < count <= BLOCK_ROWS and count * width <= _FEW_CELLS:
        cells = table.to_numpy() if is_frame else table
        if _holds_numbers(cells):
            return Numbers(
                features, np.ascontiguousarray(cells.T.take(positions, 0), np.float64), count
            )
    columns = [table[table.columns[at]] if is_frame else table[:, at] for at in positions]
    if not all(map(_holds_numbers, columns)):
        return None
    lines = [each.to_numpy() for each in columns] if is_frame else columns
    return Numbers(features, lines, count, *_in_one_matrix(lines))


def _in_one_matrix(lines: list[NDArray[Any]]) -> tuple[NDArray[Any] | None, list[int]]:
    """The matrix of floats whose columns these lines are, if enough of it is read; and where."""
    first, whole = lines[0], lines[0].base
    if not (isinstance(whole, np.ndarray) and whole.ndim == 2 and whole.flags.forc and len(first)):
        return None, []
    matrix = whole if whole.strides[:1] == first.strides else whole.T
    step, start = matrix.strides[1], matrix.ctypes.data
    places = [(line.ctypes.data - start) // step for line in lines]
    is_usable = (
        matrix.dtype in (np.float32, np.float64)
        and matrix.size < 2**31
        and matrix.shape[1] <= _CACHE_LINE * len(lines)
        and all(
            0 <= at < matrix.shape[1] and _layout(line) == _layout(matrix[:, at])
            for at, line in zip(places, lines)
        )
    )
    return (matrix, places) if is_usable else (None, [])


def _layout(line: NDArray[Any]) -> object:
    return line.ctypes.data, line.shape, line.strides, line.dtype


def _holds_numbers(values: Any) -> bool:
    return isinstance(dtype := values.dtype, np.dtype) and dtype.kind in "iuf"


def leaves_of(model: Model, frame: pd.DataFrame, threads: int = 1) -> NDArray[np.int32]:
    """For each row, its leaf's position in `model.trees[0].nodes`."""
    return np.array(model.trees[0].leaves, np.int32).take(leaf_ranks(model, frame, threads))


def answers_of(model: Model, frame: pd.DataFrame, dtype: type) -> NDArray[Any]:
    """Each row's answer from a single tree. A gap is None among objects, and NaN among floats."""
    answers: NDArray[Any] = np.array(model.trees[0].leaf_answers, dtype)
    return answers[leaf_ranks(model, frame, 1)]


def leaf_ranks(model: Model, frame: Rows, threads: int) -> NDArray[np.intp]:
    """For each row, its leaf's position in `model.trees[0].leaves`."""
    if not model.trees[0].tested:
        return np.zeros(len(frame), np.intp)
    ranks: NDArray[np.intp] = leaf_ranks_by_tree(model, frame, threads)[0]
    return ranks


def leaf_ranks_by_tree(model: Model, frame: Rows, threads: int = 1) -> NDArray[np.intp]:
    """For each of `model.all_trees` and each row, its leaf's position among all their leaves."""
    program = program_of(model)
    ranks = np.empty((len(program.roots), len(frame)), np.intp)
    chosen = kernels_for(program, len(frame))
    frame = frame.only(program.features) if isinstance(frame, Numbers) else frame
    matrix = frame.matrix if isinstance(frame, Numbers) else None
    if matrix is not None and matrix.flags.f_contiguous and len(program.cuts) > _FEW_STEPS:
        matrix = None  # A deep tree reads its columns so often that copying them pays.
    if isinstance(frame, Numbers) and matrix is not None:
        program = program.reading(frame.positions)

    def route_block(block: NDArray[np.float64], rows: slice) -> None:
        if (part := ranks[:, rows]).flags.c_contiguous and part.size <= MOST_RANKS:
            route(chosen, program, program.roots, block, part)
            return
        for tree in range(len(part)):
            route(chosen, program, program.roots[tree : tree + 1], block, part[tree : tree + 1])

    if matrix is None:
        for_each_block(program, frame, threads, route_block)
    else:
        _for_each_part(matrix, _threads_for(program, len(frame), threads), route_block)
    return ranks


def _for_each_part(matrix: NDArray[Any], threads: int, work: _Work) -> None:
    """As `for_each_block`, without copying the columns out of the matrix."""
    by_row = matrix.flags.c_contiguous
    size = _CACHED_CELLS // matrix.shape[1] + 1 if by_row else BLOCK_ROWS

    def do_part(start: int) -> None:
        part = matrix[start : start + size]
        if by_row:  # Reading it in order is the quickest way into the cache.
            part.ravel()[::_CACHE_LINE].max()
        work(part.T, slice(start, start + len(part)))

    jit.in_threads(do_part, range(0, len(matrix), size), threads)


def _threads_for(program: Program, rows: int, most: int) -> int:
    return min(most, rows * len(program.roots) // _LEAST_ROWS_A_THREAD + 1)


def kernels_for(program: Program, rows: int) -> Any:
    """The kernels, compiled once the work so far would have paid for that."""
    if (chosen := jit.kernels(kernels, 0)) is not kernels:
        return chosen
    overhead = _NUMPY_OVERHEAD / len(program.roots)
    return jit.kernels(kernels, (rows + overhead) * program.total_depth / _NUMPY_SPEED)


def expect_more(model: Model, rows: int) -> None:
    """Compile sooner for a program that predicts a large frame, or with one model again.

    It will probably go on, and earn back the wait for Numba.
    """
    if rows >= _LARGE_FRAME or is_cached(program_of, model):
        kernels_for(program_of(model), rows * _NUMPY_SPEED)


def route(
    chosen: Any,
    program: Program,
    roots: NDArray[np.intp],
    block: NDArray[np.float64],
    ranks: NDArray[np.intp],
) -> None:
    """Fill one line of `ranks`, which is contiguous, for each root."""
    strides = block.strides[0] // block.itemsize, block.strides[1] // block.itemsize
    if block.flags.forc:
        cells = block.ravel("K")
    else:
        # From the block's first cell to its last, in the matrix that it is part of.
        span = (len(block) - 1) * strides[0] + (block.shape[1] - 1) * strides[1] + 1
        cells = np.lib.stride_tricks.as_strided(block, (span,), (block.itemsize,))
    job = cells, strides, program.cuts, program.links, program.n_leaves, roots
    if chosen is kernels:
        kernels.route_in_numpy(*job, ranks.ravel())
    else:
        chosen.route(*job, np.empty(_LANES, np.int64), np.empty(_LANES, np.uint32), ranks.ravel())


def for_each_block(program: Program, frame: Rows, threads: int, work: _Work) -> None:
    """Call `work` with each block, which has a line for each tested column, and with its rows."""
    count = len(frame)
    frame = frame.only(program.features) if isinstance(frame, Numbers) else frame
    if isinstance(frame, Numbers) and isinstance(frame.lines, np.ndarray):
        work(frame.lines, slice(0, count))
        return
    threads = _threads_for(program, count, threads)
    inputs = _inputs(program, frame, threads)

    def do_share(thread: int) -> None:
        # A leaf reads the first column, even if no tree tests one.
        shape = len(inputs) or 1, min(count, BLOCK_ROWS)
        block = np.empty(shape) if inputs else np.zeros(shape)
        for start in range(thread * BLOCK_ROWS, count, threads * BLOCK_ROWS):
            _fill(block, inputs, start)
            work(block, slice(start, min(count, start + BLOCK_ROWS)))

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


def _inputs(program: Program, frame: Rows, threads: int) -> list[_Input]:
    if isinstance(frame, Numbers):
        return [(line, None) for line in frame.lines]
    tested = zip(program.features, program.numbering)
    return jit.in_threads(lambda pair: _input(frame, *pair), tested, threads)


def _is_plain_number(feature: Feature) -> bool:
    return feature.kind == "number" and feature.expr is None and not feature.nan_in_frames


def _input(frame: pd.DataFrame, feature: Feature, numbering: Numbering) -> _Input:
    if is_derived(feature):
        return _numbered(column_as(feature, frame), numbering)
    series = series_for(frame, feature)
    if _holds_numbers(series) and _is_plain_number(feature):
        return series.to_numpy(), None
    # Coding a column has a fixed cost that is far above that of looking up a few cells.
    is_short_text = len(series) <= _FEW_ROWS and feature.kind == "text" and not feature.is_cleaned
    if is_short_text and {str}.issuperset(map(type, cells := series.tolist())):
        return np.array([numbering.get(cell, -1) for cell in cells]), None
    if feature.kind == "text" and not (numbering or feature.is_cleaned):
        # The rules only ask whether it is missing, so they cannot have known its type.
        return np.where(series.isna(), np.nan, 0.0), None
    return _numbered(column_as(feature, frame), numbering)


def _numbered(column: Column, numbering: Numbering) -> _Input:
    if column.categories is None:
        return column.values, None
    return column.values, np.array([*(numbering.get(x, -1) for x in column.categories), np.nan])
