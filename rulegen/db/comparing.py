"""`diff --data` in the engine: rows counted by their leaves, or by how their outputs change."""

import logging
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from rulegen.analysis.diff import (
    Effect,
    LeafPair,
    Move,
    compares_labels,
    effect_of,
    in_order,
    keyed_means,
    number_columns,
    typical_answer,
)
from rulegen.analysis.projection import (
    LeafOutput,
    Tolerance,
    column_names,
    leaf_outputs,
    project,
    with_answers,
)
from rulegen.codegen.sql import SumWriter, indented
from rulegen.db.column_types import DbColumn
from rulegen.db.database import Record
from rulegen.db.location import Location
from rulegen.db.predicting import TypedSource, tested_columns
from rulegen.db.profile import decoded
from rulegen.db.sql_builder import kept, select
from rulegen.db.table import DbTable, open_table
from rulegen.errors import RulegenError
from rulegen.ir.model import Model, Task
from rulegen.ir.origin import Score
from rulegen.ir.outputs import Output, answer_from_scores
from rulegen.ir.tree import Answer
from rulegen.runtime.metrics import (
    GIVEN_DATA,
    NodeTotals,
    answer_codes,
    leaf_predictions,
    score_of_risk,
    score_totals,
)

# Of each pair of rules, so that a huge table cannot flood the report.
MOST_IDS = 1000


def measure_in(
    location: Location,
    models: tuple[Model, Model],
    id: str | None,
    target: str | None,
    task: Task | None,
    output: Output,
    alike: Tolerance,
) -> Effect:
    """There are scores if `target` is given, or the table has the column that the rules name."""
    for model in models:
        model.require_constant_answers("Work on a table")
    with open_table(location) as table:
        name = target or next((m.target for m in models if m.target in table.names), None)
        columns = table.columns([*tested_columns(models), *filter(None, (name, id))])
        label = columns[name] if name and _can_score(models, columns[name], bool(target)) else None
        carried = {"y": table.sql.value(label) if label else "0"}
        carried |= {"id": _id(table, columns[id])} if id else {}
        regression = label is not None and _is_regression(models, label, task)
        reading = TypedSource(table, models, columns)
        counter = _Counter(table, reading, models, carried, label is not None, regression)
        additive = any(model.is_additive for model in models)
        return (counter.by_direction if additive else counter.by_leaf)(output, alike)


