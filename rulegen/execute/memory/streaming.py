"""Predict from file to file, a batch at a time."""

import logging
from collections.abc import Sequence
from contextlib import ExitStack
from functools import cache, partial
from pathlib import Path
from typing import Any

import pyarrow as pa

from rulegen.data.columns import features_of
from rulegen.data.frames import FeatureReader, opened
from rulegen.data.header_row import TableFile
from rulegen.data.writers import writing
from rulegen.errors import RulegenError, option
from rulegen.execute.memory.predictor import (
    AssumptionViolations,
    OutputColumn,
    PredictionSummary,
    Predictor,
)
from rulegen.ir.model import Model
from rulegen.ir.outputs import Output
from rulegen.options import Data, ReadOptions


def predict_to_files(
    model: Model,
    data: Data,
    paths: Sequence[Path],
    output: Output,
    explain: bool,
    prefix: str,
    options: ReadOptions,
    raw_cells: bool = False,
) -> None:
    """Write the input's cells as they were, then the new columns. No paths: standard output."""
    with ExitStack() as outputs, opened(data, options) as table:
        names = table.names(options)
        predictor = Predictor(model, output, explain, names.known)
        violations = AssumptionViolations(model, names.known)
        reader = FeatureReader(
            table, [*violations.features, *features_of(predictor.model)], options
        )
        summary = PredictionSummary(predictor.model.used_features)
        type_of = cache(partial(_column_type, predictor.model, output))
        write = outputs.enter_context(writing(paths, raw_cells, _untyped(table, predictor.model)))
        for batch in table.batches(range(len(table.header))):
            frame = reader.frame(batch)
            outcomes = predictor.outcomes(frame, threads=1)
            added = [prefix + name for name in outcomes]
            check_new_names([name for name in added if name in names.known])
            columns = map(_as_arrow, outcomes.values(), map(type_of, outcomes))
            write(pa.table([*batch, *columns], names=[*table.header, *added]))
            summary.add(frame, outcomes["prediction"].count_gaps())
            violations.add(frame)
    logging.getLogger("rulegen").info(summary.summary())
    violations.warn()


def check_new_names(taken: Sequence[str]) -> None:
    """`taken` are the table's columns that new ones would repeat."""
    if taken:
        raise RulegenError(
            f"The table already has a column {taken[0]!r}. Give the new columns other names, as "
            f"in {option('prefix', 'new_')}"
        )


def _untyped(table: TableFile, model: Model) -> list[int]:
    """The columns of a text file that may hold plain numbers or dates."""
    if table.typed:
        return []
    text = {feature.name.strip() for feature in model.features if feature.kind == "text"}
    plain = range(len(table.header)) if table.decimal == "." else table.with_point
    return [at for at in plain if table.header[at].strip() not in text]


def _column_type(model: Model, output: Output, name: str) -> Any:
    """The type of a coded column, which a batch that falls wholly in gaps would not show."""
    answers = [*model.classes] if model.is_additive else list(model.answers())
    if any(isinstance(answer, int) and answer.bit_length() > 63 for answer in answers):
        raise RulegenError("An answer is too large for a 64-bit integer column. Make it text.")
    if name.startswith("probability_"):
        return pa.float64()
    is_answer = name == "prediction" and answers and output != "rule"
    return pa.array(answers[:1]).type if is_answer else pa.string()


def _as_arrow(outcome: OutputColumn, of_type: Any) -> Any:
    if outcome.codes is None:
        return pa.array(outcome.values)
    return pa.DictionaryArray.from_arrays(outcome.codes, pa.array(outcome.values, of_type))
