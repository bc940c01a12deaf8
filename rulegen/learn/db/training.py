"""Train inside a database, with one scan for each level of the tree."""

import logging
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import count, pairwise

import numpy as np
from msgspec import structs

from rulegen.data import guards
from rulegen.data.dataset import orders_of
from rulegen.data.labels import RowColumns
from rulegen.errors import RulegenError, option
from rulegen.execute.db.label_column import LabelColumn, read_label, without_classes
from rulegen.execute.db.location import Location
from rulegen.execute.db.table import open_table
from rulegen.execute.memory.metrics import Floats, Ints, effective_rows
from rulegen.ir.model import Model
from rulegen.ir.origin import Baseline, Origin
from rulegen.learn.baseline import Tally, distributions
from rulegen.learn.config import GrowthParams, can_regress, chooses_alpha, make_config
from rulegen.learn.db.histogram_counts import ROWS, WEIGHT, HistogramCounts
from rulegen.learn.db.profile import (
    MOST_BINS,
    Bins,
    profile_table,
    read_times,
    with_weights_as_counts,
)
from rulegen.learn.db.scan import FoldHash, Scanner, SqlRouter, coded_rows, key_layout
from rulegen.learn.decisions import goal_of
from rulegen.learn.folds import Fold
from rulegen.learn.grower import grow
from rulegen.learn.histograms import BinMapper, Level
from rulegen.learn.kernels.layout import Histograms, SplitParams, Splits
from rulegen.learn.problem import constraints_of
from rulegen.learn.stopping import StoppingRules, with_least_rows
from rulegen.learn.trainer import train_tree
from rulegen.learn.tree_batch import TreeBatch, offsets_of
from rulegen.learn.validation import Scheme, TableSize, fold_count
from rulegen.options import TrainOptions, as_list

# Each count of a level takes some 100 bytes while it is fetched and put in order.
MOST_COUNTS = 40_000_000
# The nodes that the estimate of work allows for, in each tree.
_TYPICAL_NODES = 256
# Bins of fewer rows than this, on average, are pure by chance.
_LEAST_ROWS_A_BIN = 3
BINS = 256
# Past this many rows, one hold-out chooses alpha as well as folds do, and depth needs a limit.
LARGE_TABLE = 50_000
LARGE_HOLDOUT = 0.2
LARGE_DEPTH = 10

logger = logging.getLogger("rulegen")


class DatabaseHistograms:
    """A child's totals come from its parent's counts, so the last level needs no scan."""

    def __init__(self, scanner: Scanner, folds: Sequence[Fold]) -> None:
        self.scanner, self.folds, self.target = scanner, folds, scanner.target
        columns, firsts = scanner.columns, scanner.layout.firsts
        self.mappers: Sequence[BinMapper] = [bins.mapper for bins in columns]
        self.sizes = np.array([bins.size for bins in columns], np.int64)
        self.most_bins = int(self.sizes.max()) + 3
        a_tree = min(10 * self.target.rows * len(columns), _TYPICAL_NODES * int(firsts[-1]))
        self.steps = float(a_tree * len(folds))
        # One scan serves a whole level.
        self.nodes_at_once = sys.maxsize

        roots, centres = np.arange(len(folds)), np.full(len(folds), self.target.mean)
        self.counts = scanner.count(
            {root: str(2 * root) for root in roots.tolist()}, folds, centres
        )
        self.centres = centres
        has_missing = np.isin(firsts[:-1], self.counts.places)
        self.router = SqlRouter(columns, has_missing, scanner.database.dialect.name)
        self.level = self._level(self.counts.of_columns(roots, 0 * roots)[0], centres)
        self.parents = np.empty(0, np.int64)

    def roots(self) -> Level:
        return self.level

    def histograms(
        self, nodes: Ints, split_params: SplitParams, by_gain: bool
    ) -> list[Iterator[Histograms]]:
        if len(self.parents):
            self._count(nodes)
        return [self._weighted(self.counts).histograms(nodes)]

    def divide(self, splits: Splits) -> Level:
        branches = self.router.extend(splits)
        counts, split = self.counts.of_columns(splits.nodes, splits.columns)
        codes = counts.places - self.scanner.layout.firsts[splits.columns[split]]
        first_codes = np.cumsum([0, *map(len, branches)])
        first_children = offsets_of(splits.branches)
        children = first_children[split] + np.concatenate(branches)[first_codes[split] + codes]
        self.parents = splits.nodes.repeat(splits.branches)
        self.level = self._level(counts.moved(children), self.centres[self.parents])
        return self.level

    def _count(self, nodes: Ints) -> None:
        totals, held = self.level
        rows = totals.rows + held.rows
        derived = self._derived_by_subtraction(nodes, rows)
        has_derived = derived[self.parents] >= 0
        scanned = np.setdiff1d(np.union1d(nodes, np.flatnonzero(has_derived)), derived)
        self._check_size(rows[nodes])

        self.centres = totals.answers.copy()
        counts = self.scanner.count(self.router.cases(scanned), self.folds, self.centres)
        seen = self._level(counts.of_columns(scanned, 0 * scanned)[0], self.centres)
        if ((seen.totals.rows + seen.held.rows) != rows)[scanned].any():
            raise RulegenError(
                "The rows changed between two scans. Train on a table that holds still, or on a "
                f"{option('query')} that gives the same rows every time."
            )
        if totals.regression:
            # So far these squares were about the parent's mean, which may be far from their own.
            totals.sums[scanned], held.sums[scanned] = (part.sums[scanned] for part in seen)
        if has_derived.any():
            self.counts = self.counts.moved(derived[self.counts.nodes])
            counts = counts.merged(
                self.counts.minus(counts.moved(derived[self.parents[counts.nodes]]))
            )
        self.counts = counts

    def _derived_by_subtraction(self, nodes: Ints, rows: Floats) -> Ints:
        """For each parent, the child whose counts are its own less the other children's, or -1.

        That spares the engine the larger half of the rows. Only whole numbers subtract exactly.
        """
        derived = np.full(self.counts[-1:].nodes[0] + 1, -1)
        if self.target.classes and not self.target.weight:
            order = np.lexsort((rows, self.parents))
            largest = order[np.diff(self.parents[order], append=-1) != 0]
            wanted = np.intersect1d(largest, nodes)
            derived[self.parents[wanted]] = wanted
        return derived

    def _check_size(self, rows: Floats) -> None:
        most = np.minimum(rows * len(self.sizes), self.scanner.layout.slot_size).sum()
        if most > MOST_COUNTS:
            depth = len(self.router.levels)
            raise RulegenError(
                f"Depth {depth + 1} could bring back {most:,.0f} counts, and the limit is "
                f"{MOST_COUNTS:,}. Give {option('max_depth', depth)}, fewer {option('bins')}, or "
                f"{option('min_samples_leaf')}."
            )

    def _level(self, counts: HistogramCounts, centres: Floats) -> Level:
        slots = self._weighted(counts).totals(centres)
        return Level(slots[::2], slots[1::2])

    def _weighted(self, counts: HistogramCounts) -> HistogramCounts:
        if (factors := self.target.factors) is None:
            return counts
        sums = counts.sums.copy()
        sums[:, WEIGHT] *= factors[counts.keys % len(factors)]
        return HistogramCounts(counts.layout, counts.keys, sums)


