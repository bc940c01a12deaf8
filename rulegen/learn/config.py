"""Check the options of `train` and `prune`, and settle what they leave open.

Functions here take `options` with every default filled in, as `checked_options` returns them.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

from rulegen import jit
from rulegen.data.labels import RowColumns
from rulegen.errors import RulegenError, option, plural
from rulegen.ir.origin import Growth
from rulegen.learn.algorithms import ALGORITHMS, Algorithm
from rulegen.learn.decisions import Goal
from rulegen.learn.folds import ALL_ROWS, Fold
from rulegen.learn.kernels import layout
from rulegen.learn.stopping import StoppingRules
from rulegen.learn.validation import (
    ONE_SHARE,
    Scheme,
    TableSize,
    Validation,
    fold_count,
    holds_out,
    validation_for,
)
from rulegen.options import PruningMethod, TrainOptions, as_list, with_defaults

CONFIDENCE = 0.25
# A pruned tree's nodes borrow this many rows' worth of their parents' probabilities.
SMOOTHING = 2.0
_SIGNIFICANCE = 0.05
_CATEGORY_COST = 1.0
# Past this, two folds hold out 400,000 rows, which is plenty to choose alpha by.
_ROWS_FOR_ALL_FOLDS = 1_000_000
_COLUMN_COST = 12.0
# A ranking tree's leaves have at least 20 rows, or fewer if that many would not let the positive
# class fill 16 leaves, or the flagged rows 4.
_LEAST_ROWS_FOR_RANKING = 20
_LEAVES_FOR_THE_CLASS = 16
_LEAVES_FOR_A_FLAG_RATE = 4

_CRITERION_CODES = {
    "gini": layout.GINI,
    "entropy": layout.ENTROPY,
    "squared_error": layout.SQUARED_ERROR,
    "std": layout.DEVIATION,
}
# The pruning methods that each option applies to. Giving the option implies the first.
_METHODS_OF: dict[str, tuple[PruningMethod, ...]] = {
    "alpha": ("cost-complexity",),
    "risk": ("cost-complexity",),
    "select": ("cost-complexity",),
    "confidence": ("pessimistic",),
    "holdout": ("cost-complexity", "reduced-error"),
    "validation": ("cost-complexity", "reduced-error"),
}
_EXCLUSIVE = (
    ("alpha", "select"),
    ("holdout", "validation"),
    *((one, other) for one in ("threshold", "flag_rate") for other in ("cost", "class_weight")),
    ("threshold", "flag_rate"),
)
_RANGES: dict[str, tuple[Callable[[Any], bool], str]] = {
    "alpha": (lambda x: 0 <= x < math.inf, "zero or more"),
    "folds": (lambda x: 2 <= x <= 1000 and x % 1 == 0, "a whole number from 2 to 1,000"),
    "confidence": (lambda x: 0 < x <= 0.5, "above 0 and at most 0.5"),
    "holdout": (lambda x: 0.01 <= x <= 0.99, "from 0.01 to 0.99"),
    "threshold": (lambda x: 0 < x < 1, "above 0 and below 1"),
    "flag_rate": (lambda x: 0 < x < 1, "above 0 and below 1, such as 0.05 for 5%"),
    "max_tests": (lambda x: x >= 0 and x % 1 == 0, "a whole number, 0 or more"),
    "seed": (lambda x: 0 <= x < 2**32 and x % 1 == 0, "a whole number from 0 to 4,294,967,295"),
}


def checked_options(given: Mapping[str, Any]) -> TrainOptions:
    """Refuse bad values and combinations before any table is read, and fill in the defaults."""
    for name, (allowed, wording) in _RANGES.items():
        if isinstance(value := given.get(name), Real) and not allowed(value):
            raise RulegenError(f"{option(name)} must be {wording}, not {value}.")
    for one, other in _EXCLUSIVE:
        if given.get(one) is not None and given.get(other) is not None:
            raise RulegenError(
                f"{option(one)} and {option(other)} do the same job. Give one of them."
            )
    options = with_defaults(TrainOptions, given)
    if options["select"] not in (None, "best") and holds_out(options):
        raise RulegenError(
            f"{option('select', options['select'])} compares folds. Use {option('folds')} with it."
        )
    if options["time"] is not None and not (options["folds"] is None or fold_count(options)):
        raise RulegenError(
            f"{option('time')} draws its own folds. With it, give {option('folds')} a number."
        )
    StoppingRules(options)
    jit.thread_count(options["threads"])
    return options


def can_regress(options: TrainOptions) -> bool:
    name = options["algorithm"]
    return name == "scorecard" or bool(ALGORITHMS[name].regression_criteria)


def chooses_alpha(options: TrainOptions, budget: int | None) -> bool:
    """Whether held-out scores choose alpha. With a budget of leaves, they do only if asked to."""
    asked = holds_out(options) or options["select"] is not None or options["folds"] is not None
    return options["alpha"] is None and (budget is None or asked)


def needs_held_rows(options: TrainOptions, method: PruningMethod, budget: int | None) -> bool:
    """Whether a tree's pruning needs held-out rows, to choose its size or to draw its curve."""
    if method != "cost-complexity":
        return method == "reduced-error"
    asked = holds_out(options) or options["folds"] is not None or options["curve"]
    return asked or chooses_alpha(options, budget)


