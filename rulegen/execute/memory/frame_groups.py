"""Group a frame's rows, and total them."""

from collections.abc import Container, Iterator, Sequence
from copy import copy
from typing import Any

import numpy as np
import pandas as pd

from rulegen.data.columns import column_as, column_of, features_of, holds_text, series_of
from rulegen.data.fingerprint import joint_history
from rulegen.data.frames import source_name, text_as, to_frame
from rulegen.data.labels import (
    NO_ROW_COLUMNS,
    LabelledRows,
    RowColumns,
    check_weights,
    described,
    read_labelled,
    subset,
)
from rulegen.execute.grouping import Groups, Key, check_segments, label_kind, segment_name
from rulegen.execute.memory.interpreter import Array, Coded, Codes, Interpreter, Values, to_numbers
from rulegen.execute.memory.metrics import (
    GIVEN_DATA,
    Floats,
    Mask,
    NodeTotals,
    Predictions,
    effective_rows,
    totals_by,
)
from rulegen.execute.memory.routing import ReadOnce
from rulegen.execute.table_counts import by_prediction, score_in
from rulegen.ir.expr import Term
from rulegen.ir.model import Model, Task
from rulegen.ir.origin import History, Score
from rulegen.ir.schema import Feature
from rulegen.options import Data, ReadOptions

_PROBED_ROWS = 4_000


class FrameSource:
    """A `GroupSource`. `labelled` has the rows that have a label, if those have been read.

    `model` says what labels to expect, and `options` how to read them.
    """

    def __init__(
        self,
        model: Model,
        name: str,
        frame: pd.DataFrame,
        labelled: LabelledRows | None = None,
        columns: RowColumns = NO_ROW_COLUMNS,
        options: ReadOptions | None = None,
    ) -> None:
        self.name, self.frame, self.labelled, self.columns = name, frame, labelled, columns
        self._model, self._options = model, options or ReadOptions()
        self.names: Container[str] = frame.columns
        self.classes = model.classes if labelled is None else labelled.classes
        weights = None
        if columns.weight is not None and len(frame):
            weights = column_as(Feature(columns.weight, "number"), frame).values
            usable = np.isfinite(weights) & (weights >= 0)
            check_weights(columns.weight, int((~usable).sum()), weights[usable].sum())
        self._whole = LabelledRows(frame, "", "regression", (), np.zeros(len(frame)), weights)
        if len(frame):
            self._whole = described(self._whole, columns._replace(id=None))
        self._has_label = np.ones(len(frame), bool)
        self._count()

    def _count(self) -> None:
        counts, weights = self._whole.counts, self._whole.weights
        self._rows = ReadOnce(self.frame)
        self.rows = len(self.frame) if counts is None else int(counts.sum())
        self.size = float(self.rows)
        if (self.columns.weight or self.columns.exposure) and weights is not None:
            self.size = effective_rows(weights, np.ones(len(weights)) if counts is None else counts)

    def read_labels(self, label: str, task: Task | None, demanded: bool) -> Task | None:
        """This follows the reading, since a pipe does not say beforehand whether it has the column.

        It applies --missing and --case, and gives a file's labels the type of the model's answers.
        """
        model, frame, options = self._model, self.frame, self._options
        feature = Feature(label, label_kind(model), tuple(map(str, model.classes)))
        if holds_text(text := series_of(frame, label)) and self.name:
            frame = frame.assign(**{label: text_as(feature, text, options)})
        else:
            missing, case = options.get("missing"), options.get("case")
            frame = to_frame(frame, [feature], missing=missing, case=case)
        self._has_label = series_of(frame, label).notna().to_numpy()
        if not (demanded or self._has_label.any()):
            return None
        columns = self.columns._replace(id=None)
        found = read_labelled(model, frame, label, task, columns.weight, row_columns=columns)
        self.frame, self.labelled, self.classes = frame, found, found.classes
        self._count()
        return found.task

    def groups(self, keys: Sequence[Term], sums: Sequence[Term] = ()) -> Groups:
        labelled, counts = self.labelled, self._whole.counts
        values = (interpreter := Interpreter([*keys, *sums])).run(self._rows)
        groups, lines = _grouped(values[: len(keys)])
        size = len(lines[0])

        def total(numbers: Any) -> Floats:
            return np.bincount(groups, numbers, size).astype(float)

        added = [
            total(to_numbers(x) * (1 if counts is None else counts)) for x in values[len(keys) :]
        ]
        rows = total(counts)
        weights = rows if self._whole.weights is None else total(self._whole.weights)
        found = Groups([*lines], rows, weights, None, added)
        if labelled is None:
            return found
        if len(labelled.frame) == len(self.frame):
            return found._replace(totals=totals_by(groups, size, labelled))
        # The labels get groups of their own, which add no rows.
        groups, more = _grouped(interpreter.run(labelled.frame)[: len(keys)])
        padding = np.zeros(len(more[0]))
        rows, weights, *added = (np.append(x, padding) for x in (found.rows, found.weights, *added))
        totals = totals_by(size + groups, len(rows), labelled)
        return Groups([*map(np.append, lines, more)], rows, weights, totals, added)

    def ids(self, keys: Sequence[Term], wanted: Sequence[Key]) -> dict[Key, list[object]]:
        if self.columns.id is None:
            return {}
        column = series_of(self.frame, self.columns.id)
        groups, lines = _grouped(Interpreter(keys).run(self.frame))
        # Whole numbers arrive as floats if the rules test the column, or some are missing.
        column = column.convert_dtypes() if column.dtype.kind == "f" else column
        cells = column.astype(object).where(column.notna(), None).to_numpy()
        found: dict[Key, list[object]] = {key: [] for key in wanted}
        by_group = [*map(found.get, zip(*(line.astype(int).tolist() for line in lines)))]
        rows = np.flatnonzero(np.array([x is not None for x in by_group], bool)[groups])
        for group, cell in zip(groups[rows].tolist(), cells[rows].tolist()):
            by_group[group].append(cell)
        return found

    def sample(self, columns: Sequence[Feature], size: int, by: Term | None = None) -> pd.DataFrame:
        if by is None:
            return self.frame.sample(min(size, len(self.frame)), random_state=0)
        [values] = Interpreter([by]).run(self.frame)
        return self.frame.iloc[pd.Series(to_numbers(values)).nlargest(size).index]

    def history(self, models: Sequence[Model]) -> History:
        return "unknown" if self.labelled is None else joint_history(models, self.labelled)

    def segments(self, name: str) -> Iterator[tuple[str | None, "FrameSource"]]:
        tested = next((x for x in self._model.used_features if x.name == name), None)
        series = series_of(self.frame, name)
        if not tested and self.name and holds_text(series):
            series = pd.Series(text_as(Feature(name, "text"), series, self._options))
        column = column_as(tested, self.frame) if tested else column_of(name, series)
        if column.categories is None:
            codes, values = pd.factorize(column.values, sort=True)
            names = values.tolist()
        else:
            codes, names = column.values, [*column.categories]
        weights = np.bincount(codes + 1, self._whole.weights)
        check_segments(name, int(np.count_nonzero(weights[1:])))
        for code in np.flatnonzero(weights) - 1:
            value = None if code < 0 else names[code]
            yield segment_name(column.kind, value), self._part(codes == code)

    def thinned(self, size: int) -> "FrameSource":
        if len(self.frame) <= size:
            return self
        return self._part(np.random.default_rng(0).random(len(self.frame)) < size / len(self.frame))

    def _part(self, within: Mask) -> "FrameSource":
        part, known = copy(self), np.flatnonzero(within[self._has_label])
        part._whole = subset(self._whole, np.flatnonzero(within))
        part.frame, part._has_label = part._whole.frame, self._has_label[within]
        part.labelled = subset(self.labelled, known) if self.labelled and len(known) else None
        part._count()
        return part