class DatabaseData:
    """All the folds of one call share each scan. `trees` is how many will grow, for `progress`."""

    def __init__(
        self, scanner: Scanner, schema: Model, trees: int, progress: Callable[[float], None] | None
    ) -> None:
        self.scanner, self.schema, self.rows = scanner, schema, scanner.target.rows
        self.mappers: Sequence[BinMapper] = [bins.mapper for bins in scanner.columns]
        self.trees, self.grown, self.progress = trees, 0, progress

    def grow(self, folds: Sequence[Fold], params: GrowthParams) -> Iterator[TreeBatch]:
        source, depths = DatabaseHistograms(self.scanner, folds), count()
        learning, held = source.roots()
        if folds[0].held and not (learning.rows.all() and held.rows.any()):
            raise RulegenError(
                "There are too few different ids to hold some rows out. Name another column with "
                f"{option('id')}, or use {option('prune', 'none')}."
            )
        if not self.grown:
            self._root = source.counts[source.counts.nodes == 0]
            self._point_out_leaks(source.counts)
            pairs = zip(self.schema.features, source.router.has_missing.tolist())
            features = (structs.replace(feature, complete=not gaps) for feature, gaps in pairs)
            self.schema = self.schema.replace(features=tuple(features))

        def report(in_leaves: float) -> None:
            share = max(
                in_leaves, next(depths) / (params.stopping.given.get("max_depth") or np.inf)
            )
            if self.progress:
                self.progress(min((self.grown + len(folds) * share) / self.trees, 1))

        yield grow(source, params, report)
        self.grown += len(folds)

    def baseline(self, model: Model) -> Baseline:
        """From the counts of the first scan, so that it needs no other."""
        root, firsts = self._root, self._root.layout.firsts
        counts = np.array(
            [np.bincount(root.places, root.sums[:, x], firsts[-1]) for x in (ROWS, WEIGHT)]
        )
        tallies = {}
        for mapper, (start, stop) in zip(self.mappers, pairwise(firsts)):
            values = mapper.extremes() if mapper.categories is None else (mapper.categories, None)
            tallies[mapper.feature.name] = Tally(np.roll(counts[:, start:stop], -1, 1), *values)
        # Rows of one bin are taken to weigh the same, so each column gives an upper limit.
        sizes = (effective_rows(*counts[::-1, start:stop]) for start, stop in pairwise(firsts))
        return Baseline(round(min(sizes)), distributions(model, tallies))

    def _point_out_leaks(self, roots: HistogramCounts) -> None:
        """Warn of a column in which no bin has rows of two classes."""
        layout = roots.layout
        if layout.labels < 2 or self.rows < guards.LEAST_ROWS:
            return
        places = np.unique(roots.keys % layout.slot_size) // layout.labels
        pairs = np.diff(np.searchsorted(places, layout.firsts))
        bins = np.diff(np.searchsorted(np.unique(places), layout.firsts))
        for column in np.flatnonzero((pairs == bins) & (bins * _LEAST_ROWS_A_BIN <= self.rows)):
            guards.warn_of_leak(self.mappers[int(column)].feature.name)


