"""CHAID (Kass, 1980): merge the values that do not differ, and rank by adjusted p-value."""

import math

from rulegen.jit import helper, inlined, kernel
from rulegen.learn.kernels.layout import (
    BRANCHES,
    GAIN,
    MERIT,
    ROWS,
    SQUARED_ERROR,
    SUMS,
    Columns,
    Floats,
    Histograms,
    Proposals,
    Scratch,
    SplitParams,
    split_context,
)
from rulegen.learn.kernels.loss import add_bin, clear_bin, copy_bin
from rulegen.learn.kernels.splitting import next_heaviest, order_bins, record_groups

# Merging starts from deciles of an ordered column, and from at most this many pools of categories.
DECILES = 10
MOST_POOLS = 32


@kernel
def propose(
    histograms: Histograms,
    columns: Columns,
    split_params: SplitParams,
    proposals: Proposals,
    scratch: Scratch,
) -> None:
    for index in range(len(histograms.cells)):
        context = split_context(index, histograms, columns, proposals)
        _, ordered, bins, width, found, _, _ = context
        pools = _pool(bins, width, split_params.criterion, ordered, scratch)
        _merge(len(bins), pools, width, split_params, ordered, scratch)
        record_groups(context, split_params.criterion, scratch)
        if found[GAIN] == -math.inf:
            continue
        branches, missing = int(found[BRANCHES]), bins[0, ROWS] > 0
        log_p = log_p_value(scratch.bins[:branches], width, split_params.criterion)
        if ordered:
            log_p += log_ordered_mergings(pools - 1, branches, missing)
        else:
            log_p += log_free_mergings(len(bins) - 1 + missing, branches, scratch.keys)
        found[MERIT] = -log_p
        if min(log_p, 0.0) > math.log(split_params.significance):
            found[GAIN] = found[MERIT] = -math.inf


@inlined
def _pool(bins: Floats, width: int, criterion: int, ordered: bool, scratch: Scratch) -> int:
    """Sum the bins into the first few of `scratch.bins`, with missing values alone in pool 0."""
    count = len(bins) - 1
    most = DECILES if ordered else MOST_POOLS
    for position in range(count):
        scratch.items[position] = position + 1
    if count > most and not ordered:
        label = 0 if criterion >= SQUARED_ERROR else next_heaviest(bins, width, -1)
        order_bins(bins, width, criterion, label, scratch)
    present = passed = 0.0
    for at in range(1, count + 1):
        present += bins[at, ROWS]
    copy_bin(scratch.bins, 0, bins, 0, width)
    scratch.groups[0] = pools = 0
    previous = -1
    for at in scratch.items[:count]:
        quantile = at if count <= most else int(most * (passed + bins[at, ROWS] / 2) / present)
        if quantile != previous:
            pools, previous = pools + 1, quantile
            clear_bin(scratch.bins, pools, width)
        add_bin(scratch.bins, pools, bins, at, width)
        scratch.groups[at] = pools
        passed += bins[at, ROWS]
    return pools + 1


@inlined
def _merge(
    count: int, pools: int, width: int, split_params: SplitParams, ordered: bool, scratch: Scratch
) -> None:
    """Merge the most alike pair of pools until all differ and all are large enough for a leaf."""
    sums, log_p, merged_into = scratch.bins, scratch.keys, scratch.items
    pair = sums[pools : pools + 2]
    alive = 0
    for pool in range(pools):
        merged_into[pool] = pool
        alive += sums[pool, ROWS] > 0
    changed = -1
    while alive > 1:
        too_small = False
        for pool in range(pools):
            too_small |= 0 < sums[pool, ROWS] < split_params.least_rows
        if alive == 2 and not too_small:
            break
        gone, kept, most_alike = 0, 0, -math.inf
        for a in range(pools):
            for b in range(a + 1, pools if sums[a, ROWS] > 0 else 0):
                if sums[b, ROWS] == 0:
                    continue
                if changed in (-1, a, b):
                    copy_bin(pair, 0, sums, a, width)
                    copy_bin(pair, 1, sums, b, width)
                    log_p[a * pools + b] = log_p_value(pair, width, split_params.criterion)
                wanted = (
                    not too_small or min(sums[a, ROWS], sums[b, ROWS]) < split_params.least_rows
                )
                if wanted and log_p[a * pools + b] > most_alike:
                    gone, kept, most_alike = a, b, log_p[a * pools + b]
                # In an ordered column only neighbours merge, but missing values join any pool.
                if ordered and a > 0:
                    break
        if not too_small and most_alike <= math.log(split_params.significance):
            break
        add_bin(sums, kept, sums, gone, width)
        clear_bin(sums, gone, width)
        merged_into[gone] = changed = kept
        alive -= 1
    for at in range(count):
        while merged_into[scratch.groups[at]] != scratch.groups[at]:
            scratch.groups[at] = merged_into[scratch.groups[at]]


@helper
def log_ordered_mergings(values: int, groups: int, missing: bool) -> float:
    """Bonferroni's multiplier: the ways to cut ordered values, and to place the missing ones."""
    ways = _log_choose(values - 1, groups - 1)
    return (
        log_add(_log_choose(values - 1, groups - 2), math.log(groups) + ways) if missing else ways
    )


@helper
def log_free_mergings(values: int, groups: int, row: Floats) -> float:
    """Bonferroni's multiplier for categories: a Stirling number of the second kind."""
    row[0] = 0.0
    for k in range(1, groups + 1):
        row[k] = -math.inf
    for _ in range(values):
        for k in range(groups, 0, -1):
            row[k] = log_add(math.log(k) + row[k], row[k - 1])
        row[0] = -math.inf
    return float(row[groups])


@inlined
def _log_choose(n: int, k: int) -> float:
    if k > n:
        return -math.inf
    return math.lgamma(n + 1) - math.lgamma(k + 1) - math.lgamma(n - k + 1)


_TERMS = 2000
_PRECISION = 1e-13


@helper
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


@helper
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


@helper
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
