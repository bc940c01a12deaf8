"""A table made ready for training: typed columns, coded labels, weights and the task."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Unpack, get_args

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from rulegen.errors import RulegenError, plural, unknown
from rulegen.ir.nodes import Answer
from rulegen.ir.origin import LeftOut
from rulegen.ir.tree import Task
from rulegen.tables.columns import Column, UnsupportedColumn, column_of, without_unused
from rulegen.tables.options import ReadOptions, as_list
from rulegen.tables.sources import Data, source_name, to_frame


@dataclass(frozen=True, eq=False)
class Dataset:
    """`labels` are int32 positions in `classes`, or float64 values for regression."""

    columns: tuple[Column, ...]
    target: str
    task: Task
    classes: tuple[Answer, ...]
    labels: NDArray[Any]
    weights: NDArray[np.float64] | None = None
    source: str = ""
    left_out: tuple[LeftOut, ...] = ()


def prepare(data, target, *, task=None, ignore=(), categorical=(), weight=None, guard_rails=True, **options):
    frame = to_frame(data, **options)
    label = column_of(target, frame[target])
    if task is None:
        task = "classification" if label.categories or len(np.unique(label.values)) * 3 <= min(60, len(frame)) else "regression"
    classes = ()
    if task == "classification":
        label = label.as_categories()
        classes = tuple(int(c) for c in label.categories) if frame[target].dtype.kind == "i" else label.categories
    columns = [column_of(n, frame[n]) for n in frame if n not in (target, weight, *ignore)]
    columns = [c.as_categories() if c.name in categorical else c for c in columns]
    weights = None if weight is None else column_of(weight, frame[weight]).values
    return Dataset(tuple(columns), target, task, classes, label.values, weights, source_name(data))
