"""Compare deployed files' answers with the model's."""

import logging
import math
from collections.abc import Sequence
from decimal import Decimal
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from rulegen.errors import RulegenError, plural
from rulegen.execute.db.database import Database, QueryError
from rulegen.execute.memory.predictor import predict_columns
from rulegen.execute.memory.routing import leaf_ranks_by_tree, leaves_of
from rulegen.ir.cleaning import on_raw_values
from rulegen.ir.conditions import In
from rulegen.ir.derived import columns_read, is_derived
from rulegen.ir.evaluate import Row, holds, read_value
from rulegen.ir.model import Assumptions, Model, combine_assumptions
from rulegen.ir.outputs import Output, class_costs, is_linked, steepest_calibration
from rulegen.ir.retyping import untyped
from rulegen.ir.schema import Feature
from rulegen.ir.values import only_missing, round_down
from rulegen.passes.manager import optimized
from rulegen.rules.flattening import rule_ids, rule_model
from rulegen.rules.projection import Result, leaf_results, result_keys
from rulegen.syntax.wording import find_label
from rulegen.targets.child_process import ModuleError
from rulegen.targets.emit_options import renamed
from rulegen.targets.javascript import property_name
from rulegen.verification.deployed import DeployedFile, run_sql_file
from rulegen.verification.derived import with_inputs
from rulegen.verification.results import Disagreement, FileResult
from rulegen.verification.rows import RowGenerator, additive_rows

# However steep a calibration is, a wrong probability must still show.
_LARGEST_TOLERANCE = 1e-6


def _find_leaves(model: Model, rows: Sequence[Row]) -> list[int]:
    leaves: list[int] = leaves_of(*_as_frame(model, rows)).tolist()
    return leaves


def _as_frame(model: Model, rows: Sequence[Row]) -> tuple[Model, pd.DataFrame]:
    """The rows with their values read as value sets hold them, and the model for such columns."""
    columns, plain = {}, []
    any_type = untyped(model)
    for feature in model.used_features:
        read = cache(partial(_presence if feature.name in any_type else read_value, feature))
        values = [read(row[feature.name]) for row in rows]
        columns[feature.name] = pd.Series(values, dtype=float if feature.ordered else object)
        plain.append(Feature(feature.name, "number" if feature.ordered else feature.kind))
    frame = pd.DataFrame(columns, index=range(len(rows)))
    return model.replace(features=tuple(plain), assumptions=Assumptions()), frame


def _predicted(model: Model, frame: pd.DataFrame, output: Output) -> list[NDArray[Any]]:
    return [*predict_columns(model, frame, output).values()]


def _closeness(model: Model, rows: Sequence[Row]) -> list[tuple[object, float]]:
    """Each row's label, and how far an additive classifier is from giving it another."""
    labels, *shares = _predicted(*_as_frame(model, rows), "probabilities")
    merits = np.sort(np.transpose(shares) * class_costs(model))
    distances = 1 - merits[:, -2:][:, 0] / (merits[:, -1] + np.finfo(float).tiny)
    return list(zip(labels.tolist(), distances.tolist()))


def _presence(feature: Feature, value: object) -> str | None:
    """Text for any value that is present in a column of unknown type."""
    missing = holds(
        In(feature.name, only_missing(False)), {feature.name: value}, {feature.name: feature}
    )
    return None if missing else ""


class Case(NamedTuple):
    """`leaves` has the row's leaf in each tree of an additive model."""

    row: Row
    rule: str | None
    expected: Result
    leaves: NDArray[np.intp] | None = None


