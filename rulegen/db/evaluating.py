"""Count a table in its database for `evaluate`: one GROUP BY for the scores, and one a tree."""

from collections.abc import Sequence

import numpy as np

from rulegen.analysis.projection import overrides_of, with_answers
from rulegen.codegen.sql import SumWriter, indented
from rulegen.data.labels import (
    check_finite,
    check_label_size,
    check_labelled,
    check_weight_kind,
    check_weights,
    settle_task,
)
from rulegen.db.database import Record
from rulegen.db.location import Location
from rulegen.db.predicting import TypedSource, tested_columns
from rulegen.db.profile import decoded
from rulegen.db.sql_builder import select
from rulegen.db.table import DbTable, open_table
from rulegen.errors import RulegenError
from rulegen.ir.model import Model, Task
from rulegen.ir.tree import Answer
from rulegen.ir.validate import LARGEST
from rulegen.runtime.evaluation import LeafCounts, TableCounts, check_rows, label_kind
from rulegen.runtime.metrics import (
    Floats,
    NodeTotals,
    Predictions,
    answer_codes,
    in_order_of,
    leaf_predictions,
)
from rulegen.runtime.scoring import class_positions, linked


def count_in(
    location: Location,
    model: Model,
    trees: Sequence[Model],
    target: str | None,
    task: Task | None,
    weight: str | None,
) -> TableCounts:
    with open_table(location) as table:
        label = target or (model.target if model.target in table.names else None)
        counter = _Counter(table, model, label, weight)
        counter.settle_labels(task or model.task, demanded=bool(target))
        scored = counter.by_prediction() if counter.task else None
        by_tree = [*map(counter.by_leaf, trees)]
        return TableCounts(table.name, counter.rows, counter.classes, scored, by_tree)


