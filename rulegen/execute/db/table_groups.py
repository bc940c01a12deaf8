"""Group a table's rows and total them, in its database."""

from collections import defaultdict
from collections.abc import Container, Iterator, Sequence
from copy import copy

import numpy as np
import pandas as pd

from rulegen.data.frames import to_frame
from rulegen.data.labels import (
    MOST_CLASSES,
    RowColumns,
    check_exposure,
    check_finite,
    check_label_size,
    check_labelled,
    check_weight_kind,
    check_weights,
    settle_task,
)
from rulegen.errors import RulegenError, option
from rulegen.execute.db.database import Record, decoded
from rulegen.execute.db.label_column import read_counts
from rulegen.execute.db.sql_builder import kept, select
from rulegen.execute.db.table import DbTable
from rulegen.execute.db.typed_source import TypedSource
from rulegen.execute.grouping import (
    MOST_SEGMENTS,
    Groups,
    Key,
    check_segments,
    label_kind,
    segment_name,
)
from rulegen.execute.memory.interpreter import Interpreter, input_of, to_numbers
from rulegen.execute.memory.metrics import Floats, NodeTotals, answer_codes, one_hot
from rulegen.ir.expr import Const, Term, Var, call
from rulegen.ir.links import largest_sum
from rulegen.ir.model import Model, Task
from rulegen.ir.origin import History
from rulegen.ir.schema import Feature
from rulegen.ir.tree import Answer
from rulegen.ir.validate import LARGEST
from rulegen.lower.terms import Lookup, Sum, type_of, variables

# Past this many rows, a fractional sum is rounded to steps, so that few groups come back.
MOST_GROUPS = 1_000_000
_STEPS = 2**18
# The most ids fetched for one group, so that a huge table cannot flood the report.
MOST_IDS = 1000


