"""What labels and weights must be, and the task that they imply, told from counts alone."""

import logging
import math
from collections.abc import Callable

from rulegen.errors import RulegenError, plural, unknown
from rulegen.ir.schema import Kind
from rulegen.ir.tree import TASKS, Task

MOST_INTEGER_CLASSES = 20
LEAST_ROWS_A_CLASS = 3
MOST_CLASSES = 1_000
# Squares of larger labels, summed over many rows, would overflow.
LARGEST_LABEL = 1e100

logger = logging.getLogger("rulegen")


def check_labelled(source: str, target: str, rows: int, unlabelled: int) -> None:
    if not rows:
        raise RulegenError(f"{source or 'The table'} is empty: it has no rows of data.")
    if unlabelled == rows:
        raise RulegenError(f"Every label in {target!r} is missing. Name another with --target.")
    if unlabelled:
        logger.warning(f"Left out {plural(unlabelled, 'row')} whose label {target!r} is missing.")


def check_finite(target: str, finite: bool) -> None:
    if not finite:
        raise RulegenError(f"The label {target!r} must be finite. Remove the rows where it is not.")


def settle_task(
    target: str,
    kind: Kind,
    task: Task | None,
    rows: int,
    count_integers: Callable[[], int | None],
    nominal: bool = False,
    can_regress: bool = True,
) -> Task:
    """`count_integers` gives the number of distinct labels, or None if some are fractional.

    If the algorithm cannot regress, a few integers are classes however few the rows.
    """
    if task not in (None, *TASKS):
        raise unknown("task", task, TASKS)
    if kind == "date":
        raise RulegenError(f"The label {target!r} holds dates. Convert them to numbers or text.")
    if task == "regression" and kind == "text":
        raise RulegenError(f"Regression needs numbers, but the label {target!r} holds text.")
    if task is None:
        task, reason = _task_of(kind, rows, count_integers, nominal, can_regress)
        logger.info(f"Task: {task}, since {target!r} holds {reason}.")
    return task


def _task_of(
    kind: Kind,
    rows: int,
    count_integers: Callable[[], int | None],
    nominal: bool,
    can_regress: bool,
) -> tuple[Task, str]:
    if kind != "number":
        return "classification", "text" if kind == "text" else "true and false"
    if nominal:
        return "classification", "categories"
    if (count := count_integers()) is None:
        return "regression", "fractional numbers (--task classification overrides this)"
    reason = f"{plural(count, 'distinct integer')} in {plural(rows, 'row')}"
    if count <= MOST_INTEGER_CLASSES and not can_regress:
        return "classification", reason
    if count <= MOST_INTEGER_CLASSES and rows >= LEAST_ROWS_A_CLASS * count:
        return "classification", f"{reason} (--task regression overrides this)"
    return "regression", f"{reason} (--task classification overrides this)"


def check_weight_kind(name: str, kind: Kind) -> None:
    if kind != "number":
        raise RulegenError(f"The weights in {name!r} must be numbers, not {kind} values.")


def check_weights(name: str, bad_rows: int, total: float) -> None:
    if bad_rows:
        raise RulegenError(
            f"The weight {name!r} is missing, negative or infinite in {plural(bad_rows, 'row')}. "
            "Give every row a weight of zero or more."
        )
    if not 0 < total < math.inf:
        raise RulegenError(f"The weights in {name!r} need a finite sum above zero.")


def check_label_size(target: str, classes: int, largest: float) -> None:
    if classes > MOST_CLASSES:
        raise RulegenError(
            f"The label {target!r} has {classes:,} classes, and the limit is {MOST_CLASSES:,}. "
            "Group the rare ones, or name another column with --target."
        )
    if not classes and largest > LARGEST_LABEL:
        raise RulegenError(f"The label {target!r} goes beyond {LARGEST_LABEL}. Rescale it.")
