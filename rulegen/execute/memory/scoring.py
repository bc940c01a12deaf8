"""An additive model on a frame: its sums, and the values, probabilities and labels they give."""

import math
from collections.abc import Sequence
from functools import cached_property, reduce
from itertools import groupby
from typing import Any, cast

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from rulegen.execute.memory import kernels
from rulegen.execute.memory.kernels import MISSING_BIN, SWEEP_ROWS
from rulegen.execute.memory.program import program_of
from rulegen.execute.memory.routing import MOST_RANKS, Rows, for_each_block, kernels_for, route
from rulegen.ir.expr import LARGEST_EXPONENT
from rulegen.ir.links import folds_of
from rulegen.ir.model import Calibrator, Model
from rulegen.ir.outputs import class_costs, class_merits, margins, tree_groups
from rulegen.ir.overrides import policy_of
from rulegen.rules.projection import has_whole_scores

Floats = NDArray[np.float64]

# A sweep numbers a tree's leaves and steps with one byte.
_MOST_STEPS_TO_SWEEP = 256
_MOST_CUTS_A_COLUMN = MISSING_BIN - 1
# Fewer rows than this are quicker to route.
_LEAST_ROWS_TO_SWEEP = 24


def scores_of(model: Model, frame: Rows, threads: int = 1) -> Floats:
    """The sums: a line for each of `model.base_score`, with a number for each row."""
    return scorer_of(model).sums(frame, threads)


def linked(model: Model, sums: Floats) -> Floats:
    """A line of values, or a line of probabilities for each class. Overrides are not applied."""
    scores: Floats = margins(model, [sums])[0]
    if model.link == "identity":
        return scores
    if model.link in ("exp", "expm1"):
        return _exp(scores) - float(model.link == "expm1")
    if model.link == "calibrated":
        folds = [_calibrated_fold(model.calibrators[at], scores[at]) for at in folds_of(model)]
        means = reduce(np.add, folds) / len(folds)
        return means if len(means) > 1 else np.concatenate([1 - means, means])
    if model.link == "logistic":
        return 1 / (1 + _exp(np.concatenate([scores, -scores])))
    return _softmax(scores)


def _softmax(scores: Floats) -> Floats:
    powers = _exp(scores - scores.max(axis=0))
    shares: Floats = powers / powers.sum(axis=0)
    return shares


def _calibrated_fold(calibrators: Sequence[Calibrator], scores: Floats) -> Floats:
    if any(each.logistic for each in calibrators):
        plain = _softmax(scores) if len(scores) > 1 else 1 / (1 + _exp(-scores))
        scores = np.where([[each.logistic] for each in calibrators], plain, scores)
    shares = np.array([*map(_calibrated, calibrators, scores)])
    if len(shares) == 1:
        return shares
    total = reduce(np.add, shares)
    equal = np.full_like(shares, 1 / len(shares))
    return cast(Floats, np.divide(shares, total, out=equal, where=total > 0))


def _calibrated(calibrator: Calibrator, x: Floats) -> Floats:
    if calibrator.knots:
        return cast(Floats, np.interp(x, *np.transpose(calibrator.knots)))
    return 1 / (1 + _exp(-(calibrator.slope * x + calibrator.intercept)))


def _exp(exponents: Floats) -> Floats:
    return np.exp(np.minimum(np.maximum(exponents, -LARGEST_EXPONENT), LARGEST_EXPONENT))


def class_positions(model: Model, sums: Floats) -> NDArray[np.intp]:
    """Where each row's label is in `model.classes`. Overrides are not applied."""
    if model.link == "calibrated":
        shares = model.replace(link="identity", score_offset=0.0, score_scale=1.0)
        return class_positions(shares, linked(model, sums))
    scores, decision = margins(model, sums), model.decision
    if model.link == "logistic":
        first, second = map(math.log, class_costs(model))
        return np.array(scores[0] > first - second, np.intp)
    merits = class_merits(model, scores)
    if model.link == "identity" and decision.threshold is not None:
        at = model.classes.index(decision.positive)
        merits[at] = np.where(scores[at] > decision.threshold, np.inf, -np.inf)
    positions: NDArray[np.intp] = np.argmax(merits, axis=0)
    return positions


def scorer_of(model: Model) -> "Scorer":
    """It is cached on the model, which is frozen."""
    if "scorer" not in vars(model):
        vars(model)["scorer"] = Scorer(model)
    scorer: Scorer = vars(model)["scorer"]
    return scorer