class TableSource:
    """A `GroupSource`. In its queries `y` is the label, `n` the count, `w` weight times count."""

    def __init__(self, table: DbTable, models: Sequence[Model], columns: RowColumns) -> None:
        self.name, self.columns, self.classes = table.name, columns, models[0].classes
        self.names: Container[str] = table.names
        self._table, self._models, sql = table, models, table.sql
        self._typed = TypedSource(table, models, columns)
        self._task: Task | None = None
        (weight, count, *_), typed = columns, self._typed.columns
        if weight:
            check_weight_kind(weight, typed[weight].testable_kind())
        counts = read_counts(table, typed[count])[0] if count else "1"
        weights = f"{sql.value(typed[weight])} * {counts}" if weight else counts
        if exposure := columns.exposure:
            check_weight_kind(exposure, typed[exposure].testable_kind())
            weight, weights = weight or exposure, f"{sql.value(typed[exposure])} * {weights}"
        self._carried = {"n": counts, "w": weights}
        usable = f"w >= 0 AND w <= {sql.literal(LARGEST)}" if weight else "1 = 1"
        [(self._stored, rows, good, total)] = self._query(
            f"count(*), sum(n), count(CASE WHEN {usable} THEN 1 END), sum(w)"
        )
        self.rows, self._weight = int(rows or 0), float(total or 0)
        if weight and self._stored:
            check_weights(weight, self._stored - good, self._weight)

    @property
    def size(self) -> float:
        if not (self.columns.weight or self.columns.exposure):
            return self.rows
        share = f"(w / {self._table.sql.literal(self._weight)})"
        # A square that is too small for a float is an error in PostgreSQL.
        [(squares,)] = self._query(
            f"sum(CASE WHEN {share} > 1e-100 THEN {share} * {share} / n END)"
        )
        return 1 / float(squares)

    def read_labels(self, label: str, task: Task | None, demanded: bool) -> Task | None:
        """Find the task, and then the classes or the mean about which squares are taken."""
        first, column = self._models[0], self._table.columns([label])[label]
        for kind in {label_kind(model) for model in self._models if model.n_leaves}:
            if {kind, column.kind} not in ({kind}, {"boolean", "number"}):
                raise RulegenError(
                    f"The label {label!r} holds {column.type} values, unlike the rules' "
                    f"answers. Convert it in a {option('query')}, or name another with "
                    f"{option('target')}."
                )
        self._carried["y"] = self._table.sql.value(column)
        if first.exposure:
            self._take_rates(first.exposure)
        [(labelled,)] = self._query("count(y)")
        if not (labelled or demanded):
            return None
        check_labelled(self.name, label, self._stored, self._stored - labelled)

        def count_integers() -> int | None:
            sums = "count(DISTINCT y), count(CASE WHEN y <> round(y) THEN 1 END)"
            [(distinct, fractional)] = self._query(sums)
            return None if fractional else int(distinct)

        self._task = settle_task(label, label_kind(first), task, labelled, count_integers)
        if self._task == "regression":
            [(mean,)] = self._query("avg(y)")
            check_finite(label, mean is not None and bool(np.isfinite(mean)))
            self.classes, self._centre = (), float(mean)
            return self._task
        found = decoded(
            [y for (y,) in self._query("y", f"y LIMIT {MOST_CLASSES + 2}") if y is not None]
        )
        if len(found) > MOST_CLASSES:
            check_label_size(label, self._query("count(DISTINCT y)")[0][0], 0)
        own: Sequence[Answer] = first.classes or sorted({*first.answers()})
        self.classes = tuple(dict.fromkeys([*own, *sorted(found)]))
        return self._task

    def _take_rates(self, name: str) -> None:
        """The labels become counts for each unit of exposure."""
        sql, count = self._table.sql, self._carried["y"]
        span = sql.value(self._table.columns([name])[name])
        unsuited = f"CASE WHEN {count} < 0 OR ({span} = 0 AND {count} <> 0) THEN 1 END"
        [(bad_rows,)] = self._query("count(y)", source=select({"y": unsuited}, self._table.source))
        check_exposure(name, bad_rows, 1)
        one = sql.literal(1.0)
        self._carried["y"] = f"{count} * {one} / CASE WHEN {span} > 0 THEN {span} ELSE {one} END"

    def groups(self, keys: Sequence[Term], sums: Sequence[Term] = ()) -> Groups:
        fetching = _Fetching(keys, self._stored > MOST_GROUPS)
        names = [f"k{at}" for at in range(len(fetching.terms))]
        source, texts = self._typed.written([*fetching.terms, *sums])
        for at, scale in fetching.scales.items():
            texts[at] = f"round(({texts[at]}) * {self._table.sql.literal(scale)})"
        added = [f"s{at}" for at in range(len(sums))]
        source = select(dict(zip([*names, *added], texts)) | self._carried, source)
        results = [*names, "sum(n)", "sum(w)", *(f"sum(n * {name})" for name in added)]
        by = [*names, *["y"] * (self._task == "classification")]
        records = self._query(", ".join([*results, *self._label_sums()]), ", ".join(by), source)
        found = np.array([x[: len(results)] for x in records], float).reshape(-1, len(results)).T
        rows, weights, *totals = found[len(names) :]
        labels = self._totals([record[len(results) :] for record in records], rows, weights)
        return Groups(fetching.keys(found[: len(names)]), rows, weights, labels, totals)

    def _label_sums(self) -> list[str]:
        """A class is a further key."""
        if self._task != "regression":
            return ["y"] if self._task else []
        offset = f"(y - {self._table.sql.literal(self._centre)})"
        labelled = (f"sum(CASE WHEN y IS NOT NULL THEN {x} END)" for x in "nw")
        return [*labelled, f"sum(w * {offset})", f"sum(w * {offset} * {offset})"]

    def _totals(self, records: list[Record], rows: Floats, weights: Floats) -> NodeTotals | None:
        """From each group's `_label_sums`."""
        if self._task is None:
            return None
        if self._task == "classification":
            labels = [None if y is None else decoded([y])[0] for (y,) in records]
            members = one_hot(answer_codes(labels, self.classes), self.classes)
            lines = [rows * members.any(1), members * weights[:, None]]
            return NodeTotals(np.column_stack(lines), False)
        known, weight, offsets, squares = np.nan_to_num(np.array(records, float)).T
        means = offsets / np.where(weight > 0, weight, 1)
        spread = np.maximum(squares - offsets * means, 0)
        return NodeTotals(np.column_stack([known, weight, self._centre + means, spread]), True)

    def ids(self, keys: Sequence[Term], wanted: Sequence[Key]) -> dict[Key, list[object]]:
        if self.columns.id is None or not wanted:
            return {}
        source, texts = self._typed.written(keys)
        names = [f"k{at}" for at in range(len(keys))]
        keyed = select(dict(zip(names, texts)) | {"id": self._id(self.columns.id)}, source)
        by = ", ".join(names)
        # One number stands for the keys, since not every engine can look a tuple up in a list.
        sizes = np.max(wanted, axis=0) + 1
        limits = [f"{name} < {size}" for name, size in zip(names, sizes)]
        code = self._table.sql.dialect.as_bigint.format(names[0])
        for name, size in zip(names[1:], sizes[1:]):
            code = f"({code} * {size} + {name})"
        codes = ", ".join(map(str, np.ravel_multi_index(tuple(np.transpose(wanted)), sizes)))
        numbered = select(
            kept(*names, "id") | {"n": f"row_number() OVER (PARTITION BY {by} ORDER BY id)"},
            keyed,
            " AND ".join([*limits, f"{code} IN ({codes})"]),
        )
        query = f"SELECT {by}, id FROM {numbered} AS t WHERE n <= {MOST_IDS} ORDER BY {by}, n"
        ids = defaultdict(list)
        for *key, id in self._table.database.query(query):
            ids[tuple(map(int, key))].append(id)
        return ids

    def sample(self, columns: Sequence[Feature], size: int, by: Term | None = None) -> pd.DataFrame:
        sql, typed = self._table.sql, self._table.columns(each.name for each in columns)
        values = {name: (sql.value if x.kind else sql.as_text)(x) for name, x in typed.items()}
        if self.columns.id:
            values.setdefault(self.columns.id, self._id(self.columns.id))
        named = {f"c{at}": value for at, value in enumerate(values.values())}
        if by is None:
            # Equal rows are numbered, so that they are not all drawn or left together.
            hashed = select(
                named | {"h": sql.hash(0, [*map(sql.key, typed.values())])}, self._table.source
            )
            copy = "row_number() OVER (PARTITION BY h ORDER BY h)"
            source = select(kept(*named, "h") | {"n": copy}, hashed)
            order = sql.hash(0, ["h", "n"])
        else:
            source, [text] = self._typed.written([by])
            source, order = select(named | {"n": text}, source), f"n DESC, {', '.join(named)}"
        query = f"SELECT {', '.join(named)} FROM {source} AS t ORDER BY {order} LIMIT {size}"
        records = self._table.database.query(query)
        cells = [[x.decode() if isinstance(x, bytes) else x for x in row] for row in records]
        frame = pd.DataFrame(cells, columns=[*values])
        for name in (name for name, column in typed.items() if column.kind == "date"):
            frame[name] = pd.to_datetime(frame[name], unit="s")
        return to_frame(frame, columns)

    def _id(self, name: str) -> str:
        """An id that a report can show."""
        sql, column = self._table.sql, self._typed.columns[name]
        if column.kind is None or column.binary:
            return sql.as_text(column)
        return sql.as_fetched(column) if column.is_integral else sql.name(name)

    def thinned(self, size: int) -> "TableSource":
        return self

    def history(self, models: Sequence[Model]) -> History:
        return "unknown"

    def segments(self, name: str) -> Iterator[tuple[str | None, "TableSource"]]:
        sql, column = self._table.sql, self._table.columns([name])[name]
        value = sql.value(column) if column.kind else sql.as_text(column)
        source = select(self._carried | {"k": value}, self._table.source)
        found = self._query("k, count(*), sum(n), sum(w)", f"k LIMIT {MOST_SEGMENTS + 2}", source)
        check_segments(name, sum(record[0] is not None for record in found))
        for key, stored, rows, weight in (record for record in found if record[3]):
            key, part = None if key is None else decoded([key])[0], copy(self)
            test = f"{value} IS NULL" if key is None else f"{value} = {sql.literal(key)}"
            part._table, part._typed = copy(self._table), copy(self._typed)
            part._table.source = select(kept("t.*"), self._table.source, test)
            part._typed.source = select(kept("t.*"), self._typed.source, test)
            part._stored, part.rows, part._weight = stored, int(rows), float(weight)
            yield segment_name(column.kind or "text", key), part

    def _query(self, results: str, by: str = "", source: str = "") -> list[Record]:
        source = source or select(self._carried, self._table.source)
        grouping = f" GROUP BY {by}" if by else ""
        return self._table.database.query(f"SELECT {results} FROM {source} AS t{grouping}")