def tree_validation(
    options: TrainOptions, method: PruningMethod, size: TableSize, scheme: Scheme | None = None
) -> Validation | None:
    """By default ten folds, or five on a large table. Three rounds calm a small table's noise."""
    if method == "reduced-error":
        return validation_for(options | {"folds": None}, size, ONE_SHARE)
    rounds = 3 if size.units >= 100 and size.rows * size.columns <= 150_000 else 1
    used = 2 if size.times is None and size.units > _ROWS_FOR_ALL_FOLDS else None
    folds = 5 if size.is_large or size.times is not None else 10
    return validation_for(options, size, scheme or Scheme(folds, rounds, used))


def pruning_method(options: TrainOptions, default: PruningMethod) -> PruningMethod:
    """The method that was named, else the one that the other options imply, else the default."""
    given = [name for name in _METHODS_OF if options.get(name) is not None]
    fits = all(default in _METHODS_OF[name] for name in given)
    method = options["prune"] or (default if fits else _METHODS_OF[given[0]][0])
    for name in given:
        if method not in _METHODS_OF[name]:
            raise RulegenError(
                f"{option(name)} is for {' or '.join(_METHODS_OF[name])} pruning, not {method}. "
                "Leave it out, or choose that method."
            )
    return method


def check_method(method: PruningMethod, regression: bool) -> None:
    if method == "pessimistic" and regression:
        raise RulegenError("Pessimistic pruning is for classification. Use cost-complexity.")


@dataclass(frozen=True)
class GrowthParams:
    """Everything that decides how a tree grows.

    category_cost: a split on categories is charged this many rows' impurity for each category
        past two, since some subset of many categories always looks good by chance.
    column_cost: a column not yet tested on the path is charged this many rows' impurity, unless it
        gains more. Where rows say little, a finer cut of a proven column is the better guess.
    least_risk: a node with no more risk than this is not split, as pruning would undo the split.
    directions: each column's constraint, as in `layout.Columns`; empty for none.
    """

    algorithm: Algorithm
    criterion: str
    stopping: StoppingRules
    significance: float = _SIGNIFICANCE
    category_cost: float = 0.0
    column_cost: float = 0.0
    least_risk: float = 0.0
    directions: tuple[int, ...] = ()

    def split_params(self, classes: int) -> layout.SplitParams:
        least_rows = int(self.stopping.given.get("min_samples_leaf", 1))
        criterion = _CRITERION_CODES[self.criterion]
        return layout.SplitParams(criterion, least_rows, classes, self.significance)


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
            f"{algorithm.title} does not do {task}. Use {option('algorithm', 'cart')}, or "
            f"{option('task', 'classification')}."
        )
    if criterion not in (None, *criteria):
        raise RulegenError(
            f"{algorithm.title} for {task} has no criterion {criterion!r}. "
            f"Use {' or '.join(criteria)}."
        )
    if significance is not None and (algorithm.name != "chaid" or not 0 < significance <= 1):
        raise RulegenError(
            f"{option('significance')} is for {option('algorithm', 'chaid')}: above 0, and at "
            "most 1."
        )
    stopping.check_task(regression)
    return GrowthParams(
        algorithm, criterion or criteria[0], stopping, float(significance or _SIGNIFICANCE)
    )


