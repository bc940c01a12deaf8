"""`rulegen.predict`."""

import logging
from typing import Any, Unpack

import numpy as np
import pandas as pd

from rulegen.api.arguments import require_model
from rulegen.data.frames import Data, as_fitted, column_names, frame_for
from rulegen.data.read_options import ReadOptions
from rulegen.db.location import destination_of, locate
from rulegen.ir.model import Model, limits_rows
from rulegen.ir.outputs import Output
from rulegen.jit import thread_count
from rulegen.runtime.predictor import AssumptionViolations, PredictionSummary, Predictor

logger = logging.getLogger("rulegen")


def predict(
    model: Model,
    data: Data = None,
    *,
    output: Output = "label",
    explain: bool = False,
    threads: int | None = None,
    database: str | None = None,
    table: str | None = None,
    query: str | None = None,
    into: str | None = None,
    view: str | None = None,
    replace: bool = False,
    prefix: str = "",
    **options: Unpack[ReadOptions],
) -> Any:
    """One answer for each row of `data`: a path, or a pandas, Polars or Arrow table.

    Rules from scikit-learn also take an array, with its columns in the order they were fitted in.

    Labels and rule ids come as a NumPy array of the labels' own type, with None in gaps.
    Probabilities come as a DataFrame with one column a class, and NaN in gaps. With `explain`, the
    result is a DataFrame of the columns that the command adds: `prediction`, `rule`, `condition`.

    A Spark DataFrame comes back with those columns added, their names starting with `prefix`. So
    does a `table` or `query` of a `database`, as a pandas frame; unless `into` or `view` names a
    table or view to make there, which may exist already only with `replace`.
    """
    require_model(model)
    location = locate(data, database, table, query, options)
    destination = destination_of(location, into, view, replace)
    if location:
        from rulegen.db.predicting import predict_in

        return predict_in(model, location, output, explain, prefix, destination)
    data, options = as_fitted(model, data, options)
    columns = getattr(data, "column_names" if hasattr(data, "num_rows") else "columns", ())
    predictor = Predictor(model, output, explain, {*map(str, columns)})
    names = column_names(data, options) if limits_rows(model.assumptions) else None
    violations = AssumptionViolations(
        model, names or [f.name for f in predictor.model.used_features]
    )
    frame = frame_for(predictor.model, data, violations.features, **options)
    violations.add(frame)
    violations.warn()
    outcomes = predictor.outcomes(frame, thread_count(threads))
    if logger.isEnabledFor(logging.INFO):
        summary = PredictionSummary(predictor.model.used_features)
        summary.add(frame, outcomes["prediction"])
        logger.info(summary.summary())
    if explain:
        series = {
            prefix + name: pd.Series(values := outcome.to_numpy(), frame.index, values.dtype)
            for name, outcome in outcomes.items()
        }
        return pd.DataFrame(series, copy=False)
    prediction, *shares = outcomes.values()
    if not shares:
        return prediction.to_numpy()
    by_class = np.array([share.values for share in shares], np.float64).take(
        prediction.codes, axis=1
    )
    return pd.DataFrame(by_class.T, frame.index, pd.Index(model.classes), copy=False)