class _Fetching:
    """The `terms` that an engine groups by, and how the keys follow from them.

    Keys are worked out here, from leaves, tests and sums. So a tree is written only once, and `exp`
    gives the ties that it does in memory. But a whole number that comes from sums, such as a label,
    is left to the engine: it has few values, and they must come from the exact sums.
    """

    def __init__(self, keys: Sequence[Term], is_large: bool) -> None:
        self._keys = keys
        self._whole = [x for x in keys if type_of(x) != "float" and variables([x], Sum)]
        rest = [key for key in keys if not any(key is x for x in self._whole)]
        if is_large and variables(rest, Sum)[1:]:
            rest = [key for key in rest if not variables([key], Sum)]
        self._rest = rest
        self._inputs = [*{input_of(x): x for x in variables(rest, Var)}.values()]
        self.terms = [*map(_as_input, self._inputs), *self._whole]
        self.scales = {
            at: _STEPS / (largest_sum(x.model) or 1)
            for at, x in enumerate(self._inputs)
            if is_large and isinstance(x, Sum) and x.type == "float"
        }

    def keys(self, lines: Floats) -> list[Floats | None]:
        inputs = [
            line / self.scales.get(at, 1) if isinstance(x, Sum) else line.astype(np.intp)
            for at, (x, line) in enumerate(zip(self._inputs, lines))
        ]
        worked_out = Interpreter(self._rest, self._inputs).run(inputs)
        found = dict(zip(map(id, self._whole), lines[len(inputs) :]))
        found |= {id(x): to_numbers(y).astype(float) for x, y in zip(self._rest, worked_out)}
        return [found.get(id(key)) for key in self._keys]


def _as_input(variable: Var) -> Term:
    """What `Interpreter` is given for a variable."""
    if isinstance(variable, Lookup):
        model, tree = variable.model, variable.tree
        ranks = {leaf: rank for rank, leaf in enumerate(model.trees[tree].leaves)}
        return Lookup("leaf", "integer", model=model, tree=tree, values=ranks.get)
    return variable if isinstance(variable, Sum) else call("case", variable, Const(0), Const(1))
