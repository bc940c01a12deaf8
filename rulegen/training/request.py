"""The options of `train`, checked before any table is read."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any, Literal, TypedDict

import numpy as np
from msgspec.structs import replace

from rulegen import jit
from rulegen.errors import RulegenError, unknown
from rulegen.ir.nodes import Answer
from rulegen.ir.origin import Growth
from rulegen.pruning.options import Pruning
from rulegen.pruning.stopping import Stopping
from rulegen.tables.options import ReadOptions
from rulegen.training.algorithms import ALGORITHMS
from rulegen.training.plan import Plan, make_plan
from rulegen.training.recipe import make_recipe

ClassWeight = Literal["balanced"] | Mapping[Answer, float] | None


class SizeOptions(ReadOptions, TypedDict, total=False):
    """The keywords that `train` and `prune` share."""

    max_depth: int | None
    max_leaves: int | None
    max_nodes: int | None
    min_samples_split: int | None
    min_samples_leaf: int | None
    min_gain: float | None
    min_impurity: float | None
    min_std_ratio: float | None
    alpha: float | None
    risk: str | None
    folds: int | None
    select: str | None
    confidence: float | None
    holdout: float | None
    curve: bool
    seed: int


@dataclass(frozen=True)
class Request:
    stopping: Stopping
    pruning: Pruning
    reading: ReadOptions
    algorithm: str = "cart"
    criterion: str | None = None
    significance: float | None = None
    weight: str | None = None
    class_weight: ClassWeight = None
    threads: int | None = None

    def __post_init__(self) -> None:
        if self.algorithm not in ALGORITHMS:
            raise unknown("algorithm", self.algorithm, ALGORITHMS)
        jit.thread_count(self.threads)

    @property
    def can_regress(self) -> bool:
        return bool(ALGORITHMS[self.algorithm].regression_criteria)

    def plan(self, regression: bool, rows: int, columns: int) -> Plan:
        algorithm = ALGORITHMS[self.algorithm]
        recipe = make_recipe(
            algorithm, self.criterion, self.stopping, self.significance, regression
        )
        return make_plan(recipe, self.pruning, self._growth(), rows, columns)

    def _growth(self) -> Growth:
        # A budget of leaves is the pruning's business, not the growth's.
        stopping = tuple(self.stopping.without_leaf_budget()[1].given.items())
        growth = Growth(self.algorithm, stopping, self.significance, self.weight)
        if isinstance(self.class_weight, Mapping):
            pairs = [(np.array(key).item(), float(x)) for key, x in self.class_weight.items()]
            return replace(growth, class_weight=tuple(pairs))
        return replace(growth, class_weight=self.class_weight)


def make_request(
    options: Mapping[str, Any], method: str | None, validation: object, **growing: Any
) -> Request:
    """Sort SizeOptions into their homes. `growing` has the other fields of a Request."""
    for name in options.keys() - SizeOptions.__annotations__:
        raise unknown("option", name, [*SizeOptions.__annotations__, *growing])

    for name, value in options.items():
        if isinstance(value, str) and name not in (*ReadOptions.__annotations__, "risk", "select"):
            raise RulegenError(f"{name} must be a number, not the text {value!r}.")

    def among(names: Any) -> Any:
        return {name: options[name] for name in names if options.get(name) is not None}

    given = among(field.name for field in fields(Pruning))
    return Request(
        Stopping(**among(field.name for field in fields(Stopping))),
        Pruning(method, validation=validation is not None or None, **given),
        among(ReadOptions.__annotations__),
        **growing,
    )
