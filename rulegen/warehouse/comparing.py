"""`diff --data` in the engine: rows counted by the leaf that they reach in each tree."""

import logging
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from rulegen.analysis.answers import Likeness, given_by
from rulegen.analysis.moves import Route
from rulegen.engines.columns import Column
from rulegen.engines.database import Record
from rulegen.errors import RulegenError
from rulegen.ir.origin import Score
from rulegen.ir.tree import Task, Tree
from rulegen.pruning.selection import scored
from rulegen.warehouse.answering import Reading, leaf_tree, tested_columns
from rulegen.warehouse.census import decoded
from rulegen.warehouse.location import Location
from rulegen.warehouse.phrases import select
from rulegen.warehouse.table import Table, open_table

# Of each pair of rules, so that a huge table cannot flood the report.
MOST_IDS = 1000

_METHOD = "on the given data"


def measure_in(
    location: Location,
    trees: tuple[Tree, Tree],
    id: str | None,
    target: str | None,
    task: Task | None,
    output: str,
    alike: Likeness,
) -> tuple[list[Route], tuple[Score, Score] | None]:
    """There are scores if `target` is given, or the table has the column that the rules name."""
    with open_table(location) as table:
        name = target or next((t.target for t in trees if t.target in table.names), None)
        columns = table.columns([*tested_columns(trees), *filter(None, (name, id))])
        label = columns[name] if name and _can_score(trees, columns[name], bool(target)) else None
        reading = Reading(table, trees, columns)
        carried = {"y": table.sql.value(label) if label else "0"}
        carried |= {"id": _id(table, columns[id])} if id else {}
        leaves = {key: reading.expression(leaf_tree(tree)) for key, tree in zip("ab", trees)}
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
        old, new = (given_by(tree, output) for tree in trees)
        moved = [pair for pair in rows if not alike(old[pair[0]], new[pair[1]])]
        ids = _ids(table, routed, moved, len(trees[1].nodes)) if id and moved else {}

    routes = [Route(*pair, count, ids.get(pair, ())) for pair, count in rows.items()]
    labelled = [record for record in found if (record[3] if regression else record[3] is not None)]
    if label is None or not labelled:
        return routes, None
    first, second = (
        _rmse(tree, side, labelled, centre) if regression else _accuracy(tree, side, labelled)
        for side, tree in enumerate(trees)
    )
    return routes, (first, second)


def _can_score(trees: Sequence[Tree], label: Column, demanded: bool) -> bool:
    worded = {isinstance(answer, str) for tree in trees for answer in tree.answers()}
    if label.kind in ("text", "number", "boolean") and worded == {label.kind == "text"}:
        return True
    cause = f"The label {label.name!r} holds {label.type} values, unlike the rules' answers."
    if demanded:
        raise RulegenError(f"{cause} Convert it in a --query, or name another with --target.")
    logging.getLogger("rulegen").warning(f"The rules were not scored. {cause}")
    return False


def _is_regression(trees: Sequence[Tree], label: Column, task: Task | None) -> bool:
    """Rules that answer with whole numbers do not say, and then the label's type decides."""
    task = task or trees[0].task or trees[1].task
    return label.kind == "number" and (task == "regression" if task else not label.whole)


def _typical(trees: Sequence[Tree]) -> float:
    """Squares are taken about a value near the labels, which keeps their precision."""
    return float(
        np.median(np.array([answer for tree in trees for answer in tree.answers()], float))
    )


def _accuracy(tree: Tree, side: int, records: Sequence[Record]) -> Score:
    by_label: dict[object, int] = defaultdict(int)
    wrong = 0
    for record, label in zip(records, decoded([record[3] for record in records])):
        by_label[label] += record[2]
        wrong += record[2] * (tree.nodes[record[side]].answer != label)
    rows = sum(by_label.values())
    return scored(wrong / rows, 1 - max(by_label.values()) / rows, False, _METHOD)


def _rmse(tree: Tree, side: int, records: Sequence[Record], centre: float) -> Score:
    """A gap counts as answering the mean."""
    rows, offsets, squares = np.array([record[3:] for record in records], float).T
    mean = offsets.sum() / rows.sum()
    answers = np.array([tree.nodes[record[side]].answer for record in records], float) - centre
    error, baseline = (
        max((squares - 2 * guess * offsets + rows * guess**2).sum() / rows.sum(), 0.0)
        for guess in (np.where(np.isnan(answers), mean, answers), mean)
    )
    return scored(error, baseline, True, _METHOD)


def _id(table: Table, column: Column) -> str:
    """An id that a report can show."""
    if column.kind is None or column.binary:
        return table.sql.as_text(column)
    return table.sql.as_fetched(column) if column.is_integral else table.sql.name(column.name)


def _ids(
    table: Table, routed: str, moved: Sequence[tuple[int, int]], width: int
) -> dict[tuple[int, int], list[object]]:
    """The least ids of the rows that take each of these pairs of leaves."""
    pairs = ", ".join(str(before * width + after) for before, after in moved)
    numbered = select(
        {"a": "a", "b": "b", "id": "id", "n": "row_number() OVER (PARTITION BY a, b ORDER BY id)"},
        routed,
        f"{table.sql.flavour.big.format('a')} * {width} + b IN ({pairs})",
    )
    ids = defaultdict(list)
    query = f"SELECT a, b, id FROM {numbered} AS t WHERE n <= {MOST_IDS} ORDER BY a, b, n"
    for before, after, id in table.database.query(query):
        ids[before, after].append(id)
    return ids
