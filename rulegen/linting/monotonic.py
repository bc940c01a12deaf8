"""Check that answers never fall, or never rise, as a column grows."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import zip_longest
from typing import Literal

from rulegen.errors import RulegenError, unknown
from rulegen.ir.conditions import ALWAYS, tests_of
from rulegen.ir.model import Model
from rulegen.ir.reference import Row, answer, find_leaf
from rulegen.linting.findings import LintFinding
from rulegen.solver.monotonicity import Monotonicity, check_monotonicity
from rulegen.syntax.wording import column_name, describe_figure, describe_value


class Constraints:
    """Each applies to all the rules that read its column. `positive` is the label that is high."""

    def __init__(
        self,
        increasing: Sequence[str],
        decreasing: Sequence[str],
        positive: object,
        ordered: Mapping[str, Sequence[str]],
    ) -> None:
        self.claims = [(name, True) for name in increasing] + [(n, False) for n in decreasing]
        self.positive = positive
        self._orders = {name.lower(): order for name, order in ordered.items()}
        self._columns: dict[str, str] = {}

    def check(self, model: Model) -> Iterator[LintFinding | str]:
        """For each claim that is not proved, the finding, or else why it could not be checked."""
        if not self.claims:
            return
        own = {c.lower(): c for f in model.features for c in f.columns}
        own |= {left.column.lower(): left.column for left in model.origin.left_out}
        self._columns |= own
        used = {column for feature in model.used_features for column in feature.columns}
        for name, rises in self.claims:
            if (column := name if name in used else own.get(name.lower())) not in used:
                continue
            claim = f"{'rise' if rises else 'fall'} with {column!r}"
            try:
                yield from self._check(model, str(column), rises, claim)
            except RulegenError as error:
                yield f"It is not known whether the answers {claim}. {error}"

    def _check(
        self, model: Model, column: str, rises: bool, claim: str
    ) -> Iterator[LintFinding | str]:
        labels = model.classes or {*model.answers()}
        if len({isinstance(label, str) for label in labels}) > 1:
            raise RulegenError("Give all answers one type.")
        named = [label for label in labels if str(label).lower() == str(self.positive).lower()]
        if self.positive is not None and not named:
            raise unknown("label", self.positive, sorted(labels))
        positive = self.positive if self.positive in named else next(iter(named), None)
        outputs: list[Literal["label", "probabilities"]] = ["label"]
        leaves = () if model.is_additive else model.tree.leaf_nodes
        if model.classes and leaves and all(n.stats or n.probabilities for n in leaves):
            outputs.append("probabilities")
        for output in outputs:
            verdict = check_monotonicity(
                model,
                column,
                rises,
                output=output,
                positive=positive,
                order=self._orders.get(column.lower(), ()),
            )
            if verdict.holds is None:
                yield f"The search could not decide whether the answers {claim}."
                return
            if not verdict.holds:
                by_label = output == "label" and not model.is_additive
                yield _finding(model, column, rises, verdict, by_label)
                return

    def require_all_found(self) -> None:
        for name, _ in self.claims:
            if name.lower() not in self._columns:
                raise unknown("column", name, self._columns.values())


def _finding(
    model: Model, column: str, rises: bool, verdict: Monotonicity, by_label: bool
) -> LintFinding:
    assert verdict.rows and verdict.outputs
    low, high = verdict.rows
    results = [describe_value(answer(model, row)) for row in verdict.rows]
    if not by_label:
        kind = "probability " if model.classes else ""
        results = [kind + describe_figure(output, 6) for output in verdict.outputs]
    name = column_name(model.schema[column])
    tested = {each for row in verdict.rows for each in _tested_on(model, row)} - {column}
    others = [f for f in model.used_features if f.name in tested]
    given = ", ".join(f"{column_name(f)} = {describe_value(low[f.name])}" for f in others)
    message = (
        f"The answer can {'fall' if rises else 'rise'} as {column!r} rises: "
        f"{name} = {describe_value(low[column])} gives {results[0]} and "
        f"{name} = {describe_value(high[column])} gives {results[1]}"
        f"{' where ' * bool(given)}{given}."
    )
    span = model.trees[0].nodes[find_leaf(model, high)].span
    return LintFinding("not-monotonic", "error", message, ALWAYS, span, rows=verdict.rows)


def _tested_on(model: Model, row: Row) -> Iterator[str]:
    """The features that the row meets on the way to its leaves."""
    for number, tree in enumerate(model.all_trees):
        node, leaf = 0, find_leaf(model, row, number)
        while node != leaf:
            for condition, child in zip_longest(tree.nodes[node].conditions, tree.children(node)):
                yield from (test.feature for test in tests_of(condition or ALWAYS))
                if leaf < tree.ends[node := child]:
                    break