class Scorer:
    """Adds up a model's trees. Small ones are swept over binned rows, and the others are routed.

    `scores` has a line for each of the model's scores, with a number for each leaf of the program.
    """

    def __init__(self, model: Model) -> None:
        self.program = program = program_of(model)
        self.base = np.array(model.base_score)[:, None]
        leaves = [node.scores for tree in model.trees for node in tree.leaf_nodes]
        self.scores = np.array(leaves, np.float64).reshape(-1, len(self.base)).T.copy()
        self.is_whole, self.overrides = has_whole_scores(model), policy_of(model)
        count, self.groups = len(model.trees), tree_groups(model)
        sizes = np.diff(program.first_leaves) + np.diff(program.first_steps)
        self.is_small = (sizes <= _MOST_STEPS_TO_SWEEP)[:count].tolist()

    def sums(self, frame: Rows, threads: int) -> Floats:
        sums = self.base.repeat(len(frame), axis=1)
        chosen = kernels_for(self.program, len(frame))

        def add_block(block: Floats, rows: slice) -> None:
            count, own = rows.stop - rows.start, sums[:, rows]
            sweeps = chosen is not kernels and count >= _LEAST_ROWS_TO_SWEEP
            bins = self._bins(chosen, block, count) if sweeps else None
            for group in self.groups:
                totals = np.zeros((len(sums), count)) if group.start else own.copy()
                if bins is None:
                    self._add_routed(chosen, block, group, totals)
                else:
                    self._add_binned(chosen, block, bins, group, totals)
                if group.start:
                    own += totals
                else:
                    own[:] = totals

        for_each_block(self.program, frame, threads, add_block)
        return sums

    def _add_routed(self, chosen: Any, block: Floats, trees: range, totals: Floats) -> None:
        count = totals.shape[1]
        size = MOST_RANKS // count + 1
        for first in range(trees.start, trees.stop, size):
            some = slice(first, min(first + size, trees.stop))
            ranks = np.empty((some.stop - first, count), np.intp)
            route(chosen, self.program, self.program.roots[some], block, ranks)
            if chosen is not kernels:
                chosen.add_leaves(ranks, self._trees[some], self.scores, totals)
                continue
            for line, values in zip(totals, self.scores):
                # Unlike `sum`, this adds strictly in order.
                line[:] = np.add.accumulate(np.vstack([line, values[ranks]]))[-1]

    def _add_binned(
        self, chosen: Any, block: Floats, bins: NDArray[np.uint8], group: range, totals: Floats
    ) -> None:
        for is_small, members in groupby(group, self.is_small.__getitem__):
            trees = list(members)
            if is_small:
                swept, at = self._trees[trees[0] : trees[-1] + 1], np.empty(SWEEP_ROWS, np.uint8)
                chosen.sweep(bins, swept, *self._binning[2:], self.scores, at, totals)
            else:
                self._add_routed(chosen, block, range(trees[0], trees[-1] + 1), totals)

    def _bins(self, chosen: Any, block: Floats, count: int) -> NDArray[np.uint8]:
        columns, edges, _, _ = self._binning
        bins = np.empty((-(-count // SWEEP_ROWS), len(columns), SWEEP_ROWS), np.uint8)
        chosen.bin_values(block, columns, edges, count, bins)
        return bins

    @cached_property
    def _trees(self) -> NDArray[np.intp]:
        """For each tree: its range of steps, its first leaf, its root, and its range of scores."""
        program, trees = self.program, np.arange(len(self.is_small))
        steps = program.first_steps - program.n_leaves
        first_leaves = program.first_leaves[trees]
        changed = np.logical_or.reduceat(self.scores != 0, first_leaves, axis=1)
        scores = changed.argmax(axis=0), len(changed) - changed[::-1].argmax(axis=0)
        roots = self._within_tree(program.roots[trees], trees)
        return np.column_stack([steps[trees], steps[trees + 1], first_leaves, roots, *scores])

    @cached_property
    def _binning(self) -> tuple[NDArray[np.intp], Floats, NDArray[np.intp], NDArray[np.uint8]]:
        """The columns of bins and their cuts; then each step's column, and the steps.

        A feature with many cuts has several columns. A step has its own number, the last bin below
        its cut, and where it leads below the cut, above it, and for a missing value.
        """
        program = self.program
        owners = np.repeat(np.arange(len(program.roots)), np.diff(program.first_steps))
        links = program.links.reshape(-1, 4)[program.n_leaves :].astype(np.intp)
        cuts = program.cuts[program.n_leaves :]
        steps, read = np.zeros((len(cuts), 5), np.uint8), np.zeros(len(cuts), np.intp)
        steps[:, 0] = self._within_tree(program.n_leaves + np.arange(len(cuts)), owners)
        steps[:, 2:] = self._within_tree(links[:, 1:] // 4, owners[:, None])
        swept = np.flatnonzero(np.append(self.is_small, False)[owners])
        columns, edges = list[tuple[int, int]](), []
        for line, among in pd.Series(swept).groupby(links[swept, 0]).indices.items():
            own = swept[among]
            distinct, places = np.unique(cuts[own], return_inverse=True)
            read[own], steps[own, 1] = np.divmod(places, _MOST_CUTS_A_COLUMN)
            read[own] += len(columns)
            for first in range(0, len(distinct), _MOST_CUTS_A_COLUMN):
                part = distinct[first : first + _MOST_CUTS_A_COLUMN]
                columns.append((cast(int, line), len(part).bit_length()))
                edges.append(_as_heap(part))
        heaps = np.reshape(edges, (-1, MISSING_BIN + 1))
        return np.array(columns, np.intp).reshape(-1, 2), heaps, read, steps

    def _within_tree(self, steps: NDArray[np.intp], trees: NDArray[np.intp]) -> NDArray[np.intp]:
        """The steps' numbers in their own trees, where the leaves also come first."""
        program = self.program
        shift = program.first_steps[trees] - program.first_leaves[trees + 1]
        numbers: NDArray[np.intp] = steps - program.first_leaves[trees]
        return numbers - np.where(steps >= program.n_leaves, shift, 0)


def _as_heap(cuts: Floats) -> Floats:
    """Ascending cuts in the order of a binary search. No value reaches the NaNs that pad them."""
    heap, size = np.full(MISSING_BIN + 1, np.nan), 1 << len(cuts).bit_length()
    padded = np.append(cuts, heap)[: size - 1]
    for level in range(len(cuts).bit_length()):
        stride = size >> level
        heap[1 << level : 2 << level] = padded[stride // 2 - 1 :: stride]
    return heap
