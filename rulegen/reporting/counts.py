"""The rows that a report's figures rest on: those of training, or those of a table."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from msgspec.structs import replace

from rulegen.analysis.leaves import counted_before_overrides, has_weights, leaf_fit
from rulegen.ir.nodes import Stats
from rulegen.ir.tree import Tree
from rulegen.prediction.routing import leaves_of
from rulegen.pruning.counting import has_counts, with_counts
from rulegen.reporting.sample import Sample
from rulegen.reporting.scores import TRAINING_ROWS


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
        return sum(node.stats.rows for node in self.given.leaf_nodes if node.stats)

    @property
    def caveat(self) -> str:
        """Words to follow `name` beside a score. A table's rows are taken just as they are."""
        if self.sample:
            return ""
        weighted = ", weighted" if has_weights(self.given) else ""
        return weighted + (", before the overrides" if counted_before_overrides(self.given) else "")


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
