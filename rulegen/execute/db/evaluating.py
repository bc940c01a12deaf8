"""Count a table's labels in its database: one GROUP BY for a model's scores, and one a tree."""

from collections.abc import Sequence

import numpy as np

from rulegen.data.labels import (
    MOST_CLASSES,
    NO_ROW_COLUMNS,
    RowColumns,
    check_finite,
    check_label_size,
    check_labelled,
    check_weight_kind,
    check_weights,
    settle_task,
)
from rulegen.errors import RulegenError, option
from rulegen.execute.db.database import Record, decoded
from rulegen.execute.db.labels import read_counts
from rulegen.execute.db.location import Location
from rulegen.execute.db.sql_builder import select
from rulegen.execute.db.table import DbTable, open_table
from rulegen.execute.db.typed_source import TypedSource
from rulegen.execute.memory.evaluation import (
    LeafCounts,
    TableCounts,
    check_rows,
    label_column,
    label_kind,
    with_recorded_columns,
)
from rulegen.execute.memory.interpreter import Interpreter, to_numbers
from rulegen.execute.memory.metrics import (
    Floats,
    NodeTotals,
    Predictions,
    answer_codes,
    in_order_of,
    leaf_predictions,
    one_hot,
)
from rulegen.ir.expr import Term
from rulegen.ir.links import largest_sum
from rulegen.ir.model import Model, Task
from rulegen.ir.overrides import policy_of
from rulegen.ir.tree import Answer
from rulegen.ir.validate import LARGEST
from rulegen.lower.formulas import Formulas

# Past this many rows, fractional sums are rounded to steps, so that few groups come back.
MOST_GROUPS = 1_000_000
_STEPS = 2**18


def count_in(
    location: Location,
    model: Model,
    trees: Sequence[Model],
    target: str | None,
    task: Task | None,
    columns: RowColumns,
) -> TableCounts:
    with open_table(location) as table:
        label = label_column([model], target, table.names)
        columns = with_recorded_columns(model, columns, lambda: table.names)
        counter = LabelCounter(table, [model], label, columns)
        counter.settle_labels(task or model.task, demanded=bool(target))
        scored = counter.by_prediction(model) if counter.task else None
        by_tree = [*map(counter.by_leaf, trees)]
        return TableCounts(
            table.name, counter.rows, counter.classes, scored, by_tree, columns.weight
        )


