"""The rows that a report's figures rest on: those of training, or those of a table."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from msgspec.structs import replace

from rulegen.data.columns import features_of
from rulegen.data.frames import column_names, source_name
from rulegen.data.labels import NO_ROW_COLUMNS, LabelledRows, RowColumns
from rulegen.execute.grouping import with_recorded_columns
from rulegen.execute.memory.frame_groups import FrameSource, read_source
from rulegen.execute.memory.metrics import TRAINING_ROWS
from rulegen.execute.memory.routing import leaves_of
from rulegen.execute.table_counts import read_any_labels
from rulegen.ir.model import Model, Task
from rulegen.ir.tree import Stats
from rulegen.learn.pruning.tree_arrays import has_counts, with_counts
from rulegen.options import Data, ReadOptions
from rulegen.rules.leaf_figures import leaf_fit
from rulegen.solver.alignment import aligned


class ReportData(NamedTuple):
    """A table that has been read. `rows` are those of the `frame` that have labels, if any do."""

    name: str
    frame: pd.DataFrame
    rows: LabelledRows | None
    columns: RowColumns = NO_ROW_COLUMNS


def read_report_data(
    models: list[Model], data: Data, target: str | None, task: Task | None, options: ReadOptions
) -> ReportData:
    """The columns that any of the models tests, and labels as the first one answers them."""
    model, name = models[0], source_name(data) or "the given table"
    shared = aligned(model, models[-1])[0].schema
    features = {
        each.name: each if each.kind == shared.get(each.name, each).kind else shared[each.name]
        for other in reversed(models)
        for each in features_of(other)
    }
    columns = with_recorded_columns(model, NO_ROW_COLUMNS, lambda: column_names(data, options))
    reader = model.replace(features=tuple(features.values()))
    source = read_source([reader], data, columns, options, also=reader.features)
    read_any_labels(source, reader, target, task)
    return ReportData(name, source.frame, source.labelled, columns)


def report_source(model: Model, sample: ReportData | None) -> FrameSource | None:
    return FrameSource(model, *sample) if sample else None


class RowCounts(NamedTuple):
    """A tree without its overrides, with the labels of one set of rows in its leaves.

    `sample` is None for the training rows, of which a model holds only totals.
    """

    model: Model
    sample: ReportData | None = None

    @property
    def name(self) -> str:
        return self.sample.name if self.sample else TRAINING_ROWS

    @property
    def rows(self) -> int:
        return sum(node.stats.rows for node in self.model.tree.leaf_nodes if node.stats)


def labelled_counts(model: Model, sample: ReportData | None) -> RowCounts | None:
    """Those of the table if there is one, or else of training. A sum of trees has none."""
    tree = model.replace(overrides=None)
    if model.is_additive or (sample and sample.rows is None):
        return None
    if sample and sample.rows:
        counted = with_counts(tree, sample.rows)
        # Whatever loss grew the tree, these statistics hold variances.
        is_amount = counted.task == "regression"
        return RowCounts(counted.replace(criterion=None) if is_amount else counted, sample)
    if model.origin.stale_counts or not has_counts(tree):
        return None
    # Training by another loss leaves no variances.
    has_errors = any(leaf_fit(tree, node) is not None for node in tree.tree.nodes)
    return RowCounts(tree) if has_errors else None


def with_rows(model: Model, frame: pd.DataFrame) -> Model:
    """The tree with only the number of the frame's rows at each leaf."""
    counts = np.bincount(leaves_of(model, frame), minlength=len(model.tree.nodes)).tolist()
    nodes = [replace(node, stats=Stats(rows, ())) for node, rows in zip(model.tree.nodes, counts)]
    return model.with_nodes(tuple(nodes))
