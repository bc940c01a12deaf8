"""Splits into any number of branches, given as a group for each bin."""

from rulegen.jit import kernel
from rulegen.training.kernels.choice import Choice
from rulegen.training.kernels.layout import (
    BRANCHES,
    GAIN,
    HIGH,
    LARGEST,
    LOW,
    MERIT,
    MISSING,
    ROUTES,
    ROWS,
    Rules,
    Scratch,
)
from rulegen.training.kernels.losses import NONE, add_bin, clear_bin, loss


@kernel
def record_groups(choice: Choice, criterion: int, scratch: Scratch) -> None:
    """Fill in a proposal from `scratch.groups`, and leave each branch's sums in `scratch.bins`.

    A group is named by the position of one of its bins. Branches are numbered as their first bins
    come, with a group of missing values alone last.
    """
    _, ordered, bins, width, found, routes = choice
    count, groups, branch_of, sums = len(bins), scratch.groups, scratch.items, scratch.bins
    for at in range(count):
        branch_of[at] = -1
    branches = pairs = 0
    whole = count
    clear_bin(sums, whole, width)
    for turn in range(1, count + (bins[0, ROWS] > 0)):
        at = turn % count
        if branch_of[groups[at]] < 0:
            branch_of[groups[at]] = branches
            clear_bin(sums, branches, width)
            branches += 1
        branch = branch_of[groups[at]]
        add_bin(sums, branch, bins, at, width)
        add_bin(sums, whole, bins, at, width)
        if at and not ordered:
            routes[pairs, 0], routes[pairs, 1] = int(bins[at, LOW]), branch
            pairs += 1
        elif at > 1 and groups[at] != groups[at - 1]:
            routes[pairs, 0], routes[pairs, 1] = int(bins[at - 1, HIGH]), int(bins[at, LOW])
            pairs += 1
    if branches < 2:
        return
    gain, largest = loss(sums, whole, NONE, NONE, width, criterion), 0
    for branch in range(branches):
        gain -= loss(sums, branch, NONE, NONE, width, criterion)
        if sums[branch, ROWS] >= sums[largest, ROWS]:
            largest = branch
    found[GAIN] = found[MERIT] = gain
    found[BRANCHES], found[LARGEST], found[ROUTES] = branches, largest, pairs
    found[MISSING] = branch_of[groups[0]] if bins[0, ROWS] > 0 else largest


@kernel
def propose_branches(choice: Choice, rules: Rules, scratch: Scratch) -> None:
    """A branch for each bin, except that bins too small for a leaf join the largest."""
    bins = choice.bins
    largest = 0
    for at in range(len(bins)):
        if bins[at, ROWS] >= bins[largest, ROWS]:
            largest = at
    for at in range(len(bins)):
        scratch.groups[at] = at if bins[at, ROWS] >= rules.least_rows else largest
    record_groups(choice, rules.criterion, scratch)
