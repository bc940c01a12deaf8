"""Check the options of `train` and `prune`, and settle what they leave open.

Functions here take `options` with every default filled in, as `checked_options` returns them.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from rulegen import jit
from rulegen.data.labels import RowColumns
from rulegen.errors import RulegenError, listing, plural
from rulegen.ir.origin import Growth
from rulegen.learn.algorithms import ALGORITHMS, Algorithm
from rulegen.learn.decisions import Goal
from rulegen.learn.folds import ALL_ROWS, Fold, folds_of, holdout_of
from rulegen.learn.kernels import layout
from rulegen.learn.stopping import StoppingRules
from rulegen.options import PruningMethod, TrainOptions, as_list, flag, with_defaults

CONFIDENCE = 0.25
HOLDOUT = 0.25
FOLDS_TO_SCORE = 5
# A pruned tree's nodes borrow this many rows' worth of their parents' probabilities.
SMOOTHING = 2.0
_SIGNIFICANCE = 0.05
_CATEGORY_COST = 1.0
_LARGE_CELLS = 500_000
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
            raise RulegenError(f"{flag(name)} must be {wording}, not {value}.")
    for one, other in _EXCLUSIVE:
        if given.get(one) is not None and given.get(other) is not None:
            raise RulegenError(f"{flag(one)} and {flag(other)} do the same job. Give one of them.")
    options = with_defaults(TrainOptions, given)
    if options["select"] not in (None, "best") and holds_out(options):
        raise RulegenError(f"--select {options['select']} compares folds. Use --folds with it.")
    if options["time"] is not None and not (options["folds"] is None or fold_count(options)):
        raise RulegenError("--time draws its own folds. With it, give --folds a number.")
    StoppingRules(options)
    jit.thread_count(options["threads"])
    return options


def can_regress(options: TrainOptions) -> bool:
    name = options["algorithm"]
    return name == "scorecard" or bool(ALGORITHMS[name].regression_criteria)


def holds_out(options: TrainOptions) -> bool:
    return options["holdout"] is not None or options["validation"] is not None


def chooses_alpha(options: TrainOptions, budget: int | None) -> bool:
    """Whether held-out scores choose alpha. With a budget of leaves, they do only if asked to."""
    asked = holds_out(options) or options["select"] is not None or options["folds"] is not None
    return options["alpha"] is None and (budget is None or asked)


def needs_folds(options: TrainOptions, budget: int | None) -> bool:
    wanted = chooses_alpha(options, budget) or options["folds"] is not None or options["curve"]
    return wanted and not holds_out(options)


def fold_count(options: TrainOptions) -> int | None:
    """None unless `folds` was given as a number."""
    return int(folds) if isinstance(folds := options["folds"], int | float | np.number) else None


def pruning_method(options: TrainOptions, default: PruningMethod) -> PruningMethod:
    """The method that was named, else the one that the other options imply, else the default."""
    given = [name for name in _METHODS_OF if options.get(name) is not None]
    fits = all(default in _METHODS_OF[name] for name in given)
    method = options["prune"] or (default if fits else _METHODS_OF[given[0]][0])
    for name in given:
        if method not in _METHODS_OF[name]:
            raise RulegenError(
                f"--{name} is for {' or '.join(_METHODS_OF[name])} pruning, not {method}. "
                "Leave it out, or choose that method."
            )
    return method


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


class TableSize(NamedTuple):
    """`units` counts what folds are drawn from: ids, or the rows that the table stands for.

    `times` are the values of the `--time` column, or evenly spaced quantiles of them.
    """

    rows: int
    columns: int
    units: int
    times: layout.Floats | None = None

    @property
    def is_quick_to_score(self) -> bool:
        """Whether to cross-validate for a summary's sake, where pruning did not need to."""
        return self.rows * self.columns <= _LARGE_CELLS and self.units >= 2 * FOLDS_TO_SCORE


