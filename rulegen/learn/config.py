"""The options of `train` and `prune`, checked, and with their defaults settled."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, Literal, TypedDict

import numpy as np
from msgspec import structs

from rulegen import jit
from rulegen.data.read_options import ReadOptions
from rulegen.errors import RulegenError, plural, unknown
from rulegen.ir.origin import Growth
from rulegen.ir.tree import Answer
from rulegen.learn.algorithms import ALGORITHMS, Algorithm
from rulegen.learn.folds import ALL_ROWS, Fold, folds_of, holdout_of
from rulegen.learn.kernels import layout
from rulegen.learn.pruning.options import HOLDOUT, PruningConfig
from rulegen.learn.pruning.stopping import StoppingRules

_CODES = {
    "gini": layout.GINI,
    "entropy": layout.ENTROPY,
    "squared_error": layout.SQUARED_ERROR,
    "std": layout.DEVIATION,
}
_SIGNIFICANCE = 0.05


@dataclass(frozen=True)
class GrowthParams:
    """`category_cost` handicaps a split by so many rows' impurity for each category past two,
    since some subset of many categories always looks good. A node whose risk is no more than
    `least_risk` is not split: pruning at that alpha would undo it.
    """

    algorithm: Algorithm
    criterion: str
    stopping: StoppingRules
    significance: float = _SIGNIFICANCE
    category_cost: float = 0.0
    least_risk: float = 0.0

    @property
    def regression(self) -> bool:
        return _CODES[self.criterion] >= layout.SQUARED_ERROR

    def split_params(self, classes: int) -> layout.SplitParams:
        least_rows = int(self.stopping.min_samples_leaf or 1)
        return layout.SplitParams(_CODES[self.criterion], least_rows, classes, self.significance)


def make_growth_params(
    algorithm: Algorithm,
    criterion: str | None,
    stopping: StoppingRules,
    significance: float | None,
    regression: bool,
) -> GrowthParams:
    criteria = algorithm.regression_criteria if regression else algorithm.criteria
    task = "regression" if regression else "classification"
    if not criteria:
        raise RulegenError(
            f"{algorithm.title} does not do {task}. Use --algorithm cart, or --task classification."
        )
    if criterion not in (None, *criteria):
        raise RulegenError(
            f"{algorithm.title} for {task} has no criterion {criterion!r}. "
            f"Use {' or '.join(criteria)}."
        )
    if significance is not None and (algorithm.name != "chaid" or not 0 < significance <= 1):
        raise RulegenError("--significance is for --algorithm chaid: above 0, and at most 1.")
    stopping.check_task(regression)
    return GrowthParams(
        algorithm, criterion or criteria[0], stopping, float(significance or _SIGNIFICANCE)
    )


_CATEGORY_COST = 1.0


@dataclass(frozen=True)
class TrainPlan:
    """The tree grows from `part`; `folds` choose its alpha; `budget` then limits its leaves.

    `searches` is for the default pruning alone. Naming alpha, a risk or a rule of selection gives
    the textbook's tree.
    """

    params: GrowthParams
    pruning: PruningConfig
    growth: Growth
    method: str
    part: Fold
    folds: Sequence[Fold]
    budget: int | None
    searches: bool


def make_plan(
    params: GrowthParams, pruning: PruningConfig, growth: Growth, rows: int, columns: int
) -> TrainPlan:
    method, stopping = pruning.method_or(params.algorithm.pruning), params.stopping
    if method == "pessimistic" and params.regression:
        raise RulegenError("Pessimistic pruning is for classification. Use cost-complexity.")
    part = ALL_ROWS
    if pruning.holdout or (method == "reduced-error" and not pruning.validation):
        part = holdout_of(pruning.holdout or HOLDOUT, pruning.seed)
        if (rows - 1) * part.held // part.of + 1 >= rows:
            raise RulegenError(
                f"{plural(rows, 'row')} cannot spare a held-out share. Use --prune none."
            )
    if method != "cost-complexity":
        return TrainPlan(params, pruning, growth, method, part, [], None, False)

    budget, stopping = stopping.without_leaf_budget()
    if budget is not None:
        depth = budget - 1 if stopping.max_depth is None else min(stopping.max_depth, budget - 1)
        params = replace(params, stopping=replace(stopping, max_depth=depth))
    textbook = pruning.holds_out or any(map(pruning.has, ("alpha", "select", "risk")))
    searches = params.algorithm.name == "cart" and not textbook
    if searches:
        params = replace(params, category_cost=_CATEGORY_COST)
    folds = default_folds(pruning, rows, columns) if pruning.needs_folds(budget) else []
    return TrainPlan(params, pruning, growth, method, part, folds, budget, searches)


def default_folds(pruning: PruningConfig, rows: int, columns: int) -> list[Fold]:
    """Ten folds, or five on a large table; three rounds of them where that is noisy and cheap."""
    cells = rows * columns
    folds = min(int(pruning.folds or (10 if cells <= 500_000 else 5)), rows)
    rounds = 3 if not pruning.folds and rows >= 100 and cells <= 150_000 else 1
    return folds_of(folds, pruning.seed, rounds) if folds > 1 else []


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
class TrainConfig:
    stopping: StoppingRules
    pruning: PruningConfig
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

    def plan(self, regression: bool, rows: int, columns: int) -> TrainPlan:
        algorithm = ALGORITHMS[self.algorithm]
        params = make_growth_params(
            algorithm, self.criterion, self.stopping, self.significance, regression
        )
        return make_plan(params, self.pruning, self._growth(), rows, columns)

    def _growth(self) -> Growth:
        # A budget of leaves is the pruning's business, not the growth's.
        stopping = tuple(self.stopping.without_leaf_budget()[1].given.items())
        growth = Growth(self.algorithm, stopping, self.significance, self.weight)
        if isinstance(self.class_weight, Mapping):
            pairs = [(np.array(key).item(), float(x)) for key, x in self.class_weight.items()]
            return structs.replace(growth, class_weight=tuple(pairs))
        return structs.replace(growth, class_weight=self.class_weight)


def make_config(
    options: Mapping[str, Any], method: str | None, validation: object, **growing: Any
) -> TrainConfig:
    """Sort SizeOptions into their homes. `growing` has the other fields of a TrainConfig."""
    for name in options.keys() - SizeOptions.__annotations__:
        raise unknown("option", name, [*SizeOptions.__annotations__, *growing])

    for name, value in options.items():
        if isinstance(value, str) and name not in (*ReadOptions.__annotations__, "risk", "select"):
            raise RulegenError(f"{name} must be a number, not the text {value!r}.")

    def among(names: Any) -> Any:
        return {name: options[name] for name in names if options.get(name) is not None}

    given = among(field.name for field in fields(PruningConfig))
    return TrainConfig(
        StoppingRules(**among(field.name for field in fields(StoppingRules))),
        PruningConfig(method, validation=validation is not None or None, **given),
        among(ReadOptions.__annotations__),
        **growing,
    )
