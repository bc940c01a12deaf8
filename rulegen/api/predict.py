"""`rulegen.predict`."""

import logging
from typing import Any, Unpack

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from rulegen.api.arguments import public
from rulegen.data.frames import as_fitted, column_names, frame_for
from rulegen.execute.added_columns import Outputs, is_single
from rulegen.execute.db.location import destination_of, locate
from rulegen.execute.memory.predictor import Predictor, predictor_of
from rulegen.execute.memory.routing import Rows, expect_more, number_positions, numbers_in
from rulegen.execute.memory.unusual_rows import AssumptionViolations, PredictionSummary
from rulegen.ir.cache import cached
from rulegen.ir.derived import columns_read
from rulegen.ir.model import Assumptions, Model, limits_rows
from rulegen.jit import thread_count
from rulegen.lower.plan import output_names
from rulegen.options import Data, ReadOptions, SourceOptions, given_in

logger = logging.getLogger("rulegen")


@public
def predict(
    model: Model,
    data: Data = None,
    *,
    output: Outputs = "label",
    explain: bool = False,
    threads: int | None = None,
    into: str | None = None,
    view: str | None = None,
    replace: bool = False,
    prefix: str = "",
    **options: Unpack[SourceOptions],
) -> Any:
    """Answer every row of a table.

    Args:
        model: The model.
        data: A path, or a pandas, Polars, Arrow or Spark table. A model that was fitted on an
            array also takes one, with its columns in the same order.
        output: `label`, `probability` (of the positive class), `probabilities` (of each class), or
            the id of the `rule` that answers. An additive model has no rule ids, but gives its
            `score`, or each tree's `points`. A list gives several.
        explain: Add the id and the condition of each row's rule, or an additive model's reasons.
        threads: How many threads (default: one for each core).
        into: A table to make in the database.
        view: A view to make in the database.
        replace: Let `into` or `view` replace one that exists.
        prefix: Start the names of the new columns with this.
        **options: Where the table is, and how to read it.

    Returns:
        Labels, rule ids, a probability and a single score as a NumPy array, with None or NaN in
        gaps. Probabilities, and scores for several classes, as a DataFrame with a column for each
        class; points, with one for the base score and each tree. For a list of outputs, or with
        `explain`, a DataFrame with the columns that the command would add.
        From Spark or a database, the table with the new columns added.

    Example:
        >>> golf = rulegen.load("samples/emitted/golf.json")
        >>> rulegen.predict(golf, "samples/golf.csv")[:3].tolist()
        ['No', 'No', 'Yes']
    """
    alone = is_single(output) and not explain
    if not (options or into or view or replace or logger.isEnabledFor(logging.INFO)):
        named = output if isinstance(output, str) else output_names(output)
        if direct := _for_numbers(model, _names_of(data), named, explain):
            predictor, positions = direct
            if (numbers := numbers_in(model, data, positions)) is not None:
                index = getattr(data, "index", None)
                return _result(predictor, numbers, threads, index, alone, prefix)
    reading = given_in(ReadOptions, options)
    location = locate(data, options, reading)
    destination = destination_of(location, into, view, replace)
    if location:
        from rulegen.execute.db.predicting import predict_in

        return predict_in(model, location, output, explain, prefix, destination)
    data, reading = as_fitted(model, data, reading)
    columns = getattr(data, "column_names" if hasattr(data, "num_rows") else "columns", ())
    predictor = predictor_of(model, output, explain, {*map(str, columns)})
    known = column_names(data, reading) if limits_rows(model.assumptions) else None
    violations = AssumptionViolations(
        model, known or [f.name for f in columns_read(predictor.model.used_features)]
    )
    frame = frame_for(predictor.model, data, violations.features, **reading)
    violations.add(frame)
    violations.warn()
    result = _result(predictor, frame, threads, frame.index, alone, prefix)
    if logger.isEnabledFor(logging.INFO):
        summary = PredictionSummary(predictor.model.used_features)
        first = np.asarray(result if result.ndim == 1 else result.iloc[:, 0])
        summary.add(frame, int(pd.isna(first).sum()))
        logger.info(summary.summary())
    return result


def _names_of(data: Data) -> tuple[Any, ...] | int:
    """The columns of a pandas frame, or the width of a NumPy matrix; none for any other table."""
    if type(data) is np.ndarray and data.ndim == 2 and not data.dtype.names:
        return int(data.shape[1])
    return tuple(data.columns.tolist()) if isinstance(data, pd.DataFrame) else ()


@cached
def _for_numbers(
    model: Model, columns: tuple[Any, ...] | int, output: Outputs, explain: bool
) -> tuple[Predictor, NDArray[np.intp]] | None:
    """For a table that may need no reading: its predictor, and where the tested columns are."""
    if model.assumptions != Assumptions():
        return None
    names = (
        [*as_fitted(model, np.zeros((0, columns)), {})[0]] if isinstance(columns, int) else columns
    )
    if (positions := number_positions(model, names)) is None:
        return None
    return predictor_of(model, output, explain, {*names}), positions


def _result(
    predictor: Predictor, rows: Rows, threads: int | None, index: Any, alone: bool, prefix: str
) -> Any:
    expect_more(predictor.model, len(rows))
    if alone:
        return predictor.result(rows, thread_count(threads), index)
    return predictor.frame(rows, thread_count(threads), index, prefix)