@dataclass
class _Counter:
    """`carried` has the SQL of each row's label `y`, and of its `id` if that is wanted."""

    table: DbTable
    reading: TypedSource
    models: tuple[Model, Model]
    carried: dict[str, str]
    labelled: bool
    regression: bool

    def by_leaf(self, output: Output, alike: Tolerance) -> Effect:
        models, reading = self.models, self.reading
        leaves = {
            key: reading.expression(with_answers(model, lambda leaf: leaf))
            for key, model in zip("ab", models)
        }
        routed = select(leaves | self.carried, reading.source)
        found = self._grouped(routed, ["a", "b"], [])
        rows = Counter[tuple[int, int]]()
        for before, after, count, *_ in found:
            rows[before, after] += count
        old, new = (leaf_outputs(model, output) for model in models)
        moved = [pair for pair in rows if not alike(old[pair[0]], new[pair[1]])]
        ids = self._ids(routed, moved, len(models[1].tree.nodes))
        routes = [LeafPair(*pair, count, ids.get(pair, ())) for pair, count in rows.items()]
        effect = effect_of(*models, routes, output, alike)
        if not (records := self._with_labels(found, 2)):
            return effect
        totals, classes = self._totals([record[2:] for record in records])

        def score(side: int) -> Score:
            model = models[side]
            ranks = np.searchsorted(model.tree.leaves, [record[side] for record in records])
            answers, shares = leaf_predictions(model, classes)
            shares = None if shares is None else shares[ranks]
            positive = model.decision.positive
            return score_totals(totals, answers[ranks], GIVEN_DATA, shares, classes, positive)

        return effect._replace(scores=(score(0), score(1)))

    def by_direction(self, output: Output, alike: Tolerance) -> Effect:
        """Rows are grouped by their labels `a` and `b`, and the direction `d` of their numbers."""
        by_label = compares_labels(*self.models, output)
        keys, names = ([], [[], []]) if by_label else number_columns(*self.models, output)
        sides = [_Outputs(model, self.reading, key) for model, key in zip(self.models, "ab")]
        columns = dict(self.carried)
        for key, side, own in zip("ab", sides, names):
            columns[key] = "0" if self.regression and not by_label else side.position()
            given = side.numbers(output) if own else {}
            columns |= {f"{key}{at}": given[name] if name else "0" for at, name in enumerate(own)}
            if self.regression:
                columns[f"{key}_amount"] = side.numbers("label")["prediction"]
        totals = [f"{sql} AS {name}" for side in sides for name, sql in side.totals.items()]
        summed = self._fenced(["t.*", *totals], self.reading.source)
        given_by = self._fenced([f"{sql} AS {name}" for name, sql in columns.items()], summed)
        width, tolerance = len(names[0]), self.table.sql.literal(alike.tolerance)
        routed = select(kept(*columns) | {"d": _direction(width, tolerance)}, given_by)
        sums = [f"sum({key}{at})" for key in "ab" for at in range(width)]
        errors = [f"sum((y - {key}_amount) * (y - {key}_amount))" for key in "ab" * self.regression]
        found = self._grouped(routed, ["a", "b", "d"], [*sums, *errors])

        groups = defaultdict(list)
        for record in found:
            groups[record[:2] if by_label else (record[2], 0)].append(record)
        old, new = (side.labels for side in sides)
        moved = [(a, b) for a, b in groups if (not alike(old[a], new[b]) if by_label else a)]
        by_key = routed if by_label else select({"a": "d", "b": "0", "id": "id"}, routed)
        ids, moves = self._ids(by_key, moved, len(new)), []
        for pair in moved:
            rows = sum(record[3] for record in groups[pair])
            outputs: Sequence[LeafOutput]
            if by_label:
                outputs = old[pair[0]], new[pair[1]]
            else:
                added = np.array([r[len(r) - len(sums + errors) :] for r in groups[pair]], float)
                means = (added.sum(axis=0) / rows).tolist()
                outputs = [keyed_means(keys, means[at : at + width]) for at in (0, width)]
            moves.append(Move(outputs[0], outputs[1], None, None, rows, ids.get(pair, ())))
        effect = Effect(sum(record[3] for record in found), in_order(moves))
        if not (records := self._with_labels(found, 3)):
            return effect
        return effect._replace(scores=(self._score(records, 0, old), self._score(records, 1, new)))

    def _score(self, records: Sequence[Record], side: int, labels: Sequence[Any]) -> Score:
        """From the groups of `by_direction`, which end with each side's squared errors."""
        totals, classes = self._totals([record[3:] for record in records])
        if not self.regression:
            answers = answer_codes((labels[record[side]] for record in records), classes)
            positive = self.models[side].decision.positive
            return score_totals(totals, answers, GIVEN_DATA, None, classes, positive)
        # A group in a gap has no errors of its own, and counts as answering the mean.
        of_mean = totals.errors(np.full(len(totals), totals.pooled_answer()))
        errors = np.array([record[side - 2] for record in records], float)
        risk = np.where(np.isnan(errors), of_mean, errors).sum() / totals.weight.sum()
        return score_of_risk(risk, of_mean.sum() / totals.weight.sum(), True, GIVEN_DATA)

    def _fenced(self, results: Sequence[str], source: str) -> str:
        """A subquery whose results the engine works out once a row."""
        return f"(SELECT {', '.join(results)} FROM {source} AS t{self.table.sql.dialect.fence})"

    def _grouped(self, routed: str, keys: list[str], sums: list[str]) -> list[Record]:
        """Records of the keys, a count, the label or in regression its moments, and the sums."""
        of_label, grouping = ["y"], [*keys, "y"]
        if self.regression:
            offset = f"(y - {self.table.sql.literal(self._centre)})"
            of_label, grouping = ["count(y)", f"sum({offset})", f"sum({offset} * {offset})"], keys
        results = ", ".join([*keys, "count(*)", *of_label, *sums])
        query = f"SELECT {results} FROM {routed} AS t GROUP BY {', '.join(grouping)}"
        return [tuple(record) for record in self.table.database.query(query)]

    def _with_labels(self, records: Sequence[Record], keys: int) -> list[Record]:
        at = keys + 1
        found = [r for r in records if (r[at] if self.regression else r[at] is not None)]
        return found if self.labelled else []

    def _totals(self, records: Sequence[Record]) -> tuple[NodeTotals, list[object]]:
        """From records of `_grouped` less their keys. Also gives the labels, in order."""
        if self.regression:
            rows, offsets, squares = np.array([record[1:4] for record in records], float).T
            spread = np.maximum(squares - offsets**2 / rows, 0)
            sums = np.column_stack([rows, rows, self._centre + offsets / rows, spread])
            return NodeTotals(sums, True), []
        labels = decoded([record[1] for record in records])
        classes = {label: position for position, label in enumerate(dict.fromkeys(labels), 1)}
        sums = np.zeros((len(records), 1 + len(classes)))
        for line, record, label in zip(sums, records, labels):
            line[0] = line[classes[label]] = record[0]
        return NodeTotals(sums, False), list(classes)

    @cached_property
    def _centre(self) -> float:
        """Squares are taken about a value near the labels, which keeps their precision."""
        answers = [answer for model in self.models for answer in model.answers()]
        answers += [answer_from_scores(m, m.base_score) for m in self.models if m.is_additive]
        return float(np.median(np.array(answers, float)))

    def _ids(
        self, routed: str, moved: Sequence[tuple[int, int]], width: int
    ) -> dict[tuple[int, int], list[object]]:
        """The least ids of the rows that have each of these pairs of `a` and `b`."""
        if "id" not in self.carried or not moved:
            return {}
        pairs = ", ".join(str(before * width + after) for before, after in moved)
        numbered = select(
            kept("a", "b", "id") | {"n": "row_number() OVER (PARTITION BY a, b ORDER BY id)"},
            routed,
            f"{self.table.sql.dialect.as_bigint.format('a')} * {width} + b IN ({pairs})",
        )
        ids = defaultdict(list)
        query = f"SELECT a, b, id FROM {numbered} AS t WHERE n <= {MOST_IDS} ORDER BY a, b, n"
        for before, after, id in self.table.database.query(query):
            ids[before, after].append(id)
        return ids


