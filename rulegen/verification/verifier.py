"""Compare deployed files' answers with the model's."""

import logging
import math
from collections.abc import Sequence
from decimal import Decimal
from functools import cache, cached_property, partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from rulegen.errors import RulegenError, plural
from rulegen.execute.db.database import Connection, QueryError
from rulegen.execute.memory.predictor import predict_columns
from rulegen.execute.memory.routing import leaf_ranks_by_tree
from rulegen.ir.conditions import In
from rulegen.ir.derived import columns_read, is_derived
from rulegen.ir.model import Assumptions, Model, combine_assumptions, limits_rows
from rulegen.ir.outputs import class_costs, steepest_calibration
from rulegen.ir.overrides import Override, grafted, overrides_in, policy_of
from rulegen.ir.raw_values import on_raw_values
from rulegen.ir.reference import Row, holds, read_value
from rulegen.ir.retyping import untyped
from rulegen.ir.schema import Feature
from rulegen.ir.tree import Answer
from rulegen.ir.values import only_missing, round_down
from rulegen.lower.plan import Column, kept_output, plan
from rulegen.lower.terms import Lookup, Test, functions_in, variables
from rulegen.passes.manager import optimized
from rulegen.rules.flattening import rule_ids, rule_model
from rulegen.rules.projection import leaf_outputs
from rulegen.syntax.wording import find_label
from rulegen.targets.child_process import ModuleError
from rulegen.targets.emit_options import renamed
from rulegen.verification.deployed import DeployedFile, run_sql_file
from rulegen.verification.derived_inputs import with_inputs
from rulegen.verification.results import Disagreement, FileResult
from rulegen.verification.rows import RowGenerator, additive_rows

# What a function gives for a row.
Result = Answer | dict[Answer, float] | None
# However steep a calibration is, a wrong probability must still show.
_LARGEST_TOLERANCE = 1e-6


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


def _closeness(model: Model, rows: Sequence[Row]) -> list[tuple[object, float]]:
    """Each row's label, and how far an additive classifier is from giving it another."""
    labels, *shares = predict_columns(*_as_frame(model, rows), "probabilities").values()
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
    """`expected` has a value for each column. `reached` numbers the rules that the row meets."""

    row: Row
    rule: str | None
    expected: Sequence[Answer | None]
    reached: NDArray[np.intp]


