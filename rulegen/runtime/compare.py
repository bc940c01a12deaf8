"""`diff --data` on a table in memory: its rows' routes through two trees, and their scores."""

import logging

import numpy as np
import pandas as pd

from rulegen.analysis.diff import LeafPair
from rulegen.data.columns import features_of, holds_text, series_of
from rulegen.data.frames import source_name, text_as, to_frame
from rulegen.data.labels import read_labelled
from rulegen.errors import RulegenError
from rulegen.ir.model import Model, Task
from rulegen.ir.origin import Score
from rulegen.ir.schema import Feature
from rulegen.options import Data, ReadOptions
from rulegen.runtime.metrics import score
from rulegen.runtime.routing import leaves_of


def measure(
    first: Model,
    second: Model,
    data: Data,
    id: str | None,
    target: str | None,
    task: Task | None,
    options: ReadOptions,
) -> tuple[list[LeafPair], tuple[Score, Score] | None]:
    """There are scores if `target` is given, or the table has the column that the rules name."""
    features = {
        feature.name: feature for model in (second, first) for feature in features_of(model)
    }
    frame = to_frame(data, list(features.values()), **options)
    routes = _routes(first, second, frame, id)
    label = target or next((t.target for t in (first, second) if t.target in frame.columns), None)
    if label is None:
        return routes, None

    try:
        table = _with_typed_labels(frame, label, first, options) if source_name(data) else frame
        rows = read_labelled(first, table, label, task or first.task or second.task)
        if rows.task == "regression" and any(isinstance(n.answer, str) for n in second.tree.nodes):
            raise RulegenError("The first rules answer with amounts and the second with text.")
        return routes, (score(first, rows), score(second, rows))
    except RulegenError as error:
        if target:
            raise
        logging.getLogger("rulegen").warning(f"The rules were not scored. {error}")
        return routes, None


def _with_typed_labels(
    frame: pd.DataFrame, label: str, model: Model, options: ReadOptions
) -> pd.DataFrame:
    """A text file's labels arrive as text, and standard input cannot be read a second time."""
    answer = next(model.answers(), "")
    if isinstance(answer, str) or not holds_text(text := series_of(frame, label)):
        return frame
    feature = Feature(label, "boolean" if isinstance(answer, bool) else "number")
    return frame.assign(**{label: text_as(feature, text, options)})


def _routes(first: Model, second: Model, frame: pd.DataFrame, id: str | None) -> list[LeafPair]:
    width = len(second.tree.nodes)
    keys = leaves_of(first, frame).astype(np.int64) * width + leaves_of(second, frame)
    distinct, counts = np.unique(keys, return_counts=True)
    routes = [
        LeafPair(key // width, key % width, rows)
        for key, rows in zip(distinct.tolist(), counts.tolist())
    ]
    if id is None:
        return routes
    column = series_of(frame, id).iloc[np.argsort(keys, kind="stable")]
    # Whole numbers arrive as floats if the rules test the column, or some are missing.
    column = column.convert_dtypes() if column.dtype.kind == "f" else column
    ids = column.astype(object).where(column.notna(), None).tolist()
    ends = np.cumsum(counts).tolist()
    return [route._replace(ids=ids[end - route.rows : end]) for route, end in zip(routes, ends)]
