"""The table that a report measures rules on."""

from typing import NamedTuple

import pandas as pd

from rulegen.analysis.alignment import aligned
from rulegen.errors import RulegenError
from rulegen.ir.tree import Task, Tree
from rulegen.tables.features import features_of
from rulegen.tables.labels import Labelled, read_labelled
from rulegen.tables.options import ReadOptions
from rulegen.tables.sources import Data, column_names, source_name, to_frame


class Sample(NamedTuple):
    """A table that has been read. `rows` is None if it has no labels."""

    name: str
    frame: pd.DataFrame
    rows: Labelled | None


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
    names = column_names(data, options)
    return names is not None and column not in names
