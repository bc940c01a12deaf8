"""Which leaf each row of a frame reaches."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, cast

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from rulegen import jit
from rulegen.data.columns import Column, column_as, series_for
from rulegen.execute.memory import kernels
from rulegen.execute.memory.kernels import BLOCK_ROWS, CACHE_LINE, SWEEP_ROWS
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
# So many cells stay in the second-level cache, and in the third.
_TILE_CELLS, _BLOCK_CELLS = 2**15, 2**19

# A feature's values; for categories, their codes and the number that each code stands for.
_Input = tuple[NDArray[Any], NDArray[np.float64] | None]
_Work = Callable[[NDArray[np.float64], slice], None]


@dataclass(slots=True)
class Numbers:
    """Rows that need no reading. `lines` has the numbers of each of `features`, at `positions`.

    It is a transposed matrix, or else has a frame's columns one by one.
    """

    features: tuple[Feature, ...]
    lines: NDArray[Any] | dict[int, NDArray[Any]]
    positions: NDArray[np.intp]
    count: int

    def __len__(self) -> int:
        return self.count

    def places(self, features: tuple[Feature, ...]) -> NDArray[np.intp]:
        """The positions of these features."""
        if features is self.features or features == self.features:
            return self.positions
        places = {feature.name: at for at, feature in enumerate(self.features)}
        return self.positions[[places[feature.name] for feature in features]]


@dataclass
class ReadOnce:
    """A frame that will be routed again. It keeps the columns that took work to read."""

    frame: pd.DataFrame
    columns: dict[Feature, Column] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.frame)

    def column(self, feature: Feature) -> Column:
        if feature not in self.columns:
            self.columns[feature] = column_as(feature, self.frame)
        return self.columns[feature]


Rows = pd.DataFrame | Numbers | ReadOnce


def number_positions(model: Model, names: Sequence[Any]) -> NDArray[np.intp] | None:
    """Where the tested columns are, if each has one name and is tested as a plain number."""
    features, places = model.used_features, dict(zip(names, range(len(names))))
    positions = [places.get(each.name, -1) if _is_plain_number(each) else -1 for each in features]
    if min(positions, default=-1) < 0 or len(places) < len(names):
        return None
    return np.array(positions)


def numbers_in(model: Model, table: Any, positions: NDArray[np.intp]) -> Numbers | None:
    """The columns of a frame or a matrix at `number_positions`, if they hold plain numbers."""
    features, count = model.used_features, len(table)
    if isinstance(table, np.ndarray):
        return Numbers(features, table.T, positions, count) if _holds_numbers(table) else None
    names, lines = table.columns.tolist(), {}
    # Taking each column from pandas in turn costs more than copying a few rows.
    if count * len(names) <= _FEW_CELLS and _holds_numbers(cells := table.to_numpy()):
        return Numbers(features, cells.T, positions, count)
    for at in positions.tolist():
        if not _holds_numbers(column := table[names[at]]):
            return None
        lines[at] = line = column.to_numpy()
        # A frame that pandas keeps in one matrix gives that without a copy.
        is_matrix = len(lines) == 1 and np.shape(line.base) in (table.shape, table.shape[::-1])
        if is_matrix and _holds_numbers(cells := table.to_numpy()):
            return Numbers(features, cells.T, positions, count)
    return Numbers(features, lines, positions, count)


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
    if isinstance(frame, Numbers) and len(ranks) == 1 and _can_be_routed_in_place(frame):
        lines, program = cast(Any, frame.lines), program.reading(frame.places(program.features))
        threads = _threads_for(program, len(frame), threads)
        size = MOST_RANKS if chosen is kernels or threads > 1 else len(frame)
        # Where columns lie apart, a shallow tree reads too little for reading ahead to pay.
        ahead = 1 if lines.flags.f_contiguous else len(lines) * (len(program.cuts) > _FEW_STEPS)

        def route_part(start: int) -> None:
            rows = np.s_[:, start : start + size]
            route(chosen, program, program.roots, lines[rows], ranks[rows], ahead)

        jit.in_threads(route_part, range(0, len(frame), size), threads)
        return ranks

    def route_block(block: NDArray[np.float64], rows: slice) -> None:
        if (part := ranks[:, rows]).flags.c_contiguous and part.size <= MOST_RANKS:
            route(chosen, program, program.roots, block, part)
            return
        for tree in range(len(part)):
            route(chosen, program, program.roots[tree : tree + 1], block, part[tree : tree + 1])

    for_each_block(program, frame, threads, route_block)
    return ranks


def _can_be_routed_in_place(rows: Numbers) -> bool:
    """It pays for a large matrix of floats, if enough of it is read."""
    lines = rows.lines
    return (
        isinstance(lines, np.ndarray)
        and _FEW_CELLS < lines.size < 2**31
        and lines.dtype in (np.float32, np.float64)
        and lines.flags.forc
        and len(lines) <= CACHE_LINE * len(rows.positions)
    )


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
    read_ahead: int = 0,
) -> None:
    """Fill one line of `ranks`, which is contiguous, for each root."""
    strides = block.strides[0] // block.itemsize, block.strides[1] // block.itemsize
    if block.flags.forc:
        cells = block.ravel("K")
    else:
        # From the block's first cell to its last, in the matrix that it is part of.
        span = (len(block) - 1) * strides[0] + (block.shape[1] - 1) * strides[1] + 1
        cells = np.lib.stride_tricks.as_strided(block, (span,), (block.itemsize,))
    job = cells, strides, program.cuts, program.links, program.n_leaves, roots, ranks.ravel()
    if chosen is kernels:
        kernels.route_in_numpy(*job)
    else:
        chosen.route(*job, program.turns, read_ahead, np.empty((3, _LANES), np.uint32))


def for_each_block(program: Program, frame: Rows, threads: int, work: _Work) -> None:
    """Call `work` with each block, which has a line for each tested column, and with its rows."""
    count, width = len(frame), len(program.features)
    if isinstance(frame, Numbers) and isinstance(frame.lines, np.ndarray) and width:
        lines, places = frame.lines, frame.places(program.features)
        if 0 < lines.size <= _FEW_CELLS:
            work(np.ascontiguousarray(lines.take(places, 0), np.float64), slice(0, count))
            return
        fill = partial(_fill_from_matrix, lines, places)
    else:
        fill = partial(_fill, _inputs(program, frame, _threads_for(program, count, threads)))
    threads = _threads_for(program, count, threads)
    # Not a power of two, or the columns would collide in the cache.
    size = min(count or 1, (_BLOCK_CELLS // max(width, 16) // SWEEP_ROWS or 1) * SWEEP_ROWS - 16)

    def do_share(thread: int) -> None:
        # A leaf reads the first column, even if no tree tests one.
        block = np.empty((width, size)) if width else np.zeros((1, size))
        for start in range(thread * size, count, threads * size):
            fill(block, start)
            work(block, slice(start, min(count, start + size)))

    jit.in_threads(do_share, range(threads), threads)


def inputs_of(model: Model, frame: pd.DataFrame) -> NDArray[np.float64]:
    """Every block of rows at once, for `kernels.child_of`."""
    inputs, starts = _inputs(program_of(model), frame, 1), range(0, len(frame), BLOCK_ROWS)
    blocks = np.empty((len(starts), len(inputs), BLOCK_ROWS))
    for block, start in zip(blocks, starts):
        _fill(inputs, block, start)
    return blocks.reshape(len(starts), -1)


def _fill(inputs: list[_Input], block: NDArray[np.float64], start: int) -> None:
    for line, (values, numbers) in zip(block, inputs):
        part = values[start : start + len(line)]
        line[: len(part)] = part if numbers is None else numbers.take(part)


def _fill_from_matrix(
    lines: NDArray[Any], places: NDArray[np.intp], block: NDArray[np.float64], start: int
) -> None:
    """A few rows at a time, since taking each column in turn would pass over all of them again."""
    part, size = lines[:, start : start + block.shape[1]], _TILE_CELLS // len(places) + 1
    for first in range(0, part.shape[1], size):
        tile = part[places, first : first + size]
        block[:, first : first + tile.shape[1]] = tile


def _inputs(program: Program, frame: Rows, threads: int) -> list[_Input]:
    if isinstance(frame, Numbers):
        return [(frame.lines[at], None) for at in frame.places(program.features).tolist()]
    rows = frame if isinstance(frame, ReadOnce) else ReadOnce(frame)
    tested = zip(program.features, program.numbering)
    return jit.in_threads(lambda pair: _input(rows, *pair), tested, threads)


def _is_plain_number(feature: Feature) -> bool:
    return feature.kind == "number" and feature.expr is None and not feature.nan_in_frames


def _input(rows: ReadOnce, feature: Feature, numbering: Numbering) -> _Input:
    if is_derived(feature):
        return _numbered(rows.column(feature), numbering)
    series = series_for(rows.frame, feature)
    if _holds_numbers(series) and _is_plain_number(feature):
        return series.to_numpy(), None
    # Coding a column has a fixed cost that is far above that of looking up a few cells.
    is_short_text = len(series) <= _FEW_ROWS and feature.kind == "text" and not feature.is_cleaned
    if is_short_text and {str}.issuperset(map(type, cells := series.tolist())):
        return np.array([numbering.get(cell, -1) for cell in cells]), None
    if feature.kind == "text" and not (numbering or feature.is_cleaned):
        # The rules only ask whether it is missing, so they cannot have known its type.
        return np.where(series.isna(), np.nan, 0.0), None
    return _numbered(rows.column(feature), numbering)


def _numbered(column: Column, numbering: Numbering) -> _Input:
    if column.categories is None:
        return column.values, None
    return column.values, np.array([*(numbering.get(x, -1) for x in column.categories), np.nan])