@dataclass(frozen=True)
class TrainConfig:
    """The options of one training run, settled for a table of known size.

    validation: the rows that pruning is judged on. The final tree does not learn from a share.
    budget: the most leaves that may remain after pruning.
    searches: whether local search follows, to make the most of the budget.
    sharpens: whether splits are also kept for the sake of probabilities.
    ranks: the position of a class whose likeliest rows are divided finely, for a flag rate.

    Naming alpha, a risk or a selection rule turns the last three off, for the textbook's tree.
    """

    options: TrainOptions
    goal: Goal
    params: GrowthParams
    method: PruningMethod
    validation: Validation | None = None
    budget: int | None = None
    searches: bool = False
    sharpens: bool = False
    ranks: int | None = None

    @property
    def holdout(self) -> Fold:
        return (self.validation and self.validation.share) or ALL_ROWS

    @property
    def folds(self) -> Sequence[Fold]:
        """Those that each need a tree of their own."""
        return self.validation.folds if self.validation and self.validation.a_round else ()

    @property
    def factors(self) -> layout.Floats | None:
        """What each class is weighted by, so that pruning heeds costs. Sharpening needs none."""
        sized = self.method == "cost-complexity" and not chooses_alpha(self.options, self.budget)
        if self.goal.flag_rate and not (self.sharpens or sized or self.method == "none"):
            # Errors choose the size, so the line between labels must lie where flagging stops.
            return self.goal.with_likely_threshold().factors()
        unpruned = self.method == "none" and self.options["class_weight"] is None
        return self.goal.factors(by_cost=not (self.sharpens or unpruned))


def make_config(
    options: TrainOptions,
    goal: Goal,
    size: TableSize,
    directions: tuple[int, ...] = (),
    scheme: Scheme | None = None,
) -> TrainConfig:
    algorithm, stopping = ALGORITHMS[options["algorithm"]], StoppingRules(options)
    params = make_growth_params(
        algorithm, options["criterion"], stopping, options["significance"], not goal.classes
    )
    params = replace(params, directions=directions)
    # Pruning by errors alone would leave a flag rate no rule, or tiny ones that are noise.
    by_ranking = goal.flag_rate is not None and algorithm.pruning != "none"
    method = pruning_method(options, "cost-complexity" if by_ranking else algorithm.pruning)
    check_method(method, not goal.classes)
    budget, stopping = stopping.without_leaf_budget()
    validation = None
    if needs_held_rows(options, method, budget):
        validation = tree_validation(options, method, size, scheme)
    share = validation and validation.share
    if share and not share.period and (size.units - 1) * share.held // share.of + 1 >= size.units:
        units = plural(size.units, "row" if options["id"] is None else "id")
        raise RulegenError(f"{units} cannot spare a held-out share. Use {option('prune', 'none')}.")
    if method != "cost-complexity":
        return TrainConfig(options, goal, params, method, validation)

    if budget is not None:
        depth = min(stopping.given.get("max_depth", math.inf), budget - 1)
        params = replace(params, stopping=StoppingRules(stopping.given | {"max_depth": depth}))
    named = any(options.get(name) is not None for name in ("alpha", "select", "risk"))
    by_default = (algorithm.name == "cart" or by_ranking) and not (named or holds_out(options))
    if by_default and algorithm.name == "cart":
        params = replace(params, category_cost=_CATEGORY_COST)
    sharpens = by_default and budget is None and bool(validation) and len(goal.classes) > 1
    if goal.flag_rate and not sharpens:
        options = options | {"risk": options["risk"] or "impurity"}
    searches = by_default and budget is not None and not goal.flag_rate
    config = TrainConfig(options, goal, params, method, validation, budget, searches, sharpens)
    sized_to_flag = by_default and goal.flag_rate and not chooses_alpha(options, budget)
    return _for_ranking(config, size) if sharpens or sized_to_flag else config


def _for_ranking(config: TrainConfig, size: TableSize) -> TrainConfig:
    """Grow a tree whose likeliest rows can be flagged, now or by a later `prune`.

    A large table has enough leaves for that anyway, and would grow more slowly.
    """
    goal, rates = config.goal, config.goal.rates
    if goal.flag_rate:
        at = goal.positive_at
    elif goal.has_rare_class and not size.is_large:
        at = rates.index(min(rates))
    else:
        return config
    share = min(rates[at] / _LEAVES_FOR_THE_CLASS, (goal.flag_rate or 1) / _LEAVES_FOR_A_FLAG_RATE)
    least = min(max(int(share * max(size.rows, size.units)), 1), _LEAST_ROWS_FOR_RANKING)
    stopping = StoppingRules({"min_samples_leaf": least} | config.params.stopping.given)
    params = replace(config.params, stopping=stopping, column_cost=_COLUMN_COST)
    return replace(config, params=params, ranks=at)


def growth_record(options: TrainOptions) -> Growth:
    """What the model keeps of the options, so that `prune` can grow its folds the same way."""
    _, stopping = StoppingRules(options).without_leaf_budget()
    weight, count, id, time, _ = RowColumns.of(options)
    return Growth(
        options["algorithm"],
        tuple(stopping.given.items()),
        options["significance"],
        weight,
        count=count,
        id=id,
        time=time,
        increasing=tuple(as_list(options["increasing"])),
        decreasing=tuple(as_list(options["decreasing"])),
    )