class LabelCounter:
    """Its queries call the label `y`, the count `n`, and the weight times the count `w`.

    The first model says what labels to expect. `task` is None if there are none.
    """

    def __init__(
        self,
        table: DbTable,
        models: Sequence[Model],
        label: str | None,
        described: RowColumns = NO_ROW_COLUMNS,
    ) -> None:
        self.table, self.label = table, label
        self.model, self.models = models[0], models
        self.task: Task | None = None
        self.classes, self.kind, sql = self.model.classes, label_kind(self.model), table.sql
        self.typed = TypedSource(table, models, (label, *described))
        columns = self.typed.columns
        for kind in {label_kind(model) for model in models if model.n_leaves}:
            if label and {kind, columns[label].kind} not in ({kind}, {"boolean", "number"}):
                raise RulegenError(
                    f"The label {label!r} holds {columns[label].type} values, unlike the rules' "
                    f"answers. Convert it in a {option('query')}, or name another with "
                    f"{option('target')}."
                )
        weight, count, *_ = described
        if weight:
            check_weight_kind(weight, columns[weight].testable_kind())
        counts = read_counts(table, columns[count])[0] if count else "1"
        self.carried = {
            "y": sql.value(columns[label]) if label else "0",
            "n": counts,
            "w": f"{sql.value(columns[weight])} * {counts}" if weight else counts,
        }
        usable = f"w >= 0 AND w <= {sql.literal(LARGEST)}" if weight else "1 = 1"
        [(stored, rows, labelled, good, total)] = self._query(
            {}, f"count(*), sum(n), count(y), count(CASE WHEN {usable} THEN 1 END), sum(w)"
        )
        check_rows(table.name, stored)
        self.stored, self.rows, self.labelled = stored, int(rows), labelled if label else 0
        if weight:
            check_weights(weight, stored - good, float(total or 0))

    def settle_labels(self, task: Task | None, demanded: bool) -> None:
        """Find the task, and then the classes or the mean about which squares are taken."""
        if not (self.label and (self.labelled or demanded)):
            return
        check_labelled(self.table.name, self.label, self.stored, self.stored - self.labelled)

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
        records = self._query({}, "y", f"y LIMIT {MOST_CLASSES + 2}")
        found = decoded([y for (y,) in records if y is not None])
        if len(found) > MOST_CLASSES:
            check_label_size(self.label, self._query({}, "count(DISTINCT y)")[0][0], 0)
        own: Sequence[Answer] = self.model.classes or sorted({*self.model.answers()})
        self.classes = tuple(dict.fromkeys([*own, *sorted(found), *self.models[-1].classes]))

    def by_leaf(self, tree: Model) -> LeafCounts:
        keys, rows, weights, totals = self._groups([self.typed.leaf_position(tree)])
        size, leaves = len(tree.tree.nodes), keys[:, 0].astype(np.intp)
        rows, weights = (np.bincount(leaves, x, size).astype(float) for x in (rows, weights))
        if totals is None:
            return LeafCounts(rows, weights, None)
        sums = np.zeros((size, totals.sums.shape[1]))
        np.add.at(sums, leaves, totals.sums)  # In regression, a leaf has just one group.
        return LeafCounts(rows, weights, NodeTotals(sums, totals.regression))

    def by_prediction(self, model: Model) -> tuple[NodeTotals, Predictions]:
        """A single tree's rows are grouped by leaf, and an additive model's by their sums."""
        classes = self.classes
        if not model.is_additive:
            totals = self.by_leaf(model).totals
            assert totals is not None
            return totals[model.tree.leaves], leaf_predictions(model, classes)
        policy = policy_of(model)
        formulas = Formulas(model)
        scores, scale = self.typed.expressions(model, formulas.scores), 1.0
        label, leaf = "0", self.typed.leaf_position(policy) if policy else "0"
        if rounded := self.stored > MOST_GROUPS and (
            len(scores) > 1 or formulas.scores[0].type == "float"
        ):
            # The label still comes from the exact sums. Several sums are too many to group by.
            scale = _STEPS / (largest_sum(model) or 1)
            scores = [f"round({scores[0]} * {self.table.sql.literal(scale)})"] * (len(scores) == 1)
            if model.classes:
                [label] = self.typed.expressions(model, [formulas.relabelled(model.classes.index)])
        keys, _, _, totals = self._groups([label, *scores, leaf])
        assert totals is not None
        sums, shares = keys[:, 1:-1].T / scale, None
        formulas = Formulas(model)

        def worked_out(*terms: Term) -> Floats:
            return np.array([*map(to_numbers, Interpreter(terms, formulas.scores).run([*sums]))])

        if not classes:
            answers = worked_out(formulas.answer)[0]
        else:
            positions = (
                keys[:, 0].astype(np.intp)
                if rounded
                else worked_out(formulas.relabelled(model.classes.index))[0]
            )
            answers = answer_codes(model.classes, classes)[positions]
            shares = (
                in_order_of(classes, model, worked_out(*formulas.response).T) if scores else None
            )
        if policy:
            by_node = answer_codes((node.answer for node in policy.tree.nodes), classes)
            forced = by_node[keys[:, -1].astype(np.intp)]
            decided = ~np.isnan(forced)
            answers = np.where(decided, forced, answers)
            if shares is not None:
                shares[decided] = one_hot(forced[decided], classes)
        return totals, Predictions(answers, shares)

    def _groups(self, keys: Sequence[str]) -> tuple[Floats, Floats, Floats, NodeTotals | None]:
        """The keys, rows, weight and label totals of each group. A class is a further key."""
        named = {f"k{at}": key for at, key in enumerate(keys)}
        names, sums = ", ".join(named), "sum(n), sum(w)"
        if self.task == "classification":
            records = self._query(named, f"{names}, {sums}, y", f"{names}, y")
            labels = [None if y is None else decoded([y])[0] for *_, y in records]
            found = np.array([record[:-1] for record in records], float)
            members = one_hot(answer_codes(labels, self.classes), self.classes)
            lines = np.column_stack([found[:, -2] * members.any(1), members * found[:, -1:]])
            return found[:, :-2], found[:, -2], found[:, -1], NodeTotals(lines, False)
        if self.task is None:
            found = np.array(self._query(named, f"{names}, {sums}", names), float)
            return found[:, :-2], found[:, -2], found[:, -1], None
        offset = f"(y - {self.table.sql.literal(self.centre)})"
        labelled = ", ".join(f"sum(CASE WHEN y IS NOT NULL THEN {x} END)" for x in "nw")
        moments = f"sum(w * {offset}), sum(w * {offset} * {offset})"
        records = self._query(named, f"{names}, {sums}, {labelled}, {moments}", names)
        found = np.nan_to_num(np.array(records, float))
        rows, weights, known, weight, offsets, squares = found[:, -6:].T
        means = offsets / np.where(weight > 0, weight, 1)
        spread = np.maximum(squares - offsets * means, 0)
        totals = NodeTotals(np.column_stack([known, weight, self.centre + means, spread]), True)
        return found[:, :-6], rows, weights, totals

    def _query(self, keys: dict[str, str], results: str, by: str = "") -> list[Record]:
        source = select({**keys, **self.carried}, self.typed.source)
        grouping = f" GROUP BY {by}" if by else ""
        return self.table.database.query(f"SELECT {results} FROM {source} AS t{grouping}")