class _Outputs:
    """The SQL of what a model gives a row. It may use the names of `totals`, which are its sums."""

    def __init__(self, model: Model, reading: TypedSource, key: str) -> None:
        self.model, self.reading = model, reading
        self.labels = list[Answer | None](dict.fromkeys([None, *model.classes, *model.answers()]))
        self.totals: dict[str, str] = {}
        if model.is_additive:
            self.writer = writer = SumWriter(model, reading.options(model, "label"))
            self.totals = {f"rulegen_{key}{at}": indented(x) for at, x in enumerate(writer.totals)}
            writer.totals = list(self.totals)

    def position(self) -> str:
        """That of the row's label in `labels`."""
        model, place = self.model, {label: at for at, label in enumerate(self.labels)}.__getitem__
        if not model.is_additive:
            nodes = model.tree.nodes
            return self.reading.expression(with_answers(model, lambda at: place(nodes[at].answer)))
        if not model.classes:
            return "0"
        return indented(self.writer.overridden(self.writer.label(place), place))

    def numbers(self, output: Output) -> dict[str, str]:
        model = self.model
        if model.is_additive:
            return dict(
                zip(column_names(model, output), map(indented, self.writer.columns(output)))
            )
        columns = project(model, output).items()
        return {name: self.reading.expression(with_answers(model, x)) for name, x in columns}


def _direction(width: int, tolerance: str) -> str:
    """0 if the numbers `a0`, `a1`, ... are within the tolerance of `b0`, `b1`, ..."""
    if not width:
        return "0"
    gaps = (" OR ".join(f"{key}{at} IS NULL" for at in range(width)) for key in "ab")
    moved = " OR ".join(f"abs(b{at} - a{at}) > {tolerance}" for at in range(width))
    tests = [*gaps, *[f"b0 - a0 > {tolerance}"] * (width == 1), moved]
    return f"CASE {' '.join(f'WHEN {x} THEN {n}' for n, x in enumerate(tests, 1))} ELSE 0 END"


def _can_score(models: Sequence[Model], label: DbColumn, demanded: bool) -> bool:
    worded = {isinstance(typical_answer(model), str) for model in models if model.n_leaves}
    if label.kind in ("text", "number", "boolean") and worded == {label.kind == "text"}:
        return True
    cause = f"The label {label.name!r} holds {label.type} values, unlike the rules' answers."
    if demanded:
        raise RulegenError(f"{cause} Convert it in a --query, or name another with --target.")
    logging.getLogger("rulegen").warning(f"The rules were not scored. {cause}")
    return False


def _is_regression(models: Sequence[Model], label: DbColumn, task: Task | None) -> bool:
    """Rules that answer with whole numbers do not say, and then the label's type decides."""
    task = task or models[0].task or models[1].task
    return label.kind == "number" and (task == "regression" if task else not label.whole)


def _id(table: DbTable, column: DbColumn) -> str:
    """An id that a report can show."""
    if column.kind is None or column.binary:
        return table.sql.as_text(column)
    return table.sql.as_fetched(column) if column.is_integral else table.sql.name(column.name)
