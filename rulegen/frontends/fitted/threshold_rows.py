"""Rows made from a model's own thresholds, on which to compare it with its library."""

import random
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from rulegen.frontends.fitted.ensemble import Conditions, Ensemble
from rulegen.frontends.fitted.folding import DerivedColumn, Floats, RawTable
from rulegen.ir.conditions import In
from rulegen.ir.values import NumberSet, before

ROWS = 200
# In the second half of the rows, the share of cells that are missing or never seen.
_ODD_SHARE = 0.15
# A logarithm may round either way on a threshold, so scaled numbers keep this far from theirs.
_CLEARANCE = 1e-5
# The libraries refuse numbers that overflow float32.
_LARGEST = 1e37
# Whether a smaller number counts as zero depends on the processor, and on how rows are stored.
_SMALLEST = 1e-30


def threshold_rows(
    ensembles: Sequence[Ensemble],
    conditions: Sequence[Conditions],
    folded: Sequence[Sequence[DerivedColumn]],
    raw: RawTable,
) -> Iterator[pd.DataFrame]:
    """Frames with ever fewer odd values, since many models raise an error on those."""
    listed = {name: known for name in raw.names if (known := _categories(raw, name))}
    walked = _walk(ensembles, conditions, listed)
    scaled = defaultdict(list)
    for column in chain.from_iterable(folded):
        if column.scalings:
            scaled[column.source].append(column)
    generator = np.random.default_rng(0)
    plain, missing, new = {}, {}, {}
    for source, name in enumerate(raw.names):
        cells, kind = walked[name], raw.kinds.get(name, "number")
        # Every step takes the number 1, so that fills a column which no walk has tested.
        pool = listed.get(name) or [*cells.values()] or [1]
        values = np.array(pool, object if kind == "text" or name in raw.objects else None)
        values = values[generator.integers(len(values), size=ROWS)]
        values[[*cells]] = [*cells.values()]
        if name not in listed and source in scaled:
            values = _clear_of_rounding(values, scaled[source], generator)
        if kind == "number" and values.dtype != object:
            values = values.astype(raw.narrow.get(name, values.dtype))
        plain[name] = values
        draws = np.where(np.arange(ROWS) < ROWS // 2, 1, generator.random(ROWS)) / _ODD_SHARE
        if name not in listed and cells:
            missing[name] = np.where(draws < 1, np.nan, values)
        elif name in listed and kind != "boolean" and name not in raw.strict:
            unseen = max(pool) + ("?" if kind == "text" else 1)
            blank: Any = None if name in raw.missing_as_none else np.nan
            new[name] = np.where(draws < 0.5, blank, np.where(draws < 1, unseen, values))
    for odd in [missing | new] * bool(new) + [missing] * bool(missing) + [{}]:
        yield pd.DataFrame({name: _as_cells(each) for name, each in (plain | odd).items()})


def _as_cells(values: NDArray[Any]) -> Any:
    """pandas would turn None among text into NaN, which an encoder tells from it."""
    return pd.Series(values, dtype=object) if values.dtype == object else values


def _categories(raw: RawTable, name: str) -> list[Any]:
    """The values that the column may hold; none for a quantity."""
    kind, seen = raw.kinds.get(name), raw.seen.get(name, ())
    if kind == "boolean":
        return [False, True]
    known = [value for value in seen if isinstance(value, str) == (kind == "text")]
    return known or ["a"] * (kind == "text")


def _walk(
    ensembles: Sequence[Ensemble], conditions: Sequence[Conditions], listed: dict[str, list[Any]]
) -> dict[str, dict[int, Any]]:
    """Each row goes down one tree, taking a value just on one side of each test that it meets.

    It gives the cells that were set, by column and row.
    """
    trees = [(tree, found) for each, found in zip(ensembles, conditions) for tree in each.trees]
    cells: dict[str, dict[int, Any]] = defaultdict(dict)
    draw = random.Random(0).random
    for row in range(ROWS if trees else 0):
        (tree, found), node = trees[int(draw() * len(trees))], 0
        while tree.tests[node]:
            [test] = found[tree.tests[node]]
            assert isinstance(test, In)
            name, values, goes_left = test.feature, test.values, draw() < 0.5
            if known := listed.get(name):
                value = cells[name].setdefault(row, known[int(draw() * len(known))])
                goes_left = values.has(value)
            elif isinstance(values, NumberSet) and values.cuts:
                cut = values.cuts[int(draw() * len(values.cuts))]
                value = before(cut) if goes_left else cut
                if abs(cut) < _SMALLEST:
                    value = (int(draw() * 3) - 1) * _SMALLEST
                if abs(cut) < _LARGEST:
                    cells[name][row], goes_left = value, values.has(value)
            node = tree.left[node] if goes_left else tree.right[node]
    return cells


def _clear_of_rounding(
    values: Floats, columns: Sequence[DerivedColumn], generator: np.random.Generator
) -> Floats:
    """The numbers moved a little, and without those that a step would make infinite or NaN."""
    values = values * (1 + _CLEARANCE * generator.choice([-1, 1], len(values)))
    usable = np.ones(len(values), bool)
    with np.errstate(all="ignore"):
        for column in columns:
            numbers = values
            for scaling in column.scalings:
                numbers = scaling(numbers)
                usable &= abs(numbers) < _LARGEST
    return np.where(usable, values, values[usable.argmax()] if usable.any() else 1.0)