def _grouped(keys: Sequence[Values]) -> tuple[Codes, list[Floats]]:
    """Each row's group, and each key's values. Where fractions seldom tie, the rows stay apart."""
    lines = [*{id(x): x for x in (x.codes if isinstance(x, Coded) else x for x in keys)}.values()]
    rows = np.arange(len(lines[0]))
    fractions = (line[:_PROBED_ROWS] for line in lines if line.dtype.kind == "f")
    if not len(rows) or any(2 * len(pd.unique(line)) > len(line) for line in fractions):
        return rows, [to_numbers(key).astype(float, copy=False) for key in keys]
    groups, size = np.zeros(len(rows), np.intp), 1
    for line in lines:
        codes, count = _compact(line, len(rows))
        groups *= count
        groups += codes
        size *= count
        if size > len(rows):
            groups, size = _compact(groups, len(rows))
    groups = (np.cumsum(np.bincount(groups) > 0) - 1).take(groups)
    examples = np.empty(groups.max() + 1, np.intp)
    examples[groups] = rows
    some = (
        Coded(x.values, x.codes[examples]) if isinstance(x, Coded) else x[examples] for x in keys
    )
    return groups, [to_numbers(key).astype(float, copy=False) for key in some]


def _compact(numbers: Array, most: int) -> tuple[Codes, int]:
    """Codes from 0 in the same order, and a bound on them of `most` or less. Hashing is slow."""
    if numbers.dtype.kind != "f":
        low, high = int(numbers.min()), int(numbers.max())
        if high - low < most:
            return np.subtract(numbers, low, dtype=np.intp), high - low + 1
    codes, distinct = pd.factorize(numbers, sort=True, use_na_sentinel=False)
    return codes, len(distinct)


def read_source(
    models: Sequence[Model],
    data: Data,
    columns: RowColumns,
    options: ReadOptions,
    also: Sequence[Feature] = (),
) -> FrameSource:
    """`also` are columns to read besides those that the models test."""
    read = [each for model in reversed(models) for each in features_of(model)]
    features = {each.name: each for each in sorted(read, key=lambda each: each.nan_in_frames)}
    frame = to_frame(data, [*also, *features.values(), *columns.numbers], **options)
    return FrameSource(models[0], source_name(data), frame, None, columns, options)


def predict_groups(model: Model, rows: LabelledRows) -> tuple[NodeTotals, Predictions]:
    found = by_prediction(FrameSource(model, "", rows.frame, rows), model)
    return found.totals, Predictions(found.answers, found.probabilities)


def score(model: Model, rows: LabelledRows, method: str = GIVEN_DATA) -> Score:
    return score_in(FrameSource(model, "", rows.frame, rows), model, method)