@dataclass(frozen=True)
class TrainConfig:
    """The options of one training run, settled for a table of known size.

    holdout: the rows that the final tree does not learn from.
    folds: the cross-validation that chooses alpha.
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
    holdout: Fold = ALL_ROWS
    folds: Sequence[Fold] = ()
    budget: int | None = None
    searches: bool = False
    sharpens: bool = False
    ranks: int | None = None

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
    options: TrainOptions, goal: Goal, size: TableSize, directions: tuple[int, ...] = ()
) -> TrainConfig:
    algorithm, stopping = ALGORITHMS[options["algorithm"]], StoppingRules(options)
    params = make_growth_params(
        algorithm, options["criterion"], stopping, options["significance"], not goal.classes
    )
    params = replace(params, directions=directions)
    # Pruning by errors alone would leave a flag rate no rule, or tiny ones that are noise.
    by_ranking = goal.flag_rate is not None and algorithm.pruning != "none"
    method = pruning_method(options, "cost-complexity" if by_ranking else algorithm.pruning)
    if method == "pessimistic" and not goal.classes:
        raise RulegenError("Pessimistic pruning is for classification. Use cost-complexity.")
    holdout = ALL_ROWS
    if options["holdout"] or (method == "reduced-error" and options["validation"] is None):
        holdout = holdout_of(options["holdout"] or HOLDOUT, options["seed"], size.times)
        if not holdout.period and (size.units - 1) * holdout.held // holdout.of + 1 >= size.units:
            units = plural(size.units, "row" if options["id"] is None else "id")
            raise RulegenError(f"{units} cannot spare a held-out share. Use --prune none.")
    if method != "cost-complexity":
        return TrainConfig(options, goal, params, method, holdout)

    budget, stopping = stopping.without_leaf_budget()
    if budget is not None:
        depth = min(stopping.given.get("max_depth", math.inf), budget - 1)
        params = replace(params, stopping=StoppingRules(stopping.given | {"max_depth": depth}))
    named = any(options.get(name) is not None for name in ("alpha", "select", "risk"))
    by_default = (algorithm.name == "cart" or by_ranking) and not (named or holds_out(options))
    if by_default and algorithm.name == "cart":
        params = replace(params, category_cost=_CATEGORY_COST)
    folds = default_folds(options, size) if needs_folds(options, budget) else []
    sharpens = by_default and budget is None and bool(folds) and len(goal.classes) > 1
    if goal.flag_rate and not sharpens:
        options = options | {"risk": options["risk"] or "impurity"}
    searches = by_default and budget is not None and not goal.flag_rate
    config = TrainConfig(options, goal, params, method, holdout, folds, budget, searches, sharpens)
    sized_to_flag = by_default and goal.flag_rate and not chooses_alpha(options, budget)
    return _for_ranking(config, size) if sharpens or sized_to_flag else config


def _for_ranking(config: TrainConfig, size: TableSize) -> TrainConfig:
    """Grow a tree whose likeliest rows can be flagged, now or by a later `prune`.

    A large table has enough leaves for that anyway, and would grow more slowly.
    """
    goal, rates = config.goal, config.goal.rates
    if goal.flag_rate:
        at = goal.positive_at
    elif goal.has_rare_class and size.rows * size.columns <= _LARGE_CELLS:
        at = rates.index(min(rates))
    else:
        return config
    share = min(rates[at] / _LEAVES_FOR_THE_CLASS, (goal.flag_rate or 1) / _LEAVES_FOR_A_FLAG_RATE)
    least = min(max(int(share * max(size.rows, size.units)), 1), _LEAST_ROWS_FOR_RANKING)
    stopping = StoppingRules({"min_samples_leaf": least} | config.params.stopping.given)
    params = replace(config.params, stopping=stopping, column_cost=_COLUMN_COST)
    return replace(config, params=params, ranks=at)


def default_folds(options: TrainOptions, size: TableSize) -> list[Fold]:
    """Ten folds, or five on a large table. A small table gets three rounds, to reduce noise."""
    cells, asked = size.rows * size.columns, fold_count(options)
    folds = min(asked or (10 if cells <= _LARGE_CELLS and size.times is None else 5), size.units)
    rounds = 3 if not asked and size.units >= 100 and cells <= 150_000 else 1
    if folds < 2 and options["id"] is not None:
        raise RulegenError("Every row has the same id, so none can be held out. Leave out --id.")
    return folds_of(folds, options["seed"], rounds, size.times) if folds > 1 else []


def constraint_steps(growth: Growth) -> tuple[str, ...]:
    """Phrases for the model's history."""
    pairs = ("increasing", growth.increasing), ("decreasing", growth.decreasing)
    return tuple(f"{word} in {listing(names)}" for word, names in pairs if names)


def growth_record(options: TrainOptions) -> Growth:
    """What the model keeps of the options, so that `prune` can grow its folds the same way."""
    _, stopping = StoppingRules(options).without_leaf_budget()
    weight, count, id, time = RowColumns.of(options)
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
