"""`diff --data` in the engine: rows counted by their leaves, or by how their outputs change."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from rulegen.diffing.diff import (
    Effect,
    LeafPair,
    Move,
    compares_labels,
    effect_of,
    in_order,
    keyed_means,
    number_columns,
)
from rulegen.execute.db.column_types import DbColumn
from rulegen.execute.db.database import Record
from rulegen.execute.db.evaluating import LabelCounter
from rulegen.execute.db.location import Location
from rulegen.execute.db.sql_builder import kept, select
from rulegen.execute.db.table import DbTable, open_table
from rulegen.execute.db.typed_source import TypedSource
from rulegen.execute.memory.compare import optional_scoring
from rulegen.execute.memory.evaluation import label_column
from rulegen.execute.memory.metrics import GIVEN_DATA, score_totals
from rulegen.ir.model import Model, Task
from rulegen.ir.origin import Score
from rulegen.ir.outputs import Output
from rulegen.ir.tree import Answer
from rulegen.lower.formulas import Formulas
from rulegen.lower.plan import plan
from rulegen.rules.projection import (
    LeafOutput,
    Tolerance,
    column_names,
    leaf_outputs,
    project,
)

# The most ids fetched for a pair of rules, so that a huge table cannot flood the report.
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
        typed = TypedSource(table, models, [id])
        carried = {"id": _id(table, typed.columns[id])} if id else {}
        counter = _MoveCounter(table, typed, models, carried)
        additive = any(model.is_additive for model in models)
        effect = (counter.by_direction if additive else counter.by_leaf)(output, alike)
        label = label_column(models, target, table.names)
        if label is None or not effect.rows:
            return effect
        with optional_scoring(demanded=bool(target)):
            effect = effect._replace(scores=_scores(table, models, label, task))
        return effect


def _scores(
    table: DbTable, models: tuple[Model, Model], label: str, task: Task | None
) -> tuple[Score, Score]:
    counter = LabelCounter(table, models, label)
    counter.settle_labels(task or models[0].task or models[1].task, demanded=True)

    def score(model: Model) -> Score:
        totals, (answers, shares) = counter.by_prediction(model)
        positive = model.decision.positive
        return score_totals(totals, answers, GIVEN_DATA, shares, counter.classes, positive)

    return score(models[0]), score(models[1])


@dataclass
class _MoveCounter:
    """`carried` has the SQL of each row's `id`, if that is wanted."""

    table: DbTable
    typed: TypedSource
    models: tuple[Model, Model]
    carried: dict[str, str]

    def by_leaf(self, output: Output, alike: Tolerance) -> Effect:
        models = self.models
        leaves = dict(zip("ab", map(self.typed.leaf_position, models)))
        routed = select(leaves | self.carried, self.typed.source)
        rows = {(a, b): count for a, b, count in self._grouped(routed, ["a", "b"], [])}
        old, new = (leaf_outputs(model, output) for model in models)
        moved = [pair for pair in rows if not alike(old[pair[0]], new[pair[1]])]
        ids = self._ids(routed, moved, len(models[1].tree.nodes))
        routes = [LeafPair(*pair, count, ids.get(pair, ())) for pair, count in rows.items()]
        return effect_of(*models, routes, output, alike)

    def by_direction(self, output: Output, alike: Tolerance) -> Effect:
        """Rows are grouped by their labels `a` and `b`, and the direction `d` of their numbers."""
        by_label = compares_labels(*self.models, output)
        keys, names = ([], [[], []]) if by_label else number_columns(*self.models, output)
        sides = [_Outputs(model, self.typed, key) for model, key in zip(self.models, "ab")]
        columns = dict(self.carried)
        for key, side, own in zip("ab", sides, names):
            columns[key] = side.position() if by_label else "0"
            given = side.numbers(output) if own else {}
            columns |= {f"{key}{at}": given[name] if name else "0" for at, name in enumerate(own)}
        fence, totals = self.table.sql.dialect.fence, sides[0].totals | sides[1].totals
        summed = select(kept("t.*") | totals, self.typed.source, fence=fence)
        given_by = select(columns, summed, fence=fence)
        width, tolerance = len(names[0]), self.table.sql.literal(alike.tolerance)
        routed = select(kept(*columns) | {"d": _direction(width, tolerance)}, given_by)
        sums = [f"sum({key}{at})" for key in "ab" for at in range(width)]
        found = self._grouped(routed, ["a", "b", "d"], sums)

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
                added = np.array([record[4:] for record in groups[pair]], float)
                means = (added.sum(axis=0) / rows).tolist()
                outputs = [keyed_means(keys, means[at : at + width]) for at in (0, width)]
            moves.append(Move(outputs[0], outputs[1], None, None, rows, ids.get(pair, ())))
        return Effect(sum(record[3] for record in found), in_order(moves))

    def _grouped(self, routed: str, keys: list[str], sums: list[str]) -> list[Record]:
        """Records of the keys, a count and the sums."""
        results = ", ".join([*keys, "count(*)", *sums])
        query = f"SELECT {results} FROM {routed} AS t GROUP BY {', '.join(keys)}"
        return [tuple(record) for record in self.table.database.query(query)]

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

    def __init__(self, model: Model, typed: TypedSource, key: str) -> None:
        self.model, self.typed = model, typed
        self.labels = list[Answer | None](dict.fromkeys([None, *model.classes, *model.answers()]))
        self.totals: dict[str, str] = {}

    def position(self) -> str:
        """The position of the row's label in `labels`."""
        model, place = self.model, {label: at for at, label in enumerate(self.labels)}.__getitem__
        if not model.is_additive:
            nodes = model.tree.nodes
            return self.typed.leaf_value(model, lambda at: place(nodes[at].answer))
        if not model.classes:
            return "0"
        formulas = Formulas(model)
        return self.typed.expressions(
            model, [formulas.overridden(formulas.relabelled(place), place)]
        )[0]

    def numbers(self, output: Output) -> dict[str, str]:
        model = self.model
        if model.is_additive:
            return dict(
                zip(
                    column_names(model, output),
                    self.typed.expressions(model, plan(model, output, False).terms),
                )
            )
        columns = project(model, output).items()
        return {name: self.typed.leaf_value(model, x) for name, x in columns}


def _direction(width: int, tolerance: str) -> str:
    """0 if the numbers `a0`, `a1`, ... are within the tolerance of `b0`, `b1`, ..."""
    if not width:
        return "0"
    gaps = (" OR ".join(f"{key}{at} IS NULL" for at in range(width)) for key in "ab")
    moved = " OR ".join(f"abs(b{at} - a{at}) > {tolerance}" for at in range(width))
    tests = [*gaps, *[f"b0 - a0 > {tolerance}"] * (width == 1), moved]
    return f"CASE {' '.join(f'WHEN {x} THEN {n}' for n, x in enumerate(tests, 1))} ELSE 0 END"


def _id(table: DbTable, column: DbColumn) -> str:
    """An id that a report can show."""
    if column.kind is None or column.binary:
        return table.sql.as_text(column)
    return table.sql.as_fetched(column) if column.is_integral else table.sql.name(column.name)
