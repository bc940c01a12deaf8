"""Predict from file to file, a batch at a time."""

import logging
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import pyarrow as pa

from rulegen.data.columns import features_of
from rulegen.data.frames import FeatureReader, opened
from rulegen.data.header_row import TableFile
from rulegen.data.writers import writing
from rulegen.errors import RulegenError
from rulegen.execute.added_columns import Outputs, check_new_names
from rulegen.execute.memory.interpreter import Coded, Values, count_gaps
from rulegen.execute.memory.predictor import predictor_of
from rulegen.execute.memory.unusual_rows import AssumptionViolations, PredictionSummary
from rulegen.ir.expr import Type
from rulegen.ir.model import Model
from rulegen.options import Data, ReadOptions

_ARROW_TYPES = {
    "float": pa.float64(),
    "integer": pa.int64(),
    "text": pa.string(),
    "boolean": pa.bool_(),
}


def predict_to_files(
    model: Model,
    data: Data,
    paths: Sequence[Path],
    output: Outputs,
    explain: bool,
    prefix: str,
    options: ReadOptions,
    raw_cells: bool = False,
) -> None:
    """Write the input's cells as they were, then the new columns. No paths: standard output."""
    with ExitStack() as outputs, opened(data, options) as table:
        names = table.names(options)
        predictor = predictor_of(model, output, explain, names.known)
        violations = AssumptionViolations(model, names.known)
        reader = FeatureReader(
            table, [*violations.features, *features_of(predictor.model)], options
        )
        summary = PredictionSummary(predictor.model.used_features)
        types = [column.type for column in predictor.plan.columns]
        added = [prefix + column.name for column in predictor.plan.columns]
        check_new_names([name for name in added if name in names.known])
        write = outputs.enter_context(writing(paths, raw_cells, _untyped(table, predictor.model)))
        for batch in table.batches(range(len(table.header))):
            frame = reader.frame(batch)
            found = [*predictor.columns(frame).values()]
            columns = map(_as_arrow, found, types)
            write(pa.table([*batch, *columns], names=[*table.header, *added]))
            summary.add(frame, count_gaps(found[0]))
            violations.add(frame)
    logging.getLogger("rulegen").info(summary.summary())
    violations.warn()


def _untyped(table: TableFile, model: Model) -> list[int]:
    """The columns of a text file that may hold plain numbers or dates."""
    if table.typed:
        return []
    text = {feature.name.strip() for feature in model.features if feature.kind == "text"}
    plain = range(len(table.header)) if table.decimal == "." else table.with_point
    return [at for at in plain if table.header[at].strip() not in text]


def _as_arrow(values: Values, type: Type) -> Any:
    """The type is stated, since a batch that falls wholly in gaps would not show it."""
    try:
        if not isinstance(values, Coded):
            return pa.array(values, _ARROW_TYPES[type])
        distinct = pa.array(values.values, _ARROW_TYPES[type])
    except (OverflowError, pa.ArrowInvalid):
        raise RulegenError(
            "An answer is too large for a 64-bit integer column. Make it text."
        ) from None
    return pa.DictionaryArray.from_arrays(values.codes, distinct)