class Verifier:
    """Checks files that all give the same outputs against the model as it was given.

    `data` has each row of a table as `predict` reads it, and as the files are given it.
    """

    def __init__(
        self,
        model: Model,
        outputs: Sequence[str],
        files: Sequence[DeployedFile],
        data: Sequence[tuple[Row, Row]],
    ) -> None:
        self.model, self.plan = model, plan(model, outputs, optimize=False)
        # A stale file may read a column that the model no longer tests.
        needed = {model.schema[test.feature] for test in model.tests_and_assumptions()}
        others = [f for f in model.features if f not in needed and not f.opaque]
        self.features = [feature for feature in model.features if feature in needed]
        self.features += [f for f in others if any(file.mentions(f) for file in files)]

        # The model whose leaves are the rules that `show` lists.
        self.listed = model if model.is_additive else rule_model(model)
        if not (generated := self._make_rows(files)):
            raise RulegenError("No row was found that keeps to the model's assumptions. Ease them.")
        if derived := [feature for feature in self.features if is_derived(feature)]:
            generated = [
                row for row in with_inputs(generated, self.features) if self._is_covered(row)
            ]
            self.features = [*columns_read(self.features), *derived]
        # The data gives only the tested columns, and a generated row the rest.
        whole = (({**generated[0], **read}, {**generated[0], **raw}) for read, raw in data)
        given = [(read, raw) for read, raw in whole if self._is_covered(read)]
        if left_out := len(data) - len(given):
            note = "Left out %s of the data that the model's assumptions exclude."
            logging.getLogger("rulegen").warning(note, plural(left_out, "row"))
        self.untyped = untyped(model) & {f.name for f in self.features if f.kind == "text"}
        generated += self._with_nan(generated)
        rows, raw_rows = ([*generated, *(pair[side] for pair in given)] for side in (0, 1))
        self.cases = self._cases(rows, raw_rows)

    def _cases(self, rows: Sequence[Row], raw_rows: Sequence[Row]) -> list[Case]:
        reached = leaf_ranks_by_tree(*_as_frame(self.listed, rows)).T
        rules: list[str | None] = [None] * len(rows)
        if not self.model.is_additive:
            ids, leaves = rule_ids(self.listed), self.listed.tree.leaves
            rules = [ids.get(leaves[rank]) for rank in reached[:, 0].tolist()]
        found: dict[str, list[Any]] = {"rule": rules}
        if outputs := [name for name in self.plan.outputs if name != "rule"]:
            predicted = predict_columns(*_as_frame(self.model, rows), outputs)
            found |= {name: values.tolist() for name, values in predicted.items()}
        expected = zip(*(found[column.name] for column in self.plan.columns))
        return [*map(Case, raw_rows, rules, expected, reached)]

    def _is_covered(self, row: Row) -> bool:
        """Whether the files must be right on the row. An override needs no assumptions."""
        return _is_assumed(self.model, row) or any(
            holds(each.condition, row, self.model.schema) for each in self._deciding
        )

    @cached_property
    def _deciding(self) -> list[Override]:
        """The overrides, unless some column is the model's own even where one holds."""
        decides = all(variables([term], Test) for term in self.plan.terms)
        return overrides_in(self.model) if decides or not self.model.is_additive else []

    def _make_rows(self, files: Sequence[DeployedFile]) -> list[Row]:
        literals = [literal for file in files for literal in file.literals()]
        rows = self._rows_of(self.model, literals)
        if limits_rows(self.model.assumptions) and (policy := policy_of(self.model)):
            rows += self._tree_rows(policy, "label")
        if integers := sorted({name for file in files for name in file.integer_columns}):
            # Such a file is not given fractions, so it needs whole numbers beside each threshold.
            whole = Assumptions(decimals=tuple((name, 0) for name in integers))
            model = self.model.replace(
                assumptions=combine_assumptions([self.model.assumptions, whole])
            )
            rows += self._rows_of(model, literals)
        distinct = {tuple(row.values()): row for row in rows}
        return [row for row in distinct.values() if self._is_covered(row)]

    def _rows_of(self, model: Model, literals: list[float | str]) -> list[Row]:
        outputs = self.plan.outputs
        if model.is_additive:
            only_labels = outputs == ("label",) and model.classes
            closeness = partial(_closeness, model) if only_labels else None
            return [*additive_rows(model, self.features, literals, closeness)]
        # A file may hold the tree optimised, or as it was.
        output = kept_output(outputs)
        emitted = optimized(self.model, output) if output == "probabilities" else self.listed
        rows: list[Row] = []
        for tree in {each.tree.nodes: grafted(each) for each in (model, emitted)}.values():
            rows += self._tree_rows(tree.replace(assumptions=model.assumptions), output)
        raw = on_raw_values(grafted(emitted).replace(assumptions=model.assumptions))
        return [*rows, *RowGenerator(raw, {}, self.features).mixed_rows(literals, raw.tests())]

    def _tree_rows(self, tree: Model, output: str) -> list[Row]:
        generator = RowGenerator(on_raw_values(tree), leaf_outputs(tree, output), self.features)
        return [*generator.rule_rows(), *generator.test_rows()]

    def _with_nan(self, rows: Sequence[Row]) -> list[Row]:
        """Columns of unknown type may hold numbers, so NaN is tried in place of their NULLs."""
        found: dict[tuple[object, ...], Row] = {}
        names = self.untyped - {c for x in self.features if is_derived(x) for c in x.columns}
        for row in rows if names else ():
            if any(row[name] is None for name in names):
                new = {**row, **{name: math.nan for name in names if row[name] is None}}
                found[tuple(new.values())] = new
        return [row for row in found.values() if self._is_covered(row)]

    def check(self, file: DeployedFile, database: Connection | None) -> FileResult:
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
        database: Connection | None,
        cases: list[Case],
        features: list[Feature],
    ) -> FileResult:
        engine = database.title if database else file.target.runtime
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
        tolerances = [_tolerance(self.model, column) for column in self.plan.columns]
        wrong = [
            Disagreement(case.row, case.rule, expected, found)
            for case, expected, found in zip(cases, wanted, answers)
            if not _agree(expected, found, tolerances)
        ]
        return result._replace(disagreements=tuple(wrong))

    def _coverage(self, cases: list[Case]) -> tuple[int, int]:
        """How many rules the cases reach, and how many there are."""
        leaves = (node for tree in self.listed.all_trees for node in tree.leaf_nodes)
        is_rule = np.array([bool(x.scores) or x.answer is not None for x in leaves], bool)
        reached = np.zeros_like(is_rule)
        for case in cases:
            reached[case.reached] = True
        return int((reached & is_rule).sum()), int(is_rule.sum())

    def _run(
        self,
        file: DeployedFile,
        database: Connection | None,
        rows: list[Row],
        features: list[Feature],
    ) -> list[object]:
        options = file.options
        if database is None:
            assert file.target.run is not None
            # The tested columns go last, so that they win a name that an untested one has too.
            keys = {renamed(feature.name, options): feature.name for feature in features[::-1]}
            given = [{key: row[name] for key, name in keys.items()} for row in rows]
            found = file.target.run(file.path, options["name"], given)
            # In a gap, a typed result has each of its fields empty.
            return [self._result([*x.values()], [*x]) if isinstance(x, dict) else x for x in found]
        records = [
            [float(value) if isinstance(value, Decimal) else value for value in record]
            for record in run_sql_file(file, database, features, rows)
        ]
        return [self._result(record, self.plan.keys) for record in records]

    def _result(self, values: Sequence[Any], keys: Sequence[Answer]) -> Any:
        """As a function gives it."""
        if len(values) != (len(keys) or 1):
            return list(values)
        if not keys or (not self.plan.outputs[1:] and {*values} == {None}):
            return values[0]
        return dict(zip(keys, values))

    def _as_the_file_gives(
        self, file: DeployedFile, results: list[Sequence[Answer | None]]
    ) -> Sequence[Result]:
        if file.options["form"] == "where":
            label = find_label(self.model, file.options["label"])
            return [result[0] == label for result in results]
        keys = file.target.keys(self.plan)
        return [self._result(values, keys) for values in results]


def _tolerance(model: Model, column: Column) -> float:
    """By what share of itself a number may be off."""
    if {"exp", "log"} & functions_in([column.term]):
        # Engines differ only in the last digits of these, which a steep calibration enlarges.
        return min(1e-12 * steepest_calibration(model), _LARGEST_TOLERANCE)
    # Leaves with equal shares are merged, and their pooled shares may differ in the last place.
    return 1e-14 if any(each.merges for each in variables([column.term], Lookup)) else 0.0


def _agree(expected: Result, found: object, tolerances: Sequence[float]) -> bool:
    if isinstance(expected, dict) and isinstance(found, dict):
        return expected.keys() == found.keys() and all(
            _agree(value, found[key], [tolerance])
            for (key, value), tolerance in zip(expected.items(), tolerances)
        )
    tolerance = tolerances[0]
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
