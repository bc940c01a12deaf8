"""Logarithms of p-values, which stay comparable long after the p-values round to zero."""

import math

from rulegen.jit import inlined, kernel
from rulegen.training.kernels.layout import ROWS, SQUARED_ERROR, SUMS, Floats

_TERMS = 2000
_PRECISION = 1e-13


@kernel
def log_p_value(sums: Floats, width: int, criterion: int) -> float:
    """That these groups differ by chance: Pearson's chi-squared test, or an F test for means."""
    if criterion >= SQUARED_ERROR:
        return _log_p_of_means(sums)
    rows = weight = 0.0
    for group in range(len(sums)):
        rows += sums[group, ROWS]
        for label in range(width):
            weight += sums[group, SUMS + label]
    ratios, classes = 0.0, 0
    for label in range(width):
        label_weight = 0.0
        for group in range(len(sums)):
            label_weight += sums[group, SUMS + label]
        classes += label_weight > 0
        for group in range(len(sums)):
            if sums[group, SUMS + label] > 0:
                group_weight = 0.0
                for other in range(width):
                    group_weight += sums[group, SUMS + other]
                ratios += sums[group, SUMS + label] ** 2 / (group_weight * label_weight)
    # Weights shape the table; the evidence is the number of rows.
    return log_chi_squared_tail(rows * (ratios - 1), float((len(sums) - 1) * (classes - 1)))


@inlined
def _log_p_of_means(sums: Floats) -> float:
    rows = weight = total = squares = explained = 0.0
    for group in range(len(sums)):
        rows += sums[group, ROWS]
        weight += sums[group, SUMS]
        total += sums[group, SUMS + 1]
        squares += sums[group, SUMS + 2]
        explained += sums[group, SUMS + 1] ** 2 / sums[group, SUMS]
    spread = squares - total * total / weight
    if spread <= _PRECISION * squares or rows <= len(sums):
        return 0.0
    unexplained = max((squares - explained) / spread, _PRECISION)
    return log_beta_head(unexplained, (rows - len(sums)) / 2, (len(sums) - 1) / 2)


@kernel
def log_chi_squared_tail(statistic: float, freedom: float) -> float:
    if statistic <= 0 or freedom <= 0:
        return 0.0
    # Whole degrees of freedom make it a finite sum (Abramowitz and Stegun 26.4.4 and 26.4.5).
    half = statistic / 2
    result = -half
    if freedom % 2:
        root = math.sqrt(half)
        far = -half - math.log(root * math.sqrt(math.pi)) - 0.5 / half
        result = math.log(math.erfc(root)) if root < 25 else far
    power = 0.5 if freedom % 2 else 1.0
    while power < freedom / 2:
        result = log_add(result, power * math.log(half) - half - math.lgamma(power + 1))
        power += 1
    return min(result, 0.0)


@kernel
def log_beta_head(x: float, a: float, b: float) -> float:
    """The regularised incomplete beta function, by its continued fraction (DLMF 8.17.22)."""
    if x >= 1:
        return 0.0
    mirrored = x > (a + 1) / (a + b + 2)
    if mirrored:
        x, a, b = 1 - x, b, a
    fraction, upper, lower = 1.0, 1.0, 0.0
    for term in range(1, _TERMS):
        m = term // 2
        top = -(a + m) * (a + b + m) if term % 2 else m * (b - m)
        step = top * x / ((a + term - 1) * (a + term))
        lower = 1 / (1 + step * lower)
        upper = 1 + step / upper
        fraction *= upper * lower
        if abs(upper * lower - 1) < _PRECISION:
            break
    head = a * math.log(x) + b * math.log1p(-x) - math.log(a * fraction)
    head += math.lgamma(a + b) - math.lgamma(a) - math.lgamma(b)
    return math.log1p(-math.exp(head)) if mirrored else head


@inlined
def log_add(a: float, b: float) -> float:
    larger, smaller = max(a, b), min(a, b)
    return larger if smaller == -math.inf else larger + math.log1p(math.exp(smaller - larger))
