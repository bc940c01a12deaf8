"""The rows that a report's figures rest on: those of training, or those of a table."""

import math
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from msgspec.structs import replace

from rulegen.analysis.alignment import aligned
from rulegen.analysis.listing import leaf_fit
from rulegen.errors import RulegenError
from rulegen.ir.nodes import Stats
from rulegen.ir.tree import Task, Tree
from rulegen.prediction.routing import leaves_of
from rulegen.pruning.counting import has_counts, with_counts
from rulegen.tables.features import features_of
from rulegen.tables.labels import Labelled, read_labelled
from rulegen.tables.layout import Names
from rulegen.tables.options import ReadOptions
from rulegen.tables.sources import Data, opened, source_name, to_frame

TRAINING_ROWS = "the training rows"


class Sample(NamedTuple):
    """A table that has been read. `rows` is None if it has no labels."""

    name: str
    frame: pd.DataFrame
    rows: Labelled | None


class Counts(NamedTuple):
    """The tree as given and as shown, with the statistics of one set of rows in their leaves.

    `sample` is None for the training rows, of which a model holds only totals.
    """

    given: Tree
    shown: Tree
    sample: Sample | None = None

    @property
    def name(self) -> str:
        return self.sample.name if self.sample else TRAINING_ROWS

    @property
    def labelled(self) -> bool:
        """Whether errors can be worked out. Training by another loss leaves no variances."""
        if self.sample:
            return self.sample.rows is not None
        return any(leaf_fit(self.given, node) is not None for node in self.given.nodes)

    @property
    def rows(self) -> int:
        return sum(stats.rows for stats in self._stats())

    @property
    def caveat(self) -> str:
        """Words to follow `name` beside a score. A table's rows are taken just as they are."""
        if self.sample:
            return ""
        weighted = any(not math.isclose(sum(each.weights), each.rows) for each in self._stats())
        overridden = any(node.override is not None and not node.stats for node in self.given.nodes)
        return ", weighted" * weighted + ", before the overrides" * overridden

    def _stats(self) -> list[Stats]:
        return [stats for leaf in self.given.leaves if (stats := self.given.nodes[leaf].stats)]


def read_sample(
    trees: list[Tree], data: Data, target: str | None, task: Task | None, options: ReadOptions
) -> Sample:
    """The columns that any of the trees tests, and labels as the first one answers them."""
    tree, name = trees[0], source_name(data) or "the given table"
    shared = aligned(tree, trees[-1])[0].schema
    features = {
        each.name: each if each.kind == shared[each.name].kind else shared[each.name]
        for other in reversed(trees)
        for each in features_of(other)
    }
    if target is None and (tree.target is None or _lacks(data, tree.target, options)):
        frame = to_frame(data, list(features.values()), **options)
        if not len(frame):
            raise RulegenError(f"There are no rows in {name}. Give another table, or none.")
        return Sample(name, frame, None)
    reader = tree.replace(features=tuple(features.values()))
    rows = read_labelled(reader, data, target, task, every_feature=True, **options)
    return Sample(name, rows.frame, rows)


def _lacks(data: Data, column: str, options: ReadOptions) -> bool:
    if isinstance(data, pd.DataFrame):
        return column not in map(str, data.columns)
    if source_name(data) and not Path(data).is_file():
        return False  # A pipe can be read only once.
    with opened(data, options) as table:
        return column not in Names(table.header, options, trim=not table.typed).names


def all_counts(given: Tree, shown: Tree, sample: Sample | None) -> list[Counts]:
    """Those of training, if the tree has them, and then those of the table."""
    found = [Counts(given, shown)] if has_counts(given) else []
    if sample:
        found.append(Counts(_counted(given, sample), _counted(shown, sample), sample))
    return found


def _counted(tree: Tree, sample: Sample) -> Tree:
    if sample.rows is None:
        return with_rows(tree, sample.frame)
    counted = with_counts(tree, sample.rows)
    # Whatever loss grew the tree, these statistics hold variances.
    return counted.replace(criterion=None) if counted.task == "regression" else counted


def with_rows(tree: Tree, frame: pd.DataFrame) -> Tree:
    """The tree with only the number of the frame's rows at each leaf."""
    counts = np.bincount(leaves_of(tree, frame), minlength=len(tree.nodes)).tolist()
    nodes = [replace(node, stats=Stats(rows, ())) for node, rows in zip(tree.nodes, counts)]
    return tree.replace(nodes=tuple(nodes))
