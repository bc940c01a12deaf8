"""CHAID (Kass, 1980): merge the values that do not differ, and rank by adjusted p-value."""

import math

from rulegen.jit import inlined, kernel
from rulegen.training.kernels.choice import choice_at
from rulegen.training.kernels.groups import record_groups
from rulegen.training.kernels.layout import (
    BRANCHES,
    GAIN,
    MERIT,
    ROWS,
    SQUARED_ERROR,
    Columns,
    Floats,
    Histograms,
    Proposals,
    Rules,
    Scratch,
)
from rulegen.training.kernels.losses import add_bin, clear_bin, copy_bin
from rulegen.training.kernels.ordering import next_heaviest, order_bins
from rulegen.training.kernels.significance import log_add, log_p_value

# Merging starts from deciles of an ordered column, and from at most this many pools of categories.
DECILES = 10
MOST_POOLS = 32


@kernel
def propose(
    histograms: Histograms, columns: Columns, rules: Rules, proposals: Proposals, scratch: Scratch
) -> None:
    for index in range(len(histograms.cells)):
        choice = choice_at(index, histograms, columns, proposals)
        _, ordered, bins, width, found, _ = choice
        pools = _pool(bins, width, rules.criterion, ordered, scratch)
        _merge(len(bins), pools, width, rules, ordered, scratch)
        record_groups(choice, rules.criterion, scratch)
        if found[GAIN] == -math.inf:
            continue
        branches, missing = int(found[BRANCHES]), bins[0, ROWS] > 0
        log_p = log_p_value(scratch.bins[:branches], width, rules.criterion)
        if ordered:
            log_p += log_ordered_mergings(pools - 1, branches, missing)
        else:
            log_p += log_free_mergings(len(bins) - 1 + missing, branches, scratch.keys)
        found[MERIT] = -log_p
        if min(log_p, 0.0) > math.log(rules.significance):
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
    count: int, pools: int, width: int, rules: Rules, ordered: bool, scratch: Scratch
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
            too_small |= 0 < sums[pool, ROWS] < rules.least_rows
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
                    log_p[a * pools + b] = log_p_value(pair, width, rules.criterion)
                wanted = not too_small or min(sums[a, ROWS], sums[b, ROWS]) < rules.least_rows
                if wanted and log_p[a * pools + b] > most_alike:
                    gone, kept, most_alike = a, b, log_p[a * pools + b]
                # In an ordered column only neighbours merge, but missing values join any pool.
                if ordered and a > 0:
                    break
        if not too_small and most_alike <= math.log(rules.significance):
            break
        add_bin(sums, kept, sums, gone, width)
        clear_bin(sums, gone, width)
        merged_into[gone] = changed = kept
        alive -= 1
    for at in range(count):
        while merged_into[scratch.groups[at]] != scratch.groups[at]:
            scratch.groups[at] = merged_into[scratch.groups[at]]


@kernel
def log_ordered_mergings(values: int, groups: int, missing: bool) -> float:
    """Bonferroni's multiplier: the ways to cut ordered values, and to place the missing ones."""
    ways = _log_choose(values - 1, groups - 1)
    return (
        log_add(_log_choose(values - 1, groups - 2), math.log(groups) + ways) if missing else ways
    )


@kernel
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