class Verifier:
    """Checks files that all give one output against the model as it was given.

    `data` has each row of a table as `predict` reads it, and as the files are given it.
    """

    def __init__(
        self,
        model: Model,
        output: Output,
        files: Sequence[DeployedFile],
        data: Sequence[tuple[Row, Row]],
    ) -> None:
        self.model = model
        # A stale file may read a column that the model no longer tests.
        needed = {model.schema[test.feature] for test in model.tests_and_assumptions()}
        others = [f for f in model.features if f not in needed and not f.opaque]
        self.features = [feature for feature in model.features if feature in needed]
        self.features += [f for f in others if any(file.mentions(f) for file in files)]

        shown = model if model.is_additive else rule_model(model)
        self.ids = {} if model.is_additive else rule_ids(shown)
        if not (generated := self._make_rows(shown, output, files)):
            raise RulegenError("No row was found that keeps to the model's assumptions. Ease them.")
        if derived := [feature for feature in self.features if is_derived(feature)]:
            generated = [
                row for row in with_inputs(generated, self.features) if _is_assumed(model, row)
            ]
            self.features = [*columns_read(self.features), *derived]
        # The data gives only the tested columns, and a generated row the rest.
        whole = (({**generated[0], **read}, {**generated[0], **raw}) for read, raw in data)
        given = [(read, raw) for read, raw in whole if _is_assumed(model, read)]
        if left_out := len(data) - len(given):
            note = "Left out %s of the data that the model's assumptions exclude."
            logging.getLogger("rulegen").warning(note, plural(left_out, "row"))
        self.untyped = untyped(model) & {f.name for f in self.features if f.kind == "text"}
        generated += self._with_nan(generated)
        rows, raw_rows = ([*generated, *(pair[side] for pair in given)] for side in (0, 1))
        if model.is_additive:
            self.cases = _additive_cases(model, output, rows, raw_rows)
            return
        reference = shown if output == "rule" else model
        results = leaf_results(reference, output)
        self.cases = [
            Case(row, self.ids.get(rule), results[leaf])
            for row, rule, leaf in zip(
                raw_rows, _find_leaves(shown, rows), _find_leaves(reference, rows)
            )
        ]

    def _make_rows(self, shown: Model, output: Output, files: Sequence[DeployedFile]) -> list[Row]:
        literals = [literal for file in files for literal in file.literals()]
        rows = self._rows_of(self.model, shown, output, literals)
        if integers := sorted({name for file in files for name in file.integer_columns}):
            # Such a file is not given fractions, so it needs whole numbers beside each threshold.
            whole = Assumptions(decimals=tuple((name, 0) for name in integers))
            model = self.model.replace(
                assumptions=combine_assumptions([self.model.assumptions, whole])
            )
            rows += self._rows_of(model, shown, output, literals)
        distinct = {tuple(row.values()): row for row in rows}
        return [row for row in distinct.values() if _is_assumed(self.model, row)]

    def _rows_of(
        self, model: Model, shown: Model, output: Output, literals: list[float | str]
    ) -> list[Row]:
        if model.is_additive:
            closeness = partial(_closeness, model) if output == "label" and model.classes else None
            return [*additive_rows(model, self.features, literals, closeness)]
        # A file may hold the tree optimised, or as it was.
        emitted = optimized(self.model, output) if output == "probabilities" else shown
        rows: list[Row] = []
        for tree in {each.tree.nodes: each for each in (model, emitted)}.values():
            raw = on_raw_values(tree.replace(assumptions=model.assumptions))
            generator = RowGenerator(raw, leaf_results(tree, output), self.features)
            rows += [*generator.rule_rows(), *generator.test_rows()]
        return [*rows, *generator.mixed_rows(literals, generator.model.tests())]

    def _with_nan(self, rows: Sequence[Row]) -> list[Row]:
        """Columns of unknown type may hold numbers, so NaN is tried in place of their NULLs."""
        found: dict[tuple[object, ...], Row] = {}
        for row in rows if self.untyped else ():
            if any(row[name] is None for name in self.untyped):
                new = {**row, **{name: math.nan for name in self.untyped if row[name] is None}}
                found[tuple(new.values())] = new
        return [row for row in found.values() if _is_assumed(self.model, row)]

    def check(self, file: DeployedFile, database: Database | None) -> FileResult:
        if database is None:
            return self._check(file, None, self.cases, self.features)
        cases = [case for case in self.cases if all(map(database.holds, case.row.values()))]
        cases = [case for case in cases if file.admits(case.row)]
        plain, with_nan = list[Case](), list[Case]()
        for case in cases:
            if any(isinstance(case.row[name], float) for name in self.untyped):
                numbers = {name: 0.0 for name in self.untyped if isinstance(case.row[name], str)}
                with_nan.append(case._replace(row={**case.row, **numbers}))
            else:
                plain.append(case)
        result = self._check(file, database, plain, self.features)
        if result.failure or not with_nan:
            return result
        # These rows need columns of numbers. A file that fails on those is for another type.
        features = [
            Feature(f.name, "number") if f.name in self.untyped else f for f in self.features
        ]
        more = self._check(file, database, with_nan, features)
        return result._replace(
            rows=result.rows + more.rows, disagreements=result.disagreements + more.disagreements
        )

    def _check(
        self,
        file: DeployedFile,
        database: Database | None,
        cases: list[Case],
        features: list[Feature],
    ) -> FileResult:
        engine = database.dialect.title if database else file.target.runtime
        result = FileResult(str(file.path), engine, len(cases), *self._coverage(cases))
        try:
            answers = self._run(file, database, [case.row for case in cases], features)
        except (QueryError, ModuleError) as error:
            return result._replace(rows=0, rules_reached=0, failure=str(error))
        if len(answers) != len(cases):
            return result._replace(
                failure=f"It gave {plural(len(answers), 'row')} of {len(cases)}."
            )
        wanted = self._as_the_file_gives(file, [case.expected for case in cases])
        tolerance = _tolerance(self.model, file.options["output"])
        wrong = [
            Disagreement(case.row, case.rule, expected, found)
            for case, expected, found in zip(cases, wanted, answers)
            if not _agree(expected, found, tolerance)
        ]
        return result._replace(disagreements=tuple(wrong))

    def _coverage(self, cases: list[Case]) -> tuple[int, int]:
        """How many rules the cases reach, and how many there are."""
        if not self.model.is_additive:
            return len({case.rule for case in cases} - {None}), len(self.ids)
        leaves = (node for tree in self.model.all_trees for node in tree.leaf_nodes)
        is_rule = np.array([bool(x.scores) or x.answer is not None for x in leaves], bool)
        reached = np.zeros_like(is_rule)
        for case in cases:
            reached[case.leaves] = True
        return int((reached & is_rule).sum()), int(is_rule.sum())

    def _run(
        self,
        file: DeployedFile,
        database: Database | None,
        rows: list[Row],
        features: list[Feature],
    ) -> list[object]:
        options = file.options
        if database is None:
            assert file.target.run is not None
            # The tested columns go last, so that they win a name that an untested one has too.
            keys = {renamed(feature.name, options): feature.name for feature in features[::-1]}
            given = [{key: row[name] for key, name in keys.items()} for row in rows]
            return file.target.run(file.path, options["name"], given)
        records = [
            [float(value) if isinstance(value, Decimal) else value for value in record]
            for record in run_sql_file(file, database, features, rows)
        ]
        if not (columns := result_keys(self.model, options["output"])):
            return [record[0] if len(record) == 1 else record for record in records]
        return [None if {*row} == {None} else dict(zip(columns, row)) for row in records]

    def _as_the_file_gives(self, file: DeployedFile, results: list[Result]) -> Sequence[Result]:
        if file.options["form"] == "where":
            label = find_label(self.model, file.options["label"])
            return [result == label for result in results]
        if file.target.name != "javascript":
            return results
        return [
            {property_name(k): v for k, v in result.items()} if isinstance(result, dict) else result
            for result in results
        ]


