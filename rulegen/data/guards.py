"""Guard rails: columns that would make rules look better than they are.

Each check tries a few rows first, which clears nearly every column at no cost.
"""

import logging
import math
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rulegen.data.columns import Column
from rulegen.data.labels import MOST_COUNTED
from rulegen.errors import RulegenError, listing, option
from rulegen.ir.origin import LeftOut

# With fewer rows, chance alone would trip a check.
LEAST_ROWS = 10
_PROBED_ROWS = 512
_MANY_CATEGORIES = 50
_LEAST_ROWS_A_CATEGORY = 5
_MOST_AGGREGATED_ROWS = 100_000
_MOST_GRID_VALUES = 12
_LEAST_MEAN_COUNT = 5
_NUMBER_LIKE = re.compile(r"(?!0\d)\W{0,2}\d[\d.,]*\s?[^\w\s]{0,2}")

logger = logging.getLogger("rulegen")


def reason_to_leave_out(rows: int, present: int, distinct: int) -> str | None:
    """For a column of text, from the counts of its values."""
    if distinct == present > max(2, rows / 2):
        return "its text is different on every row"
    return None


def leave_out(name: str, reason: str, can_keep: bool = True) -> LeftOut:
    remedy = f" {option('categorical', repr(name))} keeps it." if can_keep else ""
    logger.warning(f"Left out {name!r}: {reason}.{remedy}")
    return LeftOut(name, reason)


class Labels:
    """Class codes, or floats for regression, to check columns against."""

    def __init__(self, labels: NDArray[Any]) -> None:
        like_first = labels == labels[0]
        groups = np.flatnonzero(like_first), np.flatnonzero(~like_first)
        # A few rows from all over the table, with more than one label however rare the others are.
        self.probe = np.concatenate([rows[:: len(rows) // _PROBED_ROWS + 1] for rows in groups])
        self.labels, self.probed, self.vary = labels, labels[self.probe], len(groups[1]) > 0

    def point_out(self, column: Column) -> None:
        """Warn of what is probably a mistake."""
        if len(self.labels) >= LEAST_ROWS and _counts_rows(column):
            warn_of_counter(column.name)
        elif len(self.labels) >= LEAST_ROWS and self.vary and self._given_away_by(column):
            warn_of_leak(column.name)

    def _given_away_by(self, column: Column) -> bool:
        values, ordered = column.values, column.categories is None
        return _decides(values[self.probe], self.probed, ordered) and _decides(
            values, self.labels, ordered
        )


def point_out_free_text(name: str, present: int, distinct: int) -> None:
    """For a column of text, from the counts of its values."""
    if distinct >= _MANY_CATEGORIES and present < _LEAST_ROWS_A_CATEGORY * distinct:
        logger.warning(
            f"Column {name!r} has {distinct:,} categories in {present:,} rows, so rules on it "
            "will be long and fit new rows poorly. Group the rare ones, or give "
            f"{option('ignore', repr(name))}."
        )


def warn_of_counter(name: str) -> None:
    logger.warning(
        f"Column {name!r} looks like a row counter, which says nothing about new rows. If it is "
        f"one, give {option('ignore', repr(name))}."
    )


def warn_of_leak(name: str) -> None:
    logger.warning(
        f"Column {name!r} gives the label away: it alone predicts every row. If it is not known "
        f"at the time of the decision, give {option('ignore', repr(name))}."
    )


def warn_of_one_label(target: str, only: object, is_class: bool) -> None:
    logger.warning(
        f"The label {target!r} has only one {'class' if is_class else 'value'}, {only!r}, "
        "so there is nothing to learn: the rules always give that answer."
    )


class Repeats(NamedTuple):
    """How a weighted table's rows repeat. A cell is a set of rows that differ only in label."""

    rows: int
    distinct_rows: int
    cells: int
    weight: float
    weight_in_shared_cells: float


def may_be_counts(rows: int) -> bool:
    return rows <= _MOST_AGGREGATED_ROWS


def are_counts(name: str | None, found: Repeats, sizes: Sequence[int]) -> bool:
    """Whether whole-number weights come from a GROUP BY. `sizes` counts each column's values.

    No row then repeats another, and either most cells have several labels, or the cells fill a
    small grid. Holding out whole rows of such a table would hold out just what is to be learnt.
    """
    shared = 2 * found.weight_in_shared_cells >= found.weight
    fills_grid = max(sizes) <= _MOST_GRID_VALUES and 2 * found.cells >= math.prod(sizes)
    heavy = found.weight >= _LEAST_MEAN_COUNT * found.rows
    if found.distinct_rows < found.rows or not found.rows < found.weight <= MOST_COUNTED:
        return False
    if aggregated := shared or (fills_grid and heavy):
        remedy = "" if name is None else f" Give {option('count', repr(name))} to say so."
        logger.warning(f"The table looks aggregated, so its weights count as rows.{remedy}")
    return aggregated


def check_some_kept(target: str, columns: int) -> None:
    if not columns:
        raise RulegenError(f"The table has no column to predict {target!r} from. Add or keep one.")


def point_out_numbers_as_text(column: Column) -> None:
    categories = column.categories if column.kind == "text" and column.categories else ()
    probed = categories[:: len(categories) // 1000 + 1]
    if sum(bool(_NUMBER_LIKE.fullmatch(text)) for text in probed) > max(10, len(probed) / 2):
        odd = [text for text in categories if not re.fullmatch(r"-?[\d.]+", text)]
        logger.warning(
            f"Column {column.name!r} looks like numbers but is text, so it makes "
            f"{len(categories):,} categories, such as {listing((odd or categories)[:3])}. Convert "
            f"it to plain numbers, or give {option('categorical', repr(column.name))} if that is "
            "meant."
        )


def _counts_rows(column: Column) -> bool:
    """Whole numbers that never repeat, and either only rise or leave no gaps."""
    values = column.values
    if column.kind != "number" or column.categories is not None:
        return False
    first = values[:LEAST_ROWS].tolist()
    if len({*first}) < len(first) or any(value % 1 for value in first if math.isfinite(value)):
        return False
    for part in (values[:_PROBED_ROWS], values):
        part = np.sort(part)
        if (part[1:] == part[:-1]).any() or (part != np.rint(part)).any():
            return False
    return bool((values[1:] > values[:-1]).all() or np.ptp(values) == len(values) - 1)


def _decides(values: NDArray[Any], labels: NDArray[Any], ordered: bool) -> bool:
    """Whether equal values always have equal labels, in a way that chance would not explain.

    Either values repeat often, or each class has a range of its own (missing counts as the
    highest), or an amount only ever rises or only ever falls with the column.
    """
    order = values.argsort()
    values, labels = values[order], labels[order]
    tied, changes = values[1:] == values[:-1], labels[1:] != labels[:-1]
    if math.isnan(values[-1]):
        tied |= np.isnan(values[:-1])
    ties = np.count_nonzero(tied)
    if ties and np.count_nonzero(tied & changes):
        return False
    if 3 * (len(values) - ties) <= len(values):
        return True
    if not ordered:
        return False
    if labels.dtype.kind != "f":
        classes = np.count_nonzero(np.bincount(labels))
        return bool(np.count_nonzero(changes) < classes <= len(labels) / 3)
    steps = np.diff(labels)
    return not (np.isnan(values[-1]) or steps.min() < 0 < steps.max())
