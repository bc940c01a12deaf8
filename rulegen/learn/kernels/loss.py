"""The loss of a set of rows, which is its impurity times its weight, and sums of bins."""

import math

import numpy as np

from rulegen.jit import inlined
from rulegen.learn.kernels.layout import ENTROPY, GINI, ROWS, SQUARED_ERROR, SUMS, Floats

NONE = -1

_COUNTS = np.arange(1.0, 4096.0)
_X_LOG_X = np.concatenate(([0.0], _COUNTS * np.log2(_COUNTS)))


@inlined
def x_log_x(x: float) -> float:
    if x <= 0:
        return 0.0
    if x < len(_X_LOG_X) and x == int(x):
        return float(_X_LOG_X[int(x)])
    return x * math.log2(x)


@inlined
def amount(bins: Floats, field: int, base: int, less: int, plus: int) -> float:
    """A field of bin `base`, less that of bin `less`, plus that of bin `plus`; NONE for neither."""
    value: float = bins[np.uint64(base), field]
    if less != NONE:
        value -= bins[np.uint64(less), field]
    if plus != NONE:
        value += bins[np.uint64(plus), field]
    return value


@inlined
def loss(bins: Floats, base: int, less: int, plus: int, width: int, criterion: int) -> float:
    """The loss of the rows that `amount` describes. Adding rows never lowers it."""
    if criterion >= SQUARED_ERROR:
        weight = amount(bins, SUMS, base, less, plus)
        if weight <= 0:
            return 0.0
        total = amount(bins, SUMS + 1, base, less, plus)
        error = max(amount(bins, SUMS + 2, base, less, plus) - total * total / weight, 0.0)
        return error if criterion == SQUARED_ERROR else math.sqrt(error * weight)
    weight = terms = 0.0
    for label in range(width):
        part = amount(bins, SUMS + label, base, less, plus)
        if criterion == GINI:
            terms += part * weight
        else:
            terms += x_log_x(part)
        weight += part
    if criterion == ENTROPY:
        return x_log_x(weight) - terms
    return 2 * terms / weight if weight > 0 else 0.0


@inlined
def clear_bin(bins: Floats, at: int, width: int) -> None:
    for field in range(ROWS, SUMS + width):
        bins[np.uint64(at), field] = 0.0


@inlined
def add_bin(bins: Floats, at: int, source: Floats, other: int, width: int) -> None:
    for field in range(ROWS, SUMS + width):
        bins[np.uint64(at), field] += source[np.uint64(other), field]


@inlined
def copy_bin(bins: Floats, at: int, source: Floats, other: int, width: int) -> None:
    for field in range(SUMS + width):
        bins[np.uint64(at), field] = source[np.uint64(other), field]