def train_in(
    location: Location,
    target: str,
    options: TrainOptions,
    progress: Callable[[float], None] | None,
    wants_score: bool = False,
) -> Model:
    task, bins, orders = options["task"], options["bins"], orders_of(options["ordered"])
    ignore, categorical = as_list(options["ignore"]), as_list(options["categorical"])
    if options["folds"] is not None and not fold_count(options):
        raise RulegenError(
            f"In a database, {option('folds')} is a number. Give {option('id')} to keep rows "
            "together."
        )
    if bins is not None and bins not in range(2, MOST_BINS + 1):
        raise RulegenError(
            f"{option('bins')} must be a whole number from 2 to {MOST_BINS:,}, not {bins}."
        )
    described = RowColumns.of(options)
    special = described.beside(target)
    if task is None and target in categorical:
        task = "classification"

    with open_table(location) as table:
        if threads := options["threads"]:
            table.database.use_threads(threads)
        table.check_names([*special, *ignore, *categorical, *orders])
        spared = {*special, *ignore}
        names = [name for name in table.names if name not in spared]
        columns = table.columns([*special, *names])
        # MySQL has no type for a UUID, so keys there are often bytes.
        in_mysql = table.sql.dialect.name == "mysql"
        keys = [name for name in names if in_mysql and columns[name].type == "binary"]
        left_out = [guards.leave_out(name, "it holds bytes", can_keep=False) for name in keys]
        names = [name for name in names if name not in keys]
        for name in names:
            columns[name].testable_kind()
        weight, counts, id, time, _ = (
            None if name is None else columns[name] for name in described
        )
        label = read_label(table, columns[target], weight, counts, task, can_regress(options))
        goal = goal_of(options, label.classes, np.array(label.totals))
        label = without_classes(table, label, goal.dropped)
        size = TableSize(label.rows, len(names), label.counted or label.rows)
        options = with_least_rows(options, label.counted or label.rows)
        prunes = make_config(options, goal, size).method != "none"
        found = profile_table(
            table, [columns[n] for n in names], categorical, orders, label, int(bins or BINS)
        )
        label = with_weights_as_counts(table, label, found.columns, described.weight)
        if label.count and counts is None:
            options = options | {"count": described.weight, "weight": None}
            size = size._replace(units=label.counted)
        features = tuple(column.mapper.feature for column in found.columns)
        goal, directions = constraints_of(options, features, goal)
        found = replace(found, columns=[*map(_ranked_if, found.columns, directions)])
        key, moment = "" if id is None else table.sql.key(id), ""
        if time is not None:
            moment, times = read_times(table, time, key, label, found.values)
            size = size._replace(times=times)
        if label.rows > LARGE_TABLE and prunes:
            options = _with_depth(options, found.columns, label)
        config = make_config(options, goal, size, directions, _scheme(options, size))
        if options["folds"] and not config.folds:
            raise RulegenError(
                f"In a database, {option('folds')} is for choosing alpha. Leave it out."
            )

        buckets = 1 if moment else len(config.folds) or config.holdout.of
        fold_hash = FoldHash(buckets, int(options["seed"]), key, moment)
        rows = table.database.stage(coded_rows(table, found, label, fold_hash))
        origin = Origin(table.name, left_out=(*left_out, *found.left_out))
        schema = Model.of(features, (), label.task, label.classes, target, origin=origin)
        label = replace(label, factors=config.factors)
        scanner = Scanner(table.database, rows, found.columns, label)
        data = DatabaseData(scanner, schema, 1 + len(config.folds), progress)
        model = train_tree(data, config, wants_score)
        return model.with_origin(baseline=data.baseline(model))


def _ranked_if(bins: Bins, direction: int) -> Bins:
    """A constrained boolean is cut like a number."""
    if direction and bins.mapper.feature.kind == "boolean":
        return bins._replace(mapper=replace(bins.mapper, ranked=True))
    return bins


def _with_depth(
    options: TrainOptions, columns: Sequence[Bins], target: LabelColumn
) -> TrainOptions:
    """Limit a large table's depth, further if the last level could bring back too many counts."""
    if options["max_depth"] is not None:
        return options
    depth = LARGE_DEPTH
    if target.rows * len(columns) > MOST_COUNTS:
        nodes = MOST_COUNTS // key_layout(columns, target).slot_size
        depth = max(min(depth, nodes.bit_length()), 1)
    logger.info(f"Growing to depth {depth}, a scan a level. {option('max_depth')} changes that.")
    return options | {"max_depth": depth}


def _scheme(options: TrainOptions, size: TableSize) -> Scheme:
    budget, _ = StoppingRules(options).without_leaf_budget()
    chooses = chooses_alpha(options, budget) and options["select"] in (None, "best")
    return Scheme(share=LARGE_HOLDOUT if chooses and size.rows > LARGE_TABLE else None)