def _additive_cases(
    model: Model, output: Output, rows: Sequence[Row], raw_rows: Sequence[Row]
) -> list[Case]:
    plain, frame = _as_frame(model, rows)
    labels, *numbers = (column.tolist() for column in _predicted(plain, frame, output))
    results = numbers[0] if numbers else labels
    if keys := result_keys(model, output):
        results = [dict(zip(keys, values)) for values in zip(*numbers)]
    leaves = leaf_ranks_by_tree(plain, frame).T
    return [Case(row, None, result, own) for row, result, own in zip(raw_rows, results, leaves)]


def _tolerance(model: Model, output: Output) -> float:
    """By what share of itself a number may be off."""
    if not model.is_additive:
        # Leaves with equal shares are merged, and their pooled shares may differ in the last place.
        return 1e-14 if output == "probabilities" else 0.0
    if not is_linked(model, output) or model.link == "identity":
        return 0.0
    # Engines differ only in the last digits of `exp`, which a steep calibration enlarges.
    return min(1e-12 * steepest_calibration(model), _LARGEST_TOLERANCE)


def _agree(expected: Result, found: object, tolerance: float) -> bool:
    if isinstance(expected, dict) and isinstance(found, dict):
        return expected.keys() == found.keys() and all(
            _agree(number, found[key], tolerance) for key, number in expected.items()
        )
    if type(expected) is float and type(found) is int:
        # Node prints a large float as its shortest digits and zeros, which is another integer.
        found = float(str(found))
    if tolerance and isinstance(expected, float) and isinstance(found, float):
        # Taking a result of `exp` from 1 leaves an error that is small beside 1.
        return math.isclose(expected, found, rel_tol=tolerance, abs_tol=tolerance / 1000)
    return expected == found


def _is_assumed(model: Model, row: Row) -> bool:
    for name, places in model.assumptions.decimals:
        value = row.get(name)
        if not isinstance(value, float) or math.isnan(value):
            continue
        if round_down(value, places) != value:
            return False
    return holds(model.assumptions.condition, row, model.schema)
