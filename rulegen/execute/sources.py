"""Open a table for grouping, wherever it is."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from rulegen.data.frames import as_fitted, column_names
from rulegen.data.labels import RowColumns
from rulegen.execute.db.location import locate
from rulegen.execute.grouping import GroupSource, can_read, with_recorded_columns
from rulegen.execute.memory.frame_groups import read_source
from rulegen.ir.model import Model
from rulegen.options import Data, ReadOptions, SourceOptions, given_in


@contextmanager
def open_source(
    models: Sequence[Model],
    data: Data,
    columns: RowColumns,
    options: SourceOptions,
    optional: Sequence[Model] = (),
) -> Iterator[GroupSource]:
    """The table must have the columns that the models test. The `optional` ones it may lack."""
    for model in models:
        model.require_constant_answers("Work on a table")
    reading = given_in(ReadOptions, options)
    if location := locate(data, options, reading):
        from rulegen.execute.db.table import open_table
        from rulegen.execute.db.table_groups import TableSource

        with open_table(location) as table:
            columns = with_recorded_columns(models[0], columns, lambda: table.names)
            readable = (model for model in optional if can_read(model, table.names))
            yield TableSource(table, [*readable, *models], columns)
        return
    if len(models) == 1:
        data, reading = as_fitted(models[0], data, reading)
    columns = with_recorded_columns(models[0], columns, lambda: column_names(data, reading))
    names = column_names(data, reading) if optional else None
    readable = (model for model in optional if names is None or can_read(model, names))
    yield read_source([*readable, *models], data, columns, reading)
