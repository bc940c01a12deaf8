"""Project a model onto an output: what each leaf gives, and when two such results are equal."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial

from rulegen.analysis.regions import explanation
from rulegen.analysis.rules import list_rules, rule_ids
from rulegen.errors import RulegenError
from rulegen.ir.expr import Sql
from rulegen.ir.model import Model
from rulegen.ir.outputs import probabilities
from rulegen.ir.tree import Answer, Node

# One column of output: the value for the leaf at a position, which is None in a gap.
LeafValues = Callable[[int], Answer | None]
Result = Answer | dict[Answer, float] | None
# Each label that has any probability, with that probability.
Shares = tuple[tuple[Answer, float], ...]
LeafOutput = Answer | Sql | Shares | None


def project(model: Model, output: str) -> dict[str, LeafValues]:
    """An output's columns, by name. Values are worked out only for the leaves that are asked."""
    nodes = model.tree.nodes
    if output == "label":
        return {"prediction": lambda leaf: nodes[leaf].answer}
    if output == "rule":
        return {"rule": rule_ids(model).get}
    shares = cache(lambda leaf: probabilities(model, nodes[leaf]))

    def share(position: int, leaf: int) -> float | None:
        return row[position] if (row := shares(leaf)) else None

    return {f"probability_{label}": partial(share, at) for at, label in enumerate(model.classes)}


def project_explanation(model: Model) -> dict[str, LeafValues]:
    """The columns that `--explain` adds."""
    rules = {rule.leaf: rule for rule in list_rules(model)}
    return {
        "rule": lambda leaf: rules[leaf].id if leaf in rules else None,
        "condition": cache(
            lambda leaf: explanation(rules[leaf], model.schema) if leaf in rules else None
        ),
    }


def with_answers(model: Model, values: LeafValues) -> Model:
    """The same splits, with one column's values for answers."""
    nodes = (
        Node(node.conditions, None if node.conditions else values(index), override=node.override)
        for index, node in enumerate(model.tree.nodes)
    )
    return Model.of(model.features, nodes, assumptions=model.assumptions, origin=model.origin)


def leaf_results(model: Model, output: str) -> dict[int, Result]:
    """What emitted Python returns at each leaf, by position."""
    columns, leaves = list(project(model, output).values()), model.tree.leaves
    if output != "probabilities":
        return dict(zip(leaves, map(columns[0], leaves)))
    rows = zip(*(map(column, leaves) for column in columns))
    return {
        leaf: None if row[0] is None else dict(zip(model.classes, row))
        for leaf, row in zip(leaves, rows)
    }


def leaf_outputs(model: Model, output: str) -> dict[int, LeafOutput]:
    """`leaf_results` in a form that hashes, and that models with different classes can share."""
    exprs: dict[object, Sql] = {sql.text: Sql(sql.text) for sql in model.answer_exprs}
    return {
        leaf: _shares(result) if isinstance(result, dict) else exprs.get(result, result)
        for leaf, result in leaf_results(model, output).items()
    }


def _shares(by_label: dict[Answer, float]) -> Shares:
    return tuple([(label, share) for label, share in by_label.items() if share])


@dataclass(frozen=True)
class Tolerance:
    """25 is 25.0, but 1 is neither True nor '1'. Amounts may differ by the tolerance."""

    tolerance: float = 0.0

    def __post_init__(self) -> None:
        if not 0 <= self.tolerance < math.inf:
            raise RulegenError(f"--tolerance must be 0 or more, not {self.tolerance}.")

    def __call__(self, old: LeafOutput, new: LeafOutput) -> bool:
        if isinstance(old, tuple) and isinstance(new, tuple):
            before, after = ({(type(a) is bool, a): p for a, p in each} for each in (old, new))
            return all(self(before.get(key, 0), after.get(key, 0)) for key in before | after)
        if isinstance(old, int | float) and isinstance(new, int | float):
            same_sort = (type(old) is bool) == (type(new) is bool)
            return same_sort and (old == new or abs(old - new) <= self.tolerance)
        return old == new