class _Counter:
    """Its queries call the label `y` and the weight `w`. `task` is None if there are no labels."""

    def __init__(self, table: DbTable, model: Model, label: str | None, weight: str | None) -> None:
        self.table, self.model, self.label = table, model, label
        self.task: Task | None = None
        self.classes = model.classes
        columns = table.columns([*tested_columns([model]), *filter(None, (label, weight))])
        self.kind = label_kind(model)
        if label and {self.kind, columns[label].kind} not in ({self.kind}, {"boolean", "number"}):
            raise RulegenError(
                f"The label {label!r} holds {columns[label].type} values, unlike the rules' "
                "answers. Convert it in a --query, or name another with --target."
            )
        if weight:
            check_weight_kind(weight, columns[weight].testable_kind())
        self.reading = TypedSource(table, [model], columns)
        self.carried = {
            "y": table.sql.value(columns[label]) if label else "0",
            "w": table.sql.value(columns[weight]) if weight else "1",
        }
        usable = f"w >= 0 AND w <= {table.sql.literal(LARGEST)}" if weight else "1 = 1"
        [(rows, labelled, good, total)] = self._query(
            {}, f"count(*), count(y), count(CASE WHEN {usable} THEN 1 END), sum(w)"
        )
        self.rows, self.labelled = int(rows), int(labelled) if label else 0
        check_rows(table.name, self.rows)
        if weight:
            check_weights(weight, rows - good, float(total or 0))

    def settle_labels(self, task: Task | None, demanded: bool) -> None:
        """Find the task, and then the classes or the mean about which squares are taken."""
        if not (self.label and (self.labelled or demanded)):
            return
        check_labelled(self.table.name, self.label, self.rows, self.rows - self.labelled)

        def count_integers() -> int | None:
            sums = "count(DISTINCT y), count(CASE WHEN y <> round(y) THEN 1 END)"
            [(distinct, fractional)] = self._query({}, sums)
            return None if fractional else int(distinct)

        self.task = settle_task(self.label, self.kind, task, self.labelled, count_integers)
        if self.task == "regression":
            [(mean,)] = self._query({}, "avg(y)")
            check_finite(self.label, mean is not None and bool(np.isfinite(mean)))
            self.classes, self.centre = (), float(mean)
            return
        [(distinct,)] = self._query({}, "count(DISTINCT y)")
        check_label_size(self.label, distinct, 0)
        found = decoded([y for (y,) in self._query({}, "y", "y") if y is not None])
        own: Sequence[Answer] = self.model.classes or sorted({*self.model.answers()})
        self.classes = tuple(dict.fromkeys([*own, *sorted(found)]))

    def by_leaf(self, tree: Model) -> LeafCounts:
        keys, rows, weights, totals = self._groups([self._leaf(tree)])
        size, leaves = len(tree.tree.nodes), keys[:, 0].astype(np.intp)
        rows, weights = (np.bincount(leaves, x, size).astype(float) for x in (rows, weights))
        if totals is None:
            return LeafCounts(rows, weights, None)
        sums = np.zeros((size, totals.sums.shape[1]))
        np.add.at(sums, leaves, totals.sums)  # In regression, a leaf has just one group.
        return LeafCounts(rows, weights, NodeTotals(sums, totals.regression))

    def by_prediction(self) -> tuple[NodeTotals, Predictions]:
        """A single tree's rows are grouped by leaf, and an additive model's by their sums."""
        model, classes = self.model, self.classes
        if not model.is_additive:
            totals = self.by_leaf(model).totals
            assert totals is not None
            return totals[model.tree.leaves], leaf_predictions(model, classes)
        policy = overrides_of(model)
        writer = SumWriter(model, self.reading.options(model, "score"))
        scores = [*map(indented, writer.columns("score"))]
        keys, _, _, totals = self._groups([*scores, *([self._leaf(policy)] if policy else [])])
        assert totals is not None
        sums = keys[:, : len(scores)].T
        values = linked(model, sums)
        answers = class_positions(model, sums).astype(float) if classes else values[0]
        shares = in_order_of(classes, model, values.T) if classes else None
        if policy:
            by_node = answer_codes((node.answer for node in policy.tree.nodes), classes)
            forced = by_node[keys[:, -1].astype(np.intp)]
            decided = ~np.isnan(forced)
            answers = np.where(decided, forced, answers)
            if shares is not None:
                shares[decided] = forced[decided, None] == np.arange(len(classes))
        return totals, Predictions(answers, shares)

    def _leaf(self, tree: Model) -> str:
        return self.reading.expression(with_answers(tree, lambda leaf: leaf))

    def _groups(self, keys: Sequence[str]) -> tuple[Floats, Floats, Floats, NodeTotals | None]:
        """The keys, rows, weight and label totals of each group. A class is a further key."""
        named = {f"k{at}": key for at, key in enumerate(keys)}
        names, sums = ", ".join(named), "count(*), sum(w)"
        if self.task == "classification":
            records = self._query(named, f"{names}, {sums}, y", f"{names}, y")
            labels = [None if y is None else decoded([y])[0] for *_, y in records]
            found = np.array([record[:-1] for record in records], float)
            members = answer_codes(labels, self.classes)[:, None] == np.arange(len(self.classes))
            lines = np.column_stack([found[:, -2] * members.any(1), members * found[:, -1:]])
            return found[:, :-2], found[:, -2], found[:, -1], NodeTotals(lines, False)
        if self.task is None:
            found = np.array(self._query(named, f"{names}, {sums}", names), float)
            return found[:, :-2], found[:, -2], found[:, -1], None
        offset = f"(y - {self.table.sql.literal(self.centre)})"
        labelled = "count(y), sum(CASE WHEN y IS NOT NULL THEN w END)"
        moments = f"sum(w * {offset}), sum(w * {offset} * {offset})"
        records = self._query(named, f"{names}, {sums}, {labelled}, {moments}", names)
        found = np.nan_to_num(np.array(records, float))
        rows, weights, known, weight, offsets, squares = found[:, -6:].T
        means = offsets / np.where(weight > 0, weight, 1)
        spread = np.maximum(squares - offsets * means, 0)
        totals = NodeTotals(np.column_stack([known, weight, self.centre + means, spread]), True)
        return found[:, :-6], rows, weights, totals

    def _query(self, keys: dict[str, str], results: str, by: str = "") -> list[Record]:
        source = select({**keys, **self.carried}, self.reading.source)
        grouping = f" GROUP BY {by}" if by else ""
        return self.table.database.query(f"SELECT {results} FROM {source} AS t{grouping}")
