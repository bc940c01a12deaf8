"""`diff --data` in the engine: rows counted by the leaf that they reach in each tree."""

import logging
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from rulegen.analysis.diff import Effect, LeafPair, effect_of
from rulegen.analysis.projection import Tolerance, leaf_outputs, with_answers
from rulegen.db.column_types import DbColumn
from rulegen.db.database import Record
from rulegen.db.location import Location
from rulegen.db.predicting import TypedSource, tested_columns
from rulegen.db.profile import decoded
from rulegen.db.sql_builder import select
from rulegen.db.table import DbTable, open_table
from rulegen.errors import RulegenError
from rulegen.ir.model import Model, Task
from rulegen.runtime.metrics import GIVEN_DATA, NodeTotals, answer_codes, score_totals

# Of each pair of rules, so that a huge table cannot flood the report.
MOST_IDS = 1000


def measure_in(
    location: Location,
    trees: tuple[Model, Model],
    id: str | None,
    target: str | None,
    task: Task | None,
    output: str,
    alike: Tolerance,
) -> Effect:
    """There are scores if `target` is given, or the table has the column that the rules name."""
    for model in trees:
        model.require_constant_answers("Work on a table")
    with open_table(location) as table:
        name = target or next((t.target for t in trees if t.target in table.names), None)
        columns = table.columns([*tested_columns(trees), *filter(None, (name, id))])
        label = columns[name] if name and _can_score(trees, columns[name], bool(target)) else None
        reading = TypedSource(table, trees, columns)
        carried = {"y": table.sql.value(label) if label else "0"}
        carried |= {"id": _id(table, columns[id])} if id else {}
        leaves = {
            key: reading.expression(with_answers(model, lambda leaf: leaf))
            for key, model in zip("ab", trees)
        }
        routed = select({**leaves, **carried}, reading.source)

        regression = label is not None and _is_regression(trees, label, task)
        centre = _typical(trees) if regression else 0.0
        offset = f"(y - {table.sql.literal(centre)})"
        moments = f"count(y), sum({offset}), sum({offset} * {offset})"
        sums, keys = (moments, "a, b") if regression else ("y", "a, b, y")
        found = table.database.query(
            f"SELECT a, b, count(*), {sums} FROM {routed} AS t GROUP BY {keys}"
        )
        rows: dict[tuple[int, int], int] = defaultdict(int)
        for before, after, count, *_ in found:
            rows[before, after] += count
        old, new = (leaf_outputs(model, output) for model in trees)
        moved = [pair for pair in rows if not alike(old[pair[0]], new[pair[1]])]
        ids = _ids(table, routed, moved, len(trees[1].tree.nodes)) if id and moved else {}

    routes = [LeafPair(*pair, count, ids.get(pair, ())) for pair, count in rows.items()]
    effect = effect_of(*trees, routes, output, alike)
    labelled = [record for record in found if (record[3] if regression else record[3] is not None)]
    if label is None or not labelled:
        return effect
    if regression:
        totals, classes = _moments(labelled, centre), list[object]()
    else:
        totals, classes = _class_counts(labelled)
    first, second = (
        score_totals(
            totals,
            answer_codes((model.tree.nodes[record[side]].answer for record in labelled), classes),
            GIVEN_DATA,
        )
        for side, model in enumerate(trees)
    )
    return effect._replace(scores=(first, second))


def _can_score(trees: Sequence[Model], label: DbColumn, demanded: bool) -> bool:
    worded = {isinstance(answer, str) for model in trees for answer in model.answers()}
    if label.kind in ("text", "number", "boolean") and worded == {label.kind == "text"}:
        return True
    cause = f"The label {label.name!r} holds {label.type} values, unlike the rules' answers."
    if demanded:
        raise RulegenError(f"{cause} Convert it in a --query, or name another with --target.")
    logging.getLogger("rulegen").warning(f"The rules were not scored. {cause}")
    return False


def _is_regression(trees: Sequence[Model], label: DbColumn, task: Task | None) -> bool:
    """Rules that answer with whole numbers do not say, and then the label's type decides."""
    task = task or trees[0].task or trees[1].task
    return label.kind == "number" and (task == "regression" if task else not label.whole)


def _typical(trees: Sequence[Model]) -> float:
    """Squares are taken about a value near the labels, which keeps their precision."""
    return float(
        np.median(np.array([answer for model in trees for answer in model.answers()], float))
    )


def _class_counts(records: Sequence[Record]) -> tuple[NodeTotals, list[object]]:
    """From records of two leaves, a count and a label. Also gives the labels, in order."""
    labels = decoded([record[3] for record in records])
    classes = {label: position for position, label in enumerate(dict.fromkeys(labels), 1)}
    sums = np.zeros((len(records), 1 + len(classes)))
    for line, record, label in zip(sums, records, labels):
        line[0] = line[classes[label]] = record[2]
    return NodeTotals(sums, False), list(classes)


def _moments(records: Sequence[Record], centre: float) -> NodeTotals:
    """From records that end in a count, and the sums of offsets from `centre` and their squares."""
    rows, offsets, squares = np.array([record[3:] for record in records], float).T
    spread = np.maximum(squares - offsets**2 / rows, 0)
    return NodeTotals(np.column_stack([rows, rows, centre + offsets / rows, spread]), True)


def _id(table: DbTable, column: DbColumn) -> str:
    """An id that a report can show."""
    if column.kind is None or column.binary:
        return table.sql.as_text(column)
    return table.sql.as_fetched(column) if column.is_integral else table.sql.name(column.name)


def _ids(
    table: DbTable, routed: str, moved: Sequence[tuple[int, int]], width: int
) -> dict[tuple[int, int], list[object]]:
    """The least ids of the rows that take each of these pairs of leaves."""
    pairs = ", ".join(str(before * width + after) for before, after in moved)
    numbered = select(
        {"a": "a", "b": "b", "id": "id", "n": "row_number() OVER (PARTITION BY a, b ORDER BY id)"},
        routed,
        f"{table.sql.dialect.as_bigint.format('a')} * {width} + b IN ({pairs})",
    )
    ids = defaultdict(list)
    query = f"SELECT a, b, id FROM {numbered} AS t WHERE n <= {MOST_IDS} ORDER BY a, b, n"
    for before, after, id in table.database.query(query):
        ids[before, after].append(id)
    return ids
